"""Directed graphs from tables of events."""

import numpy as np
import pandas as pd
import pytest
from nuisance_effects import get_observed_edges

import hiddentree as ht


@pytest.mark.parametrize("bin_seconds", [3600, 600, 10])
def test_learn_directed_events_with_shared_daily_cycle_finds_only_true_edge(
    rng, bin_seconds, tmp_path
):
    hours = rng.integers(60, size=(4, 3000)) * 24 + rng.normal(14, 3, (4, 3000))
    hours[1, :900] = hours[0, :900] + 2 * bin_seconds / 3600
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(hours.ravel(), "h").round("s")
    events = pd.DataFrame({"Time": times, "who": np.repeat(list("abcd"), 3000)})
    events.to_csv(tmp_path / "log.csv", index=False)
    for source in (events, tmp_path / "log.csv"):
        result = ht.learn_directed(source, bin=bin_seconds)
        assert get_observed_edges(result, min_lag=0) == {("a", "b")}
        assert result.edges["lag"][0] == 2


def test_learn_directed_sparse_events_matches_dense_counts(rng):
    counts = rng.poisson(0.02, (120_000, 4))
    counts[3:, 1] += rng.binomial(counts[:-3, 0], 0.2)
    counts[[0, -1]] = 1
    steps, units = np.nonzero(counts)
    occupied_bins = pd.DataFrame({"time": (steps + 0.5) / 200, "cell": units})
    events = occupied_bins.take(np.arange(len(steps)).repeat(counts[steps, units]))
    dense_result = ht.learn_directed(counts, structure="graph")
    sparse_result = ht.learn_directed(events, bin=0.005)
    assert (
        get_observed_edges(sparse_result, min_lag=0)
        == get_observed_edges(dense_result, min_lag=0)
        == {(0, 1)}
    )
    assert sparse_result.edges["lag"][0] == 3
    assert sparse_result.edges["strength"][0] == pytest.approx(
        dense_result.edges["strength"][0], rel=0.05
    )
    assert get_observed_edges(ht.learn_directed(events, bin=0.005, structure="tree")) == {(0, 1)}
    assert not get_observed_edges(ht.learn_directed(events, bin=0.005, given=[0]))
