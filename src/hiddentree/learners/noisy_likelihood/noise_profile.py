"""The profile likelihood of the noise, given a tree.

On a path i - j - k, the noise at j attenuates the correlations of both edges but not that of the
pair (i, k). So the noise is identifiable at internal nodes, and not at leaves.
"""

import math
from collections.abc import Callable

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.noisy_likelihood.likelihood import (
    MAX_EDGE_CORRELATION,
    LikelihoodData,
    allocate_posterior_moments,
    build_rooted_tree,
    compute_initial_parameters,
)
from hiddentree.learners.noisy_likelihood.optimizer import maximize_likelihood
from hiddentree.learners.noisy_likelihood.search import build_likelihood_data
from hiddentree.models.gaussian import compute_implied_correlations
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.measures import compute_reliability

# The search range of -log c: from no measurable noise to no measurable signal.
_MIN_LOG_ATTENUATION = 1e-5
_MAX_LOG_ATTENUATION = 8.0
# Counting each row so many times makes the prior on edge correlations negligible for the noise
# estimate. Empirical: a higher multiplier needs more evaluations to converge.
_ROW_COUNT_MULTIPLIER = 10
_RESAMPLE_ROW_COUNT_MULTIPLIER = 4

# The rest are empirical, and trade the number of evaluations against accuracy.
_JOINT_FIT_EVALUATION_COUNT = 30
_FIXED_NOISE_EVALUATION_COUNT = 10
_RESAMPLE_EVALUATION_COUNT = 8
_INITIAL_HALF_WIDTH = 0.05
_MAX_BOUND_ITERATION_COUNT = 5
_MAX_STEP_GROWTH_FACTOR = 8
_BOUND_RELATIVE_TOLERANCE = 0.2


def find_profile_interval(
    compute_likelihood_root: Callable[[float], float],
    estimate: float,
    critical_z: float,
    initial_half_width: float,
) -> tuple[float, float]:
    """Return the profile likelihood interval of the log-attenuation around ``estimate``.

    At each bound ``compute_likelihood_root``, the square root of the likelihood-ratio statistic, is
    approximately ``critical_z``, unless the bound is at `_MIN_LOG_ATTENUATION` or
    `_MAX_LOG_ATTENUATION`. The root is nearly proportional to the distance from ``estimate``, so up
    to `_MAX_BOUND_ITERATION_COUNT` secant corrections of ``initial_half_width`` suffice. A lower
    bound of at most twice the minimum is returned as 0.
    """

    def find_bound(limit: float) -> float:
        """Return the confidence bound between ``estimate`` and ``limit``, by secant steps."""
        max_step = abs(limit - estimate)
        step = math.copysign(min(initial_half_width, max_step), limit - estimate)
        for _ in range(_MAX_BOUND_ITERATION_COUNT):
            likelihood_root = compute_likelihood_root(estimate + step)
            step_factor = critical_z / max(likelihood_root, critical_z / _MAX_STEP_GROWTH_FACTOR)
            step = math.copysign(min(abs(step * step_factor), max_step), step)
            if abs(step_factor - 1) < _BOUND_RELATIVE_TOLERANCE:
                break
        return estimate + step

    lower_bound = find_bound(_MIN_LOG_ATTENUATION) if estimate > _MIN_LOG_ATTENUATION else 0
    upper_bound = find_bound(_MAX_LOG_ATTENUATION)
    return (lower_bound if lower_bound > 2 * _MIN_LOG_ATTENUATION else 0.0), upper_bound


