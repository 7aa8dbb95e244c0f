"""gpushim rerun, and run's --after and --first."""

import os
import random
import shutil
import signal

import pytest
from support.jobs import detach, end_jobs, jobs, states
from support.leasing import ALICE, BOB, go_on, script, waiter, with_other_users
from support.node import read_line, wait_until
from support.paths import SOURCE
from support.sandbox import first_processes, unshared


@pytest.fixture
def node(node):
    yield node
    end_jobs(node)


def rerun(node, *words, **options):
    return node.gpushim("rerun", *words, check=True, **options).stdout.split()


def output(node, job):
    node.gpushim("wait", job)
    return node.gpushim("logs", job).stdout


def test_a_rerun_has_the_request_the_directory_and_the_variables(node):
    odd = os.fsdecode(b"a\xff\n b")
    (node.directory / odd).mkdir()
    report = ("sh", "-c", 'printf "%s|" "$PWD" "$VALUE" "$OTHER" "$0" $CUDA_VISIBLE_DEVICES $(umask) | od -c', odd)
    flags = ("--gpus", 2, "--devices", "2-3", "--time", "1h", "--name", "x")
    first = detach(node, *flags, "--", *report, cwd=node.directory / odd, env={"VALUE": odd}, umask=0o027)
    expected = output(node, first)
    (second,) = rerun(node, "x", env={"OTHER": 1, "GPUSHIM_DEVICES": 0})
    assert output(node, second) == expected
    old, new = jobs(node).values()
    assert (old["replaced_by"], new["name"], new["gpus"], new["time_limit_seconds"]) == (second, "x", ["2", "3"], 3600)


def test_the_new_job_replaces_the_old(node):
    first = detach(node, "--name", "x", "--", "sh", "-c", "cat result")
    assert node.gpushim("wait", first).returncode == 1
    (node.directory / "result").write_text("good\n")
    assert len(rerun(node, "--failed")) == 1
    assert [node.gpushim("wait", word).returncode for word in (first, "x", "x*")] == [0] * 3
    assert node.gpushim("logs", first).stdout == "good\n"
    assert output(node, detach(node, "--after", first, "--", "echo", "next")) == "next\n"
    assert rerun(node, "--failed", "--lost") == [] and "No such job" in node.gpushim("jobs", "--failed").stdout


@pytest.mark.parametrize(
    "around", ["gpushim run --devices 2 -- {}", "export CUDA_VISIBLE_DEVICES=$(gpushim acquire --devices 2); {}"]
)
def test_a_rerun_leaves_out_what_belonged_to_the_old_lease(node, around):
    submit = "sh -c 'gpushim wait $(gpushim run --detach --name x -- printenv CUDA_VISIBLE_DEVICES)'"
    assert script(node, around.format(submit), env={"CUDA_VISIBLE_DEVICES": "1,2"}).wait() == 0
    assert output(node, "x") == "2\n"
    wait_until(lambda: node.held() == [])
    node.hold("--devices", 2)
    assert output(node, *rerun(node, "x")) == ("1\n" if "acquire" not in around else "0\n")


def test_rerun_says_what_it_cannot_do(node):
    shutil.copytree(SOURCE / "tests/stored/0.3/jobs", node.directory / ".local/state/gpushim/jobs")
    old = next(job for job in jobs(node).values() if job["state"] == "finished")
    live = detach(node, "--", "sleep", 300)
    for words, says in (
        ([old["id"]], "lacks the flags and the variables"),
        ([live], "still running"),
        ([], "--failed"),
    ):
        result = node.gpushim("rerun", *words)
        assert result.returncode != 0 and says in result.stderr and result.stdout == ""


def test_after_holds_nothing_until_those_jobs_have_succeeded(node):
    os.mkfifo(node.directory / "fifo")
    detach(node, "--name", "a", "--", "grep", "-q", "yes", "fifo")
    detach(node, "--name", "b", "--", "true")
    second = detach(node, "--after", "a", "--after=b", "--gpus", 4, "--", "true")
    third = detach(node, "--after", second, "--", "echo", "ran")
    node.gpushim("wait", "b", check=True)
    assert node.status()["queue"] == [] and "of 0 job(s)" in node.gpushim("jobs", "--prune").stdout
    refused = node.gpushim("run", "--detach", "--after", "a", "--gpus", 5, "--", "true")
    assert refused.returncode == 125 and "asks for 5" in refused.stderr
    (node.directory / "fifo").write_text("no\n")
    assert f"skipped, because job {second} did not succeed" in output(node, third)
    assert states(node) == ["finished", "finished", "skipped", "skipped"]
    assert len(rerun(node, "--failed")) == 3
    (node.directory / "fifo").write_text("yes\n")
    assert output(node, third) == "ran\n"


