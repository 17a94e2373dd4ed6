"""A test of correlation between two series, whose null distribution comes from shifting one.

A circular shift of one series by many steps keeps all that belongs to each alone: autocorrelation,
cycles, trends, bursts and units' levels. It removes only their alignment. So the correlations at
distant shifts are a sample from the null distribution.
There are too few for a p-value such as 1e-8, so their variance and kurtosis are extrapolated.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, stdtr
lazy from scipy.fft import irfft, next_fast_len, rfft

from hiddentree.directed.statistics.innovations import NORMAL_KURTOSIS, remove_gaussian_inflation
from hiddentree.graph import FloatArray
from hiddentree.statistics.stepwise import MAX_SQUARED_CORRELATION

# Shifts by under an eighth of the series are not null: a true effect may last that long. Empirical.
_MIN_SHIFT_FRACTION = 1 / 8
# The shifts must exceed the variance and the kurtosis of the normal distribution by these numbers
# of standard errors. Empirical: without a margin, sampling error alone would cost power.
_VARIANCE_MARGIN = 1
_KURTOSIS_MARGIN = 2
_MIN_STD = 1e-12
MIN_P_VALUE = 1e-300  # Near the smallest double: its reciprocal and its logarithm are finite.


def standardize_rows(values: FloatArray) -> FloatArray:
    """Return ``values`` with mean 0 and variance 1 along the last axis, or 0 where constant."""
    deviations = values - values.mean(axis=-1, keepdims=True)
    variances = np.vecdot(deviations, deviations)[..., None] / values.shape[-1]
    deviations *= 1 / np.maximum(np.sqrt(variances), _MIN_STD)
    return np.asarray(deviations)


def compute_shift_test_p_value(
    response: FloatArray,
    regressor: FloatArray,
    shifted_values: FloatArray,
    degrees_of_freedom: float,
) -> float:
    """Test the correlation of two standardized series, and return the two-sided p-value.

    ``shifted_values`` is the series that is shifted: ``regressor``, before it was made orthogonal
    to the past of ``response``. That step ties it to the true alignment, so its shifts would
    underestimate a pattern that both series happen to follow.

    For independent normal values this is the t test, with ``degrees_of_freedom``. Three things
    make the p-value larger.

    1. The degrees of freedom are divided by the variance inflation of the correlation (Clifford,
       Richardson and Hémon 1989). It is the larger of two: that among the shifts, and that of the
       products themselves, which allows for shared volatility (White 1980).
    2. They are capped if the shifted series has its power at few frequencies, as a random walk or
       a cycle has, since the shifts then repeat each other (Satterthwaite 1946).
    3. If the shifts have heavy tails, the p-value is at least that under Student's distribution
       with their variance and kurtosis.

    Two unrelated sinusoids of one period are highly correlated, but no more than at other shifts:

    >>> first, second = standardize_rows(np.sin(np.arange(480) * np.pi / 12 + [[0], [0.3]]))
    >>> compute_shift_test_p_value(first, second, second, 478) > 0.01
    True
    """
    step_count = len(response)
    products = response * regressor
    correlation = products.mean()
    spectra = rfft(
        np.array([response, shifted_values], np.float32), next_fast_len(step_count, True)
    )
    null_correlations = _compute_shifted_correlations(spectra, step_count)
    null_variance = float(np.mean(null_correlations**2))
    if not null_variance:
        return 1.0

    # For normal white noise, the variance and the kurtosis of n correlations have relative
    # standard errors of about 2 / √n and √(24 / n).
    inflation = max(
        1,
        step_count * null_variance - _VARIANCE_MARGIN * 2 / np.sqrt(step_count),
        float(remove_gaussian_inflation(products @ products / step_count, np.asarray(correlation))),
    )
    effective_size = degrees_of_freedom / inflation
    squared_correlation = min(correlation**2, MAX_SQUARED_CORRELATION)
    statistic = effective_size * squared_correlation / (1 - squared_correlation)
    power = abs(spectra[1]).astype(np.float64) ** 2
    # The reciprocal of the variance estimate's degrees of freedom is about 2 / n for white noise.
    # Half of that is not counted, since the variance is then known.
    variance_error = (power @ power) / (2 * power.sum() ** 2) - 1 / step_count
    p_value = fdtrc(1, 1 / max(1 / effective_size, variance_error), statistic)

    excess_kurtosis = np.mean((null_correlations**2 / null_variance) ** 2) - NORMAL_KURTOSIS
    excess_kurtosis -= _KURTOSIS_MARGIN * np.sqrt(24 / step_count)
    if excess_kurtosis > 0:
        # Student's distribution has a variance of ν / (ν - 2), and an excess of 6 / (ν - 4).
        tail_index = 4 + 6 / float(excess_kurtosis)
        scale = np.sqrt(null_variance * (tail_index - 2) / tail_index)
        p_value = max(p_value, 2 * stdtr(tail_index, -abs(correlation) / scale))
    return float(p_value)


def _compute_shifted_correlations(
    spectra: NDArray[np.complex64], step_count: int
) -> NDArray[np.float32]:
    """Return the correlations of two series at distant circular shifts, from their ``spectra``."""
    correlations = irfft(spectra[0] * spectra[1].conj(), next_fast_len(step_count, True))
    min_shift = int(np.ceil(_MIN_SHIFT_FRACTION * step_count))
    return np.asarray(correlations[min_shift:-min_shift] / step_count)
