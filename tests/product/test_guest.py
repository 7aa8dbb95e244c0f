"""Programs that have nothing to do with CUDA cannot tell that the library is there."""

import os
import re
import subprocess

import pytest
from support.guest import assert_lookups_unchanged
from support.node import mpi_rank
from support.paths import PYTHON, build, need

ENVIRONMENTS = [
    {},
    mpi_rank(1, 4),
    {**mpi_rank(1, 4), "GPUSHIM_MAP": "zigzag"},
    {"CUDA_VISIBLE_DEVICES": "all", "LOCAL_RANK": 0},
]


@pytest.mark.parametrize("env", ENVIRONMENTS)
def test_lookups_are_unchanged(node, env):
    assert_lookups_unchanged(node, build.program("lookups"), build.library, env)


@pytest.mark.parametrize("order", ["{own}:{other}", "{other}:{own}"])
def test_beside_another_hook_of_dlsym(node, order):
    other = build.program("libother_hook.so")
    both = {"LD_PRELOAD": order.format(own=build.library, other=other)}
    command = (build.program("lookups"), build.program("libplugin1.so"))
    alone, beside = (node.run(*command, env=env).stdout.splitlines() for env in ({"LD_PRELOAD": other}, both))
    # The other hook does not keep its caller's address, so lookups that depend on it are its own affair.
    unrelated = [[line for line in lines if " handle " in line] for lines in (alone, beside)]
    assert unrelated[0] == unrelated[1]
    assert any("invented_by_other_hook: /" in line for line in unrelated[1])

    script = "import ctypes; print(ctypes.CDLL(None).getenv(b'INVENTED_BY_OTHER_HOOK') != 0)"
    assert node.run(PYTHON, "-c", script, env=both).stdout == "True\n"

    steps = ("set:CUDA_VISIBLE_DEVICES=0", "init", "list")
    linked = node.client(*steps, program="client_linked", env={**both, **mpi_rank(2, 4)})
    assert (linked.gpus, linked.stderr) == ([2], "other hook saw cuInit\n")
    assert node.client(*steps, env={**both, **mpi_rank(2, 4)}).gpus == [2]


@pytest.mark.parametrize("env", ENVIRONMENTS)
@pytest.mark.parametrize(
    "command",
    [
        ["ls", "-l", "/proc/self/fd/0", "/usr/lib/os-release"],
        ["ls", "/proc/self/fd"],
        ["bash", "-c", "export A=1; unset HOME; sh -c 'echo $A$HOME'; trap -p; exit 3"],
        ["grep", "-E", "^(Sig[BIC]|Threads|Umask)", "/proc/self/status"],
        ["perl", "-e", "$ENV{A}=1; delete $ENV{CUDA_VISIBLE_DEVICES}; print `echo \\$A`"],
        [PYTHON, "-c", "import ctypes, ssl, sqlite3; print(hasattr(ctypes.CDLL(None), 'cuInit'))"],
    ],
    ids=lambda command: os.path.basename(command[0]),
)
def test_programs_behave_as_before(node, command, env):
    def outcome(preload):
        result = node.run(*command, env=env, preload=preload)
        # A rank keeps the file of its launch's GPUs open, as descriptor 896.
        return result.returncode, re.sub(r"\d\d:\d\d|896\n", "", result.stdout), result.stderr

    assert outcome(True) == outcome(False)
    assert not node.lease_files()


@pytest.mark.parametrize("before", [None, "0,1,2,3"])
@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_shells_find_the_variable_narrowed(node, shell, before):
    env = {**mpi_rank(1, 4), "CUDA_VISIBLE_DEVICES": before}
    assert node.run(shell, "-c", "echo $CUDA_VISIBLE_DEVICES", env=env, preload=True).stdout == "1\n"


def test_closed_standard_error_does_not_end_the_host(node):
    reader, writer = os.pipe()
    os.close(reader)
    client = node.start(build.program("client"), "init", "list", env={"GPUSHIM_MAP": "x"}, preload=True, stderr=writer)
    os.close(writer)
    assert client.wait() == 0


def symbols(*flags):
    listing = subprocess.check_output([need("nm"), "-D", *flags, build.library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def test_exports():
    hooks = {"dlsym", "cuInit", "cuDeviceGet", "cuDeviceGetCount", "cuGetProcAddress", "cuGetProcAddress_v2"}
    hooks |= {
        "__gmon_start__",
        "__asan_default_options",
        *("getenv", "_exit", "abort", "__assert_fail"),
        *("cuCtxDestroy_v2", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxReset_v2"),
        "cuDevicePrimaryCtxRetain",
        "cuCtxCreate_v2",
        "cuCtxCreate_v3",
        "cuCtxCreate_v4",
        *("hsa_init", "hsa_iterate_agents", "hipDeviceReset"),
        *("hsa_amd_memory_pool_allocate", "hsa_amd_vmem_handle_create", "hsa_memory_allocate"),
        *("hsa_amd_memory_pool_free", "hsa_amd_vmem_handle_release", "hsa_memory_free"),
        *("hsa_amd_vmem_map", "hsa_amd_vmem_unmap", "hsa_amd_memory_pool_get_info", "hsa_agent_get_info"),
    }
    api = {"bind", "device_count", "first_device", "device_uuid", "visible_devices", "rank", "reason", "version"}
    assert symbols("--defined-only") == hooks | {f"gpushim_{name}" for name in api}


def test_no_variable_is_initialised_at_run_time():
    """The constructors of the program's libraries run first, and what they did through a hook would be wiped out."""
    listing = subprocess.check_output([need("nm"), build.library], text=True)
    assert "_ZN7gpushim" in listing and "_GLOBAL__sub_I" not in listing


def test_needs_only_glibc():
    dynamic = subprocess.check_output([need("readelf"), "-d", build.library], text=True)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libc.so.6", "libdl.so.2"}
    # The weak reference by which the library recognises a Go program needs no definition.
    assert {symbol for symbol in symbols("--undefined-only") if "@GLIBC_" not in symbol} == {"_cgo_topofstack"}
