"""The adjustment of a graph for unobserved common factors."""

import numpy as np
import pytest
from directed_helpers import has_note
from factor_systems import simulate_factor_system
from nuisance_effects import get_observed_edges, simulate_ar1

import hiddentree as ht


@pytest.mark.parametrize("max_lag", [1, 2, 3])
def test_learn_directed_common_factor_and_max_lag_up_to_3_finds_true_edge(rng, max_lag):
    values = rng.normal(size=(2000, 6))
    values[1:, 1] += 0.8 * values[:-1, 0]
    factor = simulate_ar1(rng, (2000, 1), 0.5)
    result = ht.learn_directed(values + 1.5 * factor, max_lag=max_lag, structure="graph")
    assert get_observed_edges(result) == {(0, 1)}
    assert has_note(result, "common factor")
    assert not has_note(result, "no hidden process")


@pytest.mark.parametrize(
    ("process_count", "options", "text"),
    [
        (20, {"in_dynamics": True, "max_factor_lag": 2}, "An unobserved common factor"),
        (6, {"edge_lags": (7,)}, "An unobserved common factor"),
        (12, {"factor_count": 2, "edge_lags": ()}, "2 unobserved common factors"),
    ],
)
def test_learn_directed_factor_system_has_no_false_edge_and_high_recall(
    process_count, options, text
):
    values, true_edges = simulate_factor_system(0, process_count, **options)
    result = ht.learn_directed(values, structure="graph", max_lag=8)
    edges = get_observed_edges(result)
    assert edges <= true_edges
    assert len(edges) >= 0.9 * len(true_edges) - 1
    assert has_note(result, text)


def test_learn_directed_ring_of_contemporaneous_edges_fits_no_factor(rng):
    ring = np.roll(np.eye(6), 1, axis=0)
    covariance = np.linalg.inv(np.eye(6) - 0.4 * (ring + ring.T))
    values = rng.multivariate_normal(np.zeros(6), covariance, 2000)
    result = ht.learn_directed(values, structure="graph", max_lag=2)
    skeleton = set(map(frozenset, get_observed_edges(result, min_lag=0)))
    assert skeleton == {frozenset((i, (i + 1) % 6)) for i in range(6)}
    assert not has_note(result, "common factor")


def test_learn_directed_factor_in_some_processes_keeps_nonlinear_edge_elsewhere(rng):
    values = rng.normal(size=(2000, 8))
    values[:, :6] += 1.5 * simulate_ar1(rng, (2000, 1), 0.5)
    values[1:, 7] += abs(values[:-1, 6])
    result = ht.learn_directed(values, structure="graph", max_lag=2)
    assert get_observed_edges(result) == {(6, 7)}
    assert has_note(result, "drives 6 of the processes")


def test_learn_directed_common_factor_keeps_contemporaneous_edge_at_each_process():
    values, _ = simulate_factor_system(0, 6, edge_lags=())
    result = ht.learn_directed(values, structure="graph", max_lag=3)
    assert has_note(result, "common factor")
    assert not get_observed_edges(result)
    assert set().union(*get_observed_edges(result, min_lag=0)) == set(range(6))


def test_learn_directed_moving_average_of_source_fits_no_factor(rng):
    values = simulate_ar1(rng, (1000, 4), 0.5)
    values[1:, 1] += 0.8 * values[:-1, 0]
    values[:, 3] = np.convolve(values[:, 0], np.ones(3) / 3)[:-2]
    result = ht.learn_directed(values[2:], structure="graph")
    assert (0, 1) in get_observed_edges(result)
    assert not has_note(result, "common factor")
    assert not has_note(result, "copy")
