"""Robustness to trends, cycles, outliers, collinearity and missing values."""

import numpy as np
import pytest
from directed_helpers import has_note, simulate_linear_system
from nuisance_effects import (
    NUISANCE_TRANSFORMS,
    compute_f1_score,
    get_observed_edges,
    run_nuisance_trial,
    simulate_ar1,
)

import hiddentree as ht


@pytest.mark.parametrize(
    "nuisance",
    [name for name in NUISANCE_TRANSFORMS if name not in ("average reference", "every third step")],
)
def test_learn_directed_under_nuisance_has_high_f1_and_no_edges_under_null(nuisance):
    trial_count = 2 if nuisance == "common factor" else 4
    trials = [run_nuisance_trial(nuisance, seed) for seed in range(trial_count)]
    scores = [
        compute_f1_score(get_observed_edges(trial.tree_result), trial.true_edges)
        for trial in trials
    ]
    assert np.mean(scores) >= 0.9
    max_hidden_count = 1 if nuisance == "sensor noise, 10% of the variance" else 0
    assert sum(bool(trial.tree_result.hidden) for trial in trials) <= max_hidden_count
    # At a level of 0.01, one run with an edge is expected among all the nuisances.
    assert sum(bool(get_observed_edges(trial.independent_result)) for trial in trials) <= 1
    if nuisance != "common factor":
        assert not any(trial.independent_result.hidden for trial in trials)


@pytest.mark.parametrize(
    ("nuisance", "text"),
    [
        ("daily profile", "periods of 24 steps"),
        ("every third step", "recorded more slowly than it changes"),
        ("outlier row", "6 outliers"),
        ("total", "6 is collinear with 0, 1, 2, 3, 4, 5"),
        ("average reference", "are collinear"),
        ("copy", "6 is a copy of 2"),
    ],
)
def test_learn_directed_under_nuisance_reports_it_in_note(nuisance, text):
    assert has_note(run_nuisance_trial(nuisance, 0).tree_result, text)


def test_learn_directed_average_reference_orients_no_edge():
    edges = run_nuisance_trial("average reference", 0).tree_result.edges
    assert len(edges)
    assert not edges["oriented"].any()


@pytest.mark.parametrize("learn", [ht.learn_directed, ht.directed_graph])
def test_directed_learners_values_missing_at_random_recover_graph(rng, learn):
    edges = [(target - lag, target, lag, 0.4) for target in range(2, 16, 2) for lag in (1, 2)]
    true_edges = {(f"x{source}", f"x{target}") for source, target, _, _ in edges}
    series = simulate_linear_system(edges, 1000)
    series = series.mask(rng.random(series.shape) < 0.15)
    result = learn(series)
    assert compute_f1_score(get_observed_edges(result), true_edges) > 0.95
    assert has_note(result, "Short runs of missing values")
    assert get_observed_edges(learn(series.iloc[:, ::-1])) == get_observed_edges(result)


def test_learn_directed_shared_cycle_is_removed_unless_season_is_none(rng):
    phases = np.arange(2000)[:, None] / 7.5 * 2 * np.pi + np.arange(4)
    series = simulate_ar1(rng, (2000, 4), 0.3) + 3 * np.sin(phases)
    result = ht.learn_directed(series, season=7.5)
    assert not len(result.edges)
    assert has_note(result, "periods of 7.5 steps")
    assert not has_note(ht.learn_directed(series, season=None), "cycles were removed")


@pytest.mark.parametrize("season", ["auto", [48, 336]])
def test_learn_directed_three_weeks_of_sharp_profiles_finds_only_the_true_edge(rng, season):
    steps = np.arange(1010)[:, None] - [0, 1, 2]
    series = rng.normal(size=(1010, 3))
    series[1:, 0] += 0.6 * series[:-1, 2]
    series += 5 * rng.normal(size=48)[steps % 48] + rng.normal(size=336)[steps % 336]
    result = ht.learn_directed(series, season=season)
    assert get_observed_edges(result, min_lag=0) == {(2, 0)}
    assert has_note(result, "periods of 48, 336")


def test_learn_directed_cycle_on_smooth_walk_keeps_the_coefficient_and_its_precision(rng):
    source, noise = simulate_ar1(rng, (600, 2), 0.9).cumsum(axis=0).T
    series = np.column_stack([source, noise + 0.5 * np.roll(source, 1)])[1:]
    series += np.tile(3 * rng.normal(size=(12, 2)), (50, 1))[1:]
    row = ht.learn_directed(series).coefficients.query("source == 0 and lag == 1").iloc[0]
    assert 0.3 < row["lower"] < 0.5 < row["upper"] < 0.7


def test_learn_directed_sinusoid_with_three_repeats_is_removed_as_a_trend(rng):
    series = rng.normal(size=(1200, 3)) + 3 * np.sin(np.arange(1200)[:, None] / 64 + [0, 1, 2])
    result = ht.learn_directed(series)
    assert has_note(result, "Polynomial trends")
    assert not has_note(result, "Seasonal cycles")
    assert not len(result.edges)


@pytest.mark.parametrize("season", [4, "auto"])
def test_learn_directed_short_quarterly_series_has_low_false_positive_rate(rng, season):
    datasets = [
        rng.normal(size=(76, 5)) + np.tile(2 * rng.normal(size=(4, 5)), (19, 1)) for _ in range(10)
    ]
    results = [ht.learn_directed(series, season=season) for series in datasets]
    assert sum(bool(get_observed_edges(result)) for result in results) <= 1
