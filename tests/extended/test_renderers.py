"""Real, unmodified MuJoCo 3, robosuite, pyrender, VTK and SAPIEN under a lease, each beside a control.

They run on NVIDIA's real EGL and Vulkan, on the double of its kernel module. Nothing is drawn, so these tests show on
which GPUs the programs open graphics contexts, and nothing about their frames.
"""

import pytest
from support.double import RENDERING_GPUS
from support.node import own_lines
from support.paths import SOURCE, tool


# The controls are told of GPU 2 as a scheduler would tell them. robosuite takes that for a place in EGL's list, and
# SAPIEN finds the GPU, but Vulkan's driver opens a context of its own on the first card.
@pytest.mark.parametrize(
    ("name", "control"), [("mujoco", [0]), ("robosuite", [1]), ("pyrender", [0]), ("vtk", [0]), ("sapien", [0, 2])]
)
def test_renders_on_its_lease(make_double, name, control):
    node = make_double(RENDERING_GPUS, "535")
    node.env.update(MUJOCO_GL="egl", PYOPENGL_PLATFORM="egl", NUMBA_DISABLE_JIT=1)
    python = tool("pyrender/bin/python" if name == "pyrender" else "renderers/bin/python")
    program = (python, SOURCE / f"tests/extended/renderers/with_{name}.py")

    def gpus_of(*front):
        result = node.run(*front, *program, timeout=240)
        assert result.returncode == 0 and "frame (32, 32)" in result.stdout, result.stderr
        assert own_lines(result.stderr) == []
        return sorted({gpu for gpus in node.rendering().values() for gpu in gpus})

    assert gpus_of("env", "CUDA_VISIBLE_DEVICES=2") == control
    assert gpus_of("gpushim", "run", "--devices", "2", "--") == [2]
