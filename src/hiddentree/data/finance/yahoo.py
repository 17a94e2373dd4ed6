"""Download of adjusted closing prices from Yahoo Finance, with a cache per ticker and period."""

import datetime as dt
import json
import math
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.data.finance.yahoo_client import HISTORY_REQUEST_OPTIONS, TickerRecord, fetch_closes
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.option_types import to_unique_strings
from hiddentree.progress import track_progress

TICKER_PATTERN = re.compile(r"[A-Z0-9^][A-Z0-9.^=&_-]{0,31}")
RETRY_DELAYS_SECONDS = (5.0, 20.0, 60.0)


def download_prices(
    tickers: Iterable[str],
    start: str | dt.date,
    end: str | dt.date,
    output_path: str | os.PathLike[str],
    *,
    cache_directory: str | os.PathLike[str],
    refresh: bool = False,
    session: object = None,
    retry_delays: Sequence[float] = RETRY_DELAYS_SECONDS,
) -> None:
    """Write the adjusted closes of ``tickers`` to a CSV file, and their metadata to a JSON file.

    Parameters
    ----------
    tickers : iterable of str
        Yahoo symbols, in any case.
    start, end : str or date
        The closes run from ``start`` up to the day before ``end``, or up to the last day that
        has ended at all of the tickers' exchanges, if that is earlier.
    output_path : path-like
        The CSV file. The metadata file has the same name with the suffix ``.json``.
    cache_directory : path-like
        A directory with a file for each ticker and period. A ticker is fetched only if its file
        is absent, or if more days of the period have ended since it was written.
    refresh : bool
        Whether to ignore the cache.
    session : object, optional
        An HTTP session for yfinance to use.
    retry_delays : sequence of float
        The seconds to wait before each retry of a transient failure.

    Raises
    ------
    InputError
        If a ticker cannot be fetched, or has a close that is not positive. The other tickers
        remain in the cache, and ``output_path`` is not written.
    """
    symbols = _parse_symbols(tickers)
    start_date = _parse_date("start", start)
    end_date = _parse_date("end", end)
    if start_date >= end_date:
        raise InputError(
            f"start ({start_date}) must come before end ({end_date})", ErrorCode.CONFLICTING_OPTIONS
        )

    cache_paths = {
        symbol: Path(cache_directory) / f"{quote(symbol, safe='')}_{start_date}_{end_date}.json"
        for symbol in symbols
    }
    records = {}
    for symbol, path in track_progress(cache_paths.items(), "Downloading"):
        record = _load_cache_file(path) if path.exists() and not refresh else None
        current_timestamp = pd.Timestamp.now("UTC").isoformat(timespec="seconds")
        if record is None or _is_stale(record, end_date, current_timestamp):
            cached_days = list(record["closes"]) if record else []
            fetched_record = fetch_closes(
                symbol, start_date, end_date, session, retry_delays, cached_days
            )
            if fetched_record:
                record = fetched_record
                write_text(path, json.dumps(record, indent=1))
            elif record is None:
                continue
            else:  # Yahoo drops a delisted ticker's history. The cache file is not updated.
                record |= {"found_missing": current_timestamp}
        records[symbol] = record

    request_dates = (
        _get_exchange_date(record.get("found_missing") or record["fetched"], record)
        for record in records.values()
    )
    stop_day = str(min([end_date, *request_dates]))
    records = {symbol: _truncate_record(record, stop_day) for symbol, record in records.items()}
    missing_symbols = [symbol for symbol in symbols if not records.get(symbol, {}).get("closes")]
    if missing_symbols:
        raise InputError(
            f"Yahoo has no prices for {', '.join(missing_symbols)} from {start_date} to "
            f"{end_date}. A ticker may be misspelt, delisted or not yet listed: correct it, or "
            "remove it from tickers",
            ErrorCode.DOWNLOAD_FAILED,
        )
    _validate_records(records, cache_paths)

    closes = pd.DataFrame(
        {symbol: record.pop("closes") for symbol, record in records.items()}, dtype=float
    )
    metadata = {
        "source": "Yahoo Finance",
        "start": str(start_date),
        "end": str(end_date),
        "until": stop_day,
        "request": HISTORY_REQUEST_OPTIONS,
        "tickers": records,
    }
    write_text(Path(output_path).with_suffix(".json"), json.dumps(metadata, indent=2) + "\n")
    write_text(output_path, to_escaped_csv(closes.sort_index().rename_axis("Date").reset_index()))


