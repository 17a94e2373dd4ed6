"""Tetrad tests of the edges at the hidden nodes of a fitted tree.

The composite of a branch is the message that it sends to its node in belief propagation.
"""

from typing import NamedTuple

import numpy as np

from hiddentree._native.kernels import compile_kernel_above
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.latent.effective_sample_size import QuartetSampleSize
from hiddentree.learners.latent.fit import LatentTreeFit
from hiddentree.learners.latent.quartets import (
    MAX_COMPOSITE_MEMBER_COUNT,
    NUMERICAL_FLOOR,
    compute_log_significance_ratio,
    compute_tetrad_statistic,
)

_MIN_COMPOSITE_VARIANCE = 1e-100  # Prevents division by zero.


class BranchMessages(NamedTuple):
    """The messages to each node from its branches, in compressed sparse row layout.

    A message is a weighted sum of the posterior means of the sending and the receiving node.

    Attributes
    ----------
    node_offsets
        The messages to node u are ``node_offsets[u]`` up to ``node_offsets[u + 1]``, by decreasing
        precision.
    neighbor_indices
        The neighbour that sends each message.
    neighbor_weights, node_weights
        The weights of the neighbour's and of the receiving node's posterior mean.
    """

    node_offsets: IndexArray
    neighbor_indices: IndexArray
    neighbor_weights: FloatArray
    node_weights: FloatArray


def find_nonsignificant_edges(fit: LatentTreeFit, sample_size: QuartetSampleSize) -> list[int]:
    """Return the indices of edges of ``fit`` to contract, the least significant first.

    Only edges at a hidden node are tested, by the tetrad test with ``sample_size``. A
    nonsignificant edge is skipped if it shares a hidden node with an earlier one in the result, so
    that all can be contracted together. It is also skipped if that would give a forbidden edge.
    """
    tested_indices = np.flatnonzero(fit.edges.max(axis=1) >= fit.observed_count)
    tested_edges = np.ascontiguousarray(np.sort(fit.edges[tested_indices])[:, ::-1])
    covariance = fit.posterior_mean_covariance
    column_offset = 0  # Without noise, a column is its node's posterior mean.
    if (fit.reliability < 1).any():
        column_covariance = fit.posterior_column_covariance
        covariance = np.block(
            [[covariance, column_covariance], [column_covariance.T, fit.correlation]]
        )
        column_offset = fit.node_count
    covariances, leading_columns = _compute_quartet_covariances(
        _compute_branch_messages(fit), tested_edges, fit.observed_count, covariance, column_offset
    )
    std = np.sqrt(np.maximum(covariances.diagonal(0, 1, 2), _MIN_COMPOSITE_VARIANCE))
    correlations = (covariances / std[:, :, None] / std[:, None, :]).clip(-1, 1)
    statistics = compute_tetrad_statistic(correlations[:, None])
    node_reliability = np.append(fit.reliability, np.ones(fit.node_count - fit.observed_count))
    reliability = node_reliability[tested_edges[:, 1]]
    noisy_mask = reliability < 1
    statistics.aligned_mean[noisy_mask] = _compute_triad_statistic(
        correlations[noisy_mask, :3, :3], reliability[noisy_mask]
    )
    statistics.root_mean_square[noisy_mask] = 0
    effective_sizes = sample_size.compute_effective_sizes(leading_columns, np.maximum(*statistics))
    other_branch_counts = np.bincount(fit.edges.ravel()) - 1
    log_ratios = compute_log_significance_ratio(
        statistics, effective_sizes, other_branch_counts[tested_edges].T, fit.observed_count
    )
    edge_indices = []
    used_hidden_nodes: set[int] = set()
    merged_edges = fit.edges
    forbidden_count = fit.constraints.count_forbidden_edges(merged_edges)
    for index in np.argsort(log_ratios, kind="stable")[: np.count_nonzero(log_ratios <= 0)]:
        endpoints = tested_edges[index].tolist()
        if not used_hidden_nodes.isdisjoint(endpoints):
            continue
        candidate_edges = np.where(merged_edges == endpoints[0], endpoints[1], merged_edges)
        if fit.constraints.count_forbidden_edges(candidate_edges) == forbidden_count:
            merged_edges = candidate_edges
            edge_indices.append(int(tested_indices[index]))
            used_hidden_nodes.update(node for node in endpoints if node >= fit.observed_count)
    return edge_indices


