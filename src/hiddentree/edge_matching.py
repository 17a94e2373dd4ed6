"""Match the edges of two graphs, and score an estimated graph against the true one.

An edge between observed nodes is identified by its endpoints. Hidden nodes have arbitrary indices,
so an edge at one is identified by its bipartition: the observed nodes on each side of it.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import compress
from operator import or_, xor
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, Graph, IndexArray, reduce_subtrees, root_forest

type Bipartition = tuple[frozenset[Hashable], frozenset[Hashable]]

_HASH_BIT_COUNT = 62  # Fits an int64. Two bipartitions collide with probability 2 ** -62.


class EdgeSetScore(NamedTuple):
    """The overlap of an estimated edge set with the true one. An undefined ratio is NaN.

    ``true_count`` is the number of true edges, and ``true_positive_count`` the number of true edges
    that the estimate contains.
    """

    true_count: int
    true_positive_count: int
    precision: float
    recall: float
    f1: float


class DirectedRecoveryScore(NamedTuple):
    """The agreement of an estimated directed tree with the true one. Fields are CSV columns."""

    exact_skeleton: bool  # Ignoring directions; a hidden root with two children counts as an edge.
    exact_rooted: bool  # The same directed edges, whether or not all are marked as oriented.
    arrows: int  # Estimated edges.
    arrows_oriented: int  # Estimated edges that are marked as oriented.
    arrows_wrong: int  # True edges that are marked as oriented, in the wrong direction.
    false_edges: int  # Estimated edges that are not true in either direction.


class _LeafNeighborhood(NamedTuple):
    """The context of an observed leaf whose neighbor is a hidden node.

    ``sibling_indices`` are the hidden node's other leaves, and ``bipartition_keys`` identify its
    other edges, as in `_compute_undirected_keys`.
    """

    sibling_indices: set[int]
    bipartition_keys: set[int]


def get_edge_membership_mask(edges: IndexArray, other_edges: IndexArray) -> BoolArray:
    """Return a mask of the ``edges`` that are also in ``other_edges``, ignoring direction."""
    if not len(other_edges):
        return np.zeros(len(edges), bool)
    endpoint_sets = set(map(frozenset, other_edges.tolist()))
    return np.array([frozenset(edge) in endpoint_sets for edge in edges.tolist()], bool)


def match_undirected_edges(
    edges: IndexArray, other_trees: Sequence[IndexArray], observed_count: int
) -> BoolArray:
    """Return a mask of shape (trees, edges): which ``edges`` each of ``other_trees`` contains.

    Node indices from ``observed_count`` on are hidden. Every tree has the bipartition that
    separates one leaf, so the edge from a hidden node to a leaf matches only if the leaf keeps its
    neighborhood (see `_is_neighborhood_preserved`).
    """
    keys = _compute_undirected_keys(edges, observed_count)
    matches = np.array(
        [np.isin(keys, _compute_undirected_keys(tree, observed_count)) for tree in other_trees]
    )
    if edges.max(initial=0) >= observed_count:
        edge_by_leaf = _find_hidden_leaf_edges(edges, observed_count)
        neighborhoods = _find_leaf_neighborhoods(edges, observed_count)
        for tree_matches, tree in zip(matches, other_trees, strict=True):
            other_neighborhoods = _find_leaf_neighborhoods(tree, observed_count)
            tree_matches[list(edge_by_leaf.values())] = [
                _is_neighborhood_preserved(neighborhoods[leaf], other_neighborhoods.get(leaf))
                for leaf in edge_by_leaf
            ]
    return matches


def match_directed_edges(
    graph: Graph, other_graph: Graph, direction_mask: BoolArray | bool = False
) -> BoolArray:
    """Return a mask of the edges of ``graph`` that ``other_graph`` also contains.

    An edge that is oriented, is one of a feedback pair or is in ``direction_mask`` matches only an
    edge with the same direction and a nonzero lag. Any other matches in either direction, at any
    lag.
    """
    other_keys = _compute_directed_keys(other_graph)
    unordered_keys = set(map(frozenset, other_keys))
    lagged_keys = set(compress(other_keys, other_graph.edge_attributes["lag"]))
    direction_mask = direction_mask | graph.oriented_mask | graph.feedback_mask
    return np.array(
        [
            key in lagged_keys if has_direction else frozenset(key) in unordered_keys
            for key, has_direction in zip(
                _compute_directed_keys(graph), direction_mask, strict=True
            )
        ],
        bool,
    )


def count_missed_edges(estimated_edges: IndexArray, true_parents: IndexArray) -> IndexArray:
    """Count the true edges that each estimated tree lacks.

    ``estimated_edges`` has shape (..., edges, 2). ``true_parents`` holds each node's parent in the
    true forest, or -1 for a root.
    """
    parents = true_parents.take(estimated_edges)
    is_true_edge = (parents[..., 0] == estimated_edges[..., 1]) | (
        parents[..., 1] == estimated_edges[..., 0]
    )
    return np.asarray((true_parents >= 0).sum() - is_true_edge.sum(axis=-1))


def score_edge_set(
    true_edges: Iterable[Collection[Hashable]], estimated_edges: Iterable[Collection[Hashable]]
) -> EdgeSetScore:
    """Return the precision, recall and F1 of ``estimated_edges``, ignoring directions."""
    true_set = set(map(frozenset, true_edges))
    estimated_set = set(map(frozenset, estimated_edges))
    match_count = len(true_set & estimated_set)
    return EdgeSetScore(
        true_count=len(true_set),
        true_positive_count=match_count,
        precision=divide_or_nan(match_count, len(estimated_set)),
        recall=divide_or_nan(match_count, len(true_set)),
        f1=divide_or_nan(2 * match_count, len(estimated_set) + len(true_set)),
    )


def compute_oriented_f1(true_edges: Collection[tuple[str, str]], graph: Graph) -> float:
    """Return the F1 score of ``graph`` against the (source, target) pairs ``true_edges``.

    Only oriented edges between observed nodes count, and their directions must match. The result is
    NaN if both edge sets are empty.
    """
    is_observed = graph.edges.max(axis=1, initial=0) < graph.observed_count
    subgraph = graph.select_edges(graph.edge_attributes["oriented"] & is_observed)
    oriented_edges = {(str(u), str(v)) for u, v in subgraph.list_named_edges()}
    return divide_or_nan(
        2 * len(oriented_edges.intersection(true_edges)),
        len(oriented_edges) + len(set(true_edges)),
    )


def score_directed_tree(true_tree: Graph, estimated_tree: Graph) -> DirectedRecoveryScore:
    """Score ``estimated_tree`` against ``true_tree``, matching edges by their bipartitions.

    Both have the same observed names. Each component of an estimated forest is compared with
    ``true_tree`` restricted to its names. A single oriented edge across a true hidden root with two
    children is misoriented in either direction.
    """
    true_edges = _compute_edge_bipartitions(true_tree)
    edges = _compute_edge_bipartitions(estimated_tree)
    edge_set = set(edges)
    components = {tail | head for tail, head in edges}
    restricted_true_edges = {
        (tail & component, head & component)
        for tail, head in true_edges
        for component in components
    }
    true_positives = {
        edge
        for edge in edge_set
        if edge in restricted_true_edges or edge[::-1] in restricted_true_edges
    }
    is_oriented = estimated_tree.edge_attributes["oriented"]
    misoriented_edges = [
        edge
        for edge in true_positives.intersection(compress(edges, is_oriented))
        if edge not in restricted_true_edges
        or (edge[::-1] in restricted_true_edges and edge[::-1] not in edge_set)
    ]
    return DirectedRecoveryScore(
        exact_skeleton=set(map(frozenset, edges)) == set(map(frozenset, true_edges)),
        exact_rooted=edge_set == set(true_edges) and len(edges) == len(true_edges),
        arrows=len(edges),
        arrows_oriented=int(is_oriented.sum()),
        arrows_wrong=len(misoriented_edges),
        false_edges=len(set(map(frozenset, edge_set - true_positives))),
    )


def divide_or_nan(numerator: int, denominator: int) -> float:
    """Return ``numerator / denominator``, or NaN if ``denominator`` is 0."""
    return numerator / denominator if denominator else np.nan


def _compute_edge_bipartitions(forest: Graph) -> list[Bipartition]:
    """Return, for each edge of ``forest``, the observed names on its tail and head sides."""
    order, parents, _ = root_forest(len(forest.nodes), forest.edges)
    node_names = (
        frozenset([name] if index < forest.observed_count else [])
        for index, name in enumerate(forest.nodes)
    )
    subtrees = reduce_subtrees(order, parents, node_names, or_)
    components = list(subtrees)
    for node in order:
        if parents[node] >= 0:
            components[node] = components[parents[node]]
    return [
        (components[v] - subtrees[v], subtrees[v])
        if parents[v] == u
        else (subtrees[u], components[u] - subtrees[u])
        for u, v in forest.edges.tolist()
    ]


def _compute_directed_keys(graph: Graph) -> list[tuple[Hashable, Hashable]]:
    """Return a key for each edge of ``graph``, by which edges of different graphs are matched.

    The key is the (tail, head) indices or, for an edge at a hidden node, its bipartition.
    """
    endpoints = graph.edges.tolist()
    if not graph.hidden_nodes:
        return [(u, v) for u, v in endpoints]
    return [
        (u, v) if max(u, v) < graph.observed_count else bipartition
        for (u, v), bipartition in zip(endpoints, _compute_edge_bipartitions(graph), strict=True)
    ]


def _compute_undirected_keys(edges: IndexArray, observed_count: int) -> IndexArray:
    """Return an integer key for each of ``edges``, by which edges of different trees are matched.

    The key encodes the two endpoints or, for an edge at a hidden node, hashes its bipartition. Node
    indices from ``observed_count`` on are hidden.

    The hash is the XOR of a random integer for each observed node below the edge, so a tree takes
    linear time, where explicit sets take quadratic time.
    """
    keys = edges.min(axis=1) * observed_count + edges.max(axis=1)
    if edges.max(initial=0) >= observed_count:
        order, parents, parent_edges = root_forest(int(edges.max()) + 1, edges)
        node_hashes = np.zeros(len(order), np.int64)
        node_hashes[:observed_count] = np.random.default_rng(0).integers(
            1 << _HASH_BIT_COUNT, size=observed_count
        )
        subtree_hashes = np.array(reduce_subtrees(order, parents, node_hashes.tolist(), xor))
        has_hidden_endpoint = np.maximum(np.arange(len(order)), parents) >= observed_count
        children = np.flatnonzero((parent_edges >= 0) & has_hidden_endpoint)
        keys[parent_edges[children]] = subtree_hashes[children]
    return np.asarray(keys)


def _find_hidden_leaf_edges(edges: IndexArray, observed_count: int) -> dict[int, int]:
    """Map each observed leaf adjacent to a hidden node to the index of its row in ``edges``.

    Node indices from ``observed_count`` on are hidden.
    """
    degrees = np.bincount(edges.ravel())
    return {
        leaf: edge_index
        for edge_index, (leaf, neighbor) in enumerate(np.sort(edges).tolist())
        if leaf < observed_count <= neighbor and degrees[leaf] == 1
    }


def _find_leaf_neighborhoods(
    edges: IndexArray, observed_count: int
) -> dict[int, _LeafNeighborhood]:
    """Map each observed leaf of a hidden node to that node's other leaves and other edges.

    The tree is ``edges``, in which node indices from ``observed_count`` on are hidden.
    """
    keys = _compute_undirected_keys(edges, observed_count).tolist()
    edge_by_leaf = _find_hidden_leaf_edges(edges, observed_count)
    leaves_by_node = defaultdict[int, set[int]](set)
    keys_by_node = defaultdict[int, set[int]](set)
    for (u, v), key in zip(edges.tolist(), keys, strict=True):
        for node, neighbor in ((u, v), (v, u)):
            keys_by_node[node].add(key)
            if neighbor in edge_by_leaf:
                leaves_by_node[node].add(neighbor)
    hidden_endpoints = edges.max(axis=1).tolist()
    return {
        leaf: _LeafNeighborhood(
            leaves_by_node[hidden_endpoints[edge_index]] - {leaf},
            keys_by_node[hidden_endpoints[edge_index]] - {keys[edge_index]},
        )
        for leaf, edge_index in edge_by_leaf.items()
    }


def _is_neighborhood_preserved(
    neighborhood: _LeafNeighborhood, other_neighborhood: _LeafNeighborhood | None
) -> bool:
    """Return whether a leaf has a similar neighborhood in two trees.

    ``other_neighborhood`` must have at least half of the siblings of ``neighborhood`` or, if there
    are none, a majority of its bipartitions. If it is None, the node is not a leaf of a hidden node
    in the other tree, and the result is False.
    """
    if other_neighborhood is None:
        return False
    if siblings := neighborhood.sibling_indices:
        return 2 * len(siblings & other_neighborhood.sibling_indices) >= len(siblings)
    keys = neighborhood.bipartition_keys
    return 2 * len(keys & other_neighborhood.bipartition_keys) > len(keys)
