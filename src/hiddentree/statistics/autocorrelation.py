"""Autocorrelations and innovations of the columns of a float array, with NaN for missing values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.fft import irfft, next_fast_len, rfft

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.pair_products import sum_pair_products

MIN_ROW_COUNT = 30  # Below it, the standard error of an autocorrelation exceeds 0.18.
# A column above this z-score counts as autocorrelated. An unnecessary test costs little power.
MIN_Z_SCORE = 1
# At longer lags than a quarter of the rows, estimates are too noisy (Box and Jenkins 1970).
_MAX_LAG_DIVISOR = 4
AUTOREGRESSION_ORDER = 3  # Bartlett's factor covers what autocorrelation the residuals keep.
_MIN_COLUMN_MAJOR_ASPECT_RATIO = 32  # Rows per column. Empirical: NumPy is slow along short rows.
# These avoid division by zero for a constant column.
_VARIANCE_FLOOR = 1e-300
_STANDARD_DEVIATION_FLOOR = 1e-9


def compute_autocorrelation_z_scores(values: FloatArray, is_binary: bool = False) -> FloatArray:
    """Return the z-score of the autocorrelation at lag 1 of each column of ``values``.

    It is approximately standard normal if the rows are independent. ``values`` must have at least
    `MIN_ROW_COUNT` rows. ``is_binary`` says that no column has NaN or a third value, and only saves
    time.
    """
    if len(values) > _MIN_COLUMN_MAJOR_ASPECT_RATIO * values.shape[1]:
        values = np.asfortranarray(values)
    if is_binary:
        scaled_values = (values != values[0]).astype(np.float64)
        scaled_values -= scaled_values.sum(axis=0) / len(values)
    else:
        scaled_values = _winsorize_and_scale(values)
    products = scaled_values[1:] * scaled_values[:-1]
    # The first variance holds for rare values that are adjacent, and the second for few values.
    variance = np.maximum(
        np.einsum("ij,ij->j", products, products),
        np.einsum("ij,ij->j", scaled_values, scaled_values) ** 2 / len(scaled_values),
    )
    return np.asarray(products.sum(axis=0) / np.sqrt(variance + _VARIANCE_FLOOR))


def _winsorize_and_scale(values: FloatArray) -> FloatArray:
    """Return the centered ``values``, winsorized at the range of a subsample, and divided by it.

    Ranking would be slower. The division keeps fourth powers from overflowing.
    """
    subsample = values[:: len(values) // MIN_ROW_COUNT]
    minima, maxima = np.fmin.reduce(subsample), np.fmax.reduce(subsample)
    constant_mask = ~(minima < maxima)
    if constant_mask.any():
        minima[constant_mask] = np.fmin.reduce(values[:, constant_mask])
        maxima[constant_mask] = np.fmax.reduce(values[:, constant_mask])
    scaled_values = center_columns(np.minimum(np.maximum(values, minima), maxima))
    scaled_values /= np.where(minima < maxima, maxima - minima, np.inf)
    return scaled_values


def compute_autocorrelations(values: FloatArray) -> FloatArray:
    """Return the autocorrelations of ``values``, of shape (lags, columns).

    The lags run from 1 to below a quarter of the row count.
    """
    max_lag = len(values) // _MAX_LAG_DIVISOR
    fft_length = next_fast_len(len(values) + max_lag, real=True)  # Then no lag wraps around.
    spectrum = rfft(center_columns(values).T, fft_length)
    covariances = irfft(spectrum.real**2 + spectrum.imag**2, fft_length).T
    return np.asarray(covariances[1:max_lag] / (covariances[0] + _VARIANCE_FLOOR))


def compute_bartlett_terms(autocorrelations: FloatArray, edges: IndexArray) -> FloatArray:
    """Return 2 Σ_k ρ_u(k) ρ_v(k) for each of ``edges``, at least 0: Bartlett's factor less 1.

    ``autocorrelations`` has the shape (columns, lags).
    """
    return 2 * sum_pair_products(autocorrelations, autocorrelations, edges).clip(0)


def compute_innovations(scores: FloatArray) -> FloatArray:
    """Return the residuals of an autoregression of the column ``scores``.

    Missing values, and the first `AUTOREGRESSION_ORDER` rows, get NaN.
    """
    observed_mask = ~np.isnan(scores)
    # A missing regressor is replaced by the previous observed score, or else by 0.
    filled_scores = np.append(0, scores[observed_mask])[observed_mask.cumsum()]
    lagged_scores = sliding_window_view(filled_scores, len(scores) - AUTOREGRESSION_ORDER)[:-1]
    # A row whose response is missing has only zeros as regressors.
    regressors = np.vstack([np.ones(lagged_scores.shape[1]), lagged_scores])
    regressors *= observed_mask[AUTOREGRESSION_ORDER:]
    covariances = regressors @ filled_scores[AUTOREGRESSION_ORDER:]
    coefficients = np.linalg.lstsq(regressors @ regressors.T, covariances)[0]
    return scores - np.append(np.full(AUTOREGRESSION_ORDER, np.nan), coefficients @ regressors)


def center_columns(values: FloatArray) -> FloatArray:
    """Return ``values`` minus each column's mean, with zero for missing values."""
    means = values.mean(axis=0)
    if not np.isnan(means).any():
        return np.asarray(values - means)
    observed_mask = values == values
    deviations = np.where(observed_mask, values, 0)
    deviations -= deviations.sum(axis=0) / np.maximum(observed_mask.sum(axis=0), 1)
    deviations[~observed_mask] = 0
    return deviations


def replace_nan_with_zero(values: FloatArray) -> FloatArray:
    """Return ``values`` with 0 for NaN. With no NaN, the array itself is returned, not a copy."""
    missing_mask = np.isnan(values)
    return np.where(missing_mask, 0, values) if missing_mask.any() else values


def standardize_columns(values: FloatArray) -> FloatArray:
    """Return ``values`` with missing values mean-imputed, and each column standardized.

    Missing values and constant columns become 0.
    """
    centered_values = center_columns(values)
    return np.asarray(centered_values / (centered_values.std(axis=0) + _STANDARD_DEVIATION_FLOOR))


def get_change_mask(values: FloatArray) -> BoolArray:
    """Return whether each of ``values`` differs from the value in the previous row.

    The shape is (rows - 1, columns). Two missing values count as equal.
    """
    observed_mask = values == values
    return np.asarray((values[1:] != values[:-1]) & (observed_mask[1:] | observed_mask[:-1]))