def _parse_symbols(tickers: Iterable[str]) -> Sequence[str]:
    """Return the distinct ``tickers`` in uppercase. Raise if there are none, or one is invalid."""
    symbols = to_unique_strings([ticker.upper() for ticker in to_unique_strings(tickers)])
    if not symbols:
        raise InputError("tickers is empty: name at least one", ErrorCode.INVALID_OPTION)
    for symbol in symbols:
        if not TICKER_PATTERN.fullmatch(symbol):
            raise InputError(
                f"{symbol!r} is not a Yahoo symbol, such as KO, BRK-B or ^DJI",
                ErrorCode.INVALID_OPTION,
            )
    return symbols


def _parse_date(option_name: str, value: str | dt.date) -> dt.date:
    """Return ``value``, the ISO 8601 setting of the option ``option_name``, as a date."""
    try:
        return dt.datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise InputError(
            f"{option_name} must be a date such as 2015-01-31, got {value!r}",
            ErrorCode.INVALID_OPTION,
        ) from None


def _load_cache_file(path: Path) -> TickerRecord | None:
    """Return the record in ``path``, or None if it has an infinite close and needs refetching.

    Raise `InputError` if the file is not a valid record.
    """
    try:
        record = json.loads(path.read_bytes())
        _get_coverage_end_date(record)  # Validates the timestamp and the time zone.
        closes = {day: float(close) for day, close in record["closes"].items()}
        record.pop("found_missing", None)  # It describes one request, not the closes.
        return record | {"closes": closes} if all(map(math.isfinite, closes.values())) else None
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(
            f"{path} is damaged. Delete it, and it will be fetched again", ErrorCode.UNREADABLE_FILE
        ) from None


def _is_stale(record: TickerRecord, end_date: dt.date, current_timestamp: str) -> bool:
    """Return whether a day before ``end_date`` has ended since ``record`` was fetched."""
    return _get_coverage_end_date(record) < min(
        end_date, _get_exchange_date(current_timestamp, record)
    )


def _get_exchange_date(timestamp: str, record: TickerRecord) -> dt.date:
    """Return the date of ``timestamp`` in the time zone of the exchange in ``record``."""
    return pd.Timestamp(timestamp).tz_convert(record["timezone"]).date()


def _get_coverage_end_date(record: TickerRecord) -> dt.date:
    """Return the first day that had not ended when ``record`` was fetched."""
    return _get_exchange_date(record["fetched"], record)


def _truncate_record(record: TickerRecord, stop_day: str) -> TickerRecord:
    """Return ``record`` for the days before ``stop_day``, with its ``first`` and ``last`` days."""

    def select_earlier_days[Value](values_by_day: Mapping[str, Value]) -> dict[str, Value]:
        return {day: value for day, value in values_by_day.items() if day < stop_day}

    closes = select_earlier_days(record["closes"])
    repairs = record.get("repairs")
    return record | {
        "first": min(closes, default=None),
        "last": max(closes, default=None),
        "repairs": repairs and select_earlier_days(repairs),
        "closes": closes,
    }


def _validate_records(records: dict[str, TickerRecord], cache_paths: dict[str, Path]) -> None:
    """Raise if ``records`` has a non-positive close; warn of unrepaired or truncated closes.

    Both mappings are keyed by ticker, and the messages name the files in ``cache_paths``.
    """
    invalid_locations = []
    for symbol, record in records.items():
        if invalid_days := [day for day, close in record["closes"].items() if close <= 0]:
            invalid_locations.append(
                f"{symbol} on {format_names(invalid_days)} (cached in {cache_paths[symbol]})"
            )
        if "repair_error" in record:
            warnings.warn(
                f"yfinance could not repair {symbol} ({record['repair_error']}), so its closes "
                "are as Yahoo returned them",
                stacklevel=3,
            )
        if "found_missing" in record:
            warnings.warn(
                f"Yahoo no longer has {symbol}, so its closes end on {record['last']}, as cached "
                f"in {cache_paths[symbol]}. The next download requests it again",
                stacklevel=3,
            )
    if invalid_locations:
        raise InputError(
            f"adjusted closes are zero or negative for {'; '.join(invalid_locations)}. Choose a "
            "period without those days, remove the ticker, or delete its file to fetch it again",
            ErrorCode.INVALID_DATA,
        )
