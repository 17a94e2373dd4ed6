"""The commands of docs/examples.md print what that page quotes."""

import re
import shlex
from pathlib import Path

import pytest
from studies import REPOSITORY_ROOT


def read_example(heading):
    """Return the argument lists of the commands under ``heading``, and the quoted lines."""
    page = (REPOSITORY_ROOT / "docs/examples.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    commands = [shlex.split(line) for line in re.findall(r"^\./run (.+)", section, re.MULTILINE)]
    return commands, re.findall(r"^> (.+)", section, re.MULTILINE)


@pytest.mark.parametrize("heading", ["Shares", "A questionnaire", "A recording"])
def test_worked_example_as_documented_prints_its_quotations(run_command, heading):
    Path("data").symlink_to(REPOSITORY_ROOT / "data")
    commands, quotations = read_example(heading)
    notes = ""
    for program, *arguments in commands:
        if program == "--with":
            pytest.importorskip(arguments[0])
            exec(arguments[-1], {})
        else:
            result = run_command(*arguments)
            assert not result.exit_status, result.stderr
            notes += result.stderr
    assert quotations
    assert [quotation for quotation in quotations if quotation not in notes] == []
