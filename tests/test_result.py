"""The likelihoods, posteriors and samples of a `Result`, against brute-force computation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from bif import parse_bif
from brute_force import compute_gaussian_covariance
from scipy import stats

import hiddentree as ht

FOREST = [(0, 1, 0.7), (1, 2, -0.6), (1, 3, 0.5), (4, 5, 0.8)]


def simulate_imbalanced_bits(row_count=3000):
    """Return ``row_count`` Gaussian samples of `FOREST`, thresholded so that about 34% are 1."""
    return (ht.simulate(FOREST, row_count, model="gaussian") > 0.4).astype(int)


def test_inference_discrete_model_equals_enumeration():
    flip_rates = np.array([0.1, 0, 0.2, 0.05, 0.1, 0])
    result = ht.learn(simulate_imbalanced_bits(), noise=dict(enumerate(flip_rates)))
    states = np.array(list(product([0, 1], repeat=6)))
    _, parents, conditional_tables = result.fit_record.model.rooted_factorization
    factors = [
        conditional_tables[node][states[:, parent] if parent >= 0 else 0, states[:, node]]
        for node, parent in enumerate(parents)
    ]
    state_probabilities = np.prod(factors, axis=0)
    rows = np.array(list(product([0, 1, np.nan], repeat=6)))
    emission_probabilities = np.where(rows[:, None] == states, 1 - flip_rates, flip_rates)
    joint_probabilities = (
        np.where(np.isnan(rows[:, None]), 1, emission_probabilities).prod(axis=2)
        * state_probabilities
    )
    assert result.log_likelihood(rows) == pytest.approx(np.log(joint_probabilities.sum(axis=1)))
    posterior_means = joint_probabilities @ states / joint_probabilities.sum(axis=1)[:, None]
    assert result.denoise(rows).to_numpy() == pytest.approx(posterior_means)
    state_indices = result.sample(50_000).to_numpy() @ 2 ** np.arange(6)[::-1]
    expected_counts = 50_000 * np.exp(result.log_likelihood(states))
    assert stats.chisquare(np.bincount(state_indices, minlength=64), expected_counts).pvalue > 0.001


def test_inference_gaussian_model_matches_multivariate_normal():
    noise_variances = np.array([0.5, 0, 1, 0.2, 0, 0])
    noise = dict(enumerate(noise_variances))
    table = ht.simulate(FOREST, 3000, model="gaussian", noise=noise) * [1, 2, 3, 4, 5, 6] + 10
    result = ht.learn(table, model="gaussian", noise=noise)
    means = table.mean().to_numpy()
    scales = table.std(ddof=0).to_numpy() / np.sqrt(1 + noise_variances)
    edges = result.edges[["source", "target", "strength"]].itertuples(index=False)
    clean_covariance = compute_gaussian_covariance(edges, 6) * np.outer(scales, scales)
    noisy_covariance = clean_covariance + np.diag(noise_variances * scales**2)
    rows = table[:60].mask(np.random.default_rng(0).random((60, 6)) < 0.3).to_numpy()
    for row, log_density, denoised_row in zip(
        rows, result.log_likelihood(rows), result.denoise(rows).values, strict=True
    ):
        observed_mask = np.isfinite(row)
        covariance = noisy_covariance[np.ix_(observed_mask, observed_mask)]
        distribution = stats.multivariate_normal(means[observed_mask], covariance)
        assert log_density == pytest.approx(distribution.logpdf(row[observed_mask]))
        weights = np.linalg.solve(covariance, (row - means)[observed_mask])
        assert denoised_row == pytest.approx(means + clean_covariance[:, observed_mask] @ weights)


def test_inference_reordered_columns_matches_by_name_and_reports_mismatches():
    table = simulate_imbalanced_bits().replace({0: "no", 1: "yes"}).set_axis(list("fedcba"), axis=1)
    result = ht.learn(table)
    reordered_table = table[list("abcdef")].assign(extra=1)
    assert result.log_likelihood(reordered_table) == pytest.approx(result.log_likelihood(table))
    assert result.sample(50).columns.tolist() == list("fedcba")
    assert set(result.sample(50)["a"]) == {"no", "yes"}
    with pytest.raises(ValueError, match="lack the tree's column 'a'"):
        result.log_likelihood(table.drop(columns="a"))
    with pytest.warns(UserWarning, match="'b' holds 'maybe'") as warnings:
        result.denoise(table.assign(b="maybe"))
    warning = warnings.pop(ht.UnknownLevelWarning).message
    assert (warning.column_name, warning.value) == ("b", "maybe")


def test_sample_given_unknown_category_raises_with_untruncated_label():
    result = ht.learn(simulate_imbalanced_bits().replace({0: "no", 1: "yes"}))
    assert set(result.sample(5, given={1: "yes"})[1]) == {"yes"}
    with pytest.raises(ht.InputError, match=r"holds 'No\. It depends'.*'no', 'yes'$"):
        result.sample(5, given={1: "No. It depends"})


def test_denoise_missing_nominal_value_returns_most_probable_category():
    colors = np.random.default_rng(0).choice(["red", "green", "blue"], 300)
    result = ht.learn(pd.DataFrame({"a": colors, "b": np.char.upper(colors)}))
    denoised_table = result.denoise(pd.DataFrame({"a": ["green", None], "b": [None, "RED"]}))
    assert denoised_table.values.tolist() == [["green", "GREEN"], ["red", "RED"]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["clean", "noisy", "categorical"])
def test_to_bif_read_by_pgmpy_has_same_likelihood(case, tmp_path):
    from pgmpy.inference import VariableElimination

    table = simulate_imbalanced_bits().add_prefix("x")
    if case == "categorical":
        table += np.roll(table, 1, axis=0)
    result = ht.learn(table, noise=0.1 if case == "noisy" else 0.0)
    result.to_bif(tmp_path / "tree.bif")
    network = parse_bif((tmp_path / "tree.bif").read_text())
    joint_distribution = VariableElimination(network).query(list(table), show_progress=False)
    probabilities = [
        joint_distribution.get_value(**row) for row in table[:20].astype(str).to_dict("records")
    ]
    assert np.log(probabilities) == pytest.approx(result.log_likelihood(table[:20]))


@pytest.mark.parametrize(
    ("is_binary", "options"),
    [
        (False, {}),
        (False, {"model": "gaussian"}),
        (False, {"states": 3}),
        (True, {}),
        (True, {"model": "categorical"}),
    ],
)
def test_impute_column_without_training_values_is_not_imputed(is_binary, options, tmp_path):
    table = (
        simulate_imbalanced_bits(300) if is_binary else ht.simulate(FOREST, 300, model="gaussian")
    )
    table = table.add_prefix("x").assign(empty=np.nan, zero=0.0)
    table.loc[:9, "x0"] = np.nan
    ht.learn(table, **options).save(tmp_path / "tree.json")
    result = ht.load(tmp_path / "tree.json")
    for output in (result.impute(table), result.denoise(table), result.sample(5)):
        assert output["empty"].isna().all() and output["x0"].notna().all()
        assert (output["zero"] == 0).all()
    assert result.predict(table, "empty").isna().all()
    filled_table = table.assign(empty=2.5)
    assert (result.denoise(filled_table)["empty"] == 2.5).all()
    assert (result.log_likelihood(filled_table) == result.log_likelihood(table)).all()
    with pytest.raises(ht.InputError, match="no values in the fit"):
        result.predict_proba(table, "empty")
