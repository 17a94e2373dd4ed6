"""The edges and strengths of ``structure="graph"``, and of a fit with covariates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from graph_tables import build_precision, simulate_graph_table, to_partial_correlations

import hiddentree as ht

PRECISION = build_precision(8, 4)
TRUE_EDGES = to_edge_set(np.argwhere(np.triu(PRECISION, 1)).tolist())


def get_edges(result):
    return to_edge_set(result.graph.list_named_edges())


def learn_graph(table, level=0.001, **options):
    return ht.learn(table, structure="graph", level=level, **options)


def simulate_markov_chain(category_count, row_count, rng):
    """Return five columns, each of which copies the one before it in 70% of the rows."""
    codes = rng.integers(category_count, size=(row_count, 5))
    for j in range(1, 5):
        codes[:, j] = np.where(rng.random(row_count) < 0.7, codes[:, j - 1], codes[:, j])
    return codes


@pytest.mark.parametrize("condition", ["normal", "noise", "five points", "binary", "covariate"])
def test_learn_graph_through_a_channel_finds_the_true_edges_and_partial_correlations(condition):
    table, options = simulate_graph_table(PRECISION, 20_000, condition)
    result = learn_graph(table, **options)
    assert get_edges(result) == TRUE_EDGES
    edges = result.edges
    expected = to_partial_correlations(PRECISION)[edges.source, edges.target]
    np.testing.assert_allclose(edges.strength, expected, atol=0.05)


def test_learn_graph_ignoring_noise_finds_false_edges():
    table, _ = simulate_graph_table(PRECISION, 20_000, "noise")
    assert get_edges(learn_graph(table)) > TRUE_EDGES


def test_learn_graph_of_normal_columns_gives_the_maximum_likelihood_covariance():
    table, _ = simulate_graph_table(PRECISION, 5000)
    result = learn_graph(table, model="gaussian")
    covariance = result.covariance().to_numpy()
    fitted_mask = np.eye(8, dtype=bool)
    fitted_mask[result.edges.source, result.edges.target] = True
    fitted_mask |= fitted_mask.T
    expected = table.cov(ddof=0).to_numpy()
    np.testing.assert_allclose(covariance[fitted_mask], expected[fitted_mask], atol=1e-6)
    np.testing.assert_allclose(np.linalg.inv(covariance)[~fitted_mask], 0, atol=1e-6)


def test_learn_graph_of_a_long_and_strong_chain_fits_its_correlations():
    values = np.random.default_rng(0).normal(size=(1000, 40))
    values = 10 * values[:, :1] + values.cumsum(axis=1)
    covariance = learn_graph(values, model="gaussian").covariance().to_numpy()
    np.testing.assert_allclose(covariance, np.cov(values.T), rtol=0.03)


def test_learn_graph_marks_the_edges_of_the_tree():
    table, _ = simulate_graph_table(PRECISION, 20_000)
    edges = learn_graph(table).edges
    marked_edges = to_edge_set(edges.loc[edges.in_tree, ["source", "target"]].values.tolist())
    assert marked_edges == get_edges(ht.learn(table))


@pytest.mark.parametrize("category_count", [2, 5])
def test_learn_graph_of_a_markov_chain_finds_only_the_chain(category_count):
    codes = simulate_markov_chain(category_count, 10_000, np.random.default_rng(0))
    assert get_edges(learn_graph(codes)) == to_edge_set([(j, j + 1) for j in range(4)])


def test_learn_graph_of_misclassified_labels_finds_only_the_chain():
    rng = np.random.default_rng(0)
    codes = simulate_markov_chain(3, 10_000, rng)
    codes = (codes + (rng.random(codes.shape) < 0.15) * rng.integers(1, 3, codes.shape)) % 3
    chain = to_edge_set([(j, j + 1) for j in range(4)])
    assert get_edges(learn_graph(codes, model="categorical", noise=0.15)) == chain
    assert get_edges(learn_graph(codes, model="categorical")) > chain


def test_learn_graph_with_two_children_of_an_interaction_joins_no_children():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 5000)) < 0.5
    c, d = rng.random((2, 5000)) < np.where(a & b, 0.9, 0.1)
    edges = get_edges(learn_graph(pd.DataFrame({"a": a, "b": b, "c": c, "d": d})))
    assert edges == to_edge_set(["ab", "ac", "ad", "bc", "bd"])


def test_learn_graph_of_penguins_with_a_misspelled_species_retains_the_strengths():
    table = pd.read_csv(Path(__file__).parents[2] / "data" / "penguins.csv")
    misspelled_table = table.assign(species=table.species.mask(table.index == 0, "Adele"))
    first, second = (
        ht.learn(rows, structure="graph", given="island").edges.set_index(["source", "target"])
        for rows in (table, misspelled_table)
    )
    pair = "bill_depth_mm", "sex"
    assert first.strength[pair] == pytest.approx(second.strength[pair], abs=0.05)


def test_learn_graph_with_a_quadratic_dependence_finds_an_association():
    values = np.random.default_rng(0).normal(size=(2000, 3))
    values[:, 1] += values[:, 0] ** 2
    (edge,) = learn_graph(values).edges.itertuples()
    assert (edge.source, edge.target, edge.scale) == (0, 1, "association")


def test_learn_graph_with_a_falling_curve_gives_a_negative_association():
    values = np.random.default_rng(0).normal(size=(2000, 3))
    values[:, 1] += values[:, 0] ** 2 - 0.4 * values[:, 0]
    (edge,) = learn_graph(values).edges.itertuples()
    assert edge.scale == "association"
    assert edge.lower < edge.strength < edge.upper < edge.trend < 0


def test_learn_graph_with_constraints_allows_a_required_cycle():
    table, _ = simulate_graph_table(PRECISION, 2000)
    required = [(0, 6), (6, 7), (0, 7)]
    edges = get_edges(learn_graph(table, required=required, forbidden=[(0, 1)]))
    assert to_edge_set(required) <= edges
    assert to_edge_set([(0, 1)]) <= TRUE_EDGES - edges


def test_learn_graph_of_independent_columns_rarely_finds_an_edge():
    rng = np.random.default_rng(0)
    fits = [learn_graph(rng.normal(size=(100, 6)), 0.1, model="gaussian") for _ in range(100)]
    assert 2 <= sum(len(fit.graph.edges) > 0 for fit in fits) <= 17


def test_learn_graph_with_a_duplicate_a_sum_and_a_constant_stays_finite():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    table = table.assign(copy=table.a, total=table.b + table.c, constant=1.0)
    result = learn_graph(table, model="gaussian")
    assert get_edges(result) == to_edge_set([("a", "copy"), "bc", ("b", "total"), ("c", "total")])
    assert np.isfinite(result.log_likelihood(table)).all()


def test_learn_graph_of_two_dependent_pairs_of_duplicates_joins_the_pairs():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500).T
    result = learn_graph(pd.DataFrame({"x": x, "exp_x": np.exp(x), "y": y, "cube_y": y**3}))
    assert result.covariance().loc["x", "y"] == pytest.approx(np.cov(x, y)[0, 1], abs=0.05)
    assert any("duplicates: 'cube_y -- y', 'exp_x -- x'" in note for note in result.notes)


def test_learn_graph_with_bootstrap_supports_the_edge_between_pairs_of_duplicates():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000).T
    table = pd.DataFrame({"x": x, "exp_x": np.exp(x), "y": y, "cube_y": y**3})
    assert learn_graph(table, bootstrap=5).edges.support.tolist() == [1, 1, 1]


def test_learn_given_a_covariate_gives_the_correlations_of_the_residuals():
    table, options = simulate_graph_table(PRECISION, 1000, "covariate")
    result = ht.learn(table, model="gaussian", **options)
    regressors = np.column_stack([np.ones(len(table)), table.pop("age")])
    residuals = table - regressors @ np.linalg.lstsq(regressors, table)[0]
    edges = result.edges
    assert get_edges(result) == get_edges(ht.learn(residuals, model="gaussian"))
    expected = residuals.corr().to_numpy()[edges.source, edges.target]
    np.testing.assert_allclose(edges.strength, expected, atol=1e-6)


@pytest.mark.parametrize("site_count", [3, 30])
def test_learn_given_numbered_sites_finds_the_edges_within_sites(site_count):
    rng = np.random.default_rng(0)
    table, _ = simulate_graph_table(PRECISION, 10_000)
    sites = rng.integers(site_count, size=len(table))
    table = np.exp(table + 1.5 * rng.normal(size=(site_count, 8))[sites]).assign(lab=sites)
    assert get_edges(learn_graph(table, given="lab")) == TRUE_EDGES


def test_learn_graph_past_the_column_limit_raises():
    with pytest.raises(ht.InputError, match="4,000"):
        learn_graph(np.random.default_rng(0).normal(size=(30, 4001)))
