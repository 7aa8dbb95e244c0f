"""Each kind of program gets the right GPU with no flag, however it is started, or is told what it needs.

NVIDIA's real driver and runtimes run on the double of the kernel module, which is no GPU. Its log of contexts is
the judge.
"""

import os
import shutil

import pytest
from support.leasing import assert_says
from support.node import own_lines, read_line
from support.paths import SOURCE, build
from support.plugin import plugin
from support.sim import gpus_used, install_choose, next_gpus_used

MPIRUN = "mpirun.openmpi --oversubscribe -np"
RANKS = 3
# Each kind's command, without its launcher. torchrun is its own.
KINDS = {
    "device 0": "./choose first",
    "rank modulo count": "./choose modulo",
    "by rank, with a row": "./all_reduce_perf counted",
    "opens every GPU first": "./gmx_mpi survey",
    "torchrun's worker": f"./torchrun --nproc-per-node {RANKS} ./choose rank",
}
TORCHRUN = """#!/usr/bin/python3
import os, subprocess, sys
_, _, size, *command = sys.argv
shared = {**os.environ, "TORCHELASTIC_RUN_ID": "none", "LOCAL_WORLD_SIZE": size}
workers = [subprocess.Popen(command, env={**shared, "LOCAL_RANK": str(rank)}) for rank in range(int(size))]
sys.exit(any([worker.wait() for worker in workers]))
"""
ASKING = ["env LD_PRELOAD=libgpushim.so", "gpushim exec --", "gpushim run --"]


@pytest.fixture
def node(double):
    (double.directory / "torchrun").write_text(TORCHRUN)
    (double.directory / "torchrun").chmod(0o755)
    return install_choose(double, names=("choose", "all_reduce_perf", "gmx_mpi"))


def preload_for_all(node, configuration):
    """As a site does. The node has an /etc of its own."""
    if configuration:
        shutil.copy(SOURCE / "packaging/config" / configuration, node.outside("/etc/gpushim.conf"))
    with node.outside("/etc/ld.so.preload").open("a") as preloads:
        print(build.library, file=preloads)


def run_each_kind(node, before_ranks, before_torchrun):
    """Returns the GPUs of each rank's contexts, and gpushim's lines where there are any, both by kind."""
    used, lines = {}, {}
    for kind, command in KINDS.items():
        (node.directory / "surveyed").unlink(missing_ok=True)
        result = node.run(*f"{before_torchrun if 'torchrun' in command else before_ranks} {command}".split())
        used[kind] = gpus_used(node, result)
        if own_lines(result.stderr):
            lines[kind] = own_lines(result.stderr)
    return used, lines


def run_under_mpirun(node, prefix=""):
    return run_each_kind(node, f"{prefix} {MPIRUN} {RANKS}", prefix)


def one_each(gpus, surveyed):
    """The surveying rank has had a context on each GPU in its sight, before the one that it keeps."""
    each = [[gpu] for gpu in gpus]
    return {**dict.fromkeys(KINDS, each), "opens every GPU first": [sorted([gpus[0], *surveyed]), *each[1:]]}


def untouched(surveyed=(0, 1, 2, 3)):
    return {**one_each([0, 1, 2], surveyed), "device 0": [[0]] * RANKS}


def test_without_gpushim(node):
    assert run_under_mpirun(node) == (untouched(), {})


@pytest.mark.parametrize("prefix", ASKING)
def test_job_that_asks_gets_the_gpus_that_its_neighbour_left(node, prefix):
    assert node.hold().gpus == [0]
    # A lease hides the other GPUs, and keeps each of its own at its old number where it can.
    expected = one_each([3, 1, 2], [1, 2, 3]) if "run" in prefix else one_each([1, 2, 3], [0, 1, 2, 3])
    assert run_under_mpirun(node, prefix) == (expected, {})


def test_lab_conf_does_that_for_a_plain_launcher(node):
    assert node.hold().gpus == [0]
    preload_for_all(node, "lab.conf")
    assert run_under_mpirun(node) == (one_each([1, 2, 3], [0, 1, 2, 3]), {})


@pytest.mark.parametrize("configuration", [None, "cluster.conf"])
def test_ambient_job_is_untouched_and_only_its_pile_up_is_reported(node, configuration):
    preload_for_all(node, configuration)
    used, lines = run_under_mpirun(node)
    assert (used, list(lines)) == (untouched(), ["device 0"])
    (line,) = lines["device 0"]
    assert "have a context on GPU 0" in line and "gpushim exec" in line


def test_cluster_conf_does_not_defeat_exec(node):
    preload_for_all(node, "cluster.conf")
    assert run_under_mpirun(node, "gpushim exec --") == (one_each([0, 1, 2], [0, 1, 2, 3]), {})


