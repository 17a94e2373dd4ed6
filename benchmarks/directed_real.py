"""Directed edges in real recordings, in unrelated real series, and with an injected edge.

It needs HIDDENTREE_REFERENCE and statsmodels, and includes PCMCI+ if tigramite is installed.
Arguments select sections.
"""

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from directed_baselines import (
    EdgeEstimate,
    estimate_with_granger,
    estimate_with_hiddentree,
    estimate_with_pairwise_test,
    estimate_with_pcmci_plus,
    list_every_edge,
)
from measure import Section, TableRows, print_requested_sections

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from real_series import (
    INJECTED_EDGE,
    Recording,
    SeriesPool,
    draw_null_table,
    draw_positive_table,
    load_pools,
    load_recordings,
)

SERIES_DIRECTORY = Path(os.environ["HIDDENTREE_REFERENCE"], "data", "real-series")
DEFAULT_LEVEL = 0.01
NULL_LEVELS = (DEFAULT_LEVEL, 0.05)
NULL_SEEDS = range(100)
POSITIVE_SEEDS = range(1000, 1030)
SIGNALS = ("values", "innovations")
POOL_ESTIMATORS = {"hiddentree": estimate_with_hiddentree, "pairwise": estimate_with_pairwise_test}
RECORDING_ESTIMATORS = {
    "hiddentree": estimate_with_hiddentree,
    'hiddentree, structure="graph"': partial(estimate_with_hiddentree, structure="graph"),
    "every edge": list_every_edge,
    "conditional Granger": estimate_with_granger,
    "pairwise": estimate_with_pairwise_test,
} | ({"PCMCI+": estimate_with_pcmci_plus} if find_spec("tigramite") else {})

type RecordingLoader = Callable[[], Mapping[str, Recording]]
type PoolLoader = Callable[[], Mapping[str, SeriesPool]]


def count_edges(estimate: EdgeEstimate, recording: Recording) -> dict[str, int]:
    """Count the edges of ``estimate`` against those of ``recording``, ignoring its open edges.

    An oriented edge at a hidden process is false.
    """
    lagged_edges = estimate.lagged_edges - recording.open_edges
    oriented_edges = estimate.oriented_edges - recording.open_edges
    return {
        "true": len(recording.true_edges),
        "found": len(lagged_edges),
        "found_true": len(lagged_edges & recording.true_edges),
        "oriented": len(oriented_edges),
        "oriented_true": len(oriented_edges & recording.true_edges),
        "hidden": estimate.has_hidden_process,
    }


def compute_f1_from_counts(counts: Any) -> Any:
    """Return the F1 score of one result of `count_edges`, or of each row of a table of them."""
    return 2 * counts["found_true"] / (counts["found"] + counts["true"])


def measure_recordings(load: RecordingLoader) -> TableRows:
    """Yield each estimator's F1 scores and orientation counts on the recordings of ``load``."""
    recordings = load().values()
    for name, estimate_edges in RECORDING_ESTIMATORS.items():
        counts = pd.DataFrame(
            count_edges(estimate_edges(recording.table, DEFAULT_LEVEL), recording)
            for recording in recordings
        )
        totals = counts.sum()
        yield [
            name,
            f"{compute_f1_from_counts(totals):.2f}",
            f"{compute_f1_from_counts(counts).mean():.2f}",
            f"{totals['oriented'] - totals['oriented_true']} of {totals['oriented']}",
            f"{totals['oriented_true']} of {totals['true']}",
            f"{totals['hidden']} of {len(counts)}",
        ]


def measure_each_recording(load: RecordingLoader) -> TableRows:
    """Yield the size of each recording of ``load``, and the edge counts of `learn_directed`."""
    for name, recording in load().items():
        counts = count_edges(estimate_with_hiddentree(recording.table, DEFAULT_LEVEL), recording)
        yield [name, *recording.table.shape, *map(int, counts.values())]


def measure_null(load: PoolLoader) -> TableRows:
    """Yield the runs with any edge among unrelated windows, for each pool of ``load`` and in all.

    Each estimator has a count at each of `NULL_LEVELS`, and then its smallest p-value.
    """
    tables_by_pool = {
        name: [pd.DataFrame(draw_null_table(pool, seed)) for seed in NULL_SEEDS]
        for name, pool in load().items()
    }
    runs = pd.DataFrame(
        {"pool": pool_name, "estimator": name, "level": level}
        | estimate_edges(table, level)._asdict()
        for pool_name, tables in tables_by_pool.items()
        for table in tables
        for name, estimate_edges in POOL_ESTIMATORS.items()
        for level in NULL_LEVELS
    )
    for pool_name, pool_runs in [*runs.groupby("pool"), ("all", runs)]:
        row = [pool_name, pool_runs["pool"].nunique() * len(NULL_SEEDS)]
        for _, estimator_runs in pool_runs.groupby("estimator", sort=False):
            row.extend(estimator_runs.groupby("level")["has_edge"].sum())
            row.append(f"{estimator_runs['min_p_value'].min():.0e}")
        yield row


def measure_positive(load: PoolLoader) -> TableRows:
    """Yield the runs that find the injected edge, for each pool of ``load`` and in all."""
    count_rows = []
    for name, pool in load().items():
        counts = [len(POSITIVE_SEEDS)]
        for signal in SIGNALS:
            tables = [draw_positive_table(pool, seed, signal) for seed in POSITIVE_SEEDS]
            for estimate_edges in POOL_ESTIMATORS.values():
                estimates = (estimate_edges(pd.DataFrame(table), DEFAULT_LEVEL) for table in tables)
                counts.append(sum(INJECTED_EDGE in estimate.lagged_edges for estimate in estimates))
        count_rows.append(counts)
        yield [name, *counts]
    yield ["all", *np.sum(count_rows, axis=0)]


def build_sections(
    recording_loader: RecordingLoader, pool_loader: PoolLoader
) -> dict[str, Section]:
    """Return the sections that measure the data of ``recording_loader`` and ``pool_loader``."""
    null_labels = [*(f"an edge at level {level}" for level in NULL_LEVELS), "smallest p-value"]
    return {
        "recordings": Section(
            partial(measure_recordings, recording_loader),
            [
                "Method",
                "Pooled F1",
                "Mean F1",
                "False among oriented",
                "True edges oriented",
                "Runs with a hidden process",
            ],
        ),
        "details": Section(
            partial(measure_each_recording, recording_loader),
            [
                "Recording",
                "Steps",
                "Processes",
                "True edges",
                "Found",
                "Found and true",
                "Oriented",
                "Oriented and true",
                "Has a hidden process",
            ],
        ),
        "null": Section(
            partial(measure_null, pool_loader),
            ["Pool", "Runs"]
            + [f"{name}: {label}" for name in POOL_ESTIMATORS for label in null_labels],
        ),
        "positive": Section(
            partial(measure_positive, pool_loader),
            ["Pool", "Runs"]
            + [f"{name}: {signal}" for signal in SIGNALS for name in POOL_ESTIMATORS],
        ),
    }


SECTIONS = build_sections(
    partial(load_recordings, SERIES_DIRECTORY), partial(load_pools, SERIES_DIRECTORY)
)

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
