"""Expectation-maximisation (EM) of the probability tables of a network with unobserved nodes."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from hiddentree._native.kernels import map_in_threads
from hiddentree.graph import FloatArray
from hiddentree.models.categories import CodeArray
from hiddentree.models.network import FlatBayesianNetwork, RealArray, flatten_tables
from hiddentree.models.sum_product import run_sum_product

# Maps expected counts to probability tables.
MaximizationStep = Callable[[RealArray], RealArray]

# The next four are empirical, and trade the overhead of a call against parallelism. Changing one
# changes the order of summation, and so the last digits of results.
_MIN_CHUNK_ROW_COUNT = 256
_MIN_CHUNK_COST_NANOSECONDS = 1e6
_CHUNK_ROW_MULTIPLE = 128
_TARGET_CHUNK_COUNT = 8  # For a large table.
# Empirical approximations of the time that sum-product takes for one row.
_NANOSECONDS_PER_NODE = 2
_NANOSECONDS_PER_TABLE_ENTRY = 0.12

# The next two are empirical: they trade the number of updates in an epoch against their variance.
_MINIBATCH_ROW_COUNT = 512
_MAX_RELATIVE_ROW_WEIGHT = 4  # A row with more, relative to the mean, is split into copies.

# The next four are empirical: they trade the speed of Anderson acceleration against stability.
_ANDERSON_HISTORY_LENGTH = 8  # Iterations to extrapolate from.
_ANDERSON_SINGULAR_VALUE_CUTOFF = 1e-6  # Relative to the largest.
_MAX_LOG_EXTRAPOLATION = 2  # The largest change of a log-probability.
_MAX_STALLED_ITERATION_COUNT = 3
_PROBABILITY_FLOOR = 1e-12  # Keeps logarithms finite.


class WeightedCodeRows(NamedTuple):
    """Rows of category codes with frequency weights.

    ``codes`` has shape (columns, rows), and ``weights`` has shape (rows,).
    """

    codes: CodeArray
    weights: FloatArray

    def select_rows(self, row_indices: RealArray) -> Self:
        """Return the rows at ``row_indices``."""
        return self._replace(
            codes=self.codes.take(row_indices, 1), weights=self.weights[row_indices]
        )

    def merge_duplicates(self) -> Self:
        """Return the distinct rows of nonzero weight, each with the total weight of its copies."""
        codes, weights = self.select_rows(np.flatnonzero(self.weights))
        row_keys = np.ascontiguousarray(codes.T, np.uint8).view(f"V{len(codes)}").ravel()
        _, first_indices, group_indices = np.unique(
            row_keys, return_index=True, return_inverse=True
        )
        return self._replace(
            codes=codes.take(first_indices, 1),
            weights=np.bincount(group_indices, weights).astype(np.float64),
        )


def estimate_row_cost(network: FlatBayesianNetwork) -> float:
    """Estimate the nanoseconds that the E-step takes for one row.

    Time budgets use this estimate instead of a clock, so that fits are reproducible.
    """
    return float(
        _NANOSECONDS_PER_NODE * len(network.topological_order)
        + network.message_offsets[-1]
        + _NANOSECONDS_PER_TABLE_ENTRY * network.table_offsets[-1]
    )


def compute_row_log_likelihoods(
    network: FlatBayesianNetwork, tables: RealArray, rows: WeightedCodeRows
) -> FloatArray:
    """Return the unweighted log-likelihood of each of ``rows`` under ``tables``, in nats."""
    chunk_log_likelihoods = _map_row_chunks(
        network, rows, lambda chunk: run_sum_product(network, tables, chunk.codes).log_likelihood
    )
    return np.concatenate(chunk_log_likelihoods)


def run_expectation_step(
    network: FlatBayesianNetwork, tables: RealArray, rows: WeightedCodeRows
) -> tuple[float, RealArray]:
    """Return the weighted log-likelihood of ``rows``, and each table entry's expected count."""

    def evaluate_chunk(chunk: WeightedCodeRows) -> tuple[float, RealArray]:
        """Return the weighted log-likelihood and the expected counts of one ``chunk`` of rows."""
        posterior = run_sum_product(network, tables, chunk.codes, weights=chunk.weights)
        return float(posterior.log_likelihood @ chunk.weights), posterior.expected_counts

    log_likelihoods, counts = zip(*_map_row_chunks(network, rows, evaluate_chunk), strict=True)
    return sum(log_likelihoods), sum(counts[1:], counts[0])


