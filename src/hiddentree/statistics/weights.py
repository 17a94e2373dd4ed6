"""Sampling weights and frequency counts of rows, and the effective sample size that they imply."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hiddentree.data.chunks import Chunk, ColumnBlock
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, make_index_lookup, require_count
from hiddentree.graph import FloatArray, NumericArray

MAX_ROW_COUNT = 2_000_000_000  # Joint counts are 32-bit integers.
_SAMPLE_SIZE_DECIMAL_COUNT = 6  # Rounding makes equal weights give exactly the row count.

ChunkWeights = tuple[FloatArray | None, FloatArray | None]  # A chunk's weights, and its counts.


@dataclass(frozen=True, eq=False)
class RowWeights:
    """The weights of a table's rows.

    Attributes
    ----------
    values
        Each row's sampling weight times its frequency.
    frequencies
        The number of identical rows that each row represents, or None without the option counts.
    resolution_factor
        Multiplies `effective_rows_per_weight`, so that integer counts have less rounding error.
    """

    values: FloatArray
    frequencies: FloatArray | None
    resolution_factor: float = 1

    @classmethod
    def from_chunk_weights(cls, chunk_weights: list[ChunkWeights]) -> RowWeights | None:
        """Concatenate ``chunk_weights``, or return None if the chunks are unweighted.

        Raise InputError if the counts sum to more than `MAX_ROW_COUNT`.
        """
        weight_arrays = [weights for weights, _ in chunk_weights if weights is not None]
        count_arrays = [counts for _, counts in chunk_weights if counts is not None]
        if not weight_arrays:
            return None
        frequencies = np.concatenate(count_arrays) if count_arrays else None
        if frequencies is not None:
            require_count("the sum of the counts", int(frequencies.sum()), 0, MAX_ROW_COUNT)
        return cls(np.concatenate(weight_arrays), frequencies)

    @cached_property
    def effective_sample_size(self) -> float:
        """Kish's (1965) effective sample size (Σw)² / Σw², with each row repeated by frequency."""
        proportions = self.values / self.values.sum()
        frequencies = 1 if self.frequencies is None else self.frequencies
        sample_size = 1 / (proportions**2 / frequencies).sum()
        return float(np.round(sample_size, _SAMPLE_SIZE_DECIMAL_COUNT))

    @cached_property
    def effective_rows_per_weight(self) -> float:
        """The number of effective rows in one unit of weight: exactly 1 for counts alone."""
        if self.frequencies is not None and np.array_equal(self.values, self.frequencies):
            return 1.0
        return self.resolution_factor * self.effective_sample_size / float(self.values.sum())

    def compute_resample_weights(self, row_multiplicities: NumericArray | None) -> FloatArray:
        """Return each row's weight in a resample with ``row_multiplicities`` copies of it.

        If ``row_multiplicities`` is None, return the weights of the whole table.
        """
        if row_multiplicities is None:
            return self.values
        if self.frequencies is None:
            return self.values * row_multiplicities
        return self.values / self.frequencies * row_multiplicities

    def compute_effective_weights(self, row_multiplicities: NumericArray | None) -> FloatArray:
        """Return `compute_resample_weights` in units of effective rows."""
        return self.compute_resample_weights(row_multiplicities) * self.effective_rows_per_weight


def iter_weighted_blocks(
    blocks: Iterable[ColumnBlock], weights: RowWeights | None, multiplicities: NumericArray | None
) -> Iterator[ColumnBlock]:
    """Yield ``blocks`` with their rows' ``weights`` attached, in units of effective rows.

    ``multiplicities`` has the copies of each row in a resample, or is None for the whole table. A
    row with no copy is dropped.
    """
    if multiplicities is None and weights is None:
        yield from blocks
        return
    row_weights = None if weights is None else weights.compute_effective_weights(multiplicities)
    start = 0
    for block in blocks:
        rows = slice(start, start + len(block.values))
        start = rows.stop
        selection = slice(None) if multiplicities is None else multiplicities[rows] > 0
        yield ColumnBlock(
            block.column_indices,
            block.values[selection],
            row_weights=None if row_weights is None else row_weights[rows][selection],
        )


