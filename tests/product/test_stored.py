"""What users stored with any release opens whole."""

import contextlib
import fcntl
import json
import re
import shutil
import struct

import pytest
from support.jobs import jobs
from support.leasing import try_lease
from support.paths import SOURCE

STORED = SOURCE / "tests/stored"


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(STORED.glob(pattern)), ids=lambda path: str(path.relative_to(STORED)))


def is_within(expected, actual):
    return expected.items() <= actual.items()


@contextlib.contextmanager
def alive(node, directory):
    """Puts the leases into the node's directory, and locks them as their processes would."""
    with contextlib.ExitStack() as files:
        for lease in directory.iterdir():
            file = files.enter_context(open(shutil.copy(lease, node.leases)))
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 1, 0))
        yield


@stored("*/leases")
def test_leases_holds_and_reservations(make_node, path):
    node = make_node("--gpus", 8)
    expected = json.loads(path.with_suffix(".json").read_text())
    with alive(node, path):
        shown = [{"gpu": gpu["index"], **lease} for gpu in node.status()["gpus"] for lease in gpu["leases"]]
        assert len(shown) == len(expected)
        assert [lease for lease in expected if not any(is_within(lease, one) for one in shown)] == []
        assert try_lease(node, "--devices", "0-3,6") is None
        assert try_lease(node, "--devices", "0-3", "--share", 0.75) == "2"
        assert try_lease(node, "--devices", 5) == "5"
    assert node.held() == []


@stored("*/*.conf")
def test_site_files(node, path):
    result = node.gpushim("explain", "--json", "--config", path)
    report = json.loads(result.stdout)
    assert result.returncode == 0 and not re.search("bad-config|unknown-setting", result.stdout)
    written = dict(re.findall(r"^([\w-]+) = (.*)", path.read_text().partition("\n[")[0], re.MULTILINE))
    written.pop("zero-rank", None)
    assert {one["name"]: one["value"] for one in report["settings"] if one["source"] == "site"} == written != {}


@stored("*/jobs")
def test_job_records(node, path):
    shutil.copytree(path, node.directory / ".local/state/gpushim/jobs")
    expected = json.loads(path.with_suffix(".json").read_text())
    shown = jobs(node)
    assert list(shown) == [job["id"] for job in expected]
    assert [job for job in expected if not is_within(job, shown[job["id"]])] == []
    assert (node.gpushim("logs", "done").stdout, node.gpushim("wait", "done").returncode) == ("训练\n", 3)
