"""The ranks and normal scores of float columns, with NaN for missing values.

A column is sorted once, for all the statistics that depend only on its order or on its ties.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np
lazy from scipy.special import ndtri

from hiddentree.graph import FloatArray, IndexArray, NumericArray


class RankedColumn:
    """A column of ``values``, and the order of its distinct values.

    Attributes
    ----------
    ranks
        The index of each row's value among the ascending distinct values, or -1 if it is missing.
    counts
        The number of rows with each rank.
    """

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        rows = np.flatnonzero(values == values)
        rows = rows[values[rows].argsort()]  # Sorting is several times slower with NaN.
        sorted_values = values[rows]
        boundary_mask = np.ones(len(rows) + 1, bool)
        boundary_mask[1:-1] = sorted_values[1:] != sorted_values[:-1]
        boundaries = np.flatnonzero(boundary_mask)
        self.counts = boundaries[1:] - boundaries[:-1]
        self.ranks: IndexArray = np.full(len(values), -1)
        self.ranks[rows] = np.arange(len(self.counts)).repeat(self.counts)

    @property
    def midranks(self) -> FloatArray:
        """The mean position, from 1, of each distinct value among the sorted rows."""
        return np.asarray(self.counts.cumsum() - (self.counts - 1) / 2)

    @cached_property
    def rank_scores(self) -> FloatArray:
        """The normal quantile of each of `midranks`."""
        observed_count = int(self.counts.sum())
        if observed_count == len(self.counts):
            return _compute_normal_quantiles(observed_count)
        return np.asarray(ndtri(self.midranks / (observed_count + 1)))

    def map_ranks(self, rank_values: NumericArray) -> FloatArray:
        """Return the entry of ``rank_values`` at each row's rank, or NaN for a missing value."""
        return np.concatenate([rank_values, [np.nan]]).take(self.ranks)

    def compute_normal_scores(self) -> FloatArray:
        """Return the normal score of each row."""
        return self.map_ranks(self.rank_scores)


def rank_columns(values: FloatArray) -> list[RankedColumn]:
    """Return each column of ``values`` (rows, columns) with its ranks."""
    return list(map(RankedColumn, np.ascontiguousarray(values.T)))


def stack_values(columns: Iterable[RankedColumn]) -> FloatArray:
    """Return the values (rows, columns) of one or more ``columns``."""
    return np.array([column.values for column in columns]).T


def stack_normal_scores(columns: Iterable[RankedColumn]) -> FloatArray:
    """Return the normal scores (rows, columns) of one or more ``columns``."""
    return np.array([column.compute_normal_scores() for column in columns]).T


def compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return the normal quantiles of the midranks in each column of ``values``, keeping NaN."""
    scores = np.empty(values.shape, order="F")
    for column, column_scores in zip(values.T, scores.T, strict=True):
        column_scores[:] = RankedColumn(column).compute_normal_scores()
    return scores


@lru_cache(maxsize=4)
def _compute_normal_quantiles(value_count: int) -> FloatArray:
    """Return the normal scores of ``value_count`` distinct values, ascending."""
    return np.asarray(ndtri(np.arange(1, value_count + 1) / (value_count + 1)))
