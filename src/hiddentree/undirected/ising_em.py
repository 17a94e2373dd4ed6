"""EM for a binary tree: the probability tables of its hidden nodes, or its flip probability."""

import math
from dataclasses import replace

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.learners.em import (
    StepwiseEm,
    WeightedCodeRows,
    compute_row_log_likelihoods,
    estimate_row_cost,
    make_maximization_step,
    run_accelerated_em,
)
from hiddentree.learners.noisy_likelihood.noise_profile import find_profile_interval
from hiddentree.models.discrete import IsingModel
from hiddentree.models.network import RealArray
from hiddentree.noise.channels import BINARY_SYMMETRIC_CHANNEL, ColumnNoise

_JEFFREYS_PSEUDOCOUNT = 0.5  # Added to each expected count: the Beta(1/2, 1/2) prior.
# Empirical: a stronger prior would attribute rare flips to the noise-free values.
_PROFILE_PSEUDOCOUNT = _JEFFREYS_PSEUDOCOUNT / 10
_CRITICAL_Z_95 = 1.96  # The 97.5% quantile of the standard normal distribution.

# The rest are empirical, and trade time against convergence.
_EM_BUDGET_NANOSECONDS = 1.3e8  # As estimated by `estimate_row_cost`.
_MIN_BATCH_ITERATION_COUNT = 20  # If the budget allows fewer, stepwise EM is used.
_MIN_STEPWISE_EPOCH_COUNT = 2
_MAX_ITERATION_COUNT = 100
_MAX_FIXED_NOISE_ITERATION_COUNT = 50
_TABLE_TOLERANCE_NATS = 0.05
_PROFILE_TOLERANCE_NATS = 0.01


def fit_conditional_tables(model: IsingModel, rows: WeightedCodeRows, seed: int) -> IsingModel:
    """Return ``model`` with its probability tables fitted to ``rows`` by EM.

    If there are too many distinct rows for batch EM within the time budget, stepwise EM is run
    instead, on rows shuffled by ``seed``, for at least `_MIN_STEPWISE_EPOCH_COUNT` epochs.
    """
    network, tables = model.network_and_tables
    distinct_rows = rows.merge_duplicates()
    # The tables of any noise channels come last, and are fixed.
    free_entry_count = network.table_offsets[len(model.noise_rates)]
    maximization_step = make_maximization_step(
        network, tables, np.full(free_entry_count, _JEFFREYS_PSEUDOCOUNT)
    )
    epoch_count = int(
        _EM_BUDGET_NANOSECONDS / estimate_row_cost(network) / len(distinct_rows.weights)
    )
    if epoch_count >= _MIN_BATCH_ITERATION_COUNT:
        fitted_tables, _ = run_accelerated_em(
            network,
            tables,
            distinct_rows,
            maximization_step,
            min(epoch_count, _MAX_ITERATION_COUNT),
            _TABLE_TOLERANCE_NATS,
        )
        return model.replace_conditional_tables(fitted_tables)
    stepwise_em = StepwiseEm(network, tables, np.random.default_rng(seed))
    for _ in range(max(epoch_count, _MIN_STEPWISE_EPOCH_COUNT)):
        expected_counts = stepwise_em.run_epoch(distinct_rows, maximization_step)
    return model.replace_conditional_tables(maximization_step(expected_counts))


