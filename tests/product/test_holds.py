"""Ordinary scripts that hold GPUs never put two jobs on one."""

import os
import shlex
import signal

import pytest
from support.leasing import (
    BUSY,
    SHOW,
    account,
    assert_says,
    go_on,
    job,
    keepers,
    kinds,
    queue,
    script,
    try_lease,
    wait_for_kinds,
    waiter,
)
from support.node import client_command, read_line, wait_until
from support.paths import PYTHON


@pytest.fixture
def node(make_node):
    return make_node("--gpus", "2")


def need_namespaces(node):
    if node.run("unshare", "-Urmu", "true").returncode != 0:
        pytest.skip("user namespaces are not allowed here")


def test_last_job_of_a_script_inherits_its_pid_but_not_the_first_jobs_gpu(node):
    first = f"gpushim exec --lock -- sh -c '{client_command()}; exec sleep 60'"
    process = node.start("bash", "-c", f"gpushim acquire --gpus 2 >&2; {first} & read -r _; gpushim exec --lock {SHOW}")
    assert node.next_gpus(process) == [0]
    go_on(process)
    assert read_line(process.stdout) == "1\n"
    os.killpg(process.pid, signal.SIGKILL)


def test_holder_that_becomes_a_job_keeps_its_other_jobs_off_that_gpu(node):
    later = f"(read -r _ <&3; gpushim exec --lock {SHOW})"
    itself = f"exec gpushim exec --lock -- sh -c '{SHOW}; exec sleep 60'"
    process = script(node, f"gpushim acquire --gpus 2 >&2; {later} & {itself}")
    assert read_line(process.stdout) == "0\n"
    go_on(process)
    assert read_line(process.stdout) == "1\n"


def test_job_that_outlives_its_script_keeps_its_gpu_from_the_next_script(node):
    first = script(node, f"gpushim acquire >&2; {job(node)} & wait")
    assert node.next_gpus(first) == [0]
    first.kill()
    wait_for_kinds(node, 0, "part")
    second = node.run("bash", "-c", f"gpushim acquire; gpushim exec --lock {SHOW}; gpushim acquire; true")
    assert second.stdout.split() == ["1", "1"] and "no GPU is free" in second.stderr


def test_metrics_count_a_job_that_outlives_its_script_beside_another_scripts_hold(node):
    half = "gpushim acquire --share 0.5 --devices 0"
    first = script(node, f"{half} >&2; {job(node)} & wait")
    assert node.next_gpus(first) == [0]
    first.kill()
    wait_for_kinds(node, 0, "part")
    assert read_line(script(node, f"{half}; read -r _").stdout) == "0\n"
    assert try_lease(node, "--share", "0.01", "--devices", 0) is None
    metrics = node.gpushim("status", "--prometheus").stdout.splitlines()
    assert f'gpushim_gpu_leased_ratio{{gpu="0",uuid="{node.uuids[0]}"}} 1' in metrics
    assert f'gpushim_user_leased_gpus{{user="{account(os.getuid())}"}} 1' in metrics


def test_release_under_a_running_job_does_not_free_its_gpu(node):
    again = f"gpushim release 0; gpushim acquire; gpushim exec --lock {SHOW}"
    running = f"gpushim exec --lock -- sh -c '{SHOW}; exec sleep 60'"
    process = script(node, f"gpushim acquire; {running} & read -r _; {again}; wait")
    assert [read_line(process.stdout) for _ in range(2)] == ["0\n", "0\n"]
    go_on(process)
    assert [read_line(process.stdout) for _ in range(2)] == ["1\n", "1\n"]
    assert (kinds(node, 0), try_lease(node)) == (["part"], None)


def test_two_scripts_of_one_user_do_not_borrow_from_each_other(make_node):
    node = make_node("--gpus", "1")
    idle = script(node, "gpushim acquire --share 0.5; read -r _; true")
    assert read_line(idle.stdout) == "0\n"
    busy = script(node, f"gpushim acquire --share 0.5 >&2; {job(node, '--lock --share 0.5')}; true")
    assert node.next_gpus(busy) == [0]
    busy.kill()
    wait_for_kinds(node, 0, "hold", "part")
    assert try_lease(node, "--share", 0.5) is None


