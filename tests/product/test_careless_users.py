"""One user's mistake in the lease directory gets a message that names it, and never a job on a held GPU."""

import os

import pytest
from support.leasing import ALICE, BOB, BUSY, account, assert_says, queue, try_lease, waiter, with_other_users
from support.node import read_line
from support.paths import PYTHON

NOBODY = 65534


@pytest.fixture
def node(make_node, public_build):
    return with_other_users(make_node("--gpus", "2"), public_build)


def careless(node, text):
    """Runs Python in the lease directory as another user, and keeps its locks until its input ends."""
    program = f"import fcntl, os, struct\n{text}\nprint(flush=True)\ninput()"
    process = node.start(PYTHON, "-c", program, user=NOBODY, cwd=node.leases)
    read_line(process.stdout)
    return process


def test_lock_on_the_directory_itself_is_named_with_its_process(node):
    process = careless(node, "fcntl.lockf(os.open('.', os.O_RDONLY), fcntl.LOCK_SH)")
    result = node.gpushim("exec", "--lock", "true", user=BOB)
    assert result.returncode == BUSY
    for line in (result.stderr, node.refusal(user=BOB)):
        assert f"a lock on the lease directory itself (pid {process.pid}, python3, of {account(NOBODY)})" in line
    assert f"{process.pid}" in node.gpushim("status").stdout
    patient = waiter(node, user=BOB)
    process.communicate("\n")
    assert len(node.next_gpus(patient)) == 1


def test_lock_without_a_process_is_named_too(node):
    lock = "struct.pack('hhqqi4x', fcntl.F_RDLCK, 0, 0, 0, 0)"
    careless(node, f"fcntl.fcntl(os.open('.', os.O_RDONLY), fcntl.F_OFD_SETLK, {lock})")
    result = node.gpushim("exec", "--lock", "true", user=BOB)
    assert result.returncode == BUSY and "GPU 0,1 held by a lock on the lease directory itself;" in result.stderr


def test_lock_on_the_directory_does_not_hide_a_job_whose_file_was_deleted(node):
    node.hold("--gpus", 2, user=ALICE)
    for file in node.leases.iterdir():
        file.unlink()
    careless(node, "fcntl.lockf(os.open('.', os.O_RDONLY), fcntl.LOCK_SH)")
    assert try_lease(node, "--share", 0.01, user=BOB) is None


def flood(node, count):
    """Live claims on GPU 1, each for the smallest share."""
    name = f"f'gpushim.1.job.{{number + 1:016x}}.1.{node.uuids[1][4:]}'"
    text = "file = os.open('flood', os.O_RDWR | os.O_CREAT, 0o644); fcntl.lockf(file, fcntl.LOCK_SH)\n"
    return careless(node, text + f"for number in range({count}): os.link('flood', {name})")


def test_too_many_leases_are_refused_in_their_owners_name(node):
    node.hold(user=ALICE)
    process = flood(node, 33000)
    results = [node.gpushim(*command.split(), user=BOB) for command in ("exec --lock --wait true", "acquire", "status")]
    assert [result.returncode for result in results] == [125] * 3
    for line in (*(result.stderr for result in results), node.refusal(user=BOB)):
        assert_says(line, "too-many-leases")
        assert f"most of them {account(NOBODY)}'s" in line
    process.communicate("\n")
    assert try_lease(node, user=BOB) == "1"


def test_leases_just_within_the_limit_are_counted(node):
    flood(node, 32000)
    assert [try_lease(node, *flags, user=BOB) for flags in ([], ["--gpus", 2], ["--share", 0.5])] == ["0", None, "1"]
    assert len(node.gpushim("status").stdout.splitlines()) < 30


@pytest.mark.parametrize("home", [".", f"gpushim.line.{NOBODY}.{1:016x}"], ids=["shown", "in a line"])
def test_dead_tickets_of_another_user_block_nobody_and_root_sweeps_them(node, home):
    node.hold(user=ALICE)
    name = f"f'{home}/gpushim.queue.1.{{number:016x}}.{{number:016x}}'"
    text = f"os.makedirs('{home}', exist_ok=True)\nfor number in range(3000): open({name}, 'w').close()"
    careless(node, text).communicate("\n")
    result = node.gpushim("exec", "--lock", "printenv", "CUDA_VISIBLE_DEVICES", user=BOB)
    assert (result.stdout, queue(node)) == ("1\n", [])
    if home == ".":
        assert_says(result.stderr, "dead-lease-files")
        assert f"3000 dead files in '{node.leases}', most of them {account(NOBODY)}'s" in result.stderr
        assert "3000 are other users'" in node.gpushim("release", "--dead", user=BOB).stdout
    else:
        assert result.stderr == "", "a lease never reads another user's line"
        node.gpushim("release", "--dead", user=BOB)
    assert node.gpushim("release", "--dead").stdout == "Removed 3000 dead file(s).\n"
    assert [file.stat().st_uid for file in node.leases.iterdir()] == [ALICE] and node.held() == [0]


def test_roots_sweep_leaves_live_leases_and_waiters_alone(node):
    holder = node.hold("--gpus", 2, user=ALICE)
    sweep = [waiter(node, "--gpus", 2, user=BOB) for _ in range(4)]
    for dead in (sweep[3], waiter(node, "--gpus", 2, user=ALICE)):
        dead.kill()
        dead.wait()
    # Alice's ticket has one name or two by now, and Bob's first waiter may sweep Bob's dead ticket before root does.
    assert node.gpushim("release", "--dead").stdout in [f"Removed {count} dead file(s).\n" for count in (1, 2, 3)]
    tickets = [file for file in node.leases.glob("gpushim.line.*/gpushim.queue.*") if not file.is_fifo()]
    assert [ticket.stat().st_uid for ticket in tickets] == [BOB] * 3
    sweep[3] = waiter(node, "--gpus", 2, user=BOB)
    for process in sweep:
        holder.communicate("\n")
        assert node.next_gpus(process) == [0, 1]
        holder = process


def test_directory_in_the_place_of_a_users_line_does_not_keep_them_from_waiting(node):
    holder = node.hold("--gpus", 2, user=ALICE)
    first = waiter(node, user=BOB)
    (line,) = node.leases.glob("gpushim.line.*")
    first.terminate()
    first.wait()
    line.mkdir()
    os.chown(line, NOBODY, NOBODY)
    second = waiter(node, user=BOB)
    holder.communicate("\n")
    assert node.next_gpus(second) in ([0], [1])
