"""A leased GPU is really free, big enough, and well connected to the lease's others."""

import os
import re

import pytest
from support.leasing import ALICE, BOB, BUSY, SHOW, go_on, try_lease, waiter, with_other_users
from support.node import own_lines, read_line, wait_until

GIB = 1 << 30


def run(node, *flags, **options):
    return node.gpushim("run", *flags, "--", *SHOW.split(), **options)


def test_memory_counts_as_use_although_no_process_is_listed(make_node):
    node = make_node("--gpus", 2, "--used", "0:38000")
    assert run(node).stdout == "1\n"
    first, second = node.gpushim("status").stdout.splitlines()[2:]
    assert "no lease" in first and "free" not in first and "free" in second


@pytest.mark.parametrize("use", ["--busy", "--used"])
def test_a_request_that_may_wait_does_not_start_beside_unleased_work(make_node, use):
    node = make_node("--gpus", 1, use, "0:15000")
    sweep = [node.start("gpushim", "run", "--", *SHOW.split()) for _ in range(3)]
    for job in sweep:
        line = read_line(job.stderr)
        assert "GPU 0 in use without a lease" in line and "--min-free" in line
    wait_until(lambda: [entry["candidates"] for entry in node.status()["queue"][:2]] == [[], []])
    assert try_lease(node) == "0"
    assert [run(node, "--min-free", size).stdout for size in (0, "1G")] == ["0\n"] * 2
    assert [job.poll() for job in sweep] == [None] * 3


def waits(node, **options):
    result = run(node, "--wait", 0.1, **options)
    assert result.returncode in (0, BUSY), result.stderr
    return result.returncode == BUSY


def set_work(node, mib, load):
    """Changes the one process that --busy has put on the node."""
    machine, changed = node.root / "machine", node.root / "changed"
    changed.write_text(re.sub(r"(?m)^(process \S+ \d+) \d+ \d+$", rf"\1 {mib} {load}", machine.read_text()))
    changed.replace(machine)  # at once, or a waiter might read an empty node


def test_it_waits_for_work_that_computes_or_has_over_a_tenth_of_the_memory(make_node):
    node = make_node("--gpus", 1, "--busy", "0:500")
    for mib, load, expected in ((500, 90, True), (4200, 0, True), (4000, 0, False), (500, 0, False)):
        set_work(node, mib, load)
        assert waits(node) == expected, (mib, load)
    set_work(node, 39000, 90)
    assert run(node, "--wait", 0).returncode == BUSY
    job = waiter(node)
    set_work(node, 100, 0)
    assert node.next_gpus(job) == [0]


def test_it_waits_whoever_the_work_is_but_not_for_a_desktop(node, make_node, public_build):
    with_other_users(node, public_build)
    (node.directory / "Xorg").symlink_to("/bin/cat")
    desktop, alices = node.start("./Xorg", user=BOB), node.start("cat", user=ALICE)
    for process in (desktop, alices):
        used = with_other_users(make_node("--gpus", 1, "--busy", f"0:30000:{process.pid}"), public_build)
        assert [waits(used, user=user) for user in (ALICE, BOB)] == [process is alices] * 2
    assert f"(pid {alices.pid}, cat, of uid {ALICE})" in run(used, "--wait", 0, user=BOB).stderr


def test_it_never_waits_for_an_ancestor(make_node):
    assert not waits(make_node("--gpus", 1, "--busy", f"0:30000:{os.getpid()}"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--models t4 --used 0:1000", False),
        ("--gpus 1 --used 0:9000", True),
        ("--gpus 1 --wsl --used 0:9000", False),
        ("--gpus 1 --wsl --used 0:30000", True),
        ("--node gh200 --used 0:30000", False),
        ("--node gh200 --used 0:30000 --busy 0:9000", True),
    ],
)
def test_it_does_not_wait_for_what_the_system_keeps(make_node, flags, expected):
    assert waits(make_node(*flags.split()), env={"GPUSHIM_DEVICES": 0}) == expected


def test_memory_jobs_spread_while_one_gpu_stays_free(node):
    assert [node.hold("--memory", "10G").gpus for _ in range(7)] == [[0], [1], [2], [0], [0], [0], [1]]


