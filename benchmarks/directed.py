"""Accuracy, sample complexity and speed of directed trees, as Markdown tables.

    python benchmarks/directed.py [SECTION ...] [--systems N] [--seed S]

The section "peers" needs tigramite and statsmodels. "danube" needs HIDDENTREE_REFERENCE, a
directory that holds data/danube/discharge.csv.gz and river.csv.
"""

import argparse
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from io import StringIO
from itertools import compress, permutations
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table, time_call

from hiddentree import directed_graph, learn_directed
from hiddentree.directed.simulation.experiments import (
    generate_seeded_system,
    simulate_system,
)
from hiddentree.edge_matching import DirectedRecoveryScore, score_directed_tree

PEER_MAX_LAG = 3  # The longest delay of any simulated system.
PEER_ALPHA = 0.01  # hiddentree's default significance level over all pairs.


def rescale_processes(data):
    """Return ``data`` with a random offset, and a scale of 1e-4 to 1e4, for each process."""
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-100, 100, data.shape[-1])
    scales = 10 ** rng.uniform(-4, 4, data.shape[-1])
    return (data + offsets) * scales


def insert_missing_values(data):
    """Return a copy of ``data`` with each value replaced by NaN with probability 0.05."""
    return np.where(np.random.default_rng(0).random(data.shape) < 0.05, np.nan, data)


def split_into_trials(data):
    """Reshape ``data``, one series of 32,000 steps, into 1,000 consecutive trials of 32 steps."""
    return data.reshape(1000, 32, -1)


OPTIONS_BY_CASE = {
    "standard": {},
    "weak: 0.3 to 0.5": {"coupling": (0.3, 0.5)},
    "strong: 1.2 to 1.8": {"coupling": (1.2, 1.8)},
    "delays of 1 to 3": {"delays": (1, 3)},
    "binary": {"kind": "binary"},
    "other scales and offsets": {"transform": rescale_processes},
    "5% of values missing": {"transform": insert_missing_values},
}


def sum_recovery_scores(
    args, observed_count, trial_count, step_count, transform=np.asarray, method="auto", **options
):
    """Return the sum of the recovery scores over ``args.systems`` random systems.

    Each system has ``observed_count`` observed processes, and is simulated for ``trial_count``
    trials of ``step_count`` steps. ``options`` configure the systems, ``transform`` is applied to
    their data, and ``method`` is passed to `learn_directed`. A result that is not a tree adds 0 to
    every sum.
    """
    score_sums = np.zeros(len(DirectedRecoveryScore._fields), int)
    for system_index in range(args.systems):
        system = generate_seeded_system(args.seed, system_index, observed_count, **options)
        data = transform(simulate_system(system, trial_count, step_count, args.seed))
        result = learn_directed(data, method=method)
        if result.structure == "tree":
            score_sums += score_directed_tree(system.tree, result.graph)
    return DirectedRecoveryScore(*score_sums)


def print_accuracy(args):
    """Print how often the skeleton and the edge directions are recovered."""

    def measure_table_row(label, observed_count, trial_count, step_count, **options):
        """Return the table row ``label``: exact recoveries, oriented and reversed edges.

        The other arguments are passed to `sum_recovery_scores`.
        """
        score_sums = sum_recovery_scores(args, observed_count, trial_count, step_count, **options)
        return [
            label,
            observed_count,
            f"{score_sums.exact_skeleton}/{args.systems}",
            f"{score_sums.exact_rooted}/{args.systems}",
            f"{score_sums.arrows_oriented / score_sums.arrows:.1%}",
            f"{score_sums.arrows_wrong}/{score_sums.arrows_oriented}",
        ]

    print_table(
        ["Data", "m", "Exact skeleton", "Exact rooted tree", "Oriented", "Wrong"],
        [
            measure_table_row("1,000 trials of 32 steps", 20, 1000, 32),
            measure_table_row("4,000 trials of 32 steps", 50, 4000, 32),
            measure_table_row("10,000 steps", 20, 1, 10_000),
            measure_table_row("20,000 steps", 50, 1, 20_000),
            measure_table_row("10,000 steps, nothing hidden", 20, 1, 10_000, max_hidden_ratio=0),
            measure_table_row(
                "1,000 segments of 32 steps", 20, 1, 32_000, transform=split_into_trials
            ),
        ],
    )


