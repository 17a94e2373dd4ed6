"""Wrappers that retain rows of a streamed table: for EM, fit checks, intervals and the design."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
lazy import pandas as pd

from hiddentree.data.chunks import Chunk, get_natural_sort_key
from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.models.base import EncodedValues, TreeModel
from hiddentree.statistics.dataset import EncodedDataset

# The limits of `DesignRows`. All are empirical, and trade time and memory against precision.
_MAX_LEADING_ROW_COUNT = 4096
_MAX_CLUSTERED_ROW_COUNT = 32_768
_MAX_DESIGN_VALUE_COUNT = 10_000_000
_MIN_RETAINED_CLUSTER_COUNT = 128  # Long clusters are truncated, so that this many fit.


class DesignRows:
    """An iterable of ``chunks`` that retains the rows from which their dependence is estimated.

    Without clusters, these are the leading rows. With clusters, they are the leading rows of every
    k-th cluster, which in a table of moderate size are all rows.
    """

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[Chunk]:
        self._retained_chunks: list[Chunk] = []
        self._cluster_codes: list[IndexArray] = []
        self._clustered_row_indices: list[IndexArray] = []
        self._retained_codes = np.empty(0, np.int64)
        self._cluster_stride = 1
        row_count = 0
        for chunk in self._chunks:
            has_clusters = chunk.cluster_codes is not None
            self._max_row_count = min(
                _MAX_CLUSTERED_ROW_COUNT if has_clusters else _MAX_LEADING_ROW_COUNT,
                _MAX_DESIGN_VALUE_COUNT // max(len(chunk.column_names), 1),
            )
            if has_clusters or row_count < self._max_row_count:
                self._retained_chunks.append(chunk)
            if chunk.cluster_codes is not None:
                self._cluster_codes.append(chunk.cluster_codes)
                self._clustered_row_indices.append(np.arange(row_count, row_count + len(chunk)))
                self._retained_codes = np.append(self._retained_codes, chunk.cluster_codes)
                if row_count + len(chunk) > self._max_row_count:
                    self._thin_clusters()
            row_count += len(chunk)
            yield chunk

    def _thin_clusters(self) -> None:
        """Truncate long clusters, and double the stride of clusters until the rows fit."""
        codes = self._retained_codes
        clusters = pd.Series(codes).groupby(codes)
        max_length = self._max_row_count // min(clusters.ngroups, _MIN_RETAINED_CLUSTER_COUNT)
        row_mask = clusters.cumcount().to_numpy() < max_length
        while (
            np.count_nonzero(row_mask & (codes % self._cluster_stride == 0)) > self._max_row_count
        ):
            self._cluster_stride *= 2
        row_mask &= codes % self._cluster_stride == 0
        self._retained_codes = codes[row_mask]
        chunk_stops = np.cumsum(list(map(len, self._retained_chunks)))
        for k, chunk_mask in enumerate(np.split(row_mask, chunk_stops[:-1])):
            if not chunk_mask.all():
                self._retained_chunks[k] = self._retained_chunks[k].select_rows(chunk_mask)
                self._clustered_row_indices[k] = self._clustered_row_indices[k][chunk_mask]

    def get_cluster_indices(self) -> IndexArray | None:
        """Return the cluster of every row, numbered from 0, or None if the chunks have none."""
        if not self._cluster_codes:
            return None
        return np.unique(np.concatenate(self._cluster_codes), return_inverse=True)[1]

    def get_period_codes(self) -> IndexArray | None:
        """Return the `Chunk.period_codes` of the retained rows, or None if they have none."""
        codes = [
            chunk.period_codes for chunk in self._retained_chunks if chunk.period_codes is not None
        ]
        return np.concatenate(codes) if codes else None

    @property
    def row_indices(self) -> IndexArray:
        """The index in the table of each retained row."""
        if self._clustered_row_indices:
            return np.concatenate(self._clustered_row_indices)
        return np.arange(min(sum(map(len, self._retained_chunks)), self._max_row_count))

    @property
    def text_column_indices(self) -> list[int]:
        """The indices of the columns that hold text labels."""
        return list(self._build_label_codes())

    def to_floats(self, max_row_count: int | None = None) -> FloatArray:
        """Return up to ``max_row_count`` retained rows as floats, with NaN for missing values.

        A label is replaced by its rank among the labels of its column.
        """
        remaining_count = min(max_row_count or self._max_row_count, self._max_row_count)
        arrays: list[FloatArray] = []
        label_codes = self._build_label_codes()
        for chunk in self._retained_chunks:
            if remaining_count <= 0:
                break
            values = chunk.to_float_array(slice(remaining_count))
            for block in chunk.blocks:
                for k, labels in enumerate(block.category_labels or ()):
                    j = block.column_indices[k]
                    codes = [label_codes[j][label] for label in labels[:-1]]
                    values[:, j] = np.take([*codes, np.nan], block.values[:remaining_count, k])
            arrays.append(values)
            remaining_count -= len(chunk)
        return np.vstack(arrays) if len(arrays) > 1 else arrays[0]

    def _build_label_codes(self) -> dict[int, dict[object, int]]:
        """Return, by column index, the rank of each label among all retained chunks' labels."""
        label_sets = defaultdict[int, set[object]](set)
        for chunk in self._retained_chunks:
            for block in chunk.blocks:
                for k, labels in enumerate(block.category_labels or ()):
                    label_sets[block.column_indices[k]].update(labels[:-1])
        return {
            j: {label: rank for rank, label in enumerate(sorted(labels, key=get_natural_sort_key))}
            for j, labels in label_sets.items()
        }


