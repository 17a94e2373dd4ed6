"""The sample size that each method needs, and the calibration of intervals, support and tests."""

from functools import partial
from typing import Any

import numpy as np
from measure import TableRows, format_duration, measure_min_seconds, print_titled_table, time_call

import hiddentree as ht

TREE_SEEDS = range(1000, 1010)
MODELS = ("ising", "gaussian")


def is_exact_recovery(result: Any, true_edges: Any) -> bool:
    """Return whether ``result`` has exactly the undirected ``true_edges``."""
    learned_edges = set(map(frozenset, result.graph.list_named_edges()))
    return learned_edges == {frozenset(edge[:2]) for edge in true_edges}


def measure_tree_error_rates() -> TableRows:
    """Yield the tree error rate of the refined method at n rows, and of Chow-Liu at n to 3n."""
    cases = [("random", 50, 0.3, 10_000), ("authors", 100, 0.2, 24_000)]
    for shape, node_count, flip_rate, row_count in cases:
        trees = [ht.shape(shape, node_count, seed=seed) for seed in TREE_SEEDS]
        sample_sizes = [round(row_count * factor) for factor in (1, 1.4, 2, 3)]
        label = f"{shape}, p = {node_count}, q = {flip_rate}, n = {row_count:,}"
        for model in MODELS:
            noise = ht.equivalent_noise(flip_rate, model)
            simulate_curve = partial(ht.error_curve, model=model, noise=noise, trials=100)
            chow_liu_rate_sums = sum(
                simulate_curve(edges, sample_sizes, method="chow-liu")["error_rate"]
                for edges in trees
            )
            refined_rate_sum = sum(
                simulate_curve(edges, [row_count])["error_rate"][0] for edges in trees
            )
            error_rate_sums = [refined_rate_sum, *chow_liu_rate_sums]
            yield [label, model, *(f"{rate_sum / len(trees):.2f}" for rate_sum in error_rate_sums)]


def measure_misspecified_noise_error_rates(trial_count: int = 300) -> TableRows:
    """Yield the tree error rates under five settings of the option ``noise``.

    The flip rate is ignored, exact, 0.05 too low, 0.05 too high, or estimated. Each rate is over
    ``trial_count`` simulated tables.
    """
    cases = [("chain", 30, 0.3, 10_000), ("star", 30, 0.3, 20_000), ("random", 50, 0.2, 2500)]
    for shape, node_count, flip_rate, row_count in cases:
        noise_options = (0, flip_rate, flip_rate - 0.05, flip_rate + 0.05, "estimate")
        error_counts = np.zeros(len(noise_options))
        for seed in range(trial_count):
            edges = ht.shape(shape, node_count, signs="mixed", seed=seed)
            rows = ht.simulate(edges, row_count, noise=flip_rate, seed=seed).to_numpy()
            error_counts += [
                not is_exact_recovery(ht.learn(rows, noise=noise), edges) for noise in noise_options
            ]
        label = f"{shape}, p = {node_count}, q = {flip_rate}, n = {row_count:,}"
        yield [label, *(f"{count / trial_count:.2f}" for count in error_counts)]


def measure_noise_estimates(trial_count: int = 200) -> TableRows:
    """Yield the maximum error, interval coverage and type I error rate of noise estimates.

    Each is over ``trial_count`` simulated tables. A type I error is a note that the data contradict
    the true noise rate.
    """
    for model, noise in (("ising", 0.2), ("ising", 0.05), ("gaussian", 1.0)):
        errors = []
        covered_count = rejection_count = 0
        for seed in range(trial_count):
            edges = ht.shape("random", 50, seed=seed)
            rows = ht.simulate(edges, 10_000, model=model, noise=noise, seed=seed)
            result = ht.learn(rows, noise="estimate")
            errors.append(abs(result.noise[0] - noise))
            covered_count += result.noise_interval[0] < noise < result.noise_interval[1]
            rejection_count += "contradict" in " ".join(ht.learn(rows, noise=noise).notes)
        yield [
            f"{model}, {noise}",
            f"{max(errors):.4f}",
            f"{covered_count / trial_count:.0%}",
            f"{rejection_count / trial_count:.1%}",
        ]


