"""Randomized response over any number of categories, and user-specified channel matrices."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from channels import (
    FALSE_NEGATIVE_CHANNEL,
    apply_channel_matrices,
    build_randomized_response_matrix,
    simulate_categorical_tree,
)

import hiddentree as ht
from hiddentree.simulation.sources import SimulationDesign, create_trial_source

INVERTING_CHANNEL = [[0.1, 0.9], [0.8, 0.2]]
TERNARY_CHANNEL = [[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.3, 0, 0.7]]
CATEGORY_LABELS = np.array(list("wxyz"))


def get_strength_by_edge(result):
    """Return a dict from each undirected edge of ``result`` to its strength."""
    return {frozenset(edge[:2]): edge[2] for edge in result.edges.to_numpy()}


@pytest.mark.parametrize("permute_categories", [False, True])
@pytest.mark.parametrize("encoding", ["integers", "strings", "categorical"])
def test_learn_unequal_epsilon_recovers_tree_only_when_specified(encoding, permute_categories):
    rng = np.random.default_rng(0)
    edges = ht.shape("random", 12, (0.5, 0.8))
    epsilons = dict(enumerate([1.2, 4] * 6))
    clean_codes = simulate_categorical_tree(
        edges, 60_000, rng, [0.4, 0.3, 0.2, 0.1], permute_categories
    )
    channels = {j: build_randomized_response_matrix(epsilon, 4) for j, epsilon in epsilons.items()}
    codes = apply_channel_matrices(clean_codes, channels, rng)
    table = pd.DataFrame(CATEGORY_LABELS[codes] if encoding == "strings" else codes)
    options = {"model": "categorical"} if encoding == "categorical" else {}
    result = ht.learn(table, epsilon=epsilons, check=encoding != "integers", **options)
    assert to_edge_set(result) == to_edge_set(edges) != to_edge_set(ht.learn(table, **options))
    expected_noise = [3 / (np.exp(epsilon) + 3) for epsilon in epsilons.values()]
    assert result.noise.tolist() == pytest.approx(expected_noise)
    if encoding != "integers":
        assert result.check.passed
        clean_result = ht.learn(pd.DataFrame(CATEGORY_LABELS[clean_codes]), **options)
        expected_strengths = get_strength_by_edge(clean_result)
        assert get_strength_by_edge(result) == pytest.approx(expected_strengths, abs=0.05)


@pytest.mark.parametrize("matrix", [FALSE_NEGATIVE_CHANNEL, INVERTING_CHANNEL])
def test_learn_asymmetric_channel_recovers_clean_tree_and_strengths(matrix):
    rng = np.random.default_rng(1)
    edges = ht.shape("random", 12, (0.5, 0.8))
    noise = dict.fromkeys(range(0, 12, 2), matrix)
    clean_codes = simulate_categorical_tree(edges, 100_000, rng, [0.7, 0.3])
    rows = apply_channel_matrices(clean_codes, noise, rng)
    result = ht.learn(rows, noise=noise, check=True)
    expected_strengths = {frozenset((u, v)): strength for u, v, strength in edges}
    assert get_strength_by_edge(result) == pytest.approx(expected_strengths, abs=0.03)
    assert to_edge_set(ht.learn(rows)) != to_edge_set(edges)
    assert result.check.passed and "contradict" not in " ".join(result.notes)
    assert result.denoise(rows).mean().tolist() == pytest.approx([0.3] * 12, abs=0.01)
    assert result.sample(50_000).mean().tolist() == pytest.approx(rows.mean(axis=0), abs=0.01)
    assert result.noise[0] == matrix and result.noise[1] == 0


def test_learn_channel_matrix_is_aligned_by_labels_or_sorted_categories(tmp_path):
    rng = np.random.default_rng(2)
    edges = ht.shape("chain", 4, 0.7)
    clean_codes = simulate_categorical_tree(edges, 40_000, rng, [0.5, 0.3, 0.2])
    codes = apply_channel_matrices(clean_codes, {1: TERNARY_CHANNEL}, rng)
    table = pd.DataFrame(np.array(list("abc"))[codes])
    labelled_matrix = pd.DataFrame(TERNARY_CHANNEL, list("abc"), list("abc")).iloc[::-1, [1, 2, 0]]
    result = ht.learn(table, noise={1: TERNARY_CHANNEL})
    pd.testing.assert_frame_equal(result.edges, ht.learn(table, noise={1: labelled_matrix}).edges)
    assert np.ptp(result.edges["strength"]) < 0.03 and to_edge_set(result) == to_edge_set(edges)
    result.save(tmp_path / "tree.json")
    loaded_result = ht.load(tmp_path / "tree.json")
    assert loaded_result.log_likelihood(table) == pytest.approx(result.log_likelihood(table))
    probabilities = loaded_result.predict_proba(table, 1).mean()
    assert probabilities[list("abc")].tolist() == pytest.approx([0.5, 0.3, 0.2], abs=0.02)


def test_learn_equal_epsilon_miss_count_is_within_sampling_error_of_uncorrected():
    channels = dict.fromkeys(range(10), build_randomized_response_matrix(1.5, 4))
    corrected_miss_count = uncorrected_miss_count = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        edges = ht.shape("random", 10, (0.5, 0.8), seed=seed)
        clean_codes = simulate_categorical_tree(edges, 1500, rng, [0.4, 0.3, 0.2, 0.1])
        rows = apply_channel_matrices(clean_codes, channels, rng)
        corrected_miss_count += len(to_edge_set(edges) - to_edge_set(ht.learn(rows, epsilon=1.5)))
        uncorrected_miss_count += len(to_edge_set(edges) - to_edge_set(ht.learn(rows)))
    assert uncorrected_miss_count > 5
    assert corrected_miss_count <= uncorrected_miss_count + np.sqrt(uncorrected_miss_count)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": [[0.9, 0.2], [0.1, 0.8]]}, "transpose it"),
        ({"noise": [[0.3, 0.7], [0.3, 0.7]]}, "cannot be inverted"),
        ({"noise": [[1.2, -0.2], [0, 1]]}, "must contain probabilities"),
        ({"noise": [[np.nan, 1], [0, 1]]}, "must contain probabilities"),
        ({"noise": {0: TERNARY_CHANNEL}}, "must be 2 x 2"),
        ({"noise": [[1, 0], [1]]}, "all of one length"),
        (
            {"noise": pd.DataFrame(FALSE_NEGATIVE_CHANNEL, list("xy"), list("xy"))},
            "labelled with its categories",
        ),
        ({"epsilon": 0}, "above 0"),
        ({"epsilon": "2"}, "above 0"),
        ({"epsilon": {"z": 1}}, "unknown column"),
        ({"epsilon": 1, "noise": {0: 0.1}}, "both noise and epsilon"),
        ({"epsilon": 1, "model": "gaussian"}, "is continuous"),
    ],
)
def test_learn_invalid_channel_raises_input_error(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(ht.simulate(ht.shape("chain", 3), 100), **options)


@pytest.mark.parametrize(
    ("options", "matrix"),
    [
        ({"levels": 4, "epsilon": 1}, build_randomized_response_matrix(1, 4)),
        ({"noise": TERNARY_CHANNEL}, TERNARY_CHANNEL),
        ({"noise": FALSE_NEGATIVE_CHANNEL}, FALSE_NEGATIVE_CHANNEL),
    ],
)
def test_simulate_and_draw_trials_with_channel_match_joint_distribution(options, matrix):
    category_count = len(matrix)
    edges = [(0, 1, 0.6)]
    row_count = 200_000
    clean_joint = (0.6 * np.eye(category_count) + 0.4 / category_count) / category_count
    expected_joint = np.transpose(matrix) @ clean_joint @ matrix
    rows = ht.simulate(edges, row_count, **options)
    frequencies = pd.crosstab(rows[0], rows[1]).to_numpy() / row_count
    assert frequencies == pytest.approx(expected_joint, abs=0.004)
    source = create_trial_source(edges, SimulationDesign(**options), 0)
    counts = source.draw_trials(np.array([10, row_count]), range(1)).product_sums[0, 1]
    if category_count == 2:  # A binary column has one indicator, for its high category.
        assert counts[0, 1] / row_count == pytest.approx(expected_joint[1, 1], abs=0.004)
    else:
        joint_counts = counts[:category_count, category_count:]
        assert joint_counts / row_count == pytest.approx(expected_joint, abs=0.004)


@pytest.mark.parametrize(
    "options", [{"levels": 4, "epsilon": 2}, {"noise": FALSE_NEGATIVE_CHANNEL}]
)
def test_samples_needed_with_channel_matches_error_rate_of_learn(options):
    edges = ht.shape("chain", 5, 0.7)
    learn_options = {name: value for name, value in options.items() if name != "levels"}

    def estimate_error_rate(row_count):
        """Return the proportion of simulated tables of ``row_count`` rows with a wrong tree."""
        tables = (ht.simulate(edges, row_count, seed=seed, **options) for seed in range(60))
        results = (ht.learn(table, **learn_options) for table in tables)
        return np.mean([to_edge_set(result) != to_edge_set(edges) for result in results])

    planned_row_count = ht.samples_needed(edges, delta=0.2, **options)
    assert estimate_error_rate(planned_row_count) < 0.33
    assert estimate_error_rate(planned_row_count // 2) > 0.33


def test_error_curve_of_fitted_result_uses_its_channels():
    noise = {1: TERNARY_CHANNEL, 2: TERNARY_CHANNEL}
    rows = ht.simulate(ht.shape("chain", 4, 0.7), 20_000, noise=noise)
    for options in ({}, {"model": "categorical"}):
        result = ht.learn(rows, noise=noise, **options)
        error_rates = ht.error_curve(result, [4, 60, 5000], trials=30)["error_rate"]
        low_noise_error_rates = ht.error_curve(result, [60], trials=30, epsilon=9)["error_rate"]
        assert error_rates[0] > error_rates[1] > low_noise_error_rates[0] and error_rates[2] == 0


@pytest.mark.parametrize("encoding", ["integers", "strings", "categorical"])
@pytest.mark.parametrize("probabilities", [[0.25] * 4, [0.4, 0.3, 0.2, 0.1]])
def test_learn_overstated_noise_is_contradicted_and_recovers_tree(encoding, probabilities):
    rng = np.random.default_rng(3)
    edges = ht.shape("random", 8, (0.5, 0.8))
    channels = dict.fromkeys(range(8), build_randomized_response_matrix(4, 4))
    clean_codes = simulate_categorical_tree(edges, 5000, rng, probabilities)
    codes = apply_channel_matrices(clean_codes, channels, rng)
    table = pd.DataFrame(CATEGORY_LABELS[codes] if encoding == "strings" else codes)
    model = "categorical" if encoding == "categorical" else "auto"
    assert "contradict" not in " ".join(ht.learn(table, model=model, epsilon=4).notes)
    result = ht.learn(table, model=model, epsilon=0.5)
    assert "The data contradict the noise given, at a significance level of 0.1%" in " ".join(
        result.notes
    )
    assert to_edge_set(result) == to_edge_set(edges)
    # A copy of four equally likely categories shares log 4 nats: the correlation √(1 − 1/16).
    max_strength = {"categorical": np.log(4), "strings": np.sqrt(15 / 16), "integers": 1}[encoding]
    assert result.edges["strength"].abs().max() <= max_strength + 1e-9


@pytest.mark.parametrize("model", ["auto", "categorical"])
def test_learn_true_noise_on_exact_copies_is_not_contradicted(model):
    rng = np.random.default_rng(4)
    channels = dict.fromkeys(range(2), build_randomized_response_matrix(3, 10))
    rejection_count = 0
    for _ in range(100):  # Exact copies lie on the boundary of the null hypothesis.
        clean_codes = simulate_categorical_tree([(0, 1, 1.0)], 2000, rng, [0.1] * 10)
        rows = apply_channel_matrices(clean_codes, channels, rng)
        rejection_count += "contradict" in " ".join(ht.learn(rows, model=model, epsilon=3).notes)
    assert rejection_count <= 1


@pytest.mark.parametrize("levels", [0, -1, 2.5, True])
def test_randomized_response_invalid_levels_raises(levels):
    with pytest.raises(ht.InputError, match="levels must be an integer"):
        ht.randomized_response(1, levels=levels)
