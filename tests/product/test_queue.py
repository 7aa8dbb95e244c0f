"""A long queue stays cheap, users take turns in it, and nobody who has left it blocks the others."""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import struct
import time

import pytest
from support.leasing import ALICE, BOB, CAROL, inotify_instances, queue, try_lease, waiter, with_other_users
from support.node import read_line, wait_until
from support.paths import PYTHON, build, need


@pytest.fixture
def node(make_node):
    return make_node("--gpus", "1")


def next_to_start(node, waiters):
    """Takes it out of `waiters`."""
    (stream,) = select.select([process.stdout for process in waiters], [], [], 60)[0]
    (process,) = [process for process in waiters if process.stdout is stream]
    waiters.remove(process)
    process.gpus = node.next_gpus(process)
    return process


def turn_marks(node):
    """For each user whose first ticket says that it is due a GPU, whether it also says that it is overdue."""
    first_byte, not_yet, marks = 2**32, 2**60, {}
    for path in sorted(node.leases.glob("gpushim.queue.*"), reverse=True):
        with contextlib.suppress(FileNotFoundError), path.open() as ticket:
            query = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, first_byte, not_yet, 0)
            kind, _, _, length, _ = struct.unpack("hhqqi4x", fcntl.fcntl(ticket, fcntl.F_OFD_GETLK, query))
            marks[os.fstat(ticket.fileno()).st_uid] = None if kind == fcntl.F_UNLCK else length == 2
    return {user: overdue for user, overdue in marks.items() if overdue is not None}


def finish(process):
    process.communicate("\n")


def test_sweep_runs_in_order_and_leaves_no_queue_behind(node):
    holder = node.hold()
    sweep = [waiter(node, command=("sh", "-c", f"echo {number} >>order")) for number in range(60)]
    finish(holder)
    assert [process.wait() for process in sweep] == [0] * 60
    assert (node.directory / "order").read_text().split() == [str(number) for number in range(60)]
    assert [file.name.split(".")[2] for file in node.leases.iterdir()] == ["job"]


def test_gpus_freed_together_go_out_in_order_and_the_next_two_waiters_show_their_tickets(make_node):
    node = make_node("--gpus", "5")
    holder = node.hold("--gpus", 5)
    sweep = [waiter(node) for _ in range(8)]
    tickets = sorted(ticket.name for ticket in node.leases.glob("gpushim.line.*/*[0-9a-f]"))
    finish(holder)
    assert [node.next_gpus(process) for process in sweep[:5]] == [[0], [1], [2], [3], [4]]
    wait_until(lambda: sorted(ticket.name for ticket in node.leases.glob("gpushim.queue.*")) == tickets[5:7])


def test_waiter_moves_up_without_listing_its_line(make_node):
    node = make_node("--gpus", "6")
    holder = node.hold("--gpus", 6)
    for _ in range(5):
        waiter(node)
    strace = (need("strace"), "-y", "-o", "trace", "-e", "trace=getdents64")
    last = node.start(*strace, "gpushim", "exec", "--lock", "--wait", "true")
    assert "waiting for" in read_line(last.stderr)
    finish(holder)
    assert last.wait() == 0
    listings = (node.directory / "trace").read_text()
    assert f"<{node.leases}>" in listings and f"<{node.leases}/gpushim.line." not in listings


def test_only_the_first_of_a_sweep_holds_an_inotify_instance_and_its_job_inherits_none(node):
    holder = node.hold()
    sweep = [waiter(node) for _ in range(20)]
    for _ in range(2):
        wait_until(lambda: inotify_instances(sweep[0].pid))
        assert [inotify_instances(process.pid) for process in sweep[1:]] == [0] * (len(sweep) - 1)
        finish(holder)
        holder = next_to_start(node, sweep)
        assert inotify_instances(holder.pid) == 0


def test_program_that_waited_in_cuinit_keeps_no_inotify_instance(node):
    holder = node.hold()
    program = node.start(build.program("client"), "init", "list", "hold", env={"GPUSHIM_WAIT": 60}, preload=True)
    wait_until(lambda: inotify_instances(program.pid))
    finish(holder)
    assert (node.next_gpus(program), inotify_instances(program.pid)) == ([0], 0)


