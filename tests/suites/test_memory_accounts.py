"""--memory charges what NVIDIA's real driver takes, and changes nothing else that a program can see."""

import pytest
from support.paths import PROGRAMS, PYTHON, tool

LIMIT = ("gpushim", "run", "--memory", "4G", "--")
ROOM = 4096 - 512  # beside one context
CASE = (PYTHON, PROGRAMS / "memory_cases.py")
# On the double, the replay of a graph that has a kernel never ends.
TORCH_GRAPHS = """
import torch
kept = torch.empty(1 << 20, device="cuda")
for mode in ("global", "thread_local", "relaxed") * 2:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        torch.empty(1 << 30, dtype=torch.uint8, device="cuda").zero_()
        torch.cuda.mem_get_info()
    del graph
print(torch.empty(3 << 30, dtype=torch.uint8, device="cuda").is_cuda)
"""


def output(node, *command, **options):
    result = node.run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("driver", ["595", "535"])
def test_each_hook_leaves_a_capture_as_the_driver_would(make_double, driver):
    node = make_double("a100", driver)
    control = output(node, *CASE, "captures").splitlines()
    assert {"0 async here 0 0 0", "0 info here 0 0 0", "0 large here 900 901 0"} <= set(control)
    assert output(node, *LIMIT, *CASE, "captures").splitlines() == control


def test_a_graph_is_charged_once_it_is_launched_and_until_its_memory_is_needed(double):
    assert output(double, *LIMIT, *CASE, "graph").split() == [str(ROOM), str(ROOM - 2048), "0", "2", "0"]


@pytest.mark.parametrize("allocator", ["backend:native", "backend:cudaMallocAsync"])
def test_pytorchs_graphs(double, allocator):
    command = (tool("python/bin/python"), "-c", TORCH_GRAPHS)
    for before in ((), LIMIT):
        assert output(double, *before, *command, env={"PYTORCH_CUDA_ALLOC_CONF": allocator}, timeout=180) == "True\n"


def test_a_destroyed_pool_holds_its_memory_as_on_a_card_of_that_size(make_double):
    control = output(make_double("a100:mib=4096"), *CASE, "destroyed_pool")
    assert control.split() == ["2", "0", "2", "0"]
    assert output(make_double("a100"), *LIMIT, *CASE, "destroyed_pool") == control


def test_a_fork_gets_the_drivers_errors_and_no_refund(double):
    assert output(double, *CASE, "fork").split()[:4] == ["3"] * 4
    assert output(double, *LIMIT, *CASE, "fork").split() == ["3"] * 4 + [str(ROOM - 3072)]


@pytest.mark.parametrize(("size", "count"), [((1 << 20) + 1, 256), (700 << 10, 512), ((2 << 20) + 1, 128)])
def test_a_limit_holds_as_many_blocks_as_a_card_of_that_size(make_double, size, count):
    small = make_double("a100:mib=2048")
    control = int(output(small, *CASE, "fill", size))
    limited = int(output(small, "gpushim", "run", "--memory", "1G", *CASE, "fill", size))
    assert limited == count and 3 * count <= control <= 3.5 * count, "the card has about 1,600 MiB beside a context"


@pytest.mark.parametrize("seed", range(4))
def test_random_calls_are_charged_what_the_double_counts(double, seed):
    program = (PYTHON, PROGRAMS / "random_allocations.py", seed, 800)
    granted, refused = map(int, output(double, "gpushim", "run", "--gpus", 2, "--memory", "2G", *program).split())
    assert granted > 200 and refused > 0
