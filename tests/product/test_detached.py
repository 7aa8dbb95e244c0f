"""gpushim run --detach, and jobs, logs, wait and cancel."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.jobs import detach, end_jobs, is_alive, jobs, kill_supervisors, pids_in, states
from support.leasing import ALICE, BUSY, go_on, with_other_users
from support.node import read_line, wait_until
from support.paths import build, need_root

# It leaves one process in a session of its own, and one that has lost its parent and its descriptors.
SCATTER = "echo $$ >>pids; setsid sh -c 'echo $$ >>pids; exec sleep 300' & (sleep 300 & echo $! >>pids); wait"


@pytest.fixture
def node(make_node):
    node = make_node("--gpus", 2)
    node.records = node.directory / ".local/state/gpushim/jobs"
    yield node
    end_jobs(node)


def test_sweep_outlives_its_login_and_keeps_output_and_status(node):
    holder = node.hold("--gpus", 2)
    job = "sh -c 'echo $0 on $CUDA_VISIBLE_DEVICES; echo $0 >>order; echo oops >/dev/stderr; exit $(($0 % 3))'"
    sweep = (
        f"for i in $(seq 40); do gpushim run --detach --devices 1 --name s$i -- {job} $i; done; echo done; sleep 300"
    )
    login = node.start("bash", "-c", sweep)
    ids = [read_line(login.stdout).strip() for _ in range(40)]
    assert read_line(login.stdout) == "done\n"
    os.killpg(login.pid, signal.SIGHUP)
    assert login.communicate()[1] == ""
    assert states(node) == ["waiting"] * 40 and [waiter["id"] for waiter in node.status()["queue"]] == ids

    go_on(holder)
    assert node.gpushim("wait", "s*").returncode == 1
    assert (node.directory / "order").read_text().split() == [str(i) for i in range(1, 41)]
    listed = jobs(node)
    assert [(job["exit_status"], job["gpus"]) for job in listed.values()] == [(i % 3, ["1"]) for i in range(1, 41)]
    assert all(job["waited_seconds"] > 0 and job["ran_seconds"] > 0 for job in listed.values())
    assert node.gpushim("logs", "s5").stdout == node.gpushim("logs", ids[4].upper()).stdout == "5 on 1\noops\n"
    assert [node.gpushim("wait", *words).returncode for words in (["s3"], ["s3", "s2", "s1"], [ids[0]])] == [0, 2, 1]
    failed, finished = (row.split() for row in node.gpushim("jobs", "s3", "s2").stdout.splitlines()[1:])
    assert (failed[:4], failed[10], finished[2]) == ([ids[1], "s2", "failed", "1"], "2", "finished")
    assert " ".join(failed[4:6]) == time.strftime("%m-%d %H:%M", time.localtime(listed[ids[1]]["started"]))
    assert len(node.gpushim("jobs", "--failed").stdout.splitlines()) == 1 + 27
    assert node.gpushim("wait", "s3", "s2").stderr == f"gpushim: job {ids[1]} (s2) failed with status 2\n"


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["--", "./missing"], 127, "missing"),
        (["--", "./orphan"], 127, "interpreter"),
        (["--", "/tmp"], 126, "Permission denied"),
        (["--gpus", 3, "--", "true"], 125, "asks for 3"),
        (["--min-free", "900G", "--", "true"], 125, "never"),
        (["--time", "4:00", "--", "true"], 125, "1h30m"),
        (["--time", "--", "true"], 125, "needs a value"),
        (["--after", "nothing", "--", "true"], 125, "no job of yours"),
        (["--wait", 0, "--", "true"], BUSY, "no GPU is free"),
    ],
)
def test_mistake_is_reported_before_it_returns(node, arguments, status, says):
    node.hold("--gpus", 2)
    (node.directory / "orphan").write_text("#!/no/such/shell\n")
    (node.directory / "orphan").chmod(0o755)
    result = node.gpushim("run", "--detach", *arguments)
    assert (result.returncode, result.stdout, says in result.stderr) == (status, "", True), result.stderr
    assert not list(node.records.glob("*"))


def test_wait_that_runs_out_is_recorded(node):
    node.hold("--gpus", 2)
    job = detach(node, "--wait", "0.2", "--", "true")
    assert node.gpushim("wait", job).returncode == BUSY
    assert "no GPU came free" in node.gpushim("logs", job).stdout


def test_logs_follow_a_job_from_the_queue_to_its_end(node):
    holder = node.hold("--gpus", 2)
    os.mkfifo(node.directory / "fifo")
    job = detach(node, "--", "sh", "-c", "cat; echo one; cat fifo")
    assert "still waiting" in node.gpushim("logs", job).stderr
    follower = node.start(build.command, "logs", "-f", job)
    go_on(holder)
    assert read_line(follower.stdout) == "one\n"
    assert [lease["id"] for gpu in node.status()["gpus"] for lease in gpu["leases"]] == [job]
    (node.directory / "fifo").write_text("two\n")
    assert follower.communicate() == ("two\n", "")


def test_name_stands_for_its_latest_job(node):
    assert node.gpushim("wait", detach(node, "--name", "a", "--", "false")).returncode == 1
    detach(node, "--name", "a", "--", "echo", "again")
    assert [node.gpushim("wait", word).returncode for word in ("a", "a*", "b")] == [0, 1, 125]
    assert node.gpushim("logs", "a").stdout == "again\n"


def test_plain_cancel_ends_only_waiters(node):
    running = detach(node, "--gpus", 2, "--name", "x", "--", "sleep", 300)
    waiting = [detach(node, "--name", "x", "--", "touch", "ran") for _ in range(4)]
    refused = node.gpushim("cancel", running)
    assert refused.returncode == 1 and "--running" in refused.stderr
    assert node.gpushim("cancel", waiting[3]).stdout == "Cancelled 1 waiter(s).\n"
    assert states(node) == ["running", "waiting", "waiting", "waiting", "cancelled"]
    assert node.gpushim("cancel", "x").stdout == "Cancelled 3 waiter(s).\n"
    assert states(node) == ["running"] + ["cancelled"] * 4
    assert node.gpushim("wait", waiting[0]).returncode == 125 and not (node.directory / "ran").exists()


@pytest.mark.parametrize("flags", [["--detach"], ["--time", "1h"], []], ids=["detached", "timed", "plain"])
def test_cancel_running_ends_every_process_of_the_job_and_no_other(node, flags):
    bystander = node.hold()
    node.start(build.command, "run", *flags, "--name", "x", "--", "sh", "-c", SCATTER)
    pids = pids_in(node.directory / "pids", 3)
    wait_until(lambda: states(node) == ["running"] * ("--detach" in flags))
    behind = node.start(build.command, "run", "--", "true")
    assert "waiting for" in read_line(behind.stderr)
    assert node.gpushim("cancel", "--running", "x").stdout == "Cancelled 0 waiter(s), and ended 1 running job(s).\n"
    assert not any(map(is_alive, pids))
    assert (behind.wait(), bystander.poll()) == (0, None)


def test_cancelled_job_is_no_success_and_starts_no_other(node):
    job = detach(node, "--gpus", 2, "--", "sh", "-c", "trap 'exit 0' TERM; echo $$ >pids; sleep 300 & wait")
    detach(node, "--", "touch", "ran")
    pids_in(node.directory / "pids", 1)
    node.gpushim("cancel", "--all", "--running", check=True)
    assert (states(node), node.gpushim("wait", job).returncode) == (["cancelled"] * 2, 128 + signal.SIGTERM)
    assert not (node.directory / "ran").exists()


def test_job_whose_supervisors_are_all_killed_is_lost(node):
    running = detach(node, "--gpus", 2, "--", "sh", "-c", "echo $$ >pids; exec sleep 300")
    waiting = detach(node, "--", "true")
    (pid,) = pids_in(node.directory / "pids", 1)
    for job in jobs(node).values():
        kill_supervisors(job)
    for job in (running, waiting):
        result = node.gpushim("wait", job)
        assert result.returncode == 125 and "is lost" in result.stderr
    assert states(node) == ["lost"] * 2
    refused = node.gpushim("rerun", running)
    assert refused.returncode == 1 and "still has its lease" in refused.stderr
    node.gpushim("cancel", "--running", running, check=True)
    assert not is_alive(pid)


def test_records_of_other_boots_machines_and_releases(node):
    job = detach(node, "--", "true")
    node.gpushim("wait", job, check=True)
    submitted, started, *_ = (node.records / f"{job}.json").read_text().splitlines()
    changes = {"a": {"boot": "earlier"}, "b": {"boot": "other", "host": "far"}, "c": {"format": 2}}
    for letter, change in changes.items():
        first = json.dumps({**json.loads(submitted), **change})
        (node.records / f"{letter * 8}.json").write_text(f'{first}\n{started}\n{{"ended": 1')
    (node.records / "dddddddd.json").write_bytes(b"\xff\n")
    found = {id: job["state"] for id, job in jobs(node).items()}
    assert found == {job: "finished", "a" * 8: "lost", **dict.fromkeys(["b" * 8, "c" * 8, "d" * 8], "unknown")}
    assert "on far" in node.gpushim("jobs").stdout and "on far" in node.gpushim("cancel", "b" * 8).stderr
    assert "later gpushim" in node.gpushim("wait", "c" * 8).stderr

    assert "of 0 job(s)" in node.gpushim("jobs", "--prune", "1h").stdout
    live = detach(node, "--", "sleep", 300)
    assert "of 2 job(s)" in node.gpushim("jobs", "--prune").stdout
    assert set(jobs(node)) == {live, "b" * 8, "c" * 8, "d" * 8}
    assert [file.stem for file in node.records.glob("*.log")] == [live]
    assert "of 3 job(s)" in node.gpushim("jobs", "--prune", "b" * 8, "c" * 8, "d" * 8, live).stdout
    assert {file.stem for file in node.records.iterdir()} == {live}


def test_records_that_are_of_no_use_stand_in_nobodys_way(node):
    job = detach(node, "--name", "x", "--", "true")
    node.gpushim("wait", job, check=True)
    submitted = json.loads((node.records / f"{job}.json").read_text().splitlines()[0])
    gone = {**submitted, "boot": "other", "host": "gone", "submitted": 1}
    (node.records / "aaaaaaaa.json").write_text(json.dumps(gone) + "\n")
    (node.records / "bbbbbbbb.json").write_text('{"command": ' + "[" * 200_000 + "]" * 200_000 + "}\n")
    for suffix in ("json", "log"):
        (node.records / f"cccccccc.{suffix}").touch()
    assert [node.gpushim("wait", word).returncode for word in ("x", "x*", "*")] == [0, 0, 0]
    assert jobs(node)["b" * 8]["state"] == "unknown" and "damaged" in node.gpushim("wait", "b" * 8).stderr
    node.gpushim("jobs", "--prune", "x", check=True)
    assert [file.name for file in node.records.iterdir()] == ["bbbbbbbb.json"]


def test_a_star_stands_for_jobs_without_a_name_too(node):
    detach(node, "--", "sh", "-c", "sleep 0.2; exit 3")
    detach(node, "--name", "x", "--", "true")
    assert node.gpushim("wait", "*").returncode == 3


@pytest.mark.parametrize("ending", ["", "; printf last"])
def test_logs_print_the_last_lines(node, ending):
    job = detach(node, "--", "sh", "-c", f"seq 50000{ending}")
    node.gpushim("wait", job, check=True)
    whole = node.gpushim("logs", job).stdout.splitlines(keepends=True)
    for count in (0, 1, 30000, 60000):
        assert node.gpushim("logs", "-n", count, job).stdout == "".join(whole[max(0, len(whole) - count) :])


def test_full_disk_loses_no_job_in_silence(node):
    need_root()
    script = """
        mkdir state; mount -t tmpfs -o size=64k none state; export XDG_STATE_HOME=$PWD/state
        id=$(gpushim run --detach -- sh -c 'head -c 1000000 /dev/zero && exit 7')
        gpushim wait $id; echo $?
        gpushim run --detach -- touch ran; echo $?
        gpushim jobs --json"""
    result = node.run("unshare", "--mount", "sh", "-c", script)
    waited, refused, listing = result.stdout.splitlines()
    (job,) = json.loads(listing)["jobs"]
    assert (waited, refused, job["state"], "space" in job["output_error"]) == ("7", "125", "finished", True)
    assert "could not be saved" in result.stderr and "cannot keep the job's record" in result.stderr
    assert not (node.directory / "ran").exists()


def test_records_are_private_and_text_stays_text(node, public_build):
    with_other_users(node, public_build)
    home = node.directory / "alice"
    home.mkdir()
    shutil.chown(home, ALICE)
    alice = {"user": ALICE, "env": {"HOME": home}, "umask": 0}
    job = detach(node, "--", "true", "\033[2J", os.fsdecode(b"\xff"), **alice)
    node.gpushim("wait", job, check=True, **alice)
    assert {Path(path).stat().st_mode & 0o77 for path in home.rglob("*")} == {0}
    assert "\033" not in node.gpushim("jobs", **alice).stdout and list(jobs(node, **alice)) == [job]


def test_job_starts_with_no_signal_blocked_or_ignored(node):
    job = detach(node, "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    control = node.run("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    assert node.gpushim("logs", "-f", job).stdout == control


def test_columns_are_aligned_behind_wide_and_combining_characters(node):
    for name in ("训练任务", "e\u0301" * 8, "eightchr"):
        node.gpushim("wait", detach(node, "--name", name, "--", "true"), check=True)
    rows = node.gpushim("jobs", env={"LC_ALL": "C"}).stdout.splitlines()[1:]
    plain = [row.replace("训练任务", "eightchr").replace("\u0301", "") for row in rows]
    assert len(rows) == 3 and len({row.index("finished") for row in plain}) == 1
