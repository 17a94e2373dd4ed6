"""Arrays whose repeated rows are stored, and so computed, only once.

Real tables repeat their values, and a message or a posterior depends on few columns. So it usually
has far fewer distinct values than the table has rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy import pandas as pd

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray

# If so many rows of a batch of 2¹⁵ are distinct, a row equals under 0.2 others on average, with 95%
# confidence: the 2¹⁹ pairs would then be expected to include 3 equal ones.
_SCREENED_VALUE_COUNT = 1 << 10
_MAX_KEY = np.iinfo(np.int64).max
_MAX_LOOKUP_ENTRIES_PER_KEY = 16  # Up to this size, empirically, an array is faster than hashing.


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The array ``table[indices]``, which is computed only by `expand_rows`."""

    table: FloatArray
    indices: IndexArray

    @classmethod
    def from_rows(cls, rows: FloatArray) -> Self:
        """Wrap ``rows``, without searching for repeated ones."""
        return cls(rows, np.arange(len(rows)))

    @classmethod
    def from_repeated_row(cls, row: FloatArray, row_count: int) -> Self:
        """Repeat ``row`` ``row_count`` times."""
        return cls(row[None], np.zeros(row_count, np.int64))

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        """Find the distinct ``values`` of a float64 vector, NaN included.

        They are not searched if the first `_SCREENED_VALUE_COUNT` are distinct.
        """
        if np.isnan(values).all():  # As for the column that is predicted.
            return cls(np.array([np.nan]), np.zeros(len(values), np.int64))
        if len(pd.unique(values[:_SCREENED_VALUE_COUNT])) == _SCREENED_VALUE_COUNT:
            return cls.from_rows(values)
        indices, bit_patterns = pd.factorize(values.view(np.int64))
        return cls(bit_patterns.view(np.float64), indices)

    def expand_rows(self) -> FloatArray:
        """Return the array, with a row for each of ``indices``."""
        return self.table.take(self.indices, axis=0)

    def compute_weighted_sums(self, weights: NumericArray) -> FloatArray:
        """Return the product of the array with the vector ``weights``."""
        return np.asarray((self.table @ weights).take(self.indices))

    def map_table(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        """Apply ``function``, which must transform each row independently of the others."""
        return type(self)(function(self.table), self.indices)

    def select_rows(self, row_mask: BoolArray) -> Self:
        """Return the rows of ``row_mask``, without the part of ``table`` that they do not use.

        >>> rows = DistinctRows.from_values(np.array([5.0, 6.0, 7.0, 7.0]))
        >>> rows.select_rows(np.array([True, False, True, True])).table.tolist()
        [5.0, 7.0]
        """
        if row_mask.all():
            return self
        table_indices = self.indices[row_mask]
        row_indices, indices = find_distinct_rows([table_indices])
        return type(self)(self.table.take(table_indices[row_indices], axis=0), indices)

    def scatter_rows(self, row_mask: BoolArray, other: DistinctRows) -> Self:
        """Return these rows where ``row_mask`` is true, and those of ``other`` elsewhere."""
        if not len(other.indices):
            return self
        indices = np.empty(len(row_mask), np.int64)
        indices[row_mask] = self.indices
        indices[~row_mask] = other.indices + len(self.table)
        return type(self)(np.concatenate([self.table, other.table]), indices)


def find_distinct_rows(
    columns: Sequence[IndexArray] | IndexArray | BoolArray,
) -> tuple[IndexArray, IndexArray]:
    """Return a row index for each distinct row of ``columns``, and each row's index among those.

    There must be a column, and its values must be small and not negative.

    >>> find_distinct_rows(np.array([[2, 0, 2], [0, 1, 0]]))[1].tolist()
    [1, 0, 1]
    """
    row_count = len(columns[0])
    keys = np.zeros(row_count, np.int64)  # Each column is a digit.
    key_count = 1
    for column in columns:
        base = int(column.max(initial=0)) + 1
        if base == 1:
            continue
        if base == row_count and np.array_equal(column, np.arange(row_count)):
            return np.arange(row_count), np.arange(row_count)
        if key_count * base > _MAX_KEY:
            keys, key_count = _factorize_keys(keys, key_count)
        keys *= base
        keys += column
        key_count *= base
    indices, distinct_count = _factorize_keys(keys, key_count)
    row_indices = np.empty(distinct_count, np.int64)
    row_indices[indices] = np.arange(row_count)
    return row_indices, indices


def _factorize_keys(keys: IndexArray, key_count: int) -> tuple[IndexArray, int]:
    """Number the distinct ``keys``, which are below ``key_count``; also return their count."""
    if key_count > _MAX_LOOKUP_ENTRIES_PER_KEY * len(keys):
        indices, distinct_keys = pd.factorize(keys)
        return indices, len(distinct_keys)
    is_used = np.zeros(key_count, bool)
    is_used[keys] = True
    distinct_keys = np.flatnonzero(is_used)
    index_by_key = np.empty(key_count, np.int64)
    index_by_key[distinct_keys] = np.arange(len(distinct_keys))
    return index_by_key.take(keys), len(distinct_keys)
