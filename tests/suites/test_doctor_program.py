"""doctor PROGRAM on real binaries, with each verdict checked against what happens when they run."""

import random
import shutil
import subprocess

import pytest
from support.doctor import codes, finding, report
from support.node import mpi_rank
from support.paths import PROGRAMS, SOURCE, TOOLS, build, compile_program, need, need_root, tool

RANK_2 = mpi_rank(2, 4)
USER = 60001


def described(node, program, **options):
    return report(node, program, **options)["program"]


def nvcc(output, *flags):
    compiler = shutil.which("nvcc") or tool("nvcc/bin/nvcc")
    subprocess.run([compiler, SOURCE / "tests/hardware/runtime_kernel.cu", "-o", output, *flags], check=True)
    version = subprocess.check_output([compiler, "--version"], text=True)
    return version.split("release ")[1].split(",")[0]


def test_programs_from_nvcc(node):
    version = nvcc(node.directory / "static")
    subprocess.run(["strip", node.directory / "static"], check=True)
    static = described(node, "./static")
    assert (static["cuda"], static["runtime_version"], static["preload_works"]) == ("static-runtime", version, True)
    libraries = tool("cudart13/targets/x86_64-linux/lib")
    nvcc(node.directory / "shared", "-cudart", "shared", f"-L{libraries}", "-Xlinker", f"-rpath,{libraries}")
    shared = described(node, "./shared")
    assert (shared["cuda"], shared["runtime_version"]) == ("shared-runtime", "13.2")


@pytest.mark.parametrize(("runtime", "too_old"), [("12", False), ("13", True)])
def test_driver_too_old_for_the_runtime(make_node, runtime, too_old):
    node = make_node("--cuda-version", "12090")
    archive = tool(f"cudart{runtime}/targets/x86_64-linux/lib/libcudart_static.a")
    program = compile_program("gcc", "runtime_client.c", node.directory / "program", archive, "-s")
    assert described(node, program)["runtime_version"] == f"{runtime}.x"
    assert codes(node, program) == (["driver-too-old"] if too_old else [])
    assert (node.run(program).stdout == "cudaGetDeviceCount: 35\n") == too_old


def test_routes(node):
    assert described(node, build.program("client_linked"))["cuda"] == "driver-api"
    assert described(node, build.program("client"))["cuda"] == "run-time"
    assert described(node, "true")["cuda"] == "none"


def test_script_is_followed_to_its_interpreter_and_its_packages(make_node):
    node = make_node("--cuda-version", "11080")
    script = node.directory / "train.py"
    script.write_text("#!/usr/bin/env -S python -u\nopen('ran', 'w')\n")
    env = {"PATH": f"{tool('python/bin')}:{node.env['PATH']}"}
    assert described(node, script, env=env)["executable"] == f"{TOOLS}/python/bin/python"
    assert codes(node, script, env=env) == ["driver-too-old"]
    assert not (node.directory / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "mark", "code"),
    [
        ([], [], None),
        (["-static"], [], "program-static"),
        (["-static-pie"], [], "program-static"),
        ([], ["chmod", "u+s"], "program-setuid"),
        ([], ["setcap", "cap_net_raw+ep"], "program-capabilities"),
        (["-fsanitize=address"], [], None),
    ],
)
def test_verdict_on_the_preload_is_what_happens(node, public_build, flags, mark, code):
    need_root()
    node.use(public_build)
    program = compile_program("gcc", "show_environment.c", node.directory / "program", *flags)
    if mark:
        subprocess.run([need(mark[0]), mark[1], program], check=True)
    options = {"env": RANK_2, "user": USER}
    took_effect = (
        node.run(
            "setarch", "-R", "env", f"LD_PRELOAD={public_build.library}", program, "CUDA_VISIBLE_DEVICES", **options
        ).stdout
        == "2\n"
    )
    assert described(node, program, user=USER)["preload_works"] == took_effect == (code is None)
    if code:
        remedy = finding(node, code, program, user=USER)["fix"]
        assert node.run("setarch", "-R", "sh", "-c", f"{remedy} CUDA_VISIBLE_DEVICES", **options).stdout == "2\n"


