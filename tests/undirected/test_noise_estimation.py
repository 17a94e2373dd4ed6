"""Learning under noise: the refined method, noise estimation and the test of a specified rate."""

import numpy as np
import pytest
from brute_force import compute_gaussian_covariance, flip_bits, to_edge_set
from channels import simulate_categorical_tree
from scipy.optimize import approx_fprime

import hiddentree as ht
from hiddentree._native.interpreting import interpret_kernel
from hiddentree.learners.noisy_likelihood import likelihood
from hiddentree.statistics.measures import compute_reliability


def estimate_error_rate(edges, row_count, **options):
    """Return the proportion of 200 trials of ``row_count`` rows that fail to recover ``edges``.

    ``options`` are passed to `error_curve`.
    """
    return ht.error_curve(edges, [row_count], trials=200, **options)["error_rate"][0]


def test_evaluate_log_likelihood_value_and_gradient_match_dense_formula():
    rng = np.random.default_rng(0)
    node_count = 7
    edges = np.array([edge[:2] for edge in ht.shape("random", node_count)])
    sample_correlations = np.corrcoef(rng.normal(size=(node_count, 30)))
    relative_noise = rng.random(node_count)
    likelihood_data = likelihood.LikelihoodData(
        sample_correlations, 30.0, np.ones(node_count), relative_noise
    )

    def compute_dense_log_likelihood(parameters):
        """Return the Gaussian log-likelihood of 30 rows, plus the log Jacobian of the tanh map."""
        tanh_values = np.tanh(parameters[:-1])
        weighted_edges = zip(*edges.T, likelihood.MAX_EDGE_CORRELATION * tanh_values, strict=True)
        clean_covariance = compute_gaussian_covariance(weighted_edges, node_count)
        reliability = compute_reliability(np.exp(-np.exp(parameters[-1]) * relative_noise), 1.0)
        implied_covariance = clean_covariance * np.sqrt(
            np.outer(reliability, reliability)
        ) + np.diag(1 - reliability)
        deviance = np.linalg.slogdet(implied_covariance)[1] + np.trace(
            np.linalg.solve(implied_covariance, sample_correlations)
        )
        return -15 * deviance + np.log(likelihood.MAX_EDGE_CORRELATION * (1 - tanh_values**2)).sum()

    parameters = rng.normal(size=node_count)
    tree = likelihood.build_rooted_tree(edges)
    moments = likelihood.allocate_posterior_moments(node_count)
    gradient, curvature = np.zeros((2, node_count))
    log_likelihood = interpret_kernel(likelihood.evaluate_log_likelihood.py_func)(
        likelihood_data, tree, parameters, moments, gradient, curvature
    )
    assert log_likelihood == pytest.approx(compute_dense_log_likelihood(parameters))
    expected_gradient = approx_fprime(parameters, compute_dense_log_likelihood, 1e-6)
    assert gradient == pytest.approx(expected_gradient, abs=1e-3)


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_error_curve_refined_on_half_the_rows_has_fewer_errors_than_chow_liu(model):
    edges = ht.shape("random", 50, seed=7)
    options = {"model": model, "noise": ht.equivalent_noise(0.3, model)}
    refined_rate = estimate_error_rate(edges, 10_000, **options)
    assert refined_rate < estimate_error_rate(edges, 20_000, method="chow-liu", **options)


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
@pytest.mark.parametrize("specified_noise", [0.2, 0.3, "estimate"])
def test_learn_misspecified_noise_has_fewer_errors_than_chow_liu(shape, specified_noise):
    refined_error_count = chow_liu_error_count = 0
    for seed in range(20):
        edges = ht.shape(shape, 20, signs="mixed", seed=seed)
        rows = ht.simulate(edges, 4000, noise=0.25, seed=seed)
        expected_edges = to_edge_set(edges)
        refined_error_count += to_edge_set(ht.learn(rows, noise=specified_noise)) != expected_edges
        chow_liu_error_count += to_edge_set(ht.learn(rows, noise=0)) != expected_edges
    assert refined_error_count < chow_liu_error_count


