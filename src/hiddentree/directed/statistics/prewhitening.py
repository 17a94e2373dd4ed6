"""The innovations of each process: the residuals of its own autoregression."""

import numpy as np

from hiddentree.directed.statistics.regression import (
    compute_nested_rss,
    compute_window_products,
    factor_with_ridge,
)
from hiddentree.directed.time_series import (
    TimeSeries,
    compute_history_lengths,
    compute_max_feasible_lag,
)
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.ranks import compute_normal_scores

_MAX_ORDER = 30  # It spans a day of hours, a month of days and two years of months.
# Both empirical. The first steps of a trial may be nonstationary, so each gets its own
# autoregression across trials, if there are enough trials for each coefficient.
_TRANSIENT_STEP_COUNT = 64
_MIN_TRIALS_PER_LAG = 20


def prewhiten_with_aic_order(series: TimeSeries, max_lag: int) -> FloatArray:
    """Return the residuals of each process's autoregression, with the order selected by AIC.

    The order is at most the larger of ``max_lag`` and `_MAX_ORDER`. A step with a shorter history
    is predicted from the lags that it has, so only one with none is NaN. The shape is that of
    ``series.values``.
    """
    max_order = min(max(max_lag, _MAX_ORDER), series.max_history_length)
    return np.array([_prewhiten_process(values, series, max_order) for values in series.values])


def score_innovations(innovations: FloatArray, values: FloatArray) -> FloatArray:
    """Return the normal scores of ``innovations``, less their regression on the prediction.

    If a process has tied ``values``, such as 0 and 1, its prediction alone ranks their innovations.
    """
    scores = compute_normal_scores(innovations.T).T
    for row, prediction in zip(scores, values - innovations, strict=True):
        prediction = replace_nan_with_zero(prediction)
        if sum_of_squares := prediction @ prediction:
            row -= replace_nan_with_zero(row) @ prediction / sum_of_squares * prediction
    return scores


def _prewhiten_process(values: FloatArray, series: TimeSeries, max_order: int) -> FloatArray:
    """Return the innovations of ``values``, one process of ``series``."""
    history_lengths = compute_history_lengths(~np.isnan(values), series.step_indices)
    filled_values = replace_nan_with_zero(values)
    products = _compute_products_to_aic_order(filled_values, history_lengths, max_order)
    order = len(products) - 1
    if not order:
        return values
    coefficients = _solve_nested_autoregressions(products)
    innovations = np.convolve(filled_values, [1, *-coefficients[-1]])[: len(values)]
    innovations[history_lengths <= 0] = np.nan
    steps = np.flatnonzero((history_lengths > 0) & (history_lengths < order))
    lagged_values = filled_values.take(steps[:, None] - np.arange(1, order + 1), mode="clip")
    predictions = np.vecdot(lagged_values, coefficients[history_lengths[steps] - 1])
    innovations[steps] = values[steps] - predictions

    if series.trial_count >= _MIN_TRIALS_PER_LAG:
        for step, columns in enumerate(series.indices_by_step[1:_TRANSIENT_STEP_COUNT], 1):
            step_order = min(step, order)
            steps = columns[history_lengths[columns] >= step_order]
            if len(steps) < _MIN_TRIALS_PER_LAG * step_order:
                break
            history = values[steps - np.arange(step_order + 1)[:, None]]
            step_coefficients = _solve_nested_autoregressions(history @ history.T)[-1]
            innovations[steps] = values[steps] - step_coefficients @ history[1:]
    return innovations


def _compute_products_to_aic_order(
    values: FloatArray, history_lengths: IndexArray, max_order: int
) -> FloatArray:
    """Return the sums of products of ``values`` at lags 0 to the order that AIC selects.

    ``history_lengths`` counts the consecutive observed steps before each step.
    """
    max_order = compute_max_feasible_lag(history_lengths, max_order)
    window_end_mask = history_lengths >= max_order
    products = compute_window_products(values[None], window_end_mask, max_order)
    rss = compute_nested_rss(np.roll(products, -1, axis=(0, 1)))  # The response goes last.
    aic = np.count_nonzero(window_end_mask) * np.log(rss) + 2 * np.arange(max_order + 1)
    size = int(np.argmin(aic)) + 1
    return products[:size, :size]


def _solve_nested_autoregressions(products: FloatArray) -> FloatArray:
    """Return the coefficients of the orders 1, 2, ..., indexed [order - 1, lag - 1].

    Each leading block of an inverse Cholesky factor is that of the same block of the matrix.
    """
    inverse_factor = np.linalg.inv(factor_with_ridge(products[1:, 1:]))
    return np.cumsum((inverse_factor @ products[1:, 0])[:, None] * np.tril(inverse_factor), axis=0)
