"""Goodness-of-fit residuals of a mixed table: of latent correlations, trends and binned tables."""

from collections.abc import Callable

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, reduce_paths
from hiddentree.models.mixed import MixedModel
from hiddentree.statistics.base import ResidualMatrices, to_gaussian_correlation
from hiddentree.statistics.categorical import (
    CategoricalStatistics,
    DeconvolutionEffects,
    compute_deconvolution_effects,
    compute_table_residuals,
)
from hiddentree.statistics.gaussian import GaussianStatistics
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.residuals import compute_correlation_residuals

# A common scale of variance v gives uncorrelated squares the correlation m = 2v. To second order
# (Cornish-Fisher), it moves 3v²/2 of a normal score's variance to its cubic Hermite term.
_CUBIC_VARIANCE_RATIO = 3 / 8  # Of that variance to m².
# A trend's variance is inflated by this fraction of its columns' summed excess kurtosis. Empirical:
# a higher weight rejects fewer true trees with rare categories, and has less power.
_KURTOSIS_VARIANCE_WEIGHT = 1 / 4
# These avoid division by zero.
_DIVISOR_FLOOR = 1e-9
_SCORE_VARIANCE_FLOOR = 1e-12


def compute_latent_residuals(
    pairs: MixedStatistics, edges: IndexArray, strengths: FloatArray, noise_rates: FloatArray
) -> ResidualMatrices:
    """Compare the latent correlations in ``pairs`` with the products of ``strengths`` along paths.

    Shared volatility multiplies the variance of a correlation by 1 + 2m, where m is the correlation
    that it would give the squares of uncorrelated scores. It also attenuates each correlation a
    little, so that they multiply along paths only after a correction.
    """
    ordered_indices, ordered_pairs = pairs.select_ordered_columns()
    row_counts = np.zeros((pairs.column_count, pairs.column_count), np.int32)
    row_counts[np.ix_(ordered_indices, ordered_indices)] = ordered_pairs.n
    observed_correlations = pairs.correlation
    volatile_block = np.ix_(pairs.volatility.column_indices, pairs.volatility.column_indices)
    residual_variance = np.maximum(1 - pairs.score_correlation[volatile_block] ** 2, _DIVISOR_FLOOR)
    volatility_correlation = np.minimum(pairs.volatility.excess_correlation / residual_variance, 1)
    correction = np.zeros(observed_correlations.shape)
    if edges.max(initial=0) < pairs.column_count:  # Hidden nodes absorb any attenuation.
        correction[volatile_block] = (
            _CUBIC_VARIANCE_RATIO * volatility_correlation**2 * residual_variance
        )
        correction *= pairs.latent_correlation * pairs.signed_pair_mask
        strengths = (strengths + correction[*edges.T]).clip(-1, 1)
    # As |ρ| nears 1, a discrete pair's variance falls more slowly than the normal (1 - ρ²)² / n.
    exponent = 2 if pairs.is_noise_estimable else 1
    residuals = compute_correlation_residuals(
        GaussianStatistics(row_counts, observed_correlations + correction),
        edges,
        strengths,
        noise_rates,
        lambda correlation, *_: (1 - correlation**2) ** exponent,
    )
    residuals.statistic[volatile_block] /= 1 + 2 * volatility_correlation
    residuals.residual_variance[volatile_block] *= 1 + 2 * volatility_correlation
    implied_correlations = (residuals.implied_dependence - correction).clip(-1, 1)
    return residuals._replace(
        observed_dependence=observed_correlations, implied_dependence=implied_correlations
    )


