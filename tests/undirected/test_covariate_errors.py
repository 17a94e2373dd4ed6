"""The errors for a column that cannot be a covariate, or that is one."""

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht

ROW_COUNT = 60
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 3)), columns=list("abc"))
DATES = pd.date_range("2020", periods=ROW_COUNT)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"p{index}" for index in range(ROW_COUNT)], "leaves 0 degrees of freedom"),
        ([f"p{index % 56}" for index in range(ROW_COUNT)], "leaves 4 degrees of freedom"),
        (DATES, "contains dates"),
        (DATES.astype(str), "contains dates"),
    ],
)
def test_learn_given_identifier_or_dates_raises_with_the_cause(values, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(TABLE.assign(key=values), given="key")


def test_predict_covariate_raises_with_the_cause():
    with pytest.raises(ht.InputError, match="'c' is a covariate"):
        ht.learn(TABLE, given="c").predict(TABLE, "c")


def test_compare_groups_given_group_column_raises_with_the_cause():
    with pytest.raises(ht.InputError, match="both group_column and in given"):
        ht.compare_groups(TABLE.assign(group=np.arange(ROW_COUNT) % 2), "group", given="group")
