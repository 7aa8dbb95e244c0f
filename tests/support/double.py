"""A node on which NVIDIA's real driver runs, on the double of its kernel module in tests/double. It is no GPU."""

import os
import pwd
import signal
import subprocess
from pathlib import Path

from support.node import Node, read_line
from support.paths import SOURCE, SYSTEM_PATH, TOOLS, build, double_part, need, tool
from support.sandbox import first_processes, unshared

DRIVERS = ("595", "535")
# On the node, this holds the double, the driver and all that the node's processes share.
SHARED = Path("/dev/double")
# EGL lists these as GPUs 0, 2 and 1, so GPU 2 is neither its first device nor at its own number.
RENDERING_GPUS = "l4:bus=16,l4:bus=48,l4:bus=32"


class ProcessOnNode(subprocess.Popen):
    """A child of this process that runs in a node's namespaces, with the same pid there as here.

    tests/double/enter.cpp starts it and ends, and this object then stands for the command.
    """

    def __init__(self, init, command, user=0, group=0, pass_fds=(), **options):
        uid = pwd.getpwnam(user).pw_uid if isinstance(user, str) else user
        reading, writing = os.pipe()
        with open(reading) as report:
            with open(writing, "w"):
                enter = [str(word) for word in (double_part("enter"), init, writing, uid, group)]
                super().__init__([*enter, *command], pass_fds=(writing, *pass_fds), **options)
            pid = report.read()
        assert pid, self.communicate()[1]
        os.waitpid(self.pid, 0)
        self.pid, self.args = int(pid), command


class NodeInNamespaces(Node):
    """One lasting set of namespaces, which every command enters. All in them dies at the end of a `with` block.

    A process from `start` has one pid everywhere. The pids of its descendants mean something only on the node,
    so never hand one to os.kill: use `kill`.
    """

    def boot(self, *script):
        # The node lasts until its input ends, so it cannot outlive a test run that is killed.
        self.namespaces = subprocess.Popen(
            unshared(*script, "sh", "-c", "echo ready; exec cat"),
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert read_line(self.namespaces.stdout) == "ready\n"
        (self.init,) = first_processes(self.namespaces)

    def popen(self, command, **options):
        return ProcessOnNode(self.init, command, **options)

    def kill(self, pid, number=signal.SIGKILL):
        """Signals any process, by its pid on the node."""
        self.run("sh", "-c", f"kill -{int(number)} {pid}", check=True)

    def outside(self, path):
        """How this process reaches a path of the node's own, such as one under /proc, /run, /dev or /etc."""
        return Path(f"/proc/{self.init}/root{path}")

    def start_slurm(self, gres=None):
        """Starts the cluster of suites/cluster.sh, so that `run` can use srun. Its n1 and n2 both have these GPUs.

        `gres` is a directory from which it takes the GPUs' number and device files, by default the node's own.
        """
        need("slurmctld")
        self.env.update(SLURM_CONF="/run/slurm/slurm.conf", HOME="/run/home", SHELL="/bin/bash")
        (self.directory / "plugstack.conf").touch()
        cluster = self.start(SOURCE / "tests/suites/cluster.sh", "slurm", *[gres or self.root] * 2, stderr=None)
        assert read_line(cluster.stdout) == "ready\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # Linux ends the namespaces only once this process has reaped its children in them.
        self.end_processes()
        self.namespaces.communicate()


class DoubleNode(NodeInNamespaces):
    """`scripts/double-node --help` explains `gpus`, `driver` and `clock_front`.

    With `trace`, the file `root/trace` gets every call to the kernel module.
    """

    def __init__(self, directory, gpus="a100,a100,a100,a100", driver="595", clock_front=True, trace=False):
        assert driver in DRIVERS, f"{driver!r} is no driver; use one of {DRIVERS}"
        self.driver = driver
        self.tools = [tool("driver"), tool("driver-535"), tool("graphics")]
        super().__init__(directory, gpus)
        self.use(build)
        self.env.update(CUDA_MPS_LOG_DIRECTORY=directory, CUDA_CACHE_DISABLE=1, GLOO_SOCKET_IFNAME="lo")
        if trace:
            (self.root / "trace").touch()
            (self.root / "trace").chmod(0o666)
        front = "front" if clock_front else "no-front"
        self.boot(SOURCE / "tests/double/boot.sh", self.root, build.root, TOOLS, driver, front)

    def make_gpus(self, gpus):
        made = subprocess.run([double_part("write_node"), gpus, self.root], capture_output=True, text=True)
        assert made.returncode == 0, made.stderr

    def use(self, other_build):
        self.build = other_build
        self.env["PATH"] = f"{other_build.command.parent}:{SHARED}/bin:{SYSTEM_PATH}"
        self.env["LD_LIBRARY_PATH"] = str(other_build.library.parent)

    def rendering(self):
        """The GPUs on which each process has opened a graphics context since the last call, by pid."""
        lines = [line for line in self.context_lines() if line.startswith("graphics ")]
        (self.root / "contexts").write_text("")
        return {pid: sorted(set(gpus)) for pid, gpus in self.contexts(lines).items()}

    def container_mounts(self):
        """What a container on the node must mount, each at the same path. Its LD_LIBRARY_PATH needs SHARED/lib."""
        devices = sorted(Path("/dev", file.name) for file in (self.root / "dev").iterdir())
        return [*devices, SHARED, Path("/etc/ld.so.preload"), *self.tools]
