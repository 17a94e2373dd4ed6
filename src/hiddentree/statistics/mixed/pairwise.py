"""The dependence of two columns of any kinds, on the scale of a correlation.

Two ordered columns get the correlation of the normal variables that underlie them. A nominal column
and an ordered one get the correlation that would explain as much of the ordered one. Any other
dependence gets the correlation of two normal variables with as much mutual information (Linfoot
1957), with the sign of the pair's trend if that is significant.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import chdtrc

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray, reduce_paths
from hiddentree.models.mixed import MixedModel
from hiddentree.noise.deconvolution import clip_information
from hiddentree.statistics.base import (
    PairwiseStatistics,
    compute_per_pair_alpha,
    to_absolute_z_scores,
    to_gaussian_correlation,
    to_gaussian_information,
)
from hiddentree.statistics.gaussian import GaussianStatistics
from hiddentree.statistics.mixed.contingency_tables import ContingencyTableSummaries
from hiddentree.statistics.mixed.latent_correlations import (
    CORRELATION_DECIMAL_COUNT,
    estimate_correlation_ratios,
    estimate_latent_correlations,
)
from hiddentree.statistics.mixed.marginal_moments import MarginalMoments
from hiddentree.statistics.mixed.table_tests import (
    TABLE_TEST_ALPHA_FRACTION,
    ContingencyTableTests,
    compute_table_tests,
    get_nonmonotone_mask,
)
from hiddentree.statistics.mixed.volatility import SharedVolatility
from hiddentree.statistics.trend_test import compute_trend_p_values, compute_trend_z_scores

_SATURATION_TOLERANCE = 1e-4  # Far above the error of `solve_latent_correlations` at 1.
# With noise, trends give the weights if they hold this part of the information. Empirical: a higher
# value uses tables more often, which detect any dependence but have more variance.
_MIN_TREND_INFORMATION_FRACTION = 2 / 3
_MIN_FULL_EFFICIENCY = 0.98  # Above it, discretization costs a pair under 4% of its rows.
_SINGULARITY_MARGIN = 1e-4  # Keeps the latent correlations of duplicate columns below 1.


@dataclass(frozen=True, eq=False)
class MixedStatistics(PairwiseStatistics):
    """The pairwise statistics of binary, ordinal, nominal and continuous columns.

    Attributes
    ----------
    score_correlation
        The Pearson correlations of the columns' normal scores, which are the pairs' *trends*.
    marginal_moments
        The moments of each column's normal scores.
    table_summaries
        The statistics of the contingency tables of the binned columns.
    volatility
        The columns that have a common factor in their scale.
    row_multiplicities
        The copies of each row in the resample that was counted, or None for the whole table.
    """

    model = MixedModel.family
    channel = MixedModel.channel
    score_correlation: FloatArray
    marginal_moments: MarginalMoments
    table_summaries: ContingencyTableSummaries
    volatility: SharedVolatility
    row_multiplicities: NumericArray | None = None

    @property
    def column_count(self) -> int:
        return len(self.score_correlation)

    @cached_property
    def latent_correlation(self) -> FloatArray:
        """The correlations of the underlying normal variables; zero if a column is nominal."""
        return estimate_latent_correlations(self.score_correlation, self.n, self.marginal_moments)

    @cached_property
    def signed_pair_mask(self) -> BoolArray:
        """Whether each pair is ordered and monotone, and so is measured by a signed correlation."""
        u, v = self.table_summaries.edges.T
        ordered_mask = ~self.marginal_moments.nominal_mask
        signed_mask = np.outer(ordered_mask, ordered_mask)
        information = self._table_tests.information
        signed_mask[u, v] &= ~get_nonmonotone_mask(information, self.latent_correlation[u, v])
        signed_mask[v, u] = signed_mask[u, v]
        return signed_mask

    def get_signed_edge_mask(self, edges: IndexArray) -> BoolArray:
        """Return the mask of the ``edges`` that are signed pairs, or have a hidden node."""
        hidden_mask = edges.max(axis=1, initial=0) >= self.column_count
        u, v = edges.clip(max=self.column_count - 1).T
        return np.asarray(hidden_mask | self.signed_pair_mask[u, v])

    def classify_pairs(self, edges: IndexArray) -> tuple[NDArray[np.str_], FloatArray]:
        """Return the kind of dependence of each of the unsigned ``edges``, and its correlation.

        The kind is "dispersion" for dependence in scale, and otherwise "association". The
        correlation is the latent one, or NaN if a column is nominal.
        """
        dispersion_mask = self._table_tests.dispersion_mask[self.table_summaries.find_rows(edges)]
        nominal_mask = self.marginal_moments.nominal_mask[edges].any(axis=1)
        correlations = np.where(nominal_mask, np.nan, self.latent_correlation[*edges.T])
        return np.where(dispersion_mask, "dispersion", "association"), correlations

    @cached_property
    def correlation(self) -> FloatArray:
        if self.signed_pair_mask.all():
            return self.latent_correlation
        tables = self.table_summaries
        moments = self.marginal_moments
        both_nominal_mask = moments.nominal_mask[tables.edges[:, 1]]
        information = np.where(both_nominal_mask, tables.information, self._table_tests.information)
        information = clip_information(information, tables.edges, moments.channel_joints)
        magnitudes = to_gaussian_correlation(information)
        if moments.nominal_mask.any():
            ratios = estimate_correlation_ratios(tables, self.n, moments)
            magnitudes = np.maximum(magnitudes, ratios)
        unsigned_mask = ~self.signed_pair_mask[*tables.edges.T]
        edges = tables.edges[unsigned_mask]
        signs = self.get_trend_signs(edges, self.score_correlation[*edges.T])
        magnitudes = magnitudes[unsigned_mask].clip(0, 1).round(CORRELATION_DECIMAL_COUNT)
        return _replace_pairs(self.latent_correlation, edges, signs * magnitudes)

    def get_trend_signs(self, edges: IndexArray, trends: FloatArray) -> FloatArray:
        """Return -1 for the ordered ``edges`` with significantly negative ``trends``, else 1."""
        p_values = self._compute_trend_p_values(edges, trends, np.maximum(self.n[*edges.T], 1))
        negative_mask = (p_values < compute_per_pair_alpha(self.column_count)) & (trends < 0)
        nominal_mask = self.marginal_moments.nominal_mask[edges].any(axis=1)
        return np.where(negative_mask & ~nominal_mask, -1.0, 1.0)

    @cached_property
    def information(self) -> FloatArray:
        return to_gaussian_information(self.correlation)

    def compute_dependence_weights(self) -> list[FloatArray]:
        """Return weights on the latent scale and, if a column is discrete, on the observed scale.

        If dependence is mediated by a discrete column's underlying variable, latent correlations
        multiply along paths. If it is mediated by the column itself, observed correlations do.

        With noise, if `_is_mostly_nonmonotone`, return one matrix from the tables' information.
        """
        edges = self.table_summaries.edges
        has_noise = bool(self.marginal_moments.channel_joints)
        if has_noise and self._is_mostly_nonmonotone():
            table_weights = to_gaussian_correlation(self.table_summaries.information)
            weights = _replace_pairs(np.eye(self.column_count), edges, table_weights)
            return [self._rank_saturated_weights(weights)]
        matrices = [self.correlation]
        if not self.is_noise_estimable:
            matrices.append(self.observed_scale_correlation)
        # On either scale, a weight is at least the significant dependence in the pair's table.
        min_weights = to_gaussian_correlation(self._table_tests.information)
        min_weights = min_weights.round(CORRELATION_DECIMAL_COUNT)
        for index, weights in enumerate(matrices):
            below_minimum_mask = abs(weights[*edges.T]) < min_weights
            if below_minimum_mask.any():
                matrices[index] = _replace_pairs(
                    weights, edges[below_minimum_mask], min_weights[below_minimum_mask]
                )
        return list(map(self._rank_saturated_weights, matrices)) if has_noise else matrices

    def _rank_saturated_weights(self, weights: FloatArray) -> FloatArray:
        """Replace each pair's ±1 in a copy of ``weights`` by nearly 1, ranked by information.

        Ties at ±1 arise when the specified noise is overstated.
        """
        tables = self.table_summaries
        saturated_mask = abs(weights[*tables.edges.T]) > 1 - _SATURATION_TOLERANCE
        ranked_weights = 1 - _SATURATION_TOLERANCE / (1 + tables.information[saturated_mask])
        return _replace_pairs(weights, tables.edges[saturated_mask], ranked_weights)

    def _is_mostly_nonmonotone(self) -> bool:
        """Return whether no column is near-normal, and trends have under 2/3 of the information.

        The information is summed over each column's most dependent pair. Correcting such trends for
        noise would amplify their errors.
        """
        tables = self.table_summaries
        g_excess = tables.g_statistic - tables.degrees_of_freedom
        table_information = _replace_pairs(np.zeros(self.n.shape), tables.edges, g_excess)
        table_information /= 2 * np.maximum(self.n, 1)
        strongest_pairs = np.arange(self.column_count), table_information.argmax(axis=1)
        trend_information = to_gaussian_information(self.score_correlation[strongest_pairs])
        trend_information[self.marginal_moments.nominal_mask] = 0
        threshold = _MIN_TREND_INFORMATION_FRACTION * table_information[strongest_pairs].sum()
        is_discrete = not self.marginal_moments.near_normal_mask.any()
        return bool(is_discrete and trend_information.sum() < threshold)

    def compute_lack_of_fit(self, weights_index: int, edges: IndexArray) -> float:
        """Sum the signed pairs' squared residuals from the path products along ``edges``.

        ``weights_index`` selects from `compute_dependence_weights`. Each residual is in standard
        errors of a correlation of scores.
        """
        weights = abs(self.compute_dependence_weights()[weights_index])
        residuals = weights - reduce_paths(self.column_count, edges, weights[*edges.T], np.multiply)
        if weights_index == 0:  # The latent scale.
            residuals = residuals * self.discretization_attenuation
        return float((self.n * self.signed_pair_mask * residuals**2).sum())

    @cached_property
    def discretization_attenuation(self) -> FloatArray:
        """The factor by which discretization attenuates a small correlation of each pair."""
        moments = self.marginal_moments
        slopes = moments.hermite_coefficients[:, 0] / moments.reliability_index
        slopes[moments.nominal_mask] = 1
        return np.outer(slopes, slopes)

    @cached_property
    def observed_scale_correlation(self) -> FloatArray:
        """The correlations of the columns, corrected for noise but not for discretization.

        A pair that has no sign gets the magnitude of an equivalent Gaussian correlation.
        """
        tables = self.table_summaries
        reliability_index = self.marginal_moments.reliability_index
        corrected_trends = self.score_correlation / np.outer(reliability_index, reliability_index)
        unsigned_mask = ~self.signed_pair_mask[*tables.edges.T]
        edges = tables.edges[unsigned_mask]
        latent_magnitudes = abs(self.correlation[*edges.T])
        table_magnitudes = to_gaussian_correlation(tables.information[unsigned_mask])
        magnitudes = np.maximum(
            np.minimum(latent_magnitudes, table_magnitudes),
            latent_magnitudes * self.discretization_attenuation[*edges.T],
        )
        return _replace_pairs(corrected_trends, edges, magnitudes).clip(-1, 1)

    def select_ordered_columns(self) -> tuple[IndexArray, PairwiseStatistics]:
        """Return the ordered columns' indices, and Gaussian statistics of their latent variables.

        Row counts are reduced by the efficiency that discretization loses.
        """
        indices = np.flatnonzero(~self.marginal_moments.nominal_mask)
        submatrix_index = np.ix_(indices, indices)
        efficiency = self.marginal_moments.hermite_coefficients[indices, 0] ** 2
        row_counts = self.row_counts
        if not (self.is_complete and efficiency.min(initial=1) > _MIN_FULL_EFFICIENCY):
            row_counts = np.rint(self.n[submatrix_index] * np.outer(efficiency, efficiency)).astype(
                np.int32
            )
        max_correlation = 1 - _SINGULARITY_MARGIN
        correlation = self.latent_correlation[submatrix_index].clip(
            -max_correlation, max_correlation
        )
        correlation += _SINGULARITY_MARGIN * np.eye(len(indices))
        return indices, GaussianStatistics(row_counts, correlation)

    @property
    def is_noise_estimable(self) -> bool:
        """Whether every column's scores are nearly normal."""
        return bool(self.marginal_moments.near_normal_mask.all())

    def compute_p_values(self, edges: IndexArray) -> FloatArray:
        return self.compute_deflated_p_values(edges, np.ones(len(edges)))

    def compute_deflated_p_values(self, edges: IndexArray, inflation: FloatArray) -> FloatArray:
        """Return the p-values of independence for ``edges``, with variances times ``inflation``.

        A weighted Bonferroni correction combines the chi-square test of the pair's table with a
        primary test. For two ordered columns, that is the test of a trend. With one nominal column
        of k groups, it compares (n - 1) R² with chi-square on k - 1 degrees of freedom, like the
        van der Waerden test. With two nominal columns, it is the table's test.
        """
        tables = self.table_summaries
        tests = self._table_tests
        sample_sizes = np.maximum(self.n[*edges.T] / inflation, 1)
        primary_p_values = self._compute_trend_p_values(
            edges, self.score_correlation[*edges.T], sample_sizes
        )
        table_p_values = np.ones(len(edges))
        table_indices = tables.find_rows(edges)
        has_table = table_indices >= 0
        table_indices = table_indices[has_table]
        table_inflation = np.maximum(inflation[has_table], tables.inflation[table_indices])
        table_sample_sizes = np.maximum(self.n[*edges[has_table].T] / table_inflation, 1)
        table_p_values[has_table] = chdtrc(
            np.maximum(tests.degrees_of_freedom[table_indices], 1),
            tests.statistic[table_indices] / table_inflation,
        )
        means_statistic = np.minimum(
            (table_sample_sizes - 1) * tables.explained_variance_ratio[table_indices],
            tables.g_statistic[table_indices] / table_inflation,
        )
        means_degrees = np.maximum(tables.group_count[table_indices] - 1, 1)
        means_p_values = chdtrc(means_degrees, means_statistic)
        nominal_counts = self.marginal_moments.nominal_mask[edges[has_table]].sum(axis=1)
        primary_p_values[has_table] = np.choose(
            nominal_counts, [primary_p_values[has_table], means_p_values, table_p_values[has_table]]
        )
        return np.minimum(
            primary_p_values / (1 - TABLE_TEST_ALPHA_FRACTION),
            table_p_values / TABLE_TEST_ALPHA_FRACTION,
        ).clip(max=1)

    def _compute_trend_p_values(
        self, edges: IndexArray, trends: FloatArray, sample_sizes: FloatArray
    ) -> FloatArray:
        """Test the ``trends`` of ``edges``, allowing for their marginals and shared volatility."""
        skewness_products = self.marginal_moments.skewness[edges].prod(axis=1)
        kurtosis_products = self.marginal_moments.excess_kurtosis[edges].prod(axis=1)
        # Uncorrelated scores have E[x²y²] = 1 + 2 cor(x², y²), which is n times the variance of r.
        inflation = 1 + 2 * self.volatility.get_excess_correlation(edges)
        effective_sizes = np.maximum(sample_sizes / inflation, 1)
        return compute_trend_p_values(trends, effective_sizes, skewness_products, kurtosis_products)

    def find_nonsignificant_pairs(self, alpha: float) -> IndexArray:
        """Return the pairs with p-values above ``alpha``.

        No pair is returned if no value is missing and every column is near-normal.
        """
        if self.is_complete and self.is_noise_estimable:
            return super().find_nonsignificant_pairs(alpha)
        # Any other pair has only a trend test, whose p-value is at least the normal one.
        z_scores = compute_trend_z_scores(self.score_correlation, np.maximum(self.n, 1))
        candidate_mask = z_scores >= to_absolute_z_scores(alpha)
        candidate_mask[*np.sort(self.table_summaries.edges).T] = True
        nonsignificant_mask = ~np.tri(self.column_count, dtype=bool)
        candidates = np.argwhere(candidate_mask & nonsignificant_mask)
        nonsignificant_mask[*candidates.T] = ~(self.compute_p_values(candidates) <= alpha)
        return np.argwhere(nonsignificant_mask)

    @cached_property
    def unsigned_pair_column_indices(self) -> IndexArray:
        """The indices of the columns that are in any pair outside `signed_pair_mask`."""
        return np.flatnonzero(~self.signed_pair_mask.all(axis=1))

    @property
    def residual_matrix_size(self) -> int:
        bin_scores = self.marginal_moments.bin_scores
        bin_count = sum(len(bin_scores[j]) for j in self.unsigned_pair_column_indices)
        return max(self.column_count, bin_count)

    @cached_property
    def _table_tests(self) -> ContingencyTableTests:
        """The chi-square test of each of ``table_summaries``."""
        return compute_table_tests(
            self.table_summaries, self.n, self.latent_correlation, self.volatility
        )


def _replace_pairs(matrix: FloatArray, edges: IndexArray, values: FloatArray) -> FloatArray:
    """Return a copy of a symmetric ``matrix`` with ``values`` at ``edges``."""
    updated_matrix = matrix.copy()
    u, v = edges.T
    updated_matrix[u, v] = updated_matrix[v, u] = values
    return updated_matrix
