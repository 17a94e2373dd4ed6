"""The refined method: a local search of the noisy model's likelihood, from the Chow-Liu tree.

Noisy columns do not follow a tree, so a pair's correlation is not all the evidence on its edge.
The search keeps the relative noise of the columns but estimates its overall magnitude: with a
noise rate fixed 0.05 from the truth, it would be far less accurate than the Chow-Liu tree.
"""

import math

import numpy as np

from hiddentree._native.kernels import compile_kernel_above, compile_subroutine, skip_interpretation
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.chow_liu import find_max_correlation_tree, learn_chow_liu_tree
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.noisy_likelihood.likelihood import (
    LikelihoodData,
    PosteriorMoments,
    RootedTree,
    compute_initial_parameters,
    root_spanning_tree,
)
from hiddentree.learners.noisy_likelihood.optimizer import maximize_likelihood
from hiddentree.learners.noisy_likelihood.subtree_regraft import (
    apply_regraft_moves,
    compute_tree_log_prior,
)
from hiddentree.models.gaussian import compute_implied_correlations
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.measures import compute_reliability

# Budgets of likelihood evaluations. Empirical: they trade time against accuracy, and the first
# three bind only where the rows are far too few for the tree.
_INITIAL_SEARCH_EVALUATION_COUNT = 90
_REDUCED_NOISE_EVALUATION_COUNT = 30
_RESTART_EVALUATION_COUNT = 50
_MAX_EVALUATIONS_PER_TREE = 12
_SWEEP_COST_IN_EVALUATIONS = 2
# Scales the log-attenuation for the restart. Empirical: a smaller factor perturbs the tree more.
_NOISE_REDUCTION_FACTOR = 0.8
_MIN_RESTART_LOG_ATTENUATION = 1e-6  # Keeps its logarithm finite.

# Without a given noise, the search starts where this quantile of the edges would have this
# noise-free correlation. All five are empirical. They trade a start near the maximum against one
# where the likelihood is flat: an edge correlation of 1, or a column that is all noise.
_STRONG_EDGE_QUANTILE = 0.9
_STRONG_EDGE_CORRELATION = 0.85
_MIN_INITIAL_ATTENUATION = 0.01
_MAX_INITIAL_ATTENUATION = 0.95
_MAX_INITIAL_NOISE_VARIANCE_FRACTION = 0.8  # Of the most imbalanced column.

# With missing values, this quantile of the pairs' row counts is the sample size. Empirical: a
# higher one uses more of the rows of complete pairs, but imputes more for the others.
_ROW_COUNT_QUANTILE = 0.75


def learn_refined_tree(pairs: PairwiseStatistics, constraints: SearchConstraints) -> IndexArray:
    """Return the tree from a local search of the noisy model's log-posterior, by regraft moves.

    The search obeys ``constraints``, and has a fixed budget of likelihood evaluations. With fewer
    than 3 columns, or no noise, return the Chow-Liu tree. For a stack of trials in ``pairs``, the
    result has shape (trials, p - 1, 2).
    """
    attenuation = constraints.attenuation
    if pairs.column_count < 3 or (attenuation is not None and (attenuation == 1).all()):
        return learn_chow_liu_tree(pairs, constraints)
    correlation = pairs.correlation
    column_variances = 1 - pairs.column_means**2
    loadings = None
    if attenuation is not None:
        loadings = np.sqrt(compute_reliability(attenuation, column_variances))
    edges = find_max_correlation_tree(correlation, pairs, constraints, loadings)
    unconstrained_mask = constraints.build_unconstrained_mask(pairs.column_count)
    if edges.ndim > 2:  # A simulation runs hundreds of searches.
        skip_interpretation(_run_local_search)
    for trial in np.ndindex(edges.shape[:-2]):
        data, log_attenuation = build_likelihood_data(
            correlation[trial],
            pairs.row_counts[trial],
            column_variances[trial],
            None if attenuation is None else attenuation[trial],
            edges[trial],
        )
        edges[trial] = _search_with_restart(data, unconstrained_mask, edges[trial], log_attenuation)
    return edges


def build_likelihood_data(
    correlation: FloatArray,
    row_counts: FloatArray,
    column_variances: FloatArray,
    attenuation: FloatArray | None,
    edges: IndexArray,
) -> tuple[LikelihoodData, float]:
    """Return the likelihood's data for one table, and the initial log-attenuation.

    ``row_counts`` has shape (p, p) if values are missing, and otherwise (1, 1). A pair with fewer
    rows than their `_ROW_COUNT_QUANTILE` quantile is shrunk toward the correlation that the initial
    tree ``edges`` implies. ``attenuation`` holds each column's attenuation by noise; if None, an
    equal initial value is estimated.
    """
    edge_correlations = correlation[edges[:, 0], edges[:, 1]]
    correlation = np.array(correlation, np.float64)
    if attenuation is None:
        attenuation = _estimate_initial_attenuation(edge_correlations, column_variances)
    log_attenuation = -math.log(attenuation.min())
    row_count = max(float(row_counts.flat[0]), 1)
    if row_counts.size > 1:
        row_count = max(float(np.quantile(row_counts, _ROW_COUNT_QUANTILE)), 1)
        reliability = compute_reliability(attenuation, column_variances)
        disattenuated_correlations = np.clip(
            edge_correlations / np.sqrt(reliability[edges].prod(axis=1)), -1, 1
        )
        implied_correlations = compute_implied_correlations(
            edges, disattenuated_correlations, reliability
        )
        missing_fractions = np.maximum(1 - row_counts / row_count, 0)
        correlation += missing_fractions * (implied_correlations - correlation)
    np.fill_diagonal(correlation, 1)
    data = LikelihoodData(
        observed_correlation=correlation,
        row_count=row_count,
        column_variances=column_variances,
        relative_log_attenuation=-np.log(attenuation) / log_attenuation,
    )
    return data, log_attenuation


