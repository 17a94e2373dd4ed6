"""The flag --group-column of ``hiddentree learn``."""

import io
from pathlib import Path

import pandas as pd
from studies import REPOSITORY_ROOT

import hiddentree as ht

PENGUINS_PATH = REPOSITORY_ROOT / "data/penguins.csv"


def test_learn_command_group_column_writes_the_comparison(run_command):
    penguins = pd.read_csv(PENGUINS_PATH).rename(columns={"sex": r"=$\sex$"})
    penguins["species"] = penguins["species"].replace("Gentoo", r"$\gentoo$")
    penguins.to_csv("rows.csv", index=False)
    flags = "--group-column", "species", "--permutation-count", 99, "--out", "out"
    status, stdout, stderr = run_command("learn", "rows.csv", *flags)
    assert status == 0
    expected = ht.compare_groups("rows.csv", "species", 99)
    table = pd.read_csv(io.StringIO(stdout))
    pd.testing.assert_frame_equal(table.iloc[:, 2:-1], expected.edges.iloc[:, 2:])
    assert set(table["overall_p_value"]) == {expected.p_value}
    assert r"'=$\sex$" in stdout
    assert expected.notes[-1] in stderr
    assert Path("out/comparison.csv").read_text() == stdout
    assert Path("out/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert "species" not in ht.load("out/tree.json").nodes


def test_learn_command_inapplicable_comparison_flag_is_rejected(run_command):
    status = run_command("learn", PENGUINS_PATH, "--permutation-count", 99).exit_status
    assert "also set group_column" in status
    flags = "--group-column", "sex", "--permutation-count", 99, "--directed"
    status = run_command("learn", PENGUINS_PATH, *flags).exit_status
    assert "permutation_count does not apply to directed trees" in status
