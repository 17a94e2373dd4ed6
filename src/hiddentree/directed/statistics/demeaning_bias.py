"""A test of Granger causality that is corrected for the bias of demeaning short units.

A unit's mean holds its future innovations, so a demeaned source is correlated with the target's
later innovations if the two processes' innovations are correlated (Nickell 1981). For N units of T
steps, that shifts a z statistic by about √(N / T) times the correlation. The expected shift of the
normal equations is known, given the autoregression, and is subtracted from them (Breitung,
Kripfganz and Hayakawa 2022).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from hiddentree.directed.panel_layout import subtract_group_means
from hiddentree.directed.time_series import TimeSeries, compute_max_feasible_lag
from hiddentree.graph import BoolArray, FloatArray

# In standard errors. A smaller shift at most doubles the two-sided tail probability of 1%.
_MAX_NEGLIGIBLE_BIAS = 0.5
_MIN_SCALE = 1e-7  # A standardized process that varies by less within a unit is constant there.
_MAX_ITERATION_COUNT = 50  # Empirical: the iteration converges linearly, slowly near a unit root.


def compute_bias_corrected_p_value(
    series: TimeSeries, source: int, target: int, covariates: Collection[int], order: int
) -> float:
    """Test whether ``source`` predicts ``target``, given its past and that of ``covariates``.

    This is a score test of the lags up to ``order``, robust to heteroskedasticity. It is meant as a
    second condition on an edge, so the result is 0 where the first suffices: if the units of
    ``series`` were not demeaned, or if the bias is negligible.
    """
    if not (series.panel_layout and series.panel_layout.has_unit_levels):
        return 0
    unit_indices = series.panel_layout.unit_indices
    series = series.select_processes([target, source, *covariates])
    process_count = len(series.names)
    history_lengths = series.complete_history_lengths
    order = max(1, compute_max_feasible_lag(history_lengths, order))
    rows = np.flatnonzero(history_lengths >= order)
    units = unit_indices[rows]
    windows = np.vstack([series.values[:, rows - lag] for lag in range(order + 1)])
    windows = np.array([subtract_group_means(window, units) for window in windows])
    dof = len(rows) - len(np.unique(units))
    if dof <= process_count * order:
        return 1
    unit_sizes = np.bincount(units)[units]
    # Entry k sums 1 / T over the pairs of steps that are k + 1 apart, in a unit of T steps.
    run_weights = np.bincount(history_lengths[rows] - order, 1 / unit_sizes)
    pair_weights = run_weights[::-1].cumsum()[::-1][1:]
    regression = _DemeanedAutoregression(windows, process_count, dof, pair_weights)

    if not regression.is_biased:
        return 0

    # One large unit can make innovations seem correlated, so the bias must hold at equal scales.
    squares = (windows**2).reshape(order + 1, process_count, -1).sum(axis=0)
    scales = np.sqrt([np.bincount(units, square)[units] for square in squares] / unit_sizes)
    scaled_windows = windows / np.tile(
        np.where(scales > _MIN_SCALE, scales, np.inf), (order + 1, 1)
    )
    return regression.test_source() if replace(regression, windows=scaled_windows).is_biased else 0


@dataclass(frozen=True, eq=False)
class _DemeanedAutoregression:
    """A vector autoregression within units, of the target, the source and then any covariates.

    Attributes
    ----------
    windows
        The demeaned rows of each process at lag 0, then at lag 1, and so on.
    dof
        The number of steps less the number of units.
    pair_weights
        The weight in the bias of the response at each delay.
    """

    windows: FloatArray
    process_count: int
    dof: int
    pair_weights: FloatArray

    @property
    def is_biased(self) -> bool:
        """Whether the bias of the target's equation is not negligible at some lag of the source."""
        coefficients = self._cross_products @ np.linalg.pinv(self._gram_matrix, hermitian=True)
        variances = self._compute_covariance(coefficients)[0, 0] * self._gram_matrix.diagonal()
        is_large = self._compute_bias(coefficients)[0] ** 2 > _MAX_NEGLIGIBLE_BIAS**2 * variances
        return bool(is_large[self._source_mask].any())

    def test_source(self) -> float:
        """Return the p-value of the source's scores, at the corrected fit without its lags."""
        source_mask, gram_matrix = self._source_mask, self._gram_matrix
        inverse = np.linalg.pinv(gram_matrix, hermitian=True)
        null_inverse = np.linalg.pinv(gram_matrix * np.outer(~source_mask, ~source_mask))
        corrected_products = self._cross_products
        coefficients = corrected_products @ inverse
        previous_change = np.inf
        for _ in range(_MAX_ITERATION_COUNT):
            difference = (
                self._cross_products - self._compute_bias(coefficients) - corrected_products
            )
            change = np.trace(difference @ inverse @ difference.T)
            if change >= previous_change:  # There is no root, and this is the nearest point.
                break
            previous_change = change
            corrected_products = corrected_products + difference
            coefficients = corrected_products @ inverse
            coefficients[0] = corrected_products[0] @ null_inverse
        scores = (corrected_products[0] - coefficients[0] @ gram_matrix)[source_mask]

        regressors = self.windows[self.process_count :]
        sources = regressors[source_mask] - gram_matrix[source_mask] @ null_inverse @ regressors
        # With the source's effect in the residuals, a few large units would inflate the variance.
        residuals = self.windows[0] - coefficients[0] @ regressors
        residuals -= np.linalg.lstsq(sources.T, residuals)[0] @ sources
        products = sources * residuals
        precision = np.linalg.pinv(products @ products.T * len(residuals) / self.dof)
        return float(chdtrc(len(scores), scores @ precision @ scores))

    @cached_property
    def _moments(self) -> FloatArray:
        return self.windows @ self.windows.T

    @property
    def _gram_matrix(self) -> FloatArray:
        return self._moments[self.process_count :, self.process_count :]

    @property
    def _cross_products(self) -> FloatArray:
        return self._moments[: self.process_count, self.process_count :]

    @property
    def _source_mask(self) -> BoolArray:
        return np.asarray(np.arange(len(self._gram_matrix)) % self.process_count == 1)

    def _compute_covariance(self, coefficients: FloatArray) -> FloatArray:
        """Return the covariance of the innovations, under ``coefficients``."""
        residual_filter = np.hstack([np.eye(self.process_count), -coefficients])
        return np.asarray(residual_filter @ self._moments @ residual_filter.T / self.dof)

    def _compute_bias(self, coefficients: FloatArray) -> FloatArray:
        """Return the expected products of innovations and regressors, under ``coefficients``."""
        responses = _sum_impulse_responses(coefficients, self.pair_weights)
        return -self._compute_covariance(coefficients) @ responses.T


def _sum_impulse_responses(coefficients: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the responses of the regressors to the innovations, summed over delays by ``weights``.

    ``coefficients`` has the shape (processes, regressors), and the result the transposed shape.
    Explosive dynamics are scaled to a unit root.
    """
    process_count, regressor_count = coefficients.shape
    companion = np.vstack([coefficients, np.eye(regressor_count - process_count, regressor_count)])
    companion /= max(1, np.abs(np.linalg.eigvals(companion)).max())
    impulses = np.eye(regressor_count, process_count)
    total = np.zeros_like(impulses)
    for weight in weights[::-1]:
        total = companion @ total + weight * impulses
    return total
