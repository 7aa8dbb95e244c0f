"""A launch takes free GPUs, the nearest of them, and what its scheduler gave."""

import shutil
import socket

import pytest
from support.leasing import ALICE, BOB, assert_says, go_on, try_lease, with_other_users
from support.node import client_command, mpi_rank, own_lines, read_line, slurm_task
from support.paths import build

LIST = "CUDA_VISIBLE_DEVICES"
JOB = {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "0,1,2,3", LIST: "0,1,2,3"}
# Where Slurm and PALS put rank r by default: on the r-th part of the CPUs.
MACHINES = {
    "polaris": (["0-7", "8-15", "16-23", "24-31"], [3, 2, 1, 0]),
    "dgx-a100": (
        ["16-23", "24-31", "48-55", "56-63", "80-87", "88-95", "112-119", "120-127"],
        [2, 3, 0, 1, 6, 7, 4, 5],
    ),
    "lassen": (["96-135", "136-175", "8-47", "48-87"], [2, 3, 0, 1]),
    "frontier": ([f"{8 * rank + 1}-{8 * rank + 7}" for rank in range(8)], [4, 5, 2, 3, 6, 7, 0, 1]),
}


def launch(node, ranks, command=f"echo $R ${LIST}; read -r _", env=None, **options):
    """Under a shell that passes for mpirun. Each rank runs until the launch's input ends."""
    mpirun = node.directory / "mpirun"
    if not mpirun.exists():
        shutil.copy("/bin/dash", mpirun)
    variables = (" ".join(f"{name}={value}" for name, value in rank.items()) for rank in ranks)
    script = "".join(f'R={number} {own} sh -c "$COMMAND" <&3 & ' for number, own in enumerate(variables))
    process = node.start(
        mpirun, "-c", f"exec 3<&0; {script} wait", env={"COMMAND": command, **(env or {})}, preload=True, **options
    )
    process.size = len(ranks)
    return process


def lists_of(process):
    return [gpus for _, gpus in sorted(read_line(process.stdout).split() for _ in range(process.size))]


def ranks(size, **more):
    return [mpi_rank(rank, size) | more for rank in range(size)]


@pytest.mark.parametrize("env", [{}, {"SLURM_JOB_ID": 7, LIST: "0,1,2,3,4,5,6,7"}], ids=["no scheduler", "one job"])
def test_launches_that_start_at_once_get_different_gpus(make_node, env):
    node = make_node("--gpus", 8)
    for _ in range(10):
        launches = [launch(node, ranks(2), env=env) for _ in range(4)]
        assert sorted(gpu for one in launches for gpu in lists_of(one)) == list("01234567")
        assert [one.communicate()[1] for one in launches] == [""] * 4


def test_the_view_rank_puts_the_free_gpus_first(node):
    assert lists_of(launch(node, ranks(2))) == ["0", "1"]
    assert lists_of(launch(node, ranks(2, GPUSHIM_VIEW="rank"))) == ["2,3,0,1"] * 2


def test_a_choice_is_only_a_preference(node):
    assert lists_of(launch(node, ranks(3))) == ["0", "1", "2"]
    assert (node.held(), try_lease(node), try_lease(node, "--gpus", 4)) == ([], "3", "0,1,2,3")


def test_own_leases_are_taken_last_and_a_reservation_first(node):
    node.hold("--devices", 0)
    node.gpushim("acquire", "--devices", 3, "--for", "1m", check=True)
    assert lists_of(launch(node, ranks(4))) == ["3", "1", "2", "0"]
    node.gpushim("release", 3, check=True)


def test_no_rank_lands_on_another_users_lease(node, public_build):
    node = with_other_users(node, public_build)
    holder = node.hold("--devices", 1, user=ALICE)
    three = launch(node, ranks(3, GPUSHIM_VIEW="rank"), user=BOB)
    assert lists_of(three) == ["0,2,3"] * 3
    three.communicate()

    line = node.refusal(env=mpi_rank(0, 4), user=BOB)
    assert f"pid {holder.pid}" in line and "gpushim run" in line
    assert_says(line, "launch-lacks-gpus")
    assert node.gpushim("exec", "true", env=mpi_rank(0, 4), user=BOB).returncode == 75
    assert node.run("true", env=mpi_rank(0, 4), preload=True, user=BOB).stderr == ""
    assert node.client(env=mpi_rank(1, 4) | {"GPUSHIM_MAP": "cyclic"}, user=BOB).gpus == [2]
    assert node.client(env=mpi_rank(1, 4) | {"GPUSHIM_MAP": "0,1,2,3"}, user=BOB).gpus == [1]


