"""What detached jobs cost while they wait, and how fast many of their records are listed, on a simulated node."""

from __future__ import annotations

import contextlib
import json
import pty
import shutil
import statistics
import subprocess
import tempfile
import termios
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from long_queue import BLOCKER, JOBS, Backlog
from measuring import GPUS, Figure, output_of, simulated_node, timing_command

RECORDS = 10_000
WATCHED_SECONDS = 20


def processor_times_of_waiting(*groups: Collection[int]) -> list[float]:
    """Milliseconds in each second, for each group of processes. All are watched at once, to meet the same noise."""

    def total(pids: Collection[int]) -> int:
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids)

    before = [total(pids) for pids in groups]
    time.sleep(WATCHED_SECONDS)
    return [(total(pids) - earlier) / 1e6 / WATCHED_SECONDS for pids, earlier in zip(groups, before, strict=True)]


def cost_of_each_job(gpushim: str, env: dict[str, str], count: int) -> float:
    """Milliseconds to submit it and to run it, and to wait for it by its name."""
    with tempfile.TemporaryDirectory(dir=env["XDG_STATE_HOME"]) as records:
        env = env | {"XDG_STATE_HOME": records}
        names = [f"job-{number}" for number in range(count)]
        with contextlib.closing(Backlog(env, (gpushim, "run", "--gpus", str(GPUS), "--", *BLOCKER))):
            start = time.monotonic()
            for name in names:
                output_of(gpushim, "run", "--detach", "--name", name, "--", "/bin/true", env=env)
        output_of(gpushim, "wait", *names, env=env)
        return (time.monotonic() - start) * 1000 / count


def milliseconds_on_terminal(gpushim: str, env: dict[str, str], words: int) -> float:
    """What `jobs` takes for each thousand words of a command."""
    job = output_of(gpushim, "run", "--detach", "--", "/bin/true", *[f"data/{n}.png" for n in range(words)], env=env)
    _, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    start = time.monotonic()
    subprocess.run([gpushim, "jobs", job.strip()], env=env, stdout=terminal, check=True)
    return (time.monotonic() - start) * 1e6 / words


def milliseconds_with_unknown_settings(gpushim: str, env: dict[str, str], count: int) -> float:
    """What `explain` takes for each thousand, half of them in the site's file and half in the environment."""
    site = Path(env["XDG_STATE_HOME"], "unknown.conf")
    site.write_text("".join(f"later-{number} = 1\n" for number in range(count // 2)))
    unknown = {f"GPUSHIM_LATER_{number}": "1" for number in range(count // 2)}
    start = time.monotonic()
    output_of(gpushim, "explain", "--config", site, env=env | unknown)
    return (time.monotonic() - start) * 1e6 / count


def figures(build: Path, scratch: Path) -> Iterator[Figure]:
    env = simulated_node(build, scratch) | {"XDG_STATE_HOME": str(scratch)}
    gpushim = str(build / "bin/gpushim")
    blocker = (gpushim, "run", "--gpus", str(GPUS), "--", *BLOCKER)
    with contextlib.closing(Backlog(env, blocker)) as backlog:
        backlog.fill((gpushim, "run", "--", "/bin/true"), JOBS)
        ids = [output_of(gpushim, "run", "--detach", "--", "/bin/true", env=env).strip() for _ in range(JOBS)]
        jobs = json.loads(output_of(gpushim, "jobs", "--json", env=env))["jobs"]
        # Each waiter looks at the holds at its first heartbeat, and never again.
        time.sleep(5)
        plain, detached = processor_times_of_waiting(backlog.pids, [job["pid"] for job in jobs])
    output_of(gpushim, "wait", *ids, env=env)
    yield Figure(
        f"The processor time of {JOBS:,} detached waiters, over plain ones'", detached, plain, "ms a second", 1.3
    )

    small, large = (statistics.median(cost_of_each_job(gpushim, env, count) for _ in range(3)) for count in (100, JOBS))
    yield Figure(f"Each of {JOBS:,} detached jobs, over each of 100", large, small, "ms", 1)

    records = scratch / "gpushim/jobs"
    for number in range(RECORDS - JOBS):
        shutil.copy(records / f"{ids[0]}.json", records / f"{number:08x}.json")
    microseconds = float(output_of(*timing_command(build, 5, [gpushim, "jobs"]), env=env).split()[-1])
    yield Figure(f"`gpushim jobs` with {RECORDS:,} records, over a second", microseconds / 1000, 1000, "ms", 1)
    for name, cost, count in (
        ("`jobs` on a terminal, for each 1,000 of a command's 10,000 words", milliseconds_on_terminal, 10_000),
        ("`explain`, for each 1,000 of 5,000 unknown settings", milliseconds_with_unknown_settings, 5000),
    ):
        large, small = (min(cost(gpushim, env, size) for _ in range(5)) for size in (count, count // 10))
        yield Figure(f"{name}, over a tenth as many", large, small, "ms", 1)