def test_musl(node):
    program = compile_program(need("musl-gcc"), "show_environment.c", node.directory / "program")
    assert codes(node, program) == ["program-musl"]
    assert "narrows a rank's CUDA_VISIBLE_DEVICES" in finding(node, "program-musl", program)["why"]
    for env, preloaded, wrapped in ((RANK_2, "2", "2"), ({"GPUSHIM_POLICY": "lock"}, "unset", "0")):
        assert node.run(program, "CUDA_VISIBLE_DEVICES", env=env, preload=True).stdout == f"{preloaded}\n"
        result = node.gpushim("exec", program, "CUDA_VISIBLE_DEVICES", "LD_PRELOAD", env=env)
        assert result.stdout == f"{wrapped}\nunset\n"


def library(directory, name, *flags):
    directory.mkdir(exist_ok=True)
    command = ["gcc", "-shared", "-xc", "/dev/null", "-xnone", f"-Wl,-soname,{name}", "-Wl,--no-as-needed", *flags]
    subprocess.run([*command, "-o", directory / "new"], check=True)
    return (directory / "new").rename(directory / name)


@pytest.mark.parametrize(("tags", "loads"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)])
def test_rpath_reaches_a_librarys_needs_and_runpath_does_not(node, tags, loads):
    inner = library(node.directory / "lib", "libinner.so")
    outer = library(node.directory / "lib", "libouter.so", inner)
    flags = ("-Wl,--no-as-needed", outer, f"-Wl,{tags},-rpath,$ORIGIN/lib")
    program = compile_program("gcc", "show_environment.c", node.directory / "program", *flags)
    (node.root / "link").symlink_to(program)
    assert (node.run(node.root / "link").returncode == 0) == loads
    assert codes(node, node.root / "link") == ([] if loads else ["library-missing"])


def test_cycle_and_hostile_name(node):
    here = node.directory
    second = library(
        here, "libsecond.so", library(here, "libfirst.so"), library(here, "lib\033[2J.so"), "-Wl,-rpath,$ORIGIN"
    )
    first = library(here, "libfirst.so", second, "-Wl,-rpath,$ORIGIN")
    program = compile_program(
        "gcc", "show_environment.c", here / "program", "-Wl,--no-as-needed", first, "-Wl,-rpath,$ORIGIN"
    )
    assert codes(node, program) == []
    (here / "lib\033[2J.so").unlink()
    assert "will not find lib\\x1b[2J.so" in node.gpushim("doctor", program).stdout


def test_files_that_are_no_programs(node):
    here = node.directory
    whole = build.program("client").read_bytes()
    files = {
        "cut-header": whole[:20],
        "cut-body": whole[:3000],
        "windows": b"MZ" + bytes(500),
        "loop": b"#!./loop\n",
        "crlf": b"#!/bin/sh\r\n",
    }
    for name, content in files.items():
        (here / name).write_bytes(content)
    subprocess.run(["mkfifo", here / "fifo"], check=True)
    expected = {
        "cut-header": "program-damaged",
        "cut-body": "program-damaged",
        "crlf": "program-not-found",
        "absent": "program-not-found",
    }
    for name in (*files, "fifo", "absent", "root"):
        assert codes(node, f"./{name}") == [expected.get(name, "not-a-program")], name
    assert codes(node, PROGRAMS / "client.c") == codes(node, build.library) == ["not-a-program"]


def test_huge_file(node):
    huge = shutil.copy(build.program("client"), node.directory / "huge")
    subprocess.run(["truncate", "-s", "200G", huge], check=True)
    assert described(node, huge)["cuda"] == "run-time"


def test_mutated_headers_never_crash_it(node):
    whole = build.program("client_linked").read_bytes()
    for seed in range(300):
        draw, damaged = random.Random(seed), bytearray(whole)
        for _ in range(draw.randrange(1, 30)):
            damaged[draw.randrange(4, draw.choice((64, 800, len(whole))))] = draw.choice((0, 255, draw.randrange(256)))
        (node.directory / "damaged").write_bytes(damaged)
        assert node.gpushim("doctor", "./damaged").returncode in (0, 1), seed
