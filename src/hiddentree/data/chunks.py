"""Chunks of typed rows, which expose their columns as numeric blocks with minimal copying."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray

MAX_COLUMN_COUNT = 20_000
MAX_CATEGORY_COUNT = 256
NO_ROWS_MESSAGE = "a tree needs at least two rows, and there are no rows of data"
# The default minimum size of a `SystematicRowSample`. An empirical choice: more rows make the
# screens for identifiers, sentinels and unit roots more sensitive, and every fit slower.
DEFAULT_SAMPLED_ROW_COUNT = 192
_REDUCTION_BLOCK_ROW_COUNT = 128
_MAX_TRANSPOSED_VALUE_COUNT = 1 << 22  # Bounds the copy that `Chunk.iter_columns` makes.


@dataclass(frozen=True)
class BlockSummary:
    """The results of one pass over a `ColumnBlock`. A default value means "unknown".

    Attributes
    ----------
    extremes
        Each column's minimum and maximum.
    is_binary
        No column has an infinite value or more than two distinct values.
    is_complete
        No value is missing.
    """

    extremes: tuple[FloatArray, FloatArray] | None = None
    is_binary: bool = False
    is_complete: bool = False


def discard_summary(summary: BlockSummary) -> None:
    """Do nothing with ``summary``, which is that of a block that no `Chunk` built."""


@dataclass(frozen=True)
class ColumnBlock:
    """The columns of a `Chunk` that have one dtype.

    Attributes
    ----------
    column_indices
        The index of each column in the chunk.
    values
        An array of shape (rows, columns): numbers, or indices into ``category_labels``.
    category_labels
        For categorical columns, each column's labels. Each list ends in NaN, which the index -1
        of a missing value selects.
    row_weights
        The weight of each row, if the rows are weighted.
    report_summary
        A consumer that scans all of ``values`` may pass a summary to this. The `Chunk` that
        built the block stores it, so that `hiddentree.data.validation.TableValidator`, which runs
        after the consumer, need not scan the values again. Any other block discards it.
    """

    column_indices: Sequence[int]
    values: NumericArray
    category_labels: list[list[Any]] | None = None
    row_weights: FloatArray | None = None
    report_summary: Callable[[BlockSummary], None] = discard_summary

    def get_missing_mask(self, values: NumericArray) -> BoolArray:
        """Return the mask of the missing entries of ``values``, a part of the block's values."""
        return values < 0 if self.category_labels is not None else np.asarray(values != values)


