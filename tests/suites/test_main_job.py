"""What gpushim is for, on NVIDIA's real driver, runtimes and NVML, each time beside a control without gpushim.

They run on the double of the kernel module, which is no GPU: these tests show where a program's contexts and
memory are, and nothing about what it computes.
"""

import csv
import json
import os
import shlex

import pytest
from support.node import NO_DEVICE, json_lines, mpi_rank, own_lines, read_line, wait_until
from support.paths import build, compile_program, need, tool
from support.podman import import_image, private_store
from support.sim import RUNTIMES, gpus_used, install_sim, next_gpus_used

MPIRUN = ("mpirun.openmpi", "--oversubscribe", "-np", 4)
ONE_EACH = [[0], [1], [2], [3]]
ALL_ON_THE_FIRST = [[0]] * 4
DEVICES_UNAVAILABLE = 46
# Driver 535 is too old for the runtimes of CUDA 13, of which nvcc's is one.
STACKS = [("595", runtime) for runtime in RUNTIMES] + [("535", name) for name in RUNTIMES if name < "13"]


def on_stacks(*stacks):
    return pytest.mark.parametrize(("driver", "runtime"), stacks, ids=["-".join(stack) for stack in stacks])


on_each_release = on_stacks(("595", "nvcc"), ("595", "12.9-shared"), ("535", "12.9-static"), ("535", "11.8-shared"))


@pytest.fixture
def node(make_double, driver, runtime):
    # CUDA 13 needs no clock rates, so there nothing stands between gpushim and NVIDIA's libcuda.
    return install_sim(make_double(driver=driver, clock_front=runtime < "13"), runtime)


@on_stacks(*STACKS)
def test_preloaded_mpirun(node):
    assert gpus_used(node, node.run(*MPIRUN, "./sim")) == ALL_ON_THE_FIRST
    result = node.run("env", "LD_PRELOAD=libgpushim.so", *MPIRUN, "./sim")
    assert (gpus_used(node, result), result.stderr) == (ONE_EACH, "")
    assert [report["devices"] for report in json_lines(result.stdout)] == [1] * 4


@on_each_release
def test_exec_with_a_rank_variable(node):
    # The variable is one that no launcher sets, so only the flag can have found it.
    script = "SLOT=$((3 - OMPI_COMM_WORLD_LOCAL_RANK)) exec {} ./sim"
    assert gpus_used(node, node.run(*MPIRUN, "sh", "-c", script.format(""))) == ALL_ON_THE_FIRST
    result = node.run(*MPIRUN, "sh", "-c", script.format("gpushim exec --rank-var SLOT --"))
    assert (gpus_used(node, result), result.stderr) == (ONE_EACH[::-1], "")
    readmes = ("gpushim", "exec", "--rank-var", "OMPI_COMM_WORLD_LOCAL_RANK", "--", "./sim")
    assert gpus_used(node, node.run(*MPIRUN, *readmes)) == ONE_EACH


@on_each_release
def test_leases_and_the_queue(node):
    assert [gpus_used(node, node.run("./sim")) for _ in range(2)] == [[[0]], [[0]]]
    jobs = []
    for gpu, before in enumerate([("gpushim", "run"), ("gpushim", "exec", "--lock"), ("gpushim", "exec"), ()]):
        jobs.append(node.start(*before, "./sim", "hold", preload=not before))
        assert next_gpus_used(node, jobs[-1]) == [gpu]

    refused = node.run("./sim", preload=True)
    assert json.loads(refused.stdout)["result"] == NO_DEVICE and "no GPU is free" in refused.stderr
    waiters = []
    for _ in range(2):
        waiters.append(node.start("gpushim", "exec", "--lock", "--wait", "./sim", "hold"))
        assert "waiting for" in read_line(waiters[-1].stderr)
    jobs[2].communicate()
    assert next_gpus_used(node, waiters[0]) == [2]
    assert [waiter["pid"] for waiter in node.status()["queue"]] == [waiters[1].pid]
    jobs[1].kill()
    assert next_gpus_used(node, waiters[1]) == [1]


