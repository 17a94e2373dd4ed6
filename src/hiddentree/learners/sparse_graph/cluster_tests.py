"""The tests of pairs in clustered rows, at the variance that the clusters' own sums show.

`FeatureMoments.inflation` follows from each column's dependence within clusters. It misses slopes
that differ between clusters, and autocorrelation within short ones. As for the edges of a tree, the
sandwich estimate replaces it where that is larger, and the statistic is referred to Student's t.
"""

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.sparse_graph.pair_tests import PairTests
from hiddentree.statistics.cluster_effects import find_unit_starts
from hiddentree.statistics.features.moments import FeatureMoments, FeatureRows
from hiddentree.statistics.score_products import StandardizedScores

_MAX_FEATURE_COUNT = 4  # Of each column, over which the sandwich is averaged. It bounds the cost.


def compute_robust_p_values(
    tests: PairTests, moments: FeatureMoments, residuals: FeatureRows | None, pairs: IndexArray
) -> FloatArray:
    """Return the p-values of the ``tests`` of ``pairs``, given any clusters of ``residuals``.

    The statistics already allow for ``moments.inflation``.
    """
    if residuals is None or residuals.clusters is None:
        return tests.compute_p_values()
    sample, stride, inflation_matrix = residuals.clusters
    assert sample.cluster_indices is not None
    scores = StandardizedScores(
        residuals.values.T, sample, find_unit_starts(sample.cluster_indices)
    )
    offsets = np.indices((_MAX_FEATURE_COUNT,) * 2).reshape(2, -1).T
    feature_pairs = moments.feature_starts[pairs][:, None] + offsets
    primary_mask, full_mask = (
        (offsets < counts[pairs][:, None]).all(axis=2)
        for counts in (moments.primary_counts, moments.feature_counts)
    )
    ratios = np.zeros(full_mask.shape)
    products = scores.compute_product_moments(feature_pairs[full_mask])
    ratios[full_mask] = scores.compute_sandwich_inflation(feature_pairs[full_mask], products)
    sandwich = np.array([ratios.mean(axis=1, where=mask) for mask in (primary_mask, full_mask)])
    model_inflation = inflation_matrix[*pairs.T]
    inflation = np.maximum(model_inflation, 1 + (sandwich - 1) * stride)
    tests = tests.deflate_statistics(
        inflation / model_inflation, moments.pair_sample_sizes[*pairs.T]
    )
    return scores.apply_student_correction(tests.compute_p_values(), inflation[0], model_inflation)