def test_detached_jobs_keep_to_their_scripts_hold_however_long_they_wait(node):
    submit = "gpushim run --detach --name"
    jobs = f"{submit} a -- sleep 2.5; {submit} b -- true; {submit} c --after b -- true"
    assert (
        node.run("bash", "-c", f"export CUDA_VISIBLE_DEVICES=$(gpushim acquire); {jobs}; gpushim wait '*'").returncode
        == 0
    )


def test_a_job_that_waits_for_others_can_be_cancelled(node):
    later = detach(node, "--after", detach(node, "--", "sleep", 300), "--", "true")
    assert node.gpushim("cancel", later).stdout == "Cancelled 1 waiter(s).\n"
    assert states(node) == ["running", "cancelled"]


def test_first_passes_its_users_waiters_and_nobody_elses(make_node, public_build):
    node = with_other_users(make_node("--gpus", 1), public_build)
    holder = node.hold()
    ordinary = [waiter(node, user=ALICE) for _ in range(3)]
    bobs = waiter(node, user=BOB)
    urgent = node.start("gpushim", "run", "--first", node.build.program("client"), "init", "list", "hold", user=ALICE)
    read_line(urgent.stderr)
    for ending, starting in zip([holder, bobs, urgent, *ordinary], [bobs, urgent, *ordinary], strict=False):
        go_on(ending)
        assert node.next_gpus(starting) == [0]


# Each seventh fails at its first try. Each says when it starts, and checks that the job before it is done.
SWEEP_JOB = """
trap 'echo checkpoint' USR1
echo $1 >>starts
seq 50
[ -z "$2" ] || [ -e done.$2 ] || echo $1 >>too-early
if [ $(($1 % 7)) = 0 ] && mkdir failed.$1 2>/dev/null; then exit 1; fi
[ $1 -lt 120 ] || until [ -e rebooted ]; do sleep 0.05; done
seq 51 100
touch done.$1
"""
SWEEP = """
for i in $(seq 200); do
  before=; [ $((i % 5)) = 0 ] && before=$((i - 3))
  gpushim run --detach --name s$i ${before:+--after s$before} -- sh train.sh $i $before >/dev/null
done
echo queued
while read -r signal; do pkill -$signal -f 'train.sh 1[2-9][0-9]' || true; echo sent; done
"""


def test_a_sweep_survives_failures_signals_and_a_crash(node):
    (node.directory / "train.sh").write_text(SWEEP_JOB)
    (node.directory / "sweep.sh").write_text(SWEEP)
    machine = node.start(*unshared("sh", "sweep.sh"))
    assert read_line(machine.stdout) == "queued\n"
    for name in random.Random(1).choices(["USR1", "CONT"], k=10):
        print(name, file=machine.stdin, flush=True)
        assert read_line(machine.stdout) == "sent\n"
    wait_until(lambda: states(node)[119:].count("running") == 4)
    # The kernel kills all the processes of a namespace with its first.
    os.kill(*first_processes(machine), signal.SIGKILL)
    machine.wait()
    assert states(node).count("lost") > 50
    (node.directory / "rebooted").touch()

    at_once = [node.start("gpushim", "rerun", "--lost") for _ in range(2)]
    assert [process.wait() for process in at_once] == [0, 0]
    for _ in range(3):
        node.gpushim("wait", "s*")
        rerun(node, "--failed", "--lost")
    node.gpushim("wait", "*", check=True)
    records = jobs(node).values()
    starts = (node.directory / "starts").read_text().split()
    for number in range(1, 201):
        *replaced, last = (job for job in records if job["name"] == f"s{number}")
        assert all(job["replaced_by"] and job["exit_status"] != 0 for job in replaced) and last["exit_status"] == 0
        assert starts.count(str(number)) <= 1 + sum(job["started"] is not None for job in replaced)
        with open(last["output"]) as log:
            assert [line for line in log.read().split() if line != "checkpoint"] == list(map(str, range(1, 101)))
    assert not (node.directory / "too-early").exists()
