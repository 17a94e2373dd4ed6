"""Nonresponse codes, for "refused" and "don't know", in ordinal columns."""

import re

import numpy as np
import pandas as pd
import pytest
from input_formats import apply_to_input_formats

import hiddentree as ht


def simulate_survey(codes, scale_min=1, scale_max=5, row_count=600):
    """Return five ordinal columns, uniform from ``scale_min`` to ``scale_max`` plus nonresponse.

    Each of the ``row_count`` rows is selected with probability 0.1. Each value in a selected row is
    replaced by one of ``codes`` with probability 0.8.
    """
    rng = np.random.default_rng(0)
    ordinal_values = rng.integers(scale_min, scale_max + 1, (row_count, 5))
    nonresponse_mask = (rng.random((row_count, 1)) < 0.1) & (rng.random(ordinal_values.shape) < 0.8)
    return pd.DataFrame(
        np.where(nonresponse_mask, rng.choice(codes, ordinal_values.shape), ordinal_values),
        columns=list("abcde"),
    )


def simulate_one_factor_items(loadings, scale_max, row_count=900):
    """Return five ordinal columns, from 1 to ``scale_max``, with ``loadings`` on one factor."""
    rng = np.random.default_rng(2)
    latent_values = rng.normal(size=(row_count, 1)) * loadings + rng.normal(0, 0.7, (row_count, 5))
    return ((scale_max + 1) / 2 + latent_values * scale_max / 6).round().clip(1, scale_max)


def assert_rejected_and_extract_codes(table):
    """Assert that `learn` rejects ``table``, and return the missing-value codes it suggests."""
    with pytest.raises(ht.InputError, match="to the option missing") as error:
        ht.learn(table)
    suggestion = re.search(" add (.*?) to the", str(error.value))[1]
    return re.findall(r"'([^']+)'", suggestion)


@pytest.mark.parametrize(
    ("codes", "scale_min", "scale_max"),
    [
        ([77, 88, 99], 1, 5),
        ([8, 9], 1, 5),
        ([-1], 1, 5),
        ([-9, -8], 1, 5),
        ([8], 1, 4),
        ([7, 9], 1, 2),
        ([9], 1, 7),
        ([77, 88], 0, 10),
        ([-1], 0, 10),
        ([-9, -8, -2, -1], 0, 4),
        ([997, 998], 1, 7),
        ([-9, -8], -2, 2),
        ([-9], -1, 1),
        ([88, 99], -3, 3),
        ([8, 9], 1, 7),
        ([9], 1, 8),
        ([7, 8, 9], 1, 6),
        ([-10, -2, -1], 1, 5),
        ([-2, -1], 0, 4),
        ([-12, -11], 1, 5),
    ],
    ids=str,
)
def test_learn_codes_outside_an_ordinal_scale_require_missing_or_genuine(
    codes, scale_min, scale_max
):
    table = simulate_survey(codes, scale_min, scale_max)
    suggested_codes = assert_rejected_and_extract_codes(table)
    assert suggested_codes == list(map(str, codes))
    assert ht.learn(table, missing=suggested_codes).edges.empty
    assert len(ht.learn(table, genuine=codes).edges) == 4


def test_learn_code_that_is_a_valid_age_is_suggested_per_column():
    table = simulate_survey([77, -8]).assign(age=np.arange(600) * 7 % 73 + 18)
    table.loc[:9, "age"] = -8
    suggested_codes = assert_rejected_and_extract_codes(table)
    assert suggested_codes == ["-8", "a=77", "b=77", "c=77", "d=77", "e=77"]
    assert ht.read_table(table, missing=suggested_codes).frame()["age"].count() == 590


def test_learn_adjacent_codes_beside_a_nine_point_item_are_suggested_per_column():
    table = simulate_survey([8, 9], scale_max=7).assign(real=np.arange(600) * 7 % 9 + 1)
    assert assert_rejected_and_extract_codes(table) == [
        f"{name}={code}" for code in (8, 9) for name in "abcde"
    ]


def test_learn_adjacent_codes_in_correlated_items_are_detected():
    survey = simulate_survey([8, 9], scale_max=7, row_count=3000)
    ordinal_values = simulate_one_factor_items(np.ones(5), 7, row_count=3000)
    assert assert_rejected_and_extract_codes(survey.where(survey > 7, ordinal_values)) == ["8", "9"]


def test_learn_codes_in_three_rows_after_row_1500_are_detected_in_every_format(tmp_path):
    table = simulate_survey([3], row_count=2000)
    table.iloc[[1501, 1503, 1505]] = 88
    for format_name, suggested_codes in apply_to_input_formats(
        assert_rejected_and_extract_codes, table, tmp_path
    ).items():
        assert suggested_codes == ["88"], format_name


RNG = np.random.default_rng(1)
VALID_TABLES = {
    "nine points": RNG.integers(1, 10, (300, 5)),
    "correlated nine points": simulate_one_factor_items(np.ones(5), 9),
    "reverse-keyed nine points": simulate_one_factor_items(np.array([1, -1, 1, -1, 1]), 9),
    "duplicated nine points": RNG.integers(1, 10, (300, 1)).repeat(2, axis=1),
    "correlated counts": RNG.poisson(RNG.gamma(1, 2, (900, 1)), (900, 5)).clip(max=9),
    "signs": RNG.integers(-1, 2, (300, 5)),
    "bipolar with no middle": RNG.choice([-2, -1, 1, 2], (300, 5)),
    "counts": RNG.negative_binomial(1, 0.5, (300, 200)).clip(max=8),
    "correlated from -1": (RNG.normal(2, 1.2, (900, 1)) + RNG.normal(0, 1, (900, 5)))
    .round()
    .clip(-1, 6),
    "one label 7": np.column_stack([RNG.choice([1, 2, 3, 4, 7], 300), RNG.integers(1, 6, 300)]),
    "cylinders": RNG.choice([4, 6, 8], (300, 3)),
    "percentages": RNG.integers(0, 100, (300, 5)),
}


@pytest.mark.parametrize("description", VALID_TABLES)
def test_read_table_valid_values_that_resemble_codes_are_unchanged(description):
    values = VALID_TABLES[description]
    np.testing.assert_array_equal(ht.read_table(values).frame(), values)
