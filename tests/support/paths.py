"""Where the product, the test programs and the third-party tools are."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = SOURCE / "tests/programs"
TOOLS = Path(os.environ.get("TEST_TOOLS", f"/var/tmp/gpushim-tools-{os.getuid()}"))
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = "/usr/bin/python3"


class Build:
    root = SOURCE / "build"

    @property
    def command(self):
        return self.root / "bin/gpushim"

    @property
    def library(self):
        return self.root / "lib/libgpushim.so"

    def program(self, name):
        return self.root / "tests" / name


build = Build()


def cached(name):
    """A variable of the build's CMake cache."""
    return re.search(rf"^{name}:\w+=(.*)", (build.root / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def wordings():
    """The source of every line that the library can print."""
    return "".join(path.read_text() for path in (SOURCE / "src/base/catalogue.h", *SOURCE.glob("src/known/vendors/*")))


def cuda_include():
    return cached("GPUSHIM_CUDA_INCLUDE")


def need(program):
    path = shutil.which(program, path=SYSTEM_PATH + ":" + os.environ["PATH"])
    return path or pytest.skip(f"{program} is not installed; run scripts/setup")


def tool(relative):
    path = TOOLS / relative
    return path if path.exists() else pytest.skip(f"{path} is missing; run scripts/setup suites, or extended")


def double_part(name):
    """A program or library of tests/double."""
    path = build.program(f"double/{name}")
    return path if path.exists() else pytest.skip(f"{path} is missing; run scripts/test --suites")


def need_root():
    if os.getuid() != 0:
        pytest.skip("needs root, for other users or for namespaces")


def compile_program(compiler, source, output, *flags):
    subprocess.run([compiler, PROGRAMS / source, "-o", output, *flags], check=True)
    return output
