"""The search for a latent tree, from the correlations of a table's columns.

It maximises the Gaussian log-likelihood of the correlations plus a log prior of the tree. Each
iteration proposes hidden nodes, regrafts subtrees, and contracts each edge that fails its tetrad
test. The result is accepted only if the log-posterior has increased.
"""

from dataclasses import replace
from itertools import count

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from hiddentree.graph import FloatArray, IndexArray, NumericArray, reduce_paths
from hiddentree.learners.chow_liu import (
    MAX_FISHER_CORRELATION,
    MIN_PAIR_ROW_COUNT,
    MIN_STANDARD_ERROR_PENALTY,
)
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.latent.effective_sample_size import QuartetSampleSize
from hiddentree.learners.latent.fit import CandidateTree, LatentTreeFit
from hiddentree.learners.latent.local_moves import (
    contract_edges,
    propose_node_splits,
    remove_redundant_hidden_nodes,
    replace_internal_nodes_with_hidden,
)
from hiddentree.learners.latent.quartets import MIN_HIDDEN_DEGREE
from hiddentree.learners.latent.tetrad_tests import find_nonsignificant_edges
from hiddentree.models.gaussian import compute_implied_correlations
from hiddentree.progress import track_progress

# The familywise probability that a hidden node joins independent sets of columns.
COMPONENT_LINK_ALPHA = 0.01
# A column with a higher correlation is attached to its duplicate, outside the search. Empirical: a
# lower value hides the structure among close columns, and a higher one ill-conditions the fit.
_DUPLICATE_CORRELATION_THRESHOLD = 0.998
_MAX_EFFECTIVE_ROW_COUNT = 1e7  # With more, rounding errors of the likelihood would be significant.
_EIGENVALUE_TOLERANCE = 1e-6  # A matrix with no eigenvalue below minus this needs no repair.

# The rest are empirical, and trade time against the log-posterior that the search reaches.
_ABSOLUTE_TOLERANCE = 1  # Nats. An iteration that gains less is the last.
_RELATIVE_TOLERANCE = 0.003  # The same, as a fraction of the gain over the Chow-Liu tree.
_INITIAL_EVALUATION_COUNT = 12
_CONTRACTION_EVALUATION_COUNT = 4
_FINAL_EVALUATION_COUNT = 30
_MAX_SWEEP_COUNT = 4


