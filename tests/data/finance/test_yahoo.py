"""Price downloads through the real yfinance code, with an in-memory mock of the server."""

import json
from datetime import date
from functools import partial
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
import requests
import yfinance as yf
from studies import REPOSITORY_ROOT

from hiddentree.atomic_files import write_text
from hiddentree.data.finance.yahoo import download_prices
from hiddentree.data.table import read_table
from hiddentree.errors import InputError
from hiddentree.study.plan import Study
from hiddentree.study.stages import intake

DEFAULT_TIME_ZONE = "America/New_York"
DAYS = pd.bdate_range("2024-01-02", periods=4)


def make_error_response(status, code, description, root_key="chart"):
    """Return the HTTP ``status``, and a JSON body in the format of Yahoo's errors.

    The body holds the error's ``code`` and ``description`` under the top-level ``root_key``.
    """
    error = {"code": code, "description": description}
    return status, json.dumps({root_key: {"result": None, "error": error}})


class MockYahooServer(requests.adapters.BaseAdapter):
    """A transport adapter that imitates Yahoo's API in memory, without any network access.

    A test sets ``days``, and ``closes``, ``time_zones`` and ``failures`` by ticker.
    ``requested_tickers`` logs the ticker of each chart request.
    """

    def __init__(self):
        self.days = DAYS
        self.closes = {"KO": [60.0, 61.0, 59.5, 62.0], "^DJI": [37e3, None, 38e3, 39e3]}
        self.time_zones = {}
        self.failures = {}  # By ticker: statuses, responses or exceptions that precede success.
        self.should_fail = lambda query: True  # Selects the requests that receive those failures.
        self.requested_tickers = []

    def send(self, request, **_):
        """Return the response to a chart, quote or authentication token ("crumb") ``request``."""
        url = urlsplit(request.url)
        status, body = 200, "crumb"
        if "/chart/" in url.path:
            status, body = self.handle_chart_request(
                unquote(url.path.split("/")[-1]), parse_qs(url.query)
            )
        elif "/quote" in url.path:
            body = json.dumps({"quoteResponse": {"result": [], "error": None}})
        response = requests.Response()
        response.status_code = status
        response._content = body.encode()
        response.url = request.url
        response.request = request
        return response

    def handle_chart_request(self, ticker, query):
        """Log a chart request for ``ticker``, and return its HTTP status and body.

        ``query`` is the parsed query string. If ``should_fail(query)`` and the ticker has a pending
        failure, pop it: raise it if it is an exception, and otherwise return it as the response.
        """
        self.requested_tickers.append(ticker)
        if self.failures.get(ticker) and self.should_fail(query):
            failure = self.failures[ticker].pop()
            if isinstance(failure, Exception):
                raise failure
            return failure if isinstance(failure, tuple) else (failure, "<html>Sorry</html>")
        if ticker not in self.closes:
            return make_error_response(404, "Not Found", "No data found")
        if query["interval"] != ["1d"]:
            return make_error_response(422, "Unprocessable Entity", "1h data not available")
        time_zone = self.time_zones.get(ticker, DEFAULT_TIME_ZONE)
        open_times = (self.days + pd.Timedelta("9h30min")).tz_localize(time_zone).as_unit("s")
        start_timestamp = int(query.get("period1", [0])[0])
        end_timestamp = int(query.get("period2", [2**40])[0])
        closes = {
            timestamp: close
            for timestamp, close in zip(open_times.asi8.tolist(), self.closes[ticker], strict=True)
            if start_timestamp <= timestamp < end_timestamp
        }
        unadjusted_closes = [close and 2 * close for close in closes.values()]
        metadata = {
            "exchangeTimezoneName": time_zone,
            "instrumentType": "EQUITY",
            "currency": "USD",
        }
        quote = dict.fromkeys(["open", "high", "low", "close"], unadjusted_closes)
        quote["volume"] = [1000] * len(closes)
        chart = {
            "meta": metadata | {"validRanges": ["1d"]},
            "timestamp": list(closes),
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": list(closes.values())}]},
        }
        return 200, json.dumps({"chart": {"result": [chart], "error": None}})

    def close(self):
        pass


@pytest.fixture(scope="module", autouse=True)
def isolate_yfinance_cache(tmp_path_factory):
    """Redirect yfinance's on-disk cache to a temporary directory."""
    yf.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))


