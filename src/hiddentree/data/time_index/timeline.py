"""Extraction of the dates from a table's columns, and sorting of its rows by trial and time."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import (
    CLUSTER_LEVEL,
    STEP_COLUMN,
    TRIAL_COLUMN,
    normalize_column_name,
)
from hiddentree.data.time_index.dates import (
    TIME_OF_DAY_REGEX,
    is_monotonic,
    parse_dates,
    parse_time_of_day,
    to_string_series,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray, IndexArray

_DATE_KEY = "Date"
# From coarsest to finest.
_DATE_COMPONENT_ALIASES = {
    "year": ("year", "yr", "yyyy", "yy"),
    "month": ("month", "mo", "mon", "mm"),
    "day": ("day", "dy", "dd"),
    "hour": ("hour", "hr", "hh"),
    "minute": ("minute", "min", "mn", "mm"),
    "second": ("second", "sec", "ss"),
}
_CALENDAR_COMPONENT_COUNT = 3  # Year, month and day.
# Empirical: a time series with a few duplicated rows has more distinct dates, and a survey fewer.
_MIN_SERIES_DISTINCT_DATE_PROPORTION = 0.75


@dataclass
class RowTimeIndex:
    """The date, trial, step and subject code of each row, by row number; None if there is none."""

    dates: pd.Series | None = None
    trials: pd.Series | None = None
    steps: pd.Series | None = None
    subjects: pd.Series | None = None

    @property
    def series_labels(self) -> pd.Series | None:
        """The series of each row: its trial, its subject, or a code for both."""
        if self.subjects is None or self.trials is None:
            return self.subjects if self.trials is None else self.trials
        pairs = self.trials.groupby([self.subjects, self.trials], observed=True, dropna=False)
        return pairs.ngroup().rename(self.trials.name)

    def sort_rows(
        self, frame: pd.DataFrame, requires_valid_times: bool
    ) -> tuple[pd.DataFrame, list[Note]]:
        """Return ``frame`` sorted by subject, trial and time, and notes; unchanged if it has none.

        Empty rows with no time are dropped. Rows with the same date are merged if the date is the
        only key, all columns are floats, and under 25% of the rows repeat a date. With
        ``requires_valid_times``, raise if a row has values but no time, or if the rows to merge
        conflict. Otherwise a missing time leaves ``frame`` unsorted and clears ``dates`` and
        ``steps``, and conflicting rows are kept.
        """
        notes: list[Note] = []
        if not (keys := self._get_sort_keys()):
            return frame, notes
        key_frame = pd.DataFrame(keys).loc[frame.index]
        lacks_key = key_frame.isna().any(axis=1)
        if lacks_key.any():
            unsortable_rows = frame[lacks_key].dropna(how="all").index
            if len(unsortable_rows):
                if requires_valid_times:
                    raise _make_missing_time_error(key_frame, unsortable_rows[0])
                self.dates = self.steps = None
                return frame, notes
            frame = frame[~lacks_key]
            key_frame = key_frame[~lacks_key]
        sorted_rows = key_frame.sort_values(list(keys), kind="stable").index
        if not sorted_rows.equals(frame.index):
            names = (keys[name].name if name == CLUSTER_LEVEL else name for name in keys)
            key_names = " and ".join(dict.fromkeys(map(normalize_column_name, names)))
            text = f"Sorted the rows by {key_names}, oldest first."
            notes.append(Note(text, NoteCode.INPUT_READ))
            frame = frame.loc[sorted_rows]
        if list(keys) == [_DATE_KEY] and all(dtype.kind == "f" for dtype in frame.dtypes):
            is_first_of_date = ~keys[_DATE_KEY][sorted_rows].duplicated()
            if _MIN_SERIES_DISTINCT_DATE_PROPORTION < is_first_of_date.mean() < 1:
                try:
                    merged_frame, merge_notes = merge_duplicate_dates(self.apply_index(frame))
                except InputError:
                    if requires_valid_times:
                        raise
                else:
                    frame = merged_frame.set_axis(sorted_rows[is_first_of_date])
                    notes += merge_notes
        return frame, notes

    def apply_index(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` indexed by subject, trial and time, if it has any, not by row number."""
        levels = []
        for name, values in self._get_sort_keys().items():
            level = pd.Index(values[frame.index], name=name)
            levels.append(level.as_unit("us") if level.dtype.kind == "M" else level)
        if not levels:
            return frame
        return frame.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])

    def _get_sort_keys(self) -> dict[str, pd.Series]:
        """Map each index level's name to its values: subjects, trials, and then steps or dates."""
        keys = {} if self.subjects is None else {CLUSTER_LEVEL: self.subjects}
        if self.trials is not None:
            keys[TRIAL_COLUMN] = self.trials
        if self.steps is not None:
            return keys | {str(self.steps.name) if self.trials is None else STEP_COLUMN: self.steps}
        return keys if self.dates is None else keys | {_DATE_KEY: self.dates}


