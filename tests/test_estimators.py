"""The scikit-learn estimators, against scikit-learn's own checks and estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import hiddentree as ht
from hiddentree.estimators import TreeCovariance, TreeDensity, TreeImputer


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(120, 4)) + rng.normal(size=(120, 1)), columns=list("dbca"))


@pytest.mark.parametrize("estimator_class", [TreeDensity, TreeImputer, TreeCovariance])
def test_check_estimator_gaussian_model_passes_every_check(estimator_class):
    results = check_estimator(estimator_class(model="gaussian"), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_score_samples_equals_the_log_likelihood_of_learn(frame):
    frame["kind"] = np.where(frame["a"] > 0, "high", "low")
    frame.iloc[3, 1] = np.nan
    estimator = pickle.loads(pickle.dumps(TreeDensity().fit(frame)))
    np.testing.assert_allclose(
        estimator.score_samples(frame), ht.learn(frame).log_likelihood(frame)
    )


def test_transform_identifiers_dates_and_totals_are_kept_in_order(frame):
    frame.iloc[-1] = frame.iloc[:-1].sum()
    frame["id"] = np.arange(120.0)
    frame["date"] = pd.date_range("2020-01-01", periods=120)[::-1]
    frame["subject"] = pd.Categorical(np.arange(120) // 10)
    frame["sign"] = np.where(frame["a"] > 0, "high", "low")
    frame.index = frame.index[::-1] // 2
    incomplete_frame = frame.mask(np.eye(*frame.shape, dtype=bool))
    incomplete_frame.iloc[20] = np.nan
    imputer = TreeImputer().set_output(transform="pandas")
    completed_frame = imputer.fit_transform(incomplete_frame)
    assert imputer.result_.kinds.index.tolist() == frame.columns.tolist()
    assert completed_frame.notna().all(axis=None)
    assert completed_frame["sign"].iloc[7] == frame["sign"].iloc[7]
    assert abs(completed_frame["date"].iloc[5] - frame["date"].iloc[5]) < pd.Timedelta(days=10)
    pd.testing.assert_frame_equal(
        completed_frame.mask(incomplete_frame.isna().to_numpy()), incomplete_frame
    )


def test_fit_column_of_unique_labels_warns_and_passes_it_through():
    frame = pd.DataFrame({"name": map("n{}".format, range(300)), "a": [0, 1] * 150})
    frame["b"] = frame["a"].where(frame.index != 1)
    with pytest.warns(UserWarning, match="'name' has over 255 labels"):
        completed_frame = TreeImputer().fit_transform(frame)
    pd.testing.assert_frame_equal(completed_frame, frame.fillna(1))


def test_tree_covariance_shrinkage_one_equals_empirical_covariance(frame):
    frame["subject"] = np.arange(120) // 3
    estimator = TreeCovariance(shrinkage=1, cluster_column="subject").fit(frame)
    expected = EmpiricalCovariance().fit(frame)
    for name in "location_", "covariance_", "precision_":
        np.testing.assert_allclose(getattr(estimator, name), getattr(expected, name), rtol=1e-6)
    assert estimator.score(frame[:9]) == pytest.approx(expected.score(frame[:9]))
    np.testing.assert_allclose(estimator.mahalanobis(frame), expected.mahalanobis(frame))
    marginal_score = EmpiricalCovariance().fit(frame.iloc[:, 1:]).score(frame.iloc[:9, 1:])
    assert estimator.score(frame[:9].assign(d=np.nan)) == pytest.approx(marginal_score)


def test_estimators_given_covariate_keep_its_column(frame):
    options = {"structure": "graph", "given": "b", "model": "gaussian"}
    covariance = TreeCovariance(**options).fit(frame).covariance_
    np.testing.assert_allclose(covariance[1], frame.cov(ddof=0)["b"], rtol=0.1)
    incomplete_frame = frame.mask(np.eye(*frame.shape, dtype=bool))
    assert not np.isnan(TreeImputer(**options).fit_transform(incomplete_frame)).any()
    expected = ht.learn(frame, **options).log_likelihood(frame)
    estimator = pickle.loads(pickle.dumps(TreeDensity(**options).fit(frame)))
    np.testing.assert_allclose(estimator.score_samples(frame), expected)


def test_grid_search_pipeline_on_a_factor_model_selects_shrinkage(frame):
    frame.iloc[::10, 0] = np.nan
    pipeline = make_pipeline(TreeImputer(model="gaussian"), TreeCovariance(model="gaussian"))
    search = GridSearchCV(pipeline, {"treecovariance__shrinkage": [0, 0.8]}, cv=3).fit(frame)
    assert search.best_params_ == {"treecovariance__shrinkage": 0.8}


def test_pickle_fitted_estimator_holds_no_cluster_id(frame):
    frame["subject"] = [f"patient{index // 3}" for index in range(120)]
    content = pickle.dumps(TreeImputer(cluster_column="subject").fit(frame))
    assert b"patient" not in content
    assert pickle.loads(content).transform(frame)["subject"].tolist() == frame["subject"].tolist()
