"""The option ``time_column``: parsing of times of any sortable type."""

import re
import warnings
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.column_selection import match_column_names
from hiddentree.data.inference import numerals
from hiddentree.data.inference.column_names import matches_role
from hiddentree.data.time_index.dates import (
    DATE_DETECTION_ROW_COUNT,
    MONTH_REGEX,
    TIME_OF_DAY_REGEX,
    YEAR_PATTERN,
    find_date_columns,
    is_monotonic,
    parse_dates,
    parse_time_of_day,
    to_string_series,
)
from hiddentree.data.time_index.timeline import drop_columns_by_index
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import FloatArray

_DIGITS_PATTERN = re.compile(r"(\d{1,30})")
CALENDAR_TERM_PATTERN = re.compile(
    rf"(?<![a-z])(?:{MONTH_REGEX}|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|spring|summer|autumn|fall|winter|morning|afternoon|evening|ago|(?<=[\d ])[ap]m)(?![a-z])",
    re.IGNORECASE,
)
_COMPACT_DATE_PATTERN = re.compile(r"\d{5,8}(?:\.0)?")
# Fewer distinct numbers of five to eight digits may all be valid dates by chance.
_MIN_COMPACT_DATE_COUNT = 10


def extract_time_columns(
    frame: pd.DataFrame,
    requested_names: Sequence[Hashable],
    date_order: str | None,
    *,
    requires_match: bool,
) -> tuple[pd.DataFrame, pd.Series | None, list[Note]]:
    """Return ``frame`` without the time columns ``requested_names``, each row's time, and notes.

    Several columns, such as a year and a week, are combined into their lexicographic rank. An
    absent column is an error if ``requires_match``, and otherwise makes the times None.
    ``date_order`` is the option ``dates``.
    """
    all_names = frame.columns.tolist()
    names = match_column_names(requested_names, all_names, requires_match=requires_match)
    if not names or len(names) < len(requested_names):
        return frame, None, []
    indices = [all_names.index(name) for name in names]
    notes = [Note(f"Took the order of the rows from {format_names(names)}.", NoteCode.INPUT_READ)]
    times = [parse_time_column(frame.iloc[:, index], date_order) for index in indices]
    if len(times) == 1:
        return drop_columns_by_index(frame, indices), times[0], notes
    keys = pd.concat(times, axis=1, ignore_index=True)
    ranks = keys.groupby(list(keys)).ngroup()
    return drop_columns_by_index(frame, indices), ranks.rename(" and ".join(map(str, names))), notes