@pytest.mark.parametrize(
    "call",
    [
        "subprocess.check_output('gpushim acquire', shell=True)",
        "subprocess.check_output('gpushim acquire 2>&1 | cat', shell=True)",
        "subprocess.check_output('cd / && gpushim acquire;', shell=True, executable='bash')",
        "os.popen('gpushim acquire').read()",
        "os.popen('gpu_lock --id').read()",
    ],
)
def test_hold_taken_through_a_passing_shell_is_the_programs(node, call):
    program = node.start(PYTHON, "-uc", f"import os, subprocess; print(int({call})); input()")
    assert read_line(program.stdout) == "0\n"
    assert [lease["pid"] for lease in node.status()["gpus"][0]["leases"]] == [program.pid]
    assert try_lease(node) == "1"


def test_acquire_whose_script_has_gone_holds_nothing_for_init(node):
    late = "while kill -0 $$ 2>/dev/null; do sleep 0.01; done; exec gpushim acquire"
    process = node.start("bash", "-c", f"({late}) &")
    process.wait()
    output, errors = process.communicate()
    assert (output, node.held()) == ("", []) and "--pid" in errors


def test_first_program_takes_all_that_is_held_and_the_second_gets_the_least_used(node):
    holding = "export CUDA_VISIBLE_DEVICES=$(gpushim acquire --gpus 2)"
    first = f"sleep 60 | gpushim exec -- {client_command('init', 'list', 'hold')}"
    process = script(node, f"{holding}; {first} & read -r _; gpushim exec -- {client_command()}; wait")
    assert node.next_gpus(process) == [0, 1]
    go_on(process)
    assert node.next_gpus(process) == [1]


@pytest.mark.parametrize("flags", ["--gpus 1", "--lock"])
def test_workers_that_ask_for_one_gpu_divide_the_hold(node, flags):
    holding = "export CUDA_VISIBLE_DEVICES=$(gpushim acquire --gpus 2)"
    process = script(node, f"{holding}; {job(node, flags)} & {job(node, flags)} & wait")
    assert sorted(node.next_gpus(process) for _ in range(2)) == [[0], [1]]


def test_change_of_host_name_leaves_a_jobs_children_their_lease(node):
    need_namespaces(node)
    node.hold()
    renamed = f"hostname renamed && {client_command()} && gpushim exec --lock {client_command()}"
    result = node.run("unshare", "-Uru", "gpushim", "exec", "--lock", "sh", "-c", renamed)
    assert (node.seen(result), result.stderr) == ([[1], [1]], "")


def test_killed_scripts_acquire_leaves_the_queue(node):
    node.hold()
    process = script(node, "gpushim acquire --gpus 2 --wait; true")
    assert "waiting for" in read_line(process.stderr)
    assert try_lease(node) is None
    process.kill()
    assert_says(read_line(process.stderr), "holder-ended")
    assert (queue(node), try_lease(node)) == ([], "1")


@pytest.mark.parametrize("behind_it", [0, 3])
@pytest.mark.parametrize("second", ["gpushim acquire --wait", f"gpushim exec --lock --wait --devices 1 {SHOW}"])
def test_script_passes_a_waiter_that_needs_what_it_holds(node, second, behind_it):
    process = script(node, f"gpushim acquire; read -r _; {second}; read -r _; true")
    assert read_line(process.stdout) == "0\n"
    large = waiter(node, "--gpus", 2)
    for _ in range(behind_it):
        waiter(node)
    go_on(process)
    assert read_line(process.stdout) == "1\n"
    go_on(process)
    assert node.next_gpus(large) == [0, 1]


