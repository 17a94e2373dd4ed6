"""Trials of categorical nodes, whose rows are drawn, perturbed and counted one at a time."""

from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.counting import CountArray
from hiddentree._native.kernels import compile_kernel
from hiddentree._native.random_bits import create_generator_state, draw_word
from hiddentree.errors import require_count
from hiddentree.graph import Graph, IndexArray
from hiddentree.models.discrete import CategoricalModel, DiscreteModel
from hiddentree.simulation.draws import SeededTrialSource, TrialSource
from hiddentree.simulation.limits import (
    MAX_SAMPLE_SIZE,
    MAX_SIMULATED_CATEGORY_COUNT,
    estimate_simulation_cost,
)
from hiddentree.statistics.categorical import CategoricalStatistics

_MAX_PLANNING_OPERATION_COUNT = 3e11  # It limits the planner's last pass to a few minutes.
_COST_REFERENCE_ROW_COUNT = 10**9  # Large enough that a trial's fixed cost per row is negligible.
_UNIFORM_DRAW_RANGE = 2**32  # Each half of a random 64-bit word is a uniform integer below it.


def build_potts_model(tree: Graph, category_count: int) -> CategoricalModel:
    """Return a noiseless model of ``tree``, whose nodes are uniform on ``category_count`` letters.

    A node copies its parent with probability equal to the magnitude of its edge's strength, and is
    otherwise uniform. Across a negative edge, the copy reverses the order of the categories.
    """
    require_count("levels", category_count, 2, MAX_SIMULATED_CATEGORY_COUNT)
    node_count = len(tree.nodes)
    identity = np.eye(category_count)
    joint_probabilities = []
    for strength in tree.edge_attributes["strength"]:
        copy_matrix = identity if strength > 0 else identity[::-1]
        transition_matrix = abs(strength) * copy_matrix + (1 - abs(strength)) / category_count
        joint_probabilities.append(transition_matrix / category_count)
    categories = [list(ascii_lowercase[:category_count])] * node_count
    marginals = np.full((node_count, category_count), 1 / category_count)
    noise_rates = np.zeros(node_count)
    return CategoricalModel(tree.edges, noise_rates, categories, marginals, joint_probabilities)


class CategoricalSource(SeededTrialSource):
    """A sampler of trials of a discrete ``model``, summarized as counts of category pairs.

    The counts are in the original node order; the learner applies each trial's permutation.
    """

    statistics_class = CategoricalStatistics
    category_counts: IndexArray

    def __init__(self, true_tree: Graph, model: DiscreteModel, seed: int) -> None:
        """Precompute the integer thresholds for inverse-CDF sampling of each node's category."""
        self._node_order, self._parent_indices, transition_matrices = model.rooted_factorization
        self.category_counts = np.array([len(categories) for categories in model.categories])
        max_category_count = self.category_counts.max()
        # Cumulative probabilities, scaled to the range of a uniform draw. Index 0 is for the true
        # category given the parent's, and index 1 for the observed category given the true one.
        self._cumulative_thresholds = np.full(
            (2, len(transition_matrices), max_category_count, max_category_count),
            _UNIFORM_DRAW_RANGE,
        )
        for node, transition_matrix in enumerate(transition_matrices):
            matrices = transition_matrix, model.get_confusion_matrix(node)
            node_thresholds = self._cumulative_thresholds[:, node]
            for thresholds, matrix in zip(node_thresholds, matrices, strict=True):
                cumulative_probabilities = matrix.cumsum(axis=1)[:, :-1]
                row_count, column_count = cumulative_probabilities.shape
                thresholds[:row_count, :column_count] = (
                    cumulative_probabilities * _UNIFORM_DRAW_RANGE
                )
        super().__init__(
            true_tree, model.column_noise, seed, self._parent_indices, self._cumulative_thresholds
        )

    def get_planning_source_and_limit(self, trial_count: int) -> tuple[TrialSource, int]:
        """Return this source, and its maximum sample size for ``trial_count`` trials.

        The trials must fit in `_MAX_PLANNING_OPERATION_COUNT`, and the size in `MAX_SAMPLE_SIZE`.
        """
        reference_cost = estimate_simulation_cost(
            self.family_name, [_COST_REFERENCE_ROW_COUNT], len(self.category_counts)
        )
        cost_per_row = reference_cost / _COST_REFERENCE_ROW_COUNT
        max_sample_size = int(_MAX_PLANNING_OPERATION_COUNT / trial_count / cost_per_row)
        return self, min(max_sample_size, MAX_SAMPLE_SIZE)

    def draw_rows(self, sample_sizes: IndexArray, trial: int, row_count: int) -> NDArray[np.str_]:
        """Return the first ``row_count`` noisy rows of ``trial``, with categories as letters.

        The rows do not depend on ``sample_sizes``.
        """
        codes = np.zeros((row_count, len(self.category_counts)), np.uint8)
        self._draw_count_increments(np.array([row_count]), range(trial, trial + 1), codes)
        return np.array(list(ascii_lowercase))[codes]

    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> CountArray:
        """Draw the symmetric matrices of category pair counts, for each trial and sample size.

        ``node_positions`` is unused: the counts are in the original node order.
        """
        increments = self._draw_count_increments(sample_sizes, trials, np.empty((0, 0), np.uint8))
        lower_triangles = increments.cumsum(axis=1, dtype=np.int32)
        return np.asarray(lower_triangles + np.tril(lower_triangles, -1).swapaxes(2, 3))

    def _draw_count_increments(
        self, sample_sizes: IndexArray, trials: range, output_codes: NDArray[np.uint8]
    ) -> CountArray:
        """Return the lower-triangular pair counts of the rows that each of ``sample_sizes`` adds.

        The shape is (trials, sizes, categories, categories). ``output_codes``, of shape (rows,
        nodes), receives the category codes of the last trial's first rows.
        """
        category_offsets = np.append(0, np.cumsum(self.category_counts))
        dimension = category_offsets[-1]
        increments = np.zeros((len(trials), len(sample_sizes), dimension, dimension), np.int32)
        _draw_and_count_pairs(
            self._random_key,
            trials.start,
            sample_sizes,
            self._node_order,
            self._parent_indices,
            self._cumulative_thresholds,
            category_offsets,
            increments,
            output_codes,
        )
        return increments


