"""Detection and parsing of the date columns of a table."""

import datetime
import re
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiddentree.data.inference.column_names import matches_role, normalize_column_name
from hiddentree.data.inference.numerals import NUMERIC_MISSING_TOKENS
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError

MONTH_REGEX = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
YEAR_PATTERN = re.compile(r"(?:1[89]|2[01])\d\d")
TIME_OF_DAY_REGEX = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_TIME_ZONE_REGEX = r" ?(?:z|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|utc|gmt|[a-z]{1,3}t)"
_NUMERIC_DATE_REGEX = r"\d{1,2}/\d{1,2}/\d\d(?:\d\d)?|\d{1,2}[-.]\d{1,2}[-.](?:\d\d)?\d\d"
_CALENDAR_DATE_REGEX = "|".join(
    [
        r"[12]\d{3}[-/.]\d{1,2}[-/.]\d{1,2}",  # 2024-01-31
        _NUMERIC_DATE_REGEX,  # 31.01.2024, 1/31/24
        r"(?:19|20)\d\d(?:[-/m](?:0[1-9]|1[012])|[- ]?q[1-4])|[01]?\d/(?:19|20)\d\d",  # 2024Q1
        rf"(?:\d\d?\.?[- /]?)?{MONTH_REGEX}[- /]?(?:\d\d?[a-z]{{0,2}},? )?\d{{2,4}}",  # Jan 3, 2024
        rf"\d{{4}}[- ]{MONTH_REGEX}(?:[- ]\d\d?)?",  # 2024 Jan 31, 2024 Jan
    ]
)
DATETIME_PATTERN = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?P<date>{_CALENDAR_DATE_REGEX})"
    rf"(?:(?:t|,? +)(?P<time>{TIME_OF_DAY_REGEX})(?P<zone>{_TIME_ZONE_REGEX})?)?",
    re.IGNORECASE,
)
_UTC_OFFSET_REGEX = r"(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?$"
# Text that may be a date in an unsupported format: it has digits, but is not a number.
_POSSIBLE_DATE_PATTERN = re.compile(r".*\d\d.*[^\d.,].*|.*[^\d.,].*\d\d.*|(\d+\.){2}\d+\.?")
_DATE_FORMATS_BY_ORDER = {
    "day-first": "%d/%m/%Y",
    "month-first": "%m/%d/%Y",
    "year-first": "%y/%m/%d",
}
DATE_DETECTION_ROW_COUNT = 32
_ENCODING_DETECTION_ROW_COUNT = 1000


class _NumericDateEncoding(NamedTuple):
    """A convention for writing dates as numbers, such as 20240131 or Unix time.

    Attributes
    ----------
    minimum, maximum
        The range of the numbers that encode plausible dates.
    parser_options
        The keyword arguments with which `pandas.to_datetime` decodes the numbers.
    is_distinctive
        Whether sorted numbers in that range are unlikely to be anything but dates.
    """

    minimum: float
    maximum: float
    parser_options: dict[str, str]
    is_distinctive: bool


_YYYYMMDD_ENCODING = _NumericDateEncoding(
    1800_01_01, 2200_01_01, {"format": "%Y%m%d"}, is_distinctive=True
)
_YEAR_ENCODING = _NumericDateEncoding(1800, 2200, {"format": "%Y"}, is_distinctive=False)
_NUMERIC_DATE_ENCODINGS = [
    _YYYYMMDD_ENCODING,
    _NumericDateEncoding(1800_01, 2200_01, {"format": "%Y%m"}, is_distinctive=False),
    _YEAR_ENCODING,
    # Excel's serial dates, and Unix time in seconds and in milliseconds.
    _NumericDateEncoding(1e4, 8e4, {"unit": "D", "origin": "1899-12-30"}, is_distinctive=False),
    _NumericDateEncoding(1e8, 5e9, {"unit": "s"}, is_distinctive=True),
    _NumericDateEncoding(1e11, 5e12, {"unit": "ms"}, is_distinctive=True),
]
_MAX_ENCODED_DATE = max(encoding.maximum for encoding in _NUMERIC_DATE_ENCODINGS)


