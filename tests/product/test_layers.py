"""The source keeps the shape that docs/architecture.md describes."""

import re
import subprocess

import pytest
from support.paths import SOURCE, build, need

SRC = SOURCE / "src"
POLICY = ("model", "known", "decide")
BELOW_BIND = {"base", *POLICY, "node", "lease"}
MAY_INCLUDE = {
    "base": set(),
    "model": {"base"},
    "known": {"base", "model"},
    "decide": {"base", "model", "known"},
    "node": {"base", "model", "known"},
    "lease": {"base", "model", "known", "node"},
    "bind": BELOW_BIND,
    "interpose": BELOW_BIND | {"bind", "gpushim"},
    "exec": BELOW_BIND | {"bind"},
    "spank": BELOW_BIND | {"bind", "exec"},
    "commands": BELOW_BIND | {"bind", "exec", "sim"},
    "sim": set(),
}
# A sub-folder may include those before it. The files beside the sub-folders come last.
SUB_FOLDERS = {
    "known": "vendors schedulers programs launchers",
    "decide": "settings pool plan choose effects check",
    "node": "system nvidia amd",
    "lease": "rules files queue claims launches",
    "interpose": "host memory nvidia amd",
    "commands": "common leases jobs explain doctor containers simulate",
}
# What compilers call by themselves.
HARMLESS = re.compile(r"mem(cpy|move|set|cmp|chr)|bcmp|strlen|_GLOBAL_OFFSET_TABLE_|__stack_chk_\w+|__popcountdi2")


def sources(folder):
    return sorted((SRC / folder).rglob("*.[ch]*"))


def needed_from_outside(*archives):
    listing = subprocess.check_output([need("nm"), "-P", *archives], text=True)
    symbols = [line.split()[:2] for line in listing.splitlines() if " " in line and not line.endswith(":")]
    undefined = {name for name, kind in symbols if kind == "U"} - {name for name, kind in symbols if kind != "U"}
    return {name for name in undefined if not HARMLESS.fullmatch(name)}


@pytest.mark.parametrize("top", POLICY)
def test_policy_makes_no_system_call_and_calls_nothing_above_it(top):
    layers = ["base", *POLICY[: POLICY.index(top) + 1]]
    archives = [build.root / f"src/{layer}/lib{layer}.a" for layer in layers]
    assert needed_from_outside(*archives) == set()
    assert "syscall" in needed_from_outside(build.root / "src/base/libsystem.a", *archives)


def test_every_folder_has_its_layer():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} == set(MAY_INCLUDE)


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_run_one_way(folder):
    order = [SRC / folder / name for name in SUB_FOLDERS.get(folder, "").split()] + [SRC / folder]

    def runs_downwards(path, header):
        top = header.split("/")[0]
        if top != folder:
            return top in MAY_INCLUDE[folder]
        return order.index((SRC / header).parent) <= order.index(path.parent)

    includes = [
        (path, header) for path in sources(folder) for header in re.findall(r'#include "(.*)"', path.read_text())
    ]
    assert includes and [f"{path}: {header}" for path, header in includes if not runs_downwards(path, header)] == []


def test_leases_know_no_settings():
    assert [path for path in sources("lease") if "Setting" in path.read_text()] == []


@pytest.mark.parametrize(
    "names",
    [r"CUDA_[A-Z]|NVIDIA_|nvml|libcuda|libnvidia|nvidia::", r"\b(HIP|ROCR|AMD)_[A-Z]|\bhsa_|libamd|\bkfd|\bamd(::|_)"],
    ids=["NVIDIA", "AMD"],
)
def test_only_a_vendors_own_folders_name_its_variables_and_libraries(names):
    paths = [path for folder in ("base", *POLICY, "lease", "bind") for path in sources(folder)]
    assert {path.parent.name for path in paths if re.search(names, path.read_text(), re.IGNORECASE)} == {"vendors"}
