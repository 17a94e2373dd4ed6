"""Transforms of prices or other levels to trends, log returns or first differences."""

from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import CLUSTER_LEVEL, TRIAL_COLUMN
from hiddentree.data.table import open_table
from hiddentree.data.time_index.timeline import (
    format_timestamp,
    get_continuation_mask,
    get_series_levels,
    merge_duplicate_dates,
    move_trial_index_to_columns,
)
from hiddentree.data.transform_checks import (
    validate_positive_prices,
    validate_price_signs,
    validate_shared_times,
    validate_unique_times,
)
from hiddentree.data.validation import EMPTY_ROWS_NOTE
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray
from hiddentree.options import TransformOptions
from hiddentree.progress import report_progress

# Just below the smallest common stock split, of three shares for two.
_MIN_JUMP_LOG_RETURN = np.log(1.45)
# In units of the median absolute return. That is 0.674 standard deviations of a normal return, so
# this is about 10 of them.
_MIN_RELATIVE_JUMP_SIZE = 15
_MAX_LISTED_JUMP_COUNT = 6
_MAX_LISTED_COLUMN_COUNT = 5

_DESCRIPTIONS_BY_TRANSFORM = {
    "trend": "up (1) or down (0)",
    "returns": "log returns",
    "difference": "first differences",
}


@report_progress("Reading")
def transform(
    frame: Any, kind: str, *, weekly: bool = False, unchanged: str = "down"
) -> tuple[pd.DataFrame, list[str]]:
    """Transform each column of prices, or other levels, to its changes between consecutive rows.

    The rows are first sorted by time, and those with no values are dropped. A change is missing if
    either of its two values is, and none spans two clusters or trials. A cluster column is
    recognised as in `hiddentree.read_table`, which can also name it.

    Parameters
    ----------
    frame : path-like, DataFrame or array_like
        The levels, in any form that `hiddentree.read_table` accepts, or a table that it returned.
    kind : {"trend", "returns", "difference", "none"}
        ``"trend"`` is 1 if ``x[t] > x[t - 1]``, and otherwise 0. ``"returns"`` is the log return,
        ``log(x[t]) - log(x[t - 1])``. ``"difference"`` is the first difference,
        ``x[t] - x[t - 1]``. ``"none"`` keeps the values.
    weekly : bool, default False
        Whether to use only the last value of each week that ends on a Friday. This requires dates,
        and no trials.
    unchanged : {"down", "missing"}, default "down"
        The result where ``x[t] == x[t - 1]``: 0 for ``"down"``, and NaN for ``"missing"``.

    Returns
    -------
    transformed : DataFrame
        The changes, each under the index of the later of its two rows. Unless ``kind`` is
        ``"none"``, the first row of each series is therefore dropped. The subjects of a panel are
        the first level of the index.
    notes : list of str
        Descriptions of what was read, dropped and transformed, and of suspect values.

    Raises
    ------
    InputError
        If an option is invalid, a column is not numeric, a time has conflicting values, no column
        has two consecutive values, or ``kind`` is ``"returns"`` and a value is not positive.

    See Also
    --------
    hiddentree.learn, hiddentree.learn_directed : Apply the same step, as the option ``transform``.

    Examples
    --------
    >>> trends, notes = transform(pd.DataFrame({"KO": [60.0, 61.5, 61.5, 59.0]}), "trend")
    >>> trends["KO"].tolist()
    [1.0, 0.0, 0.0]
    """
    options = TransformOptions(kind, weekly, unchanged)
    table = open_table(frame)
    closes, alignment_notes = align_prices(
        table.read_time_ordered_rows(keep_row_labels=True, recognises_clusters=True), options
    )
    differences, difference_notes = compute_differences(closes, options)
    notes = [*table.note_records, *alignment_notes, *difference_notes]
    differences = table.restore_subject_labels(differences)
    return move_trial_index_to_columns(differences), list(map(str, notes))


