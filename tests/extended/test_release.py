"""The tarballs and wheels of scripts/release, on glibc 2.17 and on aarch64."""

import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from support.doctor import finding
from support.guest import assert_lookups_unchanged
from support.installed import (
    assert_main_job_runs,
    assert_python_modules_work,
    assert_readmes_jobs_run_on_real_driver,
    pip_install,
)
from support.node import mpi_rank
from support.paths import SOURCE, build, compile_program, cuda_include, need, tool

ARCHITECTURES = ["x86_64", "aarch64"]
ROUTES = ["handle", "default", "proc1", "proc2", "proc1-through-itself", "proc2-through-itself", "linked"]


@pytest.fixture(scope="module")
def release():
    tool("cross")
    with tempfile.TemporaryDirectory(prefix="gpushim-test.") as name:
        subprocess.run(["env", f"BUILD={build.root}", SOURCE / "scripts/release", name], check=True)
        for architecture in ARCHITECTURES:
            (tarball,) = Path(name).glob(f"*-linux-{architecture}.tar.gz")
            with tarfile.open(tarball) as archive:
                archive.extractall(name)
            Path(name, tarball.name.removesuffix(".tar.gz")).rename(Path(name, architecture))
        yield Path(name)


def sysroot(architecture):
    return tool(f"cross/{architecture}-conda-linux-gnu/sysroot")


