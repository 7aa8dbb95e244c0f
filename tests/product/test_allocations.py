"""What a scheduler or a container runtime has given, by the variables that it sets."""

import pytest
from support.doctor import codes, finding, report
from support.node import client_command, mpi_rank, slurm_task
from support.paths import build

LIST = "CUDA_VISIBLE_DEVICES"
PAIRS = ["0,1", "2,3"]
SINGLES = ["0", "1", "2", "3"]
ONE_EACH = [[0], [1], [2], [3]]


def shasta_task(rank, size, **more):
    return slurm_task(rank, size, PALS_LOCAL_RANKID=rank, PMI_LOCAL_RANK=rank, PMI_LOCAL_SIZE=size, **more)


def flux_task(rank, size, nodes=1):
    job = {"FLUX_JOB_ID": "f2e73NP", "FLUX_JOB_SIZE": size * nodes, "FLUX_JOB_NNODES": nodes}
    return {**job, "FLUX_TASK_LOCAL_ID": rank}


def jsrun_task(rank, size):
    """Its MPI library sets Open MPI's variables as well."""
    return {"JSM_NAMESPACE_LOCAL_RANK": rank, "JSM_NAMESPACE_LOCAL_SIZE": size, **mpi_rank(rank, size)}


def pals_rank(rank, size):
    return {"PALS_LOCAL_RANKID": rank, "PALS_LOCAL_SIZE": size, "PMI_LOCAL_RANK": rank, "PMI_LOCAL_SIZE": size}


def tasks_with(lists, task, **more):
    return [{**task(rank, len(lists)), LIST: own, **more} for rank, own in enumerate(lists)]


def gpus_of(node, environments):
    """Of processes that run at the same time, and of which gpushim says nothing."""
    processes, gpus = [], []
    for env in environments:
        processes.append(node.start(build.program("client"), "init", "list", "hold", env=env, preload=True))
        gpus.append(node.next_gpus(processes[-1]))
    assert [process.communicate()[1] for process in processes] == [""] * len(processes)
    return gpus


def workers_of(node, task, workers):
    """Runs a stand-in for torchrun as that task."""
    torchrun = node.directory / "torchrun"
    torchrun.write_text(
        f"#!/bin/sh\nfor rank in $(seq 0 {workers - 1}); do\n"
        f"  TORCHELASTIC_RUN_ID=none LOCAL_RANK=$rank LOCAL_WORLD_SIZE={workers} {client_command()}\ndone\n"
    )
    torchrun.chmod(0o755)
    result = node.run(torchrun, env={**task, "GPUSHIM_VIEW": "only"}, preload=True)
    assert result.stderr == ""
    return node.seen(result)


@pytest.mark.parametrize("task", [slurm_task, shasta_task])
@pytest.mark.parametrize(
    ("binding", "lists"),
    [
        ({"SLURMD_TRES_BIND": "gpu:per_task:2"}, PAIRS),
        ({"SLURMD_TRES_BIND": "gres/gpu:per_task:2"}, PAIRS),
        ({"SLURMD_TRES_BIND": "gres/nic:closest+gres/gpu:verbose,mask:0x3,0xc"}, PAIRS),
        ({"SLURMD_TRES_BIND": "gpu:mask_gpu:0x1,0xe"}, ["0", "1,2,3"]),
        ({"SLURM_GPUS_PER_TASK": "a100:2"}, PAIRS),
        ({"SLURM_TRES_PER_TASK": "cpu=4,gres/gpu=2"}, PAIRS),
        ({"SLURMD_TRES_BIND": "gpu:per_task:2", "SLURM_GPUS_PER_TASK": 1}, PAIRS),
        ({"SLURMD_TRES_BIND": "gpu:map_gpu:3,2,1,0"}, SINGLES[::-1]),
        ({"SLURMD_TRES_BIND": "gpu:single:2"}, ["0", "0", "1", "1"]),
        ({"SLURM_NTASKS_PER_GPU": 2}, ["0", "0", "1", "1"]),
        ({"SLURMD_TRES_BIND": "gpu:per_task:4"}, ["0,1,2,3"]),
    ],
)
def test_list_that_slurm_bound_is_kept_whole(node, task, binding, lists):
    given = [[int(gpu) for gpu in own.split(",")] for own in lists]
    assert gpus_of(node, tasks_with(lists, task, **binding)) == given


