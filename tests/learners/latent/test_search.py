"""Tests of the search for a latent tree, from the correlations of independent rows."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiddentree.learners.latent.search import learn_latent_tree


def learn_from_rows(rows, is_binary=False):
    """Return `learn_latent_tree` of the pairwise-complete correlations of ``rows``.

    If ``is_binary``, the column means are passed as ``prevalence``.
    """
    table = pd.DataFrame(rows)
    observed_indicators = table.notna().to_numpy(np.int64)
    prevalence = table.mean().to_numpy() if is_binary else None
    return learn_latent_tree(
        table.corr().fillna(0).to_numpy(), observed_indicators.T @ observed_indicators, prevalence
    )


def assert_tree_and_compute_splits(edges, observed_nodes):
    """Return the split of ``observed_nodes`` that removing each of ``edges`` makes.

    A split lists the indices of the observed nodes that are separated from the first observed node.
    The splits identify a tree whatever the numbering of its hidden nodes. Assert that ``edges``
    form a tree.
    """
    tree = nx.bfs_tree(nx.Graph([tuple(edge) for edge in edges]), observed_nodes[0])
    assert len(tree) == len(edges) + 1
    subtrees = [{child} | nx.descendants(tree, child) for _, child in tree.edges]
    return sorted(
        [index for index, node in enumerate(observed_nodes) if node in subtree]
        for subtree in subtrees
    )


def simulate_tree(parents, edge_correlations, row_count, rng, prevalence=None):
    """Return rows from the tree in which node i + 1 is a child of ``parents[i]``, and its edges.

    Nodes are Gaussian, or binary if ``prevalence`` is given. A binary node copies its parent with
    a probability equal to their correlation, and is otherwise independent of it.
    """
    shape = (len(parents) + 1, row_count)
    if prevalence is None:
        values = rng.normal(size=shape)
    else:
        values = (rng.random(shape) < prevalence).astype(float)
    for child, (parent, rho) in enumerate(zip(parents, edge_correlations, strict=True), 1):
        if prevalence is None:
            values[child] = rho * values[parent] + np.sqrt(1 - rho**2) * values[child]
        else:
            values[child] = np.where(rng.random(row_count) < rho, values[parent], values[child])
    return values.T, list(enumerate(parents, 1))


def compute_path_products(edges, edge_correlations, observed_nodes):
    """Return the matrix of products of ``edge_correlations`` between the ``observed_nodes``.

    Each product is over the path in the tree ``edges``, and so is an implied correlation.
    """
    tree = nx.Graph(
        [(*edge, {"rho": rho}) for edge, rho in zip(edges, edge_correlations, strict=True)]
    )
    paths = dict(nx.all_pairs_shortest_path(tree))

    def multiply_along_path(path):
        return np.prod([tree[u][v]["rho"] for u, v in nx.utils.pairwise(path)])

    return np.array(
        [[multiply_along_path(paths[u][v]) for v in observed_nodes] for u in observed_nodes]
    )


@given(st.integers(3, 24), st.integers(0, 10**6))
def test_learn_latent_tree_exact_correlations_recovers_signed_tree(node_count, seed):
    rng = np.random.default_rng(seed)
    true_edges = list(enumerate(rng.integers(np.arange(1, node_count)).tolist(), 1))
    degrees = np.bincount(np.ravel(true_edges))
    observed_mask = (degrees < 3) | (rng.random(node_count) < 0.3)
    observed_nodes = rng.permutation(np.flatnonzero(observed_mask)).tolist()
    true_correlations = rng.uniform(0.3, 0.95, node_count - 1) * rng.choice([-1, 1], node_count - 1)
    correlation = compute_path_products(true_edges, true_correlations, observed_nodes)

    row_counts = np.broadcast_to(10**9, correlation.shape)
    edges, edge_correlations = learn_latent_tree(correlation, row_counts)

    columns = range(len(observed_nodes))
    assert assert_tree_and_compute_splits(edges, columns) == assert_tree_and_compute_splits(
        true_edges, observed_nodes
    )
    implied_correlations = compute_path_products(edges.tolist(), edge_correlations, columns)
    assert implied_correlations == pytest.approx(correlation, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_learn_latent_tree_two_hidden_hubs_recovers_tree(seed):
    rng = np.random.default_rng(seed)
    rows, true_edges = simulate_tree([0] * 41 + [1] * 40, rng.uniform(0.2, 0.8, 81), 4000, rng)
    edges, _ = learn_from_rows(rows[:, 2:])
    assert assert_tree_and_compute_splits(edges, range(80)) == assert_tree_and_compute_splits(
        true_edges, range(2, 82)
    )


@pytest.mark.parametrize(
    ("prevalence", "missing_rate"), [(None, 0), (None, 0.3), (0.5, 0), (0.1, 0), (0.02, 0)]
)
def test_learn_latent_tree_fully_observed_tree_adds_no_hidden_node(prevalence, missing_rate):
    rng = np.random.default_rng(1)
    for _ in range(10):
        parents = rng.integers(np.arange(1, 30))
        rows, _ = simulate_tree(parents, rng.uniform(0.4, 0.95, 29), 3000, rng, prevalence)
        rows[rng.random(rows.shape) < missing_rate] = np.nan
        edges, _ = learn_from_rows(rows, is_binary=prevalence is not None)
        assert edges.max() == 29


@pytest.mark.parametrize("prevalence", [None, 0.25])
def test_learn_latent_tree_unequal_noise_makes_internal_nodes_leaves(prevalence):
    """Each noisy internal node becomes a leaf of a hidden node, its noise-free value."""
    rng = np.random.default_rng(2)
    parents = [0, 0, 1, 1, 2, 5, 5, 6]
    is_binary = prevalence is not None
    rows, true_edges = simulate_tree(parents, rng.uniform(0.65, 0.85, 8), 40_000, rng, prevalence)
    if is_binary:
        rows = np.abs(rows - (rng.random(rows.shape) < rng.uniform(0.05, 0.2, 9)))
    else:
        rows += rng.uniform(0.4, 1, 9) * rng.normal(size=rows.shape)
    hidden_nodes = {node: node + 9 for node in parents}
    expected_edges = [
        *hidden_nodes.items(),
        *((hidden_nodes.get(child, child), hidden_nodes[parent]) for child, parent in true_edges),
    ]
    edges, _ = learn_from_rows(rows, is_binary)
    assert assert_tree_and_compute_splits(edges, range(9)) == assert_tree_and_compute_splits(
        expected_edges, range(9)
    )


def test_learn_latent_tree_degenerate_columns_attach_to_observed_nodes():
    """Column 4 is a negated duplicate, 5 is independent and 6 is constant. Node 7 is hidden."""
    rng = np.random.default_rng(3)
    star_rows, _ = simulate_tree([0] * 4, [0.7] * 4, 3000, rng)
    leaves = star_rows[:, 1:]
    rows = np.column_stack([leaves, -leaves[:, 0], rng.normal(size=3000), [1] * 3000])
    edges, edge_correlations = learn_from_rows(rows)
    rho_by_edge = dict(zip(map(tuple, np.sort(edges).tolist()), edge_correlations, strict=True))
    assert nx.is_tree(nx.Graph(list(rho_by_edge)))
    assert len(rho_by_edge) == 7
    assert rho_by_edge[0, 4] == pytest.approx(-1)
    assert [abs(rho_by_edge[leaf, 7]) for leaf in range(4)] == pytest.approx([0.7] * 4, abs=0.04)
    assert sum(abs(rho) < 0.1 and max(edge) < 7 for edge, rho in rho_by_edge.items()) == 2


@given(st.integers(2, 12), st.integers(0, 10**6))
def test_learn_latent_tree_any_symmetric_matrix_is_minimal_and_order_invariant(column_count, seed):
    rng = np.random.default_rng(seed)
    upper_triangle = np.triu(rng.uniform(-1, 1, (column_count, column_count)), 1)
    permutation = rng.permutation(column_count)
    correlation = upper_triangle + upper_triangle.T + np.eye(column_count)
    row_counts = np.full(correlation.shape, 5000)
    edges, edge_correlations = learn_latent_tree(correlation, row_counts)
    assert (np.bincount(edges.ravel())[column_count:] >= 3).all()
    assert (np.abs(edge_correlations) <= 1).all()

    permuted_edges, _ = learn_latent_tree(correlation[np.ix_(permutation, permutation)], row_counts)
    permuted_splits = assert_tree_and_compute_splits(
        permuted_edges, np.argsort(permutation).tolist()
    )
    assert permuted_splits == assert_tree_and_compute_splits(edges, range(column_count))
