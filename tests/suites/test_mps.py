"""--mps, and daemons that others start, with NVIDIA's real MPS on the double. A client needs its server's release."""

import json
import os
import shlex
import signal

import pytest
from support.doctor import codes
from support.leasing import ALICE, assert_says, go_on, with_other_users
from support.node import json_lines, mpi_rank, own_lines, read_line, wait_until
from support.paths import build

CLIENT = f"{build.program('client')} init contexts"
MPIRUN = "mpirun.openmpi --oversubscribe -np"
START = "nvidia-cuda-mps-control -d"


@pytest.fixture
def node(make_double):
    node = make_double(driver="535")
    (node.directory / "mps").mkdir()
    return node


def mps_processes(node):
    """The daemons and the servers, by their pids on the node."""
    found = {"control": [], "server": []}
    for process in node.outside("/proc").glob("[0-9]*"):
        try:
            name = (process / "cmdline").read_text().split("\0")[0]
        except OSError:
            continue
        if name.startswith("nvidia-cuda-mps-"):
            found[name.rpartition("-")[2]].append(int(process.name))
    return found


def clients_of_own_daemon(node):
    (directory,) = node.leases.glob("gpushim.mps.*")
    control = "nvidia-cuda-mps-control"
    ask = f"server=$(echo get_server_list | {control}); echo get_client_list $server | {control}"
    return node.run("sh", "-c", ask, env={"CUDA_MPS_PIPE_DIRECTORY": directory}).stdout.split()


def wait_until_mps_is_gone(node):
    wait_until(lambda: not any(mps_processes(node).values()) and not list(node.leases.glob("gpushim.mps.*")))


def start_ranks(node, command, count, **options):
    """Each rank stays until the file `done` is there."""
    os.mkfifo(node.directory / "done")
    job = node.start("sh", "-c", f"{command} sh -c 'exec {CLIENT} hold 0<>done'", **options)
    job.reports = [json.loads(read_line(job.stdout)) for _ in range(count)]
    return job


def end_ranks(node, job):
    (node.directory / "done").write_text("\n" * len(job.reports) * 4096)
    return job.communicate()[1]


def gpus_used(node, reports):
    return sorted(gpu for report in reports for gpu in node.contexts()[report["pid"]])


@pytest.mark.parametrize(
    ("command", "env", "expected"),
    [
        (f"gpushim exec --mps -- {MPIRUN} 8", {}, [0, 0, 1, 1, 2, 2, 3, 3]),
        (f"LD_PRELOAD=libgpushim.so GPUSHIM_MPS=1 {MPIRUN} 4", {"CUDA_VISIBLE_DEVICES": "3,1"}, [1, 1, 3, 3]),
        (f"gpushim run --mps --gpus 2 --devices 2,3 --view only -- {MPIRUN} 4", {}, [2, 2, 3, 3]),
        (f"{MPIRUN} 2 gpushim run --mps --devices 2 --share 0.5 --", {}, [2, 2]),
        ("gpushim run --mps --devices 2 --", {}, [2]),
    ],
)
def test_ranks_share_one_private_daemon(node, command, env, expected):
    job = start_ranks(node, command, len(expected), env=env)
    assert gpus_used(node, job.reports) == expected
    assert sorted(clients_of_own_daemon(node)) == sorted(str(report["pid"]) for report in job.reports)
    (_,), (server,) = mps_processes(node).values()
    assert node.contexts()[server] == sorted(set(expected))
    assert all(report["visible"].isdigit() for report in job.reports), "programs keep their numbers"
    assert own_lines(end_ranks(node, job)) == []
    wait_until_mps_is_gone(node)


def test_control_has_no_daemon_and_is_warned(node):
    result = node.run("sh", "-c", f"gpushim exec -- {MPIRUN} 8 {CLIENT}")
    assert_says(result.stderr, "ranks-share-gpus")
    assert not any(mps_processes(node).values())


def test_daemon_stays_for_the_last_rank_and_ends_with_a_killed_job(node):
    steps = (*CLIENT.split(), "hold")
    first, last = (node.start(*steps, env={**mpi_rank(rank, 2), "GPUSHIM_MPS": 1}, preload=True) for rank in range(2))
    assert [node.next_gpus(rank) for rank in (first, last)] == [[0], [1]]
    go_on(first)
    first.wait()
    wait_until(lambda: clients_of_own_daemon(node) == [str(last.pid)])
    os.killpg(last.pid, signal.SIGKILL)
    wait_until_mps_is_gone(node)


def test_time_limit_ends_the_daemon_too(node):
    job = node.start("gpushim", "run", "--mps", "--time", 3, "--", *CLIENT.split(), "hold")
    assert node.next_gpus(job) == [0] and job.wait() == 124
    wait_until_mps_is_gone(node)


