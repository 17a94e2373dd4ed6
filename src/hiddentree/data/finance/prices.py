"""Extraction of one column of closing prices per ticker from a table in any provider's layout."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from hiddentree.data.finance.field_names import (
    find_close_column,
    has_quote_field_names,
    make_close_note,
    normalize_field_name,
)
from hiddentree.data.finance.long_format import find_long_format_columns, pivot_by_ticker
from hiddentree.data.finance.price_checks import has_quote_values
from hiddentree.data.finance.wide_format import select_wide_format_closes
from hiddentree.data.inference.column_names import TICKER_COLUMN_NAMES
from hiddentree.diagnostics import Note

# A browser's copy number, such as " (1)", and the file extensions.
_FILE_SUFFIX_REGEX = r"(?i)( \(\d+\))?(\.(csv|tsv|txt|xls[xmb]?|ods|parquet|pq|gz))+$"
_STOOQ_STEM_REGEX = r"(.+?)(?:_us)?_[dwm]|(.+)\.us"
_HISTORY_REGEX = r"(stock[ _])?(price[ _])?(historical[ _-]?(data|prices|quotes)|history)"
_TICKER_AFFIX_REGEX = (
    rf"(?i)^({_HISTORY_REGEX}|daily(_adjusted)?)[ _-]+|[ _-]+({_HISTORY_REGEX}|daily|prices|data)$"
)


class TickerHint(NamedTuple):
    """What the source of a table implies about the security whose prices it may hold.

    Attributes
    ----------
    name
        The column name to give the closing prices, if the table holds a single security.
    is_single_security
        Whether the table is known to hold a single security, as each file of a directory is.
    """

    name: str
    is_single_security: bool


DEFAULT_TICKER_HINT = TickerHint("close", is_single_security=False)


def extract_close_prices(
    frame: pd.DataFrame,
    dates: pd.Series | None,
    ticker_hint: TickerHint,
    decode_values: Callable[[pd.DataFrame], tuple[pd.DataFrame, list[Note]]],
) -> tuple[pd.DataFrame, pd.Series | None, list[Note]]:
    """Return one column of closing prices per ticker in ``frame``, each row's date, and notes.

    A table that is neither quotes nor in long format is returned unchanged, with its ``dates``.
    Without ``dates``, only a two-level header of tickers and fields is recognized. ``ticker_hint``
    names the column of a single security. ``decode_values`` converts the prices of a long-format
    table to numbers before the pivot.
    """
    notes: list[Note] = []
    if dates is not None or frame.columns.nlevels > 1:
        frame, notes = select_wide_format_closes(frame)
    if dates is None:
        return frame, None, notes
    if long_format_columns := find_long_format_columns(frame, dates):
        ticker_index, value_index = long_format_columns
        values, decoding_notes = decode_values(frame.iloc[:, [value_index]])
        closes, pivot_notes = pivot_by_ticker(frame.iloc[:, ticker_index], values.iloc[:, 0], dates)
        notes += decoding_notes + pivot_notes
        return closes.reset_index(drop=True), pd.Series(closes.index), notes
    close_index = find_close_column(frame.columns)
    if close_index is not None and (
        ticker_hint.is_single_security
        or (has_quote_field_names(frame.columns) and has_quote_values(frame))
    ):
        notes.append(make_close_note(frame.columns[close_index]))
        frame = frame.iloc[:, [close_index]].set_axis([ticker_hint.name], axis=1)
    elif ticker_hint.is_single_security and frame.shape[1] == 1:
        frame = frame.set_axis([ticker_hint.name], axis=1)
    return frame, dates, notes


def is_single_security(frame: pd.DataFrame, date_indices: list[int]) -> bool:
    """Return whether ``frame`` has dates, at ``date_indices``, and the prices of one security."""
    names = [name for index, name in enumerate(frame.columns) if index not in date_indices]
    has_prices = len(names) == 1 or has_quote_field_names(names)
    has_ticker_column = any(normalize_field_name(name) in TICKER_COLUMN_NAMES for name in names)
    return bool(date_indices) and has_prices and not has_ticker_column


def parse_ticker_from_file_name(file_name: str) -> str:
    """Return the ticker in ``file_name``, without the affixes that providers add.

    >>> file_names = ["ko_us_d.csv", "KO Historical Data (1).csv", "BRK.B.csv.gz"]
    >>> [parse_ticker_from_file_name(name) for name in file_names]
    ['KO', 'KO', 'BRK.B']
    """
    stem = re.sub(_FILE_SUFFIX_REGEX, "", file_name)
    if stooq_match := re.fullmatch(_STOOQ_STEM_REGEX, stem):
        return (stooq_match[1] or stooq_match[2]).upper()
    return re.sub(_TICKER_AFFIX_REGEX, "", stem) or stem
