"""The power and the false rejection rate of the goodness-of-fit test, ``check=True``."""

import networkx as nx
import numpy as np
import pytest
from tree_tables import simulate_selectively_missing_chain

import hiddentree as ht


def simulate_uniform_categorical_tree(edges, row_count, seed):
    """Return codes of four equally likely categories, of shape (``row_count``, nodes).

    For each (parent, child, copy_probability) in ``edges``, the child copies its parent with that
    probability.
    """
    rng = np.random.default_rng(seed)
    codes = rng.integers(4, size=(row_count, len(edges) + 1))
    for parent, child, copy_probability in edges:
        copy_mask = rng.random(row_count) < copy_probability
        codes[:, child] = np.where(copy_mask, codes[:, parent], codes[:, child])
    return codes


@pytest.mark.parametrize("graph", [nx.cycle_graph(8), nx.grid_2d_graph(3, 3)])
@pytest.mark.parametrize("thresholds", [None, [0], [-0.5, 0.5]])
def test_check_fit_cyclic_graph_rejects_tree_and_names_missing_edge(graph, thresholds):
    adjacency = nx.to_numpy_array(graph)
    covariance = np.linalg.inv(np.eye(len(graph)) - 0.3 * adjacency)
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(len(graph)), covariance, 4000)
    if thresholds is not None:
        rows = np.digitize(rows, thresholds)
    check = ht.learn(rows, check=True).check
    assert not check.passed
    assert adjacency[check.worst[0].first, check.worst[0].second]


@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize(
    ("model", "noise"), [("ising", 0), ("ising", 0.2), ("gaussian", 1), ("categorical", 0)]
)
def test_check_fit_true_tree_has_low_type_i_error_rate(model, noise, missing_rate):
    rejection_count = 0
    for seed in range(40):
        edges = ht.shape("random", 8, (0.4, 0.9), seed=seed)
        if model == "categorical":
            rows = simulate_uniform_categorical_tree(edges, 3000, seed)
        else:
            rows = ht.simulate(edges, 3000, model=model, noise=noise, seed=seed).to_numpy()
        rows = np.where(np.random.default_rng(seed).random(rows.shape) < missing_rate, np.nan, rows)
        rejection_count += not ht.learn(rows, noise=noise, check=True).check.passed
    assert rejection_count <= 2


@pytest.mark.parametrize("labels", [None, np.array(["a", "b", "c"])])
def test_check_fit_hidden_states_are_judged_by_their_own_model(labels):
    rows = ht.simulate(ht.shape("star", 5, 0.8), 2000).iloc[:, 1:].to_numpy()
    if labels is not None:
        rows = labels[(rows > 0) * np.random.default_rng(0).integers(1, 3, rows.shape)]
    tree, states = (ht.learn(rows, states=count, check=True) for count in (None, 2))
    assert not tree.check.passed and tree.explained_fraction < 0.9
    assert states.check.passed and states.explained_fraction > 0.98


def test_check_fit_too_few_hidden_states_are_rejected():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 1)) + 0.5 * rng.normal(size=(1000, 4))
    assert not ht.learn(rows, states=2, check=True).check.passed


@pytest.mark.parametrize(
    ("true_edges", "row_count", "options"),
    [
        (ht.shape("chain", 2, 0.8), 5000, {}),
        (ht.shape("chain", 5, 0.95), 40, {}),
        (ht.shape("chain", 3, 0.8), 5000, {"noise": "estimate"}),
        (ht.shape("chain", 5, 0.9), 1000, {"noise": 0.3}),
    ],
)
def test_check_fit_without_power_is_inconclusive_also_after_loading(
    true_edges, row_count, options, tmp_path
):
    rows = ht.simulate(true_edges, row_count, noise=0.3 * (options == {"noise": 0.3}))
    result = ht.learn(rows, check=True, **options)
    assert result.check.passed and not result.check.is_conclusive
    assert "inconclusive" in result.notes[-1] and "inconclusive" in str(result.verdict)
    result.save(tmp_path / "tree.json")
    assert ht.load(tmp_path / "tree.json").check == result.check


def test_check_fit_residual_of_detectable_size_is_detected_and_a_third_of_it_is_not():
    correlation = 0.5 ** abs(np.subtract.outer(range(3), range(3)))

    def check_sample(residual, seed):
        covariance = correlation - residual * np.fliplr(np.diag([1, 0, 1]))
        rows = np.random.default_rng(seed).multivariate_normal(np.zeros(3), covariance, 1000)
        return ht.learn(rows, model="gaussian", check=True).check

    residual = check_sample(0, seed=0).detectable_residual
    assert sum(not check_sample(residual, seed).passed for seed in range(40)) >= 32
    assert sum(not check_sample(residual / 3, seed).passed for seed in range(40)) <= 8


@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "nominal"])
@pytest.mark.parametrize("has_shortcut", [False, True])
def test_check_fit_column_that_decides_missingness_rejects_only_a_cycle(kind, has_shortcut):
    table, options = simulate_selectively_missing_chain(kind, has_shortcut=has_shortcut)
    assert ht.learn(table, check=True, **options).check.passed != has_shortcut
