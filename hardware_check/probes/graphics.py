"""Usage: graphics.py egl|vulkan. Answers with the `uuids` of the API's devices, and for EGL with its `default` one."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import uuid
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint32, c_void_p
from typing import Any

from protocol import Unavailable, answer, serve

MOST = 64
EGL_DEVICE, EGL_DEVICE_UUID = 0x322C, 0x335C
VK_APPLICATION, VK_INSTANCE, VK_PROPERTIES, VK_IDS = 0, 1, 1000059001, 1000071004
VK_VERSION_1_1 = 1 << 22 | 1 << 12


def loader(name: str, driver: str) -> ctypes.CDLL:
    try:
        ctypes.CDLL(driver)
        return ctypes.CDLL(name)
    except OSError as error:
        raise Unavailable(str(error)) from None


def spelled(raw: bytes) -> str:
    return f"GPU-{uuid.UUID(bytes=raw)}"


def egl() -> None:
    os.environ.pop("DISPLAY", None)
    get = loader("libEGL.so.1", "libEGL_nvidia.so.0").eglGetProcAddress
    get.argtypes, get.restype = [c_char_p], c_void_p

    def call(name: str, *arguments: Any, result: Any = c_uint32) -> Any:
        return ctypes.CFUNCTYPE(result)(get(name.encode()))(*arguments)

    def uuid_of(device: int | None) -> str | None:
        raw = ctypes.create_string_buffer(16)
        has_one = call("eglQueryDeviceBinaryEXT", c_void_p(device), EGL_DEVICE_UUID, 16, raw, byref(c_int()))
        return spelled(raw.raw) if has_one else None

    devices, count, default = (c_void_p * MOST)(), c_int(), c_ssize_t()
    call("eglQueryDevicesEXT", MOST, devices, byref(count))
    answer["uuids"] = [uuid_of(device) for device in devices[: count.value]]
    display = c_void_p(call("eglGetDisplay", None, result=c_void_p))
    if call("eglInitialize", display, None, None) and call(
        "eglQueryDisplayAttribEXT", display, EGL_DEVICE, byref(default)
    ):
        answer["default"] = uuid_of(default.value)


def vulkan() -> None:
    library = loader("libvulkan.so.1", "libGLX_nvidia.so.0")
    application = ctypes.create_string_buffer(struct.pack("IPPIPII", VK_APPLICATION, 0, 0, 0, 0, 0, VK_VERSION_1_1))
    info = struct.pack("IPIPIPIP", VK_INSTANCE, 0, 0, ctypes.addressof(application), 0, 0, 0, 0)
    instance, devices, count = c_void_p(), (c_void_p * MOST)(), c_uint32(MOST)
    answer["uuids"] = []
    if library.vkCreateInstance(info, None, byref(instance)) or library.vkEnumeratePhysicalDevices(
        instance, byref(count), devices
    ):
        return
    for device in devices[: count.value]:
        ids = ctypes.create_string_buffer(struct.pack("IP", VK_IDS, 0), 64)
        properties = ctypes.create_string_buffer(struct.pack("IP", VK_PROPERTIES, ctypes.addressof(ids)), 840)
        library.vkGetPhysicalDeviceProperties2(c_void_p(device), properties)
        answer["uuids"].append(spelled(ids.raw[16:32]))


serve({"egl": egl, "vulkan": vulkan}[sys.argv[1]])
