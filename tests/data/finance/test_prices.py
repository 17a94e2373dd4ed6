"""The same closing prices are read from each provider's file layout."""

import gzip

import numpy as np
import pandas as pd
import pytest

from hiddentree.data.table import read_table
from hiddentree.data.transforms import transform
from hiddentree.errors import InputError

DAYS = pd.bdate_range("2024-02-26", periods=30, name="Date", unit="us")
RANDOM_WALKS = np.random.default_rng(0).normal(0, 6, (30, 3)).cumsum(axis=0)
CLOSES = pd.DataFrame(
    (RANDOM_WALKS + np.array([160, 995, 2400])).round(2), DAYS, ["KO", "NA", "007"]
)


def make_quotes(ticker):
    """Return daily quotes of ``ticker``, in which only the field Adj Close equals `CLOSES`."""
    close = CLOSES[ticker]
    fields = {"Open": close + 1, "High": close + 9, "Low": close - 9, "Close": close[::-1].array}
    return pd.DataFrame(fields | {"Adj Close": close, "Volume": 1000})


QUOTES_BY_TICKER = pd.concat(
    {name: make_quotes(name) for name in CLOSES}, axis=1, names=["Ticker", "Price"]
)
QUOTES_BY_FIELD = QUOTES_BY_TICKER.swaplevel(axis=1).sort_index(axis=1)
LONG_FORMAT_QUOTES = QUOTES_BY_TICKER.stack("Ticker").reset_index()


def format_csv_with_date_format(date_format):
    """Return ``CLOSES`` as CSV, with its dates in ``date_format``."""
    return CLOSES.to_csv(date_format=date_format)


def format_csv_with_price_format(format_price, **options):
    """Return `CLOSES` as CSV, with ``format_price`` applied to each value.

    ``options`` are passed to `DataFrame.to_csv`.
    """
    return CLOSES.map(format_price).to_csv(**options)


def format_csv_with_flat_header(name_template):
    """Return the quotes as CSV, with each ticker and field joined by ``name_template``."""
    names = [name_template.format(ticker, field) for ticker, field in QUOTES_BY_TICKER]
    return QUOTES_BY_TICKER.set_axis(names, axis=1).to_csv()


def format_csv_with_line_below_header(text_line):
    """Return ``CLOSES`` as CSV, with ``text_line`` between the header and the data."""
    return CLOSES.to_csv().replace("\n", f"\n{text_line}\n", 1)


