"""Ranks on AMD's real ROCr and HIP, on the double of its kernel driver. Numbers are amd-smi's."""

import json

import pytest
from support.amd import CUDA, HIP, ROCR, RUNTIMES_ORDER, hip_program
from support.leasing import assert_says
from support.node import mpi_rank, own_lines
from support.paths import PROGRAMS, PYTHON, SOURCE, build, need, tool
from support.sandbox import SLURMS_WAITING
from support.workers import assert_ray_keeps_to_lease_on_amd

MPIRUN = "mpirun.openmpi --oversubscribe -np"
FULL = "0,1,2,3"
# HIP is opened locally here, so its ROCr is not among the global symbols.
COUNT_IN_PYTHON = """
import ctypes, json, os
hip, count, bus = ctypes.CDLL(os.environ["HIP_LIBRARY"]), ctypes.c_int(), ctypes.create_string_buffer(32)
hip.hipGetDeviceCount(ctypes.byref(count))
buses = [hip.hipDeviceGetPCIBusId(bus, 32, device) or bus.value.decode() for device in range(count.value)]
print(json.dumps({"buses": buses, "hip": os.environ.get("HIP_VISIBLE_DEVICES")}))
"""


@pytest.fixture
def node(make_amd):
    node = make_amd()
    node.env["HIP_LIBRARY"] = tool("rocm/lib/libamdhip64.so")
    return node


def test_main_job(node):
    job = f"{MPIRUN} 4 ./sim {ROCR}={FULL} {HIP}={FULL} {CUDA}={FULL}"
    control = node.run("sh", "-c", job)
    assert (node.used(control), node.seen(control)) == ([2] * 4, [RUNTIMES_ORDER] * 4)
    for way in ("LD_PRELOAD=libgpushim.so", "gpushim exec --"):
        result = node.run("sh", "-c", f"{way} {job}")
        assert (node.used(result), sorted(node.seen(result)), result.stderr) == ([0, 1, 2, 3], [[0], [1], [2], [3]], "")


@pytest.mark.parametrize(
    ("flags", "step", "used", "seen_by_last"),
    [
        ("--view rank", "by-rank", [0, 1, 2, 3], [0, 1, 2, 3]),
        ("--view rank --map 3,1", "by-rank", [3, 1], [3, 1, 0, 2]),
        ("--view first", "", [0, 1, 2], [2, 0, 1, 3]),
        ("--gpus 2", "", [0, 2], [2, 3]),
        ("--devices 1,3", "", [1, 3], [3]),
        ("--map 0,-", "", [0, None], []),
    ],
)
def test_settings(node, flags, step, used, seen_by_last):
    result = node.run("sh", "-c", f"gpushim exec {flags} -- {MPIRUN} {len(used)} ./sim {step}")
    assert (node.used(result), seen_by_last in node.seen(result), result.stderr) == (used, True, "")


@pytest.mark.parametrize("view", ["only", "rank"])
def test_ranks_that_share_are_told(node, view):
    result = node.run("sh", "-c", f"gpushim exec --view {view} --devices 0 -- {MPIRUN} 2 ./sim")
    assert_says(result.stderr, "ranks-share-gpus")


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([f"{ROCR}={FULL}"], None),
        ([f"{HIP}={FULL}"], None),
        ([f"{CUDA}={FULL}"], None),
        ([f"{ROCR}=0"], None),
        ([f"-{ROCR}", f"-{HIP}", f"-{CUDA}"], None),
        ([f"-{ROCR}"], None),
        ([f"{ROCR}=2"], "overruled"),
        ([f"{HIP}=2"], "overruled"),
        ([f"-{HIP}", f"{CUDA}=1"], "overruled"),
        ([f"{HIP}=3,2,1,0"], "overruled"),
    ],
    ids=str,
)
def test_assignment_holds_whatever_the_program_writes(node, steps, code):
    result = node.sim(*steps, env=mpi_rank(1, 4))
    assert (result.gpus, result.used, len(result.lines)) == ([1], 1, bool(code)), result.stderr
    if code:
        assert_says(result.stderr, code)


