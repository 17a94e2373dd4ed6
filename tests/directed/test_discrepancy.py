"""Theorem 4.2, Lemma 3.5 and the delay estimator, against brute force and the paper's examples."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hiddentree.directed.discrepancy.estimation import (
    estimate_discrepancy,
    recover_tree_from_discrepancy,
)
from hiddentree.directed.discrepancy.matrix import (
    compute_discrepancy_matrix,
    reduce_to_minimal_tree,
)
from hiddentree.directed.fit import learn_directed
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.edge_matching import score_directed_tree
from hiddentree.errors import InputError
from hiddentree.graph import Graph

EXAMPLE_3_MATRIX = np.array(
    [[0, 1, 2, 1, 2], [2, 0, 4, 2, 4], [1, 1, 0, 1, 1], [0, 0, 1, 0, 1], [0, 0, 0, 0, 0]]
)


def build_oriented_graph(observed_count, edges, **attributes):
    """Return the graph of ``edges``, all oriented. Nodes from ``observed_count`` on are hidden."""
    oriented_mask = np.ones(len(edges), bool)
    return Graph.from_edges(
        range(observed_count), edges, is_directed=True, oriented=oriented_mask, **attributes
    )


def list_root_paths(tree):
    """Return the path from each observed node up to the root."""
    graph = nx.DiGraph(tree.edges.tolist())
    root = next(nx.topological_sort(graph))
    return [nx.shortest_path(graph, root, node)[::-1] for node in range(tree.observed_count)]


def count_edges_to_common_ancestors(tree):
    """Return the discrepancy matrix of ``tree`` by brute force."""
    paths = list_root_paths(tree)
    return np.array([[len(set(path) - set(other_path)) for other_path in paths] for path in paths])


def list_clades(tree):
    """Return a canonical form of ``tree`` that ignores the numbering of hidden nodes.

    Each node gives a pair of its index, or -1 if it is hidden, and its observed descendants.
    """
    paths = list_root_paths(tree)
    clades = []
    for node in range(len(tree.nodes)):
        descendants = [v for v, path in enumerate(paths) if node in path]
        clades.append((node if node < tree.observed_count else -1, descendants))
    return sorted(clades)


@st.composite
def draw_minimal_tree(draw):
    """Draw a rooted tree of up to 15 nodes, whose hidden nodes have at least two children."""
    parents = [draw(st.integers(0, node)) for node in range(draw(st.integers(1, 14)))]
    nodes = range(len(parents) + 1)
    hidden_nodes = [node for node in nodes if parents.count(node) >= 2 and draw(st.booleans())]
    node_order = [
        *draw(st.permutations([node for node in nodes if node not in hidden_nodes])),
        *hidden_nodes,
    ]
    edges = [
        (node_order.index(parent), node_order.index(child))
        for child, parent in enumerate(parents, 1)
    ]
    return build_oriented_graph(len(node_order) - len(hidden_nodes), edges)


@settings(max_examples=200)
@given(draw_minimal_tree(), st.integers(0, 2**32), st.booleans())
def test_recover_tree_from_discrepancy_any_increasing_scale_returns_tree(tree, seed, is_integer):
    shape = tree.observed_count, len(tree.nodes)
    increments = np.random.default_rng(seed).uniform(0.01, 9, shape)
    increments[:, 0] = 0
    row_scales = np.cumsum(np.ceil(increments) if is_integer else increments, axis=1)
    matrix = np.take_along_axis(row_scales, count_edges_to_common_ancestors(tree), axis=1)
    assert list_clades(recover_tree_from_discrepancy(matrix)) == list_clades(tree)


@given(draw_minimal_tree())
def test_compute_discrepancy_matrix_any_tree_matches_brute_force(tree):
    assert np.array_equal(compute_discrepancy_matrix(tree), count_edges_to_common_ancestors(tree))


def test_recover_tree_from_discrepancy_three_nodes_accepts_exactly_tree_matrices():
    """There are 22 trees: 9 with no hidden node, 1 hidden star, 9 others with one, 3 with two."""
    distinct_trees = set()
    for entries in product(range(3), repeat=6):
        matrix = np.zeros((3, 3))
        matrix[~np.eye(3, dtype=bool)] = entries
        try:
            tree = recover_tree_from_discrepancy(matrix)
        except InputError as error:
            assert "no tree has" in str(error)
            continue
        for row, edge_counts in zip(matrix, count_edges_to_common_ancestors(tree), strict=True):
            assert np.array_equal(row[:, None] < row, edge_counts[:, None] < edge_counts)
        distinct_trees.add(str(list_clades(tree)))
    assert len(distinct_trees) == 22


def test_recover_tree_from_discrepancy_example_3_returns_paper_trees():
    full_tree = recover_tree_from_discrepancy(EXAMPLE_3_MATRIX)
    assert set(full_tree.list_named_edges()) == {(4, 3), (4, 2), (3, 0), (3, 1)}
    latent_tree = recover_tree_from_discrepancy(EXAMPLE_3_MATRIX[:3, :3])
    assert set(latent_tree.list_named_edges()) == {("H1", "H2"), ("H1", 2), ("H2", 0), ("H2", 1)}


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (EXAMPLE_3_MATRIX.T, "no tree has"),
        ([[0, 1, 2], [1, 0, 1]], "square"),
        ([[0, -1], [1, 0]], "negative"),
        ([[0, np.nan], [1, 0]], "finite"),
        ([[1, 1], [1, 0]], "diagonal"),
        ([["a", "b"], ["c", "d"]], "numbers"),
    ],
)
def test_recover_tree_from_discrepancy_invalid_matrix_raises_with_cause(matrix, message):
    with pytest.raises(InputError, match=message):
        recover_tree_from_discrepancy(matrix)


def test_reduce_to_minimal_tree_redundant_hidden_nodes_are_removed_and_delays_summed():
    edges = [(3, 4), (4, 5), (5, 0), (4, 1), (1, 6), (6, 2), (6, 7)]
    reduced_tree = reduce_to_minimal_tree(
        build_oriented_graph(3, edges, delay=[9, 1, 2, 1, 3, 4, 9])
    )
    delays = dict(
        zip(reduced_tree.list_named_edges(), reduced_tree.edge_attributes["delay"], strict=True)
    )
    assert delays == {("H2", 0): 3, ("H2", 1): 1, (1, 2): 7}
    assert compute_discrepancy_matrix(reduced_tree).tolist() == [[0, 3, 3], [1, 0, 0], [8, 7, 0]]


@pytest.mark.parametrize(
    ("edges", "message"), [([(0, 2), (1, 2)], "single root"), ([(0, 1), (1, 2), (2, 0)], "cycle")]
)
def test_compute_discrepancy_matrix_not_rooted_tree_raises(edges, message):
    with pytest.raises(InputError, match=message):
        compute_discrepancy_matrix(build_oriented_graph(3, edges))


@pytest.mark.parametrize("system_index", range(3))
def test_estimate_discrepancy_8000_trials_equals_true_delays(system_index):
    system = generate_seeded_system(0, system_index, 4, delays=(1, 2), coupling=(0.8, 0.9))
    trials = simulate_system(system, 8000, 16, 0)
    assert np.array_equal(estimate_discrepancy(trials), compute_discrepancy_matrix(system.tree))
    tree = learn_directed(trials, method="discrepancy").graph
    assert score_directed_tree(system.tree, tree).exact_rooted
    assert tree.edge_attributes["oriented"].all()


def test_learn_directed_inconsistent_discrepancies_orients_no_edge():
    trials = simulate_system(generate_seeded_system(0, 0, 20), 200, 32, 0)
    tree = learn_directed(trials, method="discrepancy").graph
    assert not tree.edge_attributes["oriented"].any()
    assert "contradict" in str(tree.notes[-1])


def test_learn_directed_discrepancy_method_on_stationary_series_raises():
    series = simulate_system(generate_seeded_system(0, 0, 6), 1, 32_000, 0)
    with pytest.raises(InputError, match="one recording"):
        learn_directed(series, method="discrepancy")
    with pytest.raises(InputError, match="ongoing activity"):
        learn_directed(series.reshape(1000, 32, 6), method="discrepancy")
