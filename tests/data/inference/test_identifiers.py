"""Identifiers, trials and time steps are excluded, but never for their names alone."""

import numpy as np
import pandas as pd
import pytest
from reader_tables import BINARY_TABLE, CONTINUOUS_TABLE

import hiddentree as ht


@pytest.mark.parametrize(
    ("name", "identifiers"),
    [
        ("", range(40)),
        ("Unnamed: 0", range(0, 80, 2)),
        ("Respondent ID", np.random.default_rng(0).permutation(40)),
        ("userId", [f"u{i % 39}" for i in range(40)]),
        ("id", [*range(39), "17b"]),
        ("nummer", range(101, 141)),
        ("time", np.arange(40) / 10),
        ("e-mail", [f"p{i}@example.org" for i in range(40)]),
        ("Comments", ["fine", "too long", "no time", *[""] * 37]),
    ],
)
def test_read_table_identifier_column_is_excluded(name, identifiers, read_content):
    frame = BINARY_TABLE[:40].copy()
    frame.insert(0, name, identifiers)
    assert list(read_content(frame.to_csv(index=False))) == ["a", "b", "c"]


def test_read_table_variables_named_like_identifiers_are_not_excluded(read_content):
    frame = BINARY_TABLE[:40].assign(ID=[0, 1] * 20, time=[3.5, 1.2] * 20, index=np.sin(range(40)))
    assert list(read_content(frame.to_csv(index=False))) == list(frame)


@pytest.mark.parametrize("has_dates", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["low", "high", "last"],
        ["open", "high", "low", "close"],
        ["door_open", "door_close", "gate_open", "gate_close"],
        ["response", "trial", "step"],
        ["id", "time", "year", "month"],
    ],
)
def test_learn_variables_named_like_quotes_or_times_are_not_excluded(
    names, has_dates, read_content
):
    values = np.random.default_rng(0).poisson(40, (300, len(names))) - 35
    frame = pd.DataFrame(values, columns=names)
    if has_dates:
        frame = frame.set_axis(pd.date_range("2020-01-01", periods=300))
    assert list(read_content(frame.to_csv(index=has_dates))) == names
    assert ht.learn(frame, model="gaussian").nodes == sorted(names)


def test_learn_distinct_integers_without_an_identifier_name_are_not_excluded():
    frame = CONTINUOUS_TABLE.assign(response=np.random.default_rng(0).permutation(900)[:300])
    assert "response" in ht.learn(frame).nodes


def test_learn_trial_and_step_columns_are_excluded_with_notes():
    frame = CONTINUOUS_TABLE.assign(trial=np.arange(300) // 30, step=np.arange(300) % 30)
    step_note, trial_note = ht.learn(frame).notes[:2]
    assert step_note == "Left out 'step', which orders the rows."
    assert trial_note.startswith("Left out 'trial', which identifies 10 clusters of rows.")


def test_read_table_trial_and_step_columns_come_first(read_content):
    text = BINARY_TABLE[:40].assign(Trial=1, Step=range(40)).to_csv(index=False)
    assert list(read_content(text)) == ["trial", "step", "a", "b", "c"]
    assert list(read_content(text, columns=["c", "a"])) == ["trial", "step", "c", "a"]