def test_list_that_hip_has_read_is_overruled_unless_it_is_too_short(node):
    other = node.status()["gpus"][0]["uuid"]
    assert node.sim(f"{HIP}={other}", env=mpi_rank(1, 4)).gpus == [1]
    result = node.sim(f"{HIP}=1", env={**mpi_rank(1, 2), "GPUSHIM_GPUS": 2})
    assert result.gpus == []
    assert_says(result.stderr, "list-read-too-early")


@pytest.mark.parametrize("variable", [ROCR, HIP, CUDA])
@pytest.mark.parametrize("job", ["{variable}={n} ./sim", "./sim {variable}={n}"])
def test_script_divides_its_lease_by_any_variable(node, variable, job):
    script = "; ".join(job.format(variable=variable, n=n) for n in range(2))
    result = node.gpushim("run", "--gpus", 2, "--devices", "0,3", "--", "sh", "-c", script)
    assert (node.seen(result), result.stderr) == ([[3], [0]], ""), "GPU 0 keeps the runtime's number, 1"


def test_python_is_bound_at_hsa_init_and_by_the_api(node):
    node.start_sim("gpushim", "run", "--")
    leased = node.run(PYTHON, "-c", COUNT_IN_PYTHON, preload=True)
    assert node.seen(leased) == [[1]] and json.loads(leased.stdout)["hip"] == "3"
    env = {"PYTHONPATH": SOURCE / "python"}
    bound = node.run(PYTHON, "-c", f"import gpushim; gpushim.bind(){COUNT_IN_PYTHON}", env={**env, **mpi_rank(2, 3)})
    assert node.seen(bound) == [[3]], "the last of the three that are free"
    blocks = f"""
import gpushim
for wanted in "2", None:
    with gpushim.lease(devices=wanted) as lease:
        exec({COUNT_IN_PYTHON!r})
        print(*lease.uuids)
"""
    result = node.run(PYTHON, "-c", blocks, env={**env, HIP: FULL})
    assert node.seen(result) == [[2], [2]] and result.stdout.count(node.status()["gpus"][2]["uuid"]) == 4


def test_runtime_that_opens_rocr_itself(node):
    rocr = tool("rocm/lib/libhsa-runtime64.so.1")
    script = f"import ctypes; assert ctypes.CDLL('{rocr}').hsa_init() == 0{COUNT_IN_PYTHON}"
    assert node.seen(node.run(PYTHON, "-c", script, env={"GPUSHIM_DEVICES": 3}, preload=True)) == [[3]]


def test_gpu_that_the_runtime_does_not_show_is_noticed(node):
    # ROCr leaves out a GPU whose instruction set it does not know, and later numbers move down.
    properties = node.root / "sys/class/kfd/kfd/topology/nodes/2/properties"
    properties.write_text(properties.read_text().replace("gfx_target_version 90402", "gfx_target_version 90909"))
    result = node.sim(env={**mpi_rank(0, 2), "GPUSHIM_GPUS": 2})
    assert result.gpus == []
    assert_says(result.stderr, "wrong-gpu")


def test_opencl(node):
    """AMD's library for OpenCL is from a later Debian, and needs that one's C library."""
    later = tool("rocm-opencl/usr/lib/x86_64-linux-gnu")
    script = f"""
import ctypes, json
icd, platform, count = ctypes.CDLL("{later}/libamdocl64.so"), ctypes.c_void_p(), ctypes.c_uint()
icd.clIcdGetPlatformIDsKHR(1, ctypes.byref(platform), None)
table = ctypes.cast(platform, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
call = lambda slot: ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(table[slot])
devices, place, buses = (ctypes.c_void_p * 8)(), (ctypes.c_ubyte * 24)(), []
call(2)(platform, 4, 8, devices, ctypes.byref(count))
for device in devices[: count.value]:
    call(3)(device, 0x4037, 24, place, None)
    buses.append(f"0000:{{place[21]:02x}}:00.0")
print(json.dumps({{"buses": buses}}))
"""
    command = (later / "ld-linux-x86-64.so.2", "--library-path", f"{later}:{tool('rocm/lib')}", PYTHON, "-c", script)
    assert node.seen(node.run(*command)) == [RUNTIMES_ORDER]
    slurms = dict.fromkeys([ROCR, CUDA, "GPU_DEVICE_ORDINAL"], FULL)
    assert node.seen(node.run(*command, env={**slurms, **mpi_rank(2, 4)}, preload=True)) == [[3]]
    assert node.seen(node.run(*command, env={"GPU_DEVICE_ORDINAL": "1,2", "GPUSHIM_DEVICES": 3}, preload=True)) == [[3]]


