"""Directed edge recovery on public time series, under nuisance effects, and on event data.

It needs HIDDENTREE_REFERENCE, and for "pcmci" tigramite. Arguments select sections.
"""

import os
import resource
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import Section, TableRows, format_duration, print_requested_sections, time_call

import hiddentree as ht

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from nuisance_effects import (
    NUISANCE_TRANSFORMS,
    compute_f1_score,
    compute_public_dataset_f1,
    get_observed_edges,
    load_public_dataset,
    run_nuisance_trial,
)

SERIES_DIRECTORY = Path(os.environ["HIDDENTREE_REFERENCE"], "data", "series")
FAMILIES = ("finance", "spikes", "lorenz", "dream3", "assaad", "netsim", "monitoring")
PCMCI_MAX_LAG = 3
PCMCI_ALPHA = 0.01  # hiddentree's default significance level over all pairs.


def load_dataset_family(family: str) -> list[Any]:
    """Return (path, fit options, true edges) for each dataset whose name starts with ``family``."""
    paths = sorted(SERIES_DIRECTORY.glob(f"{family}*.csv.gz"))
    names = (path.name.removesuffix(".csv.gz") for path in paths)
    return [load_public_dataset(SERIES_DIRECTORY, name) for name in names]


def get_oriented_edges(result: Any) -> set[tuple[Any, Any]]:
    """Return the lagged edges between observed processes that ``result`` marks as oriented."""
    oriented_edges = result.edges.query("oriented")[["source", "target"]]
    return get_observed_edges(result) & set(oriented_edges.itertuples(index=False))


def measure_public_datasets() -> TableRows:
    """Yield each dataset family's size, mean F1 score, false oriented edges and total time."""
    for family in FAMILIES:
        f1_scores = []
        oriented_count = false_count = 0
        start_time = time.perf_counter()
        for path, options, true_edges in load_dataset_family(family):
            result = ht.learn_directed(path, **options)
            lagged_edges = get_observed_edges(result)
            all_edges = get_observed_edges(result, 0)
            f1_scores.append(compute_public_dataset_f1(family, lagged_edges, all_edges, true_edges))
            oriented_edges = get_oriented_edges(result)
            oriented_count += len(oriented_edges)
            false_count += len(oriented_edges - true_edges)
        yield [
            family,
            len(f1_scores),
            f"{np.mean(f1_scores):.2f}",
            f"{false_count} of {oriented_count}",
            format_duration(time.perf_counter() - start_time),
        ]


def measure_lorenz_with_noise_columns() -> TableRows:
    """Yield the mean F1 score on the ten Lorenz-96 processes, with white noise columns appended."""
    for noise_count in (0, 10):
        rng = np.random.default_rng(0)
        f1_scores = []
        for path, _, true_edges in load_dataset_family("lorenz"):
            series = pd.read_csv(path)
            noise_columns = {
                f"noise{index}": rng.normal(size=len(series)) for index in range(noise_count)
            }
            result = ht.learn_directed(series.assign(**noise_columns))
            f1_scores.append(compute_f1_score(get_observed_edges(result), true_edges))
        yield [noise_count, f"{np.mean(f1_scores):.2f}"]


def select_significant_edges(p_values: np.ndarray, names: list[str]) -> set[tuple[str, str]]:
    """Return the ordered pairs of distinct ``names`` that are significant at `PCMCI_ALPHA`.

    ``p_values`` has shape (sources, targets), and is Bonferroni-corrected over the pairs.
    """
    threshold = PCMCI_ALPHA / (len(names) * (len(names) - 1))
    return {(names[u], names[v]) for u, v in np.argwhere(p_values < threshold) if u != v}


def measure_pcmci() -> TableRows:
    """Yield PCMCI's mean F1 score and time. Only "netsim" is tested for edges at lag 0.

    "spikes" and "dream3" are omitted: PCMCI had not finished "dream3" after ten minutes.
    """
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    for family in FAMILIES:
        if family in ("spikes", "dream3"):
            continue
        min_lag = 0 if family == "netsim" else 1
        f1_scores = []
        start_time = time.perf_counter()
        for path, _, true_edges in load_dataset_family(family):
            series = pd.read_csv(path)
            pcmci = PCMCI(DataFrame(series.to_numpy(float)), ParCorr())
            p_values = pcmci.run_pcmci(tau_min=min_lag, tau_max=PCMCI_MAX_LAG)["p_matrix"]
            lagged_p_values = PCMCI_MAX_LAG * p_values[:, :, 1:].min(axis=2)
            lagged_edges = select_significant_edges(lagged_p_values, list(series))
            contemporaneous_edges = select_significant_edges(p_values[:, :, 0], list(series))
            f1_scores.append(
                compute_public_dataset_f1(family, lagged_edges, contemporaneous_edges, true_edges)
            )
        yield [
            family,
            f"{np.mean(f1_scores):.2f}",
            format_duration(time.perf_counter() - start_time),
        ]


def measure_nuisances(trial_count: int = 40) -> TableRows:
    """Yield the mean F1 score and false positive counts of ``trial_count`` runs, by nuisance.

    The counts are of runs with a hidden process, false oriented edges, and runs with an edge
    between independent processes.
    """
    for name in NUISANCE_TRANSFORMS:
        f1_scores = []
        false_hidden_run_count = false_count = oriented_count = false_positive_run_count = 0
        for seed in range(100, 100 + trial_count):
            true_edges, tree_result, independent_result = run_nuisance_trial(name, seed)
            oriented_edges = get_oriented_edges(tree_result)
            f1_scores.append(compute_f1_score(get_observed_edges(tree_result), true_edges))
            false_hidden_run_count += bool(tree_result.hidden)
            false_count += len(oriented_edges - true_edges)
            oriented_count += len(oriented_edges)
            false_positive_run_count += bool(get_observed_edges(independent_result))
        yield [
            name,
            f"{np.mean(f1_scores):.2f}",
            false_hidden_run_count,
            f"{false_count} of {oriented_count}",
            false_positive_run_count,
        ]


def measure_event_fit() -> TableRows:
    """Yield the time of a fit to 3.6 million spike times, and this process's peak gigabytes."""
    rng = np.random.default_rng(0)
    spikes = pd.DataFrame(
        {"time": rng.uniform(0, 3600, 3_600_000), "unit": rng.integers(100, size=3_600_000)}
    )
    _, seconds = time_call(partial(ht.learn_directed, spikes, bin=0.005))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    label = "100 units at 10 Hz for an hour, in steps of 5 ms"
    yield [label, format_duration(seconds), f"{peak_gigabytes:.2f}"]


SECTIONS = {
    # First, since it reports the peak memory of the whole process.
    "events": Section(measure_event_fit, ["Events", "Time", "Peak GB"]),
    "public": Section(
        measure_public_datasets, ["Family", "Sets", "F1", "False among oriented", "Time"]
    ),
    "lorenz": Section(measure_lorenz_with_noise_columns, ["Extra columns of white noise", "F1"]),
    "nuisances": Section(
        measure_nuisances,
        [
            "Nuisance",
            "F1",
            "Runs with a hidden process",
            "False among oriented",
            "Unconnected: runs with an edge",
        ],
    ),
    "pcmci": Section(measure_pcmci, ["Family", "F1", "Time"]),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
