"""A node on which AMD's real ROCr and HIP run, on the double of its kernel driver in tests/amd_double. It is no GPU."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

from support.amd_files import write_amd_files
from support.double import NodeInNamespaces
from support.node import json_lines, own_lines, read_line
from support.paths import PROGRAMS, SOURCE, build, double_part, tool

ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
# The kernel finds them in another order than the bus has, so the runtime's GPUs 0 to 3 are amd-smi's 2, 0, 3 and 1.
SHUFFLED = "mi300x:bus=0x85,mi300x:bus=0x05,mi300x:bus=0xc5,mi300x:bus=0x45"
RUNTIMES_ORDER = [2, 0, 3, 1]


@functools.cache
def hip_program(source="hip_client.c", more_flags=()):
    library = tool("rocm/lib/libamdhip64.so")
    language = "c++" if source.endswith(".cu") else "c"
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "sim")
        flags = (library, f"-Wl,-rpath,{library.parent},--allow-shlib-undefined", *more_flags)
        words = ["gcc", "-DWITH_HIP", "-x", language, PROGRAMS / source, "-x", "none", *flags, "-o", program]
        subprocess.run(words, check=True)
        return program.read_bytes()


class AmdNode(NodeInNamespaces):
    """support/amd_files.py explains `gpus`. ./sim is programs/hip_client.c."""

    def __init__(self, directory, gpus=SHUFFLED):
        double_part("../amd_double/libamd_double.so")
        super().__init__(directory, gpus)
        self.env["LD_LIBRARY_PATH"] = build.library.parent
        (directory / "sim").write_bytes(hip_program())
        (directory / "sim").chmod(0o755)
        self.boot(SOURCE / "tests/amd_double/boot.sh", self.root, build.root)

    def make_gpus(self, gpus):
        self.gpus = write_amd_files(self.root, gpus)
        (self.root / "machine").touch()
        (self.root / "contexts").touch()
        (self.root / "contexts").chmod(0o666)

    def contexts(self):
        """The GPUs on which the double saw each process allocate, by pid."""
        numbers = {gpu.kernel_id: number for number, gpu in enumerate(self.gpus)}
        used = {}
        for _, kernel_id, pid in map(str.split, self.context_lines()):
            used.setdefault(int(pid), []).append(numbers[int(kernel_id)])
        return {pid: sorted(gpus) for pid, gpus in used.items()}

    def numbers(self, report):
        """The GPUs that HIP showed a process. A card's partitions all count as its first."""
        return [[gpu.bus_id[:-1] for gpu in self.gpus].index(bus[:-1]) for bus in report["buses"]]

    def used(self, result):
        """The GPU on which each process allocated, in the order of their ranks."""
        assert result.returncode == 0, result.stderr
        reports = sorted(json_lines(result.stdout), key=lambda report: report["rank"])
        return [gpu for report in reports for gpu in self.contexts().get(report["pid"], [None])]

    def sim(self, *steps, preload=True, **options):
        result = self.run("./sim", *steps, preload=preload, **options)
        (result.gpus,), (result.used,), result.lines = self.seen(result), self.used(result), own_lines(result.stderr)
        return result

    def start_sim(self, *before, **options):
        process = self.start(*before, "./sim", "hold", **options)
        process.gpus = self.numbers(json.loads(read_line(process.stdout)))
        return process

    def hold(self, *flags):
        return self.start_sim("gpushim", "exec", "--lock", *flags, "--")

    def start_slurm(self):
        """Slurm is not told whose GPUs they are, so it writes every vendor's variable."""
        gres = self.directory / "gres"
        (gres / "dev").mkdir(parents=True)
        (gres / "machine").write_text("card\n" * len(self.gpus))
        for minor in range(len(self.gpus)):
            (gres / f"dev/nvidia{minor}").touch()
        super().start_slurm(gres)
