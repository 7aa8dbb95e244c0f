"""The job that runs Ray on AMD's GPUs. Its arguments are modules that its first task imports. It writes report.json."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import ray
import ray.train.torch

MODULES = sys.argv[1:]
HERE = Path.cwd()


def look(modules):
    for module in modules:
        # This PyTorch finds no GPU, so importing vLLM ends in a RuntimeError. vLLM's check of the lists comes
        # first, and the ValueError of a failed check is not suppressed.
        with contextlib.suppress(RuntimeError):
            importlib.import_module(module)
    given = [int(gpu) for gpu in ray.get_gpu_ids()]
    report = json.loads(subprocess.check_output([HERE / "sim"]))
    return {**report, "given": given, "cudas_list": os.environ.get("CUDA_VISIBLE_DEVICES")}


def train():
    report = {**look(()), "device": str(ray.train.torch.get_device())}
    (HERE / f"worker{ray.train.get_context().get_world_rank()}.json").write_text(json.dumps(report))


ray.init(include_dashboard=False)
# The second task runs in the worker that the first has left.
tasks = [ray.get(ray.remote(num_gpus=1, max_calls=0)(look).remote(modules)) for modules in (MODULES, ())]
ray.train.torch.TorchTrainer(
    train,
    scaling_config=ray.train.ScalingConfig(num_workers=2, use_gpu=True),
    torch_config=ray.train.torch.TorchConfig(backend="gloo"),
    run_config=ray.train.RunConfig(storage_path=str(HERE / "storage")),
).fit()
workers = [json.loads(path.read_text()) for path in HERE.glob("worker*.json")]
(HERE / "report.json").write_text(
    json.dumps({"gpus": ray.cluster_resources()["GPU"], "tasks": tasks, "workers": workers})
)
