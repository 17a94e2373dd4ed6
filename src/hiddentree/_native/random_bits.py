"""Exact Bernoulli bits, 64 per word, from eight SFC64 generators, one in each vector lane.

SFC64 is Doty-Humphrey's generator, whose state is the words ``a``, ``b``, ``c`` and ``counter``.
NumPy also ships it, and the tests compare the two.
"""

import math
from typing import NamedTuple

import numpy as np

from hiddentree._native.kernels import compile_subroutine
from hiddentree._native.lanes import (
    LANE_COUNT,
    LaneVector,
    WordArray,
    broadcast_word,
    load_vector,
    store_vector,
)
from hiddentree.graph import FloatArray, IndexArray

# Words of a plane per call of `flip_bits`: the largest multiple of 8 below 2**8, so that its
# product with 56 random bits, which selects a word, cannot overflow.
MAX_WORD_COUNT = 248

# A generator's state is the vectors `a`, `b`, `c` and `counter`, a vector of buffered output, a
# scratch vector, and the number of buffered words that are unused.
_BUFFER_OFFSET = 4 * LANE_COUNT
_SCRATCH_OFFSET = 5 * LANE_COUNT
_UNUSED_COUNT_OFFSET = 6 * LANE_COUNT

_MAX_BINARY_DIGIT_COUNT = 16  # An exclusive bound. It affects the speed, not the distribution.
# Empirical: drawing one Poisson point takes about as long as drawing this many uniform bits.
_FLIP_COST_IN_RANDOM_BITS = 300


@compile_subroutine
def _apply_splitmix64(word: np.uint64) -> np.uint64:
    """Return the output of the SplitMix64 generator for the state ``word``."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@compile_subroutine
def create_generator_state(key: np.uint64, trial_index: int) -> WordArray:
    """Return the state of eight generators, seeded from ``key`` and ``trial_index``."""
    state = np.zeros(_UNUSED_COUNT_OFFSET + 1, np.uint64)
    word = _apply_splitmix64(key) + np.uint64(trial_index)
    for index in range(_BUFFER_OFFSET):
        word = state[index] = _apply_splitmix64(word)
    return state


@compile_subroutine
def _advance_sfc64(
    a: LaneVector, b: LaneVector, c: LaneVector, counter: LaneVector
) -> tuple[LaneVector, ...]:
    """Return eight random words, followed by the next ``a``, ``b``, ``c`` and ``counter``."""
    output = a + b + counter
    return output, b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + output, counter + 1


@compile_subroutine
def _load_state(state: WordArray) -> tuple[LaneVector, ...]:
    """Return the SFC64 vectors ``a``, ``b``, ``c`` and ``counter`` of ``state``."""
    return (
        load_vector(state, 0),
        load_vector(state, LANE_COUNT),
        load_vector(state, 2 * LANE_COUNT),
        load_vector(state, 3 * LANE_COUNT),
    )


@compile_subroutine
def _store_state(
    state: WordArray, a: LaneVector, b: LaneVector, c: LaneVector, counter: LaneVector
) -> None:
    """Write the SFC64 vectors ``a``, ``b``, ``c`` and ``counter`` to ``state``."""
    store_vector(state, 0, a)
    store_vector(state, LANE_COUNT, b)
    store_vector(state, 2 * LANE_COUNT, c)
    store_vector(state, 3 * LANE_COUNT, counter)


@compile_subroutine
def draw_word(state: WordArray) -> np.uint64:
    """Return 64 uniform random bits, and advance the generator's ``state``."""
    if state[_UNUSED_COUNT_OFFSET] == 0:
        a, b, c, counter = _load_state(state)
        output, a, b, c, counter = _advance_sfc64(a, b, c, counter)
        _store_state(state, a, b, c, counter)
        store_vector(state, _BUFFER_OFFSET, output)
        state[_UNUSED_COUNT_OFFSET] = LANE_COUNT
    state[_UNUSED_COUNT_OFFSET] -= np.uint64(1)
    return state[_BUFFER_OFFSET + np.int64(state[_UNUSED_COUNT_OFFSET])]


@compile_subroutine
def _convert_to_unit_interval(word: np.uint64) -> float:
    """Return a uniform number in (0, 1], from the top 53 bits of the random ``word``."""
    return (np.int64(word >> np.uint64(11)) + 1) * 2.0**-53


class BitFlipSchedule(NamedTuple):
    """A sequence of steps, each of which copies a bit plane and flips its bits at random.

    Uniform words combined by AND and OR give bits whose probability is a binary fraction. The
    remainder of the probability comes from the points of a Poisson process, so the result is exact.

    Attributes
    ----------
    source_planes, target_planes : ndarray of shape (steps,)
        The index of the plane that each step reads, and of the one that it writes.
    flip_probabilities : ndarray of shape (steps, 2)
        The probability of flipping a 0, and of flipping a 1.
    digit_counts, probability_digits : ndarray of shape (steps, 2)
        The binary fraction ``probability_digits / 2**digit_counts``, which is the lesser of the
        flip probability and its complement, rounded down.
    poisson_rates : ndarray of shape (steps, 2)
        The expected number of Poisson points per bit.
    """

    source_planes: IndexArray
    target_planes: IndexArray
    flip_probabilities: FloatArray
    digit_counts: IndexArray
    probability_digits: IndexArray
    poisson_rates: FloatArray

    @classmethod
    def from_probabilities(
        cls, source_planes: IndexArray, target_planes: IndexArray, flip_probabilities: FloatArray
    ) -> BitFlipSchedule:
        """Build a schedule, choosing the digit counts that minimize the time to draw the flips."""
        lesser_probabilities = np.minimum(flip_probabilities, 1 - flip_probabilities)[..., None]
        candidate_counts = np.arange(_MAX_BINARY_DIGIT_COUNT)
        digits = (lesser_probabilities * 2**candidate_counts).astype(np.int64)
        # A bit stays clear with probability (1 - fraction) exp(-rate), which must equal 1 - p.
        remainders = lesser_probabilities - digits / 2**candidate_counts
        rates = np.log1p(remainders / (1 - lesser_probabilities))
        digit_counts = (candidate_counts + _FLIP_COST_IN_RANDOM_BITS * rates).argmin(axis=-1)
        best_indices = *np.indices(digit_counts.shape), digit_counts
        return cls(
            source_planes=source_planes,
            target_planes=target_planes,
            flip_probabilities=flip_probabilities,
            digit_counts=digit_counts,
            probability_digits=digits[best_indices],
            poisson_rates=rates[best_indices],
        )


