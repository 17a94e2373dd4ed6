"""The mixed model as a distribution: likelihood, sampling, prediction and imputation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_gaussian_covariance, to_edge_set
from scipy import stats

import hiddentree as ht

CHAIN_EDGES = [(0, 1, 0.8), (1, 2, -0.7), (2, 3, 0.8)]
GAUSSIAN_TABLE = ht.simulate(CHAIN_EDGES, 4000, model="gaussian")
MIXED_TABLE = pd.DataFrame(
    {
        "income": np.exp(GAUSSIAN_TABLE[0]).where(GAUSSIAN_TABLE[0] > -0.5, 0),
        "rating": np.digitize(GAUSSIAN_TABLE[1], [-1, 0, 1]) * 10,
        "age": (40 + 10 * GAUSSIAN_TABLE[2]).round().astype(int),
        "party": np.array(["left", "centre", "right"])[np.digitize(GAUSSIAN_TABLE[3], [-0.5, 0.5])],
        "votes": GAUSSIAN_TABLE[3] + np.random.default_rng(0).normal(size=4000) > 0,
    }
)


@pytest.fixture(scope="module")
def tree():
    """Return the default fit of `MIXED_TABLE`."""
    return ht.learn(MIXED_TABLE)


def test_sample_mixed_model_preserves_marginals_and_dependence(tree):
    rows = tree.sample(20_000)
    # A new draw exceeds the largest of 4,000 with probability 1 / 4,001.
    assert (rows["income"] > MIXED_TABLE["income"].max()).mean() < 0.001
    assert rows["income"].min() == 0
    assert (rows["income"] == 0).mean() == pytest.approx(
        (MIXED_TABLE["income"] == 0).mean(), abs=0.015
    )
    assert rows["age"].dtype.kind == "i"
    assert stats.ks_2samp(rows["age"], MIXED_TABLE["age"]).statistic < 0.02
    for name in ("rating", "party", "votes"):
        assert set(rows[name]) == set(MIXED_TABLE[name])
    refitted_tree = ht.learn(rows)
    assert to_edge_set(refitted_tree) == to_edge_set(tree)
    assert refitted_tree.edges["strength"].tolist() == pytest.approx(
        tree.edges["strength"].tolist(), abs=0.04
    )


def test_log_likelihood_mixed_model_integrates_to_one_and_marginalizes():
    tree = ht.learn(
        MIXED_TABLE[["rating", "party"]].assign(x=GAUSSIAN_TABLE[2]),
        noise={"rating": 0.1, "x": 0.2},
    )
    grid = np.linspace(-12, 12, 4001)
    grid_points = product(grid, [0, 10, 20, 30], ["left", "centre", "right"])
    rows = pd.DataFrame(grid_points, columns=["x", "rating", "party"])
    density = np.exp(tree.log_likelihood(rows))
    assert density.sum() * (grid[1] - grid[0]) == pytest.approx(1, abs=0.003)
    marginal_density = np.exp(tree.log_likelihood(rows[::3].assign(party=None)))
    assert marginal_density == pytest.approx(density.reshape(-1, 3).sum(axis=1))


def test_log_likelihood_normal_columns_is_within_tolerance_below_true_log_density():
    rows = ht.simulate(CHAIN_EDGES, 4000, model="gaussian", seed=1)
    true_distribution = stats.multivariate_normal(cov=compute_gaussian_covariance(CHAIN_EDGES, 4))
    true_mean_log_density = true_distribution.logpdf(rows).mean()
    assert (
        true_mean_log_density - 0.02
        < ht.learn(GAUSSIAN_TABLE).log_likelihood(rows).mean()
        < true_mean_log_density
    )


def test_load_mixed_model_round_trips(tree, tmp_path):
    tree.save(tmp_path / "tree.json")
    loaded_tree = ht.load(tmp_path / "tree.json")
    pd.testing.assert_frame_equal(loaded_tree.edges, tree.edges)
    pd.testing.assert_frame_equal(loaded_tree.sample(50), tree.sample(50))
    assert (loaded_tree.log_likelihood(MIXED_TABLE) == tree.log_likelihood(MIXED_TABLE)).all()


def test_impute_preserves_dtypes_categories_and_observed_values(tree):
    dtypes = {"age": "Int64", "party": "category", "votes": "boolean"}
    complete_table = MIXED_TABLE.astype(dtypes).assign(note="x")
    missing_mask = pd.DataFrame(
        np.random.default_rng(0).random(complete_table.shape) < 0.2, columns=complete_table.columns
    )
    incomplete_table = complete_table.mask(missing_mask.assign(note=False))
    imputed_table = tree.impute(incomplete_table)
    assert imputed_table.dtypes.equals(incomplete_table.dtypes) and imputed_table.notna().all(
        axis=None
    )
    pd.testing.assert_frame_equal(imputed_table.mask(incomplete_table.isna()), incomplete_table)
    assert set(imputed_table["rating"]) == {0, 10, 20, 30}
    age_errors = (imputed_table["age"] - complete_table["age"])[missing_mask["age"]]
    assert age_errors.std() < 0.75 * complete_table["age"].std()


@pytest.mark.parametrize("model", ["auto", "categorical"])
def test_predict_nominal_column_matches_likelihood_and_returns_categories(model):
    table = MIXED_TABLE[["rating", "party", "votes"]].assign(
        digit=MIXED_TABLE["rating"].map({0: 7, 10: 3, 20: 6, 30: 7})
    )
    tree = ht.learn(table, model=model)
    rows = table[:40]
    joint_probabilities = np.exp(
        [tree.log_likelihood(rows.assign(party=party)) for party in ("centre", "left", "right")]
    )
    probabilities = tree.predict_proba(rows.drop(columns="party"), "party")
    assert probabilities.to_numpy() == pytest.approx(
        (joint_probabilities / joint_probabilities.sum(axis=0)).T
    )
    assert tree.predict(rows, "party").tolist() == probabilities.idxmax(axis=1).tolist()
    assert set(tree.denoise(rows.assign(digit=np.nan))["digit"]) == {3, 6, 7}


@pytest.mark.parametrize("model", ["auto", "gaussian"])
def test_predict_and_sample_continuous_column_match_linear_regression(model):
    tree = ht.learn(GAUSSIAN_TABLE, model=model)
    prediction_errors = tree.predict(GAUSSIAN_TABLE.to_numpy()[:, 1:], 0) - 0.8 * GAUSSIAN_TABLE[1]
    assert prediction_errors.std() < 0.1
    rows = tree.sample(20_000, given={1: 1.0})
    assert rows.mean().tolist() == pytest.approx([0.8, 1, -0.7, -0.56], abs=0.06)
    assert rows.std().tolist() == pytest.approx([0.6, 0, 0.714, 0.828], abs=0.04)
    with pytest.raises(ht.InputError, match="use predict"):
        tree.predict_proba(GAUSSIAN_TABLE, 0)


@pytest.mark.parametrize("options", [{}, {"noise": 0.1}])
def test_sample_given_values_matches_rejection_sampling(options):
    tree = ht.learn(GAUSSIAN_TABLE > 0, **options)
    unconditional_samples = tree.sample(100_000)
    conditional_samples = tree.sample(30_000, given={0: True, 3: False})
    assert conditional_samples.mean().tolist() == pytest.approx(
        unconditional_samples[unconditional_samples[0] & ~unconditional_samples[3]].mean().tolist(),
        abs=0.015,
    )


def test_unknown_category_warns_in_log_likelihood_and_impute_and_raises_in_sample(tree):
    rows = MIXED_TABLE[:3].assign(party=["left", "green", None], rating=[0, 11, 20])
    with pytest.warns(UserWarning, match="'party' holds 'green'"):
        log_likelihoods = tree.log_likelihood(rows)
        imputed_table = tree.impute(rows)
    assert log_likelihoods == pytest.approx(
        tree.log_likelihood(rows.replace({"green": None, 11: 10}))
    )
    assert imputed_table["party"][1] == "green"
    with pytest.raises(ht.InputError, match="holds 'green'"):
        tree.sample(3, given={"party": "green"})


def test_samples_needed_mixed_pilot_achieves_requested_error_rate():
    table = MIXED_TABLE[["income", "rating", "party"]]
    pilot_tree = ht.learn(table)
    row_count = ht.samples_needed(pilot_tree, delta=0.2)
    samples = table.sample(150 * row_count, replace=True, random_state=0, ignore_index=True)
    fits = (ht.learn(rows) for _, rows in samples.groupby(np.arange(len(samples)) // row_count))
    assert 0.07 < np.mean([to_edge_set(fit) != to_edge_set(pilot_tree) for fit in fits]) < 0.27


def test_sample_given_column_named_year_conditions_on_it():
    table = ht.simulate([("year", "b", 0.9)], 500).replace({"year": {-1: 1999, 1: 2008}})
    assert ht.learn(table).sample(200, given={"year": 1999})["b"].mean() < -0.7