def _compute_triad_statistic(correlations: FloatArray, reliability: FloatArray) -> FloatArray:
    """Return the statistic of each test that a hidden node is the noise-free value of a column.

    ``correlations`` (tests, 3, 3) are those of two composites a, b of the node's other branches,
    and the column y. The squared correlation of y with the node is r_ay r_by / r_ab (Spearman
    1927). Under the null hypothesis that equals y's ``reliability``, and otherwise it is lower. The
    difference of the two, times r_ab, is divided by its standard deviation for one normal row, by
    the delta method. So √n times the result is standard normal under the null hypothesis.
    """
    r_ab, r_ay, r_by = correlations[:, 0, 1], correlations[:, 0, 2], correlations[:, 1, 2]
    difference = reliability * r_ab - r_ay * r_by
    # Twice the gradient in the covariance matrix of c_ab c_yy reliability - c_ay c_by.
    gradient = np.zeros(correlations.shape)
    gradient[:, 0, 1] = gradient[:, 1, 0] = reliability
    gradient[:, 0, 2] = gradient[:, 2, 0] = -r_by
    gradient[:, 1, 2] = gradient[:, 2, 1] = -r_ay
    gradient[:, 2, 2] = 2 * reliability * r_ab
    # Less that of the scale of each variable, on which correlations do not depend.
    gradient -= difference[:, None, None] * np.diag([1, 1, 2])
    products = gradient @ correlations
    variance = np.einsum("kij,kji->k", products, products) / 2
    return np.asarray(
        difference * np.sign(r_ay * r_by) / np.sqrt(np.maximum(variance, NUMERICAL_FLOOR))
    )


def _compute_branch_messages(fit: LatentTreeFit) -> BranchMessages:
    """Return the belief propagation message along each edge of ``fit``, in both directions."""
    nodes, neighbors = np.vstack([fit.edges, fit.edges[:, ::-1]]).T
    rho = np.tile(fit.edge_correlations, 2)
    covariance = fit.posterior_covariance
    regression_coefficients = covariance[neighbors, nodes] / covariance[nodes, nodes]
    couplings = rho / (1 - rho**2)
    precisions = couplings * (rho - regression_coefficients)
    order = np.lexsort((-precisions, nodes))
    return BranchMessages(
        node_offsets=np.append(0, np.cumsum(np.bincount(nodes))),
        neighbor_indices=neighbors[order],
        neighbor_weights=couplings[order],
        node_weights=(-couplings * regression_coefficients)[order],
    )


@compile_kernel_above(edges=300)
def _compute_quartet_covariances(
    messages: BranchMessages,
    edges: IndexArray,
    observed_count: int,
    mean_covariance: FloatArray,
    column_offset: int,
) -> tuple[FloatArray, IndexArray]:
    """Return the covariance matrix and the leading columns of each edge's four composites.

    The other branches of a hidden endpoint are assigned alternately to its two composites, up to
    `MAX_COMPOSITE_MEMBER_COUNT` each. An observed endpoint's column is both of its composites. A
    leading column is found by following the most precise messages. The results have shapes
    (edges, 4, 4) and (edges, 4). ``mean_covariance`` is the sample covariance of the nodes'
    posterior means, and has the columns from the index ``column_offset``.
    """
    node_offsets, neighbor_indices, neighbor_weights, node_weights = messages
    covariances = np.zeros((len(edges), 4, 4))
    leading_columns = np.zeros((len(edges), 4), np.int64)
    members = np.zeros((4, MAX_COMPOSITE_MEMBER_COUNT + 1), np.int64)
    weights = np.zeros((4, MAX_COMPOSITE_MEMBER_COUNT + 1))
    for edge_index in range(len(edges)):
        member_counts = np.ones(4, np.int64)
        for i in range(4):
            node, opposite_node = edges[edge_index, i // 2], edges[edge_index, 1 - i // 2]
            members[i, 0] = node
            weights[i, 0] = 1.0 if node < observed_count else 0.0
            if node >= observed_count:
                branch_rank = 0
                for branch in range(node_offsets[node], node_offsets[node + 1]):
                    if neighbor_indices[branch] == opposite_node:
                        continue
                    if branch_rank % 2 == i % 2 and member_counts[i] <= MAX_COMPOSITE_MEMBER_COUNT:
                        members[i, member_counts[i]] = neighbor_indices[branch]
                        weights[i, member_counts[i]] = neighbor_weights[branch]
                        weights[i, 0] += node_weights[branch]
                        member_counts[i] += 1
                    branch_rank += 1

            leading_node = members[i, min(member_counts[i] - 1, 1)]
            if node < observed_count:
                members[i, 0] += column_offset
            while leading_node >= observed_count:
                branch = node_offsets[leading_node]
                if neighbor_indices[branch] == node:
                    branch += 1
                node, leading_node = leading_node, neighbor_indices[branch]
            leading_columns[edge_index, i] = leading_node

            for j in range(i + 1):
                covariance = 0.0
                for a in range(member_counts[i]):
                    for b in range(member_counts[j]):
                        weight = weights[i, a] * weights[j, b]
                        covariance += weight * mean_covariance[members[i, a], members[j, b]]
                covariances[edge_index, i, j] = covariances[edge_index, j, i] = covariance
    return covariances, leading_columns
