"""The choice between a directed tree and a graph."""

import numpy as np
import pandas as pd
import pytest
from directed_helpers import has_note, simulate_linear_system
from nuisance_effects import get_observed_edges
from scipy.signal import lfilter

import hiddentree as ht


def test_learn_directed_selects_graph_for_cycle_and_tree_for_chain(rng):
    for is_cycle in (True, False):
        values = rng.normal(size=(5000, 8))
        children = np.arange(0 if is_cycle else 1, 8)
        for step in range(1, len(values)):
            values[step, children] += 0.6 * values[step - 1, children - 1]
        assert has_note(ht.learn_directed(values, structure="tree"), "contradict") == is_cycle
        result = ht.learn_directed(values)
        assert result.structure == ("graph" if is_cycle else "tree")
        assert set(result.graph.list_named_edges()) == {((v - 1) % 8, v) for v in children}


def test_learn_directed_non_tree_system_returns_graph_that_saves_and_plots(tmp_path):
    series = simulate_linear_system(
        [(0, 1, 1, 0.7), (1, 2, 1, 0.7), (0, 2, 1, -0.5), (3, 4, 0, 0.5)]
    )
    series["x5"] = abs(series["x3"].shift(1)) + np.random.default_rng(1).normal(size=len(series))
    result = ht.learn_directed(series)
    assert result.structure == "graph"
    assert has_note(result, "not a tree")
    assert not result.hidden
    assert get_observed_edges(result) >= {("x0", "x1"), ("x1", "x2"), ("x0", "x2"), ("x3", "x5")}
    contemporaneous_edges = result.edges.query("lag == 0")[["source", "target", "oriented"]]
    assert contemporaneous_edges.values.tolist() == [["x3", "x4", False]]

    result.save(tmp_path / "graph.json")
    reloaded = ht.load(tmp_path / "graph.json")
    pd.testing.assert_frame_equal(reloaded.edges, result.edges)
    assert reloaded.structure == "graph"
    labels = [text.get_text() for text in reloaded.plot().axes[0].texts]
    assert sum(label.startswith("(−) lag 1 · ") for label in labels) == 1


def test_learn_directed_driver_of_two_processes_with_shared_noise_keeps_its_edges(rng):
    driver, shared_noise, *noise = rng.normal(size=(4, 3000))
    responses = np.roll(driver, 1) + shared_noise + noise
    series = np.column_stack([driver, *responses])
    assert ht.learn_directed(series, structure="tree").hidden
    result = ht.learn_directed(series)
    assert not result.hidden
    assert get_observed_edges(result) == {(0, 1), (0, 2)}


@pytest.mark.parametrize("lags", [(1, 1, 1, 1), (1, 2, 3, 4)])
def test_learn_directed_white_driver_of_four_children_gets_its_trajectory(rng, lags):
    driver = rng.normal(size=1000)
    series = np.column_stack([np.roll(driver, lag) for lag in lags]) * [1, -1, 1, 1]
    series += 0.6 * rng.normal(size=series.shape)
    result = ht.learn_directed(series)
    assert sorted(result.edges["lag"]) == [lag - min(lags) for lag in lags]
    assert abs(np.corrcoef(result.scores(series)["H1"], driver)[0, 1]) > 0.9


def test_learn_directed_persistent_hidden_mediator_is_kept():
    edges = [(0, 1, 1, 0.9), (0, 2, 1, 0.9), (2, 3, 1, 1), (2, 4, 1, 1)]
    result = ht.learn_directed(simulate_linear_system(edges, hidden_nodes=[0, 2]))
    assert len(result.hidden) == 1
    assert len(result.edges) == 3


def test_learn_directed_processes_with_no_shared_step_do_not_contradict_tree(rng):
    series = simulate_linear_system([(0, 1, 1, 0.8)], step_count=1000)
    series[["early", "late"]] = rng.normal(size=(1000, 2))
    series.loc[500:, "early"] = series.loc[:499, "late"] = np.nan
    result = ht.learn_directed(series)
    assert get_observed_edges(result) == {("x0", "x1")}
    assert not has_note(result, "contradict")


def test_learn_directed_ends_of_chain_with_few_shared_steps_recovers_chain():
    series = simulate_linear_system([(0, 1, 1, 0.8), (1, 2, 1, 0.8), (2, 3, 1, 0.8)], 1000)
    series.loc[503:, "x0"] = series.loc[:499, "x3"] = np.nan
    result = ht.learn_directed(series)
    assert get_observed_edges(result) == {("x0", "x1"), ("x1", "x2"), ("x2", "x3")}
    assert result.edges["p_value"].max() < 0.01


@pytest.mark.parametrize("chain_count", [1, 5])
def test_learn_directed_undersampled_chains_orients_no_indirect_edge(chain_count):
    true_edges = [(v - 1, v) for v in range(4 * chain_count) if v % 4]
    series = simulate_linear_system([(*edge, 1, 0.8) for edge in true_edges], 4000)[::2]
    result = ht.learn_directed(series.to_numpy())
    edges = result.edges.query("lag > 0")
    indirect_edges = edges[edges["target"] != edges["source"] + 1]
    assert len(indirect_edges) >= 2 * chain_count
    assert not indirect_edges["oriented"].any()
    assert indirect_edges["alternative"].astype(bool).all()
    assert edges["oriented"].sum() >= chain_count
    assert has_note(result, "Record at a shorter step")


def test_learn_directed_nested_factors_within_step_have_lag_0_and_aligned_trajectories(rng):
    market = rng.normal(size=3000)
    sector = market + rng.normal(size=3000)
    series = np.column_stack([market] * 3 + [sector] * 3) + 0.6 * rng.normal(size=(3000, 6))
    result = ht.learn_directed(series, structure="tree")
    assert len(result.hidden) == 2
    assert result.edges["lag"].tolist() == [0] * 7
    # A trajectory leads the children of its process, by a step for each level of the tree.
    scores = result.scores(series)
    shifted_scores = pd.concat([scores.shift(1), scores.shift(2)], axis=1, ignore_index=True)
    for factor in (market, sector):
        assert shifted_scores.corrwith(pd.Series(factor)).abs().max() > 0.9


def test_learn_directed_common_factor_of_short_series_is_a_hidden_process():
    rng = np.random.default_rng(0)
    driver = lfilter([1], [1, -0.5], rng.normal(size=150))
    series = np.outer(np.roll(driver, 1), [1, -1, 1, 1]) + 0.6 * rng.normal(size=(150, 4))
    assert not ht.learn_directed(series, structure="tree").hidden
    scores = ht.learn_directed(series).scores(series)
    assert abs(np.corrcoef(scores["H1"], driver)[0, 1]) > 0.9
