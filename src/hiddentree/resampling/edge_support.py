"""The support of an undirected edge: the proportion of resampled trees that contain it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from hiddentree.edge_matching import match_undirected_edges
from hiddentree.graph import (
    MIN_RELIABLE_SUPPORT,
    BoolArray,
    IndexArray,
    NumericArray,
    make_subtree_predicate,
    root_forest,
)


def compute_edge_support(
    edges: IndexArray,
    resampled_trees: list[IndexArray],
    significant_mask: BoolArray,
    names: Sequence[Hashable],
) -> dict[str, NumericArray]:
    """Return the attributes ``support``, ``rival`` and ``rival_support`` of ``edges``.

    ``support`` is the proportion of ``resampled_trees`` that contain an edge, and in which
    ``significant_mask``, of shape (trees, edges), retains it. If the support is below
    `MIN_RELIABLE_SUPPORT`, ``rival`` is the edge that most often replaces it, and ``rival_support``
    is the proportion of trees in which it does. An edge without a rival has "" and NaN; so do all
    edges if any tree has hidden nodes. ``names`` are the column names, from which rivals are
    labelled.
    """
    column_count = len(names)
    presence_mask = match_undirected_edges(edges, resampled_trees, column_count)
    support = (presence_mask & significant_mask).mean(axis=0)
    rivals = np.full(len(edges), "", object)
    rival_support = np.full(len(edges), np.nan)
    unreliable_indices = np.flatnonzero(
        (support < MIN_RELIABLE_SUPPORT) & ~presence_mask.all(axis=0)
    )
    if len(unreliable_indices) and all(
        tree.max(initial=0) < column_count for tree in [edges, *resampled_trees]
    ):
        for edge_index, replacement_counts in _count_replacement_edges(
            edges, unreliable_indices, resampled_trees, presence_mask, column_count
        ):
            if replacement_counts:
                [((u, v), tree_count)] = replacement_counts.most_common(1)
                rivals[edge_index] = f"{names[u]} -- {names[v]}"
                rival_support[edge_index] = tree_count / len(resampled_trees)
    return {"support": support, "rival": rivals, "rival_support": rival_support}


def _count_replacement_edges(
    edges: IndexArray,
    edge_indices: IndexArray,
    resampled_trees: list[IndexArray],
    presence_mask: BoolArray,
    column_count: int,
) -> Iterator[tuple[int, Counter[tuple[int, ...]]]]:
    """Yield each of ``edge_indices``, with the number of trees in which each pair replaces it.

    A pair replaces an edge in a tree that lacks the edge if the pair is not in ``edges``, and
    crosses the cut that removing the edge makes. ``presence_mask`` has shape (trees, edges).
    """
    preorder, parents, parent_edge_indices = root_forest(column_count, edges)
    new_edges_by_tree = [
        tree[~match_undirected_edges(tree, [edges], column_count)[0]] for tree in resampled_trees
    ]
    is_in_subtree = make_subtree_predicate(preorder, parents)
    for child in np.flatnonzero(np.isin(parent_edge_indices, edge_indices)):
        edge_index = parent_edge_indices[child]
        lacking_tree_indices = np.flatnonzero(~presence_mask[:, edge_index])
        candidate_edges = np.sort(
            np.vstack([new_edges_by_tree[index] for index in lacking_tree_indices])
        )
        subtree_mask = is_in_subtree(candidate_edges, child)
        crossing_edges = candidate_edges[subtree_mask[:, 0] != subtree_mask[:, 1]]
        yield edge_index, Counter(map(tuple, crossing_edges.tolist()))
