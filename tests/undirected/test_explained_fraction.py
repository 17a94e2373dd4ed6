"""`Result.explained_fraction`, against its value in the population."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tree_tables import simulate_tree_table

import hiddentree as ht

TREE = ht.shape("chain", 12, 0.7)


def simulate_one_factor(row_count, column_count):
    """Return rows whose columns all have the correlation 1/2, and a tree's explained fraction."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, column_count))
    log_determinant = np.linalg.slogdet((1 + np.eye(column_count)) / 2)[1]
    return rows, (column_count - 1) * math.log(1 - 0.5**2) / log_determinant


@pytest.mark.parametrize("row_count", [150, 3000])
@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "nominal"])
def test_explained_fraction_true_tree_is_near_one(kind, row_count):
    table, options = simulate_tree_table(TREE, kind, row_count=row_count)
    assert 0.94 < ht.learn(table, **options).explained_fraction <= 1


@pytest.mark.parametrize(("kind", "noise"), [("binary", 0.1), ("continuous", 0.5)])
def test_explained_fraction_noisy_tree_is_near_one_only_with_noise(kind, noise):
    table, options = simulate_tree_table(TREE, kind, row_count=5000, noise=noise)
    assert ht.learn(table, noise=noise, **options).explained_fraction > 0.99
    assert ht.learn(table, **options).explained_fraction < 0.95


def test_explained_fraction_duplicated_rows_and_missing_values_are_allowed_for():
    table, options = simulate_tree_table(TREE, "continuous", "duplicated", row_count=1500)
    assert ht.learn(table, **options).explained_fraction > 0.94
    table, options = simulate_tree_table(TREE, "continuous", row_count=300)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)
    assert ht.learn(table, **options).explained_fraction > 0.94


def test_explained_fraction_ordinal_chain_with_arbitrary_tables_is_near_one():
    rng = np.random.default_rng(0)
    columns = [rng.integers(4, size=5000)]
    for _ in range(5):
        cumulative_table = rng.dirichlet(np.full(4, 0.5), 4).cumsum(axis=1)
        columns.append((rng.random((5000, 1)) > cumulative_table[columns[-1]]).sum(axis=1))
    kinds = dict.fromkeys(range(6), "ordinal")
    assert ht.learn(np.transpose(columns), kinds=kinds).explained_fraction > 0.97


def test_explained_fraction_nominal_parent_of_continuous_columns_is_near_one():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=1000)
    columns = {f"x{j}": rng.normal(size=4)[groups] + rng.normal(size=1000) for j in range(4)}
    table = pd.DataFrame(columns).assign(label=np.array(list("wxyz"))[groups])
    assert ht.learn(table, kinds={"label": "nominal"}).explained_fraction > 0.97


@pytest.mark.parametrize(
    ("row_count", "column_count", "tolerance"), [(5000, 10, 0.03), (150, 200, 0.1)]
)
def test_explained_fraction_one_factor_matches_population(row_count, column_count, tolerance):
    rows, expected_fraction = simulate_one_factor(row_count, column_count)
    chain = [(j, j + 1) for j in range(column_count - 1)]
    result = ht.learn(rows, model="gaussian", required=chain)
    assert result.explained_fraction == pytest.approx(expected_fraction, abs=tolerance)
    assert ht.learn(rows[:, :10], model="gaussian", method="latent").explained_fraction > 0.97


@pytest.mark.parametrize("shape", [(500, 8), (20, 50)])
def test_explained_fraction_independent_columns_is_one(shape):
    assert ht.learn(np.random.default_rng(0).normal(size=shape)).explained_fraction == 1


def test_explained_fraction_saved_tree_keeps_it_and_older_file_has_nan(tmp_path):
    result = ht.learn(simulate_one_factor(300, 5)[0])
    result.save(tmp_path / "tree.json")
    assert ht.load(tmp_path / "tree.json").explained_fraction == result.explained_fraction
    assert math.isnan(ht.load(Path(__file__).parents[1] / "saved/v2_ising.json").explained_fraction)


@pytest.mark.parametrize("options", [{}, {"model": "gaussian"}])
def test_explained_fraction_with_duplicate_columns_equals_that_without(options):
    rows, _ = simulate_one_factor(300, 8)
    expected = ht.learn(rows, **options).explained_fraction
    result = ht.learn(np.hstack([rows, 1 - 2 * rows[:, :3]]), **options)
    assert result.explained_fraction == pytest.approx(expected, abs=0.05)


def test_explained_fraction_with_total_column_is_of_the_other_columns():
    rows, _ = simulate_one_factor(2000, 10)  # A star around the total is almost their factor.
    result = ht.learn(np.column_stack([rows, rows.sum(axis=1)]), model="gaussian")
    assert 0.95 < result.explained_fraction <= 1


def test_explained_fraction_tree_of_independent_terms_and_their_total_is_zero():
    rows = np.random.default_rng(0).normal(size=(500, 2))
    result = ht.learn(np.column_stack([rows, rows.sum(axis=1)]), model="gaussian")
    assert result.explained_fraction == 0


def test_explained_fraction_smooth_curves_is_of_all_columns():
    rows = np.random.default_rng(0).normal(size=(2000, 30)).cumsum(axis=1).cumsum(axis=1)
    correlation = np.corrcoef(rows.T)
    expected = np.log(1 - correlation.diagonal(1) ** 2).sum() / np.linalg.slogdet(correlation)[1]
    result = ht.learn(rows, model="gaussian", transform="none")
    assert result.explained_fraction == pytest.approx(expected, abs=0.1)