DECIMAL_MARK_SWAP = str.maketrans(",.", ".,")
TEXTS_BY_LAYOUT = {
    "clean": CLOSES.to_csv(),
    "tabs": CLOSES.to_csv(sep="\t"),
    "pipes": CLOSES.to_csv(sep="|"),
    "spaces": CLOSES.to_csv(sep=" "),
    "padded": CLOSES.to_csv().replace(",", " , "),
    "padded quotes": CLOSES.to_csv(quoting=1).replace(",", ", "),
    "old Mac": CLOSES.to_csv(lineterminator="\r"),
    "byte-order mark": "\ufeff" + CLOSES.to_csv(quoting=1, lineterminator="\r\n"),
    "declared separator": "sep=;\n" + CLOSES.to_csv(sep=";"),
    "trailing separators": CLOSES.to_csv().replace("\n", ",,\n") + ",,,,,\n" * 30,
    "trailing separator below the header": "Date,KO,NA,007\n"
    + CLOSES.to_csv(header=False).replace("\n", ",\n"),
    "newest first": CLOSES[::-1].to_csv(),
    "shuffled": CLOSES.sample(frac=1, random_state=0).to_csv(),
    "repeated row": pd.concat([CLOSES, CLOSES.iloc[[4]]]).to_csv(),
    "two downloads joined": CLOSES[:12].to_csv() + CLOSES[10:].to_csv(),
    "unnamed dates": CLOSES.rename_axis(None).to_csv(),
    "R row names": CLOSES.to_csv(index_label=False),
    "row numbers": CLOSES.reset_index().to_csv(),
    "dates last": CLOSES.reset_index().iloc[:, ::-1].to_csv(index=False),
    "title": "Closing prices, in dollars\nExported:,2024-05-01\n\n" + CLOSES.to_csv(),
    "padded title": "Prices,,,\nExported,2024-05-01,,\n,,,\n" + CLOSES.to_csv(),
    "comments": "# from a terminal\n# a, b, c, d\n" + CLOSES.to_csv(),
    "groups": ",Drinks,Other,\n" + CLOSES.to_csv(),
    "units": format_csv_with_line_below_header(",USD,USD,EUR"),
    "Bloomberg": format_csv_with_line_below_header("Dates,PX_LAST,PX_LAST,PX_LAST"),
    "footer": CLOSES.to_csv() + "Average,1,2,3\n\nSource: an exchange, 2024\n",
    "decimal comma": CLOSES.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "thousands": format_csv_with_price_format("${:,.2f}".format),
    "thousands points": format_csv_with_price_format(
        lambda price: f"{price:,.2f} €".translate(DECIMAL_MARK_SWAP), sep=";"
    ),
    "thousands apostrophes": format_csv_with_price_format(
        lambda price: f"CHF {price:,.2f}".replace(",", "'")
    ),
    "thousands spaces": format_csv_with_price_format(
        lambda price: f"{price:,.2f}".translate(DECIMAL_MARK_SWAP).replace(".", "\u202f")
    ),
    "day first": format_csv_with_date_format("%d/%m/%Y"),
    "month first": format_csv_with_date_format("%m/%d/%y"),
    "year first": format_csv_with_date_format("%y/%m/%d"),
    "compact dates": format_csv_with_date_format("%Y%m%d"),
    "unnamed compact dates": CLOSES[::-1].rename_axis(None).to_csv(date_format="%Y%m%d"),
    "month names": format_csv_with_date_format("%b %d, %Y"),
    "short month names": format_csv_with_date_format("%d-%b-%y"),
    "weekdays": format_csv_with_date_format("%A, %B %d, %Y"),
    "zones": CLOSES.tz_localize("America/New_York").to_csv(),
    "zone east": CLOSES.tz_localize("Asia/Tokyo").to_csv(),
    "Zulu": format_csv_with_date_format("%Y-%m-%dT%H:%M:%S.000Z"),
    "serial dates": CLOSES.set_axis((DAYS - pd.Timestamp("1899-12-30")).days).to_csv(),
    "epoch": CLOSES.set_axis(DAYS.as_unit("s").astype("int64").rename("time")).to_csv(),
    "split dates": CLOSES.assign(Year=2024, Month=DAYS.month, Day=DAYS.day).to_csv(index=False),
    "by ticker": QUOTES_BY_TICKER.to_csv(),
    "by field": QUOTES_BY_FIELD.to_csv(),
    "by field, index reset": QUOTES_BY_FIELD.reset_index().to_csv(index=False),
    "ticker.field": format_csv_with_flat_header("{}.{}"),
    "field_ticker": format_csv_with_flat_header("{1}_{0}"),
    "tuples": format_csv_with_flat_header("('{1}', '{0}')"),
    "long": LONG_FORMAT_QUOTES.to_csv(index=False),
    "long, by ticker": LONG_FORMAT_QUOTES.sort_values("Ticker").assign(Currency="USD").to_csv(),
    "long, other names": LONG_FORMAT_QUOTES[["Ticker", "Date", "Adj Close"]].to_csv(
        index=False, header=["series", "when", "value"]
    ),
}


def assert_equals_closes(frame):
    """Assert that ``frame`` equals ``CLOSES``, up to the order of its columns."""
    assert sorted(frame) == sorted(CLOSES)
    pd.testing.assert_frame_equal(frame[CLOSES.columns], CLOSES, check_freq=False)


@pytest.mark.parametrize("layout", TEXTS_BY_LAYOUT)
def test_read_table_any_text_layout_returns_closes(layout, read_content):
    assert_equals_closes(read_content(TEXTS_BY_LAYOUT[layout]))


@pytest.mark.parametrize(
    "frame", [CLOSES, QUOTES_BY_TICKER, QUOTES_BY_FIELD, LONG_FORMAT_QUOTES], ids=range(4)
)
@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_read_table_quotes_in_workbook_or_parquet_returns_closes(frame, suffix, tmp_path):
    path = tmp_path / f"prices.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_excel(path, startrow=2)
    assert_equals_closes(read_table(path).frame())


@pytest.mark.parametrize(
    "name_template", ["{}.csv", "{}_us_d.csv", "{} Historical Data (1).CSV", "daily_{}.csv.gz"]
)
def test_read_table_directory_with_file_per_ticker_returns_closes(name_template, tmp_path):
    for hour, ticker in enumerate(CLOSES, 15):
        content = make_quotes(ticker)[::-1].to_csv(date_format=f"%m/%d/%Y {hour}:00").encode()
        path = tmp_path / name_template.format(ticker)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    (tmp_path / "README.txt").write_text("Downloaded in May.")
    assert_equals_closes(read_table(tmp_path).frame())
    assert list(read_table(tmp_path, columns=["NA", "KO"]).frame()) == ["NA", "KO"]


def test_read_table_directory_of_yfinance_downloads_returns_closes(tmp_path):
    for ticker in CLOSES:
        QUOTES_BY_FIELD.xs(ticker, axis=1, level=1, drop_level=False).to_csv(
            tmp_path / f"{ticker}.csv"
        )
    assert_equals_closes(read_table(tmp_path).frame())


