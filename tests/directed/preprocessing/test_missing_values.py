"""The imputation of short runs of missing values."""

import numpy as np
from factor_systems import simulate_factor_system
from nuisance_effects import get_observed_edges

import hiddentree as ht
from hiddentree.directed.preprocessing import missing_values
from hiddentree.directed.series_input import read_time_series


def test_impute_short_missing_runs_random_walks_keep_the_variance_of_their_steps(rng):
    walks = rng.normal(size=(1500, 3)).cumsum(axis=0)
    series = read_time_series(np.where(rng.random(walks.shape) < 0.15, np.nan, walks))
    imputed, _ = missing_values.impute_short_missing_runs(series.standardize_processes())
    step_stds = np.nanstd(np.diff(imputed.values), axis=1) * walks.std(axis=0)
    np.testing.assert_allclose(step_stds, 1, atol=0.1)


def test_learn_directed_missing_values_above_cost_limit_recovers_graph(rng, monkeypatch):
    values, true_edges = simulate_factor_system(0, 12, factor_count=0)
    values[rng.random(values.shape) < 0.15] = np.nan
    monkeypatch.setattr(missing_values, "_MAX_OPERATION_COUNT", values.size * 6)
    assert get_observed_edges(ht.learn_directed(values, structure="graph")) == true_edges
