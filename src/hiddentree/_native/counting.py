"""Pair counting: for every two bit planes, the number of rows whose bit is set in both.

A panel interleaves the words of eight planes, one plane in each vector lane. In the subroutines,
``plane_offset`` is the offset in ``panels`` of one plane's first word, which is broadcast, and
``panel_offset`` is that of the panel to compare it with. ``ones``, ``twos``, ``fours`` and
``eights`` are the binary digits of a bit-sliced counter, whose highest digit is a popcount total.
"""

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.kernels import (
    compile_kernel_above,
    compile_subroutine,
    get_thread_count,
    map_in_threads,
)
from hiddentree._native.lanes import (
    HAS_VECTOR_POPCOUNT,
    LANE_COUNT,
    LaneVector,
    WordArray,
    accumulate_vector,
    broadcast_word,
    load_vector,
    make_strided_indices,
    mark_falling_bits,
    popcount,
    store_vector,
    transpose_block,
)
from hiddentree.graph import IndexArray

CountArray = NDArray[np.int32]

BLOCK_WORD_COUNT = 192  # Words of a plane per block. Two panels (24 KiB) fit the L1 cache.
_CACHE_LINE_BYTES = 64
_MIN_THREADED_WORD_PAIR_COUNT = (
    3e7  # Empirical: below it, starting threads costs more than it saves.
)


