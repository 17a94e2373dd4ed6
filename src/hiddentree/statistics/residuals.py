"""Goodness-of-fit residuals for the families whose correlations multiply along paths."""

from collections.abc import Callable

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, reduce_paths
from hiddentree.models.gaussian import compute_implied_correlations
from hiddentree.statistics.base import (
    FISHER_Z_ROW_OFFSET,
    PairwiseStatistics,
    ResidualMatrices,
    count_edge_rows,
)
from hiddentree.statistics.measures import compute_reliability

# Maps a correlation and its two columns' skewness to n times the sample correlation's variance.
CorrelationVarianceFunction = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]

# A pair with fewer rows is not tested. Empirical: a lower limit tests more pairs of a sparse table,
# with a worse normal approximation.
_MIN_TESTED_ROW_COUNT = 10
_MAX_ABS_MEAN = 1 - 1e-9  # Keeps the skewness of a constant ±1 column finite.
_VARIANCE_FLOOR = 1e-12  # Avoids division by zero.


def compute_correlation_residuals(
    pairs: PairwiseStatistics,
    edges: IndexArray,
    strengths: FloatArray,
    noise_rates: FloatArray,
    compute_variance: CorrelationVarianceFunction,
) -> ResidualMatrices:
    """Compare each correlation in ``pairs`` with the product of ``strengths`` along its path.

    The product is attenuated by the columns' ``noise_rates``. The statistic is the squared
    difference over the sum of two variances: of the sample correlation, and of the product by the
    delta method. It is compared with chi-square on one degree of freedom. It is 0 for a pair with
    fewer than `_MIN_TESTED_ROW_COUNT` rows.

    ``compute_variance`` returns n times the variance of a sample correlation, from the true
    correlation and the skewness of its two columns.
    """
    column_count = pairs.column_count
    node_count = max(column_count, int(edges.max(initial=0)) + 1)
    observed_correlations = pairs.correlation
    means = np.zeros(node_count)
    means[:column_count] = np.clip(pairs.column_means, -_MAX_ABS_MEAN, _MAX_ABS_MEAN)
    attenuation = pairs.channel.compute_attenuation(noise_rates)
    reliability = np.ones(node_count)
    reliability[:column_count] = np.where(
        noise_rates > 0, compute_reliability(attenuation, 1 - means[:column_count] ** 2), 1
    )
    skewness = 2 * means / np.sqrt(1 - means**2)  # Of a ±1 variable, up to a common sign.

    implied_correlations = compute_implied_correlations(edges, strengths, reliability)
    edge_correlations = implied_correlations[*edges.T]
    edge_sample_sizes = np.maximum(count_edge_rows(pairs, edges) - FISHER_Z_ROW_OFFSET, 1)
    edge_relative_variances = compute_variance(edge_correlations, *skewness[edges.T]) / (
        edge_sample_sizes * edge_correlations**2 + _VARIANCE_FLOOR
    )
    path_relative_variance = reduce_paths(node_count, edges, edge_relative_variances, np.add)
    implied_correlations = implied_correlations[:column_count, :column_count]
    path_variance = implied_correlations**2 * path_relative_variance[:column_count, :column_count]

    pair_skewness = skewness[:column_count, None], skewness[:column_count]
    sample_sizes = np.maximum(pairs.n - FISHER_Z_ROW_OFFSET, 1)
    row_variance = np.maximum(
        compute_variance(implied_correlations, *pair_skewness),
        compute_variance(observed_correlations, *pair_skewness),
    )
    statistic = (observed_correlations - implied_correlations) ** 2 / (
        row_variance / sample_sizes + path_variance + _VARIANCE_FLOOR
    )
    # A residual can bring a correlation to 0, where its variance is 1 / n.
    residual_variance = np.maximum(row_variance, 1) / sample_sizes + path_variance
    column_reliability = reliability[:column_count]
    residual_variance /= np.outer(column_reliability, column_reliability) + _VARIANCE_FLOOR
    untested_mask = pairs.n < _MIN_TESTED_ROW_COUNT
    return ResidualMatrices(
        observed_correlations,
        implied_correlations,
        statistic=np.where(untested_mask, 0, statistic),
        degrees_of_freedom=np.ones(1),
        residual_variance=np.where(untested_mask, np.inf, residual_variance),
    )
