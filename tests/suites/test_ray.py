"""Real Ray and Ray Train, on NVIDIA's real runtime and driver, on the double of its kernel module.

The node's network has only loopback.
"""

import json
import shlex

import pytest
from support.docs import first_block
from support.paths import SOURCE, build, tool
from support.workers import RAY_SITE, ray_environment

HERE = SOURCE / "tests/suites"
RELEASES = ["2.48", "newest"]


def run_job(node, release, opening, scope="all", before=""):
    python = tool("python/bin/python")
    paths = [RAY_SITE, *([tool("ray-2.48")] if release == "2.48" else [])]
    env = {
        **ray_environment(),
        **({} if release == "newest" else {"RAY_AUTH_TOKEN": None}),
        "PATH": f"{python.parent}:{node.env['PATH']}",
        "PYTHONPATH": ":".join(map(str, paths)),
    }
    job = shlex.join(map(str, (python, HERE / "ray_job.py", build.program("client"), opening, scope)))
    result = node.run("sh", "-ec", f"{before}\n{job}", env=env, timeout=400)
    crashes = [line for line in result.stderr.splitlines() if "PC: @" in line]  # long before Ray's tracebacks
    assert result.returncode == 0, "\n".join([*crashes, result.stderr[-5000:]])
    return json.loads((node.directory / "report.json").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_without_gpushim_every_engine_takes_the_same_gpu(double, release):
    first, second = run_job(double, release, "ray.init(include_dashboard=False)", "trainer")["workers"]
    assert first["given"] != second["given"]
    assert (
        double.numbers(first["engine"]) == double.numbers(second["engine"]) == sorted(first["given"] + second["given"])
    )
    assert [double.contexts()[worker["pid"]] for worker in (first, second)] == [first["given"], second["given"]]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("way", ["runtime_env", "ray start"])
def test_each_worker_sees_what_ray_gave_it(double, release, way):
    if way == "runtime_env":
        report = run_job(double, release, first_block("frameworks.md", "Ray"))
    else:
        report = run_job(
            double, release, "ray.init('auto')", before="gpushim exec -- ray start --head --include-dashboard=false"
        )

    assert report["gpus"] == 4
    for worker in report["workers"]:
        assert double.numbers(worker) == double.numbers(worker["engine"]) == worker["given"]
        assert (worker["device"], double.contexts()[worker["pid"]]) == ("cuda:0", worker["given"])
    assert len({tuple(double.numbers(process)) for process in (report["holder"], *report["workers"])}) == 3
    for task in report["fractions"]:
        assert double.numbers(task) == task["given"] != report["holder"]["given"]
    assert report["no_gpu"]["uuids"] == []

    stuck = [task for task in report["reused"] if double.numbers(task) != task["given"]]
    hidden, *reused = sorted(report["lines"], key=lambda line: "reused" in line)
    assert "Ray hid the GPUs" in hidden and "num_gpus=1" in hidden
    assert stuck and len(reused) == len(stuck) and all("reused worker" in line for line in reused), report
