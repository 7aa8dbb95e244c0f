#!/usr/bin/python3
"""Writes the man page, the completions, container.env and the tables of the manual from the command's own tables.

Usage: packaging/generate.py GPUSHIM [--check]
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Written by packaging/generate.py."
Table = dict[str, Any]
# gpushim does not read these, but the ranks in containers need them to find each other.
PEER_VARIABLES = {
    "torchrun and DeepSpeed": "RANK WORLD_SIZE MASTER_ADDR MASTER_PORT GROUP_RANK GROUP_WORLD_SIZE NODE_RANK "
    "CROSS_RANK CROSS_SIZE ROLE_NAME ROLE_RANK ROLE_WORLD_SIZE TORCHELASTIC_*",
    "MPI": "OMPI_* PMIX_* PMI_* PALS_*",
    "Horovod": "HOROVOD_*",
    "Slurm": "SLURM_PROCID SLURM_NTASKS SLURM_NTASKS_PER_NODE SLURM_JOB_NUM_NODES SLURM_JOB_NODELIST SLURM_NODELIST "
    "SLURM_STEP_NODELIST SLURM_STEP_NUM_NODES SLURM_STEP_NUM_TASKS",
}


def is_flag(option: Table) -> bool:
    return bool(option["name"].startswith("-"))


def spelled(option: Table) -> str:
    return f"{option['name']} {option['value']}".strip()


def own_options(command: Table) -> list[Table]:
    return [option for option in command["options"] if not option["is_setting"]]


def settings_taken(command: Table, tables: Table) -> str:
    flags = [
        s["flag"]
        for s in tables["settings"]
        if any(o["is_setting"] and o["name"] == s["flag"] for o in command["options"])
    ]
    if len(flags) == len(tables["settings"]):
        return "Takes every setting as a flag."
    return f"Takes {', '.join(flags)}." if flags else ""


def markdown_table(titles: list[str], rows: list[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def markdown_parts(tables: Table) -> dict[str, str]:
    settings = [[code(s["variable"]), code(s["flag"]), s["accepts"], s["help"]] for s in tables["settings"]]
    launchers = [
        [row["name"], code(row["rank"]), code(row["size"]), ", ".join(map(code, row["programs"].split()))]
        for row in tables["launchers"]
        if row["rank"] or row["programs"]
    ]
    commands = [
        [
            code(command["usage"].removeprefix("gpushim ").replace(" [flags]", "")),
            command["summary"],
            ", ".join(code(option["name"]) for option in own_options(command) if is_flag(option)),
        ]
        for command in tables["commands"]
    ]
    return {
        "settings": markdown_table(["Variable", "Flag", "Values", "Meaning"], settings),
        "launchers": markdown_table(["Launcher", "Local rank", "Local size", "Its programs"], launchers),
        "commands": markdown_table(["Command", "Does", "Its own flags"], commands),
    }


def manual_page(path: Path, tables: Table) -> str:
    text = path.read_text()
    for name, part in markdown_parts(tables).items():
        start, end = f"<!-- generated: {name} -->\n", "<!-- end -->"
        before, found, rest = text.partition(start)
        if found:
            text = f"{before}{start}{part}{rest[rest.index(end) :]}"
    return text


def man_page(tables: Table) -> str:
    def item(title: str, text: str) -> str:
        return f".TP\n.B {title}\n{text}\n".replace("-", "\\-")

    commands = "".join(
        f'.SS "{command["usage"]}"\n{command["summary"]}. {settings_taken(command, tables)}'.strip().replace("-", "\\-")
        + "\n"
        + "".join(item(spelled(option), f"{option['help']}.") for option in own_options(command))
        for command in tables["commands"]
    )
    settings = "".join(
        item(f"{s['variable']}, {s['flag']}", f"{s['help']}. Takes {s['accepts']}.") for s in tables["settings"]
    )
    template = (ROOT / "packaging/gpushim.1.in").read_text()
    return f'.\\" {NOTICE}\n' + template.replace("@COMMANDS@\n", commands).replace("@SETTINGS@\n", settings)


def completion(shell: str, tables: Table) -> str:
    def case(pattern: str, words: str) -> str:
        return f"  {pattern}) echo '{words}' ;;\n"

    flags = "".join(
        case(
            command["name"],
            " ".join([*(option["name"] for option in command["options"] if is_flag(option)), "--help --help-all"]),
        )
        for command in tables["commands"]
    )
    values = "".join(case(setting["flag"], setting["words"]) for setting in tables["settings"] if setting["words"])
    names = " ".join(command["name"] for command in tables["commands"])
    words = f"_gpushim_words() {{\n  case $1 in\n{case('gpushim', names)}{flags}{values}  esac\n}}\n"
    template = (ROOT / f"packaging/completions/gpushim.{shell}.in").read_text()
    return template.replace("@WORDS@\n", f"# {NOTICE}\n{words}")


def container_variables(tables: Table) -> str:
    lines = [f"# {NOTICE}", "# A container is handed those that are set. A name that ends in * is a prefix."]
    lines += ["# What gpushim reads of the launchers:", *tables["variables"]]
    for launcher, names in PEER_VARIABLES.items():
        lines += [f"# How ranks find each other under {launcher}:", *names.split()]
    return "\n".join(lines) + "\n"


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--check"]):
        sys.exit(__doc__)
    tables = json.loads(subprocess.check_output([sys.argv[1], "describe"]))
    files = {
        "packaging/gpushim.1": man_page(tables),
        "packaging/completions/gpushim.bash": completion("bash", tables),
        "packaging/completions/gpushim.zsh": completion("zsh", tables),
        "packaging/containers/container.env": container_variables(tables),
        **{page: manual_page(ROOT / page, tables) for page in ("docs/reference.md", "docs/ranks.md")},
    }
    stale = [name for name, text in files.items() if not (ROOT / name).exists() or (ROOT / name).read_text() != text]
    if sys.argv[2:] and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run packaging/generate.py build/bin/gpushim")
    for name in stale:
        (ROOT / name).write_text(files[name])
    return 0


if __name__ == "__main__":
    sys.exit(main())
