"""Takes the steps that its arguments name, and answers with what each found. Usage: steps.py STEP[=VALUE]..."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import time
from ctypes import CDLL, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p, create_string_buffer
from pathlib import Path
from typing import Callable

from driver_api import call, count, device, library, open_context
from protocol import answer, serve

PROC = Path(os.environ.get("GPUSHIM_SIM_ROOT") or "/", "proc/driver/nvidia")


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def prepare() -> None:
    """What NVIDIA's runtime does before its cuInit."""
    call("cuDriverGetVersion", byref(c_int()))
    call("cuGetProcAddress", b"cuInit", byref(c_void_p()), 11030, c_uint64(0))


def init() -> None:
    function = library().cuInit
    answer["init_ms"] = milliseconds(lambda: answer.update(init=function(0)))


def peer() -> None:
    has_access = c_int()
    call("cuDeviceCanAccessPeer", byref(has_access), device(1), device(0))
    answer["peer"] = bool(has_access)


def information() -> None:
    files = sorted(PROC.glob("gpus/*/information"))
    answer["information_ms"] = [milliseconds(file.read_bytes) for file in files * 5]


def nvml() -> None:
    """Starts NVML, and asks it what a lease asks."""
    name, handle = "libnvidia-ml.so.1", c_void_p()
    answer["nvml_ms"] = milliseconds(lambda: call("nvmlInit_v2", of=CDLL(name)))
    loaded = CDLL(name)
    answer["handle_ms"] = milliseconds(lambda: call("nvmlDeviceGetHandleByIndex_v2", 0, byref(handle), of=loaded))
    # Not every GPU answers these, and only their side effects matter.
    loaded.nvmlDeviceGetMemoryInfo(handle, (c_uint64 * 3)())
    loaded.nvmlDeviceGetComputeRunningProcesses_v2(handle, byref(c_uint(0)), None)
    version, mode = create_string_buffer(80), c_int()
    call("nvmlSystemGetDriverVersion", version, len(version), of=loaded)
    answer.update(driver_version=version.value.decode(), persistence="unknown")
    with contextlib.suppress(AttributeError, RuntimeError):
        call("nvmlDeviceGetPersistenceMode", handle, byref(mode), of=loaded)
        answer["persistence"] = "on" if mode else "off"


def memory(uuid: str) -> None:
    """A GPU that shares the host's memory reports none, and its total stays 0."""
    loaded, handle, sizes = CDLL("libnvidia-ml.so.1"), c_void_p(), (c_uint64 * 3)()
    call("nvmlInit_v2", of=loaded)
    # A Jetson's NVML does not know its only GPU by that spelling.
    if loaded.nvmlDeviceGetHandleByUUID(uuid.encode(), byref(handle)) != 0:
        call("nvmlDeviceGetHandleByIndex_v2", 0, byref(handle), of=loaded)
    loaded.nvmlDeviceGetMemoryInfo(handle, sizes)
    answer.setdefault("memory", []).append(sizes[0])


def take(size: str) -> None:
    open_context(0)
    call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(int(size)))
    answer["taken"] = int(size)


STEPS: dict[str, Callable[..., object]] = {
    "set": lambda value: os.environ.update(CUDA_VISIBLE_DEVICES=value),
    "get": lambda: answer.update(visible=os.environ.get("CUDA_VISIBLE_DEVICES")),
    "load": library,
    "module": lambda: answer.update(module=(PROC / "version").read_text().splitlines()[0]),
    "count": lambda: answer.update(zip(("count", "devices"), count())),
    "mapped": lambda: answer.update(mapped=b"/libcuda.so" in Path("/proc/self/maps").read_bytes()),
    "find": lambda module: answer.update(found=importlib.util.find_spec(module) is not None),
    **{step.__name__: step for step in (prepare, init, peer, information, nvml, memory, take)},
}


def take_steps() -> None:
    for step in sys.argv[1:]:
        name, *value = step.split("=", 1)
        STEPS[name](*value)


if __name__ == "__main__":
    serve(take_steps)