@compile_kernel
def _draw_and_count_pairs(
    random_key: np.uint64,
    first_trial: int,
    sample_sizes: IndexArray,
    node_order: IndexArray,
    parent_indices: IndexArray,
    thresholds: IndexArray,
    category_offsets: IndexArray,
    increments: CountArray,
    output_codes: NDArray[np.uint8],
) -> None:
    """Draw rows by ancestral sampling, and count their pairs of categories in ``increments``.

    The lower triangle of ``increments[t, s]`` counts the rows that trial ``first_trial + t`` adds
    at size s. ``node_order`` lists each parent before its children, and node v's categories start
    at ``category_offsets[v]``. ``output_codes`` receives the category codes of the first rows.

    One random word serves each value: its high half selects the true category from
    ``thresholds[0]``, and its low half the observed category from ``thresholds[1]``.
    """
    node_count = len(node_order)
    threshold_count = thresholds.shape[3] - 1
    true_codes = np.zeros(node_count + 1, np.uint64)  # The last, a root's parent, stays 0.
    observed_indices = np.zeros(node_count, np.uint64)
    for trial_index in range(len(increments)):
        state = create_generator_state(random_key, first_trial + trial_index)
        for size_index in range(len(sample_sizes)):
            counts = increments[trial_index, size_index]
            first_row = sample_sizes[size_index - 1] if size_index else 0
            for row in range(first_row, sample_sizes[size_index]):
                for v in node_order:
                    word = draw_word(state)
                    transition_draw = np.int64(word >> np.uint64(32))
                    noise_draw = np.int64(word & np.uint64(0xFFFFFFFF))
                    parent_code = true_codes[parent_indices[v]]
                    true_code = 0
                    for k in range(threshold_count):
                        true_code += transition_draw >= thresholds[0, v, parent_code, k]
                    observed_code = 0
                    for k in range(threshold_count):
                        observed_code += noise_draw >= thresholds[1, v, true_code, k]
                    true_codes[v] = true_code
                    observed_indices[v] = category_offsets[v] + observed_code
                if row < len(output_codes):
                    for v in range(node_count):
                        output_codes[row, v] = observed_indices[v] - category_offsets[v]
                for v in range(node_count):
                    for u in range(v + 1):
                        counts[observed_indices[v], observed_indices[u]] += 1
