"""Tables for the plans from pilots: one tree under several families and sampling designs."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.sparse.csgraph import connected_components

import hiddentree as ht

EDGES = [("a", "b", 0.6), ("b", "c", 0.4), ("c", "d", -0.6), ("b", "e", 0.5), ("e", "f", 0.6)]
CLUSTER_SIZE = 5


def find_clear_edges(table, tolerance=0.05):
    """Return the edges of the tree of ``table`` that exceed all their rivals by ``tolerance``."""
    statistics = []
    ht.learn(table, check=False, method=lambda pairs: statistics.append(pairs) or [])
    magnitudes = abs(statistics[0].correlation)
    graph = ht.learn(table, check=False).graph
    clear_edges = set()
    for index, (u, v) in enumerate(graph.edges):
        adjacency = np.zeros(magnitudes.shape)
        adjacency[*np.delete(graph.edges, index, axis=0).T] = 1
        _, components = connected_components(adjacency, directed=False)
        rival_mask = np.outer(components == components[u], components == components[v])
        rival_mask[u, v] = False
        if magnitudes[u, v] - (magnitudes * rival_mask).max() >= tolerance:
            clear_edges.add(frozenset((graph.nodes[u], graph.nodes[v])))
    return clear_edges


def draw_tree_rows(row_count, rng, model="gaussian", **options):
    """Draw ``row_count`` rows of `EDGES`, with ``model`` and the ``options`` of `simulate`."""
    return ht.simulate(EDGES, row_count, model=model, seed=int(rng.integers(2**31)), **options)


def draw_ordinal_rows(row_count, rng):
    """Draw ``row_count`` rows of three-point scales."""
    return draw_tree_rows(row_count, rng).apply(np.digitize, bins=[0, 1])


def draw_mixed_rows(row_count, rng):
    """Draw ``row_count`` rows with a binary, an ordinal, a nominal and a skewed column."""
    table = draw_tree_rows(row_count, rng)
    return table.assign(
        a=table["a"] > 0.5,
        c=np.exp(table["c"]),
        d=np.digitize(table["d"], [-1, 0, 1]),
        f=np.take(["red", "green", "blue"], np.digitize(table["f"], [-0.5, 0.5])),
    )


def draw_incomplete_rows(row_count, rng):
    """Draw ``row_count`` rows in which each value is missing with probability 0.3."""
    table = draw_tree_rows(row_count, rng)
    return table.mask(rng.random(table.shape) < 0.3)


def draw_weighted_rows(row_count, rng):
    """Draw ``row_count`` rows with exponential weights, which halve the effective sample size."""
    return draw_tree_rows(row_count, rng).assign(weight=rng.exponential(size=row_count))


def draw_clustered_rows(row_count, rng):
    """Draw ``row_count`` rows in clusters of `CLUSTER_SIZE`, which hold 0.8 of the variance."""
    clusters = np.arange(row_count) // CLUSTER_SIZE
    cluster_effects = draw_tree_rows(int(clusters[-1]) + 1, rng).to_numpy()[clusters]
    return (draw_tree_rows(row_count, rng) + 2 * cluster_effects).assign(subject=clusters)


def draw_autocorrelated_rows(row_count, rng):
    """Draw ``row_count`` steps of autoregressions with the coefficient 0.7."""
    table = draw_tree_rows(row_count, rng)
    return pd.DataFrame(lfilter([1], [1, -0.7], table, axis=0), columns=table.columns)


_draw_noisy_categories = partial(draw_tree_rows, model="ising", levels=4, noise=0.2)

# Each design's sampler, and the options of its fits.
DESIGNS = {
    "continuous": (draw_tree_rows, {}),
    "gaussian": (draw_tree_rows, {"model": "gaussian"}),
    "binary": (partial(draw_tree_rows, model="ising"), {}),
    "noisy binary": (partial(draw_tree_rows, model="ising", noise=0.1), {"noise": 0.1}),
    "ordinal": (draw_ordinal_rows, {}),
    "mixed": (draw_mixed_rows, {}),
    "categorical": (partial(draw_tree_rows, model="ising", levels=4), {"model": "categorical"}),
    "noisy categorical": (_draw_noisy_categories, {"model": "categorical", "noise": 0.2}),
    "noisy nominal": (_draw_noisy_categories, {"noise": 0.2}),
    "missing values": (draw_incomplete_rows, {}),
    "weights": (draw_weighted_rows, {"weights": "weight"}),
    "clusters": (draw_clustered_rows, {"cluster_column": "subject"}),
    "autocorrelation": (draw_autocorrelated_rows, {}),
}
