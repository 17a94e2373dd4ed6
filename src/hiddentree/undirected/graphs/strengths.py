"""The strength of an edge: the correlation of its two columns' residuals."""

from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.sparse_graph.search import GraphEstimate
from hiddentree.statistics.base import (
    compute_per_pair_alpha,
    to_absolute_z_scores,
    to_gaussian_correlation,
    to_gaussian_information,
)
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.statistics.mixed.table_tests import get_nonmonotone_mask


class EdgeStrengths(NamedTuple):
    """The dependence of some pairs of columns.

    Attributes
    ----------
    strengths
        The trend where ``signed_mask`` is true. Otherwise the correlation of two normal variables
        with as much mutual information (Linfoot 1957), which is negative only if the trend
        significantly is, as in a tree.
    trends
        The correlation of the two columns' scores, or NaN if either is nominal.
    signed_mask
        Whether both columns are ordered, and their trend has at least half of their information.
    """

    strengths: FloatArray
    trends: FloatArray
    signed_mask: BoolArray


def compute_edge_strengths(
    estimate: GraphEstimate, pairs: IndexArray, is_partial: bool
) -> EdgeStrengths:
    """Return the strengths of ``pairs``, given any covariates and factors of ``estimate``.

    If ``is_partial``, they are also given all other columns, in the fitted graph.
    """
    moments = estimate.residual_moments
    matrix = estimate.precision if is_partial else moments.covariance
    u, v = moments.feature_starts[pairs.T]
    trends = (-1 if is_partial else 1) * matrix[u, v] / np.sqrt(matrix[u, u] * matrix[v, v])
    strengths = trends.copy()
    ordered_mask = moments.ordered_mask[pairs].all(axis=1)
    signed_mask = ordered_mask.copy()
    for index in np.flatnonzero((moments.feature_counts[pairs] > 1).any(axis=1) | ~ordered_mask):
        u_features, v_features = map(moments.get_feature_indices, pairs[index])
        features = np.concatenate([u_features, v_features])
        covariance = matrix[features[:, None], features]
        if is_partial:
            covariance = np.linalg.inv(covariance)
        covariance /= np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        split = len(u_features)
        correlations = np.linalg.svdvals(
            compute_whitening(covariance[:split, :split])
            @ covariance[:split, split:]
            @ compute_whitening(covariance[split:, split:]).T
        )
        bias = (split * len(v_features) - 1) / (2 * moments.sample_size)
        information = np.maximum(to_gaussian_information(correlations).sum() - bias, 0)
        trends[index] = covariance[0, split]
        signed_mask[index] &= ~get_nonmonotone_mask(information, trends[index])
        strengths[index] = (
            trends[index] if signed_mask[index] else to_gaussian_correlation(information)
        )
    critical_z_score = to_absolute_z_scores(compute_per_pair_alpha(moments.column_count))
    z_scores = trends * np.sqrt(moments.pair_sample_sizes[*pairs.T])
    strengths[ordered_mask & ~signed_mask & (z_scores < -critical_z_score)] *= -1
    return EdgeStrengths(
        strengths.clip(-1, 1), np.where(ordered_mask, trends.clip(-1, 1), np.nan), signed_mask
    )
