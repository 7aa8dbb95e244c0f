"""The frameworks that check the lists in their environment, on AMD's real runtime."""

from support.amd import CUDA, HIP, ROCR
from support.paths import tool
from support.workers import assert_ray_keeps_to_lease_on_amd

VLLM_CHECK = "vllm.platforms.rocm"


def test_vllm_accepts_the_lists_of_a_ray_worker(make_amd):
    node = make_amd()
    control = node.run(tool("vllm/bin/python"), "-c", f"import {VLLM_CHECK}", env={HIP: "1", CUDA: "0,1"})
    assert "Inconsistent GPU visibility" in control.stderr
    task, _ = assert_ray_keeps_to_lease_on_amd(node, "newest", "vllm", [VLLM_CHECK])["tasks"]
    assert task["cudas_list"] == str(task["given"][0]), "a check that passes copies HIP's list"


def test_ray_that_refuses_rocrs_list(make_amd):
    node = make_amd()
    check = "from ray._private.accelerators import AMDGPUAcceleratorManager as amd"
    command = (tool("python/bin/python"), "-c", f"{check}; print(*amd.get_current_process_visible_accelerator_ids())")
    env = {"PYTHONPATH": tool("ray-2.45"), ROCR: "0,1,2,3"}
    assert f"instead of {ROCR}" in node.run(*command, env=env).stderr
    assert node.gpushim("run", "--devices", 1, "--", *command, env=env).stdout == "3\n"


def test_ray_that_refuses_two_lists_and_has_the_first_ray_train(make_amd):
    assert_ray_keeps_to_lease_on_amd(make_amd(), "2.48")
