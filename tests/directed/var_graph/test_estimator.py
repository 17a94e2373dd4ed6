"""The calibration, orientation and nonlinear terms of the directed graph."""

import numpy as np
import pytest
from directed_helpers import simulate_linear_system
from nuisance_effects import compute_f1_score, get_observed_edges, simulate_ar1
from real_series import (
    INJECTED_EDGE,
    draw_null_table,
    draw_positive_table,
    load_pools,
    load_recordings,
)

import hiddentree as ht


@pytest.fixture(scope="module")
def pools(reference_directory):
    return load_pools(reference_directory / "data" / "real-series")


def test_learn_directed_unrelated_real_series_rarely_get_an_edge(pools):
    tables = [draw_null_table(pool, seed) for pool in pools.values() for seed in range(6)]
    assert sum(len(ht.learn_directed(table).edges) > 0 for table in tables) <= 1


def test_learn_directed_real_series_with_injected_edge_finds_it(pools):
    tables = [
        draw_positive_table(pools[name], seed, "values")
        for name in ("hourly", "prices", "rivers")
        for seed in range(4)
    ]
    assert sum(INJECTED_EDGE in get_observed_edges(ht.learn_directed(t)) for t in tables) >= 11


@pytest.mark.parametrize("name", ["gas-furnace", "pair48", "soi-fish", "ice-river"])
def test_learn_directed_real_recording_orients_only_true_edges(reference_directory, name):
    recording = load_recordings(reference_directory / "data" / "real-series")[name]
    result = ht.learn_directed(recording.table)
    oriented_edges = set(result.edges.query("oriented")[["source", "target"]].itertuples(False))
    assert not result.hidden
    assert oriented_edges & recording.true_edges
    assert oriented_edges <= recording.true_edges | recording.open_edges


def test_learn_directed_snowfall_that_is_mostly_zero_depends_on_temperature(reference_directory):
    recording = load_recordings(reference_directory / "data" / "real-series")["pair87"]
    assert ("temp", "snow") in get_observed_edges(ht.learn_directed(recording.table))


def test_directed_information_test_unrelated_hourly_series_is_not_significant(pools):
    tables = [draw_null_table(pools["hourly"], seed)[:, :2] for seed in range(8)]
    assert min(ht.directed_information_test(table, 0, 1).p_value for table in tables) > 0.001


def test_learn_directed_unremoved_cycle_of_unrelated_series_gives_no_edge(rng):
    phases = np.arange(2000)[:, None] / 50 * 2 * np.pi + np.arange(4)
    series = simulate_ar1(rng, (2000, 4), 0.3) + np.sin(phases)
    assert not len(ht.learn_directed(series, season=None).edges)


def test_learn_directed_random_walks_finds_only_the_edge_between_their_changes(rng):
    changes = rng.normal(size=(1000, 5)) + 0.1
    changes[2:, 3] += 0.3 * changes[:-2, 1]
    edges = ht.learn_directed(changes.cumsum(axis=0)).edges
    assert edges[["source", "target", "oriented"]].values.tolist() == [[1, 3, True]]


def test_learn_directed_feedback_pair_has_two_unoriented_edges_and_no_hidden_process(rng):
    values = rng.normal(size=(3000, 2))
    for step in range(1, len(values)):
        values[step] += [0.2, 0.6] * values[step - 1, ::-1]
    result = ht.learn_directed(values)
    assert get_observed_edges(result) == {(0, 1), (1, 0)}
    assert not result.edges["oriented"].any()
    assert result.edges["alternative"].astype(bool).all()
    assert not result.hidden


@pytest.mark.parametrize(("parent_coefficient", "is_excluded"), [(0.7, True), (0.07, False)])
def test_learn_directed_excludes_hidden_cause_only_if_parent_of_source_is_strong(
    parent_coefficient, is_excluded
):
    series = simulate_linear_system([(0, 1, 1, parent_coefficient), (1, 2, 1, 0.5)])
    edges = ht.learn_directed(series, structure="graph").edges.set_index("target")
    assert edges["oriented"].to_dict() == {"x1": True, "x2": True}
    assert edges["alternative"].astype(bool).to_dict() == {"x1": True, "x2": not is_excluded}


def test_learn_directed_higher_level_admits_edge_with_larger_p_value():
    series = simulate_linear_system([(0, 1, 1, 0.07)], 1500, seed=1)
    (p_value,) = ht.learn_directed(series, level=0.3).edges.query("lag > 0")["p_value"]
    assert len(ht.learn_directed(series, level=4 * p_value).edges)
    assert not len(ht.learn_directed(series, level=p_value).edges)


def test_learn_directed_slow_source_in_strong_noise_is_found_by_its_moving_average(rng):
    source = simulate_ar1(rng, (2000, 1), 0.9)[:, 0]
    values = rng.normal(size=(2000, 20))
    values[:, 0] = source / source.std() + 2 * values[:, 0]
    values[3:, 1] += 0.25 * source[:-3] / source.std()
    assert get_observed_edges(ht.learn_directed(values, structure="graph")) == {(0, 1)}


@pytest.mark.parametrize(("coefficient", "is_kept"), [(0.1, False), (0.4, True)])
def test_learn_directed_edge_beside_slower_path_is_kept_only_if_stronger_than_path_explains(
    coefficient, is_kept
):
    series = simulate_linear_system([(0, 1, 1, 0.8), (1, 2, 1, 0.8), (0, 2, 1, coefficient)])
    result = ht.learn_directed(series, structure="graph")
    assert (("x0", "x2") in get_observed_edges(result)) == is_kept
    assert any("indirect" in note for note in result.notes) != is_kept
    assert result.pair_scores.loc["x0", "x2"] > 4


@pytest.mark.parametrize("process_count", [5, 60])
def test_learn_directed_product_and_magnitude_are_found_among_any_number_of_processes(
    rng, process_count
):
    values = rng.normal(size=(1500, process_count))
    values[2:, 2] += 0.8 * values[:-2, 0] * values[:-2, 1]
    values[1:, 4] += abs(values[:-1, 3])
    edges = get_observed_edges(ht.learn_directed(values))
    assert compute_f1_score(edges, {(0, 2), (1, 2), (3, 4)}) == 1
