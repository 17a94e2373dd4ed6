"""The values of a mixed table in their own units, which its quantile codes do not preserve."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hiddentree.data.chunks import Chunk, ColumnBlock
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray
from hiddentree.models.categories import encode_categories, to_numeric_values
from hiddentree.sample_covariance import MAX_COVARIANCE_COLUMN_COUNT
from hiddentree.statistics.mixed.columns import ColumnEncoding
from hiddentree.statistics.moments import CorrelationSummary, MomentAccumulator

MAX_RETAINED_VALUE_COUNT = 1 << 21  # 16 MiB.


class ValueRecorder:
    """An iterable of ``chunks`` that copies evenly spaced rows as it is iterated.

    If those are not all ``row_count`` rows, it also accumulates the moments of all rows. A label
    counts as its index in its column's entry of ``encodings``, which are in input order. Nothing is
    recorded of a table with over `MAX_COVARIANCE_COLUMN_COUNT` columns.

    Attributes
    ----------
    stride
        The interval between the retained rows, which start at the first.
    summary
        The moments of all rows; None if all were retained, or if their squares overflow.
    """

    def __init__(
        self, chunks: Iterable[Chunk], encodings: Sequence[ColumnEncoding], row_count: int
    ) -> None:
        self._chunks = chunks
        self._encodings = encodings
        self.stride = max(1, -(-row_count * len(encodings) // MAX_RETAINED_VALUE_COUNT))
        self.summary: CorrelationSummary | None = None
        self._value_blocks: list[FloatArray] = []
        self._accumulator: MomentAccumulator | None = None
        self._weight_unit = 1.0  # The first chunk's mean weight, which keeps the sums in range.

    def __iter__(self) -> Iterator[Chunk]:
        chunks = self._chunks
        self._chunks = ()  # The recorder outlives the table, so it is iterated only once.
        if len(self._encodings) > MAX_COVARIANCE_COLUMN_COUNT:
            yield from chunks
            return
        start = 0
        for chunk in chunks:
            if not start and self.stride > 1:
                self._accumulator = MomentAccumulator(chunk.column_names)
                self._weight_unit = 1 if chunk.row_weights is None else chunk.row_weights.mean()
            rows = slice(-start % self.stride, None, self.stride)
            self._value_blocks.append(self._copy_values(chunk, rows))
            self._accumulate_moments(chunk)
            start += len(chunk)
            yield chunk
        if self._accumulator is not None:
            self.summary = self._accumulator.compute_summary(np.arange(len(self._encodings)))
        self._accumulator = None
        self._encodings = ()

    def get_values(self) -> FloatArray:
        """Return the retained rows, in the shape (rows, columns)."""
        blocks = self._value_blocks
        return np.vstack(blocks) if len(blocks) > 1 else blocks[0]

    def _accumulate_moments(self, chunk: Chunk) -> None:
        """Add the rows of ``chunk`` to the moments, if these are being accumulated."""
        if self._accumulator is None:
            return
        block = chunk.blocks[0]
        if len(chunk.blocks) > 1 or block.category_labels is not None:
            block = ColumnBlock(range(len(self._encodings)), self._copy_values(chunk, slice(None)))
        if chunk.row_weights is not None:
            block = replace(block, row_weights=chunk.row_weights / self._weight_unit)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                self._accumulator.add_block(block)
        except InputError:  # The squares overflow, which does not affect a fit of the ranks.
            self._accumulator = None

    def _copy_values(self, chunk: Chunk, rows: slice) -> FloatArray:
        """Return the ``rows`` of ``chunk`` as floats, with NaN for a missing value."""
        values = chunk.to_float_array(rows)
        for block in chunk.blocks:
            for k, labels in enumerate(block.category_labels or ()):
                j = block.column_indices[k]
                categories = self._encodings[j].categories
                name = chunk.column_names[j]
                codes = encode_categories(block.values[rows, k], labels, categories, name)
                values[:, j] = np.append(to_numeric_values(categories), np.nan)[codes]
        return values
