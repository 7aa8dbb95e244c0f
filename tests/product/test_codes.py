"""Every code of docs/troubleshooting.md can be produced. This file produces those that no other test names."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support.doctor import codes
from support.node import mpi_rank, own_lines, read_line, wait_until
from support.paths import PYTHON, SOURCE, build, need, need_root, wordings

LIST = "CUDA_VISIBLE_DEVICES"
LOCK = {"GPUSHIM_POLICY": "lock"}
FIRST_OF_TWO = mpi_rank(0, 2)
CATALOGUE = wordings()


def codes_in(output):
    """The library's lines do not show their codes, so they are recognised by the catalogue's wording."""
    return {
        code
        for code, cause in re.findall(r'Message \w+\{"([\w-]+)",\s+"(.*)",\n', CATALOGUE)
        for line in own_lines(output)
        if re.match("gpushim: " + ".*".join(map(re.escape, cause.split("{}"))) + "(;|$)", line)
    }


def case(code, env, flags=(), steps=("init",), under=None):
    return pytest.param(code, env, flags, steps, under, id=code)


@pytest.mark.parametrize(
    ("code", "env", "flags", "steps", "under"),
    [
        case("bad-rank", {"LOCAL_RANK": "one"}),
        case("no-rank", {"GPUSHIM_POLICY": "rank"}),
        case("no-rank-leased", {}),
        case("rank-variable-unset", {"GPUSHIM_RANK_VAR": "WORKER"}),
        case("mistyped-variable", {"GPUSHIM_POLICI": "lock"}),
        case("unknown-variable", {**LOCK, "GPUSHIM_COLOUR_SCHEME": "dark"}),
        case("list-too-long", {LIST: ",".join(map(str, range(300)))}),
        case("bad-device-order", {**FIRST_OF_TWO, LIST: "0,1", "CUDA_DEVICE_ORDER": "pci_bus_id"}),
        case("split-needs-size", {"LOCAL_RANK": 0, "GPUSHIM_GPUS": "split"}),
        case("too-few-gpus", {"GPUSHIM_GPUS": 5}),
        case("device-not-in-pool", {"GPUSHIM_DEVICES": 9}),
        case("map-too-short", {**mpi_rank(2, 3), "GPUSHIM_MAP": "0,1"}),
        case("map-outside-pool", {**FIRST_OF_TWO, "GPUSHIM_MAP": "7,1"}),
        case("map-repeats", {**FIRST_OF_TWO, "GPUSHIM_MAP": "0,0,1,2", "GPUSHIM_GPUS": 2}),
        case("map-has-no-order", {**FIRST_OF_TWO, "GPUSHIM_MAP": "1,1", "GPUSHIM_VIEW": "rank"}),
        case("needs-lock", {**FIRST_OF_TWO, "GPUSHIM_SHARE": "0.5"}),
        case(
            "no-cpus-near-gpu",
            {**FIRST_OF_TWO, "GPUSHIM_CPU_BIND": "closest", "GPUSHIM_SIM_CPUS": "0-7"},
            ["--node", "polaris"],
        ),
        case(
            "stray-denied",
            {**mpi_rank(1, 2), "GPUSHIM_VIEW": "rank", "GPUSHIM_STRAY": "deny"},
            steps=["init", "retain:0"],
        ),
        case("overruled", FIRST_OF_TWO, steps=[f"set:{LIST}=3", "init"]),
        case("late-bind", LOCK, steps=["unseen-init", "list"]),
        case("wrong-gpu", {**FIRST_OF_TWO, "GPUSHIM_POLICY": "rank"}, steps=[f"set:{LIST}=3", "unseen-init", "list"]),
        case("ray-worker-reused", {"RAY_RAYLET_PID": 1}, steps=[f"set:{LIST}=1", "init", f"set:{LIST}=2", "init"]),
        case("ray-has-not-chosen", {"RAY_RAYLET_PID": os.getpid()}),
        case("list-changed-too-late", LOCK, steps=["init", f"set:{LIST}=2", "init"]),
        case("allocation-unread", {**LOCK, "SGE_HGR_gpu": "left"}),
        case("one-mig-instance", {"GPUSHIM_GPUS": 2}, ["--gpus", 1, "--mig", "0:2"]),
        case("cannot-identify-gpus", {**LOCK, LIST: 0}, ["--wsl", "--fault", "no-nvml"]),
        case("never-enough-memory", {"GPUSHIM_MIN_FREE": "900G"}),
        case("memory-unknown", {"GPUSHIM_MIN_FREE": "1G"}, ["--fault", "no-nvml"]),
        case("took-busy-gpu", LOCK, ["--gpus", 1, "--busy", "0:1000"]),
        case("unleased", {"GPUSHIM_LOCK_DIR": "/no/where"}),
        case("kept-other-count", {"GPUSHIM_GPUS": 2}, under=["exec", "--lock"]),
        case("kept-outside-devices", {"GPUSHIM_DEVICES": 3}, under=["exec", "--lock"]),
        case("list-leaves-pool", {LIST: 3}, under=["run"]),
    ],
)
def test_line_of_one_process(make_node, code, env, flags, steps, under):
    node = make_node(*flags)
    client = (build.program("client"), *steps)
    if under:
        result = node.gpushim(*under, "--", "env", *(f"{name}={value}" for name, value in env.items()), *client)
    else:
        result = node.run(*client, env=env, preload=True)
    assert codes_in(result.stderr) == {code}, result.stderr


@pytest.mark.parametrize(
    ("expected", "env"),
    [
        ({"no-gpu-free"}, LOCK),
        ({"waiting", "wait-timed-out"}, {"GPUSHIM_WAIT": "0.05"}),
        ({"rank-on-held-gpu"}, FIRST_OF_TWO),
    ],
    ids=str,
)
def test_line_beside_a_holder(make_node, expected, env):
    node = make_node("--gpus", 1)
    node.hold()
    assert codes_in(node.client(env=env).stderr) == expected


@pytest.mark.parametrize(
    ("code", "ranks"),
    [
        ("stray-context", [{**mpi_rank(rank, 2), "GPUSHIM_VIEW": "rank"} for rank in range(2)]),
        # A launch that has divided all the GPUs spawns more ranks.
        ("ranks-collide", [{**FIRST_OF_TWO, "GPUSHIM_GPUS": "split", "OMPI_COMM_WORLD_NODE_RANK": n} for n in (0, 2)]),
    ],
)
def test_line_of_two_ranks(node, code, ranks):
    results = node.launch([(env, ("init", "retain:0", "list")) for env in ranks])
    assert codes_in(results[0].stderr + results[1].stderr) == {code}


@pytest.mark.parametrize(
    ("code", "env", "arguments"),
    [
        ("uneven-nodes", {"SLURM_JOB_ID": 7, "SLURM_GPUS_PER_TASK": 1, "SLURM_TASKS_PER_NODE": "2,1"}, []),
        ("preload-not-forwarded", {}, ["--host", "n1", "--launch-agent", "agent"]),
    ],
)
def test_line_of_a_launcher(node, code, env, arguments):
    """The library knows mpirun by its name and speaks as it loads, so this one need start nothing."""
    mpirun = shutil.copy(need("true"), node.directory / "mpirun")
    assert codes_in(node.run(mpirun, *arguments, env=env, preload=True).stderr) == {code}


def variables_of_ended_lease(node):
    lines = node.gpushim("exec", "--lock", "env").stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith(("GPUSHIM_", "CUDA_")))


def test_lease_that_was_lost(node):
    env = variables_of_ended_lease(node)
    node.hold()
    assert codes_in(node.refusal(env=env)) == {"lease-lost"}


def test_lease_on_another_node(node):
    need_root()
    env = {**variables_of_ended_lease(node), **FIRST_OF_TWO}
    script = f"hostname elsewhere && LD_PRELOAD={build.library} {build.program('client')} init"
    assert codes_in(node.run("unshare", "--uts", "sh", "-c", script, env=env).stderr) == {"lease-on-other-node"}


def test_wait_that_a_signal_ends(make_node):
    node = make_node("--gpus", 1)
    node.hold()
    script = "import ctypes, signal; signal.signal(2, lambda *_: None); ctypes.CDLL('libcuda.so.1').cuInit(0)"
    waiter = node.start(PYTHON, "-c", script, env={"GPUSHIM_WAIT": "forever"}, preload=True)
    assert codes_in(read_line(waiter.stderr)) == {"waiting"}
    waiter.send_signal(signal.SIGINT)
    assert codes_in(read_line(waiter.stderr)) == {"wait-interrupted"}


def test_card_that_fails_after_all_were_checked(make_node):
    """The card without instances makes the waiter check them all, so a later failure is final."""
    node = make_node("--gpus", 2, "--mig", "0:0")
    holder = node.hold()
    waiter = node.start(build.program("client"), "init", env={"GPUSHIM_WAIT": "forever"}, preload=True)
    assert codes_in(read_line(waiter.stderr)) == {"waiting"}
    for device in node.root.glob("dev/nvidia[0-9]"):
        device.unlink()
    holder.communicate()
    assert codes_in(read_line(waiter.stderr)) == {"unusable-gpu"}


def test_move_to_other_cpus_that_the_kernel_refuses(make_node):
    node = make_node("--numa", 1)
    strace = (need("strace"), "-o", "trace", "-e", "inject=sched_setaffinity:error=EPERM")
    result = node.run(*strace, "gpushim", "exec", "--cpu-bind", "closest", "true", env=FIRST_OF_TWO)
    assert codes_in(result.stderr) == {"cpu-bind-failed"}


def test_address_space_that_is_used_up(node):
    script = (
        "import ctypes, resource; init = ctypes.CDLL('libcuda.so.1').cuInit;"
        "resource.setrlimit(resource.RLIMIT_AS, (0, 0)); print(init(0))"
    )
    padding = {f"PADDING_{number}": "x" * 100_000 for number in range(4)}
    result = node.run(PYTHON, "-c", script, env={**padding, **LOCK}, preload=True)
    assert (result.stderr, result.stdout) == ("gpushim: no memory is left; raise 'ulimit -v'\n", "2\n")


def test_cuinit_that_dies(make_node):
    node = make_node("--fault", "hang")
    doctor = node.start(build.command, "doctor", "--timeout", "1m")
    children = Path(f"/proc/{doctor.pid}/task/{doctor.pid}/children")
    wait_until(children.read_text)
    os.kill(int(children.read_text()), signal.SIGKILL)
    assert "init-crashes" in re.findall(r"\[([\w-]+)\]", doctor.communicate()[0])


def test_program_that_cannot_be_read(node, public_build):
    need_root()
    node.use(public_build)
    program = Path(shutil.copy(need("true"), node.directory / "secret"))
    program.chmod(0o711)
    assert codes(node, program, user=60001) == ["program-unreadable"]


def documented_codes(page):
    """Those in the second column of a table, and those with which a paragraph begins."""
    places = re.findall(r"^\|[^|\n]*\|([^|\n]*)\|", page, re.MULTILINE) + re.findall(r"\n\n(`[^:\n]*`):", page)
    return {code for place in places for code in re.findall(r"`([^`]+)`", place)}


def test_every_code_is_documented():
    documented = documented_codes((SOURCE / "docs/troubleshooting.md").read_text())
    assert documented >= set(re.findall(r'Message \w+\{"([\w-]+)"', CATALOGUE))
