"""The plugin and the library under Slurm 24.11, which is unpacked from a later Debian."""

import json
import subprocess

import pytest
from support.node import own_lines
from support.paths import SOURCE, compile_program, tool
from support.plugin import (
    EACH_ITS_OWN,
    EACH_SEES_BOTH,
    FOUR_TASKS,
    IN_ORDER,
    REVERSED,
    SHOW_LIST,
    TWO_TASKS,
    UNBOUND,
    batch,
    configure,
    lines,
    plugin,
    start,
)


@pytest.fixture(scope="module")
def cluster():
    yield from start(cgroups=False, slurm=tool("slurm-24.11"))


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """Only Slurm's own headers are of the later Debian."""
    tree = tmp_path_factory.mktemp("rebuilt")
    (tree / "slurm").symlink_to(tool("slurm-24.11/usr/include/slurm"))
    subprocess.run(["cmake", "-S", SOURCE, "-B", tree, f"-DGPUSHIM_SLURM_INCLUDE={tree}"], check=True)
    subprocess.run(["cmake", "--build", tree, "-j2", "--target", "spank"], check=True)
    return tree


def test_plugin(cluster, rebuilt):
    configure(cluster, tree=rebuilt)
    assert cluster.run("srun --version").stdout.startswith("slurm-wlm 24.11")
    assert cluster.seen(cluster.run(f"srun {FOUR_TASKS} ./sim")) == EACH_SEES_BOTH
    for line in (f"srun --gpushim {FOUR_TASKS} ./sim", f"gpushim exec -- srun {FOUR_TASKS} ./sim"):
        result = cluster.run(line)
        assert (cluster.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])
    assert lines(batch(cluster, f"{TWO_TASKS} --gpushim=map=1,0", f"srun {SHOW_LIST}")) == REVERSED
    configure(cluster, "on map=block", rebuilt)
    assert lines(cluster.run(f"srun {TWO_TASKS} --export=NONE /bin/{SHOW_LIST}")) == IN_ORDER
    assert "task 1: GPU 1" in cluster.run("cat /run/slurm/n1.log").stdout


def test_option_of_pyxis_is_seen(cluster, rebuilt):
    """With no image, the stand-in leaves the task on the host, where the preload's absence can be seen."""
    flags = ("-shared", "-fPIC", f"-I{rebuilt}")
    stand_in = compile_program("gcc", "pyxis_stand_in.c", cluster.head.directory / "pyxis.so", *flags)
    cluster.plugstack.write_text(f"required {plugin(rebuilt)} on map=block\nrequired {stand_in}\n")
    show = "sh -c 'echo $SLURM_LOCALID:$CUDA_VISIBLE_DEVICES$LD_PRELOAD'"
    assert lines(cluster.run(f"srun {TWO_TASKS} --container-image= {show}")) == IN_ORDER


def test_doctor_notices_the_plugin_of_before_the_upgrade(cluster):
    cluster.plugstack.write_text(f"optional {plugin()} on\n")
    assert lines(cluster.run(f"srun {TWO_TASKS} {SHOW_LIST}")) == UNBOUND
    findings = json.loads(cluster.run("/run/on n1 gpushim doctor --json").stdout)["findings"]
    assert "plugin-not-loaded" in [found["code"] for found in findings]
