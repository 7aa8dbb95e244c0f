"""acquire, release, reservations and gpu_lock."""

import getpass
import json
import os
import signal

import pytest
from support.leasing import keepers, with_other_users
from support.node import read_line, wait_until
from support.paths import PYTHON, SOURCE, build, need_root

ALICE, BOB = 60001, 60002


def script(node, text, shell="bash"):
    """It runs until its input ends. Returns it with its first line."""
    process = node.start(shell, "-c", f"{text}; read -r _; true")
    return process, read_line(process.stdout).strip()


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize(
    "call",
    [
        "gpushim acquire",
        "gpushim acquire 2>/dev/null",
        "gpushim acquire | cat",
        "(gpushim acquire; true)",
        "timeout 9 gpushim acquire",
    ],
)
def test_lease_is_held_for_the_script(node, shell, call):
    process, answer = script(node, f"ID=$( {call} ); echo $ID", shell)
    (lease,) = node.status()["gpus"][0]["leases"]
    assert (answer, lease["pid"], lease["kind"]) == ("0", process.pid, "hold")
    process.kill()
    wait_until(lambda: not node.lease_files() and not keepers(node))


def test_pid_overrides(node):
    other = node.start("cat")
    report = json.loads(node.gpushim("acquire", "--pid", other.pid, "--gpus", 2, "--json").stdout)
    assert report == {"visible_devices": "0,1", "uuids": node.uuids[:2], "pid": other.pid}
    assert (node.gpushim("release", 1).returncode, node.held()) == (0, [0])
    other.communicate()
    wait_until(lambda: node.held() == [])
    gone = node.gpushim("acquire", "--pid", other.pid)
    assert gone.returncode == 125 and f"no process {other.pid}" in gone.stderr


def test_scripts_programs_use_its_lease(node):
    node.hold()
    client = f"gpushim exec {build.program('client')} init list"
    result = node.run(
        "bash", "-c", f"ID=$(gpushim acquire --devices 2); CUDA_VISIBLE_DEVICES=$ID {client}; {client}; true"
    )
    assert (node.seen(result), result.stderr) == ([[2], [2]], "")


def test_scripts_jobs_divide_its_gpus_and_keep_them_when_it_ends(node):
    job = f"gpushim exec --lock --wait -- {build.program('client')} init list hold <&3 &"
    process = node.start(
        "bash", "-c", f"export CUDA_VISIBLE_DEVICES=$(gpushim acquire --gpus 2); exec 3<&0; {job * 3} wait"
    )
    assert sorted(node.next_gpus(process) for _ in range(2)) == [[0], [1]]
    wait_until(lambda: node.status()["queue"])
    process.kill()
    wait_until(lambda: not keepers(node))
    assert node.held() == [0, 1]
    print(file=process.stdin, flush=True)
    assert node.next_gpus(process) in ([0], [1])


def test_scripts_job_goes_elsewhere_when_its_hold_is_in_use(node):
    job = f"gpushim exec --lock -- {build.program('client')} init list hold <&3 &"
    process = node.start("bash", "-c", f"ID=$(gpushim acquire --devices 2); exec 3<&0; {job * 2} wait")
    assert sorted(node.next_gpus(process) for _ in range(2)) == [[0], [2]]


def test_part_of_a_share_is_not_counted_twice(make_node):
    node = make_node("--gpus", "1")
    job = f"gpushim exec {build.program('client')} init list hold"
    assert node.next_gpus(node.start("bash", "-c", f"ID=$(gpushim acquire --share 0.5); {job}; true")) == [0]
    assert [node.gpushim("exec", "--lock", "--share", share, "true").returncode for share in (0.6, 0.5)] == [75, 0]


def test_acquire_prints_a_uuid_where_an_index_could_be_another_card(make_node):
    node = make_node("--models", "t4,h100")
    _, answer = script(node, "gpushim acquire")
    assert answer == node.uuids[1]
    assert (node.gpushim("release", answer).returncode, node.held()) == (0, [])


