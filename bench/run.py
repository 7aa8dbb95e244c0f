#!/usr/bin/python3
"""Measures gpushim's costs, which docs/testing.md lists, and prints each beside its target.

Usage: bench/run.py [BUILD], for a build with GPUSHIM_TESTS=ON. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import itertools
import os
import sys
import tempfile
from pathlib import Path

import detached_jobs
import long_queue
import real_stack
import rendering
import start_up


def drop_from_page_cache(build: Path) -> None:
    """A linker leaves its output in the cache as single pages, which are slower to map than what is read from disk.

    The programs that gpushim is compared with were read from disk, and so is an installed gpushim after a boot.
    """
    for path in (*build.glob("bin/*"), *build.glob("lib/**/*")):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> int:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).resolve().parents[1] / "build").resolve()
    if not (build / "bench/bench_spawn").exists():
        sys.exit(f"{str(build)!r} is no build with GPUSHIM_TESTS=ON; run scripts/setup bench, and then scripts/test")
    drop_from_page_cache(build)
    print("| Cost | Measured | Ratio | Target |\n|---|---|---|---|")
    all_met = True
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="bench.") as scratch:
        for figure in itertools.chain(
            real_stack.figures(build),
            rendering.figures(build),
            start_up.figures(build, Path(scratch, "start")),
            long_queue.figures(build, Path(scratch, "queue")),
            detached_jobs.figures(build, Path(scratch, "jobs")),
        ):
            print(figure.row(), flush=True)
            all_met &= figure.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
