"""Two ranks on one GPU are reported when that is seen, once for the node."""

import re

import pytest
from support.node import client_command, mpi_rank, own_lines, wait_until
from support.paths import PYTHON, build, compile_program, need

INVALID_DEVICE, NOT_PERMITTED = 101, 800
RANK = {"GPUSHIM_VIEW": "rank"}


def mpirun(node, *arguments, flags=()):
    return node.gpushim("exec", *flags, "--", need("mpirun.openmpi"), "--oversubscribe", *arguments)


def lines_of_ranks(node, size, steps, env, **options):
    """Runs the ranks one after another. `steps` gives each one's."""
    results = node.launch(
        [({**mpi_rank(rank, size), **env}, ("init", *steps(rank))) for rank in range(size)], **options
    )
    return [line for result in results for line in result.lines]


def test_ranks_that_need_no_gpu(node):
    job = ("-n", 4, build.program("client"), "init", "list", ":", "-n", 4, "true")
    crowded = mpirun(node, *job)
    (line,) = own_lines(crowded.stderr)
    assert sorted(node.seen(crowded)) == [[0], [0], [1], [1]] and "are both on GPU" in line and "-,-" in line
    mapped = mpirun(node, *job, flags=("--map", "0,1,2,3,-,-,-,-"))
    assert (sorted(node.seen(mapped)), mapped.stderr) == ([[0], [1], [2], [3]], "")


def test_dash_hides_every_gpu_in_silence(node):
    for command in (("exec", "--map", "-,0", "printenv", "CUDA_VISIBLE_DEVICES"), ("explain", "--map", "-,0")):
        result = node.gpushim(*command, env=mpi_rank(0, 2))
        assert (result.returncode, result.stderr) == (0, "")
    result = node.client(env={**mpi_rank(0, 2), "GPUSHIM_MAP": "-,0"})
    assert (result.gpus, result.stderr) == ([], "")


def test_no_alarm_when_the_ranks_that_use_cuda_have_a_gpu_each(node):
    assert [result.stderr for result in node.launch([(mpi_rank(rank, 8), ()) for rank in (1, 3, 5, 7)])] == [""] * 4


def test_without_a_lease_directory_crowding_is_predicted(node):
    (line,) = lines_of_ranks(node, 5, lambda rank: ["list"], {"GPUSHIM_LOCK_DIR": "/no/where"})
    assert "5 ranks" in line


def start_by_hand(node, rank, device, env=RANK):
    """A rank that has opened a context on that device, and goes on running."""
    steps = ("init", f"retain:{device}", "hold")
    process = node.start(build.program("client"), *steps, env={"LOCAL_RANK": rank, **env}, preload=True)
    process.gpus = node.next_gpus(process)
    return process


def lines_at_end(processes):
    return [line for process in processes for line in own_lines(process.communicate()[1])]


def test_ranks_that_are_numbered_by_hand_never_meet_an_earlier_launch(node):
    def launch(*devices_by_rank):
        return len(lines_at_end([start_by_hand(node, rank, device) for rank, device in devices_by_rank]))

    assert launch((0, 0), (1, 0)) == 1
    assert launch((2, 0), (3, 3)) == 0, "ranks 0 and 1 have ended"
    assert launch((0, 0), (1, 0)) == 1
    assert launch((2, 2), (0, 0), (1, 0)) == 1, "that the earlier launch was told does not count"
    straggler = start_by_hand(node, 3, 3)
    assert [launch((0, 0), (1, 0)), launch((2, 0)), launch((0, 0), (1, 0))] == [1, 0, 1]
    assert lines_at_end([straggler]) == []


@pytest.mark.parametrize("env", [RANK, {**RANK, "GPUSHIM_STRAY": "allow"}], ids=["warn", "allow"])
def test_use_is_recorded_where_the_context_opens(node, env):
    holders = [node.hold("--devices", gpu) for gpu in (0, 3)]
    ranks = [start_by_hand(node, rank, 2 + rank, {**env, "GPUSHIM_MAP": "0,1,2,3"}) for rank in range(2)]
    wait_until(lambda: node.held() == [0, 2, 3])
    assert node.gpushim("run", "printenv", "CUDA_VISIBLE_DEVICES").stdout == "1\n"
    (line,) = lines_at_end(ranks)
    assert "runs on GPU 3, which is already held" in line and f"pid {holders[1].pid}" in line


@pytest.mark.parametrize(("env", "device"), [({}, 0), (RANK, 1)], ids=["only", "rank"])
def test_lease_whose_file_was_deleted_is_noticed(node, env, device):
    node.hold("--devices", 1)
    for file in node.leases.iterdir():
        file.unlink()
    (line,) = lines_at_end([start_by_hand(node, 1, device, env)])
    assert "GPU 1, which is already held by a job whose lease file was deleted" in line


def test_a_fellow_ranks_deleted_file_is_no_stranger(node):
    shared = {"GPUSHIM_MAP": "0,0"}
    first = start_by_hand(node, 0, 0, shared)
    for file in node.leases.iterdir():
        file.unlink()
    assert lines_at_end([start_by_hand(node, 1, 0, shared), first]) == []


