"""The explained fraction of a tree, from its pairwise statistics, on first use.

The conditional mean of a node's features is linear in its parent's, so covariances multiply along
the paths of a true tree of any family.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hiddentree.fit_record import LazyFraction
from hiddentree.graph import FloatArray, IndexArray, root_forest
from hiddentree.models.base import TreeModel
from hiddentree.models.mixed import MixedModel
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.mixed.marginal_moments import compute_standardized_scores
from hiddentree.undirected.explained.features import (
    FeatureCorrelations,
    compute_model_correlations,
    prepare_feature_scales,
)
from hiddentree.undirected.explained.fraction import estimate_fraction


def prepare_tree_fraction(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    strengths: FloatArray,
    noise_rates: FloatArray,
    model: TreeModel | None = None,
) -> LazyFraction | None:
    """Return the explained fraction of the tree ``edges``, which is pickled without rows.

    ``strengths`` give the edges at hidden nodes. ``noise_rates`` are those that ``dataset`` does
    not deconvolve. A mixed ``model`` of the tree adds what its edges' tables explain beyond the
    products of their correlations. Return None if the table is too wide to keep its ``statistics``.
    """
    list_scales = prepare_feature_scales(dataset, statistics, noise_rates)
    if list_scales is None:
        return None
    design_terms = dataset.effective_sample_size, dataset.design.inflation_matrix
    return LazyFraction(
        partial(_estimate_tree_fraction, list_scales, *design_terms, edges, strengths, model)
    )


def _estimate_tree_fraction(
    list_scales: Callable[[], list[FeatureCorrelations]],
    sample_size: float,
    design_inflation: FloatArray,
    edges: IndexArray,
    strengths: FloatArray,
    model: TreeModel | None,
) -> float:
    """Return the largest fraction on any scale from ``list_scales``, or of a mixed ``model``.

    Only the first scale is that of ``strengths``, and so of a tree with hidden nodes.
    """
    fractions = []
    for features in list_scales():
        moments = features.to_moments(sample_size, design_inflation)
        fractions.append(
            estimate_fraction(
                moments,
                build_tree_covariance(moments, edges, strengths),
                moments.count_edge_parameters(edges),
            )
        )
        if edges.max(initial=0) >= moments.column_count:
            return fractions[0]
    if isinstance(model, MixedModel) and any(table is not None for table in model.joint_tables):
        observed = features._replace(attenuations=np.ones_like(features.attenuations))
        moments = observed.to_moments(sample_size, design_inflation)
        state_features = {
            j: compute_standardized_scores(marginal.probabilities)[:, None]
            for j, marginal in enumerate(model.marginals)
        }
        implied = compute_model_correlations(
            model.discrete_model, state_features | dict(features.nominal_features)
        )
        fractions.append(estimate_fraction(moments, implied, moments.count_edge_parameters(edges)))
    return max(fractions)


def build_tree_covariance(
    moments: FeatureMoments, edges: IndexArray, strengths: FloatArray
) -> FloatArray:
    """Return the covariance of the features under the tree ``edges``, by products along paths.

    ``moments`` must have orthonormal features in each column, and give the edges between columns.
    An edge at a hidden node has its entry of ``strengths``, with a column's first feature.
    """
    feature_count = len(moments.covariance)
    node_count = max(moments.column_count, int(edges.max(initial=0)) + 1)
    hidden_stops = feature_count + np.arange(1, node_count - moments.column_count + 1)
    starts = np.append(moments.feature_starts, hidden_stops)
    covariance = np.zeros((starts[-1], starts[-1]))
    order, parents, parent_edge_indices = root_forest(node_count, edges)
    for node in order.tolist():
        features = slice(starts[node], starts[node + 1])
        if (parent := parents[node]) >= 0:
            parent_features = slice(starts[parent], starts[parent + 1])
            if max(node, parent) < moments.column_count:
                block = moments.covariance[features, parent_features]
            else:
                block = np.zeros_like(covariance[features, parent_features])
                block[0, 0] = strengths[parent_edge_indices[node]]
            left_vectors, correlations, right_vectors = np.linalg.svd(block, full_matrices=False)
            block = left_vectors * correlations.clip(max=1) @ right_vectors
            covariance[features] = block @ covariance[parent_features]
            covariance[:, features] = covariance[features].T
        covariance[features, features] = np.eye(starts[node + 1] - starts[node])
    return covariance[:feature_count, :feature_count]
