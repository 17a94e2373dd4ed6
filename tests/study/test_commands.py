"""The rules' command lines, checked with independent parsers of sh and cmd.exe, and ./run."""

import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import mslex
import pytest
from hypothesis import given
from hypothesis import strategies as st
from snakemake.iocontainers import Namedlist
from studies import REPOSITORY_ROOT

from hiddentree.study.code_hash import hash_module_code
from hiddentree.study.commands import (
    PackageLauncher,
    StageCommandBuilder,
    StageLauncher,
    quote_for_cmd_exe,
)
from hiddentree.study.stages import Stage

SETTINGS_JSON = json.dumps({"caption": "a & b | \"c\" ^ %PATH% !x! $HOME `d` 'e'\n\\"})
WINDOWS_PYTHON_PATH = r"C:\Program Files (x86)\R&D ^100%OS%\python.exe"


def split_cmd_exe_line(command_line):
    """Split ``command_line`` into arguments as cmd.exe and the Universal C Runtime do."""
    return mslex.split(command_line, ucrt=True)


SPLITTER_BY_SHELL = {"bash": shlex.split, None: split_cmd_exe_line}


@given(st.lists(st.text('ab \t"\\%^&|<>();=,é', max_size=8), min_size=1, max_size=3))
def test_quote_for_cmd_exe_special_characters_round_trip(arguments):
    assert split_cmd_exe_line(" ".join(map(quote_for_cmd_exe, arguments))) == arguments


@pytest.mark.parametrize("input_count", [1, 5000])
@pytest.mark.parametrize("shell", SPLITTER_BY_SHELL)
def test_stage_command_any_input_count_passes_the_job_in_under_8191_characters(
    tmp_path, monkeypatch, shell, input_count
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "executable", WINDOWS_PYTHON_PATH)
    input_paths = [f"my data/{index} 50%OS% & 'more'.csv" for index in range(input_count)]
    launcher = StageLauncher(use_conda=False, get_shell=lambda: shell)
    build_command = StageCommandBuilder(launcher, Stage.READ_DATASET, lambda _: SETTINGS_JSON)
    outputs = Namedlist(fromdict={"images": ["a.png", "a.pdf"], "csv": "a.csv"})
    command_line = build_command(None, input_paths, outputs).line
    *argv, job_argument = SPLITTER_BY_SHELL[shell](command_line)
    assert len(command_line) < 8191
    assert argv == [WINDOWS_PYTHON_PATH, "-P", "-m", "hiddentree.study", "intake:read_dataset"]
    job_json = Path(job_argument[1:]).read_bytes() if job_argument[0] == "@" else job_argument
    assert json.loads(job_json) == {
        "settings": json.loads(SETTINGS_JSON),
        "outputs": [["a.png", "a.pdf"], "a.csv"],
        "inputs": input_paths,
    }


@pytest.mark.parametrize("shell", SPLITTER_BY_SHELL)
def test_package_launcher_with_conda_runs_the_package(shell):
    launcher = PackageLauncher("hiddentree", use_conda=True, get_shell=lambda: shell)
    _python, *arguments = SPLITTER_BY_SHELL[shell](f"{launcher} --version")
    assert "version" in subprocess.check_output([sys.executable, *arguments], text=True)


def test_package_launcher_as_a_rule_parameter_is_recorded_by_its_code_hash():
    launcher = PackageLauncher("hiddentree", use_conda=False, get_shell=lambda: "bash")
    parameter = launcher(None)
    assert f"{parameter}" == str(launcher)
    assert repr(parameter) == repr(hash_module_code("hiddentree.__main__"))
    assert b"Versioned" not in pickle.dumps(parameter)


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not on the path")
def test_run_script_missing_wheel_fails_with_a_one_line_error(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(REPOSITORY_ROOT / name, tmp_path)
    lock_text = (REPOSITORY_ROOT / "uv.lock").read_text()
    (tmp_path / "uv.lock").write_text(re.sub(r".*/numba-[^/]*\.whl.*\n", "", lock_text))
    env = os.environ | {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    process = subprocess.run([tmp_path / "run", "true"], env=env, text=True, capture_output=True)
    (error_line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "numba" in error_line
    assert not (tmp_path / ".venv").exists()
