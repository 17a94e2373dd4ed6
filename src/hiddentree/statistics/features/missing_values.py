"""The covariance of features with missing values, by EM (Dempster, Laird and Rubin 1977).

Pairwise-complete correlations come from different rows, so their errors do not cancel in a partial
correlation, and they are biased if whether a value is missing depends on other columns. The normal
maximum-likelihood estimate has neither fault.

Missing values are predicted from a covariance that is shrunk toward a tree, by one row for each
feature. So EM is defined for columns that share few rows or none, and for more columns than rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray

# Multiplications in all E-steps together: about three seconds. Inverting the precision of a row's
# missing features costs `_ENTRY_COST` for each entry (empirical).
_MAX_TOTAL_COST = 6e10
_ENTRY_COST = 600
_MIN_STEP_COUNT = 15  # Empirical: enough if a tenth of the values are missing.
_MAX_STEP_COUNT = 150  # Empirical: a limit on the cost.
_TOLERANCE = 0.01  # EM stops when no partial correlation moves by this many standard errors.
_BATCH_VALUE_COUNT = 1 << 20  # Rows times missing features times features: 8 MiB.
_MAX_TREE_CORRELATION = 1 - 1e-6  # Keeps the tree of duplicate columns positive definite.
_VARIANCE_FLOOR = 1e-13  # Of a standardized feature. Less is rounding error.


class CompletedRows(NamedTuple):
    """The result of EM for d features.

    Attributes
    ----------
    correlation
        Of shape (d, d), and positive semidefinite.
    values
        Of shape (d, rows): the centered features, with conditional means for the missing ones.
    information
        Of shape (d, d): the proportion of the information on each partial correlation that the
        observed values retain. Each pair's is the mean product of two proportions.
    observed_proportions
        The mean of those proportions, for each feature.
    """

    correlation: FloatArray
    values: FloatArray
    information: FloatArray
    observed_proportions: FloatArray


def compute_em_step_limit(missing_counts: IndexArray, feature_count: int) -> int:
    """Return the limit on the E-steps for rows with ``missing_counts``; 0 if it is too low."""
    cost = (np.count_nonzero(missing_counts) + feature_count) * float(feature_count) ** 2
    cost += _ENTRY_COST * float(missing_counts @ (missing_counts + 1.0))
    step_count = int(min(_MAX_TOTAL_COST / cost, _MAX_STEP_COUNT))
    return step_count if step_count >= _MIN_STEP_COUNT else 0


def complete_rows(
    values: FloatArray,
    weights: FloatArray,
    pairwise_correlation: FloatArray,
    row_counts: NumericArray,
    max_step_count: int,
) -> CompletedRows:
    """Run at most ``max_step_count`` steps of EM on ``values``, of shape (features, rows).

    The features have about the mean 0 and the variance 1, and NaN for a missing value. ``weights``
    are in effective rows. ``row_counts`` has the rows behind each ``pairwise_correlation``.
    """
    rows = _IncompleteRows(values.T, weights, _fit_tree(pairwise_correlation, row_counts))
    moments = rows.prior_moments
    # Plain EM is slow if much is missing, so every third step starts from the squared extrapolation
    # of Varadhan and Roland (2008).
    for _ in range(max_step_count // 3):
        first_moments = rows.update_moments(moments)
        second_moments = rows.update_moments(first_moments)
        step, next_step = first_moments - moments, second_moments - first_moments
        precision = rows.compute_model(second_moments)[1]
        regressions = precision / np.sqrt(precision.diagonal())
        partial_steps = regressions.T @ next_step[1:, 1:] @ regressions
        if abs(partial_steps).max() * rows.total_weight**0.5 < _TOLERANCE:
            moments = second_moments
            break
        curvature = next_step - step
        step_size = np.linalg.norm(step) / (np.linalg.norm(curvature) + _VARIANCE_FLOOR)
        extrapolation = moments + 2 * step_size * step + step_size**2 * curvature
        is_valid = (
            step_size > 1 and np.linalg.eigvalsh(rows.shrink_covariance(extrapolation))[0] > 0
        )
        moments = rows.update_moments(extrapolation if is_valid else second_moments)
    means = moments[0, 1:]
    covariance = moments[1:, 1:] - np.outer(means, means)
    variances = covariance.diagonal()
    scales = np.sqrt(np.where(variances > _VARIANCE_FLOOR, variances, np.inf))
    correlation = (covariance + covariance.T) / (2 * np.outer(scales, scales))
    np.fill_diagonal(correlation, 1)
    centered_values = np.ascontiguousarray(((rows.values - means) / scales).T)
    return CompletedRows(correlation, centered_values, *rows.compute_information(moments))


def _fit_tree(correlation: FloatArray, row_counts: NumericArray) -> FloatArray:
    """Return the correlations that the maximum spanning tree of ``correlation`` implies.

    A correlation counts less its variance under independence, one over its ``row_counts`` less 1.
    """
    null_variances = 1 / np.maximum(row_counts - 1, 1)
    squares = (correlation**2 - null_variances).clip(0, _MAX_TREE_CORRELATION**2)
    tree = np.eye(len(squares))
    parents = np.zeros(len(squares), np.int64)
    gains = squares[0].copy()
    gains[0] = -1  # Marks a feature that is in the tree.
    for _ in range(len(squares) - 1):
        child = gains.argmax()
        parent = parents[child]
        edge_correlation = np.copysign(gains[child] ** 0.5, correlation[child, parent])
        tree[child] = tree[:, child] = edge_correlation * tree[parent]
        tree[child, child] = 1
        gains[child] = -1
        closer_mask = (gains >= 0) & (squares[child] > gains)
        gains[closer_mask] = squares[child, closer_mask]
        parents[closer_mask] = child
    return tree


class _IncompleteRows:
    """The weighted rows ``values`` (rows, features), whose missing entries EM fills in a copy.

    *Moments* are the mean products of the constant 1 and the features, of shape (d + 1, d + 1).
    """

    def __init__(self, values: FloatArray, weights: FloatArray, prior: FloatArray) -> None:
        self.total_weight = max(float(weights.sum()), 1)
        self.prior_moments = np.pad(prior, (1, 0))
        self.prior_moments[0, 0] = 1
        self._proportions = weights / weights.sum()
        self._missing_mask = np.isnan(values)
        self.values = np.where(self._missing_mask, 0, values).copy("C")
        missing_counts = self._missing_mask.sum(axis=1)
        self._complete_moments = self._sum_products(missing_counts == 0)
        self._incomplete_mask = missing_counts > 0
        self._batches = list(self._iter_batches(missing_counts))

    def _iter_batches(
        self, missing_counts: IndexArray
    ) -> Iterator[tuple[IndexArray, IndexArray, IndexArray]]:
        """Yield rows that lack equally many features, their distinct patterns, and each row's.

        A pattern lists the indices of the missing features.
        """
        feature_count = self.values.shape[1]
        for count in np.unique(missing_counts[self._incomplete_mask]).tolist():
            all_rows = np.flatnonzero(missing_counts == count)
            batch_size = max(_BATCH_VALUE_COUNT // (count * feature_count), 1)
            for rows in np.split(all_rows, range(batch_size, len(all_rows), batch_size)):
                indices = np.nonzero(self._missing_mask[rows])[1].reshape(-1, count)
                keys = np.ascontiguousarray(indices).view(f"V{count * indices.itemsize}")[:, 0]
                _, first_rows, pattern_indices = np.unique(keys, True, True)
                yield rows, indices[first_rows], pattern_indices

    def _sum_products(self, row_mask: BoolArray) -> FloatArray:
        """Return the contribution to the moments of the current values of ``row_mask``."""
        roots = np.sqrt(self._proportions[row_mask, None])
        weighted_values = np.hstack([roots, roots * self.values[row_mask]])
        return np.asarray(weighted_values.T @ weighted_values)

    def shrink_covariance(self, moments: FloatArray) -> FloatArray:
        """Return the covariance of ``moments``, averaged with one row of the prior per feature."""
        means = moments[0, 1:]
        covariance = moments[1:, 1:] - np.outer(means, means)
        prior_proportion = len(means) / (len(means) + self.total_weight)
        return covariance + prior_proportion * (self.prior_moments[1:, 1:] - covariance)

    def compute_model(self, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the means and the precision from which ``moments`` predict missing values."""
        return moments[0, 1:], np.linalg.inv(self.shrink_covariance(moments))

    def update_moments(self, moments: FloatArray) -> FloatArray:
        """Fill the missing values from ``moments``, and return the moments after that EM step."""
        means, precision = self.compute_model(moments)
        conditional_sums = np.zeros(precision.size)
        for rows, patterns, pattern_indices in self._batches:
            entries = patterns[:, :, None] * len(means) + patterns[:, None, :]
            covariances = np.linalg.inv(precision.take(entries))
            indices = patterns[pattern_indices]
            gradients = np.take_along_axis((self.values[rows] - means) @ precision, indices, 1)
            self.values[rows[:, None], indices] -= np.matvec(
                covariances[pattern_indices], gradients
            )
            covariances *= np.bincount(pattern_indices, self._proportions[rows])[:, None, None]
            np.add.at(conditional_sums, entries.ravel(), covariances.ravel())
        updated_moments = self._complete_moments + self._sum_products(self._incomplete_mask)
        updated_moments[1:, 1:] += conditional_sums.reshape(precision.shape)
        return updated_moments

    def compute_information(self, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return `CompletedRows.information` and ``observed_proportions`` under ``moments``.

        Each feature has a residual from its regression on all others. A row observes a proportion
        of that residual's variance: none if the feature is missing, and less than all if a
        regressor is. A pair's information is the mean product of its two proportions.
        """
        precision = self.compute_model(moments)[1]
        information = np.full(precision.shape, self._complete_moments[0, 0])
        mean_proportions = information[0].copy()
        for rows, patterns, pattern_indices in self._batches:
            covariances = np.linalg.inv(precision[patterns[:, :, None], patterns[:, None, :]])
            couplings = precision[patterns]
            lost_precision = np.einsum("pmf,pmf->pf", couplings, covariances @ couplings)
            proportions = (1 - lost_precision / precision.diagonal()).clip(0)
            pattern_weights = np.bincount(pattern_indices, self._proportions[rows])
            information += proportions.T * pattern_weights @ proportions
            mean_proportions += pattern_weights @ proportions
        return information, mean_proportions
