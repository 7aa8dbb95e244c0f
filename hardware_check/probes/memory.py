"""What --memory must leave alone, and what it must count. Usage: memory.py capture | memory.py blocks SIZE..."""

from __future__ import annotations

import sys
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from driver_api import call, fetch, open_context, store
from protocol import answer, serve

BLOCKS = 64
MARK = 7


def free_bytes() -> int:
    free = c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
    return free.value


def capture() -> None:
    """In each mode, a graph allocates, marks that memory, and copies the mark out. `marks` is what has arrived."""
    stream, address = c_void_p(), c_uint64()
    call("cuStreamCreate", byref(stream), 1)
    graphs = []
    for mode in range(3):
        graph, ready, result = c_void_p(), c_void_p(), store(0)
        call("cuStreamBeginCapture_v2", stream, mode)
        call("cuMemAllocAsync", byref(address), c_size_t(64 << 20), stream)
        free_bytes()
        call("cuMemsetD32Async", address, c_uint(MARK), c_size_t(1), stream)
        call("cuMemcpyDtoDAsync_v2", result, address, c_size_t(4), stream)
        call("cuMemFreeAsync", address, stream)
        call("cuStreamEndCapture", stream, byref(graph))
        call("cuGraphInstantiateWithFlags", byref(ready), graph, c_uint64(0))
        graphs.append((ready, result))
    answer["captured"] = len(graphs)
    if sys.argv[2:] == ["launch"]:
        for ready, _ in graphs:
            call("cuGraphLaunch", ready, stream)
        answer["marks"] = [fetch(result) for _, result in graphs]


def blocks() -> None:
    """By how many MiB the free memory falls for BLOCKS allocations of each size."""
    for size in sys.argv[2:]:
        before, addresses = free_bytes(), [c_uint64() for _ in range(BLOCKS)]
        for address in addresses:
            call("cuMemAlloc_v2", byref(address), c_size_t(int(size)))
        answer.setdefault("taken", []).append((before - free_bytes()) >> 20)
        for address in addresses:
            call("cuMemFree_v2", address)


def work() -> None:
    open_context(0)
    {"capture": capture, "blocks": blocks}[sys.argv[1]]()


if __name__ == "__main__":
    serve(work)
