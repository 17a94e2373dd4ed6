"""The likelihood of a tree whose nodes are observed with noise, and its gradient.

Standardised column i is ``a[i] * x[i]`` plus noise, where the noise-free x follow a tree and
``a[i]²`` is the column's reliability. Only second moments enter, so the Gaussian likelihood serves
binary columns too. The posterior precision of x is as sparse as the tree, so an evaluation is
O(p²).

A parameter vector holds Fisher's z of each edge, and then the logarithm of the log-attenuation,
which is -log c of the noisiest column.
"""

import math
from typing import NamedTuple

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.measures import compute_reliability

MAX_EDGE_CORRELATION = 0.999  # Keeps the prior precision, 1 / (1 - rho²), finite.
# Empirical: a start closer to 1 suits near-duplicate columns, but there the gradient in Fisher's z
# vanishes.
_MAX_INITIAL_CORRELATION = 0.98
_MAX_EVALUATED_LOG_ATTENUATION = 30  # Beyond it, reliabilities are numerically zero.
_FINITE_DIFFERENCE_STEP = 1e-7  # Relative; near the square root of the machine epsilon.
_INVERSE_FINITE_DIFFERENCE_STEP = 1e7
# Empirical: scales the curvature in the noise parameter, and so the optimiser's first steps in it.
_NOISE_CURVATURE_FACTOR = 0.7
_TRANSPOSE_TILE_SIZE = 32


class LikelihoodData(NamedTuple):
    """The sufficient statistics of one table, and the relative noise of its columns.

    The attenuation of column i is ``exp(-log_attenuation * relative_log_attenuation[i])``.
    """

    observed_correlation: FloatArray
    row_count: float
    column_variances: FloatArray  # Of binary columns coded ±1; ones for Gaussian columns.
    relative_log_attenuation: FloatArray


class RootedTree(NamedTuple):
    """A spanning tree rooted at node 0, whose parent and parent edge are -1."""

    preorder: IndexArray  # The nodes in depth-first order.
    parents: IndexArray
    parent_edge_indices: IndexArray  # The index of each node's edge to its parent.


class PosteriorMoments(NamedTuple):
    """Buffers of shape (p, p) that `evaluate_log_likelihood` fills with posterior moments.

    The posterior is that of the noise-free values, given a row of noisy columns.
    """

    cross_covariance: FloatArray  # The sample covariance of posterior means with columns.
    mean_covariance: FloatArray  # The sample covariance of the posterior means.
    posterior_covariance: FloatArray  # The covariance of the noise-free values given a row.


def allocate_posterior_moments(node_count: int) -> PosteriorMoments:
    """Return uninitialised buffers for a tree of ``node_count`` nodes."""
    return PosteriorMoments(*np.empty((3, node_count, node_count)))


def build_rooted_tree(edges: IndexArray) -> RootedTree:
    """Return the spanning tree ``edges``, rooted at node 0."""
    tree = RootedTree(*np.empty((3, len(edges) + 1), np.int64))
    root_spanning_tree(edges, tree)
    return tree


