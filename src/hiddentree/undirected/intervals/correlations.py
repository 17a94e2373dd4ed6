"""The intervals of signed strengths: Pearson's, phi, and the latent correlation of ordered columns.

In each function, ``critical_values`` is as in `compute_bound_offsets`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.models.marginals import compute_normal_thresholds
from hiddentree.statistics.mixed.polychoric import (
    BRACKET_TOLERANCE,
    HERMITE_TERM_COUNT,
    MAX_ABS_THRESHOLD,
    compute_hermite_terms,
    solve_latent_correlations,
)
from hiddentree.undirected.intervals.sampling_error import (
    MIN_DIVISOR,
    PairTable,
    SampledRows,
    SamplingError,
    bound_correlation,
)

_BATCH_VALUE_COUNT = 1 << 15  # Edges times rows, so that the influence stays in the cache.
_NEGLIGIBLE_POWER = 1e-14  # Mehler's series ends at this power of the latent correlation.


def standardize_values(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the z-scores of ``values`` under ``weights``, or 0 if NaN, unweighted or constant.

    The last axis of both arrays is that of the rows.
    """
    observed_mask = (weights > 0) & ~np.isnan(values)
    if observed_mask.all():
        deviations = values - values[..., :1]  # A constant becomes exactly 0.
    else:
        weights = weights * observed_mask
        maxima = values.max(axis=-1, keepdims=True, where=observed_mask, initial=-np.inf)
        deviations = np.where(observed_mask, values - maxima, 0)
    total_weights = weights.sum(axis=-1, keepdims=True)
    proportions = weights / np.where(total_weights > 0, total_weights, 1)
    deviations -= np.vecdot(proportions, deviations)[..., None]
    scales = np.sqrt(np.vecdot(proportions, deviations**2))[..., None]
    deviations *= 1 / np.where(scales > 0, scales, 1)
    deviations[~observed_mask] = 0
    return deviations


