"""The false edges of graphs, with missing values, dependent rows, weights and rare values."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht

CHAIN_EDGES = {(index, index + 1) for index in range(7)}


def learn_edges(table, **options):
    """Return the edge table of ``table``, indexed by sorted pairs. The default is a graph."""
    options = {"structure": "graph", "transform": "none", "check": False} | options
    edges = ht.learn(pd.DataFrame(table), **options).edges
    return edges.set_axis(
        [tuple(sorted(pair)) for pair in zip(edges["source"], edges["target"], strict=True)]
    )


def simulate_chain(rng, row_count, column_count=8):
    """Return normal rows in which adjacent columns have the correlation 0.9."""
    indices = np.arange(column_count)
    correlation = 0.9 ** abs(indices[:, None] - indices)
    return rng.multivariate_normal(np.zeros(column_count), correlation, row_count)


def test_learn_values_missing_given_other_columns_recovers_chain_and_partial_correlations():
    values = simulate_chain(np.random.default_rng(0), 3000)
    values[:, 1::2][values[:, ::2] > 0] = np.nan
    edges = learn_edges(values, model="gaussian")
    assert set(edges.index) == CHAIN_EDGES
    inner_strengths = edges["strength"][[(index, index + 1) for index in range(1, 6)]]
    np.testing.assert_allclose(inner_strengths, 0.9 / (1 + 0.9**2), atol=0.06)


def test_learn_columns_that_share_no_row_recovers_chain_and_notes_em():
    values = simulate_chain(np.random.default_rng(1), 1000)
    values[::2, :2] = values[1::2, -2:] = np.nan
    assert set(learn_edges(values).index) == CHAIN_EDGES
    assert "by EM" in " ".join(ht.learn(values, structure="graph", check=False).notes)


def test_learn_missing_values_in_more_columns_than_rows_recovers_most_of_chain():
    rng = np.random.default_rng(2)
    values = simulate_chain(rng, 70, 75)
    values[rng.random(values.shape) < 0.1] = np.nan
    distances = [v - u for u, v in learn_edges(values, model="gaussian").index]
    assert distances.count(1) >= 60
    assert len(distances) - distances.count(1) <= 2


def test_learn_counts_with_missing_values_equal_repeated_rows():
    rng = np.random.default_rng(3)
    values = simulate_chain(rng, 150, 5)
    values[rng.random(values.shape) < 0.1] = np.nan
    counts = rng.integers(1, 5, len(values))
    edges = learn_edges(values, counts=counts)
    expected = learn_edges(rng.permutation(values.repeat(counts, axis=0))).loc[edges.index]
    np.testing.assert_allclose(edges["strength"], expected["strength"], atol=1e-6)
    np.testing.assert_allclose(np.log(edges["p_value"]), np.log(expected["p_value"]), rtol=1e-5)


def test_learn_slopes_that_differ_between_subjects_and_average_zero_give_no_edge():
    rng = np.random.default_rng(4)
    subjects = np.arange(30).repeat(40)
    causes = rng.normal(size=(len(subjects), 6))
    effects = rng.normal(size=(30, 6))[subjects] * causes + rng.normal(size=causes.shape) / 3
    table = pd.DataFrame(np.hstack([causes, effects])).add_prefix("x").assign(subject=subjects)
    assert learn_edges(table, model="gaussian", cluster_column="subject").empty
    assert not learn_edges(table.drop(columns="subject"), model="gaussian").empty


def test_learn_independent_shocks_in_each_period_give_no_edge():
    rng = np.random.default_rng(5)
    subjects, years = np.indices((40, 15)).reshape(2, -1)
    values = rng.normal(size=(15, 8))[years] + rng.normal(size=(len(years), 8))
    table = pd.DataFrame(values).add_prefix("x").assign(subject=subjects, year=2000 + years)
    assert learn_edges(table, cluster_column="subject", time_column="year").empty


@pytest.mark.parametrize("structure", ["tree", "graph"])
def test_learn_given_covariate_that_explains_the_clusters_finds_weak_edge(structure):
    rng = np.random.default_rng(6)
    sites = np.arange(8).repeat(100)
    values = rng.normal(size=(len(sites), 3))
    values[:, 1] += 0.25 * values[:, 0]
    table = pd.DataFrame(values + rng.normal(size=(8, 3))[sites], columns=list("abc"))
    table = table.assign(site=sites, region=np.array(list("stuvwxyz"))[sites])
    edges = learn_edges(table, structure=structure, cluster_column="site", given=["region"])
    assert list(edges.index) == [("a", "b")]


@pytest.mark.parametrize("model", ["categorical", "gaussian"])
def test_learn_rare_values_that_coincide_in_one_row_give_no_edge(model):
    values = np.random.default_rng(7).integers(3 if model == "categorical" else 1, size=(60, 2))
    values[17] = 3
    assert learn_edges(values, model=model).empty