@compile_kernel_above(edges=2_000)
def root_spanning_tree(edges: IndexArray, tree: RootedTree) -> None:
    """Fill ``tree`` with the preorder and the parents of ``edges``, rooted at node 0.

    This is the equivalent of `hiddentree.graph.root_forest` that compiled kernels can call.
    """
    preorder, parents, parent_edge_indices = tree
    node_count = len(preorder)
    # A linked list of each node's endpoints, as indices into the flattened edges.
    first_endpoints = np.empty(node_count, np.int64)
    next_endpoints = np.empty(2 * node_count, np.int64)
    for node in range(node_count):
        first_endpoints[node] = -1
    for endpoint in range(2 * node_count - 2):
        node = edges[endpoint // 2, endpoint % 2]
        next_endpoints[endpoint] = first_endpoints[node]
        first_endpoints[node] = endpoint
    parents[0] = parent_edge_indices[0] = -1
    stack = np.zeros(node_count, np.int64)
    stack_top = 0
    for rank in range(node_count):
        node = preorder[rank] = stack[stack_top]
        stack_top -= 1
        endpoint = first_endpoints[node]
        while endpoint >= 0:
            neighbor = edges[endpoint // 2, 1 - endpoint % 2]
            if neighbor != parents[node]:
                stack_top += 1
                stack[stack_top] = neighbor
                parents[neighbor] = node
                parent_edge_indices[neighbor] = endpoint // 2
            endpoint = next_endpoints[endpoint]


@compile_subroutine
def _compute_reliability_and_slope(
    data: LikelihoodData, log_attenuation: float, node: int
) -> tuple[float, float]:
    """Return the reliability of column ``node``, and its derivative in ``log_attenuation``."""
    relative_log_attenuation = data.relative_log_attenuation[node]
    variance = data.column_variances[node]
    attenuation = math.exp(
        -min(log_attenuation, _MAX_EVALUATED_LOG_ATTENUATION) * relative_log_attenuation
    )
    reliability = compute_reliability(attenuation, variance)
    perturbed_reliability = compute_reliability(
        attenuation * (1 + _FINITE_DIFFERENCE_STEP), variance
    )
    slope = (perturbed_reliability - reliability) * _INVERSE_FINITE_DIFFERENCE_STEP
    return reliability, -relative_log_attenuation * slope


@compile_subroutine
def compute_initial_fisher_z(correlation: float) -> float:
    """Return Fisher's z of ``correlation``, first clipped to ±`_MAX_INITIAL_CORRELATION`.

    Nearer to ±1, the gradient in z would vanish.
    """
    return math.atanh(min(max(correlation, -_MAX_INITIAL_CORRELATION), _MAX_INITIAL_CORRELATION))


@compile_kernel_above(edges=80)
def compute_initial_parameters(
    data: LikelihoodData, edges: IndexArray, log_attenuation: float
) -> FloatArray:
    """Return a parameter vector from each edge's correlation, corrected for attenuation.

    The correction and the last parameter are those of ``log_attenuation``.
    """
    parameters = np.zeros(len(edges) + 1)
    for edge_index in range(len(edges)):
        u, v = edges[edge_index, 0], edges[edge_index, 1]
        pair_attenuation = math.sqrt(
            _compute_reliability_and_slope(data, log_attenuation, u)[0]
            * _compute_reliability_and_slope(data, log_attenuation, v)[0]
        )
        correlation = data.observed_correlation[u, v] / pair_attenuation
        parameters[edge_index] = compute_initial_fisher_z(correlation)
    parameters[-1] = math.log(log_attenuation)
    return parameters


@compile_subroutine
def _apply_posterior_covariance(
    tree: RootedTree, slopes: FloatArray, conditional_variances: FloatArray, matrix: FloatArray
) -> None:
    """Left-multiply ``matrix``, in place, by the posterior covariance of the noise-free values.

    ``slopes`` and ``conditional_variances`` are the coefficient and the residual variance of each
    node's regression on its parent, under the posterior.
    """
    preorder, parents, _ = tree
    node_count = len(preorder)
    for rank in range(node_count - 1, 0, -1):
        node = preorder[rank]
        parent = np.uint64(parents[node])
        slope = slopes[node]
        for k in iterate_vectorized(node_count):
            matrix[parent, k] += slope * matrix[np.uint64(node), k]
    for node in preorder:
        parent = np.uint64(max(parents[node], 0))
        slope, variance = slopes[node], conditional_variances[node]
        row = np.uint64(node)
        for k in iterate_vectorized(node_count):
            matrix[row, k] = variance * matrix[row, k] + slope * matrix[parent, k]


@compile_subroutine
def evaluate_log_likelihood(
    data: LikelihoodData,
    tree: RootedTree,
    parameters: FloatArray,
    moments: PosteriorMoments,
    gradient: FloatArray,
    curvature: FloatArray,
) -> float:
    """Return the log-likelihood of ``data`` plus a log prior, up to a constant.

    The prior is flat in each edge's correlation, and is expressed as a density of Fisher's z. The
    function fills ``moments``, the ``gradient`` in ``parameters``, and ``curvature``, which
    approximates the diagonal of the Fisher information.
    """
    preorder, parents, parent_edge_indices = tree
    cross_covariance, mean_covariance, covariance = moments
    node_count = len(preorder)
    log_attenuation = math.exp(parameters[-1])
    n = data.row_count

    # Factor the posterior precision from the leaves to the root. Until a node is reached, its
    # entry of `variances` accumulates the precision that its children contribute.
    slopes = np.zeros(node_count)
    variances = np.zeros(node_count)
    column_weights = np.zeros(node_count)
    log_likelihood = 0.0
    for rank in range(node_count - 1, -1, -1):
        v = preorder[rank]
        rho = MAX_EDGE_CORRELATION * math.tanh(parameters[parent_edge_indices[v]]) if rank else 0.0
        reliability = _compute_reliability_and_slope(data, log_attenuation, v)[0]
        noise_variance = 1 - reliability
        edge_precision = 1 / (1 - rho**2)
        variances[v] = 1 / (variances[v] + edge_precision + reliability / noise_variance)
        slopes[v] = rho * edge_precision * variances[v]
        column_weights[v] = math.sqrt(reliability) / noise_variance
        variances[max(parents[v], 0)] += rho * edge_precision * (rho - slopes[v])
        log_determinant_term = math.log(noise_variance / (edge_precision * variances[v]))
        log_likelihood -= n / 2 * (log_determinant_term + 1 / noise_variance)

    correlation = data.observed_correlation
    for i in range(node_count):
        for k in iterate_vectorized(node_count):
            cross_covariance[i, k] = column_weights[i] * correlation[i, k]
            covariance[i, k] = 0.0
        covariance[i, i] = 1
    _apply_posterior_covariance(tree, slopes, variances, cross_covariance)
    for tile_start in range(0, node_count, _TRANSPOSE_TILE_SIZE):
        for k in range(node_count):
            for i in range(tile_start, min(tile_start + _TRANSPOSE_TILE_SIZE, node_count)):
                row = np.uint64(i)
                mean_covariance[row, k] = column_weights[row] * cross_covariance[k, row]
    _apply_posterior_covariance(tree, slopes, variances, mean_covariance)
    _apply_posterior_covariance(tree, slopes, variances, covariance)

    # Fisher's identity: the gradient is the posterior mean of the complete-data gradient.
    gradient[-1] = 0.0
    curvature[-1] = 1.0
    for v in preorder:
        log_likelihood += n / 2 * column_weights[v] * cross_covariance[v, v]
        second_moment = mean_covariance[v, v] + covariance[v, v]
        reliability, reliability_slope = _compute_reliability_and_slope(data, log_attenuation, v)
        loading = math.sqrt(reliability)
        jacobian = reliability_slope * log_attenuation / (2 * loading)
        score = _compute_correlation_gradient(loading, second_moment, cross_covariance[v, v], 1.0)
        information = _compute_fisher_information(
            loading, _NOISE_CURVATURE_FACTOR * (1 - covariance[v, v])
        )
        gradient[-1] += n * jacobian * score
        curvature[-1] += n * jacobian**2 * information
        u = parents[v]
        if u >= 0:
            edge_index = parent_edge_indices[v]
            tanh_z = math.tanh(parameters[edge_index])
            rho = MAX_EDGE_CORRELATION * tanh_z
            jacobian = MAX_EDGE_CORRELATION * (1 - tanh_z * tanh_z)
            parent_moment = mean_covariance[u, u] + covariance[u, u]
            cross_moment = mean_covariance[u, v] + covariance[u, v]
            parent_reliability = 1 - compute_cavity_variance(u, v, rho, covariance)
            child_reliability = 1 - compute_cavity_variance(v, u, rho, covariance)
            score = _compute_correlation_gradient(rho, parent_moment, cross_moment, second_moment)
            information = _compute_fisher_information(rho, parent_reliability * child_reliability)
            log_likelihood += math.log(jacobian + 1e-300)  # The flat prior on rho, in Fisher's z.
            gradient[edge_index] = n * jacobian * score - 2 * tanh_z
            curvature[edge_index] = n * jacobian**2 * information + 1
    return log_likelihood


@compile_subroutine
def compute_cavity_variance(node: int, neighbor: int, rho: float, covariance: FloatArray) -> float:
    """Return the posterior variance of ``node`` after removing its edge to ``neighbor``.

    ``rho`` is the correlation of that edge, and ``covariance`` the posterior covariance before its
    removal.
    """
    explained_variance = covariance[node, neighbor] ** 2 / covariance[neighbor, neighbor]
    conditional_variance = covariance[node, node] - explained_variance
    return 1 / (1 / conditional_variance - rho**2 / (1 - rho**2))


@compile_subroutine
def _compute_correlation_gradient(
    r: float, predictor_moment: float, cross_moment: float, response_moment: float
) -> float:
    """Return the derivative in ``r`` of the mean log-density of y ~ N(r x, 1 - r²).

    ``predictor_moment``, ``cross_moment`` and ``response_moment`` are the means of x², xy and y².
    """
    residual_moment = response_moment - 2 * r * cross_moment + r * r * predictor_moment
    variance = 1 - r * r
    return (r + cross_moment - r * predictor_moment - r * residual_moment / variance) / variance


@compile_subroutine
def _compute_fisher_information(r: float, reliability: float) -> float:
    """Return the Fisher information on ``r`` of a normal pair with correlation r √reliability."""
    return reliability * (1 + r * r * reliability) / (1 - r * r * reliability) ** 2
