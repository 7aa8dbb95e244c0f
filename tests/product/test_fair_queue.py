"""Nobody waits beside a GPU that it could use, and nobody starves. unit/queue_model_test.cpp has the rules."""

import os
import signal
import time

import pytest
from support.leasing import ALICE, BOB, CAROL, go_on, job, queue, script, try_lease, waiter, with_other_users
from support.node import read_line, wait_until


def test_a_waiter_looks_at_its_hold_again(make_node):
    node = make_node("--gpus", 2)
    one = job(node, "--gpus 1").replace("exec", "run")
    scripts = [script(node, f"g=$(gpushim acquire); echo $g; read -r; {one} & {one} & wait") for _ in range(2)]
    held = [int(read_line(each.stdout)) for each in scripts]
    for each, gpu in zip(scripts, held, strict=True):
        go_on(each)
        assert node.next_gpus(each) == [gpu] and "waiting for" in read_line(each.stderr)
    for each, gpu in zip(scripts, held, strict=True):
        go_on(each)
        assert node.next_gpus(each) == [gpu]


@pytest.mark.parametrize("wanted", [1, 2])
def test_joining_ones_own_gpus_starves_no_colleague(make_node, public_build, wanted):
    node = with_other_users(make_node("--gpus", 3), public_build)
    env = {"GPUSHIM_UNRANKED": "spread"}

    def start():
        process = node.start(node.build.program("client"), "init", "list", "hold", env=env, preload=True, user=ALICE)
        assert len(node.next_gpus(process)) == 1
        return process

    sweep = [start() for _ in range(6)]
    colleague = waiter(node, "--gpus", wanted, user=BOB)
    for _ in range(18):
        sweep.append(start())
        sweep.pop(0).communicate("\n")
    assert len(node.next_gpus(colleague)) == wanted


def test_no_gpu_is_kept_for_a_waiter_that_a_reservation_bars(node, public_build):
    with_other_users(node, public_build)
    assert node.gpushim("acquire", "--for", "5m", user=ALICE).stdout == "0\n"
    large = waiter(node, "--gpus", 4, user=BOB)
    running = node.hold("--gpus", 3, user=CAROL)
    assert node.gpushim("release", 0, user=ALICE).returncode == 0
    assert try_lease(node, user=CAROL) is None
    go_on(running)
    assert node.next_gpus(large) == [0, 1, 2, 3]


@pytest.mark.parametrize("keeping", ["", "--for 5m"], ids=["hold", "reservation"])
def test_a_job_for_two_gpus_is_not_passed_among_its_own(make_node, keeping):
    node = make_node("--gpus", 3)
    node.hold("--devices", 2)
    one, two = (job(node, f"--gpus {count}").replace("exec", "run") for count in (1, 2))
    steps = f"{one} & read -r <&4; {two} & read -r <&4; {one} & wait; gpushim release 0,1"
    os.mkfifo(node.directory / "go")
    process = script(node, f"exec 4<>go; gpushim acquire --gpus 2 {keeping} >/dev/null; {steps}")
    assert node.next_gpus(process) == [0]
    for count in (2, 1):
        (node.directory / "go").write_text("\n")
        assert f"waiting for {count} GPU" in read_line(process.stderr)
    for expected in ([[0, 1]], [[0], [1]]):
        go_on(process)
        assert node.next_gpus(process) in expected
    process.communicate("\n")


def test_waiters_agree_on_their_order_whatever_symlinks_they_see(make_node, public_build):
    node = with_other_users(make_node("--gpus", 5), public_build)
    for user, gpu in ((ALICE, 0), (BOB, 1)):
        node.run("ln", "-s", "/dev/null", node.leases / f"gpu_lock_{gpu}", user=user, check=True)
        node.hold("--devices", gpu + 3, user=user)
    holder = node.hold("--devices", 2)
    first, _ = waiter(node, "--devices", "0,2", user=ALICE), waiter(node, "--devices", "1,2", user=BOB)
    go_on(holder)
    assert node.next_gpus(first) == [2]


def test_a_waiter_in_a_user_namespace_takes_its_turn(make_node, public_build):
    node = with_other_users(make_node("--gpus", 4), public_build)
    freed = node.hold()
    node.hold(user=ALICE)
    node.hold("--gpus", 2, user=CAROL)
    inside = node.start("unshare", "-Ur", "gpushim", "run", "--", "cat", user=ALICE)
    assert "waiting for" in read_line(inside.stderr)
    colleague = waiter(node, user=BOB)
    # With the colleague stopped, only the other waiter can take the GPU out of turn.
    colleague.send_signal(signal.SIGSTOP)
    freed.communicate("\n")
    time.sleep(0.3)
    colleague.send_signal(signal.SIGCONT)
    wait_until(lambda: len(queue(node)) == 1)
    assert queue(node) == [inside.pid]


def test_root_can_cancel_anyones_waiter(make_node, public_build):
    node = with_other_users(make_node("--gpus", 1), public_build)
    node.hold()
    alices, bobs, roots = (waiter(node, "--name", "sweep", user=user) for user in (ALICE, BOB, 0))
    assert node.gpushim("cancel", "sweep").returncode == 0 and roots.wait() == 125
    assert node.gpushim("cancel", node.status()["queue"][0]["id"]).returncode == 0 and alices.wait() == 125
    assert queue(node) == [bobs.pid]