def parse_time_column(
    column: pd.Series, date_order: str | None, *, allows_ranks: bool = True
) -> pd.Series:
    """Return ``column`` as dates, or as numbers that increase with time; NaN where missing.

    ``date_order`` is the option ``dates``. Raise if the values cannot be parsed or ordered, or,
    unless ``allows_ranks``, if they are neither dates nor numbers.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        if allows_ranks:
            return column.cat.codes.where(column.notna()).rename(column.name)
        column = column.astype(object).infer_objects()
        dtype = column.dtype
    if dtype.kind == "m":
        return column.dt.total_seconds()
    if find_date_columns(column.to_frame()):
        if _has_date_values(column):
            return parse_dates(column, date_order).rename(column.name)
        with suppress(InputError):
            return parse_dates(column, date_order).rename(column.name)
    if (date_texts := insert_date_separators(column)) is not None:
        return parse_dates(date_texts, date_order).rename(column.name)
    if dtype.kind in "biuf":
        return column.astype(float) if column.hasnans or dtype.kind == "b" else column
    codes, labels = pd.factorize(to_string_series(column).str.strip())
    ranks = _convert_labels_to_times(labels.tolist(), column.name, allows_ranks)
    return pd.Series(ranks[codes], column.index, name=column.name)


def expand_compact_dates(frame: pd.DataFrame, variable_names: Collection[str]) -> pd.DataFrame:
    """Return ``frame`` with slashes inserted into compact dates, such as 311220.

    Only the columns that are named like times, and are not in ``variable_names``, are converted.
    """
    for index, name in enumerate(frame.columns.tolist()):
        has_time_name = matches_role("timestamp", name) or matches_role("time", name)
        if has_time_name and str(name) not in variable_names:
            date_texts = insert_date_separators(frame.iloc[:, index])
            if date_texts is not None:
                frame = frame.copy(deep=False)
                frame.isetitem(index, date_texts)
    return frame


def insert_date_separators(column: pd.Series) -> pd.Series | None:
    """Return ``column`` with slashes if it has dates such as 311220 or 12312020, or else None.

    The result is also None for fewer than ``_MIN_COMPACT_DATE_COUNT`` distinct values, for equally
    spaced numbers, and for numbers that all start with a four-digit year.
    """
    first_values = [
        str(value).strip() for value in np.asarray(column.array[:DATE_DETECTION_ROW_COUNT]).tolist()
    ]
    if not any(map(_COMPACT_DATE_PATTERN.fullmatch, first_values)):
        return None
    texts = to_string_series(column).str.strip().str.removesuffix(".0")
    digits = texts[texts != ""].drop_duplicates()
    if len(digits) < _MIN_COMPACT_DATE_COUNT or not digits.str.fullmatch(r"\d{5,8}").all():
        return None
    width = 6 if digits.str.len().max() <= 6 else 8
    digits = digits.str.zfill(width)
    is_counter = digits.astype(int).sort_values().diff().nunique() == 1
    if is_counter or digits.str.match(YEAR_PATTERN.pattern).all():
        return None
    if width == 8 and not digits.str[4:].str.fullmatch(YEAR_PATTERN.pattern).all():
        return None
    formats = ("%d%m%y", "%m%d%y", "%y%m%d") if width == 6 else ("%d%m%Y", "%m%d%Y")
    parses = [pd.to_datetime(digits, format=pattern, errors="coerce") for pattern in formats]
    valid_parses = [dates for dates in parses if not dates.hasnans]
    # Sorted numbers, such as the times of day from 140100 to 141259, must be sorted as dates too.
    if not valid_parses or (is_monotonic(digits) and not any(map(is_monotonic, valid_parses))):
        return None
    padded_texts = texts.str.zfill(width)
    return (padded_texts.str[:2] + "/" + padded_texts.str[2:4] + "/" + padded_texts.str[4:]).where(
        texts != ""
    )


def _has_date_values(column: pd.Series) -> bool:
    """Return whether ``column`` holds date objects or mostly date text, whatever its name."""
    return column.dtype.kind in "MO" and bool(find_date_columns(column.to_frame("values")))


def _convert_labels_to_times(
    labels: list[str], column_name: Hashable, allows_ranks: bool
) -> FloatArray:
    """Return numbers that put the time ``labels`` in order, with NaN for a missing value.

    Numeric labels give their values, and other labels their ranks in calendar or natural order.
    Raise, naming ``column_name``, if the labels cannot be ordered, or need ranks and
    ``allows_ranks`` is false.
    """
    texts = numerals.normalize_text(pa.array(labels, pa.string()))
    is_present = ~numerals.get_membership_mask(
        numerals.compute_match_keys(texts), numerals.NUMERIC_MISSING_TOKENS
    )
    for values in numerals.parse_by_decimal_mark(texts).values():
        if not np.isnan(values[is_present]).any():
            return values
    if not allows_ranks:
        raise InputError(
            f"start and end need dates or numbers, but time_column {column_name!r} has labels such "
            f"as {labels[is_present.argmax()]!r}. Write them as numbers or like 2024-01-31 09:30",
            ErrorCode.INVALID_OPTION,
        )
    ranks = _rank_calendar_labels(pd.Series(labels, dtype=object).where(is_present))
    if not np.isnan(ranks[is_present]).any():
        return ranks
    indices = np.flatnonzero(is_present).tolist()
    _validate_sortable_labels([labels[i] for i in indices], column_name)
    keys = [_compute_sort_key(labels[i]) for i in indices]
    rank_by_key = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    ranks = np.full(len(labels), np.nan)
    ranks[indices] = [rank_by_key[key] for key in keys]
    return ranks


def _rank_calendar_labels(labels: pd.Series) -> FloatArray:
    """Return the chronological ranks of ``labels`` such as "9:30" or "March 2024".

    The ranks are NaN unless all labels are times of day, or all have a month name and a year.
    """
    texts = labels.dropna()
    times = pd.Series(np.nan, labels.index)
    if texts.str.fullmatch(TIME_OF_DAY_REGEX, case=False).all():
        times = parse_time_of_day(texts)
    elif texts.str.match(rf"(?=.*\b{MONTH_REGEX}).*\b{YEAR_PATTERN.pattern}\b", case=False).all():
        with warnings.catch_warnings(action="ignore"):  # pandas warns of abbreviated zones.
            times = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return np.asarray(times.rank(method="dense").reindex(labels.index), float)


def _validate_sortable_labels(labels: list[str], column_name: Hashable) -> None:
    """Raise unless ``labels`` differ only in their numbers, or are codes of one width.

    A calendar term, such as a weekday, also raises, as do three or more numbers with a non-leading
    year. The message names ``column_name``.
    """
    has_one_pattern = len({_DIGITS_PATTERN.sub("0", label) for label in labels}) == 1
    has_one_width = len(set(map(len, labels))) == 1
    for label in labels:
        numbers = _DIGITS_PATTERN.findall(label)
        is_code = has_one_width and not any(map(YEAR_PATTERN.fullmatch, numbers))
        # In "31/01 2024", the order of the other two numbers is unknown.
        is_ambiguous = len(numbers) > 2 and _has_nonleading_year(numbers)
        if is_ambiguous or CALENDAR_TERM_PATTERN.search(label) or not (has_one_pattern or is_code):
            raise InputError(
                f"time_column {column_name!r} contains {label!r}, whose order as text is not its "
                "order in time. Write it as a number or like 2024-01-31, or pass an ordered "
                "categorical",
                ErrorCode.INVALID_DATA,
            )


def _has_nonleading_year(numbers: list[str]) -> bool:
    """Return whether ``numbers`` includes a year, but does not start with one."""
    return any(map(YEAR_PATTERN.fullmatch, numbers[1:])) and not YEAR_PATTERN.fullmatch(numbers[0])


def _compute_sort_key(label: str) -> tuple[str | int, ...]:
    """Return the text and the integers of ``label``, for natural sorting.

    The integers are reversed if they include a year but do not start with one.

    >>> sorted(["W10 2023", "W1 2024", "W9 2023"], key=_compute_sort_key)
    ['W9 2023', 'W10 2023', 'W1 2024']
    """
    parts = _DIGITS_PATTERN.split(label)
    if _has_nonleading_year(parts[1::2]):
        parts[1::2] = reversed(parts[1::2])
    return tuple(int(part) if i % 2 else part for i, part in enumerate(parts))
