"""The commands ``hiddentree simulate`` and ``hiddentree plan``, chained with ``learn``."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set

import hiddentree as ht


@pytest.fixture
def get_planned_sizes(run_command):
    """A function that returns the sizes that ``plan`` prints: simulated, sufficient, necessary."""

    def run_plan(*arguments):
        """Run ``plan`` with ``arguments``, and return the column ``samples`` of its output."""
        result = run_command("plan", *arguments, "--delta", 0.1)  # Half the default's trials.
        return pd.read_csv(io.StringIO(result.stdout))["samples"]

    return run_plan


@pytest.fixture
def assert_learn_recovers_edges(run_command):
    """A function that fits the table in simulated/, writes fit/, and asserts the true edges."""

    def learn_and_assert_true_edges(*flags):
        result = run_command("learn", "simulated/samples.csv", *flags, "--out", "fit")
        expected_edges = to_edge_set(pd.read_csv("simulated/true_edges.csv"))
        assert to_edge_set(pd.read_csv(io.StringIO(result.stdout))) == expected_edges

    return learn_and_assert_true_edges


def test_learn_and_plan_with_known_noise_channels_correct_for_the_noise(
    run_command, assert_learn_recovers_edges, get_planned_sizes
):
    for model_flags, noise_flags in (
        (["--levels", 4], ["--epsilon", 2]),
        ([], ["--noise", "x1=[[1,0],[.5,.5]]", "--epsilon", "x2=1"]),
    ):
        run_command(
            "simulate", "--nodes", 5, *model_flags, *noise_flags, "-n", 30_000, "--out", "simulated"
        )
        assert_learn_recovers_edges(*noise_flags)
    noisy_size = get_planned_sizes("fit/tree.json")[0]
    noiseless_size = get_planned_sizes("fit/tree.json", "--noise", 0)[0]
    assert noisy_size > 3 * noiseless_size


def test_plan_from_a_pilot_with_estimated_noise_matches_the_true_tree(
    run_command, assert_learn_recovers_edges, get_planned_sizes
):
    flags = "--nodes", 8, "--epsilon", 2, "--signs", "mixed", "-n", 5000
    run_command("simulate", *flags, "--out", "simulated")
    assert_learn_recovers_edges("--noise", "estimate")
    assert ht.load("fit/tree.json").noise.iloc[0] == pytest.approx(1 / (1 + np.e**2), abs=0.01)
    simulated_size, sufficient_size, necessary_size = get_planned_sizes(
        "simulated/true_edges.csv", "--epsilon", 2
    )
    assert necessary_size < simulated_size < sufficient_size
    assert get_planned_sizes("fit/tree.json")[0] == pytest.approx(simulated_size, rel=0.4)


def test_plan_and_simulate_with_strengths_in_nats_report_an_error(run_command):
    table = ht.simulate(ht.shape("chain", 4), 500).add_prefix("q")
    (table + table.shift(1)).dropna().astype(int).to_csv("categories.csv", index=False)
    result = run_command("learn", "categories.csv", "--model", "categorical", "--out", "fit")
    Path("piped.csv").write_text(result.stdout)
    edges_without_unit = pd.read_csv("fit/edges.csv", dtype=str).drop(columns="unit")
    edges_without_unit.to_csv("fit/edges.csv", index=False)
    Path("directed.csv").write_text("source,target,strength,n,oriented\na,b,0.2,99,True\n")
    for arguments in (
        ["plan", "piped.csv"],
        ["simulate", "piped.csv"],
        ["plan", "directed.csv"],
        ["simulate", "fit/tree.json", "--model", "ising"],
    ):
        assert "nats, not correlations" in run_command(*arguments).exit_status
    assert "(model categorical)" in run_command("plan", "fit/edges.csv").stderr


def test_plan_from_fitted_edges_requires_tree_json_or_model_flags(run_command, get_planned_sizes):
    run_command("simulate", "--nodes", 5, "--noise", 0.25, "-n", 20_000, "--out", "simulated")
    run_command("learn", "simulated/samples.csv", "--noise", 0.25, "--out", "fit")
    Path("fit/edges.csv").copy("moved.csv")
    Path("fit/edges.csv").rename("fit/renamed.csv")
    assert "Give the fit's tree.json" in run_command("plan", "moved.csv").exit_status
    expected_size = get_planned_sizes("fit/tree.json")[0]
    assert get_planned_sizes("fit/renamed.csv")[0] == expected_size
    size_from_flags = get_planned_sizes("moved.csv", "--model", "ising", "--noise", 0.25)[0]
    assert expected_size == pytest.approx(size_from_flags, rel=0.2)


def test_plan_from_a_pilot_prints_curve_and_tied_edges(run_command):
    pilot = ht.learn(ht.simulate([("a", "b", 0.9), ("b", "c", 0.7)], 5000))
    pilot.save("tree.json")
    result = run_command("plan", "tree.json", "--tolerance", 0.15)
    row_count = ht.samples_needed(pilot, tolerance=0.15)
    assert f"simulation,{row_count}\n" in result.stdout
    assert f" {row_count}  0.9" in result.stderr
    assert "(margin below 0.15):\n  b - c, with a - c" in result.stderr