@pytest.fixture(autouse=True)
def disable_time_zone_cache(monkeypatch):
    """Make yfinance request each ticker's time zone in every test."""
    monkeypatch.setattr(yf.cache.get_tz_cache(), "lookup", lambda ticker: None)


@pytest.fixture
def set_clock(monkeypatch):
    """Provide a function that fixes the result of `pandas.Timestamp.now` at a UTC time."""

    def freeze_time(utc_time):
        now = pd.Timestamp(utc_time, tz="UTC")
        monkeypatch.setattr(pd.Timestamp, "now", lambda tz=None: now.tz_convert(tz))

    return freeze_time


@pytest.fixture
def read_metadata(tmp_path):
    """Provide a function that returns the metadata of the latest download."""
    return lambda: json.loads((tmp_path / "prices.json").read_text())


@pytest.fixture
def mock_server():
    """Provide a `MockYahooServer` with four days of closes for KO and ^DJI."""
    return MockYahooServer()


@pytest.fixture
def session(mock_server):
    """Provide an HTTP session whose every request goes to ``mock_server``."""
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, mock_server)
    return session


@pytest.fixture
def download_closes(session, tmp_path):
    """Provide a function that downloads prices from the mock server, and reads the output."""

    def download_and_read_closes(tickers, start="2024-01-01", end="2024-02-01", **options):
        """Download ``tickers`` from ``start`` to ``end``, and return prices.csv as a DataFrame.

        ``options`` are passed to `download_prices`.
        """
        output_path = tmp_path / "prices.csv"
        download_prices(
            tickers,
            start,
            end,
            output_path,
            cache_directory=tmp_path / "cache",
            session=session,
            retry_delays=[0, 0],
            **options,
        )
        return read_table(output_path).frame()

    return download_and_read_closes


def test_download_prices_valid_tickers_writes_adjusted_closes_and_metadata(
    download_closes, read_metadata
):
    frame = download_closes(["ko", "^DJI"])
    assert frame.index.tolist() == DAYS.tolist()
    assert frame.fillna(0).to_dict("list") == {
        "KO": [60, 61, 59.5, 62],
        "^DJI": [37e3, 0, 38e3, 39e3],
    }
    metadata = read_metadata()
    assert metadata["request"]["auto_adjust"] is True
    assert metadata["tickers"]["KO"]["yfinance"] == yf.__version__
    age = pd.Timestamp.now("UTC") - pd.Timestamp(metadata["tickers"]["KO"]["fetched"])
    assert pd.Timedelta(0) <= age < pd.Timedelta(hours=1)
    assert yf.config.debug.hide_exceptions


def test_download_prices_end_date_is_exclusive(download_closes):
    assert download_closes(["KO"], end=DAYS[-1].date()).index[-1] == DAYS[-2]


def test_download_prices_unfinished_day_is_omitted(download_closes, mock_server):
    today = pd.Timestamp.now(DEFAULT_TIME_ZONE).tz_localize(None).normalize()
    mock_server.days = pd.date_range(end=today, periods=4)
    assert download_closes(["KO"], end=today + pd.Timedelta(days=9))["KO"].tolist() == [
        60,
        61,
        59.5,
    ]


def test_download_prices_ticker_added_later_has_same_days(download_closes, mock_server, set_clock):
    mock_server.closes["PEP"] = [170.0, 171.0, 172.0, 173.0]
    set_clock("2024-01-04 15:00")
    assert download_closes(["KO"])["KO"].tolist() == [60, 61]
    set_clock("2024-01-05 15:00")
    assert download_closes(["KO", "PEP"]).to_dict("list") == {
        "KO": [60, 61, 59.5],
        "PEP": [170, 171, 172],
    }
    mock_server.requested_tickers = []
    set_clock("2024-01-06 04:00")  # Still the 5th in New York.
    assert len(download_closes(["KO", "PEP"])) == 3
    assert not mock_server.requested_tickers


def test_download_prices_exchanges_in_different_time_zones_end_on_same_day(
    download_closes, mock_server, set_clock, read_metadata
):
    mock_server.closes["7203.T"] = [25.0, 26.0, 27.0, 28.0]
    mock_server.time_zones["7203.T"] = "Asia/Tokyo"
    set_clock("2024-01-04 16:00")  # The 5th in Tokyo.
    assert download_closes(["7203.T"])["7203.T"].tolist() == [25, 26, 27]
    assert download_closes(["7203.T", "KO"]).to_dict("list") == {"7203.T": [25, 26], "KO": [60, 61]}
    assert read_metadata()["until"] == "2024-01-04"
    assert read_metadata()["tickers"]["7203.T"]["last"] == "2024-01-03"