def align_prices(
    frame: pd.DataFrame, options: TransformOptions, *, keep_empty_rows: bool = False
) -> tuple[pd.DataFrame, list[Note]]:
    """Return the time-ordered ``frame`` prepared for `compute_differences`, and notes.

    Empty rows are dropped, unless ``keep_empty_rows`` is set and there are no dates. Nothing
    else is done if ``options`` requests neither differencing nor ``weekly``.

    Otherwise the values become floats, rows with the same date are merged, and ``weekly`` selects
    each week's last values. Raise if the values are not numeric, if times conflict, or if
    ``weekly`` is set without a date index.
    """
    notes: list[Note] = []
    has_dates = isinstance(frame.index, pd.DatetimeIndex)
    if has_dates or not keep_empty_rows:  # Otherwise an empty row marks a missing step.
        nonempty_mask = frame.notna().to_numpy().any(axis=1)
        if not nonempty_mask.all():
            notes.append(EMPTY_ROWS_NOTE)
            frame = frame[nonempty_mask]
    if not (options.has_differencing or options.weekly):
        return frame, notes
    frame, conversion_notes = _to_float_frame(frame)
    notes += conversion_notes
    if has_dates:
        frame, merge_notes = merge_duplicate_dates(frame)
        notes += merge_notes
        if not options.weekly:
            validate_shared_times(frame)
    elif frame.index.names[-1] in (None, TRIAL_COLUMN, CLUSTER_LEVEL):
        notes.append(Note("Assumed that the rows run from oldest to newest.", NoteCode.INPUT_READ))
    else:
        validate_unique_times(frame.index)
    if options.weekly:
        frame = _select_weekly_closes(frame)
        text = f"Took the last close of each of {len(frame):,} weeks."
        notes.append(Note(text, NoteCode.PREPROCESSING))
    return frame, notes


