"""Times NVIDIA's real runtime, driver and NVML, on the double of their kernel module. That is no GPU."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from measuring import GPUS, RANK, Figure, output_of, timing_command

ROUNDS = 201
# It waits behind a job that has every GPU.
WAITER = """
gpushim run --gpus all -- sh -c 'echo; exec sleep 3' | {
    read -r _
    gpushim run -q -- true &
    sleep 2
    awk '/^Anonymous:/ { print $2 }' /proc/$!/smaps_rollup
    wait
}
"""
DOUBLE_NODE = Path(__file__).resolve().parents[1] / "scripts/double-node"


def numbers_from(build: Path, *command: object) -> list[float]:
    node = (DOUBLE_NODE, "--gpus", ",".join(["a100"] * GPUS), "--no-clock-front", "--")
    # Leases are by default in /dev/shm, which is the node's own.
    output = output_of(*node, "env", "-u", "GPUSHIM_LOCK_DIR", *command, env={**os.environ, "BUILD": str(build)})
    return [float(word) for word in output.split()]


def milliseconds(build: Path, *commands: Sequence[object]) -> list[float]:
    return [median / 1000 for median in numbers_from(build, *timing_command(build, ROUNDS, *commands))]


def figures(build: Path) -> Iterator[Figure]:
    output_of("cmake", "--build", build, "--target", "bench_runtime")
    program, gpushim = build / "bench/bench_count_devices", build / "bin/gpushim"
    rank = [f"{name}={value}" for name, value in RANK.items()]
    by_hand, preloaded, leased = milliseconds(
        build,
        ["CUDA_VISIBLE_DEVICES=1", program],
        [*rank, f"LD_PRELOAD={build / 'lib/libgpushim.so'}", program],
        [gpushim, "run", "--", program],
    )
    yield Figure("A preloaded rank, over a process whose variable was set by hand", preloaded, by_hand, "ms", 1.15)
    yield Figure("`gpushim run` on an idle node, over the same", leased, by_hand, "ms", 3)
    status, nvidia_smi = milliseconds(build, [gpushim, "status"], ["/dev/double/bin/nvidia-smi"])
    yield Figure("`gpushim status`, over `nvidia-smi`", status, nvidia_smi, "ms", 1.15)
    in_turn = 'for _ in 1 2 3 4 5 6 7 8 9; do gpushim run --memory 10G "$0"; gpushim run "$0"; done'
    times = numbers_from(build, "sh", "-c", in_turn, build / "bench/bench_allocate")
    yield Figure("An allocation and its free under `--memory`, over none", min(times[::2]), min(times[1::2]), "ns", 1.1)
    (kilobytes,) = numbers_from(build, "sh", "-c", WAITER)
    yield Figure("A waiter's own memory, over a megabyte", kilobytes, 1000, "kB", 1)
