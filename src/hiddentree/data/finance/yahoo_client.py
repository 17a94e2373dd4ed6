"""Requests for one ticker's closes through yfinance, with retries of transient failures."""

import datetime as dt
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
lazy import yfinance as yf
lazy from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

from hiddentree.data.finance.yfinance_adapter import YahooServerError, create_monitored_ticker
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names

HISTORY_REQUEST_OPTIONS: dict[str, str | bool] = {
    "interval": "1d",
    "auto_adjust": True,
    "actions": False,
    "keepna": True,  # Otherwise yfinance silently drops a bar of zeros.
    "repair": True,
}
# The repair converts pence to pounds and back, which changes the last digits of a close.
_REPAIR_RELATIVE_TOLERANCE = 1e-12
_CACHE_NOTICE = "The tickers fetched so far are cached"

# The JSON content of a cache file. "closes" and "repairs" are keyed by ISO date, and "repairs" is
# None if no repair ran. "fetched" is a UTC timestamp, and "timezone" is that of the exchange.
type TickerRecord = dict[str, Any]


def fetch_closes(
    symbol: str,
    start: dt.date,
    end: dt.date,
    session: object,
    retry_delays: Sequence[float],
    cached_days: Sequence[str],
) -> TickerRecord | None:
    """Download the closes of ``symbol`` from ``start`` to before ``end``, for completed days.

    A transient failure is retried after each of ``retry_delays``, in seconds. So is a response that
    does not span ``cached_days``, since an outage and a delisting are indistinguishable. The result
    is None if Yahoo has no closes, or if the last response still does not span those days.
    ``session`` is an HTTP session for yfinance, or None. Raise `InputError` if a failure is
    permanent, or persists after the last retry.
    """
    attempt_count = len(retry_delays) + 1
    for delay in [*retry_delays, None]:
        try:
            record = _request_closes(symbol, start, end, session)
            if _covers_date_range(record, cached_days):
                return record
            if delay is None:
                return None
        except YFRateLimitError:
            cause = f"Yahoo's rate limit stopped {symbol}"
            remedy = "try again later"
        except YahooServerError as error:
            cause = f"could not download {symbol}: {error},"
            remedy = "try again later"
        except OSError as error:  # The base class of both HTTP clients' errors.
            cause = f"could not download {symbol} ({_format_exception(error)}),"
            remedy = "check the network, and try again"
        except InputError, ImportError:
            raise
        except Exception as error:  # yfinance propagates whatever its parser raises.
            raise InputError(
                f"could not download {symbol} ({_format_exception(error)}). {_CACHE_NOTICE}",
                ErrorCode.DOWNLOAD_FAILED,
            ) from error
        if delay is not None:
            time.sleep(delay)
    raise InputError(
        f"{cause} {attempt_count} times. {_CACHE_NOTICE}: {remedy}", ErrorCode.DOWNLOAD_FAILED
    )


def _covers_date_range(record: TickerRecord | None, days: Sequence[str]) -> bool:
    """Return whether all ``days`` lie between the first and the last close of ``record``."""
    if not days:
        return True
    if record is None:
        return False
    return min(record["closes"]) <= min(days) and max(days) <= max(record["closes"])


def _request_closes(
    symbol: str, start: dt.date, end: dt.date, session: object
) -> TickerRecord | None:
    """Return the record of ``symbol`` from ``start`` to before ``end``; None if it is empty.

    There is no retry. The response is parsed without and with yfinance's repair, to record what the
    repair changes. Raise `InputError` if Yahoo rejects the request, and `YahooServerError` for a
    server failure or an infinite close.
    """
    request_time = pd.Timestamp.now("UTC")
    ticker, proxy = create_monitored_ticker(symbol, session)

    def read_closes(*, repair: bool) -> pd.Series:
        request_options = HISTORY_REQUEST_OPTIONS | {"repair": repair}
        return ticker.history(start=str(start), end=str(end), **request_options)["Close"]

    try:
        with _set_yfinance_error_suppression(suppress_errors=False):
            raw_closes = read_closes(repair=False)
    except Exception as error:
        was_rejected = proxy.client_error_message or isinstance(error, YFTickerMissingError)
        if proxy.request_exception or not was_rejected:
            raise
        if proxy.client_error_message and not proxy.has_no_prices:
            raise InputError(
                f"could not download {symbol}: {proxy.client_error_message}",
                ErrorCode.DOWNLOAD_FAILED,
            ) from None
        return None
    if raw_closes.empty:
        return None

    metadata = {
        "fetched": request_time.isoformat(timespec="seconds"),
        "yfinance": version("yfinance"),
        "timezone": str(raw_closes.index.tz),
    }
    try:
        # The repair requests hourly bars, which often do not exist.
        with _set_yfinance_error_suppression(suppress_errors=True):
            repaired_closes = read_closes(repair=True)
    except Exception as error:  # A bug in the repair must not make the ticker unavailable.
        repaired_closes = raw_closes
        metadata["repair_error"] = _format_exception(error)
    if proxy.request_exception:
        raise proxy.request_exception

    comparison = pd.DataFrame({"before": raw_closes, "after": repaired_closes})
    comparison = comparison[
        comparison.index.date < request_time.tz_convert(raw_closes.index.tz).date()
    ]
    comparison.index = comparison.index.strftime("%Y-%m-%d")
    if infinite_days := comparison.index[np.isinf(comparison).any(axis=1)].tolist():
        raise YahooServerError(f"Yahoo returned infinite closes on {format_names(infinite_days)}")
    is_repaired = ~np.isclose(
        comparison["before"],
        comparison["after"],
        rtol=_REPAIR_RELATIVE_TOLERANCE,
        atol=0,
        equal_nan=True,
    )
    closes = comparison["after"].where(is_repaired, comparison["before"]).dropna()
    if closes.empty:
        return None
    repairs = comparison[is_repaired].astype(object).where(comparison.notna(), None)
    return metadata | {
        "repairs": None if "repair_error" in metadata else repairs.to_dict("index"),
        "closes": closes.to_dict(),
    }


@contextmanager
def _set_yfinance_error_suppression(*, suppress_errors: bool) -> Iterator[None]:
    """Within the context, make yfinance log errors if ``suppress_errors``, or else raise them."""
    previous_setting = yf.config.debug.hide_exceptions
    yf.config.debug.hide_exceptions = suppress_errors
    try:
        yield
    finally:
        yf.config.debug.hide_exceptions = previous_setting


def _format_exception(error: Exception) -> str:
    """Return the type and the message of ``error``."""
    return f"{type(error).__name__}: {error}"