def test_an_unlimited_share_and_another_users_memory_keep_apart(make_node, public_build):
    node = with_other_users(make_node("--gpus", 2), public_build)
    limited, unlimited = ("--memory", "10G"), ("--share", 0.25)
    assert node.hold(*limited, user=ALICE).gpus == [0]
    assert try_lease(node, *unlimited, user=ALICE) == try_lease(node, *limited, user=BOB) == "0"
    assert node.hold(*unlimited, user=BOB).gpus == [1]
    assert try_lease(node, *unlimited, "--devices", 0, user=BOB) is None
    assert try_lease(node, *limited, "--devices", 1, user=ALICE) is None


def test_promised_memory_counts(make_node):
    node = make_node("--gpus", 2)
    flags = ("--share", 0.25, "--min-free", "30G")
    assert [node.hold(*flags, steps=("init", "contexts", "hold")).gpus for _ in range(2)] == [[0], [1]]
    assert "beyond its promises" in node.gpushim("exec", "--lock", *flags, "true").stderr
    assert node.hold("--share", 0.25, "--min-free", "10G").gpus == [0], "what a job uses is a part of its promise"


def test_jobs_are_packed_by_their_memory(make_node):
    node = make_node("--gpus", 2, "--used", "0:600")
    jobs = [node.hold("--memory", size) for size in ("10G", "10G", "30G", "10G", "10G")]
    assert [job.gpus for job in jobs] == [[0], [0], [1], [1], [0]]
    leases = node.status()["gpus"][1]["leases"]
    assert sorted((lease["share"], lease["memory_limit_bytes"]) for lease in leases) == [
        (0.25, 10 * GIB),
        (0.75, 30 * GIB),
    ]
    assert node.hold("--memory", "10G").gpus == [0]
    last = waiter(node, "--memory", "20G")
    assert "20480 MiB of 1 GPU" in node.gpushim("status").stdout
    go_on(jobs[2])
    assert node.next_gpus(last) == [1]


def test_the_share_follows_from_each_gpus_size(make_node):
    node = make_node("--models", "t4,h100")
    assert [node.hold("--memory", "20G").gpus for _ in range(4)] == [[1]] * 4
    assert node.hold("--memory", "15G").gpus == [0]


@pytest.mark.parametrize(("size", "words"), [("41G", "largest has 40960 MiB"), ("100M", "at least 1G"), ("10", "unit")])
def test_a_memory_that_cannot_be_had_is_refused_at_once(node, size, words):
    result = run(node, "--memory", size)
    (line,) = own_lines(result.stderr)
    assert result.returncode == 125 and "--memory" in line and words in line


def test_status_marks_a_share_that_uses_more_than_its_part(node):
    modest, greedy = (node.hold("--share", share, steps=("init", "contexts", "hold")) for share in (0.5, 0.005))
    leases = {lease["pid"]: lease for lease in node.status()["gpus"][0]["leases"]}
    assert [(leases[job.pid]["memory_used_bytes"], leases[job.pid]["over_share"]) for job in (modest, greedy)] == [
        (300 << 20, False),
        (300 << 20, True),
    ]
    assert node.gpushim("status").stdout.count("over its share") == 1


def test_several_gpus_are_a_connected_set(make_node):
    node = make_node("--node", "dgx-a100")
    node.hold("--devices", "0-2", "--gpus", 3)
    assert try_lease(node, "--gpus", 4) == "4,5,6,7"
    assert try_lease(node, "--gpus", 2) == "4,5"


def test_small_jobs_leave_the_best_sets_whole(make_node):
    node = make_node("--node", "dgx-a100")
    node.hold("--devices", 5)
    assert [node.hold(*flags).gpus for flags in ((), ("--gpus", 2), ("--gpus", 4))] == [[4], [6, 7], [0, 1, 2, 3]]


@pytest.mark.parametrize("content", ["", "1 2 x", "9" * 100000])
def test_a_damaged_file_of_links_is_made_anew(make_node, content):
    node = make_node("--node", "dgx-a100")
    node.hold("--devices", "0-2")
    (links,) = node.leases.glob("gpushim.links.*")
    good = links.read_text()
    links.write_text(content)
    assert (try_lease(node, "--gpus", 4), links.read_text()) == ("4,5,6,7", good)