def test_srun(node):
    node.start_slurm()
    (node.directory / "plugstack.conf").write_text(f"required {plugin()}\n")

    def run_under(srun):
        return run_each_kind(node, f"{srun} -w n1 --gres=gpu:3 -n{RANKS}", f"{srun} -w n1 --gres=gpu:3 -n1")

    assert run_under("srun") == (untouched([0, 1, 2]), {})
    assert run_under("srun --gpushim") == (one_each([0, 1, 2], [0, 1, 2]), {})


@pytest.mark.parametrize(("prefix", "expected"), [("", [[0, 1], [0, 1]]), *((way, [[0, 1], [2, 3]]) for way in ASKING)])
def test_two_launches_at_once(node, prefix, expected):
    # mpirun gives its input to one rank only, so the ranks wait on a pipe that stays open.
    os.mkfifo(node.directory / "held")
    command = (*f"{prefix} {MPIRUN} 2".split(), "sh", "-c", "exec ./choose modulo hold 0<>held")
    # Two of Open MPI's launchers may collide as they make the directory for their sessions.
    jobs = [node.start(*command, env={"TMPDIR": directory}) for directory in (node.directory, "/dev/shm")]
    used = [sorted(next_gpus_used(node, job) + next_gpus_used(node, job)) for job in jobs]
    assert sorted(used) == expected


def assert_advises_the_view(result):
    assert result.returncode != 0 and "choose: giving up" in result.stderr
    (line,) = own_lines(result.stderr)
    assert_says(line, "local-rank-is-no-device")
    assert "--view rank" in line


@pytest.mark.parametrize("driver", ["595", "535"])
@pytest.mark.parametrize("failure", ["exit", "_exit", "abort", "MPI_Abort"])
def test_home_made_program_that_selects_by_rank_is_told_once(make_double, driver, failure):
    node = install_choose(make_double(driver=driver), with_mpi=failure == "MPI_Abort")
    for choice in ("rank", "counted"):
        assert_advises_the_view(node.run(*f"gpushim exec -- {MPIRUN} {RANKS} ./choose {choice} {failure}".split()))


@pytest.mark.parametrize("prefix", ASKING)
def test_following_the_advice_mends_it(node, prefix):
    command = f"{prefix} {MPIRUN} {RANKS} ./choose rank".split()
    assert_advises_the_view(node.run(*command))
    result = node.run(*command, env={"GPUSHIM_VIEW": "rank"})
    assert (gpus_used(node, result), result.stderr) == ([[0], [1], [2]], "")


@pytest.mark.parametrize("runtime", ["12.9-static", "13.2-shared"])
def test_program_that_hangs_after_the_error_is_told_where_the_driver_reports_it(make_double, runtime):
    node = install_choose(make_double(driver="595", clock_front=runtime < "13"), runtime)
    job = node.start(*f"gpushim exec -- {MPIRUN} 2 ./choose rank hang".split())
    assert read_line(job.stderr) == "choose: giving up\n"
    assert_says(read_line(job.stderr), "local-rank-is-no-device")
    assert job.poll() is None


@pytest.mark.parametrize("driver", ["595", "535"])
@pytest.mark.parametrize("choice", ["early", "late"])
def test_program_that_fails_for_another_reason_gets_no_advice(make_double, driver, choice):
    node = install_choose(make_double(driver=driver))
    for failure in ("exit", "_exit", "abort"):
        # Each rank is left to fail by itself, before mpirun can end it for another's failure.
        result = node.run(*f"gpushim exec -- {MPIRUN} 2 sh -c".split(), f"./choose {choice} {failure} || true")
        assert (result.stderr.count("choose: giving up"), own_lines(result.stderr)) == (2, [])


@pytest.mark.parametrize(("driver", "choice"), [("595", "2"), ("535", "2"), ("595", "listed"), ("535", "listed")])
def test_leased_process_that_takes_its_gpus_number_for_a_device_is_told(make_double, driver, choice):
    node = install_choose(make_double(driver=driver))
    assert gpus_used(node, node.run("./choose", 2)) == [[2]]
    assert node.hold("--gpus", 2).gpus == [0, 1]
    for prefix in ASKING:
        result = node.run(*prefix.split(), "./choose", choice)
        # Before that, a process that named no count is told that it has only one GPU.
        (line,) = own_lines(result.stderr.partition("choose: giving up")[2])
        assert result.returncode == 1 and "this job has GPU 2" in line
        assert_says(line, "number-is-no-device")


@pytest.mark.parametrize("driver", ["595", "535"])
def test_leased_process_that_fails_for_another_reason_gets_no_advice(make_double, driver):
    node = install_choose(make_double(driver=driver))
    for choice in ("early", "unopened", "late"):
        result = node.gpushim("run", "--devices", 2, "--", "./choose", choice)
        assert (result.returncode, result.stderr) == (1, "choose: giving up\n")