class Chunk:
    """Consecutive rows of a table.

    Attributes
    ----------
    table
        A numeric 2-D array, or a DataFrame of numeric and categorical columns.
    column_names
        The name of each column.
    row_weights
        Each row's total weight, which includes its multiplicity.
    row_multiplicities
        The number of identical observations that each row represents.
    cluster_codes
        Each row's cluster, as a number from 0 that is the same in every chunk of the table.
    period_codes
        If the rows have clusters and a time index, the rank of each row's time in the table.
    """

    row_weights: FloatArray | None = None
    row_multiplicities: FloatArray | None = None
    cluster_codes: IndexArray | None = None
    period_codes: IndexArray | None = None

    def __init__(self, table: pd.DataFrame | NumericArray, column_names: list[Hashable]) -> None:
        self.table = table
        self.column_names = column_names
        # The reported summaries of each block, keyed by the index of its first column.
        self._summaries: dict[int, list[BlockSummary]] = {}

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Chunk:
        """Wrap ``frame``, with its column names converted to Python scalars."""
        names = frame.columns.tolist()
        if frame.columns.dtype == object:
            names = list(map(_to_python_scalar, names))
        return cls(frame, names)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def blocks(self) -> list[ColumnBlock]:
        """The columns, grouped into one categorical block, if any, and one per numeric dtype."""
        categorical_indices = [
            j for j, dtype in enumerate(self._dtypes) if not is_numeric_dtype(dtype)
        ]
        if not categorical_indices:
            return self._numeric_blocks
        categorical_block = _build_categorical_block(self._columns, categorical_indices)
        return [self._subscribe_to_summaries(categorical_block), *self._numeric_blocks]

    @cached_property
    def _numeric_blocks(self) -> list[ColumnBlock]:
        """The numeric columns, grouped into one block per dtype."""
        if isinstance(self.table, np.ndarray):
            block = ColumnBlock(range(len(self.column_names)), self.table)
            return [self._subscribe_to_summaries(block)]
        indices_by_dtype: dict[np.dtype, list[int]] = {}
        for j, dtype in enumerate(self._dtypes):
            if is_numeric_dtype(dtype):
                indices_by_dtype.setdefault(dtype, []).append(j)
        blocks = [
            ColumnBlock(indices, self._stack_columns(indices))
            for indices in indices_by_dtype.values()
        ]
        return [self._subscribe_to_summaries(block) for block in blocks]

    def _stack_columns(self, indices: list[int]) -> NumericArray:
        """Return a DataFrame's columns at ``indices``, which are distinct and have one dtype."""
        if len(indices) == len(self.column_names):
            return np.asarray(self.to_frame().to_numpy())
        return np.array([self._columns[j].to_numpy() for j in indices]).T

    @cached_property
    def _columns(self) -> list[pd.Series]:
        """The columns of a DataFrame. Stacking them is faster than a selection by pandas."""
        return [column for _, column in self.to_frame().items()]

    @cached_property
    def _dtypes(self) -> list[Any]:
        """The dtype of each column of a DataFrame; empty for an array."""
        return [] if isinstance(self.table, np.ndarray) else list(self.table.dtypes.tolist())

    def _subscribe_to_summaries(self, block: ColumnBlock) -> ColumnBlock:
        """Return a copy of ``block`` whose ``report_summary`` stores summaries in this chunk."""
        return replace(block, report_summary=self._get_summaries(block).append)

    def _get_summaries(self, block: ColumnBlock) -> list[BlockSummary]:
        """Return the list of the summaries that were reported for ``block``."""
        return self._summaries.setdefault(next(iter(block.column_indices), 0), [])

    @property
    def is_known_binary(self) -> bool:
        """Whether a consumer has reported every block as binary."""
        return all(
            any(summary.is_binary for summary in self._get_summaries(block))
            for block in self.blocks
        )

    def iter_columns(self) -> Iterator[tuple[int, NumericArray, list[Any] | None]]:
        """Yield each column's index, its contiguous values, and its category labels, if any."""
        batch_size = max(1, _MAX_TRANSPOSED_VALUE_COUNT // max(len(self), 1))
        for block in self.blocks:
            for start in range(0, len(block.column_indices), batch_size):
                columns = np.ascontiguousarray(block.values[:, start : start + batch_size].T)
                for index_in_block, values in enumerate(columns, start):
                    labels = (
                        block.category_labels[index_in_block] if block.category_labels else None
                    )
                    yield block.column_indices[index_in_block], values, labels

    def get_categories(self, column_index: int) -> tuple[list[Any], bool]:
        """Return the categories of a column, and whether its dtype is ordered.

        A numeric column has no categories.
        """
        dtype: Any = self._dtypes[column_index] if self._dtypes else None
        if not hasattr(dtype, "categories"):
            return [], False
        return dtype.categories.tolist(), bool(dtype.ordered)

    def select_rows(self, rows: slice | NumericArray) -> Chunk:
        """Return the chunk of ``rows``, a slice, a mask or an array of indices, without weights."""
        chunk = Chunk(getattr(self.table, "iloc", self.table)[rows], self.column_names)
        return chunk.copy_row_codes(self, rows)

    def copy_row_codes(self, source: Chunk, rows: slice | NumericArray = slice(None)) -> Chunk:
        """Assign the clusters and periods of the ``rows`` of ``source``, and return this chunk."""
        if source.cluster_codes is not None:
            self.cluster_codes = source.cluster_codes[rows]
        if source.period_codes is not None:
            self.period_codes = source.period_codes[rows]
        return self

    def get_row_label(self, row_index: int) -> Hashable:
        """Return the DataFrame's index label at ``row_index``, or ``row_index`` for an array."""
        label = row_index if isinstance(self.table, np.ndarray) else self.table.index[row_index]
        return _to_python_scalar(label)

    def to_float_array(self, rows: slice | IndexArray = slice(None)) -> FloatArray:
        """Return a float64 copy of the ``rows``, with NaN in every categorical column."""
        blocks = self._numeric_blocks
        column_count = len(self.column_names)
        if len(blocks) == 1 and len(blocks[0].column_indices) == column_count:
            return blocks[0].values[rows].astype(np.float64)
        row_count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        values = np.full((row_count, column_count), np.nan, order="F")
        for block in blocks:
            values[:, block.column_indices] = block.values[rows]
        return values

    def to_numeric_block(self) -> ColumnBlock:
        """Return all columns as one numeric block. Raise if a column has category labels."""
        for block in self.blocks:
            for j, labels in zip(block.column_indices, block.category_labels or (), strict=False):
                if categories := labels[:-1]:
                    raise InputError(
                        f"column {self.column_names[j]!r} holds text, such as "
                        f"{format_names(categories, 2)}, where numbers are required. Correct the "
                        "values, or exclude the column",
                        ErrorCode.INVALID_DATA,
                    )
        if len(self.blocks) == 1 and self.blocks[0].category_labels is None:
            return self.blocks[0]
        return ColumnBlock(range(len(self.column_names)), self.to_float_array())

    def compute_extremes(self) -> FloatArray:
        """Return each column's minimum and maximum, with shape (2, columns).

        Both are NaN for a categorical column, and for a column with no observed value.
        """
        extremes = np.full((2, len(self.column_names)), np.nan)
        for block in self._numeric_blocks:
            is_float = block.values.dtype.kind == "f"
            reductions = (np.fmin, np.fmax) if is_float else (np.minimum, np.maximum)
            reported_extremes = (summary.extremes for summary in self._get_summaries(block))
            extremes[:, block.column_indices] = next(filter(None, reported_extremes), None) or [
                _reduce_columns(reduction, block.values) for reduction in reductions
            ]
        return extremes

    def get_empty_row_mask(self) -> BoolArray:
        """Return the mask of the rows in which every value is missing."""
        is_empty = np.ones(len(self), bool)
        for block in self.blocks:
            is_complete = any(summary.is_complete for summary in self._get_summaries(block))
            if is_complete or (block.category_labels is None and block.values.dtype.kind != "f"):
                return np.zeros(len(self), bool)
            is_empty &= block.get_missing_mask(block.values[:, 0])  # Rules out most rows cheaply.
            is_empty[is_empty] = block.get_missing_mask(block.values[is_empty]).all(axis=1)
        return is_empty

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a DataFrame, without copying them."""
        if not isinstance(self.table, np.ndarray):
            return self.table
        names = pd.Index(self.column_names, tupleize_cols=False)
        return pd.DataFrame(self.table, columns=names, copy=False)


def _reduce_columns(reduction: np.ufunc, values: NumericArray) -> NumericArray:
    """Reduce each column of ``values`` to one number with ``reduction``, such as `numpy.fmin`.

    NumPy is slow to reduce many short rows, so blocks of them are first treated as long rows.
    """
    row_count, column_count = values.shape
    blocked_row_count = row_count - row_count % _REDUCTION_BLOCK_ROW_COUNT
    if (
        values.flags.c_contiguous
        and blocked_row_count
        and column_count < _REDUCTION_BLOCK_ROW_COUNT
    ):
        blocks = values[:blocked_row_count].reshape(-1, _REDUCTION_BLOCK_ROW_COUNT, column_count)
        values = np.vstack([reduction.reduce(blocks), values[blocked_row_count:]])
    return reduction.reduce(values)


def _build_categorical_block(all_columns: list[pd.Series], indices: list[int]) -> ColumnBlock:
    """Return the block of the categorical columns at ``indices`` of ``all_columns``."""
    columns = [all_columns[j].array for j in indices]
    labels = [[*column.categories.tolist(), np.nan] for column in columns]
    dtype = np.int8 if max(map(len, labels)) < 128 else np.int32
    return ColumnBlock(indices, np.array([column.codes for column in columns], dtype).T, labels)


def is_numeric_dtype(dtype: object) -> bool:
    """Return whether ``dtype`` is a NumPy boolean, integer or float of at most 64 bits."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _to_python_scalar(value: Hashable) -> Hashable:
    """Convert a NumPy scalar to the built-in type. Return any other ``value`` unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def get_natural_sort_key(value: object) -> tuple[int, float | str]:
    """Return a key that sorts numbers by value, and then all other values by their text."""
    return (0, value) if isinstance(value, int | float) else (1, str(value))


class SystematicRowSample:
    """Evenly spaced rows of a table, which do not depend on how it was split into chunks.

    The sample has between ``min_row_count`` and twice as many rows, or all rows of a smaller table.

    Attributes
    ----------
    total_row_count
        The number of rows added.
    stride
        The interval between the rows that `get_values` last returned: a power of two.
    """

    def __init__(self, min_row_count: int = DEFAULT_SAMPLED_ROW_COUNT) -> None:
        self.total_row_count = 0
        self.stride = 1
        self._min_row_count = min_row_count
        self._values: FloatArray | None = None
        self._pending_chunk: Chunk | None = None

    def add_chunk(self, chunk: Chunk) -> None:
        """Add the next rows, ``chunk``, which the next `add_chunk` or `get_values` samples."""
        if self._pending_chunk is not None:
            self.get_values()
        self._pending_chunk = chunk
        self.total_row_count += len(chunk)

    def get_values(self) -> FloatArray:
        """Return rows 0, ``stride``, 2 ``stride``, ... as floats; NaN in categorical columns."""
        if (chunk := self._pending_chunk) is not None:
            previous_stride = self.stride
            while self.total_row_count >= 2 * self._min_row_count * self.stride:
                self.stride *= 2
            first_index = -(self.total_row_count - len(chunk)) % self.stride
            values = chunk.to_float_array(slice(first_index, None, self.stride))
            if self._values is not None:
                values = np.vstack([self._values[:: self.stride // previous_stride], values])
            self._values = values
            self._pending_chunk = None
        assert self._values is not None
        return self._values