def _make_missing_time_error(key_frame: pd.DataFrame, row_number: int) -> InputError:
    """Return the error that names the sort key in ``key_frame`` that row ``row_number`` lacks."""
    key_name = str(key_frame.loc[row_number].isna().idxmax()).replace(_DATE_KEY, "date")
    return InputError(
        f"row {row_number} has values but no {key_name}. Fill it in, delete the row, or set the "
        "option dates to ignore and omit time_column",
        ErrorCode.AMBIGUOUS_TABLE,
    )


def rank_periods(index: pd.Index) -> IndexArray | None:
    """Return the rank of each row's time in the panel ``index``, or None if it has no times."""
    if index.nlevels == len(get_series_levels(index)):
        return None
    return np.asarray(pd.factorize(index.get_level_values(-1), sort=True)[0], np.int64)


def get_series_levels(index: pd.Index) -> list[str]:
    """Return the names of the levels of ``index`` that say which series a row belongs to."""
    return [name for name in (CLUSTER_LEVEL, TRIAL_COLUMN) if name in index.names]


def get_continuation_mask(index: pd.Index) -> BoolArray:
    """Return whether each row after the first of the sorted ``index`` continues its series."""
    is_continuation = np.ones(max(len(index) - 1, 0), bool)
    for name in get_series_levels(index):
        is_continuation &= np.diff(pd.factorize(index.get_level_values(name))[0]) == 0
    return is_continuation


