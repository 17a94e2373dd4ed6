"""Predictions, samples and likelihoods depend on the value within a quantile bin."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_gaussian_covariance
from scipy import stats
from scipy.special import expit

import hiddentree as ht

GAUSSIAN_PAIR = ht.simulate([("x", "y", 0.9)], 5000, model="gaussian")
PREDICTOR_GRID = pd.DataFrame({"x": [-4, -3, -2, -0.5, 0, 1, 1.9, 2.5, 3, 4]})


def simulate_nonlinear_responses(row_count=4000):
    """Return a table of a normal x and three responses: quadratic, logistic and censored at 0."""
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=row_count)
    return pd.DataFrame(
        {
            "x": predictor,
            "square": predictor**2 + rng.normal(size=row_count) / 2,
            "flag": rng.random(row_count) < expit(predictor),
            "censored": np.maximum(predictor + rng.normal(size=row_count) / 2, 0),
        }
    )


@pytest.mark.parametrize("options", [{}, {"states": "auto"}, {"states": 8}])
def test_predict_gaussian_pair_matches_regression_line(options):
    tree = ht.learn(GAUSSIAN_PAIR, **options)
    predictions = tree.predict(PREDICTOR_GRID, "y").to_numpy()
    assert predictions == pytest.approx(0.9 * PREDICTOR_GRID["x"].to_numpy(), abs=0.25)
    assert tree.impute(PREDICTOR_GRID.assign(y=np.nan))["y"].to_numpy() == pytest.approx(
        predictions
    )


def test_predict_on_fine_grid_is_strictly_increasing():
    grid = pd.DataFrame({"x": np.linspace(-15, 15, 3001)})
    predictions = ht.learn(GAUSSIAN_PAIR).predict(grid, "y")
    assert (np.diff(predictions) > 0).all()


@pytest.mark.parametrize(("conditioning_column", "response_column"), [("x", "y"), ("y", "x")])
def test_sample_given_tail_value_has_conditional_moments(conditioning_column, response_column):
    tree = ht.learn(GAUSSIAN_PAIR)
    samples = tree.sample(20_000, given={conditioning_column: 4})[response_column]
    assert samples.mean() == pytest.approx(3.6, abs=0.2)
    assert samples.std() == pytest.approx(np.sqrt(1 - 0.9**2), rel=0.2)


def test_predict_extreme_negative_return_is_extrapolated():
    tree = ht.learn(Path(__file__).parents[2] / "data/equities.csv", transform="returns")
    returns = pd.DataFrame(np.nan, [0, 1], tree.nodes).assign(JPM=[-0.04, -0.3])
    moderate_prediction, extreme_prediction = tree.predict(returns, "BAC", transformed=True)
    assert -0.05 < moderate_prediction < -0.03 and -0.4 < extreme_prediction < -0.2


def test_log_likelihood_strong_correlation_matches_true_density():
    edges = [(0, 1, 0.995), (1, 2, -0.99)]
    training_table, test_table = (
        ht.simulate(edges, 4000, model="gaussian", seed=seed) for seed in (0, 1)
    )
    true_mean_log_density = (
        stats.multivariate_normal(cov=compute_gaussian_covariance(edges, 3))
        .logpdf(test_table)
        .mean()
    )
    assert ht.learn(training_table).log_likelihood(test_table).mean() == pytest.approx(
        true_mean_log_density, abs=0.05
    )


@pytest.mark.parametrize(
    ("column", "options"),
    [("y", {}), ("y", {"noise": {"x": 0.1}}), ("y", {"states": 4}), ("square", {})],
)
def test_log_likelihood_two_columns_integrates_to_one_and_matches_sampler(column, options):
    table = GAUSSIAN_PAIR if column == "y" else simulate_nonlinear_responses()
    tree = ht.learn(table[["x", column]], **options)
    step = 0.05
    x_grid, y_grid = np.meshgrid(np.arange(-6, 6, step), np.arange(-6, 20, step), indexing="ij")
    rows = pd.DataFrame({"x": x_grid.ravel() + step / 2, column: y_grid.ravel() + step / 2})
    probabilities = np.exp(tree.log_likelihood(rows, transformed=True)) * step**2
    assert probabilities.sum() == pytest.approx(1, abs=0.005)
    bins = [[-6, -2.5, -1, 0, 1, 2.5, 6], [-6, -2.5, -1, 0, 1, 2.5, 20]]
    expected_proportions = np.histogram2d(rows["x"], rows[column], bins, weights=probabilities)[0]
    samples = tree.sample(200_000)
    observed_proportions = np.histogram2d(samples["x"], samples[column], bins)[0] / len(samples)
    assert observed_proportions == pytest.approx(expected_proportions, rel=0.04, abs=3e-4)


@pytest.mark.parametrize("column", ["square", "flag", "censored"])
def test_predict_and_sample_given_match_integral_of_likelihood(column):
    table = simulate_nonlinear_responses()[["x", column]]
    tree = ht.learn(table)
    x_grid = np.linspace(-7, 7, 2801)
    for value in (table[column].min(), table[column].max()):
        rows = pd.DataFrame({"x": x_grid, column: value})
        density = np.exp(tree.log_likelihood(rows))
        marginal_density = np.exp(tree.log_likelihood(rows[:1].assign(x=np.nan)))
        assert np.trapezoid(density, x_grid) == pytest.approx(marginal_density[0], rel=0.01)
        mean = np.average(x_grid, weights=density)
        std = np.sqrt(np.average((x_grid - mean) ** 2, weights=density))
        samples = tree.sample(40_000, given={column: value})["x"]
        assert tree.predict(rows[:1], "x")[0] == pytest.approx(mean, abs=0.03)
        assert [samples.mean(), samples.std()] == pytest.approx([mean, std], abs=0.04)


def test_predict_contingency_table_edges_increase_beyond_outer_bin():
    tree = ht.learn(simulate_nonlinear_responses()[["x", "square", "flag"]])
    rows = pd.DataFrame({"x": [2.3, 3, 4], "square": np.nan, "flag": np.nan})
    probabilities = tree.predict_proba(rows, "flag")[True].to_numpy()
    assert probabilities == pytest.approx(expit(rows["x"].to_numpy()), abs=0.04)
    assert (np.diff(probabilities) > 0.005).all()
    assert (np.diff(tree.predict(rows, "square")) > 0.3).all()


def test_denoise_tail_values_matches_gaussian_model():
    edges = [(0, 1, 0.8), (1, 2, 0.8)]
    table = ht.simulate(edges, 8000, model="gaussian", noise=0.3)
    rows = np.array([[3, 3.5, 4], [4.5, np.nan, 4], [-4, -3, np.nan], [0.1, 0.2, 0.3]])
    mixed_estimates, gaussian_estimates = (
        ht.learn(table, model=model, noise=0.3).denoise(rows).to_numpy()
        for model in ("mixed", "gaussian")
    )
    assert mixed_estimates == pytest.approx(gaussian_estimates, abs=0.2)


def test_scores_tail_values_match_gaussian_model():
    edges = [("factor", name, 0.8) for name in "abcde"]
    table = ht.simulate(edges, 5000, model="gaussian").drop(columns="factor")
    rows = pd.DataFrame(dict.fromkeys("abcde", (-4, 0.3, 2.5, 4)))
    mixed_scores, gaussian_scores = (
        ht.learn(table, model=model, method="latent").scores(rows).to_numpy()
        for model in ("mixed", "gaussian")
    )
    assert mixed_scores.shape == (4, 1) and mixed_scores == pytest.approx(gaussian_scores, abs=0.15)


def test_log_likelihood_count_column_probabilities_sum_to_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"count": rng.geometric(0.15, 3000), "other": rng.normal(size=3000)})
    rows = pd.DataFrame({"count": np.arange(1, 300), "other": np.nan})
    probabilities = np.exp(ht.learn(table).log_likelihood(rows))
    assert probabilities.sum() == pytest.approx(1, abs=0.01)
    assert probabilities[:20] == pytest.approx(stats.geom.pmf(rows["count"][:20], 0.15), abs=0.015)


def test_predict_uniform_predictor_near_lower_bound_matches_regression():
    uniform_table = pd.DataFrame(
        {"x": stats.norm.cdf(GAUSSIAN_PAIR["x"]), "y": GAUSSIAN_PAIR["y"]}
    )[:200]
    predictions = ht.learn(uniform_table).predict(pd.DataFrame({"x": [0.001]}), "y")[0]
    assert predictions == pytest.approx(0.9 * stats.norm.ppf(0.001), abs=0.6)


@pytest.mark.parametrize("row_count", [6, 40, 2000])
def test_sample_positive_columns_returns_positive_values(row_count):
    samples = ht.learn(np.exp(2 * GAUSSIAN_PAIR[:row_count]), transform="none").sample(20_000)
    assert (samples > 0).all(axis=None)
