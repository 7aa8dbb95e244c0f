"""Runs a program of tests/extended/workers on a DoubleNode, whose network has only loopback."""

import json
import secrets
import shutil

from support.amd import CUDA, ROCR, RUNTIMES_ORDER
from support.node import json_lines, own_lines
from support.paths import SOURCE, tool

RAY_SITE = SOURCE / "tests/suites/ray_site"


def ray_environment():
    return {
        "PYTHONDONTWRITEBYTECODE": None,
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TMPDIR": "/run",
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 6}',
    }


def run_workers(node, command, venv="workers", env=None, check=True):
    """Adds to the result what gpu.py reported, each with its GPU's number or None, and gpushim's lines."""
    shutil.copytree(SOURCE / "tests/extended/workers", node.directory, dirs_exist_ok=True)
    (node.directory / "reports").write_text("")
    env = {
        **ray_environment(),
        "PATH": f"{tool(f'{venv}/bin')}:{node.env['PATH']}",
        "PYTHONPATH": f"{node.directory}:{RAY_SITE}:{SOURCE}/python",
        "PYTHONPYCACHEPREFIX": tool(venv) / "cache",
        **(env or {}),
    }
    result = node.run("bash", "-c", command, env=env, timeout=600)
    without_java_traces = "\n".join(line for line in result.stderr.splitlines() if not line.startswith("\tat "))
    assert result.returncode == 0 or not check, result.stdout[-3000:] + without_java_traces[-6000:]
    result.reports = json_lines((node.directory / "reports").read_text())
    for report in result.reports:
        report["gpu"] = next(iter(node.numbers(report)), None)
    result.gpus = sorted((report["gpu"] for report in result.reports), key=str)
    result.lines = own_lines(result.stderr)
    return result


def assert_ray_keeps_to_lease_on_amd(node, release, venv="python", modules=()):
    """Runs suites/amd_ray_job.py on two GPUs of an AmdNode, in an environment such as Slurm leaves."""
    env = {
        **ray_environment(),
        **({} if release == "newest" else {"RAY_AUTH_TOKEN": None}),
        **dict.fromkeys([ROCR, CUDA], "0,1,2,3"),
        "PYTHONPATH": f"{RAY_SITE}" if release == "newest" else f"{RAY_SITE}:{tool(f'ray-{release}')}",
    }
    job = (tool(f"{venv}/bin/python"), SOURCE / "tests/suites/amd_ray_job.py", *modules)
    result = node.gpushim("run", "--gpus", 2, "--devices", "1,3", "--", *job, env=env, timeout=400)
    assert (result.returncode, own_lines(result.stderr)) == (0, []), result.stderr[-5000:]
    report = json.loads((node.directory / "report.json").read_text())
    for worker in report["tasks"] + report["workers"]:
        assert node.numbers(worker) == node.contexts()[worker["pid"]] == [RUNTIMES_ORDER[worker["given"][0]]]
    trained = sorted((node.numbers(worker), worker["device"]) for worker in report["workers"])
    assert (report["gpus"], trained) == (2, [([1], "cuda:0"), ([3], "cuda:0")])
    return report
