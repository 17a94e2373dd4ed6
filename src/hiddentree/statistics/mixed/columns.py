"""The encoding of a column's values as one-byte codes: of categories, or of quantile bins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above
from hiddentree.data.chunks import Chunk
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.models.categories import encode_categories
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.pooling import LazyPools, pool_values
from hiddentree.models.quantiles import count_lower_knots

MISSING_CODE = 255  # The code of a missing value, and so the maximum number of categories.
_MAX_EXACT_INTEGER = 2**53  # Of a 64-bit float.
_BOUNDARY_TOLERANCE = 1e-9  # A midpoint on a group's boundary goes to the upper group.
_BATCH_VALUE_COUNT = 1 << 18  # Values that are binned at once: they should stay in the CPU cache.

ByteArray = NDArray[np.uint8]


@dataclass
class ColumnEncoding:
    """The mapping from one column's values to codes.

    Attributes
    ----------
    kind
        "binary", "ordinal", "nominal" or "continuous".
    categories
        A discrete column's categories, in the order of their codes.
    distinct_values
        The sorted distinct values in a sample of a continuous column's rows.
    value_weights, value_codes
        The weight of the sampled rows at each of ``distinct_values``, and its quantile bin.
    needs_order_inference
        Whether the categories are labels whose order may be inferred from the data.
    """

    kind: str
    categories: list[Any] = field(default_factory=list)
    distinct_values: FloatArray = field(default_factory=lambda: np.empty(0))
    value_weights: FloatArray = field(default_factory=lambda: np.empty(0))
    value_codes: ByteArray = field(default_factory=lambda: np.empty(0, np.uint8))
    needs_order_inference: bool = False

    @property
    def code_count(self) -> int:
        """The number of categories or quantile bins."""
        return int(self.value_codes[-1]) + 1 if len(self.value_codes) else len(self.categories)

    def build_marginal(
        self, code_probabilities: FloatArray, code_states: IndexArray, is_lazy: bool
    ) -> MarginalDistribution:
        """Return the column's distribution, from each code's probability and state in the model.

        If ``is_lazy``, it holds ``distinct_values`` until they are first pooled.
        """
        state_probabilities = sum_by_group(code_probabilities, code_states)
        if self.kind != "continuous":
            return MarginalDistribution(self.kind, state_probabilities, self.categories)
        pools = self._pooled_values if is_lazy else self._pooled_values.get_pools()
        return MarginalDistribution(self.kind, state_probabilities, [], pools, self._is_integer)

    @cached_property
    def _is_integer(self) -> bool:
        """Whether all ``distinct_values`` are exactly represented integers."""
        values = self.distinct_values
        if not values[0].is_integer():
            return False
        return bool((np.rint(values) == values).all() and abs(values).max() < _MAX_EXACT_INTEGER)

    @cached_property
    def _pooled_values(self) -> LazyPools:
        """The ``distinct_values``, pooled so that a saved model discloses no single value."""
        return LazyPools(
            partial(pool_values, self.distinct_values, self.value_weights, self._is_integer)
        )

    @cached_property
    def bin_boundaries(self) -> FloatArray:
        """The midpoints between adjacent bins, each strictly below the upper bin.

        They are padded with infinity to `MISSING_CODE` entries.
        """
        last_indices = (self.value_codes[1:] != self.value_codes[:-1]).nonzero()[0]
        bin_maxima = self.distinct_values[last_indices]
        next_bin_minima = self.distinct_values[last_indices + 1]
        boundaries = np.full(MISSING_CODE, np.inf)
        boundaries[: len(last_indices)] = np.minimum(
            bin_maxima / 2 + next_bin_minima / 2, np.nextafter(next_bin_minima, -np.inf)
        )
        return boundaries


def encode_chunk(chunk: Chunk, encodings: Sequence[ColumnEncoding]) -> ByteArray:
    """Return the codes of ``chunk``, of shape (columns, rows), with `MISSING_CODE` if missing."""
    codes = np.empty((len(encodings), len(chunk)), np.uint8)
    batch_size = max(1, _BATCH_VALUE_COUNT // max(len(chunk), 1))
    for batch in batched(chunk.iter_columns(), batch_size, strict=False):
        continuous_columns = {}
        for j, values, labels in batch:
            if encodings[j].kind == "continuous":
                continuous_columns[j] = values
            else:
                name = chunk.column_names[j]
                codes[j] = encode_categories(values, labels, encodings[j].categories, name)
        if continuous_columns:
            codes[list(continuous_columns)] = _find_bin_codes(
                np.array([encodings[j].bin_boundaries for j in continuous_columns]),
                np.array(list(continuous_columns.values()), np.float64),
            )
    return codes


@memoize_by_contents
def assign_equal_mass_groups(weights: FloatArray, group_count: int) -> IndexArray:
    """Assign adjacent ``weights`` to about ``group_count`` groups of equal total weight.

    Return each entry's group index. An entry is a singleton group if it has at least a group's
    weight, or if there are at most ``group_count`` entries.

    >>> assign_equal_mass_groups(np.array([0.1, 0.6, 0.1, 0.1, 0.1]), 3).tolist()
    [0, 1, 2, 2, 2]
    """
    if len(weights) <= group_count:
        return np.arange(len(weights))
    widths = weights / weights.sum() * group_count
    midpoint_groups = np.floor(widths.cumsum() - widths / 2 + _BOUNDARY_TOLERANCE)
    singleton_mask = widths >= 1
    start_mask = np.zeros(len(weights), bool)
    start_mask[1:] = midpoint_groups[1:] > midpoint_groups[:-1]
    start_mask[1:] |= singleton_mask[1:] | singleton_mask[:-1]
    return start_mask.astype(np.int64).cumsum()


def sum_by_group(weights: FloatArray, group_indices: IndexArray) -> FloatArray:
    """Return the sum of the ``weights`` at each value of ``group_indices``."""
    return np.asarray(np.bincount(group_indices, weights), np.float64)


def _find_bin_codes_in_numpy(boundaries: FloatArray, values: FloatArray) -> ByteArray:
    """Return `_find_bin_codes`, in a fifth of the time that interpreting its source takes."""
    codes = np.empty(values.shape, np.uint8)
    for j, column_boundaries in enumerate(boundaries):
        codes[j] = count_lower_knots(column_boundaries[column_boundaries < np.inf], values[j])
    codes[np.isnan(values)] = MISSING_CODE
    return codes


@compile_kernel_above(values=2_000_000, numpy_version=_find_bin_codes_in_numpy)
def _find_bin_codes(boundaries: FloatArray, values: FloatArray) -> ByteArray:
    """Return the bin index of each of ``values`` (columns, rows), or `MISSING_CODE` for NaN.

    ``boundaries`` has each column's 255 sorted boundaries. The binary search has no branches, so
    that it is vectorized.
    """
    codes = np.empty(values.shape, np.uint8)
    for j in range(len(values)):
        column_boundaries, column_values, column_codes = boundaries[j], values[j], codes[j]
        for i in iterate_vectorized(len(column_values)):
            value = column_values[i]
            code = 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                code += step * (column_boundaries[np.uint64(code + step - 1)] < value)
            column_codes[i] = code + (MISSING_CODE - code) * (value != value)
    return codes
