"""Learning a tree from each trial, and summarizing the missed edges as error rates."""

from collections.abc import Iterable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from hiddentree._native.kernels import limit_blas_to_one_thread, map_in_threads
from hiddentree.edge_matching import count_missed_edges
from hiddentree.graph import FloatArray, IndexArray, NumericArray, root_forest
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.methods import (
    BUILTIN_LEARNERS,
    Learner,
    Method,
    is_builtin_method,
    resolve_learner,
)
from hiddentree.learners.pruning import forbid_nonsignificant_pairs, get_nonsignificant_mask
from hiddentree.noise.channels import ColumnNoise
from hiddentree.progress import track_progress
from hiddentree.simulation.draws import (
    TrialBatch,
    TrialSource,
    compute_matrix_dimension,
    split_trials_into_batches,
)
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.categorical import CategoricalStatistics

_WILSON_Z_SCORE = 1.959964  # The 97.5% quantile of the standard normal: a two-sided 95% interval.
# An error rate of 0 has no logarithm, so interpolation uses at least the target divided by this.
# It is an empirical choice: a larger divisor moves the result towards the smaller sample size.
_RATE_FLOOR_DIVISOR = 10


@runtime_checkable
class RefittingSource(Protocol):
    """A source of trials that has no sufficient statistics, and so fits each simulated table."""

    def simulate_missed_edge_counts(
        self, sample_sizes: IndexArray, trials: range, method: Method, prune: bool
    ) -> IndexArray:
        """Return the number of true edges that ``method`` misses, of shape (trials, sizes)."""


def learn_trial_trees(
    batch: TrialBatch, learner: Learner, noise: ColumnNoise, prune: bool = False
) -> IndexArray:
    """Return the edges that ``learner`` finds in ``batch``, of shape (trials, sizes, nodes - 1, 2).

    ``noise`` and the result use the original node indices. If ``prune``, each nonsignificant edge
    becomes a self-loop, which matches no true edge.
    """
    trial_count, node_count = batch.node_positions.shape
    # For each trial and size, the original node at each position.
    node_orders = np.argsort(batch.node_positions).repeat(len(batch.sample_sizes), axis=0)

    def learn_edges(pairs: PairwiseStatistics, constraints: SearchConstraints) -> IndexArray:
        """Return the edges that ``learner`` finds in ``pairs``; a pruned edge is a self-loop."""
        # As in `hiddentree.learn`, only a built-in learner takes forbidden edges.
        if prune and learner in BUILTIN_LEARNERS.values():
            constraints = forbid_nonsignificant_pairs(constraints, pairs)
        edges = learner(pairs, constraints)
        if prune:
            edges[get_nonsignificant_mask(pairs, edges)] = 0
        return edges

    if batch.category_counts is None:
        channel = batch.statistics_class.channel
        attenuations = channel.compute_attenuation(noise.noise_rates)[node_orders]
        permuted_edges = np.vstack(
            [
                learn_edges(pairs, SearchConstraints(attenuations[stack_slice]))
                for stack_slice, pairs in batch.iter_statistics_stacks()
            ]
        )
    else:
        statistics = _iter_categorical_statistics(batch, batch.category_counts, node_orders, noise)
        noiseless_constraints = SearchConstraints(np.ones(node_count))  # `pairs` has the channels.
        permuted_edges = np.array(
            [learn_edges(pairs, noiseless_constraints) for pairs in statistics]
        )
    fit_count = len(node_orders)
    row_offsets = node_count * np.arange(fit_count)[:, None]
    flat_indices = permuted_edges.reshape(fit_count, -1) + row_offsets
    return node_orders.take(flat_indices).reshape(trial_count, -1, node_count - 1, 2)


def _iter_categorical_statistics(
    batch: TrialBatch, category_counts: IndexArray, node_orders: IndexArray, noise: ColumnNoise
) -> Iterator[PairwiseStatistics]:
    """Yield the statistics of each trial and size, permuted by its row of ``node_orders``.

    ``category_counts`` is each node's number of categories. The channels of ``noise`` are attached.
    """
    indices_by_node = np.split(np.arange(category_counts.sum()), np.cumsum(category_counts)[:-1])
    count_matrices = batch.product_sums.reshape(-1, *batch.product_sums.shape[2:])
    row_counts = np.resize(batch.sample_sizes, len(node_orders))
    for counts, row_count, node_order in zip(count_matrices, row_counts, node_orders, strict=True):
        category_order = np.concatenate([indices_by_node[node] for node in node_order])
        category_offsets = np.append(0, category_counts[node_order].cumsum())
        permuted_counts = counts[np.ix_(category_order, category_order)]
        pairs = CategoricalStatistics(np.array([[row_count]]), permuted_counts, category_offsets)
        yield pairs.attach_channels(noise.select_columns(node_order))


