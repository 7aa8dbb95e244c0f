"""Detached jobs."""

import contextlib
import json
import os
import signal
from pathlib import Path

from support.node import wait_until


def detach(node, *arguments, **options):
    result = node.gpushim("run", "--detach", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.removesuffix("\n")


def jobs(node, **options):
    """By id, in the order of the listing."""
    return {job["id"]: job for job in json.loads(node.gpushim("jobs", "--json", check=True, **options).stdout)["jobs"]}


def states(node, **options):
    return [job["state"] for job in jobs(node, **options).values()]


def pids_in(file, count):
    """Those that a job writes there, once it has written so many."""
    wait_until(lambda: file.exists() and len(file.read_text().split()) >= count)
    return [int(pid) for pid in file.read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def kill_supervisors(job):
    """With its standby, if it has started. Both are stopped first, so that neither sees the other go."""
    pids = [job["pid"], parent_of(job["pid"])] if job["started"] else [job["pid"]]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in reversed(pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not any(map(is_alive, pids)))


def end_jobs(node):
    for job in jobs(node).values():
        if job["pid"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(job["pid"], signal.SIGTERM)
    wait_until(lambda: not {"waiting", "running"} & set(states(node)))
