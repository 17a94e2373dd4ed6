"""Chow-Liu fits by other libraries, and by optimized NumPy and SciPy. Each returns its edges."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy


def _compute_maximum_spanning_tree(weights: np.ndarray) -> np.ndarray:
    """Return the edges (u, v), with u < v, of the maximum spanning tree of ``weights``."""
    costs = np.triu(weights.max() + 1 - weights, 1)  # SciPy reads a cost of 0 as no edge.
    return np.column_stack(minimum_spanning_tree(costs).nonzero())


def fit_numpy_binary(data: Any) -> np.ndarray:
    """Return the Chow-Liu edges of binary ``data``, with pair counts from a float32 product."""
    values = np.asarray(data, np.float32)
    row_count = len(values)
    counts_11 = (values.T @ values).astype(float)
    one_counts = counts_11.diagonal()
    zero_counts = row_count - one_counts
    counts_10 = one_counts[:, None] - counts_11
    counts_00 = row_count - counts_11 - counts_10 - counts_10.T
    joint_terms = sum(
        xlogy(counts, counts) for counts in (counts_11, counts_10, counts_10.T, counts_00)
    )
    marginal_terms = xlogy(one_counts, one_counts) + xlogy(zero_counts, zero_counts)
    return _compute_maximum_spanning_tree(joint_terms - marginal_terms - marginal_terms[:, None])


def fit_numpy_categorical(data: Any) -> np.ndarray:
    """Return the Chow-Liu edges of the codes in ``data``, with counts from a one-hot product."""
    codes = np.asarray(data)
    row_count, column_count = codes.shape
    category_count = codes.max() + 1
    indicators = codes[:, :, None] == np.arange(category_count)
    one_hot = indicators.reshape(row_count, -1).astype(np.float32)
    counts = (one_hot.T @ one_hot).astype(float)
    block_shape = (column_count, category_count, column_count, category_count)
    joint_terms = xlogy(counts, counts).reshape(block_shape).sum(axis=(1, 3))
    marginal_terms = joint_terms.diagonal()
    return _compute_maximum_spanning_tree(joint_terms - marginal_terms - marginal_terms[:, None])


def fit_deeprob(data: Any) -> Any:
    """Return the edges that deeprob-kit's BinaryCLT finds in binary ``data``."""
    from deeprob.spn.structure.cltree import BinaryCLT

    values = np.asarray(data, np.float32)
    column_count = values.shape[1]
    model = BinaryCLT(list(range(column_count)), root=0)
    model.fit(values, [[0, 1]] * column_count)
    return list(enumerate(model.tree))[1:]


def fit_pgmpy(data: Any) -> Any:
    """Return the edges that pgmpy's TreeSearch finds in ``data``."""
    from pgmpy.estimators import TreeSearch

    search = TreeSearch(pd.DataFrame(data), root_node=0, n_jobs=1)
    return list(search.estimate(show_progress=False).edges)


def fit_pyagrum(data: Any) -> Any:
    """Return the edges that pyAgrum finds in ``data``.

    pyAgrum has no Chow-Liu learner, so this uses hill climbing on the likelihood, with at most one
    parent per node.
    """
    import pyagrum

    learner = pyagrum.BNLearner(pd.DataFrame(data).astype(int).rename(columns=str))
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing().useScoreLog2Likelihood().setMaxIndegree(1)
    return list(learner.learnDAG().arcs())


def _simulate_noisy_tree(
    edges: Any, row_count: int, model: str, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a single-precision Ising or Gaussian sample of shape (nodes, ``row_count``).

    ``edges`` lists (parent, child, correlation) in topological order from node 0. ``noise`` is the
    flip probability if ``model`` is "ising", and otherwise the Gaussian noise variance.
    """
    shape = (len(edges) + 1, row_count)
    if model == "ising":
        edge_flip_rates = np.array([0.5, *((1 - rho) / 2 for *_, rho in edges)], np.float32)
        bits = rng.random(shape, np.float32) < edge_flip_rates[:, None]
        for parent, child, _ in edges:
            bits[child] ^= bits[parent]
        bits ^= rng.random(shape, np.float32) < noise
        return (1 - 2 * bits.view(np.int8)).astype(np.float32)
    values = rng.standard_normal(shape, np.float32)
    for parent, child, rho in edges:
        values[child] = rho * values[parent] + (1 - rho**2) ** 0.5 * values[child]
    values += noise**0.5 * rng.standard_normal(shape, np.float32)
    return values


def simulate_numpy_error_curve(
    edges: Any, sample_sizes: list[int], model: str, noise: float, trial_count: int
) -> np.ndarray:
    """Return the error rate of the maximum spanning tree of |correlation| at each sample size.

    Each of ``trial_count`` trials draws one sample by `_simulate_noisy_tree` with ``edges``,
    ``model`` and ``noise``, and fits its prefixes of the ascending ``sample_sizes``.
    """
    rng = np.random.default_rng(0)
    node_count = len(edges) + 1
    true_edges = {tuple(sorted(edge[:2])) for edge in edges}
    error_counts = np.zeros(len(sample_sizes))
    for _ in range(trial_count):
        values = _simulate_noisy_tree(edges, sample_sizes[-1], model, noise, rng)
        product_sums = np.zeros((node_count, node_count))
        for size_index, new_samples in enumerate(np.split(values, sample_sizes[:-1], axis=1)):
            product_sums += new_samples @ new_samples.T
            learned_edges = _compute_maximum_spanning_tree(abs(product_sums)).tolist()
            error_counts[size_index] += set(map(tuple, learned_edges)) != true_edges
    return error_counts / trial_count
