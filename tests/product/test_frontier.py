"""The commands on a simulated node of AMD's, which has the kernel's files and no runtime."""

import json

import pytest
from support.doctor import codes
from support.leasing import assert_says
from support.node import mpi_rank, own_lines

HIP = "HIP_VISIBLE_DEVICES"


@pytest.fixture
def node(make_node):
    return make_node("--node", "frontier", "--nics", "0,2,4,6", "--busy", "5:1000")


def given(node, *command, **options):
    return [int(number) for number in node.gpushim(*command, "printenv", HIP, **options).stdout.split(",")]


def test_ranks_get_the_gpus_beside_their_cpus(node):
    report = json.loads(node.gpushim("explain", "--json", "--ranks", 8, "--map", "closest").stdout)
    assert [gpu["index"] for rank in report["ranks"] for gpu in rank["gpus"]] == [4, 5, 2, 3, 6, 7, 0, 1]


def test_cpus_and_nic_follow_the_gpu(node):
    flags = ("--cpu-bind", "closest", "--nic", "closest")
    result = node.gpushim("exec", *flags, "printenv", "GPUSHIM_SIM_CPUS", "MPICH_OFI_NIC_POLICY", env=mpi_rank(2, 8))
    assert result.stdout.split() == ["16-23,80-87", "GPU"]


def test_lease_takes_both_halves_of_a_card(node):
    assert sorted(given(node, "run", "--gpus", 2, "--devices", "1-3,6", "--")) == [2, 3]
    assert [len(gpu["processes"]) for gpu in node.status()["gpus"]] == [0] * 5 + [1, 0, 0] and codes(node) == []


def test_lists_that_were_copied_from_another_node(node, make_node):
    first = node.gpushim("exec", "--", "env", env=mpi_rank(3, 4)).stdout.splitlines()
    copied = dict(line.split("=", 1) for line in first if "DEVICE" in line or "ASSIGNMENT" in line)
    other = make_node("--node", "frontier", "--name", "other")
    assert given(other, "exec", "--", env={**copied, **mpi_rank(1, 4), "SLURM_JOB_ID": 1}) == [1]


def test_mps_is_refused_unless_it_is_the_sites(node):
    flag = "--mps=1"
    result = node.gpushim("run", flag, "--", "true")
    assert result.returncode == 125 and len(own_lines(result.stderr)) == 1
    assert_says(result.stderr, "not-on-this-vendor")
    (node.directory / "site.conf").write_text(flag)
    assert node.gpushim("run", "--config", "site.conf", "--", "true", check=True).stderr == ""
