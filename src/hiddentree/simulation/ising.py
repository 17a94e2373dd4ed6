"""Binary trials, whose rows are drawn, flipped and counted as bits, 64 rows per word."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.counting import (
    CountArray,
    accumulate_pair_counts,
    allocate_panels,
    mirror_lower_triangle,
)
from hiddentree._native.kernels import compile_kernel, compile_subroutine
from hiddentree._native.lanes import LANE_COUNT
from hiddentree._native.packing import WordArray
from hiddentree._native.random_bits import (
    MAX_WORD_COUNT,
    BitFlipSchedule,
    create_generator_state,
    flip_bits,
)
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.models.base import TreeModel
from hiddentree.models.discrete import IsingModel
from hiddentree.noise.binary_deconvolution import get_error_rates
from hiddentree.noise.channels import ColumnNoise
from hiddentree.simulation.draws import NoisyCopySource, TreeModelSource, TrialSource
from hiddentree.simulation.extrapolation import ExtrapolatedIsingSource
from hiddentree.simulation.limits import MAX_SAMPLE_SIZE
from hiddentree.statistics.ising import (
    IsingStatistics,
    compute_equivalent_flip_noise,
)

_EMPTY_WORDS = np.empty((0, 0), np.uint64)
_SINGLE_PARTITION = (0, 1)  # Partition 0 of 1: the trials run in parallel, not the counting.
# The planner's last pass draws this many bits in a few seconds. Larger samples are extrapolated.
_MAX_EXACT_BIT_COUNT = 2e10
# If a contingency cell is too rare for extrapolation, this limits that pass to a few minutes.
_MAX_PLANNING_BIT_COUNT = 2e12


class IsingNoisyCopySource(NoisyCopySource):
    """Copies of a binary table, in which each value is flipped independently."""

    statistics_class = IsingStatistics
    max_row_count = 100_000

    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> CountArray:
        """Pack the table into bits, flip them in each trial, and count the pairs of ones."""
        row_blocks = self._split_rows_by_sample_size(sample_sizes)
        padded_rows = np.vstack(
            [np.pad(block, ((0, -len(block) % 64), (0, 0))) for block in row_blocks]
        )
        clean_words = np.packbits(padded_rows.T.copy(), axis=1, bitorder="little").view(np.uint64)
        nodes = np.arange(len(self.true_tree.nodes))
        schedule = BitFlipSchedule.from_probabilities(nodes, nodes, get_error_rates(self.noise))
        return _draw_pair_counts(
            self._random_key, trials, sample_sizes, node_positions, schedule, clean_words
        )


class IsingSource(TreeModelSource):
    """A sampler of trials of an Ising tree model, with a binary noise channel at each node."""

    statistics_class = IsingStatistics
    noisy_copy_class = IsingNoisyCopySource

    def __init__(
        self,
        true_tree: Graph,
        noise: ColumnNoise,
        seed: int,
        transition_probabilities: FloatArray | None = None,
    ) -> None:
        """Create the source. Confusion matrices in ``noise`` get equivalent flip probabilities."""
        super().__init__(true_tree, noise, seed, transition_probabilities)
        if noise.confusion_matrices:
            observed_prevalences = self.compute_joint_high_probabilities().diagonal()
            self.noise = compute_equivalent_flip_noise(noise, observed_prevalences)

    @classmethod
    def from_fitted_model(cls, true_tree: Graph, model: TreeModel, seed: int) -> Self:
        """Return a source with the transition probabilities and the noise of ``model``."""
        assert isinstance(model, IsingModel)
        _, _, transition_matrices = model.rooted_factorization
        transition_probabilities = np.array(
            [[matrix[0, -1], matrix[-1, 0]] for matrix in transition_matrices]
        )
        return cls(true_tree, model.column_noise, seed, transition_probabilities)

    def get_planning_source_and_limit(self, trial_count: int) -> tuple[TrialSource, int]:
        """Return a source that extrapolates large samples, and its maximum sample size.

        The maximum is `MAX_SAMPLE_SIZE`, unless a contingency cell of low probability makes
        ``trial_count`` trials draw more than `_MAX_PLANNING_BIT_COUNT` bits.
        """
        total_bits_per_row = trial_count * len(self.true_tree.nodes)
        source = ExtrapolatedIsingSource(
            self,
            self.compute_joint_high_probabilities(),
            max_exact_sample_size=int(_MAX_EXACT_BIT_COUNT / total_bits_per_row),
        )
        if source.drawn_row_count * total_bits_per_row > _MAX_PLANNING_BIT_COUNT:
            return source, int(_MAX_PLANNING_BIT_COUNT / total_bits_per_row)
        return source, MAX_SAMPLE_SIZE

    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> CountArray:
        """Draw the number of rows in which both nodes are 1, by trial, size and pair."""
        return _draw_pair_counts(
            self._random_key, trials, sample_sizes, node_positions, self._flip_schedule
        )

    def draw_rows(self, sample_sizes: IndexArray, trial: int, row_count: int) -> NDArray[np.int8]:
        """Return the first ``row_count`` noisy rows of ``trial``, with the values -1 and 1."""
        node_count = len(self.true_tree.nodes)
        # Each size's rows start at a new word, so the bit of a row is offset by the padding before.
        padding_offsets = np.append(0, np.cumsum(-np.diff(sample_sizes, prepend=0) % 64))
        row_indices = np.arange(row_count)
        size_indices = np.searchsorted(sample_sizes, row_indices, side="right")
        bit_indices = row_indices + padding_offsets[size_indices]
        noisy_words = np.zeros((node_count, bit_indices[-1] // 64 + 1), np.uint64)
        _draw_pair_counts(
            self._random_key,
            range(trial, trial + 1),
            sample_sizes,
            node_positions=np.arange(node_count)[None],
            schedule=self._flip_schedule,
            output_words=noisy_words,
        )
        bits = np.unpackbits(noisy_words.view(np.uint8), axis=1, bitorder="little")
        return (2 * bits.take(bit_indices, axis=1).astype(np.int8) - 1).T

    @cached_property
    def _flip_schedule(self) -> BitFlipSchedule:
        """The steps that draw each node from its parent, and then add the noise in place.

        No node depends on a leaf's noiseless value, so its transition and noise are one step.
        """
        transition_rates = self._transition_probabilities.copy()
        error_rates = get_error_rates(self.noise)
        leaves = np.setdiff1d(self._node_order, self._parent_indices)
        composed_rates = (
            transition_rates * (1 - error_rates[:, ::-1]) + (1 - transition_rates) * error_rates
        )
        transition_rates[leaves] = composed_rates[leaves]
        error_rates[leaves] = 0
        noisy_nodes = np.flatnonzero(error_rates.any(axis=1))
        # A root's parent, -1, maps to the extra plane of zeros.
        parent_plane_indices = self._parent_indices[self._node_order] % (len(self._node_order) + 1)
        return BitFlipSchedule.from_probabilities(
            np.append(parent_plane_indices, noisy_nodes),
            np.append(self._node_order, noisy_nodes),
            np.vstack([transition_rates[self._node_order], error_rates[noisy_nodes]]),
        )

    def compute_joint_high_probabilities(self) -> FloatArray:
        """Compute the probability that both nodes of each pair are observed as 1, after noise.

        The shape is (nodes, nodes). The diagonal holds the probability for each single node.
        """
        node_count = len(self.true_tree.nodes)
        low_to_high_rates, high_to_low_rates = self._transition_probabilities.T
        # The extra last entry is a root's parent, which is always low.
        means = np.zeros(node_count + 1)
        covariance = np.zeros((node_count + 1, node_count + 1))
        for node in self._node_order:
            parent = self._parent_indices[node]
            slope = 1 - low_to_high_rates[node] - high_to_low_rates[node]
            means[node] = low_to_high_rates[node] + slope * means[parent]
            covariance[node] = covariance[:, node] = slope * covariance[parent]
            covariance[node, node] = means[node] * (1 - means[node])
        error_rates = get_error_rates(self.noise)
        channel_slopes = 1 - error_rates.sum(axis=1)
        observed_means = error_rates[:, 0] + channel_slopes * means[:-1]
        observed_covariance = covariance[:-1, :-1] * np.outer(channel_slopes, channel_slopes)
        joint_probabilities = observed_covariance + np.outer(observed_means, observed_means)
        np.fill_diagonal(joint_probabilities, observed_means)
        return joint_probabilities


def _draw_pair_counts(
    random_key: np.uint64,
    trials: range,
    sample_sizes: IndexArray,
    node_positions: IndexArray,
    schedule: BitFlipSchedule,
    clean_words: WordArray = _EMPTY_WORDS,
    output_words: WordArray = _EMPTY_WORDS,
) -> CountArray:
    """Return the number of rows in which both nodes are 1, of shape (trials, sizes, nodes, nodes).

    ``schedule`` flips the bits of ``clean_words``, or generates all bits if that is empty.
    ``output_words`` receives the last trial's first noisy words. Both have shape (nodes, words),
    and the rows that each of ``sample_sizes`` adds start at a new word.
    """
    node_count = node_positions.shape[1]
    pair_counts = np.empty((len(trials), len(sample_sizes), node_count, node_count), np.int32)
    _count_noisy_pairs(
        random_key,
        trials.start,
        sample_sizes,
        node_positions,
        schedule,
        clean_words,
        allocate_panels(node_count),
        pair_counts,
        output_words,
    )
    return pair_counts


@compile_kernel
def _count_noisy_pairs(
    random_key: np.uint64,
    first_trial: int,
    sample_sizes: IndexArray,
    node_positions: IndexArray,
    schedule: BitFlipSchedule,
    clean_words: WordArray,
    panels: WordArray,
    pair_counts: CountArray,
    output_words: WordArray,
) -> None:
    """Draw noisy bits one block of words at a time, and write their counts to ``pair_counts``.

    ``panels`` is scratch space for counting. `_draw_pair_counts` describes the other arrays.
    """
    node_count = node_positions.shape[1]
    padded_node_count = (node_count + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    # The last plane, a root's parent, stays zero.
    planes = np.zeros((node_count + 1, MAX_WORD_COUNT), np.uint64)
    node_order = np.zeros(node_count, np.int64)
    for trial_index in range(len(node_positions)):
        state = create_generator_state(random_key, first_trial + trial_index)
        counted_row_count = 0
        counted_word_count = 0
        block_word_count = 0
        start = 0  # The first word of the block that has not been counted.
        running_counts = np.zeros((node_count, padded_node_count), np.int32)
        for node in range(node_count):
            node_order[node_positions[trial_index, node]] = node
        for size_index in range(len(sample_sizes)):
            while counted_row_count < sample_sizes[size_index]:
                if start == block_word_count:
                    start = 0
                    block_word_count = _compute_block_word_count(
                        sample_sizes, size_index, counted_row_count
                    )
                    for node in range(len(clean_words)):
                        for offset in range(block_word_count):
                            planes[node, offset] = clean_words[node, counted_word_count + offset]
                    flip_bits(state, schedule, planes, block_word_count)
                row_count = min(
                    sample_sizes[size_index] - counted_row_count, 64 * (block_word_count - start)
                )
                stop = start + (row_count + 63) // 64
                for node in range(node_count):  # Clear the padding bits of the last word.
                    planes[node, stop - 1] &= ~np.uint64(0) >> np.uint64(-row_count % 64)
                for offset in range(min(stop - start, output_words.shape[1] - counted_word_count)):
                    output_index = counted_word_count + offset
                    for node in range(node_count):
                        output_words[node, output_index] = planes[node, start + offset]
                accumulate_pair_counts(
                    planes, node_order, (start, stop), panels, running_counts, *_SINGLE_PARTITION
                )
                counted_row_count += row_count
                counted_word_count += stop - start
                start = stop
            mirror_lower_triangle(running_counts, pair_counts[trial_index, size_index])


@compile_subroutine
def _compute_block_word_count(
    sample_sizes: IndexArray, first_size_index: int, counted_row_count: int
) -> int:
    """Return the number of words to draw after ``counted_row_count`` rows, up to `MAX_WORD_COUNT`.

    Counting a size's rows in several parts is slow, so the block ends at one of
    ``sample_sizes[first_size_index:]`` if it can.
    """
    word_count = 0
    previous_size = counted_row_count
    for size_index in range(first_size_index, len(sample_sizes)):
        added_word_count = (sample_sizes[size_index] - previous_size + 63) // 64
        if word_count + added_word_count > MAX_WORD_COUNT:
            return word_count or MAX_WORD_COUNT
        word_count += added_word_count
        previous_size = sample_sizes[size_index]
    return word_count
