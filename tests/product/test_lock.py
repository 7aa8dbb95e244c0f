"""Taking a GPU under the lock policy, and queueing for one."""

import getpass
import os
import pty
import shutil
import signal

import pytest
from support.node import mpi_rank, own_lines, read_line, wait_until
from support.paths import PYTHON, build

SHOW = ("--", "printenv", "CUDA_VISIBLE_DEVICES")


def lease(node, *flags, **options):
    return node.gpushim("exec", "--lock", *flags, *SHOW, **options)


def waiter(node, *flags, **options):
    """Returns once it is in the queue."""
    process = node.start(
        build.command,
        "exec",
        "--lock",
        "--wait",
        *flags,
        "--",
        build.program("client"),
        "init",
        "list",
        "hold",
        **options,
    )
    wait_until(lambda: process.pid in queue(node))
    return process


def queue(node):
    return [entry["pid"] for entry in node.status()["queue"]]


def finish(process):
    process.communicate("\n")


def test_preload_leases_at_cuinit_and_not_before(node):
    first = node.start(build.program("client"), "list", "hold", "init", "list", "hold", preload=True)
    assert (node.next_gpus(first), node.held()) == ([], [])
    print(file=first.stdin, flush=True)
    assert (node.next_gpus(first), node.held()) == ([0], [0])
    assert node.client().gpus == [1]


def test_exec_leases_before_the_command_starts(node):
    read_line(node.start(build.command, "exec", "--lock", "--", "sh", "-c", "echo; cat").stdout)
    assert node.held() == [0]


def test_several_gpus_are_all_or_nothing(node):
    assert node.hold("--gpus", 3).gpus == [0, 1, 2]
    assert (lease(node, "--gpus", 2).returncode, node.held()) == (75, [0, 1, 2])
    assert lease(node, "--gpus", 5, "--wait").returncode == 125


@pytest.mark.parametrize(("share", "jobs"), [("0.2", 5), ("1/3", 3), ("0.3", 3), ("1/7", 7)])
def test_shares_fit_exactly_and_are_packed(make_node, share, jobs):
    node = make_node("--gpus", "2")
    assert [node.hold("--share", share).gpus for _ in range(jobs)] == [[0]] * jobs
    assert node.hold().gpus == [1]
    assert lease(node, "--share", share).returncode == 75


def test_share_goes_to_the_fullest_gpu_that_has_room(node):
    node.hold("--share", 0.5, "--devices", 1)
    node.hold("--share", 0.7, "--devices", 3)
    assert [lease(node, "--share", share).stdout for share in (0.3, 0.4, 0.6)] == ["3\n", "1\n", "0\n"]


def test_min_free_and_devices_narrow_the_choice(make_node):
    node = make_node("--used", "0:36000", "--used", "2:36000")
    assert lease(node, "--min-free", "8G").stdout == "1\n"
    assert lease(node, "--min-free", "8G", "--devices", "2-3").stdout == "3\n"
    short = lease(node, "--min-free", "8G", "--devices", "0")
    assert short.returncode == 75 and "4960 MiB free" in short.stderr
    assert lease(node, "--min-free", "1T", "--wait").returncode == 125


def test_leases_go_by_uuid_where_all_call_their_card_0(make_node):
    host = make_node("--gpus", "2")
    inside = make_node("--gpus", "2", "--deny", "0")
    inside.env["GPUSHIM_LOCK_DIR"] = host.leases
    assert inside.hold(env={"CUDA_VISIBLE_DEVICES": 0}).gpus == [1]
    assert host.held() == [1]
    assert host.hold().gpus == [0]


def test_inherited_integer_on_a_mixed_node_is_leased_as_the_driver_counts(make_node):
    node = make_node("--models", "t4,h100")
    assert node.hold(env={"CUDA_VISIBLE_DEVICES": 0}).gpus == [1]
    assert node.held() == [1]
    assert "held by" in node.refusal(env={"CUDA_VISIBLE_DEVICES": 0})


def test_with_no_list_the_fastest_free_card_is_taken(make_node):
    node = make_node("--models", "t4,h100,a100")
    assert [node.hold().gpus for _ in range(3)] == [[1], [2], [0]]


def test_mig_instance_is_a_device_of_its_own(make_node):
    node = make_node("--gpus", "1", "--mig", "0:2")
    assert [node.hold().gpus for _ in range(2)] == [[100], [101]]
    assert lease(node).returncode == 75


def test_gpus_in_use_without_a_lease_come_last(make_node):
    node = make_node("--gpus", "3", "--busy", "0:9000", "--busy", "1:500")
    assert node.hold().gpus == [2]
    result = lease(node)
    assert result.stdout == "1\n" and "least loaded, GPU 1" in result.stderr


def test_desktop_does_not_make_a_gpu_busy(make_node, node):
    server = node.start(shutil.copy("/bin/cat", node.directory / "gnome-shell"))
    desktop = make_node("--gpus", "2", "--used", "0:600", "--busy", f"0:200:{server.pid}")
    result = lease(desktop)
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_ranks_note_their_use_and_a_list_puts_them_on_held_gpus(node):
    rank = node.start(build.program("client"), "init", "list", "hold", env=mpi_rank(0, 2), preload=True)
    assert node.next_gpus(rank) == [0]
    holder = node.hold()
    assert holder.gpus == [1]
    result = node.client(env={**mpi_rank(1, 2), "GPUSHIM_MAP": "0,1"})
    (line,) = result.lines
    assert result.gpus == [1] and f"pid {holder.pid}" in line and "--lock" in line


