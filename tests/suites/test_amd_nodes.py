"""Lists, leases and odd nodes, on AMD's real ROCr and HIP and the double of its kernel driver."""

import json
import random
import shlex

import pytest
from support.amd import CUDA, HIP, ROCR, RUNTIMES_ORDER, SHUFFLED
from support.doctor import codes, finding
from support.leasing import ALICE, BUSY, assert_says, go_on, with_other_users
from support.node import bare, json_lines, mpi_rank, read_line
from support.paths import PYTHON, build, tool

WITHOUT_IDS = SHUFFLED.replace("mi300x", "mi250x:id=0")


def generated_list(generator, gpus):
    def entry():
        number, uuid = generator.randrange(len(gpus) + 1), f"GPU-{generator.choice(gpus).option('id'):016x}"
        odd = [f"0{number}", f" {number}", f"+{number}", f"0x{number}", f"{number}x", "-1", "", "GPU-XX", "GPU-a"]
        odd += [uuid.upper(), uuid.lower(), uuid[:7], f"{uuid}0", f" {uuid}"]
        return generator.choices([str(number), uuid, generator.choice(odd)], [6, 2, 2])[0]

    text = ",".join(entry() for _ in range(generator.choice([1, 2, 2, 3, 4, 5])))
    return generator.choices([text, f'"{text}"', "", None], [14, 1, 1, 8])[0]


@pytest.mark.parametrize("gpus", [SHUFFLED, WITHOUT_IDS, f"mi300x:bus=0xe5:absent,{SHUFFLED},mi300x:bus=0x15:denied"])
def test_lists_are_read_as_the_runtime_reads_them(make_amd, gpus):
    node, generator, sizes = make_amd(gpus), random.Random(gpus), set()
    for _ in range(70):
        env = {name: generated_list(generator, node.gpus) for name in (ROCR, HIP, CUDA)}
        env[generator.choice([ROCR, HIP, HIP])] = None
        control = node.run("./sim", env=env)
        shown = node.seen(control)[0] if control.returncode == 0 else []
        pool = [int(number) for number in json.loads(node.gpushim("explain", "--json", env=env).stdout)["pool"]]
        assert pool == (sorted(shown) if set(env.values()) == {None} else shown), env
        sizes.add(len(shown))
    assert sizes >= {0, 1, 2}


def test_doctor(make_amd):
    node = make_amd()
    node.env["LD_LIBRARY_PATH"] = tool("rocm/lib")
    assert codes(node) == [] and "HIP shows 4 here" in node.gpushim("doctor").stdout
    probe = json.loads(node.gpushim("exec", "--", "gpushim", "probe", "--json", env=mpi_rank(1, 2)).stdout)
    assert [device["uuid"] for device in probe["devices"]] == [node.status()["gpus"][1]["uuid"]]
    trap = {ROCR: 2, CUDA: 2}
    assert node.sim(env=trap, preload=False).gpus == [] and codes(node, env=trap) == ["lists-do-not-compose"]
    assert f"unset {CUDA}" in finding(node, "lists-do-not-compose", env=trap)["fix"]
    assert node.sim(env={ROCR: 2}).gpus == [3], "that remedy works"
    assert codes(node, env={HIP: ""}) == ["gpus-hidden"]
    assert "nvidia" not in node.gpushim("doctor", env={"LD_LIBRARY_PATH": None}).stdout.lower()
    assert "amd-smi" in finding(node, "given-more-than-seen", env={"SLURM_GPUS_ON_NODE": 8})["fix"]


@pytest.mark.parametrize("library", [True, False], ids=["HIP", "no HIP"])
@pytest.mark.parametrize("gpus", ["mi250x:used=65000", "mi250x:used=65000:id=0"])
def test_doctor_sees_full_memory(make_amd, gpus, library):
    node = make_amd(gpus)
    assert "gpu-memory-full" in codes(node, env={"LD_LIBRARY_PATH": tool("rocm/lib") if library else None})


def test_render_node_that_the_user_may_not_open(make_amd, public_build):
    node = with_other_users(make_amd("mi300x,mi300x:private"), public_build)
    assert node.sim(user=ALICE, preload=False, env={ROCR: 0}).gpus == []
    assert "/dev/dri/renderD129" in finding(node, "render-node-forbidden", user=ALICE)["saw"]


