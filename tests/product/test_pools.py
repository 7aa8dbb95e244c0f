"""Workers with no rank: --unranked spread, the lines that name it, and jobs inside a job's lease."""

import json
from collections import Counter

import pytest
from support.leasing import ALICE, BOB, assert_says, go_on, job, script, try_lease, waiter, with_other_users
from support.node import client_command, json_lines, own_lines, read_line, wait_until
from support.paths import PYTHON, build

SPREAD = {"GPUSHIM_UNRANKED": "spread"}
# Its workers open a context on the device that the third argument gives, and stay until all have.
POOL = """
import ctypes, json, multiprocessing, sys
def open_context(device):
    cuda, uuid, count = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(16), ctypes.c_int()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device) == 0
    cuda.cuDeviceGetUuid_v2(uuid, device), cuda.cuDeviceGetCount(ctypes.byref(count))
    sys.stdout.write(json.dumps({"uuids": [uuid.raw.hex()], "count": count.value}) + "\\n")
    sys.stdout.flush()
def work(number, barrier):
    try:
        open_context(eval(sys.argv[3]))
    finally:
        barrier.wait()
if __name__ == "__main__":
    if "parent" in sys.argv:
        open_context(0)
    context = multiprocessing.get_context(sys.argv[1])
    barrier = context.Barrier(int(sys.argv[2]))
    workers = [context.Process(target=work, args=(number, barrier)) for number in range(barrier.parties)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
"""


def run_pool(node, before, method, workers, device="0", *more, **options):
    (node.directory / "pool.py").write_text(POOL)
    result = node.run(*before, PYTHON, "pool.py", method, workers, device, *more, **options)
    result.used = Counter(gpu for (gpu,) in node.seen(result))
    result.lines = own_lines(result.stderr)
    return result


def start_worker(node, env=SPREAD, **options):
    return node.start(node.build.program("client"), "init", "list", "hold", preload=True, env=env, **options)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("command", ["run", "exec --lock"])
def test_a_pool_on_one_gpu_of_its_lease_is_told_of_spread(node, method, command):
    result = run_pool(node, ("gpushim", *command.split(), "--gpus", 2, "--"), method, 4)
    (line,) = result.lines
    assert result.used == {0: 4} and "none uses GPU 1" in line and "--unranked spread" in line
    assert_says(line, "workers-share-gpu")


@pytest.mark.parametrize(
    ("flags", "arguments"), [((), (2, "number")), ((), (1, "0", "parent")), (("--unranked", "lease"), (2,))], ids=str
)
def test_no_line_where_the_program_or_the_user_has_chosen(node, flags, arguments):
    assert run_pool(node, ("gpushim", "run", "--gpus", 2, *flags, "--"), "spawn", *arguments).lines == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_spread_divides_a_lease_evenly(node, method):
    assert node.hold().gpus == [0]
    result = run_pool(node, ("gpushim", "run", "--gpus", 2, "--unranked", "spread", "--"), method, 8)
    assert (result.used, result.lines) == ({1: 4, 2: 4}, [])
    assert {report["count"] for report in json_lines(result.stdout)} == {1}


@pytest.mark.parametrize("before", [("gpushim", "run", "--gpus", 2, "--"), ("gpushim", "exec", "--devices", "0,1")])
def test_workers_spread_although_their_parent_has_started_cuda(node, before):
    assert run_pool(node, before, "spawn", 3, "0", "parent", env=SPREAD).used == {0: 2, 1: 2}


@pytest.mark.parametrize("wait", [0, "forever"])
def test_spread_is_never_refused_and_never_waits_for_siblings(make_node, wait):
    node = make_node("--gpus", 2)
    result = run_pool(node, (), "fork", 8, env={**SPREAD, "GPUSHIM_WAIT": wait}, preload=True)
    assert (result.used, result.lines) == ({0: 4, 1: 4}, [])


