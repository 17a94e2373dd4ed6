"""`Result.covariance` with shrinkage, against pandas and known covariances."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree.output import serialization
from hiddentree.statistics.mixed import value_recorder

CHAIN_CORRELATION = 0.6 ** abs(np.subtract.outer(range(8), range(8)))
# No tree has equal correlations.
DENSE_CORRELATION = (1 + np.eye(8)) / 2


def draw_frame(correlation, row_count=300, seed=0):
    """Return normal columns of different scales, whose names are not in sorted order."""
    rng = np.random.default_rng(seed)
    values = rng.multivariate_normal(np.zeros(8), correlation, row_count)
    return pd.DataFrame(values * np.arange(1, 9) + 5, columns=list("hbfcadge"))


def draw_family_frame(model):
    frame = draw_frame(DENSE_CORRELATION)
    return frame if model in ("gaussian", "mixed") else (frame > 5) * 3


def infer_auto_weight(result):
    model, sample, mixture = (result.covariance(value).to_numpy() for value in (0, 1, "auto"))
    return ((mixture - model) * (sample - model)).sum() / ((sample - model) ** 2).sum()


@pytest.mark.parametrize("model", ["gaussian", "mixed", "ising", "categorical"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_covariance_shrinkage_one_equals_the_sample_covariance(model, is_weighted):
    frame = draw_family_frame(model)
    weights = np.random.default_rng(1).uniform(0.001, 0.01, len(frame)) if is_weighted else None
    expected = np.cov(frame.T, aweights=weights, bias=True)
    result = ht.learn(frame, model=model, weights=weights)
    frame.iloc[:] = 0
    np.testing.assert_allclose(result.covariance(shrinkage=1), expected, rtol=1e-3)
    mixture = 0.25 * expected + 0.75 * result.covariance()
    pd.testing.assert_frame_equal(result.covariance(shrinkage=0.25), mixture, rtol=1e-3)


@pytest.mark.parametrize("max_value_count", [500, 10**6])
def test_covariance_labels_count_as_indices_in_all_rows(monkeypatch, max_value_count):
    monkeypatch.setattr(value_recorder, "MAX_RETAINED_VALUE_COUNT", max_value_count)
    frame = draw_frame(DENSE_CORRELATION)
    frame["a"] = pd.qcut(frame["a"], 3, labels=False)
    labelled_frame = frame.assign(a=np.array(["p", "z", "k"])[frame["a"]], b=["x", "y", "z"] * 100)
    result = ht.learn(labelled_frame, kinds={"a": ["p", "z", "k"], "b": "nominal"})
    expected = frame.drop(columns="b").cov(ddof=0)
    pd.testing.assert_frame_equal(result.covariance(shrinkage=1), expected, rtol=2e-4)
    assert infer_auto_weight(result) > 0.7


@pytest.mark.parametrize("model", ["gaussian", "mixed"])
def test_covariance_contradictory_pairs_is_positive_semidefinite(model):
    values = np.random.default_rng(0).normal(size=(150, 1)) * [1, 1, 1]
    values[:50, 0] = values[50:100, 1] = values[100:, 2] = np.nan
    values[100:, 1] *= -1
    frame = pd.DataFrame(values)
    assert np.linalg.eigvalsh(frame.cov()).min() < -0.5
    covariance = ht.learn(frame, model=model).covariance(shrinkage=1)
    assert np.linalg.eigvalsh(covariance).min() > -1e-12
    np.testing.assert_allclose(np.diag(covariance), frame.var(ddof=0), rtol=1e-4)


@pytest.mark.parametrize("model", ["gaussian", "ising"])
def test_covariance_auto_misspecified_tree_prefers_the_sample(model):
    assert infer_auto_weight(ht.learn(draw_family_frame(model), model=model)) > 0.7


def test_covariance_auto_true_tree_prefers_the_model():
    assert infer_auto_weight(ht.learn(draw_frame(CHAIN_CORRELATION), model="gaussian")) < 0.4


def test_covariance_auto_duplicated_rows_are_validated_by_cluster():
    frame = draw_frame(CHAIN_CORRELATION, 100).rename_axis("unit").reset_index()
    frame = frame.loc[frame.index.repeat(10)].sample(frac=1, random_state=0)
    by_row = ht.learn(frame, model="gaussian", exclude_columns=["unit"])
    by_cluster = ht.learn(frame, model="gaussian", cluster_column="unit")
    assert infer_auto_weight(by_cluster) < 0.5 < 0.8 < infer_auto_weight(by_row)


def test_covariance_auto_after_saving_and_pickling_is_unchanged(tmp_path):
    result = ht.learn(draw_frame(DENSE_CORRELATION), model="gaussian")
    result.save(tmp_path / "before.json")
    expected = result.covariance(shrinkage="auto")
    result.save(tmp_path / "after.json")
    for copy in ht.load(tmp_path / "after.json"), pickle.loads(pickle.dumps(result)):
        pd.testing.assert_frame_equal(copy.covariance(shrinkage="auto"), expected)
    with pytest.warns(UserWarning, match="approximation"):
        estimate = ht.load(tmp_path / "before.json").covariance(shrinkage="auto")
    pd.testing.assert_frame_equal(estimate, expected, rtol=0.1)


@pytest.mark.parametrize(
    "options", [{"structure": "graph"}, {"given": "site", "model": "gaussian"}]
)
def test_covariance_auto_graph_model_is_validated_when_saved(options, tmp_path):
    frame = draw_frame(DENSE_CORRELATION)
    result = ht.learn(frame.assign(site=["x", "y", "z"] * 100), **options)
    result.save(tmp_path / "tree.json")
    loaded_result = ht.load(tmp_path / "tree.json")
    assert loaded_result.covariance(shrinkage="auto").equals(result.covariance(shrinkage="auto"))
    assert infer_auto_weight(result) > 0.5
    pd.testing.assert_frame_equal(result.covariance(shrinkage=1), frame.cov(ddof=0), rtol=2e-4)


def test_covariance_shrinkage_without_saved_sample_covariance_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_SAVED_COLUMN_COUNT", 7)
    ht.learn(draw_frame(CHAIN_CORRELATION), model="gaussian").save(tmp_path / "wide.json")
    for path in tmp_path / "wide.json", Path(__file__).parent / "saved" / "v1_gaussian.json":
        with pytest.raises(ht.InputError, match="a saved tree for up to 500"):
            ht.load(path).covariance(shrinkage=0.5)


def test_save_single_nonzero_value_is_not_recoverable_from_the_variance(tmp_path):
    frame = draw_frame(CHAIN_CORRELATION, 100).assign(claim=[5123.45] + [0] * 99)
    ht.learn(frame, kinds={"claim": "continuous"}).save(tmp_path / "tree.json")
    variance = ht.load(tmp_path / "tree.json").covariance(shrinkage=1).loc["claim", "claim"]
    assert variance**0.5 == pytest.approx(510)  # The exact value is 509.78.


def test_save_overflowing_variance_omits_only_the_sample_covariance(tmp_path):
    result = ht.learn(draw_frame(CHAIN_CORRELATION, 50) * 1e100)
    result.save(tmp_path / "tree.json")
    for copy in ht.load(tmp_path / "tree.json"), pickle.loads(pickle.dumps(result)):
        pd.testing.assert_frame_equal(copy.edges, result.edges)
    with pytest.raises(ht.InputError, match=r"'h'.* overflows"):
        result.covariance(shrinkage=1)


def test_load_truncated_sample_covariance_raises(tmp_path):
    path = tmp_path / "tree.json"
    ht.learn(draw_frame(CHAIN_CORRELATION), model="gaussian").save(path)
    document = json.loads(path.read_text())
    document["sample_covariance"]["upper_triangle"] = "AAAA"
    path.write_text(json.dumps(document))
    with pytest.raises(ht.InputError, match=r"damaged: sample_covariance\.upper_triangle"):
        ht.load(path)


@pytest.mark.parametrize("shrinkage", [-0.1, 1.5, np.nan, "0.5", None, True, [0.5]])
def test_covariance_invalid_shrinkage_raises(shrinkage):
    result = ht.learn([[0, 0], [1, 1]] * 10)
    with pytest.raises(ht.InputError, match="shrinkage must be 'auto' or a number from 0 to 1"):
        result.covariance(shrinkage=shrinkage)
