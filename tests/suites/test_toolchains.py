"""The library as other compilers build it, and in programs that other toolchains build."""

import shutil
import subprocess

import pytest
from support.guest import assert_lookups_unchanged
from support.node import mpi_rank
from support.paths import PROGRAMS, PYTHON, SOURCE, build, cached, compile_program, cuda_include, need, need_root

HEADERS = ("GPUSHIM_CUDA_INCLUDE", "GPUSHIM_NVML_INCLUDE")
STEPS = ("set:CUDA_VISIBLE_DEVICES=0", "route:proc2-through-itself", "race", "list")


@pytest.mark.parametrize(("compiler", "kind"), [("gcc", "Debug"), ("clang", "Debug"), ("clang", "Release")])
def test_library_from_each_compiler_and_optimisation(node, compiler, kind):
    folder = node.directory / "build"
    compilers = (
        f"-DCMAKE_C_COMPILER={need(compiler)}",
        f"-DCMAKE_CXX_COMPILER={'g++' if compiler == 'gcc' else 'clang++'}",
    )
    options = (
        *compilers,
        f"-DCMAKE_BUILD_TYPE={kind}",
        "-DGPUSHIM_WERROR=ON",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
        *(f"-D{name}={cached(name)}" for name in HEADERS),
    )
    subprocess.run(["cmake", "-S", SOURCE, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "library"], check=True)
    library = folder / "lib/libgpushim.so"
    program = compile_program(compiler, "lookups.c", node.directory / "lookups", "-O0" if kind == "Debug" else "-O2")
    assert_lookups_unchanged(node, program, library, mpi_rank(1, 4))
    assert node.client(*STEPS, env={**mpi_rank(2, 4), "LD_PRELOAD": library}).gpus == [2]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitized_programs(node, compiler, sanitizer):
    flags = (f"-fsanitize={sanitizer}", "-w", f"-I{cuda_include()}")
    lookups = compile_program(need(compiler), "lookups.c", node.directory / "lookups", *flags)
    client = compile_program(compiler, "client.c", node.directory / "client", *flags)
    first = ""
    if (compiler, sanitizer) == ("gcc", "address"):
        first = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # These releases of the sanitizers cannot cope with the address randomisation of recent kernels.
    runner = ("setarch", "-R")
    assert_lookups_unchanged(node, lookups, build.library, mpi_rank(1, 4), first, runner)
    for env, gpus in ((mpi_rank(2, 4), [2]), ({"GPUSHIM_POLICY": "lock"}, [0])):
        result = node.run(*runner, "gpushim", "exec", client, *STEPS, env={**env, "LD_PRELOAD": first})
        assert (result.returncode, node.seen(result), result.stderr) == (0, [gpus], "")


@pytest.mark.parametrize("prefix", ["", "gpushim exec --", "gpushim run --", "env LD_PRELOAD={library}"])
@pytest.mark.parametrize("between", ["", "./script"])
def test_shared_address_sanitizer_behind_a_launcher_or_a_script(node, prefix, between):
    compile_program("gcc", "client.c", node.directory / "asan", "-fsanitize=address", "-w", f"-I{cuda_include()}")
    (node.directory / "script").write_text('#!/bin/sh\nexport ASAN_OPTIONS=detect_leaks=0\nexec "$@"\n')
    (node.directory / "script").chmod(0o755)
    job = f"{prefix.format(library=build.library)} mpirun.openmpi --oversubscribe -np 2 {between} ./asan init list"
    result = node.run("setarch", "-R", *job.split())
    assert (sorted(node.seen(result)), result.stderr) == ([[0], [1]] if prefix else [[0, 1, 2, 3]] * 2, "")


def test_shared_address_sanitizer_under_the_bare_preload(node):
    program = node.directory / "asan"
    compile_program("gcc", "client.c", program, "-fsanitize=address", "-w", f"-I{cuda_include()}")
    command = ("setarch", "-R", program, "init", "list")
    assert "does not come first" in node.run(*command, env={"LD_PRELOAD": build.program("libplugin2.so")}).stderr
    result = node.run(*command, env=mpi_rank(2, 4), preload=True)
    assert (node.seen(result), result.stderr) == ([[2]], "")


