"""The edges of ``structure="graph"``: on simulated graphs, and on pgmpy's networks.

The networks are also given to qgraph, if Rscript with that package is on the path. Arguments select
sections.
"""

import gzip
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from measure import (
    Section,
    TableRows,
    print_requested_sections,
)
from pgmpy.readwrite import BIFReader
from sparse_graphs import FIVE_POINT_THRESHOLDS, EdgeSet, draw_sparse_graph

import hiddentree as ht

NETWORK_DIRECTORY = files("pgmpy") / "utils" / "example_models"
GAUSSIAN_NETWORKS = ("ecoli70", "magic-niab", "magic-irri", "arth150")
DEVELOPMENT_NETWORKS = ("alarm", "insurance", "child", "sachs")
# The test of interactions was designed before these were tried.
HELD_OUT_NETWORKS = ("survey", "cancer", "earthquake", "andes")
QGRAPH_METHODS = ("EBICglasso", "ggmModSelect", "stepwise")
QGRAPH_TIMEOUT_SECONDS = 120
MAX_STEPWISE_COLUMN_COUNT = 45  # The stepwise search timed out on 46.
RUN_COUNT = 10

type Observer = Callable[[np.ndarray, np.random.Generator], tuple[Any, dict[str, Any]]]


def add_covariate(rows: np.ndarray, rng: np.random.Generator, is_nominal: bool) -> Any:
    """Return ``rows`` shifted by six sites or by age, and the option that names the covariate."""
    if is_nominal:
        sites = rng.integers(6, size=len(rows))
        shifts, covariate = rng.normal(size=(6, rows.shape[1]))[sites], np.array([*"abcdef"])[sites]
    else:
        covariate = rng.uniform(20, 70, len(rows))
        shifts = np.outer(covariate / covariate.std(), rng.uniform(0.5, 1, rows.shape[1]))
    return pd.DataFrame(rows + shifts).assign(covariate=covariate), {"given": "covariate"}


def add_noise(rows: np.ndarray, rng: np.random.Generator, is_known: bool) -> Any:
    """Return ``rows`` with noise of half their variance, and the option that states it if known."""
    return rows + rng.normal(0, 0.5**0.5, rows.shape), {"noise": 0.5} if is_known else {}


SIMULATIONS: dict[str, tuple[int, Observer]] = {
    "Continuous": (3000, lambda rows, rng: (rows, {})),
    "Continuous, level=0.1": (3000, lambda rows, rng: (rows, {"level": 0.1})),
    "Five-point scales": (3000, lambda rows, rng: (np.digitize(rows, FIVE_POINT_THRESHOLDS), {})),
    "Binary": (10_000, lambda rows, rng: (rows > 0.3, {})),
    "20% missing": (
        3000,
        lambda rows, rng: (np.where(rng.random(rows.shape) < 0.2, np.nan, rows), {}),
    ),
    "Given age": (3000, partial(add_covariate, is_nominal=False)),
    "Given six sites": (3000, partial(add_covariate, is_nominal=True)),
    "Noise of 0.5, given": (30_000, partial(add_noise, is_known=True)),
    "Noise of 0.5, ignored": (30_000, partial(add_noise, is_known=False)),
}


def score_edges(edges: EdgeSet, true_edges: EdgeSet) -> tuple[float, float]:
    """Return the F1 score of ``edges``, and the proportion of them that are false."""
    hit_count = len(edges & true_edges)
    return 2 * hit_count / (len(edges) + len(true_edges)), 1 - hit_count / max(len(edges), 1)


def learn_edges(table: Any, **options: Any) -> EdgeSet:
    """Return the edges that `hiddentree.learn` finds in ``table`` with ``options``."""
    return set(map(frozenset, ht.learn(table, **options).graph.list_named_edges()))


def measure_simulations() -> TableRows:
    """Yield the scores on random graphs of 30 columns, observed in each of `SIMULATIONS`."""
    for label, (row_count, observe) in SIMULATIONS.items():
        scores = []
        for seed in range(RUN_COUNT):
            rng = np.random.default_rng([1, seed])
            rows, true_edges = draw_sparse_graph(30, row_count, rng)
            table, options = observe(rows, rng)
            scores.append(score_edges(learn_edges(table, structure="graph", **options), true_edges))
        f1_scores, false_proportions = np.transpose(scores)
        f1_texts = f"{f1_scores.mean():.3f}", f"{f1_scores.min():.3f}"
        yield [label, f"{row_count:,}", *f1_texts, f"{false_proportions.mean():.1%}"]


