"""`compare_models`, ``structure="auto"`` and the advice of a verdict, on known models."""

import ast
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from tree_tables import simulate_tree_table

import hiddentree as ht

COLUMN_COUNT = 9
ROW_COUNT = 1500
CHAIN = ht.shape("chain", 6, 0.7)


def build_covariance(model_name):
    """Return the correlation matrix of a true model of the class ``model_name``."""
    identity = np.eye(COLUMN_COUNT)
    if model_name == "tree":
        covariance = 0.7 ** abs(np.subtract.outer(range(COLUMN_COUNT), range(COLUMN_COUNT)))
    elif model_name == "latent tree":
        covariance = identity + np.kron(0.5 + np.eye(3), np.ones((3, 3)))
    elif model_name == "factors":
        angles = np.linspace(0, 2.5, COLUMN_COUNT)
        covariance = identity + np.cos(angles[:, None] - angles)
    else:
        covariance = np.linalg.inv(identity - 0.3 * nx.to_numpy_array(nx.grid_2d_graph(3, 3)))
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def simulate_rows(model_name, row_count=ROW_COUNT):
    """Return normal rows with the covariance of `build_covariance`."""
    rng = np.random.default_rng(0)
    return rng.multivariate_normal(np.zeros(COLUMN_COUNT), build_covariance(model_name), row_count)


def parse_options(text):
    """Return the keyword arguments that ``text`` names."""
    pairs = re.findall(r"(\w+)=('\w+'|\w+)", text)
    return {name: ast.literal_eval(value) for name, value in pairs}


@pytest.mark.parametrize(
    ("model_name", "expected_options"),
    [
        ("tree", {"structure": "tree"}),
        ("latent tree", {"method": "latent"}),
        ("factors", {"factor_count": 2}),
        ("graph", {"structure": "graph"}),
    ],
)
def test_learn_automatic_structure_equals_explicit_fit_of_true_model(model_name, expected_options):
    rows = simulate_rows(model_name)
    result = ht.learn(rows, model="gaussian", structure="auto")
    expected = ht.learn(rows, model="gaussian", **expected_options)
    assert parse_options(result.notes[-1]) == expected_options
    assert result.structure == expected.structure
    pd.testing.assert_frame_equal(result.edges, expected.edges)
    assert result.explained_fraction > 0.98


@pytest.mark.parametrize("kind", ["binary", "ordinal", "nominal"])
def test_learn_automatic_structure_discrete_tree_returns_tree(kind):
    table, options = simulate_tree_table(CHAIN, kind)
    result = ht.learn(table, structure="auto", **options)
    assert parse_options(result.notes[-1]) == {"structure": "tree"}


@pytest.mark.parametrize(
    ("options", "expected_options"),
    [
        ({"method": "correlation"}, {"structure": "tree"}),
        ({"method": "latent"}, {"method": "latent"}),
        ({"noise": "estimate"}, {"noise": "estimate"}),
        ({"factor_count": 1}, {"structure": "graph", "factor_count": 1}),
        ({"given": [0]}, {"structure": "graph"}),
    ],
)
def test_learn_automatic_structure_respects_other_options(options, expected_options):
    result = ht.learn(simulate_rows("graph"), model="gaussian", structure="auto", **options)
    assert parse_options(result.notes[-1]) == expected_options


def test_learn_automatic_structure_conflicting_options_raises():
    with pytest.raises(ht.InputError, match="factor_count=1 cannot be combined with method"):
        ht.learn(
            simulate_rows("tree"), model="gaussian", structure="auto", factor_count=1, method=max
        )


@pytest.mark.parametrize("model_name", ["latent tree", "factors"])
def test_compare_models_true_model_is_best_and_has_true_likelihood(model_name):
    rows = simulate_rows(model_name)
    models = ht.compare_models(rows, model="gaussian")
    assert models.index.tolist() == ["tree", "latent tree", "factors", "graph"]
    best = models.loc[model_name]
    assert best["difference"] >= -best["difference_error"]
    assert models.loc["tree", "difference"] < -3 * models.loc["tree", "difference_error"]
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    log_densities = multivariate_normal(cov=build_covariance(model_name)).logpdf(scores)
    assert best["log_likelihood"] == pytest.approx(log_densities.mean(), abs=0.02)
    assert best["standard_error"] == pytest.approx(log_densities.std() / ROW_COUNT**0.5, rel=0.1)
    result = ht.learn(rows, model="gaussian", **parse_options(best["options"]))
    assert best["edge_count"] == len(result.edges)
    assert best["explained_fraction"] == pytest.approx(result.explained_fraction)


