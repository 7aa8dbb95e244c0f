"""gpushim explain, and placement by locality."""

import json
import os
import re

import pytest
from support.node import mpi_rank, own_lines, slurm_task

POLARIS_CPUS = ["24-31,56-63", "16-23,48-55", "8-15,40-47", "0-7,32-39"]
DGX_NUMA_CPUS = {3: "48-63,176-191", 1: "16-31,144-159", 7: "112-127,240-255", 5: "80-95,208-223"}


def explain(node, *flags, **options):
    return json.loads(node.gpushim("explain", "--json", *flags, **options).stdout)


def test_steps(make_node):
    node = make_node("--node", "polaris")
    env = {**mpi_rank(1, 2), "SLURM_LOCALID": 0, "CUDA_VISIBLE_DEVICES": "2,3"}
    text = node.gpushim("explain", env=env).stdout
    for words in (
        "OMPI_COMM_WORLD_LOCAL_RANK=1 wins",
        "SLURM_LOCALID=0 is ignored: a batch script is no rank",
        "2,3, from CUDA_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES=3",
    ):
        assert words in text
    assert ["0", "3", node.uuids[3], "0000:bb:00.0", "0", "Simulated", "A100"] in [
        line.split() for line in text.splitlines()
    ]
    report = explain(node, env=env)
    assert (report["rank"], report["pool"], report["variables"]) == (1, ["2", "3"], {"CUDA_VISIBLE_DEVICES": "3"})
    assert [entry["used"] for entry in report["rank_variables"]] == [True, False]


@pytest.mark.parametrize(
    "env",
    [
        {},
        mpi_rank(5, 6),
        slurm_task(1, 2, CUDA_VISIBLE_DEVICES="1,0", GPUSHIM_MAP="1,0"),
        {"CUDA_VISIBLE_DEVICES": "2,0"},
    ],
)
@pytest.mark.parametrize("flags", [["--gpus", "3"], ["--models", "t4,h100,a100"], ["--gpus", "3", "--mig", "1:2"]])
def test_says_what_the_library_does(make_node, flags, env):
    node = make_node(*flags)
    node.hold("--devices", 0, env={"GPUSHIM_SHARE": 0.5})
    before = node.lease_files()
    predicted = node.numbers({"devices": explain(node, env=env)["gpus"]})
    assert node.lease_files() == before
    assert predicted == node.client(env=env).gpus


def test_under_the_preload_and_in_a_ranks_script(node):
    direct = explain(node, env=mpi_rank(2, 4), preload=True)
    assert (direct["pool_source"], direct["gpus"][0]["index"]) == ("node", 2)
    inherited = json.loads(node.run("sh", "-c", "gpushim explain --json", env=mpi_rank(2, 4), preload=True).stdout)
    assert (inherited["pool_source"], inherited["rank"], inherited["gpus"][0]["index"]) == ("assignment", 2, 2)


def test_refusal_is_a_finding(node):
    result = node.gpushim("explain", "--json", env={"CUDA_VISIBLE_DEVICES": "all"})
    report = json.loads(result.stdout)
    assert (result.returncode, report["outcome"], report["findings"][0]["code"]) == (1, "refused", "list-names-no-gpu")


def test_whole_node_is_drawn(make_node):
    node = make_node("--node", "polaris")
    text = node.gpushim("explain", "--ranks", 4, "--map", "closest").stdout
    assert "NUMA 0  CPUs 0-7,32-39\n`-- GPU 3  0000:bb:00.0  Simulated A100\n      rank 0 on CPUs 0-7,32-39\n" in text
    assert node.gpushim("explain", "--ranks", 4).stdout == text
    assert node.gpushim("explain", "--ranks", 4, "--map", "block").stdout.count("another NUMA node") == 4
    assert [finding["code"] for finding in explain(node, "--ranks", 8)["findings"]] == ["ranks-share-gpus"]


def test_polaris_is_as_local_as_the_sites_script(make_node):
    node = make_node("--node", "polaris")
    assert [rank["cpus"] for rank in explain(node, "--ranks", 4, "--cpu-bind", "closest")["ranks"]] == POLARIS_CPUS


def test_dgx_is_as_local_as_the_sites_script(make_node):
    node = make_node("--node", "dgx-a100")
    ranks = explain(node, "--ranks", 8, "--cpu-bind", "closest")["ranks"]
    assert all(rank["local"] for rank in ranks)
    assert [rank["cpus"] for rank in ranks[:2]] == ["48-55,176-183", "56-63,184-191"]


def test_rank_pinned_away_from_its_gpu_is_told(make_node):
    env = {**mpi_rank(0, 4), "GPUSHIM_CPU_BIND": "closest", "GPUSHIM_SIM_CPUS": "0"}
    (line,) = make_node("--node", "polaris").client(env=env).lines
    assert "--bind-to none" in line


@pytest.fixture
def two_numa_nodes(make_node):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    node = make_node("--gpus", "2", "--numa", "2")
    cpus = [(node.root / f"sys/devices/system/node/node{numa}/cpulist").read_text().strip() for numa in (0, 1)]
    return node, cpus


def test_real_affinity_and_memory_follow_the_gpu(two_numa_nodes):
    node, cpus = two_numa_nodes
    script = "import os; print(*sorted(os.sched_getaffinity(0)), sep=','); print(open('/proc/self/numa_maps').read())"
    for rank in (0, 1):
        env = {**mpi_rank(rank, 2), "GPUSHIM_CPU_BIND": "closest"}
        result = node.run("sh", "-c", f'true; /usr/bin/python3 -c "{script}"', env=env, preload=True)
        assert (result.stdout.split()[0], own_lines(result.stderr)) == (cpus[rank], [])
        assert rank == 1 or "prefer:0" in result.stdout


def test_it_names_the_rule(node):
    assert json.loads(node.gpushim("explain", "--json", env=mpi_rank(1, 2)).stdout)["rule"] == "rank"
    assert re.search(r"Rule +inherited assignment\n", node.gpushim("run", "--", "gpushim", "explain").stdout)