class FlipProfileLikelihood:
    """The exact profile likelihood of a flip probability q that is common to all columns.

    The tree's probability tables are maximised out by EM. As in `NoiseProfileLikelihood`, the
    parameter is the log-attenuation -log c, where c is the channel's attenuation at q.
    """

    def __init__(self, initial_model: IsingModel, rows: WeightedCodeRows) -> None:
        binary_mask = np.array([len(categories) == 2 for categories in initial_model.categories])
        self._initial_model = initial_model.replace_noise(
            ColumnNoise(initial_model.noise_rates * binary_mask)
        )
        self._distinct_rows = rows.merge_duplicates()
        self._network, tables = self._initial_model.network_and_tables
        # The tree's tables come first, and then a 2 x 2 confusion matrix for each noisy column.
        self._channel_table_offset = int(self._network.table_offsets[len(binary_mask)])
        self._pseudocounts = np.full(self._channel_table_offset, _PROFILE_PSEUDOCOUNT)
        self._estimate_tree_tables = make_maximization_step(
            self._network, tables, self._pseudocounts
        )
        self._best_tables, self._max_log_likelihood = run_accelerated_em(
            self._network,
            tables,
            self._distinct_rows,
            self._run_maximization_step,
            _MAX_ITERATION_COUNT,
            _PROFILE_TOLERANCE_NATS,
        )

    def apply_fitted_tables(self, model: IsingModel) -> IsingModel:
        """Return ``model`` with the maximum-likelihood marginals and joint tables.

        The table of an edge that the initial model lacks is unchanged.
        """
        fitted_model = self._initial_model.replace_conditional_tables(self._best_tables)
        fitted_joint_tables = {}
        for (u, v), joint_table in zip(
            fitted_model.edges.tolist(), fitted_model.joint_probabilities, strict=True
        ):
            fitted_joint_tables[u, v] = joint_table
            fitted_joint_tables[v, u] = joint_table.T
        return replace(
            model,
            marginal_probabilities=fitted_model.marginal_probabilities,
            joint_probabilities=[
                fitted_joint_tables.get((u, v), joint_table)
                for (u, v), joint_table in zip(
                    model.edges.tolist(), model.joint_probabilities, strict=True
                )
            ],
        )

    @property
    def _best_log_attenuation(self) -> float:
        """The maximum-likelihood estimate of -log c."""
        flip_probability = self._best_tables[-2]  # Off the diagonal of the last confusion matrix.
        return -math.log(BINARY_SYMMETRIC_CHANNEL.compute_attenuation(flip_probability))

    def compute_row_scores(self, rows: WeightedCodeRows, step: float) -> FloatArray:
        """Return the profile score of each of ``rows``, up to a common factor.

        It is the difference in the row's log-likelihood between the fits at ``step`` above the
        estimated log-attenuation, and at ``step`` below it or else at half of it.
        """
        estimate = self._best_log_attenuation
        upper_log_likelihoods, lower_log_likelihoods = (
            compute_row_log_likelihoods(self._network, self._fit_tables(log_attenuation)[0], rows)
            for log_attenuation in (estimate + step, max(estimate - step, estimate / 2))
        )
        return upper_log_likelihoods - lower_log_likelihoods

    def compute_estimate_and_interval(
        self, initial_half_width: float, inflation_factor: float
    ) -> tuple[float, float, float]:
        """Return the maximum-likelihood log-attenuation, and the bounds of its 95% interval.

        The search for each bound starts at ``initial_half_width`` from the estimate. The
        likelihood root is divided by ``inflation_factor``, which allows for dependent rows.
        """
        estimate = self._best_log_attenuation
        lower_bound, upper_bound = find_profile_interval(
            self._compute_likelihood_root,
            estimate,
            _CRITICAL_Z_95 * inflation_factor,
            initial_half_width,
        )
        return estimate, lower_bound, upper_bound

    def _run_maximization_step(self, expected_counts: RealArray) -> RealArray:
        """Return flat tables from ``expected_counts``, with one pooled flip probability."""
        pooled_counts = expected_counts[self._channel_table_offset :].reshape(-1, 4).sum(axis=0)
        _, false_positive_count, false_negative_count, _ = pooled_counts
        flip_probability = (false_positive_count + false_negative_count) / pooled_counts.sum()
        return self._replace_flip_probability(
            self._estimate_tree_tables(expected_counts), flip_probability
        )

    def _replace_flip_probability(self, tables: RealArray, flip_probability: float) -> RealArray:
        """Return ``tables`` with ``flip_probability`` in every confusion matrix."""
        channel_tables = np.resize(
            [1 - flip_probability, flip_probability, flip_probability, 1 - flip_probability],
            len(tables) - self._channel_table_offset,
        )
        return np.append(tables[: self._channel_table_offset], channel_tables)

    def _compute_likelihood_root(self, log_attenuation: float) -> float:
        """Return the square root of the likelihood-ratio statistic of ``log_attenuation``."""
        _, log_likelihood = self._fit_tables(log_attenuation)
        return math.sqrt(2 * max(self._max_log_likelihood - log_likelihood, 0))

    def _fit_tables(self, log_attenuation: float) -> tuple[RealArray, float]:
        """Return the most likely flat tables at ``log_attenuation``, and their log-likelihood."""
        flip_probability = BINARY_SYMMETRIC_CHANNEL.invert_attenuation(math.exp(-log_attenuation))
        tables = self._replace_flip_probability(self._best_tables, float(flip_probability))
        return run_accelerated_em(
            self._network,
            tables,
            self._distinct_rows,
            make_maximization_step(self._network, tables, self._pseudocounts),
            _MAX_FIXED_NOISE_ITERATION_COUNT,
            _PROFILE_TOLERANCE_NATS,
        )
