"""Fits with a transform: their weights, the tables that they reject, and the errors' remedies."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from chains import CHAIN_EDGES, COLUMN_NAMES, simulate_chain

import hiddentree as ht

RANDOM_WALKS = simulate_chain().cumsum()


def test_learn_prices_with_negated_entries_require_absolute_values():
    prices = 50 * np.exp(RANDOM_WALKS / 100)
    prices.loc[::40, "Q3"] *= -1
    for transform in ("returns", "difference"):
        with pytest.raises(ht.InputError, match=r"8 negative prices.*absolute values"):
            ht.learn(prices, transform=transform)
    assert to_edge_set(ht.learn(prices.abs(), transform="returns")) == CHAIN_EDGES
    assert to_edge_set(ht.learn(RANDOM_WALKS, transform="difference")) == CHAIN_EDGES


def test_learn_prices_at_two_times_of_day_require_normalized_dates():
    prices = RANDOM_WALKS.set_axis(pd.date_range("2020-01-01", periods=300))
    table = pd.concat([prices[COLUMN_NAMES[:3]], prices[COLUMN_NAMES[3:]].shift(5, freq="h")])
    with pytest.raises(ht.InputError, match=r"times of day \('00:00:00', '05:00:00'"):
        ht.learn(table, transform="difference")
    normalized_table = table.set_axis(table.index.normalize())
    assert to_edge_set(ht.learn(normalized_table, transform="difference")) == CHAIN_EDGES


@pytest.mark.parametrize("option", ["weights", "counts"])
@pytest.mark.parametrize("weekly", [False, True])
def test_learn_weight_column_with_a_transform_weights_each_change_by_its_later_row(option, weekly):
    rng = np.random.default_rng(0)
    dates = np.tile(pd.bdate_range("2020-01-06", periods=30), 10)
    panel = RANDOM_WALKS.assign(firm=np.arange(300) // 30, date=dates, w=rng.integers(5, size=300))
    panel.loc[7, COLUMN_NAMES] = np.nan
    rows = panel[4::5] if weekly else panel.dropna()
    changes = rows.groupby("firm")[COLUMN_NAMES].diff().dropna()
    covariance = pd.DataFrame(np.cov(changes.T, fweights=rows.loc[changes.index, "w"]))
    covariance = covariance.set_axis(COLUMN_NAMES).set_axis(COLUMN_NAMES, axis=1)
    options = {option: "w", "weekly": weekly, "cluster_column": "firm", "model": "gaussian"}
    shuffled = panel.sample(frac=1, random_state=0)
    edges = ht.learn(shuffled, transform="difference", prune=False, **options).edges
    expected = [
        covariance.loc[u, v] / (covariance.loc[u, u] * covariance.loc[v, v]) ** 0.5
        for u, v in zip(edges["source"], edges["target"], strict=True)
    ]
    assert len(edges) == len(COLUMN_NAMES) - 1
    assert edges["strength"].tolist() == pytest.approx(expected, abs=1e-5)


def test_learn_weight_array_for_the_untransformed_rows_raises():
    with pytest.raises(ht.InputError, match=r"300 values, but the transform leaves 299.*its name"):
        ht.learn(RANDOM_WALKS, transform="difference", weights=np.ones(300))
