"""The proportion of each column's variance between clusters, and the deviations within them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.ranks import RankedColumn, rank_columns, stack_normal_scores

# A contingency table has each category of a column with at most this many. Empirical: it covers the
# usual rating scales. Any other numeric column is cut at its quintiles, as the mixed family does.
_MAX_UNBINNED_VALUE_COUNT = 12
_QUINTILES = np.array([0.2, 0.4, 0.6, 0.8])
_DEVIATION_DECIMAL_COUNT = 9  # Rounding gives a cluster-level column deviations of exactly 0.
_DIVISOR_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows of a table from which their dependence is estimated, by cluster and then in order.

    Attributes
    ----------
    values
        Of shape (rows, columns), with NaN for a missing value, and a number for each label.
    nominal_mask
        Whether the order of each column's values is arbitrary.
    weights
        Each row's weight, in effective rows.
    squared_weights
        The sum of the squared weights of the observations that each row represents: w² / f, for
        the weight w and the frequency f.
    cluster_indices
        Each row's cluster, ascending from 0 without gaps; None if there are no clusters.
    row_indices
        Each row's index in the table.
    is_scored
        Whether ``values`` are already scores, such as residuals, which ranking would distort.
    """

    values: FloatArray
    nominal_mask: BoolArray
    weights: FloatArray
    squared_weights: FloatArray
    cluster_indices: IndexArray | None
    row_indices: IndexArray
    is_scored: bool = False

    @cached_property
    def ranked_columns(self) -> list[RankedColumn]:
        """The columns of ``values``, with their ranks."""
        return rank_columns(self.values)

    def compute_bins(self) -> IndexArray:
        """Return the bin in a contingency table of each of ``values``, or -1 if it is missing."""
        bins = map(_assign_bins, self.ranked_columns, self.nominal_mask, strict=True)
        return np.array(list(bins)).T

    def compute_scores(self) -> FloatArray:
        """Return the normal scores of ``values``, unless they are already scores."""
        return self.values if self.is_scored else stack_normal_scores(self.ranked_columns)

    def sort_rows(self, order: IndexArray, cluster_indices: IndexArray) -> RowSample:
        """Return the rows in this ``order``, which must sort their new ``cluster_indices``."""
        return replace(
            self,
            values=reorder_rows(self.values, order),
            weights=self.weights[order],
            squared_weights=self.squared_weights[order],
            cluster_indices=cluster_indices[order],
            row_indices=self.row_indices[order],
        )


class ClusterEffects(NamedTuple):
    """Each column's dependence within clusters, as arrays with one entry per column.

    Attributes
    ----------
    partner_counts
        The mean number of other observations of the column in an observation's cluster.
    intraclass_correlations
        The correlation of the scores of two observations in one cluster, at least 0.
    max_intraclass_correlations
        The largest such correlation of any scoring of the column's bins or categories.
    deviation_inflation
        n / (n - G), for n values in G clusters of two or more: removing a cluster's mean costs one
        degree of freedom.
    """

    partner_counts: FloatArray
    intraclass_correlations: FloatArray
    max_intraclass_correlations: FloatArray
    deviation_inflation: FloatArray


def _assign_bins(column: RankedColumn, is_nominal: bool) -> IndexArray:
    """Return each row's category in ``column``, or its quintile, from 0 without gaps; or -1."""
    rank_count = len(column.counts)
    if is_nominal or rank_count <= _MAX_UNBINNED_VALUE_COUNT:
        return column.ranks
    cumulative_counts = column.counts.cumsum()
    positions = (cumulative_counts[-1] - 1) * _QUINTILES
    quintile_ranks = np.unique(cumulative_counts.searchsorted(positions, "right"))
    return np.append(quintile_ranks.searchsorted(np.arange(rank_count)), -1).take(column.ranks)


def reorder_rows[Array: NumericArray](values: Array, order: IndexArray) -> Array:
    """Return ``values[order]`` with contiguous columns, along which the statistics are summed."""
    return cast(Array, values.T.take(order, axis=1).T)


def find_unit_starts(unit_indices: IndexArray) -> IndexArray:
    """Return the index of the first row of each unit, given the ascending ``unit_indices``."""
    return np.flatnonzero(np.diff(unit_indices, prepend=-1))


def compute_cluster_means(scores: FloatArray, sample: RowSample) -> FloatArray:
    """Return the weighted means (clusters, columns) of ``scores``, with 0 if all are missing."""
    assert sample.cluster_indices is not None
    starts = find_unit_starts(sample.cluster_indices)
    observed_mask = ~np.isnan(scores)
    weights = sample.weights[:, None]
    if not observed_mask.all():
        weights = weights * observed_mask
        scores = np.where(observed_mask, scores, 0)
    totals = np.add.reduceat(weights * scores, starts)
    return np.asarray(totals / np.maximum(np.add.reduceat(weights, starts), _DIVISOR_FLOOR))


