"""The removal of hidden nodes that represent no further process.

Coherence measures linear dependence. So a nonlinear function of a process appears as a hidden
neighbour, which vanishes once the function is fitted. The noise-free value of a process that is
measured with noise also appears as one. Every edge has a lag of at least one step, so a leaf that
follows a hidden node with no delay and no filter is a measurement of that node. And a hidden
collider may appear as two nodes, since the search assumes a single root.
"""

from itertools import product

import numpy as np
from scipy.special import ndtri

from hiddentree.directed.latent_tree.direction_tests import DirectionTests
from hiddentree.directed.latent_tree.forest import PROXY_COUNT, LatentForest
from hiddentree.directed.statistics.coherence import CoherenceEstimate
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.innovations import CrossCorrelation
from hiddentree.directed.statistics.nonlinearity_test import fit_spline_regression
from hiddentree.learners.latent.quartets import compute_squared_magnitude

# Both are empirical, and trade spurious hidden nodes against the loss of real ones.
_MAX_NOISE_VARIANCE_FRACTION = 0.2  # Of a leaf's variance. With more, the leaf is a child.
_NEGLIGIBLE_AUTOCORRELATION = 0.05  # Counts as white noise, even if it is significant.


def merge_split_colliders(forest: LatentForest, dependence: PairwiseLaggedDependence) -> None:
    """Merge two adjacent hidden nodes if near processes on opposite sides test as coparents."""
    processes = set(range(forest.observed_count))

    def list_nearest_processes(node: int, excluded_neighbor: int) -> list[int]:
        """Return up to `PROXY_COUNT` processes on the side of ``node``, with none between."""
        edges = forest.list_edges_from(node, processes | {excluded_neighbor})
        return [v for _, v in edges if v in processes][:PROXY_COUNT]

    hidden_edges = [(u, v) for u, v in forest.list_edges() if forest.is_hidden(u)]
    for u, v in hidden_edges:
        if v in forest.branches.get(u, ()):
            pairs = product(list_nearest_processes(u, v), list_nearest_processes(v, u))
            if any(dependence.are_coparents([i], [j]) for i, j in pairs):
                forest.contract_edge(u, v)
                hidden_edges += [(u, w) for w in forest.branches[u] if forest.is_hidden(w)]


def merge_redundant_nodes(
    forest: LatentForest, spectra: CoherenceEstimate, tests: DirectionTests
) -> tuple[list[int], dict[int, float]]:
    """Merge each hidden node of ``forest`` into an observed neighbour that determines it.

    The neighbour must lead the node's most dependent other branches but one, which may hold its
    parent. Return the processes whose nonlinear output was merged, and the noise variance over the
    signal variance of each whose noise-free value was.
    """
    cross_correlation = forest.cross_correlation
    nonlinear_processes = set()
    noise_ratios = {}
    pending_edges = [
        (u, v) for u, v in forest.list_edges() if forest.is_hidden(v) and not forest.is_hidden(u)
    ]
    pending_edges.sort(key=lambda edge: -abs(forest.branches[edge[0]][edge[1]].coherence).mean())
    for process, node in pending_edges:
        if node not in forest.branches:
            continue
        neighbors = [v for v in forest.branches[node] if v != process]
        proxies = [forest.find_proxies(node, v, process)[0] for v in neighbors]
        proxies.sort(key=lambda proxy: -cross_correlation.peak_z_scores[process, proxy])
        del proxies[PROXY_COUNT:]
        if np.count_nonzero(cross_correlation.peak_lags[proxies, process] <= 0) > 1:
            continue
        if _is_nonlinear_cause(process, proxies, tests):
            nonlinear_processes.add(process)
        elif noise_ratio := _estimate_noise_ratio(forest, process, node, spectra, tests.alpha):
            noise_ratios[process] = noise_ratio
        else:
            continue
        pending_edges += [(process, v) for v in neighbors if forest.is_hidden(v)]
        forest.contract_edge(process, node)
    return sorted(nonlinear_processes), noise_ratios


def _is_nonlinear_cause(source: int, targets: list[int], tests: DirectionTests) -> bool:
    """Return whether a nonlinear effect of ``source`` explains the dependence of ``targets``.

    The effect on one that it leads must be significant, and their residuals must test as
    independent. Both tests have Bonferroni's correction for the processes.
    """
    series = tests.dependence.time_series
    alpha = tests.alpha / len(series.names)
    lags = tests.dependence.cross_correlation.peak_lags[targets, source]
    fits = [
        fit_spline_regression(series, source, target, max(lag, 1), tests.max_lag)
        for target, lag in zip(targets, lags.tolist(), strict=True)
    ]
    if not any(lag > 0 and fit.p_value < alpha for lag, fit in zip(lags, fits, strict=True)):
        return False
    residuals = np.array([fit.residuals for fit in fits])
    correlation = CrossCorrelation.from_series(residuals, series, tests.max_lag)
    p_values = correlation.dependence_p_values[np.triu_indices(len(targets), 1)]
    return bool(p_values.min() > alpha)


def _estimate_noise_ratio(
    forest: LatentForest, process: int, node: int, spectra: CoherenceEstimate, alpha: float
) -> float | None:
    """Return the noise-to-signal ratio of ``process``, or None unless it measures ``node``.

    It must be a leaf whose residual given the hidden ``node`` is small and white: the
    autocorrelation at lag 1 is negligible, or not significant at ``alpha``.
    """
    residual_fractions = {
        neighbor: 1 - compute_squared_magnitude(branch.coherence)
        for neighbor, branch in forest.branches[node].items()
    }
    noise_fractions = residual_fractions.pop(process)
    noise_spectrum = spectra.power_spectra[:, process] * noise_fractions
    noise_fraction = noise_spectrum.sum() / spectra.power_spectra[:, process].sum()
    if len(forest.branches[process]) > 1 or noise_fraction >= _MAX_NOISE_VARIANCE_FRACTION:
        return None
    autocorrelation = np.cos(spectra.frequencies) @ noise_spectrum / noise_spectrum.sum()
    # The residual is estimated from the two most reliable other branches, whose noise inflates the
    # standard error.
    other_fractions = np.sort(np.mean(list(residual_fractions.values()), axis=1))[:2]
    noise_ratios = other_fractions / (1 - other_fractions) / noise_fractions.mean()
    variance = (
        (1 + np.prod(1 + noise_ratios)) / 2 / spectra.effective_sample_sizes[process, process]
    )
    critical_value = max(-ndtri(alpha / 2) * np.sqrt(variance), _NEGLIGIBLE_AUTOCORRELATION)
    return noise_fraction / (1 - noise_fraction) if abs(autocorrelation) < critical_value else None
