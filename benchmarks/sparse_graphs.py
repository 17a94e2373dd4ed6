"""Rows of random sparse Gaussian graphs."""

from typing import Any

import numpy as np

FIVE_POINT_THRESHOLDS = [-1.2, -0.4, 0.4, 1.2]

type EdgeSet = set[frozenset[Any]]


def draw_sparse_graph(
    column_count: int, row_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, EdgeSet]:
    """Return standardized normal rows and their graph: a random tree, and half as many more edges.

    The precision has entries of ±0.15 to ±0.35, and a diagonal of 1, or what keeps it definite.
    """
    edges = {frozenset((int(rng.integers(v)), v)) for v in range(1, column_count)}
    while len(edges) < (column_count - 1) * 3 // 2:
        edges.add(frozenset(rng.choice(column_count, 2, replace=False).tolist()))
    precision = np.zeros((column_count, column_count))
    for u, v in sorted(map(sorted, edges)):
        precision[u, v] = precision[v, u] = rng.uniform(0.15, 0.35) * rng.choice([-1, 1])
    precision += np.eye(column_count) * max(1, 0.15 - np.linalg.eigvalsh(precision)[0])
    factor = np.linalg.cholesky(np.linalg.inv(precision))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return rng.standard_normal((row_count, column_count)) @ factor.T, edges
