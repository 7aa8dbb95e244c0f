"""Every way to the driver ends on the assigned GPU."""

import re

import pytest
from support.node import NO_DEVICE, bare, json_lines, mpi_rank, own_lines
from support.paths import PYTHON, build

RANK_2 = mpi_rank(2, 4)
WIDEN = "set:CUDA_VISIBLE_DEVICES=0,1,2,3"
FETCHED = ["handle", "default", "proc1", "proc2", "proc1-through-itself", "proc1-through-proc2", "proc2-through-itself"]
ROUTES = [("client", route) for route in FETCHED] + [("client_linked", "linked"), ("client_linked", "proc2")]


@pytest.mark.parametrize(("program", "route"), ROUTES)
def test_route_is_caught(node, program, route):
    steps = (WIDEN, f"route:{route}", "init", "list")
    assert node.client(*steps, program=program, env=RANK_2, preload=False).gpus == [0, 1, 2, 3]
    result = node.client(*steps, program=program, env=RANK_2)
    assert (result.gpus, result.report["visible"], result.stderr) == ([2], "2", "")


@pytest.mark.parametrize("route", ["handle", "proc1", "proc1-through-itself"])
def test_driver_from_before_cuda_12(node, route):
    env = {**RANK_2, "LD_LIBRARY_PATH": build.program("cuda11")}
    assert node.client(WIDEN, f"route:{route}", "init", "list", env=env).gpus == [2]


@pytest.mark.parametrize("step", [WIDEN, "unset:CUDA_VISIBLE_DEVICES", "set:CUDA_VISIBLE_DEVICES=0", "clear"])
def test_program_cannot_undo_the_assignment(node, step):
    result = node.client(step, "init", "list", env=RANK_2)
    assert (result.gpus, result.stderr) == ([2], "")


def test_overruling_a_deliberate_choice_is_said(node):
    result = node.client("set:CUDA_VISIBLE_DEVICES=3", "init", "list", env=RANK_2)
    assert result.gpus == [2]
    assert len(result.lines) == 1 and "'3'" in result.lines[0]


def test_program_may_narrow_further(node):
    env = {**mpi_rank(1, 2), "GPUSHIM_GPUS": 2}
    assert node.client("set:CUDA_VISIBLE_DEVICES=3", "init", "list", env=env).gpus == [3]


@pytest.mark.parametrize("nothing", ["", "-1"])
def test_program_may_hide_every_gpu(node, nothing):
    result = node.client(f"set:CUDA_VISIBLE_DEVICES={nothing}", "init", "list", env=RANK_2)
    assert (result.report["init"], result.stderr) == (NO_DEVICE, "")


def test_changing_the_device_order_does_not_move_the_rank(make_node):
    node = make_node("--models", "t4,a100,h100")
    assert node.client("unset:CUDA_DEVICE_ORDER", "init", "list", env=mpi_rank(0, 3)).gpus == [0]
    inherited = {**mpi_rank(0, 2), "CUDA_VISIBLE_DEVICES": "0,1"}
    assert node.client("set:CUDA_DEVICE_ORDER=PCI_BUS_ID", "init", "list", env=inherited).gpus == [2]


def test_context_on_every_device_touches_one_gpu(node):
    node.client(WIDEN, "init", "contexts", env=RANK_2)
    assert re.findall(r"GPU-\S+", (node.root / "contexts").read_text()) == [node.uuids[2]]


@pytest.mark.parametrize("route", ["handle", "proc2"])
def test_launches_and_copies_hold_the_drivers_own_pointer(node, route):
    names = [f"is-drivers:{name}" for name in ("cuLaunchKernel", "cuMemcpy", "cuInit")]
    result = node.client(f"route:{route}", "init", *names, "list", env=RANK_2)
    assert result.stdout.splitlines()[:3] == ["cuLaunchKernel 1", "cuMemcpy 1", "cuInit 0"]


@pytest.mark.parametrize(("env", "gpus"), [(RANK_2, [2]), ({"GPUSHIM_POLICY": "lock"}, [0])])
def test_threads_race_into_cuinit(node, env, gpus):
    for _ in range(20):
        result = node.client("race", "list", env=env)
        assert (result.report["init"], result.gpus, result.stderr) == (0, gpus, "")
        assert len(list(node.leases.glob("gpushim.1.*"))) == 1


def test_parent_forks_before_it_uses_cuda(node):
    result = node.client("fork", "init", "list", env=RANK_2)
    assert [(report["init"], node.numbers(report)) for report in json_lines(result.stdout)] == [(0, [2])] * 2


def test_helper_process_leaves_cuda_unstarted_for_forks(make_node):
    node = make_node("--models", "t4,a100")
    script = "import ctypes, os, sys; ctypes.CDLL(None).gpushim_bind(); os.execv(sys.argv[1], sys.argv[1:])"
    env = {"CUDA_VISIBLE_DEVICES": "0,1", "GPUSHIM_POLICY": "lock"}
    result = node.run(PYTHON, "-c", script, build.program("client"), "fork", "init", "list", env=env, preload=True)
    assert node.seen(result) == [[1], [1]]


def test_fork_after_cuinit_gets_the_drivers_error(node):
    child, parent = json_lines(node.client("init", "fork", "init", "list", env=RANK_2).stdout)
    assert (child["init"], parent["init"]) == (3, 0)


