"""The distribution of a fit with further edges, factors or covariates, through `Result`."""

import itertools
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hiddentree as ht
from hiddentree.diagnostics import ErrorCode

NAMES = list("dcabe")  # Not sorted, unlike the model's nodes.


@cache
def simulate_scores(row_count=1500):
    """Return normal columns whose graph is the cycle d - c - a - b - e - d."""
    precision = np.eye(5) - 0.4 * (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0))
    rng = np.random.default_rng(0)
    covariance = np.linalg.inv(precision)
    scores = rng.multivariate_normal(np.zeros(5), covariance / covariance[0, 0], row_count)
    return pd.DataFrame(scores, columns=NAMES)


@cache
def simulate_categories():
    """Return a nominal, two binary and an ordinal column with a cycle, and a binary covariate."""
    scores = simulate_scores()
    return pd.DataFrame(
        {
            "d": np.array(["red", "blue", "green"])[np.digitize(scores["d"], [-0.5, 0.5])],
            "c": (scores["c"] > 0.5).astype(int),
            "a": np.digitize(scores["a"], [-1, 0.3]),
            "b": np.where(scores["b"] > 0, "yes", "no"),
            "e": np.where(scores["e"] > 0, "north", "south"),
        }
    )


def delete_values(table, proportion=0.3):
    """Return ``table`` with about ``proportion`` of its values missing."""
    return table.mask(np.random.default_rng(1).random(table.shape) < proportion)


def enumerate_rows(table):
    """Return every combination of the values of the columns of ``table``."""
    return pd.DataFrame(itertools.product(*map(np.unique, table.T.to_numpy())), columns=list(table))


def compute_normal_log_likelihood(rows, mean, covariance):
    """Return the normal log-density of the non-missing values of each of ``rows``."""
    log_densities = []
    for _, row in rows.iterrows():
        names = row.dropna().index
        distribution = stats.multivariate_normal(mean[names], covariance.loc[names, names])
        log_densities.append(distribution.logpdf(row[names]))
    return log_densities


@pytest.mark.parametrize("noise", [None, 0.3])
def test_log_likelihood_gaussian_graph_with_missing_values_equals_scipy(noise):
    table = 3 * simulate_scores() + 7
    result = ht.learn(table, structure="graph", model="gaussian", noise=noise)
    assert result.model == "gaussian"
    np.testing.assert_allclose(result.covariance(), table.cov(), atol=0.5)
    rows = delete_values(table[:40]).dropna(how="all")
    expected = compute_normal_log_likelihood(rows, table.mean(), result.covariance())
    np.testing.assert_allclose(result.log_likelihood(rows), expected, atol=1e-6)


def test_denoise_gaussian_graph_equals_regression_on_observed_values():
    table = 3 * simulate_scores() + 7
    result = ht.learn(table, structure="graph", model="gaussian", noise=0.3)
    covariance = result.covariance()
    clean_covariance = covariance - np.diag(np.diag(covariance) * 0.3 / 1.3)
    rows = delete_values(table[:15])
    for (_, row), actual in zip(rows.iterrows(), result.denoise(rows).to_numpy(), strict=True):
        names = row.dropna().index
        weights = np.linalg.solve(covariance.loc[names, names], (row - table.mean())[names])
        np.testing.assert_allclose(actual, table.mean() + clean_covariance[names] @ weights)


def test_log_likelihood_given_covariate_equals_ratio_of_normal_densities():
    table = simulate_scores()[["d", "c", "a"]]
    result = ht.learn(table, given=["c"], model="gaussian", required=[("a", "d")])
    rows = table[:10]
    covariance = table.cov(ddof=0)  # The model is saturated.
    joint = compute_normal_log_likelihood(rows, table.mean(), covariance)
    marginal = compute_normal_log_likelihood(rows[["c"]], table.mean(), covariance)
    np.testing.assert_allclose(result.log_likelihood(rows), np.subtract(joint, marginal), atol=0.02)
    rows = rows.assign(c=np.nan)
    expected = compute_normal_log_likelihood(rows, table.mean(), covariance)
    np.testing.assert_allclose(result.log_likelihood(rows), expected, atol=0.02)
    np.testing.assert_allclose(result.covariance(), table[["d", "a"]].cov(), atol=0.01)


def test_log_likelihood_absent_covariate_raises_with_its_name():
    table = simulate_scores()
    result = ht.learn(table, given=["c"])
    with pytest.raises(ht.InputError, match="lack the covariate 'c'"):
        result.log_likelihood(table.drop(columns="c"))
    with pytest.raises(ht.InputError, match="matches its covariates by name"):
        result.log_likelihood(table.to_numpy())


def test_impute_array_with_covariate_matches_columns_by_index():
    table = delete_values(simulate_scores(), 0.1)
    expected = ht.learn(table, given=["c"]).impute(table)
    result = ht.learn(table.to_numpy(), given=[1])
    np.testing.assert_allclose(result.impute(table.to_numpy())[list(range(5))], expected, atol=1e-6)
    assert list(result.sample(1)) == list(range(5))


