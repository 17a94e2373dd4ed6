"""Detection of seasonal cycles, and of the harmonics that each process has of them.

A cycle is a set of lines in the spectrum, at the multiples of one frequency. Without one, each
ordinate I of a normalized periodogram is standard exponential. The *evidence* for harmonics 1 to K
is the sum of log(1 + I) over them, less that over the midpoints between them, less a penalty for
each. By Ville's inequality, it exceeds x for some K with a probability of about exp(-x) at most.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.optimize import minimize_scalar

from hiddentree.directed.preprocessing.time_regression import prewhiten_first_order
from hiddentree.directed.statistics.regression import residualize_processes
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray

_NYQUIST_FREQUENCY = 0.5  # In cycles per step.
_MIN_PROFILE_REPEAT_COUNT = 2  # A profile that does not repeat is not periodic.
# A slower sinusoid is left to the trend: a polynomial of degree 12 follows about 12 / π cycles.
_MIN_LINE_REPEAT_COUNT = 3.5
_MAX_PERIOD_MULTIPLE = 31  # The days of a month. A limit on cost.
# The Fourier frequencies in each median. Empirical: it trades variance against bias on a slope.
_BACKGROUND_BAND_WIDTH = 48
# Empirical: a line's critical value is raised by this factor, because the background is estimated.
_CRITICAL_VALUE_MARGIN = 1.5
# The inequality needs at least the logarithm of E[1 + I] E[1 / (1 + I)] = 2 · 0.596, which is 0.18.
_HARMONIC_PENALTY = 0.2
# Two standard deviations of a term of the evidence, without a cycle: log(1 + I) has one of 0.42.
_INHERITED_PROFILE_THRESHOLD = 2 * 0.42 * np.sqrt(2)
# Empirical: a further penalty, so that a line gets the shortest period that explains it.
_FUNDAMENTAL_PENALTY = 0.4
# Empirical: a stronger line adds no evidence, since it would outweigh many absent harmonics.
_MAX_HARMONIC_EVIDENCE = np.log(100)
_INTEGER_PERIOD_EVIDENCE = 2  # An empirical prior: most periods are a whole number of steps.
# In cycles over the whole series: how far a spectral peak is refined, and to what precision.
_PEAK_SEARCH_RADIUS = 0.5
_PEAK_TOLERANCE = 1e-4


class Cycle(NamedTuple):
    """A ``period`` in steps, the ``harmonic_counts`` by process, and its clearest ``process``."""

    period: float
    harmonic_counts: IndexArray
    process: int


class Periodogram(NamedTuple):
    """The spectra of ``residuals`` over their backgrounds, from 0 to the Nyquist frequency.

    ``power`` has a row for each process. A period has at most ``max_harmonic_count`` harmonics.
    """

    residuals: FloatArray
    power: FloatArray
    max_harmonic_count: int

    @classmethod
    def from_residuals(cls, residuals: FloatArray, max_harmonic_count: int) -> Self:
        """Prewhiten, taper and transform each row of ``residuals``.

        The background is estimated from the larger median of the two nearest frequency bands,
        which is conservative on a slope. Near frequency 0, where a spectrum is steepest, narrower
        bands count too.
        """
        process_count, step_count = residuals.shape
        fft_length = 2 * next_fast_len(step_count, real=True)  # Resolves lines between frequencies.
        taper = np.hanning(step_count).astype(np.float32) ** 0.5
        power = abs(rfft(prewhiten_first_order(residuals) * taper[1:], fft_length)) ** 2
        bin_count = power.shape[1]
        band_width = 2 * min(_BACKGROUND_BAND_WIDTH, bin_count // 4)
        bands = power[:, : bin_count // band_width * band_width]
        medians = np.sort(bands.reshape(process_count, -1, band_width))[..., band_width // 2]
        medians = np.pad(medians, ((0, 0), (1, 2)), "edge")
        band_indices = (np.arange(bin_count) + band_width // 2) // band_width
        medians = np.maximum(medians[:, :-1], medians[:, 1:]).take(band_indices, axis=1)
        for width in band_width // 2, band_width // 4:
            floors = np.median(power[:, :width], axis=1, keepdims=True)
            medians[:, :width] = np.maximum(medians[:, :width], floors)
        power /= medians + 1e-30
        power *= np.log(2)  # An exponential's median is log 2 times its mean.
        return cls(residuals, power, max_harmonic_count)

    def count_harmonics(self, period: float) -> IndexArray:
        """Return the number of harmonics of ``period`` to remove from each process."""
        return _count_harmonics(self._compute_evidence(np.array([period]))[:, 0])

    def find_strongest_cycle(self, process_mask: BoolArray, level: float) -> Cycle | None:
        """Return the cycle of the strongest line in ``process_mask``, if that is significant.

        The candidate periods are the multiples of the line's own, and the integers that have a
        harmonic near the line. An integer is penalized for the power that it leaves in the line.
        That the line is harmonic k has a prior probability in proportion to 1 / k².
        """
        step_count = self.residuals.shape[1]
        bin_width = _NYQUIST_FREQUENCY / (self.power.shape[1] - 1)
        first_bin = int(np.ceil(_MIN_LINE_REPEAT_COUNT / step_count / bin_width))
        powers = self.power[:, first_bin:]
        powers = powers * (powers > self.power[:, first_bin - 1 : -1])  # No flank of a slower line.
        powers[~process_mask] = 0
        process, peak_index = divmod(int(powers.argmax()), powers.shape[1])
        line_power = powers[process, peak_index]
        if line_power < _CRITICAL_VALUE_MARGIN * np.log(self.residuals.size / level):
            return None
        frequency = _refine_peak_frequency(
            self.residuals[process], (first_bin + peak_index) * bin_width
        )
        orders = np.arange(1, self.max_harmonic_count + 1)
        max_period = min(orders[-1] / frequency, step_count / _MIN_PROFILE_REPEAT_COUNT)
        periods = np.append(orders / frequency, np.arange(2, max_period + 1))
        line_orders = np.rint(frequency * periods).astype(int)
        drifts = abs(line_orders / periods - frequency) * step_count  # In cycles.
        mask = (drifts < _PEAK_SEARCH_RADIUS) & (periods <= max_period + 1)
        periods, line_orders, drifts = periods[mask], line_orders[mask], drifts[mask]
        terms = self._compute_evidence(periods, [process])[0] - _FUNDAMENTAL_PENALTY
        evidence = np.where(orders >= line_orders[:, None], terms.cumsum(axis=1), -np.inf)
        priors = _INTEGER_PERIOD_EVIDENCE * (periods % 1 == 0) - 2 * np.log(line_orders)
        remaining_power = line_power * (np.pi * drifts) ** 2 / 3
        best = np.argmax(evidence.max(axis=1) + priors - np.log1p(remaining_power))
        counts = self.count_harmonics(periods[best])
        counts[process] = max(counts[process], line_orders[best])
        return Cycle(float(periods[best]), counts, process)

    def find_nested_cycle(self, period: float, level: float) -> Cycle | None:
        """Return the cycle of the multiple of ``period`` with the most evidence, if significant.

        A week of daily profiles may have no significant line, since with few repeats its harmonics
        raise the background. Those that it shares with ``period`` are ignored.
        """
        max_multiple = self.residuals.shape[1] / _MIN_PROFILE_REPEAT_COUNT / period
        multiples = np.arange(2, int(min(max_multiple, _MAX_PERIOD_MULTIPLE)) + 1)
        terms = self._compute_evidence(period * multiples)
        terms[:, np.arange(1, terms.shape[2] + 1) % multiples[:, None] == 0] = 0
        evidence = terms.cumsum(axis=2)
        if not evidence.size or evidence.max() < np.log(evidence[..., 0].size / level):
            return None
        process, best, _ = np.unravel_index(evidence.argmax(), evidence.shape)
        counts = _count_harmonics(terms[:, best])
        return Cycle(period * int(multiples[best]), counts, int(process))

    def _compute_evidence(
        self, periods: NumericArray, processes: list[int] | slice = slice(None)
    ) -> FloatArray:
        """Return the terms of the evidence, by [process, period, harmonic]; -inf past Nyquist's."""
        frequencies = np.arange(1, 2 * self.max_harmonic_count + 2) / (2 * periods[:, None])
        last_bin = self.power.shape[1] - 1
        bins = np.rint(frequencies / _NYQUIST_FREQUENCY * last_bin).astype(int)
        aliased_bins = last_bin - abs(last_bin - bins)
        log_power = np.log1p(self.power[processes].take(aliased_bins, axis=1, mode="clip"))
        contrasts = log_power[..., 1::2] - (log_power[..., :-1:2] + log_power[..., 2::2]) / 2
        terms = contrasts.clip(max=_MAX_HARMONIC_EVIDENCE) - _HARMONIC_PENALTY
        return np.where(bins[:, 1::2] <= last_bin, terms, -np.inf)


