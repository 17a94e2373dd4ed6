"""The default number of groups, for a new fit and for saved trees."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import hiddentree as ht


def simulate_factors(factor_count, column_count, factor_correlation=0.3):
    """Return 800 rows, in which column j loads on factor ``j % factor_count`` with either sign.

    There are ``column_count`` columns, and each pair of factors has ``factor_correlation``.
    """
    rng = np.random.default_rng(column_count)
    general_factor = rng.normal(size=(800, 1))
    specific_factors = rng.normal(size=(800, factor_count))
    factors = (
        factor_correlation**0.5 * general_factor
        + (1 - factor_correlation) ** 0.5 * specific_factors
    )
    loadings = rng.uniform(0.9, 1.3, column_count) * rng.choice([-1, 1], column_count)
    signal = factors[:, np.arange(column_count) % factor_count] * loadings
    return signal + rng.normal(size=signal.shape)


def reload_as_version(result, version, path):
    """Save ``result`` to ``path`` in the file format ``version``, and return the loaded tree.

    An earlier format is imitated by deleting the keys for groups that it lacks.
    """
    result.save(path)
    document = json.loads(path.read_text()) | {"version": version}
    for key in {1: ["spectrum", "group_count"], 2: ["group_count"], 3: []}[version]:
        del document[key]
    path.write_text(json.dumps(document))
    return ht.load(path)


@pytest.mark.parametrize(("factor_count", "column_count"), [(1, 5), (1, 40), (2, 8), (7, 42)])
@pytest.mark.parametrize(
    ("model", "thresholds"),
    [
        ("auto", None),
        ("gaussian", None),
        ("auto", [0]),
        ("auto", [-1, 1]),
        ("categorical", [-1, 1]),
    ],
)
def test_groups_by_default_finds_one_group_per_factor(
    factor_count, column_count, model, thresholds
):
    values = simulate_factors(factor_count, column_count)
    if thresholds is not None:
        values = np.digitize(values, thresholds)
    groups = ht.learn(values, model=model).groups()
    assert groups.tolist() == [1 + j % factor_count for j in range(column_count)]


def test_groups_under_a_strong_general_factor_finds_the_specific_factors():
    groups = ht.learn(simulate_factors(4, 60, factor_correlation=0.7)).groups()
    assert groups.tolist() == [1, 2, 3, 4] * 15


def test_groups_of_independent_columns_gives_one_group():
    assert set(ht.learn(np.random.default_rng(0).normal(size=(300, 20))).groups()) == {1}


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(("factor_count", "column_count"), [(1, 5), (3, 15)])
def test_groups_of_a_saved_tree_finds_the_factors(version, factor_count, column_count, tmp_path):
    result = ht.learn(simulate_factors(factor_count, column_count))
    groups = reload_as_version(result, version, tmp_path / "tree.json").groups()
    assert groups.tolist() == [1 + j % factor_count for j in range(column_count)]


def test_groups_of_stock_returns_by_default_matches_sectors(reference_directory):
    groups = ht.learn(
        reference_directory / "data/sp452/prices.csv.gz", transform="returns"
    ).groups()
    sectors = pd.read_csv(
        reference_directory / "data/sp452/sectors.csv", index_col=0, keep_default_na=False
    )
    assert adjusted_rand_score(sectors["sector"][groups.index], groups) > 0.4
