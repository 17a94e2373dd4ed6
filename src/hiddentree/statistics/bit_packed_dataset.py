"""The base class of discrete datasets, which store one bit plane for each category."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from hiddentree._native.counting import count_pairs
from hiddentree._native.packing import pack_row_mask, unpack_row_mask
from hiddentree.data.chunks import Chunk
from hiddentree.errors import require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.models.base import TreeModel
from hiddentree.noise.specification import ColumnCategories
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.categories import (
    BitPackedChunk,
    CategoryLimit,
    merge_chunk_categories,
    pack_chunk,
    sort_by_user_order,
)
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.label_order import sort_binary_categories
from hiddentree.statistics.weights import MAX_ROW_COUNT, RowWeights

# Fractional weights are scaled to this mean and rounded, an error of at most 1 / 8192 of the mean.
# Each further bit of precision costs one more pass over the bit planes.
_MEAN_INTEGER_WEIGHT = 4096
_CONVENTIONAL_BINARY_CODINGS = ((0, 1), (-1, 1), (1, 2))


class BitPackedDataset[Statistics: PairwiseStatistics, Model: TreeModel](
    EncodedDataset[Statistics, Model]
):
    """A discrete table, stored as chunks of bit planes that mark the rows of each category.

    Attributes
    ----------
    categories
        The ordered categories of each column, in the order of ``sorted_names``. The constructor
        takes them in the order of ``column_names``.
    """

    category_limit: ClassVar[CategoryLimit]

    def __init__(
        self,
        column_names: list[Hashable],
        chunks: list[BitPackedChunk],
        categories: list[list[Any]],
    ) -> None:
        super().__init__(column_names)
        self._packed_chunks = chunks
        self.row_count = sum(chunk.row_count for chunk in chunks)
        require_count("the number of rows", self.row_count, 0, MAX_ROW_COUNT)
        self.is_complete = all(chunk.is_complete for chunk in chunks)
        self.categories = [categories[j] for j in self.column_order.tolist()]
        self._constant_column_indices = [
            j for j, column_categories in enumerate(self.categories) if len(column_categories) < 2
        ]
        if self._constant_column_indices:
            self._fill_missing_categories()

    @classmethod
    def from_chunks(
        cls, column_names: list[Hashable], chunks: Iterable[Chunk], is_resamplable: bool
    ) -> Self:
        return cls.pack_chunks(column_names, chunks, cls.category_limit, {})

    @classmethod
    def pack_chunks(
        cls,
        column_names: list[Hashable],
        chunks: Iterable[Chunk],
        category_limit: CategoryLimit,
        user_orders: Mapping[int, Iterable[Any]],
    ) -> Self:
        """Encode ``chunks`` as bit planes; raise if a column exceeds ``category_limit``.

        ``user_orders`` maps indices of ``column_names`` to the order of that column's categories.
        It overrides the order of an ordered categorical type.
        """
        packed_chunks = []
        chunk_weights = []
        for chunk in chunks:
            packed_chunks.append(pack_chunk(chunk.blocks, column_names, category_limit))
            chunk_weights.append((chunk.row_weights, chunk.row_multiplicities))
        categories = merge_chunk_categories(packed_chunks)
        text_column_indices = [
            j for block in chunk.blocks if block.category_labels for j in block.column_indices
        ]
        declared_orders: dict[int, Iterable[Any]] = {}
        for j in text_column_indices:
            categories[j] = sort_binary_categories(categories[j])
            declared_categories, is_ordered = chunk.get_categories(j)
            if is_ordered:
                declared_orders[j] = declared_categories
        for j, order in (declared_orders | dict(user_orders)).items():
            if j in user_orders or set(categories[j]) <= set(order):
                categories[j] = sort_by_user_order(column_names[j], categories[j], order)
        category_counts = list(map(len, categories))
        if max(category_counts) > category_limit.max_category_count:
            j = category_counts.index(max(category_counts))
            raise category_limit.make_error(column_names[j], categories[j])
        dataset = cls(column_names, packed_chunks, categories)
        dataset.weights = RowWeights.from_chunk_weights(chunk_weights)
        return dataset

    def estimate_edge_strengths(
        self,
        pairs: Statistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> FloatArray:
        """Return the strength of each of ``edges``, from `refine_statistics` of ``pairs``."""
        pairs = self.refine_statistics(pairs)
        return super().estimate_edge_strengths(pairs, edges, noise_rates, latent_strengths)

    def refine_statistics(self, pairs: Statistics) -> Statistics:
        """Return ``pairs`` or, with sampling weights, statistics that have less rounding error.

        These are the statistics of all rows, with the counts scaled up.
        """
        if self.weights is None or self.weights.effective_rows_per_weight == 1:
            return pairs
        resolution_factor = MAX_ROW_COUNT / 2 / self.weights.effective_sample_size
        scaled_dataset = copy.copy(self)
        scaled_dataset.weights = replace(self.weights, resolution_factor=resolution_factor)
        return scaled_dataset.compute_pairwise_statistics()

    def read_codes(self, column_index: int) -> NumericArray:
        """Return each row's index in the ``categories`` of a column, or -1 if it is missing."""
        chunk_codes = []
        for chunk in self._packed_chunks:
            plane_indices = chunk.find_plane_indices(
                [self.column_order[column_index]], [self.categories[column_index]]
            )
            codes = np.full(chunk.row_count, -1, np.int16)
            for code in np.flatnonzero(plane_indices >= 0):
                row_mask = unpack_row_mask(chunk.bit_planes[plane_indices[code]], len(codes))
                codes += row_mask * np.int16(code + 1)  # Faster than a masked assignment.
            chunk_codes.append(codes)
        return np.concatenate(chunk_codes)

    def find_constant_columns(self, pairs: Statistics) -> list[int]:
        return self._constant_column_indices

    @property
    def noise_matrix_categories(self) -> ColumnCategories:
        return self.categories

    def _find_columns_lacking_categories(self) -> list[int]:
        """Return the indices of the columns with too few categories: by default, empty columns."""
        return [j for j in self._constant_column_indices if not self.categories[j]]

    def _fill_missing_categories(self) -> None:
        """Assign a binary coding to each column of `_find_columns_lacking_categories`, in place.

        The first coding that contains the column's value is used. The other columns' codings are
        tried in order of frequency, and then the conventional codings. If none contains the value,
        the column is unchanged.
        """
        coding_counts = Counter(tuple(coding) for coding in self.categories if len(coding) == 2)
        codings = [coding for coding, _ in coding_counts.most_common()]
        codings.extend(_CONVENTIONAL_BINARY_CODINGS)
        for j in self._find_columns_lacking_categories():
            observed_values = set(self.categories[j])
            matching_codings = (
                list(coding) for coding in codings if observed_values <= set(coding)
            )
            self.categories[j] = next(matching_codings, self.categories[j])

    def _count_selected_rows(self, row_multiplicities: NumericArray | None) -> int:
        """Return the effective row count of the resample ``row_multiplicities``, or of all rows."""
        if self.weights is None:
            return self.row_count if row_multiplicities is None else int(row_multiplicities.sum())
        total_weight = self.weights.compute_resample_weights(row_multiplicities).sum()
        return round(total_weight * self.weights.effective_rows_per_weight)

    def _count_category_pairs(
        self, categories: list[list[Any]], row_multiplicities: NumericArray | None
    ) -> NumericArray:
        """Return the joint count of each pair of ``categories``, which has one list per column.

        ``row_multiplicities`` selects a resample, or all rows if None. Weights are rounded to
        integers, and each of their bits is counted as a mask of rows.
        """
        if self.weights is None:
            return self._count_masked_pairs(categories, row_multiplicities)
        rows_per_weight = self.weights.effective_rows_per_weight
        scale = 1 if rows_per_weight == 1 else _MEAN_INTEGER_WEIGHT / self.weights.values.mean()
        row_weights = self.weights.compute_resample_weights(row_multiplicities)
        integer_weights = np.rint(row_weights * scale).astype(np.int64)
        bit_count = max(1, int(integer_weights.max()).bit_length())
        weighted_counts = sum(
            self._count_masked_pairs(categories, (integer_weights >> bit) & 1 > 0).astype(np.int64)
            << bit
            for bit in range(bit_count)
        )
        return np.asarray(np.rint(weighted_counts * (rows_per_weight / scale)), np.int32)

    def _count_masked_pairs(
        self, categories: list[list[Any]], row_mask: BoolArray | None
    ) -> NumericArray:
        """Return the unweighted joint counts of ``categories`` in ``row_mask`` (None: all rows)."""
        plane_selections = []
        start = 0
        for chunk in self._packed_chunks:
            planes = chunk.bit_planes
            plane_indices = chunk.find_plane_indices(self.column_order.tolist(), categories)
            if row_mask is not None:
                packed_mask = pack_row_mask(row_mask[start : start + chunk.row_count])
                planes = planes[plane_indices] & packed_mask
                plane_indices = np.where(plane_indices < 0, -1, np.arange(len(plane_indices)))
            plane_selections.append((planes, plane_indices))
            start += chunk.row_count
        return count_pairs(plane_selections)
