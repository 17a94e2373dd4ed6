"""Each column's neighbours by stepwise regression, and the tests of pairs given them."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtri

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.fourth_moments import REGRESSION_SHRINKAGE
from hiddentree.learners.sparse_graph.pair_tests import (
    PairTests,
    compute_block_tests,
    to_chi_square,
)
from hiddentree.statistics.features.blocks import reduce_to_columns
from hiddentree.statistics.features.moments import FeatureMoments, FeatureRows
from hiddentree.statistics.stepwise import ENTRY_THRESHOLD_FRACTION, StepwiseFit, regress_stepwise

# The expected number of spurious terms in a column's regression. Empirical: an omitted neighbour
# creates false edges, whereas a spurious one costs only a degree of freedom.
_SPURIOUS_TERM_COUNT = 0.1
# Of the sample size. Empirical: the limit on the features that a block test conditions on.
_MAX_CONDITIONING_FRACTION = 0.5


class Neighborhoods(NamedTuple):
    """The stepwise regression of every feature on the features of the other columns.

    Attributes
    ----------
    moments
        The moments of the features.
    fits
        The regression of each feature.
    statistics
        Of shape (p, p): at [u, v], the chi-square statistics of v's features in the regressions of
        u's features, summed. Dependent rows are allowed for.
    neighbor_mask
        Of shape (p, p): at [u, v], whether a regression of u has a feature of v.
    """

    moments: FeatureMoments
    fits: list[StepwiseFit]
    statistics: FloatArray
    neighbor_mask: BoolArray

    def test_pairs(self, pairs: IndexArray) -> PairTests:
        """Test each of ``pairs`` given either column's other neighbours, and average the two."""
        moments = self.moments
        directed_pairs = np.vstack([pairs, pairs[:, ::-1]])
        columns, others = directed_pairs.T
        tests = PairTests.from_single_tests(self.statistics[columns, others])
        # A regression may have only a part of a block, which a test must condition on wholly.
        block_mask = moments.feature_counts > 1
        near_block_mask = block_mask | self.neighbor_mask[:, block_mask].any(axis=1)
        retested_mask = near_block_mask[columns] | block_mask[others]
        for column in np.unique(columns[retested_mask]).tolist():
            indices = np.flatnonzero(retested_mask & (columns == column))
            tests.statistics[:, indices], tests.degrees_of_freedom[:, indices] = (
                compute_block_tests(moments, column, others[indices], self._limit_neighbors(column))
            )
        return PairTests(*(values.reshape(2, 2, len(pairs)).mean(axis=1) for values in tests))

    def _limit_neighbors(self, column: int) -> BoolArray:
        """Return the mask of the most significant neighbours of ``column`` that the rows allow."""
        feature_counts = self.moments.feature_counts
        neighbor_mask = self.neighbor_mask[column].copy()
        ranking = np.argsort(-self.statistics[column] / feature_counts, kind="stable")
        cumulative_counts = np.cumsum((feature_counts * neighbor_mask)[ranking])
        max_count = _MAX_CONDITIONING_FRACTION * self.moments.sample_size
        neighbor_mask[ranking[cumulative_counts > max_count]] = False
        return neighbor_mask

    def compute_residuals(self, rows: FeatureRows) -> FeatureRows:
        """Return the residuals of every feature's regression in ``rows``."""
        residuals = np.empty_like(rows.values)
        for feature, fit in enumerate(self.fits):
            coefficients = REGRESSION_SHRINKAGE * fit.coefficients
            residuals[feature] = rows.values[feature] - coefficients @ rows.values[fit.terms]
        return rows._replace(values=residuals)


def select_neighborhoods(moments: FeatureMoments, constraints: SearchConstraints) -> Neighborhoods:
    """Regress each feature stepwise on those of other columns (Meinshausen and Bühlmann 2006).

    The edges that ``constraints`` requires are always regressors, and those it forbids never.
    """
    feature_counts = moments.feature_counts
    distinct_counts, count_indices = np.unique(feature_counts, return_inverse=True)
    term_counts = max(moments.column_count - 1, 1) * np.outer(distinct_counts, distinct_counts)
    critical_values = chdtri(1, _SPURIOUS_TERM_COUNT / term_counts)
    thresholds = critical_values[np.ix_(count_indices, count_indices)] * moments.inflation
    np.fill_diagonal(thresholds, np.inf)
    for edges, threshold in (constraints.forbidden_edges, np.inf), (constraints.required_edges, 0):
        thresholds[*edges.T] = thresholds[*edges.T[::-1]] = threshold
    exit_thresholds = np.array(moments.expand_to_features(thresholds))
    fits = [
        regress_stepwise(
            moments.covariance,
            feature,
            moments.sample_size,
            ENTRY_THRESHOLD_FRACTION * feature_thresholds,
            feature_thresholds,
            moments.error_variances,
        )
        for feature, feature_thresholds in enumerate(exit_thresholds)
    ]
    term_mask = np.zeros(moments.covariance.shape, bool)
    for feature, fit in enumerate(fits):
        term_mask[feature, fit.terms] = True
    given_counts = term_mask.sum(axis=1, keepdims=True) - term_mask
    statistics = to_chi_square(
        np.array([fit.squared_correlations for fit in fits]),
        moments.expand_to_features(moments.pair_sample_sizes) - given_counts - 1,
    )
    return Neighborhoods(
        moments,
        fits,
        reduce_to_columns(np.add, statistics, moments.feature_starts),
        reduce_to_columns(np.logical_or, term_mask, moments.feature_starts),
    )