def test_static_program_is_given_the_daemon(node):
    result = node.gpushim("run", "--mps", "--devices", 2, "--", build.program("show_environment_static"))
    assert node.uuids[2] in result.stdout and result.stderr == ""
    wait_until_mps_is_gone(node)


def test_slurm_plugin(node):
    node.start_slurm()
    (node.directory / "plugstack.conf").write_text(f"optional {build.root}/lib/gpushim/spank_gpushim.so\n")
    job = start_ranks(node, "srun --gpushim=mps -N1 -n2 --gres=gpu:1", 2)
    assert gpus_used(node, job.reports) == [0, 0] and len(clients_of_own_daemon(node)) == 2
    assert own_lines(end_ranks(node, job)) == []
    wait_until(lambda: not any(mps_processes(node).values()))


@pytest.mark.parametrize(
    ("env", "says"),
    [({"PATH": "/usr/bin"}, "not on the PATH"), ({"GPUSHIM_LOCK_DIR": "/proc"}, "cannot use")],
)
def test_rank_that_has_no_daemon_says_so_and_goes_on(node, env, says):
    result = node.client(env={**mpi_rank(1, 2), "GPUSHIM_MPS": 1, **env})
    (line,) = result.lines
    assert result.gpus == [1] and says in line
    assert_says(line, "mps-unavailable")


def test_rank_whose_daemon_fails_says_why(node):
    (node.directory / "nvidia-cuda-mps-control").write_text("#!/bin/sh\necho no licence >&2\n")
    (node.directory / "nvidia-cuda-mps-control").chmod(0o755)
    result = node.client(env={**mpi_rank(1, 2), "GPUSHIM_MPS": 1, "PATH": node.directory})
    assert result.gpus == [1] and "no licence" in result.lines[0]
    wait_until_mps_is_gone(node)


def test_rank_whose_daemon_has_no_server_says_so(node):
    (node.directory / "nvidia-cuda-mps-control").symlink_to(node.tools[1] / "bin/nvidia-cuda-mps-control")
    result = node.client(env={**mpi_rank(1, 2), "GPUSHIM_MPS": 1, "PATH": node.directory})
    assert result.report["init"] != 0
    assert_says(result.stderr, "mps-unavailable")


@pytest.mark.parametrize(
    ("flags", "command", "expected"),
    [("--devices 2", CLIENT, [2]), ("--devices 1,3 --gpus 2 --view only", f"{MPIRUN} 4 {CLIENT}", [1, 1, 3, 3])],
)
@pytest.mark.parametrize("inherited", [None, "1,2,3"])
def test_job_starts_its_own_daemon_under_run(node, flags, command, expected, inherited):
    script = f"{START}; {command}; echo get_server_list | nvidia-cuda-mps-control"
    result = node.gpushim("run", *flags.split(), "--", "sh", "-c", script, env={"CUDA_VISIBLE_DEVICES": inherited})
    assert (gpus_used(node, json_lines(result.stdout)), result.stderr) == (expected, "")
    assert node.contexts()[int(result.stdout.splitlines()[-1])] == sorted(set(expected))


def test_daemon_for_other_gpus_than_the_lease(node):
    result = node.gpushim("run", "--devices", 2, "--", "sh", "-c", f"CUDA_VISIBLE_DEVICES=0 {START}; {CLIENT}")
    assert json_lines(result.stdout)[0]["uuids"] == []
    assert_says(result.stderr, "mps-serves-others")


@pytest.mark.parametrize("before", ["", "gpushim exec --", "gpushim run --gpus 4 --"])
def test_wrapper_with_a_daemon_for_each_gpu(node, before):
    for gpu in range(4):
        (node.directory / f"mps{gpu}").mkdir()
        env = {"CUDA_VISIBLE_DEVICES": gpu, "CUDA_MPS_PIPE_DIRECTORY": node.directory / f"mps{gpu}"}
        node.run(*START.split(), env=env, check=True)
    wrapper = "unset CUDA_VISIBLE_DEVICES; export CUDA_MPS_PIPE_DIRECTORY=$PWD/mps$((OMPI_COMM_WORLD_RANK % 4))"
    result = node.run("sh", "-c", f"{before} {MPIRUN} 8 bash -c '{wrapper}; exec {CLIENT}'")
    assert (gpus_used(node, json_lines(result.stdout)), result.stderr) == ([0, 0, 1, 1, 2, 2, 3, 3], "")


def test_status_is_no_client(node, public_build):
    with_other_users(node, public_build)
    node.run(*START.split(), env={"CUDA_VISIBLE_DEVICES": "2,3"}, check=True)
    assert node.client(preload=False).gpus == [2, 3]
    before = mps_processes(node), (node.directory / "control.log").read_text()
    assert len(node.status(user=ALICE)["gpus"]) == 4
    assert (mps_processes(node), (node.directory / "control.log").read_text()) == before


