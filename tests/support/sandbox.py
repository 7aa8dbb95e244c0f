"""Namespaces for tests that start daemons: no network but their own, and all that they start dies with them."""

import contextlib
import os
import re
import signal
import tempfile
from pathlib import Path

import pytest

from support.node import Node, bare, json_lines, read_line, wait_until
from support.paths import SOURCE, build, need, need_root

DEVICE_CGROUPS = Path("/sys/fs/cgroup/devices")
# Slurm frees a job's GPUs a moment after srun has ended. Whether the next job or step must wait for them is chance.
SLURMS_WAITING = re.compile(
    r"^srun: (job \d+ (queued and waiting|has been allocated)|Job \d+ step creation|Step created for ).*\n", re.M
)


def unshared(*command):
    need_root()
    need("ip")
    return ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child", *command)


def sandboxed(*command):
    return unshared(SOURCE / "tests/support/sandbox.sh", *command)


def first_processes(unshare):
    """The pid of the first process in the namespaces that `unshare` has made, or none once that has ended."""
    return [int(pid) for pid in Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text().split()]


class Cluster:
    """Two nodes of `gpus` GPUs each, named in reports as "n1:0" and so on. ./sim reports a process's GPUs."""

    def __init__(self, directory, service, cgroup="", gpus=2, plugstack="", shape=(), slurm=""):
        self.nodes = [Node(directory / name, "--gpus", gpus, "--name", name, *shape) for name in ("n1", "n2")]
        self.head = self.nodes[0]
        self.head.env.update(
            GPUSHIM_SIM_ROOT="/run/node",
            GPUSHIM_LOCK_DIR=None,
            SLURM_CONF="/run/slurm/slurm.conf",
            HOME="/run/home",
            TMPDIR="/dev/shm",
            SHELL="/bin/bash",
        )
        # Slurm reads this again for every command and step, so a test may rewrite it.
        self.plugstack = self.head.directory / "plugstack.conf"
        self.plugstack.write_text(plugstack)
        script = SOURCE / "tests/suites/cluster.sh"
        self.process = self.head.start(*sandboxed(script, service, *(node.root for node in self.nodes), cgroup, slurm))
        self.head.env["LD_LIBRARY_PATH"] += f":{build.library.parent}"
        sim = self.head.directory / "sim"
        sim.write_text(f'#!/bin/sh\nexec {build.program("client")} init list "$@"\n')
        sim.chmod(0o755)
        self.names = {
            bare(uuid): f"{node.directory.name}:{index}" for node in self.nodes for index, uuid in enumerate(node.uuids)
        }

    def run(self, script, **options):
        """Runs a shell script on the head. Its stderr comes without srun's notices that it waits."""
        init = first_processes(self.process)[0]
        enter = ("nsenter", "-t", init, "-m", "-u", "-i", "-n", "-p", f"--wdns={self.head.directory}")
        result = self.head.run(*enter, "bash", "-c", script, **options)
        result.stderr = SLURMS_WAITING.sub("", result.stderr)
        return result

    def seen(self, result):
        """The GPUs of each process that reported, sorted."""
        assert result.returncode == 0, result.stderr
        reports = json_lines(result.stdout.replace("\r", ""))
        return sorted(" ".join(self.names[uuid] for uuid in report["uuids"]) for report in reports)

    def close(self):
        for pid in first_processes(self.process):
            os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self.head.end_processes()


@contextlib.contextmanager
def device_cgroup():
    need_root()
    if not DEVICE_CGROUPS.is_dir():
        pytest.skip("needs the devices controller of cgroup v1")
    group = Path(tempfile.mkdtemp(dir=DEVICE_CGROUPS, prefix="gpushim-test."))
    try:
        yield group
    finally:
        wait_until(lambda: not any(file.read_text() for file in group.rglob("cgroup.procs")))
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


@contextlib.contextmanager
def running_cluster(service, cgroups=False, gpus=2, plugstack="", shape=(), slurm=""):
    """`shape` is more flags for `gpushim simulate`. `slurm` is a tree with another release of Slurm."""
    need({"slurm": "slurmctld", "ssh": "sshd"}[service])
    with (
        tempfile.TemporaryDirectory(prefix="gpushim-test.") as directory,
        device_cgroup() if cgroups else contextlib.nullcontext("") as group,
        contextlib.closing(Cluster(Path(directory), service, group, gpus, plugstack, shape, slurm)) as cluster,
    ):
        assert read_line(cluster.process.stdout) == "ready\n"
        yield cluster
