"""The comparison of an estimated directed tree with the true one."""

import numpy as np
import pytest
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record

from hiddentree.edge_matching import compute_oriented_f1, match_directed_edges, score_directed_tree
from hiddentree.graph import Graph


def build_oriented_tree(edges):
    """Return the tree of ``edges`` on four observed nodes, with every edge oriented."""
    return Graph.from_edges("abcd", edges, is_directed=True, oriented=np.ones(len(edges), bool))


@pytest.mark.parametrize(
    ("edges", "expected_score"),
    [
        ([(5, 3), (5, 4), (4, 0), (4, 1), (3, 2)], (True, True, 5, 5, 0, 0)),
        ([(4, 3), (4, 0), (4, 1), (3, 2)], (True, False, 4, 4, 1, 0)),
        ([(4, 5), (4, 3), (5, 0), (5, 1), (2, 3)], (True, False, 5, 5, 1, 0)),
        ([(4, 5), (4, 3), (5, 0), (5, 2), (3, 1)], (False, False, 5, 5, 0, 1)),
        ([(3, 2)], (False, False, 1, 1, 0, 0)),
    ],
)
def test_score_directed_tree_hidden_nodes_are_matched_by_structure(edges, expected_score):
    true_tree = build_oriented_tree([(4, 5), (4, 3), (5, 0), (5, 1), (3, 2)])
    assert score_directed_tree(true_tree, build_oriented_tree(edges)) == expected_score


@pytest.mark.parametrize(
    ("edges", "expected_score"),
    [([(0, 1), (1, 0)], 1), ([(0, 1)], 2 / 3), ([(0, 1), (1, 2)], 1 / 2)],
)
def test_compute_oriented_f1_counts_both_directions_of_a_feedback_pair(edges, expected_score):
    f1_score = compute_oriented_f1([("a", "b"), ("b", "a")], build_oriented_tree(edges))
    assert f1_score == pytest.approx(expected_score)


def test_match_directed_edges_feedback_pair_needs_each_direction():
    graph = build_directed_record(EDGES_OF_EVERY_KIND).graph
    other_graph = build_directed_record([(pair, 1, True, "") for pair in ("ba", "bc", "dc")]).graph
    assert match_directed_edges(graph, other_graph).tolist() == [False, True, False, True, True]