class WeightedChunks:
    """An iterable of ``chunks`` with weights attached, and without the rows of zero weight.

    Iteration raises InputError if a weight or count is invalid, an array's length is not the row
    count, or every weight is 0.

    Parameters
    ----------
    chunks
        The table.
    weights, counts
        Each is None, an array with a value for each row, or the name of a column, which is removed
        from the table. At least one is not None.
    table_row_count
        The row count of a table in memory, whose chunks are indexed by row number; otherwise None.
    """

    def __init__(
        self, chunks: Iterable[Chunk], weights: Any, counts: Any, table_row_count: int | None
    ) -> None:
        self._chunks = chunks
        self._source_by_option = {"weights": weights, "counts": counts}
        self._table_row_count = table_row_count

    def __iter__(self) -> Iterator[Chunk]:
        row_count = 0
        has_positive_weight = False
        for chunk in self._chunks:
            weighted_chunk = self._attach_weights(chunk, row_count)
            row_count += len(chunk)
            if len(weighted_chunk):
                has_positive_weight = True
                yield weighted_chunk
        for option, source in self._source_by_option.items():
            if np.ndim(source) and len(source) not in (row_count, self._table_row_count):
                raise _make_length_mismatch_error(
                    option, len(source), self._table_row_count or row_count
                )
        if not has_positive_weight:
            raise InputError("every row has a weight of 0", ErrorCode.INSUFFICIENT_DATA)

    def _attach_weights(self, chunk: Chunk, first_row_index: int) -> Chunk:
        """Return ``chunk`` with its weights attached, and without its rows of zero weight.

        ``first_row_index`` is the index in the table of the chunk's first row.
        """
        weights = self._read_option_values("weights", chunk, first_row_index)
        counts = self._read_option_values("counts", chunk, first_row_index)
        get_column_index = make_index_lookup(chunk.column_names, "column")
        source_names = [
            chunk.column_names[get_column_index(source)]
            for source in self._source_by_option.values()
            if is_column_name(source)
        ]
        total_weights = np.asarray(
            (1 if weights is None else weights) * (1 if counts is None else counts)
        )
        positive_mask = total_weights > 0
        frame = chunk.to_frame().drop(columns=source_names).iloc[positive_mask]
        weighted_chunk = Chunk.from_frame(frame)
        weighted_chunk.row_weights = total_weights[positive_mask]
        weighted_chunk.row_multiplicities = None if counts is None else counts[positive_mask]
        return weighted_chunk.copy_row_codes(chunk, positive_mask)

    def _read_option_values(
        self, option_name: str, chunk: Chunk, first_row_index: int
    ) -> FloatArray | None:
        """Return the "weights" or "counts" of the rows of ``chunk``, or None if not specified.

        ``first_row_index`` is the index in the table of the chunk's first row.

        Raise InputError if the option names an unknown column, has too few values, or has an
        invalid value.
        """
        source = self._source_by_option[option_name]
        if source is None:
            return None
        frame = chunk.to_frame()
        if is_column_name(source):
            get_column_index = make_index_lookup(chunk.column_names, f"column in {option_name}")
            values = frame.iloc[:, get_column_index(source)]
        elif len(source) == self._table_row_count:
            values = np.asarray(source)[frame.index]
        elif len(source) >= first_row_index + len(
            chunk
        ):  # The chunk's rows may have been sorted by date.
            input_ranks = np.argsort(np.argsort(frame.index.to_numpy(), kind="stable"))
            values = np.asarray(source)[first_row_index + input_ranks]
        else:
            raise _make_length_mismatch_error(
                option_name, len(source), self._table_row_count or first_row_index + len(chunk)
            )
        return _validate_weights(option_name, values, chunk)


class ReweightedChunks:
    """An iterable of ``chunks`` whose weights are multiplied by ``factors``, one for each row."""

    def __init__(self, chunks: Iterable[Chunk], factors: FloatArray) -> None:
        self._chunks = chunks
        self._factors = factors

    def __iter__(self) -> Iterator[Chunk]:
        start = 0
        for chunk in self._chunks:
            # Until the reader has revised its schema, it may yield rows that it later drops.
            factors = self._factors.take(np.arange(start, start + len(chunk)), mode="clip")
            start += len(chunk)
            weighted_chunk = copy.copy(chunk)
            weights = 1 if chunk.row_weights is None else chunk.row_weights
            weighted_chunk.row_weights = weights * factors
            yield weighted_chunk


def _validate_weights(option_name: str, values: Any, chunk: Chunk) -> FloatArray:
    """Return the ``values`` of ``option_name`` for the rows of ``chunk`` as floats.

    Raise InputError unless they are finite and non-negative, and for "counts" also integers.
    """
    try:
        weights = np.asarray(values, np.float64)
    except TypeError, ValueError:
        raise InputError(f"{option_name} must be numbers", ErrorCode.INVALID_OPTION) from None
    invalid_mask = ~(np.isfinite(weights) & (weights >= 0))
    if option_name == "counts":
        invalid_mask |= weights != np.floor(weights)
    if invalid_mask.any():
        expected_type = "integers" if option_name == "counts" else "numbers"
        row_index = int(invalid_mask.argmax())
        raise InputError(
            f"{option_name} must be {expected_type} of at least 0, but row "
            f"{chunk.get_row_label(row_index)} has {weights[row_index]:g}",
            ErrorCode.INVALID_OPTION,
        )
    return weights


def is_column_name(source: object) -> bool:
    """Return whether ``source``, the value of the option weights or counts, names a column."""
    return isinstance(source, str | int)


def _make_length_mismatch_error(option_name: str, value_count: int, row_count: int) -> InputError:
    """Return the error for an array in ``option_name`` whose length is not the row count."""
    return InputError(
        f"{option_name} has {value_count:,} values, but the table has {row_count:,} rows",
        ErrorCode.INVALID_OPTION,
    )
