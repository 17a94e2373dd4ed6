"""The notes on columns that sum to a constant, and the sample of rows that is searched for them."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.data.chunks import Chunk
from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.constant_sums import find_constant_sums, may_have_constant_sum

_SAMPLED_ROW_COUNT = 1024  # A dummy column that is 1 in 0.5% of the rows varies in 99% of samples.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_VALUE_BY_BOOLEAN_LABEL = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_MAX_NOTE_COUNT = 10
_MAX_LISTED_COLUMN_COUNT = 30


class QuasiRandomRowSample:
    """An iterable of ``chunks`` that retains `_SAMPLED_ROW_COUNT` rows as it is iterated.

    Their indices times the golden ratio have the smallest fractional parts. Unlike a fixed stride,
    that has no period in common with seasons or waves. The last chunk is sampled only on request.
    """

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[Chunk]:
        self._pending_chunk: Chunk | None = None
        self._row_count = 0
        for chunk in self._chunks:
            self._sample_pending_chunk()
            self._pending_chunk = chunk
            yield chunk

    def get_values(self) -> FloatArray:
        """Return the retained rows as floats, with NaN for any label but a Boolean one."""
        self._sample_pending_chunk()
        return self._values

    def _sample_pending_chunk(self) -> None:
        """Merge the rows of the latest chunk into the sample, unless that has been done."""
        if (chunk := self._pending_chunk) is None:
            return
        keys = np.arange(self._row_count, self._row_count + len(chunk), dtype=np.float64)
        keys *= _GOLDEN_RATIO
        keys -= np.floor(keys)
        row_indices = _find_smallest_keys(keys)
        keys = keys[row_indices]
        values = _convert_to_floats(chunk, row_indices)
        if self._row_count:
            keys = np.append(self._keys, keys)
            row_indices = _find_smallest_keys(keys)
            keys = keys[row_indices]
            values = np.vstack([self._values, values])[row_indices]
        self._keys: FloatArray = keys
        self._values: FloatArray = values
        self._row_count += len(chunk)
        self._pending_chunk = None


def describe_constant_sums(
    row_sample: QuasiRandomRowSample,
    column_names: list[Hashable],
    statistics: PairwiseStatistics,
    is_exhaustive: bool,
    named_edges: Iterable[tuple[Hashable, Hashable]],
) -> list[Note]:
    """Return a note for each set of columns of ``row_sample`` that sums to a constant.

    ``statistics`` and ``is_exhaustive`` are as in `may_have_constant_sum`. Each note lists the
    ``named_edges`` that join two of its columns.
    """
    if not may_have_constant_sum(statistics, is_exhaustive):
        return []
    with limit_blas_to_one_thread(), np.errstate(all="ignore"):
        constant_sums = find_constant_sums(row_sample.get_values())
    named_edges = list(named_edges)
    notes = []
    for constant_sum in constant_sums[:_MAX_NOTE_COUNT]:
        added_names, subtracted_names = (
            format_names((column_names[j] for j in indices), _MAX_LISTED_COLUMN_COUNT)
            for indices in constant_sum
        )
        subject = f"{added_names}, less {subtracted_names}," if subtracted_names else added_names
        text = (
            f"The columns {subject} sum to a constant, up to rounding. That alone makes them "
            "dependent, so their edges may show only this arithmetic."
        )
        summed_names = {column_names[j] for indices in constant_sum for j in indices}
        if labels := [f"{u} -- {v}" for u, v in named_edges if {u, v} <= summed_names]:
            text += f" Those edges are {format_names(labels, _MAX_LISTED_COLUMN_COUNT)}."
        # The smaller side of the equation is the total, if there is one.
        total_name = column_names[min(filter(len, constant_sum), key=len)[-1]]
        notes.append(Note(text, NoteCode.CONSTANT_SUM, {"exclude_columns": [total_name]}))
    return notes


def _find_smallest_keys(keys: FloatArray) -> IndexArray:
    """Return the indices of the `_SAMPLED_ROW_COUNT` smallest ``keys``, the smallest first."""
    indices = keys.argpartition(min(_SAMPLED_ROW_COUNT, len(keys)) - 1)[:_SAMPLED_ROW_COUNT]
    return indices[keys[indices].argsort()]


def _convert_to_floats(chunk: Chunk, rows: IndexArray) -> FloatArray:
    """Return the ``rows`` of ``chunk``, with labels as in `_VALUE_BY_BOOLEAN_LABEL` or else NaN."""
    values = chunk.to_float_array(rows)
    for block in chunk.blocks:
        for k, labels in enumerate(block.category_labels or ()):
            numbers = [_VALUE_BY_BOOLEAN_LABEL.get(str(label).lower(), np.nan) for label in labels]
            values[:, block.column_indices[k]] = np.take(numbers, block.values[rows, k])
    return values
