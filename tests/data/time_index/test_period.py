"""The options ``start`` and ``end``, which select the rows of a period."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht

PERIOD = {"start": "2020-02-01", "end": "2020-06-01"}


@pytest.fixture
def rows():
    """Three dependent columns on each day of 2020."""
    values = np.random.default_rng(0).normal(size=(366, 3)).cumsum(axis=1)
    return pd.DataFrame(values, pd.date_range("2020", periods=366, name="date"), list("abc"))


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%Y-%m-%dT09:30+01:00"])
def test_learn_period_of_a_reversed_file_equals_the_fit_of_those_rows(date_format, rows, tmp_path):
    rows[::-1].to_csv(tmp_path / "rows.csv", date_format=date_format)
    result = ht.learn(tmp_path / "rows.csv", **PERIOD)
    expected_result = ht.learn(rows["2020-02-01":"2020-05-31"])
    pd.testing.assert_frame_equal(result.edges, expected_result.edges)
    assert any("121 of the 366 rows" in note for note in result.notes)


def test_log_likelihood_after_a_fit_of_a_period_scores_all_new_rows(rows, tmp_path):
    ht.learn(rows, **PERIOD).save(tmp_path / "tree.json")
    result = ht.load(tmp_path / "tree.json")
    assert result.provenance["options"].items() >= PERIOD.items()
    assert len(result.log_likelihood(rows)) == 366
    assert len(result.log_likelihood(ht.read_table(rows, end="2020-01-11"))) == 10


def test_read_table_numeric_period_selects_the_years_of_a_panel(rows):
    panel = rows[:60].reset_index(drop=True)
    panel = panel.assign(firm=np.arange(60) // 20, year=1990 + np.arange(60) % 20)
    frame = ht.read_table(panel, cluster_column="firm", time_column="year", start=2005).frame()
    np.testing.assert_array_equal(frame, panel.loc[panel["year"] >= 2005, list("abc")])


@pytest.mark.parametrize("time_column", [(), "date"])
@pytest.mark.parametrize("is_file", [False, True])
def test_read_table_period_of_hours_with_a_time_zone_is_in_local_time(
    is_file, time_column, rows, tmp_path
):
    # Daylight saving time ends on April 5, which has 25 hours.
    hours = pd.date_range("2020-04-01", periods=366, freq="h", tz="Australia/Sydney", name="date")
    source = rows = rows.set_axis(hours)
    if is_file:
        rows.to_csv(source := tmp_path / "rows.csv")
    table = ht.read_table(source, time_column=time_column, start="2020-04-04", end="2020-04-07")
    np.testing.assert_allclose(table.frame(), rows.loc["2020-04-04":"2020-04-06"])


@pytest.mark.parametrize(
    ("time_columns", "start"),
    [
        ({"year": range(1901, 1961)}, 1925),
        ({"date": pd.date_range("2020", periods=60).strftime("%Y%m%d").astype(int)}, 20200125),
        ({"timestamp": range(10**9, 10**9 + 60)}, 10**9 + 24),
        ({"year": 2000 + np.arange(60) // 12, "month": np.arange(60) % 12 + 1}, 2002),
        ({"wave": pd.Categorical(range(10, 70), ordered=True)}, 34),
    ],
)
def test_read_table_numeric_start_is_compared_with_the_written_times(time_columns, start, rows):
    rows = rows[:60].reset_index(drop=True)
    table = ht.read_table(rows.assign(**time_columns), time_column=list(time_columns), start=start)
    np.testing.assert_array_equal(table.frame(), rows[24:])


def test_read_table_period_of_time_labels_raises(rows):
    rows = rows.reset_index(drop=True).assign(wave=[f"wave {10 + i}" for i in range(366)])
    with pytest.raises(ht.InputError, match="'wave' has labels such as 'wave 10'"):
        ht.read_table(rows, time_column="wave", start=20).frame()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"start": "2021-01-01"}, "start=2021-01-01 has no rows.* from 2020-01-01 to 2020-12-31"),
        ({"start": "2020-03-01", "end": "2020-03-01"}, "must come before"),
        ({"start": 2020, "end": "2020-03-01"}, "two dates or two numbers"),
        ({"end": "2020-02-30"}, "end must be a date such as"),
        ({"end": 21}, "end=21 must be a date"),
        ({"end": 2020.5}, "end=2020.5 must be a date"),
        ({"end": "2020-03-01T09:00Z"}, "without a time zone"),
        ({"end": "2020-03-01", "dates": "ignore"}, "has no dates"),
    ],
)
def test_learn_invalid_period_raises(options, expected_message, rows):
    with pytest.raises(ht.InputError, match=expected_message):
        ht.learn(rows, **options)
