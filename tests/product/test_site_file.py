"""A site's defaults in gpushim.conf."""

import json
import os

import pytest
from support.doctor import codes, finding
from support.node import mpi_rank, slurm_task
from support.paths import build
from support.tracing import traced_calls


def configure(node, text):
    path = node.directory / "gpushim.conf"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    node.env["GPUSHIM_CONFIG"] = path
    return path


@pytest.mark.parametrize(
    "text",
    [
        "map = 3,2,1,0",
        "\ufeff# Our nodes are wired in reverse.\r\n\r\nMAP=3,2,1,0\r\n",
        "view = only\rmap = 3,2,1,0\r",
        'export GPUSHIM_MAP="3,2,1,0"  # as in our old profile\n',
        "[gpushim]\n; a comment\n\tMap\t=\t'3, 2, 1, 0' ; another\n",
        "--map 3,2,1,0\nwait\n",
        "map:\u00a03-0\nmap = 3-0\ndevices =\n",
    ],
)
def test_it_is_read_as_people_save_it(node, text):
    configure(node, text)
    result = node.client(env=mpi_rank(1, 4))
    assert (result.gpus, result.stderr) == ([2], "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# one\r\n\r\nveiw = rank", ("line 3: 'veiw'", "did you mean view?")),
        ("view = sideways", ("line 1: view='sideways'", "use rank, only or first")),
        ("\nview = \033[2J", ("line 2: view=", "use rank")),
        ('exempt = a,\n  "b",', ("line 2", "one of policy, rank-var")),
        ("[hots gpu*]\nview = rank", ("line 1: '[hots gpu*]'", "write [host PATTERN]")),
        ("[program]", ("line 1", "[program PATTERN]")),
        ("[host gpu*\nview = rank", ("line 1", "does not begin a section")),
        ("host gpu*\nview = rank", ("line 1: 'host'",)),
        ("[host gpu{1,2}]", ("line 1: 'gpu{1'", "wildcards")),
        ("[host *]\nview = rank\nview = only", ("line 3", "contradicts line 2")),
        ("map", ("line 1: map needs a value",)),
        ("view = rank\n\nVIEW = only", ("line 3: 'VIEW = only' contradicts line 1",)),
        ("config = /etc/other.conf", ("line 1", "remove the line")),
        ("view = rank".encode("utf-16"), ("not UTF-8 text",)),
        ("#" * 70000, ("at most 64 KiB",)),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_line_is_named(node, text, words):
    path = configure(node, text)
    line = node.refusal(env=mpi_rank(1, 4))
    assert str(path) in line and all(word in line for word in words), line
    assert node.run("true", env=mpi_rank(1, 4), preload=True).stderr == ""
    findings = json.loads(node.gpushim("doctor", "--json").stdout)["findings"]
    assert "bad-config" in [finding["code"] for finding in findings]


def test_a_file_that_was_named_must_be_there(node):
    assert "no such file" in node.refusal(env={"GPUSHIM_CONFIG": node.directory / "missing"})
    assert "is a directory" in node.refusal(env={"GPUSHIM_CONFIG": node.directory})
    assert "absolute path" in node.refusal(env={"GPUSHIM_CONFIG": "gpushim.conf"})


def test_flag_beats_variable_beats_file(node):
    configure(node, "map = 3,2,1,0")

    def gpu(*flags, **env):
        return node.gpushim("exec", *flags, "printenv", "CUDA_VISIBLE_DEVICES", env={**mpi_rank(0, 2), **env}).stdout

    assert [gpu(), gpu(GPUSHIM_MAP="2,1"), gpu("--map", "1,2", GPUSHIM_MAP="2,1")] == ["3\n", "2\n", "1\n"]
    assert gpu("--config", "/dev/null") == "0\n"
    assert gpu("--config", "gpushim.conf", GPUSHIM_CONFIG=None) == "3\n"


