"""NumPy versions of the intrinsics in `lanes`, which documents them, for interpreted kernels.

Here a vector is an array of eight words, whose operators are NumPy's. An intrinsic needs no version
here if every kernel that uses it has a NumPy version of its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LANE_COUNT = 8
WordArray = NDArray[np.uint64]


def _get_vector_view(array: NDArray[Any], offset: int) -> WordArray:
    """Return a view of the eight words of ``array`` that start at ``offset``."""
    elements = array.reshape(-1)[offset:][: 8 * LANE_COUNT // array.itemsize]
    return np.asarray(elements.view(np.uint64))


def load_vector(array: NDArray[Any], offset: int) -> WordArray:
    """Return the eight words of ``array`` that start at ``offset``."""
    return _get_vector_view(array, offset).copy()


def store_vector(array: NDArray[Any], offset: int, vector: WordArray) -> None:
    """Write the eight words of ``vector`` to ``array``, starting at ``offset``."""
    np.copyto(_get_vector_view(array, offset), vector)


def broadcast_word(word: int) -> WordArray:
    """Return a vector that has ``word`` in every lane."""
    return np.full(LANE_COUNT, word, np.uint64)


def popcount(words: WordArray) -> WordArray | int:
    """Return the number of set bits in one word, or in each lane of a vector."""
    return np.bitwise_count(words).astype(np.uint64) if words.ndim else int(words).bit_count()


def mark_falling_bits[Bits: (int, WordArray)](
    first_bits: Bits, second_bits: Bits, third_bits: Bits
) -> Bits:
    """Return the mask of the bits that change from 1 to 0 between two consecutive arguments."""
    return first_bits & ~second_bits | second_bits & ~third_bits


def compute_dot_product(left_array: NDArray[Any], right_array: NDArray[Any], length: int) -> float:
    """Return the dot product of two arrays, summed within each lane and then across the lanes.

    ``length`` is unused here, and must equal the size of both arrays.
    """
    return (left_array * right_array).reshape(-1, LANE_COUNT).sum(axis=0).cumsum()[-1]
