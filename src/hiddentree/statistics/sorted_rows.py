"""Structure in the order of rows that is not autocorrelation: sorting, groups and cycles.

Sorting independent rows also makes columns autocorrelated, but leaves nearby rows exchangeable.
So an undated table counts as a series only if its variogram rises over short lags.
"""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
lazy import pandas as pd
lazy from scipy.special import ndtri, stdtr

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import (
    MIN_Z_SCORE,
    center_columns,
    compute_autocorrelation_z_scores,
    get_change_mask,
    replace_nan_with_zero,
    standardize_columns,
)
from hiddentree.statistics.ranks import RankedColumn, stack_normal_scores, stack_values

# The variogram at lag 1 is compared with this lag and, for noisy series, with √n / 2. A block of
# the t test is twice the lag, so the latter gives √n blocks of √n rows.
_SHORT_LAG = 3
_TREND_DEGREE = 3  # A cubic is within 1% of the variance of sorted normal scores.
# The probability of misclassifying sorted rows as a series: in a column, and in a table without
# or with a sort key. A key is evidence of sorting, so a series then needs more evidence.
_COLUMN_ALPHA = 0.01
_TABLE_ALPHA = 0.002
_SORTED_TABLE_ALPHA = 0.0001
# A stationary series steps up and down equally often. This ratio allows a cyclic index a few
# rows out of order.
_MIN_DIRECTION_RATIO = 10
# The run counts of similar discrete series are about Poisson. Above a mean of 12, under 0.3% of
# them are this many times smaller than the mean.
_MIN_RUN_COUNT_RATIO = 4
# The run count of a typical series. It holds if up to three quarters of the columns are steps.
_TYPICAL_RUN_COUNT_QUANTILE = 0.75
_RESIDUAL_DECIMAL_COUNT = 9  # Rounding makes the residuals of a column of group means zero.
_TOTAL_RELATIVE_TOLERANCE = 1e-12  # Equal totals differ by rounding errors.
_STANDARD_ERROR_FLOOR = 1e-12  # Avoids division by zero for a constant column.


