"""Settings are read as people type them, and anything else gets one line with the value and the remedy."""

import pytest
from support.node import mpi_rank

RANK_1 = mpi_rank(1, 8)


@pytest.mark.parametrize("value", ["cyclic", "CYCLIC", " Cyclic ", '"cyclic"', "'cyclic'", "cyclic\r", '"cyclic"\r'])
def test_as_people_type(node, value):
    result = node.client(env={**RANK_1, "GPUSHIM_MAP": value})
    assert (result.gpus, result.stderr) == ([1], "")


def test_rank_variable_in_any_case(node):
    assert node.client(env={"GPUSHIM_RANK_VAR": "'my_rank'\r", "MY_RANK": " 3\r"}).gpus == [3]
    assert node.client(env={"GPUSHIM_RANK_VAR": "ompi_comm_world_local_rank", **mpi_rank(3, 8)}).gpus == [1]


@pytest.mark.parametrize("value", ["", " ", '""', "\r"])
def test_empty_means_unset(node, value):
    names = ["POLICY", "RANK_VAR", "DEVICES", "GPUS", "MAP", "VIEW", "MPS", "LOG", "SHARE", "WAIT"]
    result = node.client(env={**mpi_rank(1, 2), **{f"GPUSHIM_{name}": value for name in names}})
    assert (result.gpus, result.stderr) == ([1], "")


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("POLICY", "ranks", "auto, rank, lock or off"),
        ("RANK_VAR", "$LOCAL_RANK", "without a $"),
        ("RANK_VAR", "1", "name of a variable"),
        ("DEVICES", "0,,1", "0-3,6"),
        ("DEVICES", "1x", "0-3,6"),
        ("DEVICES", "9", "name only GPUs of the pool"),
        ("GPUS", "0", "from 1 to 256"),
        ("GPUS", "2.5", "from 1 to 256"),
        ("GPUS", "5", "ask for fewer"),
        ("MAP", "zigzag", "block, cyclic"),
        ("MAP", "0", "for every rank"),
        ("MAP", "0,4", "count from 0"),
        ("VIEW", "all", "only or first"),
        ("MPS", "2", "0 or 1"),
        ("CPU_BIND", "near", "none or closest"),
        ("SHARE", "0,2", "0.2 or 1/3"),
        ("MIN_FREE", "8", "with its unit"),
        ("WAIT", "soon", "10m"),
        ("LOCK_DIR", "leases", "absolute"),
        ("LOG", "loud", "error, warn"),
    ],
)
def test_bad_value(node, name, value, remedy):
    line = node.refusal("init", "init", "list", env={**RANK_1, f"GPUSHIM_{name}": value})
    assert value in line and remedy in line


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("all", "neither an index nor a UUID"),
        ('"0,1"', "literal quotes"),
        ("7", "number theirs from 0"),
        ("1,1", "twice"),
        ("GPU-00000000", "no GPU that this process can open"),
    ],
)
@pytest.mark.parametrize("rank", [RANK_1, {}])
def test_inherited_list_that_names_no_gpu(node, value, cause, rank):
    line = node.refusal(env={**rank, "CUDA_VISIBLE_DEVICES": value})
    assert f"'{value}'" in line and cause in line and "unset" in line


@pytest.mark.parametrize("value", ["1,9,2", "1-3"])
def test_list_that_the_driver_cuts_short(node, value):
    result = node.client(env={"LOCAL_RANK": 0, "CUDA_VISIBLE_DEVICES": value})
    assert result.gpus == node.client(env={"CUDA_VISIBLE_DEVICES": value}, preload=False).gpus == [1]
    assert len(result.lines) == 1 and "gives only 1" in result.lines[0]


def test_mistyped_variable(node):
    line = node.refusal(env={**RANK_1, "GPUSHIM_DEVICE": "2"})
    assert "GPUSHIM_DEVICE=2" in line and "did you mean GPUSHIM_DEVICES?" in line


def test_flag_written_as_a_variable(node):
    assert "GPUSHIM_POLICY=lock?" in node.refusal(env={"GPUSHIM_LOCK": "1"})


def test_unrelated_variable_is_only_mentioned(node):
    result = node.client(env={**mpi_rank(1, 2), "GPUSHIM_INSTALL_PREFIX": "/opt"})
    assert result.gpus == [1]
    assert len(result.lines) == 1 and "GPUSHIM_INSTALL_PREFIX=/opt" in result.lines[0]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"GPUSHIM_RANK_VAR": "MINE"}, "MINE is not set"),
        ({"GPUSHIM_RANK_VAR": "MINE", "MINE": "two"}, "MINE='two'"),
        ({"GPUSHIM_RANK_VAR": "MINE", "MINE": "-1"}, "MINE='-1'"),
        ({"LOCAL_RANK": "99999999999999999999"}, "is not a number"),
        ({"GPUSHIM_POLICY": "rank"}, "--rank-var"),
        ({"LOCAL_RANK": 0, "GPUSHIM_GPUS": "split"}, "give --gpus (GPUSHIM_GPUS) a number"),
    ],
)
def test_missing_rank_is_never_rank_0(node, env, words):
    assert words in node.refusal(env=env)


@pytest.mark.parametrize(
    "env",
    [
        {"CUDA_VISIBLE_DEVICES": ",".join(["0"] * 257)},
        {"GPUSHIM_DEVICES": "0-2000000000"},
        {"GPUSHIM_MAP": "0," * 300 + "0"},
    ],
)
def test_list_length_is_limited(node, env):
    assert "more than 256" in node.refusal(env={**RANK_1, **env})


def test_values_stay_text(node):
    line = node.refusal(env={"GPUSHIM_MAP": "\033[2J\n%s%n" + "x" * 100000})
    assert "\\x1b[2J\\x0a%s%n" in line and line.endswith("such as 3,2,1,0")


@pytest.mark.parametrize("record", ["junk", "3:", "3:0:1", "2:" + ":" * 40, "3:0:ffffffffffffffff" + ":" * 30])
def test_unreadable_record_is_ignored(node, record):
    assert node.client(env={**mpi_rank(1, 2), "GPUSHIM_ASSIGNMENT": record}).gpus == [1]
