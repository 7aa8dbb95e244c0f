"""The command line, and the order of a run."""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Callable, Iterable, Iterator

from .checks import contexts, discovery, free_gpus, graphics, kernels, leases, memory, peers, times, unhooked, variable
from .jobs import Answer, stop_on_signals
from .machine import PROBES, Machine
from .packing import SOURCE, copy_build, pack, revision
from .report import FAIL, Report, Result, check

SECONDS = 450  # with one GPU, so that a run ends within 8 minutes
SECONDS_FOR_ANOTHER_GPU = 120
# gpushim's own default. The temporary folder may be on gVisor's overlay, where a lock does not follow a hard link.
LEASES = "/dev/shm"


def check_route(machine: Machine, name: str) -> Iterator[Result]:
    route = kernels.find_route(machine, name)
    if isinstance(route, Result):
        yield route
        return
    yield from kernels.placement(machine, route)
    yield from contexts.hook(machine, route)
    if name in kernels.PROGRAMS:
        yield from contexts.stray(machine, route)


# The frameworks come last, because they are what may use up the time.
GROUPS: dict[str, Callable[[Machine], Iterable[Result]]] = {
    "variable": variable.time_of_reading,
    "grammar": variable.grammar,
    "discovery": discovery.discovery,
    "nvml": variable.after_nvml,
    "times": times.starting,
    "launches": times.launching,
    "leases": leases.lease_and_run,
    "free": free_gpus.unleased_work,
    "log": contexts.bad_device,
    "memory": memory.under_limit,
    **{name: functools.partial(check_route, name=name) for name in kernels.PROGRAMS},
    "getenv": unhooked.inside_getenv,
    "late": unhooked.late_bind,
    "rendering": graphics.rendering,
    "ipc": peers.ipc,
    "nccl": peers.nccl,
    **{name: functools.partial(check_route, name=name) for name in kernels.FRAMEWORKS},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Checks gpushim against real GPUs, and writes a report. Exits with 1 if a check fails."
    )
    add = parser.add_argument
    add("build", nargs="?", type=Path, default=SOURCE / "build", metavar="BUILD", help="a build by scripts/test")
    add("--pack", action="store_true", help="check nothing, and write a tarball for another machine into BUILD")
    add("--report", type=Path, metavar="FILE", help="BUILD/hardware-report.txt by default")
    add("--python", action="append", default=[], help="also look for frameworks in this Python; may be repeated")
    add("--only", action="append", choices=GROUPS, metavar="GROUP", help=f"may be repeated: {', '.join(GROUPS)}")
    add("--limit", type=float, default=90, metavar="SECONDS", help="for each program; 90 by default")
    arguments = parser.parse_args()
    for python in arguments.python:
        if not shutil.which(python):
            parser.error(f"--python {python} cannot be run")
    return arguments


def describe(machine: Machine, driver: Answer) -> Iterator[str]:
    version = machine.run(machine.gpushim, "--version").stdout.strip()
    yield f"{version}, source at {revision()}, {time.strftime('%Y-%m-%d %H:%M %Z')}"
    glibc = os.confstr("CS_GNU_LIBC_VERSION")
    yield f"Linux {platform.release()} on {platform.machine()}, {glibc}, Python {platform.python_version()}"
    yield f"CUDA {driver.get('cuda_version')}, {driver.get('driver') and os.path.realpath(driver['driver'])}"
    module = machine.ask(machine.pythons[0], PROBES / "steps.py", "module").get("module")
    yield module or "The kernel module gives no version"
    for gpu in machine.gpus:
        yield f"GPU {gpu['cuda']}: {gpu['name']}, {gpu['bus_id']}, {gpu['uuid']}"


def run(machine: Machine, report: Report, groups: Iterable[str]) -> None:
    driver = machine.ask(machine.gpushim, "probe", "--json")
    machine.gpus = driver.get("devices", [])
    if driver.get("simulated") or machine.env.get("GPUSHIM_SIM_ROOT"):
        report.warn_of("simulated")
    elif machine.is_double:
        report.warn_of("double")
    for line in describe(machine, driver):
        report.write(line)
    if not machine.gpus:
        cause = f"cuInit returned {driver['init_result']}" if driver.get("init_result") else driver.get("error")
        report.add(check("CUDA sees a GPU", False, cause))
        sys.exit(f"hardware-check: CUDA sees no GPU here; run {machine.gpushim} doctor")
    machine.deadline += SECONDS_FOR_ANOTHER_GPU * (len(machine.gpus) - 1)
    for name in groups:
        try:
            for result in GROUPS[name](machine):
                report.add(result)
        except Exception as error:  # whatever a real driver does to one group, the others must still run
            report.add(check(f"the group '{name}' runs to its end", False, f"{type(error).__name__}: {error}"))
    report.summarise()


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    if not all((build / "tests/hardware" / name).exists() for name in ("driver_kernel", "libown_getenv.so")):
        sys.exit(f"hardware-check: {build} has no test programs; run scripts/test, or name another build")
    if arguments.pack:
        print(pack(build))
        return 0
    stop_on_signals()
    folder = build if os.access(build, os.W_OK) or arguments.report else Path(mkdtemp())
    path = arguments.report or folder / "hardware-report.txt"
    pythons = [os.path.abspath(shutil.which(python) or python) for python in arguments.python]
    try:
        with path.open("w") as file, TemporaryDirectory() as scratch, TemporaryDirectory(dir=LEASES) as locks:
            print(f"hardware-check: the report goes to {path}", file=sys.stderr)
            if re.search(r"[\s:]", str(build)):  # LD_PRELOAD cannot hold such a path
                build = copy_build(build, Path(scratch, "build"))
            report = Report(file)
            machine = Machine(build, Path(scratch), Path(locks), pythons, arguments.limit, SECONDS)
            run(machine, report, arguments.only or GROUPS)
    except OSError as error:
        sys.exit(f"hardware-check: {error}")
    return 1 if report.tally[FAIL] else 0
