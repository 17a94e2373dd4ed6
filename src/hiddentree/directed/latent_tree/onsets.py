"""The likelihood of each root, from the step at which each pair becomes dependent in a trial.

Two processes with independent initial values are independent until the first value of their lowest
common ancestor has reached both. So a root, and the times at which its signal arrives at each node,
predict the *onset* of every pair's dependence.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hiddentree.directed.latent_tree.forest import Edge, LatentForest
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.initial_steps import (
    compute_initial_innovations,
    has_independent_initial_values,
)
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

type RootCandidate = int | Edge  # A node, or a hidden root that subdivides an edge.

MIN_ONSET_TRIAL_COUNT = 50  # Empirical: it trades the applicability of onsets against accuracy.
_MAX_PAIRS_PER_PROCESS = 20  # Empirical: weaker pairs add little power, and cost time.
# A uniform prior on a pair's correlation in early steps, relative to its steady state. Empirical:
# smaller fractions tolerate a slower transient, and lose power.
_TRANSIENT_CORRELATION_FRACTIONS = np.array([[0.25], [0.5], [0.75], [1]])


class InitialSteps(NamedTuple):
    """The first steps of trials from independent initial values, which can locate a root."""

    innovations: FloatArray  # Of shape (processes, steps, trials).
    min_log_ratio: float  # The log-likelihood ratio of a root above which its onsets are accepted.


def extract_independent_initial_steps(
    dependence: PairwiseLaggedDependence, alpha: float
) -> InitialSteps | None:
    """Return the trials' first steps, or None if the trials are too few or start dependent.

    A few stationary trials may also test as independent at the level ``alpha``. So a likelihood
    ratio must exceed 1 / ``alpha``: either that of a root, or that of no correlation at the first
    step against the correlations of all steps.
    """
    series = dependence.time_series
    if series.trial_count < MIN_ONSET_TRIAL_COUNT or series.has_unit_levels:
        return None
    innovations = compute_initial_innovations(series, dependence.max_lag)
    if not has_independent_initial_values(innovations, alpha):
        return None
    correlations = np.triu(np.corrcoef(replace_nan_with_zero(series.values)), 1)
    first_correlations = innovations[:, 0] @ innovations[:, 0].T
    log_ratio = series.trial_count * (correlations * (correlations / 2 - first_correlations)).sum()
    return InitialSteps(innovations, 0 if log_ratio > -np.log(alpha) else -np.log(alpha))


def select_roots_by_onsets(
    forest: LatentForest,
    nodes: list[int],
    edges: list[Edge],
    initial_steps: InitialSteps | None,
    alpha: float,
) -> list[RootCandidate]:
    """Return the roots, among ``nodes`` and ``edges``, that the onsets allow, the likeliest first.

    ``edges`` are those at ``nodes``, breadth first. A root's pairwise composite likelihood is
    maximised over the arrival times of the hidden nodes, by dynamic programming. A likelihood ratio
    exceeds 1 / ``alpha`` with a probability of at most ``alpha`` (Markov), so a root is excluded if
    another is that much likelier. The list is empty if ``initial_steps`` show no onset.
    """
    processes = np.unique([node for edge in edges for node in edge if not forest.is_hidden(node)])
    if initial_steps is None or len(processes) < 2:
        return []
    pairs, onset_log_ratios = _compute_onset_log_ratios(
        forest, processes, initial_steps.innovations
    )
    times, max_onset = forest.arrival_times, onset_log_ratios.shape[1] - 1
    time_grid = np.arange(times[processes].min() - max_onset, times[processes].max() + 1)
    onsets = np.clip(times[pairs[:, :1]] - time_grid, 0, max_onset)
    log_ratios = np.take_along_axis(onset_log_ratios, onsets, axis=1)  # By the ancestor's time.

    def sum_subtree(node: int, parent: int | None) -> FloatArray:
        """Return the log-likelihood ratio of the pairs below ``node``, by its arrival time."""
        branches = forest.branches[node]
        ancestor_mask = np.ones(len(pairs), dtype=bool)  # The pairs whose ancestor is ``node``.
        for neighbor, branch in branches.items():
            ancestor_mask &= branch.member_mask[pairs].sum(axis=1) < (
                1 if neighbor == parent else 2
            )
        totals = ancestor_mask @ log_ratios
        if node in nodes:
            totals += sum(maximize_subtree(v, node) for v in branches if v != parent)
        return (
            totals
            if forest.is_hidden(node)
            else np.where(time_grid == times[node], totals, -np.inf)
        )

    @cache
    def maximize_subtree(node: int, parent: int) -> FloatArray:
        """Return the maximum of `sum_subtree` over the times after each time of ``parent``."""
        suffix_maxima = np.maximum.accumulate(sum_subtree(node, parent)[::-1])[::-1]
        return np.append(suffix_maxima[1:], -np.inf)

    for u, v in reversed(edges):  # This order of evaluation bounds the depth of recursion.
        maximize_subtree(v, u)
    scores: dict[RootCandidate, float] = {}
    for u, v in edges:
        crossing_mask = forest.branches[u][v].member_mask[pairs].sum(axis=1) == 1
        totals = crossing_mask @ log_ratios + maximize_subtree(u, v) + maximize_subtree(v, u)
        scores[u, v] = totals.max()
    scores = {node: sum_subtree(node, None).max() for node in nodes} | scores
    roots = sorted(scores, key=lambda root: -scores[root])
    if scores[roots[0]] <= initial_steps.min_log_ratio:
        return []
    return [root for root in roots if scores[root] > scores[roots[0]] + np.log(alpha)]


def _compute_onset_log_ratios(
    forest: LatentForest, processes: IndexArray, initial_innovations: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Return the most correlated pairs of ``processes``, and the likelihoods of their onsets.

    A pair is a row of (earlier, later), and is correlated at the difference of their arrival times.
    Its entry k is the log-likelihood ratio that the first k steps of the earlier process are
    independent of the later. A sample correlation is taken as normal with variance 1 / trials.
    """
    _, step_count, trial_count = initial_innovations.shape
    times, cross_correlation = forest.arrival_times, forest.cross_correlation
    processes = processes[np.argsort(times[processes], kind="stable")]
    pairs = processes[np.column_stack(np.triu_indices(len(processes), 1))]
    lags = np.diff(times[pairs])[:, 0]
    pairs, lags = pairs[lags < step_count], lags[lags < step_count]
    entries = lags, pairs[:, 1], pairs[:, 0]
    correlations = (
        cross_correlation.product_sums[entries] / cross_correlation.sample_counts[entries]
    )
    ranking = np.argsort(-abs(correlations), kind="stable")[
        : _MAX_PAIRS_PER_PROCESS * len(processes)
    ]
    step_log_ratios = np.zeros((len(ranking), step_count + 1))
    for row, index in zip(step_log_ratios, ranking, strict=True):
        earlier, later = initial_innovations[pairs[index]]
        observed = np.vecdot(earlier[: step_count - lags[index]], later[lags[index] :])
        expected = correlations[index] * _TRANSIENT_CORRELATION_FRACTIONS
        mixture = np.logaddexp.reduce(trial_count * expected * (observed - expected / 2))
        row[1 : len(observed) + 1] = np.log(len(expected)) - mixture
    return pairs[ranking], step_log_ratios.cumsum(axis=1)
