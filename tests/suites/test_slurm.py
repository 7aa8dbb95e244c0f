"""Real Slurm on two nodes, with and without device cgroups."""

import json
import os
import shlex

import pytest
from support.docs import first_block
from support.node import json_lines, own_lines
from support.paths import need, tool
from support.sandbox import running_cluster

EACH_ITS_OWN = ["n1:0", "n1:1", "n2:0", "n2:1"]
EACH_SEES_BOTH = ["n1:0 n1:1"] * 2 + ["n2:0 n2:1"] * 2
FOUR_TASKS = "-N2 --ntasks-per-node=2"
GRES = f"{FOUR_TASKS} --gres=gpu:2"
PER_TASK = f"{FOUR_TASKS} --gpus-per-task=1 --gpu-bind=single:1"


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "cgroups"])
def slurm(request):
    with running_cluster("slurm", cgroups=request.param) as cluster:
        cluster.has_cgroups = request.param
        yield cluster


def mpirun(flavour):
    if flavour == "mpich":
        return need("mpirun.mpich")
    return f"{need('mpirun.openmpi') if flavour == 'openmpi4' else tool('openmpi5/bin/mpirun')} --bind-to none"


def wait_for(job):
    return f'while [ -n "$(squeue -h {job})" ]; do sleep 0.05; done'


def batch(cluster, options, script, preload=True):
    """The job's script has the preload from its first line on, as it would from a cluster's admin."""
    submit = f"sbatch -o out -e err {options} --wrap {shlex.quote(script)} >/dev/null"
    return cluster.run(f"{submit} && {wait_for('')}; cat out; cat err >&2; rm out err", preload=preload)


def test_manuals_job_script(slurm):
    (slurm.head.directory / "job.sh").write_text(first_block("mpi.md", "Slurm\n"))
    result = slurm.run(f"sbatch -o out job.sh; {wait_for('')}; cat out")
    assert slurm.seen(result) == EACH_ITS_OWN


@pytest.mark.parametrize("launcher", ["srun", "openmpi4", "openmpi5"])
def test_gres(slurm, launcher):
    script = f"{'srun' if launcher == 'srun' else mpirun(launcher)} ./sim"
    assert slurm.seen(batch(slurm, GRES, script, preload=False)) == EACH_SEES_BOTH
    result = batch(slurm, GRES, script)
    assert (slurm.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])


def test_gpus_per_task_with_srun_is_kept_silently(slurm):
    for preload in (False, True):
        result = batch(slurm, PER_TASK, "srun ./sim", preload=preload)
        assert (slurm.seen(result), result.stderr) == (EACH_ITS_OWN, "")


@pytest.mark.parametrize("flavour", ["openmpi4", "openmpi5"])
def test_gpus_per_task_with_mpirun_is_repaired(slurm, flavour):
    script = f"{mpirun(flavour)} ./sim"
    second_node = slurm.seen(batch(slurm, PER_TASK, script, preload=False))[2:]
    assert second_node in (["n2:0"] * 2, ["n2:1"] * 2)
    result = batch(slurm, PER_TASK, script)
    assert (slurm.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])


def test_gpus_per_task_with_mpich(slurm):
    script = f"{mpirun('mpich')} ./sim"
    first, second = slurm.seen(batch(slurm, PER_TASK, script, preload=False))[2:]
    assert first == second
    assert slurm.seen(batch(slurm, PER_TASK, script)) == EACH_ITS_OWN


def test_wrapper_inside_mpirun_names_the_cause(slurm):
    result = batch(slurm, PER_TASK, f"{mpirun('openmpi4')} gpushim exec -- ./sim", preload=False)
    (line,) = own_lines(result.stderr)
    assert "2 ranks on n2 share 1 GPU" in line and "--gpus-per-task" in line and "mpirun itself" in line


@pytest.mark.parametrize("flavour", ["openmpi4", "openmpi5"])
def test_uneven_nodes_under_mpirun_are_named(slurm, flavour):
    result = batch(slurm, "-N2 -n3 --gpus-per-task=1", f"{mpirun(flavour)} ./sim")
    (line,) = own_lines(result.stderr)
    assert "different numbers of tasks (2,1)" in line and "--gres" in line


