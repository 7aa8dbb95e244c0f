"""The driver's calls on memory, for the programs beside this. They are fetched by name, as JAX fetches them."""

from ctypes import CDLL, CFUNCTYPE, Structure, byref, c_char_p, c_int, c_uint64, c_void_p

MIB = 1 << 20
OUT_OF_MEMORY = 2
DEVICE, HOST = 1, 3
cuda = CDLL("libcuda.so.1")


class CudaError(Exception):
    pass


class Shape(Structure):
    _fields_ = [(name, c_uint64) for name in "whd"] + [(name, c_int) for name in ("format", "channels", "flags")]


def floats(width, height, depth=0):
    return byref(Shape(width, height, depth, 0x20, 1, 0))


def call(name, *arguments):
    """Numbers are passed with 64 bits, which does for narrower parameters too."""
    result = getattr(cuda, name)(*(c_uint64(value) if isinstance(value, int) else value for value in arguments))
    if result != 0:
        raise CudaError(result, name)


def get(name, *arguments):
    """What the call puts into its first parameter."""
    value = c_uint64()
    call(name, byref(value), *arguments)
    return value.value


def location(device, kind=DEVICE):
    """The properties of a pool or a block, which start alike."""
    return (c_int * 32)(1, 0, kind, device)


def really_used():
    """On the current context's device. The C library's own dlsym leads past gpushim."""
    dlsym = CFUNCTYPE(c_void_p, c_void_p, c_char_p)(("dlsym", CDLL("libc.so.6")))
    free, total = c_uint64(), c_uint64()
    ask = CFUNCTYPE(c_int, c_void_p, c_void_p)(dlsym(cuda._handle, b"cuMemGetInfo_v2"))
    assert ask(byref(free), byref(total)) == 0
    return total.value - free.value


def free_mib():
    return get("cuMemGetInfo_v2", byref(c_uint64())) // MIB


def open_device(device):
    call("cuInit", 0)
    context = get("cuDevicePrimaryCtxRetain", device)
    call("cuCtxSetCurrent", context)
    return context
