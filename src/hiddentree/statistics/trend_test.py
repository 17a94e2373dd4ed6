"""The test of a monotone trend between two ordered columns."""

import numpy as np
lazy from scipy.special import gammaincc, ndtr

from hiddentree.graph import FloatArray, NumericArray

# A gamma variable of shape k has the skewness 2 / √k and the excess kurtosis 6 / k.
_GAMMA_SHAPE_TIMES_SQUARED_SKEWNESS = 4
_GAMMA_KURTOSIS_PER_SQUARED_SKEWNESS = 6 / 4
_MIN_SKEWNESS = 0.01  # Keeps the shape finite. Such a gamma variable is nearly normal.


def compute_trend_z_scores(correlations: FloatArray, sample_size: NumericArray) -> FloatArray:
    """Return the absolute z-scores of the sample ``correlations``, from ``sample_size`` rows.

    To second order in the correlation, each is the square root of the likelihood-ratio statistic.
    """
    return np.asarray(abs(correlations) * np.sqrt(sample_size - 1) * (1 + correlations**2 / 4))


def compute_trend_p_values(
    correlations: FloatArray,
    sample_size: FloatArray,
    skewness_product: FloatArray,
    kurtosis_product: FloatArray,
) -> FloatArray:
    """Approximate the two-sided permutation p-values of the sample ``correlations``.

    The null distribution is a standardized gamma (Pearson's type III). A sum of n = ``sample_size``
    products has the skewness γ₁γ₂ / √n and about the excess kurtosis κ₁κ₂ / n, where γ₁γ₂ is the
    two columns' ``skewness_product`` and κ₁κ₂ is the ``kurtosis_product`` of their excess kurtoses.
    The gamma has the heavier of the two tails that these imply, which keeps the test valid for rare
    values and for many zeros.

    No p-value is below that of the normal distribution. A very skewed gamma has almost no mass
    above its mean, so it alone would make two rare values significant that never occur together.
    """
    z_scores = compute_trend_z_scores(correlations, sample_size)
    kurtosis_implied_skewness = np.sqrt(
        np.maximum(kurtosis_product, 0) / _GAMMA_KURTOSIS_PER_SQUARED_SKEWNESS
    )
    skewness = np.maximum(
        np.sign(correlations) * skewness_product, kurtosis_implied_skewness
    ) / np.sqrt(sample_size)
    gamma_shape = _GAMMA_SHAPE_TIMES_SQUARED_SKEWNESS / np.maximum(skewness, _MIN_SKEWNESS) ** 2
    gamma_tail = gammaincc(gamma_shape, gamma_shape + z_scores * np.sqrt(gamma_shape))
    return np.asarray(2 * np.maximum(gamma_tail, ndtr(-z_scores)))