def test_download_prices_finished_period_with_early_last_close_is_not_refetched(
    download_closes, mock_server, set_clock
):
    set_clock("2024-01-04 15:00")
    download_closes(["KO"])
    set_clock("2024-02-01 05:00")
    assert len(download_closes(["KO"])) == 4
    mock_server.requested_tickers = []
    set_clock("2025-01-01")
    assert len(download_closes(["KO"])) == 4
    assert not mock_server.requested_tickers


def test_download_prices_delisted_ticker_returns_cached_closes(
    download_closes, mock_server, set_clock
):
    set_clock("2024-01-04 15:00")
    download_closes(["KO"])
    del mock_server.closes["KO"]
    for day in ["2024-03-01", "2024-04-01"]:
        mock_server.requested_tickers = []
        set_clock(day)
        with pytest.warns(UserWarning, match="no longer has KO, so its closes end on 2024-01-03"):
            assert download_closes(["KO", "^DJI"]).count().to_dict() == {"KO": 2, "^DJI": 3}
    assert set(mock_server.requested_tickers) == {"KO"}


@pytest.mark.parametrize(
    "response_days", [DAYS[:0], DAYS[:1], DAYS[1:]], ids=["empty", "head", "tail"]
)
def test_download_prices_after_incomplete_response_returns_all_closes(
    response_days, download_closes, mock_server, set_clock
):
    set_clock("2024-01-04 15:00")
    download_closes(["KO"])
    set_clock("2024-03-01")
    closes = mock_server.closes["KO"]
    mock_server.days = response_days
    mock_server.closes["KO"] = closes[: len(response_days)]
    with pytest.warns(UserWarning, match="closes end on 2024-01-03"):
        assert download_closes(["KO"])["KO"].tolist() == [60, 61]
    mock_server.days = DAYS
    mock_server.closes["KO"] = closes
    assert download_closes(["KO"])["KO"].tolist() == closes


def test_download_prices_empty_response_for_cached_ticker_is_retried(
    download_closes, mock_server, set_clock
):
    set_clock("2024-01-04 15:00")
    download_closes(["KO"])
    set_clock("2024-03-01")
    mock_server.failures["KO"] = [make_error_response(404, "Not Found", "No data found")]
    mock_server.should_fail = lambda query: "period1" in query
    assert download_closes(["KO"])["KO"].tolist() == [60, 61, 59.5, 62]


@pytest.mark.parametrize(
    "overrides",
    [{"found_missing": "2024-03-01T00:00:00+00:00"}, {"closes": {"2024-01-02": np.inf}}],
)
def test_download_prices_truncated_or_infinite_cache_file_is_replaced(
    overrides, download_closes, set_clock, tmp_path
):
    set_clock("2024-03-01" if "closes" in overrides else "2024-01-04 15:00")
    download_closes(["KO"])
    (path,) = (tmp_path / "cache").iterdir()
    path.write_text(json.dumps(json.loads(path.read_bytes()) | overrides))
    set_clock("2024-04-01")
    assert download_closes(["KO"])["KO"].tolist() == [60, 61, 59.5, 62]


@pytest.mark.parametrize("close", [np.inf, -np.inf])
def test_download_prices_infinite_close_raises_and_caches_nothing(
    close, download_closes, mock_server, tmp_path
):
    mock_server.closes["KO"][2] = close
    with pytest.raises(InputError, match="infinite closes on '2024-01-04'"):
        download_closes(["KO"])
    assert not list(tmp_path.rglob("*.*"))
    mock_server.closes["KO"][2] = 59.5
    assert download_closes(["KO"])["KO"].tolist() == [60, 61, 59.5, 62]


def test_download_prices_close_in_wrong_unit_is_repaired_and_recorded(
    download_closes, mock_server, read_metadata
):
    mock_server.closes["KO"][1] = 6100.0
    for _ in ["fetched", "cached"]:
        assert download_closes(["KO", "^DJI"])["KO"].tolist() == pytest.approx([60, 61, 59.5, 62])
        repairs = {
            ticker: record["repairs"] for ticker, record in read_metadata()["tickers"].items()
        }
        change = {"before": 6100, "after": pytest.approx(61)}
        assert repairs == {"KO": {"2024-01-03": change}, "^DJI": {}}


