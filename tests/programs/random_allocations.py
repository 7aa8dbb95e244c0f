"""Makes random calls on two GPUs under --memory, and compares the budgets with what the double has given out.

Usage: random_allocations.py SEED STEPS. It prints how many calls were granted, and how many refused.
"""

import random
import sys
from ctypes import CDLL, byref, c_uint64, c_void_p, create_string_buffer

from cuda_calls import HOST, MIB, OUT_OF_MEMORY, CudaError, call, floats, get, location, open_device, really_used

ALLOWANCE = 512 * MIB
draw = random.Random(int(sys.argv[1]))
nvml = CDLL("libnvidia-ml.so.1")
assert nvml.nvmlInit_v2() == 0


class Gpu:
    def __init__(self, number):
        self.number, self.context, self.handle = number, open_device(number), c_void_p()
        self.stream = get("cuStreamCreate", 1)
        self.at_start = really_used()
        bus_id = create_string_buffer(32)
        call("cuDeviceGetPCIBusId", bus_id, 32, number)
        assert nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, byref(self.handle)) == 0
        self.pools = [get("cuDeviceGetDefaultMemPool", number)]
        self.pools += [get("cuMemPoolCreate", location(number)) for _ in range(40)]
        self.allocations = []  # of (how to free it, its pool, whether it is an array)

    def budget(self):
        """The limit, and what is charged. NVML gives them as other processes see them, with no word to the driver."""
        sizes = (c_uint64 * 3)()
        assert nvml.nvmlDeviceGetMemoryInfo(self.handle, sizes) == 0
        return sizes[0] - ALLOWANCE, sizes[2] - ALLOWANCE

    def used(self):
        call("cuCtxSetCurrent", self.context)
        return really_used() - self.at_start

    def free_to_go(self):
        """With or without gpushim, driver 595 may crash in a wait once a destroyed pool has lost its last block."""
        pools = [pool for _, pool, _ in self.allocations]
        return [at for at, pool in enumerate(pools) if pool is None or pool in self.pools or pools.count(pool) > 1]

    def check(self):
        (limit, charged), used = self.budget(), self.used()
        # Neither a small array's page nor a destroyed pool can be asked about.
        arrays = 2 * MIB * sum(is_array for _, _, is_array in self.allocations)
        orphans = 64 * MIB * sum(pool not in (None, *self.pools) for _, pool, _ in self.allocations)
        # The first small allocations may fit into pages that the context has already.
        most = min(used + arrays + orphans + 4 * MIB, limit)
        assert used - arrays <= charged <= most, (used, charged, arrays, orphans)


def any_context():
    call("cuCtxSetCurrent", draw.choice([0, *(gpu.context for gpu in gpus)]))


def plain(gpu, size):
    address = get("cuMemAlloc_v2", size)
    return lambda: call("cuMemFree_v2", address), None, False


def pitched(gpu, size):
    address = get("cuMemAllocPitch_v2", byref(c_uint64()), 513, size // 1024 + 1, 4)
    return lambda: call("cuMemFree_v2", address), None, False


def array(gpu, size):
    width = draw.choice([1, 100, 1025])
    height = min(size // 4 // max(width, 16) + 1, 1 << 15)
    if draw.random() < 0.5:
        handle = get("cuArray3DCreate_v2", floats(width, height))
        return lambda: call("cuArrayDestroy", handle), None, True
    handle = get("cuMipmappedArrayCreate", floats(width, height), 5)
    return lambda: call("cuMipmappedArrayDestroy", handle), None, True


def in_stream(gpu, size):
    any_context()
    address = get("cuMemAllocAsync", size, gpu.stream)
    return lambda: call("cuMemFreeAsync", address, gpu.stream), gpu.pools[0], False


def in_pool(gpu, size):
    any_context()
    pool = draw.choice(gpu.pools[:3] + gpu.pools[-3:])
    address = get("cuMemAllocFromPoolAsync", size, pool, gpu.stream)

    def free():
        if pool in gpu.pools and draw.random() < 0.7:
            call("cuMemFreeAsync", address, gpu.stream)
        else:
            call("cuMemFree_v2", address)

    return free, pool, False


def on_host(gpu, size):
    address = get("cuMemAllocFromPoolAsync", size, host_pool, gpu.stream)
    return lambda: call("cuMemFreeAsync", address, gpu.stream), None, False


def block(gpu, size):
    any_context()
    size += -size % (2 * MIB)
    handle = get("cuMemCreate", size, location(gpu.number), 0)
    address = get("cuMemAddressReserve", size, 0, 0, 0)
    call("cuMemMap", address, size, 0, handle, 0)
    call("cuMemRelease", handle)
    again = get("cuMemRetainAllocationHandle", address + size // 2) if draw.random() < 0.5 else None

    def free():
        call("cuMemUnmap", address, size)
        gpu.check()
        if again:
            call("cuMemRelease", again)

    return free, None, False


def allocate(gpu):
    way = draw.choice([plain, plain, pitched, array, in_stream, in_pool, in_pool, on_host, block])
    size = draw.choice([draw.randint(1, MIB), MIB + 1, draw.randint(MIB, 8 * MIB), draw.randint(MIB, 500 * MIB)])
    try:
        gpu.allocations.append(way(gpu, size))
        outcomes.append(True)
    except CudaError as error:
        limit, charged = gpu.budget()
        assert error.args[0] == OUT_OF_MEMORY and way != on_host, error
        assert charged + size * (2 if way == array else 1) + 32 * MIB > limit, "it was refused with room to spare"
        outcomes.append(False)


def free(gpu):
    if positions := gpu.free_to_go():
        position = draw.choice(positions)
        gpu.allocations[position][0]()
        del gpu.allocations[position]


def wait(gpu):
    draw.choice([lambda: call("cuCtxSynchronize"), lambda: call("cuStreamSynchronize", gpu.stream)])()


def change_pool(gpu):
    pool = draw.choice(gpu.pools[1:3])
    choice = draw.randrange(3)
    if choice == 0:
        call("cuMemPoolSetAttribute", pool, 4, byref(c_uint64(draw.choice([0, 100 * MIB, 1 << 60]))))
    elif choice == 1:
        call("cuMemPoolTrimTo", pool, 0)
    elif len(gpu.pools) > 6:
        wait(gpu)
        call("cuMemPoolDestroy", pool)
        gpu.pools.remove(pool)


gpus = [Gpu(0), Gpu(1)]
host_pool = get("cuMemPoolCreate", location(0, HOST))
outcomes = []
for _ in range(int(sys.argv[2])):
    chosen = draw.choice(gpus)
    call("cuCtxSetCurrent", chosen.context)
    draw.choices([allocate, free, wait, change_pool], [10, 7, 2, 1])[0](chosen)
    for one in gpus:
        one.check()
for one in gpus:
    call("cuCtxSetCurrent", one.context)
    while one.free_to_go():
        free(one)
    call("cuCtxSynchronize")
    for kept in one.pools:
        call("cuMemPoolTrimTo", kept, 0)
    one.check()
    assert one.allocations or (one.used(), one.budget()[1]) == (0, 0)
print(outcomes.count(True), outcomes.count(False))
