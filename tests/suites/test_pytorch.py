"""A CUDA build of PyTorch, NVIDIA's Python bindings, torchrun and pytest-xdist.

They run on NVIDIA's real runtime, driver and NVML, on the double of its kernel module. No kernel computes.
"""

import pytest
from support.node import bare, mpi_rank, own_lines
from support.paths import build, tool

# PyTorch counts through NVML and os.environ until it has started CUDA, so its count and the driver's can differ.
COUNTS = """
import ctypes, threading, torch
def count():
    torch.cuda.is_available()
    by_torch, by_driver = torch.cuda.device_count(), ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(by_driver))
    torch.ones(4).cuda()
    print(by_torch, by_driver.value)
"""
ON_THREAD = "thread = threading.Thread(target=count); thread.start(); thread.join()"


def python(node, script, **options):
    result = node.run(tool("python/bin/python"), "-c", script, timeout=180, **options)
    assert (result.returncode, own_lines(result.stderr)) == (0, []), result.stderr
    return result.stdout.split()


def gpus_used(node):
    """For each process that has opened a context, the GPUs on which it has."""
    return sorted(node.contexts().values())


@pytest.mark.parametrize("call", ["count()", ON_THREAD], ids=["main-thread", "other-thread"])
@pytest.mark.parametrize("env", [mpi_rank(1, 4), {"GPUSHIM_DEVICES": 1}], ids=["at-load", "at-cuinit"])
def test_device_count_agrees_with_the_driver(double, call, env):
    assert python(double, COUNTS + call, env=env, preload=True) == ["1", "1"]
    assert gpus_used(double) == [[1]]


def test_device_count_without_gpushim(double):
    assert python(double, COUNTS + "count()", env=mpi_rank(1, 4)) == ["4", "4"]
    assert gpus_used(double) == [[0]]


# Each opens a context on its first device, and prints that device's UUID.
FIRST_DEVICE = {
    "pytorch": """
import torch
assert torch.arange(3).cuda().tolist() == [0, 1, 2]
print(torch.cuda.get_device_properties(0).uuid)
""",
    "driver-bindings": """
from cuda.bindings import driver
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(0)
print(driver.cuDeviceGetUuid(0)[1].bytes.hex())
""",
    "runtime-bindings": """
from cuda.bindings import runtime
runtime.cudaMalloc(64)
print(runtime.cudaGetDeviceProperties(0)[1].uuid.bytes.hex())
""",
}


@pytest.mark.parametrize("library", FIRST_DEVICE)
@pytest.mark.parametrize(("preload", "gpu"), [(False, 0), (True, 2)], ids=["without", "with"])
def test_a_rank_that_writes_the_full_list_back(double, library, preload, gpu):
    script = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = '0,1,2,3'" + FIRST_DEVICE[library]
    (uuid,) = python(double, script, env=mpi_rank(2, 4), preload=preload)
    assert (bare(uuid), gpus_used(double)) == (bare(double.uuids[gpu]), [[gpu]])


@pytest.mark.parametrize(("preload", "gpus"), [(False, [0, 1, 2, 3]), (True, [2])], ids=["without", "with"])
def test_nvml_sees_the_whole_node_whatever_cuda_sees(double, preload, gpus):
    script = """
import pynvml
from cuda.bindings import driver
driver.cuInit(0)
print(",".join(driver.cuDeviceGetUuid(n)[1].bytes.hex() for n in range(driver.cuDeviceGetCount()[1])))
pynvml.nvmlInit()
for n in range(pynvml.nvmlDeviceGetCount()):
    print(pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(n)))
"""
    by_cuda, *by_nvml = python(double, script, env={"GPUSHIM_DEVICES": 2}, preload=preload)
    assert (double.numbers({"uuids": by_cuda.split(",")}), by_nvml) == (gpus, double.uuids)


# The call that torch.cuda.set_device makes, without the seconds that each worker would take to import PyTorch.
SET_DEVICE = """
import os, sys
from cuda.bindings import runtime
(error,) = runtime.cudaSetDevice(int(os.environ["LOCAL_RANK"]))
if error:
    sys.exit(runtime.cudaGetErrorString(error)[1].decode())
"""


def run_torchrun(node, prefix, options=""):
    (node.directory / "train.py").write_text(SET_DEVICE)
    env = {"PATH": f"{tool('python/bin')}:{node.env['PATH']}"}
    return node.run("sh", "-c", f"{prefix} torchrun --nproc-per-node 4 {options} train.py", env=env, timeout=180)


@pytest.mark.parametrize(
    ("prefix", "options"),
    [("", ""), ("LD_PRELOAD=libgpushim.so", ""), ("gpushim exec --", ""), ("gpushim exec --", "--virtual-local-rank")],
    ids=["without", "preload", "exec", "virtual-local-rank"],
)
def test_each_worker_selects_its_own_gpu(double, prefix, options):
    result = run_torchrun(double, prefix, options)
    assert (result.returncode, own_lines(result.stderr)) == (0, []), result.stderr
    assert gpus_used(double) == [[0], [1], [2], [3]]


def test_in_the_view_only_the_remedy_is_printed_once(double):
    result = run_torchrun(double, "gpushim exec --view only --")
    (line,) = own_lines(result.stderr)
    assert "has no device" in line and "--view rank" in line
    assert result.returncode != 0 and "invalid device ordinal" in result.stderr


@pytest.mark.parametrize(
    ("preload", "gpus"), [(False, [[0, 1, 2, 3]] * 3), (True, [[0], [1], [2]])], ids=["without", "with"]
)
def test_xdist_workers_get_a_gpu_each(double, preload, gpus):
    (double.directory / "conftest.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    (double.directory / "test_gpu.py").write_text(f"""
import subprocess
def test_gpu():
    subprocess.run([{str(build.program("client"))!r}, "init", "contexts"], check=True)
""")
    result = double.run(tool("python/bin/pytest"), "-n", 3, "--dist", "each", "test_gpu.py", preload=preload)
    assert (result.returncode, gpus_used(double)) == (0, gpus), result.stdout
