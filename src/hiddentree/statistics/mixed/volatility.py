"""Shared volatility: a common factor in the scale of three or more continuous columns.

Such a factor makes each pair of these columns dependent, even if they are uncorrelated, so that
dependence is uninformative about the tree. The factor also widens the sampling distribution of
their correlations. Under a Gaussian copula, the squares of two normal scores of correlation r have
the correlation r². A pair's *excess correlation* is the correlation of its squares minus r².
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.moments import CorrelationSummary
from hiddentree.statistics.trend_test import compute_trend_p_values

# Chi-square on one degree of freedom has the skewness √8 and the excess kurtosis 12.
_SKEWNESS_PRODUCT = np.array(8.0)
_KURTOSIS_PRODUCT = np.array(144.0)
# No smaller z is significant at `PRUNING_ALPHA`, so its p-value is not computed.
_SCREENING_Z_THRESHOLD = 2.0


class SharedVolatility(NamedTuple):
    """The columns that have a common factor in their scale.

    Attributes
    ----------
    column_indices
        The indices of those k columns, in ascending order.
    excess_correlation
        Of shape (k, k): the correlation of each pair's squared scores, beyond what a Gaussian
        copula implies.
    """

    column_indices: IndexArray
    excess_correlation: FloatArray

    def contains_pairs(self, edges: IndexArray) -> BoolArray:
        """Return the mask of the ``edges`` whose two columns are both in ``column_indices``."""
        return np.isin(edges, self.column_indices).all(axis=1)

    def get_excess_correlation(self, edges: IndexArray) -> FloatArray:
        """Return each edge's excess correlation, or 0 unless both its columns share volatility."""
        edge_excess = np.zeros(len(edges))
        if len(self.column_indices):
            shared_mask = self.contains_pairs(edges)
            matrix_indices = np.searchsorted(self.column_indices, edges[shared_mask])
            edge_excess[shared_mask] = self.excess_correlation[*matrix_indices.T]
        return edge_excess


def detect_shared_volatility(
    column_indices: IndexArray,
    correlation: FloatArray,
    correlate_squares: Callable[[list[int]], CorrelationSummary],
) -> SharedVolatility:
    """Return the columns among ``column_indices`` that have a common factor in their scale.

    A column qualifies if it is in a triangle of pairs with significant excess correlation, which
    excludes an isolated pair that is dependent in scale. The level of each one-sided test is
    `PRUNING_ALPHA` divided by the number of third columns that could complete a triangle.
    ``correlation`` is that of all columns' scores, and ``correlate_squares`` correlates the squared
    scores of the columns at the indices that it is given. The result is empty if there are fewer
    than three ``column_indices``.
    """
    if len(column_indices) < 3:
        return SharedVolatility(column_indices[:0], np.zeros((0, 0)))
    summary = correlate_squares(column_indices.tolist())
    excess_correlation = summary.correlation
    for row, j in zip(excess_correlation, column_indices, strict=True):  # By row, to save memory.
        row -= correlation[j, column_indices] ** 2
    np.fill_diagonal(excess_correlation, 0)
    sample_sizes = np.maximum(summary.row_counts, 1)
    u, v = np.nonzero(np.triu(excess_correlation > _SCREENING_Z_THRESHOLD / np.sqrt(sample_sizes)))
    sample_sizes = np.broadcast_to(sample_sizes, excess_correlation.shape)[u, v]
    p_values = (
        compute_trend_p_values(
            excess_correlation[u, v], sample_sizes, _SKEWNESS_PRODUCT, _KURTOSIS_PRODUCT
        )
        / 2
    )
    significant_mask = p_values < PRUNING_ALPHA / (len(column_indices) - 2)
    node_indices = _find_triangle_nodes(np.column_stack([u, v])[significant_mask])
    return SharedVolatility(
        column_indices[node_indices],
        excess_correlation[np.ix_(node_indices, node_indices)].clip(min=0),
    )


def _find_triangle_nodes(edges: IndexArray) -> IndexArray:
    """Return the nodes that are in a triangle of ``edges``, in ascending order."""
    nodes, compact_edges = np.unique(edges, return_inverse=True)
    adjacency = np.zeros((len(nodes), len(nodes)), np.float32)
    adjacency[*compact_edges.T] = adjacency[*compact_edges.T[::-1]] = 1
    return np.asarray(nodes[(adjacency @ adjacency.T * adjacency).any(axis=1)])
