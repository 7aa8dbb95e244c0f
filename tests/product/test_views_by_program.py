"""A rank's view follows from its launcher and its program, however the job is started."""

import json
import shutil

import pytest
from support.node import client_command, mpi_rank, torchrun_worker
from support.paths import PYTHON, build, need

SHOW_JAX = (PYTHON, "-c", "import os; print(os.environ.get('JAX_LOCAL_DEVICE_IDS'))")
TORCH = {"MASTER_ADDR": "localhost", "MASTER_PORT": 1}


def list_seen_by(node, command, env, prefix=()):
    """`command` is run by a shell under that name, which ignores the arguments."""
    name, *arguments = command.split()
    program = shutil.copy("/bin/dash", node.directory / name)
    words = (*prefix, program, "-c", "echo $CUDA_VISIBLE_DEVICES", "sh", *arguments)
    return node.run(*words, env=env, preload=True, check=True).stdout.strip()


@pytest.mark.parametrize("prefix", [(), ("gpushim", "exec"), ("sh", "-c", '"$@"; true', "wrapper")], ids=str)
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sim", "1"),
        ("gmx_mpi mdrun", "0,1,2,3"),
        ("all_reduce_perf_mpi -g 1", "0,1,2,3"),
        ("lmp -k on g 4 -sf kk", "0,1,2,3"),
        ("lmp_mpi -sf gpu -pk gpu 2", "0,1,2,3"),
        ("lmp -k on g 1 -var g 4", "1"),
        ("lmp -sf gpu", "1"),
    ],
)
def test_rows_of_programs(node, command, expected, prefix):
    assert list_seen_by(node, command, mpi_rank(1, 4), prefix) == expected


def test_a_setting_beats_every_row(node):
    for setting in ({"GPUSHIM_VIEW": "only"}, {"GPUSHIM_RANK_VAR": "LOCAL_RANK"}):
        assert list_seen_by(node, "gmx_mpi", {**torchrun_worker(1, 2), **setting}) == "1"


def test_a_program_that_is_linked_to_quda(node):
    library = shutil.copy(build.program("libplugin2.so"), node.directory / "libquda.so")
    assert node.client(env={**mpi_rank(1, 2), "LD_PRELOAD": f"{build.library} {library}"}).gpus == [0, 1, 2, 3]


def test_python_with_torch_distributeds_variables(node):
    show = (PYTHON, "-c", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])")
    assert node.run(*show, env=mpi_rank(1, 2), preload=True).stdout == "1\n"
    assert node.run(*show, env=mpi_rank(1, 2) | TORCH, preload=True).stdout == "0,1,2,3\n"
    assert node.client(env=mpi_rank(1, 2) | TORCH).gpus == [1]


@pytest.mark.parametrize(
    ("env", "expected"),
    [({}, "0"), ({"GPUSHIM_GPUS": 2}, "0,1"), ({"JAX_LOCAL_DEVICE_IDS": "3"}, "3"), (TORCH, "None")],
)
def test_jax_is_told_its_devices(node, env, expected):
    assert node.run(*SHOW_JAX, env=mpi_rank(1, 2) | env, preload=True).stdout == f"{expected}\n"


@pytest.mark.parametrize("setting", ["GPUSHIM_VIEW=rank", "GPUSHIM_POLICY=off"])
def test_jaxs_variable_goes_with_the_view(node, setting):
    parent = (PYTHON, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    assert node.run(*parent, "env", setting, *SHOW_JAX, env=mpi_rank(1, 2), preload=True).stdout == "None\n"


def test_horovodruns_workers_under_mpi(node):
    horovodrun = shutil.copy("/bin/dash", node.directory / "horovodrun")
    job = f"{need('mpirun.openmpi')} --oversubscribe -n 2 {client_command()}"
    assert node.seen(node.run(horovodrun, "-c", job, preload=True)) == [[0, 1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("command", "options", "env", "is_chosen"),
    [
        ("run", "", {}, True),
        ("exec", "", {}, False),
        ("run", "--nnodes 2", {}, False),
        ("run", "--nnodes=1", {}, True),
        ("run", "", {"PET_MASTER_PORT": 7}, False),
    ],
)
def test_torchrun_under_run_gets_a_free_port(node, command, options, env, is_chosen):
    script = node.directory / "torchrun"
    script.write_text(f"#!{PYTHON}\nimport os; print(os.environ.get('PET_MASTER_PORT', 0))")
    script.chmod(0o755)
    port = json.loads(node.gpushim(command, "--", script, *options.split(), "train.py", env=env, check=True).stdout)
    assert port > 1023 if is_chosen else port == env.get("PET_MASTER_PORT", 0)
