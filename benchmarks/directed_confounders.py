"""Directed graphs under unobserved common factors. Arguments select sections."""

import sys
from pathlib import Path

import numpy as np
from measure import Section, TableRows, print_requested_sections

import hiddentree as ht

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from factor_systems import simulate_factor_system
from nuisance_effects import compute_f1_score, get_observed_edges

FIRST_SEED = 2000
# Each case has a label, a number of processes, a number of runs, and options of the generator.
CASES = [
    *(("in the measurements", count, 10, {}) for count in (3, 4, 6, 16, 17)),
    ("in the measurements", 60, 2, {}),
    ("in the dynamics", 6, 10, {"in_dynamics": True}),
    ("at lags 0 to 2", 6, 10, {"in_dynamics": True, "max_factor_lag": 2}),
    ("at lags 0 to 2", 20, 5, {"in_dynamics": True, "max_factor_lag": 2}),
    ("with edges at lag 7", 8, 10, {"edge_lags": (7,)}),
    ("with t(3) noise", 8, 10, {"has_heavy_tails": True}),
    ("three of them", 20, 5, {"factor_count": 3}),
]


def measure_factor_systems() -> TableRows:
    """Yield the mean F1 score, and the runs with a lagged edge among unconnected processes."""
    for label, process_count, run_count, options in CASES:
        f1_scores = []
        false_run_count = 0
        for seed in range(FIRST_SEED, FIRST_SEED + run_count):
            values, true_edges = simulate_factor_system(seed, process_count, **options)
            edges = get_observed_edges(ht.learn_directed(values, structure="graph"))
            f1_scores.append(compute_f1_score(edges, true_edges))
            values, _ = simulate_factor_system(seed, process_count, **options | {"edge_lags": ()})
            edges = get_observed_edges(ht.learn_directed(values, structure="graph"))
            false_run_count += bool(edges)
        f1_score = f"{np.mean(f1_scores):.2f}"
        yield [label, process_count, f1_score, f"{false_run_count} of {run_count}"]


SECTIONS = {
    "factors": Section(
        measure_factor_systems, ["Factor", "Processes", "F1", "Unconnected: runs with an edge"]
    ),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