def build_fourier_basis(times: IndexArray, period: float, harmonic_count: int) -> FloatArray:
    """Return a row of cosines and a row of sines for each of the first harmonics of ``period``."""
    angles = 2 * np.pi / period * np.outer(np.arange(1, harmonic_count + 1), times)
    return np.hstack([np.cos(angles), np.sin(angles)]).reshape(-1, len(times))


def _count_harmonics(terms: FloatArray) -> IndexArray:
    """Return each row's number of harmonics with the most evidence, from its ``terms``.

    A process that has even weakly the profile of the clearest one gets at least as many. It may
    have inherited that profile, and adjusting only its parent would give it false parents.
    """
    evidence = np.cumulative_sum(terms, axis=1, include_initial=True)
    counts = evidence.argmax(axis=1)
    count = counts[evidence.max(axis=1).argmax()]
    excess = evidence[:, count] + _HARMONIC_PENALTY * np.count_nonzero(terms[0, :count])
    is_inherited = excess > _INHERITED_PROFILE_THRESHOLD * np.sqrt(count)
    return np.asarray(np.maximum(counts, count * is_inherited))


def _refine_peak_frequency(values: FloatArray, initial_frequency: float) -> float:
    """Return the frequency of the sinusoid that fits ``values``, near ``initial_frequency``.

    A linear trend is fitted jointly with the sinusoid, by least squares. If the search interval
    would include the Nyquist frequency, that frequency is returned.
    """
    step_count = len(values)
    steps = np.arange(step_count)

    def compute_rss(frequency: float) -> float:
        """Return the residual sum of squares with a sinusoid of ``frequency``."""
        sinusoids = build_fourier_basis(steps, 1 / frequency, 1)
        regressors = np.vstack([np.ones(step_count), steps / step_count, sinusoids])
        return float(np.nansum(residualize_processes(values[None], regressors) ** 2))

    radius = _PEAK_SEARCH_RADIUS / step_count
    if initial_frequency > _NYQUIST_FREQUENCY - radius:  # The peak merges with its alias there.
        return _NYQUIST_FREQUENCY
    bounds = initial_frequency - radius, initial_frequency + radius
    options = {"xatol": _PEAK_TOLERANCE / step_count}
    return float(minimize_scalar(compute_rss, bounds=bounds, options=options).x)