def cross_compile(architecture, source, output, *flags):
    compiler = tool(f"cross/bin/{architecture}-conda-linux-gnu-gcc")
    return compile_program(compiler, source, output, "-w", f"-I{cuda_include()}", *flags, "-ldl", "-lpthread")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_needs_only_glibc_2_17(release, architecture):
    tree = release / architecture
    binaries = [path for path in tree.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\177ELF")]
    assert len(binaries) >= 5
    for binary in binaries:
        listing = subprocess.check_output(["readelf", "-dV", binary], text=True)
        assert not re.search("RPATH|RUNPATH", listing), binary
        assert all(
            re.match(r"lib(c|m|dl|pthread|rt)\.so|ld-linux", name) for name in re.findall(r"NEEDED.*\[(.*)\]", listing)
        )
        assert all(int(minor) <= 17 for minor in re.findall(r"GLIBC_2\.(\d+)", listing)), binary
    assert {"libelf", "libstdc++6", "LGPL-3"} <= {path.name for path in (tree / "share/doc/gpushim/licenses").iterdir()}


def test_main_job_under_the_real_2_17_loader(node, release):
    old = sysroot("x86_64") / "lib64"
    tree = release / "x86_64"
    # `ld.so PROGRAM` would run a PIE's constructors twice in 2.17, so a copy names that loader as its own.
    (node.directory / "ld-2.17.so").symlink_to(old / "ld-2.17.so")
    usual = b"/lib64/ld-linux-x86-64.so.2"
    commands = Path(shutil.copy(tree / "lib/gpushim/commands", node.directory))
    commands.write_bytes(commands.read_bytes().replace(usual, b"./ld-2.17.so".ljust(len(usual), b"\0"), 1))
    libraries = f"{old}:{tree}/lib/gpushim/sim"
    loaded = node.run(commands, env={"LD_LIBRARY_PATH": libraries, "LD_TRACE_LOADED_OBJECTS": 1}).stdout
    assert "ld-2.17.so" in loaded and f"{old}/libc.so.6" in loaded

    job = ("mpirun.openmpi", "--oversubscribe", "-np", 3, "-x", f"LD_LIBRARY_PATH={libraries}", commands, "probe")
    assert node.seen(node.run(*job, "--json")) == [[0, 1, 2, 3]] * 3
    env = {"LD_PRELOAD": tree / "lib/libgpushim.so", "GPUSHIM_DEVICES": "1-3"}
    assert sorted(node.seen(node.run(*job, "--json", env=env))) == [[1], [2], [3]]
    for policy in ("auto", "lock"):
        alone = {**env, "LD_LIBRARY_PATH": libraries, "GPUSHIM_POLICY": policy}
        assert node.seen(node.run(commands, "probe", "--json", env=alone)) == [[1]]


def test_tarball_in_a_path_with_a_space(node, release):
    assert_main_job_runs(node, shutil.copytree(release / "x86_64", node.directory / "my tools", symlinks=True))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_wheels_tag_is_true(release, architecture):
    (wheel,) = release.glob(f"gpushim-*-manylinux2014_{architecture}.whl")
    report = subprocess.check_output([tool("auditwheel/bin/auditwheel"), "show", wheel], text=True)
    assert f'consistent with the following platform tag: "manylinux_2_17_{architecture}"' in " ".join(report.split())


def test_wheel_as_built(node, make_double, release):
    (wheel,) = release.glob("gpushim-*-py3-none-manylinux2014_x86_64.whl")
    prefix = pip_install(node, wheel)
    assert_readmes_jobs_run_on_real_driver(make_double, prefix)
    assert_main_job_runs(node, prefix)
    assert_python_modules_work(node, prefix / "bin/python")


@pytest.fixture
def qemu(node, release):
    """Preloads into the guest alone: qemu itself is an x86-64 program."""
    runner = node.directory / "qemu"
    libraries = f"{release}/aarch64/lib/gpushim/sim:{node.directory}"
    command = (
        f'{need("qemu-aarch64")} -L {sysroot("aarch64")} -E "LD_PRELOAD=$GUEST_PRELOAD" -E LD_LIBRARY_PATH={libraries}'
    )
    runner.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    runner.chmod(0o755)
    return runner, release / "aarch64/lib/libgpushim.so"


def test_routes_on_aarch64(node, release, qemu):
    runner, library = qemu
    driver = release / "aarch64/lib/gpushim/sim/libcuda.so.1"
    fetching = cross_compile("aarch64", "client.c", node.directory / "fetching")
    linked = cross_compile("aarch64", "client.c", node.directory / "linked", "-DLINKED", driver)
    for route in ROUTES:
        command = (
            runner,
            linked if route == "linked" else fetching,
            "set:CUDA_VISIBLE_DEVICES=0",
            f"route:{route}",
            "race",
            "list",
        )
        assert node.seen(node.run(*command, env=mpi_rank(2, 4))) == [[0]]
        result = node.run(*command, env={**mpi_rank(2, 4), "GUEST_PRELOAD": library})
        assert (node.seen(result), result.stderr) == ([[2]], ""), route
    node.hold()
    assert node.seen(node.run(runner, fetching, "init", "list", env={"GUEST_PRELOAD": library})) == [[1]]
    assert "Simulated A100" in node.run(runner, release / "aarch64/lib/gpushim/commands", "status").stdout


def test_guest_on_aarch64(node, qemu):
    runner, library = qemu
    here = node.directory
    cross_compile("aarch64", "plugin.c", here / "libplugin2.so", "-shared", "-fPIC", "-DLAYER=2")
    plugin = cross_compile(
        "aarch64",
        "plugin.c",
        here / "libplugin1.so",
        "-shared",
        "-fPIC",
        "-DLAYER=1",
        "-Wl,--no-as-needed",
        f"-L{here}",
        "-lplugin2",
    )
    program = cross_compile("aarch64", "lookups.c", here / "lookups")
    assert_lookups_unchanged(
        node, program, library, mpi_rank(1, 4), runner=(runner,), plugin=plugin, variable="GUEST_PRELOAD"
    )


def test_doctor_names_a_program_for_another_architecture(node):
    program = compile_program(
        tool("cross/bin/aarch64-conda-linux-gnu-gcc"), "show_environment.c", node.directory / "program"
    )
    assert "64-bit Arm" in finding(node, "program-foreign", program)["saw"]
    emulate = (
        need("qemu-aarch64"),
        "-L",
        tool("cross/aarch64-conda-linux-gnu/sysroot"),
        "-E",
        f"LD_PRELOAD={build.library}",
    )
    assert node.run(*emulate, program, "CUDA_VISIBLE_DEVICES", env=mpi_rank(2, 4)).stdout == "unset\n"