@pytest.mark.parametrize("task", [slurm_task, shasta_task, flux_task, pals_rank])
def test_list_of_the_node_is_divided(node, task):
    assert gpus_of(node, tasks_with(["3,2,1,0"] * 4, task)) == ONE_EACH[::-1]


def test_pals_inside_a_slurm_step_gives_the_rank(node):
    step = slurm_task(0, 1, SLURMD_TRES_BIND="gpu:per_task:4")
    assert gpus_of(node, tasks_with(["0,1,2,3"] * 4, pals_rank, **step)) == ONE_EACH


@pytest.mark.parametrize(
    "task", [slurm_task(0, 1), shasta_task(0, 1), flux_task(0, 1), flux_task(0, 1, nodes=3)], ids=range(4)
)
def test_torchrun_in_a_lone_task_has_all_its_gpus(node, task):
    assert workers_of(node, {**task, LIST: "0,1,2,3"}, 4) == ONE_EACH


@pytest.mark.parametrize("task", [slurm_task, shasta_task])
def test_torchrun_in_each_of_two_bound_tasks(node, task):
    tasks = tasks_with(PAIRS, task, SLURMD_TRES_BIND="gpu:per_task:2")
    assert [gpus for env in tasks for gpus in workers_of(node, env, 2)] == ONE_EACH


def test_lone_slurm_task_and_its_one_program_keep_their_gpus(node):
    env = {**slurm_task(0, 1), "SLURM_STEP_GPUS": "1,2", LIST: "1,2"}
    task = node.run("sh", "-c", f"SLURM_TASK_PID=$$ exec {client_command()}", env=env, preload=True)
    assert (node.seen(task), task.stderr) == ([[1, 2]], "")
    child = node.run("sh", "-c", f"SLURM_TASK_PID=$$ {client_command()}; true", env=env, preload=True)
    assert (node.seen(child), child.stderr) == ([[1, 2]], "")


def test_lone_flux_task_keeps_its_gpus(node):
    assert gpus_of(node, tasks_with(["1,2,3"], flux_task)) == [[1, 2, 3]]


@pytest.mark.parametrize("task", [flux_task, jsrun_task, pals_rank, mpi_rank])
def test_lists_of_one_gpu_draw_no_alarm(node, task):
    assert gpus_of(node, tasks_with(SINGLES[::-1], task)) == ONE_EACH[::-1]


@pytest.mark.parametrize("task", [flux_task, jsrun_task])
def test_nothing_is_guessed_aloud_where_a_list_may_be_the_tasks_own(node, task):
    for env in tasks_with(SINGLES, task):
        assert codes(node, env=env) == []
        assert node.client(env={**env, "GPUSHIM_LOCK_DIR": "/no/where"}).stderr == ""


@pytest.mark.parametrize("task", [flux_task, jsrun_task, pals_rank])
@pytest.mark.parametrize(
    ("lists", "expected"),
    [(["0,1", "2,3"], [[0, 1], [2, 3]]), (["3,2", "3,2"], [[3], [2]])],
    ids=["their own", "the node's"],
)
def test_ranks_compare_their_lists(node, task, lists, expected):
    results = node.launch([(env, ()) for env in tasks_with(lists, task)], together=True)
    assert [(result.gpus, result.lines) for result in results] == [(gpus, []) for gpus in expected]


JOBS = {
    "slurm": lambda job: {"SLURM_JOB_ID": job},
    "flux": lambda job: {"FLUX_JOB_ID": f"f{job}"},
    "flux batch": lambda job: {"FLUX_URI": f"local:///tmp/flux-{job}/local-0"},
    "pbs": lambda job: {"PBS_JOBID": f"{job}.head"},
    "lsf": lambda job: {"LSB_JOBID": job},
    "grid engine": lambda job: {"SGE_ROOT": "/opt/sge", "JOB_ID": job},
}