def test_dead_daemons_socket_is_no_daemon(node):
    node.run(*START.split(), check=True)
    env = {"CUDA_VISIBLE_DEVICES": 1}
    assert codes(node, env=env) == ["mps-numbering"]
    node.kill(mps_processes(node)["control"][0])
    wait_until(lambda: not any(mps_processes(node).values()))
    assert (node.directory / "mps/control").is_socket() and codes(node, env=env) == []


@pytest.mark.parametrize(
    ("device", "expected"), [("0", [0] * 8), ("$((OMPI_COMM_WORLD_RANK % 4))", sorted([0, 1, 2, 3] * 2))]
)
def test_pile_up_is_reported_although_the_ranks_mean_to_share(node, device, expected):
    task = f"exec {build.program('client')} init retain:{device}"
    result = node.run(*f"gpushim exec --mps --view rank -- {MPIRUN} 8 sh -c".split(), task)
    assert sorted(gpu for (gpu,) in node.seen(result)) == expected
    is_pile_up = len(set(expected)) == 1
    assert ["have a context on GPU 0" in line for line in own_lines(result.stderr)] == [True] * is_pile_up


@pytest.mark.parametrize(("flags", "served"), [("", [1, 2]), ("--view rank", [1, 2]), ("--map 3,1", [1, 3])])
def test_daemon_serves_only_the_gpus_of_its_launch(node, flags, served):
    assert node.hold("--devices", 0).gpus == [0]
    start_ranks(node, f"gpushim exec --mps {flags} -- {MPIRUN} 2", 2)
    (_,), (server,) = mps_processes(node).values()
    assert node.contexts()[server] == served


@pytest.mark.parametrize("stuck", ["server", "control"])
def test_daemon_that_does_not_answer_is_killed_and_the_next_job_gets_its_own(node, stuck):
    command = ("gpushim", "run", "--mps", "--devices", 0, "--", *CLIENT.split(), "hold")
    first = node.start(*command)
    node.next_gpus(first)
    old = mps_processes(node)
    node.kill(old[stuck][0], signal.SIGSTOP)
    first.kill()
    wait_until(lambda: not any(node.outside(f"/proc/{pid}").exists() for (pid,) in old.values()))
    second = node.start(*command)
    assert node.next_gpus(second) == [0] and clients_of_own_daemon(node) == [str(second.pid)]
    assert second.communicate("\n")[1] == ""
    wait_until_mps_is_gone(node)


def log_commands(node):
    """Puts a script in front of the control program, which notes what it is told and whether that client lives."""
    script = node.directory / "bin/nvidia-cuda-mps-control"
    real = shlex.quote(node.run("which", script.name).stdout.strip())
    script.parent.mkdir()
    script.write_text(
        f'#!/bin/sh\n[ $# = 0 ] || exec {real} "$@"\nread -r verb server client\n'
        f'[ -d "/proc/${{client:-none}}" ] && echo $verb $client >>{node.directory}/told\n'
        f"echo $verb $server $client | {real}\n"
    )
    script.chmod(0o755)
    node.env["PATH"] = f"{script.parent}:{node.env['PATH']}"
    return node.directory / "told"


@pytest.mark.parametrize("way", ["time", "cancel", "cancel under the node's daemon"])
def test_client_is_terminated_by_its_server_before_it_is_signalled(node, way):
    told = log_commands(node)
    own = ["--mps"] if "node" not in way else []
    if not own:
        node.run(*START.split(), check=True)
    run = ("gpushim", "run", *own, "--share", 0.5, "--devices", 0)
    neighbour = node.start(*run, "--", *CLIENT.split(), "hold", "contexts")
    node.next_gpus(neighbour)
    job = node.start(*run, "--name", "ended", "--time", 4 if way == "time" else 99, "--", *CLIENT.split(), "hold")
    pid = json.loads(read_line(job.stdout))["pid"]
    if way != "time":
        node.gpushim("cancel", "--running", "ended", check=True)
    job.wait()
    assert told.read_text() == f"terminate_client {pid}\n"
    go_on(neighbour)
    assert node.next_gpus(neighbour) == [0]


@pytest.mark.parametrize(
    ("job", "index"), [({"LSB_JOBID": 7}, "LSB_JOBINDEX"), ({"SGE_ROOT": "/sge", "JOB_ID": 7}, "SGE_TASK_ID")]
)
def test_each_task_of_an_array_has_its_own_daemon(node, job, index):
    command = ("gpushim", "run", "--mps", "--share", 0.25, "--", *CLIENT.split(), "hold")
    for task, daemons in ((1, 1), (1, 1), (2, 2)):
        assert node.next_gpus(node.start(*command, env={**job, index: task, "CUDA_VISIBLE_DEVICES": 0})) == [0]
        assert len(mps_processes(node)["control"]) == daemons
