"""Chi-square tests that two columns are independent given the neighbours of one of them."""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import chdtrc

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.mixed.table_tests import TABLE_TEST_ALPHA_FRACTION
from hiddentree.statistics.stepwise import MAX_SQUARED_CORRELATION

_RIDGE = 1e-9  # For correlations. It keeps the regression on collinear neighbours defined.


class PairTests(NamedTuple):
    """Two tests for each of some pairs of columns, as arrays of shape (2, pairs).

    The first is of the *primary* features: the score of an ordered column, and all contrasts of a
    nominal one. The second is of all features, and equals the first if the pair has no others.
    """

    statistics: FloatArray
    degrees_of_freedom: FloatArray

    @classmethod
    def from_single_tests(cls, statistics: FloatArray) -> Self:
        """Return the tests of pairs that have one feature in each column."""
        return cls(np.tile(statistics, (2, 1)), np.ones((2, len(statistics))))

    def deflate_statistics(self, inflation: FloatArray, sample_sizes: FloatArray) -> Self:
        """Return the tests of pairs with ``sample_sizes``, at ``inflation`` times their variance.

        It divides the squared correlation, and not the statistic, which grows without bound as
        that nears 1. So a few rows in which rare values coincide count as a few rows, however
        well they fit. Blocks count as equal canonical correlations: the root of the degrees of
        freedom in number.
        """
        scales = sample_sizes * np.sqrt(np.maximum(self.degrees_of_freedom, 1))
        squared_correlations = -np.expm1(-self.statistics / scales)
        deflated_squares = np.minimum(squared_correlations / inflation, MAX_SQUARED_CORRELATION)
        statistics = -scales * np.log1p(-deflated_squares)
        return self._replace(statistics=np.where(inflation > 1, statistics, self.statistics))

    def compute_p_values(self) -> FloatArray:
        """Combine each pair's two tests by a weighted Bonferroni correction, if they differ."""
        primary, full = chdtrc(np.maximum(self.degrees_of_freedom, 1), self.statistics)
        combined = np.minimum(
            primary / (1 - TABLE_TEST_ALPHA_FRACTION), full / TABLE_TEST_ALPHA_FRACTION
        )
        is_distinct = self.degrees_of_freedom[1] > self.degrees_of_freedom[0]
        return np.where(is_distinct, np.minimum(combined, 1), primary)


def to_chi_square(
    squared_correlations: FloatArray, residual_sample_size: NumericArray | float
) -> FloatArray:
    """Return the likelihood-ratio statistics of partial ``squared_correlations``.

    ``residual_sample_size`` is the sample size less the conditioning features, and less half of the
    two tested blocks' features. A further 3/2 completes the correction of Bartlett (1939).
    """
    factor = np.maximum(residual_sample_size - 3 / 2, 0)
    return -factor * np.log1p(-np.minimum(squared_correlations, MAX_SQUARED_CORRELATION))


def compute_block_tests(
    moments: FeatureMoments, column: int, others: IndexArray, neighbor_mask: BoolArray
) -> PairTests:
    """Test ``column`` against each of ``others``, by their partial canonical correlations.

    Each test conditions on all features of the remaining columns in ``neighbor_mask``. It uses
    their mean square, as Pillai (1955) does: Wilks' statistic is infinite if one correlation is 1,
    which it is whenever two categories with one row each coincide.
    """
    tests = PairTests(*np.zeros((2, 2, len(others))))
    primary_counts = moments.primary_counts
    own_features = moments.get_feature_indices(column)
    own_count = len(own_features)
    neighbor_features = np.flatnonzero(neighbor_mask[moments.column_indices])
    for position, other in enumerate(others.tolist()):
        given = neighbor_features[moments.column_indices[neighbor_features] != other]
        tested = np.concatenate([own_features, moments.get_feature_indices(other)])
        covariance, observed_covariance = _condition_features(moments, tested, given)
        primary_sizes = primary_counts[column], primary_counts[other]
        full_sizes = own_count, len(tested) - own_count
        for sizes in dict.fromkeys([primary_sizes, full_sizes]):
            u, v = slice(sizes[0]), slice(own_count, own_count + sizes[1])
            u_whitening = compute_whitening(observed_covariance[u, u])
            v_whitening = compute_whitening(observed_covariance[v, v])
            cross_covariance = u_whitening @ covariance[u, v] @ v_whitening.T
            correlations = np.linalg.svdvals(cross_covariance)
            sample_size = moments.pair_sample_sizes[column, other] - len(given)
            sample_size -= sum(cross_covariance.shape) / 2
            # The full test is written last, and is the primary one unless it has more features.
            rows = slice(int(sizes != primary_sizes), None)
            mean_square = np.minimum(correlations**2, 1).sum() / max(len(correlations), 1)
            statistic = len(correlations) * to_chi_square(mean_square, sample_size)
            tests.statistics[rows, position] = statistic
            tests.degrees_of_freedom[rows, position] = cross_covariance.size
    return tests


def _condition_features(
    moments: FeatureMoments, tested: IndexArray, given: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the error-free and the observed covariance of the ``tested`` features' residuals."""
    given_covariance = moments.covariance[given[:, None], given]
    given_covariance.flat[:: len(given) + 1] += _RIDGE
    cross_covariance = moments.covariance[given[:, None], tested]
    coefficients = np.linalg.solve(given_covariance, cross_covariance)
    covariance = moments.covariance[tested[:, None], tested] - cross_covariance.T @ coefficients
    error_covariance = coefficients.T * moments.error_variances[given] @ coefficients
    error_covariance.flat[:: len(tested) + 1] += moments.error_variances[tested]
    return covariance, covariance + error_covariance
