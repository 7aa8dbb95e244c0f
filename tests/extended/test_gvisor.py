"""gpushim under gVisor, which many rented GPUs are behind. The driver is a mock."""

import json
import re
import shutil

import pytest
from support.hardware_check import SCRIPT, with_mock_driver
from support.paths import build, tool
from support.sandbox import sandboxed

# The other groups need NVIDIA's runtime, which does not start on the mock.
GROUPS = ("variable", "grammar", "discovery", "nvml", "times", "launches", "leases", "driver", "getenv", "ipc", "nccl")


@pytest.fixture
def node(make_node):
    node = with_mock_driver(make_node("--gpus", "2"))
    shutil.rmtree(node.root / "proc/driver/nvidia/gpus")  # gVisor has no such listing
    return node


def in_gvisor(node, *command):
    runsc = (tool("gvisor/usr/bin/runsc"), "--root=/run/runsc", "--network=none", "--ignore-cgroups", "do")
    # gVisor has a /tmp of its own, so the node's files get there through /run.
    script = f'cp -a {node.directory} /run/node; exec "$@"'
    inside = f'mkdir -p {node.directory.parent}; cp -a /run/node {node.directory}; exec "$@"'
    return node.run(*sandboxed("sh", "-ec", script, "sh", *runsc, "sh", "-ec", inside, "sh", *command), timeout=500)


def test_hold_belongs_to_the_script_and_not_to_its_subshell(node):
    script = "export GPUSHIM_LOCK_DIR=/dev/shm; for i in 1 2; do echo $(gpushim acquire 2>/dev/null); sleep 2; done"
    assert in_gvisor(node, "bash", "-c", script).stdout.split() == ["0", "1"]


def test_the_hosts_lease_is_neither_taken_nor_removed(node):
    runsc = (tool("gvisor/usr/bin/runsc"), "--root=/run/runsc", "--network=none", "--ignore-cgroups")
    inside = "export GPUSHIM_SIM_ROOT=/run/node/root; gpushim run true; echo $?; gpushim release --dead; gpushim status"
    script = f"""
        cp -a {node.directory} /run/node; export GPUSHIM_LOCK_DIR=/run/node/leases
        gpushim run --name outside -- "$@" --overlay2=none do --force-overlay=false env -u GPUSHIM_ASSIGNMENT \\
          -u CUDA_VISIBLE_DEVICES sh -c '{inside}'
        ls /run/node/leases"""
    result = node.run(*sandboxed("sh", "-ec", script, "sh", *runsc), timeout=500)
    assert result.stdout.startswith("125\n") and "would not reach its other users" in result.stderr
    assert "outside: " in result.stdout and "gpushim.1.job." in result.stdout


def test_doctor_names_what_locks_cannot_do(node):
    def codes(directory):
        result = in_gvisor(
            node, "sh", "-c", f"mkdir -p {directory}; GPUSHIM_LOCK_DIR={directory} gpushim doctor --json"
        )
        return {finding["code"] for finding in json.loads(result.stdout)["findings"]}

    assert codes("/dev/shm") == {"leases-in-sandbox"}
    assert codes("/var/leases") >= {"leases-in-sandbox", "leases-invisible"}


def test_hardware_check_has_no_false_failure(node):
    result = in_gvisor(node, SCRIPT, build.root, *(f"--only={group}" for group in GROUPS))
    assert (result.returncode, re.findall("^FAIL.*", result.stdout, re.MULTILINE)) == (0, []), (
        result.stdout + result.stderr
    )
    for passed in (
        "a second lease is refused",
        "gpushim run waits in the queue",
        "a context of the driver API reaches",
    ):
        assert f"ok   [simulated] {passed}" in result.stdout
