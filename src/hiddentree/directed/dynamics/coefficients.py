"""The coefficients of edges between observed processes, with block jackknife intervals."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from hiddentree.directed.events import BinnedEvents
from hiddentree.directed.preprocessing.time_regression import residualize_process
from hiddentree.directed.statistics.regression import compute_nested_rss
from hiddentree.directed.time_series import (
    TimeSeries,
    compute_history_lengths,
    compute_max_feasible_lag,
)
from hiddentree.graph import FloatArray, IndexArray

type Term = tuple[int, int]  # A process and a lag.

_UPPER_QUANTILE = 0.975
# With as many blocks, the t quantile is within 3% of the normal one. More would be shorter, and so
# allow for less autocorrelation.
_MAX_BLOCK_COUNT = 50
# Empirical. More lags would discard much of each trial, and subtracting a unit's mean makes every
# lag predictive (Nickell 1981).
_TRIAL_STEPS_PER_LAG = 8
_MIN_STEPS_PER_TERM = 8  # Empirical: more terms would widen the intervals by over 7%.
_RELATIVE_RIDGE_PENALTY = 1e-12  # It only guards against rounding error in collinear terms.


def estimate_edge_coefficients(
    series: TimeSeries | BinnedEvents, edges: IndexArray, max_lag: int
) -> Iterator[tuple[tuple[int, int, int], FloatArray]]:
    """Yield each (source, target, lag) of ``edges``, with its coefficient and 95% bounds.

    ``edges`` has rows of (source, target, lag). Each target is regressed on all feasible lags of
    itself and of its parents. No order is selected, since an omitted lag would bias the others.
    For contemporaneous edges, a second regression adds their sources at lag 0, and those sources'
    own regressors. So such a coefficient relates the two processes' innovations.
    """
    for target in np.unique(edges[:, 1]).tolist():
        target_edges = edges[edges[:, 1] == target]
        for edge_mask in target_edges[:, 2] > 0, target_edges[:, 2] == 0:
            lag_by_source = dict(target_edges[edge_mask][:, [0, 2]].tolist())
            if not lag_by_source:
                continue
            terms = [(source, 0) for source, lag in lag_by_source.items() if not lag]
            terms += _list_lagged_terms(series, edges, [target, *dict(terms)], max_lag)
            block_products = _sum_block_products(series, [*terms, (target, 0)])
            estimates = _regress_with_jackknife(block_products)
            for source, edge_lag in lag_by_source.items():
                order = edge_lag and _select_order(block_products, terms, source, edge_lag)
                for lag in range(min(order, 1), order + 1):
                    yield (source, target, lag), estimates[terms.index((source, lag))]


def _list_lagged_terms(
    series: TimeSeries | BinnedEvents, edges: IndexArray, targets: list[int], max_lag: int
) -> list[Term]:
    """Return the lags of ``targets`` and of their parents, to the order that the data allow.

    That is at most ``max_lag``, but a parent has at least the lag of its edge.
    """
    min_orders = dict.fromkeys(targets, 1)
    for source, _, lag in edges[np.isin(edges[:, 1], targets) & (edges[:, 2] > 0)].tolist():
        min_orders[source] = max(lag, min_orders.get(source, 1))
    if isinstance(series, TimeSeries):
        observed_mask = ~np.isnan(series.values[list(min_orders)]).any(axis=0)
        max_lag = min(
            max_lag,
            series.trial_length // _TRIAL_STEPS_PER_LAG,
            int(observed_mask.sum()) // (_MIN_STEPS_PER_TERM * len(min_orders)),
        )
        history_lengths = compute_history_lengths(observed_mask, series.step_indices)
        max_lag = compute_max_feasible_lag(history_lengths, max_lag)
    return [(u, lag + 1) for u, order in min_orders.items() for lag in range(max(order, max_lag))]


def _select_order(block_products: FloatArray, terms: list[Term], source: int, min_lag: int) -> int:
    """Return the order of ``source`` that BIC selects, given all other ``terms``."""
    products = block_products.sum(axis=0)
    step_count = max(products[0, 0], 1)
    is_optional = [process == source and lag > min_lag for process, lag in terms]
    indices = [0, *np.argsort(is_optional, kind="stable") + 1, -1]
    rss = compute_nested_rss(products[np.ix_(indices, indices)])[-1 - sum(is_optional) :]
    criteria = step_count * np.log(rss) + np.log(step_count) * np.arange(len(rss))
    return min_lag + int(criteria.argmin())


def _sum_block_products(series: TimeSeries | BinnedEvents, terms: Sequence[Term]) -> FloatArray:
    """Return the sums of products of an intercept and ``terms``, indexed [block, term, term].

    Only steps at which all terms are observed count. A block is a run of consecutive steps, and of
    whole units or trials if there are enough of them.
    """
    if isinstance(series, BinnedEvents):
        return _sum_event_products(series, terms)
    steps = np.flatnonzero(series.step_indices >= max(lag for _, lag in terms))
    values_by_process = {process: series.values[process] for process, _ in terms}
    # By the theorem of Frisch and Waugh, the regressors must lose the response's terms too.
    if time_terms := series.time_terms_by_name.get(series.names[terms[-1][0]]):
        values_by_process |= {
            process: residualize_process(values, time_terms)
            for process, values in values_by_process.items()
            if process != terms[-1][0]
        }
    design = np.ones((len(terms) + 1, len(steps)))
    for row, (process, lag) in zip(design[1:], terms, strict=True):
        row[:] = values_by_process[process][steps - lag]
    complete_mask = ~np.isnan(design).any(axis=0)
    if not complete_mask.all():
        design, steps = design[:, complete_mask], steps[complete_mask]
    groups = series.get_resampling_groups()
    starts = np.flatnonzero(np.diff(steps if groups is None else groups[steps], prepend=-1))
    block_count = min(len(starts), _MAX_BLOCK_COUNT)
    boundaries = starts[np.arange(1, block_count) * len(starts) // max(block_count, 1)]
    return np.array([block @ block.T for block in np.split(design, boundaries, axis=1)])


def _sum_event_products(events: BinnedEvents, terms: Sequence[Term]) -> FloatArray:
    """Return `_sum_block_products` of the counts of ``events``, without storing empty steps.

    The counts are centred in each block, which allows for gradual changes of rate.
    """
    steps_by_term = [events.step_indices[events.unit_indices == unit] + lag for unit, lag in terms]
    steps, columns = np.unique(np.concatenate(steps_by_term), return_inverse=True)
    rows = np.repeat(np.arange(len(terms)) + 1, list(map(len, steps_by_term)))
    design = sparse.csc_array((np.ones(len(rows)), (rows, columns)), (len(terms) + 1, len(steps)))
    boundaries = np.linspace(0, events.trial_length, _MAX_BLOCK_COUNT + 1)
    block_length = boundaries[1]
    products = []
    for start, stop in pairwise(np.searchsorted(steps, boundaries)):
        block = design[:, start:stop]
        counts = block.sum(axis=1)
        products.append((block @ block.T).toarray() - np.outer(counts, counts) / block_length)
        products[-1][0, 0] = block_length
    return np.array(products)


def _regress_with_jackknife(block_products: FloatArray) -> FloatArray:
    """Regress the last term on the others, and return rows of coefficient, lower and upper bound.

    The first term, the intercept, gets no row. The variance is that of the jackknife that deletes
    one of ``block_products`` at a time, which allows for heteroskedasticity, high leverage and
    dependence within a block. All are NaN if there are no more steps than terms.
    """
    block_count, term_count, _ = block_products.shape
    total = block_products.sum(axis=0)
    if total[0, 0] <= term_count or block_count < 2:
        return np.full((term_count - 2, 3), np.nan)
    products = np.concatenate([[total], total - block_products])
    products += _RELATIVE_RIDGE_PENALTY * total.max() * np.eye(term_count)
    solutions = np.linalg.solve(products[:, :-1, :-1], products[:, :-1, -1:])[:, 1:, 0]
    coefficients = solutions[0]
    variances = (block_count - 1) * ((solutions[1:] - coefficients) ** 2).mean(axis=0)
    margins = stdtrit(block_count - 1, _UPPER_QUANTILE) * np.sqrt(variances)
    return np.column_stack([coefficients, coefficients - margins, coefficients + margins])
