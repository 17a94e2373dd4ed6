"""In the directory of ``--out``, a command replaces only the files that it wrote."""

from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("arguments", "file_name"),
    [
        (["learn", "absent.csv"], "edges.csv"),
        (["learn", "absent.csv"], "tree.html"),
        (["simulate"], "samples.csv"),
    ],
)
def test_command_with_a_conflicting_user_file_exits_without_writing_files(
    run_command, arguments, file_name
):
    Path(file_name).write_text("user content")
    message = run_command(*arguments, "--out", ".").exit_status
    assert message.startswith(f"Error: {file_name} would be lost")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {file_name: "user content"}


def test_command_replaces_its_outputs_unless_modified_or_used_as_input(run_command):
    for row_count in (50, 70):
        assert run_command("simulate", "-n", row_count, "--out", ".").exit_status == 0
        assert run_command("learn", "samples.csv", "--out", ".").exit_status == 0
    assert set(pd.read_csv("edges.csv")["n"]) == {70}
    Path("link.csv").symlink_to("true_edges.csv")
    message = run_command("simulate", "link.csv", "--out", ".").exit_status
    assert "true_edges.csv is the input" in message
    modified_text = Path("edges.csv").read_text() + "checked\n"
    Path("edges.csv").write_text(modified_text)
    message = run_command("learn", "samples.csv", "--out", ".").exit_status
    assert "edges.csv would be lost" in message
    assert Path("edges.csv").read_text() == modified_text


def test_command_after_an_interrupted_write_succeeds(run_command, monkeypatch):
    run_command("simulate", "--out", ".")
    with monkeypatch.context() as patch:
        write_functions = iter([Path.write_bytes, Mock(side_effect=KeyboardInterrupt)])
        patch.setattr(Path, "write_bytes", lambda path, data: next(write_functions)(path, data))
        assert run_command("simulate", "--nodes", 4, "--out", ".").exit_status == 1
    assert run_command("simulate", "--nodes", 5, "--out", ".").exit_status == 0


def test_learn_without_latent_deletes_its_unmodified_scores_and_groups(run_command):
    run_command("simulate", "--shape", "star", "--nodes", 5, "--out", "simulated")
    arguments = "learn", "simulated/samples.csv", "--out", "fit"
    run_command(*arguments, "--method", "latent")
    run_command(*arguments)
    assert not {"scores.csv", "groups.csv"} & {path.name for path in Path("fit").iterdir()}
    assert run_command(*arguments, "--method", "latent").exit_status == 0
    Path("fit/groups.csv").write_text("edited by the user")
    run_command(*arguments)
    assert Path("fit/groups.csv").read_text() == "edited by the user"
    assert not Path("fit/scores.csv").exists()