@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_learn_unequal_noise_recovers_tree_only_when_specified(missing_rate):
    edges = ht.shape("random", 20)
    noise = dict.fromkeys(range(0, 20, 2), 0.3)
    rows = ht.simulate(edges, 200_000, noise=noise)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < missing_rate)
    result = ht.learn(rows, noise=noise)
    assert to_edge_set(result) == to_edge_set(edges) != to_edge_set(ht.learn(rows))
    assert result.edges["strength"].tolist() == pytest.approx([0.8] * 19, abs=0.05)
    assert result.noise.tolist() == [0.3, 0] * 10


@pytest.mark.parametrize(("model", "noise"), [("ising", 0.2), ("gaussian", 1.0)])
def test_learn_estimated_noise_interval_has_nominal_coverage(model, noise):
    covered_count = 0
    for seed in range(20):
        edges = ht.shape("random", 20, seed=seed)
        rows = ht.simulate(edges, 10_000, model=model, noise=noise, seed=seed)
        result = ht.learn(rows, noise="estimate")
        assert result.noise[0] == pytest.approx(noise, rel=0.06)
        covered_count += result.noise_interval[0] < noise < result.noise_interval[1]
    assert covered_count >= 17


def test_learn_contradicted_or_unidentifiable_noise_adds_note():
    rows = ht.simulate(ht.shape("chain", 15), 10_000, noise=0.2)
    assert "contradict" in " ".join(ht.learn(rows, noise=0.15).notes)
    assert "contradict" not in " ".join(ht.learn(rows, noise=0.2).notes)
    independent_columns = np.random.default_rng(0).random((5000, 6)) < 0.5
    for table in (rows[[0, 1]], independent_columns):
        assert "cannot identify" in " ".join(ht.learn(table, noise="estimate").notes)
    assert ht.learn(ht.simulate(ht.shape("chain", 15), 10_000), noise="estimate").noise[0] < 0.005


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_learn_latent_star_finds_hidden_hub_and_swappable_leaves(model):
    rows = ht.simulate(ht.shape("star", 6, 0.7), 20_000, model=model).drop(columns=0)
    result = ht.learn(rows, method="latent", bootstrap=10)
    assert result.swappable == {result.hidden[0]: [1, 2, 3, 4, 5]}
    assert result.edges["strength"].abs().tolist() == pytest.approx([0.7] * 5, abs=0.03)
    assert result.edges["support"].min() >= 0.8
    assert result.log_likelihood(rows).mean() > ht.learn(rows).log_likelihood(rows).mean()
    sample_correlation = result.sample(20_000).corr().to_numpy()
    assert sample_correlation == pytest.approx(rows.corr().to_numpy(), abs=0.04)


def test_error_curve_noisy_200_node_star_averages_under_half_a_wrong_edge():
    star = ht.shape("star", 200, (0.4, 0.9))
    assert ht.error_curve(star, [15_000], noise=0.2, trials=20)["wrong_edges"][0] < 0.5


def test_learn_latent_rare_events_adds_no_hidden_node():
    rng = np.random.default_rng(0)
    rows = rng.random((20_000, 20)) < 0.02
    edges = ht.shape("random", 20)
    for parent, child, _ in edges:
        rows[:, child] = np.where(rng.random(len(rows)) < 0.6, rows[:, parent], rows[:, child])
    assert to_edge_set(ht.learn(rows, method="latent")) == to_edge_set(edges)


@pytest.mark.parametrize("prevalence", [0.02, 0.05])
def test_learn_estimated_noise_on_rare_events_has_nominal_coverage(prevalence):
    covered_count = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        edges = ht.shape("random", 10, 0.7, seed=seed)
        clean_bits = simulate_categorical_tree(edges, 100_000, rng, [1 - prevalence, prevalence])
        result = ht.learn(flip_bits(clean_bits, 0.1, seed + 100), noise="estimate")
        covered_count += result.noise_interval[0] < 0.1 < result.noise_interval[1]
        assert np.ptp(result.noise_interval) < 0.003
        assert result.edges["strength"].mean() == pytest.approx(0.7, abs=0.03)
    assert covered_count >= 26