def to_string_series(column: pd.Series) -> pd.Series:
    """Return ``column`` as strings, with the empty string for a missing value."""
    return column.astype(str).where(column.notna(), "")


def find_date_columns(frame: pd.DataFrame) -> list[int]:
    """Return the indices of the date columns of ``frame``, with those named as dates first."""
    names = frame.columns.tolist()
    dtypes = frame.dtypes.tolist()
    samples = _sample_object_columns(
        frame, [i for i, dtype in enumerate(dtypes) if dtype.kind == "O"]
    )
    date_indices = []
    for index, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
        if dtype.kind == "M" or (index in samples and _are_date_values(name, samples[index])):
            date_indices.append(index)
            continue
        may_encode_dates = matches_role("timestamp", name) or (
            index == 0 and (dtype == np.int64 or _has_digit_strings(samples.get(index, ())))
        )
        if may_encode_dates and _infer_numeric_date_encoding(frame.iloc[:, index]):
            date_indices.append(index)
    return sorted(date_indices, key=lambda index: not matches_role("date", names[index]))


def _sample_object_columns(frame: pd.DataFrame, indices: list[int]) -> dict[int, np.ndarray]:
    """Map each of the column ``indices`` to its first ``DATE_DETECTION_ROW_COUNT`` values.

    If those include no text, the column's first non-empty values are used instead.
    """
    if not indices:
        return {}
    head_values = frame.iloc[:DATE_DETECTION_ROW_COUNT, indices].to_numpy(object)
    samples = dict(zip(indices, head_values.T, strict=True))
    for index in indices:
        if not any(isinstance(value, str) and value for value in samples[index]):
            column = frame.iloc[:, index].dropna()
            samples[index] = np.asarray(column[column != ""][:DATE_DETECTION_ROW_COUNT], object)
    return samples


def _are_date_values(name: Hashable, values: Collection[object]) -> bool:
    """Return whether the ``values`` of the column ``name`` are date objects or mostly date text."""
    if any(isinstance(value, datetime.date | pd.Period) for value in values):
        return True
    texts = {value.strip().lower() for value in values if isinstance(value, str)}
    texts -= NUMERIC_MISSING_TOKENS
    # Unparsable dates must be detected and then rejected, since the rows may be in reverse order.
    pattern = _POSSIBLE_DATE_PATTERN if matches_role("date", name) else DATETIME_PATTERN
    return 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts)


def _has_digit_strings(values: Collection[object]) -> bool:
    """Return whether any of ``values``, as text, consists only of digits."""
    return any(str(value).strip().isdecimal() for value in values)


def _infer_numeric_date_encoding(column: pd.Series) -> _NumericDateEncoding | None:
    """Return the numeric date encoding that the name and values of ``column`` imply, or None."""
    name = normalize_column_name(column.name)
    values = column.array[:_ENCODING_DETECTION_ROW_COUNT]
    if values.dtype.kind not in "iuf":
        values = pd.to_numeric(np.asarray(values, object).astype(str), errors="coerce")
    values = pd.Series(values).to_numpy(float, na_value=np.nan)
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    differences = np.diff(values)
    is_sorted = (differences >= 0).all() or (differences <= 0).all()
    encodings = _NUMERIC_DATE_ENCODINGS if matches_role("timestamp", name) else [_YYYYMMDD_ENCODING]
    for encoding in encodings:
        if values.min() < encoding.minimum or values.max() > encoding.maximum:
            continue
        # A "time" of 40,000 may be a duration, and a "year" that repeats is a variable.
        has_distinct_years = encoding is _YEAR_ENCODING and differences.all()
        is_date_by_values = is_sorted and (encoding.is_distinctive or has_distinct_years)
        if is_date_by_values or matches_role("date", name):
            return encoding
    return None


