"""The selection of the rows between the options ``start`` and ``end``."""

from contextlib import suppress

import pandas as pd

from hiddentree.data.column_selection import match_column_names
from hiddentree.data.time_index.dates import has_utc_offsets, parse_dates
from hiddentree.data.time_index.time_columns import parse_time_column
from hiddentree.data.time_index.timeline import format_timestamp
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions


def get_period_mask(
    frame: pd.DataFrame, times: pd.Series | None, options: ReadOptions
) -> tuple[pd.Series, Note]:
    """Return the mask of the rows of ``frame`` from ``start`` to before ``end``, and a note on it.

    ``times`` were extracted from ``frame`` to sort it. A missing time is in no period. Raise
    `InputError` if ``times`` is None, if a bound is not of their type, or if the period has no row.
    """
    bound_by_name = {
        name: bound
        for name, bound in (("start", options.start), ("end", options.end))
        if bound is not None
    }
    period_text = " and ".join(f"{name}={bound}" for name, bound in bound_by_name.items())
    if times is None or times.isna().all():
        raise InputError(
            f"the table has no dates, so {period_text} cannot select rows: name its column of "
            "dates or years in the option time_column, or omit start and end",
            ErrorCode.INVALID_OPTION,
        )
    times = _restore_written_times(frame, times, options)
    has_dates = times.dtype.kind == "M"
    time_range = f"from {format_timestamp(times.min())} to {format_timestamp(times.max())}"
    row_mask = times.notna()
    for name, bound in bound_by_name.items():
        limit = _convert_bound(bound, has_dates)
        if limit is None:
            raise InputError(
                f"{name}={bound} must be {'a date' if has_dates else 'a number'}, since the "
                f"table's times run {time_range}",
                ErrorCode.INVALID_OPTION,
            )
        row_mask &= times >= limit if name == "start" else times < limit
    if not row_mask.any():
        raise InputError(
            f"the period with {period_text} has no rows: the table's times run {time_range}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    column_text = f", in the column {times.name!r}" if len(options.time_column) > 1 else ""
    text = f"Selected {row_mask.sum():,} of the {len(times):,} rows, by {period_text}{column_text}."
    return row_mask, Note(text, NoteCode.INPUT_READ)


def _restore_written_times(
    frame: pd.DataFrame, times: pd.Series, options: ReadOptions
) -> pd.Series:
    """Return the times as ``frame`` writes them, where its sort key ``times`` has ranks or UTC.

    Of several time columns, the first is used. Raise `InputError` if it has only labels.
    """
    all_names = frame.columns.tolist()
    time_names = match_column_names(options.time_column, all_names, requires_match=False)
    name = time_names[0] if time_names else times.name
    if name not in all_names:  # The dates were assembled from a year, a month and so on.
        return times
    column = frame.iloc[:, all_names.index(name)]
    date_order = None if options.dates == "ignore" else options.dates
    if times.dtype.kind != "M":
        times = parse_time_column(column, date_order, allows_ranks=False)
    if times.dtype.kind == "M" and has_utc_offsets(column):
        return parse_dates(column, date_order, in_local_time=True).rename(name)
    return times


def _convert_bound(bound: str | float, has_dates: bool) -> pd.Timestamp | float | None:
    """Return ``bound`` as a date if ``has_dates``, and otherwise as a number; None if impossible.

    A number is decoded as it would be in a column of dates.

    >>> [str(_convert_bound(bound, has_dates=True)) for bound in (2005, 20050131, 7)]
    ['2005-01-01 00:00:00', '2005-01-31 00:00:00', 'None']
    """
    if isinstance(bound, str):
        return pd.Timestamp(bound) if has_dates else None
    if not has_dates:
        return bound
    with suppress(InputError):
        return pd.Timestamp(parse_dates(pd.Series([bound], name="date")).iloc[0])
    return None
