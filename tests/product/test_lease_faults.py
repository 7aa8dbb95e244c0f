"""A cleaner, a full file system, a failed fork or a race loses nothing."""

import os
import pty
import re
import resource
import select
import signal

import pytest
from support.leasing import ALICE, go_on, job, keepers, queue, script, waiter, with_other_users
from support.node import client_command, mpi_rank, read_line, wait_until
from support.paths import need
from support.sandbox import unshared


def reservations(node):
    return [lease["until"] for lease in node.status()["gpus"][0]["leases"]]


def clean(node):
    node.run("find", node.leases, "-mindepth", 1, "-delete")


def test_an_extension_that_cannot_fork_leaves_the_reservation(node, public_build):
    with_other_users(node, public_build)
    node.gpushim("acquire", "--for", "5m", user=ALICE, check=True)
    before = reservations(node)
    result = node.gpushim(
        *("acquire", "--extend", 0, "--for", "1h"),
        user=ALICE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (1, 1)),
    )
    assert result.returncode == 125 and "keeper" in result.stderr and reservations(node) == before
    node.gpushim("release", 0, user=ALICE, check=True)


@pytest.mark.parametrize("order", ["{reserve}; {fill}", "{fill}; {reserve}"])
def test_an_extension_on_a_full_file_system_fails_and_leaves_the_reservation(node, order):
    steps = order.format(reserve="gpushim acquire --for 5m", fill=f"cat /dev/zero >{node.leases}/filler")
    text = f"mount -t tmpfs -o size=64k none {node.leases}; {steps}; gpushim acquire --extend 0 --for 1h; echo $?"
    result = node.run(*unshared("sh", "-c", f"{text}; gpushim status"))
    assert result.stdout.split()[:2] == ["0", "125"] and "reserved" in result.stdout
    assert "was full" in result.stderr or "cannot keep leases" in result.stderr


def test_a_line_forms_again_after_a_cleaner(make_node):
    node = make_node("--gpus", 1)
    holder = node.hold()
    sweep = [waiter(node, command=("sh", "-c", f"echo {number} >>order")) for number in range(20)]
    for _ in range(2):
        clean(node)
        wait_until(lambda: len(list(node.leases.glob("gpushim.line.*/*.fifo"))) == 20 == len(queue(node)))
    assert len(list(node.leases.glob("gpushim.queue.*"))) == 2
    sweep.append(waiter(node, command=("sh", "-c", "echo 20 >>order")))
    go_on(holder)
    assert [process.wait() for process in sweep] == [0] * 21
    assert (node.directory / "order").read_text().split() == [str(number) for number in range(21)]


def test_a_job_finds_its_hold_once_that_is_back(make_node):
    node = make_node("--gpus", 2)
    node.hold()
    process = script(node, f"gpushim acquire; read -r; {job(node, '--lock --wait')}; true")
    assert read_line(process.stdout) == "1\n"
    (keeper,) = keepers(node)
    os.kill(keeper, signal.SIGSTOP)
    clean(node)
    go_on(process)
    assert "waiting for" in read_line(process.stderr)
    os.kill(keeper, signal.SIGCONT)
    assert node.next_gpus(process) == [1]


def test_a_lease_whose_file_was_deleted_can_still_be_divided(node):
    inner = f"find {node.leases} -mindepth 1 -delete; gpushim run --gpus 1 {client_command()}"
    assert node.seen(node.gpushim("run", "--gpus", 2, "sh", "-c", inner)) == [[0]]


def test_quiet_ranks_sweep(node):
    for _ in range(10):
        node.client(env={**mpi_rank(1, 4), "GPUSHIM_LOG": "error"})
    assert len(list(node.leases.glob("gpushim.1.*"))) == 1


def test_a_waiter_that_is_cancelled_as_it_takes_its_gpu_does_not_run(make_node):
    node = make_node("--gpus", 1)
    holder = node.hold()
    # A waiter's third new name is its claim's, after its ticket's two.
    strace = (need("strace"), "-o", "trace", "-e", "inject=linkat:signal=STOP:when=3")
    process = node.start(*strace, "gpushim", "exec", "--lock", "--wait", "echo", "ran")
    assert "waiting for" in read_line(process.stderr)
    (pid,) = queue(node)
    holder.communicate("\n")
    wait_until(lambda: "stopped by SIGSTOP" in (node.directory / "trace").read_text())
    assert node.gpushim("cancel", "--all").stdout == "Cancelled 1 waiter(s).\n"
    os.kill(pid, signal.SIGCONT)
    assert (process.communicate()[0], process.returncode, node.held()) == ("", 125, [])


def test_a_later_waiter_shows_how_long_it_has_waited(make_node):
    node = make_node("--gpus", 1)
    node.hold()
    waiter(node)
    screen, terminal = pty.openpty()
    node.start("gpushim", "exec", "--lock", "--wait", "true", stderr=terminal)
    shown = b""
    while not re.search(rb"\([1-9]\d* s\)", shown):
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)


def test_where_locks_do_not_reach_the_others_no_lease_is_taken_for_dead(node):
    """As under gVisor: the host's lease shows no lock, and the directory is on 9P."""
    need("strace")
    node.gpushim("run", "true", check=True)
    files = node.lease_files()
    on_9p = ("strace", "-f", "-o", "/dev/null", "-e", "inject=fstatfs:poke_exit=@arg2=9719020100000000")
    refused = node.run(*on_9p, "gpushim", "run", "true")
    assert refused.returncode == 125 and "would not reach its other users" in refused.stderr
    assert node.seen(node.run(*on_9p, "gpushim", "exec", "--", *client_command().split())) == [[1]]
    assert node.lease_files() == files != []
    assert node.client().gpus == [0], "elsewhere the file is dead"