def sample_network(name: str, row_count: int) -> tuple[pd.DataFrame, EdgeSet]:
    """Return rows of pgmpy's example network ``name``, and the edges of its moral graph."""
    if name in GAUSSIAN_NETWORKS:
        network = json.loads((NETWORK_DIRECTORY / f"{name}.json").read_text())
        graph = nx.DiGraph(map(tuple, network["arcs"]))
        graph.add_nodes_from(network["nodes"])
        rng = np.random.default_rng([2, row_count])
        columns: dict[str, np.ndarray] = {}
        for node in nx.lexicographical_topological_sort(graph):
            regression = network["cpds"][node]
            columns[node] = rng.normal(0, regression["variance"][0] ** 0.5, row_count) + sum(
                regression["coefficients"][parent][0] * columns[parent]
                for parent in regression["parents"]
            )
        table = pd.DataFrame(columns)
    else:
        text = gzip.decompress((NETWORK_DIRECTORY / f"{name}.bif.gz").read_bytes()).decode()
        model = BIFReader(string=text).get_model()
        graph = nx.DiGraph(model.edges)
        table = model.simulate(row_count, seed=2, show_progress=False).astype(str)
    return table, set(map(frozenset, nx.moral_graph(graph).edges))


def run_qgraph(table: pd.DataFrame, method: str) -> EdgeSet | None:
    """Return the edges of a ``method`` of qgraph_networks.R, or None if it cannot finish."""
    is_too_wide = method == "stepwise" and table.shape[1] > MAX_STEPWISE_COLUMN_COUNT
    if is_too_wide or not shutil.which("Rscript"):
        return None
    script_path = Path(__file__).with_name("qgraph_networks.R")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        try:
            output = subprocess.check_output(
                ["Rscript", script_path, method, file.name], timeout=QGRAPH_TIMEOUT_SECONDS
            )
        except subprocess.SubprocessError:
            return None
    return {frozenset(table.columns[list(map(int, line.split()))]) for line in output.splitlines()}


def measure_networks(names: tuple[str, ...], row_counts: tuple[int, ...]) -> TableRows:
    """Yield the F1 scores on the networks ``names``, and then their means.

    qgraph gets a discrete column as the codes of its sorted labels.
    """
    all_scores = []
    for name in names:
        for row_count in row_counts:
            table, true_edges = sample_network(name, row_count)
            codes = table
            if name not in GAUSSIAN_NETWORKS:
                codes = table.apply(lambda column: pd.factorize(column, sort=True)[0])
            estimates = [
                learn_edges(table, structure="graph"),
                learn_edges(table),
                *(
                    run_qgraph(codes.loc[:, codes.nunique() > 1], method)
                    for method in QGRAPH_METHODS
                ),
            ]
            scores = [np.nan if e is None else score_edges(e, true_edges)[0] for e in estimates]
            all_scores.append(scores)
            false_proportion = score_edges(estimates[0], true_edges)[1]
            yield [name, f"{row_count:,}", f"{false_proportion:.0%}", *map("{:.2f}".format, scores)]
    yield ["Mean", "", "", *map("{:.3f}".format, np.mean(all_scores, axis=0))]


NETWORK_HEADER = [
    *("Network", "Rows", "False edges", "F1: graph", "tree"),
    *("EBICglasso", "ggmModSelect, not stepwise", "ggmModSelect"),
]
SECTIONS = {
    "simulations": Section(
        measure_simulations, ["Observed as", "Rows", "Mean F1", "Lowest F1", "False edges"]
    ),
    "gaussian": Section(partial(measure_networks, GAUSSIAN_NETWORKS, (500, 5000)), NETWORK_HEADER),
    "discrete": Section(partial(measure_networks, DEVELOPMENT_NETWORKS, (5000,)), NETWORK_HEADER),
    "held-out": Section(partial(measure_networks, HELD_OUT_NETWORKS, (5000,)), NETWORK_HEADER),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
