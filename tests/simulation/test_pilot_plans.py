"""Plans from fitted pilots, against the success rates of real fits and exact plans."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from pilot_tables import CLUSTER_SIZE, DESIGNS, EDGES, draw_mixed_rows, draw_tree_rows

import hiddentree as ht


def fit_pilot(design_name, row_count=1000):
    """Return the fit of a seeded table of ``row_count`` rows, from an entry of `DESIGNS`."""
    draw_table, options = DESIGNS[design_name]
    return ht.learn(draw_table(row_count, np.random.default_rng(0)), check=False, **options)


def draw_normal_rows(correlation, row_count, rng):
    """Draw ``row_count`` rows of the normal columns a, b and c, with this ``correlation``."""
    rows = rng.multivariate_normal(np.zeros(3), correlation, row_count)
    return pd.DataFrame(rows, columns=list("abc"))


def save_pilot(pilot, path):
    """Save ``pilot`` at ``path``, and return the saved document."""
    pilot.save(path)
    return json.loads(path.read_text())


@pytest.mark.parametrize("design_name", ["mixed", "noisy categorical", "missing values"])
def test_samples_needed_planned_size_recovers_edges_and_a_third_of_it_does_not(design_name):
    draw_table, options = DESIGNS[design_name]
    row_count = ht.samples_needed(fit_pilot(design_name), delta=0.1)
    rng = np.random.default_rng(1)

    def count_successes(size):
        """Return how many of 16 fits of ``size`` rows have all of `EDGES`."""
        fits = (ht.learn(draw_table(size, rng), check=False, **options) for _ in range(16))
        return sum(to_edge_set(EDGES) <= to_edge_set(fit) for fit in fits)

    assert count_successes(row_count) >= 13
    assert count_successes(row_count // 3) <= 8


@pytest.mark.parametrize(
    ("design_name", "options"),
    [
        ("continuous", {"model": "gaussian"}),
        ("binary", {}),
        ("noisy binary", {"noise": 0.1}),
        ("categorical", {"levels": 4}),
    ],
)
def test_samples_needed_large_pilot_of_true_tree_matches_exact_simulation(design_name, options):
    expected_size = ht.samples_needed(EDGES, delta=0.1, **options)
    actual_size = ht.samples_needed(fit_pilot(design_name, 20_000), delta=0.1)
    assert actual_size == pytest.approx(expected_size, rel=0.25)


def test_samples_needed_rival_stronger_than_tree_implies_plans_for_the_rival():
    correlation = [[1, 0.7, 0.54], [0.7, 1, 0.6], [0.54, 0.6, 1]]  # A tree implies 0.42, not 0.54.
    rng = np.random.default_rng(0)
    pilot = ht.learn(draw_normal_rows(correlation, 5000, rng))
    row_count = ht.samples_needed(pilot)
    assert row_count > 3 * ht.samples_needed(pilot.edges, model="gaussian")
    samples = (draw_normal_rows(correlation, row_count, rng).corr() for _ in range(200))
    assert 0.9 < np.mean([sample.at["b", "c"] > sample.at["a", "c"] for sample in samples]) < 1
    assert ht.samples_needed(pilot, tolerance=0.1) < row_count / 3


def test_samples_needed_small_pilot_allows_for_its_own_error():
    table = ht.simulate([("a", "b", 0.4)], 100, model="gaussian")
    small_pilot = ht.learn(table)
    large_pilot = ht.learn(table, counts=np.full(100, 100))  # The same estimate.
    assert ht.samples_needed(small_pilot) > 1.3 * ht.samples_needed(large_pilot)


def test_samples_needed_dependent_or_weighted_rows_scales_with_design_effect():
    independent_size = ht.samples_needed(fit_pilot("continuous", 4000), delta=0.1)
    design_effects = {
        "weights": 2,  # E[w²] / E[w]² of an exponential variable.
        "clusters": 1 + (CLUSTER_SIZE - 1) * 0.8**2,
        "autocorrelation": (1 + 0.7**2) / (1 - 0.7**2),  # Bartlett's formula.
    }
    for design_name, design_effect in design_effects.items():
        actual_size = ht.samples_needed(fit_pilot(design_name, 4000), delta=0.1)
        assert 0.85 < actual_size / (design_effect * independent_size) < 1.5, design_name


def test_plan_study_clustered_pilot_counts_clusters():
    plan = ht.plan_study(fit_pilot("clusters"), delta=0.1)
    assert plan.cluster_count == math.ceil(plan.row_count / CLUSTER_SIZE)
    assert f"in {plan.cluster_count} clusters" in plan.description


def test_plan_study_near_duplicate_columns_names_tied_edge_and_rival():
    correlation = [[1, 0.98, 0.5], [0.98, 1, 0.52], [0.5, 0.52, 1]]
    table = draw_normal_rows(correlation, 5000, np.random.default_rng(0))
    plan = ht.plan_study(ht.learn(table.assign(constant=1.0)))
    (edge,) = plan.tied_edges.itertuples()
    assert {edge.source, edge.target} == {"b", "c"}
    assert {edge.rival_source, edge.rival_target} == {"a", "c"}
    assert edge.margin == pytest.approx(0.02, abs=0.01)
    assert plan.notes == ["The plan omits 'constant', with too few values or too little variation."]


@pytest.mark.parametrize("is_pilot", [True, False])
def test_plan_study_curve_rises_through_planned_success_rate(is_pilot):
    plan = ht.plan_study(fit_pilot("binary") if is_pilot else EDGES, delta=0.1)
    success_rates = plan.curve.set_index("n")["success_rate"]
    assert success_rates.iloc[0] < 0.1
    assert success_rates[plan.row_count] == pytest.approx(0.915, abs=0.04)
    assert success_rates.iloc[-1] > 0.98


def test_samples_needed_saved_pilot_matches_fit_and_earlier_release_warns(tmp_path):
    pilot = ht.learn(draw_mixed_rows(1000, np.random.default_rng(0)))
    path = tmp_path / "pilot.json"
    document = save_pilot(pilot, path)
    expected_size = ht.samples_needed(pilot, delta=0.1)
    assert ht.samples_needed(ht.load(path), delta=0.1) == expected_size
    del document["pilot"]
    path.write_text(json.dumps(document))
    with pytest.warns(UserWarning, match="taken as true, because an earlier release"):
        assert ht.samples_needed(ht.load(path), delta=0.1) == pytest.approx(expected_size, rel=0.3)


@pytest.mark.parametrize(
    ("key", "value"), [("correlation", [0.1, 0.2]), ("design_effects", [0.0]), ("row_count", 0)]
)
def test_load_damaged_pilot_summary_raises_input_error(key, value, tmp_path):
    path = tmp_path / "pilot.json"
    document = save_pilot(fit_pilot("binary"), path)
    document["pilot"][key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ht.InputError, match=f"damaged: pilot.{key}"):
        ht.load(path)


@pytest.mark.parametrize("tolerance", [0, 1, math.nan, "0.05"])
def test_samples_needed_invalid_tolerance_raises_input_error(tolerance):
    with pytest.raises(ht.InputError, match="tolerance must be above 0 and below 1"):
        ht.samples_needed(ht.learn(draw_tree_rows(100, np.random.default_rng(0))), tolerance)


def test_plan_study_every_edge_tied_says_that_none_is_promised():
    pilot = ht.learn(ht.simulate([(0, 1, 0.6), (1, 2, 0.5)], 500))
    plan = ht.plan_study(pilot, tolerance=0.9)
    assert plan.description.endswith("(model ising), but the pilot has no such edge.")
    assert "promises none" in plan.notes[0]
    with pytest.warns(UserWarning, match="tied at tolerance=0.9"):
        ht.samples_needed(pilot, tolerance=0.9)
    assert "noise up to 0.1)." in ht.plan_study(pilot, noise=0.1, method="chow-liu").description
