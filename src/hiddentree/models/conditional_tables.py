"""Marginals, moments and draws of a forest that is factorized into conditional tables."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.categories import CodeArray

# With more thresholds between categories, a binary search is faster than comparing with each.
_MAX_LINEAR_SEARCH_LENGTH = 4


class RootedFactorization(NamedTuple):
    """A discrete distribution on a rooted forest.

    Attributes
    ----------
    order : ndarray of shape (node_count,)
        The nodes, parents first.
    parents : ndarray of shape (node_count,)
        Each node's parent; -1 for a root.
    tables : list of ndarray
        Each node's conditional probabilities, of shape (parent categories, node categories). A
        root's table has one row.
    """

    order: IndexArray
    parents: IndexArray
    tables: list[FloatArray]

    def compute_marginals(self) -> list[FloatArray]:
        """Return the marginal distribution of each node."""
        marginals = [np.ones(1)] * (len(self.order) + 1)  # The last is that of a root's parent.
        for node in self.order:
            marginal = marginals[self.parents[node]] @ self.tables[node]
            marginals[node] = marginal / marginal.sum()
        return marginals[:-1]

    def compute_feature_moments(
        self, features: Mapping[int, FloatArray], confusion_matrices: Mapping[int, FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the second moments and the means of ``features``, by two passes over the forest.

        ``features[node]`` has the shape (categories, features of the node). Each feature is a
        function of the category that is observed through ``confusion_matrices[node]``. The results
        list the features in the order of the mapping.
        """
        order, parents, tables = self
        marginals = self.compute_marginals()
        offsets = np.cumsum([0, *(values.shape[1] for values in features.values())])
        feature_count = offsets[-1]
        feature_slices = {
            node: slice(start, stop)
            for node, (start, stop) in zip(features, pairwise(offsets), strict=True)
        }
        # The features' means given each clean category of each node. The upward pass fills in the
        # features of the node's subtree, and the downward pass all others.
        conditional_means = [np.zeros((table.shape[1], feature_count)) for table in tables]
        subtree_masks = np.zeros((len(order), feature_count), bool)
        for node, values in features.items():
            conditional_means[node][:, feature_slices[node]] = confusion_matrices[node] @ values
            subtree_masks[node, feature_slices[node]] = True
        for child in order[parents[order] >= 0][::-1]:
            conditional_means[parents[child]] += tables[child] @ conditional_means[child]
            subtree_masks[parents[child]] |= subtree_masks[child]
        roots = order[parents[order] < 0]
        means = np.sum([marginals[root] @ conditional_means[root] for root in roots], axis=0)
        second_moments = np.zeros((feature_count, feature_count))
        for node in order:
            outside_means = means
            if parents[node] >= 0:
                joint_table = tables[node].T * marginals[parents[node]]
                parent_given_node = joint_table / joint_table.sum(axis=1, keepdims=True)
                outside_means = parent_given_node @ conditional_means[parents[node]]
            node_means = np.where(subtree_masks[node], conditional_means[node], outside_means)
            conditional_means[node] = node_means
            if node in features:
                block = feature_slices[node]
                second_moments[block] = (node_means[:, block].T * marginals[node]) @ node_means
                # Features of the same node share its noise, so they need the observed marginal.
                values = features[node]
                observed_marginal = marginals[node] @ confusion_matrices[node]
                second_moments[block, block] = (values.T * observed_marginal) @ values
        return second_moments, means


def draw_posterior_categories(
    table: FloatArray,
    row_indices: CodeArray | IndexArray | int,
    likelihoods: FloatArray,
    uniform_draws: FloatArray,
) -> CodeArray:
    """Draw categories in proportion to ``table[row_indices]`` times ``likelihoods``.

    ``likelihoods`` has one row for each of ``uniform_draws``, or one row that they all share.
    """
    if len(likelihoods) != 1:
        table = table[row_indices]
        row_indices = np.arange(len(likelihoods))
    weights = table * likelihoods
    return draw_categories(weights / weights.sum(axis=1, keepdims=True), row_indices, uniform_draws)


def draw_categories(
    table: FloatArray, row_indices: CodeArray | IndexArray | int, uniform_draws: FloatArray
) -> CodeArray:
    """Draw a category from each distribution ``table[row_indices]``, by inverting its CDF.

    ``uniform_draws`` has one number in [0, 1) per draw.
    """
    thresholds = table.cumsum(axis=1)[:, :-1]
    threshold_count = thresholds.shape[1]
    if threshold_count > _MAX_LINEAR_SEARCH_LENGTH:
        # Adding each row's index to its thresholds makes one sorted array of all rows.
        flat_thresholds = (thresholds + np.arange(len(thresholds))[:, None]).ravel()
        flat_indices = np.searchsorted(flat_thresholds, uniform_draws + row_indices, "right")
        row_offsets = np.multiply(row_indices, threshold_count, dtype=np.int64)
        return np.asarray((flat_indices - row_offsets).clip(0, threshold_count), np.int16)
    codes = np.zeros(len(uniform_draws), np.int16)
    for category_thresholds in thresholds.T:
        codes += uniform_draws >= category_thresholds[row_indices]
    return codes