def test_sample_given_covariate_follows_nonmonotone_effect():
    table = simulate_scores().assign(a=lambda table: table["a"] / 2 + table["e"].abs())
    result = ht.learn(table, structure="graph", given=["e"])
    assert list(result.sample(1)) == NAMES
    for value in (-1.2, 0, 1.2):
        samples = result.sample(500, given={"e": value})
        nearby_rows = table[(table["e"] - value).abs() < 0.3]
        assert samples["a"].mean() == pytest.approx(nearby_rows["a"].mean(), abs=0.15)


@pytest.mark.parametrize(("site_count", "shift"), [(2, 3), (40, 1)])
def test_log_likelihood_given_numbered_sites_approximates_true_density(site_count, shift):
    rng = np.random.default_rng(0)
    residuals = simulate_scores()
    sites = rng.choice(site_count, len(residuals), p=rng.dirichlet(np.full(site_count, 8)))
    table = (residuals + shift * rng.normal(size=(site_count, 5))[sites]).assign(code=sites)
    result = ht.learn(table, structure="graph", given=["code"])
    expected = stats.multivariate_normal(cov=residuals.cov()).logpdf(residuals)
    assert result.log_likelihood(table).mean() == pytest.approx(expected.mean(), abs=0.15)
    np.testing.assert_allclose(result.sample(5000).std(), table.std(), rtol=0.06)


def test_log_likelihood_given_censored_copy_of_variable_exceeds_unconditional():
    table = simulate_scores()
    unconditional = ht.learn(table, structure="graph").log_likelihood(table)
    table = table.assign(dose=table["a"].clip(0))
    conditional = ht.learn(table, structure="graph", given=["dose"]).log_likelihood(table)
    assert conditional.mean() > unconditional.mean() + 0.5


@pytest.mark.parametrize(("is_latent", "tolerance"), [(True, 0.04), (False, 0.06)])
def test_covariance_skewed_and_discrete_columns_matches_samples(is_latent, tolerance):
    """The floors of observed categories' probabilities make rare ones more frequent in samples."""
    scores = simulate_scores()
    table = scores.assign(d=np.exp(scores["d"] / 2), c=scores["c"].clip(0), a=scores["a"].round())
    table["b"] = (scores["b"] > 1) * 5
    if is_latent:  # Half of the columns are then ordinal.
        table = table.assign(
            e=scores["e"].round(), f=(scores["e"] + scores["a"][::-1].values).round()
        )
    result = ht.learn(table, structure="graph")
    assert any("polychoric" in note for note in result.notes) == is_latent
    expected = result.sample(40_000).cov()
    scales = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(result.covariance() / scales, expected / scales, atol=tolerance)


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": {"b": 0.1, "d": 0.1}}, {"model": "categorical", "noise": 0.05}],
    ids=["mixed", "noisy", "categorical"],
)
def test_log_likelihood_discrete_graph_sums_to_one_and_matches_samples(options):
    table = simulate_categories()
    result = ht.learn(table, structure="graph", **options)
    rows = enumerate_rows(table)
    probabilities = np.exp(result.log_likelihood(rows))
    assert probabilities.sum() == pytest.approx(1)
    frequencies = result.sample(20_000).value_counts(normalize=True)
    frequencies = frequencies.reindex(pd.MultiIndex.from_frame(rows), fill_value=0)
    assert abs(frequencies - probabilities).sum() / 2 < 0.035  # Sampling alone gives 0.02.


@pytest.mark.parametrize("flip_probability", [0.0, 0.1])
def test_denoise_thresholded_factor_model_approximates_quadrature(flip_probability, tmp_path):
    thresholds = np.linspace(-1, 1, 6)
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (100, 6)))
    path = tmp_path / "graph.json"
    ht.learn(table, structure="graph").save(path)
    document = json.loads(path.read_text())  # It has no edges, and gets the true parameters.
    proportions = flip_probability + (1 - 2 * flip_probability) * stats.norm.sf(thresholds)
    marginals = [{"kind": "binary", "masses": [1 - p, p], "levels": [0, 1]} for p in proportions]
    document["model"] |= {
        "columns": [{"feature_count": 1, "marginal": marginal} for marginal in marginals],
        "noise": [flip_probability] * 6,
        "precision": [1 / 0.6**2] * 6,
        "loadings": [[0.8]] * 6,
    }
    path.write_text(json.dumps(document))
    result = ht.load(path)
    rows = enumerate_rows(table)
    factor, weights = np.polynomial.hermite_e.hermegauss(40)
    clean = stats.norm.sf(thresholds[:, None], 0.8 * factor, 0.6)
    observed = flip_probability + (1 - 2 * flip_probability) * clean
    likelihoods = np.where(rows.to_numpy()[:, :, None], observed, 1 - observed)
    probabilities = likelihoods.prod(axis=1) @ weights / weights.sum()
    actual = np.exp(result.log_likelihood(rows))
    assert actual.sum() == pytest.approx(1)
    assert abs(actual - probabilities).sum() / 2 < 0.03
    high_terms = np.where(rows[[0]], 1 - flip_probability, flip_probability) * clean[0]
    posterior = (high_terms * likelihoods[:, 1:].prod(axis=1)) @ weights / weights.sum()
    assert probabilities @ abs(result.denoise(rows)[0] - posterior / probabilities) < 0.01


