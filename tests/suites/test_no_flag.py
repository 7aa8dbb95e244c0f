"""Each kind of program gets the right GPU with no flag, however it is started, or is told what it needs.

NVIDIA's real driver and runtimes, and AMD's, run on the doubles of their kernel modules, which are no GPUs. Their
logs of contexts and allocations are the judge.
"""

import os
import shutil

import pytest
from support.amd import RUNTIMES_ORDER, AmdNode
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


DRIVERS = ["595", "535", "amd"]


@pytest.fixture
def make_real(make_double, make_amd):
    return lambda driver: make_amd() if driver == "amd" else make_double(driver=driver)


@pytest.fixture(params=["595", "amd"])
def node(request, make_real):
    node = make_real(request.param)
    (node.directory / "torchrun").write_text(TORCHRUN)
    (node.directory / "torchrun").chmod(0o755)
    return install_choose(node, names=("choose", "all_reduce_perf", "gmx_mpi"))


def devices(node):
    """The GPUs in the order that a program finds without gpushim."""
    return RUNTIMES_ORDER if isinstance(node, AmdNode) else [0, 1, 2, 3]


def in_place(node, leased):
    """A lease hides the other GPUs, and keeps each of its own at its old device number where it can."""
    firsts = devices(node)[: len(leased)]
    others = (gpu for gpu in leased if gpu not in firsts)
    return [gpu if gpu in leased else next(others) for gpu in firsts]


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


def untouched(node, count=4):
    return {**one_each(devices(node)[:RANKS], devices(node)[:count]), "device 0": [devices(node)[:1]] * RANKS}


def test_without_gpushim(node):
    assert run_under_mpirun(node) == (untouched(node), {})


@pytest.mark.parametrize("prefix", ASKING)
def test_job_that_asks_gets_the_gpus_that_its_neighbour_left(node, prefix):
    assert node.hold().gpus == [0]
    free = [1, 2, 3]
    expected = one_each(in_place(node, free), free) if "run" in prefix else one_each(free, [0, *free])
    assert run_under_mpirun(node, prefix) == (expected, {})


def test_lab_conf_does_that_for_a_plain_launcher(node):
    assert node.hold().gpus == [0]
    preload_for_all(node, "lab.conf")
    assert run_under_mpirun(node) == (one_each([1, 2, 3], [0, 1, 2, 3]), {})


@pytest.mark.parametrize("configuration", [None, "cluster.conf"])
def test_ambient_job_is_untouched_and_only_its_pile_up_is_reported(node, configuration):
    preload_for_all(node, configuration)
    used, lines = run_under_mpirun(node)
    assert (used, list(lines)) == (untouched(node), ["device 0"])
    (line,) = lines["device 0"]
    assert f"have a context on GPU {devices(node)[0]}" in line and "gpushim exec" in line


def test_cluster_conf_does_not_defeat_exec(node):
    preload_for_all(node, "cluster.conf")
    assert run_under_mpirun(node, "gpushim exec --") == (one_each([0, 1, 2], [0, 1, 2, 3]), {})


def test_srun(node):
    node.start_slurm()
    (node.directory / "plugstack.conf").write_text(f"required {plugin()}\n")

    def run_under(srun):
        return run_each_kind(node, f"{srun} -w n1 --gres=gpu:3 -n{RANKS}", f"{srun} -w n1 --gres=gpu:3 -n1")

    assert run_under("srun") == (untouched(node, 3), {})
    assert run_under("srun --gpushim") == (one_each(devices(node)[:3], devices(node)[:3]), {})


@pytest.mark.parametrize("prefix", ["", *ASKING])
def test_two_launches_at_once(node, prefix):
    # mpirun gives its input to one rank only, so the ranks wait on a pipe that stays open.
    os.mkfifo(node.directory / "held")
    command = (*f"{prefix} {MPIRUN} 2".split(), "sh", "-c", "exec ./choose modulo hold 0<>held")
    # Two of Open MPI's launchers may collide as they make the directory for their sessions.
    jobs = [node.start(*command, env={"TMPDIR": directory}) for directory in (node.directory, "/dev/shm")]
    used = [sorted(next_gpus_used(node, job) + next_gpus_used(node, job)) for job in jobs]
    assert sorted(used) == ([[0, 1], [2, 3]] if prefix else [sorted(devices(node)[:2])] * 2)