def test_waiter_is_served_when_the_user_has_no_inotify_instance_left(node):
    without = ("unshare", "-Ur", "sh", "-c", 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"', "sh")
    if node.run(*without, "true").returncode != 0:
        pytest.skip("user namespaces are not allowed here")
    holder = node.hold()
    process = node.start(*without, "gpushim", "exec", "--lock", "--wait", "echo", "served")
    assert "waiting for" in read_line(process.stderr)
    time.sleep(0.2)  # a waiter asks for an instance only after some 50 ms
    finish(holder)
    assert read_line(process.stdout) == "served\n"


@pytest.mark.parametrize("dead", [[0], [1], [0, 1, 2], [1, 3], [4]], ids=str)
def test_killed_waiters_block_nobody(node, dead):
    holder = node.hold()
    sweep = [waiter(node) for _ in range(5)]
    for number in dead:
        sweep[number].kill()
        sweep[number].wait()
    alive = [process for process in sweep if process.returncode is None] + [waiter(node)]
    assert queue(node) == [process.pid for process in alive]
    for expected in list(alive):
        finish(holder)
        holder = next_to_start(node, alive)
        assert holder is expected
    finish(holder)
    assert try_lease(node) == "0" and len(node.lease_files()) == 1


def test_stopped_waiters_block_nobody_and_come_back_in_order(node):
    holder = node.hold()
    sweep = [waiter(node) for _ in range(6)]
    stopped = sweep[:4]
    for process in stopped:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    for ticket in sorted(node.leases.glob("gpushim.line.*/*[0-9a-f]"))[: len(stopped)]:
        os.utime(ticket, (0, time.time() - 60))  # saves waiting for their heartbeats to be missed
    finish(holder)
    holder = next_to_start(node, sweep)
    assert holder not in stopped
    for process in stopped:
        process.send_signal(signal.SIGCONT)
    wait_until(lambda: not any(entry["stopped"] for entry in node.status()["queue"]))
    served = []
    while sweep:
        finish(holder)
        served.append(holder := next_to_start(node, sweep))
    assert [process for process in served if process in stopped] == stopped


@pytest.mark.parametrize("stopped", [False, True])
def test_ticket_from_the_future_blocks_nobody(node, stopped):
    """The clock has been set back by a day since its waiter arrived."""
    tomorrow = time.time_ns() + 86400 * 10**9
    path = node.leases / f"gpushim.queue.1.{tomorrow:016x}.{1:016x}"
    with path.open("w+") as ticket:
        fcntl.lockf(ticket, fcntl.LOCK_SH)
        assert try_lease(node) is None, "a fresh ticket that wants every GPU does count"
        if stopped:
            os.utime(path, ns=(tomorrow, tomorrow))
        assert try_lease(node, *([] if stopped else ["--wait", 30])) == "0"


def test_cleaner_does_not_cost_the_waiters_their_order(node):
    holder = node.hold()
    sweep = [waiter(node) for _ in range(4)]
    node.run("find", node.leases, "-mindepth", 1, "-delete")
    wait_until(lambda: queue(node) == [process.pid for process in sweep])
    for expected in list(sweep):
        finish(holder)
        holder = next_to_start(node, sweep)
        assert holder is expected


def test_colleague_goes_before_the_rest_of_a_sweep(make_node, public_build):
    node = with_other_users(make_node("--gpus", "2"), public_build)
    running = [node.hold(user=ALICE) for _ in range(2)]
    sweep = [waiter(node, user=ALICE) for _ in range(38)]
    colleague = waiter(node, user=BOB)
    waiting = [*sweep, colleague]
    finish(running[0])
    assert next_to_start(node, waiting) is colleague
    finish(colleague)
    assert next_to_start(node, waiting) is sweep[0]


def test_next_gpu_goes_to_the_user_who_holds_the_fewest(make_node, public_build):
    node = with_other_users(make_node("--gpus", "6"), public_build)
    freed = [node.hold() for _ in range(3)]
    node.hold("--gpus", 2, user=ALICE)
    node.hold(user=BOB)
    alices, bobs, carols = ([waiter(node, user=user) for _ in range(3)] for user in (ALICE, BOB, CAROL))
    waiting, served = alices + bobs + carols, []
    for holder in freed:
        finish(holder)
        served.append(next_to_start(node, waiting))
    assert served[0] is carols[0] and set(served[1:]) == {bobs[0], carols[1]}


def test_users_alternate_on_a_single_gpu(node, public_build):
    with_other_users(node, public_build)
    holder = node.hold(user=ALICE)
    alices, bobs = ([waiter(node, user=user) for _ in range(3)] for user in (ALICE, BOB))
    waiting = alices + bobs
    for user, expected in [(BOB, bobs[0]), (ALICE, alices[0]), (BOB, bobs[1]), (ALICE, alices[1]), (BOB, bobs[2])]:
        wait_until(lambda user=user: set(turn_marks(node)) == {user})
        finish(holder)
        holder = next_to_start(node, waiting)
        assert holder is expected


def test_one_users_different_requests_stay_in_order(make_node):
    node = make_node("--gpus", "2")
    holder = node.hold("--gpus", 2)
    requests = ([], ["--gpus", 2], [], ["--gpus", 2], [], ["--gpus", 2], [], ["--gpus", 2])
    waiting = [waiter(node, *flags) for flags in requests]
    for expected in list(waiting):
        finish(holder)
        holder = next_to_start(node, waiting)
        assert holder is expected


def test_request_for_several_gpus_is_passed_only_once(make_node, public_build):
    node = with_other_users(make_node("--gpus", "3"), public_build)
    node.hold(user=ALICE)
    running = [node.hold() for _ in range(2)]
    large = waiter(node, "--gpus", 2, user=ALICE)
    waiting = [large, *(waiter(node, user=BOB) for _ in range(5))]
    finish(running[0])
    small = next_to_start(node, waiting)
    assert small is not large, "its user holds more"
    wait_until(lambda: turn_marks(node).get(ALICE))
    finish(small)
    finish(running[1])
    assert next_to_start(node, waiting) is large


@pytest.mark.parametrize("closed", ["2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("way", ["exec", "preload", "acquire"])
def test_no_message_lands_in_a_lease_file_when_standard_error_is_closed(make_node, way, closed):
    node = make_node("--gpus", "1", "--busy", "0:500")
    node.env["GPUSHIM_MIN_FREE"] = "1G"  # taking a busy GPU is worth a warning
    holder = node.hold()
    pause = "import ctypes, os, time; ctypes.CDLL('libcuda.so.1').cuInit(0); open('ready', 'w'); time.sleep(60)"
    command = {
        "exec": f'exec gpushim exec --lock {PYTHON} -c "{pause}" {closed}',
        "preload": f'LD_PRELOAD={build.library} exec {PYTHON} -c "{pause}" {closed}',
        "acquire": f"gpushim acquire {closed}; touch ready; sleep 60",
    }[way]

    def contents():
        return [file.read_text() for file in node.leases.rglob("gpushim.*") if file.is_file()]

    node.start("bash", "-c", command, env={"GPUSHIM_WAIT": 60, "GPUSHIM_LOG": "debug"})
    wait_until(lambda: queue(node))
    time.sleep(0.2)  # it speaks just after it has joined the queue
    while_waiting = contents()
    finish(holder)
    wait_until((node.directory / "ready").exists)
    assert node.held() == [0]
    for text in while_waiting + contents():
        assert text.startswith("pid=") and "gpushim: " not in text


def test_waiters_for_memory_keep_no_gpu_from_a_job_that_needs_less(make_node):
    node = make_node("--gpus", 1, "--busy", "0:30000")
    for _ in range(2):
        waiter(node, "--min-free", "20G")
    wait_until(lambda: len(list(node.leases.glob("gpushim.queue.*"))) == 2)
    assert try_lease(node) == "0"


def test_waiter_whose_turn_changes_wakes_those_who_watch(node):
    """They watch for files that are closed after writing. A change of locks alone would leave them asleep."""
    node.hold()
    libc, closed_after_writing = ctypes.CDLL(None), 0x8
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(node.leases), closed_after_writing) >= 0
        waiter(node)  # it finds that its user holds a GPU, and so is not yet due one
        assert b"gpushim.queue." in (events.read(4096) or b"")
