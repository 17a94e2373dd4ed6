"""The shocks that all clusters of a panel share in one period, such as a year's inflation.

Periods are a second grouping of the rows, crossed with the clusters, and their variances add
(Cameron, Gelbach and Miller 2011). A monotone function of the period is fixed, not a shock:
another column that differs between periods does depend on it.
"""

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import (
    compute_autocorrelations,
    compute_bartlett_terms,
)
from hiddentree.statistics.cluster_effects import (
    RowSample,
    compute_cluster_means,
    estimate_cluster_effects,
    reorder_rows,
    subtract_cluster_means,
)

_SWEEP_COUNT = 4  # One is exact in a balanced panel; in others, the means shrink geometrically.


class PeriodEffects:
    """The dependence of the clustered rows of ``sample`` within their ``period_indices``.

    Periods are numbered in time order from 0, without gaps. ``size_ratio`` is the table's row count
    over that of ``sample``.

    Attributes
    ----------
    deviations
        The normal scores (rows, columns), without their means in clusters and in periods.
    deviation_inflation
        By column, the variance inflation from the degrees of freedom of its period means.
    """

    def __init__(self, sample: RowSample, period_indices: IndexArray, size_ratio: float) -> None:
        self._period_indices = period_indices
        self._size_ratio = size_ratio
        order = np.argsort(period_indices, kind="stable")
        period_sample = sample.sort_rows(order, period_indices)
        scores = sample.compute_scores()
        period_scores = reorder_rows(scores, order)
        period_bins = reorder_rows(sample.compute_bins(), order)
        self._effects = estimate_cluster_effects(period_scores, period_bins, period_sample)
        self._partner_counts = (self._effects.partner_counts + 1) * size_ratio - 1
        self.deviation_inflation = self._effects.deviation_inflation
        period_means = compute_cluster_means(period_scores, period_sample)
        self._autocorrelations = compute_autocorrelations(period_means).T

        period_deviations = subtract_cluster_means(period_scores, period_sample)
        period_level_mask = ~(abs(period_deviations) > 0).any(axis=0)
        mean_steps = np.diff(period_means, axis=0)
        is_monotone = (mean_steps > 0).all(axis=0) | (mean_steps < 0).all(axis=0)
        self._time_mask = period_level_mask & is_monotone

        self.deviations = scores * ~period_level_mask
        inverse_order = order.argsort()
        for _ in range(_SWEEP_COUNT):
            deviations = reorder_rows(subtract_cluster_means(self.deviations, sample), order)
            deviations = subtract_cluster_means(deviations, period_sample)
            self.deviations = reorder_rows(deviations, inverse_order)

    def estimate_derived_effects(
        self, sample: RowSample, column_indices: IndexArray
    ) -> PeriodEffects:
        """Return the effects of ``sample``, whose columns derive from our ``column_indices``."""
        effects = PeriodEffects(sample, self._period_indices, self._size_ratio)
        effects._time_mask = self._time_mask[column_indices]
        return effects

    def get_affected_mask(self, edges: IndexArray) -> BoolArray:
        """Return the mask of the ``edges`` with no column that is monotone in the period."""
        return np.asarray(~self._time_mask[edges].any(axis=1))

    def compute_inflation_terms(self, edges: IndexArray, is_table_test: bool) -> FloatArray:
        """Return what periods add to the variance inflation of each of ``edges``.

        It is Moulton's term for the periods, times Bartlett's factor for the series of their means.
        With ``is_table_test``, it is for the most inflated scoring of the columns' bins.
        """
        effects = self._effects
        correlations = (
            effects.max_intraclass_correlations
            if is_table_test
            else effects.intraclass_correlations
        )
        serial_factors = 1 + compute_bartlett_terms(self._autocorrelations, edges)
        terms = self._partner_counts[edges].min(axis=1) * correlations[edges].prod(axis=1)
        return np.asarray(terms * serial_factors * self.get_affected_mask(edges))