def test_read_table_numeric_tickers_preserve_leading_zeros(read_content):
    frame = read_content(
        "date,code,close\n"
        + "".join(f"2024-01-0{day},{code},{day}.5\n" for code in ["7203", "0700"] for day in (2, 3))
    )
    assert frame.to_dict("list") == {"7203": [2.5, 3.5], "0700": [2.5, 3.5]}


def test_read_table_late_listing_preserves_rows_of_other_tickers(tmp_path):
    make_quotes("KO").to_csv(tmp_path / "KO.csv")
    make_quotes("NA")[20:].to_csv(tmp_path / "NA.csv")
    assert read_table(tmp_path).frame().count().to_dict() == {"KO": 30, "NA": 10}


def test_read_table_directory_with_multi_ticker_file_names_that_file(tmp_path):
    make_quotes("KO").to_csv(tmp_path / "KO.csv")
    CLOSES.to_csv(tmp_path / "all.csv")
    with pytest.raises(InputError, match=r"all\.csv: each file in a directory needs"):
        read_table(tmp_path).frame()


def test_read_table_single_quote_file_returns_close_unless_columns_are_selected(read_content):
    text = make_quotes("KO").to_csv()
    assert read_content(text, name="KO.csv").to_dict("list") == {"KO": CLOSES["KO"].tolist()}
    assert list(read_content(text, columns=["High", "Low"])) == ["High", "Low"]


def test_read_table_undated_table_with_price_column_returns_all_columns(read_content):
    assert list(read_content("price,volume,weight\n1.5,2,3\n2.5,1,3\n")) == [
        "price",
        "volume",
        "weight",
    ]


def test_read_table_ticker_spelling_variants_become_one_column(read_content):
    assert_equals_closes(
        read_content(LONG_FORMAT_QUOTES.to_csv(index=False).replace(",KO,", ", ko,", 2))
    )


@pytest.mark.parametrize("layout", ["clean", "long"])
def test_read_table_date_with_conflicting_prices_is_rejected(layout, read_content):
    with pytest.raises(InputError, match=r"2024-02-26 occurs more than once.*'(KO|007)'"):
        read_content(TEXTS_BY_LAYOUT[layout].replace("2024-02-27", "2024-02-26"))


def test_read_table_ambiguous_day_and_month_requires_dates_option(read_content):
    text = "Date,a,b\n01/02/2024,1.5,2\n01/03/2024,2.5,3\n"
    with pytest.raises(InputError, match=r"row 2, column 'Date': '01/02/2024'.*day-first"):
        read_content(text)
    assert read_content(text, dates="day-first").index[1] == pd.Timestamp("2024-03-01")
    assert read_content(text, dates="month-first").index[1] == pd.Timestamp("2024-01-03")
    assert read_content(text, dates="ignore").to_dict("list") == {"a": [1.5, 2.5], "b": [2, 3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLOSES.to_csv().replace("02-28", "02-30"), "row 4, column 'Date': '2024-02-30' is not a"),
        (CLOSES.to_csv().replace("2024-02-28", ""), "row 4 has values but no date"),
        (format_csv_with_date_format("%Y年%m月%d日"), "row 2, column 'Date'.* is not a date"),
        (CLOSES.T.to_csv(), "dates run along row 1"),
        ("Date,a,Date,b\n2024-01-02,1,2024-01-03,2\n", "columns 1 and 3 contain different dates"),
    ],
    ids=["impossible", "empty", "unknown form", "transposed", "side by side"],
)
def test_read_table_invalid_dates_are_rejected_with_location(text, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(text)


def test_read_table_end_of_daylight_saving_preserves_hour_order(read_content):
    hours = pd.date_range("2024-11-03", periods=5, freq="h", tz="America/New_York")
    frame = read_content(pd.DataFrame({"a": [3.5, 1, 4, 1, 5]}, hours).to_csv())
    assert frame["a"].tolist() == [3.5, 1, 4, 1, 5]
    assert frame.index.is_unique


def test_read_table_separate_time_column_is_added_to_dates(read_content):
    frame = read_content("Date,Time,a\n2024-01-02,1:00 PM,2.5\n2024-01-02,9:30 AM,1.5\n")
    assert frame["a"].to_dict() == {
        pd.Timestamp("2024-01-02 9:30"): 1.5,
        pd.Timestamp("2024-01-02 13:00"): 2.5,
    }


def test_transform_reference_layouts_give_same_trends(reference_directory):
    paths = [path for path in (reference_directory / "formats").iterdir() if path.suffix != ".md"]
    expected_trends = transform(
        read_table(reference_directory / "formats/clean.csv").frame(), "trend"
    )[0]
    assert expected_trends.sum().to_dict() == {"KO": 70, "PEP": 63, "XOM": 72, "CVX": 71, "JPM": 51}
    assert len(paths) > 10
    for path in paths:
        trends = transform(read_table(path).frame(), "trend")[0]
        pd.testing.assert_frame_equal(
            trends, expected_trends, check_like=True, check_freq=False, obj=path.name
        )
