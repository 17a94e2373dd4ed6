"""Predictions, which use only a column's Markov blanket, against the likelihood of whole rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import hiddentree as ht

EDGES = [("a", "b", 0.8), ("b", "c", -0.7), ("c", "d", 0.8), ("d", "e", 0.7), ("c", "f", 0.6)]
NORMAL_TABLE = ht.simulate(EDGES, 600, model="gaussian")
MIXED_TABLE = NORMAL_TABLE.assign(
    b=np.digitize(NORMAL_TABLE["b"], [0]), c=NORMAL_TABLE["c"].clip(lower=-0.3)
)


def delete_values(table, missing_proportion):
    """Return the first rows of ``table``, with values deleted at random."""
    rows = table.iloc[:60]
    return rows.mask(np.random.default_rng(0).random(rows.shape) < missing_proportion)


@pytest.mark.parametrize("missing_proportion", [0, 0.3])
@pytest.mark.parametrize(
    ("table", "options"),
    [
        (MIXED_TABLE, {}),
        (MIXED_TABLE, {"noise": {"c": 0.1}}),
        (NORMAL_TABLE.assign(b=MIXED_TABLE["b"]), {"structure": "graph"}),
        ((NORMAL_TABLE > 0).astype(int), {"noise": {"c": 0.05}}),
    ],
)
def test_predict_proba_any_missing_values_equals_normalized_likelihood(
    table, options, missing_proportion
):
    result = ht.learn(table, **options)
    rows = delete_values(table, missing_proportion)
    log_likelihoods = [result.log_likelihood(rows.assign(b=category)) for category in (0, 1)]
    expected = softmax(np.transpose(log_likelihoods), axis=1)
    assert result.predict_proba(rows, "b").to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("structure", ["tree", "graph"])
@pytest.mark.parametrize("missing_names", [[], ["c"], ["c", "d"]])
def test_predict_gaussian_model_equals_regression_on_all_known_columns(structure, missing_names):
    result = ht.learn(NORMAL_TABLE, model="gaussian", structure=structure)
    rows = NORMAL_TABLE.iloc[:20].assign(**dict.fromkeys(missing_names, np.nan))
    known_names = rows.columns.drop(["b", *missing_names])
    covariance = result.covariance()
    coefficients = np.linalg.solve(
        covariance.loc[known_names, known_names], covariance.loc[known_names, "b"]
    )
    means = NORMAL_TABLE.mean()
    expected = means["b"] + (rows[known_names] - means[known_names]) @ coefficients
    pd.testing.assert_series_equal(result.predict(rows, "b"), expected, check_names=False)


@pytest.mark.parametrize("structure", ["tree", "graph"])
def test_predict_repeated_values_equals_prediction_of_each_row_alone(structure):
    result = ht.learn(MIXED_TABLE, structure=structure)
    rows = delete_values(MIXED_TABLE.round(), 0.3).iloc[[*range(12), 3, 0, 3]]
    for name in "bd":
        expected = pd.concat(result.predict(rows.iloc[[i]], name) for i in range(len(rows)))
        pd.testing.assert_series_equal(result.predict(rows, name), expected, rtol=1e-9)


def test_log_likelihood_missing_hub_of_many_neighbors_sums_over_its_categories():
    rng = np.random.default_rng(0)
    hub = rng.integers(2, size=1000)
    table = pd.DataFrame(rng.normal(size=(1000, 20)) + 1.5 * hub[:, None]).add_prefix("x")
    result = ht.learn(table.assign(hub=hub), required=[("hub", name) for name in table])
    terms = [result.log_likelihood(table.assign(hub=category)) for category in (0, 1)]
    expected = logsumexp(terms, axis=0)
    assert result.log_likelihood(table.assign(hub=np.nan)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("correlation", [0.3, -0.9, 0.999])
def test_predict_gaussian_copula_of_any_strength_equals_integral_of_likelihood(correlation):
    result = ht.learn(ht.simulate([("a", "b", correlation)], 2000, model="gaussian"))
    points = np.linspace(-8, 8, 4001)
    for value in (-2.5, 0.1, 1.7):
        weights = softmax(result.log_likelihood(pd.DataFrame({"a": value, "b": points})))
        (prediction,) = result.predict(pd.DataFrame({"a": [value]}), "b")
        assert prediction == pytest.approx(weights @ points, abs=0.005)