def _select_weekly_closes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the last values of ``frame`` in each week that ends on a Friday, by subject.

    Raise unless ``frame`` has dates and no trials.
    """
    if TRIAL_COLUMN in frame.index.names or frame.index.get_level_values(-1).dtype.kind != "M":
        raise InputError(
            "the option weekly needs a table with dates, and without trials",
            ErrorCode.INVALID_OPTION,
        )
    if CLUSTER_LEVEL in frame.index.names:
        weeks = pd.Grouper(level=frame.index.names[-1], freq="W-FRI")
        return frame.groupby([pd.Grouper(level=CLUSTER_LEVEL), weeks]).last().dropna(how="all")
    return frame.resample("W-FRI").last().dropna(how="all")


def compute_differences(
    closes: pd.DataFrame, options: TransformOptions
) -> tuple[pd.DataFrame, list[Note]]:
    """Return the trends, log returns or first differences of ``closes``, and notes.

    ``closes`` is a result of `align_prices`, and ``options.transform`` selects the kind of change.
    Each change has the index of the later of its two rows. Without differencing, ``closes`` is
    returned unchanged. Raise if no column has two consecutive values, or if the sign of a value is
    invalid for the transform.
    """
    if not options.has_differencing:
        return closes, []
    kind = str(options.transform)
    values = closes.to_numpy()
    validate_price_signs(closes)
    if kind == "returns":
        validate_positive_prices(closes)
    later_row_indices = 1 + np.flatnonzero(get_continuation_mask(closes.index))
    current_values = values[later_row_indices]
    previous_values = values[later_row_indices - 1]
    changes = (
        np.log(current_values) - np.log(previous_values)
        if kind == "returns"
        else current_values - previous_values
    )
    observed_mask = ~np.isnan(changes)
    unchanged_mask = current_values == previous_values
    if not observed_mask.any():
        raise InputError(
            f"the transform {kind} needs two consecutive values, and no column has them",
            ErrorCode.INSUFFICIENT_DATA,
        )
    if kind == "trend":
        changes = np.where(observed_mask, changes > 0, np.nan)
    if options.unchanged == "missing":
        changes[unchanged_mask] = np.nan
    change_frame = pd.DataFrame(
        changes, closes.index[later_row_indices], closes.columns, copy=False
    )

    notes = []
    empty_columns = closes.columns[~observed_mask.any(axis=0)]
    if len(empty_columns):
        text = f"There are no two consecutive values in {format_names(empty_columns)}."
        notes.append(Note(text, NoteCode.MISSING_VALUES))
    text = (
        f"Transformed {len(values):,} rows into {len(changes):,} changes: "
        f"{_DESCRIPTIONS_BY_TRANSFORM[kind]}."
    )
    notes.append(Note(text, NoteCode.PREPROCESSING))
    if kind == "trend" or options.unchanged == "missing":
        notes.append(
            _make_unchanged_note(closes.columns, unchanged_mask, observed_mask, options.unchanged)
        )
    if kind == "returns":
        notes += _make_jump_notes(change_frame)
    return change_frame, notes


def compute_von_neumann_ratio(frame: pd.DataFrame) -> float:
    """Return the median of the uncentred von Neumann ratios of the columns of ``frame``.

    A column's ratio is its mean squared first difference divided by its mean square. The ratio is
    about 2 for independent increments of mean zero, and near 0 for their cumulative sums. Columns
    with a mean square of zero are omitted, and the result is 0 if none remains. No difference
    spans two series.

    >>> compute_von_neumann_ratio(pd.DataFrame([1.0, -1, 1, -1]))
    4.0
    >>> compute_von_neumann_ratio(pd.DataFrame([5.0, 5, 5]))
    0.0
    """
    is_continuation = get_continuation_mask(frame.index)
    current_values = frame.to_numpy()[1:][is_continuation]
    previous_values = frame.to_numpy()[:-1][is_continuation]
    numerators = np.nansum((current_values - previous_values) ** 2, axis=0)
    denominators = np.nansum((current_values**2 + previous_values**2) / 2, axis=0)
    is_defined = denominators > 0
    if not is_defined.any():
        return 0.0
    return float(np.median(numerators[is_defined] / denominators[is_defined]))


def _to_float_frame(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``frame`` as floats without its text columns, such as a currency, and notes.

    Raise if at least half of the columns are text, or if a text column contains a digit.
    """
    text_columns = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    notes = []
    for name in text_columns:
        categories = frame[name].cat.categories.astype(str)
        if 2 * len(text_columns) >= frame.shape[1] or categories.str.contains(r"\d").any():
            example = categories[pd.to_numeric(categories, errors="coerce").isna().argmax()]
            raise InputError(
                f"column {name!r} contains {example!r}, but a transform needs numbers. "
                "Correct it, or select the other columns with the option columns",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        notes.append(Note(f"Left out {name!r}, which contains text.", NoteCode.INPUT_DROPPED))
    if text_columns:
        frame = frame.drop(columns=text_columns)
    return pd.DataFrame(frame.to_numpy(float), frame.index, frame.columns, copy=False), notes


def _make_jump_notes(returns: pd.DataFrame) -> list[Note]:
    """Return at most one note, on log ``returns`` that suggest a split or a unit error.

    It gives the time of each, and never its subject.
    """
    magnitudes = np.abs(returns.to_numpy())
    times = returns.index
    if CLUSTER_LEVEL in times.names:
        has_times = times.names[-1] not in get_series_levels(times)
        times = times.get_level_values(-1) if has_times else pd.RangeIndex(len(times))
    clauses = []
    for column_index in np.flatnonzero((magnitudes > _MIN_JUMP_LOG_RETURN).any(axis=0)):
        median_magnitude = np.nanmedian(magnitudes[:, column_index])
        threshold = max(_MIN_JUMP_LOG_RETURN, _MIN_RELATIVE_JUMP_SIZE * median_magnitude)
        jump_times = times[magnitudes[:, column_index] > threshold]
        if len(jump_times):
            listed_times = ", ".join(map(format_timestamp, jump_times[:_MAX_LISTED_JUMP_COUNT]))
            clauses.append(f"{returns.columns[column_index]!r} jumps at {listed_times}")
    if not clauses:
        return []
    omitted_count = len(clauses) - _MAX_LISTED_COLUMN_COUNT
    if omitted_count > 0:
        clauses[_MAX_LISTED_COLUMN_COUNT:] = [f"and so do {omitted_count} more columns"]
    text = (
        f"{'; '.join(clauses)}. The cause may be an unadjusted split, or a close in the wrong unit."
    )
    return [Note(text, NoteCode.INPUT_SUSPECT)]


def _make_unchanged_note(
    column_names: pd.Index,
    unchanged_mask: BoolArray,
    observed_mask: BoolArray,
    unchanged_option: str,
) -> Note:
    """Return a note on how many changes are zero, and on how ``unchanged_option`` treats those.

    The masks have shape (changes, columns), and select the zero and the non-missing changes.
    """
    unchanged_counts = unchanged_mask.sum(axis=0)
    if not unchanged_counts.any():
        return Note("No close was unchanged.", NoteCode.PREPROCESSING)
    observed_count = observed_mask.sum()
    text = (
        f"Unchanged closes count as {unchanged_option}: {unchanged_counts.sum():,} of "
        f"{observed_count:,} ({unchanged_counts.sum() / observed_count:.1%}), most often in "
        f"{column_names.tolist()[unchanged_counts.argmax()]!r} ({unchanged_counts.max():,})."
    )
    return Note(text, NoteCode.PREPROCESSING)