def parse_dates(
    column: pd.Series, date_order: str | None = None, *, in_local_time: bool = False
) -> pd.Series:
    """Return ``column`` as timestamps without a time zone, with NaT for a missing value.

    ``date_order`` is the option ``dates``. If it is None, the order of day, month and year is
    inferred. Intraday times with a time zone are converted to UTC, unless ``in_local_time``. Raise
    `InputError` if a value is not a date, or if that order is ambiguous.
    """
    if column.dtype.kind == "M":
        timestamps = pd.Series(pd.DatetimeIndex(column), index=column.index)
        return timestamps.dt.tz_localize(None) if in_local_time else _remove_time_zone(timestamps)
    codes, distinct_values = pd.factorize(to_string_series(column))
    texts = pd.Series(distinct_values, dtype=str).str.strip()
    texts = texts.mask(texts.str.lower().isin(NUMERIC_MISSING_TOKENS))
    if encoding := _infer_numeric_date_encoding(column):
        parses_by_order = {"number": _decode_numeric_dates(texts, encoding)}
    else:
        parses_by_order = _parse_date_candidates(texts, date_order, in_local_time)
    best_order = min(parses_by_order, key=lambda order: parses_by_order[order].isna().sum())
    dates = parses_by_order[best_order]

    def format_first_location(distinct_value_mask: pd.Series) -> str:
        """Return the row, column and text of the first value in ``distinct_value_mask``."""
        row_index = distinct_value_mask.to_numpy()[codes].argmax()
        text = distinct_values[codes[row_index]]
        return f"row {column.index[row_index]}, column {column.name!r}: {text!r}"

    unparsed_mask = dates.isna() & texts.notna()
    if unparsed_mask.any():
        order_clause = ""
        remedy = "Write it like 2024-01-31"
        if best_order in _DATE_FORMATS_BY_ORDER:
            order_clause = f" with the {best_order.replace('-', ' ')}"
        elif texts.dropna().str.fullmatch(r"\d{1,4}([.,]\d+)?").all():  # Such as decimal years.
            remedy += ", or name the column in the option time_column to read it as numbers"
        elif dates.isna().all():
            remedy += ", or name the column in the option time_column to sort it as text"
        raise InputError(
            f"{format_first_location(unparsed_mask)} is not a date{order_clause}. {remedy}, or, if "
            "the order of the rows is correct or irrelevant, set the option dates to ignore",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    complete_parses = [
        parse for parse in parses_by_order.values() if parse.count() == dates.count()
    ]
    monotonic_parses = [parse for parse in complete_parses if is_monotonic(parse.dropna())]
    dates, *alternative_parses = monotonic_parses or complete_parses
    for alternative_parse in alternative_parses:
        conflict_mask = (alternative_parse != dates) & texts.notna()
        if conflict_mask.any():
            raise InputError(
                f"{format_first_location(conflict_mask)} does not show which number is the day and "
                "which the month. Set the option dates to day-first or month-first, or to ignore",
                ErrorCode.AMBIGUOUS_TABLE,
            )
    return pd.Series(dates.to_numpy()[codes], index=column.index)


def has_utc_offsets(column: pd.Series) -> bool:
    """Return whether any date in ``column`` has a time zone, or an offset after its time of day."""
    if column.dtype.kind in "Miuf":
        return column.dtype.kind == "M" and column.dt.tz is not None
    return bool(to_string_series(column).str.contains(r":\d\d.*[-+]\d").any())


def is_monotonic(values: pd.Series) -> bool:
    """Return whether ``values`` are non-decreasing or non-increasing."""
    return bool(values.is_monotonic_increasing or values.is_monotonic_decreasing)


def _remove_time_zone(timestamps: pd.Series) -> pd.Series:
    """Return naive ``timestamps``: in UTC if intraday, since local times repeat, or else local."""
    if timestamps.dt.tz and timestamps.dt.date.nunique() < timestamps.nunique():
        return timestamps.dt.tz_convert(None)
    return timestamps.dt.tz_localize(None)


def _decode_numeric_dates(texts: pd.Series, encoding: _NumericDateEncoding) -> pd.Series:
    """Return the dates that the numerals ``texts`` represent in ``encoding``, or NaT."""
    numbers = pd.to_numeric(texts, errors="coerce")
    numbers = numbers.where(numbers.between(1, _MAX_ENCODED_DATE))
    if "format" in encoding.parser_options:
        numbers = to_string_series(numbers).str.removesuffix(".0")
    return pd.to_datetime(numbers, errors="coerce", **encoding.parser_options)


def _parse_date_candidates(
    texts: pd.Series, date_order: str | None, in_local_time: bool
) -> dict[str, pd.Series]:
    """Map each plausible order of day, month and year to the dates that ``texts`` give in it.

    Only ``date_order`` is tried, unless it is None. If no text depends on the order, there is one
    entry, "ISO" or "unambiguous". A text that does not parse becomes NaT.
    """
    if texts.dropna().str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        return {"ISO": pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce")}
    parts = pc.extract_regex(pa.array(texts), f"(?i)^{DATETIME_PATTERN.pattern}$")
    date_texts, time_texts, zone_texts = (part.to_pandas() for part in parts.flatten())
    times_of_day = _parse_distinct(parse_time_of_day, time_texts.replace("", "0:00"))
    is_intraday = date_texts.nunique() < date_texts.count()
    if is_intraday and not in_local_time:
        # Convert to UTC, since local times repeat when daylight saving time ends.
        times_of_day -= _parse_distinct(_parse_utc_offsets, zone_texts)
    is_numeric = date_texts.fillna("").str.fullmatch(_NUMERIC_DATE_REGEX)
    unambiguous_dates = _parse_distinct(_parse_unambiguous_dates, date_texts.mask(is_numeric))
    if not is_numeric.any():
        return {"unambiguous": unambiguous_dates + times_of_day}

    numeric_texts = date_texts.where(is_numeric).str.replace(r"[-.]", "/", regex=True)
    parses_by_order = {}
    for order in [date_order] if date_order else _DATE_FORMATS_BY_ORDER:
        dates = unambiguous_dates
        long_year_format = _DATE_FORMATS_BY_ORDER[order]
        for date_format in (long_year_format, long_year_format.replace("%Y", "%y")):
            dates = dates.fillna(pd.to_datetime(numeric_texts, format=date_format, errors="coerce"))
        parses_by_order[order] = dates + times_of_day
    if not date_order:
        if not is_monotonic(parses_by_order["year-first"].dropna()):
            del parses_by_order["year-first"]
        # Locales that separate the numbers with dots put the day before the month.
        has_dots = date_texts[is_numeric].str.contains(".", regex=False).all()
        if has_dots and parses_by_order["day-first"].count() == date_texts.count():
            del parses_by_order["month-first"]
    return parses_by_order


def _parse_distinct(parse: Callable[[pd.Series], pd.Series], texts: pd.Series) -> pd.Series:
    """Return ``parse(texts)``, parsing each distinct text once."""
    codes, distinct_texts = pd.factorize(texts, use_na_sentinel=False)
    return parse(pd.Series(distinct_texts)).iloc[codes].set_axis(texts.index)


def _parse_utc_offsets(zone_texts: pd.Series) -> pd.Series:
    """Return the offsets of ``zone_texts`` such as "+09:00" and "GMT-5"; zero for any other."""
    offsets = zone_texts.str.extract(_UTC_OFFSET_REGEX)
    hours = offsets["hours"].astype(float).fillna(0)
    minutes = 60 * hours + offsets["minutes"].astype(float).fillna(0)
    return pd.to_timedelta(minutes.where(offsets["sign"] == "+", -minutes), unit="min")


def _parse_unambiguous_dates(texts: pd.Series) -> pd.Series:
    """Parse ``texts`` with a leading year or a month name, such as 2024m01, Jan-24 or 2024Q1."""
    texts = texts.str.replace(r"^(\d{4})[mM](\d\d)$", r"\1-\2", regex=True)
    texts = texts.str.replace(rf"(?i)^({MONTH_REGEX})[- ](\d\d)$", r"1 \1 \2", regex=True)
    # A quarter becomes its last month.
    texts = texts.str.replace(
        r"[- ]?[qQ]([1-4])$", lambda match: f"-{3 * int(match[1]):02}", regex=True
    )
    return pd.to_datetime(texts, format="mixed", errors="coerce")


def parse_time_of_day(texts: pd.Series) -> pd.Series:
    """Return the time since midnight of ``texts`` such as "9:30" and "4:00:15 PM", or NaT."""
    midnight = pd.Timestamp("2000-01-01")
    return pd.to_datetime("2000-01-01 " + texts, format="mixed", errors="coerce") - midnight
