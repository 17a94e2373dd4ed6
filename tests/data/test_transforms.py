"""The function `hiddentree.transform`."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree import transform
from hiddentree.errors import InputError

NAN = np.nan
DAYS = pd.bdate_range("2024-01-04", periods=6, unit="us")
PRICES = pd.DataFrame({"a": [1, 2, NAN, 2, 1, 4], "b": [5, 4, NAN, 8, NAN, 2]}, DAYS)


@pytest.mark.parametrize(
    ("kind", "options", "expected_column_a", "expected_column_b"),
    [
        ("trend", {}, [1, 0, 0, 1], [0, 1, NAN, NAN]),
        ("trend", {"unchanged": "missing"}, [1, NAN, 0, 1], [0, 1, NAN, NAN]),
        ("difference", {}, [1, 0, -1, 3], [-1, 4, NAN, NAN]),
        ("returns", {}, np.log([2, 1, 0.5, 4]), np.log([0.8, 2, NAN, NAN])),
        ("difference", {"weekly": True}, [2], [-2]),
        ("none", {}, [1, 2, 2, 1, 4], [5, 4, 8, NAN, 2]),
        ("none", {"weekly": True}, [2, 4], [4, 2]),
    ],
)
def test_transform_each_kind_returns_expected_values(
    kind, options, expected_column_a, expected_column_b
):
    transformed_prices, _ = transform(PRICES, kind, **options)
    np.testing.assert_allclose(
        transformed_prices, np.column_stack([expected_column_a, expected_column_b])
    )


def test_transform_unchanged_closes_are_counted_in_note():
    expected_note = "Unchanged closes count as down: 1 of 6 (16.7%), most often in 'a' (1)."
    assert expected_note in transform(PRICES, "trend")[1]


PRICES_BY_LAYOUT = {
    "newest first": PRICES[::-1],
    "date column": PRICES[::-1].reset_index(names="when"),
    "text index": PRICES.set_axis(DAYS.strftime("%Y-%m-%d"))[::-1],
    "date objects": PRICES.set_axis(DAYS.date)[::-1],
    "periods": PRICES.to_period("D")[::-1],
    "zone": PRICES.tz_localize("Asia/Tokyo"),
    "repeated row": pd.concat([PRICES, PRICES[:1]]),
    "id and currency": PRICES.assign(id=[5, 3, 8, 1, 9, 2], currency="USD").dropna(subset="a"),
    "objects": PRICES.astype(object),
    "nullable": PRICES.astype("Int64"),
    "yfinance": pd.concat({"Close": PRICES, "Open": -PRICES}, axis=1),
    "long": PRICES.stack().rename_axis(["date", "ticker"]).to_frame("close"),
}


@pytest.mark.parametrize("layout", PRICES_BY_LAYOUT)
def test_transform_any_frame_layout_gives_same_trends_without_mutating_input(layout):
    original_prices = PRICES_BY_LAYOUT[layout].copy()
    trends = transform(PRICES_BY_LAYOUT[layout], "trend")[0]
    pd.testing.assert_frame_equal(trends, transform(PRICES, "trend")[0], check_freq=False)
    pd.testing.assert_frame_equal(PRICES_BY_LAYOUT[layout], original_prices)


def test_transform_int8_differences_do_not_overflow():
    frame = pd.DataFrame({"a": np.array([100, -100], "int8")})
    assert transform(frame, "difference")[0]["a"].tolist() == [-200]


def test_transform_several_trials_are_differenced_separately():
    frame = pd.DataFrame({"trial": [2, 1, 2, 1], "step": [1, 0, 0, 1], "x": [7, 1, 10, 3]})
    expected_columns = {"trial": [1, 2], "step": [1, 1], "x": [2, -3]}
    assert transform(frame, "difference")[0].to_dict("list") == expected_columns
    indexed_frame = frame.set_index(["trial", "step"])
    assert transform(indexed_frame, "difference")[0].to_dict("list") == expected_columns


@pytest.mark.parametrize(
    ("frame", "kind", "options", "message"),
    [
        (PRICES, "trends", {}, "did you mean 'trend'"),
        (PRICES, "trend", {"unchanged": "up"}, "unknown value of unchanged"),
        (PRICES - 1, "returns", {}, "column 'a' at 2024-01-04: 0 is not positive"),
        (PRICES.replace(8, np.inf), "trend", {}, "row 3, column 'b' holds infinite"),
        (pd.concat([PRICES, PRICES[:1] + 1]), "trend", {}, "2024-01-04 occurs more than once"),
        (PRICES.assign(c="1 box"), "trend", {}, "column 'c' contains '1 box'"),
        (PRICES[["a", "a"]], "trend", {}, "more than one column is named 'a'"),
        (PRICES.reset_index(drop=True), "trend", {"weekly": True}, "weekly needs a table with"),
        (PRICES[:1], "trend", {}, "needs two consecutive values"),
    ],
)
def test_transform_invalid_input_raises(frame, kind, options, message):
    with pytest.raises(InputError, match=message):
        transform(frame, kind, **options)


def test_read_table_dates_ignore_preserves_row_order():
    frame = PRICES[::-1].reset_index(names="day").assign(user_id=range(6), at="2024-01-31 10:00")
    actual_frame = ht.read_table(frame, dates="ignore").frame()
    pd.testing.assert_frame_equal(actual_frame, frame[["a", "b"]].dropna(how="all"))
