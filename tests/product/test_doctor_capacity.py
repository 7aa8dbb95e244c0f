"""doctor on GPUs that are there, and yet cannot be used."""

from support.doctor import codes, finding
from support.leasing import ALICE, with_other_users
from support.node import mpi_rank
from support.paths import build

LIST = "CUDA_VISIBLE_DEVICES"
JOB = {"SLURM_JOB_ID": 7, "SLURM_GPUS_ON_NODE": 4}


def severity(node, code, **options):
    return finding(node, code, **options)["severity"]


def test_full_memory(make_node):
    node = make_node("--gpus", 3, "--busy", "0:40000", "--used", "1:39500")
    assert severity(node, "gpu-memory-full", env={LIST: "0,1"}) == "problem"
    assert severity(node, "gpu-memory-full") == "warning"
    assert codes(node, env={LIST: "2,0"}) == []


def test_memory_that_is_not_reported(make_node):
    node = make_node("--fault", "no-nvml")
    assert node.gpushim("run", "--min-free", "1G", "true").returncode == 125
    assert severity(node, "memory-unknown") == "note"
    assert severity(node, "memory-unknown", env={"GPUSHIM_MIN_FREE": "1G"}) == "problem"


def test_container_that_has_lost_its_devices(node, public_build):
    with_other_users(node, public_build)
    for device in node.root.glob("dev/nvidia*"):
        device.chmod(0o700)
    inside = {"env": {"container": "podman"}, "user": ALICE}
    assert "restart the container" in finding(node, "container-lost-devices", **inside)["fix"]
    assert "modprobe" not in node.gpushim("doctor", **inside).stdout
    assert "container-lost-devices" not in codes(node, user=ALICE)


def test_job_that_was_given_more_than_it_sees(node):
    assert "sees 1" in finding(node, "given-more-than-seen", env={**JOB, LIST: 0})["saw"]
    assert "given-more-than-seen" in codes(node, env={"NVIDIA_VISIBLE_DEVICES": "0,1", LIST: 0})
    for env in ({LIST: "0,1,2,3"}, {LIST: 0, **mpi_rank(1, 4)}):
        assert "given-more-than-seen" not in codes(node, env={**JOB, **env})


def test_job_that_gpushim_would_show_less(node):
    env = {**JOB, LIST: "0,1,2,3", "LD_PRELOAD": build.library}
    assert codes(node, env=env) == []
    env["GPUSHIM_POLICY"] = "lock"
    assert finding(node, "given-more-than-seen", env=env)["fix"] == "export GPUSHIM_GPUS=all"
    assert codes(node, env={**env, "GPUSHIM_GPUS": "all"}) == []


def test_more_instances_than_a_process_can_use(make_node):
    assert "one-mig-instance" in codes(make_node("--gpus", 1, "--mig", "0:2"))
