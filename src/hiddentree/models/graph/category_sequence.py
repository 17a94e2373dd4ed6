"""Observed discrete columns as a sequence of linear probability models.

A column's contrasts f are orthonormal under its probabilities π. If m is their best linear
prediction from the earlier columns, category c has the probability π_c (1 + f_c · m). This is the
conditional linear family of Qaqish (2003). It reproduces every pair's joint table as long as no
probability leaves [0, 1], and so is exact for a tree whose parents precede their children.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import block_diag

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.distinct_rows import find_distinct_rows
from hiddentree.models.graph.row_groups import (
    LOG_2PI,
    compute_normal_log_densities,
    iter_row_groups,
    multiply_rows,
)

# A linear prediction of 0 becomes a fraction of the category's marginal probability: the floor. A
# prediction from one column is exact, and needs almost none. Several columns combine nonlinearly,
# so the floor grows with the share of the explained variance that the best single one leaves. Both
# limits are empirical: a lower floor suits impossible combinations, a higher one weak predictors.
_MIN_FLOOR = 0.01
_MAX_FLOOR = 0.3
_MIN_RATIO = 1e-12  # Of a probability to the marginal one, despite round-off.


class CategoryBlock(NamedTuple):
    """An observed discrete column, whose features are at ``feature_slice``.

    ``contrasts`` has the shape (features, categories). It and ``probabilities`` describe the clean
    categories, which ``confusion_matrix`` maps to the observed ones.
    """

    feature_slice: slice
    contrasts: FloatArray
    probabilities: FloatArray
    confusion_matrix: FloatArray


def _rectify_ratios(ratios: FloatArray, floors: FloatArray) -> FloatArray:
    """Map linear predictions to positive ones, on a hyperbola with the asymptotes 0 and x."""
    return np.maximum((ratios + np.sqrt(ratios**2 + 4 * floors**2)) / 2, _MIN_RATIO)


class _FilteredGroup(NamedTuple):
    """The Cholesky factorization of the known features of ``rows``.

    Attributes
    ----------
    known_masks, whitening : ndarray of shapes (rows or 1, d) and (rows or 1, d, d)
        The mask of the known features, and the inverse factor.
    block_factors : ndarray of shape (rows or 1, d, d)
        The diagonal blocks of the factor.
    innovations, means : ndarray of shape (rows, d)
        The whitened features, and the prediction of each feature from the earlier blocks.
    """

    rows: IndexArray
    known_masks: BoolArray
    whitening: FloatArray
    block_factors: FloatArray
    innovations: FloatArray
    means: FloatArray


class CategorySequence:
    """The distribution of ``blocks``, in their order, given the features that precede the first.

    ``covariance`` is that of all those clean features, and ``error_covariance`` that of their
    errors. In each method, ``features`` has the shape (rows, features) and ``codes``, the observed
    categories, the shape (rows, blocks). A missing value is NaN or -1, and leaves the sequence.
    """

    def __init__(
        self, blocks: Sequence[CategoryBlock], covariance: FloatArray, error_covariance: FloatArray
    ) -> None:
        self.blocks = blocks
        self._covariance = covariance
        self._observed_covariance = covariance + error_covariance
        self._category_starts = np.cumsum([0, *(len(block.probabilities) for block in blocks)])
        self._start_by_feature = np.arange(len(covariance))
        self._contrasts = np.zeros((len(covariance), self._category_starts[-1]))
        self._probabilities = np.zeros(self._category_starts[-1])
        for index, block in enumerate(blocks):
            category_slice = slice(*self._category_starts[index : index + 2])
            self._start_by_feature[block.feature_slice] = block.feature_slice.start
            self._contrasts[block.feature_slice, category_slice] = block.contrasts
            self._probabilities[category_slice] = block.probabilities

    def compute_log_likelihoods(
        self, features: FloatArray, codes: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each block's conditional log-probability, and the features' normal log-density."""
        log_probabilities = np.zeros(codes.shape)
        log_densities = np.zeros(len(codes))
        for group in self._filter_rows(features):
            if self.blocks:
                log_probabilities[group.rows] = self._score_codes(
                    group.means[:, None], codes[group.rows]
                )[:, 0]
            log_densities[group.rows] = np.log(group.whitening.diagonal(axis1=1, axis2=2)).sum(
                axis=1
            ) - 0.5 * (group.innovations**2 + LOG_2PI * group.known_masks).sum(axis=1)
        return log_probabilities, log_densities

    def compute_log_weights(
        self, features: FloatArray, codes: IndexArray, target_masks: BoolArray
    ) -> list[FloatArray]:
        """Return the log-posterior of each block's clean category, less its normal log-density.

        Adding the normal log-density of the contrasts given further evidence applies Bayes' rule to
        that evidence. Each array has the shape (rows, categories), and is computed, up to a term
        per row, where ``target_masks``, of the shape of ``codes``, is true. Rows with equal
        ``codes`` must have equal masks.
        """
        if not self.blocks or self.blocks[0].feature_slice.start > 0:
            return self._compute_row_log_weights(features, codes, target_masks)
        # No continuous covariate leads the sequence, so the codes determine the features.
        rows, distinct_indices = find_distinct_rows(codes.T + 1)
        log_weights = self._compute_row_log_weights(features[rows], codes[rows], target_masks[rows])
        return [weights.take(distinct_indices, axis=0) for weights in log_weights]

    def _compute_row_log_weights(
        self, features: FloatArray, codes: IndexArray, target_masks: BoolArray
    ) -> list[FloatArray]:
        """Return `compute_log_weights`, with every row computed separately."""
        log_weights = [np.zeros((len(codes), len(block.probabilities))) for block in self.blocks]
        target_rows = np.flatnonzero(target_masks.any(axis=1))
        for group in self._filter_rows(features[target_rows]):
            rows = target_rows[group.rows]
            for index in np.flatnonzero(target_masks[rows].any(axis=0)).tolist():
                row_mask = target_masks[rows, index]
                subgroup = _FilteredGroup._make(
                    array if len(array) == 1 else array[row_mask] for array in group
                )
                log_weights[index][rows[row_mask]] = self._compute_block_log_weights(
                    index, subgroup, codes[rows[row_mask]]
                )
        return log_weights

    def predict_next_block(self, index: int, features: FloatArray) -> FloatArray:
        """Return the clean probabilities of block ``index``, given all earlier ``features``."""
        block = self.blocks[index]
        earlier_slice = slice(block.feature_slice.start)
        means = (
            features[:, earlier_slice] @ self._coefficients[block.feature_slice, earlier_slice].T
        )
        return self._predict_probabilities(index, means)

    def _predict_probabilities(self, index: int, means: FloatArray) -> FloatArray:
        """Return the clean probabilities of block ``index``, at predicted contrasts ``means``."""
        block = self.blocks[index]
        ratios = _rectify_ratios(1 + means @ block.contrasts, self._floors[index])
        weights = block.probabilities * ratios
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def _floors(self) -> FloatArray:
        """The floor of each block, between `_MIN_FLOOR` and `_MAX_FLOOR`."""
        floors = np.full(len(self.blocks), _MIN_FLOOR)
        for index, block in enumerate(self.blocks):
            start = block.feature_slice.start
            cross_covariance = self._covariance[block.feature_slice, :start]
            total = np.vdot(cross_covariance, self._coefficients[block.feature_slice, :start])
            squares = (cross_covariance**2).sum(axis=0) / self._observed_covariance.diagonal()[
                :start
            ]
            largest = np.bincount(self._start_by_feature[:start], squares).max(initial=0)
            if total > largest:
                floors[index] += (_MAX_FLOOR - _MIN_FLOOR) * (1 - largest / total)
        return floors

    @cached_property
    def _coefficients(self) -> FloatArray:
        """The coefficients of each feature's regression on all earlier blocks."""
        (group,) = self._filter_rows(np.zeros((1, len(self._covariance))))
        return np.asarray(
            np.eye(len(self._covariance)) - (group.block_factors @ group.whitening)[0]
        )

    def _filter_rows(self, features: FloatArray) -> Iterator[_FilteredGroup]:
        """Yield the factorization of all rows of ``features``, by group."""
        feature_count = len(self._covariance)
        if not feature_count:
            return
        block_mask = self._start_by_feature[:, None] == self._start_by_feature
        max_category_count = int(np.diff(self._category_starts).max(initial=1))

        def count_row_values(_: int, is_shared: bool) -> int:
            """Return the size of the largest array that a row does not share with others."""
            if is_shared:
                return feature_count * max_category_count
            return feature_count * max(feature_count, max_category_count**2)

        for rows, unknown_masks in iter_row_groups(np.isnan(features), count_row_values):
            # An unknown feature is replaced by an independent one that has the value 0.
            pair_masks = unknown_masks[:, :, None] | unknown_masks[:, None, :]
            factors = np.linalg.cholesky(
                np.where(pair_masks, np.eye(feature_count), self._observed_covariance)
            )
            whitening = np.linalg.inv(factors)
            block_factors = factors * block_mask
            known_features = np.where(unknown_masks, 0, features[rows])
            innovations = multiply_rows(whitening, known_features)
            means = known_features - multiply_rows(block_factors, innovations)
            yield _FilteredGroup(rows, ~unknown_masks, whitening, block_factors, innovations, means)

    @cached_property
    def _likelihood_table(self) -> FloatArray:
        """The probability of each observed category (row) given each clean one, for all blocks."""
        return np.asarray(block_diag(*(block.confusion_matrix.T for block in self.blocks)))

    def _score_codes(self, means: FloatArray, codes: IndexArray) -> FloatArray:
        """Return the log-probabilities of ``codes`` at ``means``, or 0 for a missing code.

        ``means`` has the shape (rows, alternatives, features), and the result (rows, alternatives,
        blocks).
        """
        category_counts = np.diff(self._category_starts)
        starts = self._category_starts[:-1]
        table_rows = (starts + codes).repeat(category_counts, axis=1)
        likelihoods = np.where(
            (codes < 0).repeat(category_counts, axis=1),
            1,
            self._likelihood_table[table_rows, np.arange(len(self._probabilities))],
        )
        ratios = 1 + np.tensordot(means, self._contrasts, 1)
        weights = self._probabilities * _rectify_ratios(
            ratios, self._floors.repeat(category_counts)
        )
        observed_weights = np.add.reduceat(weights * likelihoods[:, None], starts, axis=2)
        return np.asarray(np.log(observed_weights / np.add.reduceat(weights, starts, axis=2)))

    def _compute_block_log_weights(
        self, index: int, group: _FilteredGroup, codes: IndexArray
    ) -> FloatArray:
        """Return the entry of `compute_log_weights` for block ``index``, in the rows of ``group``.

        Each clean category is inserted into the sequence, where it shifts the predictions of the
        later blocks. The weight is its own probability times those of their ``codes``.
        """
        block = self.blocks[index]
        target = block.feature_slice
        gains = group.whitening @ (self._covariance[:, target] * group.known_masks[:, :, None])
        # Entry i has the target's moments given the first i features.
        padded_gains = np.insert(gains, 0, 0, axis=1)
        padded_innovations = np.insert(group.innovations, 0, 0, axis=1)
        means = np.cumsum(padded_gains * padded_innovations[:, :, None], axis=1)
        covariances = self._covariance[target, target] - np.cumsum(
            padded_gains[..., :, None] * padded_gains[..., None, :], axis=1
        )
        starts = self._start_by_feature
        cross_covariances = group.block_factors @ gains
        coefficients = np.linalg.solve(covariances[:, starts], cross_covariances[..., None])[..., 0]
        intercepts = group.means - np.vecdot(coefficients, means[:, starts])
        shifted_means = intercepts[:, None] + (coefficients @ block.contrasts).mT
        return np.asarray(
            np.log(self._predict_probabilities(index, means[:, target.start]))
            + self._score_codes(shifted_means, codes)[:, :, index:].sum(axis=2)
            - compute_normal_log_densities(block.contrasts, means[:, -1], covariances[:, -1])
        )
