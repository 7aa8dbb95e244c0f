"""Living with a waiter: cancelling it, signals, its terminal, and what a refusal says."""

import os
import pty
import re
import select
import signal
import time

import pytest
from support.leasing import ALICE, BOB, account, assert_says, go_on, queue, try_lease, waiter, with_other_users
from support.node import read_line
from support.paths import PYTHON, build

NOBODY = 65534
CUINIT = "ctypes.CDLL('libcuda.so.1').cuInit(0)"


@pytest.fixture
def node(make_node):
    node = make_node("--gpus", "1")
    node.holder = node.hold()
    return node


def assert_cancelled(process):
    output, errors = process.communicate()
    assert (process.returncode, output) == (125, "")
    assert_says(errors, "wait-cancelled")


def test_cancel_takes_an_id_a_name_or_all(node):
    sweep = [waiter(node, "--name", name) for name in ("first", "lr", "keep", "lr", "by id", "last")]
    assert node.gpushim("cancel", "lr").stdout == "Cancelled 2 waiter(s).\n"
    assert [entry["name"] for entry in node.status()["queue"]] == ["first", "keep", "by id", "last"]
    assert node.gpushim("cancel", node.status()["queue"][2]["id"], "first").stdout == "Cancelled 2 waiter(s).\n"
    node.holder.communicate("\n")
    assert node.next_gpus(sweep[2]) == [0]
    assert node.gpushim("cancel", "--all").stdout == "Cancelled 1 waiter(s).\n"
    for process in sweep[:2] + sweep[3:]:
        assert_cancelled(process)
    assert sweep[2].poll() is None and node.held() == [0], "a running job is left alone"


def test_cancel_takes_the_start_of_a_name(node):
    sweep = [waiter(node, "--name", name) for name in ("lr-1", "seed-1", "lr-2")]
    assert node.gpushim("cancel", "lr-*").stdout == "Cancelled 2 waiter(s).\n"
    assert [entry["name"] for entry in node.status()["queue"]] == ["seed-1"]
    assert_cancelled(sweep[2])


def test_cancelled_sweep_starts_nothing(node):
    sweep = [waiter(node) for _ in range(30)]
    assert node.gpushim("cancel", "--all").returncode == 0
    node.holder.communicate("\n")
    for process in sweep:
        assert_cancelled(process)
    assert try_lease(node) == "0" and len(node.lease_files()) == 1


def test_cancel_fails_cuinit(node):
    program = node.start(build.program("client"), "init", "list", env={"GPUSHIM_WAIT": "forever"}, preload=True)
    assert "waiting for" in read_line(program.stderr)
    assert node.gpushim("cancel", "--all").returncode == 0
    output, errors = program.communicate()
    assert '"init": 100' in output
    assert_says(errors, "wait-cancelled")


def test_cancel_does_nothing_unless_it_knows_every_word(node):
    process = waiter(node, "--name", "real")
    running = node.status()["gpus"][0]["leases"][0]["id"]
    for words, status in ((["real", "typo"], 1), ([running], 1), ([""], 1), ([], 125)):
        result = node.gpushim("cancel", *words)
        assert result.returncode == status and ("--running" if running in words else "status --mine") in result.stderr
    assert queue(node) == [process.pid]


def test_cancel_reaches_only_the_callers_own_waiters(node, public_build):
    with_other_users(node, public_build)
    alices, bobs = (waiter(node, "--name", "sweep", user=user) for user in (ALICE, BOB))
    refused = node.gpushim("cancel", node.status()["queue"][0]["id"], user=BOB)
    assert refused.returncode == 1 and "only its owner" in refused.stderr
    assert node.gpushim("cancel", "--all").stdout == "Cancelled 0 waiter(s).\n"
    assert node.gpushim("cancel", "sweep", user=BOB).stdout == "Cancelled 1 waiter(s).\n"
    assert_cancelled(bobs)
    assert queue(node) == [alices.pid]


@pytest.mark.parametrize("preload", [False, True])
def test_refusal_is_short_and_names_real_accounts(make_node, public_build, preload):
    node = with_other_users(make_node("--gpus", "16"), public_build)
    for user in [NOBODY] * 6 + [ALICE] * 4 + list(range(BOB, BOB + 6)):
        node.hold(user=user, env={"USER": "claimed"})
    line = node.refusal() if preload else node.gpushim("exec", "--lock", "true").stderr
    assert f"GPU 0,1,2,3,4,5 held by {account(NOBODY)};" in line
    assert f"claimed [uid {ALICE}]" in line, "a name that no account vouches for comes with its uid"
    assert "--wait" in line and "--share" in line and len(line) < 400


def test_waiter_in_the_background_prints_one_line_and_redraws_only_in_the_foreground(node):
    screen, terminal = pty.openpty()
    text = "set -m; gpushim exec --lock --wait true & sleep 1.5; echo FOREGROUND; fg"
    shell = node.start("setsid", "-cw", "bash", "-c", text, stdin=terminal, stdout=terminal, stderr=terminal)
    shown = b""
    while b"\r\033[Kgpushim: waiting" not in shown.partition(b"FOREGROUND")[2]:
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 1000)
    assert re.fullmatch(rb"gpushim: [^\r\033]*waiting for 1 GPU[^\r\033]*\r\n", shown.partition(b"FOREGROUND")[0])
    go_on(node.holder)
    assert shell.wait() == 0
    os.close(screen)
    os.close(terminal)


def python_waiter(node, text):
    imports = "import ctypes, signal, threading\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    process = node.start(PYTHON, "-uc", imports + text, env={"GPUSHIM_WAIT": "forever"}, preload=True)
    assert "waiting for" in read_line(process.stderr)
    return process


def test_handled_timer_and_sigusr1_do_not_end_a_wait(node):
    text = f"""
import os
read_end, write_end = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(write_end)
for number in (signal.SIGALRM, signal.SIGUSR1):
    signal.signal(number, lambda *_: None)
def report():
    import select
    seen = b""
    while seen.count(signal.SIGALRM) < 20 or signal.SIGUSR1 not in seen:
        select.select([read_end], [], [])
        seen += os.read(read_end, 100)
    print("handled")
threading.Thread(target=report).start()
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
print({CUINIT})
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    process = python_waiter(node, text)
    process.send_signal(signal.SIGUSR1)
    assert (read_line(process.stdout), queue(node)) == ("handled\n", [process.pid])
    go_on(node.holder)
    assert read_line(process.stdout) == "0\n"


@pytest.mark.parametrize("ahead", [0, 3])
@pytest.mark.parametrize(
    "main_thread", ["done.wait()", CUINIT], ids=["main thread waits", "main thread calls cuInit too"]
)
def test_ctrl_c_ends_a_wait_in_another_thread(node, main_thread, ahead):
    others = [waiter(node).pid for _ in range(ahead)]
    text = f"""
done = threading.Event()
threading.Thread(target=lambda: ({CUINIT}, done.set())).start()
input()
print("main thread goes on")
{main_thread}
"""
    process = python_waiter(node, text)
    go_on(process)
    assert read_line(process.stdout) == "main thread goes on\n"
    time.sleep(0.2)  # nothing shows when it has got into its call
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert "KeyboardInterrupt" in errors and queue(node) == others
    assert_says(errors, "wait-interrupted")


def test_waiter_is_the_small_program(node):
    process = waiter(node)
    assert os.readlink(f"/proc/{process.pid}/exe") == str((build.root / "lib/gpushim/exec").resolve())
