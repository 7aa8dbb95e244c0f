"""--memory on AMD's real ROCr and HIP, on the double of its kernel driver."""

import json

import pytest
from support.amd import hip_program
from support.leasing import assert_says, go_on
from support.node import own_lines, read_line

OUT_OF_MEMORY = 2
ALLOWANCE = 512


@pytest.fixture
def node(make_amd):
    node = make_amd("mi250x,mi250x")
    (node.directory / "allocate").write_bytes(hip_program("hip_memory.c"))
    (node.directory / "allocate").chmod(0o755)
    return node


def results(node, command):
    result = node.run(*command.split())
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["results"], own_lines(result.stderr)


@pytest.mark.parametrize("way", ["malloc", "fine", "pitch", "block"])
def test_each_allocator_is_limited(node, way):
    steps = f"./allocate {way}:1024 {way}:1024"
    assert results(node, steps) == ([0, 0], [])
    errors, (line,) = results(node, f"gpushim run --memory 2G -- {steps}")
    assert errors == [0, OUT_OF_MEMORY]
    assert_says(line, "memory-limit")


@pytest.mark.parametrize(
    "steps",
    [
        "malloc:1024 free malloc:1024",
        "block:1024 free block:1024",
        "malloc:1024 reset malloc:1024",
        "host:1024 host:1024 malloc:1024",
    ],
)
def test_only_what_is_held_on_the_gpu_counts(node, steps):
    assert results(node, f"gpushim run --memory 2G -- ./allocate {steps}") == ([0, 0, 0], [])


def test_program_can_size_itself(node):
    assert results(node, "./allocate info")[0] == [[65536, 65536]]
    assert results(node, "gpushim run --memory 2G -- ./allocate malloc:4096")[0] == [OUT_OF_MEMORY]
    room = 2048 - ALLOWANCE
    sized = results(node, f"gpushim run --memory 2G -- ./allocate info malloc:{room} info")
    assert sized == ([[room, 2048], 0, [0, 2048]], [])


def test_processes_of_a_job_share_its_limit(node):
    script = "./allocate malloc:2048 hold 0<&3 & read go; ./allocate malloc:2048 malloc:512"
    job = node.start("gpushim", "run", "--memory", "4G", "--", "sh", "-c", f"mkfifo held; exec 3<>held; {script}")
    assert json.loads(read_line(job.stdout))["results"] == [0]
    job.stdin.write("\n")
    job.stdin.flush()
    assert json.loads(read_line(job.stdout))["results"] == [OUT_OF_MEMORY, 0]


def test_jobs_share_a_gpu_by_memory_and_then_wait(node):
    command = ("gpushim", "run", "--memory", "30G", "--devices", 1, "--")
    jobs = [node.start_sim(*command) for _ in range(2)]
    waiter = node.start(*command, "./sim")
    assert [job.gpus for job in jobs] == [[1], [1]] and "waiting for" in read_line(waiter.stderr)
    go_on(jobs[0])
    assert node.next_gpus(waiter) == [1]


def test_sweep_of_the_readme(node):
    node.env["XDG_STATE_HOME"] = node.directory
    command = "gpushim run --detach --memory 10G -- ./allocate malloc:9000 malloc:2000"
    ids = [node.run(*command.split(), check=True).stdout.strip() for _ in range(4)]
    node.gpushim("wait", *ids, check=True)
    for job in ids:
        assert f'"results": [0, {OUT_OF_MEMORY}]' in node.gpushim("logs", job).stdout
