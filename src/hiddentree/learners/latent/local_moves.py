"""Moves that insert hidden nodes into a tree, or remove them."""

import numpy as np

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.latent.fit import CandidateTree, LatentTreeFit
from hiddentree.learners.latent.quartets import MIN_HIDDEN_DEGREE, NUMERICAL_FLOOR

# Empirical, and lenient because the tetrad test can undo a split: a lower threshold finds weaker
# hidden nodes, and costs more fits.
_SPLIT_Z_THRESHOLD = 2.0
# The next three only set starting values, and are empirical. An exponent near 0 starts an edge
# near a correlation of 1, from which the optimiser moves slowly.
_INITIAL_LOADING_EXPONENT = 0.25  # Applied to a column's highest edge correlation.
_SPLIT_CORRELATION_EXPONENT = 1.8  # Below 2, so that the moved edges' correlations stay below 1.
_MIN_MIDPOINT_CORRELATION = 0.5  # Above it, two merged hidden nodes start at their midpoint.


def replace_internal_nodes_with_hidden(
    edges: IndexArray, correlation: FloatArray, required_edges: IndexArray
) -> CandidateTree:
    """Replace each internal node of the observed tree ``edges`` by a hidden node.

    The observed node becomes a leaf of its replacement. The implied correlation of each pair in
    ``edges`` equals its entry of ``correlation``. The nodes of ``required_edges`` are not replaced.
    """
    observed_count = len(correlation)
    edge_correlations = correlation[*edges.T]
    internal_nodes = np.flatnonzero(np.bincount(edges.ravel(), minlength=observed_count) > 1)
    internal_nodes = np.setdiff1d(internal_nodes, required_edges)
    max_correlations = np.zeros(observed_count)
    np.maximum.at(max_correlations, edges.ravel(), abs(edge_correlations).repeat(2))
    replacements = np.arange(observed_count)
    replacements[internal_nodes] = observed_count + np.arange(len(internal_nodes))
    loadings = np.ones(observed_count)
    loadings[internal_nodes] = max_correlations[internal_nodes] ** _INITIAL_LOADING_EXPONENT
    leaf_edges = np.column_stack([internal_nodes, replacements[internal_nodes]])
    return CandidateTree(
        np.vstack([replacements[edges], leaf_edges]),
        np.append(edge_correlations / loadings[edges].prod(axis=1), loadings[internal_nodes]),
    )


