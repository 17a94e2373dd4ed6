"""Undeclared missing-value codes whose digits are all nines."""

import numpy as np
import pytest
from brute_force import to_edge_set
from reader_tables import CONTINUOUS_TABLE, ORDINAL_TABLE

import hiddentree as ht


def replace_first_values(table, values):
    """Return a copy of ``table`` whose column ``a`` starts with ``values``."""
    return table.assign(a=[*values, *table["a"][len(values) :]])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("sentinel", [-999, -99.99, 9999, -9])
def test_learn_sentinel_requires_the_option_missing_or_genuine(sentinel, dtype):
    frame = CONTINUOUS_TABLE.copy()
    frame.loc[::50, ["a", "b"]] = sentinel
    frame = frame.astype(dtype)
    expected_message = f"row 0, column 'a': {sentinel} .*'{sentinel}' to the option"
    with pytest.raises(ht.InputError, match=expected_message):
        ht.learn(frame)
    assert ht.learn(frame, missing=[sentinel]).edges.empty
    assert to_edge_set(ht.learn(frame, genuine=[sentinel], model="gaussian")) == {frozenset("ab")}


def test_learn_sentinel_that_is_valid_in_another_column_is_suggested_per_column():
    frame = replace_first_values(ORDINAL_TABLE, [9] * 5).assign(b=ORDINAL_TABLE["b"] + 5)
    with pytest.raises(ht.InputError, match="add 'a=9' to the option missing"):
        ht.learn(frame)
    observed_counts = ht.read_table(frame, missing="a=9").frame().count()
    assert (observed_counts["a"], observed_counts["b"]) == (295, 300)


@pytest.mark.parametrize("outliers", [[-999], [1000, 1000], [-998, -998]], ids=str)
def test_learn_outliers_that_are_not_repeated_nines_are_accepted(outliers):
    percentages = np.random.default_rng(0).integers(0, 100, 300)
    frame = replace_first_values(CONTINUOUS_TABLE, outliers).assign(b=percentages)
    assert ht.learn(frame).nodes == list("abc")


@pytest.mark.parametrize(
    ("sentinel", "outliers"), [(9999, [9998] * 6), (-999, [-600]), (99, [98] * 6)]
)
def test_learn_sentinel_beside_other_outliers_raises(sentinel, outliers):
    frame = replace_first_values(CONTINUOUS_TABLE - 50, [sentinel] * 6 + outliers)
    with pytest.raises(ht.InputError, match=f"{sentinel} repeats"):
        ht.learn(frame)