@pytest.mark.parametrize("scheduler", JOBS)
def test_processes_of_one_job_share_its_gpu_and_other_jobs_do_not(node, scheduler):
    own, other = ({**JOBS[scheduler](job), LIST: 2} for job in (1, 2))
    assert gpus_of(node, [own] * 3) == [[2]] * 3
    node.hold(env=own)
    assert "no GPU is free" in node.refusal(env=other)


@pytest.mark.parametrize("container", [{"NVIDIA_VISIBLE_DEVICES": 5}, {"KUBERNETES_SERVICE_HOST": "cluster"}])
def test_processes_of_one_container_share_its_gpu(make_node, container):
    assert gpus_of(make_node("--gpus", 1), [container] * 2) == [[0], [0]]


def test_processes_of_one_job_spread_before_they_share(node):
    assert gpus_of(node, [{"SLURM_JOB_ID": 7, LIST: "1,3", "GPUSHIM_GPUS": 1}] * 4) == [[1], [3], [1], [3]]


def test_ranks_and_other_processes_of_one_job_run_in_either_order(node):
    ranks = tasks_with(["0", "1"], slurm_task, SLURMD_TRES_BIND="gpu:per_task:1")
    helper = {"SLURM_JOB_ID": 7, LIST: "0"}
    assert gpus_of(node, [*ranks, helper]) == [[0], [1], [0]]
    node.hold(env=helper)
    assert [node.client(env=rank).gpus for rank in ranks] == [[0], [1]]


def test_overlapping_steps_of_one_job(node):
    steps = [slurm_task(0, 1, SLURM_STEP_ID=step, **{LIST: 1}) for step in range(3)]
    assert gpus_of(node, steps) == [[1]] * 3


def test_lock_and_wait_hold_within_a_job(node):
    job = {"SLURM_JOB_ID": 7, LIST: 2}
    node.hold(env=job)
    assert "no GPU is free" in node.refusal(env={**job, "GPUSHIM_POLICY": "lock"})
    waited = node.client(env={**job, "GPUSHIM_WAIT": "0.05"})
    assert waited.gpus == [] and "no GPU came free" in waited.lines[-1]


