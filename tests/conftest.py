import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import paths  # noqa: E402
from support.amd import AmdNode  # noqa: E402
from support.double import DoubleNode  # noqa: E402
from support.node import Node, wait_until  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build-dir", type=Path, default=paths.SOURCE / "build")


def pytest_configure(config):
    paths.build.root = config.getoption("--build-dir").resolve()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr[2]}"


@pytest.fixture
def scratch():
    """A directory that other users can enter too, unlike pytest's own."""
    path = Path(tempfile.mkdtemp(prefix="gpushim-test."))
    path.chmod(0o755)
    yield path

    # A keeper that has not ended yet takes this for a cleaner's work, and may put its file back.
    def try_to_remove():
        shutil.rmtree(path, ignore_errors=True)
        return not path.exists()

    wait_until(try_to_remove)


@pytest.fixture
def public_build(scratch):
    """A copy of the build that other users can run."""
    copy = paths.Build()
    copy.root = scratch / "build"
    for part in ("bin", "lib", "tests"):
        skipped = shutil.ignore_patterns("CMakeFiles", "unit_tests")
        shutil.copytree(paths.build.root / part, copy.root / part, symlinks=True, ignore=skipped)
    return copy


@pytest.fixture
def make_node(scratch):
    nodes = []

    def make(*flags):
        nodes.append(Node(scratch / f"node{len(nodes)}", *flags))
        return nodes[-1]

    yield make
    for node in nodes:
        node.end_processes()


@pytest.fixture
def node(make_node):
    return make_node("--gpus", "4")


def nodes_in_namespaces(kind, stem):
    numbers = itertools.count()
    with contextlib.ExitStack() as nodes:
        yield lambda *arguments, **options: nodes.enter_context(
            kind(Path(f"{stem}{next(numbers)}"), *arguments, **options)
        )


@pytest.fixture
def make_double(scratch):
    """Makes nodes on which NVIDIA's real driver runs. It takes DoubleNode's arguments, without the directory."""
    yield from nodes_in_namespaces(DoubleNode, scratch / "double")


@pytest.fixture
def make_amd(scratch):
    """The same for AMD's real runtime."""
    yield from nodes_in_namespaces(AmdNode, scratch / "amd")


@pytest.fixture
def double(make_double):
    return make_double()