def simulate_missed_edge_counts(
    source: TrialSource | RefittingSource,
    sample_sizes: IndexArray,
    trials: range,
    method: Method,
    prune: bool = False,
) -> IndexArray:
    """Draw ``trials`` from ``source``, and count the true edges that ``method`` misses.

    The result has shape (trials, sizes). If ``prune``, a nonsignificant edge counts as missed.
    """
    if isinstance(source, RefittingSource):
        return source.simulate_missed_edge_counts(sample_sizes, trials, method, prune)
    node_count = len(source.true_tree.nodes)
    _, learner = resolve_learner(method, has_noise=bool(source.noise.noise_rates.any()))
    _, true_parents, _ = root_forest(node_count, source.true_tree.edges)

    def simulate_batch(batch_trials: range) -> IndexArray:
        """Draw and fit ``batch_trials``, and count the missed true edges by trial and size."""
        batch = source.draw_trials(sample_sizes, batch_trials)
        edges = learn_trial_trees(batch, learner, source.noise, prune)
        return count_missed_edges(edges, true_parents)

    dimension = compute_matrix_dimension(node_count, source.category_counts)
    trial_ranges = list(split_trials_into_batches(trials, sample_sizes, dimension))
    with limit_blas_to_one_thread():
        missed_counts_by_batch = map_in_threads(
            simulate_batch, trial_ranges, is_builtin_method(method)
        )
        return np.concatenate(
            list(track_progress(missed_counts_by_batch, "Simulating", len(trial_ranges)))
        )


def summarize_error_rates(
    sample_sizes: IndexArray, missed_edge_counts: IndexArray
) -> dict[str, NumericArray]:
    """Return the columns of an error curve, from ``missed_edge_counts`` of shape (trials, sizes).

    `hiddentree.error_curve` describes the columns.
    """
    error_rates = (missed_edge_counts > 0).mean(axis=0)
    lower_bounds, upper_bounds = compute_wilson_interval(error_rates, len(missed_edge_counts))
    return {
        "n": sample_sizes,
        "error_rate": error_rates,
        "low": lower_bounds,
        "high": upper_bounds,
        "wrong_edges": missed_edge_counts.mean(axis=0),
    }


def compute_wilson_interval(
    proportion: FloatArray, trial_count: int
) -> tuple[FloatArray, FloatArray]:
    """Compute the 95% score interval (Wilson, 1927) of a ``proportion`` of ``trial_count`` trials.

    >>> np.round(compute_wilson_interval(np.array(0.0), 100), 4).tolist()
    [0.0, 0.037]
    """
    shrinkage = _WILSON_Z_SCORE**2 / trial_count
    scaled_center = proportion + shrinkage / 2
    scaled_half_width = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4)
    lower_bound = (scaled_center - scaled_half_width) / (1 + shrinkage)
    upper_bound = (scaled_center + scaled_half_width) / (1 + shrinkage)
    return np.clip(lower_bound, 0, proportion), np.clip(upper_bound, proportion, 1)


def interpolate_required_sample_size(
    sample_sizes: Iterable[float], error_rates: Iterable[float], delta: float
) -> float:
    """Interpolate the sample size from which ``error_rates`` stay at or below ``delta``.

    The error rate falls about exponentially, so its logarithm is interpolated linearly. The result
    is NaN if the increasing ``sample_sizes`` do not bracket that size.

    >>> round(interpolate_required_sample_size([100, 200], [0.25, 0.01], 0.05))
    150
    """
    sizes = np.fromiter(sample_sizes, float)
    rates = np.fromiter(error_rates, float)
    exceeding_indices = np.flatnonzero(rates > delta)
    if not len(exceeding_indices) or exceeding_indices[-1] == len(sizes) - 1:
        return np.nan
    left_index = exceeding_indices[-1]
    left_rate = rates[left_index]
    right_rate = max(rates[left_index + 1], delta / _RATE_FLOOR_DIVISOR)
    bracket_width = sizes[left_index + 1] - sizes[left_index]
    offset = bracket_width * np.log(left_rate / delta) / np.log(left_rate / right_rate)
    return float(sizes[left_index] + offset)
