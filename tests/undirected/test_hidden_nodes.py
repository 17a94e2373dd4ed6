"""Latent trees: their parameters, scores, groups, covariance and edge support."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_gaussian_covariance, to_edge_set
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import hiddentree as ht

# Two correlated traits, A and B, with the items a0 to a7 and b0 to b7.
TWO_TRAIT_EDGES = [
    ("A", "B", 0.4),
    *((trait, f"{trait.lower()}{index}", 0.7) for trait in "AB" for index in range(8)),
]


def simulate_questionnaire(row_count=3000):
    """Return 16 five-point items, and the values of the two latent traits that they measure."""
    node_values = ht.simulate(TWO_TRAIT_EDGES, row_count, model="gaussian")
    items = node_values.drop(columns=["A", "B"]).apply(np.digitize, bins=[-1.3, -0.5, 0.4, 1.2]) + 1
    return items, node_values[["A", "B"]]


def test_learn_latent_imbalanced_binary_cause_gives_true_posterior_and_probabilities():
    rng = np.random.default_rng(0)
    emission_probabilities = np.array([[0.05, 0.3, 0.5, 0.1, 0.2], [0.8, 0.9, 0.95, 0.6, 0.9]])
    uniform_draws = rng.random((100_000, 5))
    cause_values = (rng.random(100_000) < 0.15).astype(int)
    result = ht.learn(uniform_draws < emission_probabilities[cause_values], method="latent")
    patterns = np.array(list(product([False, True], repeat=5)))
    joint_probabilities = np.where(
        patterns[:, None], emission_probabilities, 1 - emission_probabilities
    ).prod(axis=2) * [0.85, 0.15]
    marginal_probabilities = joint_probabilities.sum(axis=1)
    assert np.exp(result.log_likelihood(patterns)) == pytest.approx(
        marginal_probabilities, abs=0.003
    )
    assert result.scores(patterns)["H1"].tolist() == pytest.approx(
        joint_probabilities[:, 1] / marginal_probabilities, abs=0.03
    )


def test_scores_and_groups_two_trait_questionnaire_recover_traits(tmp_path):
    items, traits = simulate_questionnaire()
    latent_result = ht.learn(items, method="latent")
    scores = latent_result.scores(items.mask(np.eye(*items.shape, dtype=bool)))
    assert list(scores) == latent_result.hidden and len(latent_result.hidden) == 2
    assert (np.corrcoef(traits.T, scores.T)[:2, 2:].max(axis=1) > 0.9).all()
    latent_result.save(tmp_path / "tree.json")
    for result in (latent_result, ht.load(tmp_path / "tree.json"), ht.learn(items)):
        assert result.groups(2).tolist() == result.groups().tolist() == [1] * 8 + [2] * 8
    assert latent_result.groups(16).nunique() == 16 and latent_result.groups(1).nunique() == 1
    with pytest.raises(ht.InputError, match="number of groups"):
        latent_result.groups(17)
    assert ht.learn(items).scores(items).shape == (3000, 0)


def test_covariance_scaled_gaussian_columns_matches_closed_form():
    edges = ht.shape("random", 6, (0.5, 0.9), signs="mixed")
    scales = np.arange(1.0, 7)
    rows = ht.simulate(edges, 200_000, model="gaussian", noise={2: 0.5}) * scales
    unscaled_covariance = compute_gaussian_covariance(edges, 6) + np.diag([0, 0, 0.5, 0, 0, 0])
    expected_covariance = unscaled_covariance * np.outer(scales, scales)
    for model in ("gaussian", "mixed"):
        covariance = ht.learn(rows, model=model, noise={2: 0.5}).covariance()
        assert covariance.to_numpy() == pytest.approx(expected_covariance, rel=0.05, abs=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"method": "latent"}, {"states": 4}, {"noise": {"a1": 0.1}}]
)
def test_covariance_mixed_table_matches_covariance_of_samples(options):
    items, traits = simulate_questionnaire(1000)
    table = items.iloc[:, :4].assign(
        pay=np.exp(traits["A"] / 2), tag=items["b0"].map(dict(enumerate("uvwxuv")))
    )
    result = ht.learn(table.assign(a0=10 * (table["a0"] > 3)), **options)
    expected_covariance = result.sample(200_000).drop(columns="tag").cov()
    pd.testing.assert_frame_equal(result.covariance(), expected_covariance, rtol=0.03, atol=0.01)


def test_learn_latent_leaf_with_ambiguous_parent_has_low_support():
    node_values = ht.simulate(TWO_TRAIT_EDGES, 2000, model="gaussian")
    rows = node_values.drop(columns=["A", "B"])
    noise = np.random.default_rng(5).normal(size=2000)
    leaf_values = 0.1 * (node_values["A"] + node_values["B"]) + noise
    # Regress out the contrast between the traits, so that the full sample favours neither parent.
    contrast = rows.filter(like="a").mean(axis=1) - rows.filter(like="b").mean(axis=1)
    rows["tied"] = leaf_values - contrast * (leaf_values @ contrast) / (contrast @ contrast)
    edges = ht.learn(rows, method="latent", model="gaussian", bootstrap=60).edges
    support = edges.groupby("source")["support"].min()
    assert support["tied"] < 0.75 and support.filter(regex="[ab]").quantile(0.2) > 0.9


def test_learn_rejected_tree_notes_explained_fraction_of_latent_tree():
    rows = ht.simulate(TWO_TRAIT_EDGES, 5000, model="gaussian").drop(columns=["A", "B"])
    chow_liu_result = ht.learn(rows, model="gaussian", check=True)
    latent_result = ht.learn(rows, model="gaussian", method="latent", check=True)
    (note,) = (note for note in chow_liu_result.notes if "method='latent'" in note)
    log_likelihood_gain = (
        latent_result.log_likelihood(rows) - chow_liu_result.log_likelihood(rows)
    ).mean()
    saturated_gain = -np.linalg.slogdet(rows.corr())[1] / 2
    noted_gain = float(note.split(" percentage points")[0].split()[-1]) / 100 * saturated_gain
    assert noted_gain == pytest.approx(log_likelihood_gain, abs=0.01)
    assert latent_result.check.passed


@pytest.mark.parametrize("method", ["auto", "latent"])
def test_groups_stock_returns_match_sectors_better_than_ward_linkage(reference_directory, method):
    returns = np.log(pd.read_csv(reference_directory / "data/sp452/prices.csv.gz")).diff().dropna()
    companies = pd.read_csv(reference_directory / "data/sp452/sectors.csv", index_col=0)
    sectors = companies["sector"][returns.columns]
    distances = squareform(np.sqrt(1 - returns.rank().corr().to_numpy()), checks=False)
    ward_score = adjusted_rand_score(sectors, cut_tree(linkage(distances, "ward"), 10)[:, 0])
    assert adjusted_rand_score(sectors, ht.learn(returns, method=method).groups(10)) > ward_score


def test_covariance_latent_tree_of_returns_gives_portfolio_volatility(reference_directory):
    prices = pd.read_csv(reference_directory / "data/equities-2003-2022/prices.csv", index_col=0)
    returns = np.log(prices).diff().dropna()
    chow_liu_volatility, latent_volatility = (
        ht.learn(returns, method=method, model="gaussian").covariance().sum(axis=None) ** 0.5
        for method in ("auto", "latent")
    )
    assert latent_volatility == pytest.approx(returns.sum(axis=1).std(), rel=0.02)
    assert chow_liu_volatility < 0.9 * latent_volatility


def test_learn_latent_preserves_nominal_and_nonmonotone_edges():
    items, traits = simulate_questionnaire()
    site_codes = np.random.default_rng(3).integers(4, size=len(items))
    table = items.iloc[:, :5].assign(
        site=np.array(list("wxyz"))[site_codes],
        east=site_codes % 2,
        north=site_codes // 2,
        square=traits["A"] ** 2,
        trait=traits["A"],
    )
    chow_liu_result = ht.learn(table)
    latent_result = ht.learn(table, method="latent")
    expected_edges = to_edge_set([("site", "east"), ("site", "north"), ("square", "trait")])
    assert to_edge_set(latent_result) >= expected_edges
    assert (
        latent_result.log_likelihood(table).mean()
        > chow_liu_result.log_likelihood(table).mean() - 0.02
    )
