"""The entry point of the command: its help, its error reporting, and ``hiddentree init``."""

import subprocess
import sys
from pathlib import Path

import pytest

EQUITIES_PATH = str(Path(__file__).parents[2] / "data" / "equities.csv")
LEARN_TREND_ARGUMENTS = ["learn", EQUITIES_PATH, "--transform", "trend"]

HELP_SCRIPT = """
import atexit, sys
from hiddentree.cli import main
atexit.register(lambda: print({"numpy", "pandas", "numba", "pydantic"} & set(sys.modules)))
main()
"""


def test_help_does_not_import_numpy_pandas_numba_or_pydantic():
    output = subprocess.check_output([sys.executable, "-c", HELP_SCRIPT, "--help"], text=True)
    assert output.startswith("Usage: hiddentree")
    assert output.splitlines()[-1] == "set()"


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["learn", "absent.csv"], "absent.csv"),
        (["learn", EQUITIES_PATH], "trend"),
        ([*LEARN_TREND_ARGUMENTS, "--noise", "0.5"], "below 0.5"),
        ([*LEARN_TREND_ARGUMENTS, "--no-hidden"], "only to directed"),
        ([*LEARN_TREND_ARGUMENTS, "--directed", "--noise", "0.1"], "not apply"),
        ([*LEARN_TREND_ARGUMENTS, "--out", f"{EQUITIES_PATH}/below"], "equities.csv"),
        (["plan", EQUITIES_PATH], "source, target"),
        (["plan", "--nodes", 5000], "limit of 2,000"),
        (["simulate", "--epsilon", 1, "--noise", 0.1], "--epsilon"),
    ],
)
def test_command_with_invalid_input_exits_with_a_one_line_error(
    run_command, arguments, expected_text
):
    message, stdout, _ = run_command(*arguments)
    assert (stdout, message.count("\n")) == ("", 0)
    assert expected_text in message


def test_init_with_an_existing_file_does_not_overwrite_the_file(run_command):
    Path("study/config").mkdir(parents=True)
    Path("study/config/config.yaml").write_text("user content")
    assert "Kept your study/config/config.yaml" in run_command("init", "study").stderr
    assert Path("study/config/config.yaml").read_text() == "user content"
    assert Path("study/workflow/rules/common.smk").is_file()
