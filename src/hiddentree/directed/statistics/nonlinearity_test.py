"""Spline regression of one process on another: a test of linearity, and the residuals."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from hiddentree.directed.statistics.regression import compute_nested_rss
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import FloatArray

# In standard deviations. Empirical: they span 87% of a normal distribution, and more knots would
# cost degrees of freedom.
_SPLINE_KNOTS = np.array([[-1.5], [-0.75], [0.0], [0.75], [1.5]])


class SplineFit(NamedTuple):
    """The ``p_value`` of the nonlinear terms, and the ``residuals``, which are NaN if unknown."""

    p_value: float
    residuals: FloatArray


def fit_spline_regression(
    series: TimeSeries, source: int, target: int, lag: int, max_lag: int
) -> SplineFit:
    """Regress ``target`` on both processes up to ``max_lag``, and on a spline of ``source``.

    The nonlinear terms are the hinge functions of ``source`` at ``lag``, and its product with the
    target at lag 1. Under linearity, their likelihood-ratio statistic is chi-square.
    """
    order = max(lag, max_lag)
    target_by_lag, source_by_lag = (
        [np.roll(series.values[process], shift) for shift in range(order + 1)]
        for process in (target, source)
    )
    linear_terms = [np.ones(len(series.step_indices)), *target_by_lag[1:], *source_by_lag[1:]]
    hinges = np.maximum(source_by_lag[lag], _SPLINE_KNOTS)
    nonlinear_terms = [*hinges, source_by_lag[lag] * target_by_lag[1]]
    design = np.array([*linear_terms, *nonlinear_terms, target_by_lag[0]])
    complete_mask = (series.step_indices >= order) & ~np.isnan(design.sum(axis=0))
    design[:, np.flatnonzero(~complete_mask)] = 0
    products = design @ design.T
    log_rss = np.log(compute_nested_rss(products))
    statistic = complete_mask.sum() * (log_rss[len(linear_terms)] - log_rss[-1])
    coefficients = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
    residuals = np.where(complete_mask, design[-1] - coefficients @ design[:-1], np.nan)
    return SplineFit(float(chdtrc(len(nonlinear_terms), statistic)), residuals)
