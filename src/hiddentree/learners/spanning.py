"""The maximum spanning tree of a dense matrix of weights."""

import numpy as np

from hiddentree._native.kernels import compile_kernel_above
from hiddentree.graph import IndexArray, NumericArray

_INT64_MAX = np.iinfo(np.int64).max
# Each step depends on the one before, so the steps of several matrices are interleaved.
_INTERLEAVED_MATRIX_COUNT = 4


def span(weights: NumericArray, absolute: bool = False) -> IndexArray:
    """Compute the maximum spanning tree of each symmetric matrix, by Prim's algorithm in O(p²).

    Parameters
    ----------
    weights : ndarray of shape (..., p, p)
        Edge weights. Zero, negative and infinite weights are valid; NaN is not. A tie is resolved
        in favour of the pair with the lowest indices, so the tree is unique.
    absolute : bool, default False
        Use the absolute values of ``weights``.

    Returns
    -------
    ndarray of shape (..., p - 1, 2)
        Rows of (parent, child), rooted at node 0, each after its parent's row.

    References
    ----------
    .. [1] Prim (1957). Shortest connection networks and some generalizations. Bell System
       Technical Journal 36, 1389-1401.

    Examples
    --------
    >>> span(np.array([[0, 1, 3], [1, 0, 2], [3, 2, 0]])).tolist()
    [[0, 2], [2, 1]]
    """
    node_count = weights.shape[-1]
    matrices = np.ascontiguousarray(weights, dtype=np.float64).reshape(-1, node_count, node_count)
    edges = np.empty((len(matrices), node_count - 1, 2), np.int64)
    _run_prim_algorithm(matrices.view(np.int64), absolute, edges)
    return edges.reshape(*weights.shape[:-2], node_count - 1, 2)


def _run_prim_algorithm_with_numpy(
    weight_bits: IndexArray, absolute: bool, edges: IndexArray
) -> None:
    """Do the work of `_run_prim_algorithm`, for all the matrices at once."""
    matrix_count, node_count, _ = weight_bits.shape
    matrices = np.arange(matrix_count)
    nodes = np.arange(node_count)
    outside_mask = np.ones((matrix_count, node_count), bool)
    best_weights = np.full(outside_mask.shape, -np.inf)
    best_keys = np.full(outside_mask.shape, _INT64_MAX)
    added_nodes = np.zeros((matrix_count, 1), np.int64)
    for step in range(node_count - 1):
        outside_mask[matrices, added_nodes[:, 0]] = False
        weights = weight_bits[matrices, added_nodes[:, 0]].view(np.float64)
        weights = abs(weights) if absolute else weights
        keys = (np.minimum(added_nodes, nodes) << 32) + np.maximum(added_nodes, nodes)
        is_better = (weights > best_weights) | (weights == best_weights) & (keys < best_keys)
        best_keys = np.where(is_better, keys, best_keys)
        best_weights = np.where(is_better, weights, best_weights)
        max_weights = best_weights.max(axis=1, keepdims=True, where=outside_mask, initial=-np.inf)
        is_candidate = outside_mask & (best_weights == max_weights)
        children = np.where(is_candidate, best_keys, _INT64_MAX).argmin(axis=1)
        u, v = np.divmod(best_keys[matrices, children], 1 << 32)
        edges[:, step, 0] = u + v - children
        edges[:, step, 1] = children
        added_nodes = children[:, None]


@compile_kernel_above(numpy_version=_run_prim_algorithm_with_numpy, weight_bits=5_000_000)
def _run_prim_algorithm(weight_bits: IndexArray, absolute: bool, edges: IndexArray) -> None:
    """Write the maximum spanning tree of each matrix of ``weight_bits`` to ``edges``.

    The weights are floats viewed as integers, which branch-free loops compare with SIMD
    instructions. For each node outside the tree, ``best_weights`` is its maximum weight to the
    tree, and ``best_keys`` packs the endpoints of that edge into one integer that resolves ties.
    For a node in the tree, ``weight_limits`` clamps its weights below all others.
    """
    node_count = weight_bits.shape[1]
    weight_limits = np.empty((_INTERLEAVED_MATRIX_COUNT, node_count), np.int64)
    best_weights = np.empty(weight_limits.shape, np.int64)
    best_keys = np.empty(weight_limits.shape, np.int64)
    for start in range(0, len(weight_bits), _INTERLEAVED_MATRIX_COUNT):
        weight_limits[:] = _INT64_MAX
        best_weights[:] = -_INT64_MAX
        best_keys[:] = 0
        for step in range(node_count - 1):
            for lane in range(min(_INTERLEAVED_MATRIX_COUNT, len(weight_bits) - start)):
                added_node = edges[start + lane, step - 1, 1] if step else 0
                weight_limits[lane, added_node] = best_weights[lane, added_node] = -_INT64_MAX
                max_weight = -_INT64_MAX
                for node in range(node_count):
                    bits = weight_bits[start + lane, np.uint64(added_node), node]
                    weight = -(bits & _INT64_MAX) if (bits < 0) > absolute else bits & _INT64_MAX
                    weight = min(weight, weight_limits[lane, node])
                    best_weight, best_key = best_weights[lane, node], best_keys[lane, node]
                    key = (min(added_node, node) << 32) + max(added_node, node)
                    is_better = (weight > best_weight) | (weight == best_weight) & (key < best_key)
                    best_keys[lane, node] = key if is_better else best_key
                    best_weights[lane, node] = best_weight = max(weight, best_weight)
                    max_weight = max(max_weight, best_weight)
                selected_key = _INT64_MAX
                for node in range(node_count):
                    exclusion_bits = _INT64_MAX if best_weights[lane, node] < max_weight else 0
                    selected_key = min(selected_key, best_keys[lane, node] | exclusion_bits)
                u, v = selected_key >> 32, selected_key & 0xFFFFFFFF
                child = v if weight_limits[lane, v] > 0 else u
                edges[start + lane, step, 0], edges[start + lane, step, 1] = u + v - child, child
