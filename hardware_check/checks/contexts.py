"""Whether a runtime's contexts pass through gpushim's hook, and what it makes of a refusal there."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from ..jobs import TIMED_OUT, Answer
from ..machine import Machine
from ..report import Result, check, skip
from .kernels import KEEP, OLD_DRIVER, SUM, Route, bare, brief

AT_HOOK = "the hook saw it"
AT_EXIT = "it went past the hook, and was found at exit"
DRIVER_REFUSAL = "cuDevicePrimaryCtxRetain returned 800"
RUNTIME_REFUSAL = "cudaErrorDevicesUnavailable (46)"


def how_noticed(machine: Machine, *command: str | Path) -> str:
    """How gpushim learns of a context on the rank's own GPU.

    With one GPU no context is a stray, so -v and --stray deny have nothing to say. But gpushim also notes a rank's
    own context in the launch's log: from the hook, or else at exit. So the log is read while the probe is still
    running.
    """
    leases = Path(machine.new_lease_directory())
    uuid = machine.uuids[0]

    def is_logged() -> bool:
        return any(f" own {uuid[4:]}\n".encode() in path.read_bytes() for path in leases.iterdir())

    flags = ("--view", "rank", "--stray", "deny", "-v", "--devices", uuid, "--lock-dir", leases)
    with machine.start(machine.gpushim, "exec", *flags, "--", *command, LOCAL_RANK="0") as job:
        job.first_answer()
        was_logged = is_logged() and job.process.poll() is None
        answer = job.finish()
    if answer.get("error") == TIMED_OUT or job.process.returncode < 0:
        return f"the probe hung or crashed: {brief(answer)}"
    if not is_logged():
        return f"gpushim noted no context: {brief(answer)}"
    return AT_HOOK if was_logged else AT_EXIT


def hook(machine: Machine, route: Route) -> Iterator[Result]:
    how = how_noticed(machine, *route.command, KEEP, SUM)
    yield check(f"a context of {route.title} reaches the hook", how == AT_HOOK, how)
    if route.name == "driver":
        how = how_noticed(machine, *route.command, KEEP, SUM, "cuDevicePrimaryCtxRetain")
        yield check("the control, a context that avoids the hook, is told apart", how == AT_EXIT, how)


def was_kept_off(answer: Answer, status: int | None, refusal: str, own: str | None) -> bool:
    """Whether the probe ended with the refusal, or else went on to `own`, if that is allowed."""
    if answer.get("error"):
        return status == 1 and answer["error"] == refusal
    return own is not None and answer.get("uuid") == bare(own)


def bad_device(machine: Machine) -> Iterator[Result]:
    """The advice about a device number rests on this, wherever a program hangs or is Python."""
    name = "the driver's log reports a bad device number"
    program = machine.programs / "bad_device"
    seen = machine.ask(program) if program.exists() else {}
    if not seen or any(words in seen.get("error", "") for words in OLD_DRIVER):
        yield skip(name, "it needs a build with nvcc, and a driver as new")
    elif seen.get("has_log") == 0:
        yield skip(name, "this driver has no log")
    else:
        yield check(name, seen.get("refusal") and seen.get("is_logged"), seen)


def stray(machine: Machine, route: Route) -> Iterator[Result]:
    """Rank 1 sees every GPU, and its program uses device 0."""
    if len(machine.gpus) < 2:
        yield skip(f"--stray deny refuses {route.title} another rank's GPU", "it needs two GPUs")
        return

    def attempt(name: str, refusal: str, *last_words: str, own: str | None = None) -> Result:
        flags = ("--view", "rank", "--stray", "deny", "-v")
        job = machine.run(machine.gpushim, "exec", *flags, "--", *route.command, KEEP, SUM, *last_words, LOCAL_RANK="1")
        answer = job.finish()
        was_said = "was refused a context on device 0" in job.stderr and "not its own, here:" in job.stderr
        passed = was_said and was_kept_off(answer, job.process.returncode, refusal, own)
        return check(f"--stray deny {name}, and -v says where", passed, brief(answer))

    if route.name == "driver":
        yield attempt("refuses the driver API another rank's GPU", DRIVER_REFUSAL)
    else:
        yield attempt("refuses a runtime that chooses another rank's GPU", RUNTIME_REFUSAL, "cudaSetDevice")
        yield attempt("keeps a runtime that chooses none off the others' GPUs", RUNTIME_REFUSAL, own=machine.uuids[1])