@pytest.mark.parametrize(
    ("job_variable", "sharing"),
    [
        ("SLURM_JOB_ID", {"SLURM_SHARDS_ON_NODE": 1}),
        ("SLURM_JOB_ID", {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": 50}),
        ("LSB_JOBID", {"CUDA_VISIBLE_DEVICES_ORIG": 1}),
    ],
)
def test_jobs_that_the_scheduler_put_on_one_gpu(node, job_variable, sharing):
    jobs = [{job_variable: job, LIST: 1, **sharing} for job in range(3)]
    assert gpus_of(node, jobs) == [[1]] * 3


def test_ranks_of_a_shard_job_share_in_silence(node):
    shards = {"SLURM_SHARDS_ON_NODE": 2, LIST: 1}
    other_job = {**shards, "SLURM_JOB_ID": 8}
    assert gpus_of(node, [other_job, *(slurm_task(rank, 2, **shards) for rank in range(2))]) == [[1]] * 3


STATED = ["NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]


@pytest.mark.parametrize("variable", STATED)
def test_stated_allocation_is_the_pool(node, variable):
    given = {variable: "1,3"}
    assert node.client(env=given, preload=False).gpus == [0, 1, 2, 3]
    assert gpus_of(node, [{**mpi_rank(rank, 2), **given} for rank in range(2)]) == [[1], [3]]
    assert gpus_of(node, [{**given, "GPUSHIM_POLICY": "lock"}] * 2) == [[1], [3]]
    assert gpus_of(node, [{**given, "GPUSHIM_GPUS": "all"}]) == [[1, 3]]
    assert node.gpushim("acquire", "--pid", node.start("cat").pid, env=given).stdout == "1\n"
    assert node.run("gpu_lock", "--id", node.start("cat").pid, env=given).stdout == "3\n"
    assert f"{variable}=1,3" in finding(node, "allocation-not-enforced", env=given)["saw"]


def test_containers_allocation_by_uuid(node):
    given = {"NVIDIA_VISIBLE_DEVICES": f"{node.uuids[2]},{node.uuids[3]}"}
    assert gpus_of(node, [{**mpi_rank(rank, 2), **given} for rank in range(2)]) == [[2], [3]]
    assert gpus_of(node, [{"NVIDIA_VISIBLE_DEVICES": node.uuids[2]}]) == [[2]]


def test_containers_allocation_of_a_mig_instance(make_node):
    node = make_node("--gpus", 2, "--mig", "0:3")
    assert gpus_of(node, [{"NVIDIA_VISIBLE_DEVICES": node.instances[2]}]) == [[102]]


def test_allocation_counts_by_bus_on_a_node_of_mixed_models(make_node):
    node = make_node("--models", "t4,h100,a100")
    assert gpus_of(node, [{"NVIDIA_VISIBLE_DEVICES": 0}, {"NVIDIA_VISIBLE_DEVICES": 2}]) == [[0], [2]]


@pytest.mark.parametrize("variable", STATED)
@pytest.mark.parametrize("rank", [{}, mpi_rank(0, 2)], ids=["lease", "rank"])
def test_list_outside_the_allocation_counts_in_it_or_is_refused(node, variable, rank):
    env = {variable: "2,3", LIST: "0,1", "GPUSHIM_GPUS": 1, **rank}
    for result in (node.client(env=env), node.gpushim("exec", "sh", "-c", client_command(), env=env)):
        assert (node.seen(result), result.stderr) == ([[2]], "")
    assert node.client(env={**env, LIST: "1,2,3"}).gpus == [3]
    assert f"{variable}=2" in node.refusal(env={**env, variable: 2, LIST: f"{node.uuids[2]},{node.uuids[3]}"})
    assert "names GPU 2" in node.refusal(env={**env, variable: "0,1", LIST: "2"})
    assert finding(node, "outside-allocation", env=env)["severity"] == "problem"


def test_list_that_a_script_overwrites_before_cuinit(node):
    result = node.client(f"set:{LIST}=0", "init", "list", env={"SLURM_JOB_GPUS": 2, LIST: 2})
    assert (result.gpus, result.lines) == ([2], [])


def test_uuid_outside_slurms_allocation(node):
    assert "SLURM_JOB_GPUS=2" in node.client(env={"SLURM_JOB_GPUS": 2, LIST: node.uuids[1]}).stderr
    # Slurm counts by bus or by device file, as it was configured, and the first card's file is /dev/nvidia2.
    assert gpus_of(node, [{"SLURM_JOB_GPUS": 2, LIST: node.uuids[gpu]} for gpu in (2, 0)]) == [[2], [0]]


@pytest.mark.parametrize(
    ("flags", "env", "gpu"),
    [
        (["--gpus", 1], {"NVIDIA_VISIBLE_DEVICES": 3}, 0),
        (["--gpus", 2], {"NVIDIA_VISIBLE_DEVICES": "1,2", LIST: "0,1"}, 0),
        (["--deny", "0,3"], {"NVIDIA_VISIBLE_DEVICES": "1,2"}, 1),
        (["--deny", "0,2,3"], {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": 1, LIST: 0}, 1),
        ([], {"NVIDIA_VISIBLE_DEVICES": "all"}, 0),
        ([], {"NVIDIA_VISIBLE_DEVICES": "void"}, 0),
        ([], {"NVIDIA_VISIBLE_DEVICES": "nvidia.com/gpu=1"}, 0),
        ([], {"NVIDIA_VISIBLE_DEVICES": "/var/run/nvidia-container-devices"}, 0),
        ([], {"SLURM_JOB_GPUS": "2,3", LIST: 3}, 3),
        ([], {"SLURM_JOB_GPUS": "2,3", "SLURM_STEP_GPUS": 2, LIST: 3}, 3),
        ([], {"SLURM_JOB_GPUS": 0, "SLURM_NODEID": 1, LIST: 3}, 3),
    ],
)
def test_nothing_to_say(make_node, flags, env, gpu):
    node = make_node(*flags)
    assert gpus_of(node, [{**env, "GPUSHIM_GPUS": 1}]) == [[gpu]]
    assert report(node, env=env)["findings"] == []