def test_slurm_and_its_plugin(node):
    node.start_slurm()
    (node.directory / "plugstack.conf").write_text(f"optional {build.root}/lib/gpushim/spank_gpushim.so\n")
    job = ("-N1", "-n4", "--gres=gpu:4", "./sim")
    assert node.used(node.run("srun", *job)) == [2] * 4
    for result in (node.run("srun", "--gpushim", *job), node.gpushim("exec", "--", "srun", *job)):
        assert (node.used(result), SLURMS_WAITING.sub("", result.stderr)) == (RUNTIMES_ORDER, "")
    lines = node.run("srun", "--gpushim", "-N1", "-n2", "--gres=gpu:2", "env").stdout.splitlines()
    assert sorted(line for line in lines if "_VISIBLE_" in line) == [f"{HIP}=0", f"{HIP}=1"]
    part = node.run("srun", "--gpushim", "-N1", "-n2", "--gres=gpu:2", "./sim")
    assert (node.used(part), own_lines(part.stderr)) == (RUNTIMES_ORDER[:2], [])


def test_environment_has_no_list_that_frameworks_refuse(node):
    slurms = dict.fromkeys([ROCR, CUDA], FULL)
    for command, env in (("run --devices 1,3 --gpus 2", slurms), ("exec --gpus 2", {**slurms, **mpi_rank(1, 2)})):
        lines = node.gpushim(*command.split(), "--", "env", env=env).stdout.splitlines()
        assert [line.split("=")[0] for line in lines if "_VISIBLE_" in line] == [HIP]
    without_library = node.gpushim("run", "--devices", 1, "--", "env", "-u", "LD_PRELOAD", "./sim")
    assert node.seen(without_library) == [[1]]


@pytest.mark.parametrize("steps", ["rocr", "rocr hip", "hip rocr", "rocr stop rocr", "rocr stop hip"])
def test_program_that_calls_rocr_itself(node, steps):
    (node.directory / "direct").write_bytes(hip_program("rocr_client.c", (tool("rocm/lib/libhsa-runtime64.so"),)))
    (node.directory / "direct").chmod(0o755)
    command, count = ("./direct", *steps.split()), len(steps.replace("stop", "").split())
    assert node.seen(node.run(*command)) == [RUNTIMES_ORDER] * count
    assert node.seen(node.run(*command, env=mpi_rank(1, 4), preload=True)) == [[1]] * count
    result = node.gpushim("run", "--gpus", 2, "--devices", "1,3", "--", *command)
    assert (node.seen(result), result.stderr) == ([[1, 3]] * count, "")
    chosen = node.gpushim("run", "--gpus", 2, "--devices", "1,3", "--", "./direct", "rocr", f"{HIP}=1", "hip")
    assert node.seen(chosen) == [[1, 3], [3]]


def test_ray_worker_keeps_the_list_that_ray_wrote(node):
    script = f"import os; os.environ['{HIP}'] = '2'{COUNT_IN_PYTHON}"
    result = node.run(PYTHON, "-c", script, env={"RAY_RAYLET_PID": 1}, preload=True)
    assert (node.seen(result), json.loads(result.stdout)["hip"], result.stderr) == ([[3]], "2", "")


def test_ray_and_ray_train_get_the_gpus_of_the_lease(node):
    assert_ray_keeps_to_lease_on_amd(node, "newest")


def test_go_program_cannot_lose_a_list_so_it_is_rewritten(node):
    program, env = node.directory / "program", {"HOME": node.directory, **mpi_rank(1, 2)}
    node.run(need("go"), "build", "-o", program, PROGRAMS / "show_environment.go", env=env, timeout=300, check=True)
    assert node.run(program, env={**env, CUDA: "2,3"}, preload=True).stdout == "3 <nil> 3\n"
    # It counts within ROCr's list, which its child is rid of.
    assert node.run(program, env={**env, ROCR: "2,3", CUDA: "0,1"}, preload=True).stdout == "0 <nil> 3\n"