@pytest.mark.parametrize(("env", "gpus"), [(RANK_2, [2]), ({"GPUSHIM_POLICY": "lock"}, [0])])
def test_cuinit_from_a_constructor(node, env, gpus):
    assert node.client("list", program="client_eager", env=env).gpus == gpus
    assert node.client(f"open:{build.program('libeager.so')}", "list", env={**env, "RIVAL": 1}).gpus == gpus


@pytest.mark.parametrize("env", [RANK_2, {**RANK_2, "GPUSHIM_VIEW": "first"}])
def test_driver_that_is_started_past_the_hook_of_dlsym_is_bound_in_time(node, env):
    result = node.client(WIDEN, "unhooked-init", "list", env=env)
    assert (result.gpus[0], result.stderr, node.held()) == (2, "", [])
    assert len(result.gpus) == (4 if "GPUSHIM_VIEW" in env else 1)


def test_driver_that_is_started_past_the_hook_of_dlsym_keeps_to_the_leases(make_node):
    node = make_node("--gpus", 2)
    lock = {"GPUSHIM_POLICY": "lock"}
    assert node.hold().gpus == [0]
    assert node.client("unhooked-init", "list", preload=False).gpus == [0, 1]
    assert node.client("unhooked-init", "list", env=lock).gpus == [1]
    assert node.client("unhooked-init", "list", env=mpi_rank(0, 2)).gpus == [1]
    (line,) = node.client("unhooked-init", "list", env=mpi_rank(1, 2)).lines
    assert "already held" in line
    assert node.hold().gpus == [1]
    assert "no GPU is free" in node.refusal("unhooked-init", "list", env=lock)


def test_program_that_reads_the_variable_itself_takes_no_lease(node):
    script = "import ctypes; getenv = ctypes.CDLL(None).getenv; print(getenv(b'CUDA_VISIBLE_DEVICES'))"
    assert node.run(PYTHON, "-c", script, preload=True).stdout == "0\n"
    assert not node.lease_files()


def test_late_bind_filters_by_uuid(node):
    result = node.client("set:CUDA_VISIBLE_DEVICES=3,2,1,0", "unseen-init", "contexts", env=RANK_2)
    assert (result.gpus, result.report["past_end"]) == ([2], 101)
    assert len(result.lines) == 1 and "started with 4 GPUs" in result.lines[0]


def test_unseen_cuinit_on_the_right_gpu_is_silent(node):
    result = node.client("unseen-init", "list", env=RANK_2)
    assert (result.gpus, result.stderr) == ([2], "")


def test_driver_on_the_wrong_gpu_is_refused(node):
    line = node.refusal("set:CUDA_VISIBLE_DEVICES=0", "unseen-init", "init", "list", env=RANK_2)
    assert "GPU 2 was assigned" in line and bare(node.uuids[0])[:8] in line


def test_discovery_that_the_driver_contradicts_is_refused(node):
    information = sorted(node.root.glob("proc/driver/nvidia/gpus/*/information"))[2]
    information.write_text(information.read_text().replace(node.uuids[2][-6:], "000000"))
    assert "wrong GPU" in node.refusal(env={"GPUSHIM_POLICY": "lock", "GPUSHIM_GPUS": 3})


@pytest.mark.parametrize(("fault", "error"), [("stub", 34), ("mismatch", 803), ("fail", 999)])
def test_drivers_own_errors_pass_through(make_node, fault, error):
    result = make_node("--fault", fault).client(env=RANK_2)
    assert (result.report["init"], result.stderr) == (error, "")


def test_c_api_binds_by_hand(node):
    env = {"LD_LIBRARY_PATH": f"{build.library.parent}:{node.env['LD_LIBRARY_PATH']}"}
    result = node.run(build.program("api_client"), env={**env, "GPUSHIM_DEVICES": "3"})
    before, after, reason, version = result.stdout.splitlines()
    assert before == "count=0 rank=-1 visible=none first=none past=none"
    assert after == f"count=1 rank=-1 visible=3 first={node.uuids[3]} past=none"
    assert (result.returncode, reason) == (0, "leased 1 GPU")
    assert node.gpushim("--version").stdout == f"gpushim {version}\n"

    ranked = node.run(build.program("api_client"), env={**env, **RANK_2}).stdout.splitlines()
    assert ranked[0].startswith("count=1 rank=2 visible=2") and "rank 2 of 4" in ranked[2]
    assert node.run(build.program("api_client"), env={**env, "GPUSHIM_POLICY": "off"}).returncode == 1
    refused = node.run(build.program("api_client"), env={**env, "GPUSHIM_MAP": "zigzag"})
    assert refused.returncode == 125 and "zigzag" in refused.stdout and len(own_lines(refused.stderr)) == 1
    node.hold("--gpus", 4)
    assert node.run(build.program("api_client"), env=env).returncode == 75


def test_bind_after_the_driver_has_started_is_a_late_bind(node):
    script = """
import ctypes, os
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuInit(0); cuda.cuDeviceGetCount(ctypes.byref(count)); print(count.value)
os.environ.update(GPUSHIM_POLICY="rank", LOCAL_RANK="3")
ctypes.CDLL(None).gpushim_bind()
cuda.cuDeviceGetCount(ctypes.byref(count)); print(count.value)
cuda.cuDeviceGet(ctypes.byref(count), 0); print(count.value)
"""
    result = node.run(PYTHON, "-c", script, env={"GPUSHIM_POLICY": "off"}, preload=True)
    assert result.stdout.split() == ["4", "1", "3"] and "started with 4 GPUs" in result.stderr
