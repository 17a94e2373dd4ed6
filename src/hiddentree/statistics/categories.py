"""The categories of discrete columns, and their packing into one bit plane for each category."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hiddentree._native.packing import TooManyValuesError, WordArray, pack_bit_planes
from hiddentree.data.chunks import BlockSummary, ColumnBlock, get_natural_sort_key
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import IndexArray

# With more rows, reading a binary block's extremes from its categories is faster than a scan.
_LONG_BLOCK_ROW_COUNT = 100_000
_SPARE_PLANE_COUNT = 4  # For the bit patterns that add no category: NaNs and -0.0.
# YAML parses these labels as booleans unless they are quoted.
_YAML_BOOLEAN_SPELLINGS = {True: ("yes", "on"), False: ("no", "off")}

_PlaneValues = tuple[Any, ...]  # The value that each of a column's planes marks, NaN included.


class CategoryLimit(NamedTuple):
    """A family's maximum number of categories in a column.

    ``make_error`` builds the exception for a column with more, from its name and its values.
    """

    max_category_count: int
    make_error: Callable[[Hashable, list[Any]], Exception]


class CategoryPlaneLayout(NamedTuple):
    """The bit planes of one column in one chunk.

    Attributes
    ----------
    categories
        The column's distinct values, in sorted order.
    plane_offsets
        The offset of each category's plane from the column's first plane.
    duplicate_plane_pairs
        The offsets of a category's plane, and of another with an equal value, as -0.0 equals 0.0.
    is_complete
        Whether no value is missing.
    """

    categories: list[Any]
    plane_offsets: dict[Any, int]
    duplicate_plane_pairs: list[tuple[int, int]]
    is_complete: bool


class BitPackedChunk(NamedTuple):
    """A chunk of rows as ``bit_planes``, each of which marks the rows of one category.

    ``first_plane_indices`` and ``plane_layouts`` have an entry for each column, in input order.
    """

    row_count: int
    bit_planes: WordArray
    first_plane_indices: list[int]
    plane_layouts: list[CategoryPlaneLayout]
    is_complete: bool

    @property
    def categories(self) -> list[list[Any]]:
        """The sorted categories of each column in this chunk."""
        return [layout.categories for layout in self.plane_layouts]

    def find_plane_indices(
        self, column_indices: list[int], categories: list[list[Any]]
    ) -> IndexArray:
        """Return the plane index of each category in ``categories``, as one flat array.

        ``categories`` has one list for each of ``column_indices``. The index is -1 for a category
        that does not occur in this chunk.
        """
        plane_indices = []
        for j, column_categories in zip(column_indices, categories, strict=True):
            first_index = self.first_plane_indices[j]
            offsets = self.plane_layouts[j].plane_offsets
            for category in column_categories:
                plane_indices.append(first_index + offsets[category] if category in offsets else -1)
        return np.array(plane_indices)


def pack_chunk(
    blocks: list[ColumnBlock], column_names: list[Hashable], category_limit: CategoryLimit
) -> BitPackedChunk:
    """Pack the ``blocks`` of one chunk into bit planes, within ``category_limit``.

    Each block is sent its summary, so that validation need not scan its values again.
    """
    plane_arrays: list[WordArray] = []
    is_complete = True
    first_plane_indices = [0] * len(column_names)
    layout_by_column: dict[int, CategoryPlaneLayout] = {}
    for block in blocks:
        planes, column_values = _pack_block(block, column_names, category_limit)
        layout_by_values = {
            values: _build_plane_layout(values, stride=len(column_values))
            for values in set(column_values)
        }
        summary = _summarize_block(block, layout_by_values, column_values)
        block.report_summary(summary)
        is_complete &= summary.is_complete
        block_start = sum(map(len, plane_arrays))
        planes = planes.reshape(-1, planes.shape[2])
        for k, (j, values) in enumerate(zip(block.column_indices, column_values, strict=True)):
            first_plane_indices[j] = block_start + k
            layout_by_column[j] = layout = layout_by_values[values]
            for offset, duplicate_offset in layout.duplicate_plane_pairs:
                planes[k + offset] |= planes[k + duplicate_offset]
        plane_arrays.append(planes)
    return BitPackedChunk(
        row_count=len(blocks[0].values),
        bit_planes=plane_arrays[0] if len(plane_arrays) == 1 else np.vstack(plane_arrays),
        first_plane_indices=first_plane_indices,
        plane_layouts=[layout_by_column[j] for j in range(len(column_names))],
        is_complete=is_complete,
    )


def merge_chunk_categories(chunks: list[BitPackedChunk]) -> list[list[Any]]:
    """Return each column's sorted categories, over all ``chunks``."""
    if len(chunks) == 1:
        return chunks[0].categories
    return [
        sorted(set(chain(*categories_by_chunk)), key=get_natural_sort_key)
        for categories_by_chunk in zip(*(chunk.categories for chunk in chunks), strict=True)
    ]


