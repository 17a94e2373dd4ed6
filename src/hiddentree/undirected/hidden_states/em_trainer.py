"""Stepwise EM for a fixed number of hidden states, with early stopping on a validation set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.em import (
    MaximizationStep,
    StepwiseEm,
    WeightedCodeRows,
    compute_row_log_likelihoods,
    estimate_row_cost,
    make_maximization_step,
)
from hiddentree.models.copulas import compute_smoothing_kernel
from hiddentree.models.discrete import DiscreteModel
from hiddentree.models.hidden_states import build_hidden_chow_liu_tree
from hiddentree.models.marginals import MarginalDistribution, compute_bin_mean_scores
from hiddentree.models.network import RealArray, flatten_tables
from hiddentree.undirected.hidden_states.initialization import cluster_rows_per_node

# The next five are empirical, and trade time against convergence.
_MAX_EPOCH_COUNT = 150
_MAX_STALLED_EPOCH_COUNT = 5
_RELATIVE_TOLERANCE = 1e-4  # Of the validation log-likelihood; a smaller gain is a stall.
_TRAINING_EPOCHS_PER_REFIT_EPOCH = 8
_MAX_EXTRA_REFIT_EPOCH_COUNT = 2

# The next two are empirical, and trade the variance of the tables against their bias.
_PRIOR_ROW_COUNTS = np.geomspace(0.02, 10, 19)  # The candidate weights, in rows for each state.
_INITIAL_PRIOR_WEIGHT = 0.3  # Relative to the counts of the initial clusters.

# Empirical: a kernel is reused while the ratio of its standard deviation to the current one is in
# this range, which trades time against the accuracy of the bandwidth.
_MIN_STD_RATIO = 0.8
_MAX_STD_RATIO = 1.25
_MIN_WITHIN_STATE_VARIANCE = 1e-4  # Keeps the bandwidth positive.
_COUNT_FLOOR = 1e-9  # Keeps the mean of an empty state finite.


class HiddenStateInputs(NamedTuple):
    """The inputs of EM that are the same for every number of states.

    Attributes
    ----------
    marginals
        The marginal distribution of each column.
    baseline_model
        The tree without hidden states, on discretised columns.
    column_similarity
        The mutual information of each pair of columns, as the equivalent Gaussian correlation.
    hidden_edges
        The pairs of columns whose hidden nodes are adjacent.
    """

    marginals: Sequence[MarginalDistribution]
    baseline_model: DiscreteModel
    column_similarity: FloatArray
    hidden_edges: IndexArray

    def build_initial_model(self, state_count: int) -> DiscreteModel:
        """Return the model with uniform tables whose hidden nodes have ``state_count`` states."""
        state_counts = [state_count] * len(self.marginals)
        return build_hidden_chow_liu_tree(self.baseline_model, self.hidden_edges, state_counts)


class _SmoothingKernel(NamedTuple):
    """A ``matrix`` that smooths counts over the bins of a continuous column.

    ``within_state_std`` is the standard deviation of the column's normal scores within a hidden
    state, from which the bandwidth was computed.
    """

    within_state_std: float
    matrix: RealArray


class _EpochCandidate(NamedTuple):
    """The probability ``tables`` that are estimated with one weight of the prior.

    ``validation_score`` is their log-likelihood on the validation set, and ``prior_weight_index``
    is an index into `_PRIOR_ROW_COUNTS`.
    """

    validation_score: float
    prior_weight_index: int
    tables: RealArray


class EmTrainer:
    """The state of EM for hidden nodes with ``state_count`` states each.

    Each emission table has a Dirichlet prior centred on its column's marginal, and each hidden
    node's table has a prior centred on the uniform distribution. After each epoch, the weight of
    the priors moves one step along `_PRIOR_ROW_COUNTS` if that raises the validation
    log-likelihood.

    Attributes
    ----------
    best_tables
        The flattened tables with the highest validation log-likelihood so far.
    epoch_cost_nanoseconds
        The time of one epoch, as estimated by `estimate_row_cost`.
    """

    def __init__(
        self,
        inputs: HiddenStateInputs,
        state_count: int,
        training_rows: WeightedCodeRows,
        validation_rows: WeightedCodeRows,
        seed: int,
    ) -> None:
        column_count = len(inputs.marginals)
        rng = np.random.default_rng([seed, state_count])
        self.state_count = state_count
        self._training_rows = training_rows
        self._validation_rows = validation_rows
        self._marginals = inputs.marginals
        self._initial_model = inputs.build_initial_model(state_count)
        self._network, uniform_tables = self._initial_model.network_and_tables
        self._uniform_tables = uniform_tables.astype(np.float32)
        self._smoothing_kernels: dict[int, _SmoothingKernel] = {}
        self._validation_scores: list[float] = []

        prior_tables = [
            np.tile(probabilities, (state_count, 1))
            for probabilities in inputs.baseline_model.marginal_probabilities
        ]
        prior_tables += self._network.split_tables(uniform_tables)[column_count : 2 * column_count]
        self._prior_tables = flatten_tables(prior_tables).astype(np.float32)
        self._prior_weight_index = len(_PRIOR_ROW_COUNTS) // 2
        self._best_prior_weight_index = self._prior_weight_index

        codes, cluster_indices = cluster_rows_per_node(
            inputs.marginals, inputs.column_similarity, training_rows, state_count, rng
        )
        initial_counts = self._compute_initial_counts(prior_tables, codes, cluster_indices)
        self._update_smoothing_kernels(initial_counts)
        self.best_tables = self._make_maximization_step(self._prior_weight_index)(initial_counts)
        self._stepwise_em = StepwiseEm(self._network, self.best_tables, rng)
        row_count = len(training_rows.weights) + len(validation_rows.weights)
        self.epoch_cost_nanoseconds = estimate_row_cost(self._network) * row_count

    @property
    def best_validation_score(self) -> float:
        """The highest log-likelihood of the validation set in any epoch."""
        return max(self._validation_scores)

    @property
    def is_finished(self) -> bool:
        """Whether the validation score has stalled, or `_MAX_EPOCH_COUNT` is reached."""
        if len(self._validation_scores) >= _MAX_EPOCH_COUNT:
            return True
        earlier_scores = self._validation_scores[:-_MAX_STALLED_EPOCH_COUNT]
        if not earlier_scores:
            return False
        # Scores are negative, so this factor raises the threshold.
        return self.best_validation_score <= max(earlier_scores) * (1 - _RELATIVE_TOLERANCE)

    def run_epoch(self) -> None:
        """Run one epoch on the training rows, and update the prior weight and ``best_tables``."""
        expected_counts = self._stepwise_em.run_epoch(
            self._training_rows, self._make_maximization_step(self._prior_weight_index)
        )
        self._update_smoothing_kernels(expected_counts)
        index_step = -1 if len(self._validation_scores) % 2 else 1
        adjacent_index = np.clip(
            self._prior_weight_index + index_step, 0, len(_PRIOR_ROW_COUNTS) - 1
        )
        candidates = [
            self._evaluate_prior_weight(index, expected_counts)
            for index in (self._prior_weight_index, int(adjacent_index))
        ]
        score, self._prior_weight_index, tables = max(
            candidates, key=lambda candidate: candidate.validation_score
        )
        if score >= max(self._validation_scores, default=score):
            self.best_tables = tables
            self._best_prior_weight_index = self._prior_weight_index
        self._validation_scores.append(score)

    def build_model(self, tables: RealArray) -> DiscreteModel:
        """Return the hidden Chow-Liu tree that has the flattened probability ``tables``."""
        return self._initial_model.replace_conditional_tables(tables)

    def refit_on_all_rows(self, rows: WeightedCodeRows, seed: int) -> DiscreteModel:
        """Continue EM from ``best_tables`` on ``rows``, and return the hidden Chow-Liu tree.

        ``rows`` include the validation set, and are shuffled by ``seed``. EM runs for one epoch,
        plus up to `_MAX_EXTRA_REFIT_EPOCH_COUNT` if the best training epoch was late.
        """
        stepwise_em = StepwiseEm(self._network, self.best_tables, np.random.default_rng(seed))
        maximization_step = self._make_maximization_step(self._best_prior_weight_index)
        best_epoch = int(np.argmax(self._validation_scores))
        extra_epoch_count = min(
            best_epoch // _TRAINING_EPOCHS_PER_REFIT_EPOCH, _MAX_EXTRA_REFIT_EPOCH_COUNT
        )
        for _ in range(1 + extra_epoch_count):
            expected_counts = stepwise_em.run_epoch(rows, maximization_step)
        return self.build_model(maximization_step(expected_counts))

    def _evaluate_prior_weight(
        self, prior_weight_index: int, expected_counts: RealArray
    ) -> _EpochCandidate:
        """Estimate tables from ``expected_counts`` with one prior weight, and score them."""
        tables = self._make_maximization_step(prior_weight_index)(expected_counts)
        log_likelihoods = compute_row_log_likelihoods(self._network, tables, self._validation_rows)
        score = float(log_likelihoods @ self._validation_rows.weights)
        return _EpochCandidate(score, prior_weight_index, tables)

    def _compute_initial_counts(
        self, prior_tables: list[FloatArray], codes: IndexArray, cluster_indices: IndexArray
    ) -> RealArray:
        """Return the flat counts from which EM starts, with ``cluster_indices`` as hidden states.

        ``codes`` and ``cluster_indices`` have shape (columns, rows). A negative code is missing.
        Pseudocounts in proportion to ``prior_tables`` are added.
        """
        # A root's parent index is -1, which selects the final row of zeros.
        node_codes = np.vstack([codes, cluster_indices, np.zeros_like(cluster_indices[:1])])
        count_tables = []
        for child_codes, parent_index, prior in zip(
            node_codes, self._network.parent_indices, prior_tables, strict=False
        ):
            entry_indices = node_codes[parent_index] * prior.shape[1] + child_codes
            flat_counts = np.bincount(entry_indices[child_codes >= 0], minlength=prior.size)
            counts = flat_counts.reshape(prior.shape)
            pseudocounts = _INITIAL_PRIOR_WEIGHT * counts.sum(axis=1, keepdims=True) * prior
            count_tables.append(counts + pseudocounts)
        return flatten_tables(count_tables).astype(np.float32)

    def _get_emission_counts(self, expected_counts: RealArray, column_index: int) -> RealArray:
        """Return a view of one column's ``expected_counts``, of shape (states, bins)."""
        offsets = self._network.table_offsets
        column_counts = expected_counts[offsets[column_index] : offsets[column_index + 1]]
        return column_counts.reshape(self.state_count, -1)

    def _update_smoothing_kernels(self, expected_counts: RealArray) -> None:
        """Set each continuous column's bandwidth from its normal scores' within-state variance.

        The variance is from ``expected_counts``. A kernel is reused while its standard deviation is
        between `_MIN_STD_RATIO` and `_MAX_STD_RATIO` times the new one.
        """
        rows_per_state = self._training_rows.weights.sum() / self.state_count
        for column_index, marginal in enumerate(self._marginals):
            if not marginal.is_continuous:
                continue
            counts = self._get_emission_counts(expected_counts, column_index) + _COUNT_FLOOR
            scores = compute_bin_mean_scores(marginal.probabilities)
            total_squares = counts.sum(axis=0) @ scores**2
            between_squares = ((counts @ scores) ** 2 / counts.sum(axis=1)).sum()
            variance = float((total_squares - between_squares) / counts.sum())
            std = np.sqrt(max(variance, _MIN_WITHIN_STATE_VARIANCE))
            kernel = self._smoothing_kernels.get(column_index)
            if kernel and _MIN_STD_RATIO < kernel.within_state_std / std < _MAX_STD_RATIO:
                continue
            matrix = compute_smoothing_kernel(marginal.probabilities, rows_per_state, std)
            self._smoothing_kernels[column_index] = _SmoothingKernel(std, matrix.astype(np.float32))

    def _make_maximization_step(self, prior_weight_index: int) -> MaximizationStep:
        """Return an M-step that smooths the continuous columns' counts, and adds the prior.

        The prior's weight is ``_PRIOR_ROW_COUNTS[prior_weight_index]``.
        """
        pseudocounts = _PRIOR_ROW_COUNTS[prior_weight_index] * self._prior_tables
        normalize_counts = make_maximization_step(self._network, self._uniform_tables, pseudocounts)

        def estimate_smoothed_tables(expected_counts: RealArray) -> RealArray:
            """Return the flat probability tables from ``expected_counts``, after smoothing."""
            smoothed_counts = expected_counts.copy()
            for column_index, kernel in self._smoothing_kernels.items():
                emission_counts = self._get_emission_counts(smoothed_counts, column_index)
                emission_counts[:] = emission_counts @ kernel.matrix
            return normalize_counts(smoothed_counts)

        return estimate_smoothed_tables
