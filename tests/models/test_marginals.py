"""A column of few distinct numbers is sampled from those values, or near their range."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht


def simulate_response(values):
    """Return a table with ``values`` as column x, and their scaled ranks plus noise as y."""
    ranks = pd.Series(values).rank()
    noise = np.random.default_rng(1).normal(size=len(values))
    return pd.DataFrame({"x": values, "y": ranks / ranks.std() + noise / 3})


@pytest.mark.parametrize(
    ("design_values", "row_count"),
    [
        ([1995, 2003, 2011, 2016], 200),
        ([1890, 1910, 1937], 82),
        ([0, 2, 4, 11], 23),
        ([50, 100, 200, 1000], 24),
        ([0, 0.41, 1.23, 3.69, 11.07], 40),
        ([1.13, 2.71, 10.4, 33.3], 120),
        (np.log([1, 2, 3, 5, 8, 24]).round(5), 120),
    ],
)
def test_sample_discrete_design_values_returns_only_those_values(design_values, row_count):
    table = simulate_response(np.random.default_rng(0).choice(design_values, row_count))
    tree = ht.learn(table)
    assert tree.kinds["x"] == "ordinal"
    assert set(tree.sample(2000)["x"]) == set(design_values)


@pytest.mark.parametrize(
    "values",
    [
        np.repeat([5123.45, 5871.02, 6290.67], [10, 30, 42]),
        np.repeat([0, 213.7, 431.9, 1107.3], [15, 1, 6, 1]),
        np.repeat(np.sqrt(np.arange(2, 13)), 48),
        np.append(np.arange(1, 40) ** 1.3, np.full(20, 182.4)),
        np.repeat([0.1, 0.2, 0.4, 0.8, 1.609, 5, 10, 42.195], [30, 30, 30, 30, 40, 30, 30, 12]),
        np.random.default_rng(0).normal(size=20),
    ],
)
def test_sample_and_predict_low_cardinality_column_have_bounded_range_and_error(values):
    table = simulate_response(np.random.default_rng(0).permutation(values))
    tree = ht.learn(table)
    assert tree.kinds["x"] == "continuous"
    lower_quantile, upper_quantile = tree.sample(20_000)["x"].quantile([0.001, 0.999])
    margin = 0.6 * np.ptp(values)
    assert values.min() - margin < lower_quantile and upper_quantile < values.max() + margin
    assert np.mean((tree.predict(table, "x") - table["x"]) ** 2) < 0.6 * values.var()


def test_predict_proportional_columns_of_40_rows_preserves_ratio():
    salaries = np.random.default_rng(0).lognormal(11, 0.3, 40)
    table = pd.DataFrame({"salary": salaries, "tax": 0.0765 * salaries})
    predicted_taxes = ht.learn(table).predict(table, "tax").to_numpy()
    assert predicted_taxes == pytest.approx(table["tax"].to_numpy(), rel=0.02)


def test_sample_value_in_26_percent_of_rows_is_point_mass():
    rng = np.random.default_rng(0)
    values = rng.permutation(np.append(rng.uniform(180, 720, 370), np.full(130, 666.6)))
    samples = ht.learn(simulate_response(values)).sample(5000)["x"]
    assert (samples == 666.6).mean() == pytest.approx(0.26, abs=0.03)
