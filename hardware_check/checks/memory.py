"""--memory leaves graphs alone, and charges a block what the driver takes for it."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from ..jobs import Answer
from ..machine import PROBES, Machine
from ..report import Result, check, skip

MIB = 1 << 20
SIZES = {"700 KiB": 700 << 10, "1 MiB and a byte": MIB + 1, "2 MiB and a byte": 2 * MIB + 1, "5 MiB": 5 * MIB}
MARKS = [7] * 3  # as probes/memory.py makes them
# Small blocks may fit into pages that the context has already, and the driver's page tables grow.
SLACK_MIB = 8


def beside_control(machine: Machine, *arguments: str) -> tuple[Answer, Answer]:
    """The probe's answers without a limit, and with one."""
    run = (*machine.exec, "--lock", "--devices", machine.uuids[0])
    probe: tuple[str | Path, ...] = (machine.pythons[0], PROBES / "memory.py", *arguments)
    return machine.ask(*run, "--", *probe), machine.ask(*run, "--memory", "2G", "--", *probe)


def verdict(name: str, control: Answer, limited: Answer, key: str, expected: object) -> Result:
    if control.get("error") or control.get(key) != expected:
        return skip(name, f"it fails without a limit too: {control.get('error') or control.get(key)}")
    return check(name, not limited.get("error") and limited.get(key) == expected, limited.get("error", ""))


def graphs(machine: Machine) -> Iterator[Result]:
    name = "a graph that allocates is captured under --memory, in each mode"
    yield verdict(name, *beside_control(machine, "capture"), "captured", len(MARKS))
    name = "those graphs give their results under --memory"
    if machine.is_double:
        yield skip(name, "the double does not run a graph's work")
    else:
        yield verdict(name, *beside_control(machine, "capture", "launch"), "marks", MARKS)


def rounding(machine: Machine) -> Iterator[Result]:
    control, limited = beside_control(machine, "blocks", *map(str, SIZES.values()))
    for position, size in enumerate(SIZES):
        name = f"--memory charges blocks of {size} what the driver takes"
        if control.get("error"):
            yield skip(name, f"it fails without a limit too: {control['error']}")
        elif limited.get("error"):
            yield check(name, False, limited["error"])
        else:
            taken, charged = control["taken"][position], limited["taken"][position]
            detail = f"{taken} MiB taken and {charged} charged; other work on the GPU would disturb the first"
            yield check(name, abs(taken - charged) <= SLACK_MIB, detail)


def under_limit(machine: Machine) -> Iterator[Result]:
    yield from graphs(machine)
    yield from rounding(machine)
