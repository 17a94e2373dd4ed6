"""The edges of conditional dependence, or of a tree, at a stated error rate."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtri

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.cluster_tests import compute_robust_p_values
from hiddentree.learners.sparse_graph.false_discoveries import (
    NULL_P_VALUE_THRESHOLD,
    adjust_by_stratum,
    adjust_for_false_discoveries,
)
from hiddentree.learners.sparse_graph.fourth_moments import estimate_kurtosis_inflation
from hiddentree.learners.sparse_graph.interactions import find_proxy_edges
from hiddentree.learners.sparse_graph.neighborhoods import Neighborhoods, select_neighborhoods
from hiddentree.learners.sparse_graph.pair_tests import (
    PairTests,
    compute_block_tests,
    to_chi_square,
)
from hiddentree.statistics.base import to_gaussian_information
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.statistics.features.moments import FeatureMoments, FeatureRows


class EdgeSelection(NamedTuple):
    """Some pairs of columns, each with its lower index first, and which of them are edges.

    Attributes
    ----------
    pairs
        A graph's edges, or a spanning tree before pruning.
    p_values
        The p-value of each pair, adjusted for all pairs of columns.
    significant_mask
        Whether each pair is significant or required.
    proxy_edges
        The further pairs that are significant, but only as proxies for interactions.
    added_edges
        Those of ``pairs`` that `add_missing_tree_edges` added, which another test selected.
    """

    pairs: IndexArray
    p_values: FloatArray
    significant_mask: BoolArray
    proxy_edges: IndexArray = np.empty((0, 2), np.int64)
    added_edges: IndexArray = np.empty((0, 2), np.int64)

    @property
    def edges(self) -> IndexArray:
        """The significant and the required pairs."""
        return np.asarray(self.pairs[self.significant_mask])


def select_graph_edges(
    moments: FeatureMoments, constraints: SearchConstraints, level: float
) -> EdgeSelection:
    """Select the pairs that are dependent given their neighbours, at the false discovery ``level``.

    The tests are those of `Neighborhoods.test_pairs`. An edge of discrete columns that is
    significant, but is a proxy for an interaction, is removed.
    """
    neighborhoods = select_neighborhoods(moments, constraints)
    pairs = _screen_pairs(neighborhoods, constraints, level)
    p_values = compute_conditional_p_values(neighborhoods, pairs, level)
    null_mask = neighborhoods.statistics < _compute_critical_values(moments, NULL_P_VALUE_THRESHOLD)
    p_values = adjust_by_stratum(p_values, pairs, null_mask, level)
    required_mask = get_edge_membership_mask(pairs, constraints.required_edges)
    edge_mask = (p_values <= level) | required_mask
    proxy_mask = np.zeros_like(edge_mask)
    if moments.categories is not None:
        ranking = np.argsort(-p_values[edge_mask], kind="stable")
        tested_indices = ranking[~required_mask[edge_mask][ranking]]
        proxy_mask[edge_mask] = find_proxy_edges(
            moments.categories, moments.ordered_mask, pairs[edge_mask], tested_indices
        )
    edge_mask &= ~proxy_mask
    return EdgeSelection(
        pairs[edge_mask], p_values[edge_mask], edge_mask[edge_mask], pairs[proxy_mask]
    )


def compute_conditional_p_values(
    neighborhoods: Neighborhoods, pairs: IndexArray, level: float
) -> FloatArray:
    """Return the unadjusted p-values of ``pairs`` given their neighbours.

    A p-value that already exceeds ``level`` is not corrected for fourth moments.
    """
    moments = neighborhoods.moments
    tests = neighborhoods.test_pairs(pairs)
    inflation = np.ones_like(tests.statistics)
    residuals = None
    if moments.rows is not None:
        corrected_mask = tests.compute_p_values() <= level
        residuals = neighborhoods.compute_residuals(moments.rows)
        inflation[:, corrected_mask] = _estimate_inflation(
            moments, residuals, pairs[corrected_mask]
        )
    tests = tests.deflate_statistics(inflation, moments.pair_sample_sizes[*pairs.T])
    return compute_robust_p_values(tests, moments, residuals, pairs)


def _compute_critical_values(moments: FeatureMoments, p_value: float) -> FloatArray:
    """Return the chi-square value that has ``p_value``, for all features of every two columns."""
    feature_counts, count_indices = np.unique(moments.feature_counts, return_inverse=True)
    critical_values = chdtri(np.outer(feature_counts, feature_counts), p_value)
    return np.asarray(critical_values[np.ix_(count_indices, count_indices)])


def _screen_pairs(
    neighborhoods: Neighborhoods, constraints: SearchConstraints, level: float
) -> IndexArray:
    """Return the allowed pairs that are neighbours, or whose statistics could pass ``level``."""
    statistics = (neighborhoods.statistics + neighborhoods.statistics.T) / 2
    pair_mask = statistics > _compute_critical_values(neighborhoods.moments, level)
    pair_mask |= neighborhoods.neighbor_mask | neighborhoods.neighbor_mask.T
    pair_mask[*constraints.required_edges.T] = True
    pair_mask[*constraints.forbidden_edges.T] = False
    return np.argwhere(np.triu(pair_mask, 1))


def _estimate_inflation(
    moments: FeatureMoments, residuals: FeatureRows, pairs: IndexArray, is_marginal: bool = False
) -> FloatArray:
    """Return the kurtosis inflation of both `PairTests` of ``pairs``, of shape (2, pairs)."""
    starts = moments.feature_starts[:-1]
    primary_counts = moments.primary_counts
    inflation = np.tile(
        estimate_kurtosis_inflation(residuals, starts, primary_counts, pairs, is_marginal), (2, 1)
    )
    distinct_mask = (primary_counts < moments.feature_counts)[pairs].any(axis=1)
    if distinct_mask.any():
        inflation[1, distinct_mask] = estimate_kurtosis_inflation(
            residuals, starts, moments.feature_counts, pairs[distinct_mask], is_marginal
        )
    return inflation


def select_tree_edges(
    moments: FeatureMoments, constraints: SearchConstraints, level: float
) -> EdgeSelection:
    """Select the Chow-Liu tree of ``moments``, and prune it at the false discovery ``level``.

    The adjustment is for all pairs. What covariates and factors leave is often many weak edges, of
    which a familywise test would prune the most.
    """
    pairs = find_tree_pairs(moments, constraints)
    p_values, _ = compute_marginal_p_values(moments, pairs)
    p_values = adjust_for_false_discoveries(p_values, math.comb(moments.column_count, 2))
    required_mask = get_edge_membership_mask(pairs, constraints.required_edges)
    return EdgeSelection(pairs, p_values, (p_values <= level) | required_mask)


def find_tree_pairs(moments: FeatureMoments, constraints: SearchConstraints) -> IndexArray:
    """Return the allowed edges of the Chow-Liu tree of ``moments``, the lower index first."""
    pairs = np.sort(constraints.find_spanning_tree(compute_pair_information(moments)))
    return np.asarray(pairs[~get_edge_membership_mask(pairs, constraints.forbidden_edges)])


def compute_marginal_p_values(
    moments: FeatureMoments, pairs: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the unadjusted p-values of independence of ``pairs``, and their kurtosis inflation."""
    u, v = moments.feature_starts[pairs.T]
    variances = moments.covariance.diagonal() + moments.error_variances
    squared_correlations = moments.covariance[u, v] ** 2 / (variances[u] * variances[v])
    tests = PairTests.from_single_tests(
        to_chi_square(squared_correlations, moments.pair_sample_sizes[*pairs.T] - 1)
    )
    no_neighbors = np.zeros(moments.column_count, bool)
    for index in np.flatnonzero((moments.feature_counts[pairs] > 1).any(axis=1)):
        tests.statistics[:, [index]], tests.degrees_of_freedom[:, [index]] = compute_block_tests(
            moments, pairs[index, 0], pairs[index, 1:], no_neighbors
        )
    inflation = np.ones_like(tests.statistics)
    if moments.rows is not None:
        inflation = _estimate_inflation(moments, moments.rows, pairs, is_marginal=True)
    tests = tests.deflate_statistics(inflation, moments.pair_sample_sizes[*pairs.T])
    return compute_robust_p_values(tests, moments, moments.rows, pairs), inflation[0]


