"""A job with --time may use the GPUs that are kept for a waiter, if it ends before that could start."""

import pytest
from support.leasing import ALICE, BOB, BUSY, CAROL, go_on, waiter, with_other_users
from support.node import read_line


@pytest.fixture
def box(node, public_build):
    return with_other_users(node, public_build)


def start(node, *flags, user=CAROL):
    return node.start("gpushim", "run", *flags, "--", node.build.program("client"), "init", "list", "hold", user=user)


def is_admitted(node, *flags):
    result = node.gpushim("run", "--wait", 0, *flags, "--", "true", user=CAROL)
    assert result.returncode in (0, BUSY), result.stderr
    return result.returncode == 0


@pytest.mark.parametrize(("limit", "fits", "too_long"), [([], "1h", "61m"), (["--time", "8h"], "7h", "9h")])
def test_a_job_that_ends_in_time_passes_the_waiter(box, limit, fits, too_long):
    assert box.next_gpus(start(box, *limit, user=ALICE)) == [0]
    waiter(box, "--gpus", 4, user=BOB)
    waiter(box, user=CAROL)
    assert [is_admitted(box, *flags) for flags in ([], ["--time", too_long], ["--time", fits])] == [False, False, True]


def test_a_backfilled_job_never_justifies_another(box):
    first = box.hold(user=ALICE)
    large = waiter(box, "--gpus", 4, user=BOB)
    backfilled = start(box, "--time", "50m")
    assert box.next_gpus(backfilled) == [1]
    first.communicate("\n")
    later = start(box, "--time", "1m")
    assert "waiting for" in read_line(later.stderr)
    go_on(backfilled)
    assert box.next_gpus(large) == [0, 1, 2, 3]
    assert later.poll() is None


def test_inside_a_lease_the_lease_itself_justifies_nothing(node):
    script = (
        "gpushim run --time 5m -- sh -c 'echo; exec cat' <&3 | { read; "
        "gpushim run --gpus 2 -- true 2>&1 | { read; "
        "for limit in 10m 1m; do gpushim run --wait 0 --time $limit -- true; echo $?; done; }; }"
    )
    job = node.start("gpushim", "run", "--gpus", 2, "--", "bash", "-c", f"exec 3<&0; {script}")
    assert [read_line(job.stdout) for _ in range(2)] == [f"{BUSY}\n", "0\n"]


def test_status_says_for_whom_an_idle_gpu_is_kept(box):
    box.hold(user=ALICE)
    waiter(box, "--gpus", 3, "--devices", "0-2", user=BOB)
    status = box.status()
    (kept_for,) = [entry["id"] for entry in status["queue"]]
    assert [gpu["kept_for"] for gpu in status["gpus"]] == [None, kept_for, kept_for, None]
    rows = box.gpushim("status").stdout.splitlines()[3:6]
    assert ["kept for" in row and kept_for in row and str(BOB) in row for row in rows] == [True, True, False]
    assert "free" in rows[2] and "free" not in rows[0]