def test_uneven_task_counts(slurm):
    job = ("-N2 -n3 --gres=gpu:2", "srun ./sim")
    assert slurm.seen(batch(slurm, *job, preload=False)) == EACH_SEES_BOTH[:3]
    assert slurm.seen(batch(slurm, *job)) == ["n1:0", "n1:1", "n2:0 n2:1"], "a node's only task has its GPUs"


def test_gpu_bind_none_keeps_peers_open_and_is_placed(slurm):
    script = "srun --gpu-bind=none ./sim"
    assert slurm.seen(batch(slurm, PER_TASK, script, preload=False)) == EACH_SEES_BOTH
    result = batch(slurm, PER_TASK, script)
    assert (slurm.seen(result), result.stderr) == (EACH_ITS_OWN, "")


def test_doctor_finds_the_cgroups_that_break_ipc(slurm):
    def finds(script):
        reports = json_lines(batch(slurm, PER_TASK, script, preload=False).stdout)
        return ["task-cgroups-break-ipc" in json.dumps(report["findings"]) for report in reports]

    assert finds("srun gpushim doctor --json") == [slurm.has_cgroups] * 4
    assert finds("srun --gpu-bind=none gpushim doctor --json") == [False] * 4


def typed_into(cluster, shell, line, preload):
    keys = shlex.quote(f"{line}; exit")
    return cluster.run(
        f"(echo {keys}; cat /dev/fd/3) 3< <(sleep 1) | script -qec {shlex.quote(shell)} /dev/null", preload=preload
    )


def ranks_under_unbound_shell(cluster):
    """The file `seen` has the shell's list and no assignment, and then the reports of its two ranks."""
    result = cluster.run(f"{wait_for('')}; cat seen; rm seen")
    assert result.stdout.splitlines()[0] == "0,1" and len(result.stdout.splitlines()) == 3
    return cluster.seen(result)


@pytest.mark.parametrize("shell", ["srun {} --pty bash --norc", "salloc -Q {}"])
@pytest.mark.parametrize("launcher", ["openmpi4", "srun --overlap -n2"])
def test_interactive_shell_is_no_rank(slurm, shell, launcher):
    command = f"{mpirun(launcher)} -np 2" if launcher == "openmpi4" else launcher
    line = f"echo; printenv CUDA_VISIBLE_DEVICES GPUSHIM_ASSIGNMENT >seen; {command} ./sim </dev/null >>seen"
    for preload, expected in ((False, EACH_SEES_BOTH), (True, EACH_ITS_OWN)):
        typed_into(slurm, shell.format("-N1 -n2 -w n1 --gres=gpu:2"), line, preload)
        assert ranks_under_unbound_shell(slurm) == expected[:2]


def test_sbatch_from_inside_a_step(slurm):
    inner = shlex.quote("printenv CUDA_VISIBLE_DEVICES GPUSHIM_ASSIGNMENT; srun ./sim")
    submit = shlex.quote(f"[ $SLURM_LOCALID = 0 ] || sbatch -o seen -N1 -n2 -w n1 --gres=gpu:2 --wrap {inner}")
    for preload, expected in ((False, EACH_SEES_BOTH), (True, EACH_ITS_OWN)):
        batch(slurm, "-N1 -n2 -w n1 --gres=gpu:2", f"srun sh -c {submit}", preload=preload)
        assert ranks_under_unbound_shell(slurm) == expected[:2]


@pytest.mark.parametrize(("tasks", "workers"), [(1, 2), (2, 1)])
def test_srun_torchrun(slurm, tasks, workers):
    torchrun = f"{tool('python/bin/torchrun')} --master-addr 127.0.0.1 --master-port $((29500 + SLURM_LOCALID))"
    script = "srun sh -c " + shlex.quote(f"{torchrun} --nproc-per-node {workers} --no-python ./sim")
    options = f"-N2 --ntasks-per-node={tasks} --gres=gpu:2"
    if not slurm.has_cgroups:
        assert slurm.seen(batch(slurm, options, script, preload=False)) == EACH_SEES_BOTH
    # A worker sees all that its task has, to select by its rank.
    assert slurm.seen(batch(slurm, options, script)) == (EACH_ITS_OWN if workers == 1 else EACH_SEES_BOTH)


