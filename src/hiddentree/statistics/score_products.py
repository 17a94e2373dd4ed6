"""The correlations of some pairs of scores, and the sandwich estimates of their variances."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.base import to_absolute_z_scores
from hiddentree.statistics.cluster_effects import RowSample
from hiddentree.statistics.pair_products import iter_pair_batches, sum_pair_products

_MAX_ABS_CORRELATION = 1 - 1e-6  # Keeps the variance of duplicate columns positive.
_DIVISOR_FLOOR = 1e-12


class ProductMoments(NamedTuple):
    """The moments of the products of some pairs of scores, with one entry per pair.

    Attributes
    ----------
    correlation
        The mean product r.
    variance_ratio
        The variance of r in independent rows, over that of normal columns, and at least 1.
    row_variance
        The weighted sum of the squares of the influence function xy - r (x² + y²) / 2.
    """

    correlation: FloatArray
    variance_ratio: FloatArray
    row_variance: FloatArray


class StandardizedScores:
    """The ``scores`` (rows, columns) of ``sample``, standardized, with 0 for a missing value.

    ``unit_starts`` has the first row of each sampling unit.
    """

    def __init__(self, scores: FloatArray, sample: RowSample, unit_starts: IndexArray) -> None:
        self._sample = sample
        self._unit_starts = unit_starts
        self._proportions = sample.weights / sample.weights.sum()
        observed_proportions = self._proportions @ ~np.isnan(scores) + _DIVISOR_FLOOR
        means = self._proportions @ replace_nan_with_zero(scores) / observed_proportions
        centered_scores = replace_nan_with_zero(scores - means)
        standard_deviations = np.sqrt(self._proportions @ centered_scores**2)
        self.varying_mask = standard_deviations > _DIVISOR_FLOOR**0.5
        scales = np.where(self.varying_mask, standard_deviations, np.inf)
        self._columns = np.ascontiguousarray((centered_scores / scales).T)
        squares = self._columns**2
        self.skewness = (squares * self._columns) @ self._proportions
        self.excess_kurtosis = squares**2 @ self._proportions - 3
        # Unequal units count as fewer equal ones (Carter, Schnepel and Steigerwald 2017).
        squared_sizes = np.add.reduceat(sample.weights, unit_starts) ** 2
        self._unit_degrees_of_freedom = max(
            squared_sizes.sum() ** 2 / (squared_sizes**2).sum() - 1, 1
        )

    def compute_product_moments(self, edges: IndexArray) -> ProductMoments:
        """Return the moments of ``edges``."""
        squared_weights = self._sample.squared_weights
        indices, edges = np.unique(edges, return_inverse=True)
        scores = self._columns[indices]
        squares = scores**2
        weighted_squares = squares * squared_weights
        r = sum_pair_products(scores * self._proportions, scores, edges)
        both_directions = np.vstack([edges, edges[:, ::-1]])
        cubic_sums = sum_pair_products(weighted_squares * scores, scores, both_directions)
        row_variance = (
            (1 + r**2 / 2) * sum_pair_products(weighted_squares, squares, edges)
            - r * cubic_sums.reshape(2, -1).sum(axis=0)
            + r**2 / 4 * np.vecdot(weighted_squares, squares)[edges].sum(axis=1)
        ).clip(0)
        bounded_r = r.clip(-_MAX_ABS_CORRELATION, _MAX_ABS_CORRELATION)
        normal_variance = squared_weights.sum() * (1 - bounded_r**2) ** 2
        return ProductMoments(
            bounded_r, np.maximum(row_variance / normal_variance, 1), row_variance
        )

    def compute_sandwich_inflation(self, edges: IndexArray, moments: ProductMoments) -> FloatArray:
        """Return the variance of each edge's r from the units' sums, over that in independent rows.

        ``moments`` are those of ``edges``.
        """
        weighted_scores = self._columns * self._sample.weights
        unit_squares = np.add.reduceat(weighted_scores * self._columns, self._unit_starts, axis=1)
        unit_variance = np.empty(len(edges))
        for batch in iter_pair_batches(len(edges), len(self._proportions)):
            u, v = edges[batch].T
            products = weighted_scores[u]
            products *= self._columns[v]
            unit_sums = np.add.reduceat(products, self._unit_starts, axis=1)
            r = unit_sums.sum(axis=1, keepdims=True) / self._sample.weights.sum()
            unit_sums -= r / 2 * (unit_squares[u] + unit_squares[v])
            unit_variance[batch] = np.vecdot(unit_sums, unit_sums)
        unit_count = len(self._unit_starts)
        unit_variance *= unit_count / max(unit_count - 1, 1)  # The sums total 0.
        return unit_variance / (moments.row_variance + _DIVISOR_FLOOR)

    def apply_student_correction(
        self, p_values: FloatArray, inflation: FloatArray, model_inflation: FloatArray
    ) -> FloatArray:
        """Refer the z-scores of ``p_values`` to Student's t, if ``inflation`` is a sandwich's.

        The degrees of freedom are Satterthwaite's (1946): only the excess of ``inflation`` over
        ``model_inflation`` is estimated from the sampling units.
        """
        excess = np.maximum(inflation - model_inflation, _DIVISOR_FLOOR)
        degrees_of_freedom = self._unit_degrees_of_freedom * (inflation / excess) ** 2
        return np.asarray(2 * stdtr(degrees_of_freedom, -to_absolute_z_scores(p_values)))
