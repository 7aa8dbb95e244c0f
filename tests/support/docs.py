"""Commands from the manual, so that the tests run what people paste."""

import re

from support.paths import SOURCE


def first_block(page, heading=""):
    """The first block of code on a page, or after this heading."""
    text = (SOURCE / "docs" / page).read_text()
    return re.search(r"^```\w*\n(.*?)^```", text[text.index(f"# {heading}") :], re.MULTILINE | re.DOTALL)[1]


def table_commands(page, ending):
    """The commands in a page's tables that end in `ending`."""
    rows = [line for line in (SOURCE / page).read_text().splitlines() if line.startswith("|")]
    return [command for row in rows for command in re.findall(r"`([^`]+)`", row) if command.endswith(f" {ending}")]


def readme_command(case):
    """The command in the README's row that starts with `case`."""
    (row,) = [line for line in (SOURCE / "README.md").read_text().splitlines() if line.startswith(f"| {case}")]
    return re.search(r"`([^`]+)`", row.split("|")[2])[1]
