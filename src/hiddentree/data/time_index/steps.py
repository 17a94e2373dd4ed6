"""Conversion of times to step indices, so that skipped steps become rows of missing values."""

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import (
    CLUSTER_LEVEL,
    PERIOD_LEVEL,
    STEP_COLUMN,
    TRIAL_COLUMN,
    UNIT_LEVEL,
)
from hiddentree.data.time_index.timeline import (
    format_timestamp,
    get_continuation_mask,
    get_series_levels,
    has_mostly_distinct_times,
    merge_duplicate_dates,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray

MAX_VALUE_COUNT = 200_000_000
_MAX_STEP_INCREMENT = 1000  # No lag spans this many steps, so a longer interval is shortened to it.

# All empirical: they trade treating irregular times as regular against missing skipped steps.
_BASE_INTERVAL_QUANTILE = 0.25  # Intervals at this quantile are assumed to be a single step.
_JITTER_DIVISOR = 3  # A regular time is within a third of a step of a multiple of the step.
_MIN_REGULAR_PROPORTION = 0.9
_MIN_SINGLE_STEP_PROPORTION = 1 / 3
_MIN_CYCLE_COUNT = 3  # Of weeks or days, to conclude that part of each is never recorded.
_MAX_HOLIDAY_PROPORTION = 0.1  # Of a market's working days.
_MAX_HOLIDAY_CYCLE_COUNT = 2  # A longer closure counts as missing values.

_SECONDS_PER_DAY = 86_400.0
_SECONDS_PER_WEEK = 7 * _SECONDS_PER_DAY
_MIN_SECONDS_PER_MONTH = 28 * _SECONDS_PER_DAY
_DAYLIGHT_SAVING_SECONDS = 3600


def insert_missing_steps(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``frame`` with a row of NaN for each skipped step, and notes.

    ``frame`` must be sorted and indexed as by `hiddentree.data.table.Table.read_time_ordered_rows`.
    Without trials, rows with the same date are merged. Raise if a step repeats, or if the result
    would exceed ``MAX_VALUE_COUNT`` values.

    The result has four integer index levels. ``TRIAL_COLUMN`` numbers the series that no lag may
    leave, and ``UNIT_LEVEL`` their subjects, each of which is one trial unless it has several.
    ``PERIOD_LEVEL`` is equal for simultaneous steps of different trials, and ``STEP_COLUMN`` counts
    the steps of each trial from 0.

    >>> frame = pd.DataFrame({"a": [1, 2, 3]}, pd.Index([10, 12, 16], name="time"))
    >>> insert_missing_steps(frame)[0]["a"].tolist()
    [1.0, 2.0, nan, 3.0]
    """
    notes: list[Note] = []
    if isinstance(frame.index, pd.DatetimeIndex):
        frame, notes = merge_duplicate_dates(frame)
    series_levels = get_series_levels(frame.index)
    trial_start_mask = np.append(True, ~get_continuation_mask(frame.index))
    trial_codes = np.cumsum(trial_start_mask) - 1
    trial_start_rows = np.flatnonzero(trial_start_mask)
    if frame.index.names[-1] in (None, *series_levels):
        steps = np.arange(len(frame)) - trial_start_rows[trial_codes]
        start_periods = np.zeros(len(trial_start_rows), np.int64)
    else:
        _validate_unique_steps(frame.index)
        times = frame.index.get_level_values(-1)
        steps, start_periods = _compute_step_indices(times, trial_codes, trial_start_mask)
    unit_codes = np.arange(len(trial_start_rows))
    if len(series_levels) > 1:
        start_labels = frame.index[trial_start_rows]
        unit_codes = pd.factorize(start_labels.get_level_values(CLUSTER_LEVEL))[0]
        if not start_periods.any():  # Then the trials with one label, such as a day, coincide.
            label_codes = pd.factorize(start_labels.get_level_values(TRIAL_COLUMN), sort=True)[0]
            start_periods = label_codes * (steps.max() + 1)

    trial_lengths = np.maximum.reduceat(steps, trial_start_rows) + 1
    row_count = int(trial_lengths.sum())
    require_count(
        "the number of values, including missing steps,",
        row_count * frame.shape[1],
        1,
        MAX_VALUE_COUNT,
    )
    trial_offsets = np.cumsum(trial_lengths) - trial_lengths
    if row_count > len(frame):
        text = f"Treated {row_count - len(frame):,} skipped steps as missing values."
        notes.append(Note(text, NoteCode.MISSING_VALUES))
        frame = frame.set_axis(trial_offsets[trial_codes] + steps).reindex(pd.RangeIndex(row_count))
    trials = np.arange(len(trial_lengths)).repeat(trial_lengths)
    steps = np.arange(row_count) - trial_offsets[trials]
    index = pd.MultiIndex.from_arrays(
        [trials, unit_codes[trials], start_periods[trials] + steps, steps],
        names=[TRIAL_COLUMN, UNIT_LEVEL, PERIOD_LEVEL, STEP_COLUMN],
    )
    return frame.set_axis(index), notes


def renumber_steps(frame: pd.DataFrame) -> pd.DataFrame:
    """Count the steps of ``frame`` from 0 again, after a transform dropped each trial's first.

    ``frame`` has the index of `insert_missing_steps`.
    """
    levels = frame.index.to_frame(index=False)
    levels[STEP_COLUMN] -= levels[STEP_COLUMN].min()
    return frame.set_axis(pd.MultiIndex.from_frame(levels))


def _validate_unique_steps(index: pd.Index) -> None:
    """Raise if ``index``, whose last level is the time, has a duplicate. No subject is named."""
    if not index.has_duplicates:
        return
    first_duplicate = np.atleast_1d(np.array(index[index.duplicated()][0], object))
    location = ", ".join(
        f"{name} {format_timestamp(value)}"
        for name, value in zip(index.names, first_duplicate, strict=True)
        if name != CLUSTER_LEVEL
    )
    scope = " in one cluster" if CLUSTER_LEVEL in index.names else ""
    raise InputError(
        f"{location} occurs more than once{scope}. Keep one row for each step, name the column of "
        "each series in the option cluster_column, or add a finer time to the option time_column",
        ErrorCode.INVALID_DATA,
    )


def _compute_step_indices(
    times: pd.Index, trial_codes: IndexArray, trial_start_mask: BoolArray
) -> tuple[IndexArray, IndexArray]:
    """Return the integer step of each of ``times``, and the period of each trial's step 0.

    Skipped steps count, but each increment is at most ``_MAX_STEP_INCREMENT``. Irregular times map
    to consecutive steps, unless they are a schedule that the trials share. ``trial_codes`` numbers
    each row's trial, and ``trial_start_mask`` selects the first row of each. Steps count from the
    earliest start if the trials overlap in time, and otherwise from the start of each trial.
    """
    if isinstance(times, pd.DatetimeIndex):
        numeric_times = _compute_business_time(times, trial_start_mask)
    else:
        numeric_times = times.to_numpy(np.float64)
    step_length = _infer_sampling_interval(np.diff(numeric_times)[~trial_start_mask[1:]])
    if not step_length and not has_mostly_distinct_times(pd.Series(numeric_times)):
        numeric_times = np.unique(numeric_times, return_inverse=True)[1].astype(np.float64)
        step_length = _infer_sampling_interval(np.diff(numeric_times)[~trial_start_mask[1:]])
    elapsed_steps = (numeric_times - numeric_times.min()) / (step_length or np.inf)
    start_periods = np.rint(elapsed_steps[trial_start_mask]).astype(np.int64)
    end_times = numeric_times[np.roll(trial_start_mask, -1)]
    increments = np.rint(np.diff(elapsed_steps, prepend=0))
    increments[trial_start_mask] = 0
    if numeric_times[trial_start_mask].max() <= np.median(end_times):
        increments[trial_start_mask] = np.minimum(start_periods, _MAX_STEP_INCREMENT)
        start_periods -= np.minimum(start_periods, _MAX_STEP_INCREMENT)
    min_increments = np.where(trial_start_mask, 0, 1)
    increments = np.clip(increments, min_increments, _MAX_STEP_INCREMENT).astype(np.int64)
    cumulative_steps = np.cumsum(increments)
    trial_offsets = (cumulative_steps - increments)[trial_start_mask]
    return np.asarray(cumulative_steps - trial_offsets[trial_codes]), start_periods


def _infer_sampling_interval(intervals: FloatArray) -> float:
    """Return the step of which ``intervals`` are integer multiples, or 0 if they are irregular."""
    if not len(intervals):
        return 0
    base_interval = _estimate_base_interval(intervals)
    if not base_interval > 0:
        return 0
    single_steps = intervals[abs(intervals - base_interval) <= base_interval / _JITTER_DIVISOR]
    step_length = float(single_steps.mean())
    multiples = intervals / step_length
    is_regular = abs(multiples - np.rint(multiples)) <= 1 / _JITTER_DIVISOR
    if (
        is_regular.mean() >= _MIN_REGULAR_PROPORTION
        and len(single_steps) / len(intervals) >= _MIN_SINGLE_STEP_PROPORTION
    ):
        return step_length
    return 0


def _estimate_base_interval(intervals: FloatArray) -> float:
    """Estimate one step's length by a low quantile of ``intervals``, which ignores long gaps."""
    return float(np.quantile(intervals, _BASE_INTERVAL_QUANTILE, method="lower"))


def _compute_business_time(dates: pd.DatetimeIndex, trial_start_mask: BoolArray) -> FloatArray:
    """Return ``dates`` as numbers on a scale that omits the periods that are never recorded.

    Such periods are a market's weekends and nights and, if it has either, its holidays. The unit is
    the month for an interval of at least 28 days, the sampling interval for a series that spans
    several days or weeks, and otherwise the second. ``trial_start_mask`` selects each trial's first
    row.
    """
    seconds = np.asarray((dates - dates.min()) / pd.Timedelta(seconds=1))
    intervals = np.diff(seconds)[~trial_start_mask[1:]]
    if not len(intervals):
        return seconds
    tick_seconds = _estimate_base_interval(intervals)
    if tick_seconds <= 0:
        return seconds
    if tick_seconds >= _MIN_SECONDS_PER_MONTH:
        return np.asarray(12.0 * dates.year + dates.month)
    if abs(tick_seconds - _SECONDS_PER_DAY) <= _DAYLIGHT_SAVING_SECONDS:
        tick_seconds = _SECONDS_PER_DAY
    ticks = np.rint(seconds / tick_seconds).astype(np.int64)
    cycle_lengths = [
        round(cycle_seconds / tick_seconds)
        for cycle_seconds in (_SECONDS_PER_WEEK, _SECONDS_PER_DAY)
        if seconds.max() >= _MIN_CYCLE_COUNT * cycle_seconds and cycle_seconds > tick_seconds
    ]
    if not cycle_lengths or len(np.unique(ticks)) < len(np.unique(seconds)):
        return seconds
    ticks_per_cycle = cycle_lengths[0]
    cycles, phases = np.divmod(ticks, ticks_per_cycle)
    recorded_phases = np.unique(phases)
    phase_count = len(recorded_phases)
    business_ticks = (cycles * phase_count + np.searchsorted(recorded_phases, phases)).astype(float)
    if phase_count < ticks_per_cycle:
        skipped_counts = np.diff(business_ticks, prepend=0) - 1
        is_weekly = ticks_per_cycle * tick_seconds > _SECONDS_PER_DAY
        days_per_cycle = len(np.unique(dates.day_of_week)) if is_weekly else 1
        follows_holiday = (
            ~trial_start_mask
            & (skipped_counts >= phase_count / days_per_cycle)
            & (skipped_counts <= _MAX_HOLIDAY_CYCLE_COUNT * phase_count)
        )
        if skipped_counts[follows_holiday].sum() <= _MAX_HOLIDAY_PROPORTION * len(business_ticks):
            business_ticks -= np.cumsum(np.where(follows_holiday, skipped_counts, 0))
    return np.asarray(business_ticks)
