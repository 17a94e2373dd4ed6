"""Joint probability tables of two discretized columns with given marginal distributions."""

import numpy as np
lazy from scipy.special import ndtr, ndtri

from hiddentree.graph import FloatArray
from hiddentree.models.marginals import compute_normal_thresholds

MAX_CORRELATION = 0.9995  # It keeps a conditional standard deviation above about 1/32.
# The weight of the independence copula in every table, so that no observation has probability 0.
INDEPENDENCE_WEIGHT = 1e-4

# The midpoint rule over the row variable has about this many points in all, and at least so many
# per bin. Both are empirical choices, of accuracy against time.
_QUADRATURE_POINT_COUNT = 192
_MIN_POINTS_PER_BIN = 6
_MIN_TAIL_PROBABILITY = 1e-15  # It keeps normal quantiles finite.
_MIN_DIVISOR = 1e-300
_BANDWIDTH_EXPONENT = -0.2  # Silverman's rule: the optimal bandwidth is proportional to n^(-1/5).
# Iterative proportional fitting stops once no row factor changes by this relative amount.
_IPF_TOLERANCE = 1e-3
_MAX_IPF_ITERATION_COUNT = 200


def compute_reliability_index(noise_rate: float) -> float:
    """Return the correlation of a normal score with its noisy observation.

    ``noise_rate`` is the ratio of the noise variance to the signal variance.
    """
    return float((1 + noise_rate) ** -0.5)


def compute_gaussian_copula_table(
    row_marginal: FloatArray, column_marginal: FloatArray, correlation: float
) -> FloatArray:
    """Return the joint bin probabilities of a bivariate normal with the given ``correlation``.

    The two variables' bins have the probabilities ``row_marginal`` and ``column_marginal``.
    ``correlation`` is clipped to ±`MAX_CORRELATION`, and the table is passed through
    `regularize_joint_table`. For a split at the medians, the first entry is 1/4 +
    arcsin(correlation) / (2 pi):

    >>> marginal = np.array([0.5, 0.5])
    >>> float(compute_gaussian_copula_table(marginal, marginal, 0.5)[0, 0].round(3))
    0.333
    """
    correlation = np.clip(correlation, -MAX_CORRELATION, MAX_CORRELATION)
    point_count = max(_MIN_POINTS_PER_BIN, _QUADRATURE_POINT_COUNT // len(row_marginal))
    offsets = row_marginal[:, None] * (np.arange(point_count) + 0.5) / point_count
    ranks = np.cumsum(row_marginal)[:, None] - offsets
    row_scores = ndtri(ranks.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))
    conditional_means = correlation * row_scores[..., None]
    conditional_std = np.sqrt(1 - correlation**2)
    thresholds = compute_normal_thresholds(column_marginal)
    conditional_cdf = ndtr((thresholds - conditional_means) / conditional_std).mean(axis=1)
    joint_table = row_marginal[:, None] * np.diff(conditional_cdf)
    return regularize_joint_table(joint_table, row_marginal, column_marginal)


def compute_smoothing_kernel(
    bin_probabilities: FloatArray, row_count: float, conditional_std: float = 0.5
) -> FloatArray:
    """Return the row-stochastic matrix that smooths counts over a continuous column's bins.

    The bins have ``bin_probabilities``. The matrix is a Gaussian kernel on the normal scores, with
    Silverman's bandwidth for a group of ``row_count`` rows in which the scores have the standard
    deviation ``conditional_std``. The default is about that of a column given a node on which it
    depends strongly.
    """
    bandwidth = conditional_std * max(row_count, 1) ** _BANDWIDTH_EXPONENT
    correlation = compute_reliability_index(bandwidth**2)
    joint_table = compute_gaussian_copula_table(bin_probabilities, bin_probabilities, correlation)
    return np.asarray(joint_table / bin_probabilities[:, None])


def regularize_joint_table(
    table: FloatArray, row_marginal: FloatArray, column_marginal: FloatArray
) -> FloatArray:
    """Return ``table`` made strictly positive, and rescaled to the given marginals.

    The product of the marginals is added with the weight `INDEPENDENCE_WEIGHT`.
    """
    normalized_table = np.maximum(table, 0) / max(table.sum(), _MIN_DIVISOR)
    mixture = normalized_table + INDEPENDENCE_WEIGHT * np.outer(row_marginal, column_marginal)
    return rescale_to_marginals(mixture, row_marginal, column_marginal)


def rescale_to_marginals(
    table: FloatArray, row_marginal: FloatArray, column_marginal: FloatArray
) -> FloatArray:
    """Rescale a positive ``table`` to the given marginals, by iterative proportional fitting.

    Iteration stops at `_IPF_TOLERANCE` or after `_MAX_IPF_ITERATION_COUNT` iterations, so
    ``row_marginal`` is matched exactly and ``column_marginal`` approximately.
    """
    row_factors = np.ones(len(row_marginal))
    for _ in range(_MAX_IPF_ITERATION_COUNT):
        column_factors = column_marginal / (row_factors @ table)
        previous_row_factors = row_factors
        row_factors = row_marginal / (table @ column_factors)
        if abs(row_factors / previous_row_factors - 1).max() < _IPF_TOLERANCE:
            break
    return np.asarray(table * column_factors * row_factors[:, None])
