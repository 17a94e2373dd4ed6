"""Each feature at its size limit, in a separate process with 8 GB and five minutes of CPU time."""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import TableRows, format_duration, measure_python_process, print_titled_table

import hiddentree as ht
from hiddentree.study.dataset_fit import render_output_files
from hiddentree.study.stages import windows

MAX_MEMORY_BYTES = 8 << 30
MAX_CPU_SECONDS = 300
RNG = np.random.default_rng(0)


def simulate_tree_rows(row_count: int, column_count: int) -> np.ndarray:
    """Return a Gaussian sample in which each column depends on one random earlier column."""
    values = RNG.normal(size=(row_count, column_count))
    for child in range(1, column_count):
        values[:, child] = 0.7 * (values[:, RNG.integers(child)] + values[:, child])
    return values


def fit_sliding_windows(window_count: int = 10_000) -> None:
    """Run the workflow stage that fits a tree to each of ``window_count`` windows of 100 rows."""
    with tempfile.TemporaryDirectory() as directory:
        names = "edges.csv", "summary.csv", "baseline.csv", "changes.csv", "tree.json", "table.csv"
        *output_paths, tree_path, table_path = (Path(directory, name) for name in names)
        table = pd.DataFrame(simulate_tree_rows(window_count + 99, 10)).add_prefix("x")
        table.to_csv(table_path, index=False)
        ht.learn(table_path).save(tree_path)
        settings = {"windows": {"size": 100, "step": 1}}
        windows.learn_windows(settings, *output_paths, tree_path, table_path)


def fit_sparse_events() -> None:
    """Fit a directed model to a million events of 100 processes, in about 1e10 time bins."""
    events = {"time": RNG.uniform(0, 9.9e6, 10**6), "unit": RNG.integers(100, size=10**6)}
    ht.learn_directed(pd.DataFrame(events), bin=0.001)


def fit_period_of_minutes(row_count: int = 10**6) -> None:
    """Fit one week of a file of ``row_count`` minutes, whose times have a UTC offset."""
    times = pd.date_range("2020", periods=row_count, freq="min").astype(str) + "+09:00"
    table = pd.DataFrame(simulate_tree_rows(row_count, 5).round(3), times.rename("time"))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "minutes.csv")
        table.add_prefix("x").to_csv(path)
        ht.learn(path, start="2020-01-06", end="2020-01-13")


def fit_and_render(column_count: int) -> None:
    """Fit 300 rows of ``column_count`` binary columns, and render the result's output files."""
    render_output_files(ht.learn(simulate_tree_rows(300, column_count) > 0), "", {})


CASES = {
    "`latent`, 5,000 columns x 1,000 rows": lambda: ht.learn(
        simulate_tree_rows(1000, 5000), model="gaussian", method="latent"
    ),
    "128 states, 1,200 x 2,000": lambda: ht.learn(simulate_tree_rows(2000, 1200) > 0, states=128),
    '`states="auto"`, 50 x 1,000,000': lambda: ht.learn(
        simulate_tree_rows(10**6, 50) > 0, states="auto"
    ),
    "`epsilon`, 1,000 columns of 20 levels x 5,000": lambda: ht.learn(
        np.digitize(simulate_tree_rows(5000, 1000), np.linspace(-2, 2, 19)),
        model="categorical",
        epsilon=3,
    ),
    "`groups` of 5,000 columns": lambda: ht.learn(simulate_tree_rows(500, 5000) > 0).groups(),
    "2,000 unconnected processes x 3,000 steps": lambda: ht.learn_directed(
        RNG.normal(size=(3000, 2000))
    ),
    "A million events in 10¹⁰ steps": fit_sparse_events,
    "10,000 windows of 10 columns": fit_sliding_windows,
    "A week of a million dated rows, with writing the file": fit_period_of_minutes,
    "Figures and page of 2,000 named nodes": lambda: fit_and_render(2000),
    "The same of 20,000, with the fit": lambda: fit_and_render(20_000),
}


def measure_cases() -> TableRows:
    """Yield the time and peak gigabytes of each of `CASES`, run in a subprocess."""
    for name in CASES:
        run = measure_python_process(__file__, name)
        yield [name, format_duration(run.seconds), f"{run.peak_megabytes / 1024:.1f}"]


if __name__ == "__main__":
    if sys.argv[1:]:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
        CASES[sys.argv[1]]()
    else:
        print_titled_table("At the limits", ["Work", "Time", "Peak GB"], measure_cases())
