"""The correlation of the normal variables that underlie two ordered columns.

A column's normal scores are a step function f of a standard normal z. Expand it in normalized
Hermite polynomials, f = Σ a_k h_k. By Mehler's formula, two such columns have the covariance
Σ a_k b_k ρ^k, which increases with ρ and is solved for it. For two binary columns ρ is the
tetrachoric correlation, and in general it is a moment estimate of the polychoric or polyserial one.
"""

import math

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above
from hiddentree.graph import FloatArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.models.marginals import compute_normal_thresholds

HERMITE_TERM_COUNT = 256  # The omitted terms carry a factor of ρ^257: under 0.6% for |ρ| ≤ 0.98.
MAX_ABS_THRESHOLD = 9  # The normal density is about 1e-18 there.
_MAX_ABS_INITIAL_CORRELATION = 0.95  # Newton's method starts where the series converges quickly.
_MAX_ITERATION_COUNT = 40  # Bisection alone reaches `BRACKET_TOLERANCE` in 25.
_POWER_TOLERANCE = 1e-10  # The series ends at a smaller power of ρ.
_STEP_TOLERANCE = 1e-9
BRACKET_TOLERANCE = 1e-7
_OUT_OF_BRACKET_STEP = 2.0  # It leaves [-1, 1], and so forces a bisection.


@memoize_by_contents
def compute_hermite_coefficients(probabilities: FloatArray, scores: FloatArray) -> FloatArray:
    """Return the Hermite coefficients a_1, a_2, ... of a step function of a normal variable.

    The function takes the values ``scores`` on consecutive bins with these ``probabilities``.
    """
    thresholds = compute_normal_thresholds(probabilities)[1:-1]
    thresholds = np.minimum(np.maximum(thresholds, -MAX_ABS_THRESHOLD), MAX_ABS_THRESHOLD)
    terms = compute_hermite_terms(thresholds, scores[1:] - scores[:-1], HERMITE_TERM_COUNT)
    return terms @ np.ones(len(thresholds))


@compile_kernel_above(steps=300)
def compute_hermite_terms(thresholds: FloatArray, steps: FloatArray, term_count: int) -> FloatArray:
    """Return each step's contribution to each Hermite coefficient, of shape (term_count, steps).

    A step of height d at the threshold t adds d φ(t) h_(k-1)(t) / √k to a_k. The polynomials follow
    from their three-term recurrence.
    """
    terms = np.empty((term_count, len(steps)))
    previous_values = np.zeros(len(steps))
    current_values = np.zeros(len(steps))
    for i in range(len(steps)):
        current_values[i] = steps[i] * math.exp(-(thresholds[i] ** 2) / 2) / math.sqrt(2 * math.pi)
    for k in range(term_count):
        sqrt_k = math.sqrt(k)
        scale = 1 / math.sqrt(k + 1)
        for i in iterate_vectorized(len(steps)):
            terms[k, i] = current_values[i] * scale
            next_value = (thresholds[i] * current_values[i] - sqrt_k * previous_values[i]) * scale
            previous_values[i] = current_values[i]
            current_values[i] = next_value
    return terms


@compile_kernel_above(covariances=600)
def solve_latent_correlations(
    covariances: FloatArray, row_coefficients: FloatArray, column_coefficients: FloatArray
) -> FloatArray:
    """Return the latent correlation ρ that gives each of ``covariances``, by Mehler's formula.

    Entry [i, j] solves Σ_k a[i, k] b[j, k] ρ^(k + 1) = ``covariances[i, j]``, for the Hermite
    coefficients a in ``row_coefficients`` and b in ``column_coefficients``. The method is Newton's,
    safeguarded by bisection. A covariance that no ρ attains gives about ±1. The result is 0 where
    a[i, 0] b[j, 0] is not positive.
    """
    correlations = np.zeros(covariances.shape)
    for i in range(covariances.shape[0]):
        for j in range(covariances.shape[1]):
            covariance = covariances[i, j]
            linear_coefficient = row_coefficients[i, 0] * column_coefficients[j, 0]
            if covariance == 0 or linear_coefficient <= 0:
                continue
            lower_bound, upper_bound = -1.0, 1.0
            rho = covariance / linear_coefficient
            rho = min(max(rho, -_MAX_ABS_INITIAL_CORRELATION), _MAX_ABS_INITIAL_CORRELATION)
            for _ in range(_MAX_ITERATION_COUNT):
                residual = -covariance
                slope = 0.0
                power = 1.0
                for k in range(row_coefficients.shape[1]):
                    term = row_coefficients[i, k] * column_coefficients[j, k] * power
                    residual += term * rho
                    slope += term * (k + 1)
                    power *= rho
                    if abs(power) < _POWER_TOLERANCE:
                        break
                lower_bound, upper_bound = (
                    (lower_bound, rho) if residual > 0 else (rho, upper_bound)
                )
                step = residual / slope if slope > 0 else _OUT_OF_BRACKET_STEP
                if abs(step) < _STEP_TOLERANCE or upper_bound - lower_bound < BRACKET_TOLERANCE:
                    break
                rho = (
                    rho - step
                    if lower_bound < rho - step < upper_bound
                    else (lower_bound + upper_bound) / 2
                )
            correlations[i, j] = rho
    return correlations