def _map_row_chunks[Output](
    network: FlatBayesianNetwork,
    rows: WeightedCodeRows,
    function: Callable[[WeightedCodeRows], Output],
) -> list[Output]:
    """Apply ``function`` to consecutive chunks of ``rows``, in threads.

    The chunk size depends on the cost of ``network`` but not on the thread count, so rounding
    errors are the same for any number of threads.
    """
    row_count = len(rows.weights)
    min_row_count = _MIN_CHUNK_COST_NANOSECONDS / estimate_row_cost(network)
    chunk_size = max(
        _MIN_CHUNK_ROW_COUNT,
        int(min_row_count / _CHUNK_ROW_MULTIPLE) * _CHUNK_ROW_MULTIPLE,
        row_count // (_TARGET_CHUNK_COUNT * _CHUNK_ROW_MULTIPLE) * _CHUNK_ROW_MULTIPLE,
    )
    slices = [slice(start, start + chunk_size) for start in range(0, max(row_count, 1), chunk_size)]
    chunks = (WeightedCodeRows(rows.codes[:, index], rows.weights[index]) for index in slices)
    return list(map_in_threads(function, chunks, len(slices) > 1))


def make_maximization_step(
    network: FlatBayesianNetwork, tables: RealArray, pseudocounts: RealArray
) -> MaximizationStep:
    """Return an M-step that adds ``pseudocounts`` to the expected counts and normalises them.

    Only the first ``len(pseudocounts)`` entries are estimated. The remaining entries are fixed at
    their values in ``tables``.
    """
    free_entry_count = len(pseudocounts)
    row_lengths = network.table_row_lengths
    row_lengths = row_lengths[np.cumsum(row_lengths) <= free_entry_count]
    row_offsets = np.cumsum(row_lengths) - row_lengths
    fixed_entries = tables[free_entry_count:]
    pseudocounts = pseudocounts.astype(tables.dtype)

    def estimate_tables(expected_counts: RealArray) -> RealArray:
        """Return the flat probability tables that are estimated from ``expected_counts``."""
        counts = expected_counts[:free_entry_count] + pseudocounts
        row_totals = np.add.reduceat(counts, row_offsets).repeat(row_lengths)
        return flatten_tables([counts / row_totals, fixed_entries])

    return estimate_tables


