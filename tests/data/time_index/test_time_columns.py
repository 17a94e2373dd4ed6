"""The option time_column, and the tables whose row order is ambiguous."""

from itertools import product

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from brute_force import to_edge_set
from chains import (
    CHAIN_EDGES,
    COLUMN_NAMES,
    DIRECTED_CHAIN_EDGES,
    get_directed_edges,
    simulate_chain,
    simulate_lagged_chain,
)

import hiddentree as ht

SERIES = simulate_lagged_chain()
STEPS = np.arange(len(SERIES))
WEEKS = pd.date_range("2015-01-05", periods=len(SERIES), freq="7D")
UNRECOGNISED_TIMES = {
    "ISO weeks": WEEKS.strftime("%G-W%V"),
    "year last": WEEKS.strftime("W%-V %G"),
    "unpadded labels": [f"scan {step}" for step in STEPS],
    "fractional years": 1990 + STEPS / 12,
    "week numbers": WEEKS.strftime("%G%V").astype(int),
}
OTHER_TIMES = {
    "dates": WEEKS.strftime("%d.%m.%Y"),
    "year and month name": pd.date_range("1990", periods=300, freq="MS").strftime("%Y %b"),
    "periods": pd.period_range("1950", periods=300, freq="Q"),
    "durations": pd.to_timedelta(STEPS, "s"),
    "times of day": (pd.Timestamp(0) + pd.to_timedelta(STEPS * 4, "min")).time,
    "letters": [chr(97 + step // 26) + chr(97 + step % 26) for step in STEPS],
    "ordered categories": pd.Categorical.from_codes(STEPS, [f"-{299 - k}" for k in STEPS], True),
}


def assert_chronological(data, **options):
    """Assert that ``data``, read with ``options``, equals ``SERIES`` in its original order."""
    np.testing.assert_allclose(ht.read_table(data, **options).frame(), SERIES)


def assert_recovers_chain(data, **options):
    """Assert that `learn_directed` on ``data`` with ``options`` gives `DIRECTED_CHAIN_EDGES`."""
    assert get_directed_edges(ht.learn_directed(data, **options)) == DIRECTED_CHAIN_EDGES


@pytest.mark.parametrize("name", ["date", "year", "time"])
def test_learn_directed_decimal_years_raise_with_advice_of_time_column(name):
    table = SERIES.assign(**{name: UNRECOGNISED_TIMES["fractional years"]})
    with pytest.raises(ht.InputError, match="in the option time_column to read it as numbers"):
        ht.learn_directed(table)
    assert_chronological(table[::-1], time_column=name)


@pytest.mark.parametrize("time_format", UNRECOGNISED_TIMES | OTHER_TIMES)
def test_read_table_time_column_of_any_type_orders_rows(time_format):
    table = SERIES.assign(x=(UNRECOGNISED_TIMES | OTHER_TIMES)[time_format]).sample(
        frac=1, random_state=0
    )
    assert_chronological(table, time_column="x")
    assert_chronological(table.set_index("x"), time_column="x")


@pytest.mark.parametrize("time_format", UNRECOGNISED_TIMES)
def test_learn_directed_unrecognised_time_newest_first_names_time_column(time_format, tmp_path):
    table = SERIES.assign(x=UNRECOGNISED_TIMES[time_format])[::-1]
    table.to_csv(tmp_path / "t.csv", index=False)
    for data in (tmp_path / "t.csv", table, table.set_index("x")):
        for options in ({}, {"columns": COLUMN_NAMES}):
            with pytest.raises(ht.InputError, match="time_column"):
                ht.learn_directed(data, **options)
    with pytest.raises(ht.InputError, match="time_column"):
        ht.learn(table, transform="difference", exclude_columns="x")
    assert_recovers_chain(tmp_path / "t.csv", time_column="x")


DAYS = pd.date_range("2020-01-01", periods=len(SERIES))
GERMAN_MONTHS = np.array(
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember".split()  # noqa: SIM905
)
READABLE_TIMES = {
    "ctime": DAYS.strftime("%c"),
    "12-hour clock": pd.date_range("2020", periods=300, freq="4min").strftime("%I:%M %p"),
    "compact day first": DAYS.strftime("%d%m%y"),
    "compact month first": DAYS.strftime("%m%d%Y").astype(int),
}
UNREADABLE_TIMES = {
    "no year": DAYS.strftime("%d %b"),
    "German months": GERMAN_MONTHS[STEPS % 12],
    "German months and years": [f"{GERMAN_MONTHS[k % 12]} {1990 + k // 12}" for k in STEPS],
    "month numbers": STEPS % 12 + 1,
}


@pytest.mark.parametrize("name", ["time", "Periode"])
@pytest.mark.parametrize("time_format", READABLE_TIMES | UNREADABLE_TIMES)
def test_learn_directed_omitted_time_newest_first_is_sorted_or_rejected(
    time_format, name, tmp_path
):
    table = SERIES.assign(**{name: (READABLE_TIMES | UNREADABLE_TIMES)[time_format]})[::-1]
    table.to_csv(tmp_path / "t.csv", index=False)
    cases = [(table.set_index(name), {})]
    cases += product(
        [table, tmp_path / "t.csv"], [{"columns": COLUMN_NAMES}, {"exclude_columns": [name]}]
    )
    for data, options in cases:
        if name == "time" and "compact" in time_format and "exclude_columns" not in options:
            assert_recovers_chain(data, **options)
        else:
            with pytest.raises(ht.InputError, match="time_column"):
                ht.learn_directed(data, **options)


@pytest.mark.parametrize("time_format", READABLE_TIMES)
def test_learn_directed_explicit_time_column_gives_true_edges(time_format):
    table = SERIES.assign(x=READABLE_TIMES[time_format])
    result = ht.learn_directed(table[::-1], time_column="x")
    assert get_directed_edges(result) == DIRECTED_CHAIN_EDGES
    assert not any("skipped" in note for note in result.notes)
    assert_recovers_chain(table, columns=COLUMN_NAMES)


def test_read_table_compact_times_of_day_are_not_dates():
    times = pd.date_range("2020-01-01 14:01", periods=300, freq="s").strftime("%H%M%S")
    assert_chronological(SERIES.assign(time=times.astype(int))[::-1])


def test_learn_directed_omitted_non_time_columns_are_accepted(tmp_path):
    rng = np.random.default_rng(0)
    table = SERIES.assign(
        state=rng.choice(["on", "off", "idle"], 300),
        load=rng.normal(size=300),
        volume=rng.integers(10**5, 10**6, 300),
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    for data in (table, tmp_path / "t.csv"):
        assert_recovers_chain(data, columns=COLUMN_NAMES)


def test_learn_directed_excluded_labels_are_rejected_only_if_possibly_unordered_times():
    table = SERIES.assign(x=UNRECOGNISED_TIMES["ISO weeks"])
    assert_recovers_chain(table)
    with pytest.raises(ht.InputError, match=r"could be the time.*time_column"):
        ht.learn_directed(table.sample(frac=1, random_state=0))
    remarks = np.random.default_rng(0).permutation(OTHER_TIMES["letters"])
    assert_recovers_chain(SERIES.assign(remark=remarks))


@pytest.mark.parametrize(
    "times",
    [2020 + STEPS // 60, STEPS % 12 + 1, [f"{299 - step} days ago" for step in STEPS]],
    ids=["years", "months", "ago"],
)
def test_learn_directed_partial_time_newest_first_is_rejected(times):
    with pytest.raises(ht.InputError, match="time_column"):
        ht.learn_directed(SERIES.assign(x=times)[::-1])
    result = ht.learn_directed(SERIES.assign(x=times), dates="ignore")
    assert get_directed_edges(result) >= DIRECTED_CHAIN_EDGES


def test_read_table_several_time_columns_order_rows_coarsest_first():
    table = SERIES.assign(year=2000 + STEPS // 4, quarter=STEPS % 4 + 1)[::-1]
    assert_chronological(table, time_column=["year", "quarter"])
    with pytest.raises(ht.InputError, match="year 2000 occurs more than once"):
        ht.learn(table, time_column="year", transform="difference")


def test_learn_directed_time_column_applies_to_each_trial():
    trials = [simulate_lagged_chain(seed=seed).assign(x=STEPS)[::-1] for seed in range(2)]
    assert_recovers_chain(trials, time_column="x")
    table = pd.concat([trial.assign(trial=k) for k, trial in enumerate(trials)])
    assert_recovers_chain(table, time_column="x")


def test_read_table_month_names_as_time_column_are_rejected():
    with pytest.raises(ht.InputError, match="not its order in time"):
        ht.read_table(SERIES[:3].assign(x=["Jan", "Feb", "Mar"]), time_column="x").frame()


def test_read_table_date_components_order_rows():
    times = pd.date_range("2024-01-01", periods=300, freq="30min")
    components = {"#YY": times.year, "MM": times.month, "DD": times.day, "hh": times.hour}
    assert_chronological(SERIES.assign(**components, mm=times.minute)[::-1])


@pytest.mark.parametrize(
    ("display_format", "first_value", "expected_date"),
    [
        ("%tm", 721, "2020-02-01"),
        ("%tq", 241, "2020-04-01"),
        ("%tw", 3121, "2020-01-08"),
        ("%th", 121, "2020-07-01"),
        ("%ty", 2020, "2020-01-01"),
        ("%tdCCYY-NN-DD", 21915, "2020-01-01"),
        ("MOYR8", 13797216000, "2020-01-01"),
        ("QYR6", 13797216000, "2020-01-01"),
        ("WKYR10", 13797216000, "2020-01-01"),
    ],
)
def test_read_table_stata_and_spss_date_formats_order_rows(
    display_format, first_value, expected_date, tmp_path
):
    write_file = pyreadstat.write_dta if display_format[0] == "%" else pyreadstat.write_sav
    step_size = 1 if display_format[0] == "%" else 92 * 86_400
    table = SERIES.assign(x=first_value + STEPS * float(step_size))[::-1]
    write_file(table, tmp_path / "table", variable_format={"x": display_format})
    assert_chronological(tmp_path / "table")
    assert ht.read_table(tmp_path / "table").frame().index[0] == pd.Timestamp(expected_date)


@pytest.mark.parametrize("date_count", [1, 3, 20])
def test_learn_dates_that_do_not_order_rows_change_no_edge(date_count):
    rng = np.random.default_rng(0)
    group_indices = np.arange(300) // 50
    table = simulate_chain() + rng.normal(size=(6, 5))[group_indices] * 3
    dates = pd.Timestamp("2024-01-31") + pd.to_timedelta(rng.integers(date_count, size=300), "D")
    expected_edges = ht.learn(table, bootstrap=5).edges
    pd.testing.assert_frame_equal(
        ht.learn(table.assign(date=dates), bootstrap=5).edges, expected_edges
    )


def test_read_table_constant_date_with_times_of_day_orders_rows():
    times = pd.date_range("2024-01-31", periods=300, freq="2min").strftime("%H:%M")
    assert_chronological(SERIES.assign(date="2024-01-31", time=times)[::-1])


def test_read_table_constant_date_does_not_override_time_column():
    for times in ({"when": WEEKS}, {"time": STEPS}):
        assert_chronological(SERIES.assign(export_date="01/02/2024", **times)[::-1])


def test_log_likelihood_reuses_time_column_and_exclusions_of_fit(tmp_path):
    random_walks = simulate_chain().cumsum()
    table = random_walks.assign(x=UNRECOGNISED_TIMES["ISO weeks"], extra=random_walks["Q1"] * 2)[
        ::-1
    ]
    result = ht.learn(table, transform="difference", time_column="x", exclude_columns=["extra"])
    assert to_edge_set(result) == CHAIN_EDGES
    result.save(tmp_path / "tree.json")
    loaded_result = ht.load(tmp_path / "tree.json")
    expected_log_likelihoods = result.log_likelihood(random_walks.diff()[1:], transformed=True)
    assert loaded_result.log_likelihood(table) == pytest.approx(expected_log_likelihoods)
    assert loaded_result.log_likelihood(random_walks) == pytest.approx(expected_log_likelihoods)