def measure_calibration(trial_count: int = 100) -> TableRows:
    """Yield the precision of edges with support >= 0.9, and the fit test's type I error rate.

    Each is over ``trial_count`` tables of n rows. The error rate is also given at 10n rows.
    """
    for model, noise, row_count in (("ising", 0, 300), ("gaussian", 0, 200), ("ising", 0.2, 3000)):
        is_true_edge = []
        rejection_counts = np.zeros(2)
        for seed in range(trial_count):
            edges = ht.shape("random", 30, (0.3, 0.9), signs="mixed", seed=seed)
            rows = ht.simulate(edges, 10 * row_count, model=model, noise=noise, seed=seed)
            small_sample_fit = ht.learn(rows[:row_count], noise=noise, bootstrap=100, check=True)
            large_sample_fit = ht.learn(rows, noise=noise, check=True)
            true_edges = {frozenset(edge[:2]) for edge in edges}
            supported_edges = small_sample_fit.edges.query("support >= 0.9")[["source", "target"]]
            is_true_edge += [frozenset(edge) in true_edges for edge in supported_edges.values]
            rejection_counts += [
                not fit.check.passed for fit in (small_sample_fit, large_sample_fit)
            ]
        yield [
            f"{model}, noise {noise}, n = {row_count:,}",
            f"{np.mean(is_true_edge):.1%}",
            *(f"{count / trial_count:.0%}" for count in rejection_counts),
        ]


def measure_sample_size_planner(trial_count: int = 500) -> TableRows:
    """Yield the sample size from `samples_needed`, its run time, and the tree error rate.

    The error rate is over ``trial_count`` simulated tables of that size.
    """
    for shape, flip_rate in (("random", 0), ("random", 0.2), ("authors", 0.1), ("star", 0.1)):
        edges = ht.shape(shape, 100, seed=1)
        for model in MODELS:
            noise = ht.equivalent_noise(flip_rate, model)
            compute_required_row_count = partial(ht.samples_needed, model=model, noise=noise)
            compute_required_row_count(edges[:3])  # Compiles the kernels.
            row_count, seconds = time_call(compute_required_row_count, edges)
            tables = (
                ht.simulate(edges, row_count, model=model, noise=noise, seed=seed)
                for seed in range(trial_count)
            )
            results = (ht.learn(table, noise=noise) for table in tables)
            error_rate = np.mean([not is_exact_recovery(result, edges) for result in results])
            yield [
                f"{shape}, q = {flip_rate}",
                model,
                f"{row_count:,}",
                format_duration(seconds),
                f"{error_rate:.1%}",
            ]


def measure_refinement_time() -> TableRows:
    """Yield the time that the refined method adds to a Chow-Liu fit."""
    for node_count in (100, 1000):
        rows = ht.simulate(ht.shape("random", node_count), 10_000, noise=0.3).to_numpy()
        chow_liu_seconds = measure_min_seconds(partial(ht.learn, rows, noise=0))
        refined_seconds = measure_min_seconds(partial(ht.learn, rows, noise=0.3))
        yield [f"{node_count:,}", format_duration(refined_seconds - chow_liu_seconds)]


if __name__ == "__main__":
    header = ["Tree", "Model", "Refined, n", "Chow-Liu, n", "1.4n", "2n", "3n"]
    print_titled_table("Error rates", header, measure_tree_error_rates())
    header = ["Tree", "Chow-Liu", "q given", "q − 0.05", "q + 0.05", "Estimated"]
    print_titled_table("Misspecified noise", header, measure_misspecified_noise_error_rates())
    header = ["Noise", "Largest error", "Interval covers", "True rate contradicted"]
    print_titled_table("Estimated noise", header, measure_noise_estimates())
    header = ["Data", "True among support ≥ 0.9", "Check rejects", "At 10n"]
    print_titled_table("Trust", header, measure_calibration())
    header = ["Tree, p = 100", "Model", "Samples", "Time", "Error there"]
    print_titled_table("Planner", header, measure_sample_size_planner())
    header = ["Columns", "Time"]
    print_titled_table("Refinement, beyond a Chow-Liu fit", header, measure_refinement_time())
