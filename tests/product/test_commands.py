"""exec, probe and simulate."""

import json
import os
import re
import shutil
import signal

import pytest
from support.node import mpi_rank, own_lines, read_line
from support.paths import SOURCE, build

SHOW_GPU = ("sh", "-c", "echo $CUDA_VISIBLE_DEVICES")


def test_help_and_version(node):
    for command in json.loads(node.gpushim("describe").stdout)["commands"]:
        name = command["name"]
        shown, full = (node.gpushim(name, flag, check=True).stdout for flag in ("--help", "--help-all"))
        assert f"Usage: gpushim {name}" in shown and re.search(rf"Example: .*gpushim {name}\b", shown)
        assert len(shown.splitlines()) <= 40 and max(map(len, full.splitlines())) <= 100
        assert all(option["name"] in full for option in command["options"])
        assert node.gpushim(name, "--version").stdout.startswith("gpushim 0.")


def test_help_of_run_has_its_own_defaults(node):
    text = " ".join(node.gpushim("run", "--help-all").stdout.split())
    assert all(f"{default} by default" in text for default in ("lock", "forever"))
    assert "; 0 by default" not in text


def test_help_and_readme_have_one_rule(node):
    shown = node.gpushim("--help", check=True).stdout
    rule = " ".join(shown.split("\n\n")[2].split()).replace("'", "`")
    assert len(shown.splitlines()) <= 40 and rule.count(".") == 2
    assert rule in " ".join((SOURCE / "README.md").read_text().split())


def test_notebook_is_told_in_its_own_terms(node):
    (line,) = node.client(env={"JPY_SESSION_NAME": "plots.ipynb"}).lines
    assert "%env GPUSHIM_GPUS=2" in line and "rank" not in line


