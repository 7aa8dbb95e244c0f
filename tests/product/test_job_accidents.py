"""A detached job loses no output and no turn to signals and accidents, and its record says what happened."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.jobs import detach, end_jobs, is_alive, jobs, parent_of, pids_in, states
from support.leasing import ALICE, go_on, waiter, with_other_users
from support.node import client_command, read_line, wait_until
from support.paths import PYTHON
from support.sandbox import unshared

# On SIGTERM it saves its work, and exits as if all were well.
CHECKPOINTS = ("sh", "-c", "trap 'echo saved; exit 0' TERM; echo $$ >pids; sleep 300 & wait")


@pytest.fixture
def node(make_node):
    node = make_node("--gpus", 1)
    yield node
    end_jobs(node)


def log(node, job, **options):
    return node.gpushim("logs", job, **options).stdout


@pytest.mark.parametrize(
    "command",
    [
        (PYTHON, "-c", "import time; print('epoch 1'); time.sleep(300)"),
        ("sh", "-c", "(echo epoch 1; sleep 300) | grep e"),
    ],
    ids=["Python", "stdio"],
)
def test_each_line_reaches_the_log_as_it_is_printed(node, command):
    job = detach(node, "--", *command)
    wait_until(lambda: log(node, job) == "epoch 1\n")
    node.gpushim("cancel", "--running", job, check=True)
    assert log(node, job) == "epoch 1\ngpushim: the job was cancelled by root\n"


def test_a_job_that_root_cancels_is_no_success(node, public_build):
    with_other_users(node, public_build)
    shutil.chown(node.directory, ALICE)
    alice = {"user": ALICE, "env": {"XDG_STATE_HOME": node.directory / "alice"}}
    running, waiting = (detach(node, "--", *CHECKPOINTS, **alice) for _ in range(2))
    pids_in(node.directory / "pids", 1)
    node.gpushim("cancel", "--running", running, waiting, check=True)
    assert node.gpushim("wait", running, waiting, **alice).stderr.count("was cancelled by root") == 2
    assert [(job["state"], job["exit_status"]) for job in jobs(node, **alice).values()] == [
        ("cancelled", 143),
        ("cancelled", 125),
    ]
    assert log(node, running, **alice) == "saved\ngpushim: the job was cancelled by root\n"


def test_a_shutdown_is_no_cancel(node):
    """The shell is the first process of its namespace, and ends the others as init does."""
    submit = 'gpushim run --detach -- "$@"'
    script = f"{submit}; {submit}; until [ -s pids ]; do sleep 0.01; done; kill -STOP -1; kill -TERM -1; kill -CONT -1"
    ids = node.run(*unshared("sh", "-c", f"{script}; gpushim wait '*'", "-", *CHECKPOINTS)).stdout.split()
    assert states(node) == ["lost"] * 2
    assert all(log(node, job).endswith("the job was ended by a shutdown or a logout\n") for job in ids)
    assert len(node.gpushim("rerun", "--lost", check=True).stdout.split()) == 2


@pytest.mark.parametrize("victim", ["supervisor", "standby"])
def test_a_job_outlives_its_supervisor(node, victim):
    os.mkfifo(node.directory / "fifo")
    job = detach(node, "--", "sh", "-c", "echo one; cat fifo; seq 100000; exit 7")
    wait_until(lambda: log(node, job) == "one\n")
    supervisor = jobs(node)[job]["pid"]
    pid = supervisor if victim == "supervisor" else parent_of(supervisor)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid) and jobs(node)[job]["pid"] != pid)
    (node.directory / "fifo").write_text("two\n")
    assert node.gpushim("wait", job).returncode == 7
    assert log(node, job).split() == ["one", "two", *map(str, range(1, 100001))]


def test_signals_for_the_script_reach_only_the_script(node):
    train = (
        "sh",
        "-c",
        "trap 'echo checkpoint' USR1; echo $$ >>pids; until [ -e stop ]; do sleep 0.01; done",
        "train.py",
    )
    running, waiting = (detach(node, "--", *train) for _ in range(2))
    plain = waiter(node, command=train)
    (pid,) = pids_in(node.directory / "pids", 1)
    supervisors = [job["pid"] for job in jobs(node).values()] + [parent_of(jobs(node)[running]["pid"])]
    assert not any(b"train.py" in Path(f"/proc/{supervisor}/cmdline").read_bytes() for supervisor in supervisors)
    status = node.status()
    assert all(entry["command"].endswith("train.py") for entry in status["queue"] + status["gpus"][0]["leases"])
    for target in (pid, plain.pid):
        os.kill(target, signal.SIGUSR1)
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT, signal.SIGALRM):
        os.kill(supervisors[1], number)
    wait_until(lambda: log(node, running) == "checkpoint\n")
    (node.directory / "stop").touch()
    assert (node.gpushim("wait", running, waiting).returncode, log(node, waiting), plain.wait()) == (0, "", 0)


@pytest.mark.parametrize("is_made_again", [True, False])
def test_waiters_queue_again_when_the_directory_is_removed(node, is_made_again):
    holder = node.hold()
    ids = [detach(node, "--", "sh", "-c", f"echo {number} >>order") for number in range(4)]
    node.leases.rename(old := node.directory / "old")
    wait_until(lambda: shutil.rmtree(old, ignore_errors=True) or not old.exists())
    if is_made_again:
        node.leases.mkdir()
    wait_until(lambda: node.leases.exists() and [entry["id"] for entry in node.status()["queue"]] == ids)
    assert states(node) == ["waiting"] * 4, "the running job keeps its GPU"
    go_on(holder)
    node.gpushim("wait", *ids, check=True)
    assert (node.directory / "order").read_text().split() == list("0123")


@pytest.mark.parametrize("way", ["--time 2", "--detach --time 2", "", "--detach"])
def test_jobs_inside_a_lease_end_with_it(node, way):
    inner = "gpushim run --detach -- sh -c 'echo $$ >>pids; exec sleep 300'"
    outer = node.start("gpushim", "run", *way.split(), "--name", "x", "--", "sh", "-c", f"{inner}; {inner}; sleep 300")
    (pid,) = pids_in(node.directory / "pids", 1)
    if "--time" not in way:
        wait_until(lambda: states(node)[-2:] == ["running", "waiting"])
        node.gpushim("cancel", "--running", "x", check=True)
    outer.wait()
    node.gpushim("wait", "*")
    assert states(node)[-2:] == ["cancelled"] * 2 and pids_in(node.directory / "pids", 1) == [pid]
    wait_until(lambda: node.held() == [])


def test_cancel_reaches_stopped_supervisors(node):
    running = detach(node, "--", "sleep", 300)
    detach(node, "--", "true")
    for pid in [job["pid"] for job in jobs(node).values()] + [parent_of(jobs(node)[running]["pid"])]:
        os.kill(pid, signal.SIGSTOP)
    assert node.gpushim("cancel", "--running", "--all").stdout == "Cancelled 1 waiter(s), and ended 1 running job(s).\n"
    wait_until(lambda: node.held() == [])


def test_cancel_fails_if_the_waiter_has_started_meanwhile(node):
    """strace stops it once it has read the queue, as it begins to read the records."""
    holder = node.hold()
    job = detach(node, "--", *client_command("init").split())
    plain = waiter(node, "--name", "x")
    records = node.directory / ".local/state/gpushim/jobs"
    pause = ("strace", "-e", "trace=openat", "-P", records, "-e", "inject=openat:signal=STOP:when=1")
    cancel = node.start(*pause, "gpushim", "cancel", "x")
    while "stopped by SIGSTOP" not in read_line(cancel.stderr):
        pass
    go_on(holder)
    assert node.next_gpus(plain) == [0]
    os.killpg(cancel.pid, signal.SIGCONT)
    assert "too late" in cancel.communicate()[1] and cancel.returncode == 1
    assert node.gpushim("wait", job).returncode == 0