def test_script_does_not_pass_a_waiter_that_can_do_without_its_gpu(make_node):
    node = make_node("--gpus", "3")
    process = script(node, "gpushim acquire; read -r _; gpushim acquire; echo $?")
    assert read_line(process.stdout) == "0\n"
    node.hold()
    waiter(node, "--gpus", 2)
    go_on(process)
    assert read_line(process.stdout) == f"{BUSY}\n"


def test_job_uses_its_scripts_hold_on_a_full_file_system(node):
    need_namespaces(node)
    fill = 'mount -t tmpfs -o size=64k none "$GPUSHIM_LOCK_DIR"; cat /dev/zero >"$GPUSHIM_LOCK_DIR/filler"'
    holder = f"gpushim acquire --devices 1; gpushim exec --lock {SHOW}; gpushim release 1; gpushim acquire --gpus 2; :"
    result = node.run("unshare", "-Urm", "sh", "-c", f"{fill}; bash -c {shlex.quote(holder)}")
    assert "No space left" in result.stderr and result.stdout.split() == ["1", "1", "0,1"], result.stderr


def test_job_keeps_its_gpu_when_the_keeper_is_killed(node):
    process = script(node, f"gpushim acquire --gpus 2 >&2; {job(node)}; true")
    assert node.next_gpus(process) == [0]
    (keeper,) = keepers(node)
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: node.held() == [0])
    assert try_lease(node) == "1"


def test_replaced_directory_ends_keepers_and_the_waiter_goes_on(node):
    assert node.gpushim("acquire", "--for", "1m", "--gpus", 2).returncode == 0
    process = node.start("gpushim", "acquire", "--for", "1m", "--wait")
    assert "waiting for" in read_line(process.stderr)
    (node.directory / "empty").mkdir()
    wait_until(lambda: node.run("sh", "-c", "rm -rf leases/* && mv -T empty leases").returncode == 0)
    assert (process.communicate(timeout=60)[0], process.returncode) in (("0\n", 0), ("1\n", 0))
    wait_until(lambda: len(keepers(node)) == len(node.held()) == 1)
    node.gpushim("release", *node.held(), check=True)


def test_two_scripts_that_wait_for_each_other_are_parted_by_a_time_limit(node):
    scripts = []
    for limit in ("60", "0.3"):
        scripts.append(script(node, f"gpushim acquire; read -r _; gpushim acquire --wait {limit}; echo $?"))
        read_line(scripts[-1].stdout)
    for process in scripts:
        go_on(process)
    assert [process.stdout.read().split() for process in scripts] == [["1", "0"], [str(BUSY)]]


def test_reservation_is_extended(node):
    assert node.gpushim("acquire", "--for", "2", "--gpus", 2).stdout == "0,1\n"
    (before,) = node.status()["gpus"][1]["leases"]
    assert node.gpushim("acquire", "--extend", 1, "--for", "1h").stdout == "1\n"
    (after,) = node.status()["gpus"][1]["leases"]
    assert (after["kind"], after["until"]) == ("reservation", before["until"] + 3600)
    wait_until(lambda: node.held() == [1])
    assert node.gpushim("acquire", "--extend", 1, "--for", "forever").returncode == 0
    assert [lease["until"] for lease in node.status()["gpus"][1]["leases"]] == [None]
    assert (node.gpushim("release", 1).returncode, node.held()) == (0, [])


def test_owner_of_a_reservation_is_told_how_to_extend_it(node):
    assert node.gpushim("acquire", "--for", "1m", "--devices", 1).returncode == 0
    again = node.gpushim("acquire", "--for", "1h", "--devices", 1)
    assert again.returncode == BUSY and f"held by {account(os.getuid())} (reserved)" in again.stderr
    assert "gpushim acquire --extend 1 --for" in again.stderr
    for flags, status in ((["0", "--for", "1h"], 1), (["9", "--for", "1h"], 125), (["1"], 125)):
        assert node.gpushim("acquire", "--extend", *flags).returncode == status
    assert node.gpushim("release", 1).returncode == 0
