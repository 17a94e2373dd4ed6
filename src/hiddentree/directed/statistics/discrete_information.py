"""The plug-in directed information rate of discrete processes, which assumes no linearity."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, xlogy

from hiddentree.directed.statistics.information_test import InformationTest
from hiddentree.directed.time_series import TimeSeries, compute_max_feasible_lag
from hiddentree.graph import IndexArray

MAX_CATEGORY_COUNT = 8  # Empirical: the tables grow as a power of this number.
MIN_STEPS_PER_PATTERN = 5  # The usual minimum expected count for a chi-square test (Cochran 1954).
# Empirical: it is low because conditioning on the step needlessly makes the tables sparse.
_STIMULUS_ALPHA = 1e-4
_AIC_PENALTY = 2  # For each degree of freedom.
# Empirical: it is below AIC's because too short a context gives false edges.
_CONTEXT_ORDER_PENALTY = 1.5


class _ConditionalGTest(NamedTuple):
    """A likelihood-ratio test of conditional independence.

    ``statistic`` has Williams's correction for sparse tables. ``uncorrected_statistic`` is 2n
    times the plug-in conditional mutual information.
    """

    statistic: float
    degrees_of_freedom: int
    uncorrected_statistic: float


class DiscreteTimeSeries(NamedTuple):
    """Discrete processes, encoded as integers from 0.

    Attributes
    ----------
    codes
        Shape (processes, steps).
    category_counts
        The number of categories of each process.
    window_end_indices
        The steps that have a complete history of ``max_lag`` steps.
    stimulus_phases
        For each of those steps, its index in the trial less ``max_lag`` if the distribution
        depends on it, as under a stimulus that the trials share. Otherwise all are 0.
    """

    codes: IndexArray
    category_counts: IndexArray
    window_end_indices: IndexArray
    stimulus_phases: IndexArray
    max_lag: int

    @classmethod
    def from_time_series(cls, series: TimeSeries, max_lag: int) -> Self | None:
        """Encode ``series``, or return None if a process has over `MAX_CATEGORY_COUNT` values.

        ``max_lag`` is reduced, to no less than 1, if too few steps have a complete history.
        """
        codes = np.zeros(series.values.shape, dtype=np.int64)
        for process_codes, values in zip(codes, series.values, strict=True):
            observed_mask = ~np.isnan(values)
            categories, observed_codes = np.unique(values[observed_mask], return_inverse=True)
            if len(categories) > MAX_CATEGORY_COUNT:
                return None
            process_codes[observed_mask] = observed_codes
        max_lag = max(1, compute_max_feasible_lag(series.complete_history_lengths, max_lag))
        window_ends = np.flatnonzero(series.complete_history_lengths >= max_lag)
        phases = series.step_indices[window_ends] - max_lag
        has_trials = series.trial_count > 1 and len(window_ends) > 0
        if not (has_trials and _has_shared_stimulus(codes[:, window_ends], phases)):
            phases = np.zeros(len(window_ends), dtype=np.int64)
        return cls(codes, codes.max(axis=1) + 1, window_ends, phases, max_lag)

    @property
    def max_context_order(self) -> int:
        """The longest history of all processes whose joint patterns can be counted reliably.

        Each pattern must have `MIN_STEPS_PER_PATTERN` steps on average.
        """
        phase_count = self.stimulus_phases.max(initial=0) + 1
        steps_per_context = MIN_STEPS_PER_PATTERN * self.category_counts.max() * phase_count
        max_context_count = max(len(self.window_end_indices), 1) / steps_per_context
        log_patterns_per_lag = np.log(np.maximum(self.category_counts, 2)).sum()
        return int(np.clip(np.log(max_context_count) / log_patterns_per_lag, 0, self.max_lag))

    def encode_lag_patterns(
        self, processes: list[int], lags: range, prefix_codes: IndexArray
    ) -> IndexArray:
        """Return an integer code for each window's joint values of ``processes`` at ``lags``.

        The values are appended as mixed-radix digits to ``prefix_codes``, the codes of an existing
        pattern.
        """
        pattern_codes = prefix_codes
        for lag in lags:
            for process in processes:
                digits = self.codes[process, self.window_end_indices - lag]
                pattern_codes = pattern_codes * self.category_counts[process] + digits
        return pattern_codes

    def estimate_directed_information(self, source: int, target: int) -> InformationTest:
        """Estimate the rate from ``source`` to ``target``, given the past of all other processes.

        The candidate lags of the source are 1 to k jointly, or any single later lag. AIC selects
        the lags of the estimate. The p-value combines the candidates' G tests by weighted
        Bonferroni, with weights inversely proportional to the longest lag.
        """
        conditioning_processes = [
            process for process in range(len(self.codes)) if process != source
        ]
        response = self.codes[target, self.window_end_indices]
        zero_codes = np.zeros_like(self.stimulus_phases)
        contexts = [self.stimulus_phases]  # Entry k encodes the conditioning lags 1 to k.
        for lag in range(1, self.max_context_order + 1):
            contexts.append(
                self.encode_lag_patterns(conditioning_processes, range(lag, lag + 1), contexts[-1])
            )
        context_tests = [
            _run_conditional_g_test(zero_codes, context, response) for context in contexts
        ]
        context_scores = [
            test.statistic - _CONTEXT_ORDER_PENALTY * test.degrees_of_freedom
            for test in context_tests
        ]
        context_order = int(np.argmax(context_scores))

        lag_sets = [range(1, lag + 1) for lag in range(1, self.max_context_order + 1)]
        lag_sets += [range(lag, lag + 1) for lag in range(2, self.max_lag + 1)]
        tests = [
            _run_conditional_g_test(
                contexts[max(context_order, len(lags))],
                self.encode_lag_patterns([source], lags, zero_codes),
                response,
            )
            for lags in lag_sets
        ]
        statistics, degrees_of_freedom, uncorrected_statistics = np.transpose(tests)
        longest_lags = np.array([lags[-1] for lags in lag_sets])
        p_values = np.where(
            degrees_of_freedom > 0, chdtrc(np.maximum(degrees_of_freedom, 1), statistics), 1
        )
        adjusted_p_values = p_values * longest_lags * (1 / longest_lags).sum()
        best_index = int(np.argmax(statistics - _AIC_PENALTY * degrees_of_freedom))
        # The statistic's expectation under independence is its degrees of freedom.
        excess_statistic = max(
            uncorrected_statistics[best_index] - degrees_of_freedom[best_index], 0
        )
        return InformationTest(
            information=float(excess_statistic / (2 * len(response))),
            p_value=min(float(adjusted_p_values.min()), 1),
            lags=lag_sets[best_index][-1],
            n=len(response),
        )


def _has_shared_stimulus(codes: IndexArray, phases: IndexArray) -> bool:
    """Return whether the distribution of any row of ``codes`` depends on ``phases``, by G tests."""
    tests = (_run_conditional_g_test(np.zeros_like(phases), phases, row) for row in codes)
    min_p_value = min(chdtrc(max(test.degrees_of_freedom, 1), test.statistic) for test in tests)
    return bool(min_p_value < _STIMULUS_ALPHA / len(codes))


def _run_conditional_g_test(
    strata: IndexArray, row_codes: IndexArray, column_codes: IndexArray
) -> _ConditionalGTest:
    """Test ``row_codes`` and ``column_codes`` for independence within each of ``strata``.

    The G statistics and the degrees of freedom of the strata are summed, ignoring empty rows and
    columns. Each statistic is corrected as in Williams (1976).
    """
    shape = (strata.max() + 1, row_codes.max() + 1, column_codes.max() + 1)
    flat_indices = np.ravel_multi_index((strata, row_codes, column_codes), shape)
    tables = np.bincount(flat_indices, minlength=int(np.prod(shape))).reshape(shape)
    totals = tables.sum(axis=(1, 2))
    log_ratios = xlogy(tables, tables).sum(axis=(1, 2)) + xlogy(totals, totals)
    degrees_of_freedom = np.ones(len(tables))
    williams_numerators = np.ones(len(tables))
    for margins in (tables.sum(axis=2), tables.sum(axis=1)):
        log_ratios -= xlogy(margins, margins).sum(axis=1)
        degrees_of_freedom *= np.maximum((margins > 0).sum(axis=1) - 1, 0)
        williams_numerators *= totals * ((margins > 0) / np.maximum(margins, 1)).sum(axis=1) - 1
    williams_factors = 1 + williams_numerators / np.maximum(6 * totals * degrees_of_freedom, 1)
    return _ConditionalGTest(
        statistic=float((2 * log_ratios / williams_factors).sum()),
        degrees_of_freedom=int(degrees_of_freedom.sum()),
        uncorrected_statistic=float(2 * log_ratios.sum()),
    )