class NoiseProfileLikelihood:
    """The likelihood of the log-attenuation, maximised over the correlations of ``edges``.

    The log-attenuation is -log c of the noisiest column. The log-attenuations of the other columns
    keep the ratios that they have in ``user_attenuation``, or are equal if it is None.

    Attributes
    ----------
    initial_log_attenuation : float
        The log-attenuation of ``user_attenuation``, or else a heuristic starting value.
    best_log_attenuation : float
        The maximum-likelihood estimate.
    """

    def __init__(
        self, pairs: PairwiseStatistics, edges: IndexArray, user_attenuation: FloatArray | None
    ) -> None:
        self._edges = edges
        self._user_attenuation = user_attenuation
        self._likelihood_data, self.initial_log_attenuation = self._build_likelihood_data(
            pairs, _ROW_COUNT_MULTIPLIER
        )
        self._rooted_tree = build_rooted_tree(edges)
        self._moments = allocate_posterior_moments(pairs.column_count)
        self._parameters = compute_initial_parameters(
            self._likelihood_data, edges, self.initial_log_attenuation
        )
        self._max_log_likelihood = self._fit_parameters(self._parameters, estimate_noise=True)
        self.best_log_attenuation = min(math.exp(self._parameters[-1]), _MAX_LOG_ATTENUATION)

    def estimate_log_attenuation(self, pairs: PairwiseStatistics) -> float:
        """Estimate the log-attenuation from ``pairs``, the statistics of a resample.

        The optimiser starts from the full sample's fit. The result is at most
        `_MAX_LOG_ATTENUATION`.
        """
        data, _ = self._build_likelihood_data(pairs, _RESAMPLE_ROW_COUNT_MULTIPLIER)
        parameters = self._parameters.copy()
        moments = allocate_posterior_moments(len(parameters))  # Resamples may run in threads.
        maximize_likelihood(
            data, self._rooted_tree, parameters, True, _RESAMPLE_EVALUATION_COUNT, moments
        )
        return min(math.exp(parameters[-1]), _MAX_LOG_ATTENUATION)

    def compute_likelihood_root(self, log_attenuation: float) -> float:
        """Return the square root of the likelihood-ratio statistic of ``log_attenuation``.

        At the true value, the root is asymptotically the absolute value of a standard normal
        variable.
        """
        data = self._likelihood_data
        start_at_value = compute_initial_parameters(data, self._edges, log_attenuation)
        start_at_estimate = compute_initial_parameters(
            data, self._edges, max(self.best_log_attenuation, _MIN_LOG_ATTENUATION)
        )
        parameters = self._parameters + start_at_value - start_at_estimate
        parameters[-1] = start_at_value[-1]
        log_likelihood = self._fit_parameters(parameters, estimate_noise=False)
        return math.sqrt(2 * max(self._max_log_likelihood - log_likelihood, 0))

    def compute_confidence_interval(self, critical_z: float) -> tuple[float, float]:
        """Return the interval of log-attenuations whose likelihood root is below ``critical_z``."""
        return find_profile_interval(
            self.compute_likelihood_root, self.best_log_attenuation, critical_z, _INITIAL_HALF_WIDTH
        )

    @property
    def attenuation(self) -> FloatArray:
        """The estimated attenuation c of each column."""
        return np.exp(-self.best_log_attenuation * self._likelihood_data.relative_log_attenuation)

    @property
    def edge_correlations(self) -> FloatArray:
        """The estimated noise-free correlation of each edge."""
        return MAX_EDGE_CORRELATION * np.tanh(self._parameters[:-1])

    def compute_implied_correlations(self) -> FloatArray:
        """Return the correlation matrix of the noisy columns under the fitted model."""
        reliability = compute_reliability(self.attenuation, self._likelihood_data.column_variances)
        return compute_implied_correlations(self._edges, self.edge_correlations, reliability)

    def _build_likelihood_data(
        self, pairs: PairwiseStatistics, row_count_multiplier: int
    ) -> tuple[LikelihoodData, float]:
        """Return the likelihood data of ``pairs``, and the initial log-attenuation.

        The row count is multiplied by ``row_count_multiplier``, which weakens the prior.
        """
        column_variances = 1 - pairs.column_means**2
        data, log_attenuation = build_likelihood_data(
            pairs.correlation,
            pairs.row_counts,
            column_variances,
            self._user_attenuation,
            self._edges,
        )
        return data._replace(row_count=data.row_count * row_count_multiplier), log_attenuation

    def _fit_parameters(self, parameters: FloatArray, estimate_noise: bool) -> float:
        """Optimise ``parameters`` in place, and return the log-likelihood at the true row count.

        The noise parameter is fixed unless ``estimate_noise``.
        """
        log_likelihood, _ = maximize_likelihood(
            self._likelihood_data,
            self._rooted_tree,
            parameters,
            estimate_noise,
            _JOINT_FIT_EVALUATION_COUNT if estimate_noise else _FIXED_NOISE_EVALUATION_COUNT,
            self._moments,
        )
        return log_likelihood / _ROW_COUNT_MULTIPLIER
