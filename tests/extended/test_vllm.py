"""Real vLLM on NVIDIA's real driver. It runs until NCCL would start, by which time it has chosen its GPU."""

import json
import shlex

from support.docs import table_commands
from support.node import own_lines
from support.workers import run_workers

VLLM = {"VLLM_NO_USAGE_STATS": 1, "DO_NOT_TRACK": 1, "HF_HUB_OFFLINE": 1, "VLLM_HOST_IP": "127.0.0.1", "ENGINES": 2}
PRELOAD = {"LD_PRELOAD": "libgpushim.so"}
STOPPING = "--load-format dummy --enforce-eager --skip-tokenizer-init --worker-cls stopping_worker.Worker"


def train(node, variables, backend="", before=""):
    """For each of Ray Train's workers, its engine's report, and whether that is on the GPU that Ray gave it."""
    command = f"{before} python vllm_in_ray.py '{backend}' {shlex.quote(json.dumps(variables))}"
    reports = sorted(run_workers(node, command, "vllm", VLLM).reports, key=lambda report: report["trainer_rank"])
    given = [json.loads((node.directory / f"given{rank}").read_text()) for rank in range(2)]
    is_right = [[report["gpu"]] == own and "error" not in report for report, own in zip(reports, given, strict=True)]
    return is_right, reports, own_lines((node.directory / "errors").read_text())


def test_without_gpushim_both_engines_take_one_gpu(double):
    is_right, reports, _ = train(double, {})
    assert reports[0]["gpu"] == reports[1]["gpu"] and sorted(is_right) == [False, True]


def test_each_engine_gets_its_workers_gpu(double):
    is_right, _, lines = train(double, PRELOAD)
    assert (is_right, lines) == ([True, True], [])


def test_the_default_view_of_run_isolates_engines_too(double):
    assert train(double, {}, before="gpushim run --gpus 2 --")[0] == [True, True]


def test_external_launcher_without_gpushim(double):
    assert train(double, {}, "external_launcher")[0] == [True, True]


def test_external_launcher_is_told_of_the_view_rank(double):
    _, reports, (line,) = train(double, PRELOAD, "external_launcher")
    assert "out of bounds" in reports[1]["error"] and "GPUSHIM_VIEW=rank" in line


def test_external_launcher_under_the_view_rank(double):
    is_right, _, lines = train(double, {**PRELOAD, "GPUSHIM_VIEW": "rank"}, "external_launcher")
    assert (is_right, lines) == ([True, True], [])


def test_serve_leases_a_gpu_for_each_worker(double):
    (command,) = table_commands("docs/frameworks.md", "vllm serve model -tp 2")
    control = run_workers(double, f"vllm serve model -tp 2 {STOPPING}", "vllm", VLLM, check=False)
    assert control.gpus == [0, 1], control.stdout[-5000:] + control.stderr[-3000:]
    assert double.hold().gpus == [0]
    for leased in (command, command.replace("run", "run --gpus 2", 1)):
        result = run_workers(double, f"{leased} {STOPPING}", "vllm", VLLM, check=False)
        assert (result.gpus, result.lines) == ([1, 2], [])
