"""The directed information rate of linear Gaussian processes, and the test that it is zero."""

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.directed.preprocessing.deterministic_components import (
    remove_deterministic_components,
)
from hiddentree.directed.statistics.information_test import InformationTest
from hiddentree.directed.statistics.prewhitening import prewhiten_with_aic_order, score_innovations
from hiddentree.directed.statistics.regression import MAX_MOMENT_DIMENSION, LaggedMoments
from hiddentree.directed.time_series import TimeSeries, compute_max_feasible_lag
from hiddentree.directed.var_graph.target_regression import TargetRegression
from hiddentree.directed.var_graph.terms import Term, TermKind, TermLibrary
from hiddentree.errors import InputError
from hiddentree.options import DirectedOptions

_STEPS_PER_TERM = 10  # The usual rule of thumb against overfitting. It limits the order.
# Empirical: the fewest complete windows for a test are 2 for each term, and 10 more.
_MIN_WINDOWS_PER_TERM = 2
_MIN_EXTRA_WINDOW_COUNT = 10


def estimate_linear_information(series: TimeSeries, max_lag: int) -> InformationTest:
    """Estimate the rate from the last process of standardized ``series`` to the first.

    It is half the log ratio of the target's residual variances without and with the source's past
    (Geweke 1982), conditional on the past of the other processes. AIC selects their order first,
    and then the source's. No order exceeds ``max_lag``. Raise `InputError` if too few steps have a
    complete history.
    """
    process_count = len(series.names)
    conditioning_count = process_count - 1  # The target and the covariates.
    max_order = _compute_max_order(series, max_lag)
    moments = LaggedMoments.from_time_series(series, max_order)
    sample_count = int(moments.sample_count * series.residual_dof_fraction)
    _validate_sample_count(sample_count, term_count=process_count * max_order)

    terms = np.arange(process_count, process_count * (max_order + 1)).reshape(max_order, -1)
    conditioning_terms, source_terms = terms[:, :-1], terms[:, -1]
    null_log_variances = moments.compute_log_residual_variances(0, [*conditioning_terms.ravel()])
    null_aic = sample_count * null_log_variances[::conditioning_count]
    null_aic += 2 * conditioning_count * np.arange(max_order + 1)
    null_order = int(np.argmin(null_aic))

    lags = np.arange(1, max_order + 1)
    log_ratios = np.empty(max_order)
    for lag in lags:
        log_variances = moments.compute_log_residual_variances(
            0, [*conditioning_terms[: max(null_order, lag)].ravel(), *source_terms[:lag]]
        )
        log_ratios[lag - 1] = log_variances[-1 - lag] - log_variances[-1]
    residual_degrees_of_freedom = (
        sample_count - conditioning_count * np.maximum(null_order, lags) - lags - 1
    )
    best_index = int(np.argmax(sample_count * log_ratios - 2 * lags))
    bias = lags[best_index] / residual_degrees_of_freedom[best_index]
    information = max(log_ratios[best_index] - bias, 0) / 2
    p_value = _test_last_process(series, max(null_order, 1), best_index + 1, max_order)
    return InformationTest(float(information), float(p_value), best_index + 1, sample_count)


def _test_last_process(
    series: TimeSeries, null_order: int, source_order: int, max_lag: int
) -> float:
    """Return the p-value of the edge from the last process of ``series`` to the first.

    The source has lags up to ``source_order``, selected from ``max_lag``, and the others at least
    up to ``null_order``. Trends, cycles and level shifts are removed first, as for a graph.
    """
    series, _ = remove_deterministic_components(series, "auto", DirectedOptions.level)
    innovations = prewhiten_with_aic_order(series, max_lag)
    library = TermLibrary(
        series, innovations, score_innovations(innovations, series.values), max_lag
    )
    source = len(series.names) - 1
    orders = [max(null_order, source_order)] * source + [source_order]
    terms = [Term(TermKind.PREDICTION, 0, (0,))] + [
        Term(TermKind.VALUE, lag, (process,))
        for process, order in enumerate(orders)
        for lag in range(1, order + 1)
    ]
    regression = TargetRegression.from_terms(library, 0, terms)
    return regression.test_source(source, series.residual_dof_fraction).p_value


def _compute_max_order(series: TimeSeries, max_lag: int) -> int:
    """Return ``max_lag``, reduced to what ``series`` and memory allow, but at least 1."""
    process_count = len(series.names)
    order = min(
        max_lag,
        len(series.step_indices) // (_STEPS_PER_TERM * process_count),
        MAX_MOMENT_DIMENSION // process_count,
    )
    return max(1, compute_max_feasible_lag(series.complete_history_lengths, order))


def _validate_sample_count(sample_count: int, term_count: int) -> None:
    """Raise if ``sample_count`` complete windows are too few to fit ``term_count`` terms."""
    required_count = _MIN_WINDOWS_PER_TERM * term_count + _MIN_EXTRA_WINDOW_COUNT
    if sample_count < required_count:
        raise InputError(
            f"the series is too short, or has too many missing values: {sample_count:,} steps "
            f"have a complete history, but conditioning on {term_count:,} lagged values requires "
            f"{required_count:,}",
            ErrorCode.INSUFFICIENT_DATA,
        )