def test_predict_proba_discrete_graph_approximates_bayes_rule():
    table = simulate_categories()
    result = ht.learn(table, structure="graph")
    rows = enumerate_rows(table)
    joint = pd.Series(np.exp(result.log_likelihood(rows)))
    for name in ("d", "b"):
        expected = joint / joint.groupby([rows[v] for v in table if v != name]).transform("sum")
        probabilities = result.predict_proba(rows, name)
        actual = [probabilities.loc[index, value] for index, value in rows[name].items()]
        assert joint @ abs(actual - expected) < 0.01


def test_predict_proba_nominal_chain_equals_tree():
    table = ht.simulate([(0, 1, 0.7), (1, 2, 0.6), (2, 3, 0.7)], 3000, levels=3)
    tree = ht.learn(table, model="categorical")
    graph = ht.learn(table, model="categorical", structure="graph")
    rows = delete_values(table[:100], 0.2)
    np.testing.assert_allclose(graph.log_likelihood(rows), tree.log_likelihood(rows), atol=0.1)
    np.testing.assert_allclose(graph.predict_proba(rows, 1), tree.predict_proba(rows, 1), atol=0.02)


@pytest.mark.parametrize("table", [simulate_scores(), simulate_categories()], ids=["normal", "mix"])
def test_sample_missing_graph_preserves_correlations(table):
    rows = delete_values(table)
    completed = ht.learn(table, structure="graph").sample_missing(rows)
    assert completed.where(rows.notna()).equals(rows)
    actual, expected = (pd.get_dummies(frame).corr() for frame in (completed, table))
    np.testing.assert_allclose(actual, expected, atol=0.08)


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_scores_gaussian_factor_equals_regression_scores(noise):
    rng = np.random.default_rng(0)
    loadings = np.linspace(0.5, 0.85, 8)
    clean_values = rng.normal(size=(2000, 1)) * loadings
    clean_values += rng.normal(size=(2000, 8)) * np.sqrt(1 - loadings**2)
    values = clean_values + rng.normal(size=(2000, 8)) * np.sqrt(noise)
    table = pd.DataFrame(values, columns=list("hgfedcba"))
    result = ht.learn(table, factor_count=1, model="gaussian", noise=noise)
    np.testing.assert_allclose(result.loadings["F1"], loadings, atol=0.09)  # 3 standard errors.
    cross_covariance = result.loadings["F1"] * table.std(ddof=0) / np.sqrt(1 + noise)
    expected = (table - table.mean()) @ np.linalg.solve(result.covariance(), cross_covariance)
    np.testing.assert_allclose(result.scores(table)["F1"], expected, atol=0.01)


@pytest.mark.parametrize("structure", ["tree", "graph"])
def test_loadings_no_factors_has_no_columns(structure):
    result = ht.learn(simulate_scores(), structure=structure)
    assert list(result.loadings.index) == NAMES
    assert result.loadings.shape == (5, 0)
    assert result.scores(simulate_scores()[:3]).shape == (3, 0)


def test_load_saved_graph_with_covariates_equals_original(tmp_path):
    table = simulate_categories().assign(x=simulate_scores()["a"] + simulate_scores()["d"] ** 2)
    noise = {"b": [[0.9, 0.1], [0.05, 0.95]]}
    result = ht.learn(table, structure="graph", given=["e", "x"], noise=noise)
    result.save(tmp_path / "graph.json")
    loaded_result = ht.load(tmp_path / "graph.json")
    pd.testing.assert_frame_equal(loaded_result.edges, result.edges)
    pd.testing.assert_frame_equal(loaded_result.sample(20), result.sample(20))
    rows = delete_values(table[:50])
    np.testing.assert_allclose(loaded_result.log_likelihood(rows), result.log_likelihood(rows))


def test_load_indefinite_precision_raises_with_its_key(tmp_path):
    path = tmp_path / "graph.json"
    ht.learn(simulate_scores(), structure="graph").save(path)
    document = json.loads(path.read_text())
    assert len(document["model"]["precision"]) == 5 + 5  # One per column and per edge.
    document["model"]["precision"][1] = 100
    path.write_text(json.dumps(document))
    with pytest.raises(ht.InputError, match=r"damaged: model\.precision is not positive definite"):
        ht.load(path)


@pytest.mark.parametrize("options", [{"structure": "graph"}, {"given": ["e"]}])
@pytest.mark.parametrize(
    "operation",
    [ht.Result.to_bif, ht.samples_needed, ht.plan_study, lambda fit: ht.error_curve(fit, [100])],
)
def test_tree_operation_graph_model_raises_unsupported_operation(operation, options):
    with pytest.raises(ht.InputError, match="requires a tree with no factors") as error:
        operation(ht.learn(simulate_categories(), **options))
    assert error.value.code is ErrorCode.UNSUPPORTED_OPERATION