def propose_node_splits(fit: LatentTreeFit) -> CandidateTree:
    """Return the tree of ``fit`` with a new hidden parent for pairs of correlated branches.

    Two branches of a node are paired if their residuals given that node are correlated: each branch
    has its highest z-score with the other, and that z-score exceeds `_SPLIT_Z_THRESHOLD`. A hidden
    node retains at least `MIN_HIDDEN_DEGREE` neighbours, and a column retains its required edges.
    """
    edges, edge_correlations = fit.edges.copy(), fit.edge_correlations.copy()
    new_edges: list[tuple[int, int]] = []
    new_correlations: list[float] = []
    # An endpoint is an index into the flattened edges, so `endpoint ^ 1` is the opposite one.
    sorted_endpoints = np.argsort(edges.ravel(), kind="stable")
    endpoints_by_node = np.split(sorted_endpoints, np.cumsum(np.bincount(edges.ravel()))[:-1])
    required_mask = get_edge_membership_mask(edges, fit.constraints.required_edges)
    for node, node_endpoints in enumerate(endpoints_by_node):
        endpoints = node_endpoints[~required_mask[node_endpoints // 2]]
        max_split_count = len(endpoints) - (1 if node < fit.observed_count else MIN_HIDDEN_DEGREE)
        if max_split_count < 1:
            continue
        rho = fit.edge_correlations[endpoints // 2]
        neighbors = fit.edges.ravel()[endpoints ^ 1]
        residual_covariance, z_scores = _compute_residual_covariances(fit, node, neighbors, rho)
        for pair in _find_mutual_best_pairs(z_scores)[:max_split_count]:
            hidden_node = fit.node_count + len(new_edges)
            path_correlation = abs(rho[pair].prod())
            moment_estimate = path_correlation / (path_correlation + residual_covariance[*pair])
            lower_bound = abs(rho[pair]).max() ** _SPLIT_CORRELATION_EXPONENT
            new_correlation = np.sqrt(max(moment_estimate, lower_bound))
            edges.ravel()[endpoints[pair]] = hidden_node
            edge_correlations[endpoints[pair] // 2] /= new_correlation
            new_edges.append((node, hidden_node))
            new_correlations.append(new_correlation)
    return CandidateTree(
        np.vstack([edges, np.array(new_edges, np.int64).reshape(-1, 2)]),
        np.append(edge_correlations, new_correlations),
    )


def _compute_residual_covariances(
    fit: LatentTreeFit, node: int, neighbors: IndexArray, rho: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the expected covariances of ``neighbors`` given ``node``, and their z-scores.

    ``rho`` holds the correlation of each neighbour's edge to ``node``. Each covariance is
    multiplied by the sign of the path between the two neighbours. The diagonal of the z-scores is
    -inf.
    """
    nodes = np.append(neighbors, node)
    submatrix = np.ix_(nodes, nodes)
    contrasts = np.column_stack([np.eye(len(neighbors)), -rho])
    mean_covariance = contrasts @ fit.posterior_mean_covariance[submatrix] @ contrasts.T
    posterior_covariance = contrasts @ fit.posterior_covariance[submatrix] @ contrasts.T
    covariance = (mean_covariance + posterior_covariance) * np.sign(np.outer(rho, rho))
    std = np.sqrt(np.maximum(mean_covariance.diagonal(), NUMERICAL_FLOOR))
    z_scores = covariance / np.outer(std, std) * np.sqrt(fit.row_count)
    np.fill_diagonal(z_scores, -np.inf)
    return covariance, z_scores


def _find_mutual_best_pairs(z_scores: FloatArray) -> list[list[int]]:
    """Return the index pairs (i, j) whose entry of ``z_scores`` is the maximum of rows i and j.

    Only z-scores above `_SPLIT_Z_THRESHOLD` count. The pairs are sorted by decreasing z-score.
    """
    partners, max_z_scores = z_scores.argmax(axis=1), z_scores.max(axis=1)
    indices = np.arange(len(z_scores))
    first_members = np.flatnonzero(
        (partners[partners] == indices) & (indices < partners) & (max_z_scores > _SPLIT_Z_THRESHOLD)
    )
    ranking = np.argsort(-max_z_scores[first_members], kind="stable")
    return [[index, partners[index]] for index in first_members[ranking]]


def contract_edges(
    tree: CandidateTree, edge_indices: list[int], observed_count: int
) -> CandidateTree:
    """Return ``tree`` with the two endpoints of each edge in ``edge_indices`` merged.

    No two of these edges may share a hidden node. The first ``observed_count`` nodes are observed.
    """
    edges, edge_correlations = tree
    merge_targets = np.arange(len(edges) + 1)
    correlation_factors = np.ones(len(edges) + 1)
    for edge_index in edge_indices:
        retained_node, removed_node = sorted(edges[edge_index])
        rho = edge_correlations[edge_index]
        merge_targets[removed_node] = retained_node
        correlation_factors[removed_node] = rho
        if retained_node >= observed_count and abs(rho) > _MIN_MIDPOINT_CORRELATION:
            correlation_factors[retained_node] = abs(rho) ** 0.5
            correlation_factors[removed_node] = rho / correlation_factors[retained_node]
    return _renumber_nodes(
        np.delete(merge_targets[edges], edge_indices, 0),
        np.delete(edge_correlations * correlation_factors[edges].prod(1), edge_indices),
    )


def remove_redundant_hidden_nodes(tree: CandidateTree, observed_count: int) -> CandidateTree:
    """Return ``tree`` without its hidden nodes of degree 1 or 2, which are not identifiable.

    The implied correlations of the ``observed_count`` observed nodes are preserved.
    """
    edges, edge_correlations = tree.edges.copy(), tree.edge_correlations.copy()
    while True:
        hidden_degrees = np.bincount(edges.ravel())[observed_count:]
        redundant_indices = np.flatnonzero(
            (hidden_degrees > 0) & (hidden_degrees < MIN_HIDDEN_DEGREE)
        )
        if not len(redundant_indices):
            return _renumber_nodes(edges, edge_correlations)
        edge_indices, sides = np.nonzero(edges == observed_count + redundant_indices[0])
        edges[edge_indices[0], sides[0]] = edges[edge_indices[-1], 1 - sides[-1]]
        edge_correlations[edge_indices[0]] = edge_correlations[edge_indices].prod()
        edges = np.delete(edges, edge_indices[-1], 0)
        edge_correlations = np.delete(edge_correlations, edge_indices[-1])


def _renumber_nodes(edges: IndexArray, edge_correlations: FloatArray) -> CandidateTree:
    """Return the tree with its nodes numbered consecutively, in their present order."""
    _, new_indices = np.unique(edges.ravel(), return_inverse=True)
    return CandidateTree(new_indices.reshape(-1, 2), edge_correlations)
