"""Real, unmodified GROMACS, OpenMM and PETSc with no flag of gpushim's, each beside a control.

They run on NVIDIA's real driver, on the double of its kernel module. No kernel computes, so these tests show which
GPUs the programs choose, and nothing about their results.
"""

import shutil
import subprocess

import pytest
from support.node import own_lines
from support.paths import SOURCE, tool

INPUTS = SOURCE / "tests/extended/hpc"
TIMEOUT = 240
each_way = pytest.mark.parametrize(
    "prefix",
    ["", "env LD_PRELOAD=libgpushim.so", "gpushim exec --", "gpushim run --"],
    ids=["control", "preload", "exec", "run"],
)


@pytest.fixture
def node(double):
    """A neighbour has GPU 0, so that a program's own choice differs from gpushim's."""
    double.env.update(
        OMP_NUM_THREADS=1,
        # Open MPI 5's memory hooks would overwrite the double's mmap.
        OMPI_MCA_memory="^patcher",
        # Other mappings may put local ranks out of order where there are fewer cores than ranks.
        PRTE_MCA_rmaps_default_mapping_policy="slot:oversubscribe",
    )
    assert double.hold().gpus == [0]
    return double


def gpus_of_ranks(node, command):
    """The GPU of each process's last context, since GROMACS looks at every GPU before it takes one."""
    earlier = len(node.context_lines())
    result = node.run(*command.split(), timeout=TIMEOUT)
    assert (result.returncode, own_lines(result.stderr)) == (0, []), result.stderr[-5000:]
    last = {pid: gpu for line in node.context_lines()[earlier:] for pid, (gpu,) in node.contexts([line]).items()}
    return sorted(last.values())


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    directory = tmp_path_factory.mktemp("water")
    shutil.copytree(INPUTS, directory, dirs_exist_ok=True)
    for step in ("solvate -cs spc216 -box 4 -o water.gro -p water.top", "grompp -f water -c water -p water -o water"):
        subprocess.run([tool("gromacs/bin/gmx_mpi"), *step.split()], cwd=directory, check=True)
    return directory / "water.tpr"


@each_way
@pytest.mark.parametrize(
    ("ranks", "options"), [(2, ""), (2, "-gpu_id 01"), (3, "-pme gpu -npme 1")], ids=["plain", "gpu_id", "PME rank"]
)
def test_gromacs(node, water, prefix, ranks, options):
    shutil.copy(water, node.directory)
    programs = tool("gromacs/bin")
    command = f"{prefix} {programs}/mpirun -np {ranks} {programs}/gmx_mpi mdrun -s water -nb gpu {options}"
    assert gpus_of_ranks(node, command) == ([1, 2, 3] if prefix else [0, 1, 2])[:ranks]


@each_way
def test_openmm(node, prefix):
    command = f"{prefix} mpirun.openmpi --oversubscribe -np 2 {tool('openmm/bin/python')} {INPUTS}/openmm_replica.py"
    assert gpus_of_ranks(node, command) == ([1, 2] if prefix else [0, 0])


@each_way
def test_petsc(node, prefix):
    petsc = tool("petsc")
    flags = f"-I{petsc}/include -L{petsc}/lib -lpetsc -lmpi -Wl,-rpath,{petsc}/lib,--allow-shlib-undefined"
    subprocess.run(["gcc", INPUTS / "petsc_vector.c", "-o", node.directory / "vector", *flags.split()], check=True)
    command = f"{prefix} {petsc}/bin/mpirun -np 2 ./vector -use_gpu_aware_mpi 0"
    assert gpus_of_ranks(node, command) == ([1, 2] if prefix else [0, 1])