@pytest.mark.parametrize("name", ["nltcs", "plants", "tretail"])
def test_learn_noisy_real_table_accepts_true_rate_without_inflating_strengths(
    reference_directory, name
):
    clean_bits = (
        np.loadtxt(reference_directory / f"data/debd/{name}.train.csv.gz", np.int8, delimiter=",")
        > 0
    )
    rows = flip_bits(clean_bits, 0.1)
    assert "contradict" not in " ".join(ht.learn(rows, noise=0.1).notes)
    assert "contradict" in " ".join(ht.learn(rows, noise=0.2).notes)
    result = ht.learn(rows, noise="estimate")
    assert result.noise_interval[0] < 0.1 < result.noise_interval[1] < 0.2
    clean_correlations = np.corrcoef(clean_bits.T)[*result.edges[["source", "target"]].to_numpy().T]
    assert np.nanmean(result.edges["strength"].abs() - abs(clean_correlations)) < 0


@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize("model", ["ising", "gaussian", "mixed"])
def test_learn_noisy_non_tree_data_corrects_each_pair(model, missing_rate):
    rng = np.random.default_rng(0)
    row_count = 60_000
    chain_rows = ht.simulate(ht.shape("chain", 10, 0.7), row_count, model="gaussian").to_numpy()
    common_factor = rng.normal(size=(row_count, 1))  # With it, no tree fits the data.
    clean_rows = chain_rows + common_factor
    noise = np.resize([0, 0.5], 10)
    if model == "ising":
        clean_rows = clean_rows > np.linspace(-1, 1.5, 10)
        noise = noise / 2.5
        rows = flip_bits(clean_rows, noise)
    else:
        rows = clean_rows + rng.normal(size=clean_rows.shape) * clean_rows.std(axis=0) * noise**0.5
    rows = np.where(rng.random(rows.shape) < missing_rate, np.nan, rows)
    result = ht.learn(rows, noise=dict(enumerate(noise)), model=model, bootstrap=5)
    expected_edges = to_edge_set(ht.learn(clean_rows, model=model))
    assert to_edge_set(result) == expected_edges != to_edge_set(ht.learn(rows, model=model))
    assert result.method == "chow-liu" and result.edges["support"].min() == 1
    assert f"noise of {noise[1]} in 5 of the columns" in " ".join(result.notes)


@pytest.mark.parametrize("name", ["nltcs", "plants"])
@pytest.mark.parametrize("noise", [1e-6, "estimate"])
def test_learn_noise_option_on_clean_real_table_changes_no_edge(reference_directory, name, noise):
    rows = np.loadtxt(
        reference_directory / f"data/debd/{name}.train.csv.gz", np.int8, delimiter=","
    )
    assert to_edge_set(ht.learn(rows, noise=noise)) == to_edge_set(ht.learn(rows))


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_learn_noisy_tree_selects_refined_method(model):
    noise = ht.equivalent_noise(0.2, model)
    for seed in range(15):
        rows = ht.simulate(ht.shape("random", 15, seed=seed), 2000, model=model, noise=noise)
        assert ht.learn(rows, noise=0.8 * noise).method == "refined"


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_learn_hidden_common_cause_is_not_estimated_as_noise(model):
    edges = [("cause", leaf, 0.7) for leaf in range(8)]
    rows = ht.simulate(edges, 20_000, model=model).drop(columns="cause")
    result = ht.learn(rows, noise="estimate", model=model)
    assert result.edges["strength"].tolist() == pytest.approx([0.49] * 7, abs=0.03)
    assert result.noise_interval[0] == 0 and "cannot identify" in " ".join(result.notes)
    assert "contradict" not in " ".join(ht.learn(rows, noise=0.01, model=model).notes)
