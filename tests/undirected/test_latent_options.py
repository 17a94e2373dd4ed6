"""Latent trees under known noise, and with required and forbidden edges."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht

# The hidden node H has the columns a, b and c. The column c starts a chain.
TRUE_EDGES = [("H", "a", 0.7), ("H", "b", -0.7), ("H", "c", 0.7), ("c", "d", 0.7), ("d", "e", 0.7)]
EPSILON = 2.5


def simulate_clean_columns(model="gaussian"):
    """Return 8,000 noise-free rows of the columns of `TRUE_EDGES`."""
    return ht.simulate(TRUE_EDGES, 8000, model=model).drop(columns="H")


def simulate_noisy_columns(kind):
    """Return noisy rows of the columns of `TRUE_EDGES`, and the options that state the noise."""
    rng = np.random.default_rng(1)
    if kind == "binary":  # This channel reverses most values, and so the sign of a's correlations.
        rows = simulate_clean_columns("ising") > 0
        flip_probabilities = pd.DataFrame(0.1, rows.index, rows.columns)
        flip_probabilities["a"] = np.where(rows.a, 0.8, 0.9)
        noise = dict.fromkeys("bcde", 0.1) | {"a": [[0.1, 0.9], [0.8, 0.2]]}
        return rows ^ (rng.random(rows.shape) < flip_probabilities), {"noise": noise}
    rows = simulate_clean_columns()
    if kind == "ordinal":
        rows = rows.apply(np.digitize, bins=[-1.2, -0.4, 0.4, 1.2])
        retained_mask = rng.random(rows.shape) < np.expm1(EPSILON) / (np.exp(EPSILON) + 4)
        return rows.where(retained_mask, rng.integers(5, size=rows.shape)), {"epsilon": EPSILON}
    noise = pd.Series([0.5, 0.2, 1.0, 0.5, 0.3], list("abcde"))
    return rows + rng.normal(size=rows.shape) * noise[rows.columns].to_numpy() ** 0.5, {
        "noise": noise.to_dict(),
        "model": kind,
    }


def get_edge_set(result):
    """Return the edges of ``result``, as sets of two names."""
    return set(map(frozenset, zip(result.edges.source, result.edges.target, strict=True)))


@pytest.mark.parametrize("kind", ["gaussian", "mixed", "ordinal", "binary"])
def test_learn_latent_with_known_noise_recovers_the_noise_free_tree(kind, tmp_path):
    rows, options = simulate_noisy_columns(kind)
    result = ht.learn(rows, method="latent", check=True, bootstrap=4, **options)
    true_strengths = {frozenset(("H1" if u == "H" else u, v)): rho for u, v, rho in TRUE_EDGES}
    assert get_edge_set(result) == true_strengths.keys()
    edges = result.edges
    strengths_of_a = edges.strength[(edges.source == "a") | (edges.target == "a")]
    for edge in edges.itertuples():
        expected_strength = true_strengths[frozenset((edge.source, edge.target))]
        if "H1" in (edge.source, edge.target):  # The sign of a hidden node is arbitrary.
            expected_strength *= np.sign(strengths_of_a.item())
        assert abs(edge.strength - expected_strength) < edge.upper - edge.lower < 0.2
    assert result.check.passed and edges.support.mean() > 0.5
    result.save(tmp_path / "tree.json")
    loaded_result = ht.load(tmp_path / "tree.json")
    pd.testing.assert_frame_equal(loaded_result.scores(rows[:5]), result.scores(rows[:5]))
    implied_correlations = loaded_result.covariance().loc[rows.columns, rows.columns]
    scales = np.sqrt(np.diag(implied_correlations))
    assert implied_correlations.to_numpy() / np.outer(scales, scales) == pytest.approx(
        rows.corr().to_numpy(), abs=0.04
    )


def test_learn_latent_with_understated_noise_adds_the_noise_free_values_as_hidden_nodes():
    rows, _ = simulate_noisy_columns("gaussian")
    assert len(ht.learn(rows, method="latent", noise=0.05, model="gaussian").hidden) == 3


@pytest.mark.parametrize("model", ["gaussian", "mixed"])
def test_learn_latent_with_any_constrained_pair_obeys_it_and_spans_all_columns(model):
    rows = simulate_clean_columns()[:2000]
    unconstrained_edges = get_edge_set(ht.learn(rows, method="latent", model=model))
    for pair in combinations(rows, 2):
        for option_name in ("required", "forbidden"):
            result = ht.learn(rows, method="latent", model=model, **{option_name: [pair]})
            edges = get_edge_set(result)
            assert (set(pair) in edges) == (option_name == "required")
            assert len(edges) == len(result.nodes) - 1
            if (set(pair) in unconstrained_edges) == (option_name == "required"):
                assert edges == unconstrained_edges


def test_learn_one_epsilon_with_continuous_columns_applies_to_the_discrete_ones():
    rows = simulate_noisy_columns("ordinal")[0].assign(e=simulate_clean_columns().e)
    result = ht.learn(rows, epsilon=EPSILON)
    expected_result = ht.learn(rows, epsilon=dict.fromkeys("abcd", EPSILON))
    pd.testing.assert_frame_equal(result.edges, expected_result.edges)
    (note,) = set(result.notes) - set(expected_result.notes)
    assert "epsilon" in note and "continuous 'e'" in note
    with pytest.raises(ht.InputError, match="epsilon applies to discrete columns"):
        ht.learn(simulate_clean_columns(), epsilon=EPSILON)
