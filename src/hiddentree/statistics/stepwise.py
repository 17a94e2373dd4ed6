"""Stepwise least-squares regression from a covariance matrix (Efroymson 1960).

Directed and undirected graphs both select each variable's neighbours with it. A *term* is a
regressor, named by its index in the matrix.

The variables may be observed with independent errors of known variance. The coefficients then come
from the covariance of the error-free variables, and the variance of a partial covariance from the
residuals of the observed ones, as in the errors-in-variables regression of Fuller (1987).
"""

import math
from typing import NamedTuple

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import FloatArray, IndexArray

# Limits on the terms that forward selection adds: the first for cost, the second the usual rule
# of thumb against overfitting.
_MAX_TERM_COUNT = 64
_MIN_SAMPLES_PER_TERM = 10
# Of an exit threshold. Empirical: terms may be significant only jointly, so they enter more easily.
ENTRY_THRESHOLD_FRACTION = 0.5
# The fraction of a variance that may be rounding error: about 450 times the machine epsilon.
RELATIVE_ROUNDING_TOLERANCE = 1e-13
# A term enters only if its error-free residual variance is this many standard errors above 0.
_MIN_VARIANCE_Z_SCORE = 2.0
MAX_SQUARED_CORRELATION = 1 - 1e-14  # Keeps the statistic of an exact fit finite.


class StepwiseFit(NamedTuple):
    """The selected regression of one variable.

    Attributes
    ----------
    terms, coefficients
        The selected terms in their order of entry, and the coefficient of each.
    squared_correlations
        For every variable, its squared partial correlation with the target given the other selected
        terms. With errors, it is the squared partial covariance over its variance in one sample.
    """

    terms: IndexArray
    coefficients: FloatArray
    squared_correlations: FloatArray


class _RegressionState(NamedTuple):
    """The regression of all d variables on the k selected terms, which fill the first k entries.

    Attributes
    ----------
    terms
        The selected terms.
    coefficients
        Of shape (terms, d): the coefficient of each term in the regression of each variable.
    precision
        The inverse of the covariance matrix of the terms.
    variances, covariances
        The variance of each variable's residual, and its covariance with the target's residual.
    """

    terms: IndexArray
    coefficients: FloatArray
    precision: FloatArray
    variances: FloatArray
    covariances: FloatArray