def test_compare_models_duplicated_rows_have_standard_error_of_distinct_rows():
    rows = simulate_rows("tree", 200)[:, :4]
    table = pd.DataFrame(rows.repeat(4, axis=0)).assign(subject=np.arange(800) // 4)
    models = ht.compare_models(table, model="gaussian", cluster_column="subject")
    expected = ht.compare_models(rows, model="gaussian")
    assert models.loc["tree", "standard_error"] == pytest.approx(
        expected.loc["tree", "standard_error"], rel=0.1
    )


def test_compare_models_given_omits_latent_tree_and_conditions_on_covariate():
    models = ht.compare_models(simulate_rows("tree")[:, :4], model="gaussian", given=[0])
    assert models.index.tolist() == ["tree", "factors", "graph"]
    expected = -1.5 * np.log(2 * np.pi * np.e * (1 - 0.7**2))
    assert models.loc["tree", "log_likelihood"] == pytest.approx(expected, abs=0.1)


def test_compare_models_states_raises():
    with pytest.raises(ht.InputError, match="compare_models cannot be combined with states=2"):
        ht.compare_models(simulate_rows("tree"), states=2)


@pytest.mark.parametrize(
    ("model_name", "options", "expected_advice"),
    [
        ("latent tree", {}, {"method": "latent"}),
        ("factors", {}, {"factor_count": 2}),
        ("graph", {}, {"structure": "graph"}),
        ("graph", {"method": "latent"}, {"structure": "graph", "method": "auto"}),
        ("factors", {"factor_count": 1}, {"factor_count": 2}),
    ],
)
def test_verdict_rejected_fit_advises_options_that_explain_more(
    model_name, options, expected_advice
):
    rows = simulate_rows(model_name)
    result = ht.learn(rows, model="gaussian", check=True, **options)
    advice = result.verdict.reasons[-1]
    assert parse_options(advice) == expected_advice
    better_fraction = ht.learn(rows, model="gaussian", **expected_advice).explained_fraction
    promised_gain = float(re.search(r"([\d.]+) percentage points more", advice)[1]) / 100
    assert better_fraction == pytest.approx(result.explained_fraction + promised_gain, abs=0.01)
    assert better_fraction > result.explained_fraction


def test_verdict_near_miss_and_gross_miss_have_different_headlines():
    noisy_rows = ht.simulate(CHAIN, 20_000, model="gaussian", noise=0.15)
    near_miss = ht.learn(noisy_rows, model="gaussian", check=True)
    gross_miss = ht.learn(simulate_rows("factors"), model="gaussian", check=True)
    assert "close approximation" in near_miss.verdict.headline
    assert "only as a summary" in gross_miss.verdict.headline
    assert f"{int(100 * gross_miss.explained_fraction)}%" in gross_miss.verdict.headline


def test_compare_models_rare_categories_and_missing_values_give_bounded_likelihoods():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(simulate_rows("tree", 80)[:, :3], columns=list("abc"))
    table["species"] = rng.permutation([*"uvwxyz", *"p" * 37, *"q" * 37])
    table["family"] = table["species"].map(lambda name: "rst"[ord(name) % 3])
    table = table.mask(rng.random(table.shape) < 0.1)
    log_likelihoods = ht.compare_models(table)["log_likelihood"]
    independent_log_likelihood = 12 * multivariate_normal().logpdf(1)  # Of at most 12 scores.
    assert (log_likelihoods > independent_log_likelihood).all()


def test_compare_models_duplicate_column_changes_no_likelihood():
    rows = simulate_rows("tree", 300)[:, :5]
    expected = ht.compare_models(rows, model="gaussian").loc["tree", "log_likelihood"]
    models = ht.compare_models(np.column_stack([rows, rows[:, 0]]), model="gaussian")
    assert models.loc["tree", "log_likelihood"] == pytest.approx(expected, abs=0.01)


def test_learn_automatic_structure_of_short_table_follows_cross_validation():
    results = (
        ht.learn(rows, model="gaussian", structure="auto")
        for rows in np.split(simulate_rows("factors", 240), 4)
    )
    assert any("predicts held-out rows better than a tree" in r.notes[-1] for r in results)


def test_learn_automatic_factor_count_of_short_noisy_trees_is_zero():
    for seed in range(3):
        table, options = simulate_tree_table(
            ht.shape("chain", 12, 0.65), "binary", row_count=200, seed=seed, noise=0.1
        )
        assert ht.learn(table, factor_count="auto", noise=0.1, **options).loadings.empty


def test_learn_factor_note_with_nominal_column_gives_mean_squared_loading():
    table = pd.DataFrame(simulate_rows("factors", 300)).add_prefix("x")
    table["x0"] = pd.qcut(table["x0"], 6, labels=list("qwerty")).astype(str)
    result = ht.learn(table, factor_count=1)
    expected_text = f"factors explain {(result.loadings['F1'] ** 2).mean():.1%} of"
    assert any(expected_text in note for note in result.notes)