@pytest.mark.parametrize("stray", ["warn", "deny"])
def test_pile_up_under_the_view_rank_is_reported_or_refused(node, stray):
    command = f"gpushim exec --view rank --stray {stray} -- {MPIRUN} {RANKS} ./choose".split()
    assert node.run(*command, "rank").stderr == ""
    result = node.run(*command, "first")
    assert (result.returncode != 0) == (stray == "deny")
    assert_says(own_lines(result.stderr)[0], "stray-denied" if stray == "deny" else "stray-context")


def test_leases_keep_away_from_the_gpus_that_ranks_really_use(node):
    os.mkfifo(node.directory / "held")
    job = node.start(*f"gpushim exec --view rank -- {MPIRUN} 2 sh -c".split(), "exec ./choose 3 hold 0<>held")
    assert next_gpus_used(node, job) + next_gpus_used(node, job) == [3, 3]
    assert_says(read_line(job.stderr), "stray-context")
    assert node.held() == [3]


def assert_advises_the_view(result):
    assert result.returncode != 0 and "choose: giving up" in result.stderr
    (line,) = own_lines(result.stderr)
    assert_says(line, "local-rank-is-no-device")
    assert "--view rank" in line


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("failure", ["exit", "_exit", "abort", "MPI_Abort"])
def test_home_made_program_that_selects_by_rank_is_told_once(make_real, driver, failure):
    node = install_choose(make_real(driver), with_mpi=failure == "MPI_Abort")
    for choice in ("rank", "counted"):
        assert_advises_the_view(node.run(*f"gpushim exec -- {MPIRUN} {RANKS} ./choose {choice} {failure}".split()))


@pytest.mark.parametrize("prefix", ASKING)
def test_following_the_advice_mends_it(node, prefix):
    command = f"{prefix} {MPIRUN} {RANKS} ./choose rank".split()
    assert_advises_the_view(node.run(*command))
    result = node.run(*command, env={"GPUSHIM_VIEW": "rank"})
    expected = in_place(node, [0, 1, 2]) if "run" in prefix else [0, 1, 2]
    assert (gpus_used(node, result), result.stderr) == ([[gpu] for gpu in expected], "")


@pytest.mark.parametrize("runtime", ["12.9-static", "13.2-shared"])
def test_program_that_hangs_after_the_error_is_told_where_the_driver_reports_it(make_double, runtime):
    node = install_choose(make_double(driver="595", clock_front=runtime < "13"), runtime)
    job = node.start(*f"gpushim exec -- {MPIRUN} 2 ./choose rank hang".split())
    assert read_line(job.stderr) == "choose: giving up\n"
    assert_says(read_line(job.stderr), "local-rank-is-no-device")
    assert job.poll() is None


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("choice", ["early", "late"])
def test_program_that_fails_for_another_reason_gets_no_advice(make_real, driver, choice):
    node = install_choose(make_real(driver))
    for failure in ("exit", "_exit", "abort"):
        # Each rank is left to fail by itself, before mpirun can end it for another's failure.
        result = node.run(*f"gpushim exec -- {MPIRUN} 2 sh -c".split(), f"./choose {choice} {failure} || true")
        assert (result.stderr.count("choose: giving up"), own_lines(result.stderr)) == (2, [])


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("choice", ["3", "listed"])
def test_leased_process_that_takes_its_gpus_number_for_a_device_is_told(make_real, driver, choice):
    node = install_choose(make_real(driver))
    assert gpus_used(node, node.run("./choose", 3)) == [[devices(node)[3]]]
    assert sorted(node.hold("--gpus", 3).gpus) == [0, 1, 2]
    for prefix in ASKING:
        result = node.run(*prefix.split(), "./choose", choice)
        # Before that, a process that named no count is told that it has only one GPU.
        (line,) = own_lines(result.stderr.partition("choose: giving up")[2])
        assert result.returncode == 1 and "this job has GPU 3" in line
        assert_says(line, "number-is-no-device")


@pytest.mark.parametrize("driver", DRIVERS)
def test_leased_process_that_fails_for_another_reason_gets_no_advice(make_real, driver):
    node = install_choose(make_real(driver))
    for choice in ("early", "unopened", "late"):
        result = node.gpushim("run", "--devices", 3, "--", "./choose", choice)
        assert (result.returncode, result.stderr) == (1, "choose: giving up\n")