def print_sample_complexity(args):
    """Print the number of exact skeletons by series length, for each of `OPTIONS_BY_CASE`."""
    step_counts = [1000, 2000, 5000, 10_000, 20_000, 100_000]

    def measure_table_row(label, options):
        """Return ``label``, and the exact skeleton count under ``options`` at each step count."""
        score_sums = (
            sum_recovery_scores(args, 20, 1, step_count, **options) for step_count in step_counts
        )
        return [label, *(score_sum.exact_skeleton for score_sum in score_sums)]

    print_table(
        [f"Exact skeletons of {args.systems}", *(f"{step_count:,}" for step_count in step_counts)],
        (measure_table_row(label, options) for label, options in OPTIONS_BY_CASE.items()),
    )


def print_method_comparison(args):
    """Print how many rooted trees the discrepancy method and the default method recover exactly."""
    trial_counts = [250, 1000, 4000]

    def measure_table_row(method, observed_count):
        """Return both arguments, then the number of exact rooted trees at each trial count."""
        score_sums = (
            sum_recovery_scores(args, observed_count, trial_count, 32, method=method)
            for trial_count in trial_counts
        )
        return [method, observed_count, *(score_sum.exact_rooted for score_sum in score_sums)]

    print_table(
        [
            f"Exact rooted trees of {args.systems}",
            "m",
            *(f"{count:,} trials" for count in trial_counts),
        ],
        (
            measure_table_row(method, observed_count)
            for observed_count in (5, 10, 20)
            for method in ("discrepancy", "auto")
        ),
    )


def print_false_positive_counts(args):
    """Print the number of runs on independent processes that give any edge."""
    rng = np.random.default_rng(args.seed)
    stimulus = 0.01 + 0.4 * np.exp(-((np.arange(32)[:, None] - 12) ** 2) / 8)
    generators = {
        "Gaussian, shared stimulus": lambda: rng.normal(size=(200, 32, 60)) + 9 * stimulus,
        "spikes, shared stimulus": lambda: rng.random((200, 32, 60)) < stimulus,
        "spikes in 0.5% of steps": lambda: rng.random((10_000, 60)) < 0.005,
    }

    def count_runs_with_edges(learner, generate_data):
        """Count the runs, of ``args.systems``, with any edge in ``learner(generate_data())``."""
        return sum(len(learner(generate_data()).edges) > 0 for _ in range(args.systems))

    print_table(
        [f"Runs with any edge, of {args.systems}", "learn_directed", "directed_graph"],
        (
            [
                label,
                count_runs_with_edges(learn_directed, generate_data),
                count_runs_with_edges(directed_graph, generate_data),
            ]
            for label, generate_data in generators.items()
        ),
    )


def measure_fit(seed, observed_count, parent_window):
    """Return the median seconds, peak gigabytes and false edge count of a fit to 10,000 steps.

    The first two are formatted strings, and the count is "a graph" if the result is not a tree. The
    system is drawn from ``seed`` with ``observed_count`` observed processes. Each process has its
    parent among the preceding ``parent_window`` processes.
    """
    system = generate_seeded_system(seed, 0, observed_count, parent_window=parent_window)
    data = simulate_system(system, 1, 10_000, seed)
    learn_directed(data[:, :, :20])  # Compiles the kernels.
    repeat_count = 5 if observed_count <= 100 else 1
    timed_fits = [time_call(learn_directed, data) for _ in range(repeat_count)]
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_gigabytes = peak_rss / (1e9 if sys.platform == "darwin" else 1e6)
    median_seconds = np.median([seconds for _, seconds in timed_fits])
    result, _ = timed_fits[0]
    false_edge_count = "a graph"
    if result.structure == "tree":
        false_edge_count = score_directed_tree(system.tree, result.graph).false_edges
    return f"{median_seconds:.2f}", f"{peak_gigabytes:.2f}", false_edge_count


def print_speed(args):
    """Print the time, peak memory and false edge count of fits, each in a new subprocess."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor:
        print_table(
            ["Processes", "Parent among the last", "Seconds", "Peak GB", "False edges"],
            (
                [*case, *executor.submit(measure_fit, args.seed, *case).result()]
                for case in [(20, 6), (100, 6), (1000, 1000), (1000, 6)]
            ),
        )


def select_observed_edges(edges, observed_count):
    """Return the ``edges`` between observed processes: the indices below ``observed_count``."""
    return {(u, v) for u, v in edges.tolist() if max(u, v) < observed_count}


def fit_hiddentree(data):
    """Return the edges between observed processes that `learn_directed` finds."""
    return select_observed_edges(learn_directed(data).graph.edges, data.shape[1])


def fit_pcmci(data):
    """Return the edges that PCMCI finds, with a Bonferroni correction over lags and pairs."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    output = PCMCI(DataFrame(data), ParCorr()).run_pcmci(tau_min=1, tau_max=PEER_MAX_LAG)
    p_values = PEER_MAX_LAG * output["p_matrix"][:, :, 1:].min(axis=2)
    pairs = list(permutations(range(data.shape[1]), 2))
    return {pair for pair in pairs if p_values[pair] < PEER_ALPHA / len(pairs)}


