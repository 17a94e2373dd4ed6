"""Edge support from resampling: its calibration, rival edges and the choice of blocks."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from scipy.signal import lfilter

import hiddentree as ht


@pytest.mark.parametrize(("model", "noise"), [("ising", 0), ("gaussian", 0), ("ising", 0.15)])
def test_learn_high_support_edges_have_low_false_discovery_rate(model, noise):
    true_edge_supports = []
    false_edge_supports = []
    for seed in range(15):
        edges = ht.shape("random", 15, (0.3, 0.85), seed=seed)
        rows = ht.simulate(edges, 600 if noise else 100, model=model, noise=noise, seed=seed)
        result = ht.learn(rows, noise=noise, bootstrap=50, prune=False)
        for edge in result.edges.itertuples():
            if frozenset((edge.source, edge.target)) in to_edge_set(edges):
                true_edge_supports.append(edge.support)
            else:
                false_edge_supports.append(edge.support)
    assert sum(support >= 0.9 for support in true_edge_supports) > 50
    assert len(false_edge_supports) > 10
    assert sum(support >= 0.9 for support in false_edge_supports) <= 3


def test_learn_tied_edge_has_half_support_and_reports_rival():
    edges = [("hub", "a", 0.9), ("hub", "b", 0.9), ("hub", "c", 0.5)]
    table = ht.simulate(edges, 1000).drop(columns="hub")
    symmetric_table = pd.concat(
        [table, table.rename(columns={"a": "b", "b": "a"})], ignore_index=True
    )
    full_support_edge, tied_edge = ht.learn(symmetric_table, bootstrap=200).edges.itertuples()
    assert (full_support_edge.support, full_support_edge.rival) == (1, "")
    assert (tied_edge.support, tied_edge.rival) == (pytest.approx(0.5, abs=0.12), "b -- c")
    assert tied_edge.support + tied_edge.rival_support == pytest.approx(1)


def test_learn_resamples_time_series_by_block_and_sorted_table_by_row():
    innovations = np.random.default_rng(0).normal(size=(4000, 25))
    series = lfilter([1], [1, -0.9], innovations, axis=0)  # Independent: every edge is false.
    block_result, row_result = (
        ht.learn(series, model="gaussian", bootstrap=60, prune=False, block=block_length)
        for block_length in (None, 1)
    )
    assert block_result.edges["support"].mean() < 0.5 < row_result.edges["support"].mean()
    sorted_table = ht.simulate(ht.shape("chain", 5), 2000).sort_values([0, 1, 2, 3])
    assert "resamples of rows" in ht.learn(sorted_table, bootstrap=5).notes[-1]


@pytest.mark.parametrize("rows", [[[0, 0], [1, 1]], [[0.1, 0.5], [1.2, 0.7], [2.3, 0.2]]])
def test_learn_2_or_3_rows_with_empty_resamples_has_support_1(rows):
    assert ht.learn(rows, bootstrap=40, prune=False).edges["support"].tolist() == [1]


def test_learn_exchangeable_ordinal_columns_has_under_25_percent_high_support_edges():
    """All 15 pairs are equally dependent, so a spanning tree holds each with probability 1/3."""
    supports = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        ordinal_values = np.digitize(
            0.75 * rng.normal(size=(60, 1)) + rng.normal(size=(60, 6)), [-1, 0, 1]
        )
        supports += ht.learn(ordinal_values, bootstrap=40).edges["support"].tolist()
    assert len(supports) > 15
    assert np.mean(np.array(supports) >= 0.9) < 0.25


@pytest.mark.parametrize(
    ("correlation", "expected_support"), [(0.185, 0.5), (0.28, 0.87), (0.5, 1)]
)
def test_learn_edge_without_rival_has_support_of_its_significance(correlation, expected_support):
    """At 200 rows the critical r is 0.182, and a subsample's r has a standard deviation of 0.09."""
    columns, _ = np.linalg.qr(np.c_[np.ones(200), np.random.default_rng(0).normal(size=(200, 2))])
    rows = columns[:, 1:] @ [[1, correlation], [0, np.sqrt(1 - correlation**2)]]
    edges = ht.learn(rows, model="gaussian", bootstrap=200).edges
    assert edges["support"].item() == pytest.approx(expected_support, abs=0.08)
    assert edges["rival"].item() == ""
