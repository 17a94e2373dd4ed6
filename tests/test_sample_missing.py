"""`Result.sample_missing` draws from the conditional distribution, and keeps what was observed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_gaussian_covariance
from scipy import stats

import hiddentree as ht

EDGES = [(0, 1, 0.8), (1, 2, -0.7), (1, 3, 0.7), (3, 4, 0.8)]


def delete_values(table, proportion=0.4):
    """Return ``table`` with each value missing independently with probability ``proportion``."""
    return table.mask(np.random.default_rng(1).random(table.shape) < proportion)


def simulate_mixed_table(row_count):
    """Return ``row_count`` rows with a skewed, a zero-inflated, a binary and an ordinal column."""
    scores = ht.simulate(EDGES, row_count, model="gaussian")
    return pd.DataFrame(
        {
            "skewed": np.exp(scores[0]),
            "zeros": scores[1].clip(lower=0),
            "binary": (scores[2] > 0.3).astype(float),
            "normal": scores[3],
            "ordinal": scores[4].round().clip(-2, 2),
        }
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": 0.05}, {"model": "categorical"}, {"model": "mixed"}, {"states": 2}],
    ids=str,
)
def test_sample_missing_discrete_rows_of_several_patterns_follow_bayes_rule(options):
    result = ht.learn((ht.simulate(EDGES, 1000, model="gaussian") > 0.3).astype(int), **options)
    states = np.array(list(product([0, 1], repeat=5)))
    state_probabilities = np.exp(result.log_likelihood(states))
    patterns = np.array([[1, np.nan, np.nan, np.nan, 0], [np.nan, 0, np.nan, np.nan, 1]])
    completed_rows = result.sample_missing(np.tile(patterns, (5000, 1))).to_numpy(int)
    for index, pattern in enumerate(patterns):
        is_consistent = ((states == pattern) | np.isnan(pattern)).all(axis=1)
        counts = np.bincount(completed_rows[index::2] @ 2 ** np.arange(5)[::-1], minlength=32)
        probabilities = state_probabilities[is_consistent]
        expected_counts = 5000 * probabilities / probabilities.sum()
        assert stats.chisquare(counts[is_consistent], expected_counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("options", "hidden_columns"),
    [
        ({"model": "gaussian", "noise": 0.3}, []),
        ({"noise": 0.3}, []),
        ({}, []),
        ({"method": "latent"}, [1]),
        ({"method": "latent", "model": "gaussian"}, [1]),
    ],
    ids=str,
)
def test_sample_missing_continuous_tree_has_the_true_covariance(options, hidden_columns):
    noise = options.get("noise", 0)
    table = ht.simulate(EDGES, 6000, model="gaussian", noise=noise).drop(columns=hidden_columns)
    incomplete_table = delete_values(table)
    result = ht.learn(incomplete_table, **options)
    true_covariance = compute_gaussian_covariance(EDGES, 5) + noise * np.eye(5)
    expected_covariance = pytest.approx(
        true_covariance[np.ix_(table.columns, table.columns)], abs=0.08
    )
    assert result.sample_missing(incomplete_table).cov().to_numpy() == expected_covariance
    assert result.impute(incomplete_table).cov().to_numpy() != expected_covariance


def test_sample_missing_loaded_mixed_tree_restores_the_distribution_of_its_samples(tmp_path):
    ht.learn(simulate_mixed_table(1000)).save(tmp_path / "tree.json")
    result = ht.load(tmp_path / "tree.json")
    table = result.sample(8000)
    incomplete_table = delete_values(table)
    incomplete_table.loc[table["normal"] > 0, "ordinal"] = np.nan  # Missing at random.
    incomplete_table["normal"] = table["normal"]
    completed_table = result.sample_missing(incomplete_table)
    expected_correlations = table.corr("spearman").to_numpy()
    assert completed_table.corr("spearman").to_numpy() == pytest.approx(
        expected_correlations, abs=0.03
    )
    for name in table:
        assert stats.ks_2samp(completed_table[name], table[name], method="asymp").pvalue > 0.001, (
            name
        )


def test_sample_missing_with_the_seed_of_a_sample_is_independent_of_the_deleted_values():
    result = ht.learn(ht.simulate(EDGES, 200, model="gaussian"), model="gaussian")
    table = result.sample(2000, seed=3)
    draws = result.sample_missing(table * np.nan, seed=3)
    assert draws.corrwith(table).abs().max() < 0.1


def test_sample_missing_frame_keeps_its_values_index_dtypes_and_other_columns():
    table = delete_values(simulate_mixed_table(300), 0.2)
    table["binary"] = table["binary"].map({0: "no", 1: "yes"}).astype("category")
    table["ordinal"] = table["ordinal"].astype("Int64")
    table["empty"] = np.nan
    result = ht.learn(table)
    table = table.assign(comment="text").set_axis(np.arange(300)[::-1] // 2)
    completed_table = result.sample_missing(table, seed=5)
    pd.testing.assert_frame_equal(completed_table.mask(table.isna().to_numpy()), table)
    assert completed_table.columns[completed_table.isna().any()].tolist() == ["empty"]
    assert completed_table.equals(result.sample_missing(table, seed=5))
    assert not completed_table.equals(result.sample_missing(table, seed=6))
    assert result.sample_missing(table[:1]).isna().sum(axis=None) == 1
    with pytest.raises(ht.InputError, match="seed"):
        result.sample_missing(table, seed=-1)
