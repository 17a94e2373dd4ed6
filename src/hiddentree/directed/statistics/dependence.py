"""The pairwise test of dependence at any lag, from which both the tree and the graph start."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri
lazy from scipy.fft import next_fast_len, rfft

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.statistics.innovations import CrossCorrelation
from hiddentree.directed.statistics.prewhitening import prewhiten_with_aic_order, score_innovations
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

# Relative to the process. Below it, the innovation variance is within a factor of ten of
# `RELATIVE_ROUNDING_TOLERANCE`, so the moments cannot resolve it.
MIN_INNOVATION_STD = 1e-6
# Empirical: a dependence of this many standard errors would almost surely have been detected.
_COPARENT_Z_THRESHOLD = 8
_POWER_Z_SCORE = 0.84  # The normal quantile for a power of 80%.
# Empirical: independence is reported only if the test has that power at this correlation.
_REQUIRED_DETECTABLE_CORRELATION = 0.25


class PairwiseLaggedDependence(NamedTuple):
    """Standardized processes, and the tests of dependence between their innovations (Haugh 1976).

    Attributes
    ----------
    innovations, scores
        The residuals of each process's autoregression, and their normal scores.
    cross_correlation, score_correlation
        The correlations of each of those, at lags up to ``max_lag``. The variances of the second
        also allow for any autocorrelation that remains.
    dependent_pair_mask
        Shape (processes, processes): the pairs whose ``score_correlation`` is significant.
    prewhitened_names
        The nearly deterministic processes, which ``time_series`` holds as their innovations.
        That changes no coherence and no direction.
    """

    time_series: TimeSeries
    max_lag: int
    innovations: FloatArray
    scores: FloatArray
    cross_correlation: CrossCorrelation
    score_correlation: CrossCorrelation
    dependent_pair_mask: BoolArray
    prewhitened_names: list[Hashable]

    @classmethod
    def from_time_series(cls, series: TimeSeries, max_lag: int, alpha: float) -> Self:
        """Test every pair at lags up to ``max_lag``, with a familywise error of ``alpha / 2``.

        A process whose innovations have a standard deviation below `MIN_INNOVATION_STD` is first
        replaced by its standardized innovations.
        """
        process_count = len(series.names)
        innovations = prewhiten_with_aic_order(series, max_lag)
        cross_correlation = CrossCorrelation.from_series(innovations, series, max_lag)
        stds = cross_correlation.standard_deviations
        deterministic_indices = np.flatnonzero(stds < MIN_INNOVATION_STD)
        if len(deterministic_indices):
            values = series.values.copy()
            scales = np.maximum(stds[deterministic_indices, None], 1e-12)
            values[deterministic_indices] = innovations[deterministic_indices] / scales
            series = replace(series, values=values)
            innovations = prewhiten_with_aic_order(series, max_lag)
            cross_correlation = CrossCorrelation.from_series(innovations, series, max_lag)
        scores = score_innovations(innovations, series.values)
        score_correlation = CrossCorrelation.from_series(scores, series, max_lag)
        inflation = np.maximum(
            score_correlation.variance_inflation, _compute_shift_variances(scores)
        )
        score_correlation = replace(score_correlation, variance_inflation=inflation)
        pair_alpha = alpha / (process_count * (process_count - 1))
        dependent_pair_mask = score_correlation.dependence_p_values < pair_alpha
        np.fill_diagonal(dependent_pair_mask, False)
        return cls(
            time_series=series,
            max_lag=max_lag,
            innovations=innovations,
            scores=scores,
            cross_correlation=cross_correlation,
            score_correlation=score_correlation,
            dependent_pair_mask=dependent_pair_mask,
            prewhitened_names=[series.names[process] for process in deterministic_indices],
        )

    def are_coparents(
        self, first_group: Sequence[int] | IndexArray, second_group: Sequence[int] | IndexArray
    ) -> bool:
        """Return whether two groups of processes are independent parents of a common process.

        Under a single root, their correlation would be the product of their correlations with
        that process. They are coparents if they test as independent although that product is large.
        """
        first_indices, second_indices = (
            np.asarray(first_group, np.int64),
            np.asarray(second_group, np.int64),
        )
        if self.dependent_pair_mask[np.ix_(first_indices, second_indices)].any():
            return False
        peak_z_scores = self.cross_correlation.peak_z_scores
        first_z_scores, second_z_scores = (
            (peak_z_scores[group] * self.dependent_pair_mask[group]).max(axis=0)
            for group in (first_indices, second_indices)
        )
        sqrt_sample_count = np.sqrt(self.cross_correlation.sample_counts[0].max())
        max_product = (first_z_scores * second_z_scores).max()
        return bool(max_product > _COPARENT_Z_THRESHOLD * sqrt_sample_count)

    def describe_null_result(self, alpha: float) -> Note:
        """Return the note that no pair is dependent, with the smallest detectable correlation.

        That correlation is detected with a power of 80% at the familywise level ``alpha``.
        """
        pair_mask = ~np.eye(len(self.dependent_pair_mask), dtype=bool)
        cross_correlation = self.score_correlation
        effective_sizes = cross_correlation.sample_counts / cross_correlation.variance_inflation
        tail_count = 2 * (2 * self.max_lag + 1)  # Two tails at each lag of either sign.
        critical_value = -ndtri(alpha / pair_mask.sum() / tail_count)
        min_effective_size = effective_sizes[:, pair_mask].min()
        detectable_correlation = (_POWER_Z_SCORE + critical_value) / np.sqrt(min_effective_size)
        if detectable_correlation <= _REQUIRED_DETECTABLE_CORRELATION:
            finding = (
                f"The processes test as independent at lags up to {self.max_lag}, down to "
                f"correlations of {detectable_correlation:.2g}"
            )
        else:
            finding = (
                "No dependence is significant, but the series is too short, incomplete or heavy-"
                f"tailed to rule out correlations as large as {min(detectable_correlation, 1):.2g}"
            )
        return Note(f"{finding}: no direction found.", NoteCode.ORIENTATION)


def _compute_shift_variances(scores: FloatArray) -> NumericArray:
    """Return each pair's variance of correlation over all circular shifts, relative to white noise.

    By Parseval's identity, that is the mean product of their periodograms, each scaled to mean 1.
    """
    values = replace_nan_with_zero(scores).astype(np.float32)
    power = abs(rfft(values, next_fast_len(values.shape[1], real=True))) ** 2
    power /= np.maximum(power.mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return np.asarray(power @ power.T / power.shape[1])
