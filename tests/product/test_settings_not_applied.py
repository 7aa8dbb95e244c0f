"""A setting that cannot be obeyed says why, once for the node."""

import pytest
from support.leasing import assert_says
from support.node import mpi_rank, slurm_task


def lines_of(node, ranks):
    return [line for result in node.launch([(env, ()) for env in ranks]) for line in result.lines]


def bound_tasks(**settings):
    return [slurm_task(rank, 4, SLURM_GPUS_PER_TASK=1, CUDA_VISIBLE_DEVICES=rank, **settings) for rank in range(4)]


@pytest.mark.parametrize(("name", "value"), [("map", "3,2,1,0"), ("map", "closest"), ("gpus", 2)])
def test_tasks_that_slurm_has_bound(node, name, value):
    (line,) = lines_of(node, bound_tasks(**{f"GPUSHIM_{name.upper()}": value}))
    assert f"--{name} {value} has no effect" in line and "--gpu-bind=none" in line
    assert_says(line, "setting-not-applied")


def test_what_agrees_with_slurm_and_a_sites_default_draw_no_line(node):
    (node.directory / "site.conf").write_text("map = 3,2,1,0\ngpus = 2\n")
    assert lines_of(node, bound_tasks(GPUSHIM_CONFIG=node.directory / "site.conf")) == []
    assert lines_of(node, bound_tasks(GPUSHIM_MAP="block", GPUSHIM_GPUS=1)) == []


@pytest.mark.parametrize("flag", ["map", "cpu-bind", "nic"])
def test_ranks_that_each_lease_their_own(node, flag):
    settings = {"GPUSHIM_POLICY": "lock", f"GPUSHIM_{flag.upper().replace('-', '_')}": "closest"}
    (line,) = lines_of(node, [{**mpi_rank(rank, 2), **settings} for rank in range(2)])
    assert f"--{flag} closest has no effect on ranks that each lease" in line


@pytest.mark.parametrize("flags", [[], ["--wsl"]], ids=["the kernel lists the GPUs", "only NVML does"])
def test_list_outside_the_allocation(make_node, flags):
    node = make_node("--gpus", 4, *flags)
    job = {**mpi_rank(1, 2), "SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "2,3"}
    for written in ("0,1", "2,3"):
        result = node.client(env={**job, "CUDA_VISIBLE_DEVICES": written})
        assert (result.gpus, result.lines) == ([3], [])