def test_cdi_names_text_that_is_not_utf8(node):
    result = node.gpushim("cdi", "--name", os.fsdecode(b"caf\xe9"))
    assert (result.returncode, result.stdout) == (125, "") and "GPUSHIM_NAME=caf" in result.stderr
    assert "is not UTF-8" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["exec", "--map", "zigzag", "--", "true"], 125, "--map='zigzag'"),
        (["exec", "--gpus", "-1", "true"], 125, "--gpus='-1'"),
        (["exec", "--wait", "soon", "--", "true"], 125, "--wait='soon'"),
        (["exec", "--gpus", "--", "true"], 125, "--gpus needs a value"),
        (["exec", "--rank", "1", "true"], 125, "no flag '--rank'"),
        (["exec", "--"], 125, "needs a command"),
        (["exec", "--", "no-such-program"], 127, "no-such-program"),
        (["exec", "--", "/etc/passwd"], 126, "Permission denied"),
        (["exce"], 125, "no command 'exce'"),
        (["probe", "--jsno"], 125, "--jsno"),
        (["simulate", "--gpus", "0", "--", "true"], 125, "--gpus"),
        (["simulate", "--node", "summit", "--", "true"], 125, "lassen or polaris"),
        (["simulate", "--mig", "9:2", "--", "true"], 125, "'9:2'"),
        (["simulate", "--", "no-such-program"], 127, "no-such-program"),
    ],
)
def test_errors(node, arguments, status, words):
    result = node.gpushim(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in own_lines(result.stderr)[-1]


def test_exec_becomes_the_command(node):
    process = node.start(build.command, "exec", "--", "sh", "-c", 'echo $$ "$1"; exit 9', "sh", "--lock $x")
    assert (process.communicate()[0], process.returncode) == (f"{process.pid} --lock $x\n", 9)


def test_flag_beats_variable_and_reaches_children(node):
    env = {**mpi_rank(0, 2), "GPUSHIM_DEVICES": "junk"}
    result = node.gpushim(
        "exec",
        "--devices=3,2",
        "--wait",
        "sh",
        "-c",
        "echo $GPUSHIM_DEVICES $GPUSHIM_WAIT $CUDA_VISIBLE_DEVICES",
        env=env,
    )
    assert result.stdout == "3,2 forever 3\n"


def test_exec_under_a_preload_that_has_bound_already(node):
    result = node.run("sh", "-c", "gpushim exec --gpus 2 -- gpushim probe --json", env=mpi_rank(1, 2), preload=True)
    assert node.seen(result) == [[2, 3]]


def test_exec_keeps_an_existing_preload_and_adds_itself_once(node):
    other = build.program("libplugin2.so")
    result = node.gpushim("exec", "--", "gpushim", "exec", "--", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": other})
    assert result.stdout == f"{build.library}.0:{other}\n"


@pytest.mark.parametrize("name", ["moved", "with space"])
def test_tree_can_be_moved_and_linked_to(node, name):
    for part in ("bin", "lib"):
        shutil.copytree(build.root / part, node.directory / name / part, symlinks=True)
    (node.directory / "link").symlink_to(node.directory / name / "bin/gpushim")
    steps = ("set:CUDA_VISIBLE_DEVICES=0", "init", "list")
    result = node.run("./link", "exec", "--", build.program("client"), *steps, env=mpi_rank(2, 4))
    assert (node.seen(result), result.stderr) == ([[2]], "")
    assert name in node.run("./link", "exec", "--", "cat", "/proc/self/maps").stdout


def test_exec_without_its_library(node):
    result = node.run(shutil.copy(build.command, node.directory), "exec", "--", "true")
    assert result.returncode == 125 and "library is missing" in result.stderr


def test_missing_library_is_reported_before_a_wait(node):
    node.hold("--gpus", 4)
    shutil.copytree(build.root / "bin", node.directory / "copy/bin", symlinks=True)
    shutil.copytree(build.root / "lib/gpushim", node.directory / "copy/lib/gpushim", symlinks=True)
    result = node.run("copy/bin/gpushim", "exec", "--lock", "--wait=2", "--", "true")
    assert result.returncode == 125 and "library is missing" in result.stderr and "waiting" not in result.stderr


def test_static_program_is_bound_through_the_environment(node, make_node):
    show = (build.program("show_environment_static"), "CUDA_VISIBLE_DEVICES")
    assert node.run(*show, env=mpi_rank(2, 4), preload=True).stdout == "unset\n"
    assert node.gpushim("exec", *show, env=mpi_rank(2, 4)).stdout == "2\n"
    assert "8 ranks" in node.gpushim("exec", *show, env=mpi_rank(7, 8)).stderr
    node.hold()
    assert node.gpushim("exec", *show).stdout == "1\n"
    assert node.gpushim("exec", "--rank-var", "MINE", *show).returncode == 125
    mig = make_node("--gpus", "1", "--mig", "0:2")
    assert mig.gpushim("exec", *show, env=mpi_rank(1, 2)).stdout == f"{mig.instances[1]}\n"


def test_exec_without_a_rank_leaves_the_lease_to_cuinit(node):
    assert node.gpushim("exec", *SHOW_GPU).stdout == "\n"
    assert not node.lease_files()


def test_probe(node):
    assert "sees 4 GPUs:" in node.gpushim("probe").stdout
    assert "rank 3 sees 1 GPU: cuda:0" in node.gpushim("probe", env=mpi_rank(3, 4), preload=True).stdout
    report = json.loads(node.gpushim("probe", "--json", env=mpi_rank(3, 4), preload=True).stdout)
    assert (report["rank"], report["simulated"], report["visible_devices"]) == (3, True, "3")
    assert report["devices"] == [{"cuda": 0, "name": "Simulated A100", "uuid": node.uuids[3], "bus_id": "0000:bb:00.0"}]
    none = node.gpushim("probe", env={"CUDA_VISIBLE_DEVICES": ""})
    assert none.returncode == 1 and "cuInit returned 100" in none.stdout


def test_simulate_says_so_and_cleans_up(node):
    result = node.gpushim("simulate", "--gpus", 2, "--", "sh", "-c", "echo $GPUSHIM_SIM_ROOT; gpushim probe; exit 7")
    assert result.returncode == 7 and "simulating a node with 2 GPUs" in result.stderr
    assert result.stdout.count("Simulated A100") == 2
    assert not os.path.exists(result.stdout.splitlines()[0])


def test_simulate_passes_signals_on(node):
    process = node.start(build.command, "simulate", "--", "sh", "-c", "echo $GPUSHIM_SIM_ROOT; exec cat")
    root = read_line(process.stdout).strip()
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM and not os.path.exists(root)


def test_simulate_keeps_off_a_directory_in_use(node):
    assert "not empty" in node.gpushim("simulate", "--keep", node.directory).stderr


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, [0, 1, 2, 3]), ("", []), ("2,1", [2, 1]), ("0,2,-1,1", [0, 2]), ("all", []), ("0,0", []), ("0-3", [0])],
)
def test_simulator_follows_nvidias_grammar(node, visible, expected):
    assert node.client(env={"CUDA_VISIBLE_DEVICES": visible}, preload=False).gpus == expected
