"""NVIDIA's profilers, on the real driver on the double. They can measure nothing there, but they start a program."""

import pytest
from support.node import json_lines, mpi_rank
from support.paths import build, tool
from support.sim import install_sim

WAYS = {"preload": ("env", "LD_PRELOAD=libgpushim.so"), "exec": ("gpushim", "exec", "--"), "run": ("gpushim", "run")}


@pytest.fixture
def node(make_double):
    """Two GPUs, of which another job has leased the first."""
    node = install_sim(make_double("a100,a100", clock_front=False))
    node.env["TMPDIR"] = node.directory
    assert node.hold().gpus == [0]
    return node


def nsight(program):
    (home,) = tool("nsight").glob("nsight-compute-*")
    return home / program


def seen_under_ncu(node, *before, **options):
    """On the double, ncu gives up and kills the program soon after cuInit. Only a run that reports in time counts."""
    for _ in range(50):
        result = node.run(*before, nsight("ncu"), build.program("client"), "init", "list", **options)
        if reports := json_lines(result.stdout):
            return [node.numbers(report) for report in reports]
    pytest.fail(result.stdout + result.stderr)


def used_under_nsys(node, *before, **options):
    nsys = (nsight("host/target-linux-x64/nsys"), "profile", "--force-overwrite=true")
    result = node.run(*before, *nsys, "./sim", timeout=180, **options)
    (report,) = json_lines(result.stdout)
    assert (result.returncode, report["result"]) == (0, 0), result.stderr
    return node.contexts()[report["pid"]]


def test_without_gpushim_both_use_the_leased_gpu(node):
    assert (seen_under_ncu(node), used_under_nsys(node)) == ([[0, 1]], [0])


@pytest.mark.parametrize("way", WAYS)
def test_the_program_gets_the_last_free_gpu(node, way):
    assert (seen_under_ncu(node, *WAYS[way]), used_under_nsys(node, *WAYS[way])) == ([[1]], [1])


def test_a_profiled_rank_keeps_its_gpu(node):
    options = {"env": mpi_rank(0, 2), "preload": True}
    assert (seen_under_ncu(node, **options), used_under_nsys(node, **options)) == ([[1]], [1])
