"""Trials of mixed tables. These have no small sufficient statistic, so each table is fitted."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from hiddentree.data.chunks import Chunk
from hiddentree.edge_matching import count_missed_edges
from hiddentree.graph import FloatArray, Graph, IndexArray, root_forest
from hiddentree.learners.methods import Method
from hiddentree.models.mixed import MixedModel
from hiddentree.noise.channels import ColumnNoise
from hiddentree.options import FitOptions
from hiddentree.pilot_summary import PilotSummary
from hiddentree.progress import track_progress
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.undirected.pilot_statistics import prepare_pilot_summary
from hiddentree.undirected.search import UndirectedTreeSearch

MAX_COPIED_ROW_COUNT = 2_000  # It limits the time that each noisy copy takes.
_POPULATION_ROW_COUNT = 100_000  # They give each correlation to within about 0.003.


def _encode_values(
    values: FloatArray, kinds: Sequence[str], column_names: list[Hashable]
) -> MixedDataset:
    """Encode ``values``, of shape (rows, columns), with these ``kinds`` and ``column_names``."""
    return MixedDataset.from_chunks_and_kinds(
        column_names, [Chunk(values, column_names)], dict(enumerate(kinds))
    )


def learn_mixed_trial_tree(
    values: FloatArray, kinds: Sequence[str], options: FitOptions, rng: np.random.Generator
) -> IndexArray:
    """Learn the tree of ``values``, of shape (rows, columns), whose columns have these ``kinds``.

    ``rng`` permutes the column names, so that ties are broken at random. The edges have shape
    (columns - 1, 2). An edge that is pruned, or incident to a hidden node, becomes a self-loop.
    """
    dataset = _encode_values(values, kinds, rng.permutation(len(kinds)).tolist())
    if isinstance(options.noise, ColumnNoise):
        options = replace(options, noise=options.noise.select_columns(dataset.column_order))
    # Unlike `search_tree`, skip the test for a noisy tree: the trial was drawn from a tree, and
    # the test would add over half to its time.
    search = UndirectedTreeSearch.from_options(dataset, options)
    search_result = search.prune_edges(*search.learn_edges(search.statistics))
    return _pad_observed_edges(search_result.edges[search_result.retained_mask], dataset)


def _pad_observed_edges(edges: IndexArray, dataset: MixedDataset) -> IndexArray:
    """Return those ``edges`` that join columns of ``dataset``, by input order, then self-loops."""
    column_count = len(dataset.column_order)
    observed_edges = edges[edges.max(axis=1) < column_count]
    padded_edges = np.zeros((column_count - 1, 2), np.int64)
    padded_edges[: len(observed_edges)] = dataset.column_order[observed_edges]
    return padded_edges


class MixedSource:
    """A sampler of trials that draws tables from ``fitted_model``, and fits each sample size."""

    family_name = MixedModel.family
    category_counts = None

    def __init__(self, true_tree: Graph, fitted_model: MixedModel, seed: int) -> None:
        self.true_tree = true_tree
        self.noise = fitted_model.column_noise
        self.fitted_model = fitted_model
        self._seed = seed

    def summarize_model(self) -> PilotSummary:
        """Return the summary of one large table from the model, as that of its population."""
        model = self.fitted_model
        values = model.draw_samples(_POPULATION_ROW_COUNT, np.random.default_rng(self._seed)).T
        dataset = _encode_values(values, model.node_kinds, list(range(values.shape[1])))
        dataset, _ = dataset.apply_noise_correction(self.noise)
        return prepare_pilot_summary(dataset, dataset.compute_pairwise_statistics(), model)()

    def simulate_missed_edge_counts(
        self, sample_sizes: IndexArray, trials: range, method: Method, prune: bool
    ) -> IndexArray:
        """Return the number of true edges that ``method`` misses, of shape (trials, sizes).

        A sample that lacks a category of a noisy column cannot be fitted, and misses every edge.
        """
        options = FitOptions(noise=self.noise, method=method, prune=prune)
        kinds = self.fitted_model.node_kinds
        self_loops = np.zeros((len(kinds) - 1, 2), np.int64)
        edges_by_trial = []
        for trial in track_progress(trials, "Simulating"):
            rng = np.random.default_rng([self._seed, trial])
            values = self.fitted_model.draw_samples(int(sample_sizes[-1]), rng).T
            min_row_count = self._count_rows_to_cover_categories(values)
            edges_by_trial.append(
                [
                    learn_mixed_trial_tree(values[:row_count], kinds, options, rng)
                    if row_count >= min_row_count
                    else self_loops
                    for row_count in sample_sizes
                ]
            )
        _, true_parents, _ = root_forest(len(kinds), self.true_tree.edges)
        return count_missed_edges(np.array(edges_by_trial), true_parents)

    def _count_rows_to_cover_categories(self, values: FloatArray) -> float:
        """Return the length of the shortest prefix of ``values`` that can be fitted.

        The prefix must contain every category of each noisy column. The result is infinite if a
        category never occurs.
        """
        row_count = 0
        for column in np.flatnonzero(self.noise.noise_rates).tolist():
            if categories := self.fitted_model.marginals[column].categories:
                _, first_row_indices = np.unique(values[:, column], return_index=True)
                if len(first_row_indices) != len(categories):
                    return np.inf
                row_count = max(row_count, int(first_row_indices.max()) + 1)
        return row_count


def learn_noisy_copy_trees(
    values: FloatArray,
    kinds: Sequence[str],
    flip_probability: float,
    sample_sizes: Sequence[int],
    method: Method,
    rng: np.random.Generator,
) -> list[IndexArray]:
    """Draw one noisy copy of ``values``, and learn its tree at each of ``sample_sizes``.

    With q = ``flip_probability``, each value is replaced with probability 2q by the same column's
    value in a random row. That attenuates every covariance by (1 - 2q)², as bit flips do, and
    preserves each column's marginal distribution. ``kinds`` are the columns' measurement scales.
    The learner ``method`` runs without pruning. The copy is encoded once, so as in a resample, the
    first rows keep the scores and bins of all rows.
    """
    donor_row_indices = rng.integers(len(values), size=values.shape)
    replacements = np.take_along_axis(values, donor_row_indices, axis=0)
    noisy_values = np.where(rng.random(values.shape) < 2 * flip_probability, replacements, values)
    dataset = _encode_values(noisy_values, kinds, rng.permutation(len(kinds)).tolist())
    search = UndirectedTreeSearch.from_options(dataset, FitOptions(method=method, prune=False))
    trees = []
    for row_count in sample_sizes:
        statistics = search.statistics
        if row_count < len(values):
            row_multiplicities = (np.arange(len(values)) < row_count).astype(np.int64)
            statistics = search.dataset.compute_pairwise_statistics(row_multiplicities)
        trees.append(_pad_observed_edges(search.learn_edges(statistics)[0], dataset))
    return trees
