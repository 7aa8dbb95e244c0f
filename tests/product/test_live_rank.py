"""A rank variable counts only if its launcher started the process. suites/test_slurm.py has real Slurm's cases."""

import json
import shutil

import pytest
from support.node import client_command, mpi_rank, slurm_task, torchrun_worker
from support.paths import need

ONE_EACH = [[0], [1], [2], [3]]
BATCH_SCRIPT = {"SLURM_JOB_ID": 7, "SLURM_LOCALID": 0}


def test_the_nearer_launcher_wins_whatever_the_tables_order(node):
    inner = f"{need('mpirun.mpich')} -n 4 gpushim exec {client_command()}"
    script = f'[ "$OMPI_COMM_WORLD_LOCAL_RANK" = 1 ] || {inner}'
    result = node.run(need("mpirun.openmpi"), "--oversubscribe", "-n", 2, "sh", "-c", script)
    assert (sorted(node.seen(result)), result.stderr) == (ONE_EACH, "")


@pytest.mark.parametrize("stale", [mpi_rank(0, 4), torchrun_worker(0, 2), {"MPI_LOCALRANKID": 0}], ids=str)
@pytest.mark.parametrize("scheduler", ["slurmstepd", "flux-shell"])
def test_a_submitters_rank_is_not_the_jobs(node, scheduler, stale):
    tasks = [slurm_task(rank, 4) if scheduler == "slurmstepd" else {"FLUX_TASK_LOCAL_ID": rank} for rank in range(4)]
    results = node.launch([({**stale, **task}, ()) for task in tasks], launcher=scheduler)
    assert [(result.gpus, result.stderr) for result in results] == [(gpus, "") for gpus in ONE_EACH]


def test_rank_var_is_believed_wherever_it_comes_from(node):
    env = {**slurm_task(0, 2), **mpi_rank(3, 4), "GPUSHIM_RANK_VAR": "OMPI_COMM_WORLD_LOCAL_RANK"}
    assert [result.gpus for result in node.launch([(env, ())], launcher="slurmstepd")] == [[3]]


@pytest.mark.parametrize("task", [BATCH_SCRIPT, slurm_task(0, 1), mpi_rank(0, 1)], ids=["batch", "lone task", "mpirun"])
@pytest.mark.parametrize("copied_by", ["the container plugin", "the script"])
@pytest.mark.parametrize("between", ["", "sh -c '\"$@\"; true' sh"], ids=["directly", "through a script"])
def test_a_copy_in_local_rank_is_no_rank(node, task, copied_by, between):
    shutil.copy("/bin/dash", node.directory / "torchrun")
    workers = f"for i in 0 1 2 3; do TORCHELASTIC_RUN_ID=x LOCAL_RANK=$i LOCAL_WORLD_SIZE=4 {client_command()}; done"
    env = {**task, "GPUSHIM_VIEW": "only", "WORKERS": workers, "LOCAL_RANK": None if copied_by == "the script" else 0}
    result = node.run(
        "sh", "-c", f'export LOCAL_RANK=0; {between} ./torchrun -c "$WORKERS"; true', env=env, preload=True
    )
    assert node.seen(result) == ONE_EACH


def test_a_loop_in_a_batch_script_still_numbers_its_own_processes(node):
    script = "for i in 0 1; do LOCAL_RANK=$i gpushim explain --json; done"
    reports = node.run("sh", "-c", script, env=BATCH_SCRIPT).stdout.splitlines()
    assert [json.loads(report)["rank"] for report in reports] == [0, 1]


def test_on_one_node_flux_has_a_size(node):
    def gpus(nodes):
        job = {"FLUX_JOB_SIZE": 2, "FLUX_JOB_NNODES": nodes, "GPUSHIM_GPUS": "split"}
        return [node.client(env={**job, "FLUX_TASK_LOCAL_ID": rank}).gpus for rank in range(2)]

    assert gpus(1) == [[0, 1], [2, 3]]
    assert gpus(None) == [[], []]
