"""A simulated node with a private lease directory, and a clean environment to run commands in."""

import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import time

from support.paths import SYSTEM_PATH, build

NO_DEVICE = 100
PATIENCE = int(os.environ.get("PATIENCE", 60))


def mpi_rank(rank, size):
    return {"OMPI_COMM_WORLD_LOCAL_RANK": rank, "OMPI_COMM_WORLD_LOCAL_SIZE": size}


def torchrun_worker(rank, size):
    return {"TORCHELASTIC_RUN_ID": "none", "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": size}


def client_command(*steps):
    """For a shell."""
    return " ".join([str(build.program("client")), *(steps or ("init", "list"))])


def slurm_task(rank, size, **more):
    task = {"SLURM_LOCALID": rank, "SLURM_STEP_TASKS_PER_NODE": size}
    return {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NODEID": 0, **task, **more}


def bare(uuid):
    """As the test clients print it."""
    return uuid.removeprefix("GPU-").removeprefix("MIG-").replace("-", "")


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def own_lines(text):
    return [line for line in text.splitlines() if line.startswith("gpushim:")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def read_line(stream):
    """Byte by byte, so that no buffer hides the next line from select."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], PATIENCE)[0], f"no line came, after {line}"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"the output ended, after {line}"
        line += byte
    return line.decode()


class Node:
    def __init__(self, directory, *flags):
        self.directory = directory
        self.root = directory / "root"
        self.leases = directory / "leases"
        self.build = build
        self.processes = []
        self.leases.mkdir(parents=True)
        self.leases.chmod(0o1777)
        self.env = {
            "PATH": f"{build.command.parent}:{SYSTEM_PATH}",
            "HOME": directory,
            "USER": "tester",
            "GPUSHIM_LOCK_DIR": self.leases,
            "CUDA_MPS_PIPE_DIRECTORY": directory / "mps",
            "OMPI_ALLOW_RUN_AS_ROOT": 1,
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
            # With its spawning threads, Open MPI 5 may miss the end of a very short rank, and hang.
            "PRTE_MCA_odls_base_max_threads": 0,
            "HWLOC_COMPONENTS": "-gl,-opencl",
            "PYTHONDONTWRITEBYTECODE": 1,
        }
        self.make_gpus(*flags)
        rows = [line.split() for line in (self.root / "machine").read_text().splitlines()]
        self.uuids = [row[1] for row in rows if row[0] == "card"]
        self.instances = [row[1] for row in rows if row[0] == "instance"]

    def make_gpus(self, *flags):
        """Fills `root`, and adds to `env` what leads programs there."""
        made = self.gpushim("simulate", *flags, "--keep", self.root)
        assert made.returncode == 0, made.stderr
        self.env.update(shlex.split(line)[1].split("=", 1) for line in made.stdout.splitlines())

    def use(self, other_build):
        self.build = other_build
        self.env["PATH"] = f"{other_build.command.parent}:{SYSTEM_PATH}"
        self.env["LD_LIBRARY_PATH"] = other_build.root / "lib/gpushim/sim"

    def environment(self, env=None, preload=False):
        merged = {**self.env, **({"LD_PRELOAD": self.build.library} if preload else {}), **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def spawn(self, command, env, preload, **options):
        """Every process on the node starts here."""
        options = {"cwd": self.directory, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        return self.popen([str(word) for word in command], env=self.environment(env, preload), **options)

    def popen(self, command, **options):
        return subprocess.Popen(command, **options)

    def run(self, *command, env=None, preload=False, timeout=PATIENCE, check=False, **options):
        with self.spawn(command, env, preload, errors="replace", **{"stdin": subprocess.DEVNULL, **options}) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
        if check:
            result.check_returncode()
        return result

    def gpushim(self, *arguments, **options):
        return self.run(self.build.command, *arguments, **options)

    def start(self, *command, env=None, preload=False, **options):
        process = self.spawn(command, env, preload, start_new_session=True, **{"stdin": subprocess.PIPE, **options})
        self.processes.append(process)
        return process

    def end_processes(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()

    def numbers(self, report):
        """The GPUs in a client's report, by nvidia-smi index; MIG instances count on from 100."""
        known = {bare(uuid): index for index, uuid in enumerate(self.uuids)}
        known.update({bare(uuid): 100 + index for index, uuid in enumerate(self.instances)})
        uuids = report["uuids"] if "uuids" in report else [d["uuid"] for d in report["devices"]]
        return [known[bare(uuid)] for uuid in uuids]

    def context_lines(self):
        return (self.root / "contexts").read_text().splitlines()

    def contexts(self, lines=None):
        """The GPUs on which each process has opened a context, by pid. `lines` are from the file `contexts`."""
        opened = {}
        for line in self.context_lines() if lines is None else lines:
            _, uuid, pid, *_ = line.split()
            opened.setdefault(int(pid), []).append(uuid)
        return {pid: sorted(self.numbers({"uuids": uuids})) for pid, uuids in opened.items()}

    def seen(self, result):
        """The GPUs of each client that reported in a command's output."""
        assert result.returncode == 0, result.stderr
        return [self.numbers(report) for report in json_lines(result.stdout)]

    def client(self, *steps, program="client", preload=True, **options):
        """Runs the test client, and adds what it saw last to the result."""
        return self.with_report(
            self.run(self.build.program(program), *(steps or ("init", "list")), preload=preload, **options)
        )

    def launch(self, ranks, together=False, program="client", launcher="mpirun"):
        """Runs the preloaded client for each (variables, steps) of `ranks`, and returns their results as client() does.

        Their parent is a shell under a launcher's name, so that the test decides their variables and their timing.
        """
        parent = shutil.copy("/bin/dash", self.directory / launcher)
        script = ""
        for number, (env, steps) in enumerate(ranks):
            variables = [f"{name}={value}" for name, value in {"LD_PRELOAD": self.build.library, **env}.items()]
            command = shlex.join(["env", *variables, str(self.build.program(program)), *(steps or ("init", "list"))])
            script += f"{command} >out{number} 2>err{number} {'&' if together else ';'} "
        self.run(parent, "-ec", script + "wait", check=True)
        outputs = [
            [(self.directory / f"{stream}{number}").read_text() for stream in ("out", "err")]
            for number in range(len(ranks))
        ]
        return [self.with_report(subprocess.CompletedProcess(program, 0, *output)) for output in outputs]

    def with_report(self, result):
        assert result.returncode == 0, result.stderr
        result.report = json_lines(result.stdout)[-1]
        result.gpus = self.numbers(result.report)
        result.lines = own_lines(result.stderr)
        return result

    def refusal(self, *steps, **options):
        """The one line with which the client's cuInit is refused."""
        result = self.client(*steps, **options)
        assert (result.report["init"], result.gpus) == (NO_DEVICE, [])
        assert len(result.lines) == 1 and result.stderr.count("\n") == 1, result.stderr
        return result.lines[0]

    def status(self, **options):
        result = self.gpushim("status", "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def lease_files(self):
        """Without the files of links and of launches' choices, which claim nothing and stay."""
        return sorted(file for file in self.leases.iterdir() if ".links." not in file.name and file.suffix != ".gpus")

    def held(self):
        return [gpu["index"] for gpu in self.status()["gpus"] if gpu["leases"]]

    def hold(self, *flags, steps=("init", "list", "hold"), **options):
        """Starts a client under `exec --lock` that keeps its lease until it is told to go on."""
        process = self.start(
            self.build.command, "exec", "--lock", *flags, "--", self.build.program("client"), *steps, **options
        )
        process.gpus = self.next_gpus(process)
        return process

    def next_gpus(self, process):
        return self.numbers(json.loads(read_line(process.stdout)))
