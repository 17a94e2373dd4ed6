"""The input formats of time series, and the rejection of invalid ones."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree.directed.series_input import read_time_series

TRIALS = np.random.default_rng(0).normal(size=(4, 30, 3))
ROWS = TRIALS.reshape(-1, 3)


def build_trial_table():
    """Return `TRIALS` as one table with columns for the trial and the step."""
    return pd.DataFrame(ROWS).assign(Trial=np.repeat([*"abcd"], 30), STEP=[*range(5, 35)] * 4)


@pytest.mark.parametrize(
    "trials",
    [
        TRIALS.tolist(),
        [pd.DataFrame(trial)[order] for trial, order in zip(TRIALS, cycle([[0, 1, 2], [2, 0, 1]]))],
        build_trial_table().sample(frac=1, random_state=0),
        build_trial_table().set_index(["Trial", "STEP"]),
        build_trial_table().drop(columns="STEP"),
        build_trial_table().assign(STEP=np.arange(120)),
        build_trial_table().assign(STEP=np.tile(np.arange(30) / 10, 4)),
    ],
)
def test_read_time_series_any_trial_format_returns_same_values(trials):
    series = read_time_series(trials)
    assert np.array_equal(series.values, ROWS.T)
    assert series.step_indices.tolist() == [*range(30)] * 4


def test_read_time_series_skipped_step_becomes_missing():
    values = read_time_series(build_trial_table().drop(index=[7, 30])).values
    assert np.flatnonzero(np.isnan(values[0])).tolist() == [7, 30]


def test_read_time_series_dates_order_rows_and_are_excluded():
    days = pd.bdate_range("2020-01-01", periods=len(ROWS))
    table = pd.DataFrame(ROWS)
    for dated_table in (
        table.set_index(days),
        table.assign(day=days),
        table.assign(day=days.astype(str)),
    ):
        assert np.array_equal(read_time_series(dated_table[::-1]).values, ROWS.T)


def test_read_time_series_text_booleans_and_masked_values_become_floats():
    table = pd.DataFrame({"a": ["up", None, "down"], "b": pd.array([True, False, None])})
    expected = [[1, np.nan, 0], [1, 0, np.nan]]
    assert np.array_equal(read_time_series(table).values, expected, equal_nan=True)
    assert np.isnan(read_time_series(np.ma.masked_less(ROWS, 0)).values).sum() == (ROWS < 0).sum()


@pytest.mark.parametrize("labels", [("low", "high"), ("<65", "65+"), ("no", "yes")])
def test_learn_directed_binary_labels_are_ordered_semantically(rng, labels):
    cause, noise = rng.normal(size=(2, 1000))
    table = pd.DataFrame({"cause": np.take(labels, cause > 0), "effect": np.roll(cause, 1) + noise})
    edges = ht.learn_directed(table).edges
    assert edges[["source", "target", "sign"]].values.tolist() == [["cause", "effect", 1]]


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (ROWS[:20], {}, "too short"),
        (ROWS[:, None], {}, "too short"),
        (ROWS, {"max_lag": 30}, "too short"),
        (ROWS, {"max_lag": 0}, "max_lag"),
        (ROWS[:, 0], {}, "shape"),
        (ROWS[:, :1], {}, "at least 2 processes"),
        (ROWS * [1, 0, 0], {}, "Constant"),
        (ROWS * [1, 1, np.inf], {}, "infinite"),
        (ROWS * 1j, {}, "complex"),
        (ROWS[:0], {}, "empty"),
        (np.zeros((10, 2001)), {}, "transpose"),
        ([ROWS, ROWS[:, :2]], {}, "same processes"),
        (ROWS, {"names": "aab"}, "distinct names"),
        (ROWS, {"method": "discrepency"}, "did you mean"),
        (ROWS, {"method": "discrepancy", "hidden": False}, "hidden"),
        (
            pd.concat([build_trial_table(), build_trial_table()[:1]]),
            {},
            "trial a, step 5 occurs more than once",
        ),
        (build_trial_table().assign(x=[*map(str, ROWS[1:, 0]), "oops"]), {}, "'oops'"),
        (build_trial_table().assign(x=[*"abc"] * 40), {}, "more than two categories"),
    ],
)
def test_learn_directed_invalid_input_raises_with_cause(series, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn_directed(series, **options)


@pytest.mark.parametrize("convert", [list, np.asarray])
def test_learn_directed_trials_get_no_note_on_columns_they_lack(rng, convert):
    result = ht.learn_directed(convert(rng.normal(size=(30, 20, 2))))
    assert not [note for note in result.notes if "Left out" in str(note)]


def test_learn_directed_nonpositive_price_raises_with_its_date(rng):
    prices = pd.DataFrame(rng.uniform(1, 2, (99, 2)), pd.date_range("2020-01-01", periods=99))
    prices.loc["2020-02-03", 1] = 0
    with pytest.raises(ht.InputError, match="at 2020-02-03: 0 is not positive"):
        ht.learn_directed(prices, transform="returns")
