"""The Chow-Liu forest of time series: information rates as weights, and their spanning forest."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.latent.quartets import (
    NUMERICAL_FLOOR,
    SpectralArray,
)
from hiddentree.learners.spanning import span


def compute_mutual_information_rate(coherence: SpectralArray) -> FloatArray:
    """Return the Gaussian mutual information rate, in nats per step.

    It is the mean of ``-log(1 - |coherence|²) / 2`` over the first axis, the frequencies.
    """
    unexplained_fractions = np.maximum(1 - abs(coherence) ** 2, NUMERICAL_FLOOR)
    return np.asarray(np.log(unexplained_fractions, out=unexplained_fractions).mean(axis=0) / -2)


def compute_maximum_spanning_forest(weights: FloatArray, dependent_mask: BoolArray) -> IndexArray:
    """Return the maximum spanning tree of ``weights`` in each component of ``dependent_mask``."""
    _, labels = connected_components(dependent_mask, directed=False)
    edges = span(np.where(labels[:, None] == labels, weights, -np.inf))
    return edges[labels[edges[:, 0]] == labels[edges[:, 1]]]
