"""The check that no column contradicts the assumption that rows run from oldest to newest."""

import re
from collections.abc import Collection, Hashable
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import matches_role
from hiddentree.data.inference.identifiers import is_trial_or_time_name
from hiddentree.data.inference.subjects import get_min_subject_count
from hiddentree.data.time_index.dates import TIME_OF_DAY_REGEX, YEAR_PATTERN, to_string_series
from hiddentree.data.time_index.time_columns import (
    CALENDAR_TERM_PATTERN,
    insert_date_separators,
    parse_time_column,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray

# Independent rows take this many distinct values in descending order with probability 1/10!.
_MIN_DESCENDING_COUNT = 10
# Independent rows have one decrease per increase, and reversed weekday numbers have six.
_MIN_DECREASES_PER_INCREASE = 5
_MAX_CHECKED_ROW_COUNT = 2000
_MIN_CYCLE_LABEL_COUNT = 3  # Two labels alternate alike in both directions.
_TIME_COMPONENT_PATTERN = re.compile(
    rf"{CALENDAR_TERM_PATTERN.pattern}|{TIME_OF_DAY_REGEX}|\b{YEAR_PATTERN.pattern}\b",
    re.IGNORECASE,
)
_COLUMN_REMEDY = (
    "If it is the time, name it in the option time_column, followed by any finer components of the "
    "time. If the rows already run from oldest to newest, set the option dates to ignore"
)
_INDEX_REMEDY = (
    "Make the labels a column and name it in the option time_column, or put the oldest row first "
    "and set the option dates to ignore"
)


def validate_row_order(
    frame: pd.DataFrame,
    source_frame: pd.DataFrame,
    trials: pd.Series | None,
    *,
    non_variable_columns: Collection[Hashable],
    auto_excluded_columns: Collection[Hashable],
    requires_order: bool,
) -> None:
    """Raise if some column could be the time, and does not ascend within each of the ``trials``.

    ``frame`` is decoded from ``source_frame``. ``auto_excluded_columns`` are the
    ``non_variable_columns`` that were excluded by inference, and not by an option. With
    ``requires_order`` every column is checked. Otherwise only the automatically excluded columns
    are, and the non-variables that are named as times.
    """
    trial_codes = np.zeros(len(frame), np.int64)
    used_names = {name for name in frame if name not in non_variable_columns}
    if trials is not None:
        trial_codes = pd.factorize(trials.reindex(frame.index))[0]
        used_names.add(trials.name)
    if requires_order:
        _validate_numeric_order(frame, trial_codes, non_variable_columns)
        checked_names = set(source_frame) - used_names
        must_ascend_names = checked_names
    else:
        checked_names = {
            name
            for name in non_variable_columns
            if name in auto_excluded_columns or is_trial_or_time_name(name)
        } - used_names
        must_ascend_names = set(filter(is_trial_or_time_name, auto_excluded_columns))
    label_frame = source_frame.iloc[:, [name in checked_names for name in source_frame.columns]]
    _validate_label_order(label_frame, trial_codes, must_ascend_names)
    if requires_order:
        _validate_numeric_order(label_frame, trial_codes, identifier_names=())


def validate_index_order(row_labels: pd.Index | None) -> None:
    """Raise if the index ``row_labels`` descends, or could be times and does not ascend.

    None and an unnamed integer index are not checked.
    """
    # Unnamed integers are the positions that the rows had before the caller sorted them.
    if row_labels is not None and (row_labels.dtype.kind not in "iu" or row_labels.name):
        label_frame = row_labels.to_frame(index=False)
        label_frame.columns = pd.Index([row_labels.name], dtype=object)
        trial_codes = np.zeros(len(label_frame), np.int64)
        _validate_label_order(label_frame, trial_codes, must_ascend_names=[row_labels.name])
        _validate_numeric_order(label_frame, trial_codes, identifier_names=())


def _validate_numeric_order(
    frame: pd.DataFrame, trial_codes: IndexArray, identifier_names: Collection[Hashable]
) -> None:
    """Raise if a numeric column of ``frame`` descends within each trial, as a reversed time does.

    ``trial_codes`` numbers each row's trial. A column needs ``_MIN_DESCENDING_COUNT`` decreases,
    and either no increase or a descending cycle. With no increase, one decrease suffices for years,
    for a column named as a time, and for ``identifier_names``.
    """
    numeric_frame = frame.select_dtypes(["number"])
    stride = max(1, len(frame) // _MAX_CHECKED_ROW_COUNT)
    differences = _compute_trial_differences(
        numeric_frame.iloc[::stride].to_numpy(float), trial_codes[::stride]
    )
    decrease_counts = (differences < 0).sum(axis=0)
    increase_counts = (differences > 0).sum(axis=0)
    for index in np.flatnonzero(decrease_counts > _MIN_DECREASES_PER_INCREASE * increase_counts):
        name = numeric_frame.columns[index]
        column = numeric_frame.iloc[:, index]
        has_many_decreases = decrease_counts[index] >= _MIN_DESCENDING_COUNT
        if increase_counts[index]:
            is_reversed = has_many_decreases and _is_descending_cycle(column)
        else:
            extremes = (column.min(), column.max())
            is_reversed = (
                has_many_decreases
                or all(YEAR_PATTERN.fullmatch(f"{value:g}") for value in extremes)
                or name in identifier_names
                or matches_role("time", name)
            )
        if is_reversed:
            raise _make_descending_error(name)


def _is_descending_cycle(column: pd.Series) -> bool:
    """Return whether ``column`` mostly decreases, in equal steps, as reversed month numbers do."""
    differences = column.iloc[:_MAX_CHECKED_ROW_COUNT].astype(float).diff()
    decreases = differences[differences < 0]
    return bool(decreases.nunique() == 1 and len(decreases) > (differences > 0).sum())


def _validate_label_order(
    label_frame: pd.DataFrame, trial_codes: IndexArray, must_ascend_names: Collection[Hashable]
) -> None:
    """Raise if a non-variable column, in ``label_frame``, could be a time that does not ascend.

    No column may have ``_MIN_DESCENDING_COUNT`` decreases and no increase within the trials that
    ``trial_codes`` define. The columns in ``must_ascend_names`` must also ascend, if they resemble
    times.
    """
    stride = max(1, len(label_frame) // _MAX_CHECKED_ROW_COUNT)
    for name, column in label_frame.items():
        differences = np.empty(0)
        with suppress(InputError):
            times = parse_time_column(column.iloc[::stride], date_order=None)
            ranks = times.rank().to_numpy(float, na_value=np.nan)
            differences = _compute_trial_differences(ranks, trial_codes[::stride])
        decrease_count = int((differences < 0).sum())
        if decrease_count >= _MIN_DESCENDING_COUNT and not (differences > 0).any():
            raise _make_descending_error(name)
        is_ascending = len(differences) > 0 and decrease_count == 0
        if name in must_ascend_names and not is_ascending and _is_time_candidate(column):
            column_description = "the index" if name is None else f"column {name!r}"
            remedy = _INDEX_REMEDY if name is None else _COLUMN_REMEDY
            raise InputError(
                f"{column_description} is not a variable, and could be the time, but its values "
                f"are not known to ascend. {remedy}",
                ErrorCode.AMBIGUOUS_TABLE,
            )


def _is_time_candidate(column: pd.Series) -> bool:
    """Return whether ``column`` has dates, text named as a time, or numbered or cyclic labels.

    Durations also qualify. A column named as a subject identifier never does.
    """
    column = column.iloc[:_MAX_CHECKED_ROW_COUNT]
    if get_min_subject_count(column.name):  # Its name suggests a subject identifier.
        return False
    if column.dtype.kind in "Mm" or insert_date_separators(column) is not None:
        return True
    if column.dtype.kind != "O":
        return False
    labels = to_string_series(column)
    if (labels == "").mean() > 0.5 or labels.nunique() < 2:
        return False
    if matches_role("time", column.name) or matches_role("date", column.name):
        return True
    if pd.to_numeric(labels, errors="coerce").notna().mean() > 0.5:
        return False
    if labels.map(_TIME_COMPONENT_PATTERN.search).notna().mean() > 0.5:
        return True
    patterns = labels.str.replace(r"\d+", "0", regex=True)
    return 2 * patterns.nunique() < labels.nunique() or _is_cyclic(patterns)


def _is_cyclic(labels: pd.Series) -> bool:
    """Return whether ``labels`` recur with one successor each, as months do in any language."""
    run_labels = labels[labels != labels.shift()].tolist()
    label_count = len(set(run_labels))
    is_repeated = _MIN_CYCLE_LABEL_COUNT <= label_count < len(run_labels) - 1
    return is_repeated and len(set(pairwise(run_labels))) == label_count


def _compute_trial_differences(values: FloatArray, trial_codes: IndexArray) -> FloatArray:
    """Return the differences between consecutive rows of ``values`` with equal ``trial_codes``."""
    row_order = np.argsort(trial_codes, kind="stable")
    with np.errstate(invalid="ignore"):
        return np.diff(values[row_order], axis=0)[np.diff(trial_codes[row_order]) == 0]


def _make_descending_error(name: Hashable) -> InputError:
    """Return the error for the descending column ``name``, or for the index if that is None."""
    if name is None:
        message = f"the row labels descend, so the newest row may come first. {_INDEX_REMEDY}"
    else:
        message = f"column {name!r} descends, so the newest row may come first. {_COLUMN_REMEDY}"
    return InputError(message, ErrorCode.AMBIGUOUS_TABLE)
