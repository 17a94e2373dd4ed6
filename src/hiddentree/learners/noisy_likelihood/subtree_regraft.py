"""Subtree regrafting: remove each edge, and reconnect its two sides by the most likely edge.

A node's cavity mean is its posterior mean given only the columns on its side of the removed edge.
The most likely new edge joins the two nodes whose cavity means have the highest sample
correlation. Each cavity moment follows from the full posterior in O(1), so trying every node as a
new endpoint costs O(p) for each edge.
"""

import math

import numpy as np

from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.noisy_likelihood.likelihood import (
    MAX_EDGE_CORRELATION,
    LikelihoodData,
    PosteriorMoments,
    RootedTree,
    compute_cavity_variance,
    compute_initial_fisher_z,
)

# The rows of the array that `_compute_cavity_moments` fills. Removing an edge shifts all posterior
# means on a side by multiples of one variable: a weighted sum of the means of its two endpoints.
_SHIFT_LOADING_ROW = 0  # Each node's multiple of the shift.
_SHIFT_COVARIANCE_ROW = 1  # The sample covariance of each posterior mean with the shift.
_SAMPLE_VARIANCE_ROW = 2  # The sample variance of each cavity mean.
_MODEL_VARIANCE_ROW = 3  # Its variance under the model.
_SHIFT_WEIGHT_ROW = 4  # Two entries: the weights of the near and of the far endpoint.
_CAVITY_ROW_COUNT = 5

# The prior on degrees is empirical. A stronger one recovers more true hubs, and more false hubs.
_MIN_HUB_DEGREE = 8
_HUB_PRIOR_EXPONENT = 4
_MAX_ENDPOINT_PASS_COUNT = 3  # Empirical: trades time against how far both endpoints can move.
_MIN_GAIN = 1e-6  # Nats. Prevents moves on rounding error.
_MIN_RESIDUAL_VARIANCE = 1e-9  # Prevents division by zero.


@compile_subroutine
def _compute_degree_log_prior(degree: float) -> float:
    """Return the increase in log prior from adding an edge at a node of ``degree``.

    It is near 0 below `_MIN_HUB_DEGREE`, and grows above it. Without this prior, each of the many
    leaves of a hub would move to the sibling with which its sampling error correlates most.
    """
    return math.log1p((degree / _MIN_HUB_DEGREE) ** _HUB_PRIOR_EXPONENT) / 2


@compile_kernel_above(edges=2_000)
def compute_tree_log_prior(edges: IndexArray) -> float:
    """Return the log prior of the degrees of the tree ``edges``, up to a constant."""
    log_prior = 0.0
    for degree in _compute_node_degrees(edges):
        for previous_degree in range(int(degree)):
            log_prior += _compute_degree_log_prior(float(previous_degree))
    return log_prior


@compile_subroutine
def _compute_node_degrees(edges: IndexArray) -> FloatArray:
    """Return the number of neighbours of each node of the spanning tree ``edges``."""
    degrees = np.zeros(len(edges) + 1)
    for i in range(len(edges)):
        degrees[edges[i, 0]] += 1
        degrees[edges[i, 1]] += 1
    return degrees


