"""What must work from any installation, with nothing of the checkout in reach."""

import subprocess

from support.docs import readme_command
from support.double import RENDERING_GPUS
from support.node import client_command
from support.paths import PYTHON, SYSTEM_PATH, compile_program, need, tool

MODULES = """
import ctypes, os, gpu_lock, gpushim
assert gpushim.library_path().exists() and "libgpushim" in gpushim.ray_runtime_env()["env_vars"]["LD_PRELOAD"]
assert gpu_lock.obtain_lock_id() == 0
with gpushim.lease(share=0.5, devices="2") as first:
    assert os.environ["CUDA_VISIBLE_DEVICES"] == first.visible_devices == "2"
    ctypes.CDLL("libcuda.so.1").cuInit(0)
assert "CUDA_VISIBLE_DEVICES" not in os.environ and gpu_lock.owner_of_lock(2) == ""
with gpushim.lease() as second:
    assert second.uuids == first.uuids
    try:
        gpushim.lease().__enter__()
    except gpushim.BusyError as error:
        print(error)
"""
BIND = "import os, gpushim; print(gpushim.bind().uuids[0], os.environ['CUDA_VISIBLE_DEVICES'])"


def outside_checkout(prefix):
    return {"PATH": f"{prefix}/bin:{SYSTEM_PATH}", "LD_LIBRARY_PATH": None, "GPUSHIM_SIM_ROOT": None}


def assert_main_job_runs(node, prefix):
    job = ("gpushim", "simulate", "--", "gpushim", "exec", "--", "mpirun.openmpi", "--oversubscribe", "-np", 4)
    result = node.run(*job, "gpushim", "probe", "--json", env=outside_checkout(prefix))
    assert sorted(node.seen(result)) == [[0], [1], [2], [3]], result.stderr
    assert result.stdout.count(f'"driver":"{prefix}/lib') == 4


def assert_readmes_jobs_run_on_real_driver(make_double, prefix):
    """The programs are small ones under the README's names. The double's log is the witness."""
    node = make_double(RENDERING_GPUS, "535")
    compile_program(need("cc"), "render.c", node.directory / "render", f"-I{tool('graphics/usr/include')}")
    programs = {
        "sim": f"exec {client_command('init', 'contexts')}",
        "mpirun": f'exec {need("mpirun.openmpi")} --oversubscribe "$@"',
        "python": "case $1 in train.py) exec ./sim ;; *) exec ./render egl egl=0 ;; esac",
    }
    for name, text in programs.items():
        (node.directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (node.directory / name).chmod(0o755)
    env = {"PATH": f"{node.directory}:{prefix}/bin:{SYSTEM_PATH}", "LD_LIBRARY_PATH": None}

    def run(command):
        (node.root / "contexts").write_text("")
        result = node.run("sh", "-c", command, env=env)
        assert (result.returncode, result.stderr) == (0, ""), command
        return result.stdout

    assert run("gpushim library").startswith(f"{prefix}/")
    run(readme_command("An MPI code").replace("-np 4", "-np 3"))
    assert sorted(node.contexts().values()) == [[0], [1], [2]]
    node.hold("--devices", "0-1", "--gpus", 2)
    for command in (readme_command("A shared box"), f"gpushim logs -f $({readme_command('A sweep')})"):
        assert "gpushim:" not in run(command)
        assert list(node.contexts().values()) == [[2]]
    run(readme_command("Rendering"))
    assert list(node.rendering().values()) == [[2]]


def assert_python_modules_work(node, python, env=None):
    env = {"PATH": SYSTEM_PATH, **(env or {})}
    result = node.run(python, "-c", MODULES, env=env)
    assert result.returncode == 0 and "no GPU is free" in result.stdout, result.stderr
    bound = node.run(python, "-c", BIND, env={**env, "GPUSHIM_DEVICES": 3})
    assert bound.stdout == f"{node.uuids[3]} 3\n", bound.stderr


def pip_install(node, requirement):
    prefix = node.directory / "venv"
    subprocess.run([PYTHON, "-m", "venv", prefix], check=True)
    subprocess.run([prefix / "bin/pip", "install", "-q", requirement], check=True, cwd=node.directory)
    return prefix
