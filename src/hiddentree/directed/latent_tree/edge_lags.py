"""The lag, sign and p-value of each edge of a tree, from the innovations' cross-correlations."""

from collections import defaultdict
from graphlib import TopologicalSorter

import numpy as np

from hiddentree.directed.edge_table import DirectedEdge
from hiddentree.directed.latent_tree.direction_tests import DirectionTests
from hiddentree.directed.latent_tree.forest import Edge, LatentForest
from hiddentree.directed.latent_tree.spanning_forest import compute_mutual_information_rate


def estimate_edge_attributes(
    forest: LatentForest, is_oriented_by_edge: dict[Edge, bool], tests: DirectionTests
) -> list[DirectedEdge]:
    """Return the directed edges of ``forest``, with their lags, signs, strengths and p-values.

    An oriented edge has a lag of at least 1. The data identify only the differences between the
    lags of a hidden process's children, so it gets the latest time that this allows: its edges have
    the lag 0 if none is oriented and its children move in the same step. It takes the sign of its
    earliest child. The p-values are those of the innovations' normal scores, which allow for heavy
    tails and residual autocorrelation.
    """
    cross_correlation, score_correlation = (
        forest.cross_correlation,
        tests.dependence.score_correlation,
    )
    times, proxies = _locate_hidden_nodes(forest, is_oriented_by_edge)
    sources, targets = np.transpose([(proxies[u], proxies[v]) for u, v in is_oriented_by_edge])
    geweke = score_correlation.compute_geweke_decomposition(sources, targets, tests.max_lag)
    pair_p_values = np.minimum(score_correlation.dependence_p_values, 1)
    edges = []
    for index, ((u, v), is_oriented) in enumerate(is_oriented_by_edge.items()):
        source, target = sources[index], targets[index]
        lag = cross_correlation.peak_lags[target, source]
        product_sums = cross_correlation.product_sums[:, target, source]
        branch = forest.branches[v][u]
        if forest.is_hidden(max(u, v)):
            peak_sum = (
                product_sums[lag]
                if lag >= 0
                else cross_correlation.product_sums[-lag, source, target]
            )
            lag = max(times[v] - times[u], is_oriented)
            p_value = pair_p_values[target, branch.member_mask].min()
        else:
            p_value = geweke.lagged_p_values[index]
            if is_oriented or lag < 0 or p_value < tests.alpha / len(sources):
                lag = abs(product_sums[1 : tests.max_lag + 1]).argmax() + 1
            elif lag == 0:
                p_value = geweke.instantaneous_p_values[index]
            peak_sum = product_sums[lag]
        strength = float(compute_mutual_information_rate(branch.coherence))
        edges.append(DirectedEdge(u, v, int(lag), 1 if peak_sum > 0 else -1, strength, p_value))
    return edges


def _locate_hidden_nodes(
    forest: LatentForest, is_oriented_by_edge: dict[Edge, bool]
) -> tuple[dict[int, int], dict[int, int]]:
    """Return each node's arrival time, and the observed process that represents it.

    A hidden node is represented as its earliest child is, and leads it by one step if their edge is
    oriented.
    """
    times = dict(enumerate(forest.arrival_times.tolist()))
    proxies = {process: process for process in times}
    children = defaultdict[int, list[int]](list)
    for u, v in sorted(is_oriented_by_edge):
        children[u].append(v)
    for u in filter(forest.is_hidden, TopologicalSorter(children).static_order()):
        times[u], child = min((times[v] - is_oriented_by_edge[u, v], v) for v in children[u])
        proxies[u] = proxies[child]
    return times, proxies