@compile_subroutine
def flip_bits(
    state: WordArray, schedule: BitFlipSchedule, planes: WordArray, word_count: int
) -> None:
    """Apply the steps of ``schedule`` in order to the first ``word_count`` words of ``planes``.

    ``word_count`` is at most `MAX_WORD_COUNT`. It is rounded up to a multiple of 8, and ``planes``
    must be that wide. The generator's ``state`` is advanced.
    """
    source_planes, target_planes, probabilities, digit_counts, digits, poisson_rates = schedule
    word_count = -(-word_count // LANE_COUNT) * LANE_COUNT
    plane_stride = planes.shape[1]
    flip_masks = np.empty(2 * MAX_WORD_COUNT, np.uint64)  # For bits that are 0, and then for 1.
    a, b, c, counter = _load_state(state)
    for step in range(len(source_planes)):
        last_mask_index = int(probabilities[step, 0] != probabilities[step, 1])
        for bit_value in range(last_mask_index + 1):
            offsets = range(bit_value * word_count, (bit_value + 1) * word_count, LANE_COUNT)
            for offset in offsets:  # The least significant digit, if there is any, is a 1.
                random_words = broadcast_word(0)
                if digit_counts[step, bit_value]:
                    random_words, a, b, c, counter = _advance_sfc64(a, b, c, counter)
                store_vector(flip_masks, offset, random_words)
            for digit_index in range(1, digit_counts[step, bit_value]):
                # A digit of 1 combines by OR, and a digit of 0 by AND.
                digit_mask = np.uint64(-(digits[step, bit_value] >> digit_index & 1))
                for offset in offsets:
                    random_words, a, b, c, counter = _advance_sfc64(a, b, c, counter)
                    mask = load_vector(flip_masks, offset)
                    mask = mask & random_words | (mask | random_words) & digit_mask
                    store_vector(flip_masks, offset, mask)
            random_words, a, b, c, counter = _advance_sfc64(a, b, c, counter)
            store_vector(state, _SCRATCH_OFFSET, random_words)
            point_count = _invert_poisson_cdf(
                _convert_to_unit_interval(state[_SCRATCH_OFFSET]),
                poisson_rates[step, bit_value] * 64 * word_count,
            )
            for point_index in range(point_count):
                if point_index % LANE_COUNT == 0:
                    random_words, a, b, c, counter = _advance_sfc64(a, b, c, counter)
                    store_vector(state, _SCRATCH_OFFSET, random_words)
                word = state[_SCRATCH_OFFSET + point_index % LANE_COUNT]
                word_index = (word >> np.uint64(8)) * np.uint64(word_count) >> np.uint64(56)
                bit = np.uint64(1) << (word & np.uint64(63))
                flip_masks[np.uint64(bit_value * word_count) + word_index] |= bit
        # A probability above one half was drawn as its complement.
        zero_inversion = np.uint64(-int(probabilities[step, 0] > 0.5))
        one_inversion = np.uint64(-int(probabilities[step, 1] > 0.5))
        source_offset = source_planes[step] * plane_stride
        target_offset = target_planes[step] * plane_stride
        for offset in range(0, word_count, LANE_COUNT):
            bits = load_vector(planes, source_offset + offset)
            zero_flips = load_vector(flip_masks, offset) ^ zero_inversion
            one_flips = (
                load_vector(flip_masks, last_mask_index * word_count + offset) ^ one_inversion
            )
            store_vector(planes, target_offset + offset, (zero_flips | bits) ^ (one_flips & bits))
    _store_state(state, a, b, c, counter)


@compile_subroutine
def _invert_poisson_cdf(uniform_draw: float, mean: float) -> int:
    """Convert ``uniform_draw`` to a Poisson variate with this ``mean``, by inverting the CDF.

    The search starts at the mode, and alternates between lower and higher counts.
    """
    if mean == 0:
        return 0
    upper_count = lower_count = int(mean)
    log_mode_probability = upper_count * math.log(mean) - mean - math.lgamma(upper_count + 1)
    upper_probability = lower_probability = math.exp(log_mode_probability)
    remainder = uniform_draw - upper_probability
    while remainder > 0 and upper_probability > 0:
        lower_probability *= lower_count / mean
        upper_count += 1
        lower_count = max(lower_count - 1, 0)
        remainder -= lower_probability
        if remainder <= 0:
            return lower_count
        upper_probability *= mean / upper_count
        remainder -= upper_probability
    return upper_count
