"""Frequency weights (``counts``) and sampling weights (``weights``)."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set

import hiddentree as ht

CHAIN_EDGES = [("a", "b", 0.7), ("b", "c", -0.6), ("c", "d", 0.7)]
NORMAL_TABLE = ht.simulate(CHAIN_EDGES, 3000, model="gaussian")
ORDINAL_TABLE = NORMAL_TABLE.apply(np.digitize, bins=[-0.7, 0, 0.7])
TABLE_BY_MODEL = {
    "ising": NORMAL_TABLE > 0.3,
    "gaussian": ORDINAL_TABLE,
    "categorical": ORDINAL_TABLE,
    "mixed": ORDINAL_TABLE.assign(
        a=NORMAL_TABLE["a"].round(1), d=ORDINAL_TABLE["d"].map(dict(enumerate("xzyw")))
    ),
}


@pytest.mark.parametrize("has_missing_values", [False, True])
@pytest.mark.parametrize("model", TABLE_BY_MODEL)
def test_learn_counts_match_repeated_rows(model, has_missing_values, tmp_path):
    rows = TABLE_BY_MODEL[model].convert_dtypes()
    rows = rows.assign(b=rows["b"].mask(has_missing_values & (rows.index % 7 == 0)))
    frequency_table = rows.value_counts(dropna=False).reset_index(name="freq")
    frequency_table.to_csv(tmp_path / "t.csv", index=False)
    expected_tree = ht.learn(rows, model=model, check=True)
    for data, counts in (
        (frequency_table, "freq"),
        (tmp_path / "t.csv", "freq"),
        (frequency_table[list("abcd")], frequency_table["freq"]),
    ):
        tree = ht.learn(data, model=model, counts=counts, check=True)
        pd.testing.assert_frame_equal(tree.edges, expected_tree.edges)
        assert tree.check.p_value == pytest.approx(expected_tree.check.p_value)
        assert tree.log_likelihood(rows) == pytest.approx(expected_tree.log_likelihood(rows))


@pytest.mark.parametrize("model", TABLE_BY_MODEL)
def test_learn_weights_give_weighted_strengths_and_kish_sample_size(model):
    weights = np.random.default_rng(0).integers(0, 6, 3000)
    tree = ht.learn(TABLE_BY_MODEL[model], model=model, weights=weights / 77)
    repeated_rows_tree = ht.learn(
        TABLE_BY_MODEL[model].loc[NORMAL_TABLE.index.repeat(weights)], model=model
    )
    assert to_edge_set(tree) == to_edge_set(CHAIN_EDGES)
    assert tree.edges["strength"].tolist() == pytest.approx(
        repeated_rows_tree.edges["strength"].tolist(), abs=0.01
    )
    assert set(tree.edges["n"]) == {round(weights.sum() ** 2 / (weights**2).sum())}


@pytest.mark.parametrize(
    "convert_values", [lambda values: values, lambda values: values > 0], ids=["mixed", "ising"]
)
def test_learn_independent_columns_with_unequal_weights_have_low_false_positive_rate(
    convert_values,
):
    rng = np.random.default_rng(0)
    fits = (
        ht.learn(convert_values(rng.normal(size=(500, 6))), weights=rng.lognormal(size=500))
        for _ in range(60)
    )
    assert sum(len(fit.graph.edges) > 0 for fit in fits) <= 2


def test_learn_support_with_counts_matches_repeated_rows():
    rows = TABLE_BY_MODEL["ising"][:150]
    frequency_table = rows.value_counts().reset_index()
    results = (
        ht.learn(rows, bootstrap=400),
        ht.learn(frequency_table, counts="count", bootstrap=400),
    )
    expected_support, support = (tree.edges["support"].tolist() for tree in results)
    assert min(expected_support) < 0.99 and support == pytest.approx(expected_support, abs=0.07)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w"}, "unknown column in weights 'w'"),
        ({"weights": [1, 2]}, "2 values, but the table has 3,000 rows"),
        ({"weights": "a"}, "at least 0, but row"),
        ({"counts": np.full(3000, 0.5)}, "must be integers"),
        ({"weights": np.zeros(3000)}, "every row has a weight of 0"),
        ({"counts": np.full(3000, 10**7)}, "exceeds the limit"),
    ],
)
def test_learn_invalid_weights_or_counts_raises_input_error(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(NORMAL_TABLE, **options)
