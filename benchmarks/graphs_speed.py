"""The processor time of ``structure="graph"``: beside GraphicalLassoCV's, and on large tables.

It needs HIDDENTREE_REFERENCE. Arguments select sections.
"""

import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import (
    Section,
    TableRows,
    format_duration,
    print_requested_sections,
    read_status_megabytes,
)
from sparse_graphs import FIVE_POINT_THRESHOLDS, draw_sparse_graph
lazy from sklearn.covariance import GraphicalLassoCV

import hiddentree as ht

PRICE_PATH = Path(os.environ["HIDDENTREE_REFERENCE"], "data", "sp452", "prices.csv.gz")
REPEAT_COUNT = 15


def measure_processor_seconds(function: Callable[[], Any], repeat_count: int) -> float:
    """Return the least processor time of ``repeat_count`` calls of ``function``."""
    durations = []
    for _ in range(repeat_count):
        start_seconds = time.process_time()
        function()
        durations.append(time.process_time() - start_seconds)
    return min(durations)


def read_edges(table: Any, **options: Any) -> pd.DataFrame:
    """Return the edges of the graph of ``table``, with their intervals."""
    return ht.learn(table, structure="graph", **options).edges


def measure_small_tables() -> TableRows:
    """Yield the times of a graph and of `GraphicalLassoCV`, on 100 standardized columns."""
    sparse_rows = pd.DataFrame(draw_sparse_graph(100, 2000, np.random.default_rng(3))[0])
    for label, rows in {
        "Sparse graph": sparse_rows,
        "Sparse graph, with ties": sparse_rows.round(2),
        "Tree": ht.simulate(ht.shape("random", 100, (0.3, 0.7)), 2000, model="gaussian", seed=3),
        "Share returns": pd.read_csv(PRICE_PATH).iloc[:, :100].pct_change().dropna(),
    }.items():
        frame = (rows - rows.mean()) / rows.std()
        array = np.ascontiguousarray(frame)
        with warnings.catch_warnings(action="ignore"):
            peer_seconds = measure_processor_seconds(partial(GraphicalLassoCV().fit, array), 1)
        fits = [
            partial(ht.learn, array, structure="graph"),
            partial(ht.learn, frame, structure="graph"),
            partial(ht.learn, array, structure="graph", model="gaussian"),
            partial(read_edges, array),
        ]
        durations = (measure_processor_seconds(fit, REPEAT_COUNT) for fit in fits)
        texts = (
            f"{format_duration(seconds)}, {peer_seconds / seconds:.0f}x" for seconds in durations
        )
        yield [label, f"{len(array):,}", format_duration(peer_seconds), *texts]


def measure_large_fit(path: Path, options: dict[str, Any]) -> list[str]:
    """Return the edge count, time and peak process memory of a fit of the table at ``path``."""
    read_edges(np.random.default_rng(0).normal(size=(300, 250)))  # Loads most kernels.
    table = np.load(path) if path.suffix == ".npy" else path
    start_seconds = time.process_time()
    edge_count = len(read_edges(table, **options))
    duration = format_duration(time.process_time() - start_seconds)
    return [f"{edge_count:,}", duration, f"{read_status_megabytes('VmHWM'):.0f} MB"]


def measure_large_tables() -> TableRows:
    """Yield `measure_large_fit` for 1,000 columns by 10,000 rows, each in a new process."""
    rng = np.random.default_rng(5)
    rows, _ = draw_sparse_graph(1000, 10_000, rng)
    factor_rows = rows + rng.normal(size=(10_000, 3)) @ rng.normal(0, 0.5, (3, 1000))
    sectors = rng.normal(size=(10_000, 20)).repeat(50, axis=1) * rng.uniform(0.3, 0.8, 1000)
    cases: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("Continuous", rows, {}),
        ("Continuous, from CSV", rows, {}),
        ('model="gaussian"', rows, {"model": "gaussian"}),
        ("Five-point scales", np.digitize(rows, FIVE_POINT_THRESHOLDS), {}),
        ("Binary", rows > 0.3, {}),
        ("5% missing", np.where(rng.random(rows.shape) < 0.05, np.nan, rows), {}),
        ("Three factors, factor_count=3", factor_rows, {"factor_count": 3}),
        ("23 factors, none fitted", factor_rows + sectors, {}),
    ]
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor,
    ):
        for label, table, options in cases:
            path = Path(directory, "table.csv" if label.endswith("CSV") else "table.npy")
            if path.suffix == ".csv":
                header = ",".join(f"x{j}" for j in range(table.shape[1]))
                np.savetxt(path, table, "%.5g", ",", header=header, comments="")
            else:
                np.save(path, table)
            yield [label, *executor.submit(measure_large_fit, path, options).result()]


SECTIONS = {
    "small": Section(
        measure_small_tables,
        ["Table", "Rows", "GraphicalLassoCV", "Array", "DataFrame", "gaussian", "With intervals"],
    ),
    "large": Section(measure_large_tables, ["Table", "Edges", "Time", "Peak memory"]),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
