"""Tests of dependence in the first steps of repeated trials, computed across trials."""

import numpy as np
from scipy.special import chdtrc

from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import FloatArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

# The share of the level for each of two tests of the initial values. Empirical: it is low because a
# rejection discards the onsets altogether.
_INITIAL_VALUES_ALPHA_FRACTION = 0.05
_MIN_TRIALS_PER_STEP = 5  # Empirical: each step is regressed on all earlier ones, across trials.
_CONSTANT_STEP_TOLERANCE = 1e-9  # In standard deviations: smaller values are rounding error.


def compute_initial_innovations(series: TimeSeries, max_lag: int) -> FloatArray:
    """Orthonormalize each process's steps 0 to ``max_lag`` across trials, or fewer for few trials.

    Each step is regressed on the same process's earlier steps. The shape is (processes, steps,
    trials), and rows have unit norm, so their dot products are correlations. Leading steps at
    which every process is constant are skipped.
    """
    step_count = min(max_lag + 1, series.trial_length, series.trial_count // _MIN_TRIALS_PER_STEP)
    values = replace_nan_with_zero(series.extract_initial_steps(step_count))
    varying_mask = np.abs(values).max(axis=(0, 2)) > _CONSTANT_STEP_TOLERANCE
    values = values[:, int(varying_mask.argmax()) :]
    products = values @ values.transpose(0, 2, 1)
    ridge = 1e-12 * np.eye(values.shape[1]) * (products + 1e-6)  # A constant step is singular.
    return np.linalg.inv(np.linalg.cholesky(products + ridge)) @ values


def has_independent_initial_values(innovations: FloatArray, alpha: float) -> bool:
    """Test whether the processes are independent at the first step of ``innovations``.

    Each pair's squared correlation over its robust variance is χ²₁ under independence. Both
    the maximum, with a Bonferroni correction, and the sum over pairs must be nonsignificant at a
    fraction of ``alpha``.
    """
    process_count, _, trial_count = innovations.shape
    first_step = innovations[:, 0]
    variances = np.maximum(first_step**2 @ first_step.T**2, 1 / trial_count)
    chi_squares = ((first_step @ first_step.T) ** 2 / variances)[np.triu_indices(process_count, 1)]
    maximum_p_value = len(chi_squares) * chdtrc(1, chi_squares.max())
    sum_p_value = chdtrc(len(chi_squares), chi_squares.sum())
    return bool(min(maximum_p_value, sum_p_value) > alpha * _INITIAL_VALUES_ALPHA_FRACTION)


def count_leading_independent_steps(innovations: FloatArray, alpha: float) -> FloatArray:
    """Count, at [v, u], the first steps of process v that test as independent of all steps of u.

    The count is infinite if every step does. Each step takes two tests: Bartlett's chi-square
    approximation for its multiple correlation with u, and its largest single correlation with a
    Bonferroni correction. ``alpha`` is the nominal risk that any count is too low.
    """
    process_count, step_count, trial_count = innovations.shape
    all_steps = innovations.reshape(process_count * step_count, trial_count)
    # Bonferroni over ordered pairs and two tests, halved again as a margin for the several steps.
    per_test_alpha = alpha / (4 * process_count * process_count)
    bartlett_factor = trial_count - 2 - step_count / 2
    counts = np.empty((process_count, process_count))
    for v in range(process_count):
        correlations = (innovations[v] @ all_steps.T).reshape(step_count, process_count, step_count)
        squared_correlations = correlations**2
        wilks_lambdas = np.maximum(1 - squared_correlations.sum(axis=2), 1e-300)
        joint_p_values = chdtrc(step_count, -bartlett_factor * np.log(wilks_lambdas))
        maximum_p_values = step_count * chdtrc(1, trial_count * squared_correlations.max(axis=2))
        dependent_mask = np.minimum(joint_p_values, maximum_p_values) < per_test_alpha
        counts[v] = np.where(dependent_mask.any(axis=0), dependent_mask.argmax(axis=0), np.inf)
    np.fill_diagonal(counts, 0)
    return counts
