"""A `run` inside a lease is a job of its own, in that lease or, once the outer job has ended, beside it."""

import pytest
from support.leasing import BUSY, SHOW, go_on
from support.node import client_command, read_line, wait_until

INNER = f"gpushim run -- {client_command('init', 'list', 'hold')} <&3"


def outer(node, flags, text):
    return node.start("gpushim", "run", *flags.split(), "--", "bash", "-c", f"exec 3<&0; {text}")


def test_inner_runs_divide_the_lease_and_then_queue_for_it(node):
    job = outer(node, "--gpus 2 --devices 2-3 --wait 0 --name outer", f"for _ in 1 2 3; do {INNER} & done; wait")
    assert sorted(node.next_gpus(job) + node.next_gpus(job)) == [2, 3]
    assert "waiting for 1 GPU" in read_line(job.stderr)
    assert [lease["name"] for lease in node.status()["gpus"][2]["leases"]].count("outer") == 1
    go_on(job)
    assert node.next_gpus(job) in ([2], [3])


def test_a_variable_that_the_user_has_exported_still_reaches_the_inner_run(node):
    inner = ("gpushim", "run", "--", *SHOW.split())
    assert node.gpushim("run", "--", *inner, env={"GPUSHIM_GPUS": 2}).stdout == "0,1\n"
    assert node.gpushim("run", "--gpus", 3, "--", "env", "GPUSHIM_GPUS=2", *inner).stdout == "0,1\n"


def test_inner_runs_divide_the_leases_memory(node):
    inner = INNER.replace("run", "run --memory 4G --wait 0", 1)
    job = outer(node, "--memory 8G", f"for _ in 1 2 3; do {inner} || echo $? >&2 & done; wait")
    assert [node.next_gpus(job) for _ in range(2)] == [[0], [0]]
    assert [read_line(job.stderr) for _ in range(2)][1] == f"{BUSY}\n"


@pytest.mark.parametrize(("outers", "inners"), [("--memory 4G", "--memory 30G"), ("--share 0.1", "--share 0.2")])
def test_an_inner_run_cannot_ask_for_more_than_the_lease_has(node, outers, inners):
    result = node.gpushim("run", *outers.split(), "--", "gpushim", "run", *inners.split(), "--", "true")
    assert result.returncode == 125 and "lease on 0.1 of each GPU (4096 MiB)" in result.stderr


@pytest.mark.parametrize("flags", ["", "--time 1h", "--memory 8G --devices 0"])
def test_a_run_among_what_a_job_has_left_behind_takes_a_free_gpu(node, flags):
    job = outer(node, flags, f"(read <&3; {INNER} & {INNER} & wait) &")
    assert job.wait() == 0
    go_on(job)
    assert sorted(node.next_gpus(job) + node.next_gpus(job)) == [1, 2]
    assert [lease["share"] for lease in node.status()["gpus"][1]["leases"]] == [1]


def test_such_a_run_does_not_keep_the_old_lease(node):
    job = outer(node, "", f"(read <&3; exec {INNER}) &")
    job.wait()
    go_on(job)
    assert len(node.next_gpus(job)) == 1
    wait_until(lambda: len(node.held()) == 1)
