"""Processes with no rank, and programs that are exempt."""

import shutil

import pytest
from support.node import mpi_rank
from support.paths import PYTHON, build

ALICE, BOB = 60001, 60002
ALL = [0, 1, 2, 3]


def named(node, name):
    return shutil.copy(build.program("client"), node.directory / name)


def start_client(node, **options):
    return node.start(node.build.program("client"), "init", "list", "hold", preload=True, **options)


def test_keep_leaves_it_alone_unless_the_user_asks_for_a_lease(node):
    (node.directory / "site.conf").write_text("unranked = keep")
    node.env["GPUSHIM_CONFIG"] = node.directory / "site.conf"
    kept = node.client()
    assert (kept.gpus, kept.stderr, node.lease_files()) == (ALL, "", [])
    assert node.client(env=mpi_rank(2, 4)).gpus == [2]
    assert node.client(env={"GPUSHIM_GPUS": 2}).gpus == [0, 1]
    assert node.hold().gpus == [0]


@pytest.mark.parametrize("name", ["nv-hostengine", "dcgm-exporter", "nvidia-persistenced", "Xorg", "gnome-shell"])
def test_services_are_exempt_by_default(node, name):
    result = node.run(named(node, name), "init", "list", preload=True)
    assert (node.seen(result), result.stderr, node.lease_files()) == ([ALL], "", [])


@pytest.mark.parametrize(
    ("names", "gpus"), [("backup, monitor", ALL), ("mon*", ALL), ("/opt/bin/monitor", ALL), ("monitors,mon", [0])]
)
def test_exempt_adds_names(node, names, gpus):
    for program, expected in (("monitor", gpus), ("nv-hostengine", ALL)):
        result = node.run(named(node, program), "init", "list", env={"GPUSHIM_EXEMPT": names}, preload=True)
        assert node.seen(result) == [expected]


def test_a_script_is_exempt_by_its_name_despite_a_bad_line(node):
    (node.directory / "site.conf").write_text("exempt = backup\nveiw = rank\nexempt = watch.py")
    (node.directory / "watch.py").write_text("import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))")
    result = node.run(PYTHON, "watch.py", env={"GPUSHIM_CONFIG": node.directory / "site.conf"}, preload=True)
    assert (result.stdout, result.stderr, node.lease_files()) == ("0\n", "", [])


@pytest.mark.parametrize("starter", ["", "nohup", "env -u NOTHING timeout 60"])
def test_mps_daemons_that_a_rank_starts_get_their_own_lists(node, starter):
    daemon = named(node, "nvidia-cuda-mps-control")
    script = f"for i in 0 1 2 3; do CUDA_VISIBLE_DEVICES=$i {starter} {daemon} init list; done"
    result = node.run("bash", "-c", script, env=mpi_rank(0, 4), preload=True)
    assert (node.seen(result), result.stderr) == ([[0], [1], [2], [3]], "")


def test_exec_lock_still_leases_for_an_exempt_program(node):
    node.hold()
    assert node.seen(node.gpushim("exec", "--lock", named(node, "dcgmproftester"), "init", "list")) == [[1]]
