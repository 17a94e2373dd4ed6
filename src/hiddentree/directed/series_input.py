"""Conversion of files, frames, arrays and lists of trials to a validated `TimeSeries`."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.arrays import densify_sparse_matrix
from hiddentree.data.inference.column_names import (
    PERIOD_LEVEL,
    STEP_COLUMN,
    TRIAL_COLUMN,
    UNIT_LEVEL,
)
from hiddentree.data.inference.orientation import has_time_on_last_axis
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import Table, open_table
from hiddentree.data.time_index.timeline import get_continuation_mask, get_series_levels
from hiddentree.diagnostics import ErrorCode
from hiddentree.directed.panel_layout import PanelLayout
from hiddentree.directed.statistics.discrete_information import MAX_CATEGORY_COUNT
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import FloatArray
from hiddentree.options import ReadOptions, TransformOptions
from hiddentree.statistics.label_order import sort_binary_categories

MAX_PROCESS_COUNT = 2_000  # A limit on cost: memory is quadratic in it.


def open_series_table(series: Any, **settings: Any) -> PreprocessedTable:
    """Open ``series`` as one table, concatenating its trials.

    ``settings`` are the fields of `ReadOptions` and `TransformOptions`. A `PreprocessedTable` is
    returned unchanged, and they are then ignored.
    """
    if isinstance(series, PreprocessedTable):
        return series
    transform_options = TransformOptions.from_mixed_settings(settings)
    transform_names = TransformOptions.get_option_specs()
    read_options = {name: settings[name] for name in settings if name not in transform_names}
    options = ReadOptions.from_settings(read_options)
    open_preprocessed = partial(
        PreprocessedTable, options=transform_options, allows_unit_roots=True
    )
    is_arrow_table = hasattr(series, "__arrow_c_stream__")
    if is_arrow_table or isinstance(series, str | os.PathLike | Table | pd.DataFrame):
        return open_preprocessed(open_table(series, **read_options))
    if isinstance(series, list | tuple) and len(series) and _is_two_dimensional(series[0]):
        table = open_table(_concatenate_trials(series, read_options))
    else:
        frame = _convert_array_to_frame(series, options)
        table = open_table(frame, **read_options | {"transpose": False})
    preprocessed_table = open_preprocessed(table)
    preprocessed_table.preprocessing.read_options = options.get_non_default_options()
    return preprocessed_table


def read_time_series(series: Any, names: Sequence[Hashable] | None = None) -> TimeSeries:
    """Read and validate one or more trials, encoding text categories as numbers.

    ``names`` replaces the column names.

    >>> rows = [(2, 0, "on"), (2, 1, "on"), (1, 3, "off"), (1, 0, "on"), (1, 1, "on")]
    >>> series = read_time_series(pd.DataFrame(rows, columns=["Trial", "Step", "lamp"]))
    >>> series.values.tolist(), series.step_indices.tolist()
    ([[1.0, 1.0, nan, 0.0, 1.0, 1.0]], [0, 1, 2, 3, 0, 1])
    """
    frame = open_series_table(series).read_time_series()
    step_count, process_count = frame.shape
    require_count("the number of processes", process_count, 1, MAX_PROCESS_COUNT)
    process_names = tuple(frame.columns.tolist() if names is None else names)
    if len(process_names) != process_count or len(set(process_names)) != process_count:
        raise InputError(
            f"names must be {process_count} distinct names, one for each process, got "
            f"{format_names(process_names)}",
            ErrorCode.INVALID_OPTION,
        )
    step_indices, unit_indices, period_indices = (
        frame.index.get_level_values(name).to_numpy(np.int64)
        for name in (STEP_COLUMN, UNIT_LEVEL, PERIOD_LEVEL)
    )
    unit_indices = np.unique(unit_indices, return_inverse=True)[1]  # A transform may drop a unit.
    values = np.empty((process_count, step_count))
    nominal_names = set()
    frame = frame.reset_index(drop=True)  # Each column would copy a MultiIndex.
    for row, name, (_, column) in zip(values, process_names, frame.items(), strict=True):
        if column.dtype.kind == "O" and column.groupby(unit_indices).nunique().max() == 1:
            row[:] = 0  # Text that is constant within units, such as a region, is no process.
        elif column.dtype.kind == "O":
            row[:], category_count = _encode_categories(column, name)
            if category_count > 2:
                nominal_names.add(name)
        else:
            row[:] = column.to_numpy(np.float64, na_value=np.nan)
    layout = PanelLayout(unit_indices, period_indices, time_groupings=(step_indices,))
    has_trials = np.count_nonzero(step_indices == 0) > 1
    return TimeSeries(
        process_names,
        values,
        step_indices,
        frozenset(nominal_names),
        panel_layout=layout if has_trials else None,
    )


def _encode_categories(column: pd.Series, name: Hashable) -> tuple[FloatArray, int]:
    """Return the codes of the text process ``name``, NaN where missing, and the category count.

    Raise `InputError` if ``column`` has more than `MAX_CATEGORY_COUNT` categories.
    """
    codes, categories = pd.factorize(column.astype(object), sort=True)
    if sort_binary_categories(categories.tolist()) != categories.tolist():
        codes = np.where(codes < 0, codes, 1 - codes)
    if len(categories) > MAX_CATEGORY_COUNT:
        raise InputError(
            f"process {name!r} holds text such as {format_names(categories[::-1], 2)}: a process "
            f"must be numeric, or have at most {MAX_CATEGORY_COUNT} categories",
            ErrorCode.INVALID_DATA,
        )
    return np.where(codes < 0, np.nan, codes), len(categories)


def _concatenate_trials(trials: Sequence[object], read_options: Mapping[str, Any]) -> pd.DataFrame:
    """Read each of ``trials`` with ``read_options`` into one frame, indexed by trial and time.

    The trials keep their times if all have dates, or all have numbers; otherwise the rows are
    counted. Raise `InputError` unless all are two-dimensional and have the same processes.
    """
    if not all(map(_is_two_dimensional, trials)):
        raise InputError(
            "every trial must be a table of shape (steps, processes)", ErrorCode.INVALID_DATA
        )
    frames = [open_series_table(trial, **read_options).read_ordered_rows(None) for trial in trials]
    for trial_index, frame in enumerate(frames):
        if set(frame) != set(frames[0]):
            raise InputError(
                f"trial {trial_index} does not have the same processes as trial 0",
                ErrorCode.INVALID_DATA,
            )
    start_mask = np.concatenate([np.append(True, ~get_continuation_mask(f.index)) for f in frames])
    times = [
        pd.RangeIndex(len(frame))
        if frame.index.names[-1] in (None, *get_series_levels(frame.index))
        else frame.index.get_level_values(-1)
        for frame in frames
    ]
    if len({time.dtype.kind == "M" for time in times}) > 1:
        times = [pd.RangeIndex(len(frame)) for frame in frames]
    all_times = times[0].append(times[1:])
    index = pd.MultiIndex.from_arrays(
        [np.cumsum(start_mask) - 1, all_times],
        names=[TRIAL_COLUMN, "Date" if all_times.dtype.kind == "M" else STEP_COLUMN],
    )
    return pd.concat(frames, ignore_index=True).set_axis(index)


def _convert_array_to_frame(series: object, options: ReadOptions) -> pd.DataFrame:
    """Validate the axes of the array ``series``, and return its trials as one frame."""
    try:
        array = np.asanyarray(densify_sparse_matrix(series))
    except ValueError:
        raise InputError(
            "the rows of the series differ in length", ErrorCode.INVALID_DATA
        ) from None
    if array.ndim not in (2, 3):
        raise InputError(
            "series must have the shape (steps, processes) or (trials, steps, processes), "
            f"got {type(series).__name__} of shape {array.shape}",
            ErrorCode.INVALID_DATA,
        )
    if options.transpose:
        array = array.swapaxes(-1, -2)
    trial_count, step_count, process_count = (1, *array.shape)[-3:]
    if process_count > max(MAX_PROCESS_COUNT, step_count):
        raise InputError(
            f"{process_count:,} processes of {step_count:,} steps exceed the limit of "
            f"{MAX_PROCESS_COUNT:,} processes; if the processes are in rows, set the option "
            "transpose",
            ErrorCode.LIMIT_EXCEEDED,
        )
    if not array.size:
        raise InputError("the series is empty", ErrorCode.INSUFFICIENT_DATA)
    if array.ndim == 3 and not options.columns and has_time_on_last_axis(array):
        remedy = "Omit" if options.transpose else "Set"
        raise InputError(
            "the last two axes seem to be swapped: the values are autocorrelated along the "
            f"{process_count:,} processes, and far less along the {step_count:,} steps. {remedy} "
            "the option transpose. If the axes are right, list the processes in the option columns",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    index = None
    if trial_count > 1:
        index = pd.MultiIndex.from_product(
            [range(trial_count), range(step_count)], names=[TRIAL_COLUMN, STEP_COLUMN]
        )
    return pd.DataFrame(array.reshape(-1, process_count), index, copy=False)


def _is_two_dimensional(trial: object) -> bool:
    """Return whether ``trial`` is a frame, a two-dimensional array or a list of rows."""
    if isinstance(trial, list | tuple):
        return len(trial) > 0 and isinstance(trial[0], list | tuple | np.ndarray)
    return len(getattr(trial, "shape", ())) == 2