def test_release_ends_only_the_callers_own(node):
    first, _ = script(node, "gpushim acquire --share 0.3")
    second, _ = script(node, "gpushim acquire --share 0.3")
    script(node, "gpushim acquire --share 0.3 >/dev/null; gpushim release 0; echo")
    assert sorted(lease["pid"] for lease in node.status()["gpus"][0]["leases"]) == sorted([first.pid, second.pid])
    assert "--pid" in node.gpushim("release", 0).stderr
    assert node.gpushim("release", 0, "--pid", first.pid).returncode == 0
    assert [lease["pid"] for lease in node.status()["gpus"][0]["leases"]] == [second.pid]


def test_release_refuses_what_it_cannot_end(node):
    node.hold()
    for gpu, status, words in ((0, 1, "ends with the job"), (1, 1, "not held"), (9, 125, "'9'"), ("x", 125, "'x'")):
        result = node.gpushim("release", gpu)
        assert result.returncode == status and words in result.stderr
    assert node.held() == [0]


def test_reservation_outlives_the_login_and_a_cleaner(node):
    login, answer = script(node, "gpushim acquire --for forever")
    os.killpg(login.pid, signal.SIGHUP)
    login.wait()
    assert (answer, node.held()) == ("0", [0])
    node.lease_files()[0].unlink()
    assert node.held() == [0]
    wait_until(lambda: node.status()["gpus"][0]["leases"][0]["kind"] == "reservation")
    assert (node.gpushim("release", 0).returncode, node.held()) == (0, [])
    wait_until(lambda: not keepers(node) and not node.lease_files())


def test_reservation_ends_at_its_time(node):
    assert node.gpushim("acquire", "--for", "0.3").stdout == "0\n"
    wait_until(lambda: not keepers(node) and node.held() == [])
    for bad in ("0", "8 o'clock", ""):
        assert node.gpushim("acquire", "--for", bad).returncode == 125


def test_only_the_owners_jobs_use_a_reservation(node, public_build):
    need_root()
    node.use(public_build)
    assert node.gpushim("acquire", "--for", "2m", "--devices", 2, user=ALICE).stdout == "2\n"
    assert node.gpushim("exec", "--lock", "--devices", 2, "true", user=BOB).returncode == 75
    assert node.gpushim("release", 2, user=BOB).returncode == 1
    node.start(node.build.command, "exec", "--lock", "--wait", "--devices", 2, "true", user=BOB)
    wait_until(lambda: node.status()["queue"])
    assert [node.hold(user=ALICE).gpus for _ in range(2)] == [[2], [0]]
    assert node.gpushim("release", 2, user=ALICE).returncode == 0
    assert node.held() == [0, 2]


@pytest.mark.parametrize("command", ["gpu_lock", "gpu_lock.py"])
def test_gpu_lock_command(make_node, command):
    node = make_node("--gpus", "2")
    caller, answer = script(node, f"echo $({command} --id)")
    assert (answer, node.run(command, "--id-to-hog").stdout) == ("0", "1\n")
    full = node.run(command, "--id", caller.pid)
    assert (full.returncode, full.stdout, full.stderr) == (0, "-1\n", "")
    caller.kill()
    wait_until(lambda: node.held() == [1])
    listing = node.run(command).stdout
    assert f"Board 0: free\nBoard 1: {getpass.getuser()}\n" in listing and "--id-to-hog" in listing
    assert (node.run(command, "--free", 1).stdout, node.held()) == ("Lock freed\n", [])
    assert node.run(command, "--free", 1).returncode == 1
    assert node.run(command, "--idd").returncode == 125


