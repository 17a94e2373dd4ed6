"""The maximum-likelihood precision on a graph of columns that have several features."""

import numpy as np
import pytest

from hiddentree.learners.sparse_graph.precision import fit_precision
from hiddentree.statistics.features.moments import FeatureMoments


@pytest.mark.parametrize("residual_deviation", [3, 0.1], ids=["well conditioned", "collinear"])
def test_fit_precision_of_blocks_on_a_dense_graph_solves_the_likelihood_equations(
    residual_deviation,
):
    rng = np.random.default_rng(0)
    feature_counts = np.resize([1, 4, 7], 36)
    feature_count = feature_counts.sum()
    feature_starts = np.append(0, feature_counts.cumsum())
    values = rng.normal(size=(500, feature_count))
    adjacency = rng.random((36, 36)) < 0.25
    for total in range(12, 36):  # Its first feature is the sum of those of two other columns.
        clique = np.append(rng.choice(total, 2, replace=False), total)
        first_features = values[:, feature_starts[clique]]
        values[:, feature_starts[total]] = first_features @ [1, 1, residual_deviation]
        adjacency[np.ix_(clique, clique)] = True
    adjacency |= adjacency.T | np.eye(36, dtype=bool)
    correlation = np.corrcoef(values.T)
    moments = FeatureMoments(
        covariance=correlation,
        error_variances=np.zeros(feature_count),
        feature_starts=feature_starts,
        ordered_mask=feature_counts == 1,
        sample_size=500,
        inflation=np.ones((1, 1)),
    )
    covariance, precision = fit_precision(moments, np.argwhere(np.triu(adjacency, 1)))
    graph_mask = adjacency.repeat(feature_counts, axis=0).repeat(feature_counts, axis=1)
    # Dempster (1972): these three conditions determine the fit.
    np.testing.assert_allclose(covariance[graph_mask], correlation[graph_mask], atol=1e-6)
    assert not precision[~graph_mask].any()
    np.testing.assert_allclose(np.linalg.inv(precision), covariance, atol=1e-4)
