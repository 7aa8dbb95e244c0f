"""Whose a GPU's memory is, by NVIDIA's real NVML on the double. Its cards have 40 GiB."""

import re
from pathlib import Path

import pytest
from support.leasing import BUSY, go_on, waiter
from support.node import read_line

# It takes as many GiB as its argument says, and then runs each line of its input as a command.
WORK = """
import ctypes, subprocess, sys
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
results = [cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)]
print(max(*results, cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(int(sys.argv[1]) << 30))), flush=True)
while command := sys.stdin.readline().split():
    print(subprocess.call(command), flush=True)
"""
LISTS = ["a100", "a100:nopids", "a100:hostpids", "a100:nopidmemory"]


def start_work(node, gibibytes, *prefix):
    process = node.start(*prefix, "python3", "-c", WORK, gibibytes)
    assert read_line(process.stdout) == "0\n"
    return process


@pytest.mark.parametrize("card", LISTS)
def test_run_waits_for_a_colleague_without_gpushim_but_not_for_its_parent(make_double, card):
    node = make_double(card)
    colleague = start_work(node, 15)
    assert node.run("python3", "-c", WORK, 30).stdout == "2\n", "without gpushim the job dies"
    print("gpushim run --wait 0 true", file=colleague.stdin, flush=True)
    assert read_line(colleague.stdout) == "0\n"
    job = node.start("gpushim", "run", "python3", "-c", WORK, 30)
    assert "GPU 0 in use without a lease" in read_line(job.stderr)
    go_on(colleague)
    assert read_line(job.stdout) == "0\n"


@pytest.mark.parametrize("card", LISTS)
def test_a_running_jobs_memory_counts_once(make_double, card):
    node = make_double(card)
    lease = ("gpushim", "run", "--wait", 0, "--memory", "10G", "--")
    for _ in range(4):
        start_work(node, 9, *lease)
    assert node.run(*lease, "true").returncode == BUSY
    used = [lease["memory_used_bytes"] for lease in node.status()["gpus"][0]["leases"]]
    assert [size and size >> 30 for size in used] == [9 if card == "a100" else None] * 4


def test_a_waiter_gives_nvmls_memory_back_and_is_still_served(make_double):
    node = make_double("a100")
    holder, job = node.hold(), waiter(node)
    kilobytes = int(re.search(r"Anonymous: +(\d+)", Path(f"/proc/{job.pid}/smaps_rollup").read_text())[1])
    assert kilobytes < 1024
    go_on(holder)
    assert node.next_gpus(job) == [0]
