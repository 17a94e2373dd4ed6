"""Conversions between rooted trees and discrepancy matrices (Etesami, Kiyavash and Coleman).

Entry [v, u] measures the path from v to its lowest common ancestor with u. It is zero if that
ancestor is v, depends on u only through the ancestor, and increases strictly toward the root.
"""

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import (
    FloatArray,
    Graph,
    IndexArray,
    compute_observed_subtree_masks,
    root_forest,
)

_RELATIVE_TOLERANCE = 1e-9  # Discrepancies that differ by less are equal.


def recover_minimal_tree_edges(matrix: FloatArray) -> tuple[IndexArray, tuple[int, int] | None]:
    """Build the minimal tree of the discrepancy ``matrix``, from the root down (Theorem 4.2).

    Two descendants of a node are below the same child if and only if their discrepancy is less
    than the maximum that either has with any descendant. The node is observed if the row of one
    descendant is all zero.

    Returns
    -------
    edges : ndarray of shape (k, 2)
        Rows of (parent, child), with hidden nodes numbered from p.
    conflicting_pair : tuple of int, or None
        If no tree has this matrix, an entry that shows it. ``edges`` is then only approximate.
    """
    edges = []
    conflicting_pair = None
    next_hidden_node = len(matrix)
    pending_subtrees = [(-1, np.arange(len(matrix)))]
    while pending_subtrees:
        parent, descendants = pending_subtrees.pop()
        submatrix = matrix[np.ix_(descendants, descendants)]
        row_maxima = submatrix.max(axis=1)
        same_child_mask = submatrix < row_maxima[:, None] * (1 - _RELATIVE_TOLERANCE)
        np.fill_diagonal(same_child_mask, True)
        # The label of a child's subtree is the index of its first member.
        subtree_labels = (same_child_mask & same_child_mask.T).argmax(axis=1)
        if not subtree_labels.any():
            subtree_labels = np.arange(len(descendants))
        root_indices = np.flatnonzero(row_maxima == 0)
        inconsistent_pairs = np.argwhere(
            same_child_mask != (subtree_labels[:, None] == subtree_labels)
        )
        if conflicting_pair is None and (len(inconsistent_pairs) or len(root_indices) > 1):
            i, j = inconsistent_pairs[0] if len(inconsistent_pairs) else root_indices[:2]
            conflicting_pair = int(descendants[i]), int(descendants[j])
        if len(root_indices) == 1:
            node = int(descendants[root_indices[0]])
            subtree_labels[root_indices] = -1
        else:
            node = next_hidden_node
            next_hidden_node += 1
        if parent >= 0:
            edges.append((parent, node))
        pending_subtrees += [
            (node, descendants[subtree_labels == label])
            for label in np.unique(subtree_labels[subtree_labels >= 0])
        ]
    return np.array(edges, dtype=np.int64).reshape(-1, 2), conflicting_pair


def compute_discrepancy_matrix(tree: Graph) -> FloatArray:
    """Return, for observed v and u, the path length from v to their lowest common ancestor.

    The length of an edge is its ``delay`` if ``tree`` has that attribute, and otherwise 1. Nodes in
    different components have no common ancestor, and an infinite discrepancy.

    >>> edges = [(3, 0), (3, 1), (1, 2)]
    >>> tree = Graph.from_edges("abc", edges, is_directed=True, oriented=[1, 1, 1])
    >>> compute_discrepancy_matrix(tree).tolist()
    [[0.0, 1.0, 1.0], [1.0, 0.0, 0.0], [2.0, 1.0, 0.0]]
    """
    preorder, parents, parent_edge_indices = _traverse_from_roots(tree)
    delays = tree.edge_attributes.get("delay", np.ones(len(tree.edges)))
    descendant_masks = compute_observed_subtree_masks(preorder, parents, tree.observed_count)
    matrix = np.empty(descendant_masks.shape)
    for node in preorder:
        parent = parents[node]
        path_lengths = matrix[parent] + delays[parent_edge_indices[node]] if parent >= 0 else np.inf
        matrix[node] = np.where(descendant_masks[node], 0, path_lengths)
    return matrix[: tree.observed_count]


def reduce_to_minimal_tree(tree: Graph) -> Graph:
    """Return ``tree`` without its unidentifiable hidden nodes (Lemma 3.5).

    Such a node has fewer than two children that are observed or have observed descendants. An edge
    that replaces a path has the path's total ``delay``, is ``oriented`` if the whole path was, and
    has no other attribute.

    >>> edges = [(0, 2), (2, 1), (2, 3)]
    >>> tree = Graph.from_edges("ab", edges, is_directed=True, oriented=[1, 1, 1])
    >>> reduce_to_minimal_tree(tree).list_named_edges()
    [('a', 'b')]
    """
    preorder, parents, parent_edge_indices = _traverse_from_roots(tree)
    observed_mask = np.arange(len(preorder)) < tree.observed_count
    observed_branch_counts = np.zeros(len(preorder), dtype=np.int64)
    for node in preorder[::-1]:
        if parents[node] >= 0 and (observed_mask[node] or observed_branch_counts[node]):
            observed_branch_counts[parents[node]] += 1
    retained_mask = observed_mask | (observed_branch_counts >= 2)
    new_indices = np.cumsum(retained_mask) - 1
    edges, paths = [], []
    for node in np.flatnonzero(retained_mask):
        ancestor = parents[node]
        path = [parent_edge_indices[node]]
        while ancestor >= 0 and not retained_mask[ancestor]:
            path.append(parent_edge_indices[ancestor])
            ancestor = parents[ancestor]
        if ancestor >= 0:
            edges.append((new_indices[ancestor], new_indices[node]))
            paths.append(path)
    oriented_mask = tree.edge_attributes["oriented"]
    attributes = {"oriented": np.array([oriented_mask[path].all() for path in paths], bool)}
    if "delay" in tree.edge_attributes:
        delays = tree.edge_attributes["delay"]
        attributes["delay"] = np.array([delays[path].sum() for path in paths])
    return Graph(
        nodes=tuple(tree.nodes[node] for node in np.flatnonzero(retained_mask)),
        edges=np.array(edges, dtype=np.int64).reshape(-1, 2),
        observed_count=tree.observed_count,
        edge_attributes=attributes,
        notes=tree.notes,
        is_directed=True,
    )


def _traverse_from_roots(tree: Graph) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the preorder of ``tree``, each node's parent, and the index of the edge to it.

    A root has the parent -1. Raise `InputError` unless ``tree`` is a directed forest in which no
    node has two parents.
    """
    if not tree.is_directed:
        raise InputError(
            "this operation needs a directed tree, but the tree is undirected",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    node_count = len(tree.nodes)
    in_degrees = np.bincount(tree.edges[:, 1], minlength=node_count)
    if in_degrees.max() > 1:
        collider_names = format_names(tree.nodes[node] for node in np.flatnonzero(in_degrees > 1))
        raise InputError(
            f"this operation needs a single root, but several edges enter {collider_names}",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    virtual_root = node_count
    roots = np.flatnonzero(in_degrees == 0)
    virtual_edges = np.column_stack([np.full(len(roots), virtual_root), roots])
    preorder, parents, parent_edge_indices = root_forest(
        node_count + 1, np.concatenate([tree.edges, virtual_edges]), virtual_root
    )
    parents = parents[:node_count]
    if (parents < 0).any():
        raise InputError(
            "this operation needs a tree, but the directed edges form a cycle",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    parents[roots] = -1
    return preorder[1:], parents, parent_edge_indices[:node_count]
