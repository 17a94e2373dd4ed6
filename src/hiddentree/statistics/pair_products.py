"""The inner products of some pairs of columns."""

from collections.abc import Iterator

import numpy as np

from hiddentree.graph import FloatArray, IndexArray

_BATCH_VALUE_COUNT = 1 << 16  # Rows times pairs, so that the products stay in the cache.
# Empirical: a matrix product gives an entry about this many times faster than a pair of rows does.
_MATRIX_PRODUCT_SPEEDUP = 25


def iter_pair_batches(pair_count: int, row_count: int) -> Iterator[slice]:
    """Yield slices of ``pair_count`` pairs, each with about `_BATCH_VALUE_COUNT` products."""
    batch_size = max(1, _BATCH_VALUE_COUNT // max(row_count, 1))
    return (slice(start, start + batch_size) for start in range(0, pair_count, batch_size))


def sum_pair_products(left: FloatArray, right: FloatArray, edges: IndexArray) -> FloatArray:
    """Return ``left[u] @ right[v]`` for each of ``edges``. Both have the shape (columns, rows)."""
    if _MATRIX_PRODUCT_SPEEDUP * len(edges) > len(left) ** 2:
        return np.asarray((left @ right.T)[*edges.T])
    sums = np.empty(len(edges))
    for batch in iter_pair_batches(len(edges), left.shape[1]):
        sums[batch] = np.vecdot(left[edges[batch, 0]], right[edges[batch, 1]])
    return sums
