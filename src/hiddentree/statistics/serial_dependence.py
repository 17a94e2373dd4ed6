"""Find the autocorrelated columns of a table whose rows are a time series."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import ndtri

from hiddentree.graph import BoolArray, FloatArray
from hiddentree.statistics.autocorrelation import MIN_Z_SCORE, compute_autocorrelation_z_scores
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.ranks import RankedColumn, stack_values
from hiddentree.statistics.sorted_rows import get_serial_column_mask, is_time_series

_MAX_VARIOGRAM_COLUMN_COUNT = 64  # It bounds the cost.


def has_autocorrelated_pair(values: FloatArray, is_binary: bool = False) -> bool:
    """Return whether two columns of ``values`` have a significant autocorrelation at lag 1.

    Among independent columns of independent rows, the probability is below `PRUNING_ALPHA`.
    ``is_binary`` is as in `compute_autocorrelation_z_scores`.
    """
    threshold = -ndtri(PRUNING_ALPHA**0.5 / values.shape[1])
    z_scores = compute_autocorrelation_z_scores(values, is_binary)
    return bool(np.count_nonzero(z_scores > threshold) >= 2)


def find_serial_columns(
    columns: Sequence[RankedColumn], nominal_mask: BoolArray, is_dated: bool
) -> BoolArray:
    """Return the mask of the autocorrelated ``columns``.

    It is all False for independent rows that were sorted, and if fewer than two columns are
    autocorrelated. ``nominal_mask`` marks the columns of labels. ``is_dated`` says that the rows
    are in time order.
    """
    no_column_mask = np.zeros(len(columns), bool)
    scored_columns = list(map(assign_category_scores, columns))
    columns = [
        scored_column if is_nominal else column
        for column, scored_column, is_nominal in zip(
            columns, scored_columns, nominal_mask, strict=True
        )
    ]
    z_scores = compute_autocorrelation_z_scores(stack_values(columns))
    ranked_indices = np.argsort(-z_scores, kind="stable")[:_MAX_VARIOGRAM_COLUMN_COUNT]
    # Text columns go last, so that the total of the numeric columns is among the partial sums.
    ranked_indices = ranked_indices[np.argsort(nominal_mask[ranked_indices], kind="stable")]
    column_mask = z_scores[ranked_indices] > MIN_Z_SCORE
    if column_mask.sum() < 2 or not is_time_series(
        [columns[j] for j in ranked_indices], column_mask, is_dated
    ):
        return no_column_mask
    serial_mask = get_serial_column_mask(scored_columns)
    return serial_mask if serial_mask.sum() >= 2 else no_column_mask


def assign_category_scores(column: RankedColumn) -> RankedColumn:
    """Score the categories of a discrete ``column`` to maximize its autocorrelation at lag 1.

    The scores are the first axis of a correspondence analysis of the transition counts. An
    arbitrary order of labels would understate the autocorrelation. The column is returned
    unchanged unless the gain exceeds the largest eigenvalue of noise, which for k categories is
    √(2k / n) by Wigner's semicircle law. It is also unchanged unless 2 < k ≤ √n.
    """
    row_count, category_count = len(column.values), len(column.counts)
    if not 2 < category_count <= row_count**0.5:  # At least one transition per table cell.
        return column
    codes = column.ranks + 1  # A missing value gets the code 0, and so the first row and column.
    code_count = category_count + 1
    transitions = np.bincount(codes[:-1] * code_count + codes[1:], minlength=code_count**2)
    transitions = transitions.reshape(code_count, code_count)[1:, 1:]
    counts = transitions + transitions.T + 1 / category_count
    weights = counts.sum(axis=0) ** -0.5
    eigenvalues, axes = np.linalg.eigh(counts * np.outer(weights, weights))

    # The autocorrelation of the normal scores, which are 0 if missing, follows from the same table.
    scores = column.rank_scores - column.counts @ column.rank_scores / column.counts.sum()
    autocovariance = scores @ transitions @ scores / (row_count - 1)
    autocorrelation = autocovariance / (column.counts @ scores**2 / row_count)
    if eigenvalues[-2] - autocorrelation < (2 * category_count / row_count) ** 0.5:
        return column
    return RankedColumn(column.map_ranks(axes[:, -2] * weights))
