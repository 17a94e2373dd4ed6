"""Price tables in wide format: a row per date, and a column per ticker and field."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

from hiddentree.data.finance.field_names import (
    CLOSE_FIELDS,
    QUOTE_FIELDS,
    find_close_column,
    find_field_header_row,
    has_quote_field_names,
    make_close_note,
    normalize_field_name,
)
from hiddentree.data.finance.price_checks import is_price_series, parse_column_head
from hiddentree.diagnostics import Note

_FIELD_REGEX = r"(?P<field>(?:adj(?:usted)?[ ._]*)?close|adjusted|open|high|low|volume)"
_TICKER_REGEX = r"(?P<ticker>.+?)"
_SEPARATOR_REGEX = r"['\"]?[ ._:,|-]+['\"]?"
# These match names such as Close_KO and KO.Close, and printed tuples such as ('Close', 'KO').
_FIELD_FIRST_PATTERN = re.compile(
    rf"(?:\(')?{_FIELD_REGEX}{_SEPARATOR_REGEX}{_TICKER_REGEX}(?:'\))?", re.IGNORECASE
)
_TICKER_FIRST_PATTERN = re.compile(
    rf"(?:\(')?{_TICKER_REGEX}{_SEPARATOR_REGEX}{_FIELD_REGEX}(?:'\))?", re.IGNORECASE
)
_INSPECTED_COLUMN_COUNT = 9


class _QuoteColumn(NamedTuple):
    """The ticker and the field that a column's name combines."""

    ticker: Hashable
    field: Hashable


def select_wide_format_closes(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return each ticker's column of closes in ``frame``, named by the ticker, and notes.

    A ``frame`` that is not a wide-format table of quotes is returned unchanged.
    """
    columns = _parse_quote_columns(frame.columns)
    close_indices_by_ticker: dict[Hashable, list[int]] = {}
    for index, column in columns.items():
        if normalize_field_name(column.field) in CLOSE_FIELDS:
            close_indices_by_ticker.setdefault(column.ticker, []).append(index)
    if not close_indices_by_ticker:
        return frame, []
    selected_indices = []
    for indices in close_indices_by_ticker.values():
        # If one ticker's download fails, yfinance adds an empty Adj Close to the others' Close.
        nonempty_indices = [index for index in indices if frame.iloc[:, index].notna().any()]
        fields = [columns[index].field for index in nonempty_indices or indices]
        preferred_field = fields[find_close_column(fields) or 0]
        selected_indices += [index for index in indices if columns[index].field == preferred_field]
    if frame.columns.nlevels == 1 and not _are_mostly_prices(frame, selected_indices):
        return frame, []
    tickers = [columns[index].ticker for index in selected_indices]
    notes = [make_close_note(columns[index].field) for index in selected_indices]
    return frame.iloc[:, selected_indices].set_axis(tickers, axis=1), notes


def _are_mostly_prices(frame: pd.DataFrame, column_indices: list[int]) -> bool:
    """Return whether most of the first nine columns at ``column_indices`` are price series."""
    indices = column_indices[:_INSPECTED_COLUMN_COUNT]
    price_column_count = sum(is_price_series(parse_column_head(frame, index)) for index in indices)
    return 2 * price_column_count > len(indices)


def _parse_quote_columns(names: pd.Index) -> dict[int, _QuoteColumn]:
    """Map each column's index to the ticker and field that its name combines, as in Close_KO.

    The result is empty unless the column ``names`` are those of a table of quotes.
    """
    if names.nlevels == 2:
        header_rows = [[str(name) for name in names.get_level_values(level)] for level in (0, 1)]
        field_level = find_field_header_row(header_rows)
        if field_level is None:
            return {}
        ticker_level = 1 - field_level
        return {
            index: _QuoteColumn(name[ticker_level], name[field_level])
            for index, name in enumerate(names)
            if name[ticker_level]
        }
    columns = {}
    for index, name in enumerate(map(str, names)):
        match = _FIELD_FIRST_PATTERN.fullmatch(name) or _TICKER_FIRST_PATTERN.fullmatch(name)
        if (
            match
            and normalize_field_name(name) not in QUOTE_FIELDS
            and normalize_field_name(match["ticker"]) != "adj"
        ):
            columns[index] = _QuoteColumn(match["ticker"], match["field"])
    fields = [column.field for column in columns.values()]
    return columns if 2 * len(columns) > len(names) and has_quote_field_names(fields) else {}
