"""Fixtures for the tests of the command."""

import sys
from typing import NamedTuple

import pytest

from hiddentree.cli import main


class CommandResult(NamedTuple):
    """A command's ``exit_status`` (an integer, or an error message) and its two output streams."""

    exit_status: int | str
    stdout: str
    stderr: str


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """A function that runs ``hiddentree`` in this process, in a temporary working directory."""
    monkeypatch.chdir(tmp_path)

    def call_main(*arguments):
        """Run the command with ``arguments``, and return its exit status and output."""
        monkeypatch.setattr(sys, "argv", ["hiddentree", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return call_main