def fit_pairwise_granger(data):
    """Return the edges that pairwise Granger F-tests find, with a Bonferroni correction."""
    from statsmodels.tsa.stattools import grangercausalitytests

    pairs = list(permutations(range(data.shape[1]), 2))
    with redirect_stdout(StringIO()):
        test_results = [
            grangercausalitytests(data[:, pair[::-1]], [PEER_MAX_LAG])[PEER_MAX_LAG][0]
            for pair in pairs
        ]
    is_significant = [
        test_result["ssr_ftest"][1] < PEER_ALPHA / len(pairs) for test_result in test_results
    ]
    return set(compress(pairs, is_significant))


def print_peer_comparison(args):
    """Print each tool's false and missed edges between observed processes, and its time."""
    observed_count = 20

    def measure_table_row(label, fit_edges, hidden_proportion):
        """Return the table row ``label``: mean false edges, missed edges and seconds of a fit.

        ``fit_edges`` maps data to an edge set. The means are over three systems, generated with
        ``max_hidden_ratio=hidden_proportion``.
        """
        measurements = []
        for system_index in range(3):
            system = generate_seeded_system(
                args.seed, system_index, observed_count, max_hidden_ratio=hidden_proportion
            )
            data = simulate_system(system, 1, 10_000, args.seed)[0].astype(float)
            fit_edges(data[:500, :3])  # Imports and compiles.
            edges, seconds = time_call(fit_edges, data)
            true_edges = select_observed_edges(system.tree.edges, observed_count)
            measurements.append([len(edges - true_edges), len(true_edges - edges), seconds])
        false_count, missed_count, seconds = np.mean(measurements, axis=0)
        hidden_label = "yes" if hidden_proportion else "no"
        return label, hidden_label, f"{false_count:.1f}", f"{missed_count:.1f}", f"{seconds:.3f}"

    fitter_by_label = {
        "hiddentree": fit_hiddentree,
        "PCMCI": fit_pcmci,
        "pairwise Granger": fit_pairwise_granger,
    }
    print_table(
        ["Method", "Hidden processes", "False edges", "Missed edges", "Seconds"],
        (
            measure_table_row(label, fit_edges, hidden_proportion)
            for hidden_proportion in (0.4, 0)
            for label, fit_edges in fitter_by_label.items()
        ),
    )


def print_danube_accuracy(args):
    """Print how many edges of the Danube's river network are recovered from daily discharge.

    If HIDDENTREE_REFERENCE is not set, print only a notice.
    """
    reference_directory = os.environ.get("HIDDENTREE_REFERENCE")
    if not reference_directory:
        print("\nThe Danube was skipped: HIDDENTREE_REFERENCE is not set.")
        return
    directory = Path(reference_directory, "data", "danube")
    differences = pd.read_csv(directory / "discharge.csv.gz", index_col="Date").diff()
    true_edges = set(pd.read_csv(directory / "river.csv").itertuples(index=False, name=None))
    graph = learn_directed(differences, hidden=False).graph
    true_mask = np.array([edge in true_edges for edge in graph.list_named_edges()])
    oriented_mask = graph.edge_attributes["oriented"]
    print_table(
        ["True directed edges of 30", "Marked oriented", "True among those"],
        [[true_mask.sum(), oriented_mask.sum(), (true_mask & oriented_mask).sum()]],
    )


SECTIONS = {
    "accuracy": print_accuracy,
    "samples": print_sample_complexity,
    "paper": print_method_comparison,
    "independent": print_false_positive_counts,
    "danube": print_danube_accuracy,
    "speed": print_speed,
    "peers": print_peer_comparison,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--systems", type=int, default=40, help="random systems for each figure")
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()
    if unknown_sections := set(args.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown_sections))}")
    for name in args.sections or SECTIONS:
        SECTIONS[name](args)