def is_time_series(columns: Sequence[RankedColumn], column_mask: BoolArray, is_dated: bool) -> bool:
    """Return whether ``columns`` are a time series, and not independent rows that were sorted.

    The test is of the variogram of the columns in ``column_mask``. The ``columns`` are in
    descending order of autocorrelation, numeric before text. If ``is_dated``, the rows are in time
    order, and are a series unless a column is a sort key.
    """
    values = stack_values(columns)
    single_stratum = np.zeros(len(values), np.int64)
    key_mask = _get_sort_key_mask(columns, single_stratum)
    if is_dated and not key_mask.any():
        return True
    if not (tested_columns := list(compress(columns, column_mask & ~key_mask))):
        return False
    strata = np.append(0, get_change_mask(values[:, key_mask]).any(axis=1).cumsum())
    scores = stack_normal_scores(tested_columns)
    if 2 * strata[-1] >= len(values):
        # The key has few ties, like a running total. Functions of it have a rising variogram
        # too, so the rise must show in most other columns.
        block_sums = _sum_variogram_increments(scores, single_stratum, _SHORT_LAG)
        rising_count = np.count_nonzero(_compute_variogram_p_values(block_sums) < _COLUMN_ALPHA)
        return bool(rising_count > max(1, np.count_nonzero(~key_mask) / 2))
    if not is_dated and (
        (key_mask.any() and _get_sort_key_mask(columns, strata).any())
        or _is_sorted_by_total(list(compress(columns, ~key_mask)), strata)
    ):
        return False  # Sorted by several columns.
    # A sort by a quantity outside the table adds a smooth trend.
    trend = np.vander(np.linspace(-1, 1, len(scores)), _TREND_DEGREE + 1)
    scores = scores - trend @ np.linalg.lstsq(trend, center_columns(scores))[0]
    lags = _SHORT_LAG, max(_SHORT_LAG, math.isqrt(len(values)) // 2)
    totals = (_sum_variogram_increments(scores, strata, lag).sum(axis=1) for lag in lags)
    alpha = _SORTED_TABLE_ALPHA if key_mask.any() else _TABLE_ALPHA
    return any(_compute_variogram_p_values(total) < alpha for total in totals)


def get_serial_column_mask(columns: Sequence[RankedColumn]) -> BoolArray:
    """Return the mask of the ``columns`` that are autocorrelated within any groups.

    Group labels, and columns that only shift in mean between groups, are excluded.

    Groups are the runs of the step columns, which are autocorrelated and have at most √n runs, and
    at most a quarter of the upper quartile of all columns' run counts.
    """
    values = stack_values(columns)
    z_scores = compute_autocorrelation_z_scores(values)
    column_mask = z_scores > MIN_Z_SCORE
    change_mask = get_change_mask(values)
    run_counts = 1 + change_mask.sum(axis=0)
    typical_run_count = np.quantile(run_counts, _TYPICAL_RUN_COUNT_QUANTILE)
    max_run_count = min(len(values) ** 0.5, typical_run_count / _MIN_RUN_COUNT_RATIO)
    step_mask = column_mask & (run_counts <= max_run_count)
    non_step_mask = column_mask & ~step_mask
    if not step_mask.any() or not non_step_mask.any():
        return column_mask
    scores = standardize_columns(stack_normal_scores(compress(columns, non_step_mask)))
    group_indices = np.append(0, change_mask[:, step_mask].any(axis=1).cumsum())
    residuals = scores - pd.DataFrame(scores).groupby(group_indices).transform("mean").to_numpy()
    # Each group's mean lowers an autocorrelation by 1 / n.
    bias = group_indices[-1] / len(values) ** 0.5
    # A shift in mean: groups explain most of the autocorrelation, and the rest is not significant.
    thresholds = np.minimum(z_scores[non_step_mask] / 2, -ndtri(_COLUMN_ALPHA))
    within_z_scores = compute_autocorrelation_z_scores(residuals.round(_RESIDUAL_DECIMAL_COUNT))
    column_mask[non_step_mask] = within_z_scores + bias > thresholds
    column_mask[step_mask] = ~_get_group_label_mask(change_mask[:, step_mask], scores)
    return column_mask


def _get_group_label_mask(change_mask: BoolArray, scores: FloatArray) -> BoolArray:
    """Return the mask of the step columns that label groups of rows.

    ``change_mask`` (rows - 1, step columns) marks where each step column changes value. At the
    changes of a group label, the other columns' standardized ``scores`` are discontinuous: their
    semivariance significantly exceeds that of all adjacent rows, and is nearer to 1, the
    semivariance of unrelated rows.
    """
    semivariances = (np.diff(scores, axis=0) ** 2).mean(axis=1) / 2
    change_counts = change_mask.sum(axis=0)
    excess_semivariances = semivariances @ change_mask / change_counts - semivariances.mean()
    critical_values = -ndtri(_COLUMN_ALPHA) * semivariances.std() / np.sqrt(change_counts)
    return np.asarray(
        excess_semivariances > np.maximum(critical_values, (1 - semivariances.mean()) / 2)
    )


def estimate_periods(columns: Sequence[RankedColumn]) -> FloatArray:
    """Return the period in rows of each of ``columns`` that is a cyclic index.

    Any other column gets infinity. Most changes of a cyclic index, like a panel's year, are to its
    next value, and almost none are to its previous value.
    """
    ranks = np.array([column.map_ranks(np.arange(len(column.counts))) for column in columns]).T
    rank_differences = np.diff(ranks, axis=0)
    backward_counts, forward_counts = np.sort(
        [(rank_differences == 1).sum(axis=0), (rank_differences == -1).sum(axis=0)], axis=0
    )
    index_mask = 2 * forward_counts > (abs(rank_differences) > 0).sum(axis=0)
    index_mask &= forward_counts > _MIN_DIRECTION_RATIO * backward_counts
    periods = len(ranks) * np.fmax.reduce(ranks) / np.maximum(forward_counts, 1)
    return np.where(index_mask, periods, np.inf)


def get_nested_pair_mask(columns: Sequence[RankedColumn], edges: IndexArray) -> BoolArray:
    """Return the mask of the ``edges`` that join nested labels among ``columns``.

    In a nested pair, one column determines the other, and has at most √n values in n rows. NaN
    counts as one value.
    """
    value_counts = np.array([len(column.counts) + (column.ranks.min() < 0) for column in columns])
    max_value_counts = value_counts[edges].max(axis=1)
    nested_mask = max_value_counts**2 <= len(columns[0].ranks)
    if not nested_mask.any():
        return np.asarray(nested_mask)
    changes = np.array([column.ranks[1:] != column.ranks[:-1] for column in columns], np.float32)
    shared_change_counts = changes @ changes.T
    # A function changes only in rows where its argument does, which rules out most pairs at once.
    min_change_counts = shared_change_counts.diagonal()[edges].min(axis=1)
    nested_mask &= shared_change_counts[*edges.T] == min_change_counts
    for index in np.flatnonzero(nested_mask):
        u, v = edges[index]
        pair_count = _count_distinct_pairs(columns[u].ranks, columns[v])
        nested_mask[index] = pair_count == max_value_counts[index]
    return np.asarray(nested_mask)


def _count_distinct_pairs(codes: IndexArray, column: RankedColumn) -> int:
    """Return the number of distinct pairs of a row's code and value. NaN counts as one value."""
    return len(pd.unique(codes * (len(column.counts) + 1) + column.ranks))


def _is_sorted_by_total(columns: Sequence[RankedColumn], strata: IndexArray) -> bool:
    """Return whether a sum of leading ``columns``, or of their ranks, is monotone in ``strata``."""
    boundary_rows = np.flatnonzero(np.diff(strata))
    for terms in (
        (column.values for column in columns),
        (column.map_ranks(column.midranks) for column in columns),
    ):
        totals = np.zeros(len(strata))
        for term in terms:
            totals += replace_nan_with_zero(term)
            differences = totals[1:] - totals[:-1]
            differences[boundary_rows] = 0
            tolerances = _TOTAL_RELATIVE_TOLERANCE * abs(totals[1:])
            if (differences > tolerances).any() != (differences < -tolerances).any():
                return True
    return False


def _get_sort_key_mask(columns: Sequence[RankedColumn], strata: IndexArray) -> BoolArray:
    """Return the mask of the ``columns`` by which the rows may have been sorted within ``strata``.

    Such a column varies, and is monotone or grouped by value. ``strata`` has each row's stratum
    index.
    """
    values = stack_values(columns)
    same_stratum_mask = np.diff(strata)[:, None] == 0
    change_mask = get_change_mask(values) & same_stratum_mask
    has_increase = (change_mask & (values[1:] > values[:-1])).any(axis=0)
    has_decrease = (change_mask & (values[1:] < values[:-1])).any(axis=0)
    key_mask = has_increase != has_decrease
    run_counts = strata[-1] + 1 + change_mask.sum(axis=0)
    # A grouped column has one run for each of its values, or NaN, that occurs in a stratum.
    max_run_counts = (strata[-1] + 1) * np.array([len(column.counts) + 1 for column in columns])
    for index in np.flatnonzero(run_counts <= np.minimum(max_run_counts, len(values) / 2)).tolist():
        key_mask[index] |= _count_distinct_pairs(strata, columns[index]) == run_counts[index]
    return np.asarray(key_mask & change_mask.any(axis=0))


def _sum_variogram_increments(scores: FloatArray, strata: IndexArray, lag: int) -> FloatArray:
    """Estimate the rise of the variogram of ``scores`` from lag 1 to ``lag``, in blocks of rows.

    Each entry sums the squared differences at ``lag`` minus those at lag 1, within ``strata``. The
    result has the shape (blocks, columns), for blocks of ``2 * lag`` rows.
    """
    lagged_squared_differences = (scores[lag:] - scores[:-lag]) ** 2
    adjacent_squared_differences = np.diff(scores, axis=0) ** 2
    increments = replace_nan_with_zero(
        lagged_squared_differences
        - (
            adjacent_squared_differences[: len(lagged_squared_differences)]
            + adjacent_squared_differences[lag - 1 :]
        )
        / 2
    )
    increments[strata[lag:] != strata[:-lag]] = 0
    return np.asarray(np.add.reduceat(increments, np.arange(0, len(increments), 2 * lag)))


def _compute_variogram_p_values(block_sums: FloatArray) -> FloatArray:
    """Return the p-values of the one-sided t test that the mean of ``block_sums`` is positive.

    Each block is one observation, so that a single shift in mean is not significant.
    """
    standard_errors = block_sums.std(axis=0, ddof=1) / np.sqrt(len(block_sums))
    standard_errors += _STANDARD_ERROR_FLOOR
    return np.asarray(stdtr(len(block_sums) - 1, -block_sums.mean(axis=0) / standard_errors))
