"""Least-squares regressions on lagged values, computed from one matrix of second moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from hiddentree.directed.statistics.lagged_products import sum_masked_products
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.stepwise import RELATIVE_ROUNDING_TOLERANCE, regress_stepwise

MAX_MOMENT_DIMENSION = 9_000  # Processes times lags. A float64 matrix of this order takes 650 MB.
_COLLINEARITY_TOLERANCE = 1e-10  # Smaller relative singular values are taken as rounding error.

# The tree and the graph of one series use the same moments.
_moments_by_series: WeakKeyDictionary[TimeSeries, LaggedMoments] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class LaggedMoments:
    """The second moments of p processes at lags 0 to ``max_lag``.

    A *term* is one process at one lag: process i at lag a has the index ``a * p + i``.

    Attributes
    ----------
    matrix
        The mean product of every two terms.
    sample_count
        The number of windows of ``max_lag + 1`` steps, with no missing value, in that mean.
    """

    matrix: FloatArray
    sample_count: int
    max_lag: int

    @classmethod
    def from_time_series(cls, series: TimeSeries, max_lag: int) -> LaggedMoments:
        """Compute the moments over the complete windows of ``series``.

        The last result for each ``series`` is memoized, so callers must not modify ``matrix``.
        """
        moments = _moments_by_series.get(series)
        if moments is None or moments.max_lag != max_lag:
            window_end_mask = series.complete_history_lengths >= max_lag
            window_count = int(np.count_nonzero(window_end_mask))
            values = replace_nan_with_zero(series.values)
            matrix = compute_window_products(values, window_end_mask, max_lag)
            matrix /= max(window_count, 1)
            moments = _moments_by_series[series] = cls(matrix, window_count, max_lag)
        return moments

    def compute_log_residual_variances(self, target: int, terms: Sequence[int]) -> FloatArray:
        """Return the log residual variance of ``target`` given the first 0, 1, 2, ... ``terms``."""
        indices = np.array([*terms, target])
        return np.log(compute_nested_rss(self.matrix[indices[:, None], indices]))

    def select_terms_at_alpha(
        self, target: int, candidates: IndexArray, alpha: float
    ) -> tuple[list[int], FloatArray]:
        """Select regressors of ``target`` forward, with a familywise error rate below ``alpha``.

        Return the selected ``candidates``, with their coefficients.

        Since P(χ²₁ > c) ≤ exp(-c / 2), c = 2 log(m / alpha) is a Bonferroni bound over m terms.
        """
        entry_thresholds = np.full(len(self.matrix), np.inf)
        entry_thresholds[candidates] = 2 * np.log(len(self.matrix) / alpha)
        fit = regress_stepwise(
            self.matrix, target, self.sample_count, entry_thresholds, np.zeros(len(self.matrix))
        )
        return fit.terms.tolist(), fit.coefficients


def residualize_processes(values: FloatArray, regressors: FloatArray) -> FloatArray:
    """Return the least-squares residuals of each row of ``values``, fitted on its observed steps.

    ``regressors`` has the shape (terms, steps), and may be collinear.
    """
    solve_least_squares = partial(np.linalg.lstsq, rcond=_COLLINEARITY_TOLERANCE)
    missing_mask = np.isnan(values)
    gram_matrix = regressors @ regressors.T
    cross_products = replace_nan_with_zero(values) @ regressors.T
    coefficients = solve_least_squares(gram_matrix, cross_products.T)[0].T
    for process in np.flatnonzero(missing_mask.any(axis=1)):
        missing_step_regressors = regressors[:, missing_mask[process]]
        observed_gram_matrix = gram_matrix - missing_step_regressors @ missing_step_regressors.T
        coefficients[process], *_ = solve_least_squares(
            observed_gram_matrix, cross_products[process]
        )
    return np.asarray(values - coefficients @ regressors)


def compute_window_products(
    values: FloatArray, window_end_mask: BoolArray, max_lag: int
) -> FloatArray:
    """Sum ``values[i, t - a] * values[j, t - b]`` over the steps t in ``window_end_mask``.

    The lags a and b run from 0 to ``max_lag``, and the result is indexed as in `LaggedMoments`.
    Only the first row of blocks takes a pass over the data. Each other block is its predecessor
    on the diagonal, corrected at the boundaries of each run of steps.
    """
    process_count = len(values)
    matrix = np.empty(((max_lag + 1) * process_count,) * 2)
    sums = matrix.reshape(max_lag + 1, process_count, max_lag + 1, process_count)
    first_blocks = sum_masked_products(values, window_end_mask, max_lag)
    sums[0] = first_blocks.transpose(1, 0, 2)
    sums[:, :, 0] = first_blocks.mT
    mask_changes = np.diff(window_end_mask.astype(np.int8), append=np.int8(0))
    boundaries = np.flatnonzero(mask_changes)
    boundary_values = values[:, boundaries - np.arange(max_lag)[:, None]].transpose(1, 0, 2)
    boundary_terms = boundary_values.reshape(max_lag * process_count, len(boundaries))
    corrections = matrix[process_count:, process_count:]
    np.matmul(boundary_terms * mask_changes[boundaries], boundary_terms.T, out=corrections)
    for lag in range(max_lag):
        sums[lag + 1, :, 1:] += sums[lag, :, :-1]
    return matrix


def compute_nested_rss(products: FloatArray) -> FloatArray:
    """Return the last variable's residual sums of squares given the first 0, 1, 2, ... variables.

    ``products`` is a matrix of sums of products, or a stack of such matrices.
    """
    return np.cumsum(factor_with_ridge(products)[..., -1, ::-1] ** 2, axis=-1)[..., ::-1]


def factor_with_ridge(products: FloatArray) -> FloatArray:
    """Return the Cholesky factor of ``products``, with a ridge that neutralizes collinearity."""
    variable_count = products.shape[-1]
    scale = np.abs(products).max(axis=(-2, -1), keepdims=True)
    ridge = RELATIVE_ROUNDING_TOLERANCE * variable_count * scale + 1e-300
    return np.linalg.cholesky(products + ridge * np.eye(variable_count))
