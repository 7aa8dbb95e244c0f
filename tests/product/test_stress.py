"""docs/testing.md gives STRESS_CONTENDERS and STRESS_ACQUISITIONS for the long runs."""

import os

import pytest
from support.leasing import waiter, with_other_users
from support.node import wait_until
from support.stress import EVERYONE, Stress

CONTENDERS = int(os.environ.get("STRESS_CONTENDERS", "48"))
ACQUISITIONS = int(os.environ.get("STRESS_ACQUISITIONS", "600"))
SEED = int(os.environ.get("STRESS_SEED", "1"))


@pytest.mark.parametrize("wait", [True, False], ids=["queueing", "racing"])
def test_no_double_booking_leak_or_stuck_waiter(make_node, public_build, wait):
    node = make_node("--gpus", "8")
    stress = Stress(node, public_build.program("stress_holder"), [public_build.library], SEED, wait)
    counts = stress.run(CONTENDERS, ACQUISITIONS)
    print(dict(counts))
    assert set(+counts) <= {"acquired", "killed", "stopped"} | (set() if wait else {"busy"})
    assert counts["acquired"] >= ACQUISITIONS and counts["killed"] and counts["stopped"]
    assert (node.held(), node.status()["queue"]) == ([], [])
    assert node.hold("--gpus", 8).gpus == list(range(8))


@pytest.mark.parametrize("wait", [True, False], ids=["queueing", "racing"])
def test_nor_among_holds_reservations_and_ranks(make_node, public_build, wait):
    node = make_node("--gpus", "8")
    stress = Stress(node, public_build.program("stress_holder"), [public_build.library], SEED, wait, EVERYONE)
    counts = stress.run(CONTENDERS, ACQUISITIONS)
    print(dict(counts))
    kept = {"held", "in a hold", "reserved", "in a reservation", "extended", "released"}
    assert set(+counts) <= kept | {"acquired", "ranked", "killed", "stopped", "busy"}
    assert all(counts[event] for event in ("held", "in a hold", "reserved", "released", "ranked", "killed", "stopped"))
    wait_until(lambda: (node.held(), node.status()["queue"]) == ([], []))
    assert node.hold("--gpus", 8).gpus == list(range(8))


def test_nobody_waits_for_a_waiter_that_a_reservation_bars(make_node, public_build):
    node = with_other_users(make_node("--gpus", "8"), public_build)
    node.gpushim("acquire", "--for", "20m", check=True)
    waiter(node, "--gpus", 8, user=65533)
    stress = Stress(node, public_build.program("stress_holder"), [public_build.library], SEED, wait=True)
    counts = stress.run(CONTENDERS, ACQUISITIONS)
    assert set(+counts) <= {"acquired", "killed", "stopped"} and counts["acquired"] >= ACQUISITIONS
    node.gpushim("release", 0, check=True)


def test_witness_catches_a_double_booked_hold(make_node, public_build):
    broken = public_build.program("libgpushim_endless_holds.so")
    roles = ("script-that-leaves", "script-that-becomes-a-job")
    stress = Stress(make_node("--gpus", "8"), public_build.program("stress_holder"), [broken], SEED, True, roles)
    counts = stress.run(24, 3000)
    print(dict(counts))
    assert counts["overbooked"] and counts["held"]


def test_witness_catches_a_build_that_does_not_verify(make_node, public_build):
    broken = public_build.program("libgpushim_unverified.so")
    stress = Stress(make_node("--gpus", "8"), public_build.program("stress_holder"), [broken], SEED, wait=False)
    counts = stress.run(CONTENDERS, 100000)
    print(dict(counts))
    assert counts["overbooked"]
