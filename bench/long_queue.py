"""How fast a long queue drains on a simulated node, beside task-spooler with a slot for each GPU."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from measuring import GPUS, Figure, simulated_node

JOBS = 1000
# On a shared machine, one round's ratio can be out by a quarter, and the median of eleven by a tenth.
ROUNDS = 33
# It says that it has started, and then keeps every slot until its input ends.
BLOCKER = ("/bin/sh", "-c", "echo; exec cat")


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the jobs never settled in the queue")
        time.sleep(0.2)


class Backlog:
    """Jobs that wait behind one which has every slot."""

    def __init__(self, env: dict[str, str], blocker: Sequence[str]) -> None:
        self.env = env
        self.pids: set[int] = set()
        self.blocker = subprocess.Popen(blocker, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self.blocker.stdout is None or not self.blocker.stdout.readline():
            sys.exit(f"{shlex.join(blocker)} failed")

    def fill(self, job: Sequence[str], count: int) -> None:
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
        for _ in range(count):
            self.pids.add(os.posix_spawn(job[0], list(job), self.env, file_actions=quiet))
        wait_until(self.is_asleep)
        time.sleep(1)

    def is_asleep(self) -> bool:
        states = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] for pid in self.pids]
        if "Z" in states:
            sys.exit("a job ended instead of waiting")
        return set(states) == {"S"}

    def drain(self) -> float:
        """Milliseconds for each job, from the blocker's end to the last job's."""
        count, start = len(self.pids), time.monotonic()
        self.blocker.communicate()
        for pid in sorted(self.pids):
            status = os.waitpid(pid, 0)[1]
            self.pids.remove(pid)
            if status != 0:
                sys.exit(f"a job failed with wait status {status}")
        return (time.monotonic() - start) * 1000 / count

    def close(self) -> None:
        for pid in self.pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        if self.blocker.returncode is None:
            self.blocker.communicate()


def drain(env: dict[str, str], blocker: Sequence[str], job: Sequence[str]) -> float:
    with contextlib.closing(Backlog(env, blocker)) as backlog:
        backlog.fill(job, JOBS)
        return backlog.drain()


def figures(build: Path, scratch: Path) -> Iterator[Figure]:
    spooler = shutil.which("tsp") or sys.exit("task-spooler is not installed; run scripts/setup bench")
    # The simulator's library path slows every program's start, so the jobs of both queues get it.
    env = simulated_node(build, scratch) | {"TS_SOCKET": str(scratch / "socket"), "TMPDIR": str(scratch)}

    def by_gpushim() -> float:
        lease = (str(build / "bin/gpushim"), "exec", "--lock")
        return drain(env, (*lease, "--gpus", str(GPUS), "--", *BLOCKER), (*lease, "--wait", "--", "/bin/true"))

    def by_spooler() -> float:
        # With -n it keeps no file of the job's output, and neither does gpushim.
        submit = (spooler, "-f", "-n")
        subprocess.run([spooler, "-S", str(GPUS)], env=env, check=True)
        try:
            return drain(env, (*submit, "-N", str(GPUS), *BLOCKER), (*submit, "/bin/true"))
        finally:
            subprocess.run([spooler, "-K"], env=env, check=False)

    # In turns, so that both meet the same noise.
    rounds = [(by_gpushim(), by_spooler()) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield Figure(f"Each of {JOBS:,} queued jobs, over each of task-spooler's", ours, theirs, "ms", 1)