class StridedRowSubsample:
    """An iterable of ``chunks`` that retains evenly spaced rows as it is iterated.

    The stride is the smallest power of two that retains about ``max_value_count`` values or fewer.
    """

    def __init__(self, chunks: Iterable[Chunk], max_value_count: int) -> None:
        self._chunks = chunks
        self._max_value_count = max_value_count

    def __iter__(self) -> Iterator[Chunk]:
        self._retained_chunks: list[tuple[Chunk, range]] = []
        row_count = 0
        stride = 1
        for chunk in self._chunks:
            self._retained_chunks.append((chunk, range(row_count, row_count + len(chunk))))
            row_count += len(chunk)
            previous_stride = stride
            while row_count * len(chunk.column_names) > self._max_value_count * stride:
                stride *= 2
            first_index = 0 if stride > previous_stride else len(self._retained_chunks) - 1
            self._thin_chunks(first_index, stride)
            yield chunk

    def _thin_chunks(self, first_index: int, stride: int) -> None:
        """Thin the retained chunks from ``first_index`` on to every ``stride``-th table row."""
        for k in range(first_index, len(self._retained_chunks)):
            chunk, rows = self._retained_chunks[k]
            selection = slice(-rows.start % stride // rows.step, None, stride // rows.step)
            if len(rows[selection]) < len(rows):  # Indices copy the rows, unlike a slice.
                chunk = chunk.select_rows(np.arange(*selection.indices(len(rows))))
            self._retained_chunks[k] = chunk, rows[selection]

    @property
    def stride(self) -> int:
        """The interval between the retained rows, which start at the first."""
        return max(rows.step for _, rows in self._retained_chunks)

    @property
    def row_indices(self) -> IndexArray:
        """The index of each retained row in the table."""
        return np.concatenate(
            [np.arange(rows.start, rows.stop, rows.step) for _, rows in self._retained_chunks]
        )

    def to_floats(self) -> FloatArray:
        """Return the retained rows, which must be numeric, in the shape (columns, rows)."""
        return np.hstack([chunk.to_float_array().T for chunk, _ in self._retained_chunks])

    def encode_rows(self, dataset: EncodedDataset, model: TreeModel) -> EncodedValues:
        """Encode the retained rows for a ``model`` of ``dataset``, with hidden nodes as missing."""
        node_indices = np.argsort(dataset.column_order).tolist()
        hidden_count = len(model.noise_rates) - len(node_indices)
        node_names = [*dataset.sorted_names, *range(hidden_count)]
        return np.hstack(
            [
                model.encode_chunk(chunk, node_indices, node_names)
                for chunk, _ in self._retained_chunks
            ]
        )

    def compute_row_weights(
        self, dataset: EncodedDataset, row_multiplicities: NumericArray | None = None
    ) -> FloatArray:
        """Return each retained row's weight in effective rows.

        ``row_multiplicities`` has the copies of each row of ``dataset`` in a resample, if any.
        """
        row_indices = self.row_indices
        if dataset.weights is not None:
            return dataset.weights.compute_effective_weights(row_multiplicities)[row_indices]
        if row_multiplicities is None:
            return np.ones(len(row_indices))
        return row_multiplicities[row_indices].astype(np.float64)