@on_each_release
def test_stray_contexts_reach_the_hook(node):
    by_rank = {**mpi_rank(1, 4), "GPUSHIM_VIEW": "rank"}
    assert gpus_used(node, node.run("./sim", env=by_rank, preload=True)) == [[0]]
    denied = {**by_rank, "GPUSHIM_STRAY": "deny"}
    explicit = node.run("./sim", 0, env=denied, preload=True)
    report = json.loads(explicit.stdout)
    assert report["result"] == DEVICES_UNAVAILABLE and report["pid"] not in node.contexts()
    # A program that selects no device is moved on by the runtime, to the first that it may use.
    implicit = node.run("./sim", env=denied, preload=True)
    assert gpus_used(node, implicit) == [[1]]
    for result in (explicit, implicit):
        (line,) = own_lines(result.stderr)
        assert "rank 1 was refused a context on device 0" in line


@on_stacks(("595", "nvcc"), ("535", "12.9-static"))
def test_containers(node):
    """The image is empty, and borrows this machine's programs. The options do what NVIDIA's toolkit would."""
    need("podman")
    node.env.update(private_store(node.directory))
    root = node.directory / "empty"
    root.mkdir()
    for name in ("lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    node.run(*import_image(root, "ENV LD_LIBRARY_PATH=/dev/double/lib"), check=True)
    volumes = [f"--volume={path}:{path}" for path in node.container_mounts()]
    volumes += ["--volume=/usr:/usr:ro", f"--volume={node.directory}/sim:/sim:ro"]
    with_gpushim = ("gpushim", "container", "--run", *(f"--option={volume}" for volume in volumes), "podman")

    def gpus_used_inside(*command):
        """Each container counts its pids from 1, so they are told apart by their lines in the double's log."""
        earlier = len(node.context_lines())
        result = node.run(*command)
        assert {report["result"] for report in json_lines(result.stdout)} == {0}, result.stderr
        return sorted(gpus for line in node.context_lines()[earlier:] for gpus in node.contexts([line]).values())

    assert gpus_used_inside(*MPIRUN, "podman", "run", "--rm", *volumes, "empty", "/sim") == ALL_ON_THE_FIRST
    assert gpus_used_inside(*MPIRUN, *with_gpushim, "empty", "--", "/sim") == ONE_EACH
    assert node.hold().gpus == [0]
    assert gpus_used_inside(*with_gpushim, "empty", "--", "/sim") == [[1]]


def ask_nvidia_smi(node, query):
    result = node.run("nvidia-smi", query, "--format=csv,noheader,nounits", check=True)
    return list(csv.reader(result.stdout.splitlines(), skipinitialspace=True))


def mebibytes(size):
    return str(size >> 20)


@pytest.mark.parametrize("driver", ["595", "535"])
def test_status_agrees_with_nvidia_smi(make_double, driver):
    cards = "a100:bus=0x40:minor=2,t4:minor=0,a100:dead:minor=3,h100:minor=1"
    node = install_sim(make_double(cards, driver), "12.9-static")
    leased = node.start("gpushim", "exec", "--lock", "--devices", 2, "./sim", "hold")
    unleased = node.start("./sim", "hold")
    assert all(next_gpus_used(node, job) for job in (leased, unleased))

    gpus = node.status()["gpus"]
    theirs = ask_nvidia_smi(node, "--query-gpu=index,uuid,name,pci.bus_id,memory.total,memory.used")
    assert len(gpus) == 3 and theirs == [
        [
            *(str(gpu["index"]), gpu["uuid"], gpu["model"], "0000" + gpu["bus_id"].upper()),
            *(mebibytes(gpu["memory_total_bytes"]), mebibytes(gpu["memory_used_bytes"])),
        ]
        for gpu in gpus
    ]
    processes = [(gpu["uuid"], process) for gpu in gpus for process in gpu["processes"]]
    assert sorted(ask_nvidia_smi(node, "--query-compute-apps=gpu_uuid,pid,used_memory")) == sorted(
        [uuid, str(process["pid"]), mebibytes(process["memory_bytes"])] for uuid, process in processes
    )
    assert {process["pid"]: process["leased"] for _, process in processes} == {leased.pid: True, unleased.pid: False}


@pytest.mark.parametrize(
    "route", ["handle", "default", "proc1", "proc2", "proc1-through-itself", "proc2-through-itself", "linked"]
)
@pytest.mark.parametrize("driver", ["595", "535"])
def test_each_route_to_the_driver(make_double, driver, route):
    node = make_double(driver=driver, clock_front=False)
    steps = ("set:CUDA_VISIBLE_DEVICES=0,1,2,3", f"route:{route}", "init", "list")
    options = {"env": mpi_rank(2, 4), "program": "client_linked" if route == "linked" else "client"}
    assert node.client(*steps, preload=False, **options).gpus == [0, 1, 2, 3]
    assert node.client(*steps, **options).gpus == [2]


def test_launches_and_copies_hold_the_drivers_own_pointer(make_double):
    names = [f"is-drivers:{name}" for name in ("cuLaunchKernel", "cuMemcpy", "cuInit")]
    result = make_double(clock_front=False).run(build.program("client"), *names, preload=True)
    assert result.stdout.splitlines() == ["cuLaunchKernel 1", "cuMemcpy 1", "cuInit 0"]


def test_open_mpi_5_starts_cuda_inside_mpi_init(double):
    prefix = tool("openmpi5")
    # Its memory hooks would overwrite the code of the first mmap that they find, which is the double's.
    double.env["OMPI_MCA_memory"] = "^patcher"
    flags = shlex.split(f"-I{prefix}/include -L{prefix}/lib -lmpi -Wl,-rpath,{prefix}/lib,--allow-shlib-undefined")
    program = compile_program("gcc", "mpi_client.c", double.directory / "sim", *flags)
    command = (prefix / "bin/mpirun", "--oversubscribe", "--mca", "btl", "self,sm", "-np", 4, program, "0,1,2,3")
    assert double.seen(double.run(*command)) == [[0, 1, 2, 3]] * 4
    # Its local ranks are not always in the order of its global ones.
    for policy in ("auto", "lock"):
        assert sorted(double.seen(double.run(*command, env={"GPUSHIM_POLICY": policy}, preload=True))) == ONE_EACH


def test_ranks_that_choose_other_devices_are_recorded_where_they_run(double):
    assert double.hold("--devices", 3).gpus == [3]
    task = f"exec {build.program('client')} init retain:$((OMPI_COMM_WORLD_LOCAL_RANK + 2)) hold <held"
    os.mkfifo(double.directory / "held")
    with open(os.open(double.directory / "held", os.O_RDWR)):
        ranks = double.start("gpushim", "exec", "--view", "rank", *MPIRUN[:-1], 2, "sh", "-c", task)
        assert sorted(double.next_gpus(ranks) for _ in range(2)) == [[2], [3]]
        assert "GPU 3, which is already held" in read_line(ranks.stderr)
        wait_until(lambda: double.held() == [2, 3])  # each rank judges its stray context by its own timer
        assert double.hold("--gpus", 2).gpus == [0, 1]


@pytest.mark.parametrize("driver", ["595", "535"])
@pytest.mark.parametrize("flags", [[], ["--time", "1h"]], ids=str)
def test_job_inherits_no_descriptor_of_nvmls(make_double, driver, flags):
    node = make_double(driver=driver)
    control = set(node.run("ls", "/proc/self/fd").stdout.split())
    job_and_lease = {"894", "896", "897"}
    assert set(node.gpushim("run", *flags, "ls", "/proc/self/fd").stdout.split()) - control == job_and_lease
