"""The variance of a correlation, and the test of independence, if rows depend on each other.

If two columns are independent, the variance of the sum of their products is Σ C_u(i, j) C_v(i, j)
over all pairs of rows, where C is a column's own covariance across rows. Clusters and time differ
only in C: an intraclass correlation gives the factor of Moulton (1986), and an autocorrelation
function that of Bartlett (1935). This *model-based* factor is precise even with few sampling units.
The *sandwich* estimate from the units' sums (Liang and Zeger 1986) assumes no form of C, and is
used where it is larger: for every variance under clusters, and for intervals under time.

A pair has two tests, combined by Bonferroni's inequality. One is the family's own, at the inflated
variance. The other is of the *innovations*: what remains of each column without its cluster means
and its own autoregression (Haugh 1976). That has more power if most variation is shared by rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import (
    compute_autocorrelations,
    compute_bartlett_terms,
    compute_innovations,
    standardize_columns,
)
from hiddentree.statistics.base import (
    PairwiseStatistics,
    compute_correlation_p_values,
)
from hiddentree.statistics.cluster_effects import (
    ClusterEffects,
    RowSample,
    estimate_cluster_effects,
    find_unit_starts,
    subtract_cluster_means,
)
from hiddentree.statistics.period_effects import PeriodEffects
from hiddentree.statistics.ranks import stack_normal_scores
from hiddentree.statistics.score_products import ProductMoments, StandardizedScores
from hiddentree.statistics.serial_dependence import assign_category_scores
from hiddentree.statistics.sorted_rows import estimate_periods, get_nested_pair_mask
from hiddentree.statistics.trend_test import compute_trend_p_values


class _Innovations(NamedTuple):
    """What remains of the columns without their group means and their own autoregressions.

    Attributes
    ----------
    scores
        The standardized remainders.
    autocorrelations
        Their autocorrelations, of shape (columns, lags).
    deviation_inflation
        By column, the variance inflation from the degrees of freedom of the group means.
    """

    scores: StandardizedScores
    autocorrelations: FloatArray
    deviation_inflation: FloatArray


class RowDependence:
    """The dependence among the rows of a table, within clusters, over time, or both.

    Parameters
    ----------
    sample
        The rows from which it is estimated.
    serial_mask
        Whether each column is autocorrelated, apart from its cluster means.
    unit_indices
        The sampling unit of each row of ``sample``, ascending: its cluster, or else its block.
    partner_ratio
        The mean number of other rows in a row's cluster in the table, over that in ``sample``.
    period_effects
        The shocks that clusters share, if their periods are known. Only the tests of independence
        and of tables allow for them, so other variances are conditional on the observed periods.
    """

    def __init__(
        self,
        sample: RowSample,
        serial_mask: BoolArray,
        unit_indices: IndexArray,
        partner_ratio: float = 1,
        period_effects: PeriodEffects | None = None,
    ) -> None:
        self.serial_mask = serial_mask
        self.row_count = len(sample.values)
        self._sample = sample
        self._unit_indices = unit_indices
        self._partner_ratio = partner_ratio
        self._period_effects = period_effects
        self._has_clusters = sample.cluster_indices is not None
        if self._has_clusters:
            scores = sample.compute_scores()
            self._cluster_effects = estimate_cluster_effects(scores, sample.compute_bins(), sample)
            residuals = subtract_cluster_means(scores, sample)
        else:
            scores = sample.values
            if not sample.is_scored:
                scores = stack_normal_scores(map(assign_category_scores, sample.ranked_columns))
            zeros = np.zeros(len(serial_mask))
            self._cluster_effects = ClusterEffects(zeros, zeros, zeros, zeros + 1)
            residuals = scores
        within_proportions = (1 - self._cluster_effects.intraclass_correlations).clip(0)
        self._autocovariances = _compute_serial_correlations(residuals, serial_mask)
        self._autocovariances *= within_proportions[:, None]
        if serial_mask.any():
            # A pattern that recurs in every cycle of an index is the alternative, not the null.
            lags = np.arange(1, self._autocovariances.shape[1] + 1)
            self._autocovariances[lags > estimate_periods(sample.ranked_columns)[:, None]] = 0

        unit_starts = find_unit_starts(unit_indices)

        def build_innovations(deviations: FloatArray, inflation: FloatArray) -> _Innovations:
            """Return the innovations of ``deviations``, with the deviation ``inflation``."""
            values = deviations.copy("F")
            for index in np.flatnonzero(serial_mask):
                values[:, index] = compute_innovations(values[:, index])
            autocorrelations = _compute_serial_correlations(values, serial_mask)
            return _Innovations(
                StandardizedScores(values, sample, unit_starts), autocorrelations, inflation
            )

        self._scores = StandardizedScores(scores, sample, unit_starts)
        deviation_inflation = self._cluster_effects.deviation_inflation
        self._innovations = build_innovations(residuals, deviation_inflation)
        if period_effects is not None:
            self._two_way_innovations = build_innovations(
                period_effects.deviations, deviation_inflation * period_effects.deviation_inflation
            )

    def compute_inflation_matrix(self) -> FloatArray:
        """Return the model-based variance inflation of every pair, of shape (p, p)."""
        indices = np.arange(len(self.serial_mask))
        cluster_terms = self._compute_cluster_terms(
            self._cluster_effects.intraclass_correlations, indices[:, None], indices
        )
        serial_terms = 2 * self._autocovariances @ self._autocovariances.T
        return np.asarray(1 + cluster_terms + serial_terms.clip(0))

    def estimate_residual_dependence(self) -> RowDependence:
        """Return the dependence of each column's residuals from a regression on all the others.

        A test of conditional independence sums products of such residuals. They can vary between
        clusters, or slowly, even if the columns mostly vary from row to row.
        """
        sample = replace(
            self._sample,
            values=compute_full_residuals(self._sample.compute_scores()),
            nominal_mask=np.zeros_like(self.serial_mask),
        )
        serial_mask = np.full_like(self.serial_mask, self.serial_mask.any())
        return RowDependence(sample, serial_mask, self._unit_indices, self._partner_ratio)

    def compute_derived_inflation(
        self, scores: FloatArray, column_indices: IndexArray
    ) -> FloatArray:
        """Return the model-based inflation of every pair of ``scores``, with periods allowed for.

        ``scores`` has a row for each of `row_indices`. Its columns are features or residuals of the
        columns at ``column_indices``.
        """
        sample = replace(
            self._sample,
            values=scores,
            nominal_mask=np.zeros(len(column_indices), bool),
            is_scored=True,
        )
        serial_mask = np.full(len(column_indices), self.serial_mask.any())
        dependence = RowDependence(sample, serial_mask, self._unit_indices, self._partner_ratio)
        inflation = dependence.compute_inflation_matrix()
        if self._period_effects is not None:
            effects = self._period_effects.estimate_derived_effects(sample, column_indices)
            indices = np.arange(len(inflation))
            for index in indices:  # All pairs at once, times their lags, would take much memory.
                edges = np.column_stack([np.full_like(indices, index), indices])
                inflation[index] += effects.compute_inflation_terms(edges, is_table_test=False)
        return inflation

    @property
    def row_indices(self) -> IndexArray:
        """The index in the table of each row from which the dependence is estimated."""
        return self._sample.row_indices

    def compute_table_inflation(self, edges: IndexArray) -> FloatArray:
        """Return the factor by which clusters and periods inflate each edge's chi-square.

        It bounds the largest of the generalized design effects of Rao and Scott (1981).
        """
        correlations = self._cluster_effects.max_intraclass_correlations
        inflation = 1 + self._compute_cluster_terms(correlations, *edges.T)
        return inflation + self._compute_period_terms(edges, is_table_test=True)

    def compute_design_effects(self, edges: IndexArray) -> FloatArray:
        """Return the larger of the model-based and the sandwich inflation of each of ``edges``."""
        moments = self._scores.compute_product_moments(edges)
        return np.maximum(
            self._compute_model_inflation(edges), self._scale_sandwich(edges, moments)
        )

    def compute_p_values(self, statistics: PairwiseStatistics, edges: IndexArray) -> FloatArray:
        """Return the p-value of independence for each of ``edges``, whose ``statistics`` are given.

        Without clusters, a pair keeps the family's test unless both columns are autocorrelated. So
        does a pair of nested labels.
        """
        p_values = statistics.compute_p_values(edges)
        tested_mask = self._has_clusters | self.serial_mask[edges].all(axis=1)
        if not self._has_clusters:
            tested_mask &= ~get_nested_pair_mask(self._sample.ranked_columns, edges)
        if not tested_mask.any():
            return p_values
        edges = edges[tested_mask]
        moments = self._scores.compute_product_moments(edges)
        family_p_values = np.maximum(
            p_values[tested_mask], self._test_at_inflated_variance(statistics, edges, moments)
        )
        masked_innovations = [(np.ones(len(edges), bool), self._innovations)]
        if self._period_effects is not None:
            two_way_mask = self._period_effects.get_affected_mask(edges)
            masked_innovations = [
                (~two_way_mask, self._innovations),
                (two_way_mask, self._two_way_innovations),
            ]
        combined_p_values = family_p_values.copy()
        for mask, innovations in masked_innovations:
            mask &= innovations.scores.varying_mask[edges].all(axis=1)
            signs = np.sign(moments.correlation[mask])
            innovation_p_values = self._test_innovations(innovations, edges[mask], signs)
            combined_p_values[mask] = 2 * np.minimum(family_p_values[mask], innovation_p_values)
        p_values[tested_mask] = combined_p_values
        return p_values.clip(max=1)

    def _test_at_inflated_variance(
        self, statistics: PairwiseStatistics, edges: IndexArray, moments: ProductMoments
    ) -> FloatArray:
        """Return the p-values of the family's test of ``edges``, whose scores have ``moments``."""
        period_terms = self._compute_period_terms(edges, is_table_test=False)
        inflation = model_inflation = self._compute_model_inflation(edges) + period_terms
        if self._has_clusters:
            if not statistics.has_correlations:
                model_inflation = np.maximum(model_inflation, self.compute_table_inflation(edges))
            inflation = np.maximum(
                model_inflation, self._scale_sandwich(edges, moments) + period_terms
            )
        p_values = statistics.compute_deflated_p_values(edges, inflation)
        return self._scores.apply_student_correction(p_values, inflation, model_inflation)

    def _test_innovations(
        self, innovations: _Innovations, edges: IndexArray, signs: FloatArray
    ) -> FloatArray:
        """Return the p-values of no correlation between the ``innovations`` of each of ``edges``.

        Each is the larger of two. The t test takes its variance from fourth moments, which allows
        for shared variance. The permutation test allows for a few large values that coincide. The
        p-value is 1 if the correlation contradicts ``signs``, those of the columns' correlations.
        """
        moments = innovations.scores.compute_product_moments(edges)
        model_inflation = np.sqrt(innovations.deviation_inflation[edges].prod(axis=1))
        model_inflation *= 1 + compute_bartlett_terms(innovations.autocorrelations, edges)
        inflation = model_inflation
        if self._has_clusters:
            sandwich_inflation = innovations.scores.compute_sandwich_inflation(edges, moments)
            inflation = np.maximum(model_inflation, sandwich_inflation)
        effective_row_count = self._sample.weights.sum() ** 2 / self._sample.squared_weights.sum()
        sample_sizes = np.maximum(effective_row_count / inflation, 1)
        p_values = np.maximum(
            compute_correlation_p_values(
                moments.correlation, sample_sizes / moments.variance_ratio
            ),
            compute_trend_p_values(
                moments.correlation,
                sample_sizes,
                innovations.scores.skewness[edges].prod(axis=1),
                innovations.scores.excess_kurtosis[edges].prod(axis=1),
            ),
        )
        p_values = self._scores.apply_student_correction(p_values, inflation, model_inflation)
        return np.where(signs * moments.correlation < 0, 1, p_values)

    def _compute_model_inflation(self, edges: IndexArray) -> FloatArray:
        """Return the entries of `compute_inflation_matrix` at ``edges``."""
        correlations = self._cluster_effects.intraclass_correlations
        cluster_terms = self._compute_cluster_terms(correlations, *edges.T)
        return 1 + cluster_terms + compute_bartlett_terms(self._autocovariances, edges)

    def _compute_cluster_terms(
        self, correlations: FloatArray, u: IndexArray, v: IndexArray
    ) -> FloatArray:
        """Return (m - 1) ρ_u ρ_v, for the intraclass ``correlations`` ρ and the cluster size m."""
        partner_counts = self._cluster_effects.partner_counts * self._partner_ratio
        pair_partner_counts = np.minimum(partner_counts[u], partner_counts[v])
        return np.asarray(pair_partner_counts * correlations[u] * correlations[v])

    def _compute_period_terms(self, edges: IndexArray, is_table_test: bool) -> FloatArray:
        """Return `PeriodEffects.compute_inflation_terms`, or zeros if no periods are known."""
        if self._period_effects is None:
            return np.zeros(len(edges))
        return self._period_effects.compute_inflation_terms(edges, is_table_test)

    def _scale_sandwich(self, edges: IndexArray, moments: ProductMoments) -> FloatArray:
        """Return the sandwich inflation of ``edges``, at the cluster size of the whole table."""
        inflation = self._scores.compute_sandwich_inflation(edges, moments)
        return 1 + (inflation - 1) * self._partner_ratio


def compute_full_residuals(scores: FloatArray) -> FloatArray:
    """Return multiples of the residuals of each column of ``scores`` given all others, or NaN."""
    z_scores = standardize_columns(scores)
    # A ridge of one row for each column keeps the residuals of collinear columns defined.
    products = z_scores.T @ z_scores + np.eye(scores.shape[1]) * scores.shape[1]
    return np.where(np.isnan(scores), np.nan, np.linalg.solve(products, z_scores.T).T)


def _compute_serial_correlations(values: FloatArray, serial_mask: BoolArray) -> FloatArray:
    """Return the autocorrelations (columns, lags) of ``values``, with 0 outside ``serial_mask``."""
    if not serial_mask.any():
        return np.zeros((len(serial_mask), 0))
    serial_correlations = compute_autocorrelations(values[:, serial_mask]).T
    correlations = np.zeros((len(serial_mask), serial_correlations.shape[1]))
    correlations[serial_mask] = serial_correlations
    return correlations
