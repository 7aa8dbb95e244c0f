"""Finding the GPUs, on the kinds of node that differ."""

import re
from pathlib import Path

import pytest
from support.node import NO_DEVICE, mpi_rank
from support.paths import build
from support.tracing import traced_calls


def gpus_of_ranks(node, size, env=None):
    results = [node.client(env={**mpi_rank(rank, size), **(env or {})}) for rank in range(size)]
    assert [result.stderr for result in results] == [""] * size
    return [gpu for result in results for gpu in result.gpus]


def test_loading_opens_no_gpu_no_nvml_and_no_process(node):
    calls = traced_calls(node, "true", env=mpi_rank(1, 2), preload=True)
    opened = [Path(call.path) for call in calls if call.name.startswith("open")]
    assert "gpus" in [path.name for path in opened] and "information" not in [path.name for path in opened]
    assert not [path for path in opened if re.match(r"nvidia(\d|ctl|-uvm)|libnvidia-ml|libcuda\.", path.name)]
    assert not {"clone", "clone3", "fork", "vfork"} & {call.name for call in calls}


def test_index_follows_the_bus_and_not_the_minor(make_node):
    node = make_node("--gpus", "4", "--deny", "1")
    assert "Device Minor: \t 2" in min(node.root.glob("proc/driver/nvidia/gpus/*/information")).read_text()
    assert gpus_of_ranks(node, 3) == [0, 2, 3]


@pytest.mark.parametrize("kind", ["--wsl", "--cold"])
def test_nvml_fills_in_for_proc(make_node, kind):
    node = make_node("--gpus", "4", kind)
    assert gpus_of_ranks(node, 4) == [0, 1, 2, 3]
    assert gpus_of_ranks(node, 2, {"CUDA_VISIBLE_DEVICES": f"{node.uuids[3]},{node.uuids[1][:8]}"}) == [3, 1]
    assert "names no GPU" in node.refusal(env={**mpi_rank(1, 2), "CUDA_VISIBLE_DEVICES": "6,7"})


def test_mig_instances_are_the_pool(make_node):
    node = make_node("--gpus", "2", "--mig", "0:3")
    assert gpus_of_ranks(node, 4) == [100, 101, 102, 1]
    assert node.client(env=mpi_rank(1, 4)).report["visible"] == node.instances[1]
    old_form = f"MIG-{node.uuids[0]}/9/0"
    assert gpus_of_ranks(node, 2, {"CUDA_VISIBLE_DEVICES": f"{node.instances[1]},{old_form}"}) == [101, 102]
    assert gpus_of_ranks(node, 3, {"GPUSHIM_DEVICES": "0"}) == [100, 101, 102]


@pytest.mark.parametrize(("cuda_version", "order"), [(13020, [1, 100]), (12020, [100, 1])], ids=["595", "535"])
def test_numbers_beside_mig_mean_what_they_do_to_the_driver(make_node, cuda_version, order):
    node = make_node("--gpus", 2, "--mig", "0:3", "--cuda-version", cuda_version)
    assert gpus_of_ranks(node, 2, {"CUDA_VISIBLE_DEVICES": "0,1"}) == order
    assert [node.hold(env={"CUDA_VISIBLE_DEVICES": "0,1"}).gpus[0] for _ in range(2)] == order


@pytest.mark.parametrize("has_list", [False, True], ids=["no list", "list"])
def test_several_mig_instances_are_shown_where_the_driver_can(make_node, has_list):
    node = make_node("--gpus", 1, "--mig", "0:2")
    env = {"CUDA_VISIBLE_DEVICES": ",".join(node.instances) if has_list else None}
    by_rank = {**env, "GPUSHIM_VIEW": "rank", "GPUSHIM_MAP": "1,0"}
    lease_of_two = ("run", "--gpus", 2, build.program("client"), "init", "list")
    assert gpus_of_ranks(node, 2, by_rank) == [101, 100]
    assert "only one MIG instance" in node.gpushim(*lease_of_two, env=env).stderr

    with (node.root / "machine").open("a") as machine:
        print("several-instances", file=machine)
    assert gpus_of_ranks(node, 2, by_rank) == [101, 100] * 2
    assert gpus_of_ranks(node, 2, env) == [100, 101]
    assert node.seen(node.gpushim(*lease_of_two, env=env)) == [[100, 101]]
    worker = (f"{name}={value}" for name, value in mpi_rank(1, 2).items())
    assert node.seen(
        node.gpushim(*lease_of_two[:3], "env", "GPUSHIM_VIEW=rank", *worker, *lease_of_two[3:], env=env)
    ) == [[100, 101]]


def test_mixed_models(make_node):
    node = make_node("--models", "t4,h100,a100")
    assert gpus_of_ranks(node, 3) == [0, 1, 2]
    assert gpus_of_ranks(node, 3, {"CUDA_VISIBLE_DEVICES": "0,1,2"}) == [1, 2, 0]
    assert gpus_of_ranks(node, 2, {"CUDA_VISIBLE_DEVICES": "0,1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == [0, 1]


def test_uuids_are_written_under_mps(node):
    (node.directory / "mps").mkdir()
    (node.directory / "mps/control").touch()
    assert node.client(env=mpi_rank(1, 2)).report["visible"] == node.uuids[1]


def test_node_without_gpus_gets_the_drivers_error_and_no_line(make_node):
    node = make_node("--gpus", "1", "--deny", "0")
    for env in ({}, mpi_rank(1, 2), {"CUDA_VISIBLE_DEVICES": "0"}):
        result = node.client(env=env)
        assert (result.report["init"], result.stderr) == (NO_DEVICE, "")


def test_gpus_that_cannot_be_listed_are_not_all_shown(make_node):
    node = make_node("--wsl")
    without_nvml = {**mpi_rank(1, 2), "LD_LIBRARY_PATH": build.program("cuda11")}
    assert "the driver has 4 GPUs" in node.refusal(env=without_nvml)
    assert node.client(env={**without_nvml, "CUDA_VISIBLE_DEVICES": "2,3"}).gpus == [3]