@compile_kernel_above(parameters=40)
def apply_regraft_moves(
    data: LikelihoodData,
    unconstrained_mask: BoolArray,
    tree: RootedTree,
    parameters: FloatArray,
    moments: PosteriorMoments,
    max_move_count: int,
    edges: IndexArray,
) -> int:
    """Regraft up to ``max_move_count`` subtrees, and return the number of moves.

    ``edges`` and ``parameters`` are updated in place, in order of estimated gain in log-posterior.
    A move is skipped if that gain is not positive, or if an earlier move cut the path between its
    endpoints. ``moments`` must be the posterior moments of ``tree`` at ``parameters``.
    ``unconstrained_mask`` marks the pairs whose edge may be added or removed, and is empty if no
    edge is constrained.
    """
    preorder, parents, parent_edge_indices = tree
    mean_covariance = moments.mean_covariance
    node_count = len(preorder)
    ranks = np.zeros(node_count, np.int64)
    subtree_sizes = np.zeros(node_count, np.int64)
    for rank in range(node_count - 1, -1, -1):
        v = preorder[rank]
        ranks[v] = rank
        subtree_sizes[v] += 1
        if rank:
            subtree_sizes[parents[v]] += subtree_sizes[v]
    degrees = _compute_node_degrees(edges)
    log_priors = np.zeros(node_count)
    for v in preorder:
        log_priors[v] = _compute_degree_log_prior(degrees[v])

    # Find the best replacement for the edge from each node v to its parent u.
    cavity_moments = np.zeros((2, _CAVITY_ROW_COUNT, node_count))
    gains = np.zeros(node_count)
    new_endpoints = np.zeros((2, node_count), np.int64)
    new_fisher_z = np.zeros(node_count)
    for rank in range(1, node_count):
        v = preorder[rank]
        u = parents[v]
        if len(unconstrained_mask) == 0 or unconstrained_mask[u, v]:
            rho = MAX_EDGE_CORRELATION * math.tanh(parameters[parent_edge_indices[v]])
            _compute_cavity_moments(u, v, rho, moments, cavity_moments)
            saved_log_priors = log_priors[u], log_priors[v]
            for endpoint in (u, v):
                log_priors[endpoint] = _compute_degree_log_prior(degrees[endpoint] - 1)
            new_u, new_v, gains[v] = _find_best_regraft_edge(
                u,
                v,
                preorder,
                (rank, rank + subtree_sizes[v]),
                data.row_count,
                log_priors,
                unconstrained_mask,
                mean_covariance,
                cavity_moments,
            )
            log_priors[u], log_priors[v] = saved_log_priors
            new_rho = _compute_cross_cut_covariance(
                new_u, new_v, u, v, mean_covariance, cavity_moments
            ) / (
                cavity_moments[0, _MODEL_VARIANCE_ROW, new_u]
                * cavity_moments[1, _MODEL_VARIANCE_ROW, new_v]
            )
            new_endpoints[0, v], new_endpoints[1, v] = new_u, new_v
            new_fisher_z[v] = compute_initial_fisher_z(new_rho)

    move_count = 0
    is_detached = np.zeros(node_count, np.int64)
    while move_count < max_move_count:
        v = 0
        for node in range(node_count):
            v = node if gains[node] > gains[v] else v
        if gains[v] <= 0:
            break
        gains[v] = 0.0
        # The result is a tree only if no earlier move has cut the path between the new endpoints.
        is_path_intact = True
        for side in range(2):
            node = new_endpoints[side, v]
            opposite_rank = ranks[new_endpoints[1 - side, v]]
            while not ranks[node] <= opposite_rank < ranks[node] + subtree_sizes[node]:
                is_path_intact = is_path_intact and not is_detached[node]
                node = parents[node]
        if is_path_intact:
            edge_index = parent_edge_indices[v]
            edges[edge_index, 0], edges[edge_index, 1] = new_endpoints[0, v], new_endpoints[1, v]
            parameters[edge_index] = new_fisher_z[v]
            is_detached[v] = 1
            move_count += 1
    return move_count


@compile_subroutine
def _compute_cavity_moments(
    u: int, v: int, rho: float, moments: PosteriorMoments, cavity_moments: FloatArray
) -> None:
    """Fill ``cavity_moments`` with the posterior moments after removing the edge u - v.

    ``rho`` is the edge's correlation, and ``moments`` is the posterior before the removal. The axes
    of ``cavity_moments`` are the side (0 for that of ``u``), the ``_*_ROW`` constants, and the
    node.
    """
    _, mean_covariance, covariance = moments
    for side in range(2):
        near_endpoint, far_endpoint = (u, v) if side == 0 else (v, u)
        cavity_variance = compute_cavity_variance(near_endpoint, far_endpoint, rho, covariance)
        far_weight = cavity_variance * rho / (1 - rho**2)
        near_weight = -rho * far_weight
        shift_variance = (
            near_weight**2 * mean_covariance[near_endpoint, near_endpoint]
            + far_weight**2 * mean_covariance[far_endpoint, far_endpoint]
            + 2 * near_weight * far_weight * mean_covariance[u, v]
        )
        near_precision = 1 / covariance[near_endpoint, near_endpoint]
        variance_increase = cavity_variance - covariance[near_endpoint, near_endpoint]
        for k in range(len(mean_covariance)):
            loading = cavity_moments[side, _SHIFT_LOADING_ROW, k] = (
                covariance[near_endpoint, k] * near_precision
            )
            shift_covariance = cavity_moments[side, _SHIFT_COVARIANCE_ROW, k] = (
                near_weight * mean_covariance[near_endpoint, k]
                + far_weight * mean_covariance[far_endpoint, k]
            )
            cavity_moments[side, _SAMPLE_VARIANCE_ROW, k] = (
                mean_covariance[k, k] - 2 * loading * shift_covariance + loading**2 * shift_variance
            )
            cavity_moments[side, _MODEL_VARIANCE_ROW, k] = (
                1 - covariance[k, k] - loading**2 * variance_increase
            )
        cavity_moments[side, _SHIFT_WEIGHT_ROW, 0] = near_weight
        cavity_moments[side, _SHIFT_WEIGHT_ROW, 1] = far_weight


