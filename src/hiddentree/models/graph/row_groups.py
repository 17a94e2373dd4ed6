"""Groups of rows whose matrices are stacked, or shared if their missing values coincide."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.distinct_rows import find_distinct_rows

_MAX_STACKED_VALUE_COUNT = 1 << 20  # A stack of matrices takes 8 MiB.
# A mask that so many rows share gets a group of its own. It is an empirical choice: a lower value
# saves factorizations, but spends more time in Python.
_MIN_SHARED_ROW_COUNT = 32

LOG_2PI = float(np.log(2 * np.pi))


class RowGroup(NamedTuple):
    """The indices of ``rows`` with equally many unknown features, and the mask of those features.

    ``unknown_masks`` has one row if all ``rows`` share it, so that it broadcasts against them.
    """

    rows: IndexArray
    unknown_masks: BoolArray


def iter_row_groups(
    unknown_masks: BoolArray, count_row_values: Callable[[int, bool], int]
) -> Iterator[RowGroup]:
    """Partition the rows of ``unknown_masks``, of shape (rows, features), into `RowGroup`.

    ``count_row_values`` limits the size of a group. It maps the number of unknown features, and
    whether the mask is shared, to the number of values that the caller stacks per row.
    """
    if not len(unknown_masks):
        return
    distinct_rows, mask_indices = find_distinct_rows(unknown_masks.T)
    mask_counts = np.bincount(mask_indices)
    unknown_counts = unknown_masks[distinct_rows].sum(axis=1)[mask_indices]
    is_frequent = mask_counts[mask_indices] >= _MIN_SHARED_ROW_COUNT
    labels = np.where(is_frequent, mask_indices, len(mask_counts) + unknown_counts)
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        is_shared = not np.ptp(mask_indices[rows])
        value_count = count_row_values(int(unknown_counts[rows[0]]), is_shared)
        group_size = max(_MAX_STACKED_VALUE_COUNT // max(value_count, 1), 1)
        for start in range(0, len(rows), group_size):
            group_rows = rows[start : start + group_size]
            yield RowGroup(group_rows, unknown_masks[group_rows[:1] if is_shared else group_rows])


def multiply_rows(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Multiply each row of ``vectors`` by its entry of ``matrices``, or by the only entry."""
    return vectors @ matrices[0].T if len(matrices) == 1 else np.matvec(matrices, vectors)


def compute_normal_log_densities(
    points: FloatArray, means: FloatArray, covariances: FloatArray
) -> FloatArray:
    """Return the log-density of each row's normal distribution at ``points``, up to a constant.

    The shapes are (k, points), (rows, k), (rows or 1, k, k) and, for the result, (rows, points).
    """
    if (covariances == covariances[:1]).all():  # As when the rows lack the same values.
        covariances = covariances[:1]
    precisions = np.linalg.inv(covariances)
    shifts = multiply_rows(precisions, means)
    point_terms = np.tensordot(precisions, points[:, None] * points, 2)
    return np.asarray(shifts @ points - (point_terms + np.vecdot(shifts, means)[:, None]) / 2)