def subtract_cluster_means(scores: FloatArray, sample: RowSample) -> FloatArray:
    """Return ``scores`` (rows, columns) less their weighted mean in each cluster of ``sample``."""
    assert sample.cluster_indices is not None
    means = compute_cluster_means(scores, sample).T.take(sample.cluster_indices, axis=1).T
    deviations = np.subtract(scores, means, out=means)  # Each column is contiguous.
    return np.asarray(deviations.round(_DEVIATION_DECIMAL_COUNT, out=deviations))


def estimate_cluster_effects(
    scores: FloatArray, bins: IndexArray, sample: RowSample
) -> ClusterEffects:
    """Estimate the cluster effects of ``sample``, from its normal ``scores`` and its ``bins``.

    An intraclass correlation is the larger of two estimates. The mean product over all pairs within
    clusters allows for large clusters that differ from small ones. The analysis of variance is
    exactly 1 for a cluster-level column, however unequal the sizes are.
    """
    assert sample.cluster_indices is not None
    starts = find_unit_starts(sample.cluster_indices)
    observed_mask = ~np.isnan(scores)
    weights = sample.weights[:, None] * observed_mask
    squared_weights = sample.squared_weights[:, None] * observed_mask
    total_weights = weights.sum(axis=0) + _DIVISOR_FLOOR
    filled_scores = replace_nan_with_zero(scores)
    centered_scores = filled_scores - (weights * filled_scores).sum(axis=0) / total_weights
    variances = (weights * centered_scores**2).sum(axis=0) / total_weights + _DIVISOR_FLOOR

    cluster_weights = np.add.reduceat(weights, starts)
    cluster_squared_weights = np.add.reduceat(squared_weights, starts)
    cluster_pair_weights = np.maximum(cluster_weights**2 - cluster_squared_weights, 0)
    pair_weights = cluster_pair_weights.sum(axis=0) + _DIVISOR_FLOOR
    pair_products = (np.add.reduceat(weights * centered_scores, starts) ** 2).sum(axis=0)
    pair_products -= (squared_weights * centered_scores**2).sum(axis=0)
    within_degrees = (cluster_pair_weights / (cluster_weights + _DIVISOR_FLOOR)).sum(axis=0)
    within_degrees += _DIVISOR_FLOOR
    deviations = replace_nan_with_zero(subtract_cluster_means(scores, sample))
    within_variances = (weights * deviations**2).sum(axis=0) / within_degrees
    intraclass_correlations = np.maximum(
        pair_products / pair_weights / variances, 1 - within_variances / variances
    ).clip(0)

    max_correlations = [_estimate_max_intraclass_correlation(column, sample) for column in bins.T]
    nonsingleton_weights = (cluster_weights * (cluster_pair_weights > _DIVISOR_FLOOR)).sum(axis=0)
    return ClusterEffects(
        partner_counts=pair_weights / (squared_weights.sum(axis=0) + _DIVISOR_FLOOR**0.5),
        intraclass_correlations=intraclass_correlations,
        max_intraclass_correlations=np.maximum(intraclass_correlations, max_correlations),
        deviation_inflation=np.maximum(nonsingleton_weights / within_degrees, 1),
    )


def _estimate_max_intraclass_correlation(bins: IndexArray, sample: RowSample) -> float:
    """Return the largest intraclass correlation of any scoring of a column's ``bins``, at most 1.

    It is the first eigenvalue of a correspondence analysis of the pairs of observations that share
    a cluster. It detects clusters that differ in their spread, or in their nominal categories.
    """
    assert sample.cluster_indices is not None
    bin_count = bins.max() + 1
    if bin_count < 2:
        return 0.0
    codes = bins + 1  # Missing values are counted in a first column, which is then dropped.
    shape = sample.cluster_indices[-1] + 1, bin_count + 1
    cell_indices = sample.cluster_indices * shape[1] + codes
    counts = np.bincount(cell_indices, sample.weights, shape[0] * shape[1]).reshape(shape)[:, 1:]
    pair_counts = counts.T @ counts - np.diag(np.bincount(codes, sample.squared_weights)[1:])
    probabilities = counts.sum(axis=0) / counts.sum()
    # Row k holds the centered and scaled indicators of an observation in bin k.
    contrasts = (np.eye(bin_count) - probabilities) / np.sqrt(probabilities)
    covariance = contrasts.T @ pair_counts @ contrasts / max(pair_counts.sum(), _DIVISOR_FLOOR)
    return min(float(np.linalg.eigvalsh(covariance)[-1]), 1.0)
