"""The covariance of columns in their own units, from the covariance of their features."""

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.models.graph.channels import (
    ColumnChannel,
    ContinuousChannel,
    ContrastChannel,
    LatentChannel,
)
from hiddentree.models.graph.distribution import FeatureDistribution
from hiddentree.models.quadrature import MAX_NORMAL_SCORE

_GRID_STEP = 1 / 64  # An empirical choice: it resolves the highest Hermite polynomial.
_GRID = np.arange(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE + _GRID_STEP / 2, _GRID_STEP)
# Mehler's series converges most slowly for binary columns. With this many terms, that of two
# balanced ones with the latent correlation 0.95 is within 0.001 of its limit.
_HERMITE_TERM_COUNT = 64
_SERIES_TOLERANCE = 1e-12


def compute_value_covariance(distribution: FeatureDistribution, nodes: list[int]) -> FloatArray:
    """Return the covariance of the observed values of ``nodes``, of which none is nominal.

    Two functions of normal features have the covariance Σ a_k b_k ρ^k, in their Hermite
    coefficients (Mehler's formula). An observed discrete column is linear in its features, so it
    has only the first term.
    """
    normal_features = distribution.normal_features
    weights = np.exp(-(_GRID**2) / 2)
    weights /= weights.sum()
    weighted_polynomials = _evaluate_hermite_polynomials(_GRID) * weights
    linear_coefficients = np.zeros((len(nodes), len(normal_features.covariance)))
    hermite_coefficients = np.zeros((len(nodes), _HERMITE_TERM_COUNT))
    variances = np.empty(len(nodes))
    starts = [distribution.feature_slices[node].start for node in nodes]
    scales = np.sqrt(1 + normal_features.error_covariance.diagonal()[starts])
    for index, node in enumerate(nodes):
        channel = distribution.channels[node]
        if isinstance(channel, ContinuousChannel):
            values, probabilities = channel.marginal.compute_values(_GRID), weights
        else:
            assert isinstance(channel, ContrastChannel | LatentChannel)
            values, probabilities = channel.marginal.state_values, channel.observed_probabilities
        deviations = values - probabilities @ values
        variances[index] = probabilities @ deviations**2
        if isinstance(channel, ContrastChannel):
            clean_deviations = channel.clean_probabilities * (channel.confusion_matrix @ deviations)
            feature_slice = distribution.feature_slices[node]
            linear_coefficients[index, feature_slice] = channel.contrasts @ clean_deviations
        else:
            hermite_coefficients[index] = weighted_polynomials @ _to_grid_values(
                channel, deviations
            )
            linear_coefficients[index, starts[index]] = (
                hermite_coefficients[index, 0] / scales[index]
            )
    covariance = linear_coefficients @ normal_features.covariance @ linear_coefficients.T
    correlation = normal_features.covariance[np.ix_(starts, starts)] / np.outer(scales, scales)
    np.fill_diagonal(correlation, 0)
    power = correlation.copy()
    for coefficients in hermite_coefficients.T[1:]:
        power *= correlation
        if abs(power).max(initial=0) < _SERIES_TOLERANCE:
            break
        covariance += np.outer(coefficients, coefficients) * power
    np.fill_diagonal(covariance, variances)
    return np.asarray((covariance + covariance.T) / 2)


def _to_grid_values(channel: ColumnChannel, values: FloatArray) -> FloatArray:
    """Return the mean observed value around each point of `_GRID`.

    ``values`` are by category for a latent column, and are otherwise already on the grid.
    """
    if not isinstance(channel, LatentChannel):
        return values
    clean_values = channel.confusion_matrix @ values
    # The fraction of each grid cell that is above each threshold.
    fractions = ((_GRID[:, None] - channel.thresholds[1:-1]) / _GRID_STEP + 0.5).clip(0, 1)
    return np.asarray(clean_values[0] + fractions @ np.diff(clean_values))


def _evaluate_hermite_polynomials(points: FloatArray) -> FloatArray:
    """Return the orthonormal Hermite polynomials of degree 1, 2, ... at ``points``, by row."""
    polynomials = np.polynomial.hermite_e.hermevander(points, _HERMITE_TERM_COUNT).T[1:]
    norms = np.cumprod(np.sqrt(np.arange(1, _HERMITE_TERM_COUNT + 1)))
    return np.asarray(polynomials / norms[:, None])
