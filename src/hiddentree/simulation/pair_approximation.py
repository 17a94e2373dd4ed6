"""The large-sample distribution of a table's pairwise statistics, which needs no rows.

The errors of the observed correlations are normal on Fisher's z scale. They are correlated with
each other as in a Wishart matrix, and each has its own pair's variance. A pair with a nominal
column has a chi-square term too. So a trial costs the same at any sample size, in every family.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import chdtri, ndtri, stdtrit

from hiddentree.graph import BoolArray, FloatArray, NumericArray
from hiddentree.learners.chow_liu import MIN_PAIR_ROW_COUNT
from hiddentree.models.base import TreeModel
from hiddentree.models.discrete import IsingModel
from hiddentree.pilot_summary import (
    ColumnChannels,
    PilotSummary,
    attenuate_correlations,
    to_fisher_z,
)
from hiddentree.simulation.gaussian import estimate_normal_score_cost
from hiddentree.statistics.base import (
    FISHER_Z_ROW_OFFSET,
    to_gaussian_correlation,
    to_gaussian_information,
)
from hiddentree.statistics.ising import compute_phi_variance

_MIN_EFFECTIVE_ROW_COUNT = 1e-3  # Keeps the variance of a pair with no rows finite.
# The weight of the identity in the matrix that correlates the errors. It keeps a duplicate column's
# error defined, and is far below the sampling error of a correlation.
_RIDGE = 1e-4
# A smaller slope has a column that is not near-normal, whose scores correlate under 0.99 with its
# underlying variable.
_MIN_NEAR_NORMAL_SLOPE = 0.99**2


class UnitErrors(NamedTuple):
    """The sampling errors of a stack of trials, before they are scaled by a sample size.

    Attributes
    ----------
    normal : ndarray of shape (trials, p, p)
        Each pair's standard normal error.
    chi_square : ndarray that broadcasts to the same shape
        The chi-square variable of a pair's further degrees of freedom; 0 for two ordered columns.
    """

    normal: FloatArray
    chi_square: FloatArray


@dataclass(frozen=True, eq=False)
class PairApproximation:
    """The sampling distribution of tables like that of ``summary``, with the noise of ``model``.

    A pair's dependence has three scales. Its *observed* correlation includes all noise. Its *clean*
    correlation has none. Its *strength* is also corrected for discretization, in a mixed table.
    ``clean_correlation`` is the pilot's estimate.
    """

    summary: PilotSummary
    model: TreeModel
    clean_correlation: FloatArray

    @classmethod
    def from_summary(cls, summary: PilotSummary, model: TreeModel) -> Self:
        """Build the distribution of the pilot itself, which has ``summary`` and ``model``."""
        uncorrected = cls(summary, model, summary.correlation)
        clean_correlation = uncorrected.to_clean(summary.correlation).clip(-1, 1)
        return cls(summary, model, clean_correlation * uncorrected.estimable_mask)

    @cached_property
    def estimable_mask(self) -> BoolArray:
        """The pairs of which the pilot has enough rows. A constant column has none."""
        row_counts = np.broadcast_to(self.summary.pair_row_counts, self.clean_correlation.shape)
        return np.asarray(row_counts >= min(MIN_PAIR_ROW_COUNT, row_counts.max()))

    @cached_property
    def has_discrete_scale(self) -> bool:
        """Whether discretization makes the strengths differ from the clean correlations."""
        return bool(self.summary.slopes.min() < _MIN_NEAR_NORMAL_SLOPE)

    @cached_property
    def column_means(self) -> FloatArray:
        """The observed mean of each column of a binary table, coded as ±1; 0 in other tables."""
        means = np.zeros(len(self.clean_correlation))
        if isinstance(self.model, IsingModel):
            for node, probabilities in enumerate(self.model.marginal_probabilities):
                if len(probabilities) == 2:
                    means[node] = probabilities @ self.model.get_confusion_matrix(node) @ (-1, 1)
        return means

    @cached_property
    def _skewness(self) -> FloatArray:
        """The skewness of each column. That of a ±1 column with the mean μ is -2μ / √(1 - μ²)."""
        means = self.column_means
        return np.asarray(self.summary.skewness - 2 * means / np.sqrt(1 - means**2))

    @cached_property
    def channels(self) -> ColumnChannels:
        """The effect of the noise of ``model`` on each column."""
        return ColumnChannels.from_model(self.model)

    @cached_property
    def _dimensions(self) -> NumericArray:
        """The dimension of each column: k - 1 for k nominal categories, and otherwise 1."""
        category_counts = [len(categories or ()) for categories in self.model.node_categories]
        return np.where(self.channels.nominal_mask, np.maximum(category_counts, 2) - 1, 1)

    @cached_property
    def degrees_of_freedom(self) -> NumericArray:
        """The degrees of freedom of each pair's test."""
        return np.outer(self._dimensions, self._dimensions)

    def to_observed(self, clean_correlation: FloatArray) -> FloatArray:
        """Return the correlations that the noise leaves of ``clean_correlation``."""
        channels = self.channels
        return attenuate_correlations(
            clean_correlation, channels.reliability_indices, channels.nominal_mask
        )

    def to_clean(self, correlation: FloatArray) -> FloatArray:
        """Return the observed ``correlation``, corrected for the noise."""
        channels = self.channels
        return attenuate_correlations(
            correlation, 1 / channels.reliability_indices, channels.nominal_mask
        )

    def to_strength(self, clean_correlation: FloatArray) -> FloatArray:
        """Return ``clean_correlation``, corrected for discretization."""
        if (self.summary.slopes == 1).all():
            return clean_correlation
        return np.tanh(to_fisher_z(clean_correlation) / self.summary.slopes)

    def to_magnitude(self, clean_correlation: FloatArray) -> FloatArray:
        """Return the absolute strengths of ``clean_correlation``, in the unit of a fit's edges."""
        magnitudes = abs(self.to_strength(clean_correlation)) * self.estimable_mask
        return to_gaussian_information(magnitudes) if self.model.strength_unit else magnitudes

    def from_strength(self, strengths: FloatArray) -> FloatArray:
        """Return the clean correlations of ``strengths``: the inverse of `to_strength`."""
        return np.tanh(to_fisher_z(strengths) * self.summary.slopes)

    @cached_property
    def _observed_correlation(self) -> FloatArray:
        """The observed correlations at which the errors' covariance is evaluated."""
        return self.to_observed(self.clean_correlation)

    @cached_property
    def _variance_ratios(self) -> FloatArray:
        """The variance of each pair's Fisher z, as a multiple of that of normal columns."""
        if self.model.family != "ising":
            return self.summary.variance_ratios
        # A table without discordant rows counts as having one half of such a row.
        correlation = self._observed_correlation * (1 - 1 / self.summary.row_count)
        variances = compute_phi_variance(correlation, self._skewness[:, None], self._skewness)
        return np.maximum(variances / (1 - correlation**2) ** 2, 1)

    @cached_property
    def _error_factor(self) -> FloatArray:
        """A matrix F with unit rows, for which FF' is near the observed correlation matrix.

        Pairwise correlations need not be positive definite, so negative eigenvalues are removed.
        Two nominal columns share their information equally among their canonical correlations.
        """
        canonical_counts = np.minimum.outer(self._dimensions, self._dimensions)
        information = to_gaussian_information(self._observed_correlation) / canonical_counts
        correlation = np.copysign(to_gaussian_correlation(information), self._observed_correlation)
        np.fill_diagonal(correlation, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
        factor = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0) + _RIDGE) @ eigenvectors.T
        return np.asarray(factor / np.linalg.norm(factor, axis=1, keepdims=True))

    def draw_unit_errors(self, trial_count: int, rng: np.random.Generator) -> UnitErrors:
        """Draw the errors of ``trial_count`` tables.

        For a symmetric G of standard normal entries, with the variance 2 on its diagonal, FGF' is
        the limit of a Wishart matrix's error. The delta method gives the correlations' errors.
        """
        factor = self._error_factor
        shape = trial_count, *factor.shape
        normal = rng.standard_normal(shape)
        covariance_errors = factor @ normal @ factor.T
        covariance_errors = (covariance_errors + covariance_errors.mT) / np.sqrt(2)
        variance_errors = np.diagonal(covariance_errors, 0, 1, 2)
        correlation = factor @ factor.T
        np.fill_diagonal(correlation, 0)
        scale_errors = (variance_errors[:, :, None] + variance_errors[:, None, :]) / 2
        normal = (covariance_errors - correlation * scale_errors) / (1 - correlation**2)
        chi_square = np.zeros((1, 1, 1))
        if self.channels.nominal_mask.any():
            chi_square = 2 * rng.standard_gamma(np.triu(self.degrees_of_freedom - 1, 1) / 2, shape)
            chi_square += chi_square.mT.copy()
        return UnitErrors(normal, chi_square)

    def count_pair_rows(self, row_counts: FloatArray) -> FloatArray:
        """Return each pair's sample size in tables of ``row_counts`` rows, of shape (trials,)."""
        pair_fractions = self.summary.pair_row_counts / self.summary.row_count
        return row_counts[:, None, None] * pair_fractions

    def _count_independent_rows(self, row_counts: FloatArray) -> FloatArray:
        """Return `count_pair_rows` over the design effects, less the rows that estimation costs."""
        counts = self.count_pair_rows(row_counts) / self.summary.design_effects
        if self.model.family == "mixed":
            counts -= estimate_normal_score_cost(counts, len(self.clean_correlation))
        return np.maximum(counts - FISHER_Z_ROW_OFFSET, _MIN_EFFECTIVE_ROW_COUNT)

    def add_errors(
        self, correlation: FloatArray, errors: UnitErrors, row_counts: FloatArray
    ) -> FloatArray:
        """Return the estimates of the observed ``correlation``, from ``row_counts`` rows.

        With d degrees of freedom, n z² is a noncentral chi-square variable less its bias of d - 1.
        """
        precisions = self._count_independent_rows(row_counts)
        standard_errors = np.sqrt(self._variance_ratios / precisions)
        z = to_fisher_z(correlation) + errors.normal * standard_errors
        if self.channels.nominal_mask.any():
            excess = (errors.chi_square - (self.degrees_of_freedom - 1)) / precisions
            z = np.copysign(np.sqrt(np.maximum(z**2 + excess, 0)), z)
        return np.tanh(z)

    def compute_information_bias(self, row_counts: FloatArray) -> FloatArray:
        """Return the bias in nats that `add_errors` omits from a plug-in mutual information."""
        return (self.degrees_of_freedom - 1) / (2 * self._count_independent_rows(row_counts))

    def get_significant_mask(
        self, correlation: FloatArray, row_counts: FloatArray, alpha: float
    ) -> BoolArray:
        """Return whether each observed ``correlation`` is significant at ``alpha``.

        The statistic is the likelihood ratio's. Its critical value is raised for the skewness of
        the columns (the first Cornish-Fisher term), and for the number of clusters (Student's t).
        """
        precisions = self._count_independent_rows(row_counts)
        information = to_gaussian_information(correlation)
        statistics = 2 * precisions * information + self.degrees_of_freedom - 1
        normal_value = -ndtri(alpha / 2)
        skewness = abs(self._skewness)
        skewness_term = np.outer(skewness, skewness) * (normal_value**2 - 1) / 6
        critical_values = self._compute_critical_values(alpha) + skewness_term / np.sqrt(precisions)
        if self.summary.cluster_count is not None:
            cluster_counts = row_counts * self.summary.cluster_count / self.summary.row_count
            t_values = -stdtrit(np.maximum(cluster_counts - 1, 1), alpha / 2)
            critical_values = critical_values + (t_values - normal_value)[:, None, None]
        return np.asarray((statistics > critical_values**2) & self.estimable_mask)

    def _compute_critical_values(self, alpha: float) -> FloatArray:
        """Return the square root of each pair's chi-square critical value at ``alpha``."""
        distinct_degrees, indices = np.unique(self.degrees_of_freedom, return_inverse=True)
        return np.asarray(np.sqrt(chdtri(distinct_degrees, alpha))[indices])
