"""programs/sim.cu and choose.cu, built by nvcc with one of NVIDIA's runtimes, for a node of the double."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

from support.amd import AmdNode, hip_program
from support.node import json_lines, read_line
from support.paths import PROGRAMS, cached, tool

# nvcc's own runtime comes with a kernel. The program is linked to the others without one.
RUNTIMES = {
    "nvcc": None,
    "11.8-shared": "cudart11/nvidia/cuda_runtime/lib/libcudart.so.11.0",
    "12.9-shared": "cudart12/targets/x86_64-linux/lib/libcudart.so.12",
    "12.9-static": "cudart12/targets/x86_64-linux/lib/libcudart_static.a",
    "13.2-shared": "cudart13/targets/x86_64-linux/lib/libcudart.so.13",
    "13.2-static": "cudart13/targets/x86_64-linux/lib/libcudart_static.a",
}


@functools.cache
def compiled(runtime, source="sim.cu", more_flags=()):
    flags = ["-arch", "sm_80"]
    if RUNTIMES[runtime]:
        library = tool(RUNTIMES[runtime])
        flags = ["-x", "c++", "-cudart", "none", "-Xlinker", f"{library},-rpath,{library.parent}"]
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "sim")
        subprocess.run([cached("GPUSHIM_NVCC"), PROGRAMS / source, *flags, *more_flags, "-o", program], check=True)
        return program.read_bytes()


def install_sim(node, runtime="nvcc"):
    """Puts it where the node's commands find it as ./sim."""
    program = node.directory / "sim"
    program.write_bytes(compiled(runtime))
    program.chmod(0o755)
    return node


def install_choose(node, runtime="12.9-static", names=("choose",), with_mpi=False):
    """Puts choose.cu there under each of these names. On a node of AMD's, it is built for HIP."""
    flags = ()
    if with_mpi:
        found = subprocess.check_output(["pkg-config", "--cflags", "--libs", "ompi-c"], text=True)
        flags = ("-DWITH_MPI", "-DOMPI_SKIP_MPICXX", *found.split())
    is_amds = isinstance(node, AmdNode)
    for name in names:
        program = hip_program("choose.cu", flags) if is_amds else compiled(runtime, "choose.cu", flags)
        (node.directory / name).write_bytes(program)
        (node.directory / name).chmod(0o755)
    return node


def gpus_used(node, result):
    """For each rank, the GPUs on which the kernel module's double saw it open a context."""
    assert result.returncode == 0, result.stderr
    reports = sorted(json_lines(result.stdout), key=lambda report: report["rank"])
    assert [report["result"] for report in reports] == [0] * len(reports), result.stderr
    return [node.contexts()[report["pid"]] for report in reports]


def next_gpus_used(node, process):
    """The same for a ./sim that is still running."""
    report = json.loads(read_line(process.stdout))
    return node.contexts()[report["pid"]]
