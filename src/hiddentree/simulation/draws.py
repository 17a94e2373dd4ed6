"""Sources of Monte Carlo trials: the pairwise statistics of noisy samples of increasing size.

Within a trial, each sample extends the previous one. Each trial also permutes the nodes, so that
no tie-breaking rule can favor the true tree. A trial's random numbers depend only on the seed, the
model, the sample sizes and the trial's index.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from hiddentree._native.kernels import compile_kernel
from hiddentree._native.random_bits import create_generator_state, draw_word
from hiddentree.errors import require_count
from hiddentree.graph import FloatArray, Graph, IndexArray, NumericArray, root_forest
from hiddentree.models.base import TreeModel
from hiddentree.noise.channels import ColumnNoise
from hiddentree.simulation.limits import MAX_SAMPLE_SIZE
from hiddentree.statistics.base import PairwiseStatistics, StackableStatistics

# These are empirical, and affect only the speed. They trade the overhead of each call against the
# use of the processor's cache.
_MAX_STACK_ELEMENT_COUNT = 200_000
_MAX_BATCH_COST = 500_000  # In matrix elements.
_DRAWN_VALUES_PER_COST_UNIT = 1000
_COST_ROW_COUNT_CAP = 1_000_000  # Further rows do not make a batch smaller.


@dataclass(frozen=True)
class TrialBatch:
    """The sufficient statistics of consecutive trials, at each sample size.

    Attributes
    ----------
    statistics_class : type
        The class that interprets ``product_sums``.
    sample_sizes : ndarray of shape (sizes,)
        The increasing numbers of rows.
    node_positions : ndarray of shape (trials, nodes)
        The position of each node in each trial's permutation.
    product_sums : ndarray of shape (trials, sizes, dimension, dimension)
        ``X'X`` of each sample, with the nodes permuted: counts for binary nodes, and floats for
        Gaussian ones. For categorical nodes it counts pairs of categories, and is not permuted.
    category_counts : ndarray of shape (nodes,), or None
        The number of categories of each node, if the nodes are categorical.
    """

    statistics_class: type[PairwiseStatistics]
    sample_sizes: IndexArray
    node_positions: IndexArray
    product_sums: NumericArray
    category_counts: IndexArray | None = None

    def iter_statistics_stacks(self) -> Iterator[tuple[slice, PairwiseStatistics]]:
        """Yield (slice, statistics) for consecutive stacks of matrices that fit in the CPU cache.

        The slice indexes the batch's samples, flattened from shape (trials, sizes).
        """
        assert issubclass(self.statistics_class, StackableStatistics)
        matrices = self.product_sums.reshape(-1, *self.product_sums.shape[2:])
        row_counts = np.tile(self.sample_sizes, len(self.product_sums))
        stack_size = max(1, _MAX_STACK_ELEMENT_COUNT // matrices[0].size)
        for start in range(0, len(matrices), stack_size):
            stack_slice = slice(start, start + stack_size)
            pairs = self.statistics_class.from_product_sums(
                row_counts[stack_slice], matrices[stack_slice]
            )
            yield stack_slice, pairs


class TrialSource(Protocol):
    """A sampler of trials, with the ``true_tree`` to recover and the ``noise`` of its nodes."""

    true_tree: Graph
    noise: ColumnNoise

    @property
    def category_counts(self) -> IndexArray | None:
        """The number of categories of each node, or None for binary and Gaussian nodes."""

    def draw_trials(self, sample_sizes: IndexArray, trials: range) -> TrialBatch:
        """Draw the statistics of ``trials`` at the increasing ``sample_sizes``."""


def compute_matrix_dimension(node_count: int, category_counts: IndexArray | None) -> int:
    """Return the dimension of a product-sum matrix: one row per category, or else per node."""
    return node_count if category_counts is None else int(category_counts.sum())


def split_trials_into_batches(
    trials: range, sample_sizes: IndexArray, dimension: int
) -> Iterator[range]:
    """Split ``trials`` into consecutive ranges that cost at most `_MAX_BATCH_COST`, or one trial.

    A trial's cost is that of drawing its rows, and a matrix of order ``dimension`` for each of
    ``sample_sizes``.
    """
    row_count = min(int(sample_sizes[-1]), _COST_ROW_COUNT_CAP)
    sampling_cost = row_count * dimension // _DRAWN_VALUES_PER_COST_UNIT
    trial_cost = len(sample_sizes) * dimension**2 + sampling_cost
    batch_size = max(1, _MAX_BATCH_COST // trial_cost)
    return (trials[start : start + batch_size] for start in range(0, len(trials), batch_size))


class SeededTrialSource(ABC):
    """A reproducible `TrialSource`, whose subclasses draw the product sums of noisy rows.

    The random stream is keyed by a hash of ``seed``, ``model_parameters`` and the noise rates.
    """

    statistics_class: ClassVar[type[PairwiseStatistics]]
    category_counts: IndexArray | None = None

    def __init__(
        self, true_tree: Graph, noise: ColumnNoise, seed: int, *model_parameters: NumericArray
    ) -> None:
        """Derive the key of the random stream from ``seed`` and the model's parameter arrays."""
        require_count("seed", seed, 0)
        self.true_tree = true_tree
        self.noise = noise
        key_arrays = (*model_parameters, noise.noise_rates)
        key_text = repr([int(seed), *(array.tolist() for array in key_arrays)])
        digest = hashlib.blake2b(key_text.encode(), digest_size=8).digest()
        self._random_key = np.uint64(int.from_bytes(digest))

    def draw_trials(self, sample_sizes: IndexArray, trials: range) -> TrialBatch:
        """Draw the statistics of ``trials`` at the increasing ``sample_sizes``."""
        node_positions = _draw_node_permutations(
            self._random_key, trials.start, len(trials), len(self.true_tree.nodes)
        )
        return TrialBatch(
            statistics_class=self.statistics_class,
            sample_sizes=sample_sizes,
            node_positions=node_positions,
            product_sums=self._draw_product_sums(sample_sizes, trials, node_positions),
            category_counts=self.category_counts,
        )

    def draw_rows(self, sample_sizes: IndexArray, trial: int, row_count: int) -> NumericArray:
        """Raise NotImplementedError; a subclass that can reproduce rows overrides this.

        An override returns the first ``row_count`` noisy rows that `draw_trials` summarizes for
        ``trial`` at ``sample_sizes``. The columns are in node order. Values are ±1, letters, or
        normal with unit variance.
        """
        raise NotImplementedError

    @property
    def family_name(self) -> str:
        """The name of the model family, such as ``"ising"``."""
        return self.statistics_class.model

    def estimate_extra_row_count(self, row_count: int) -> int:
        """Return how many rows to add to a planned ``row_count``; by default, 0.

        The extra rows allow for parameters that a real fit estimates, but trials treat as known.
        """
        return 0

    def get_planning_source_and_limit(self, trial_count: int) -> tuple[TrialSource, int]:
        """Return the planner's source for ``trial_count`` trials, and its maximum sample size.

        By default these are this source and `MAX_SAMPLE_SIZE`.
        """
        return self, MAX_SAMPLE_SIZE

    @abstractmethod
    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> NumericArray:
        """Draw ``X'X`` for each of ``trials`` and ``sample_sizes``, as in `TrialBatch`.

        ``node_positions``, of shape (trials, nodes), is each trial's permutation of the nodes.
        """