@compile_subroutine
def _compute_cross_cut_covariance(
    new_u: int, new_v: int, u: int, v: int, mean_covariance: FloatArray, cavity_moments: FloatArray
) -> float:
    """Return the sample covariance of the cavity means of ``new_u`` and ``new_v``.

    The two nodes lie on the sides of ``u`` and of ``v``, whose edge is removed. ``cavity_moments``
    is from `_compute_cavity_moments`, and ``mean_covariance`` is as in `PosteriorMoments`.
    """
    i, j = np.uint64(new_u), np.uint64(new_v)
    covariance_of_shifts = (
        cavity_moments[1, _SHIFT_WEIGHT_ROW, 0] * cavity_moments[0, _SHIFT_COVARIANCE_ROW, v]
        + cavity_moments[1, _SHIFT_WEIGHT_ROW, 1] * cavity_moments[0, _SHIFT_COVARIANCE_ROW, u]
    )
    u_loading, v_loading = (
        cavity_moments[0, _SHIFT_LOADING_ROW, i],
        cavity_moments[1, _SHIFT_LOADING_ROW, j],
    )
    return (
        mean_covariance[j, i]
        - u_loading * cavity_moments[0, _SHIFT_COVARIANCE_ROW, j]
        - v_loading
        * (cavity_moments[1, _SHIFT_COVARIANCE_ROW, i] - u_loading * covariance_of_shifts)
    )


@compile_subroutine
def _find_best_regraft_edge(
    u: int,
    v: int,
    preorder: IndexArray,
    subtree_range: tuple[int, int],
    row_count: float,
    log_priors: FloatArray,
    unconstrained_mask: BoolArray,
    mean_covariance: FloatArray,
    cavity_moments: FloatArray,
) -> tuple[int, int, float]:
    """Return the endpoints of the best replacement for the edge u - v, and its gain in nats.

    The search is greedy: each of up to `_MAX_ENDPOINT_PASS_COUNT` passes moves one endpoint. The
    gain is linearised in the squared correlation. If no edge is better, return ``(u, v, 0)``. The
    side of ``v`` is the slice ``subtree_range`` of ``preorder``. ``log_priors`` holds each node's
    log prior as an endpoint. The last three arguments are as in `apply_regraft_moves` and
    `_compute_cross_cut_covariance`.
    """
    best_u, best_v = u, v
    squared_correlation = _compute_cross_cut_covariance(
        u, v, u, v, mean_covariance, cavity_moments
    ) ** 2 / (
        cavity_moments[0, _SAMPLE_VARIANCE_ROW, u] * cavity_moments[1, _SAMPLE_VARIANCE_ROW, v]
    )
    # The derivative of the log-likelihood, -n/2 log(1 - r²), in r².
    slope = row_count / 2 / max(1 - squared_correlation, _MIN_RESIDUAL_VARIANCE)
    initial_score = slope * squared_correlation + log_priors[u] + log_priors[v] + _MIN_GAIN
    best_score = initial_score
    for _ in range(_MAX_ENDPOINT_PASS_COUNT):
        previous_score = best_score
        fixed_u, fixed_v = best_u, best_v
        for rank in range(len(preorder)):
            is_in_subtree = subtree_range[0] <= rank < subtree_range[1]
            i, j = (fixed_u, preorder[rank]) if is_in_subtree else (preorder[rank], fixed_v)
            covariance = _compute_cross_cut_covariance(i, j, u, v, mean_covariance, cavity_moments)
            scaled_gain = slope * covariance**2
            variance_product = (
                cavity_moments[0, _SAMPLE_VARIANCE_ROW, np.uint64(i)]
                * cavity_moments[1, _SAMPLE_VARIANCE_ROW, np.uint64(j)]
            )
            log_prior = log_priors[np.uint64(i)] + log_priors[np.uint64(j)]
            if (
                scaled_gain > (best_score - log_prior) * variance_product
                and variance_product > 0
                and (len(unconstrained_mask) == 0 or unconstrained_mask[i, j])
            ):
                best_u, best_v = i, j
                best_score = scaled_gain / variance_product + log_prior + _MIN_GAIN
        if best_score == previous_score:
            break
    return best_u, best_v, best_score - initial_score
