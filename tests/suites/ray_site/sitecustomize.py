"""Runs in every Python process of the Ray tests, before Ray is imported."""

import importlib.abc
import importlib.machinery
import os
import sys

STUBS = {
    # Ray asks cloud metadata services even with usage statistics off.
    "ray._private.usage.usage_lib": {"get_cloud_from_metadata_requests": "unknown"},
    "ray._common.usage.usage_lib": {"get_cloud_from_metadata_requests": "unknown"},
    "ray._private.accelerators.tpu": {"_get_tpu_metadata": None},
}
if os.path.exists("/dev/double/libamd_double.so"):
    # AMD's monitor does not run on the double, and Ray asks it only for the number of GPUs.
    GPUS = len(os.listdir("/sys/class/kfd/kfd/topology/nodes")) - 1
    STUBS["ray._private.thirdparty.pyamdsmi"] = {"smi_initialize": None, "smi_get_device_count": GPUS}


class StubbingFinder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in STUBS else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_stub(module):
            execute(module)
            for function, answer in STUBS[name].items():
                assert hasattr(module, function), f"{name} no longer has {function}"
                setattr(module, function, lambda *_, answer=answer, **__: answer)

        spec.loader.exec_module = execute_and_stub
        return spec


sys.meta_path.insert(0, StubbingFinder())