def _estimate_initial_attenuation(
    edge_correlations: FloatArray, column_variances: FloatArray
) -> FloatArray:
    """Return an equal attenuation for all columns, from which to start the optimisation.

    It maps the `_STRONG_EDGE_QUANTILE` quantile of the absolute observed ``edge_correlations`` to a
    noise-free `_STRONG_EDGE_CORRELATION`, within limits. It is then raised until noise is at most
    `_MAX_INITIAL_NOISE_VARIANCE_FRACTION` of the smallest positive ``column_variances``.
    """
    strong_correlation = np.quantile(abs(edge_correlations), _STRONG_EDGE_QUANTILE)
    attenuation = np.clip(
        strong_correlation / _STRONG_EDGE_CORRELATION,
        _MIN_INITIAL_ATTENUATION,
        _MAX_INITIAL_ATTENUATION,
    )
    min_variance = column_variances[column_variances > 0].min(initial=1)
    return np.maximum(
        np.full(len(column_variances), attenuation),
        1 - _MAX_INITIAL_NOISE_VARIANCE_FRACTION * min_variance,
    )


def _search_with_restart(
    data: LikelihoodData, unconstrained_mask: BoolArray, edges: IndexArray, log_attenuation: float
) -> IndexArray:
    """Return the edges of highest log-posterior from two local searches.

    The first search starts from ``edges``, which it modifies, and ``log_attenuation``. The second
    restarts from that result at a fixed, lower noise, which can escape a spurious hub: a local
    maximum at which the noise is overestimated. If that changes the edges, it continues with the
    noise estimated again. ``unconstrained_mask`` is as in `apply_regraft_moves`.
    """
    log_posterior, log_attenuation = _run_local_search(
        data, unconstrained_mask, edges, log_attenuation, True, _INITIAL_SEARCH_EVALUATION_COUNT
    )
    log_attenuation = max(log_attenuation, _MIN_RESTART_LOG_ATTENUATION)

    restart_edges = edges.copy()
    _run_local_search(
        data,
        unconstrained_mask,
        restart_edges,
        _NOISE_REDUCTION_FACTOR * log_attenuation,
        False,
        _REDUCED_NOISE_EVALUATION_COUNT,
    )
    if (restart_edges == edges).all():
        return edges

    restart_log_posterior, _ = _run_local_search(
        data, unconstrained_mask, restart_edges, log_attenuation, True, _RESTART_EVALUATION_COUNT
    )
    return restart_edges if restart_log_posterior > log_posterior else edges


@compile_kernel_above(edges=48)
def _run_local_search(
    data: LikelihoodData,
    unconstrained_mask: BoolArray,
    edges: IndexArray,
    log_attenuation: float,
    estimate_noise: bool,
    evaluation_budget: int,
) -> tuple[float, float]:
    """Improve ``edges`` in place, and return their log-posterior and log-attenuation.

    The search starts from ``log_attenuation``. It alternates `maximize_likelihood` and
    `apply_regraft_moves`, which define the other arguments, for about ``evaluation_budget``
    likelihood evaluations at most.
    """
    parameters = compute_initial_parameters(data, edges, log_attenuation)
    node_count = len(parameters)
    tree = RootedTree(
        np.empty(node_count, np.int64),
        np.empty(node_count, np.int64),
        np.empty(node_count, np.int64),
    )
    shape = (node_count, node_count)
    moments = PosteriorMoments(np.zeros(shape), np.zeros(shape), np.zeros(shape))
    trial_edges = np.empty(edges.shape, np.int64)
    trial_parameters = np.empty(node_count)
    _copy_edges_and_parameters(edges, parameters, trial_edges, trial_parameters)
    best_log_posterior = -np.inf
    max_move_count = node_count
    move_count = 0
    while evaluation_budget > 0:
        root_spanning_tree(trial_edges, tree)
        max_evaluation_count = min(evaluation_budget, _MAX_EVALUATIONS_PER_TREE)
        log_likelihood, evaluation_count = maximize_likelihood(
            data, tree, trial_parameters, estimate_noise, max_evaluation_count, moments
        )
        log_posterior = log_likelihood + compute_tree_log_prior(trial_edges)
        evaluation_budget -= evaluation_count + _SWEEP_COST_IN_EVALUATIONS
        if log_posterior > best_log_posterior or not move_count:
            best_log_posterior = log_posterior
            _copy_edges_and_parameters(trial_edges, trial_parameters, edges, parameters)
            move_count = apply_regraft_moves(
                data,
                unconstrained_mask,
                tree,
                trial_parameters,
                moments,
                max_move_count,
                trial_edges,
            )
            if not move_count:
                break
        elif move_count > 1:  # Simultaneous moves conflicted: revert them, and allow fewer.
            max_move_count = move_count // 2
            move_count = 0
            _copy_edges_and_parameters(edges, parameters, trial_edges, trial_parameters)
        else:
            break
    return best_log_posterior, math.exp(parameters[-1])


@compile_subroutine
def _copy_edges_and_parameters(
    edges: IndexArray,
    parameters: FloatArray,
    target_edges: IndexArray,
    target_parameters: FloatArray,
) -> None:
    """Overwrite ``target_edges`` and ``target_parameters`` with ``edges`` and ``parameters``."""
    for i in range(len(edges)):
        target_edges[i, 0], target_edges[i, 1] = edges[i, 0], edges[i, 1]
        target_parameters[i] = parameters[i]
    target_parameters[-1] = parameters[-1]