def test_only_ranks_and_cuda_programs_open_it(node):
    path = configure(node, "view = only")

    def opens(*command, env=None):
        return str(path) in [call.path for call in traced_calls(node, *command, env=env, preload=True)]

    assert not opens("true") and not opens("true", env={"SLURM_JOB_ID": 7, "SLURM_LOCALID": 0})
    assert opens("true", env=mpi_rank(0, 2)) and opens(build.program("client"), "init")


@pytest.mark.parametrize(
    ("name", "value", "ranks", "words"),
    [
        ("map", "block", [mpi_rank(0, 8), mpi_rank(1, 8)], "share 4 GPU"),
        ("gpus", "1", [{}], "has leased one GPU"),
    ],
)
def test_a_sites_default_silences_no_warning(node, name, value, ranks, words):
    def warnings(**env):
        return "".join(result.stderr for result in node.launch([({**rank, **env}, ()) for rank in ranks]))

    configure(node, f"{name} = {value}")
    assert words in warnings()
    assert warnings(**{f"GPUSHIM_{name.upper()}": value}) == ""


def test_defaults_give_way_to_what_a_job_was_given(node):
    configure(node, "devices = 1-3\nmap = 2,1,0\ngpus = 1\nrank-var = SITE_RANK\nshare = 0.5")
    task = slurm_task(1, 2, SLURM_GPUS_PER_TASK=2, CUDA_VISIBLE_DEVICES="2,3")
    for env, gpus in (
        ({"SITE_RANK": 0}, [3]),
        (mpi_rank(2, 3), [1]),
        ({**mpi_rank(0, 2), "CUDA_VISIBLE_DEVICES": "2,3"}, [2]),
        (task, [2, 3]),
    ):
        result = node.client(env=env)
        assert (result.gpus, result.stderr) == (gpus, ""), env
    assert "'1-3', which is not in the pool" in node.refusal(env={"CUDA_VISIBLE_DEVICES": "0"})
    assert node.seen(
        node.gpushim("run", "--gpus", 2, "env", "-u", "GPUSHIM_GPUS", build.program("client"), "init", "list")
    ) == [[2, 1]]


def test_explain_says_where_each_setting_came_from(node):
    path = configure(node, "# ours\nview = rank\nmap = cyclic")
    text = node.gpushim("explain", "--map", "block").stdout
    assert f"view = rank, from {path}, line 2" in text and "map = block, from --map or GPUSHIM_MAP" in text
    settings = json.loads(node.gpushim("explain", "--map", "block", "--json").stdout)["settings"]
    sources = {setting["name"]: setting["source"] for setting in settings}
    assert [sources[name] for name in ("view", "map", "gpus")] == ["site", "user", "default"]


def test_lease_commands_use_the_sites_directory(node):
    configure(node, f"lock-dir = {node.leases}")
    node.env["GPUSHIM_LOCK_DIR"] = None
    node.hold()
    assert node.held() == [0] and len(node.lease_files()) == 1