def regress_stepwise(
    covariance: FloatArray,
    target: int,
    sample_size: float,
    entry_thresholds: FloatArray,
    exit_thresholds: FloatArray,
    error_variances: FloatArray | None = None,
) -> StepwiseFit:
    """Select regressors of ``target`` by forward selection, and then backward elimination.

    The thresholds are chi-square values on one degree of freedom, one for each variable. A term
    whose entry threshold is 0 enters first, unless it is collinear; one whose entry threshold is
    infinite never does. Then the term whose statistic most exceeds its entry threshold enters,
    until none does, the fit is exact, or a limit is reached: `_MAX_TERM_COUNT` such terms, or one
    for every `_MIN_SAMPLES_PER_TERM` samples. Terms whose Wald statistics are below their exit
    thresholds then leave, the least significant first.

    In the chain 0 - 1 - 2, variable 0 needs only its neighbour:

    >>> covariance = np.array([[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]])
    >>> fit = regress_stepwise(covariance, 0, 1000, np.full(3, 4.0), np.full(3, 8.0))
    >>> fit.terms.tolist(), fit.coefficients.tolist()
    ([1], [0.5])
    """
    variable_count = len(covariance)
    max_term_count = min(_MAX_TERM_COUNT, int(sample_size) // _MIN_SAMPLES_PER_TERM)
    capacity = max_term_count + np.count_nonzero(entry_thresholds == 0)
    state = _RegressionState(
        terms=np.empty(capacity, np.int64),
        coefficients=np.empty((capacity, variable_count)),
        precision=np.empty((capacity, capacity)),
        variances=covariance.diagonal().copy(),
        covariances=covariance[target].copy(),
    )
    if error_variances is None:
        error_variances = np.zeros(variable_count)
    squared_correlations = np.empty(variable_count)
    term_count = _select_terms(
        np.ascontiguousarray(covariance),
        error_variances,
        target,
        float(max(sample_size, 1)),
        entry_thresholds,
        exit_thresholds,
        state,
        squared_correlations,
    )
    return StepwiseFit(
        state.terms[:term_count],
        state.coefficients[:term_count, target].copy(),
        squared_correlations,
    )


@compile_kernel_above(covariance=40_000)
def _select_terms(
    covariance: FloatArray,
    error_variances: FloatArray,
    target: int,
    sample_size: float,
    entry_thresholds: FloatArray,
    exit_thresholds: FloatArray,
    state: _RegressionState,
    squared_correlations: FloatArray,
) -> int:
    """Run `regress_stepwise` on ``state``, fill ``squared_correlations``, and count the terms."""
    variable_count = len(covariance)
    min_variances = np.empty(variable_count)
    for j in range(variable_count):
        min_variances[j] = RELATIVE_ROUNDING_TOLERANCE * covariance[j, j]
    residual_errors = np.empty(variable_count)
    gains = np.empty(variable_count)
    # The standard error of a variance v, from n normal samples, is v √(2 / n).
    error_margin = _MIN_VARIANCE_Z_SCORE * math.sqrt(2 / sample_size)
    term_count = 0
    for j in range(variable_count):
        if entry_thresholds[j] == 0 and j != target and state.variances[j] > min_variances[j]:
            _add_term(covariance, state, term_count, target, j)
            term_count += 1
    while True:
        _correlate_candidates(
            state, term_count, target, error_variances, residual_errors, squared_correlations
        )
        is_exact = state.variances[target] + residual_errors[target] <= min_variances[target]
        if is_exact or term_count == len(state.terms):
            break
        for j in iterate_vectorized(variable_count):
            is_distinct = state.variances[j] > min_variances[j] + error_margin * residual_errors[j]
            gains[j] = is_distinct * sample_size * squared_correlations[j] - entry_thresholds[j]
        best_term = int(gains.argmax())
        if not gains[best_term] > 0:
            break
        _add_term(covariance, state, term_count, target, best_term)
        term_count += 1
    while True:
        weakest_position, min_ratio = -1, 1.0
        for position in range(term_count):
            squared_correlation = _correlate_term(
                state, term_count, target, error_variances, position
            )
            squared_correlations[state.terms[position]] = squared_correlation
            statistic = (sample_size - term_count) * squared_correlation / (1 - squared_correlation)
            threshold = exit_thresholds[state.terms[position]]
            if threshold > 0 and statistic < min_ratio * threshold:
                weakest_position, min_ratio = position, statistic / threshold
        if weakest_position < 0:
            return term_count
        _remove_term(state, term_count, target, weakest_position)
        term_count -= 1
        _correlate_candidates(
            state, term_count, target, error_variances, residual_errors, squared_correlations
        )


@compile_subroutine
def _add_term(
    covariance: FloatArray, state: _RegressionState, term_count: int, target: int, term: int
) -> None:
    """Update ``state``, which has ``term_count`` terms, for the further regressor ``term``."""
    coefficients, precision = state.coefficients, state.precision
    variable_count = len(covariance)
    variance = state.variances[term]
    new_coefficients = coefficients[term_count]  # Loops over such views are vectorized.
    for j in iterate_vectorized(variable_count):
        new_coefficients[j] = covariance[term, j] / variance
    for m in range(term_count):
        weight = coefficients[m, term] / variance
        term_covariances = covariance[state.terms[m]]
        for j in iterate_vectorized(variable_count):
            new_coefficients[j] -= weight * term_covariances[j]
        for k in iterate_vectorized(term_count):
            precision[m, k] += weight * coefficients[k, term]
        precision[m, term_count] = precision[term_count, m] = -weight
    precision[term_count, term_count] = 1 / variance
    for m in range(term_count):
        weight, term_coefficients = coefficients[m, term], coefficients[m]
        for j in iterate_vectorized(variable_count):
            term_coefficients[j] -= weight * new_coefficients[j]
    target_covariance = new_coefficients[target] * variance
    for j in iterate_vectorized(variable_count):
        state.variances[j] -= new_coefficients[j] ** 2 * variance
        state.covariances[j] -= new_coefficients[j] * target_covariance
    state.variances[term] = state.covariances[term] = 0
    state.terms[term_count] = term


@compile_subroutine
def _remove_term(state: _RegressionState, term_count: int, target: int, position: int) -> None:
    """Update ``state``, which has ``term_count`` terms, for the loss of that at ``position``."""
    coefficients, precision = state.coefficients, state.precision
    variable_count = len(state.variances)
    removed_coefficients = coefficients[position].copy()
    removed_precision = precision[position].copy()
    variance = 1 / removed_precision[position]
    target_covariance = removed_coefficients[target] * variance
    for j in iterate_vectorized(variable_count):
        state.variances[j] += removed_coefficients[j] ** 2 * variance
        state.covariances[j] += removed_coefficients[j] * target_covariance
    for m in range(term_count - 1):
        old_m = m + (m >= position)
        weight = removed_precision[old_m] * variance
        state.terms[m] = state.terms[old_m]
        term_coefficients, old_coefficients = coefficients[m], coefficients[old_m]
        for j in iterate_vectorized(variable_count if old_m > m else 0):
            term_coefficients[j] = old_coefficients[j]
        for j in iterate_vectorized(variable_count):
            term_coefficients[j] -= weight * removed_coefficients[j]
        for k in range(term_count - 1):
            old_k = k + (k >= position)
            precision[m, k] = precision[old_m, old_k] - weight * removed_precision[old_k]


@compile_subroutine
def _correlate_candidates(
    state: _RegressionState,
    term_count: int,
    target: int,
    error_variances: FloatArray,
    residual_errors: FloatArray,
    squared_correlations: FloatArray,
) -> None:
    """Fill ``squared_correlations`` for the variables that are not terms, with 0 for ``target``.

    ``residual_errors`` gets the variance that errors add to each variable's residual. The errors of
    the terms are in every residual, and so add a covariance too.
    """
    variable_count = len(state.variances)
    error_covariances = np.zeros(variable_count)
    for j in iterate_vectorized(variable_count):
        residual_errors[j] = error_variances[j]
    for m in range(term_count):
        error_variance = error_variances[state.terms[m]]
        coefficients = state.coefficients[m]
        target_weight = coefficients[target] * error_variance
        for j in iterate_vectorized(variable_count if error_variance else 0):
            residual_errors[j] += coefficients[j] ** 2 * error_variance
            error_covariances[j] += coefficients[j] * target_weight
    target_variance = max(state.variances[target], 0) + residual_errors[target]
    for j in iterate_vectorized(variable_count):
        variance = state.variances[j] * (state.variances[j] > 0) + residual_errors[j]
        product_variance = variance * target_variance + error_covariances[j] ** 2
        squared_covariance = state.covariances[j] ** 2
        # By the Cauchy-Schwarz inequality, the ratio exceeds 1 only through rounding or errors.
        divisor = np.maximum(product_variance, squared_covariance / MAX_SQUARED_CORRELATION)
        is_defined = product_variance > 0
        squared_correlations[j] = is_defined * squared_covariance / (divisor + (1 - is_defined))
    squared_correlations[target] = 0


@compile_subroutine
def _correlate_term(
    state: _RegressionState,
    term_count: int,
    target: int,
    error_variances: FloatArray,
    position: int,
) -> float:
    """Return `StepwiseFit.squared_correlations` for the term at ``position``."""
    variance = 1 / state.precision[position, position]
    coefficient = state.coefficients[position, target]
    target_variance = max(state.variances[target], 0) + coefficient**2 * variance
    target_variance += error_variances[target]
    term_variance = variance
    error_covariance = 0.0
    for m in range(term_count):
        # The weights of term m in the two residuals, given all terms but that at the position.
        term_weight = state.precision[position, m] * variance
        target_weight = term_weight * coefficient - state.coefficients[m, target]
        error_variance = error_variances[state.terms[m]]
        term_variance += term_weight**2 * error_variance
        target_variance += target_weight**2 * error_variance
        error_covariance += term_weight * target_weight * error_variance
    product_variance = term_variance * target_variance + error_covariance**2
    if not product_variance > 0:
        return 0.0
    return float(min((coefficient * variance) ** 2 / product_variance, MAX_SQUARED_CORRELATION))