def learn_latent_tree(
    correlation: FloatArray,
    row_counts: NumericArray,
    prevalence: FloatArray | None = None,
    inflation: FloatArray | float = 1,
    constraints: SearchConstraints | None = None,
) -> tuple[IndexArray, FloatArray]:
    """Learn a tree over the columns and the hidden nodes that tetrad tests support.

    Correlations multiply along the paths of a Gaussian or binary tree, and a noisy column is a
    leaf of its hidden noise-free value. So this also learns trees under unknown noise.

    Parameters
    ----------
    correlation : ndarray of shape (p, p)
        Pearson correlations, not necessarily positive definite; zeros for a constant column.
    row_counts : ndarray of shape (p, p)
        The number of rows in which both columns are observed.
    prevalence : ndarray of shape (p,), optional
        The proportion of the higher value in each column. Pass it for binary columns: correlations
        of rare values have a high variance, which would otherwise cause spurious hidden nodes.
    inflation : float or ndarray of shape (p, p), default 1
        The factor by which clusters or autocorrelation multiply the variance of each pair.
    constraints : SearchConstraints, optional
        The pairs of columns that must or must not be adjacent. Its ``attenuation`` is each column's
        known reliability: the column's node is then its noise-free value.

    Returns
    -------
    edges : ndarray of shape (k, 2)
        A spanning tree, with hidden nodes numbered from p. Independent components are joined by
        their most correlated pair of columns. It has a forbidden edge only if no other was found.
    edge_correlations : ndarray of shape (k,)
        The signed correlation of each edge. The sign of a hidden node makes most of its strong
        correlations with columns positive.

    Examples
    --------
    >>> loadings = np.array([0.9, 0.8, 0.7])
    >>> correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    >>> edges, edge_correlations = learn_latent_tree(correlation, np.full((3, 3), 100_000))
    >>> sorted(zip(edges.tolist(), edge_correlations.round(2).tolist()))
    [([0, 3], 0.9), ([1, 3], 0.8), ([2, 3], 0.7)]
    """
    column_count = len(correlation)
    row_counts = np.minimum(row_counts, _MAX_EFFECTIVE_ROW_COUNT)
    correlation = np.clip(correlation, -1, 1).astype(np.float64)
    np.fill_diagonal(correlation, 1)
    fisher_z = np.arctanh(np.minimum(np.abs(correlation), MAX_FISHER_CORRELATION))
    inflation = np.broadcast_to(inflation, correlation.shape)
    standard_errors = np.sqrt(inflation / np.maximum(row_counts - 3.0, 1e-9))
    dependent_mask = fisher_z > -ndtri(COMPONENT_LINK_ALPHA / column_count**2) * standard_errors
    constraints = constraints or SearchConstraints(np.ones(column_count))
    dependent_mask[*constraints.required_edges.T] = True
    clean_correlation = _disattenuate_matrix(correlation, constraints)
    weights = np.arctanh(np.minimum(abs(clean_correlation), MAX_FISHER_CORRELATION))
    weights -= MIN_STANDARD_ERROR_PENALTY * standard_errors / _compute_attenuation(constraints)
    # Ranking the columns by the data makes the result invariant to their order in the table.
    ranks = np.argsort(np.argsort(-fisher_z.sum(axis=1).round(9), kind="stable"))
    duplicate_pair_mask = dependent_mask & (abs(correlation) > _DUPLICATE_CORRELATION_THRESHOLD)
    distinct_mask = ~(duplicate_pair_mask & (ranks[:, None] < ranks)).any(axis=0)
    distinct_mask[constraints.required_edges] = True
    _, component_labels = connected_components(
        dependent_mask & distinct_mask & distinct_mask[:, None], directed=False
    )
    is_component_searched = np.bincount(component_labels) >= MIN_HIDDEN_DEGREE

    statistics = QuartetSampleSize(correlation, row_counts, prevalence, inflation)
    subtrees = []
    node_count = column_count
    for label in np.flatnonzero(is_component_searched):
        columns = np.flatnonzero(component_labels == label)
        columns = columns[np.argsort(ranks[columns])]
        column_constraints = constraints.select_columns(columns, column_count)
        chow_liu_edges = column_constraints.find_spanning_tree(weights[np.ix_(columns, columns)])
        subtree = _search_component(
            statistics.select_columns(columns), column_constraints, chow_liu_edges
        )
        hidden_count = len(subtree.edges) + 1 - len(columns)
        nodes = np.append(columns, np.arange(node_count, node_count + hidden_count))
        node_count += hidden_count
        subtrees.append(CandidateTree(nodes[subtree.edges], subtree.edge_correlations))

    same_component_mask = component_labels[:, None] == component_labels
    searched_pair_mask = same_component_mask & is_component_searched[component_labels]
    forbidden_edges = constraints.forbidden_edges
    joining_edges = replace(
        constraints, forbidden_edges=forbidden_edges[~searched_pair_mask[*forbidden_edges.T]]
    ).find_spanning_tree(np.where(searched_pair_mask, np.inf, weights))
    joining_edges = joining_edges[~searched_pair_mask[*joining_edges.T]]
    subtrees.append(CandidateTree(joining_edges, np.zeros(len(joining_edges))))
    edges = np.concatenate([subtree.edges for subtree in subtrees])
    edge_correlations = np.concatenate([subtree.edge_correlations for subtree in subtrees])
    observed_edge_mask = edges.max(axis=1) < column_count
    edge_correlations[observed_edge_mask] = clean_correlation[*edges[observed_edge_mask].T]
    return np.sort(edges), edge_correlations


def _compute_attenuation(constraints: SearchConstraints) -> FloatArray | float:
    """Return the factor by which the noise in ``constraints`` multiplies each correlation."""
    reliability = constraints.attenuation
    assert reliability is not None
    return 1.0 if (reliability == 1).all() else np.sqrt(np.outer(reliability, reliability))


def _disattenuate_matrix(correlation: FloatArray, constraints: SearchConstraints) -> FloatArray:
    """Return ``correlation`` corrected for the noise in ``constraints``, within ±1."""
    return (correlation / _compute_attenuation(constraints)).clip(-1, 1)


def _search_component(
    statistics: QuartetSampleSize, constraints: SearchConstraints, chow_liu_edges: IndexArray
) -> CandidateTree:
    """Return the latent tree of one connected set of dependent columns.

    The search starts from ``chow_liu_edges``, with each internal node replaced by a hidden node. It
    splits nodes until no split is proposed, or the gain in log-posterior is within
    `_ABSOLUTE_TOLERANCE` or `_RELATIVE_TOLERANCE`.
    """
    correlation = _repair_correlation_matrix(statistics, chow_liu_edges)
    row_count = float(np.median(statistics.pair_row_counts / statistics.inflation))
    clean_correlation = _disattenuate_matrix(correlation, constraints)
    chow_liu_tree = CandidateTree(chow_liu_edges, clean_correlation[*chow_liu_edges.T])
    baseline_log_posterior = LatentTreeFit(
        correlation, row_count, constraints, chow_liu_tree, max_evaluation_count=0
    ).log_posterior
    initial_tree = replace_internal_nodes_with_hidden(
        chow_liu_edges, clean_correlation, constraints.required_edges
    )
    best_fit = _regraft_and_contract(
        LatentTreeFit(correlation, row_count, constraints, initial_tree, _INITIAL_EVALUATION_COUNT),
        statistics,
    )
    for _ in track_progress(count(), "Searching for hidden nodes"):
        candidate = propose_node_splits(best_fit)
        if len(candidate.edges) == len(best_fit.edges):
            break
        candidate_fit = _regraft_and_contract(best_fit.fit_candidate(candidate), statistics)
        gain = candidate_fit.log_posterior - best_fit.log_posterior
        if gain > 0:
            best_fit = candidate_fit
        total_gain = best_fit.log_posterior - baseline_log_posterior
        if not gain > max(_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE * total_gain):
            break
    best_fit = best_fit.fit_candidate(best_fit.tree, _FINAL_EVALUATION_COUNT)
    return _normalize_hidden_signs(best_fit)


