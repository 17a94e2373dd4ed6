"""A local search for the most likely polytree: a tree in which a process may have several parents.

A spanning tree uses only pairwise dependence. Two parents jointly explain more than either does,
and a common ancestor can make a wrong pair the most dependent. The joint likelihood allows for
both.
"""

from functools import cache

import numpy as np

from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.graph import FloatArray, IndexArray, label_components

# Nats. Empirical: a lower threshold corrects more edges, and makes more exchanges on noise.
_MIN_LOG_LIKELIHOOD_GAIN = 5.0
# The rest are empirical, and trade time against the size of the neighbourhood that is searched.
_CANDIDATE_NEIGHBOR_COUNT = 8  # The most dependent processes that each may be joined to.
_MAX_PARENT_COUNT = 16
_MAX_PASS_COUNT = 5


def improve_polytree(
    edges: IndexArray, moments: LaggedMoments, max_lag: int, weights: FloatArray
) -> IndexArray:
    """Return the directed ``edges`` after greedy exchanges that increase the likelihood.

    Each process is regressed on its own past, and on its parents at lags 0 to ``max_lag``. An
    edge is replaced by the best edge that joins the same two subtrees, the largest gain first, down
    to `_MIN_LOG_LIKELIHOOD_GAIN`. A candidate is among the highest finite ``weights`` of a process.
    """
    process_count = len(weights)

    @cache
    def compute_log_likelihood(target: int, parents: frozenset[int]) -> float:
        """Return the log-likelihood of ``target`` given ``parents``, up to a constant."""
        terms = [lag * process_count + target for lag in range(1, moments.max_lag + 1)]
        terms += [lag * process_count + u for u in sorted(parents) for lag in range(max_lag + 1)]
        log_variance = float(moments.compute_log_residual_variances(target, terms)[-1])
        return -moments.sample_count / 2 * log_variance

    def find_best_exchange(index: int) -> tuple[float, tuple[int, int]]:
        """Return the best replacement of ``edges[index]``, after its gain beyond the minimum."""
        other_edges = np.delete(edges, index, axis=0)

        def compute_gain(source: int, target: int) -> float:
            """Return the gain in log-likelihood from adding an edge to ``other_edges``."""
            parents = frozenset(other_edges[other_edges[:, 1] == target, 0].tolist())
            if len(parents) >= _MAX_PARENT_COUNT:
                return 0
            log_likelihood = compute_log_likelihood(target, parents | {source})
            return log_likelihood - compute_log_likelihood(target, parents)

        labels = label_components(process_count, other_edges)
        joining_mask = np.isin(labels[candidates], labels[edges[index]]).all(axis=1)
        joining_mask &= labels[candidates[:, 0]] != labels[candidates[:, 1]]
        min_gain = compute_gain(*edges[index].tolist()) + _MIN_LOG_LIKELIHOOD_GAIN
        exchanges = [
            (compute_gain(u, v) - min_gain, (u, v)) for u, v in candidates[joining_mask].tolist()
        ]
        return max([(0, tuple(edges[index])), *exchanges])

    ranks = np.argsort(np.argsort(-weights, axis=1, kind="stable"), axis=1)
    is_near = np.minimum(ranks, ranks.T) < _CANDIDATE_NEIGHBOR_COUNT
    candidates = np.argwhere(is_near & np.isfinite(weights))
    edges = edges.copy()
    for _ in range(_MAX_PASS_COUNT):
        gains = np.array([find_best_exchange(index)[0] for index in range(len(edges))])
        if not gains.any():
            break
        for index in np.argsort(-gains)[: np.count_nonzero(gains)].tolist():
            _, edges[index] = find_best_exchange(index)  # An earlier exchange may have changed it.
    return edges
