"""The cross-correlations of innovations, and tests on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, erfc

from hiddentree.directed.statistics.lagged_products import sum_lagged_products
from hiddentree.directed.statistics.regression import (
    compute_nested_rss,
)
from hiddentree.directed.time_series import (
    TimeSeries,
)
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

NORMAL_KURTOSIS = 3
# Empirical: if every kurtosis is this close to normal, fourth moments are skipped, for speed.
_KURTOSIS_TOLERANCE = 0.3
_FLOAT32_RIDGE = 1e-5  # Relative to the diagonal: about 100 times the float32 epsilon.


def _count_lagged_pairs(
    observed_mask: BoolArray, step_indices: IndexArray, max_lag: int
) -> NumericArray:
    """Count the steps t at which i is observed at t and j at t - lag, indexed [lag, i, j].

    Both steps must be in one trial, and the minimum count is 1. Most processes share their pattern
    of missing values, so each pattern is counted once.
    """
    first_row_by_pattern: dict[bytes, int] = {}
    first_rows = [
        first_row_by_pattern.setdefault(pattern.tobytes(), row)
        for row, pattern in enumerate(np.packbits(observed_mask, 1))
    ]
    distinct_rows, pattern_indices = np.unique(first_rows, return_inverse=True)
    indicators = observed_mask[distinct_rows].astype(np.float32)
    counts = sum_lagged_products(indicators, indicators, max_lag, step_indices).round()
    counts = np.maximum(counts, 1)
    if len(distinct_rows) == 1:
        return np.broadcast_to(counts, (max_lag + 1, len(observed_mask), len(observed_mask)))
    return counts.take(pattern_indices, axis=1).take(pattern_indices, axis=2)


class GewekeDecomposition(NamedTuple):
    """The components of the linear dependence of pairs (Geweke 1982), in nats per step.

    Attributes
    ----------
    lagged_information
        The information in the source's past about the target, given the target's past.
    instantaneous_information
        The further information in the source's current value.
    lagged_p_values, instantaneous_p_values
        The p-values of the tests that each component is zero.
    """

    lagged_information: FloatArray
    instantaneous_information: FloatArray
    lagged_p_values: FloatArray
    instantaneous_p_values: FloatArray


@dataclass(frozen=True, eq=False)
class CrossCorrelation:
    """The cross-correlations of nearly white series. Entry [l, i, j] pairs i at t with j at t - l.

    Attributes
    ----------
    product_sums
        The sums of products, with each series scaled to unit variance and zero where missing.
    sample_counts
        The number of observed products in each sum.
    variance_inflation
        The variance of each sum relative to that for Gaussian series; at least 1. It keeps rare
        spikes, heavy tails and shared volatility from being taken for correlation.
    standard_deviations
        The root mean square of each series before scaling.
    """

    product_sums: NumericArray
    sample_counts: NumericArray
    variance_inflation: NumericArray
    standard_deviations: FloatArray

    @classmethod
    def from_series(cls, residuals: FloatArray, series: TimeSeries, max_lag: int) -> Self:
        """Correlate ``residuals``, which have the steps of ``series``, at lags 0 to ``max_lag``."""
        step_indices = series.step_indices
        observed_mask = ~np.isnan(residuals)
        observed_counts = np.maximum(observed_mask.sum(axis=1), 1)
        residuals = replace_nan_with_zero(residuals)
        stds = np.sqrt(np.vecdot(residuals, residuals) / observed_counts)
        values = np.empty(residuals.shape, np.float32)
        np.divide(residuals, np.maximum(stds, 1e-150)[:, None], out=values)
        product_sums = sum_lagged_products(values, values, max_lag, step_indices)
        sample_counts = _count_lagged_pairs(observed_mask, step_indices, max_lag)
        squared_residuals = np.square(values)
        kurtosis = np.vecdot(squared_residuals, squared_residuals) / observed_counts
        if np.abs(kurtosis - NORMAL_KURTOSIS).max() > _KURTOSIS_TOLERANCE:
            fourth_moments = (
                sum_lagged_products(squared_residuals, squared_residuals, max_lag, step_indices)
                / sample_counts
            )
        else:
            fourth_moments = np.ones(1, np.float32)
        inflation = np.maximum(fourth_moments, 1) / np.float32(series.residual_dof_fraction)
        inflation = np.broadcast_to(inflation, sample_counts.shape)
        return cls(product_sums, sample_counts, inflation, stds)

    @cached_property
    def z_scores(self) -> NumericArray:
        """The correlations over their standard errors. A transpose gives the negative lag."""
        standard_errors = self.sample_counts * self.variance_inflation
        np.sqrt(standard_errors, out=standard_errors)
        return np.divide(self.product_sums, standard_errors, out=standard_errors)

    @cached_property
    def peak_z_scores(self) -> FloatArray:
        """The largest absolute z-score of each pair, over the lags of both signs."""
        peaks = np.maximum(self.z_scores.max(axis=0), -self.z_scores.min(axis=0))
        return np.maximum(peaks, peaks.T, dtype=np.float64)

    @cached_property
    def peak_lags(self) -> IndexArray:
        """The signed lag of each pair's largest absolute correlation: positive if j leads i."""
        magnitudes = np.abs(self.product_sums)
        peaks = magnitudes.max(axis=0)
        lags = (magnitudes == peaks).argmax(axis=0)
        return np.where(peaks > peaks.T, lags, -lags.T)

    @cached_property
    def dependence_p_values(self) -> FloatArray:
        """The p-value of each pair's test of dependence at any lag. It is not capped at 1.

        Two tests are combined by Bonferroni: the largest z-score, corrected for the number of
        lags, and the portmanteau sum of squares, chi-square with a degree of freedom for each lag.
        """
        lag_count = 2 * len(self.z_scores) - 1
        sums = np.einsum("lij,lij->ij", self.z_scores[1:], self.z_scores[1:], dtype=np.float64)
        portmanteau_statistics = sums + sums.T + self.z_scores[0] ** 2
        peak_p_values = lag_count * erfc(self.peak_z_scores / np.sqrt(2))
        return 2 * np.minimum(peak_p_values, chdtrc(lag_count, portmanteau_statistics))

    def compute_geweke_decomposition(
        self, sources: IndexArray, targets: IndexArray, max_lag: int
    ) -> GewekeDecomposition:
        """Test whether each of ``sources`` predicts its target, at lags to ``max_lag`` and at 0.

        The target is regressed on its own past, then also on the source's past, and then on the
        source's present. Each likelihood-ratio statistic is chi-square, with a degree of freedom
        for each added term. The zeros at missing values and between trials only add to the
        regressors' variance, so the tests are conservative.
        """
        lags = np.arange(1, max_lag + 1)
        pairs = np.column_stack([targets, sources])
        term_processes = pairs[:, [0] * max_lag + [1] * max_lag + [1, 0]]
        term_lags = np.concatenate([lags, lags, [0, 0]])
        lag_differences = term_lags - term_lags[:, None]
        rows, columns = term_processes[:, :, None], term_processes[:, None, :]
        products = self.product_sums[
            abs(lag_differences),
            np.where(lag_differences < 0, columns, rows),
            np.where(lag_differences < 0, rows, columns),
        ].astype(np.float64)
        products += _FLOAT32_RIDGE * self.sample_counts[0].max() * np.eye(len(term_lags))
        log_rss = np.log(compute_nested_rss(products))
        lagged_log_ratios = log_rss[:, [max_lag]] - log_rss[:, max_lag + 1 : -1]
        instantaneous_log_ratios = log_rss[:, -2] - log_rss[:, -1]

        sample_counts = self.sample_counts[0, targets, targets]
        inflation = self.variance_inflation[: max_lag + 1, targets, sources].T
        effective_sizes = sample_counts[:, None] / np.maximum.accumulate(inflation[:, 1:], axis=1)
        lagged_statistics = effective_sizes * lagged_log_ratios
        instantaneous_statistics = sample_counts / inflation[:, 0] * instantaneous_log_ratios
        return GewekeDecomposition(
            lagged_information=lagged_log_ratios[:, -1] / 2,
            instantaneous_information=instantaneous_log_ratios / 2,
            lagged_p_values=combine_p_values_over_lags(chdtrc(lags, lagged_statistics)),
            instantaneous_p_values=chdtrc(1, instantaneous_statistics),
        )


def combine_p_values_over_lags(p_values: FloatArray) -> FloatArray:
    """Combine the tests of the first 1, 2, ... lags, along the last axis, by weighted Bonferroni.

    Test l has a weight proportional to 1/l, so searching many lags costs little power.
    """
    weights = 1 / np.arange(1, p_values.shape[-1] + 1)
    return np.minimum((p_values * weights.sum() / weights).min(axis=-1), 1)


def remove_gaussian_inflation(inflation: NumericArray, correlations: FloatArray) -> FloatArray:
    """Return the part of the variance ``inflation`` that normal ``correlations`` do not explain.

    For standard normal x and y with correlation r, E[x²y²] = 1 + 2r², which is no sign of heavy
    tails.
    """
    return np.asarray(inflation / (1 + 2 * correlations**2))