def test_nor_on_one_that_came_after_the_choice(node, public_build):
    node = with_other_users(node, public_build)
    client = public_build.program("client")
    rank = node.start("sh", "-c", f"echo; read -r _; {client} init list", env=mpi_rank(0, 2), preload=True, user=BOB)
    read_line(rank.stdout)
    holder = node.hold("--devices", 0, user=ALICE)
    go_on(rank)
    assert node.next_gpus(rank) == []
    (line,) = own_lines(rank.communicate()[1])
    assert f"pid {holder.pid}" in line and "gpushim run" in line


@pytest.mark.parametrize("machine", MACHINES)
def test_pinned_ranks_get_the_nearest_gpu(make_node, machine):
    node = make_node("--node", machine)
    pinnings, expected = MACHINES[machine]
    pinned = [mpi_rank(rank, len(pinnings)) | {"GPUSHIM_SIM_CPUS": cpus} for rank, cpus in enumerate(pinnings)]
    show = "echo $R $(gpushim explain --json | sed 's/.*\"index\":\\([0-9]*\\).*/\\1/')"
    for command_ranks, gpus in ((pinned, expected), (ranks(len(pinnings)), sorted(expected))):
        process = launch(node, command_ranks, show)
        assert lists_of(process) == [str(gpu) for gpu in gpus]
        process.communicate()


def test_the_nearest_of_the_free_gpus(make_node):
    node = make_node("--node", "dgx-a100")
    pinned = [mpi_rank(rank, 2) | {"GPUSHIM_SIM_CPUS": cpus} for rank, cpus in enumerate(["16-23", "80-87"])]
    first, second = (set(lists_of(launch(node, pinned))) for _ in range(2))
    assert first | second == set("2367")


@pytest.mark.parametrize(("flags", "cpus"), [(["--numa", 1], "0"), (["--node", "polaris"], "0-63")])
def test_nobody_waits_where_nearness_does_not_differ(make_node, flags, cpus):
    node = make_node(*flags)
    env = mpi_rank(0, 4) | {"GPUSHIM_SIM_CPUS": cpus}
    traced = node.run("strace", "-e", "trace=/sleep|poll", "-E", f"LD_PRELOAD={build.library}", "true", env=env)
    assert traced.stderr == "+++ exited with 0 +++\n"


def test_a_steps_gpus_are_divided_among_its_tasks(node):
    step = {"SLURM_STEP_GPUS": "0,1,2,3", LIST: "0,1,2,3"}
    assert lists_of(launch(node, [slurm_task(rank, 2, **step) for rank in range(2)])) == ["0,1", "2,3"]


def test_tasks_that_slurm_bound_to_their_sockets_gpus(node):
    sockets = [{LIST: "0,1"}, {LIST: "2,3"}] * 2
    tasks = [slurm_task(rank, 4, SLURM_GPU_BIND="closest", **own) for rank, own in enumerate(sockets)]
    assert lists_of(launch(node, tasks)) == ["0", "2", "1", "3"]


def test_a_jobs_first_program_keeps_its_allocation(node):
    started = []
    for _ in range(6):
        process = node.start(build.program("client"), "init", "list", "hold", env=JOB, preload=True)
        started.append((process, node.next_gpus(process)))
    assert [gpus for _, gpus in started] == [[0, 1, 2, 3], [1], [2], [3], [0], [1]]
    assert [process.communicate()[1] for process, _ in started] == [""] * 6
    assert node.client(env=JOB).gpus == [0, 1, 2, 3]
    assert node.client(env={"SLURM_JOB_ID": 7}).gpus == [0], "a job that Slurm gave no GPUs"


@pytest.mark.parametrize("stale", [None, "0,1", "0,1,2,3"])
def test_torques_file(node, stale):
    host = socket.gethostname()
    file = node.directory / "7gpu"
    file.write_text(f"other-gpu0\n{host}.example-gpu2\r\n{host.upper()}-gpu3\n{host}-gpu3\nother-gpu1\n")
    env = {"PBS_JOBID": 7, "PBS_GPUFILE": file, LIST: stale}
    results = [node.client(env=env | own) for own in (*ranks(2), {})]
    assert [(result.gpus, result.lines) for result in results] == [([2], []), ([3], []), ([2, 3], [])]


def test_htcondors_value_for_no_gpu(node):
    env = {"_CONDOR_SLOT": "slot1", "_CONDOR_AssignedGPUs": 10000, LIST: 10000}
    result = node.gpushim("exec", "sh", "-c", client_command(), env=env | mpi_rank(0, 2))
    assert (node.seen(result), result.stderr) == ([[]], "")
