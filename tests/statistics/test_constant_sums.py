"""The note on columns that sum to a constant names them, and no others."""

import re

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree.diagnostics import NoteCode


def list_reported_names(table, **options):
    """Fit ``table``, and return the list of column names in each note on a constant sum."""
    notes = ht.learn(table, **options).graph.notes
    texts = [note.text for note in notes if note.code is NoteCode.CONSTANT_SUM]
    assert all("sum to a constant" in text for text in texts)
    return [re.findall(r"'(\w+)'", text) for text in texts]


def draw_shares(row_count=300, column_count=4):
    """Return Dirichlet rows, whose columns ``s0``, ``s1``, ... sum to 1."""
    shares = np.random.default_rng(0).dirichlet(np.linspace(1, 3, column_count), row_count)
    return pd.DataFrame(shares).add_prefix("s")


def draw_other_columns(row_count=300):
    """Return strongly correlated continuous columns, on the scale of percentages."""
    return 20 * ht.simulate(ht.shape("chain", 5, 0.9), row_count, model="gaussian").add_prefix("x")


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(draw_shares(), id="exact"),
        pytest.param(draw_shares().astype(np.float32), id="single precision"),
        pytest.param(draw_shares().map(lambda value: float(f"{value:.3g}")), id="three digits"),
        pytest.param((100 * draw_shares()).round(), id="whole percentages"),
        pytest.param((24 * draw_shares()).round(1), id="hours"),
        pytest.param(draw_shares().rank(axis=1), id="ranks"),
        pytest.param(pd.get_dummies(draw_shares().idxmax(axis=1)), id="dummies"),
        pytest.param(draw_shares(column_count=2).round(2), id="complement"),
    ],
)
@pytest.mark.parametrize("missing_proportion", [0, 0.1])
def test_learn_constant_sum_among_other_columns_names_only_its_parts(parts, missing_proportion):
    table = draw_other_columns().join(parts.astype(float))
    table = table.mask(np.random.default_rng(1).random(table.shape) < missing_proportion)
    assert list_reported_names(table, model="gaussian") == [list(parts)]


def test_learn_total_beside_parts_and_shares_reports_both_sums():
    table = draw_other_columns().join(draw_shares())
    table = table.assign(total=table["x0"] + table["x1"] + table["x4"]).round(2)
    assert list_reported_names(table) == [["x0", "x1", "x4", "total"], ["s0", "s1", "s2", "s3"]]
    assert any("'x4', less 'total', sum to" in note for note in ht.learn(table).notes)


@pytest.mark.parametrize("quarter_indices", [np.arange(8192) % 4, np.arange(8192) // 2048])
def test_learn_binary_file_with_periodic_or_sorted_dummies_names_them(quarter_indices, tmp_path):
    dummies = pd.get_dummies(quarter_indices, prefix="q")
    table = (draw_other_columns(8192) > 0).join(dummies)
    table.to_csv(tmp_path / "table.csv", index=False)
    assert list_reported_names(tmp_path / "table.csv") == [list(dummies)]
    assert list_reported_names(table.drop(columns="q_3"), check=True) == []


def test_learn_binary_choices_of_a_fixed_count_names_them():
    choices = draw_shares(column_count=6).rank(axis=1) > 3
    assert list_reported_names(choices) == [list(choices)]
    table = choices.join(draw_other_columns() > 0)
    assert list_reported_names(table, check=True) == [list(choices)]


def test_learn_more_columns_than_rows_reports_only_a_true_sum():
    shares = draw_shares(15, 25)
    assert list_reported_names(shares, model="gaussian") == [list(shares)]
    assert list_reported_names(shares.iloc[:, 1:], model="gaussian") == []
    bits = (shares > shares.median()).assign(rare=np.arange(15) == 3, common=np.arange(15) != 3)
    assert list_reported_names(bits.iloc[:, ::-1], check=True) == []


def test_learn_duplicate_or_highly_correlated_columns_reports_nothing():
    table = draw_other_columns()
    errors = np.random.default_rng(2).normal(0, 0.2, (2, 300))
    table["duplicate"] = table["x0"] + 3
    table["x1"] = table["x1"].round()
    table["opposite"] = errors[0] / 2 - table["x1"]
    table["approximate_total"] = table["x2"] + table["x3"] + errors[1]
    table["weighted_total"] = table["x2"] + 2 * table["x4"]
    assert list_reported_names(table.round(2), model="gaussian") == []
