"""The rank policy, on environments as the launchers make them."""

import shutil

import pytest
from support.node import mpi_rank, own_lines, slurm_task
from support.paths import PYTHON, build

TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "GPUSHIM_VIEW": "only"}


def client():
    return f"{build.program('client')} init list"


def placement(node, size, env=None):
    results = node.launch([({**mpi_rank(rank, size), **(env or {})}, ()) for rank in range(size)])
    return [result.gpus for result in results], [line for result in results for line in result.lines]


def launcher(node, name):
    """A shell under a launcher's name."""
    return shutil.copy("/bin/dash", node.directory / name)


@pytest.mark.parametrize(
    ("rank", "size", "more"),
    [
        ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", {}),
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS", {}),
        ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", {"SLURM_STEP_ID": 0, "SLURM_NODEID": 0}),
        ("LOCAL_RANK", "LOCAL_WORLD_SIZE", TORCHRUN),
        ("LOCAL_RANK", "LOCAL_SIZE", {"GPUSHIM_VIEW": "only"}),
        ("HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE", {"GPUSHIM_VIEW": "only"}),
        ("MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE", {}),
        ("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", {}),
        ("PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", {}),
        ("JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE", {}),
    ],
)
def test_launcher_gives_rank_and_size(node, rank, size, more):
    assert node.client(env={rank: 3, size: 4, **more}).gpus == [3]
    assert node.client(env={rank: 3, size: 8, **more}).gpus == [1]


@pytest.mark.parametrize(
    "env", [{"FLUX_TASK_LOCAL_ID": 6}, {"LOCAL_RANK": 6}, {"PARALLEL_JOBSLOT": 7}, {"PYTEST_XDIST_WORKER": "gw6"}]
)
def test_unknown_size_goes_round(node, env):
    assert node.client(env=env).gpus == [2]


def test_slurm_task_list_is_read_at_the_node(node):
    assert node.client(env=slurm_task(3, "2(x3),8", SLURM_NODEID=3)).gpus == [1]
    assert node.client(env=slurm_task(3, "4(x3),8", SLURM_NODEID=2)).gpus == [3]


@pytest.mark.parametrize("outer", [{"SLURM_LOCALID": 0}, slurm_task(0, 1), slurm_task(0, 2), {"LOCAL_RANK": 0}])
def test_mpi_rank_wins_over_what_it_inherits(node, outer):
    assert placement(node, 4, outer) == ([[0], [1], [2], [3]], [])


