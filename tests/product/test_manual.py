"""The manual stays in step with the product."""

import json
import re

from support.node import mpi_rank, wait_until
from support.paths import PYTHON, SOURCE, build, wordings

REFERENCE = (SOURCE / "docs/reference.md").read_text()


def test_generated_files_are_current(node):
    result = node.run(PYTHON, SOURCE / "packaging/generate.py", build.command, "--check")
    assert result.returncode == 0, result.stderr


def test_every_code_is_in_troubleshooting():
    codes = set(re.findall(r'Message \w+\{"([\w-]+)"', wordings()))
    for source in (SOURCE / "src/commands/doctor").glob("*_checks.cpp"):
        codes |= set(re.findall(r'"([a-z]+(?:-[a-z]+)+)"', source.read_text()))
    codes -= {"shared-runtime", "static-runtime", "driver-api", "run-time", "ld-musl"}
    documented = set(re.findall(r"`([\w-]+)`", (SOURCE / "docs/troubleshooting.md").read_text()))
    assert len(codes) > 60 and codes <= documented, codes - documented


def test_every_exit_code_is_in_the_reference():
    codes = set(re.findall(r"kExit(?!SignalBase)\w+ = (\d+)", (SOURCE / "src/exec/exit_codes.h").read_text()))
    assert codes | {"0"} == set(re.findall(r"^\| (\d+) \|", REFERENCE, re.MULTILINE))


def key_sets(value):
    if isinstance(value, dict):
        yield frozenset(value)
        value = [item for key, item in value.items() if key != "variables"]
    for item in value if isinstance(value, list) else []:
        yield from key_sets(item)


def test_json_has_the_documented_keys(make_node):
    node = make_node("--gpus", 5, "--busy", "1:100", "--dead", 4, "--nics", 0)
    outputs = [node.gpushim("acquire", "--json", "--pid", node.start("cat").pid)]
    node.start(build.command, "exec", "--lock", "--wait", "--gpus", 4, "true")
    wait_until(lambda: node.status()["queue"])
    node.gpushim("wait", node.gpushim("run", "--detach", "--policy", "off", "--", "true").stdout, check=True)
    for command in (["jobs"], ["probe"], ["status"], ["explain"], ["explain", "--ranks", 2], ["doctor", "true"]):
        outputs.append(node.gpushim(*command, "--json", env=mpi_rank(0, 2)))
    rows = [
        line.split("|")[2]
        for line in REFERENCE[REFERENCE.index("## JSON") :].splitlines()
        if line.count("`") > 2 and line[0] == "|"
    ]
    documented = {frozenset(re.findall(r"`(\w+)`", row)) for row in rows}
    assert {keys for output in outputs for keys in key_sets(json.loads(output.stdout))} == documented


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in (*SOURCE.glob("*.md"), *(SOURCE / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"
