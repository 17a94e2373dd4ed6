"""The time of each feature in Python, the command and Snakemake, on simulated and real tables."""

import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import (
    TableRows,
    format_duration,
    measure_min_seconds,
    measure_python_process,
    print_titled_table,
)

import hiddentree as ht
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.output.plots.rendering import render_figure
from hiddentree.study.scaffold import create_study

# By feature: the key of its table in `simulate_tables`, and its fit options.
FIT_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "Ising": ("binary", {}),
    "Gaussian": ("continuous", {"model": "gaussian"}),
    "Categorical": ("categorical", {"model": "categorical"}),
    "Missing values": ("incomplete", {}),
    "`correlation`": ("binary", {"method": "correlation"}),
    "`refined`": ("binary", {"noise": 0.1}),
    "Estimated noise": ("binary", {"noise": "estimate"}),
    "`latent`": ("binary", {"method": "latent"}),
    "200 subsamples": ("binary", {"bootstrap": 200}),
    "Directed": ("series", {"directed": True}),
}
REAL_DATA_CASES: list[tuple[str, dict[str, Any]]] = [
    ("data/penguins.csv", {}),
    ("data/penguins.csv", {"states": "auto"}),
    ("data/equities.csv", {"transform": "trend"}),
    ("data/equities.csv", {"transform": "trend", "noise": 0.1}),
    ("data/equities.csv", {"transform": "trend", "noise": "estimate"}),
    ("data/equities.csv", {"transform": "trend", "epsilon": 3}),
    ("data/equities.csv", {"transform": "trend", "bootstrap": 200}),
    ("data/equities.csv", {"transform": "returns", "method": "latent"}),
    ("data/equities.csv", {"transform": "returns", "directed": True}),
    ("reference/sp452/prices.csv.gz", {"transform": "returns"}),
    ("reference/sp452/prices.csv.gz", {"transform": "returns", "method": "latent"}),
    ("reference/danube/discharge.csv.gz", {"transform": "difference", "directed": True}),
]


def simulate_tables(column_count: int, row_count: int) -> dict[str, pd.DataFrame]:
    """Return, by data type, a table of ``column_count`` columns and ``row_count`` rows.

    The exception is the time series, which has ``row_count // 3`` steps.
    """
    tree = ht.shape("random", column_count, (0.5, 0.9), seed=row_count)
    edges = [(f"x{u}", f"x{v}", rho) for u, v, rho in tree]
    binary_table = ht.simulate(edges, row_count, noise=0.1)
    continuous_table = ht.simulate(edges, row_count, model="gaussian")
    labels = np.array(["low", "mid", "high"])[np.digitize(continuous_table, [-0.5, 0.5])]
    series = simulate_system(generate_seeded_system(0, 0, column_count), 1, row_count // 3, 0)[0]
    return {
        "binary": binary_table,
        "continuous": continuous_table.round(5),
        "categorical": pd.DataFrame(labels, columns=continuous_table.columns).astype("category"),
        "incomplete": binary_table.mask(np.random.default_rng(0).random(binary_table.shape) < 0.1),
        "series": pd.DataFrame(series, columns=continuous_table.columns),
    }


def format_flags(options: dict[str, Any]) -> list[str]:
    """Return ``options`` as command-line flags."""
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]


def time_function(function: Callable[..., Any], *args: Any) -> str:
    """Return the formatted minimum time of ``function(*args)``, after a warm-up call."""
    function(*args)
    return format_duration(measure_min_seconds(partial(function, *args), budget_seconds=0.5))


def time_command(directory: Path, *arguments: object) -> str:
    """Run ``hiddentree`` with ``arguments`` in ``directory``, and return the formatted time."""
    run = measure_python_process("-m", "hiddentree", *arguments, cwd=directory)
    return format_duration(run.seconds)


def time_cached_command(directory: Path, *arguments: object) -> str:
    """Run `time_command` twice, and return the time of the second run, with cached kernels."""
    time_command(directory, *arguments)
    return time_command(directory, *arguments)


def time_workflow(directory: Path, dataset_settings: dict[str, Any]) -> str:
    """Return the formatted time that Snakemake takes to write the edges of one dataset.

    ``directory`` is a study, and ``dataset_settings`` is the dataset's entry in its config.
    """
    config = {"datasets": {"one": {"bootstrap": 0} | dataset_settings}}
    (directory / "one.yaml").write_text(json.dumps(config))
    target = "results/datasets/one/edges.csv"
    flags = ["--forceall", "--configfile", "one.yaml", "--cores", 2]
    run = measure_python_process("-m", "snakemake", target, *flags, cwd=directory)
    return format_duration(run.seconds)


