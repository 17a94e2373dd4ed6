"""The option ``states``: a hidden Chow-Liu tree, with a discrete hidden state for each column."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from bif import parse_bif
from brute_force import to_edge_set
from mixed_tables import generate_random_tree, simulate_copula_table

import hiddentree as ht

# A mixture of four equally likely latent classes over six binary columns.
PATTERNS = np.array(list(product([0, 1], repeat=6)))
EMISSION_PROBABILITIES = np.random.default_rng(0).choice([0.1, 0.9], (4, 6))
PATTERN_PROBABILITIES = (
    np.where(PATTERNS[:, None], EMISSION_PROBABILITIES, 1 - EMISSION_PROBABILITIES)
    .prod(axis=2)
    .mean(axis=1)
)


def simulate_latent_classes(row_count, seed=0):
    """Return rows from the latent class mixture, which no tree of the columns represents."""
    return PATTERNS[np.random.default_rng(seed).choice(64, row_count, p=PATTERN_PROBABILITIES)]


def compute_kl_divergence(result):
    """Return KL(true mixture ‖ model of ``result``), the Kullback-Leibler divergence in nats."""
    log_ratios = np.log(PATTERN_PROBABILITIES) - result.log_likelihood(PATTERNS)
    return PATTERN_PROBABILITIES @ log_ratios


@pytest.fixture(scope="module")
def binary_result():
    """Return a hidden-state fit of the latent class mixture."""
    return ht.learn(simulate_latent_classes(20_000), states="auto")


@pytest.fixture(scope="module")
def mixed_tables_and_result():
    """Return a mixed table, a copy with 10% missing values, and a hidden-state fit of the copy."""
    rng = np.random.default_rng(0)
    species = rng.integers(3, size=900)
    table = pd.DataFrame(
        {"kind": np.array(["cat", "dog", "eel"])[species], "wet": species + rng.random(900) > 1.8}
    )
    class_means = np.array([[0, 0], [2, 2], [0, 2]])
    table["size"], table["mass"] = (rng.normal(size=(900, 2)) / 3 + class_means[species]).T
    table["rating"] = np.digitize(table["size"] - table["mass"], [-1.5, -0.3, 0.3])
    incomplete_table = table.mask(rng.random(table.shape) < 0.1)
    return table, incomplete_table, ht.learn(incomplete_table, states="auto")


def test_learn_states_on_latent_classes_has_lower_kl_divergence_than_chow_liu(binary_result):
    chow_liu_result = ht.learn(simulate_latent_classes(20_000))
    assert np.exp(binary_result.log_likelihood(PATTERNS)).sum() == pytest.approx(1)
    assert compute_kl_divergence(binary_result) < 0.005
    assert compute_kl_divergence(chow_liu_result) > 0.1
    assert to_edge_set(binary_result) == to_edge_set(chow_liu_result)
    assert binary_result.model == "ising"
    assert chow_liu_result.states is None


def test_predict_proba_covariance_and_sample_with_states_match_likelihood(binary_result):
    probabilities = np.exp(binary_result.log_likelihood(PATTERNS))
    joint_probabilities = probabilities.reshape(32, 2)  # The first five columns, by the last.
    predicted_probabilities = binary_result.predict_proba(PATTERNS[::2], 5).to_numpy()
    assert predicted_probabilities == pytest.approx(
        joint_probabilities / joint_probabilities.sum(1)[:, None]
    )
    expected_covariance = np.cov(PATTERNS.T, aweights=probabilities, ddof=0)
    assert binary_result.covariance().to_numpy() == pytest.approx(expected_covariance)
    samples = binary_result.sample(100_000, given={0: 1}).to_numpy()
    pattern_indices = samples @ 2 ** np.arange(5, -1, -1)
    frequencies = np.bincount(pattern_indices, minlength=64)[32:] / 100_000
    assert frequencies == pytest.approx(probabilities[32:] / probabilities[32:].sum(), abs=0.005)


def test_learn_states_with_missing_values_counts_weights_or_noise_recovers_distribution():
    rng = np.random.default_rng(1)
    rows = simulate_latent_classes(30_000)
    incomplete_table = np.where(rng.random(rows.shape) < 0.3, np.nan, rows)
    assert compute_kl_divergence(ht.learn(incomplete_table, states=6)) < 0.01
    counts = np.rint(PATTERN_PROBABILITIES * 50_000)
    assert compute_kl_divergence(ht.learn(PATTERNS, counts=counts, states=6)) < 0.01
    biased_sample = rows[(rows[:, 0] == 1) | (rng.random(len(rows)) < 0.3)]
    weights = np.where(biased_sample[:, 0], 0.3, 1)
    assert compute_kl_divergence(ht.learn(biased_sample, weights=weights, states=6)) < 0.01
    noisy_result = ht.learn(rows ^ (rng.random(rows.shape) < 0.1), noise=0.1, states=6)
    prior_means = noisy_result.denoise(np.full((1, 6), np.nan)).iloc[0].tolist()
    assert prior_means == pytest.approx(PATTERN_PROBABILITIES @ PATTERNS, abs=0.015)


@pytest.mark.parametrize("table_type", ["binary", "mixed"])
def test_learn_auto_states_on_true_tree_attains_chow_liu_log_likelihood(table_type):
    edges = generate_random_tree(8, 0)
    rows = (
        ht.simulate(edges, 6000)
        if table_type == "binary"
        else simulate_copula_table(edges, 6000, 0)
    )
    states_log_likelihood, chow_liu_log_likelihood = (
        ht.learn(rows[:600], states=states).log_likelihood(rows[600:]).mean()
        for states in ("auto", None)
    )
    assert states_log_likelihood > chow_liu_log_likelihood - 1e-6


def test_impute_mixed_table_with_states_has_lower_squared_error_than_chow_liu(
    mixed_tables_and_result,
):
    table, incomplete_table, result = mixed_tables_and_result
    states_squared_error, chow_liu_squared_error = (
        (fit.impute(incomplete_table)["mass"] - table["mass"]).pow(2).sum()
        for fit in (result, ht.learn(incomplete_table))
    )
    assert states_squared_error < chow_liu_squared_error
    assert (result.predict(table, "kind") == table["kind"]).mean() > 0.97
    assert result.predict_proba(table, "kind").sum(axis=1).tolist() == pytest.approx([1] * 900)
    assert result.scores(incomplete_table)["size"].corr(table["size"]) > 0.9
    denoised_sizes = result.denoise(incomplete_table)["size"]
    assert denoised_sizes.mask(incomplete_table["size"].isna()).equals(incomplete_table["size"])


def test_load_states_round_trips_and_rejects_corrupt_file(mixed_tables_and_result, tmp_path):
    _, incomplete_table, result = mixed_tables_and_result
    path = tmp_path / "tree.json"
    result.save(path)
    loaded_result = ht.load(path)
    assert loaded_result.states == result.states and loaded_result.groups(2).equals(
        result.groups(2)
    )
    expected_log_likelihoods = result.log_likelihood(incomplete_table)
    assert loaded_result.log_likelihood(incomplete_table) == pytest.approx(
        expected_log_likelihoods, abs=1e-4
    )
    pd.testing.assert_frame_equal(
        loaded_result.impute(incomplete_table), result.impute(incomplete_table), atol=1e-4
    )
    for key, value in (("links", [[0, 9]]), ("tables", []), ("regression", {"mean": [1]})):
        document = json.loads(path.read_text())
        document["model"]["states"][key] = value
        (tmp_path / "damaged.json").write_text(json.dumps(document))
        with pytest.raises(ht.InputError, match="damaged"):
            ht.load(tmp_path / "damaged.json")


def test_to_bif_with_states_gives_same_posterior_in_pgmpy():
    from pgmpy.inference import VariableElimination

    rows = pd.DataFrame(simulate_latent_classes(2000), columns=list("abcdef"))
    result = ht.learn(rows, states=3)
    inference = VariableElimination(parse_bif(result.to_bif()))
    posterior = inference.query(["f"], rows.iloc[0, :5].astype(str).to_dict(), show_progress=False)
    assert posterior.values == pytest.approx(result.predict_proba(rows[:1], "f").iloc[0].to_numpy())


def test_learn_states_is_independent_of_thread_count(monkeypatch):
    rows = ht.simulate(ht.shape("random", 40), 1200)
    log_likelihoods = []
    for thread_count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        log_likelihoods.append(ht.learn(rows, states=16).log_likelihood(rows))
    assert (log_likelihoods[0] == log_likelihoods[1]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": 1}, "at least 2"),
        ({"states": 1000}, "exceeds the limit"),
        ({"states": "many"}, "integer or 'auto'"),
        ({"states": 4, "method": "latent"}, "cannot be combined with method='latent'"),
        ({"states": 4, "noise": "estimate"}, "cannot be combined with noise='estimate'"),
    ],
)
def test_learn_invalid_states_raises_input_error(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(simulate_latent_classes(100), **options)


@pytest.mark.parametrize(("name", "published_log_likelihood"), [("nltcs", -6.00), ("dna", -79.06)])
def test_learn_auto_states_is_within_two_percent_of_published_log_likelihood(
    reference_directory, name, published_log_likelihood
):
    train_rows, test_rows = (
        np.loadtxt(reference_directory / f"data/debd/{name}.{split}.csv.gz", np.int8, delimiter=",")
        for split in ("train", "test")
    )
    assert (
        ht.learn(train_rows, states="auto").log_likelihood(test_rows).mean()
        > 1.02 * published_log_likelihood
    )


def test_learn_auto_states_with_duplicate_rows_does_not_overfit():
    """Copies of a row must not fall into both the training set and the validation set."""
    rows = simulate_copula_table(generate_random_tree(8, 0), 2000, 0)
    train_rows, test_rows = rows[:300], rows[300:]
    for table, counts in ((train_rows, np.full(300, 10)), (pd.concat([train_rows] * 10), None)):
        states_result, chow_liu_result = (
            ht.learn(table.reset_index(drop=True), counts=counts, states=states, transform="none")
            for states in ("auto", None)
        )
        assert (
            states_result.log_likelihood(test_rows).mean()
            > chow_liu_result.log_likelihood(test_rows).mean() - 0.1
        )