def move_trial_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return ``frame`` with its index levels ``trial`` and ``step`` as columns, as in an input."""
    if frame.index.names[0] != TRIAL_COLUMN:
        return frame
    return frame.reset_index(
        [name for name in frame.index.names if name in (TRIAL_COLUMN, STEP_COLUMN)]
    )


class DateExtractor:
    """An extractor of one table's dates. Its ``notes`` remain available if it raises."""

    def __init__(self) -> None:
        self.notes: list[Note] = []

    def extract_dates(
        self,
        frame: pd.DataFrame,
        date_indices: list[int],
        date_order: str | None,
        variable_names: Collection[str],
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """Return the other columns of ``frame``, and the date of each row, if it has dates.

        ``date_indices`` is the result of `hiddentree.data.time_index.dates.find_date_columns`, and
        ``date_order`` is the option ``dates``. No column in ``variable_names`` is used as a
        component of a date. Raise if the dates cannot be parsed, or if two date columns with the
        same name differ.
        """
        if not date_indices:
            return self._assemble_date_components(frame, variable_names)
        if len(date_indices) > 1:
            date_indices = sorted(
                date_indices, key=lambda i: _get_date_column_sort_key(frame.iloc[:, i])
            )
        primary_index, *other_indices = date_indices
        names = [normalize_column_name(name) for name in frame.columns]
        dates = parse_dates(frame.iloc[:, primary_index], date_order)
        for index in other_indices:
            # Date, KO, Date, PEP: series that were pasted side by side, each with its own dates.
            has_same_name = names[index].rstrip("0123456789._ ") == names[primary_index]
            if has_same_name and not parse_dates(frame.iloc[:, index], date_order).equals(dates):
                raise InputError(
                    f"columns {primary_index + 1} and {index + 1} contain different dates. Use one "
                    "date column for all series, or save each series as a file in one directory",
                    ErrorCode.INVALID_DATA,
                )
            text = f"Left out {frame.columns[index]!r}, an additional date column."
            self.notes.append(Note(text, NoteCode.INPUT_DROPPED))
        if "time" in names and (time_index := names.index("time")) not in date_indices:
            time_texts = to_string_series(frame.iloc[:, time_index]).str.strip()
            if _are_times_of_day(time_texts):
                dates += parse_time_of_day(time_texts.replace("", "0:00")).fillna(pd.Timedelta(0))
                date_indices = [*date_indices, time_index]
        text = f"Took the dates from column {primary_index + 1}."
        self.notes.append(Note(text, NoteCode.INPUT_READ))
        dates = dates.rename(frame.columns[primary_index])
        return drop_columns_by_index(frame, date_indices), dates

    def _assemble_date_components(
        self, frame: pd.DataFrame, variable_names: Collection[str]
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """Return ``frame`` without its year, month, day and time columns, and the dates they give.

        Return ``frame`` and None if those columns are absent, are in ``variable_names``, or do not
        form valid dates that order the rows.
        """
        index_by_component = _find_date_components(frame)
        components = list(index_by_component)
        indices = list(index_by_component.values())
        if len(indices) < 2 or any(str(frame.columns[i]) in variable_names for i in indices):
            return frame, None
        # Prefer all components, but fall back to fewer: a column named "min" may be a minimum.
        min_component_count = min(_CALENDAR_COMPONENT_COUNT, len(indices))
        for component_count in reversed(range(min_component_count, len(indices) + 1)):
            used_indices = indices[:component_count]
            texts = (
                frame.iloc[:, used_indices]
                .set_axis(components[:component_count], axis=1)
                .apply(to_string_series)
            )
            times = texts.iloc[:, _CALENDAR_COMPONENT_COUNT:].apply(pd.to_numeric, errors="coerce")
            if not all(times[component].isin(range(60)).all() for component in times):
                continue
            dates = pd.to_datetime({"day": "1", **texts}, errors="coerce")
            has_day = component_count >= _CALENDAR_COMPONENT_COUNT
            if dates.notna().all() and (dates.is_unique or (has_day and is_monotonic(dates))):
                text = f"Took the dates from {format_names(frame.columns[used_indices])}."
                self.notes.append(Note(text, NoteCode.INPUT_READ))
                return drop_columns_by_index(frame, used_indices), dates
        return frame, None


def _get_date_column_sort_key(column: pd.Series) -> tuple[bool, bool]:
    """Return a key that sorts a date ``column`` last if it is constant or often repeats.

    Such a column is more likely a date of export or of birth than the date of each row.
    """
    return column.nunique() < 2, not has_mostly_distinct_times(column)


def _find_date_components(frame: pd.DataFrame) -> dict[str, int]:
    """Map "year", "month" and so on to column indices of ``frame``, until a component is absent."""
    names = [normalize_column_name(name).lstrip("#") for name in frame.columns]
    index_by_component: dict[str, int] = {}
    for component, aliases in _DATE_COMPONENT_ALIASES.items():
        matches = [
            index
            for index, name in enumerate(names)
            if name in aliases and index not in index_by_component.values()
        ]
        if not matches:
            break
        index_by_component[component] = matches[0]
    return index_by_component


def has_mostly_distinct_times(times: pd.Series) -> bool:
    """Return whether ``times`` vary, and have at least half as many distinct values as rows."""
    distinct_count = times.nunique()
    return distinct_count > 1 and 2 * distinct_count >= times.count()


def drop_date_columns(
    frame: pd.DataFrame, date_indices: list[int]
) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``frame`` without the unparsed columns at ``date_indices``, and a note on each."""
    notes = [
        Note(f"Left out {frame.columns[index]!r}, which contains dates.", NoteCode.INPUT_DROPPED)
        for index in date_indices
    ]
    return drop_columns_by_index(frame, date_indices), notes


def drop_constant_date_columns(
    frame: pd.DataFrame, date_indices: list[int]
) -> tuple[pd.DataFrame, list[int], list[Note]]:
    """Drop the date columns of ``frame``, at ``date_indices``, that hold a single date.

    Return the remaining table, the new indices of its date columns, and notes. Nothing is dropped
    if there are fewer than three rows, or if a column ``time`` has ordered times of day, which a
    constant date completes.
    """
    if len(frame) < 3 or not date_indices:
        return frame, date_indices, []
    names = [normalize_column_name(name) for name in frame.columns]
    if "time" in names:
        time_texts = to_string_series(frame.iloc[:, names.index("time")]).str.strip()
        # One day's time series, unlike the finishing times of a race, has its times in order.
        if _are_times_of_day(time_texts) and is_monotonic(parse_time_of_day(time_texts).dropna()):
            return frame, date_indices, []
    constant_indices = [index for index in date_indices if _is_constant(frame.iloc[:, index])]
    notes = [
        Note(f"Left out {frame.columns[index]!r}, a constant date.", NoteCode.INPUT_DROPPED)
        for index in constant_indices
    ]
    remaining_indices = [
        index - sum(dropped_index < index for dropped_index in constant_indices)
        for index in date_indices
        if index not in constant_indices
    ]
    return drop_columns_by_index(frame, constant_indices), remaining_indices, notes


def _is_constant(column: pd.Series) -> bool:
    """Return whether ``column`` has fewer than two distinct non-empty values."""
    return len(set(column.dropna().unique()[:3]) - {""}) < 2


def _are_times_of_day(texts: pd.Series) -> bool:
    """Return whether all non-empty ``texts`` are times of day, such as 9:30."""
    return bool(texts[texts != ""].str.fullmatch(TIME_OF_DAY_REGEX, case=False).all())


def drop_columns_by_index(frame: pd.DataFrame, indices: list[int]) -> pd.DataFrame:
    """Return ``frame`` without the columns at ``indices``. Their names may be duplicated."""
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), indices)] if indices else frame


def merge_duplicate_dates(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``frame`` with the rows of each date in its index merged, and notes.

    Raise if such rows have different non-missing values in a column.
    """
    if frame.index.is_unique:
        return frame, []
    groups = frame.groupby(level=0, sort=True)
    conflict_mask = groups.nunique() > 1
    if conflict_mask.any(axis=None):
        row_index, column_index = np.argwhere(conflict_mask.to_numpy())[0]
        raise InputError(
            f"the date {format_timestamp(conflict_mask.index[row_index])} occurs more than once, "
            f"with different values of {frame.columns[column_index]!r}. Keep one row for each "
            "date, or, if the rows are not a time series, set the option dates to ignore. If "
            "another column is the time, name it in the option time_column",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    duplicate_dates = frame.index[frame.index.duplicated()]
    text = (
        f"Merged {len(duplicate_dates):,} duplicate rows, the first dated "
        f"{format_timestamp(duplicate_dates[0])}."
    )
    return groups.first(), [Note(text, NoteCode.INPUT_DROPPED)]


def format_timestamp(index_label: object) -> str:
    """Format ``index_label``: a time, with any midnight omitted, or a pair of trial and step."""
    if isinstance(index_label, tuple):
        return f"step {format_timestamp(index_label[-1])} of trial {index_label[0]}"
    return str(index_label).removesuffix(" 00:00:00")