def run_accelerated_em(
    network: FlatBayesianNetwork,
    tables: RealArray,
    rows: WeightedCodeRows,
    maximization_step: MaximizationStep,
    max_iteration_count: int,
    tolerance: float,
) -> tuple[RealArray, float]:
    """Run EM from ``tables``, and return the fitted tables and their log-likelihood.

    EM stops after ``max_iteration_count`` E-steps on ``rows``, or when
    `_MAX_STALLED_ITERATION_COUNT` consecutive iterations each gain less than ``tolerance`` nats.
    Plain EM converges slowly if much information is missing, so each update is extrapolated from
    the last few, in log-probabilities (Anderson 1965). An extrapolation that lowers the
    log-likelihood by ``tolerance`` or more is replaced by the plain update.
    """
    normalize_tables = make_maximization_step(
        network, tables, np.full(len(tables), _PROBABILITY_FLOOR)
    )
    best_tables = plain_update = tables
    best_log_likelihood = -np.inf
    stalled_iteration_count = 0
    iterates: list[FloatArray] = []
    steps: list[FloatArray] = []
    for _ in range(max_iteration_count):
        log_likelihood, counts = run_expectation_step(network, tables, rows)
        if len(iterates) > 1 and not log_likelihood > best_log_likelihood - tolerance:
            tables = plain_update
            iterates = []
            steps = []
            continue
        is_stalled = log_likelihood < best_log_likelihood + tolerance
        stalled_iteration_count = stalled_iteration_count + 1 if is_stalled else 0
        best_tables = tables
        best_log_likelihood = log_likelihood
        if stalled_iteration_count == _MAX_STALLED_ITERATION_COUNT:
            break
        plain_update = maximization_step(counts)
        log_tables = np.log(tables + _PROBABILITY_FLOOR, dtype=np.float64)
        log_update = np.log(plain_update + _PROBABILITY_FLOOR, dtype=np.float64)
        iterates = [*iterates[-_ANDERSON_HISTORY_LENGTH:], log_update]
        steps = [*steps[-_ANDERSON_HISTORY_LENGTH:], log_update - log_tables]
        extrapolated_tables = plain_update * np.exp(
            _compute_anderson_correction(iterates, steps, counts)
        )
        tables = normalize_tables(extrapolated_tables.astype(plain_update.dtype))
    return best_tables, best_log_likelihood


def _compute_anderson_correction(
    iterates: list[FloatArray], steps: list[FloatArray], counts: RealArray
) -> FloatArray:
    """Return the extrapolation to add to the last of ``iterates``, which are log-probabilities.

    ``steps`` holds the EM step that led to each iterate. The least-squares fit is weighted by
    ``counts``, since the standard error of a log-probability is about 1 / √count. The result is
    scaled down so that no entry exceeds `_MAX_LOG_EXTRAPOLATION` in magnitude.
    """
    weights = np.sqrt(counts)
    coefficients = np.linalg.lstsq(
        (np.diff(steps, axis=0) * weights).T,
        steps[-1] * weights,
        rcond=_ANDERSON_SINGULAR_VALUE_CUTOFF,
    )[0]
    correction = -coefficients @ np.diff(iterates, axis=0)
    return correction / max(1, abs(correction).max() / _MAX_LOG_EXTRAPOLATION)


class StepwiseEm:
    """EM that updates the tables after each minibatch of rows (Liang and Klein 2009).

    The running expected counts are an exponential moving average with step size 1/2. Their variance
    helps to escape saddle points, and their mean over an epoch has little variance. ``tables``
    holds the initial flat probability tables, and ``rng`` shuffles the rows.
    """

    def __init__(
        self, network: FlatBayesianNetwork, tables: RealArray, rng: np.random.Generator
    ) -> None:
        self.network = network
        self._tables = tables
        self._rng = rng
        self._running_counts: RealArray | None = None

    def run_epoch(self, rows: WeightedCodeRows, maximization_step: MaximizationStep) -> RealArray:
        """Process ``rows`` once in random order, and return the mean of the running counts.

        After each minibatch, ``maximization_step`` updates the tables from the running counts.
        """
        max_weight = _MAX_RELATIVE_ROW_WEIGHT * rows.weights.mean()
        copy_counts = np.ceil(rows.weights / max_weight).astype(np.int64)
        split_rows = rows._replace(weights=rows.weights / copy_counts)
        row_order = self._rng.permutation(np.arange(len(copy_counts)).repeat(copy_counts))
        batches = np.array_split(row_order, math.ceil(len(row_order) / _MINIBATCH_ROW_COUNT))
        total_counts = np.zeros_like(self._tables)
        for row_indices in batches:
            batch = split_rows.select_rows(row_indices)
            _, batch_counts = run_expectation_step(self.network, self._tables, batch)
            counts = batch_counts * len(batches)
            if self._running_counts is not None:
                counts = (self._running_counts + counts) / 2
            self._running_counts = counts
            self._tables = maximization_step(counts)
            total_counts += counts
        return total_counts / len(batches)
