"""What gpushim adds to a rank that renders, with NVIDIA's real EGL and Vulkan on the double. That is no GPU."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from measuring import RANK, Figure, output_of, timing_command
from real_stack import numbers_from

SOURCE = Path(__file__).resolve().parents[1]
ROUNDS = 101
MOST_MILLISECONDS = 5


def figures(build: Path) -> Iterator[Figure]:
    program = build / "bench/bench_render"
    compiler = (
        'source "$0/scripts/common.sh" && cc -I"$TEST_TOOLS/graphics/usr/include" "$0/tests/programs/render.c" -o "$1"'
    )
    output_of("bash", "-c", compiler, SOURCE, program)
    rank = [*(f"{name}={value}" for name, value in RANK.items()), f"LD_PRELOAD={build / 'lib/libgpushim.so'}"]
    # It sees every GPU, or Vulkan's loader would save more time on the hidden ones than gpushim takes.
    rank.append("GPUSHIM_VIEW=rank")
    for api, steps in (("EGL", ["egl", "egl=1"]), ("Vulkan", ["vulkan", "vulkan=1"])):
        ours, plain = numbers_from(build, *timing_command(build, ROUNDS, [*rank, program, *steps], [program, *steps]))
        name = f"What gpushim adds to a rank that opens {api}, over {MOST_MILLISECONDS} ms"
        yield Figure(name, (ours - plain) / 1000, MOST_MILLISECONDS, "ms", 1)