@pytest.mark.parametrize(
    ("flags", "visible", "second"), [(["--models", "t4,h100,a100"], None, 2), (["--gpus", "4"], "3,1", 1)]
)
@pytest.mark.parametrize("preload", [False, True])
def test_ids_are_cuda_device_numbers(make_node, flags, visible, second, preload):
    node = make_node(*flags)
    env = {"CUDA_VISIBLE_DEVICES": visible}
    node.hold(env=env)
    text = f"gpu_lock --id; {build.program('client')} init list; gpushim status --json; true"
    number, report, status = node.run("bash", "-c", text, env=env, preload=preload).stdout.splitlines()
    (locked,) = [
        gpu["index"] for gpu in json.loads(status)["gpus"] if gpu["leases"] and gpu["leases"][0]["kind"] == "hold"
    ]
    assert node.numbers(json.loads(report))[int(number)] == locked == second


def test_originals_symlink_counts_as_held(node):
    (node.leases / "gpu_lock_0").symlink_to("/dev/null")
    assert node.hold().gpus == [1]
    assert node.status()["gpus"][0]["leases"][0]["kind"] == "gpu_lock"
    assert node.run("gpu_lock", "--free", 0).returncode == 0 and node.held() == [1]


def test_python_module(make_node):
    node = make_node("--gpus", "2")
    text = """
import gpu_lock, os, pwd
assert gpu_lock.board_ids() == [0, 1]
assert [gpu_lock.obtain_lock_id(), gpu_lock.obtain_lock_id_to_hog()] == [0, 1]
assert gpu_lock.obtain_lock_id(os.getppid()) == -1
assert gpu_lock.owner_of_lock(1) == pwd.getpwuid(os.getuid()).pw_name
assert [gpu_lock.free_lock(1), gpu_lock.free_lock(1), gpu_lock.free_lock(7)] == [True, False, False]
assert gpu_lock.owner_of_lock(1) == ""
"""
    result = node.run(PYTHON, "-c", text, env={"PYTHONPATH": SOURCE / "python"})
    assert result.returncode == 0, result.stderr
    wait_until(lambda: node.held() == [])


def test_gpu_lock_on_a_machine_without_gpus(make_node):
    node = make_node("--gpus", "1", "--deny", "0")
    text = "import gpu_lock; print(gpu_lock.board_ids(), gpu_lock.obtain_lock_id())"
    assert node.run(PYTHON, "-c", text, env={"PYTHONPATH": SOURCE / "python"}).stdout == "[] -1\n"


def test_release_takes_the_id_that_status_shows(node):
    holders = [node.start("cat") for _ in range(2)]
    for holder in holders:
        assert node.gpushim("acquire", "--gpus", 2, "--share", 0.5, "--pid", holder.pid).stdout == "0,1\n"
    first, second = node.status()["gpus"][0]["leases"]
    assert node.gpushim("release", second["id"].upper()).returncode == 0
    assert [[lease["id"] for lease in gpu["leases"]] for gpu in node.status()["gpus"][:2]] == [[first["id"]]] * 2

    job = node.hold()
    (lease,) = node.status()["gpus"][job.gpus[0]]["leases"]
    assert "ends with the job" in node.gpushim("release", lease["id"]).stderr and job.gpus[0] in node.held()


def test_a_reservation_for_a_few_seconds_says_so(node):
    assert "write --for 8h" in node.gpushim("acquire", "--for", 8).stderr
    assert node.gpushim("acquire", "--for", "8s").stderr == ""
    assert node.gpushim("release", "0,1").returncode == 0


def test_root_ends_anyones_reservation(node, public_build):
    with_other_users(node, public_build)
    for _ in range(2):
        node.gpushim("acquire", "--for", "1h", user=ALICE, check=True)
    refused = node.gpushim("release", 0, user=BOB)
    assert refused.returncode == 1 and "only its owner or root" in refused.stderr
    node.gpushim("release", node.status()["gpus"][1]["leases"][0]["id"], check=True)
    node.gpushim("release", 0, check=True)
    wait_until(lambda: node.held() == [] and keepers(node) == [])
