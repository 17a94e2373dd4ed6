"""Tables from a known sparse graph, seen through each kind of channel and sampling design."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

CONDITIONS = (
    "normal",
    "heavy tails",
    "weights",
    "clusters",
    "time",
    "missing",
    "noise",
    "five points",
    "binary",
    "covariate",
    "factors",
)
CLUSTER_SIZE = 10


class GraphTable(NamedTuple):
    """A simulated ``table``, and the ``options`` of `learn` that describe it."""

    table: pd.DataFrame
    options: dict[str, Any]


def build_precision(column_count: int, extra_edge_count: int, seed: int = 0) -> np.ndarray:
    """Return the precision of a random tree with further edges. The columns have unit variance."""
    rng = np.random.default_rng(seed)
    weights = np.zeros((column_count, column_count))
    for child in range(1, column_count):
        weights[child, rng.integers(max(child - 3, 0), child)] = 1
    free_pairs = np.argwhere(np.tril(weights == 0, -1))
    weights[*rng.permutation(free_pairs)[:extra_edge_count].T] = 1
    weights *= rng.uniform(0.5, 1, weights.shape) * rng.choice([-1, 1], weights.shape)
    weights += weights.T
    precision = np.eye(column_count) - 0.85 * weights / np.linalg.eigvalsh(weights)[-1]
    scales = np.sqrt(np.linalg.inv(precision).diagonal())
    return precision * np.outer(scales, scales)


def to_partial_correlations(precision: np.ndarray) -> np.ndarray:
    """Return the partial correlations of ``precision``, with -1 on the diagonal."""
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def simulate_graph_table(
    precision: np.ndarray, row_count: int, condition: str = "normal", seed: int = 0
) -> GraphTable:
    """Return rows with this ``precision`` under one of `CONDITIONS`. Columns are named 0, 1, ..."""
    rng = np.random.default_rng(seed)
    column_count = len(precision)
    values = rng.standard_normal((row_count, column_count))
    options: dict[str, Any] = {"transform": "none"}
    further_columns = {}
    if condition == "clusters":
        further_columns["subject"] = clusters = np.arange(row_count) // CLUSTER_SIZE
        values = (values + rng.standard_normal(values.shape)[clusters]) / 2**0.5
        options["cluster_column"] = "subject"
    elif condition == "time":
        values = lfilter([(1 - 0.7**2) ** 0.5], [1, -0.7], values, axis=0)
    values = values @ np.linalg.cholesky(np.linalg.inv(precision)).T
    loadings = np.random.default_rng(0).uniform(-1, 1, (2, column_count))
    match condition:
        case "heavy tails":
            values /= np.sqrt(rng.chisquare(5, (row_count, 1)))
            options["model"] = "gaussian"
        case "weights":
            options["weights"] = rng.lognormal(0, 0.7, row_count)
        case "missing":
            values[rng.random(values.shape) < 0.2] = np.nan
        case "noise":
            values += 0.5**0.5 * rng.standard_normal(values.shape)
            options["noise"] = 0.5
        case "five points":
            values = np.digitize(values, [-1.5, -0.7, 0, 0.8])
        case "binary":
            values = (values > np.linspace(-0.8, 0.8, column_count)).astype(int)
        case "covariate":
            further_columns["age"] = rng.standard_normal(row_count)
            values += np.outer(further_columns["age"], loadings[0])
            options["given"] = ["age"]
        case "factors":
            values += rng.standard_normal((row_count, 2)) @ loadings
            options["factor_count"] = 2
    return GraphTable(pd.DataFrame(values).assign(**further_columns), options)
