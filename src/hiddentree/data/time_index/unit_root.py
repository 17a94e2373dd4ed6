"""Detection of unit roots, as in raw prices, which make unrelated series correlate spuriously.

The statistic is the *scaled von Neumann ratio* [1]_ of m evenly spaced values: m times their mean
squared first difference over their variance. It is near 2m for independent rows, and near
2m(1 - φ) for an AR(1) process with coefficient φ. For a random walk it is near 8, whatever the
length and the sampling interval. This is a screen with empirical thresholds, not a test of a
stated size.

References
----------
.. [1] von Neumann (1941). Distribution of the ratio of the mean square successive difference to
   the variance. Annals of Mathematical Statistics 12, 367-395.
.. [2] Cressie and Hawkins (1980). Robust estimation of the variogram: I. Mathematical Geology 12,
   115-125.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hiddentree.data.chunks import DEFAULT_SAMPLED_ROW_COUNT, Chunk, SystematicRowSample
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import FloatArray, IndexArray

# The subsample of a larger table has from one to two times as many rows and columns.
_SAMPLED_ROW_COUNT = 96
_SAMPLED_COLUMN_COUNT = 128
_MAX_TESTED_TRIAL_COUNT = 9  # A limit on cost. It is odd, so that a majority vote has no tie.
_MIN_ROW_COUNT = 20
_MIN_DISTINCT_VALUE_COUNT = 10  # A column with fewer is discrete.
_MAX_SCALED_VON_NEUMANN_RATIO = 40  # About 99% of random walks have a lower ratio.

_VARIOGRAM_LAG = 8
# A random walk's ratio is 8 ** 0.25 = 1.68, and that of noise around a drifting mean is 1.
_MIN_VARIOGRAM_RATIO = 1.25

# The rest are empirical: they trade missed random walks against rejected tables that are sorted or
# autoregressive. "Isolated" applies if at most half of the columns appear to have a unit root.
# The median absolute increment over the root mean square is 0.67 for normal increments, and near 0
# for a sorted table, which changes by jumps between runs.
_MIN_MEDIAN_TO_RMS_RATIO = 0.25
_MIN_ISOLATED_MEDIAN_TO_RMS_RATIO = 0.5
_MAX_ISOLATED_INCREMENT_AUTOCORRELATION = 0.3
_MAX_REVERSAL_PROPORTION = 0.05  # Of a nearly sorted column's increments with the other sign.


class _CriticalValueRule(NamedTuple):
    """The scaled von Neumann ratio below which a column is taken to have a unit root.

    For a table of n rows it is n / ``row_divisor``, which an AR(1) process with coefficient
    1 - 1 / (2 ``row_divisor``) attains. For a short column with m sampled values, it is raised to
    the lesser of ``floor`` and m / ``floor_divisor``.
    """

    row_divisor: int
    floor: int
    floor_divisor: int

    def compute_critical_values(self, value_counts: IndexArray, stride: int) -> FloatArray:
        """Return each column's critical value of the scaled von Neumann ratio.

        ``value_counts`` holds each column's number of sampled values, which are ``stride`` rows
        apart.
        """
        return np.clip(
            value_counts * stride / self.row_divisor,
            np.minimum(self.floor, value_counts / self.floor_divisor),
            _MAX_SCALED_VON_NEUMANN_RATIO,
        )


_MAJORITY_RULE = _CriticalValueRule(row_divisor=10, floor=18, floor_divisor=3)  # φ = 0.95
_ISOLATED_RULE = _CriticalValueRule(row_divisor=20, floor=6, floor_divisor=10)  # φ = 0.975


def raise_if_unit_root(unit_root_names: Sequence[Hashable]) -> None:
    """Raise an `InputError` that suggests a transform, unless ``unit_root_names`` is empty."""
    if unit_root_names:
        raise InputError(
            f"the values of {format_names(unit_root_names)} have a unit root, like prices, and "
            "such series correlate even when they are unrelated. Set the option transform to "
            "trend (up or down), returns or difference, or to none to use the values as they are",
            ErrorCode.INVALID_DATA,
        )


def find_unit_root_names(
    rows: FloatArray,
    stride: int,
    names: Sequence[Hashable],
    read_first_rows: Callable[[], FloatArray],
) -> list[Hashable]:
    """Return those of the columns ``names`` that appear to have a unit root.

    ``rows`` has every ``stride``-th row of a table, and ``read_first_rows`` returns consecutive
    rows of it. Fewer than ``_MIN_ROW_COUNT`` rows are not tested, and a table of 256 or more
    columns is tested on evenly spaced ones.

    >>> increments = np.random.default_rng(0).normal(size=(500, 3))
    >>> find_unit_root_names(increments, 1, "abc", increments.copy)
    []
    >>> walks = increments.cumsum(axis=0)
    >>> find_unit_root_names(walks, 1, "abc", walks.copy)
    ['a', 'b', 'c']
    """
    if len(rows) < _MIN_ROW_COUNT:
        return []
    row_stride = max(1, len(rows) // _SAMPLED_ROW_COUNT)
    column_stride = max(1, len(names) // _SAMPLED_COLUMN_COUNT)
    with np.errstate(all="ignore"):
        indices = _find_unit_root_columns(
            rows[::row_stride, ::column_stride],
            stride * row_stride,
            lambda: read_first_rows()[:, ::column_stride],
        )
    return [names[index * column_stride] for index in indices]


def find_unit_roots_within_trials(chunk: Chunk, trial_lengths: IndexArray) -> list[Hashable]:
    """Return the columns of ``chunk`` that appear to have a unit root in most of its trials.

    The trials are consecutive, with ``trial_lengths`` rows. Only the longest are tested, each
    alone, since a change of level between two trials resembles a unit root.
    """
    stop_rows = np.cumsum(trial_lengths)
    tested_trials = np.argsort(-trial_lengths, kind="stable")[:_MAX_TESTED_TRIAL_COUNT]
    vote_counts: Counter[Hashable] = Counter()
    for stop_row, length in zip(
        stop_rows[tested_trials], trial_lengths[tested_trials], strict=True
    ):
        trial = chunk.select_rows(slice(stop_row - length, stop_row))
        sample = SystematicRowSample()
        sample.add_chunk(trial)
        read_first_rows = partial(trial.to_float_array, slice(DEFAULT_SAMPLED_ROW_COUNT))
        vote_counts.update(
            find_unit_root_names(
                sample.get_values(), sample.stride, chunk.column_names, read_first_rows
            )
        )
    return [name for name in chunk.column_names if 2 * vote_counts[name] > len(tested_trials)]


def _find_unit_root_columns(
    sample: FloatArray, stride: int, read_first_rows: Callable[[], FloatArray]
) -> list[int]:
    """Return the indices of the columns of ``sample`` that appear to have a unit root.

    ``sample`` holds every ``stride``-th row of a table, and ``read_first_rows`` returns consecutive
    rows. A continuous column needs a low scaled von Neumann ratio, a variogram that grows with the
    lag, and increments that are not mostly near zero. The thresholds are stricter if at most half
    of the tested columns qualify. Sorted columns are not tested, and the first of them is regressed
    out of the others.
    """
    ratios = _compute_scaled_von_neumann_ratio(sample)
    if not (ratios < _MAX_SCALED_VON_NEUMANN_RATIO).any():
        return []
    sorted_differences = np.diff(np.sort(sample, axis=0), axis=0)
    is_continuous = (sorted_differences > 0).sum(axis=0) >= _MIN_DISTINCT_VALUE_COUNT
    increments = np.diff(sample, axis=0)
    is_sorted = ~(increments > 0).any(axis=0) | ~(increments < 0).any(axis=0)
    is_sort_key = is_sorted & (increments != 0).any(axis=0) & np.isfinite(sample).all(axis=0)
    residuals = sample
    if is_sort_key.any():
        residuals = _regress_out_sort_key(sample, sample[:, is_sort_key][:, 0])
        ratios = _compute_scaled_von_neumann_ratio(residuals)
    value_counts = np.isfinite(residuals).sum(axis=0)
    is_tested = is_continuous & ~is_sorted & (value_counts >= _MIN_ROW_COUNT) & np.isfinite(ratios)
    if not is_tested.any():
        return []
    has_unit_root = (
        is_tested
        & (_compute_variogram_ratio(residuals, increments) > _MIN_VARIOGRAM_RATIO)
        & (ratios < _MAJORITY_RULE.compute_critical_values(value_counts, stride))
    )

    median_to_rms_ratios = np.zeros(len(has_unit_root))
    autocorrelations = np.zeros(len(has_unit_root))
    for j in np.flatnonzero(has_unit_root):
        median_to_rms_ratios[j], autocorrelations[j] = _compute_increment_statistics(sample[:, j])
    has_unit_root &= median_to_rms_ratios > _MIN_MEDIAN_TO_RMS_RATIO
    if 2 * has_unit_root.sum() <= is_tested.sum():
        # Among stationary columns, a random walk must also have nearly independent increments.
        has_unit_root &= (
            (ratios < _ISOLATED_RULE.compute_critical_values(value_counts, stride))
            & (median_to_rms_ratios > _MIN_ISOLATED_MEDIAN_TO_RMS_RATIO)
            & (abs(autocorrelations) < _MAX_ISOLATED_INCREMENT_AUTOCORRELATION)
        )
    if has_unit_root.sum() == 1 and is_tested.sum() > 2:
        # A single column may be the key by which the table is nearly sorted, or sorted in bands.
        first_rows = read_first_rows()
        variogram_ratios = _compute_variogram_ratio(first_rows, np.diff(first_rows, axis=0))
        is_locally_stationary = variogram_ratios <= _MIN_VARIOGRAM_RATIO
        reversal_counts = np.minimum((increments > 0).sum(axis=0), (increments < 0).sum(axis=0))
        is_nearly_sorted = reversal_counts <= _MAX_REVERSAL_PROPORTION * value_counts
        has_unit_root &= ~(is_locally_stationary | is_nearly_sorted)
    return np.flatnonzero(has_unit_root).tolist()


def _compute_variogram_ratio(values: FloatArray, increments: FloatArray) -> FloatArray:
    """Return each column's robust variogram at ``_VARIOGRAM_LAG`` over that at lag 1.

    As in Cressie and Hawkins (1980), each is the mean square root of the absolute differences: of
    ``values`` at the longer lag, and the given ``increments`` at lag 1.
    """
    lagged_differences = values[_VARIOGRAM_LAG:] - values[:-_VARIOGRAM_LAG]
    lagged_variogram = _compute_finite_mean(abs(lagged_differences) ** 0.5)
    return lagged_variogram / _compute_finite_mean(abs(increments) ** 0.5)


def _compute_increment_statistics(column: FloatArray) -> tuple[float, float]:
    """Return the median-to-RMS ratio and the lag-1 autocorrelation of the increments of ``column``.

    The increments are first differences, or log returns if those have the higher ratio.
    """
    values = column[np.isfinite(column)]
    candidate_increments = [np.diff(values)]
    if (values > 0).all():
        candidate_increments.append(np.diff(np.log(values)))
    ratios = [
        float(np.median(abs(increments)) / np.sqrt((increments**2).mean()))
        for increments in candidate_increments
    ]
    increments = candidate_increments[int(np.argmax(ratios))]
    return max(ratios), float(np.corrcoef(increments[1:], increments[:-1])[0, 1])


def _regress_out_sort_key(sample: FloatArray, key: FloatArray) -> FloatArray:
    """Return the residuals of each column of ``sample`` on ``key``, by which the rows are sorted.

    The regressors are the indicators of a discrete key, or a continuous key and its logit rank.
    """
    categories = np.unique(key)
    if len(categories) < _MIN_DISTINCT_VALUE_COUNT:
        design_matrix = (key[:, None] == categories).astype(float)
    else:
        quantiles = (np.arange(len(key)) + 0.5) / len(key)
        logits = np.log(quantiles / (1 - quantiles))
        design_matrix = np.column_stack([np.ones(len(key)), key / abs(key).max(), logits])
    centred_sample = sample - _compute_finite_mean(sample)
    return centred_sample - design_matrix @ np.linalg.pinv(design_matrix) @ np.nan_to_num(
        centred_sample
    )


def _compute_scaled_von_neumann_ratio(sample: FloatArray) -> FloatArray:
    """Return the scaled von Neumann ratio of each column of ``sample``; small for a random walk.

    The ratio is the number of values times their mean squared first difference, divided by their
    variance.
    """
    increments = sample[1:] - sample[:-1]
    centred_sample = sample - sample.sum(axis=0) / len(sample)
    sums_of_squares = np.einsum("ij,ij->j", centred_sample, centred_sample)
    if not np.isnan(sums_of_squares).any():
        return len(sample) * np.einsum("ij,ij->j", increments, increments) / sums_of_squares
    value_counts = np.isfinite(sample).sum(axis=0)
    variances = _compute_finite_mean((sample - _compute_finite_mean(sample)) ** 2)
    return value_counts * _compute_finite_mean(increments**2) / variances


def _compute_finite_mean(values: FloatArray) -> FloatArray:
    """Return the mean of the finite ``values`` in each column."""
    finite_mask = np.isfinite(values)
    return np.where(finite_mask, values, 0).sum(axis=0) / finite_mask.sum(axis=0)