def count_pairs(chunks: list[tuple[WordArray, IndexArray]]) -> CountArray:
    """Count the bits that each pair of p bit planes has in common, summed over ``chunks``.

    A chunk of rows is an array of shape (planes, words), and the indices of the p planes to count.
    The index -1 denotes an all-zero plane.

    >>> count_pairs([(np.array([[0b0111], [0b1110]], np.uint64), np.arange(2))]).tolist()
    [[3, 2], [2, 3]]
    """
    plane_count = len(chunks[0][1])
    counts = np.zeros((plane_count, -(-plane_count // LANE_COUNT) * LANE_COUNT), np.int32)
    word_pair_count = plane_count * plane_count * sum(planes.shape[1] for planes, _ in chunks)
    part_count = get_thread_count() if word_pair_count > _MIN_THREADED_WORD_PAIR_COUNT else 1

    def count_part(part_index: int) -> None:
        """Add the pair counts of every ``part_count``-th panel, starting at ``part_index``."""
        panels = allocate_panels(plane_count)
        for planes, plane_indices in chunks:
            accumulate_pair_counts(
                planes, plane_indices, (0, planes.shape[1]), panels, counts, part_index, part_count
            )

    list(map_in_threads(count_part, range(part_count), use_threads=part_count > 1))
    mirror_lower_triangle(counts, counts)
    return counts[:, :plane_count]


def allocate_panels(plane_count: int) -> WordArray:
    """Return `accumulate_pair_counts`'s cache-aligned buffer for ``plane_count`` planes."""
    word_count = (plane_count + LANE_COUNT + 1) * (BLOCK_WORD_COUNT + 1) + 3 * LANE_COUNT
    buffer = np.empty(word_count, np.uint64)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize :]


def _accumulate_pair_counts_with_numpy(
    planes: WordArray,
    plane_indices: IndexArray,
    word_range: tuple[int, int],
    _panels: WordArray,
    counts: CountArray,
    part_index: int,
    part_count: int,
) -> None:
    """Do the work of `accumulate_pair_counts` for one part, a column of ``counts`` at a time."""
    words = planes[plane_indices, slice(*word_range)]
    words[plane_indices < 0] = 0
    if len(words) > words.shape[1]:  # NumPy is fastest with the longer axis contiguous.
        words = np.asfortranarray(words)
    for j in range(len(words)):
        if j // LANE_COUNT % part_count == part_index:
            counts[j:, j] += np.bitwise_count(words[j:] & words[j]).sum(axis=1, dtype=np.int32)


@compile_kernel_above(
    numpy_version=_accumulate_pair_counts_with_numpy, planes=500_000, counts=10_000_000
)
def accumulate_pair_counts(
    planes: WordArray,
    plane_indices: IndexArray,
    word_range: tuple[int, int],
    panels: WordArray,
    counts: CountArray,
    part_index: int,
    part_count: int,
) -> None:
    """Add the pair counts of ``planes[plane_indices]`` to the lower triangle of ``counts``.

    Only the words in the half-open ``word_range`` are counted, and only every ``part_count``-th
    panel from ``part_index``, so that threads write to disjoint columns. ``panels`` is scratch.

    Each lane follows its own pair, so no sum across lanes is needed. It counts the rows in which
    its two planes differ, and ``|a & b| = (|a| + |b| - |a ^ b|) / 2``. A panel holds the running
    XOR of each plane's words, so one XOR of two planes gives the lowest binary digit of their count
    so far, and only its carries need adding.

    Entries above the diagonal within a panel are also written, and are not valid counts.
    """
    plane_count = len(plane_indices)
    row_stride = counts.shape[1]
    plane_bit_counts = panels[-3 * LANE_COUNT - plane_count :]
    for first_word in range(word_range[0], word_range[1], BLOCK_WORD_COUNT):
        word_count = min(BLOCK_WORD_COUNT, word_range[1] - first_word)
        padded_count = (word_count + 7) // 8 * 8
        for j in range(0, plane_count, LANE_COUNT):
            _fill_panel(planes, plane_indices, j, first_word, word_count, panels, padded_count)
            bit_counts = parity = broadcast_word(0)
            for offset in range(j * padded_count, (j + LANE_COUNT) * padded_count, LANE_COUNT):
                words = load_vector(panels, offset)
                bit_counts = bit_counts + popcount(words)
                parity = parity ^ words
                store_vector(panels, offset, parity)
            store_vector(plane_bit_counts, j, bit_counts)
        for j in range(part_index * LANE_COUNT, plane_count, part_count * LANE_COUNT):
            for i in range(j, plane_count, 2):
                plane_offset = i // LANE_COUNT * LANE_COUNT * padded_count + i % LANE_COUNT
                panel_bit_counts = load_vector(plane_bit_counts, j)
                differences, next_differences = _count_differences(
                    panels, plane_offset, j * padded_count, padded_count
                )
                shared_counts = (panel_bit_counts + plane_bit_counts[i] - differences) >> 1
                accumulate_vector(counts, i * row_stride + j, shared_counts)
                if i + 1 < plane_count:
                    shared_counts = (
                        panel_bit_counts + plane_bit_counts[i + 1] - next_differences
                    ) >> 1
                    accumulate_vector(counts, (i + 1) * row_stride + j, shared_counts)


@compile_subroutine
def _fill_panel(
    planes: WordArray,
    plane_indices: IndexArray,
    first_plane: int,
    first_word: int,
    word_count: int,
    panels: WordArray,
    padded_count: int,
) -> None:
    """Interleave ``word_count`` words of eight planes into a panel, padded with zero words.

    The words start at ``first_word``, and the planes at ``plane_indices[first_plane]``. Each lane
    is padded to ``padded_count`` words. Lanes beyond the last plane repeat the first plane, and
    their counts are never read.
    """
    row_offsets = panels[-LANE_COUNT:]
    for lane in range(LANE_COUNT):
        plane_index = plane_indices[
            first_plane + lane if first_plane + lane < len(plane_indices) else 0
        ]
        row_offsets[lane] = max(plane_index, 0) * planes.shape[1] + first_word
    panel_offset = first_plane * padded_count
    vectorized_count = word_count // LANE_COUNT * LANE_COUNT
    for word_index in range(0, vectorized_count, LANE_COUNT):
        source_offsets = load_vector(row_offsets, 0) + word_index
        target_offset = panel_offset + word_index * LANE_COUNT
        transpose_block(planes, source_offsets, panels, target_offset, LANE_COUNT)
    for i in range(first_plane, min(first_plane + LANE_COUNT, len(plane_indices))):
        plane_index = plane_indices[i]
        for word_index in range(vectorized_count if plane_index >= 0 else 0, padded_count):
            has_data = word_index < word_count and plane_index >= 0
            word = planes[plane_index, first_word + word_index] if has_data else np.uint64(0)
            panels[panel_offset + word_index * LANE_COUNT + i - first_plane] = word


@compile_subroutine
def _count_differences_by_twos(
    panels: WordArray, plane_offset: int, panel_offset: int, word_count: int
) -> tuple[LaneVector, LaneVector]:
    """Return the Hamming distances from two adjacent planes to the planes of a panel.

    One popcount is taken for every two of the ``word_count`` words.
    """
    ones = twos = next_ones = next_twos = broadcast_word(0)
    for step in range(0, word_count * LANE_COUNT, 2 * LANE_COUNT):
        ones, twos = _add_two_words(panels, plane_offset + step, panel_offset + step, ones, twos)
        next_ones, next_twos = _add_two_words(
            panels, plane_offset + step + 1, panel_offset + step, next_ones, next_twos
        )
    return (twos << 1) + popcount(ones), (next_twos << 1) + popcount(next_ones)


@compile_subroutine
def _add_two_words(
    panels: WordArray, plane_offset: int, panel_offset: int, ones: LaneVector, twos: LaneVector
) -> tuple[LaneVector, LaneVector]:
    """Add the bits in which two more words differ to the counter digits ``ones`` and ``twos``.

    A carry occurs where the lowest digit goes from 1 to 0, which cannot happen twice in a row.
    """
    first_parity = _compute_running_parity(panels, plane_offset, panel_offset, 0)
    second_parity = _compute_running_parity(panels, plane_offset, panel_offset, 1)
    return second_parity, twos + popcount(mark_falling_bits(ones, first_parity, second_parity))


@compile_subroutine
def _count_plane_differences_by_eights(
    panels: WordArray, plane_offset: int, panel_offset: int, word_count: int
) -> LaneVector:
    """Return the Hamming distances from one plane to a panel, with one popcount per eight words.

    The four carries into ``twos`` are ``x``, ``y``, ``z`` and ``w``, and the two into ``fours`` are
    ``u`` and ``v``. Each pair is encoded as in `_compute_carries`.
    """
    ones = twos = fours = eights = broadcast_word(0)
    for step in range(0, word_count * LANE_COUNT, 8 * LANE_COUNT):
        half_step = step + 4 * LANE_COUNT
        ones, x, x_xor_y = _add_four_words(panels, plane_offset + step, panel_offset + step, ones)
        ones, z, z_xor_w = _add_four_words(
            panels, plane_offset + half_step, panel_offset + half_step, ones
        )
        u, u_xor_v = _compute_carries(
            twos ^ x, twos ^ x_xor_y, twos ^ x_xor_y ^ z, x_xor_y, z_xor_w
        )
        twos = twos ^ x_xor_y ^ z_xor_w
        eights = eights + popcount(u ^ (u_xor_v & (fours ^ u)))
        fours = fours ^ u_xor_v
    return (eights << 3) + (popcount(fours) << 2) + (popcount(twos) << 1) + popcount(ones)


@compile_subroutine
def _count_differences_by_eights(
    panels: WordArray, plane_offset: int, panel_offset: int, word_count: int
) -> tuple[LaneVector, LaneVector]:
    """Return `_count_plane_differences_by_eights` for two adjacent planes."""
    return (
        _count_plane_differences_by_eights(panels, plane_offset, panel_offset, word_count),
        _count_plane_differences_by_eights(panels, plane_offset + 1, panel_offset, word_count),
    )


# Where the CPU has no vector popcount, more bitwise adders replace most of the popcounts.
_count_differences = (
    _count_differences_by_twos if HAS_VECTOR_POPCOUNT else _count_differences_by_eights
)


@compile_subroutine
def _compute_running_parity(
    panels: WordArray, plane_offset: int, panel_offset: int, word_index: int
) -> LaneVector:
    """Return the bitwise parity of a plane's differences from a panel, up to ``word_index``."""
    step = word_index * LANE_COUNT
    return load_vector(panels, panel_offset + step) ^ panels[np.uint64(plane_offset + step)]


@compile_subroutine
def _add_four_words(
    panels: WordArray, plane_offset: int, panel_offset: int, ones: LaneVector
) -> tuple[LaneVector, ...]:
    """Add the bits in which four more words differ to the counter digit ``ones``.

    Return the new digit, and the two carries as `_compute_carries` encodes them.
    """
    second_parity = _compute_running_parity(panels, plane_offset, panel_offset, 1)
    fourth_parity = _compute_running_parity(panels, plane_offset, panel_offset, 3)
    first_parity = _compute_running_parity(panels, plane_offset, panel_offset, 0)
    third_parity = _compute_running_parity(panels, plane_offset, panel_offset, 2)
    carry, carry_xor = _compute_carries(
        first_parity,
        second_parity,
        third_parity,
        ones ^ second_parity,
        second_parity ^ fourth_parity,
    )
    return fourth_parity, carry, carry_xor


@compile_subroutine
def _compute_carries(
    first_parity: LaneVector,
    second_parity: LaneVector,
    third_parity: LaneVector,
    x_xor_y: LaneVector,
    z_xor_w: LaneVector,
) -> tuple[LaneVector, ...]:
    """Return the two carries of adding the bits x, y, z and w to a bit.

    The parities are that bit's values after adding x, then y, then z. The carries are encoded as
    one of them and their XOR. This is the MDFA circuit of Demenkov, Kojevnikov, Kulikov and
    Yaroslavtsev (2010).
    """
    unequal_mask = x_xor_y | first_parity
    return unequal_mask ^ second_parity, unequal_mask ^ (third_parity & (z_xor_w ^ ~np.uint64(0)))


def _mirror_lower_triangle_with_numpy(source: CountArray, target: CountArray) -> None:
    """Do the work of `mirror_lower_triangle`."""
    for i, row in enumerate(source):
        target[i, : i + 1] = target[: i + 1, i] = row[: i + 1]


@compile_kernel_above(numpy_version=_mirror_lower_triangle_with_numpy, source=10_000_000)
def mirror_lower_triangle(source: CountArray, target: CountArray) -> None:
    """Copy the lower triangle of ``source`` to both triangles of ``target``, which may alias it."""
    row_count, source_stride = source.shape
    target_stride = target.shape[1]
    vectorized_count = row_count // LANE_COUNT * LANE_COUNT
    for i in range(row_count):
        for j in range(i + 1):
            target[i, j] = source[i, j]
        for j in range(i // LANE_COUNT * LANE_COUNT if i < vectorized_count else 0, i):
            target[np.uint64(j), i] = source[i, np.uint64(j)]
    for i in range(0, vectorized_count, LANE_COUNT):
        for j in range(0, i, LANE_COUNT):
            row_offsets = make_strided_indices(i * source_stride + j, source_stride)
            transpose_block(source, row_offsets, target, j * target_stride + i, target_stride)
