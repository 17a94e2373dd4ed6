"""A simulator, a check of notes and a graph, shared by the tests of directed trees and graphs."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from hiddentree.fit_record import FitRecord
from hiddentree.graph import Graph

# For `build_directed_record`: oriented, a feedback pair, reversible and contemporaneous.
EDGES_OF_EVERY_KIND = [
    ("ab", 2, True, "a hidden cause of both"),
    ("bc", 1, False, ""),
    ("cb", 1, False, ""),
    ("cd", 1, False, ""),
    ("dc", 0, False, ""),
]


def simulate_linear_system(edges, step_count=6000, seed=0, hidden_nodes=()):
    """Return ``step_count`` steps of coupled AR(1) processes, as columns x0, x1, ...

    Each of ``edges`` is (source, target, lag, coefficient), with source < target. The columns of
    the indices ``hidden_nodes`` are omitted.
    """
    node_count = max(target for _, target, _, _ in edges) + 1
    values = np.random.default_rng(seed).normal(size=(step_count, node_count))
    for node, column in enumerate(values.T):
        column += sum(
            coefficient * np.roll(values[:, source], lag)
            for source, target, lag, coefficient in edges
            if target == node
        )
        column[:] = lfilter([1], [1, -0.3], column)
    return pd.DataFrame(values).drop(columns=list(hidden_nodes)).add_prefix("x")


def has_note(result, text):
    """Return whether any note of ``result``, a fit result or a graph, contains ``text``."""
    return any(text in str(note) for note in result.notes)


def build_directed_record(edges, **attributes):
    """Return the record of a graph on the nodes a to e, with further edge ``attributes``.

    Each of ``edges`` is (the letters of its source and target, lag, oriented, alternative).
    """
    pairs, lags, oriented, alternatives = zip(*edges, strict=True)
    graph = Graph.from_edges(
        "abcde",
        [["abcde".index(name) for name in pair] for pair in pairs],
        is_directed=True,
        strength=np.full(len(edges), 0.1),
        lag=lags,
        oriented=oriented,
        alternative=np.array(alternatives, object),
        **attributes,
    )
    return FitRecord(graph, structure="graph")