def test_two_jobs_on_one_node_keep_what_slurm_gave_them(slurm):
    both_running = "until [ -s job0 ] && [ -s job1 ]; do sleep 0.05; done"
    job = shlex.quote(f"({both_running}) | srun ./sim hold")
    submit = f"for job in 0 1; do sbatch -o job$job -N1 -n1 -w n2 --gres=gpu:1 --wrap {job}; done"
    for preload in (False, True):
        result = slurm.run(f"{submit}; {wait_for('')}; cat job0 job1; rm job0 job1", preload=preload)
        assert (slurm.seen(result), own_lines(result.stdout)) == (["n2:0", "n2:1"], [])


def test_sbatch_from_a_rank_of_mpirun(slurm):
    """The new job's tasks inherit Open MPI's rank 0."""
    inner = shlex.quote("printenv CUDA_VISIBLE_DEVICES GPUSHIM_ASSIGNMENT; srun ./sim")
    submit = f"{mpirun('openmpi4')} -np 1 sbatch -o seen -N1 -n2 -w n1 --gres=gpu:2 --wrap {inner}"
    for preload, expected in ((False, EACH_SEES_BOTH), (True, EACH_ITS_OWN)):
        batch(slurm, "-N1 -n1 -w n2 --gres=gpu:2", submit, preload=preload)
        assert ranks_under_unbound_shell(slurm) == expected[:2]


@pytest.mark.parametrize("start", ["", "srun "], ids=["batch script", "lone task"])
def test_torchrun_where_local_rank_is_a_copy_of_slurms(slurm, start):
    """Pyxis makes that copy for PyTorch's images. The view `only` shows which rank each worker was taken for."""
    torchrun = f"{tool('python/bin/torchrun')} --master-addr 127.0.0.1 --nproc-per-node 2 --no-python ./sim"
    script = start + "sh -c " + shlex.quote(f"GPUSHIM_VIEW=only LOCAL_RANK=$SLURM_LOCALID exec sh -c '{torchrun}'")
    assert slurm.seen(batch(slurm, "-N1 -n1 -w n1 --gres=gpu:2", script)) == EACH_ITS_OWN[:2]


def test_map_under_slurms_own_binding_says_why_not(slurm):
    result = batch(slurm, "-N1 -n2 -w n1 --gpus-per-task=1", "srun gpushim exec --map 1,0 ./sim", preload=False)
    (line,) = own_lines(result.stderr)
    assert slurm.seen(result) == EACH_ITS_OWN[:2] and "--map 1,0 has no effect" in line


def test_run_in_front_of_srun_is_refused_at_once(slurm):
    result = slurm.run("gpushim run -- srun -w n1 -n2 --gres=gpu:2 ./sim")
    (line,) = own_lines(result.stderr)
    assert result.returncode == 125 and "srun" in line


def test_srun_in_a_leased_script_does_not_queue_behind_it(slurm):
    result = slurm.run("srun -w n1 --gres=gpu:2 gpushim run --gpus 2 -- sh -c 'srun --overlap -w n1 -n1 ./sim'")
    assert any("srun" in line for line in own_lines(result.stderr)), result.stderr


@pytest.fixture(scope="module")
def two_cpu_slurm():
    """On each node, GPU 0 is beside the first of this machine's real CPUs, and GPU 1 beside the second."""
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[:2])
    with running_cluster("slurm", shape=("--numa", 2)) as cluster:
        os.sched_setaffinity(0, cpus)
        cluster.cpus = cpus[:2]
        yield cluster


@pytest.mark.parametrize(
    ("places", "gpus"), [((0, 1), [0, 1]), ((1, 0), [1, 0]), ((1, 0, 0, 1), [1, 0, 0, 1]), ((1, 1), [0, 1])], ids=str
)
def test_closest_follows_the_tasks_real_cpus(two_cpu_slurm, places, gpus):
    cluster = two_cpu_slurm
    task = (
        f"set -- {' '.join(str(cluster.cpus[place]) for place in places)}; shift $SLURM_LOCALID;"
        "exec taskset -c $1 gpushim exec --map closest sh -c 'echo $SLURM_LOCALID $CUDA_VISIBLE_DEVICES'"
    )
    result = cluster.run(f"srun -w n1 -n{len(places)} --gres=gpu:2 sh -c {shlex.quote(task)}")
    seen = [int(line.split()[1]) for line in sorted(result.stdout.splitlines())]
    assert (seen if len(set(places)) > 1 else sorted(seen)) == gpus, result.stderr