def test_download_prices_hourly_request_raises_only_on_server_error(download_closes, mock_server):
    mock_server.days = pd.bdate_range(
        end=pd.Timestamp.now().normalize() - pd.Timedelta("9D"), periods=4
    )
    mock_server.closes["KO"][1] = None
    period = mock_server.days[0].date(), "2100-01-01"
    mock_server.failures["KO"] = [500] * 6
    mock_server.should_fail = lambda query: query["interval"] == ["1h"]
    with pytest.raises(InputError, match="could not download KO: Yahoo returned HTTP 500"):
        download_closes(["KO"], *period)
    assert download_closes(["KO"], *period)["KO"].tolist() == [60, 59.5, 62]


def test_download_prices_exception_in_repair_warns_and_is_recorded(
    download_closes, read_metadata, monkeypatch
):
    monkeypatch.setattr("yfinance.scrapers.history.PriceHistory._fix_zeroes", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="could not repair KO"):
        assert download_closes(["KO"])["KO"].tolist() == [60, 61, 59.5, 62]
    assert read_metadata()["tickers"]["KO"]["repairs"] is None


@pytest.mark.parametrize("close", [0.0, -1.0, -3.5])
def test_download_prices_nonpositive_close_raises_with_its_date(
    close, download_closes, mock_server, tmp_path
):
    mock_server.closes["KO"][2] = close
    with pytest.raises(InputError, match="zero or negative for KO on '2024-01-04' "):
        download_closes(["^DJI", "KO"])
    assert not (tmp_path / "prices.csv").exists()


def test_download_prices_cache_file_without_repairs_key_is_used_and_validated(
    download_closes, mock_server, read_metadata, tmp_path
):
    def write_cache_file(closes):
        """Write a cache file for KO with ``closes``, by date, and without the key "repairs"."""
        record = {
            "fetched": "2024-02-01T05:00:00+00:00",
            "yfinance": "1.9.0",
            "timezone": DEFAULT_TIME_ZONE,
        }
        record |= {"first": min(closes), "last": max(closes), "closes": closes}
        write_text(tmp_path / "cache/KO_2024-01-01_2024-02-01.json", json.dumps(record))

    write_cache_file({"2024-01-02": 60.0, "2024-01-31": 61.0})
    assert download_closes(["KO"])["KO"].tolist() == [60, 61]
    assert read_metadata()["tickers"]["KO"]["repairs"] is None
    write_cache_file({"2024-01-02": 60.0, "2024-01-31": -61.0})
    with pytest.raises(InputError, match="zero or negative for KO on '2024-01-31'"):
        download_closes(["KO"])
    assert not mock_server.requested_tickers


@pytest.mark.parametrize("query_key", ["range", "period1"], ids=["time zone", "prices"])
@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (500, "HTTP 500"),
        (403, "HTTP 403"),
        (200, "HTTP 200 with no chart"),
        (
            make_error_response(500, "Internal Server Error", "oops"),
            "HTTP 500 .Internal Server Error: oops",
        ),
        (make_error_response(200, "Internal Server Error", "oops"), "Internal Server Error: oops"),
        (make_error_response(200, "Forbidden", "no access"), "Forbidden: no access"),
        (
            make_error_response(401, "Unauthorized", "Invalid Crumb", "finance"),
            "HTTP 401.*Invalid Crumb",
        ),
        (make_error_response(503, "Not Found", "no backend"), "HTTP 503"),
        (requests.Timeout("too slow"), "Timeout: too slow"),
    ],
)
def test_download_prices_server_error_is_retried_and_reported(
    failure, reason, query_key, download_closes, mock_server
):
    mock_server.failures["KO"] = [failure] * 100
    mock_server.should_fail = lambda query: query_key in query
    with pytest.raises(InputError, match=f"could not download KO.*{reason}.*3 times"):
        download_closes(["KO"])
    mock_server.failures["KO"] = [failure] * 2
    assert download_closes(["KO"])["KO"].tolist() == [60, 61, 59.5, 62]


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("Data doesn't exist for startDate = 1", "no prices for KO"),
        ("Invalid input", "could not download KO.*Bad Request: Invalid input"),
    ],
)
def test_download_prices_client_error_is_not_retried(reason, message, download_closes, mock_server):
    mock_server.failures["KO"] = [make_error_response(400, "Bad Request", reason)] * 2
    mock_server.should_fail = lambda query: "period1" in query
    with pytest.raises(InputError, match=message):
        download_closes(["KO"])


