"""Operations on a stack of spanning trees, of shape (trials, p - 1, 2).

Each tree's rows are (parent, child), each after its parent's row, as `span` returns them.
"""

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray


def select_edge_values(matrices: FloatArray, trees: IndexArray) -> FloatArray:
    """Return the entries of each of ``matrices`` at the edges of its tree, or of the only tree."""
    return matrices[np.arange(len(matrices))[:, None], trees[..., 0], trees[..., 1]]


def build_adjacency_masks(trees: IndexArray) -> BoolArray:
    """Return the symmetric adjacency matrix of each of ``trees``, whose rows may have any order."""
    trial_count, edge_count, _ = trees.shape
    masks = np.zeros((trial_count, edge_count + 1, edge_count + 1), bool)
    masks[np.arange(trial_count)[:, None], trees[..., 0], trees[..., 1]] = True
    return masks | masks.mT


def compute_path_products(edge_values: FloatArray, trees: IndexArray) -> FloatArray:
    """Return the product of ``edge_values`` along the path between every two nodes of ``trees``.

    >>> compute_path_products(np.array([[0.5, 0.5]]), np.array([[[0, 1], [1, 2]]]))[0, 0].tolist()
    [1.0, 0.5, 0.25]
    """
    trial_count, edge_count, _ = trees.shape
    trials = np.arange(trial_count)
    products = np.zeros((trial_count, edge_count + 1, edge_count + 1))
    products[trials, trees[:, 0, 0], trees[:, 0, 0]] = 1
    for (parents, children), values in zip(trees.transpose(1, 2, 0), edge_values.T, strict=True):
        rows = products[trials, parents] * values[:, None]
        rows[trials, children] = 1
        products[trials, children] = products[trials, :, children] = rows
    return products


def find_rivals(magnitudes: FloatArray, trees: IndexArray) -> tuple[IndexArray, FloatArray]:
    """Return the rival of each edge of ``trees``, and the rival's entry in ``magnitudes``.

    An edge's rival is the strongest other pair that would reconnect the tree without it. The
    magnitude is 0 if there is no such pair.
    """
    trial_count, edge_count, _ = trees.shape
    trials = np.arange(trial_count)
    # At [trial, u, v]: the strongest pair between v and u's subtree, and its node in that subtree.
    max_magnitudes = np.where(build_adjacency_masks(trees), 0.0, magnitudes)
    inner_nodes = np.broadcast_to(np.arange(edge_count + 1)[:, None], magnitudes.shape).copy()
    subtree_masks = np.tile(np.eye(edge_count + 1, dtype=bool), (trial_count, 1, 1))
    rivals = np.empty_like(trees)
    rival_magnitudes = np.empty((trial_count, edge_count))
    for index in reversed(range(edge_count)):
        parent = trials, trees[:, index, 0]
        child = trials, trees[:, index, 1]
        crossing_magnitudes = np.where(subtree_masks[child], 0.0, max_magnitudes[child])
        outer_nodes = crossing_magnitudes.argmax(axis=1)
        rivals[:, index] = np.column_stack([outer_nodes, inner_nodes[*child, outer_nodes]])
        rival_magnitudes[:, index] = crossing_magnitudes[trials, outer_nodes]
        is_stronger = max_magnitudes[child] > max_magnitudes[parent]
        inner_nodes[parent] = np.where(is_stronger, inner_nodes[child], inner_nodes[parent])
        max_magnitudes[parent] = np.maximum(max_magnitudes[parent], max_magnitudes[child])
        subtree_masks[parent] |= subtree_masks[child]
    return rivals, rival_magnitudes
