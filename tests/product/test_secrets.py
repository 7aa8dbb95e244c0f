"""Other users learn a job's name and its program, and beyond that only what `ps` shows them."""

import os

import pytest
from support.leasing import ALICE, BOB, go_on, script, waiter, with_other_users
from support.node import mpi_rank, read_line

SECRET = "hunter2"


@pytest.fixture
def box(node, public_build):
    """Alice has a job, a notebook, a script's hold, a rank and a waiter, each with the secret."""
    with_other_users(node, public_build)
    client = (node.build.program("client"), "init", "list", "hold")
    options = {"user": ALICE, "preload": True}
    node.jobs = []

    def add(job):
        read_line(job.stdout)
        node.jobs.append(job)

    add(node.start("gpushim", "run", "--name", "sweep", "--", "env", f"KEY={SECRET}", *client, user=ALICE))
    add(node.start(*client, env={"JPY_SESSION_NAME": f"{SECRET}.ipynb"}, **options))
    add(script(node, f"gpushim acquire; read; : {SECRET}", user=ALICE))
    add(node.start("bash", "-c", f'exec -a "sim {SECRET}" "$@"', "-", *client, env=mpi_rank(0, 1), **options))
    node.jobs.append(waiter(node, command=("sh", "-c", f"read line; : {SECRET}"), user=ALICE))
    return node


def stored(node):
    files = list(node.leases.rglob("*"))
    return b"\n".join(os.fsencode(file) + (file.read_bytes() if file.is_file() else b"") for file in files)


def test_no_file_has_a_secret_while_the_jobs_run_or_after(box):
    assert b"command=env" in stored(box) and b"name=sweep" in stored(box)
    assert SECRET.encode() not in stored(box)
    for job in box.jobs:
        go_on(job)
    assert [job.wait() for job in box.jobs] == [0] * 5
    assert SECRET.encode() not in stored(box)


def test_status_shows_what_ps_shows(box):
    status = box.status(user=BOB)
    job, notebook = (gpu["leases"][0] for gpu in status["gpus"][:2])
    assert job["command"].endswith("client init list hold") and SECRET not in job["command"]
    assert status["queue"][0]["command"] == f"sh -c read line; : {SECRET}"
    assert notebook["notebook"] is None
    assert box.status(user=ALICE)["gpus"][1]["leases"][0]["notebook"] == f"{SECRET}.ipynb"


@pytest.mark.parametrize("form", ["--all", "--json", "--prometheus"])
def test_under_hidepid_status_shows_only_names_and_programs(box, form):
    as_bob = f"setpriv --reuid {BOB} --regid {BOB} --clear-groups gpushim status {form}"
    result = box.run("unshare", "--mount", "sh", "-c", f"mount -t proc -o hidepid=2 proc /proc && {as_bob}", check=True)
    assert SECRET not in result.stdout
    assert form == "--prometheus" or ("sweep" in result.stdout and "env" in result.stdout)