def measure_features(directory: Path, column_count: int, row_count: int) -> TableRows:
    """Yield each feature's time in Python, the command and Snakemake, on simulated tables.

    ``column_count`` and ``row_count`` are passed to `simulate_tables`. The tables and all outputs
    are written to the study ``directory``. A time that is not measured is an empty string.
    """
    tables = simulate_tables(column_count, row_count)
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    yield ["Reading CSV", time_function(ht.read_table(directory / "continuous.csv").frame), "", ""]
    for feature, (name, options) in FIT_CASES.items():
        learner = ht.learn_directed if "directed" in options else partial(ht.learn, **options)
        path = f"{name}.csv"
        yield [
            feature,
            time_function(learner, tables[name]),
            time_cached_command(directory, "learn", path, *format_flags(options)),
            time_workflow(directory, {"path": path} | options),
        ]
    result = ht.learn(tables["binary"], noise=0.1)
    result.save(directory / "tree.json")
    yield [
        "Planner, `refined`",
        time_function(ht.samples_needed, result),
        time_cached_command(directory, "plan", "tree.json"),
        "",
    ]
    yield [
        "Sampling",
        time_function(result.sample, row_count),
        time_cached_command(
            directory, "simulate", "tree.json", "-n", row_count, "--out", "samples"
        ),
        "",
    ]
    yield ["Likelihood", time_function(result.log_likelihood, tables["incomplete"]), "", ""]
    yield ["Denoising", time_function(result.denoise, tables["incomplete"]), "", ""]
    yield [
        "Drawing",
        time_function(lambda: render_figure(result.plot(), "png")),
        time_cached_command(directory, "learn", "binary.csv", "--out", "figures"),
        "",
    ]


def measure_features_at_two_sizes(directory: Path) -> TableRows:
    """Yield the rows of `measure_features`, with each time as "small table / large table"."""
    small_rows = list(measure_features(directory, 12, 3000))
    large_rows = list(measure_features(directory, 170, 60_000))
    for (feature, *small_times), (_, *large_times) in zip(small_rows, large_rows, strict=True):
        time_pairs = zip(small_times, large_times, strict=True)
        yield [
            feature,
            *(
                f"{small_time} / {large_time}" if small_time else ""
                for small_time, large_time in time_pairs
            ),
        ]


def learn_from_file(path: Path, directed: bool = False, **options: Any) -> Any:
    """Return the fit to the file at ``path``, by `learn` with ``options``.

    With ``directed``, the fit is by `learn_directed`, and only the option ``transform`` is used.
    """
    if directed:
        return ht.learn_directed(ht.transform(path, options["transform"])[0])
    return ht.learn(path, **options)


def measure_real_tables(directory: Path) -> TableRows:
    """Yield the time of each of `REAL_DATA_CASES` in Python, the command and Snakemake.

    Tables that are absent from the study ``directory`` are skipped. If HIDDENTREE_REFERENCE is set,
    its data are first linked there as reference/.
    """
    if reference_directory := os.environ.get("HIDDENTREE_REFERENCE"):
        (directory / "reference").symlink_to(Path(reference_directory, "data").resolve())
    for path, options in REAL_DATA_CASES:
        if not (directory / path).exists():
            continue
        flags = format_flags(options)
        fit_file = partial(learn_from_file, directory / path, **options)
        fit_file()  # Compiles the kernels.
        yield [
            Path(path).parts[1].removesuffix(".csv"),
            f"`{' '.join(flags)}`" if flags else "",
            format_duration(measure_min_seconds(fit_file)),
            time_cached_command(directory, "learn", path, *flags),
            time_workflow(directory, {"path": path} | options),
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_study(temporary_directory)
        study_directory = Path(temporary_directory)
        header = ["Table", "Options", "Python", "Command line", "Snakemake"]
        print_titled_table("Real tables", header, measure_real_tables(study_directory))
        print_titled_table(
            "Features, small / large",
            ["Feature", "Python", "Command line", "Snakemake"],
            measure_features_at_two_sizes(study_directory),
        )
