"""Sample sizes from `samples_needed`, against the error rates of fits to simulated tables."""

import json

import numpy as np
import pytest
from brute_force import enumerate_ising_distribution, to_edge_set

import hiddentree as ht
from hiddentree.simulation.curves import simulate_missed_edge_counts
from hiddentree.simulation.extrapolation import ExtrapolatedIsingSource
from hiddentree.simulation.sources import SimulationDesign, create_trial_source

CHAIN = ht.shape("chain", 10, 0.7)


def estimate_error_rate(edges, row_count, model="ising", noise=0, trial_count=400):
    """Return the proportion of default fits of ``row_count`` rows that do not recover ``edges``."""
    rows = ht.simulate(edges, row_count * trial_count, model=model, noise=noise, seed=7).to_numpy()
    trees = (
        ht.learn(table, noise=noise).graph.list_named_edges()
        for table in np.split(rows, trial_count)
    )
    return np.mean([to_edge_set(tree) != to_edge_set(edges) for tree in trees])


@pytest.mark.parametrize(
    ("edges", "model", "noise"),
    [
        (ht.shape("random", 30, 0.3), "ising", 0),
        (ht.shape("random", 10, 0.3), "gaussian", 0),
        (ht.shape("random", 8, 0.4), "ising", 0.1),
        ([(0, 1, 0.9)], "gaussian", 0),
    ],
)
def test_samples_needed_default_fit_has_planned_error_rate(edges, model, noise):
    row_count = ht.samples_needed(edges, model=model, noise=noise)
    assert 0.01 <= estimate_error_rate(edges, row_count, model, noise) < 0.08


@pytest.mark.parametrize(("model", "noise"), [("ising", 0), ("ising", 0.2), ("gaussian", 1)])
def test_samples_needed_without_pruning_matches_error_curve(model, noise):
    edges = ht.shape("random", 12, (0.5, 0.8), seed=3)
    row_count = ht.samples_needed(edges, model=model, noise=noise, prune=False)
    curve = ht.error_curve(edges, [row_count], model=model, noise=noise, trials=3000, seed=9)
    assert 0.02 < curve["error_rate"][0] < 0.07


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_samples_needed_underpowered_pilot_includes_pruned_edges(model, tmp_path):
    pilot_row_count = {"ising": 22, "gaussian": 14}[model]
    pilots = (
        ht.learn(ht.simulate(CHAIN, pilot_row_count, model=model, seed=seed)) for seed in range(99)
    )
    pilot = next(fit for fit in pilots if len(fit.edges) == 1 and fit.edges["strength"][0] < 1)
    pilot.save(tmp_path / "pilot.json")
    planned_size = ht.samples_needed(ht.load(tmp_path / "pilot.json"))
    assert planned_size > 3 * ht.samples_needed(pilot.edges, model=model)
    assert estimate_error_rate(CHAIN, planned_size, model, trial_count=100) < 0.15

    version_1_document = json.loads((tmp_path / "pilot.json").read_text()) | {"version": 1}
    del version_1_document["pruned_strength"], version_1_document["pilot"]
    (tmp_path / "pilot.json").write_text(json.dumps(version_1_document))
    with pytest.raises(ht.InputError, match="kept 1 of 9 edges"):
        ht.samples_needed(ht.load(tmp_path / "pilot.json"))


def test_samples_needed_3000_row_pilot_of_forest_excludes_pruned_edges():
    forest = [(0, 1, 0.7), (1, 2, 0.7), (3, 4, 0.7)]
    pilot = ht.learn(ht.simulate(forest, 3000).assign(constant=1))
    assert len(pilot.pruned) == 2
    assert ht.samples_needed(pilot) == pytest.approx(ht.samples_needed(forest), rel=0.25)


def test_samples_needed_pilot_without_edges_raises_input_error():
    with pytest.raises(ht.InputError, match="kept no edge"):
        ht.samples_needed(ht.learn(ht.simulate(CHAIN, 8)))


def test_samples_needed_weak_edges_scales_as_inverse_squared_correlation():
    planned_sizes = [ht.samples_needed(ht.shape("chain", 10, rho)) for rho in (0.03, 0.001)]
    assert planned_sizes[1] / planned_sizes[0] == pytest.approx(900, rel=0.15)
    with pytest.raises(ht.InputError, match="the planner's limit"):
        ht.samples_needed(ht.shape("chain", 10, 1e-6))


def test_extrapolated_ising_source_matches_mean_missed_edges_of_exact_source():
    edges = [(0, 1, 0.02), (1, 2, -0.9), (1, 3, 0.5)]
    flip_rates = [0.1, 0, 0.3, 0.05]
    source = create_trial_source(edges, SimulationDesign("ising", dict(enumerate(flip_rates))), 0)
    states, probabilities = enumerate_ising_distribution(edges, 4, flip_rates)
    assert source.compute_joint_high_probabilities() == pytest.approx(
        (states > 0).T * probabilities @ (states > 0)
    )
    extrapolated_source = ExtrapolatedIsingSource(
        source, source.compute_joint_high_probabilities(), 1000
    )
    sizes = np.array([40_000, 80_000])
    exact_mean_missed_counts, extrapolated_mean_missed_counts = (
        simulate_missed_edge_counts(trial_source, sizes, range(3000), "chow-liu", True).mean(axis=0)
        for trial_source in (source, extrapolated_source)
    )
    assert 0.05 < exact_mean_missed_counts[1] < exact_mean_missed_counts[0] < 0.9
    assert extrapolated_mean_missed_counts == pytest.approx(exact_mean_missed_counts, abs=0.04)


def test_samples_needed_user_method_on_noisy_categories_matches_chow_liu():
    def select_most_informative_pairs(pairs):
        """Return the Chow-Liu tree of three nodes: the two pairs of highest mutual information."""
        return sorted([(0, 1), (0, 2), (1, 2)], key=lambda pair: -pairs.information[pair])[:2]

    edges = [(0, 1, 0.8), (1, 2, 0.8)]
    expected_size, actual_size = (
        ht.samples_needed(edges, delta=0.1, levels=3, noise=0.05, method=method)
        for method in ("chow-liu", select_most_informative_pairs)
    )
    assert actual_size == pytest.approx(expected_size, rel=0.3)