def _normalize_hidden_signs(fit: LatentTreeFit) -> CandidateTree:
    """Return the tree of ``fit`` with a canonical sign for each hidden node.

    The sign is not identifiable, so a hidden node is negated if its cubed correlations with the
    columns have a negative sum.
    """
    implied_correlations = reduce_paths(
        fit.node_count, fit.edges, fit.edge_correlations, np.multiply
    )
    hidden_mask = np.arange(fit.node_count) >= fit.observed_count
    negative_mask = (implied_correlations[:, : fit.observed_count] ** 3).sum(axis=1) < 0
    signs = np.where(hidden_mask & negative_mask, -1, 1)
    return CandidateTree(fit.edges, fit.edge_correlations * signs[fit.edges].prod(axis=1))


def _regraft_and_contract(fit: LatentTreeFit, statistics: QuartetSampleSize) -> LatentTreeFit:
    """Return ``fit`` after alternately regrafting subtrees and contracting edges.

    An edge is contracted if its tetrad test, with the sample sizes from ``statistics``, is not
    significant. The loop ends after an iteration that contracts no edge.
    """
    while True:
        fit = regrafted_fit = _regraft_subtrees(fit)
        while edge_indices := find_nonsignificant_edges(fit, statistics):
            candidate = contract_edges(fit.tree, edge_indices, fit.observed_count)
            fit = fit.fit_candidate(candidate, _CONTRACTION_EVALUATION_COUNT)
        if fit is regrafted_fit:
            return fit


def _regraft_subtrees(fit: LatentTreeFit) -> LatentTreeFit:
    """Return ``fit`` after up to `_MAX_SWEEP_COUNT` sweeps of regraft moves.

    A sweep is accepted only if it increases the log-posterior, and adds no forbidden edge.
    Simultaneous moves can conflict, so a rejected sweep of several moves is retried with half as
    many.
    """
    max_move_count = fit.node_count
    for _ in range(_MAX_SWEEP_COUNT):
        candidate, move_count = fit.propose_regrafts(max_move_count)
        if not move_count:
            break
        candidate = remove_redundant_hidden_nodes(candidate, fit.observed_count)
        candidate_fit = fit.fit_candidate(candidate)
        count_forbidden_edges = fit.constraints.count_forbidden_edges
        is_allowed = count_forbidden_edges(candidate.edges) <= count_forbidden_edges(fit.edges)
        if is_allowed and candidate_fit.log_posterior > fit.log_posterior:
            fit = candidate_fit
        elif move_count > 1:
            max_move_count = move_count // 2
        else:
            break
    return fit


def _repair_correlation_matrix(statistics: QuartetSampleSize, edges: IndexArray) -> FloatArray:
    """Return a positive semidefinite correlation matrix, without which the likelihood is unbounded.

    Pairs of ``statistics`` with fewer than `MIN_PAIR_ROW_COUNT` rows are imputed from the tree
    ``edges``. Negative eigenvalues, which pairwise deletion can cause, are set to zero if one is
    below -`_EIGENVALUE_TOLERANCE`, and the unit diagonal is then restored.
    """
    correlation = statistics.correlation
    column_count = len(correlation)
    unobserved_mask = statistics.pair_row_counts < MIN_PAIR_ROW_COUNT
    if unobserved_mask.any():
        implied_correlations = compute_implied_correlations(
            edges, correlation[*edges.T], np.ones(column_count)
        )
        correlation = np.where(unobserved_mask, implied_correlations, correlation)
    try:
        np.linalg.cholesky(correlation + _EIGENVALUE_TOLERANCE * np.eye(column_count))
    except np.linalg.LinAlgError:
        eigenvalues, matrix_root = np.linalg.eigh(correlation)
        matrix_root *= np.sqrt(np.maximum(eigenvalues, 0))
        matrix_root /= np.linalg.norm(matrix_root, axis=1, keepdims=True)
        return np.asarray(matrix_root @ matrix_root.T)
    return correlation