@pytest.mark.parametrize(
    ("program", "route", "how"),
    [
        ("client", "handle", "retain"),
        ("client", "default", "create"),
        ("client", "proc1", "create"),
        ("client", "proc2-through-itself", "retain"),
        ("client_linked", "linked", "retain"),
    ],
)
def test_stray_context_by_every_route(node, program, route, how):
    def lines(steps, env):
        return lines_of_ranks(node, 4, lambda rank: [f"route:{route}", *steps(rank)], env, program=program)

    assert lines(lambda rank: [f"{how}:{rank}"], RANK) == []
    (line,) = lines(lambda rank: [f"{how}:0", f"{how}:{rank}"], RANK)
    assert "ranks 0 and 1" in line and "GPU 0, which is not rank 1's own" in line and "--stray deny" in line
    assert lines(lambda rank: [f"{how}:0"], {**RANK, "GPUSHIM_STRAY": "allow"}) == []

    denied = node.client(
        f"route:{route}", "init", f"{how}:0", env={**mpi_rank(2, 4), **RANK, "GPUSHIM_STRAY": "deny"}, program=program
    )
    assert denied.report["result"] == NOT_PERMITTED and "its own is device 2" in denied.lines[0]


def test_context_that_passes_no_hook_is_found(node):
    (at_exit,) = lines_of_ranks(node, 2, lambda rank: ["unseen-retain:0"], RANK)
    assert "both have a context on GPU 0" in at_exit


@pytest.mark.parametrize(
    "ending",
    [
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN]); os.kill(os.getpid(), signal.SIGRTMIN);"
        "signal.sigwait([signal.SIGRTMIN])",
        "ctypes.CDLL(None).pthread_exit(None)",
    ],
    ids=["waits for SIGRTMIN", "ends its main thread"],
)
def test_watching_contexts_starts_no_thread_in_the_host(node, ending):
    start = "import ctypes, os, signal; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    script = f"{start}; print(len(os.listdir('/proc/self/task')), flush=True); {ending}"
    result = node.run(PYTHON, "-c", script, env={**mpi_rank(1, 2), **RANK}, preload=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")


def test_verbose_adds_a_backtrace(node):
    result = node.client("init", "retain:0", env={**mpi_rank(1, 2), **RANK, "GPUSHIM_LOG": "info"})
    assert "which is not its own, here:" in result.stderr and f"{build.program('client')}(" in result.stderr


def test_view_first_with_a_program_that_selects_by_rank(node):
    (line,) = lines_of_ranks(node, 4, lambda rank: [f"retain:{rank}"], {"GPUSHIM_VIEW": "first"})
    assert "--view rank" in line


def test_spawned_ranks_get_gpus_of_their_own_or_a_line(node):
    spawner = compile_program(need("mpicc.openmpi"), "mpi_spawner.c", node.directory / "spawner")
    for ranks, gpus, lines in ((1, [0, 1], 0), (2, [0, 1, 2, 3], 0), (3, [0, 0, 1, 1, 2, 3], 1)):
        result = mpirun(node, "-n", ranks, spawner, client_command(), flags=("--policy", "rank"))
        assert (sorted(gpu for (gpu,) in node.seen(result)), len(own_lines(result.stderr))) == (gpus, lines)
    divided = mpirun(node, "-n", 2, spawner, client_command(), flags=("--lock", "--gpus", 4))
    (line,) = own_lines(divided.stderr)
    assert "although there are enough GPUs" in line and "gpushim run" in line


def test_rank_that_asks_for_a_device_beyond_its_view_is_told_once(node):
    results = node.launch([(mpi_rank(rank, 4), ("init", f"retain:{rank}")) for rank in range(4)])
    assert [result.report["result"] for result in results] == [0] + [INVALID_DEVICE] * 3
    (line,) = [line for result in results for line in result.lines]
    assert "has no device 1" in line and "--view rank" in line


@pytest.mark.parametrize("env", [{}, {"GPUSHIM_MAP": "cyclic"}], ids=["crowded", "meant to share"])
def test_a_pile_up_is_named_where_it_is(node, env):
    steps = ("init", "retain:0", "hold")
    ranks = [
        node.start(build.program("client"), *steps, env=mpi_rank(n, 8) | RANK | env, preload=True) for n in range(8)
    ]
    assert [node.next_gpus(rank) for rank in ranks] == [[0]] * 8
    (line,) = lines_at_end(ranks)
    assert re.search(r"ranks 0-[3-7] on .* all have a context on GPU 0", line) and "--view only" in line


@pytest.mark.parametrize(("program", "route"), [("client", "handle"), ("client", "proc2"), ("client_linked", "linked")])
@pytest.mark.parametrize("how", ["retain", "create"])
def test_a_context_that_was_closed_again_is_no_collision(node, program, route, how):
    def steps(rank, closing):
        probes = [step for device in range(4) for step in (f"{how}:{device}", *closing)]
        return [f"route:{route}", *probes, f"retain:{rank}"]

    assert lines_of_ranks(node, 4, lambda rank: steps(rank, ["close"]), RANK, program=program) == []
    assert len(lines_of_ranks(node, 4, lambda rank: steps(rank, []), RANK, program=program)) == 1