def test_spread_keeps_to_a_hold_and_to_an_allocation(node):
    held = ("sh", "-c", 'gpushim acquire --devices 1,3 --gpus 2 >/dev/null; gpushim exec -- "$@"; true', "sh")
    assert run_pool(node, held, "fork", 4, env=SPREAD).used == {1: 2, 3: 2}
    allocation = {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "0,2"}
    assert run_pool(node, (), "fork", 4, env=SPREAD | allocation, preload=True).used == {0: 2, 2: 2}


def test_a_worker_that_ends_is_replaced_on_its_gpu(node):
    worker = f"{client_command('init', 'list', 'hold')} <&3"
    text = f"{worker} & read -r line <&4; {client_command()}; {client_command()}"
    outer = script(node, f"mkfifo go; gpushim run --gpus 2 --unranked spread -- sh -c '{text}' 4<>go")
    assert node.next_gpus(outer) == [0]
    (node.directory / "go").write_text("\n")
    assert [node.next_gpus(outer), node.next_gpus(outer)] == [[1], [1]]


def test_spread_joins_no_other_user_and_all_its_waiters_start_on_one_gpu(make_node, public_build):
    node = with_other_users(make_node("--gpus", 1), public_build)
    colleague = node.hold(user=BOB)
    assert "no GPU is free" in node.refusal(env=SPREAD, user=ALICE)
    workers = [start_worker(node, {**SPREAD, "GPUSHIM_WAIT": "forever"}, user=ALICE) for _ in range(3)]
    wait_until(lambda: len(node.status()["queue"]) == 3)
    go_on(colleague)
    assert [node.next_gpus(worker) for worker in workers] == [[0]] * 3


def test_a_sites_spread_leaves_a_lease_of_several_gpus_whole(node):
    (node.directory / "site.conf").write_text("unranked = spread")
    env = {"GPUSHIM_CONFIG": node.directory / "site.conf"}
    assert node.seen(node.gpushim("run", "--gpus", 2, *client_command().split(), env=env)) == [[0, 1]]


def test_jobs_inside_a_lease_take_its_gpus_in_turn(node):
    assert node.hold().gpus == [0]
    one = job(node, "--gpus 1").replace("exec", "run")
    outer = script(node, f"gpushim run --gpus 2 -- bash -c '{one} & {one} & {one} & wait'")
    assert sorted(node.next_gpus(outer) for _ in range(2)) == [[1], [2]]
    assert "waiting for 1 GPU" in read_line(outer.stderr)
    assert try_lease(node) == "3"
    go_on(outer)
    assert node.next_gpus(outer) in ([1], [2])


def test_a_job_inside_a_lease_does_not_queue_behind_strangers(make_node):
    node = make_node("--gpus", 2)
    outer = script(node, f"gpushim run --gpus 2 -- sh -c 'echo; read -r line; gpushim run --gpus 1 {client_command()}'")
    read_line(outer.stdout)
    waiter(node)
    go_on(outer)
    assert node.next_gpus(outer) == [0]


@pytest.mark.parametrize(
    ("inner", "gpus"),
    [
        ("run", [[0]]),
        ("run --gpus all", [[0, 1, 2]]),
        ("run --gpus 3", [[0, 1, 2]]),
        ("run --gpus 1 --devices 2", [[2]]),
        ("run --gpus 2 -- gpushim run --gpus 1 --devices 1", [[1]]),
    ],
)
def test_counts_inside_a_lease(node, inner, gpus):
    result = node.gpushim("run", "--gpus", 3, "--", "gpushim", *inner.split(), "--", *client_command().split())
    assert (node.seen(result), result.stderr) == (gpus, "")


def test_a_part_of_a_shared_lease_takes_nothing_from_others(node):
    inner = ("gpushim", "run", "--gpus", 1, build.program("client"), "init", "list", "hold")
    process = node.start(build.command, "run", "--gpus", 2, "--share", 0.5, "--", *inner)
    assert node.numbers(json.loads(read_line(process.stdout))) == [0]
    assert try_lease(node, "--share", 0.5, "--devices", 0) == "0"
    assert try_lease(node, "--share", 0.6, "--devices", 0) is None
