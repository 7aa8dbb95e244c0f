"""Every command that runs another hands on its arguments exactly as they were typed."""

import json
import shlex

import pytest
from support.paths import PYTHON, build

WORDS = [
    *("[64,128]", "[]", "[[a]]", "[a,,b]", "{}", "%%", "++", "", " ", "a,b", "a=b", "-", "-1", "--", "--x="),
    *("--gpus", "2", "--name=x", "--run", "--option=x", "--wait", "--lock", "-q", "-h", "--help", "--version"),
    *("it's", '"$HOME"', "`id`; *", "back\\slash", "two\nlines\n", "\t\033[2J\r", "%s\\n\033", "größe", "\u202e"),
]
SHOW = f"""#!{PYTHON} -S
import json, sys
print(json.dumps({{}} if sys.argv[1:3] == ["image", "inspect"] else sys.argv[1:]))
"""
ENGINES = ["podman", "docker", "podman-hpc", "apptainer", "singularity"]


@pytest.fixture
def node(make_node):
    """./show prints its arguments. It stands in for each engine too, since only their command lines matter here."""
    node = make_node("--gpus", "4")
    for name in ("show", *ENGINES):
        (node.directory / name).write_text(SHOW)
        (node.directory / name).chmod(0o755)
    return node


def received(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("separator", [["--"], []])
@pytest.mark.parametrize("command", ["exec", "exec --map cyclic", "simulate", "simulate --gpus 2 --wsl --deny=1"])
def test_command(node, command, separator):
    assert received(node.run("./show", *WORDS)) == WORDS
    assert received(node.gpushim(*command.split(), *separator, "./show", *WORDS)) == WORDS


@pytest.mark.parametrize("separator", [["--"], []])
@pytest.mark.parametrize("engine", ENGINES)
def test_container_runs_and_prints_them(node, engine, separator):
    operands = (f"./{engine}", "[image]", *separator, "program", *WORDS)
    line = node.gpushim("container", *operands).stdout
    assert all(c == "\n" or c.isprintable() for c in line)
    for result in (node.gpushim("container", "--run", *operands), node.run("dash", "-c", line)):
        words = received(result)
        assert words[words.index("program") + 1 :] == WORDS and "[image]" in words


@pytest.mark.parametrize("spell", [lambda word: [f"--option={word}"], lambda word: ["--option", word]])
def test_option_words(node, spell):
    options = [part for word in ("first", *WORDS) for part in spell(word)]
    words = received(node.gpushim("container", "--run", *options, "./podman", "image", "--", "program"))
    assert words[words.index("first") + 1 :][: len(WORDS)] == WORDS


@pytest.mark.parametrize(
    "typed",
    [
        "--run --wait=1m --map cyclic ./podman image -- program -v",
        "./podman image --run --wait 1m --map=cyclic -- program -v",
        "./podman --wait 1m image --map cyclic --run program -v",
        "--map cyclic --wait 1m --run -- ./podman image program -v",
    ],
)
def test_own_flags_may_stand_anywhere_before_the_command(node, typed):
    words = received(node.gpushim("container", *shlex.split(typed)))
    assert {"GPUSHIM_WAIT=1m", "GPUSHIM_MAP=cyclic"} <= set(words) and words[-2:] == ["program", "-v"]


@pytest.mark.parametrize("typed", ["--run --wait ./podman image -- a -v", "--run ./podman image --wait -- a -v"])
def test_flag_without_its_optional_value(node, typed):
    words = received(node.gpushim("container", *typed.split()))
    assert "GPUSHIM_WAIT=forever" in words and words[-2:] == ["a", "-v"]


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("simulate --gups 2 -- true", "--gups"),
        ("simulate --gpus", "--gpus"),
        ("container ./podman image --rnu -- true", "--rnu"),
        ("container ./podman image --option", "--option"),
        ("container ./podman", "IMAGE"),
        ("container lxc image", "singularity"),
    ],
)
def test_mistakes_are_named(node, typed, named):
    result = node.run(build.command, *typed.split())
    assert (result.returncode, result.stdout) == (125, "") and named in result.stderr


@pytest.mark.parametrize(
    ("typed", "setting", "value"),
    [("-qv", "log", "info"), ("-vq --wait", "wait", "forever"), ("--map -,0", "map", "-,0"), ("--wait=", "wait", None)],
)
def test_every_command_reads_a_settings_flag_alike(node, typed, setting, value):
    for command in (f"explain --json {typed}", f"exec {typed} -- gpushim explain --json"):
        settings = received(node.gpushim(*command.split()))["settings"]
        assert [one["value"] for one in settings if one["name"] == setting] == [value]


@pytest.mark.parametrize("command", ["exec", "run", "explain", "acquire", "cdi"])
@pytest.mark.parametrize(
    ("typed", "said"), [("--gpus", "--gpus needs a value"), ("--wait soon --", "'soon'"), ("-qx", "-qx")]
)
def test_every_command_refuses_a_settings_flag_alike(node, command, typed, said):
    result = node.gpushim(command, *typed.split())
    assert result.returncode == 125 and said in result.stderr