def test_ray_under_a_lease_hands_out_its_parts(node):
    worker = ("env", "RAY_RAYLET_PID=1", build.program("client"), "set:CUDA_VISIBLE_DEVICES=1", "init", "list")
    result = node.gpushim("exec", "--lock", "--gpus", 2, *worker)
    assert (node.seen(result), result.stderr) == ([[1]], "")


def test_request_that_an_inherited_lease_cannot_meet_is_refused(node):
    def inside_lease(*flags):
        return node.gpushim("exec", "--lock", "gpushim", "exec", *flags, build.program("client"), "init", "list")

    assert node.seen(inside_lease("--devices", "0,3")) == [[0]]
    assert "leaves out GPU 0" in inside_lease("--devices", 3).stderr
    assert "inside its parent's lease" in inside_lease("--gpus", 2).stderr
    assert "under a lease on GPU 0" in node.gpushim("exec", "--lock", "--wait", "--", "gpushim", "acquire").stderr


def test_lease_setting_without_lock_is_said_once(node):
    results = [node.client(env={**mpi_rank(rank, 2), "GPUSHIM_MIN_FREE": "8G"}) for rank in range(2)]
    assert "add --lock" in results[0].stderr and results[1].stderr == ""


def test_two_mig_instances_for_one_process(make_node):
    assert "only one MIG instance" in make_node("--gpus", "1", "--mig", "0:3").refusal(env={"GPUSHIM_GPUS": 2})


def test_full_node_names_the_holders(make_node):
    node = make_node("--gpus", "2")
    holder = node.hold("--gpus", 2)
    result = lease(node)
    assert (result.returncode, result.stdout) == (75, "")
    for line in (result.stderr, node.refusal()):
        assert f"GPU 0,1 held by {getpass.getuser()} (pid {holder.pid}, client)" in line
        assert "--wait" in line and "--share" in line


def test_one_users_queue_is_first_come_first_served(make_node):
    node = make_node("--gpus", "1")
    holder = node.hold()
    waiters = [waiter(node) for _ in range(5)]
    assert queue(node) == [process.pid for process in waiters]
    for process in waiters:
        holder.kill()
        assert node.next_gpus(process) == [0]
        holder = process
    finish(holder)


def test_large_request_is_not_starved(make_node):
    node = make_node("--gpus", "2")
    holder = node.hold()
    large = waiter(node, "--gpus", 2)
    assert "earlier waiter" in lease(node).stderr
    small = waiter(node)
    finish(holder)
    assert node.next_gpus(large) == [0, 1]
    finish(large)
    assert node.next_gpus(small) in ([0], [1])  # they come free while it is looking


def test_waiter_for_one_gpu_leaves_the_others_open(node):
    node.hold()
    waiter(node, "--devices", 0)
    assert lease(node).stdout == "1\n"


def test_waiter_for_memory_does_not_block_those_who_need_less(make_node):
    node = make_node("--gpus", "1", "--busy", "0:36000")
    patient = waiter(node, "--min-free", "20G")
    assert lease(node).stdout == "0\n"
    description, freed = node.root / "machine", node.root / "freed"
    freed.write_text(description.read_text().replace(" 36000 ", " 100 "))
    freed.replace(description)  # at once, or the waiter might read an empty node
    assert node.next_gpus(patient) == [0]


def test_stopped_waiter_is_passed_over(make_node):
    node = make_node("--gpus", "1")
    holder = node.hold()
    stopped, second = waiter(node), waiter(node)
    stopped.send_signal(signal.SIGSTOP)
    finish(holder)
    assert node.next_gpus(second) == [0]
    stopped.send_signal(signal.SIGCONT)
    finish(second)
    assert node.next_gpus(stopped) == [0]


def test_waiting_is_one_line_in_a_log_and_no_busy_loop(make_node):
    node = make_node("--gpus", "1")
    holder = node.hold()
    trace = node.directory / "trace"
    result = node.run("strace", "-o", trace, "-e", "trace=ppoll", "gpushim", "exec", "--lock", "--wait", "1.5", "true")
    waiting, timed_out = own_lines(result.stderr)
    assert (
        result.returncode == 75 and f"waiting for 1 GPU: GPU 0 held by {getpass.getuser()} (pid {holder.pid}" in waiting
    )
    assert "no GPU came free" in timed_out and "\r" not in result.stderr
    assert 1 <= trace.read_text().count("ppoll(") < 20
    assert len(node.lease_files()) == 1


def test_waiting_is_a_live_line_on_a_terminal(make_node):
    node = make_node("--gpus", "1")
    holder = node.hold()
    screen, terminal = pty.openpty()
    process = waiter(node, stderr=terminal)
    shown = b""
    while shown.count(b"\r\033[Kgpushim: waiting for 1 GPU (") < 2:
        shown += os.read(screen, 1000)
    finish(holder)
    assert node.next_gpus(process) == [0]
    shown += os.read(screen, 1000)
    assert b"\n" not in shown and shown.endswith(b"\r\033[K")
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_nothing_behind(make_node, stop):
    node = make_node("--gpus", "1")
    node.hold()
    process = waiter(node, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    process.send_signal(stop)
    assert process.wait() == -stop
    assert len(node.lease_files()) == 1


def test_ctrl_c_reaches_python_while_cuinit_waits(make_node):
    node = make_node("--gpus", "1")
    node.hold()
    script = "import ctypes, signal; signal.signal(2, signal.default_int_handler)\n"
    script += "ctypes.CDLL('libcuda.so.1').cuInit(0); input()"
    process = node.start(PYTHON, "-c", script, env={"GPUSHIM_WAIT": "forever"}, preload=True)
    assert "waiting" in read_line(process.stderr)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[1]
    assert len(node.lease_files()) == 1
