"""Runs the case that its first argument names, and prints what a program could see of it."""

import os
import sys
import threading
from ctypes import byref, c_int, c_uint64

from cuda_calls import MIB, CudaError, call, floats, free_mib, get, location, open_device


def result_of(action):
    try:
        action()
    except CudaError as error:
        return error.args[0]
    return 0


def capture(stream, mode, action):
    """The results of the action and of the capture, and the graph."""
    graph = c_uint64()
    call("cuStreamBeginCapture_v2", stream, mode)
    return result_of(action), result_of(lambda: call("cuStreamEndCapture", stream, byref(graph))), graph.value


def in_thread(action):
    results = []
    thread = threading.Thread(target=lambda: results.append(call("cuCtxSetCurrent", context) or result_of(action)))
    thread.start()
    thread.join()
    if results[0] != 0:
        raise CudaError(results[0])


def captures():
    """Each hooked call during a capture of each mode, in the capturing thread and in another."""
    stream, other = get("cuStreamCreate", 1), get("cuStreamCreate", 1)
    pool = get("cuMemPoolCreate", location(0))
    # A pool that keeps something is asked about its size at every turn.
    call("cuMemPoolSetAttribute", pool, 4, byref(c_uint64(1 << 60)))
    call("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", MIB, pool, other), other)
    event = get("cuEventCreate", 0)

    def map_block():
        handle, address = get("cuMemCreate", 2 * MIB, location(0), 0), get("cuMemAddressReserve", 2 * MIB, 0, 0, 0)
        call("cuMemMap", address, 2 * MIB, 0, handle, 0)
        call("cuMemRelease", get("cuMemRetainAllocationHandle", address))
        call("cuMemRelease", handle)
        call("cuMemUnmap", address, 2 * MIB)

    actions = {
        "async": lambda: call("cuMemFreeAsync", get("cuMemAllocAsync", MIB, stream), stream),
        "from-pool": lambda: call("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", MIB, pool, stream), stream),
        "other-stream": lambda: call("cuMemFreeAsync", get("cuMemAllocAsync", MIB, other), other),
        "info": free_mib,
        "total": lambda: get("cuDeviceTotalMem_v2", 0),
        "small": lambda: get("cuMemAlloc_v2", 100),
        "large": lambda: get("cuMemAlloc_v2", 3 * MIB),
        "free": lambda: call("cuMemFree_v2", earlier),
        "managed": lambda: get("cuMemAllocManaged", 3 * MIB, 1),
        "pitch": lambda: get("cuMemAllocPitch_v2", byref(c_uint64()), 1000, 2000, 4),
        "array": lambda: get("cuArray3DCreate_v2", floats(100, 100)),
        "destroy-array": lambda: call("cuArrayDestroy", earlier_array),
        "mipmaps": lambda: get("cuMipmappedArrayCreate", floats(100, 100), 3),
        "block": map_block,
        "pool": lambda: call("cuMemPoolDestroy", get("cuMemPoolCreate", location(0))),
        "default-pool": lambda: get("cuDeviceGetDefaultMemPool", 0),
        "trim": lambda: call("cuMemPoolTrimTo", pool, 1 << 30),
        "trim-graphs": lambda: call("cuDeviceGraphMemTrim", 0),
        "wait": lambda: call("cuStreamSynchronize", other),
        "event": lambda: call("cuEventSynchronize", event),
    }
    for mode in range(3):
        for name, action in actions.items():
            for where, run in (("here", action), ("beside", lambda action=action: in_thread(action))):
                earlier, earlier_array = get("cuMemAlloc_v2", 3 * MIB), get("cuArray3DCreate_v2", floats(9, 9))
                results = capture(stream, mode, run)[:2]
                threads_mode = c_int(0)
                call("cuThreadExchangeStreamCaptureMode", byref(threads_mode))
                print(mode, name, where, *results, threads_mode.value)


def graph():
    stream = get("cuStreamCreate", 1)

    def use(mib):
        return lambda: call("cuMemFreeAsync", get("cuMemAllocAsync", mib * MIB, stream), stream)

    for _ in range(4):
        call("cuGraphDestroy", capture(stream, 0, lambda: get("cuMemAllocAsync", 2048 * MIB, stream))[2])
    print(free_mib())
    ready = get("cuGraphInstantiateWithFlags", capture(stream, 0, use(2048))[2], 0)
    call("cuGraphLaunch", ready, stream)
    call("cuStreamSynchronize", stream)
    print(free_mib())
    call("cuGraphExecDestroy", ready)
    print(result_of(lambda: get("cuMemAlloc_v2", 3072 * MIB)), *capture(stream, 0, use(5000))[:2])


def fork():
    size = 1024 * MIB
    mapped, unmapped = (get("cuMemCreate", size, location(0), 0) for _ in range(2))
    address, plain = get("cuMemAddressReserve", size, 0, 0, 0), get("cuMemAlloc_v2", size)
    call("cuMemMap", address, size, 0, mapped, 0)
    call("cuMemRelease", mapped)
    if os.fork() == 0:
        calls = (("cuMemRelease", unmapped), ("cuMemUnmap", address, size), ("cuMemFree_v2", plain))
        calls += (("cuMemCreate", byref(c_uint64()), size, location(0), 0),)
        print(*(result_of(lambda one=one: call(*one)) for one in calls), flush=True)
        os._exit(0)
    os.wait()
    print(free_mib())


def destroyed_pool():
    stream, pool = get("cuStreamCreate", 1), get("cuMemPoolCreate", location(0))
    addresses = [get("cuMemAllocFromPoolAsync", mib * MIB, pool, stream) for mib in (1024, 2048)]
    call("cuMemPoolDestroy", pool)
    call("cuMemFreeAsync", addresses[1], stream)
    print(result_of(lambda: get("cuMemAlloc_v2", 2048 * MIB)))
    call("cuStreamSynchronize", stream)
    print(result_of(lambda: get("cuMemAlloc_v2", 2048 * MIB)), result_of(lambda: get("cuMemAlloc_v2", 1024 * MIB)))
    call("cuMemFree_v2", addresses[0])
    print(result_of(lambda: get("cuMemAlloc_v2", 1024 * MIB)))


def fill(size):
    """With allocations of one size, until one fails."""
    count = 0
    while result_of(lambda: get("cuMemAlloc_v2", int(size))) == 0:
        count += 1
    print(count)


context = open_device(0)
{case.__name__: case for case in (captures, graph, fork, destroyed_pool, fill)}[sys.argv[1]](*sys.argv[2:])
