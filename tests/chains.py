"""Tables whose true tree is the chain Q1 - Q2 - Q3 - Q4 - Q5."""

from itertools import pairwise

import numpy as np
import pandas as pd

COLUMN_NAMES = ["Q1", "Q2", "Q3", "Q4", "Q5"]
DIRECTED_CHAIN_EDGES = set(pairwise(COLUMN_NAMES))
CHAIN_EDGES = set(map(frozenset, DIRECTED_CHAIN_EDGES))


def simulate_chain(row_count=300, seed=0):
    """Return a Gaussian chain in which adjacent columns have a correlation of about 0.75."""
    values = np.random.default_rng(seed).normal(size=(row_count, len(COLUMN_NAMES)))
    for j in range(1, len(COLUMN_NAMES)):
        values[:, j] = 0.75 * values[:, j - 1] + 0.66 * values[:, j]
    return pd.DataFrame(values.round(3), columns=COLUMN_NAMES)


def simulate_lagged_chain(step_count=300, seed=0):
    """Return a VAR(1) series in which each process depends on itself and its predecessor."""
    values = np.random.default_rng(seed).normal(size=(step_count, len(COLUMN_NAMES)))
    for step in range(1, step_count):
        values[step] += 0.3 * values[step - 1]
        values[step, 1:] += 0.7 * values[step - 1, :-1]
    return pd.DataFrame(values.round(3), columns=COLUMN_NAMES)


def get_directed_edges(result):
    """Return the edges of ``result`` as a set of (source, target) pairs."""
    return set(zip(result.edges["source"], result.edges["target"], strict=True))