def compute_pair_information(moments: FeatureMoments) -> FloatArray:
    """Return the Gaussian mutual information of each pair of columns, less its bias, in nats.

    For blocks, it is summed over their canonical correlations. Each degree of freedom beyond the
    first adds a bias of one over twice the sample size.
    """
    variances = moments.covariance.diagonal()
    whitened_covariance = moments.covariance / np.sqrt(np.outer(variances, variances))
    if not moments.has_blocks:
        return to_gaussian_information(whitened_covariance)
    for column in np.flatnonzero(moments.feature_counts > 1):
        block = slice(*moments.feature_starts[column : column + 2])
        whitening = np.zeros((moments.feature_counts[column],) * 2)
        retained_rows = compute_whitening(whitened_covariance[block, block])
        whitening[: len(retained_rows)] = retained_rows
        whitened_covariance[block] = whitening @ whitened_covariance[block]
        whitened_covariance[:, block] = whitened_covariance[:, block] @ whitening.T
    information = np.zeros((moments.column_count,) * 2)
    sizes = moments.feature_counts
    for u_size in np.unique(sizes):
        for v_size in np.unique(sizes):
            u, v = np.flatnonzero(sizes == u_size), np.flatnonzero(sizes == v_size)
            rows = moments.feature_starts[u, None, None, None] + np.arange(u_size)[:, None]
            columns = moments.feature_starts[v, None, None] + np.arange(v_size)
            correlations = np.linalg.svdvals(whitened_covariance[rows, columns])
            bias = (u_size * v_size - 1) / (2 * moments.sample_size)
            information[np.ix_(u, v)] = to_gaussian_information(correlations).sum(axis=-1) - bias
    return np.asarray((information + information.T) / 2)
