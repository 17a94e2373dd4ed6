"""Mixed tables: accuracy against binning, false edge rates, and speed against other tools.

It needs pyvinecopulib (./run --with pyvinecopulib), and Rscript with the package psych.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyvinecopulib as pv
from measure import (
    TableRows,
    format_duration,
    measure_min_seconds,
    measure_python_process,
    print_titled_table,
)

import hiddentree as ht

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from brute_force import to_edge_set
from mixed_tables import (
    INDEPENDENT_COLUMN_GENERATORS,
    discretize_into_quartiles,
    generate_random_tree,
    simulate_copula_table,
    simulate_observed_mixed_tree,
)

GAUSSIAN_VINE_OPTIONS = {"family_set": [pv.BicopFamily.gaussian]}
VINE_OPTIONS_BY_LABEL = {
    "its defaults": {},
    "Gaussian copulas": GAUSSIAN_VINE_OPTIONS,
    "Gaussian copulas by Kendall's tau": GAUSSIAN_VINE_OPTIONS | {"parametric_method": "itau"},
}
# Prints the seconds that psych::polychoric takes on the CSV file in its argument.
POLYCHORIC_R_SCRIPT = """x <- read.csv(commandArgs(TRUE)[1]); invisible(loadNamespace("psych"))
options(mc.cores = 1); cat("\n", system.time(psych::polychoric(x))[["elapsed"]])"""


def count_missed_edges(true_edges: Any, learned_edges: Any) -> int:
    """Return the number of undirected ``true_edges`` that are not in ``learned_edges``."""
    return len(to_edge_set(true_edges) - to_edge_set(learned_edges))


def fit_hiddentree(table: Any, **options: Any) -> Any:
    """Return the edges that `learn` finds in ``table``."""
    return ht.learn(table, **options).graph.list_named_edges()


def fit_vine(table: pd.DataFrame, **options: Any) -> list[tuple[int, int]]:
    """Return the edges of the first tree of the vine copula that pyvinecopulib selects."""
    controls = pv.FitControlsVinecop(trunc_lvl=1, num_threads=1, **options)
    structure_matrix = pv.Vinecop.from_data(
        pv.to_pseudo_obs(table.to_numpy(float)), controls=controls
    ).matrix
    return [
        (int(structure_matrix[-1 - j, j]) - 1, int(structure_matrix[0, j]) - 1)
        for j in range(len(structure_matrix) - 1)
    ]


def measure_missed_edges(trial_count: int = 100) -> TableRows:
    """Yield the mean number of missed edges of the mixed model, and of quartile binning.

    The means are over ``trial_count`` random trees of 20 nodes.
    """
    for simulate_table, label in (
        (simulate_copula_table, "Latent normal variables"),
        (simulate_observed_mixed_tree, "Observed columns, half of them binary"),
    ):
        for row_count in (100, 300, 900):
            missed_counts = np.zeros(2)
            for seed in range(100, 100 + trial_count):
                edges = generate_random_tree(20, seed)
                table = simulate_table(edges, row_count, seed)
                learned_edge_lists = [
                    fit_hiddentree(table, prune=False),
                    fit_hiddentree(
                        discretize_into_quartiles(table), model="categorical", prune=False
                    ),
                ]
                missed_counts += [
                    count_missed_edges(edges, learned_edges) for learned_edges in learned_edge_lists
                ]
            mean_missed_counts = missed_counts / trial_count
            yield [label, f"{row_count:,}", *(f"{mean:.2f}" for mean in mean_missed_counts)]


def measure_false_edge_rates(trial_count: int = 500) -> TableRows:
    """Yield the proportion of ``trial_count`` tables with a false edge, at two table sizes.

    There is one row for each of `INDEPENDENT_COLUMN_GENERATORS`.
    """
    rng = np.random.default_rng(0)
    for label, generate_table in INDEPENDENT_COLUMN_GENERATORS.items():
        row = [label]
        for shape in ((200, 10), (2000, 20)):
            tables = (generate_table(rng, shape) for _ in range(trial_count))
            false_edge_rate = np.mean(
                [bool(fit_hiddentree(table, transform="none")) for table in tables]
            )
            row.append(f"{false_edge_rate:.1%}")
        yield row


def measure_hiddentree(label: str, table: pd.DataFrame, true_edges: Any) -> tuple[list[Any], float]:
    """Time a fit to ``table``, and return its row of the speed table and its seconds.

    The row starts with ``label``, and ends with the number of ``true_edges`` that the fit misses.
    """
    seconds = measure_min_seconds(partial(fit_hiddentree, table))
    missed_count = count_missed_edges(true_edges, fit_hiddentree(table))
    return [label, "hiddentree", format_duration(seconds), "", missed_count], seconds


def measure_speed(directory: Path) -> TableRows:
    """Yield the time and missed edges of hiddentree and pyvinecopulib, and the time of psych.

    The input file of psych is written to ``directory``.
    """
    edges = generate_random_tree(30, 0)
    table = simulate_copula_table(edges, 2000, 0)
    row, hiddentree_seconds = measure_hiddentree("mixed 30 x 2,000", table, edges)
    yield row
    for label, options in VINE_OPTIONS_BY_LABEL.items():
        fit_edges = partial(fit_vine, table, **options)
        seconds = measure_min_seconds(fit_edges)
        yield [
            "",
            f"pyvinecopulib, {label}",
            format_duration(seconds),
            f"{seconds / hiddentree_seconds:.1f}x",
            count_missed_edges(edges, fit_edges()),
        ]

    ordinal_table = ht.simulate(edges, 2000, model="gaussian").apply(
        np.digitize, bins=[-1, 0, 0.5, 1]
    )
    row, hiddentree_seconds = measure_hiddentree("ordinal 30 x 2,000", ordinal_table, edges)
    yield row
    path = directory / "ordinal.csv"
    ordinal_table.to_csv(path, index=False)
    output = subprocess.check_output(["Rscript", "-e", POLYCHORIC_R_SCRIPT, path], text=True)
    seconds = float(output.split()[-1])
    time_ratio = f"{seconds / hiddentree_seconds:.0f}x"
    yield ["", "psych, correlations only", format_duration(seconds), time_ratio, ""]

    edges = generate_random_tree(100, 0)
    table = simulate_copula_table(edges, 100_000, 0)
    row, _ = measure_hiddentree("mixed 100 x 100,000", table, edges)
    yield row


def measure_long_file(directory: Path) -> TableRows:
    """Yield the command's time and peak memory on a CSV file of 10 million rows.

    The file is written to ``directory``, and repeats a table of 250,000 rows 40 times.
    """
    table = simulate_copula_table(generate_random_tree(20, 0), 250_000, 0).round(4).add_prefix("x")
    header_line, body = table.to_csv(index=False).split("\n", 1)
    path = directory / "long.csv"
    with path.open("w") as file:
        file.writelines([header_line, "\n", *[body] * 40])
    run = measure_python_process("-m", "hiddentree", "learn", path)
    yield ["20 x 10,000,000", format_duration(run.seconds), f"{run.peak_megabytes:.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        header = ["Columns x rows", "Tool", "Time", "Slower by", "Missed edges"]
        print_titled_table("Mixed fits", header, measure_speed(Path(temporary_directory)))
        header = ["Columns x rows", "Time", "Peak MB"]
        print_titled_table("A large file", header, measure_long_file(Path(temporary_directory)))
    header = ["The tree holds among", "Rows", "Default", "Bins"]
    print_titled_table("Missed edges", header, measure_missed_edges())
    header = ["Columns", "10 x 200 rows", "20 x 2,000"]
    print_titled_table("Tables with any edge", header, measure_false_edge_rates())
