"""Whom a limit of --memory holds, and what NVML and `status` say of it, on NVIDIA's real driver."""

import json
import shlex

import pytest
from support.leasing import BUSY, go_on
from support.node import read_line, wait_until
from support.paths import PYTHON, build

# Its arguments are MiB to allocate, `hold`, or `total`. All that it prints is in one line for each.
PROGRAM = """#!/usr/bin/python3
import ctypes, os, sys
cuda, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
allocate, total = cuda.cuMemAlloc_v2, cuda.cuDeviceTotalMem_v2
assert cuda.cuInit(0) == 0
opened = cuda.cuDevicePrimaryCtxRetain(ctypes.byref(value), 0) or cuda.cuCtxSetCurrent(value)
for step in sys.argv[1:]:
    if step == "hold":
        os.read(0, 1)
        continue
    if step == "total":
        answer = total(ctypes.byref(value), 0) or value.value >> 20
    else:
        answer = opened or allocate(ctypes.byref(value), ctypes.c_uint64(int(step) << 20))
    os.write(1, b"%d\\n" % answer)
"""
NVML = """
import ctypes
nvml, handle, sizes = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint64 * 3)()
nvml.nvmlInit_v2()
for index in range(2):
    nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle))
    nvml.nvmlDeviceGetMemoryInfo(handle, sizes)
    print(sizes[0] >> 20)
"""
SMI = "nvidia-smi --query-gpu=index,memory.total,memory.free --format=csv,noheader,nounits"
GRANTED, REFUSED = "0", "2"


def with_program(node):
    (node.directory / "take").write_text(PROGRAM)
    (node.directory / "take").chmod(0o755)
    return node


@pytest.fixture
def node(make_double):
    return with_program(make_double("a100,a100"))


def job(node, flags, script):
    return node.start("gpushim", "run", *flags.split(), "--", "sh", "-c", f"exec 3<&0; {script}")


def lines(process, count):
    return [read_line(process.stdout).strip() for _ in range(count)]


@pytest.mark.parametrize(
    "before", ["GPUSHIM_MEMORY=30G", "GPUSHIM_MEMORY=0", "env -u GPUSHIM_MEMORY", "gpushim exec --memory 30G --"]
)
def test_no_variable_lifts_the_leases_limit(node, before):
    assert lines(job(node, "--memory 4G", f"{before} ./take total 5000 3000"), 3) == ["4096", REFUSED, GRANTED]


@pytest.mark.parametrize("inner", ["gpushim run --memory 4G", "gpushim exec --memory 4G"])
def test_inner_jobs_have_a_budget_each(node, inner):
    outer = job(node, "--memory 12G", f"for i in 1 2 3; do {inner} ./take 3000 1000 hold <&3 & done; wait")
    assert sorted(lines(outer, 6)) == [GRANTED] * 3 + [REFUSED] * 3


def test_inner_jobs_draw_on_the_outer_jobs_budget_too(node):
    inner = "gpushim run --gpus 1 --devices 0 ./take total 2000 500"
    outer = job(node, "--gpus 2 --memory 4G", f"./take 2000 hold <&3 | (read -r first; echo $first; {inner})")
    assert lines(outer, 4) == [GRANTED, "4096", REFUSED, GRANTED]


@pytest.mark.parametrize("how", ["exec", "child"])
@pytest.mark.parametrize("flags", ["", "--time 1h"])
def test_a_child_whose_environment_was_stripped_stays_in_its_job(node, how, flags):
    take = ["./take", "total", "5000", "hold"]
    start = f"os.execve('./take', {take}, env)" if how == "exec" else f"subprocess.run({take}, env=env)"
    script = f"import os, subprocess; env = {{'LD_PRELOAD': '{build.library}'}}; {start}"
    outer = job(node, f"--memory 4G --devices 1 {flags}", f"exec {PYTHON} -c {shlex.quote(script)}")
    assert lines(outer, 2) == ["4096", REFUSED]
    assert list(node.contexts().values()) == [[1]]


