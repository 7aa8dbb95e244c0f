"""EGL and Vulkan, which gpushim can keep on a job's GPU only if they know it by the UUID that CUDA gives."""

from __future__ import annotations

from typing import Iterator

from ..machine import PROBES, Machine
from ..report import Result, check, skip


def rendering(machine: Machine) -> Iterator[Result]:
    cards = [uuid for uuid in machine.uuids if uuid.startswith("GPU-")]
    for api in ("EGL", "Vulkan"):
        name = f"{api} knows each GPU by CUDA's UUID"
        if not cards or machine.env.get("GPUSHIM_SIM_ROOT"):
            yield skip(name, "neither a MIG instance nor a simulated GPU can render")
            continue
        probe = (machine.pythons[0], PROBES / "graphics.py", api.lower())
        plain = machine.ask(*probe)
        if plain.get("skipped"):
            yield skip(name, plain["skipped"])
            continue
        yield check(name, set(cards) <= set(plain.get("uuids", [])), plain)
        leased = machine.ask(*machine.exec, "--lock", "--devices", cards[-1], "--", *probe)
        listed = set(cards) & set(leased.get("uuids", []))
        yield check(f"{api} lists only the leased GPU", listed == {cards[-1]} and not leased.get("error"), leased)
        if api == "EGL":
            yield check("EGL's default display is on the leased GPU", leased.get("default") == cards[-1], leased)
