"""What `gpushim run` takes for a free GPU, which rests on NVML's account of the memory."""

from __future__ import annotations

import time
from typing import Iterator

from ..jobs import Answer
from ..machine import PROBES, Machine
from ..report import Result, check, note, skip
from .leases import BUSY


def unleased_work(machine: Machine) -> Iterator[Result]:
    uuid = machine.uuids[-1]

    def status() -> Answer:
        gpus = machine.ask(machine.gpushim, "status", "--json")["gpus"]
        return dict(next(gpu for gpu in gpus if gpu["uuid"] == uuid))

    def lease(wait: str) -> int:
        command = (machine.gpushim, "run", "--devices", uuid, "--wait", wait, "--", machine.gpushim, "--version")
        return machine.run(*command).process.returncode

    idle = status()
    yield check("an idle GPU counts as free", lease("0") == 0, f"NVML lists {len(idle['processes'])} process(es)")
    name = "gpushim run waits for work without a lease"
    if not idle["memory_total_bytes"]:
        yield skip(name, "NVML reports no memory")
        return
    yield note("the memory of an idle GPU", f"{idle['memory_used_bytes'] >> 20} MiB in use")
    # Over half, which is the threshold under WSL2.
    size = idle["memory_total_bytes"] * 3 // 5
    with machine.start(machine.pythons[0], PROBES / "steps.py", f"take={size}", CUDA_VISIBLE_DEVICES=uuid) as work:
        if error := work.first_answer().get("error"):
            yield skip(name, f"the work could not start: {error}")
            return
        yield note("NVML's list of that work", [(one["pid"], one["memory_bytes"]) for one in status()["processes"]])
        yield check(name, lease("0") == BUSY)
        work.finish()
    start = time.monotonic()
    yield check("the GPU is free again once that work has ended", lease("10") == 0)
    yield note("the time until then", f"{time.monotonic() - start:.2f} s")
