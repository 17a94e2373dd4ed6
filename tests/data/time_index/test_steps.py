"""The order of the rows of a time series, and its missing steps."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree.directed.series_input import read_time_series

VALUES = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)).round(3), columns=["a", "b"])
SKIPPED_STEPS = [40, 41, 200]
BUSINESS_DAYS = pd.bdate_range("2020-01-01", periods=300)
TRADING_HOURS = (
    BUSINESS_DAYS[:50].to_numpy()[:, None] + pd.to_timedelta(range(10, 16), "h").to_numpy()
).ravel()


def find_missing_steps(series):
    """Return the steps at which `read_time_series` gives NaN for the first column of ``series``."""
    return np.flatnonzero(np.isnan(read_time_series(series).values[0])).tolist()


@pytest.mark.parametrize("name", ["time", "t", "Day", "year", "Time (s)", "frame"])
@pytest.mark.parametrize("start", [0, 1701, 0.125])
def test_read_time_series_descending_time_column_is_sorted(name, start, tmp_path):
    frame = VALUES.assign(**{name: np.arange(300) + start})[::-1]
    frame.to_csv(tmp_path / "t.csv", index=False)
    for series in (tmp_path / "t.csv", frame, frame.set_index(name)):
        assert read_time_series(series).values.T.tolist() == VALUES.values.tolist()


@pytest.mark.parametrize(
    "columns", [{"k": range(300, 0, -1)}, {"year": 2024 - np.arange(300) // 12}]
)
def test_learn_directed_unrecognised_descending_column_is_rejected(columns):
    frame = VALUES.assign(**columns)
    with pytest.raises(ht.InputError, match="descends, so the newest row"):
        ht.learn_directed(frame)
    assert read_time_series(ht.read_table(frame, dates="ignore")).values[0, 0] == VALUES["a"][0]


@pytest.mark.parametrize(
    "times",
    [
        *(
            pd.date_range("1950-01-01", periods=300, freq=frequency)
            for frequency in ("D", "h", "W", "ME", "QS", "YS")
        ),
        pd.date_range("2024-01-01", periods=300, freq="D", tz="Europe/Paris"),
        pd.date_range("2024-01-01", periods=300, freq="5ms"),
        pd.Index(np.arange(300) / 30, name="time").round(3),
        pd.to_timedelta(range(300), "s"),
    ],
    ids=lambda times: str(getattr(times, "freq", None) or times.dtype),
)
def test_read_time_series_skipped_steps_become_missing(times):
    assert (
        find_missing_steps(VALUES.set_axis(times).drop(index=times[SKIPPED_STEPS])) == SKIPPED_STEPS
    )


def test_read_time_series_empty_rows_are_missing_and_blank_lines_are_skipped(tmp_path):
    text = VALUES.drop(index=[0, *SKIPPED_STEPS]).reindex(range(300)).to_csv(index=False)
    for content in (text, text.replace("\n", "\n\n")):
        (tmp_path / "t.csv").write_text(content)
        assert find_missing_steps(tmp_path / "t.csv") == [0, *SKIPPED_STEPS]


def test_read_time_series_market_closures_are_not_missing_steps():
    assert (
        find_missing_steps(VALUES.set_axis(BUSINESS_DAYS).drop(index=BUSINESS_DAYS[SKIPPED_STEPS]))
        == []
    )
    assert find_missing_steps(
        VALUES.set_axis(BUSINESS_DAYS).drop(index=BUSINESS_DAYS[100:130])
    ) == [*range(100, 130)]
    assert (
        find_missing_steps(VALUES.set_axis(TRADING_HOURS).drop(index=TRADING_HOURS[SKIPPED_STEPS]))
        == SKIPPED_STEPS
    )


def test_read_time_series_irregular_times_have_no_missing_steps():
    times = np.random.default_rng(0).exponential(size=300).cumsum()
    assert find_missing_steps(VALUES.assign(time=times)) == []
