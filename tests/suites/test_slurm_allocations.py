"""What real Slurm gives a task on a node of four GPUs is kept, whole and in silence."""

import shlex

import pytest
from support.node import json_lines, own_lines
from support.sandbox import running_cluster

SRUN = "srun -N1 -w n1"
PAIRS = ["n1:0 n1:1", "n1:2 n1:3"]
SINGLES = ["n1:0", "n1:1", "n1:2", "n1:3"]


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "cgroups"])
def slurm(request):
    with running_cluster("slurm", cgroups=request.param, gpus=4) as cluster:
        cluster.has_cgroups = request.param
        yield cluster


def by_task(slurm, result):
    """The GPUs of each task, in the order of srun's labels."""
    assert (result.returncode, result.stderr) == (0, "")
    reports = json_lines("\n".join(line.split(": ", 1)[1] for line in sorted(result.stdout.splitlines())))
    return [" ".join(slurm.names[uuid] for uuid in report["uuids"]) for report in reports]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("-n2 --gpus-per-task=2", [2, 2]),
        ("-n2 --gres=gpu:4 --gpu-bind=mask_gpu:0x3,0xc", [2, 2]),
        ("-n2 --gres=gpu:4 --gpu-bind=per_task:2", [2, 2]),
        ("-n1 --gpus-per-task=4", [4]),
        ("-n4 --gpus-per-task=1", [1] * 4),
        ("-n4 --gres=gpu:4 --gpu-bind=map_gpu:3,2,1,0", [1] * 4),
        ("-n4 --gres=gpu:4 --gpu-bind=single:1", [1] * 4),
        ("-n4 --ntasks-per-gpu=1", [1] * 4),
        ("-n4 --ntasks-per-gpu=2", [1] * 4),
    ],
)
def test_options_on_srun_itself(slurm, options, shape):
    control = by_task(slurm, slurm.run(f"{SRUN} -l {options} ./sim"))
    assert [len(gpus.split()) for gpus in control] == shape
    assert by_task(slurm, slurm.run(f"{SRUN} -l {options} ./sim", preload=True)) == control
    assert by_task(slurm, slurm.run(f"{SRUN} -l {options} gpushim exec -- ./sim")) == control


@pytest.mark.parametrize(
    ("tasks", "expected"), [(1, [" ".join(SINGLES)]), (2, PAIRS), (3, SINGLES[:3]), (4, SINGLES)], ids=str
)
def test_steps_gpus_are_divided_among_its_tasks(slurm, tasks, expected):
    step = f"{SRUN} -l -n{tasks} --gres=gpu:4"
    assert by_task(slurm, slurm.run(f"{step} ./sim")) == [" ".join(SINGLES)] * tasks
    assert by_task(slurm, slurm.run(f"{step} ./sim", preload=True)) == expected
    assert by_task(slurm, slurm.run(f"{step} gpushim exec -- ./sim")) == expected


def test_one_task_on_each_node(slurm):
    for preload in (False, True):
        result = slurm.run("srun -l -N2 -n2 --gpus-per-task=4 ./sim", preload=preload)
        assert by_task(slurm, result) == [" ".join(f"{node}:{gpu}" for gpu in range(4)) for node in ("n1", "n2")]


def test_options_on_srun_inside_an_allocation(slurm):
    script = "salloc -Q -N1 -n4 -w n1 --gres=gpu:4 srun -l -n2 --gpus-per-task=2 ./sim"
    control = by_task(slurm, slurm.run(script))
    assert sorted(control) == PAIRS
    assert by_task(slurm, slurm.run(script, preload=True)) == control


def test_doctor_raises_no_alarm_about_bound_tasks(slurm):
    reports = json_lines(slurm.run(f"{SRUN} -n4 --gpus-per-task=1 gpushim doctor --json").stdout)
    expected = ["task-cgroups-break-ipc"] if slurm.has_cgroups else []
    assert [[found["code"] for found in report["findings"]] for report in reports] == [expected] * 4


@pytest.mark.parametrize("start", [f"{SRUN} -n1 --gres=gpu:1", "salloc -Q -N1 -w n1 --gres=gpu:1 srun"])
def test_two_processes_in_a_job_of_one_gpu(slurm, start):
    # The first holds on until the second has reported.
    script = ": >first; (until [ -s first ]; do sleep 0.02; done; ./sim >second) | ./sim hold >first; cat first second"
    for preload in (False, True):
        result = slurm.run(f"{start} sh -c {shlex.quote(script)}", preload=preload)
        one, other = slurm.seen(result)
        assert one == other and one in SINGLES and result.stderr == ""


def test_job_that_overwrites_or_drops_its_list(slurm):
    job = f"{SRUN} -n1 --gres=gpu:1"
    (given,) = slurm.seen(slurm.run(f"{job} ./sim"))
    dropped = f"{job} env -u CUDA_VISIBLE_DEVICES ./sim"
    assert slurm.seen(slurm.run(dropped)) == [given if slurm.has_cgroups else " ".join(SINGLES)]
    result = slurm.run(dropped, preload=True)
    assert (slurm.seen(result), result.stderr) == ([given], "")

    # Under cgroups, 0 is the job's own GPU whichever card that is. Without them, 3 is another job's.
    number = 0 if slurm.has_cgroups else 3
    lines = own_lines(slurm.run(f"{job} env CUDA_VISIBLE_DEVICES={number} ./sim", preload=True).stderr)
    assert ["not among those that this job was given" in line for line in lines] == [True] * (not slurm.has_cgroups)
