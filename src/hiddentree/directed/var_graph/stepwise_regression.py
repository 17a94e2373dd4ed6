"""Stepwise selection of each process's regressors, one term (a regressor at a lag) at a time.

It keeps its power on short series and at long lags, where a regression on all terms has none.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from hiddentree.directed.statistics.lagged_design import LaggedDesign
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.var_graph.terms import compute_lag_weights
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.stepwise import ENTRY_THRESHOLD_FRACTION, StepwiseFit, regress_stepwise

# The chi-square statistic for a process's own lag: p = 0.014. Empirical: it is low because an
# omitted own lag creates false edges, and a spurious one creates none.
OWN_LAG_CRITICAL_VALUE = 6.0
# For standardized processes. Both only guard against rounding error in collinear regressors.
_RIDGE_PENALTY = 1e-11
_MIN_RESIDUAL_VARIANCE = 1e-14


class LaggedRegressionFit(NamedTuple):
    """One process's regression: its terms, indexed as in `LaggedMoments`, and their Wald tests."""

    term_indices: IndexArray
    coefficients: FloatArray
    chi_square_statistics: FloatArray
    residual_variance: float


def fit_least_squares(
    moments: LaggedMoments, target: int, terms: IndexArray
) -> LaggedRegressionFit:
    """Regress ``target`` on ``terms`` by least squares."""
    precision = invert_with_ridge(moments.matrix[terms[:, None], terms])
    covariances = moments.matrix[terms, target]
    coefficients = precision @ covariances
    residual_variance = max(
        moments.matrix[target, target] - coefficients @ covariances, _MIN_RESIDUAL_VARIANCE
    )
    residual_degrees_of_freedom = moments.sample_count - len(terms)
    chi_squares = (
        coefficients**2 / precision.diagonal() / residual_variance * residual_degrees_of_freedom
    )
    return LaggedRegressionFit(terms, coefficients, chi_squares, residual_variance)


def estimate_information(
    moments: LaggedMoments, target: int, fit: LaggedRegressionFit, null_terms: IndexArray
) -> float:
    """Return the information in the terms of ``fit`` beyond ``null_terms``, in nats per step.

    That is half the log ratio of the two residual variances, less its mean for useless terms.
    """
    null_variance = fit_least_squares(moments, target, null_terms).residual_variance
    bias = (len(fit.term_indices) - len(null_terms)) / max(moments.sample_count, 1)
    return max(float(np.log(null_variance / fit.residual_variance)) - bias, 0) / 2


def invert_with_ridge(matrix: FloatArray) -> FloatArray:
    """Return the inverse of ``matrix`` with `_RIDGE_PENALTY` added to its diagonal."""
    return np.linalg.inv(matrix + _RIDGE_PENALTY * np.eye(len(matrix)))


def select_terms_stepwise(
    moments: LaggedMoments, target: int, critical_values: FloatArray
) -> LaggedRegressionFit:
    """Select regressors of ``target`` by forward selection, then backward elimination.

    A term enters if its chi-square statistic exceeds half its entry of ``critical_values``. Terms
    below their full entry are then removed, the least significant first. A critical value of 0
    forces a term, and an infinite one excludes it.
    """
    fit = _run_stepwise_regression(moments, target, critical_values)
    return fit_least_squares(moments, target, fit.terms)


def _run_stepwise_regression(
    moments: LaggedMoments, target: int, critical_values: FloatArray
) -> StepwiseFit:
    """Return the selection of `select_terms_stepwise`, with every term's partial correlation."""
    exit_thresholds = critical_values.ravel()
    entry_thresholds = ENTRY_THRESHOLD_FRACTION * exit_thresholds
    return regress_stepwise(
        moments.matrix, target, moments.sample_count, entry_thresholds, exit_thresholds
    )


def compute_critical_values(design: LaggedDesign, alpha: float) -> FloatArray:
    """Return the χ²₁ critical values at a familywise ``alpha``, indexed [target, lag, source].

    ``alpha`` is divided equally among the ordered pairs, and then by `compute_lag_weights`. The
    value is infinite for a term that is not allowed, and `OWN_LAG_CRITICAL_VALUE` for a process's
    own lag. Every value is multiplied by the term's variance inflation.
    """
    process_count = len(design.allowed_edge_mask)
    pair_alpha = alpha / (process_count * (process_count - 1))
    quantiles = chdtri(1, pair_alpha * compute_lag_weights(design.moments.max_lag))
    thresholds = np.where(design.allowed_edge_mask.T[:, None], quantiles[:, None], np.inf)
    processes = np.arange(process_count)
    thresholds[processes, 1:, processes] = OWN_LAG_CRITICAL_VALUE
    return np.asarray(thresholds * design.variance_inflation.swapaxes(0, 1))


def screen_lagged_values(
    design: LaggedDesign, pair_alpha: float
) -> tuple[list[LaggedRegressionFit], FloatArray, FloatArray]:
    """Regress each process stepwise on the terms of ``design``, at the level ``pair_alpha``.

    Return the regressions, and two summaries given each target's selected terms. The first is every
    term's chi-square statistic, indexed [lag - 1, target, source]. The second is each pair's
    smallest p-value over its lag's weight, indexed [source, target].
    """
    moments, process_count = design.moments, len(design.allowed_edge_mask)
    alpha = pair_alpha * process_count * (process_count - 1)
    regressions, squared_correlations = [], []
    for target, critical_values in enumerate(compute_critical_values(design, alpha)):
        fit = _run_stepwise_regression(moments, target, critical_values)
        regressions.append(fit_least_squares(moments, target, fit.terms))
        squared_correlations.append(fit.squared_correlations.reshape(-1, process_count))
    statistics = moments.sample_count * np.stack(squared_correlations, axis=1)[1:]
    statistics /= design.variance_inflation[1:]
    # A tail probability is about exp(-χ² / 2), which selects the lag without evaluating them all.
    lag_weights = compute_lag_weights(moments.max_lag)[1:]
    lag_indices = (statistics / 2 + np.log(lag_weights)[:, None, None]).argmax(axis=0)
    best_statistics = np.take_along_axis(statistics, lag_indices[None], axis=0)[0]
    p_values = np.minimum(chdtrc(1, best_statistics) / lag_weights[lag_indices], 1)
    return regressions, statistics, p_values.T


def compute_innovation_correlations(
    moments: LaggedMoments, fits: list[LaggedRegressionFit]
) -> LaggedMoments:
    """Return the correlation matrix of the residuals of ``fits``, as moments at lag 0."""
    terms = np.unique(np.concatenate([np.arange(len(fits)), *(fit.term_indices for fit in fits)]))
    filters = np.eye(len(fits), len(terms))
    for row, fit in zip(filters, fits, strict=True):
        row[np.searchsorted(terms, fit.term_indices)] = -fit.coefficients
    covariance = filters @ moments.matrix[terms[:, None], terms] @ filters.T
    stds = np.sqrt(np.maximum(covariance.diagonal(), _MIN_RESIDUAL_VARIANCE))
    return LaggedMoments(covariance / np.outer(stds, stds), moments.sample_count, max_lag=0)