@pytest.mark.parametrize(
    ("command", "printed"),
    [("gpushim run printenv CUDA_VISIBLE_DEVICES", "2"), ("gpushim acquire", "2"), ("gpu_lock --id", "0")],
)
def test_every_way_to_lease_chooses_among_the_sites_devices_that_it_has(node, command, printed):
    configure(node, "devices = 0-2")
    result = node.run("sh", "-c", f"{command}; true", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert (result.stdout.strip(), result.stderr) == (printed, "")


@pytest.mark.parametrize("command", ["gpushim run true", "gpushim acquire", "gpu_lock --id"])
def test_every_way_to_lease_names_the_line_when_it_has_none_of_them(node, command):
    path = configure(node, "devices = 0-2")
    assert f"{path}, line 1" in node.run("sh", "-c", command, env={"CUDA_VISIBLE_DEVICES": "3"}).stderr


def test_a_container_gets_the_file_and_not_its_values(node):
    path = configure(node, "map = cyclic")
    edits = json.loads(node.gpushim("cdi").stdout)["devices"][0]["containerEdits"]
    (inside,) = [mount["containerPath"] for mount in edits["mounts"] if mount["hostPath"] == str(path)]
    assert f"GPUSHIM_CONFIG={inside}" in edits["env"] and "GPUSHIM_MAP=cyclic" not in edits["env"]


def test_every_bad_line_is_named_at_once(node):
    configure(node, "veiw = rank\nmap = block\nnic = nearest\ncpubind = nowhere\n")
    saw = finding(node, "bad-config")["saw"]
    assert "line 1: 'veiw'" in saw and "also wrong: line 3, 4)" in saw


@pytest.mark.parametrize("line", ["devices = 7", "gpus = 8"])
def test_a_value_that_does_not_fit_the_node_is_traced_to_its_line(node, line):
    path = configure(node, f"\n{line}\n")
    assert f"{path}, line 2: " in node.refusal(env=mpi_rank(0, 2))
    assert str(path) not in node.refusal(env={**mpi_rank(0, 2), "GPUSHIM_DEVICES": 9, "GPUSHIM_GPUS": 9})


def test_a_map_that_counts_from_1_is_reported(node):
    configure(node, "map = 3,2,1,0")
    assert codes(node) == []
    configure(node, "map = 4,3,2,1")
    assert "position 4" in finding(node, "site-map-unused")["saw"]
    assert "without the site's map" in node.gpushim("explain", env=mpi_rank(0, 4)).stdout


def test_the_drawing_of_a_node_reports_a_shared_gpu(node):
    def findings(*flags):
        return [
            found["code"]
            for found in json.loads(node.gpushim("explain", "--json", "--ranks", 4, *flags).stdout)["findings"]
        ]

    configure(node, "map = 3,2,1,1")
    assert findings() == ["ranks-collide"]
    assert findings("--map", "3,2,1,1") == findings("--map", "3,2,1,0") == []


def test_a_pipe_is_refused(node):
    result = node.run("bash", "-c", "gpushim exec --config <(echo map = 1,0) true", env=mpi_rank(0, 2))
    os.mkfifo(node.directory / "pipe")
    assert "is a pipe" in node.refusal(env={"GPUSHIM_CONFIG": node.directory / "pipe"})
    assert result.returncode == 125 and "is a pipe" in result.stderr


def test_what_a_later_release_may_know_is_skipped_with_a_warning(node):
    configure(node, "colour = blue\nmap = 3-0\n[partition debug]\nmap = 0-3")
    result = node.client(env=mpi_rank(1, 4))
    assert result.gpus == [2] and len(result.lines) == 2
    assert "line 1: this release does not know 'colour'" in result.lines[0] and "line 3" in result.lines[1]
    assert finding(node, "unknown-setting")["severity"] == "warning"


@pytest.mark.parametrize(
    ("names", "is_exempt"),
    [
        *[
            (names, True)
            for names in ('"a", "client"', '"client", "b"', '["client"]', "['a', 'client']", "[a, client]")
        ],
        *[(names, True) for names in ("*ent", "c?ient", "[a-c]lient", "/opt/*/cl*t", "(a client)", "a;client")],
        *[(names, False) for names in ("*.py", "[!c]lient", '["clien"]', "client?")],
    ],
)
def test_exempt_as_people_write_it(node, names, is_exempt):
    configure(node, f"exempt = {names}")
    result = node.client(env=mpi_rank(1, 4))
    assert (result.gpus, result.stderr) == ([0, 1, 2, 3] if is_exempt else [1], "")


@pytest.mark.parametrize("names", ["^client$", "\u201cclient\u201d", "cl{ient,one}", "[client"])
def test_exempt_that_cannot_be_obeyed_names_its_line(node, names):
    configure(node, f"\nexempt = {names}")
    assert "line 2" in node.client(env=mpi_rank(1, 4)).stderr