def test_leases_and_the_queue(make_amd):
    node = make_amd()
    preloaded, run = node.start_sim(preload=True), node.start_sim("gpushim", "run", "--gpus", 2, "--")
    acquired = node.gpushim("acquire", "--for", "1h").stdout.strip()
    assert (preloaded.gpus, sorted(run.gpus), node.sim(env={HIP: acquired}, preload=False).gpus) == ([0], [1, 2], [3])
    first = node.status()["gpus"][0]
    assert [(process["pid"], process["memory_bytes"], process["leased"]) for process in first["processes"]] == [
        (preloaded.pid, 64 << 20, True)
    ]
    assert (first["memory_total_bytes"], first["leases"][0]["memory_used_bytes"]) == (192 << 30, 64 << 20)
    assert 'gpushim_user_leased_gpus{user="root"} 4' in node.gpushim("status", "--prometheus").stdout

    node.gpushim("release", acquired, check=True)
    node.start_sim(preload=True)
    assert_says(node.sim().stderr, "no-gpu-free")
    assert node.gpushim("exec", "--lock", "./sim").returncode == BUSY
    waiter = node.start("gpushim", "run", "--", "./sim")
    assert "waiting for" in read_line(waiter.stderr)
    go_on(preloaded)
    assert node.next_gpus(waiter) == [0]


@pytest.mark.parametrize(("listed", "seen"), [("1,2", [3]), ("2,1", [0])])
def test_lease_at_hsa_init_within_a_list_that_hip_has_read(make_amd, listed, seen):
    node = make_amd()
    assert node.start_sim(env={HIP: listed}, preload=True).gpus[0] == RUNTIMES_ORDER[int(listed[0])]
    second = node.sim(env={HIP: listed, "GPUSHIM_POLICY": "lock"})
    assert (second.gpus, second.used, len(second.lines)) == (seen, seen[0], 0), second.stderr


def test_lease_avoids_work_and_keeps_to_xgmi(make_amd):
    node = make_amd("mi250x:used=60000,mi250x,mi250x:hive=1,mi250x:hive=1")
    assert [gpu["utilization_percent"] for gpu in node.status()["gpus"]] == [90, 0, 0, 0]
    assert sorted(node.seen(node.gpushim("run", "--gpus", 2, "./sim"))[0]) == [2, 3]
    assert node.seen(node.gpushim("run", "./sim")) == [[1]]


@pytest.mark.parametrize("gpus", [WITHOUT_IDS, "mi300x:bus=0x85:parts=2,mi300x:bus=0x05:parts=2"])
def test_partitions_and_cards_without_ids_work_by_number(make_amd, gpus):
    node = make_amd(gpus)
    assert [node.sim(f"{ROCR}=0,1,2,3", env=mpi_rank(rank, 4)).used for rank in range(4)] == [0, 1, 2, 3]
    jobs = [node.start_sim("gpushim", "run", "--") for _ in range(3)]
    assert sorted(node.contexts()[job.pid] for job in jobs) == [[0], [1], [2]] and node.held() == [0, 1, 2]
    assert [len(gpu["processes"]) for gpu in node.status()["gpus"]] == [1, 1, 1, 0]
    refused = node.gpushim("acquire", "--for", "1h")
    assert refused.returncode == 125 and "gpushim run" in refused.stderr and node.held() == [0, 1, 2]


def test_processors_gpu_is_left_out_beside_cards_unless_it_is_named(make_amd):
    node = make_amd("apu,mi300x")
    assert node.sim(preload=False).gpus == [0, 1] and len(node.status()["gpus"]) == 2
    assert [node.sim(env=mpi_rank(rank, 2)).gpus for rank in range(2)] == [[1], [1]]
    holder = node.hold()
    waiter = node.start("gpushim", "run", "--", "./sim")
    assert holder.gpus == [1] and "waiting for" in read_line(waiter.stderr)
    assert node.seen(node.gpushim("run", "--devices", 0, "./sim")) == [[0]]
    assert node.seen(node.gpushim("run", "./sim", env={HIP: 0})) == [[0]]
    go_on(holder)
    assert node.next_gpus(waiter) == [1]


@pytest.mark.parametrize("gpus", ["apu", "halo,mi300x", "rx6400,mi300x"])
def test_other_small_or_integrated_gpus_stay(make_amd, gpus):
    pool = json.loads(make_amd(gpus).gpushim("explain", "--json").stdout)["pool"]
    assert len(pool) == len(gpus.split(","))


@pytest.mark.parametrize(
    ("gpus", "gibibytes"),
    [("mi300x:parts=8:only=0:used=90000", 24), ("mi300x:parts=2:only=1:used=90000", 96), ("apu", 16)],
)
def test_size_is_what_the_runtime_can_allocate(make_amd, gpus, gibibytes):
    node = make_amd(gpus)
    (gpu,) = node.status()["gpus"]
    assert (gpu["memory_total_bytes"], gpu["memory_used_bytes"]) == (gibibytes << 30, 0)
    job = node.start_sim("gpushim", "run", "--wait", 0, "--min-free", "8G", "--")
    assert job.gpus == [0] and node.status()["gpus"][0]["memory_used_bytes"] == 64 << 20


