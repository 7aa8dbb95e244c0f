"""scripts/hardware-check on NVIDIA's real driver, on the double. It may fail only where a kernel must compute."""

import pytest
from support.hardware_check import Run
from support.paths import tool

# The double does not model memory that processes share, so it cannot pass that check either.
NEEDS_A_GPU = "a kernel's result|CUDA IPC"


@pytest.mark.parametrize(("gpus", "driver"), [("a100,a100", "595"), ("t4,h100", "535"), ("h100:nomemory", "595")])
def test_all_but_the_kernels_results(make_double, gpus, driver):
    run = Run(make_double(gpus, driver, clock_front=False))
    lines = run.text.splitlines()
    assert "NO GPU" in lines[0] and "NO GPU" in lines[-1]
    assert not run.failures_without(NEEDS_A_GPU), run.text
    assert set(run.verdicts("a kernel's result")) == {"FAIL"}
    assert set(run.verdicts("the simulator reads|gives the memory|driver API: rank|getenv: rank")) == {"ok"}
    assert run.verdicts("under --memory|--memory charges") == ["ok", "skip", "ok", "ok", "ok", "ok"], run.text
    if gpus == "a100,a100":
        assert run.verdicts("counts as free|without a lease|free again|log reports") == ["ok"] * 4, run.text
        assert run.verdicts("runtime reaches the hook|--stray deny|came late") == ["ok"] * 6, run.text


def test_pytorch(make_double):
    run = Run(make_double("a100,a100"), "torch", "--python", tool("python/bin/python"))
    assert not run.failures_without(NEEDS_A_GPU), run.text
    assert run.verdicts("PyTorch: rank|PyTorch: a lease|reaches the hook") == ["ok"] * 4
