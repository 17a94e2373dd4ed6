"""The latent correlations of a table's ordered pairs, and of its nominal-ordered pairs."""

import numpy as np

from hiddentree.graph import FloatArray, NumericArray
from hiddentree.statistics.mixed.contingency_tables import ContingencyTableSummaries
from hiddentree.statistics.mixed.marginal_moments import MarginalMoments
from hiddentree.statistics.mixed.polychoric import solve_latent_correlations

CORRELATION_DECIMAL_COUNT = 9  # Rounding to the solver's tolerance makes equal correlations tie.
_MIN_DUPLICATE_CORRELATION = 1 - 1e-9  # Above it, two columns have the same ranks.


def estimate_latent_correlations(
    score_correlation: FloatArray, row_counts: NumericArray, moments: MarginalMoments
) -> FloatArray:
    """Return the (p, p) correlations of the normal variables that underlie ``score_correlation``.

    They are zero for a pair with a nominal column. A continuity correction of half a row keeps an
    empty corner of a contingency table from giving ±1, which only duplicate columns get.
    """
    max_steps = moments.max_score_step
    continuity_correction = np.outer(max_steps, max_steps) / (2 * np.maximum(row_counts, 1))
    magnitudes = np.maximum(abs(score_correlation) - continuity_correction, 0)
    lower_triangle = solve_latent_correlations(
        np.tril(np.sign(score_correlation) * magnitudes, -1),
        moments.hermite_coefficients,
        moments.hermite_coefficients,
    )
    duplicate_mask = abs(score_correlation) > _MIN_DUPLICATE_CORRELATION
    lower_triangle = np.where(duplicate_mask, np.tril(score_correlation, -1), lower_triangle)
    lower_triangle = lower_triangle.round(CORRELATION_DECIMAL_COUNT)
    return np.asarray(lower_triangle + lower_triangle.T + np.eye(len(lower_triangle)))


def estimate_correlation_ratios(
    tables: ContingencyTableSummaries, row_counts: NumericArray, moments: MarginalMoments
) -> FloatArray:
    """Return each table's latent correlation ratio, or 0 unless exactly one column is nominal.

    It is the correlation ρ at which a normal variable would explain as much of the ordered column's
    variance as the nominal column does, by the adjusted R². That proportion is Σ a_k² ρ^(2k), for
    the Hermite coefficients a_k of the ordered column's bins. To correct for noise, ρ is divided by
    the nominal column's reliability index.
    """
    nominal_mask = moments.nominal_mask
    u, v = tables.edges.T
    n = np.maximum(row_counts[u, v], 1)
    residual_degrees = np.maximum(n - tables.group_count, 1)
    adjusted_r_squared = 1 - (1 - tables.explained_variance_ratio) * (n - 1) / residual_degrees
    explained_ratios = np.zeros(row_counts.shape)
    explained_ratios[u, v] = np.maximum(adjusted_r_squared, 0)
    explained_ratios[~nominal_mask] = explained_ratios[:, nominal_mask] = 0
    squared_coefficients = moments.binned_hermite_coefficients**2
    squared_ratios = solve_latent_correlations(
        explained_ratios, np.ones_like(squared_coefficients), squared_coefficients
    )
    attenuation = np.where(nominal_mask, moments.reliability_index, 1)
    return np.asarray(squared_ratios[u, v] ** 0.5 / attenuation[u])
