"""Ranks in podman containers of their own complete a collective, with the options that the manual gives.

Everything runs in a sandbox, so the "host" whose network and processes they share is the sandbox.
"""

import re
import shlex
from pathlib import Path

import pytest
from support.node import json_lines
from support.paths import SOURCE, TOOLS, build, compile_program, need, tool
from support.podman import import_image, private_store
from support.sandbox import sandboxed

MANUAL = (SOURCE / "docs/containers.md").read_text()


def manuals_options(launcher):
    row = re.search(rf"^\| {launcher} \|(.*)", MANUAL, re.MULTILINE)[1]
    return " ".join(re.findall(r"--option=[^ `]+", row))


@pytest.fixture
def job(node):
    """Runs `LAUNCHER gpushim container ... -- PROGRAM`. The image is empty, and borrows this machine's programs."""
    need("podman")
    node.env.update(private_store(node.directory), TMPDIR=node.directory / "tmp")
    (node.directory / "tmp").mkdir()
    root = node.directory / "empty"
    root.mkdir()
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(Path("/", name).readlink())
    borrowed = ("/usr", "/etc/alternatives", "/etc/ld.so.cache", TOOLS, SOURCE, build.root, node.directory / "bin")
    (node.directory / "bin").mkdir()
    mounts = " ".join(f"--option=--volume={path}:{path}:ro" for path in borrowed)
    make_image = shlex.join(import_image(root, "ENV GLOO_SOCKET_IFNAME=lo"))

    def run(launcher, options, program):
        container = f"gpushim container --run {mounts} {options} podman empty -- {program}"
        return node.run(*sandboxed("sh", "-ec", f"{make_image}; {launcher} {container}"), timeout=180)

    return run


def test_torchrun(node, job):
    launcher = f"{tool('python/bin/torchrun')} --master-addr 127.0.0.1 --nproc-per-node 2 --no-python --"
    program = f"{tool('python/bin/python')} {SOURCE}/tests/suites/all_reduce.py {build.program('client')} init list"
    control = job(f"{launcher} env -u RANK", manuals_options("torchrun"), program)
    assert "RANK expected, but not set" in control.stderr
    # torchrun's workers see the whole pool, so only its order shows that gpushim has placed them.
    result = job(f"GPUSHIM_MAP=1,0 {launcher}", manuals_options("torchrun"), program)
    assert (node.seen(result), result.stdout.count("sum 3\n")) == ([[1, 0, 2, 3]] * 2, 2)


@pytest.mark.parametrize(
    ("name", "flavour", "flags"), [("Open MPI", "openmpi", "--oversubscribe"), ("MPICH", "mpich", "-pmi-port")]
)
def test_mpirun(node, job, name, flavour, flags):
    program = compile_program(need(f"mpicc.{flavour}"), "mpi_client.c", node.directory / "bin/sim")
    launcher = f"mpirun.{flavour} {flags} -np 2"
    assert job(launcher, "", program).returncode != 0
    result = job(launcher, manuals_options(name), program)
    # Rank 0 has gathered both lines. Ranks that had not found each other would each call themselves 0.
    assert node.seen(result) == [[0], [1]]
    assert [report["rank"] for report in json_lines(result.stdout)] == [0, 1]
