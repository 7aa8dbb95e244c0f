"""Real, unpatched frameworks, on NVIDIA's real runtime and driver, on the double of its kernel module.

No kernel computes. These tests show which GPUs the programs choose, and nothing about their results.
"""

import pytest
from support.docs import readme_command, table_commands
from support.frameworks import Program, run
from support.node import own_lines

PROGRAMS = [
    Program("ddp", "torchrun --nproc-per-node 2 train_ddp.py", has_launcher=True),
    Program("spawn", "python train_spawn.py", has_launcher=False),
    Program("data-parallel", "python train_data_parallel.py", has_launcher=False, ranks=1),
    Program("lightning", "python train_lightning.py", has_launcher=False),
    Program(
        "lightning-srun",
        "srun --ntasks-per-node 2 --gres gpu:2 python train_lightning.py",
        has_launcher=True,
        needs_slurm=True,
    ),
    Program("accelerate", "accelerate launch --num_processes 2 train_accelerate.py", has_launcher=True),
    Program("trainer", "torchrun --nproc-per-node 2 train_transformers.py", has_launcher=True),
    Program("deepspeed", "deepspeed --num_gpus 2 train_deepspeed.py", has_launcher=True),
    Program("jax", "mpirun -np 2 python start_jax.py", has_launcher=True, venv="jax"),
]


def each_of(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.name)


@pytest.fixture
def node(program, double):
    if program.needs_slurm:
        double.start_slurm()
    return double


@each_of(PROGRAMS)
def test_without_gpushim(node, program):
    outcome = run(node, program)
    # DataParallel takes the whole node. Naming two devices would not stop that: at its first copy between
    # GPUs, PyTorch opens a context on every GPU that it can see.
    expected = [[0, 1, 2, 3]] if program.name == "data-parallel" else [[0], [1]]
    assert (outcome.gpus, outcome.leaders, outcome.strays) == (expected, [0], [])


def manuals_prefix(program, start):
    """What the manual's table puts in front of this program's command."""
    commands = table_commands("docs/frameworks.md", f"-- {program.command}")
    (command,) = [command for command in commands if command.startswith(start)]
    return command.removesuffix(program.command)


def assert_ran_on(outcome, gpus):
    assert (outcome.gpus, outcome.leaders, outcome.strays) == (gpus, [0], [])
    assert own_lines(outcome.result.stderr) == []


@each_of([program for program in PROGRAMS if not program.needs_slurm])
def test_run_beside_a_neighbour(node, program):
    assert node.hold().gpus == [0]
    outcome = run(node, program, manuals_prefix(program, "gpushim run"))
    assert_ran_on(outcome, [[1, 2]] if program.ranks == 1 else [[2], [1]])


@each_of([program for program in PROGRAMS if program.has_launcher])
def test_exec_on_a_node_of_ones_own(node, program):
    # The map shows that gpushim, and not the program alone, chose the GPUs.
    outcome = run(node, program, manuals_prefix(program, "gpushim exec"), env={"GPUSHIM_MAP": "1,0"})
    assert_ran_on(outcome, [[1], [0]])


def test_readmes_command_is_the_one_for_ddp():
    ddp = PROGRAMS[0]
    assert (
        readme_command("A PyTorch job").replace("train.py", "train_ddp.py")
        == manuals_prefix(ddp, "gpushim run") + ddp.command
    )
