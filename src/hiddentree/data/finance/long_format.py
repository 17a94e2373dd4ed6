"""Price tables in long format: a row per date and ticker."""

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.finance.date_join import join_on_dates
from hiddentree.data.finance.field_names import (
    QUOTE_FIELDS,
    find_close_column,
    has_quote_field_names,
    normalize_field_name,
)
from hiddentree.data.finance.price_checks import parse_column_head
from hiddentree.data.inference import numerals
from hiddentree.data.inference.column_names import (
    TICKER_COLUMN_NAMES,
    TRIAL_COLUMN,
    normalize_column_name,
)
from hiddentree.data.inference.subjects import is_subject_column
from hiddentree.data.time_index.dates import to_string_series
from hiddentree.data.time_index.timeline import RowTimeIndex
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError

# Both empirical: higher values admit untidier price tables, and more tables of other kinds.
_DUPLICATE_KEY_PROPORTION_LIMIT = 0.1  # Of the rows that repeat a date and a ticker.
_MAX_DISTINCT_DATE_PROPORTION = 0.75  # Two complete series would have 0.5.


def find_long_format_columns(frame: pd.DataFrame, dates: pd.Series) -> tuple[int, int] | None:
    """Return the indices of the ticker and value columns of a long-format ``frame``, or None.

    ``dates`` has the date of each row.
    """
    if TRIAL_COLUMN in map(normalize_column_name, frame.columns):
        return None
    fields = [normalize_field_name(name) for name in frame.columns]
    close_index = find_close_column(frame.columns)
    ticker_index = next(
        (fields.index(name) for name in TICKER_COLUMN_NAMES if name in fields), None
    )
    if (
        ticker_index is not None
        and close_index is not None
        and _is_nearly_unique_key(dates, frame.iloc[:, ticker_index])
    ):
        return ticker_index, close_index

    # Any column may contain the tickers, if each date has a row for each of its values.
    has_prices = close_index is not None and (
        "close" in fields[close_index] or has_quote_field_names(frame.columns)
    )
    if not (has_prices or len(fields) == 2):
        return None
    if dates.nunique() > _MAX_DISTINCT_DATE_PROPORTION * len(dates):
        return None
    if ticker_index is not None:
        candidate_indices = [ticker_index]
    else:
        ticker_dtype_kinds = "Oi" if has_prices else "O"
        candidate_indices = [
            index
            for index, dtype in enumerate(frame.dtypes)
            if dtype.kind in ticker_dtype_kinds
            and index != close_index
            and fields[index] not in QUOTE_FIELDS
            # The tickers become the names of nodes, which must not disclose subjects.
            and (has_prices or not is_subject_column(frame.iloc[:, index]))
        ]
    for index in candidate_indices:
        tickers = frame.iloc[:, index]
        if _is_nearly_unique_key(dates, tickers) and 2 * tickers.nunique() <= len(frame):
            value_index = 1 - index if close_index is None else close_index
            has_numbers = np.isfinite(parse_column_head(frame, value_index)).any()
            return (index, value_index) if has_numbers else None
    return None


def _is_nearly_unique_key(dates: pd.Series, tickers: pd.Series) -> bool:
    """Return whether under 10% of the rows repeat an earlier pair of ``dates`` and ``tickers``."""
    duplicate_count = pd.MultiIndex.from_arrays([dates, tickers]).dropna().duplicated().sum()
    return bool(duplicate_count / len(dates) < _DUPLICATE_KEY_PROPORTION_LIMIT)


def pivot_by_ticker(
    tickers: pd.Series, values: pd.Series, dates: pd.Series
) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``values`` with a column per ticker and an index of ``dates``, and notes.

    Missing ``values`` are dropped, and variant spellings of ``tickers`` are merged. Raise if a
    value has no ticker or no date, or if a ticker has conflicting values on one date.
    """
    rows = pd.DataFrame({"ticker": _unify_spellings(tickers), "value": values, "date": dates})
    rows = rows[values.notna()]
    lacks_ticker = rows["ticker"] == ""
    if lacks_ticker.any():
        raise InputError(
            f"row {lacks_ticker.idxmax()} has no {tickers.name!r}. Fill it in",
            ErrorCode.INVALID_DATA,
        )
    text = f"Made a column of {values.name!r} for each {tickers.name!r}."
    notes = [Note(text, NoteCode.INPUT_READ)]
    price_frames = []
    for ticker, ticker_rows in rows.groupby("ticker", sort=False):
        time_index = RowTimeIndex(ticker_rows["date"])
        closes = ticker_rows[["value"]].set_axis([ticker], axis=1)
        closes, sort_notes = time_index.sort_rows(closes, requires_valid_times=True)
        price_frames.append(time_index.apply_index(closes))
        notes += sort_notes
    wide_frame, join_notes = join_on_dates(price_frames)
    return wide_frame, notes + join_notes


def _unify_spellings(tickers: pd.Series) -> np.ndarray:
    """Return ``tickers``, with variants in case or padding replaced by the most frequent one."""
    codes, spellings = pd.factorize(to_string_series(tickers))
    texts = numerals.normalize_text(pa.array(spellings.tolist(), pa.string()))
    match_keys = numerals.compute_match_keys(texts).to_pylist()
    spelling_by_key: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        spelling_by_key.setdefault(match_keys[code], spellings[code].strip())
    return np.array([spelling_by_key[key] for key in match_keys], object)[codes]
