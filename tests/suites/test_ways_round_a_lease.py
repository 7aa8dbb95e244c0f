"""Programs that never call gpushim's cuInit get a lease all the same. They run on the real driver, on the double."""

import pytest
from support.node import NO_DEVICE, json_lines, mpi_rank, own_lines
from support.paths import build, compile_program, tool
from support.sim import gpus_used, install_sim


def opencl_node(make_double, gpus):
    node = make_double(gpus, "535")
    loader = tool("driver-535/lib/libOpenCL.so.1")
    compile_program("gcc", "opencl_client.c", node.directory / "opencl", loader)
    return node


def test_opencl_program_takes_a_lease(make_double):
    node = opencl_node(make_double, "a100,a100")
    assert node.hold().gpus == [0]
    assert node.seen(node.run("./opencl")) == [[0, 1]]
    job = node.start("./opencl", "hold", preload=True)
    assert (node.next_gpus(job), node.held()) == ([1], [0, 1])
    refused = node.run("./opencl", preload=True)
    assert node.seen(refused) == [[]] and ["no GPU is free" in line for line in own_lines(refused.stderr)] == [True]


def test_opencl_program_counts_mixed_models_as_gpushim_does(make_double):
    node = opencl_node(make_double, "t4,h100")
    assert node.seen(node.run("./opencl")) == [[1, 0]]
    for gpu in (0, 1):
        assert node.seen(node.run("./opencl", env={"GPUSHIM_DEVICES": gpu}, preload=True)) == [[gpu]]


def test_opencl_rank_is_told_of_a_lease_on_its_gpu(make_double):
    node = opencl_node(make_double, "a100,a100")
    assert node.hold().gpus == [0]
    first, second = (node.run("./opencl", env=mpi_rank(rank, 2), preload=True) for rank in range(2))
    assert (node.seen(first), node.seen(second), first.stderr) == ([[1]], [[0]], "")
    assert "this rank runs on GPU 0, which is already held" in second.stderr


@pytest.mark.parametrize(("driver", "runtime"), [("595", "nvcc"), ("535", "11.8-shared")])
@pytest.mark.parametrize("order", ["{other}:{own}", "{own}:{other}"])
def test_under_a_preload_that_goes_past_our_dlsym(make_double, driver, runtime, order):
    node = install_sim(make_double(driver=driver), runtime)
    other = compile_program("gcc", "bypassing_hook.c", node.directory / "other.so", "-shared", "-fPIC")
    both = {"LD_PRELOAD": order.format(own=build.library, other=other)}
    assert node.hold().gpus == [0]
    assert gpus_used(node, node.run("./sim", env={"LD_PRELOAD": other})) == [[0]]
    assert gpus_used(node, node.run("./sim", env=both)) == [[1]]
    assert gpus_used(node, node.run("./sim", env={**both, **mpi_rank(2, 3)})) == [[3]]
    assert node.hold("--gpus", 3).gpus == [1, 2, 3]
    refused = node.run("./sim", env=both)
    assert json_lines(refused.stdout)[0]["result"] == NO_DEVICE and "no GPU is free" in refused.stderr