def _summarize_block(
    block: ColumnBlock,
    layout_by_values: dict[_PlaneValues, CategoryPlaneLayout],
    column_values: list[_PlaneValues],
) -> BlockSummary:
    """Return the extremes of ``block``, and whether it is binary and complete.

    These are derived from ``column_values``, each column's distinct values, and from their layouts.
    The extremes are None for labels, and for a binary block of up to `_LONG_BLOCK_ROW_COUNT` rows.
    """
    layouts = layout_by_values.values()
    is_complete = all(layout.is_complete for layout in layouts)
    is_binary = all(
        len(layout.categories) <= 2 and not {math.inf, -math.inf} & layout.plane_offsets.keys()
        for layout in layouts
    )
    extremes = None
    exceeds_row_threshold = len(block.values) > _LONG_BLOCK_ROW_COUNT
    if block.category_labels is None and (exceeds_row_threshold or not is_binary):
        sorted_values = [
            layout_by_values[values].categories or [np.nan] for values in column_values
        ]
        minima, maxima = np.array([(values[0], values[-1]) for values in sorted_values], float).T
        extremes = minima, maxima
    return BlockSummary(extremes, is_binary=is_binary, is_complete=is_complete)


def _pack_block(
    block: ColumnBlock, column_names: list[Hashable], category_limit: CategoryLimit
) -> tuple[WordArray, list[_PlaneValues]]:
    """Return the planes of `pack_bit_planes` for ``block``, and each column's values or labels.

    Raise the error of ``category_limit`` if a column's values do not fit in the planes.
    """
    try:
        planes, column_values = pack_bit_planes(
            block.values, category_limit.max_category_count + _SPARE_PLANE_COUNT
        )
    except TooManyValuesError as error:
        block_column_index = error.args[0]
        if block.category_labels is None:
            distinct_values = np.unique(block.values[:, block_column_index]).tolist()
        else:
            distinct_values = block.category_labels[block_column_index][:-1]
        raise category_limit.make_error(
            column_names[block.column_indices[block_column_index]], distinct_values
        ) from None
    if block.category_labels is not None:
        column_values = [
            tuple(labels[code] for code in codes)
            for labels, codes in zip(block.category_labels, column_values, strict=True)
        ]
    return planes, column_values


def _build_plane_layout(values: Sequence[Any], stride: int) -> CategoryPlaneLayout:
    """Return the layout of a column's bit planes, where ``values[k]`` has plane ``k * stride``."""
    value_offsets = [(value, k * stride) for k, value in enumerate(values) if value == value]
    first_offsets = dict(reversed(value_offsets))
    return CategoryPlaneLayout(
        categories=sorted(first_offsets, key=get_natural_sort_key),
        plane_offsets=first_offsets,
        duplicate_plane_pairs=[
            (first_offsets[value], offset)
            for value, offset in value_offsets
            if first_offsets[value] != offset
        ],
        is_complete=len(value_offsets) == len(values),
    )


def sort_by_user_order(
    column_name: Hashable, categories: list[Any], user_order: Iterable[Any]
) -> list[Any]:
    """Sort a column's ``categories`` by ``user_order``; raise InputError if any is not listed.

    A label that has no exact match is matched without regard to case. A boolean in ``user_order``
    also matches its YAML spellings, such as "yes". ``column_name`` is for the error message.
    """
    is_text = not categories or isinstance(categories[0], str)
    user_order = list(user_order)
    ranks = {
        spelling: rank
        for rank, category in enumerate(user_order)
        if isinstance(category, bool)
        for spelling in _YAML_BOOLEAN_SPELLINGS[category]
    }
    for rank, category in enumerate(user_order):
        ranks[_coerce_category_type(category, is_text)] = rank
    ranks = {key.lower(): rank for key, rank in ranks.items() if isinstance(key, str)} | ranks
    keys = {
        category: category.lower() if is_text and category not in ranks else category
        for category in categories
    }
    if unlisted_categories := [category for category, key in keys.items() if key not in ranks]:
        raise InputError(
            f"column {column_name!r} holds {format_names(unlisted_categories)}, which kinds does "
            "not list. Add it to the column's order in kinds, or to the option missing",
            ErrorCode.INVALID_OPTION,
        )
    return sorted(categories, key=lambda category: ranks[keys[category]])


def _coerce_category_type(category: Any, is_text: bool) -> Any:
    """Convert ``category`` to text if ``is_text``, and otherwise to a float if that is possible.

    If it is not possible, return ``category`` unchanged. The command line passes every category as
    text.
    """
    try:
        return str(category).strip() if is_text else float(category)
    except TypeError, ValueError:
        return category