def with_nvidias_cards(node):
    """They are the simulator's, since the two doubles cannot share a process."""
    root = node.directory / "nvidia"
    made = node.gpushim("simulate", "--gpus", 2, "--keep", root)
    node.env.update(shlex.split(line)[1].split("=", 1) for line in made.stdout.splitlines())
    (root / "sys/class").mkdir(exist_ok=True)
    for path in ("sys/class/kfd", "dev/kfd", "dev/dri"):
        (root / path).symlink_to(f"/{path}")
    uuids = [bare(line.split()[1]) for line in (root / "machine").read_text().splitlines() if line.startswith("card")]

    def cuda(*before, **options):
        result = node.run(*before, build.program("client"), "init", "list", **{"preload": True, **options})
        return [uuids.index(uuid) for uuid in json_lines(result.stdout)[0]["uuids"]]

    return cuda


def test_display_gpu_beside_nvidias_changes_nothing(make_amd):
    node = make_amd("apu")
    cuda = with_nvidias_cards(node)
    assert [cuda(env=mpi_rank(rank, 2)) for rank in range(2)] == [[0], [1]] and len(node.status()["gpus"]) == 2
    variables = node.gpushim("exec", "--", "env", env={**mpi_rank(1, 2), HIP: "0"}).stdout.splitlines()
    assert {line for line in variables if "_VISIBLE_" in line} == {f"{HIP}=0", f"{CUDA}=1"}
    assert (node.sim().stderr, node.held()) == ("", [])


def test_each_program_gets_its_own_vendors_gpu(make_amd):
    node = make_amd()
    cuda = with_nvidias_cards(node)
    for rank in range(2):
        assert (cuda(env=mpi_rank(rank, 2)), node.sim(env=mpi_rank(rank, 2)).gpus) == ([rank], [RUNTIMES_ORDER[rank]])
    names_amds = {ROCR: "0,1,2,3"}
    job = node.start_sim("gpushim", "run", "--", env=names_amds)
    assert job.gpus == [2] and node.held() == []
    assert [gpu["index"] for gpu in node.status(env=names_amds)["gpus"] if gpu["leases"]] == [2]
    assert cuda("gpushim", "run", "--", env=names_amds) == [0]


@pytest.mark.parametrize("command", ["./sim hold", "env A=1 sh -c './sim hold'", "venv/bin/python job.py", "./job.py"])
def test_run_holds_only_the_gpu_of_the_programs_vendor(make_amd, command):
    node = make_amd()
    cuda = with_nvidias_cards(node)
    (node.directory / "venv/lib/python3.11/site-packages/torch-2.7.0+rocm6.3.dist-info").mkdir(parents=True)
    (node.directory / "venv/bin").mkdir()
    (node.directory / "venv/bin/python").symlink_to(PYTHON)
    (node.directory / "job.py").write_text("#!venv/bin/python\nimport os; os.system('./sim hold')")
    (node.directory / "job.py").chmod(0o755)
    job = node.start("gpushim", "run", "--", *shlex.split(command))
    assert node.next_gpus(job) == [0] and node.held() == []
    assert [gpu["index"] for gpu in node.status(env={HIP: "0,1,2,3"})["gpus"] if gpu["leases"]] == [0]
    assert cuda("gpushim", "run", "--gpus", 2, "--wait", 0, "--") == [0, 1]


def test_process_that_starts_both_drivers_is_told(make_amd):
    node = make_amd()
    with_nvidias_cards(node)
    script = (
        f"from ctypes import *; CDLL('libcuda.so.1').cuInit(0); CDLL('{tool('rocm/lib/libamdhip64.so')}').hipInit(0)"
    )
    assert_says(node.run("python3", "-c", script, preload=True).stderr, "second-vendor")


def test_container_is_given_the_devices_and_the_lists(make_amd):
    node = make_amd()
    (node.directory / "podman").write_text('#!/bin/sh\necho \'{"Cmd": ["sim"]}\'\n')
    (node.directory / "podman").chmod(0o755)
    words = shlex.split(node.gpushim("container", "./podman", "image", env={HIP: "3,0"}).stdout)
    assert {"--device=/dev/kfd", "--device=/dev/dri"} <= set(words) and "nvidia" not in str(words)
    inside = dict(word.split("=") for word in words if "_VISIBLE_DEVICES=" in word)
    assert node.sim(env=inside, preload=False).gpus == [1, 2]
    assert "--rocm" in shlex.split(node.gpushim("container", "apptainer", "image").stdout)
