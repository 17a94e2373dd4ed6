"""Critical values that allow for the selection of a tree's edges: the winner's curse.

An edge is reported because it is significant, and stronger than its rivals. Both favor edges whose
error points away from zero, so only the bound toward zero is moved. An edge that is far from the
significance threshold and from every rival keeps the usual interval.
"""

import math
from functools import cache

import numpy as np
lazy from scipy.special import ndtr, ndtri

from hiddentree.graph import BoolArray, FloatArray, IndexArray, make_subtree_predicate, root_forest
from hiddentree.statistics.base import (
    PairwiseStatistics,
    to_gaussian_correlation,
    to_gaussian_information,
)
from hiddentree.undirected.intervals.sampling_error import (
    CRITICAL_Z,
    MAX_ABS_CORRELATION,
    TAIL_PROBABILITY,
)

_MAX_CRITICAL_Z = 7  # Above the Bonferroni value for the pairs of 100,000 columns.
_GRID_SIZE = 200  # Interpolation is then exact to about 0.01.
_MAX_RIVAL_Z = 4  # A rival that is weaker by more standard errors counts as under 0.0001.
_BATCH_VALUE_COUNT = 1 << 20  # Edges times columns. It bounds the memory.


def compute_critical_values(
    statistics: PairwiseStatistics,
    edges: IndexArray,
    p_values: FloatArray,
    level: float,
    inflation: FloatArray,
) -> FloatArray:
    """Return the distances (edges, 2) of the bounds toward and away from zero, in standard errors.

    ``edges`` form a forest on the columns of ``statistics``. They have the adjusted ``p_values``,
    which were compared with ``level``, and the variance ``inflation`` of the sampling design.

    The distance toward zero is the larger of two. One is conditional on significance (Weinstein,
    Fithian and Benjamini 2013), and the other is Bonferroni's for the edge and its rivals. Neither
    exceeds Bonferroni's for all pairs, which holds under any selection. A nonsignificant edge gets
    that.
    """
    pair_count = math.comb(statistics.column_count, 2)
    critical_values = compute_conditional_critical_values(p_values, level, pair_count)
    max_value = -ndtri(TAIL_PROBABILITY / pair_count)
    toward_zero = critical_values[:, 0]
    candidate_counts = 1 + _count_rivals(statistics, edges, inflation, toward_zero < max_value)
    toward_zero = np.maximum(toward_zero, -ndtri(TAIL_PROBABILITY / candidate_counts))
    critical_values[:, 0] = np.minimum(toward_zero, max_value)
    return critical_values


def compute_conditional_critical_values(
    p_values: FloatArray, level: float, test_count: float
) -> FloatArray:
    """Return `compute_critical_values` for edges that have no rivals.

    ``test_count`` is the factor by which the ``p_values`` were adjusted.
    """
    margins = ndtri(level / test_count / 2) - ndtri(p_values / test_count / 2)
    conditional_values = np.interp(margins, *_tabulate_conditional_values())
    toward_zero = np.minimum(conditional_values, -ndtri(TAIL_PROBABILITY / test_count))
    return np.column_stack([toward_zero, np.full(len(p_values), CRITICAL_Z)])


@cache
def _tabulate_conditional_values() -> tuple[FloatArray, FloatArray]:
    """Return ascending margins of a z-score above its threshold, and their critical values.

    A normal z-score that exceeds its threshold by the margin m has the lower bound z - c, where
    Φ(-c) / Φ(m - c) is `TAIL_PROBABILITY`. The value c falls to `CRITICAL_Z` as m grows.
    """
    values = CRITICAL_Z + np.geomspace(_MAX_CRITICAL_Z - CRITICAL_Z, 1e-6, _GRID_SIZE)
    return values + ndtri(ndtr(-values) / TAIL_PROBABILITY), values


def _count_rivals(
    statistics: PairwiseStatistics,
    edges: IndexArray,
    inflation: FloatArray,
    edge_mask: BoolArray,
) -> FloatArray:
    """Return the effective number of pairs that could have replaced each of ``edges``.

    A rival joins one of the edge's columns to another column on the opposite side of the edge. It
    counts with the two-sided p-value of the difference of their Fisher's z, so as 1 if they tie.
    Edges outside ``edge_mask`` get 0.
    """
    column_count = statistics.column_count
    # The information of discrete columns is already computed, and orders their pairs.
    is_in_nats = statistics.model in ("ising", "categorical")
    dependence = statistics.information if is_in_nats else statistics.correlation

    def to_fisher_z(values: FloatArray) -> FloatArray:
        """Return the absolute Fisher's z of these ``values`` of ``dependence``."""
        correlations = to_gaussian_correlation(values) if is_in_nats else abs(values)
        return np.asarray(np.arctanh(np.minimum(correlations, MAX_ABS_CORRELATION)))

    precisions = np.sqrt(np.maximum(statistics.n[*edges.T], 1) / inflation / 2)
    edge_z = to_fisher_z(dependence[*edges.T])
    thresholds = np.tanh(np.maximum(edge_z - _MAX_RIVAL_Z / precisions, 0))
    if is_in_nats:
        thresholds = to_gaussian_information(thresholds)
    thresholds[~edge_mask] = np.inf
    candidate_indices = _find_edges_with_rivals(dependence, is_in_nats, edges, thresholds)
    rival_counts = np.zeros(len(edges))
    if not len(candidate_indices):
        return rival_counts
    order, parents, _ = root_forest(column_count, edges)
    is_in_subtree = make_subtree_predicate(order, parents)
    batch_count = math.ceil(len(candidate_indices) * column_count / _BATCH_VALUE_COUNT)
    for batch in np.array_split(candidate_indices, batch_count):
        u, v = edges[batch].T
        child = np.where(parents[u] == v, u, v)
        subtree_mask = is_in_subtree(np.arange(column_count), child[:, None])
        values = abs(np.where(subtree_mask, dependence[parents[child]], dependence[child]))
        values[np.arange(len(batch)), [u, v]] = 0  # The edge itself.
        rows, columns = np.nonzero(values > thresholds[batch, None])
        gaps = (edge_z[batch][rows] - to_fisher_z(values[rows, columns])) * precisions[batch][rows]
        rival_counts[batch] = np.bincount(rows, 2 * ndtr(-gaps.clip(0)), len(batch))
    return rival_counts


def _find_edges_with_rivals(
    dependence: FloatArray, is_nonnegative: bool, edges: IndexArray, thresholds: FloatArray
) -> IndexArray:
    """Return the indices of the ``edges`` that may have a rival above their ``thresholds``.

    It takes one pass over ``dependence``. ``is_nonnegative`` says that no entry of that is below 0.
    """
    column_thresholds = np.full((len(dependence), 1), np.inf)
    np.minimum.at(column_thresholds[:, 0], edges, thresholds[:, None])
    candidate_mask = dependence > column_thresholds
    if not is_nonnegative:
        candidate_mask |= dependence < -column_thresholds
    candidate_mask[*edges.T] = candidate_mask[*edges.T[::-1]] = False
    np.fill_diagonal(candidate_mask, False)
    return np.flatnonzero(candidate_mask.any(axis=1)[edges].any(axis=1) & (thresholds < np.inf))