def compute_state_residuals(
    pairs: MixedStatistics,
    model: MixedModel,
    state_bins: list[IndexArray],
    latent_residuals: ResidualMatrices,
    observed_trends: FloatArray,
    count_tables: Callable[[IndexArray], CategoricalStatistics],
) -> ResidualMatrices:
    """Return the goodness-of-fit residuals of the binned columns under ``model``.

    A signed pair is compared by its trend, and any other pair by its contingency table.

    A tree may hold among the observed columns, or among the normal variables that underlie them. So
    a signed pair gets the smaller of its trend's statistic and that in ``latent_residuals``. The
    pairs that are edges are not tested.

    Parameters
    ----------
    state_bins
        For each column, the bin of each of its states in ``model``.
    observed_trends
        The correlations of the bins' scores, of shape (p, p).
    count_tables
        Returns the contingency tables of the bins of the columns at some indices.
    """
    column_count = pairs.column_count
    implied_trends = _compute_implied_trends(model, pairs.marginal_moments.bin_scores, state_bins)
    trend_errors = implied_trends - observed_trends
    trend_variance = _compute_trend_variance(pairs, observed_trends, implied_trends)
    # Correlations do not multiply along a path that has an unsigned edge.
    unsigned_indicators = np.where(pairs.get_signed_edge_mask(model.edges), 0.0, 1.0)
    unsigned_counts = reduce_paths(len(model.marginals), model.edges, unsigned_indicators, np.add)
    latent_statistic = np.where(
        unsigned_counts[:column_count, :column_count] > 0, np.inf, latent_residuals.statistic
    )
    statistic = np.minimum(latent_statistic, pairs.n * trend_errors**2 / trend_variance)
    attenuation = np.maximum(pairs.discretization_attenuation, _DIVISOR_FLOOR)
    trend_implied_correlations = (pairs.correlation + trend_errors / attenuation).clip(-1, 1)
    implied_correlations = np.where(
        statistic < latent_statistic,
        trend_implied_correlations,
        latent_residuals.implied_dependence,
    )
    # The smaller of two statistics detects only a residual that both detect.
    reliability = pairs.marginal_moments.reliability_index**2
    trend_information = np.maximum(pairs.n, 1) * np.outer(reliability, reliability)
    residual_variance = np.maximum(
        latent_residuals.residual_variance * attenuation**2,
        np.maximum(trend_variance, 1) / (trend_information + _DIVISOR_FLOOR),
    )
    degrees_of_freedom = np.ones(implied_correlations.shape)
    column_indices = pairs.unsigned_pair_column_indices
    if len(column_indices):
        table_residuals = _compare_tables(pairs, model, state_bins, count_tables(column_indices))
        unsigned_mask = ~pairs.signed_pair_mask[np.ix_(column_indices, column_indices)]
        unsigned_pairs = column_indices[np.argwhere(unsigned_mask)]
        u, v = unsigned_pairs.T
        statistic[u, v] = table_residuals.statistic[unsigned_mask]
        degrees_of_freedom[u, v] = table_residuals.degrees_of_freedom[unsigned_mask]
        residual_variance[u, v] = table_residuals.residual_variance[unsigned_mask]
        # A difference in information is reported on the correlation scale, as strengths are.
        table_errors = to_gaussian_correlation(np.maximum(table_residuals.implied_dependence, 0))
        table_errors -= to_gaussian_correlation(table_residuals.observed_dependence)
        magnitudes = (abs(pairs.correlation[u, v]) + table_errors[unsigned_mask]).clip(0, 1)
        implied_correlations[u, v] = magnitudes * pairs.get_trend_signs(
            unsigned_pairs, implied_trends[u, v]
        )
    u, v = model.edges[model.edges.max(axis=1, initial=0) < column_count].T
    statistic[u, v] = statistic[v, u] = 0
    return ResidualMatrices(
        pairs.correlation, implied_correlations, statistic, degrees_of_freedom, residual_variance
    )


def _compute_trend_variance(
    pairs: MixedStatistics, observed_trends: FloatArray, implied_trends: FloatArray
) -> FloatArray:
    """Return n times the variance of each trend, allowing for kurtosis and shared volatility."""
    kurtosis = pairs.marginal_moments.excess_kurtosis
    kurtosis_inflation = 1 + np.maximum(kurtosis[:, None] + kurtosis, 0) * _KURTOSIS_VARIANCE_WEIGHT
    variance = 1 - np.minimum(abs(observed_trends), abs(implied_trends)) ** 2
    variance = variance * kurtosis_inflation + _DIVISOR_FLOOR
    volatile_block = np.ix_(pairs.volatility.column_indices, pairs.volatility.column_indices)
    variance[volatile_block] *= 1 + 2 * pairs.volatility.excess_correlation
    return np.asarray(variance)


def _compute_implied_trends(
    model: MixedModel, bin_scores: list[FloatArray], state_bins: list[IndexArray]
) -> FloatArray:
    """Return the (p, p) correlations of the columns' ``bin_scores`` that ``model`` implies.

    ``state_bins`` has the bin of each state of each column.
    """
    features = {j: bin_scores[j][bins, None] for j, bins in enumerate(state_bins)}
    products, means = model.discrete_model.compute_feature_moments(features)
    covariance = products - np.outer(means, means)
    standard_deviations = np.sqrt(np.maximum(covariance.diagonal(), _SCORE_VARIANCE_FLOOR))
    return np.asarray(covariance / np.outer(standard_deviations, standard_deviations))


def _compare_tables(
    pairs: MixedStatistics,
    model: MixedModel,
    state_bins: list[IndexArray],
    tables: CategoricalStatistics,
) -> ResidualMatrices:
    """Return the residuals of the binned contingency ``tables`` under ``model``.

    ``tables`` covers ``pairs.unsigned_pair_column_indices``, and ``state_bins`` has the bin of each
    state of each column.
    """
    column_indices = pairs.unsigned_pair_column_indices
    moments = pairs.marginal_moments
    indicators = {
        j: np.eye(len(moments.bin_scores[j]))[state_bins[j]] for j in column_indices.tolist()
    }
    joint_probabilities, _ = model.discrete_model.compute_feature_moments(indicators)
    effects = compute_deconvolution_effects(moments.channel_joints, model.edges, pairs.column_count)
    return compute_table_residuals(
        tables,
        np.maximum(joint_probabilities, 0),
        DeconvolutionEffects(
            *(factors[np.ix_(column_indices, column_indices)] for factors in effects)
        ),
    )
