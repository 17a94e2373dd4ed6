"""The number of hidden factors: those that explain what a sparse graph cannot.

Eigenvalues alone do not tell factors from edges, since a tree has large ones too. So each count is
fitted together with a graph of the residuals. A factor must then offset its penalty: by a lower
deviance, or by replacing the edges of a clique.
"""

import math
from functools import cache, partial

import numpy as np

from hiddentree.graph import count_cycles
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.factor_likelihood import FactorLikelihood
from hiddentree.learners.sparse_graph.factors import (
    FactorCandidate,
    FactorSearch,
    count_identifiable_factors,
)
from hiddentree.learners.sparse_graph.fourth_moments import estimate_kurtosis_inflation
from hiddentree.learners.sparse_graph.selection import select_graph_edges, select_tree_edges
from hiddentree.progress import track_progress
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.features.moments import FeatureMoments

MAX_AUTOMATIC_FACTOR_COUNT = 20  # A limit on the cost.
_LOOKAHEAD_COUNT = 2  # Empirical: the counts beyond the best one that are tried.
_TRACY_WIDOM_QUANTILE = 2.02  # The upper 1% point, for real matrices (Johnstone 2001).
_LIBERAL_LEVEL = 0.2  # Empirical: a false discovery rate at which a short table misses few edges.
# Times the factors' penalties. Empirical: missed edges gain less, so no denser graph is fitted.
_MAX_INCONCLUSIVE_GAIN_RATIO = 10


def choose_factor_count(moments: FeatureMoments, max_step_count: float = math.inf) -> int:
    """Return the number of factors of ``moments``, from which any covariates have been removed.

    It minimizes the deviance plus a penalty for each edge and each factor, which is at least the
    fall in deviance that the best spurious one exceeds with a probability of 1%.
    In a short table, a factor also gains by substituting for weak edges that were not selected. So
    the factors must exceed their penalties against `_compute_liberal_bic` too.

    That favours a graph over factors with few columns each. So the count is at least that of
    parallel analysis (Horn 1965), if those factors leave no edge and replace as many cycles.

    No higher count is tried once the fits have taken ``max_step_count`` steps in total.
    """
    max_count = min(count_identifiable_factors(moments), MAX_AUTOMATIC_FACTOR_COUNT)
    if not max_count:
        return 0
    constraints = SearchConstraints(None)
    search = FactorSearch(
        moments, lambda residuals: select_graph_edges(residuals, constraints, PRUNING_ALPHA).edges
    )
    threshold = _compute_eigenvalue_threshold(search.likelihood)
    major_count = _count_major_factors(search.moments, threshold)
    kurtosis_inflation = _estimate_mean_kurtosis_inflation(search.moments)
    fit_candidate = cache(partial(search.find_best_candidate, prefers_plain=False))
    total_gains = [0.0]
    for count in track_progress(iter(range(1, max_count + 1)), "Counting factors"):
        is_past_best = count > np.argmax(total_gains) + _LOOKAHEAD_COUNT
        if is_past_best or search.likelihood.step_count > max_step_count:
            break
        previous, current = fit_candidate(count - 1), fit_candidate(count)
        gain = (previous.deviance - current.deviance) / kurtosis_inflation
        gain += _sum_saved_penalties(previous, current)
        gain -= _compute_factor_penalty(search.likelihood, threshold, count, count > major_count)
        total_gains.append(total_gains[-1] + gain)
    best_count = int(np.argmax(total_gains))
    penalty = _compute_factor_penalty(search.likelihood, threshold, 1, is_minor=False)
    if total_gains[best_count] < _MAX_INCONCLUSIVE_GAIN_RATIO * penalty * best_count:
        liberal_bic = _compute_liberal_bic(moments, kurtosis_inflation)
        while best_count and (
            _compute_bic(search, fit_candidate(best_count), kurtosis_inflation)
            + penalty * best_count
            > liberal_bic
        ):
            best_count -= 1
    cycle_count = count_cycles(moments.column_count, fit_candidate(0).edges)
    if best_count < major_count <= min(max_count, cycle_count):
        return best_count if len(fit_candidate(major_count).edges) else major_count
    return best_count


def _compute_bic(search: FactorSearch, candidate: FactorCandidate, inflation: float) -> float:
    """Return the deviance of ``candidate`` over ``inflation``, plus log n per edge parameter."""
    parameter_count = search.moments.count_edge_parameters(candidate.edges)
    log_sample_size = math.log(max(search.moments.independent_row_count, 1))
    return float(candidate.deviance / inflation + parameter_count * log_sample_size)


def _compute_liberal_bic(moments: FeatureMoments, inflation: float) -> float:
    """Return the lower `_compute_bic` of the unpruned tree and the graph at `_LIBERAL_LEVEL`."""
    constraints = SearchConstraints(None)
    searches = (
        FactorSearch(moments, lambda m: select_tree_edges(m, constraints, 1).edges),
        FactorSearch(moments, lambda m: select_graph_edges(m, constraints, _LIBERAL_LEVEL).edges),
    )
    return min(
        _compute_bic(search, search.find_best_candidate(0, prefers_plain=False), inflation)
        for search in searches
    )


def _sum_saved_penalties(previous: FactorCandidate, current: FactorCandidate) -> float:
    """Return the penalties of the edges that one more factor replaces, less one column's.

    A factor that copies a column replaces all edges of that column, and explains nothing more. So
    the column that loses the most is not counted, and a star stays a star.
    """
    savings = previous.column_penalties - current.column_penalties
    return float(savings.sum() / 2 - max(savings.max(), 0))


def _compute_eigenvalue_threshold(likelihood: FactorLikelihood) -> float:
    """Return the upper 1% point of the largest sample eigenvalue of independent features."""
    row_root = math.sqrt(likelihood.moments.independent_row_count)
    feature_root = math.sqrt(len(likelihood.scales))
    scale = (row_root + feature_root) * (1 / row_root + 1 / feature_root) ** (1 / 3)
    return float(((row_root + feature_root) ** 2 + _TRACY_WIDOM_QUANTILE * scale) / row_root**2)


def _count_major_factors(moments: FeatureMoments, threshold: float) -> int:
    """Return how many eigenvalues of the observed features' correlations exceed ``threshold``."""
    covariance = moments.observed_covariance
    scales = np.sqrt(covariance.diagonal())
    return int((np.linalg.eigvalsh(covariance / np.outer(scales, scales)) > threshold).sum())


def _compute_factor_penalty(
    likelihood: FactorLikelihood, threshold: float, count: int, is_minor: bool
) -> float:
    """Return the fall in deviance that factor number ``count`` must exceed.

    A whitened eigenvalue λ gives a fall of n (λ - 1 - log λ), which at ``threshold`` is a little
    over 2 for each loading. Real tables have many minor factors, which enough rows make
    significant. So a factor that ``is_minor`` has a further log n per free loading.
    """
    sample_size = likelihood.moments.independent_row_count
    minor_penalty = (len(likelihood.scales) - count + 1) * math.log(max(sample_size, 1))
    return sample_size * (threshold - 1 - math.log(threshold)) + is_minor * minor_penalty


def _estimate_mean_kurtosis_inflation(moments: FeatureMoments) -> float:
    """Return the factor by which fourth moments inflate a deviance, from consecutive columns."""
    if moments.rows is None:
        return 1.0
    pairs = np.arange(moments.column_count - 1)[:, None] + np.arange(2)
    inflation = estimate_kurtosis_inflation(
        moments.rows,
        moments.feature_starts[:-1],
        moments.feature_counts,
        pairs,
        is_marginal=True,
    )
    return float(inflation.mean())