def test_go_program(node):
    program = node.directory / "program"
    built = node.run(need("go"), "build", "-o", program, PROGRAMS / "show_environment.go", timeout=300)
    assert built.returncode == 0, built.stderr
    env = {"CUDA_VISIBLE_DEVICES": "2,3"}
    assert node.run(program, env=env, preload=True).stdout == node.run(program, env=env).stdout == "2,3 <nil> 2,3\n"
    assert node.run(program, env={**env, **mpi_rank(1, 2)}, preload=True).stdout == "3 <nil> 3\n"


def test_children_of_a_go_program(make_node):
    node = make_node("--gpus", "8")
    parent = node.directory / "parent"
    built = node.run(need("go"), "build", "-o", parent, PROGRAMS / "cuda_parent.go", timeout=300)
    assert built.returncode == 0, built.stderr
    client = (build.program("client"), "init", "list")

    def child_sees(*command, **env):
        result = node.run(parent, *command, env=env, preload=True, timeout=20)
        assert result.stderr == ""
        return node.seen(result)

    for listed in ("0,1,2,3,4,5,6,7", None):
        assert child_sees(*client, **mpi_rank(3, 4), CUDA_VISIBLE_DEVICES=listed, GPUSHIM_DEVICES="4-7") == [[7]]
    node.hold("--devices", 3)
    lease = {"GPUSHIM_POLICY": "lock", "GPUSHIM_WAIT": "forever", "CUDA_VISIBLE_DEVICES": "3,2"}
    through_python = (PYTHON, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    for between in ((), (parent,), ("gpushim", "exec"), through_python):
        assert child_sees(*between, *client, **lease) == [[2]]


@pytest.mark.parametrize("env", [mpi_rank(1, 2), {"GPUSHIM_POLICY": "lock"}], ids=["rank", "lease"])
def test_c_api_under_thread_sanitizer(node, env):
    subprocess.run(["cmake", "--build", build.root, "--target", "gpushim_tsan"], check=True)
    library = build.program("libgpushim_tsan.so")
    flags = ("-fsanitize=thread", f"-I{SOURCE}/include", "-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}")
    program = compile_program("gcc", "api_race.c", node.directory / "program", *flags)
    result = node.run("setarch", "-R", program, env=env)
    assert (result.returncode, result.stdout, result.stderr) == (0, "0\n", "")


def test_setuid_program_is_bound_by_exec_and_ignored_by_the_library(node, public_build):
    need_root()
    node.use(public_build)
    program = shutil.copy(build.program("show_environment"), node.directory)
    subprocess.run(["chmod", "u+s", program], check=True)
    options = {"env": mpi_rank(2, 4), "user": 60001}
    assert node.run(program, "CUDA_VISIBLE_DEVICES", preload=True, **options).stdout == "unset\n"
    assert node.gpushim("exec", program, "CUDA_VISIBLE_DEVICES", **options).stdout == "2\n"

    # As when an admin lists the library in /etc/ld.so.preload.
    linked = ("-Wl,--no-as-needed", public_build.library, f"-Wl,-rpath,{public_build.library.parent}")
    compile_program("gcc", "show_environment.c", program, *linked)
    assert node.run(program, "CUDA_VISIBLE_DEVICES", **options).stdout == "2\n"
    subprocess.run(["chmod", "u+s", program], check=True)
    assert node.run(program, "CUDA_VISIBLE_DEVICES", **options).stdout == "unset\n"


def test_octave(make_node):
    node = make_node("--gpus", "2")
    script = "printf('%d %d %d\\n', obtain_gpu_lock_id(), obtain_gpu_lock_id(), obtain_gpu_lock_id());"
    script += "system('gpushim status --json'); printf('%d\\n', getpid());"
    ids, status, pid = node.run(need("octave-cli"), "-q", "-p", SOURCE / "matlab", "--eval", script).stdout.splitlines()
    assert ids == "0 1 -1" and status.count(f'"pid":{pid},') == 2


def test_gnu_parallel_slots(node):
    all_started = "touch {}; until [ $(ls {//} | wc -l) = 4 ]; do sleep 0.02; done"
    command = (
        need("parallel"),
        "--will-cite",
        "-j4",
        f"mkdir -p {{//}}; {all_started}; {build.program('client')} init list",
        ":::",
    )
    assert node.seen(node.run(*command, *(f"plain/{job}" for job in range(4)))) == [[0, 1, 2, 3]] * 4
    result = node.run(*command, *(f"preloaded/{job}" for job in range(4)), preload=True)
    assert (sorted(node.seen(result)), result.stderr) == ([[0], [1], [2], [3]], "")
