"""Hidden factors: their loadings, the edges that remain, and the choice of their number."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from graph_tables import build_precision, simulate_graph_table
from scipy.optimize import minimize_scalar
from sklearn.decomposition import FactorAnalysis

import hiddentree as ht


def simulate_factor_table(loadings, row_count, seed=0):
    """Return rows of unit variance with ``loadings`` and independent residuals, and the factors."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((row_count, loadings.shape[1]))
    residual_scales = np.sqrt(1 - (loadings**2).sum(axis=1))
    residuals = residual_scales * rng.standard_normal((row_count, len(loadings)))
    return pd.DataFrame(factors @ loadings.T + residuals), factors


def get_true_edges(precision):
    """Return the pairs of columns whose entry of ``precision`` is not zero."""
    return to_edge_set(np.argwhere(np.triu(precision, 1)).tolist())


def learn_gaussian(table, **options):
    """Return the Gaussian fit of ``table`` with ``options``, without the fit check."""
    return ht.learn(table, model="gaussian", transform="none", check=False, **options)


def test_learn_independent_residuals_matches_maximum_likelihood_factor_analysis():
    loadings = np.random.default_rng(1).uniform(-0.65, 0.65, (12, 2))
    table, _ = simulate_factor_table(loadings, 3000)
    result = learn_gaussian(table, factor_count=2)
    peer = FactorAnalysis(2, tol=1e-4, svd_method="lapack").fit(table / table.std(ddof=0))
    assert result.edges.empty
    actual = result.loadings.to_numpy()
    assert actual @ actual.T == pytest.approx(peer.components_.T @ peer.components_, abs=3e-3)


def test_loadings_two_factors_maximize_varimax_criterion_in_order_with_positive_sums():
    loadings = np.kron([[0.15, -0.8], [0.6, 0.2]], np.linspace(0.8, 1, 5)[:, None])
    table, _ = simulate_factor_table(loadings, 2000)
    result = learn_gaussian(table, factor_count=2)
    actual = result.loadings.to_numpy()
    normalized = actual / np.linalg.norm(actual, axis=1, keepdims=True)

    def compute_loss(angle):
        """Return the negative varimax criterion after a rotation by ``angle``."""
        rotation = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        return -((normalized @ rotation) ** 2).var(axis=0).sum()

    assert minimize_scalar(compute_loss, bounds=(-0.7, 0.7)).x == pytest.approx(0, abs=1e-4)
    assert result.loadings.abs().idxmax(axis=1).tolist() == ["F1"] * 5 + ["F2"] * 5
    assert (result.loadings.sum() > 0).all()
    first_fraction = (actual[:, 0] ** 2).mean()
    assert any(f"F1 explains {first_fraction:.1%}, led by 4" in str(note) for note in result.notes)
    assert learn_gaussian(table, factor_count=2).loadings.equals(result.loadings)


@pytest.mark.parametrize(("structure", "extra_edge_count"), [("tree", 0), ("graph", 8)])
def test_learn_two_factors_and_many_rows_finds_residual_edges(structure, extra_edge_count):
    # With so many rows, any error in the initial loadings makes false edges significant.
    precision = build_precision(20, extra_edge_count)
    table, _ = simulate_graph_table(precision, 20_000, "factors")
    result = learn_gaussian(table, structure=structure, factor_count=2, level=0.001)
    assert to_edge_set(result) == get_true_edges(precision)


@pytest.mark.parametrize(("condition", "expected_count"), [("normal", 0), ("factors", 2)])
def test_learn_auto_on_sparse_graph_finds_factor_count(condition, expected_count):
    table, _ = simulate_graph_table(build_precision(20, 8), 3000, condition)
    assert learn_gaussian(table, factor_count="auto").loadings.shape[1] == expected_count


@pytest.mark.parametrize("clique_size", [3, 5])
def test_learn_auto_on_cliques_finds_one_factor_for_each(clique_size):
    table, _ = simulate_factor_table(np.kron(np.eye(3), np.full((clique_size, 1), 0.7)), 2000)
    result = learn_gaussian(table, factor_count="auto")
    assert result.loadings.shape[1] == 3
    assert result.edges.empty


def test_learn_star_is_no_factor_unless_requested_and_then_noted():
    table, _ = simulate_factor_table(np.array([[1], *[[0.7]] * 9]), 2000)
    star = {frozenset((0, leaf)) for leaf in range(1, 10)}
    assert to_edge_set(learn_gaussian(table, factor_count="auto")) == star
    result = learn_gaussian(table, factor_count=1)  # A Heywood case.
    assert 0.98 < result.loadings.loc[0, "F1"] < 1
    assert any("variance of 0. A factor may be only a copy" in str(note) for note in result.notes)


def test_learn_more_columns_than_rows_finds_loadings():
    loadings = np.linspace(0.4, 0.9, 210)[:, None]
    table, factors = simulate_factor_table(loadings, 100)
    result = learn_gaussian(table, factor_count=1)
    expected = table.corrwith(pd.Series(factors[:, 0]))
    assert result.loadings["F1"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.04)
    assert result.edges.empty


def test_learn_noise_and_covariate_gives_noise_free_loadings():
    loadings = np.column_stack([np.linspace(0.5, 0.8, 8), np.full(8, 0.4)])
    table, factors = simulate_factor_table(loadings, 10_000)
    table += 0.5**0.5 * np.random.default_rng(1).standard_normal(table.shape)
    table["age"] = factors[:, 1]
    result = ht.learn(table, factor_count=1, given="age", noise=0.5, check=False)
    assert result.loadings["F1"].to_numpy() == pytest.approx(loadings[:, 0], abs=0.04)
    assert result.edges.empty


def test_learn_nominal_and_duplicate_columns_keeps_factor():
    table, factors = simulate_factor_table(np.full((8, 1), 0.7), 2000)
    categories = pd.qcut(table.pop(7), 3, labels=["b", "c", "a"]).astype(str)
    result = ht.learn(table.assign(group=categories, copy=table[0]), factor_count=1, check=False)
    correlation_ratio = pd.Series(factors[:, 0]).groupby(categories).transform("mean").std()
    assert result.loadings["F1"].tolist() == pytest.approx(
        [*[0.7] * 7, correlation_ratio, 0.7], abs=0.04
    )
    assert to_edge_set(result) == {frozenset((0, "copy"))}


@pytest.mark.parametrize(
    ("shape", "message"),
    [((100, 5), "maximum of 2 that 5 columns"), ((4, 6), "maximum of 2 that 4 effective rows")],
)
def test_learn_unidentified_factor_count_raises(shape, message):
    with pytest.raises(ht.InputError, match=f"factor_count=3 exceeds the {message}"):
        learn_gaussian(np.random.default_rng(0).standard_normal(shape), factor_count=3)
