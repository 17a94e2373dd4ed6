"""Packing a table into bit planes: one plane per distinct value of a column, 64 rows per word.

Memory is fastest when read as several distant streams, so the rows are interleaved. With ``H``
32-bit half-words in the full words, bit ``b`` of half-word ``h`` is row ``b * H + h``. The last,
partial word holds the remaining rows in order. Pair counts do not depend on the order of the rows.

In the kernels, ``data`` is the flattened table, viewed as unsigned integers. Column ``j`` has
``value_counts[j]`` distinct values so far, and the plane at ``[slot, j]`` marks the rows that equal
``values[slot, j]``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.kernels import (
    compile_kernel_above,
    compile_subroutine,
    get_thread_count,
    map_in_threads,
)
from hiddentree._native.lanes import (
    LANE_COUNT,
    WordArray,
    load_vector,
    make_strided_indices,
    match_bytes,
    popcount,
    store_vector,
    transpose_block,
)
from hiddentree.graph import BoolArray, IndexArray

ValueArray = NDArray[Any]
HalfWordArray = NDArray[np.uint32]

_TILE_VALUE_COUNT = 8192  # Values that a tile reads from each of the 32 streams.
_VALUES_PER_COMPARISON = 2 * LANE_COUNT  # The length of a segment in `match_bytes`.
_MIN_THREADED_BYTE_COUNT = 2e7  # Empirical: below it, starting threads costs more than it saves.
_MAX_INTERPRETED_VALUE_COUNT = 5_000_000


class TooManyValuesError(Exception):
    """The column whose index is ``args[0]`` has more distinct values than there are planes."""


def pack_bit_planes(
    table: ValueArray, max_value_count: int
) -> tuple[WordArray, list[tuple[Any, ...]]]:
    """Find the distinct values of each column of ``table``, NaN included, and mark their rows.

    Returns
    -------
    planes : ndarray of shape (slots, columns, words)
    values : list of tuples
        ``planes[k, j]`` marks the rows in which column ``j`` equals ``values[j][k]``.

    Raises
    ------
    TooManyValuesError
        If a column has more than ``max_value_count`` distinct values. The limit must be even.

    Examples
    --------
    >>> planes, values = pack_bit_planes(np.array([[5], [7], [7]]), 2)
    >>> values, [bin(word) for word in planes[:, 0, 0]]
    ([(5, 7)], ['0b1', '0b110'])
    """
    is_row_major = not table.flags.f_contiguous
    data = table.ravel("C" if is_row_major else "F").view(f"u{table.itemsize}")
    data.flags.writeable = False  # One compiled signature then serves read-only tables too.
    slot_count = 2
    while True:
        try:
            planes, values, value_counts = _pack_into_slots(
                data, len(table), table.shape[1], is_row_major, slot_count
            )
            break
        except TooManyValuesError:
            if slot_count >= max_value_count:
                raise
            slot_count = min(max_value_count, slot_count * 2)
    values_by_column = list(zip(*values.view(table.dtype).tolist(), strict=True))
    if value_counts.min() < slot_count:
        values_by_column = [
            column_values[:value_count]
            for column_values, value_count in zip(
                values_by_column, value_counts.tolist(), strict=True
            )
        ]
    return planes[: value_counts.max()], values_by_column


def pack_row_mask(row_mask: BoolArray) -> WordArray:
    """Return ``row_mask`` as one bit plane, in the row order of `pack_bit_planes`."""
    planes, (values,) = pack_bit_planes(row_mask[:, None], 2)
    return planes[values.index(True), 0] if True in values else np.zeros_like(planes[0, 0])


def unpack_row_mask(plane: WordArray, row_count: int) -> BoolArray:
    """Return the mask of the ``row_count`` rows that ``plane`` marks.

    >>> row_mask = np.arange(200) % 7 == 0
    >>> bool((unpack_row_mask(pack_row_mask(row_mask), 200) == row_mask).all())
    True
    """
    bits = np.unpackbits(plane.view(np.uint8), count=row_count, bitorder="little").view(bool)
    interleaved_bits, remaining_bits = np.split(bits, [row_count // 64 * 64])
    return np.concatenate([interleaved_bits.reshape(-1, 32).T.ravel(), remaining_bits])


def _pack_into_slots(
    data: ValueArray, row_count: int, column_count: int, is_row_major: bool, slot_count: int
) -> tuple[WordArray, ValueArray, IndexArray]:
    """Pack ``data`` into ``slot_count`` bit planes per column; return planes, values and counts.

    The values in the first word are matched in all rows with SIMD instructions. A scalar pass then
    packs the unmatched rows. Raise `TooManyValuesError` if a column has more values than slots.
    """
    planes = np.zeros((slot_count, column_count, -(-row_count // 64)), np.uint64)
    values = np.zeros((slot_count, column_count), data.dtype)
    value_counts = np.zeros(column_count, np.int64)
    half_words = planes.view(np.uint32)
    part_count = get_thread_count() if data.nbytes > _MIN_THREADED_BYTE_COUNT else 1

    def pack_leading_words(word_count: int) -> None:
        """Pack the unmatched rows of the first ``word_count`` words; raise if out of slots."""
        overflowing_column = _pack_unmatched_rows(
            data, row_count, is_row_major, word_count, planes, values, value_counts
        )
        if overflowing_column >= 0:
            raise TooManyValuesError(overflowing_column)

    def match_part(part_index: int) -> None:
        """Mark the rows that equal a known value, in the ``part_index``-th range of words."""
        _match_known_values(
            data, row_count, is_row_major, half_words, values, value_counts, part_index, part_count
        )

    pack_leading_words(1)
    list(map_in_threads(match_part, range(part_count), use_threads=part_count > 1))
    pack_leading_words(planes.shape[2])
    return planes, values, value_counts


@compile_kernel_above(data=_MAX_INTERPRETED_VALUE_COUNT)
def _pack_unmatched_rows(
    data: ValueArray,
    row_count: int,
    is_row_major: bool,
    word_count: int,
    planes: WordArray,
    values: ValueArray,
    value_counts: IndexArray,
) -> int:
    """Pack the rows of the first ``word_count`` words that no plane marks, adding new ``values``.

    Stop at the first column that has more values than slots and return its index, or return -1.
    If ``word_count`` is less than all words, rows may be left unpacked once every slot has a value.
    """
    slot_count, column_count, _ = planes.shape
    lowest_bit = np.uint64(1)
    full_word_count = row_count // 64
    for j in range(column_count):
        packed_count = 0
        for k in range(value_counts[j]):
            for word_index in range(word_count):
                packed_count += popcount(planes[k, j, word_index])
        first_word = 0 if packed_count < 64 * full_word_count else full_word_count
        for word_index in range(first_word, word_count):
            is_full_word = word_index < full_word_count
            if is_full_word:
                unmatched_bits = ~np.uint64(0)
            else:
                unmatched_bits = (lowest_bit << np.uint64(row_count % 64)) - lowest_bit
            for k in range(value_counts[j]):
                unmatched_bits &= ~planes[k, j, word_index]
            while unmatched_bits:
                bit = unmatched_bits & ~(unmatched_bits - lowest_bit)
                unmatched_bits ^= bit
                bit_index = popcount(bit - lowest_bit)
                if is_full_word:
                    row = bit_index % 32 * 2 * full_word_count + 2 * word_index + bit_index // 32
                else:
                    row = 64 * word_index + bit_index
                value = data[row * column_count + j if is_row_major else j * row_count + row]
                slot = value_counts[j]
                for k in range(value_counts[j]):
                    slot = k if values[k, j] == value else slot
                if slot == slot_count:
                    return j
                values[slot, j] = value
                value_counts[j] = max(value_counts[j], slot + 1)
                planes[slot, j, word_index] |= bit
                if (
                    word_count < planes.shape[2]
                    and value_counts[j] == slot_count
                    and bit_index >= 3
                ):
                    break  # The first pass only collects values, and every slot has one.
    return -1


def _match_known_values_with_numpy(
    data: ValueArray,
    row_count: int,
    is_row_major: bool,
    half_words: HalfWordArray,
    values: ValueArray,
    value_counts: IndexArray,
    part_index: int,
    part_count: int,
) -> None:
    """Do the work of `_match_known_values`, a slot at a time."""
    word_count = row_count // 64
    start, stop = (word_count * index // part_count * 2 for index in (part_index, part_index + 1))
    columns = data.reshape(row_count, -1).T if is_row_major else data.reshape(-1, row_count)
    streams = columns[:, : 64 * word_count].reshape(len(columns), 32, 2 * word_count)
    half_word_rows = np.ascontiguousarray(streams[:, :, start:stop].transpose(0, 2, 1))
    for slot in range(value_counts.max()):
        match_mask = half_word_rows == values[slot, :, None, None]
        bits = np.packbits(match_mask, bitorder="little").view(np.uint32)
        is_slot_used = slot < value_counts[:, None]
        half_words[slot, :, start:stop] = bits.reshape(match_mask.shape[:2]) * is_slot_used


@compile_kernel_above(
    numpy_version=_match_known_values_with_numpy, data=_MAX_INTERPRETED_VALUE_COUNT
)
def _match_known_values(
    data: ValueArray,
    row_count: int,
    is_row_major: bool,
    half_words: HalfWordArray,
    values: ValueArray,
    value_counts: IndexArray,
    part_index: int,
    part_count: int,
) -> None:
    """Set a row's bit in plane [slot, j] if column j of ``data`` equals ``values[slot, j]``.

    Each pass over a tile of rows fills two slots.
    ``half_words`` is the 32-bit view of the planes. Their full words are split into ``part_count``
    ranges, and only the range ``part_index`` is filled. A last tile of fewer than
    `_VALUES_PER_COMPARISON` values is skipped.
    """
    column_count = len(value_counts)
    stream_length = row_count // 64 * 2
    plane_stride = half_words.shape[2]
    tile_width = column_count if is_row_major else 1  # The columns that are interleaved in memory.
    tile_height = max(LANE_COUNT, _TILE_VALUE_COUNT // tile_width // LANE_COUNT * LANE_COUNT)
    tile_height = min(tile_height, stream_length)
    patterns = np.empty((2, tile_height * tile_width), data.dtype)
    match_bits = np.empty((2, tile_height * tile_width), np.uint32)
    start = row_count // 64 * part_index // part_count * 2
    stop = row_count // 64 * (part_index + 1) // part_count * 2
    for column in range(0, column_count, tile_width):
        max_value_count = 0
        for j in range(column, column + tile_width):
            max_value_count = max(max_value_count, value_counts[j])
        for slot in range(0, max_value_count, 2):
            for k in range(2):
                _repeat_values(values[slot + k, column : column + tile_width], patterns[k])
            for first_row in range(start, stop, max(tile_height, 1)):
                height = min(tile_height, stop - first_row)
                if height * tile_width < _VALUES_PER_COMPARISON:
                    break  # `_pack_unmatched_rows` packs the remainder.
                tile = data[column * row_count + first_row * tile_width :]
                _match_tile(
                    tile, stream_length * tile_width, height * tile_width, patterns, match_bits
                )
                for k in range(2):
                    offset = ((slot + k) * column_count + column) * plane_stride + first_row
                    target = half_words.reshape(-1)[offset:]
                    _transpose_tile(match_bits[k], height, tile_width, target, plane_stride)
        for j in range(column, column + tile_width):  # Clear the matches of unused slots.
            for slot in range(value_counts[j], max_value_count + max_value_count % 2):
                for half_word_index in range(start, stop):
                    half_words[slot, j, half_word_index] = 0


@compile_subroutine
def _repeat_values(values: ValueArray, target: ValueArray) -> None:
    """Fill ``target`` with consecutive copies of ``values``."""
    if len(values) == 1:
        for index in range(len(target)):
            target[index] = values[0]
    else:
        for offset in range(0, len(target), len(values)):
            for j in range(len(values)):
                target[np.uint64(offset + j)] = values[j]


@compile_subroutine
def _transpose_tile(
    tile: HalfWordArray, height: int, width: int, target: HalfWordArray, stride: int
) -> None:
    """Write the transpose of the flattened ``height`` x ``width`` ``tile`` to ``target``.

    The rows of ``target`` are ``stride`` elements apart.
    """
    if width == 1:
        for i in range(height):
            target[i] = tile[i]
    elif min(height, width) < LANE_COUNT:
        for j in range(width):
            for i in range(height):
                target[np.uint64(j * stride + i)] = tile[np.uint64(i * width + j)]
    else:  # The last block in each direction overlaps the previous one.
        for block_column in range(0, width, LANE_COUNT):
            for block_row in range(0, height, LANE_COUNT):
                j = min(block_column, width - LANE_COUNT)
                i = min(block_row, height - LANE_COUNT)
                row_offsets = make_strided_indices(i * width + j, width)
                transpose_block(tile, row_offsets, target, j * stride + i, stride)


@compile_subroutine
def _match_tile(
    data: ValueArray, stride: int, length: int, patterns: ValueArray, match_bits: HalfWordArray
) -> None:
    """Compare ``length`` values of 32 streams, ``stride`` apart, with both rows of ``patterns``.

    Bit ``b`` of ``match_bits[k, i]`` is set if value ``i`` of stream ``b`` is ``patterns[k, i]``.
    """
    second_row_offset = match_bits.shape[1]
    for first_stream in range(0, 32, 8):
        # The bits of the earlier streams, in both halves of a word.
        earlier_mask = 0x1_0000_0001 * ((1 << first_stream) - 1)
        for step in range(0, length, _VALUES_PER_COMPARISON):
            i = min(step, length - _VALUES_PER_COMPARISON)  # The last segment overlaps another.
            first_matches, second_matches = match_bytes(
                data, first_stream * stride + i, stride, patterns, (i, second_row_offset + i)
            )
            earlier_bits = load_vector(match_bits, i) & earlier_mask
            store_vector(match_bits, i, earlier_bits | first_matches << first_stream)
            earlier_bits = load_vector(match_bits, second_row_offset + i) & earlier_mask
            store_vector(
                match_bits, second_row_offset + i, earlier_bits | second_matches << first_stream
            )
