"""MPI on two nodes over real ssh, and Open MPI 5."""

import pytest
from support.docs import first_block
from support.node import own_lines
from support.paths import need, tool
from support.sandbox import running_cluster

EACH_ITS_OWN = ["n1:0", "n1:1", "n2:0", "n2:1"]
OPEN_MPI = ["openmpi4", "openmpi5"]


@pytest.fixture(scope="module")
def cluster():
    with running_cluster("ssh") as started:
        yield started


def mpirun(flavour):
    if flavour == "mpich":
        return f"{need('mpirun.mpich')} -hosts n1:2,n2:2 -np 4"
    program = need("mpirun.openmpi") if flavour == "openmpi4" else tool("openmpi5/bin/mpirun")
    return f"{program} --bind-to none -H n1:2,n2:2"


def on_first_node(cluster, command, **options):
    return cluster.run(f"/run/on n1 {command}", **options)


def test_manuals_command(cluster):
    assert cluster.seen(on_first_node(cluster, "env " + first_block("mpi.md"))) == EACH_ITS_OWN


@pytest.mark.parametrize("flavour", [*OPEN_MPI, "mpich"])
def test_remote_ranks_are_bound(cluster, flavour):
    command = f"{mpirun(flavour)} ./sim"
    assert cluster.seen(on_first_node(cluster, command)) == ["n1:0 n1:1"] * 2 + ["n2:0 n2:1"] * 2
    result = on_first_node(cluster, f"env LD_PRELOAD=libgpushim.so {command}")
    assert (cluster.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])


@pytest.mark.parametrize("flavour", OPEN_MPI)
@pytest.mark.parametrize("own_flags", ["", "-x MINE=1", "--mca mca_base_env_list MINE=1"])
def test_settings_reach_remote_ranks_beside_the_users_own(cluster, flavour, own_flags):
    result = on_first_node(
        cluster, f"gpushim exec --devices 1 --map block {mpirun(flavour)} {own_flags} sh -c 'echo $MINE; ./sim'"
    )
    assert cluster.seen(result) == ["n1:1"] * 2 + ["n2:1"] * 2
    assert result.stdout.splitlines().count("1") == (4 if own_flags else 0)


@pytest.mark.parametrize("flavour", OPEN_MPI)
def test_value_that_a_shell_would_act_on_is_not_pasted_into_one(cluster, flavour):
    env = {"GPUSHIM_NOTE": "$(touch pwned)"}
    result = on_first_node(cluster, f"{mpirun(flavour)} ./sim", env=env, preload=True)
    assert cluster.seen(result) == EACH_ITS_OWN
    assert len([line for line in own_lines(result.stderr) if "add '-x GPUSHIM_NOTE'" in line]) == 1
    assert cluster.run("ls pwned /run/home/pwned").stdout == ""


def test_flag_to_add_is_printed_where_the_agent_is_taken(cluster):
    command = f"{mpirun('openmpi4')} --launch-agent orted"
    result = on_first_node(cluster, f"{command} ./sim", preload=True)
    assert "add '-x LD_PRELOAD'" in result.stderr and cluster.seen(result)[2:] == ["n2:0 n2:1"] * 2
    mended = on_first_node(cluster, f"{command} -x LD_PRELOAD ./sim", preload=True)
    assert (cluster.seen(mended), own_lines(mended.stderr)) == (EACH_ITS_OWN, [])


def test_mpich_leaks_nothing_of_the_first_nodes_assignment(cluster):
    one_gpu_here = "env PARALLEL_JOBSLOT=2"
    result = on_first_node(cluster, f"{one_gpu_here} {mpirun('mpich')} ./sim", preload=True)
    assert cluster.seen(result) == ["n1:1", "n1:1", "n2:0", "n2:1"]


@pytest.mark.parametrize("flavour", [*OPEN_MPI, "mpich"])
def test_remote_rank_refuses_a_lease_of_the_first_node(cluster, flavour):
    result = on_first_node(cluster, f"gpushim exec --lock --gpus 2 -- {mpirun(flavour)} ./sim")
    assert cluster.seen(result) == ["", "", "n1:0", "n1:1"]
    assert result.stderr.count("this rank runs on n2") == 2