def test_download_prices_repair_sends_no_second_request(download_closes, mock_server):
    download_closes(["KO"], end="2100-01-01")
    assert mock_server.requested_tickers == ["KO", "KO"]  # Its time zone, and its prices.


def test_download_prices_cached_ticker_is_refetched_only_with_refresh(download_closes, mock_server):
    download_closes(["KO"])
    mock_server.closes["KO"][0] = 70.0
    mock_server.requested_tickers = []
    assert download_closes(["KO", "^DJI"])["KO"].iloc[0] == 60
    assert set(mock_server.requested_tickers) == {"^DJI"}
    assert download_closes(["KO"], refresh=True)["KO"].iloc[0] == 70


def test_download_prices_transient_rate_limit_is_retried(download_closes, mock_server):
    mock_server.failures["KO"] = [429] * 4  # yfinance itself sends each request twice.
    assert len(download_closes(["KO"])) == 4


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (429, r"rate limit stopped \^DJI 3 times"),
        (503, r"could not download \^DJI"),
        (requests.ConnectionError("no route"), r"could not download \^DJI.*no route"),
    ],
)
def test_download_prices_failure_writes_no_output_and_preserves_cache(
    failure, message, download_closes, mock_server, tmp_path
):
    mock_server.failures["^DJI"] = [failure] * 100
    with pytest.raises(InputError, match=message):
        download_closes(["KO", "^DJI"])
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert mock_server.requested_tickers.count("^DJI") <= 6
    mock_server.failures = {}
    mock_server.requested_tickers = []
    assert list(download_closes(["KO", "^DJI"])) == ["KO", "^DJI"]
    assert "KO" not in mock_server.requested_tickers


def test_download_prices_unknown_tickers_are_all_reported(download_closes, tmp_path):
    with pytest.raises(InputError, match="no prices for KOO, GONE, LOST from"):
        download_closes(["KOO", "KO", "GONE", "LOST"])
    assert [path.name for path in tmp_path.rglob("*.*")] == ["KO_2024-01-01_2024-02-01.json"]


def test_download_prices_period_without_prices_raises(download_closes):
    with pytest.raises(InputError, match="no prices for KO from 2020-01-01"):
        download_closes(["KO"], "2020-01-01", "2020-02-01")


def test_download_prices_corrupt_cache_file_raises_with_its_path(download_closes, tmp_path):
    download_closes(["KO"])
    next((tmp_path / "cache").iterdir()).write_text("{")
    with pytest.raises(InputError, match=r"KO_.*json is damaged"):
        download_closes(["KO"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[]], "tickers is empty"),
        ([["../KO"]], "not a Yahoo symbol"),
        ([["KO"], "1/2/2024"], "start must be a date"),
        ([["KO"], "2024-03-01"], "must come before end"),
    ],
)
def test_download_prices_invalid_arguments_send_no_request(
    arguments, message, download_closes, mock_server
):
    with pytest.raises(InputError, match=message):
        download_closes(*arguments)
    assert not mock_server.requested_tickers


def test_download_closes_second_dataset_reuses_cached_tickers(
    mock_server, session, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "hiddentree.data.finance.yahoo.download_prices", partial(download_prices, session=session)
    )
    dataset = {"tickers": ["KO", "^DJI"], "start": date(2024, 1, 1), "end": date(2024, 2, 1)}
    job = (
        Study({"datasets": {"a": dataset}}, REPOSITORY_ROOT)
        .datasets["a"]
        .describe_download_closes_job(None)
    )
    intake.download_closes(job.settings, tmp_path / "downloads/a/closes.csv", None)
    initial_requests = list(mock_server.requested_tickers)
    intake.download_closes(job.settings, tmp_path / "downloads/b/closes.csv", None)
    assert mock_server.requested_tickers == initial_requests
    closes = read_table(tmp_path / "downloads/b/closes.csv").frame()
    assert closes["KO"].tolist() == mock_server.closes["KO"]
    assert (tmp_path / "downloads/b/closes.json").is_file()