def bound_pearson_correlations(
    correlations: FloatArray,
    values: FloatArray,
    edges: IndexArray,
    rows: SampledRows,
    table_inflation: FloatArray,
    critical_values: FloatArray,
) -> FloatArray:
    """Return the intervals of the ``correlations`` of ``edges`` among ``values`` (columns, rows).

    ``table_inflation`` is as in `SampledRows.estimate_error`.
    """
    observed_mask = np.ones(values.shape[1], bool)
    is_complete = not np.isnan(values).any()
    if is_complete:
        values = standardize_values(values, rows.weights)
    standard_errors, degrees_of_freedom = np.empty((2, len(edges)))
    batch_size = max(1, _BATCH_VALUE_COUNT // values.shape[1])
    for start in range(0, len(edges), batch_size):
        batch = slice(start, start + batch_size)
        pair_values = values[edges[batch].T]
        if not is_complete:  # Each pair is standardized in its own rows.
            observed_mask = ~np.isnan(pair_values).any(axis=0)
            pair_values = standardize_values(pair_values, rows.weights * observed_mask)
        standard_errors[batch], degrees_of_freedom[batch], _ = _estimate_pearson_error(
            pair_values, observed_mask, rows, table_inflation[batch]
        )
    error = SamplingError(standard_errors, degrees_of_freedom)
    return bound_correlation(correlations, error, critical_values)


def _estimate_pearson_error(
    z_scores: FloatArray, observed_mask: BoolArray, rows: SampledRows, table_inflation: FloatArray
) -> SamplingError:
    """Return the error of the correlation of each pair of ``z_scores`` (2, pairs, rows).

    The influence function is xy - r (x² + y²) / 2, whose variance has the fourth moments. As in the
    jackknife, it is divided by 1 minus the row's leverage, since an extreme row shrinks its own
    residual. A pair with a constant column has no degrees of freedom.
    """
    proportions = rows.compute_proportions(observed_mask)
    x, y = z_scores
    influence = x * y
    square_sums = np.einsum("kij,kij->ij", z_scores, z_scores)
    influence -= np.vecdot(proportions, influence)[:, None] / 2 * square_sums
    min_leverage = proportions / rows.frequencies
    divisors = square_sums * (-min_leverage / 2)
    divisors += 1 - min_leverage
    influence /= divisors.clip(MIN_DIVISOR, 1, out=divisors)
    error = rows.estimate_error(
        influence, observed_mask, has_heavy_tails=True, table_inflation=table_inflation
    )
    varying_column_counts = np.vecdot(proportions, square_sums).round()  # Each has a variance of 1.
    return error._replace(
        degrees_of_freedom=np.where(varying_column_counts == 2, error.degrees_of_freedom, 0)
    )


def bound_phi_coefficients(
    strengths: FloatArray, table: PairTable, error_rates: FloatArray, critical_values: FloatArray
) -> FloatArray:
    """Return the intervals (..., 2) of the clean correlations ``strengths`` of a 2 x 2 ``table``.

    ``error_rates`` (..., 2 columns, 2) has each column's false positive and false negative rates.
    The influence function is that of Pearson's correlation, with x² and y² replaced by each row's
    relative effect on the variance of the clean column.
    """
    probabilities = table.probabilities
    row_count = np.maximum(table.row_count, 1)
    prevalence = np.stack([probabilities[..., 1, :], probabilities[..., 1]], -2).sum(axis=-1)
    deviation = np.sqrt(np.maximum(prevalence * (1 - prevalence), MIN_DIVISOR))
    attenuation = 1 - error_rates.sum(axis=-1)
    min_prevalence = 1 / (row_count[..., None] + 2) * (attenuation < 1) + MIN_DIVISOR
    clean_prevalence = (prevalence - error_rates[..., 0]) / attenuation
    clean_prevalence = clean_prevalence.clip(min_prevalence, 1 - min_prevalence)
    clean_variance = clean_prevalence * (1 - clean_prevalence)
    correction = (deviation / attenuation / np.sqrt(clean_variance)).prod(axis=-1)
    correlation = strengths / correction

    centered_values = np.array([0, 1]) - prevalence[..., None]
    scores = centered_values / deviation[..., None]
    variance_slopes = (1 - 2 * clean_prevalence) / clean_variance / attenuation
    variance_effects = centered_values * (variance_slopes * correlation[..., None] / 2)[..., None]
    influence = (
        scores[..., 0, :, None] * scores[..., 1, None, :]
        - variance_effects[..., 0, :, None]
        - variance_effects[..., 1, None, :]
    )
    resolution = 1 / (row_count * deviation.prod(axis=-1))
    bounds = bound_correlation(
        correlation, table.estimate_error(influence), critical_values, resolution
    )
    bounds = np.sort(bounds * correction[..., None]).clip(-1, 1)
    is_constant = (prevalence * (1 - prevalence) < MIN_DIVISOR).any(axis=-1)
    return np.where(is_constant[..., None], [-1.0, 1.0], bounds)


class OrderedColumn(NamedTuple):
    """An ordered column, as a step function of its underlying normal variable.

    Attributes
    ----------
    scores
        The standardized normal score of each code.
    probabilities
        The marginal probability of each code.
    hermite_coefficients
        Those of ``scores``, attenuated by any noise.
    max_score_step
        The largest difference between the scores of adjacent codes.
    has_noise
        Whether the codes are observed through a noisy channel.
    is_continuous
        Whether the codes are quantile bins, whose extreme scores give the influence heavy tails.
    """

    scores: FloatArray
    probabilities: FloatArray
    hermite_coefficients: FloatArray
    max_score_step: float
    has_noise: bool
    is_continuous: bool


def bound_latent_correlations(
    pairs: Iterable[tuple[PairTable, OrderedColumn, OrderedColumn]], critical_values: FloatArray
) -> FloatArray:
    """Return the interval of the latent correlation of each of ``pairs``: a table and its columns.

    The interval of the correlation of their scores is mapped through Mehler's formula, as the
    estimate is.
    """
    column_pairs, estimates = [], []
    for table, first, second in pairs:
        column_pairs.append((first, second))
        estimates.append(_estimate_score_correlation(table, first, second))
    correlations, standard_errors, degrees_of_freedom, resolutions = np.reshape(
        estimates, (-1, 4)
    ).T
    error = SamplingError(standard_errors, degrees_of_freedom)
    bounds = bound_correlation(correlations, error, critical_values, resolutions)
    latent_bounds = np.empty_like(bounds)
    for index, (first, second) in enumerate(column_pairs):
        latent_bounds[index] = _to_latent_scale(bounds[index], first, second)
    latent_bounds += [-BRACKET_TOLERANCE, BRACKET_TOLERANCE]  # So that a bound can reach ±1.
    return np.where(abs(bounds) == 1, bounds, latent_bounds.clip(-1, 1))


def _to_latent_scale(
    correlations: FloatArray, first: OrderedColumn, second: OrderedColumn
) -> FloatArray:
    """Return the latent correlation that gives each of the ``correlations`` of two columns."""
    return solve_latent_correlations(
        correlations[None],
        first.hermite_coefficients[None],
        second.hermite_coefficients[None].repeat(len(correlations), axis=0),
    ).ravel()


def _estimate_score_correlation(
    table: PairTable, first: OrderedColumn, second: OrderedColumn
) -> tuple[float, float, float, float]:
    """Return the scores' correlation, its standard error, degrees of freedom and resolution.

    The variance includes the error of the thresholds and of the scores. If a column is constant in
    ``table``, there are no degrees of freedom. The resolution is as in `bound_correlation`.
    """
    probabilities = table.probabilities
    first_marginal, second_marginal = probabilities.sum(axis=1), probabilities.sum(axis=0)
    x = _standardize_scores(first.scores, first_marginal)
    y = _standardize_scores(second.scores, second_marginal)
    if x is None or y is None:
        return 0, 0, 0, 0
    correlation = float(x @ probabilities @ y)
    if first.has_noise or second.has_noise:  # The noise dominates the error of the thresholds.
        x_effect, y_effect = correlation * x**2 / 2, correlation * y**2 / 2
    else:
        powers = _to_latent_scale(np.array([correlation]), first, second)
        powers = powers.repeat(len(first.hermite_coefficients)).cumprod()
        terms = slice(1 + np.count_nonzero(abs(powers) > _NEGLIGIBLE_POWER))
        x_effect = _compute_marginal_effect(
            first,
            (second.hermite_coefficients * powers)[terms],
            first_marginal,
            probabilities @ second.scores,
        )
        y_effect = _compute_marginal_effect(
            second,
            (first.hermite_coefficients * powers)[terms],
            second_marginal,
            first.scores @ probabilities,
        )
    # One matrix product gives the outer product of the scores, less both effects.
    row_factors = np.array([first.scores, -x_effect, np.ones(len(x))])
    column_factors = np.array([second.scores, np.ones(len(y)), -y_effect])
    error = table.estimate_error(
        row_factors.T @ column_factors, first.is_continuous or second.is_continuous
    )
    resolution = first.max_score_step * second.max_score_step / max(float(table.row_count), 1)
    return correlation, float(error.standard_error), float(error.degrees_of_freedom), resolution


def _standardize_scores(scores: FloatArray, probabilities: FloatArray) -> FloatArray | None:
    """Return the z-scores of ``scores`` under ``probabilities``, or None if they are constant."""
    deviations = scores - scores[probabilities.argmax()]  # A constant becomes exactly 0.
    deviations -= probabilities @ deviations
    variance = probabilities @ deviations**2
    return deviations / variance**0.5 if variance > 0 else None


@memoize_by_contents
def _expand_thresholds(probabilities: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the thresholds t between codes with ``probabilities``, φ(t), and the Hermite terms.

    Row k of the terms has φ(t) h_k(t) / √(k + 1), which is the integral of φ h_(k + 1) above t.
    """
    thresholds = compute_normal_thresholds(probabilities)[1:-1]
    thresholds = thresholds.clip(-MAX_ABS_THRESHOLD, MAX_ABS_THRESHOLD)
    densities = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    terms = compute_hermite_terms(thresholds, np.ones(len(thresholds)), HERMITE_TERM_COUNT)
    return thresholds, densities, terms


def _compute_marginal_effect(
    column: OrderedColumn,
    regression_coefficients: FloatArray,
    code_probabilities: FloatArray,
    other_score_sums: FloatArray,
) -> FloatArray:
    """Return, by code of ``column``, the part of a product of scores that its marginal absorbs.

    Let f be the scores of ``column``, and g those of the other column. In their table, the codes of
    ``column`` have ``code_probabilities``, and ``other_score_sums`` are those times the means of g.

    Under the Gaussian copula, m(z) = E[g | z] has the Hermite coefficients
    ``regression_coefficients``. A row above the threshold t lowers it, which raises the covariance
    that the copula implies by m(t) times the step of f at t. It also changes the scores on both
    sides of t, which matters as far as the observed means of g differ from the copula's. For
    normal columns, the sum of these effects is ρ z² / 2.
    """
    thresholds, densities, terms = _expand_thresholds(column.probabilities)
    terms = terms[: len(regression_coefficients)]
    orders = np.arange(2, len(terms) + 1)
    threshold_means = (regression_coefficients[:-1] * np.sqrt(orders)) @ terms[1:] / densities
    tail_integrals = np.concatenate([[0], regression_coefficients @ terms, [0]])
    implied_means = (tail_integrals[:-1] - tail_integrals[1:]) / column.probabilities
    residuals = other_score_sums - code_probabilities * implied_means
    residuals /= np.maximum(code_probabilities, MIN_DIVISOR)
    bin_means = column.scores * column.hermite_coefficients[0]  # Before standardization.
    score_effects = (
        (thresholds - bin_means[:-1]) * residuals[:-1]
        + (bin_means[1:] - thresholds) * residuals[1:]
    ) / column.hermite_coefficients[0]
    score_steps = column.scores[1:] - column.scores[:-1]
    return np.concatenate([[0], score_steps * threshold_means + score_effects]).cumsum()