def test_torchrun_wins_over_mpi(node):
    assert node.client(env={**mpi_rank(0, 2), **TORCHRUN, "LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 4}).gpus == [3]


@pytest.mark.parametrize(
    "env",
    [{"SLURM_LOCALID": 0}, slurm_task(0, 2, SLURM_STEP_ID=4294967290), mpi_rank(0, 1), {"LOCAL_RANK": -1}],
    ids=["batch-script", "interactive-step", "alone", "minus-one"],
)
def test_no_rank_is_not_narrowed_at_load(node, env):
    assert node.run("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}", env=env, preload=True).stdout == "unset\n"


def test_no_rank_takes_the_first_gpu_of_its_pool_and_says_so(node):
    result = node.client(env={"CUDA_VISIBLE_DEVICES": "2,1"})
    assert result.gpus == [2]
    assert len(result.lines) == 1 and "--gpus N" in result.lines[0]
    assert node.client(env={"CUDA_VISIBLE_DEVICES": "2"}).stderr == ""


def test_inherited_list_is_the_pool(make_node):
    node = make_node("--gpus", "8")
    assert placement(node, 2, {"CUDA_VISIBLE_DEVICES": "4,5"}) == ([[4], [5]], [])
    assert placement(node, 2, {"CUDA_VISIBLE_DEVICES": " 5 , 4\r"}) == ([[5], [4]], [])


def test_entries_are_handed_on_as_spelled(node):
    prefix = node.uuids[3][:12]
    result = node.client(env={**mpi_rank(1, 2), "CUDA_VISIBLE_DEVICES": f"{node.uuids[0]},{prefix}"})
    assert (result.gpus, result.report["visible"]) == ([3], prefix)


def test_eight_ranks_on_four_gpus(node):
    gpus, lines = placement(node, 8)
    assert gpus == [[0], [0], [1], [1], [2], [2], [3], [3]]
    assert len(lines) == 1 and "8 ranks" in lines[0] and "4 GPU" in lines[0]
    assert placement(node, 8, {"GPUSHIM_MAP": "block"}) == (gpus, [])
    assert placement(node, 8, {"GPUSHIM_LOG": "error"}) == (gpus, [])


def test_warning_waits_for_a_process_that_uses_cuda(node):
    env = {**mpi_rank(0, 2), "CUDA_VISIBLE_DEVICES": "1,9"}
    assert node.run("sh", "-c", "true; ls", env=env, preload=True).stderr == ""
    assert len(own_lines(node.run("sh", "-c", f"true; {client()}", env=env, preload=True).stderr)) == 1


@pytest.mark.parametrize(
    "asked", [{"SLURM_GPUS_PER_TASK": 1}, {"SLURM_GPU_BIND": "single:1"}, {"SLURM_TRES_PER_TASK": "cpu=2,gres/gpu=1"}]
)
def test_slurm_has_given_each_task_its_gpu_0(make_node, asked):
    for rank in range(2):
        node = make_node("--gpus", "2", "--deny", str(1 - rank))
        result = node.client(env=slurm_task(rank, 2, CUDA_VISIBLE_DEVICES=0, **asked))
        assert (result.gpus, result.stderr) == ([rank], "")


@pytest.mark.parametrize("size", [1, 2])
def test_slurms_two_gpus_for_a_task_are_kept_whole(node, size):
    result = node.client(env=slurm_task(size - 1, size, CUDA_VISIBLE_DEVICES="2,3", SLURM_GPUS_PER_TASK=2))
    assert (result.gpus, result.stderr) == ([2, 3], "")


@pytest.mark.parametrize(
    "script",
    [
        "{client}",
        "true; {client}; true",
        "unset CUDA_VISIBLE_DEVICES; {client}",
        "export CUDA_VISIBLE_DEVICES=0; {client}",
        "export LOCAL_RANK=1; {client}",
        "unset OMPI_COMM_WORLD_LOCAL_RANK; {client}",
        f"{PYTHON} -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' {{client}}",
    ],
)
def test_children_keep_the_ranks_gpu(node, script):
    env = {**mpi_rank(1, 2), "CUDA_VISIBLE_DEVICES": "2,3"}
    result = node.run("bash", "-c", script.format(client=client()), env=env, preload=True)
    assert (node.seen(result), result.stderr) == ([[3]], "")


def test_setting_made_by_the_ranks_script_counts(node):
    result = node.run("bash", "-c", f"GPUSHIM_GPUS=2 {client()}", env=mpi_rank(1, 2), preload=True)
    assert node.seen(result) == [[2, 3]]


@pytest.mark.parametrize("through_shell", [False, True])
def test_launcher_that_is_a_rank_gets_its_share_to_divide(make_node, through_shell):
    node = make_node("--gpus", "8")
    exports = "export GPUSHIM_VIEW=only TORCHELASTIC_RUN_ID=x LOCAL_WORLD_SIZE=2"
    workers = f"{exports}; for r in 0 1; do LOCAL_RANK=$r {client()}; done"
    command = (("sh", "-c", '"$@"; true', "sh") if through_shell else ()) + (launcher(node, "torchrun"), "-c", workers)
    assert node.seen(node.run(*command, env=slurm_task(1, 2), preload=True)) == [[4, 5], [6, 7]]
    assert node.seen(node.run(*command, env=slurm_task(1, 2, GPUSHIM_GPUS=1), preload=True)) == [[4], [5]]


def test_new_rank_wins_even_if_its_launcher_is_usually_outer(node):
    env = {**mpi_rank(1, 2), "GPUSHIM_GPUS": 2}
    script = f"for r in 0 1; do FLUX_TASK_LOCAL_ID=$r {client()}; done"
    assert node.seen(node.run("sh", "-c", script, env=env, preload=True)) == [[2], [3]]


def test_inner_launcher_of_the_same_kind(node):
    script = f"for r in 0 1; do MPI_LOCALRANKID=$r {client()}; done"
    env = {"MPI_LOCALRANKID": 1, "MPI_LOCALNRANKS": 2}
    assert node.seen(node.run(launcher(node, "mpiexec"), "-c", script, env=env, preload=True)) == [[2], [3]]


def test_record_is_void_in_another_job(node):
    script = f"SLURM_JOB_ID=8 SLURM_JOB_GPUS=0 SLURM_STEP_ID= CUDA_VISIBLE_DEVICES=0 {client()}"
    result = node.run("sh", "-c", script, env=slurm_task(1, 2), preload=True)
    assert (node.seen(result), result.stderr) == ([[0]], "")


@pytest.mark.parametrize("name", ["mpirun", "torchrun", "nvidia-cuda-mps-server"])
def test_launchers_that_call_cuinit_are_left_alone(node, name):
    program = shutil.copy(build.program("client"), node.directory / name)
    result = node.run(program, "init", "list", preload=True)
    assert (node.seen(result), result.stderr) == ([[0, 1, 2, 3]], "")
    assert not node.lease_files()


@pytest.mark.parametrize(
    ("size", "env", "expected"),
    [
        (2, {"GPUSHIM_DEVICES": "3,1"}, [[3], [1]]),
        (3, {"GPUSHIM_DEVICES": "0-1,3"}, [[0], [1], [3]]),
        (2, {"GPUSHIM_DEVICES": "2-3", "CUDA_VISIBLE_DEVICES": "1,2,3"}, [[2], [3]]),
        (2, {"GPUSHIM_GPUS": 2}, [[0, 1], [2, 3]]),
        (2, {"GPUSHIM_GPUS": "split"}, [[0, 1], [2, 3]]),
        (3, {"GPUSHIM_GPUS": "split"}, [[0], [1], [2]]),
        (6, {"GPUSHIM_MAP": "cyclic"}, [[0], [1], [2], [3], [0], [1]]),
        (4, {"GPUSHIM_MAP": "3,2,1,0"}, [[3], [2], [1], [0]]),
        (2, {"GPUSHIM_MAP": "0,2,1,3", "GPUSHIM_GPUS": 2}, [[0, 2], [1, 3]]),
        (2, {"GPUSHIM_VIEW": "first"}, [[0, 1, 2, 3], [1, 0, 2, 3]]),
        (2, {"GPUSHIM_POLICY": "off", "GPUSHIM_MAP": "nonsense"}, [[0, 1, 2, 3]] * 2),
        (1, {"GPUSHIM_POLICY": "rank"}, [[0]]),
        (2, {"GPUSHIM_RANK_VAR": "MINE", "MINE": 3}, [[3], [3]]),
    ],
)
def test_settings(node, size, env, expected):
    assert placement(node, size, env) == (expected, [])


def test_devices_by_uuid(node):
    assert placement(node, 2, {"GPUSHIM_DEVICES": f"{node.uuids[2].upper()},{node.uuids[1][:10]}"}) == ([[2], [1]], [])


def test_a_script_that_still_exports_zero_rank_is_not_refused(node):
    env = {**TORCHRUN, "LOCAL_RANK": 2, "LOCAL_WORLD_SIZE": 4, "GPUSHIM_ZERO_RANK": 1}
    result = node.run("sh", "-c", f"echo $LOCAL_RANK; {client()}", env=env, preload=True)
    assert (result.stdout[:2], node.seen(result)) == ("2\n", [[2]]) and "is ignored" in result.stderr


def test_info_gives_one_line_for_a_bind(node):
    result = node.run("sh", "-c", f"true; {client()}", env={**mpi_rank(1, 2), "GPUSHIM_LOG": "info"}, preload=True)
    (line,) = own_lines(result.stderr)
    assert " pid " in line and "GPU 1 " in line and "rank 1 of 2 by OMPI_COMM_WORLD_LOCAL_RANK" in line


@pytest.mark.parametrize(("value", "is_bound"), [("0", True), ("false", True), ("1", False), ("True", False)])
def test_rays_opt_out_is_read_as_ray_reads_it(node, value, is_bound):
    env = {"RAY_RAYLET_PID": 1, "CUDA_VISIBLE_DEVICES": 2, "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": value}
    assert ("GPUSHIM_ASSIGNMENT" in node.client("init", "environment", "list", env=env).stdout) == is_bound
