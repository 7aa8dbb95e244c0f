"""--view rank: every rank sees the whole pool, with its own GPU at the position of its rank."""

import json
import shutil

import pytest
from support.node import client_command, mpi_rank, own_lines, slurm_task, torchrun_worker
from support.paths import PYTHON, SOURCE, build, need

VIEW = {"GPUSHIM_VIEW": "rank"}
MAPPED = {**VIEW, "GPUSHIM_MAP": "2,0,3,1"}


def mpirun(ranks):
    return (need("mpirun.openmpi"), "--oversubscribe", "-np", ranks)


def explain(node, env):
    return json.loads(node.gpushim("explain", "--json", env=env).stdout)


def test_ranks_that_select_by_number_land_where_the_map_says(node):
    script = f"{client_command('init', 'list', 'retain:$OMPI_COMM_WORLD_LOCAL_RANK')} >out$OMPI_COMM_WORLD_LOCAL_RANK"

    def seen(*before):
        result = node.run(*before, *mpirun(4), "sh", "-c", script)
        assert own_lines(result.stderr) == []
        return [node.seen(node.run("cat", f"out{rank}")) for rank in range(4)]

    assert seen() == [[[0, 1, 2, 3], [rank]] for rank in range(4)]
    mapped = seen("gpushim", "exec", "--view", "rank", "--map", "2,0,3,1", "--")
    assert mapped == [[[2, 0, 3, 1], [gpu]] for gpu in (2, 0, 3, 1)]


@pytest.mark.parametrize(
    "rank",
    [
        slurm_task(1, 4),
        torchrun_worker(1, 4),
        {"LOCAL_RANK": 1, "LOCAL_SIZE": 4},
        {"MPI_LOCALRANKID": 1, "MPI_LOCALNRANKS": 4},
        {"FLUX_TASK_LOCAL_ID": 1},
        {"GPUSHIM_RANK_VAR": "MINE", "MINE": 1},
    ],
)
def test_under_other_launchers(node, rank):
    result = node.client("init", "list", "environment", "retain:1", env={**rank, **MAPPED})
    assert (node.seen(result), result.stderr) == ([[2, 0, 3, 1], [0]], "")
    assert all(f"{name}={value}" in result.stdout.splitlines() for name, value in rank.items())


@pytest.mark.parametrize(
    ("size", "env", "shown", "own"),
    [
        (2, {}, [0, 1, 2, 3], [[0], [1]]),
        (6, {}, [0, 1, 2, 3], [[0], [1], [2], [3], [0], [1]]),
        (2, {"GPUSHIM_MAP": "3,1"}, [3, 1, 0, 2], [[3], [1]]),
        (2, {"GPUSHIM_GPUS": 2, "GPUSHIM_MAP": "1,3,0,2"}, [1, 3, 0, 2], [[1, 3], [0, 2]]),
        (2, {"GPUSHIM_DEVICES": "3,1"}, [3, 1], [[3], [1]]),
        (2, {"CUDA_VISIBLE_DEVICES": "2,3", "GPUSHIM_MAP": "1,0"}, [3, 2], [[3], [2]]),
        (5, {"GPUSHIM_MAP": "-,0,1,2,3"}, [3, 0, 1, 2], [[], [0], [1], [2], [3]]),
    ],
)
def test_one_list_for_all(node, size, env, shown, own):
    for rank in range(size):
        variables = {**mpi_rank(rank, size), **VIEW, **env}
        assert node.client(env=variables).gpus == (shown if own[rank] else [])
        report = explain(node, variables)
        assert [gpu["index"] for gpu in report["gpus"]] == own[rank]
        assert [shown[gpu["cuda"]] for gpu in report["gpus"]] == own[rank]
        assert report["device"] == (shown.index(own[rank][0]) if own[rank] else None)


def test_map_that_no_single_list_can_show(node):
    assert "--view only" in node.refusal(env={**mpi_rank(0, 4), **VIEW, "GPUSHIM_MAP": "0,0,1,1"})


def test_with_locality(make_node):
    node = make_node("--node", "polaris")
    moved = explain(node, {**mpi_rank(0, 4), **MAPPED, "GPUSHIM_CPU_BIND": "closest"})
    assert moved["cpus"] == "8-15,40-47"


def test_sites_wrapper_is_obeyed(node):
    for rank in range(4):
        wrapper = ("sh", "-c", f"export CUDA_VISIBLE_DEVICES=$((3 - {rank})); {client_command('init', 'contexts')}")
        for env, preload in (({}, False), (VIEW, True), (MAPPED, True)):
            result = node.run(*wrapper, env={**mpi_rank(rank, 4), **env}, preload=preload)
            assert (node.seen(result), result.stderr) == ([[3 - rank]], "")


@pytest.mark.parametrize(
    ("written", "gpus", "lines"),
    [
        ("3", [3], 0),
        ("0", [2], 0),
        ("1,0", [3, 2], 0),
        ("{uuid3}", [3], 0),
        ("0,1,2,3,4", [2, 3], 0),
        ("3,7,2", [3], 1),
    ],
)
def test_written_list_is_obeyed_within_the_pool(node, written, gpus, lines):
    step = f"set:CUDA_VISIBLE_DEVICES={written.format(uuid3=node.uuids[3])}"
    result = node.client(step, "init", "list", env={**mpi_rank(0, 2), **VIEW, "CUDA_VISIBLE_DEVICES": "2,3"})
    assert (result.gpus, len(result.lines)) == (gpus, lines)


@pytest.mark.parametrize("written", ["7", "{uuid0}"])
def test_no_list_leads_outside_the_pool(node, written):
    step = f"set:CUDA_VISIBLE_DEVICES={written.format(uuid0=node.uuids[0])}"
    line = node.refusal(step, "init", "list", env={**mpi_rank(0, 2), **VIEW, "CUDA_VISIBLE_DEVICES": "2,3"})
    assert "not among this job's GPUs (2,3)" in line


def test_rank_that_a_program_sets_for_its_children_divides_nothing(node):
    script = f"for r in 0 1; do LOCAL_RANK=$r {client_command()}; done"
    assert node.seen(node.run("sh", "-c", script, env={**mpi_rank(2, 4), **MAPPED}, preload=True)) == [[2, 0, 3, 1]] * 2


def test_launcher_that_is_a_rank_shows_its_workers_its_portion(node):
    workers = (
        f"export TORCHELASTIC_RUN_ID=x LOCAL_WORLD_SIZE=2; for r in 0 1; do LOCAL_RANK=$r {client_command()}; done"
    )
    torchrun = shutil.copy("/bin/dash", node.directory / "torchrun")
    command = ("sh", "-c", '"$@"; true', "sh", torchrun, "-c", workers)
    assert node.seen(node.run(*command, env={**slurm_task(1, 2), **VIEW}, preload=True)) == [[2, 3]] * 2


def test_c_api_and_python_report_the_ranks_own_device(node):
    script = "import gpushim; a = gpushim.bind(); visible, uuids = a; print(a.device, visible, *uuids)"
    env = {**mpi_rank(2, 4), **MAPPED, "PYTHONPATH": SOURCE / "python"}
    assert node.run(PYTHON, "-c", script, env=env, preload=True).stdout == f"2 2,0,3,1 {node.uuids[3]}\n"
    assert "its own is device 2" in node.run(build.command, "explain", env=env).stdout
