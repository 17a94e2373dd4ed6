"""The effective sample size of a tetrad test, for missing values, binary columns and the design."""

from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.learners.latent.quartets import NUMERICAL_FLOOR

_MIN_RELATIVE_DEVIATION = 1e-4  # Prevents cancellation in Bennett's function near zero.


class QuartetSampleSize(NamedTuple):
    """The statistics that determine the effective sample size of any quartet of columns."""

    correlation: FloatArray  # The sample correlation matrix of the columns.
    pair_row_counts: NumericArray  # The number of rows in which both columns are observed.
    prevalence: FloatArray | None  # The proportion of each column's higher value, if binary.
    inflation: FloatArray  # The factor by which dependent rows multiply each pair's variance.

    def select_columns(self, column_indices: IndexArray) -> QuartetSampleSize:
        """Return the statistics of the columns at ``column_indices``."""
        submatrix = np.ix_(column_indices, column_indices)
        return QuartetSampleSize(
            correlation=self.correlation[submatrix],
            pair_row_counts=self.pair_row_counts[submatrix],
            prevalence=None if self.prevalence is None else self.prevalence[column_indices],
            inflation=self.inflation[submatrix],
        )

    def compute_effective_sizes(self, quartets: IndexArray, effect_sizes: FloatArray) -> FloatArray:
        """Return the number of complete Gaussian rows that is equivalent to each quartet's rows.

        ``quartets``, of shape (k, 4), holds the column of highest weight in each composite. The
        variance of the statistic is approximated by that of the partial correlation of the first
        two columns given the third, times the largest ``inflation`` among the quartet.
        ``effect_sizes`` holds the observed tetrad statistics.
        """
        tested_pairs = quartets[:, :2]
        conditioning_columns = quartets[:, 2:3]
        row_counts = np.maximum(self.pair_row_counts[quartets[:, :, None], quartets[:, None, :]], 1)
        min_counts, max_counts = row_counts.min(axis=(1, 2)), row_counts.max(axis=(1, 2))
        loadings = self.correlation[tested_pairs, conditioning_columns]
        unique_variances = np.maximum(1 - loadings**2, NUMERICAL_FLOOR)
        # The errors of correlations that are computed from different rows do not cancel.
        pair_error_variance = (1 - self.correlation[*tested_pairs.T] ** 2) ** 2
        loading_error_variance = ((unique_variances * loadings[:, ::-1]) ** 2).sum(1)
        error_variance = pair_error_variance + loading_error_variance
        unshared_row_fraction = 1 - min_counts / max_counts
        variance_inflation = 1 + unshared_row_fraction * error_variance / unique_variances.prod(
            axis=1
        )
        pair_inflation = self.inflation[quartets[:, :, None], quartets[:, None, :]]
        distinct_mask = quartets[:, :, None] != quartets[:, None, :]
        independent_counts = min_counts / pair_inflation.max(
            axis=(1, 2), where=distinct_mask, initial=1
        )
        if self.prevalence is None:
            return np.asarray(independent_counts / variance_inflation)
        second_moment, third_moment = _compute_residual_product_moments(
            loadings,
            unique_variances,
            self.prevalence[tested_pairs],
            self.prevalence[conditioning_columns],
        )
        variance_inflation += np.maximum(second_moment - 1, 0)
        # A skewed sum has a Poisson tail. Its exponent is Bennett's function of the relative
        # deviation, where that of a normal tail is half the square.
        deviation = np.maximum(
            effect_sizes * abs(third_moment) / variance_inflation**2, _MIN_RELATIVE_DEVIATION
        )
        poisson_exponent = (1 + deviation) * np.log1p(deviation) - deviation
        return np.asarray(
            independent_counts / variance_inflation * 2 * poisson_exponent / deviation**2
        )


def _compute_residual_product_moments(
    loadings: FloatArray,
    unique_variances: FloatArray,
    pair_prevalence: FloatArray,
    center_prevalence: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the second and third moments of the product of two standardised binary residuals.

    The two columns are independent given a third column, with which they have the correlations
    ``loadings``. ``unique_variances`` is ``1 - loadings²``. ``pair_prevalence`` and
    ``center_prevalence`` are the proportions of the higher value in the two columns and in the
    third.
    """
    # The leading axis is the value of the third column.
    center_probabilities = np.clip([1 - center_prevalence, center_prevalence], NUMERICAL_FLOOR, 1)
    signs = np.array([-1, 1])[:, None, None]
    center_z_scores = np.sqrt(center_probabilities[::-1] / center_probabilities) * signs
    variances = np.maximum(pair_prevalence * (1 - pair_prevalence), NUMERICAL_FLOOR)
    means = np.clip(pair_prevalence + center_z_scores * loadings * np.sqrt(variances), 0, 1)
    residual_variances = variances * unique_variances
    second_moments = means * (1 - means) / residual_variances
    third_moments = second_moments * (1 - 2 * means) / np.sqrt(residual_variances)
    weights = center_probabilities[..., 0]
    return (weights * second_moments.prod(2)).sum(0), (weights * third_moments.prod(2)).sum(0)