class NoisyCopySource(SeededTrialSource):
    """A sampler of trials that add noise of ``noise_rate`` to the first rows of a real table.

    ``clean_values``, of shape (rows, nodes), comes from `EncodedDataset.standardize_rows`.
    """

    max_row_count: ClassVar[int]  # It limits the time that each copy takes.

    def __init__(
        self, true_tree: Graph, clean_values: NumericArray, noise_rate: float, seed: int
    ) -> None:
        super().__init__(true_tree, ColumnNoise(np.full(clean_values.shape[1], noise_rate)), seed)
        self._clean_values = clean_values

    def _split_rows_by_sample_size(self, sample_sizes: IndexArray) -> list[NumericArray]:
        """Return the block of rows that each of ``sample_sizes`` adds to the previous size."""
        return np.split(self._clean_values[: sample_sizes[-1]], sample_sizes[:-1])


class TreeModelSource(SeededTrialSource):
    """A sampler of trials of a tree model with edge correlations, observed through ``noise``.

    ``transition_probabilities``, of shape (nodes, 2), holds the probability that each binary node
    differs from its parent, given that the parent is 0 or 1. By default each node's two values are
    equally probable.
    """

    noisy_copy_class: ClassVar[type[NoisyCopySource]]

    def __init__(
        self,
        true_tree: Graph,
        noise: ColumnNoise,
        seed: int,
        transition_probabilities: FloatArray | None = None,
    ) -> None:
        """Root ``true_tree``, and derive any omitted transition probabilities from its edges."""
        self._node_order, self._parent_indices, parent_edge_indices = root_forest(
            len(true_tree.nodes), true_tree.edges
        )
        if transition_probabilities is None:
            # A root's edge index, -1, selects the appended correlation of 0.
            correlations = np.append(true_tree.edge_attributes["strength"], 0)[parent_edge_indices]
            transition_probabilities = np.tile((1 - correlations[:, None]) / 2, 2)
        self._transition_probabilities = transition_probabilities
        super().__init__(true_tree, noise, seed, self._parent_indices, transition_probabilities)

    @classmethod
    def from_fitted_model(cls, true_tree: Graph, model: TreeModel, seed: int) -> Self:
        """Return a source of ``true_tree`` with the noise of ``model``, ignoring its marginals."""
        return cls(true_tree, model.column_noise, seed)


@compile_kernel
def _draw_node_permutations(
    random_key: np.uint64, first_trial: int, trial_count: int, node_count: int
) -> IndexArray:
    """Draw a uniform permutation of the nodes for each trial, by the Fisher-Yates shuffle.

    The shape is (``trial_count``, ``node_count``). The complement of ``random_key`` seeds the
    shuffle, so that it is independent of the trial's rows.
    """
    permutations = np.zeros((trial_count, node_count), np.int64)
    for trial_index in range(trial_count):
        state = create_generator_state(~random_key, first_trial + trial_index)
        for node in range(node_count):
            swap_index = np.int64(draw_word(state) % np.uint64(node + 1))
            permutations[trial_index, node] = permutations[trial_index, swap_index]
            permutations[trial_index, swap_index] = node
    return permutations