def test_ranks_that_share_a_gpu_share_a_budget(node):
    launch = "gpushim exec --memory 4G --devices 0 --map block -- mpirun.openmpi --oversubscribe -np 2"
    ranks = node.start("sh", "-c", f"mkfifo stay; {launch} sh -c './take 2000 hold 0<>stay'")
    assert sorted(lines(ranks, 2)) == [GRANTED, REFUSED]


def test_a_limit_in_a_section_of_the_sites_file(node):
    env = {"GPUSHIM_CONFIG": node.directory / "site"}
    (node.directory / "site").write_text(f"[host {node.run('uname', '-n').stdout.strip()}]\nmemory = 2G\n")
    assert node.run("./take", "total", 3000, env=env, preload=True).stdout.split() == ["2048", REFUSED]
    assert node.run(PYTHON, "-c", NVML, env=env, preload=True).stdout.split() == ["40960"] * 2, "a monitor is no job"


def test_a_dead_workers_part_returns_after_a_cleaner(node):
    script = "mkfifo stay; ./take 2000 hold 0<>stay | (read -r _; ./take 1 2000 hold 2000 <&3)"
    outer = job(node, "--memory 4G", script)
    assert lines(outer, 2) == [GRANTED, REFUSED]
    (budget,) = node.leases.glob("gpushim.ranks.*")
    budget.unlink()
    worker = max(node.status()["gpus"][0]["processes"], key=lambda process: process["memory_bytes"])["pid"]
    node.kill(worker)
    wait_until(lambda: not node.outside(f"/proc/{worker}").exists())
    go_on(outer)
    assert lines(outer, 1) == [GRANTED]


def test_nvml_reports_the_budget_of_the_jobs_gpus_only(node):
    script = f"./take 1000 hold <&3 | (read -r _; {SMI}; {PYTHON} -c {shlex.quote(NVML)})"
    whole = lines(job(node, "--devices 0", script), 4)
    assert [line.split(", ")[1] for line in whole[:2]] + whole[2:] == ["40960"] * 4
    limited = lines(job(node, "--memory 4G --devices 1", script), 4)
    assert limited[0].startswith("0, 40960, ") and limited[1:] == [f"1, 4096, {4096 - 1512}", "40960", "4096"]


def test_nvml_reports_the_limit_before_the_job_has_its_lease(node):
    assert node.gpushim("exec", "--memory", "4G", "--", PYTHON, "-c", NVML).stdout.split() == ["4096"] * 2


def test_gpushims_own_commands_see_the_whole_card(node):
    result = node.gpushim("run", "--memory", "4G", "--", "gpushim", "status", "--json")
    assert [gpu["memory_total_bytes"] for gpu in json.loads(result.stdout)["gpus"]] == [40 << 30] * 2


def test_a_card_that_reports_no_memory_is_divided_by_cudas_total(make_double):
    node = with_program(make_double("a100:nomemory"))
    jobs = [job(node, "--memory 16G --wait 0", "./take total 17000 15000 hold") for _ in range(2)]
    assert [lines(one, 3) for one in jobs] == [["16384", REFUSED, GRANTED]] * 2
    assert node.gpushim("run", "--memory", "16G", "--wait", 0, "true").returncode == BUSY
    assert "whose largest has 40960 MiB" in node.gpushim("run", "--memory", "50G", "true").stderr


@pytest.mark.parametrize("card", ["a100", "a100:nomemory"])
def test_a_job_that_escapes_is_marked_and_its_memory_is_not_given_out(make_double, card):
    node = with_program(make_double(card))
    assert lines(job(node, "--memory 4G", "./take 3000 hold"), 1) == [GRANTED]
    assert "over its limit" not in node.gpushim("status").stdout
    assert lines(job(node, "--memory 4G", "LD_PRELOAD= ./take 25000 hold"), 1) == [GRANTED]
    assert node.gpushim("status").stdout.count("over its limit") == 1
    assert sorted(lease["over_share"] for lease in node.status()["gpus"][0]["leases"]) == [False, True]
    statuses = [node.gpushim("run", "--memory", size, "--wait", 0, "true").returncode for size in ("12G", "11G")]
    assert statuses == [BUSY, 0]
