"""The moments of the columns' features."""

import numpy as np

from hiddentree.statistics.features.moments import FeatureMoments, FeatureRows


def test_select_primary_features_with_missing_values_selects_their_overlap_ratios():
    matrix = np.arange(9.0).reshape(3, 3)
    weights = np.full(3, 1 / 3)
    moments = FeatureMoments(
        covariance=np.eye(3),
        error_variances=np.zeros(3),
        feature_starts=np.array([0, 2, 3]),
        ordered_mask=np.ones(2, bool),
        sample_size=3,
        inflation=np.ones((1, 1)),
        rows=FeatureRows(matrix, weights, weights, overlap_ratios=matrix),
    )
    indices, primary_moments = moments.select_primary_features()
    assert indices.tolist() == [0, 2]
    assert primary_moments.rows.overlap_ratios.tolist() == [[0, 2], [6, 8]]
