"""Sums of lagged products, compared with their definition."""

import numpy as np
import pytest

from hiddentree.directed.statistics.lagged_products import sum_lagged_products, sum_masked_products


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("trial_lengths", [[5], [96], [101], [40, 1, 7, 53]])
@pytest.mark.parametrize(
    ("current_count", "lagged_count", "max_lag"),
    [(1, 1, 16), (2, 3, 0), (2, 3, 16), (130, 110, 16), (130, None, 16), (60, 90, 11)],
)
def test_sum_lagged_products_few_or_many_rows_equals_sum_within_trials(
    current_count, lagged_count, max_lag, trial_lengths, dtype
):
    rng = np.random.default_rng(0)
    step_indices = np.concatenate([np.arange(length) for length in trial_lengths])
    current = rng.standard_normal((current_count, len(step_indices)), dtype)
    lagged = current  # One object for both arrays takes its own code path.
    if lagged_count is not None:
        lagged = rng.standard_normal((lagged_count, len(step_indices)), dtype)
    expected = np.zeros((max_lag + 1, current_count, len(lagged)))
    for lag in range(max_lag + 1):
        steps = np.flatnonzero(step_indices >= lag)
        expected[lag] = current[:, steps] @ lagged[:, steps - lag].T
    sums = sum_lagged_products(current, lagged, max_lag, step_indices)
    assert (sums.dtype, sums.shape) == (dtype, expected.shape)
    assert np.abs(sums - expected).max() < 1000 * np.finfo(dtype).eps


@pytest.mark.parametrize("row_count", [1, 3, 130])
def test_sum_masked_products_irregular_mask_equals_sum_over_masked_steps(row_count):
    rng = np.random.default_rng(0)
    max_lag, step_count = 16, 120
    values = rng.standard_normal((row_count, step_count))
    step_mask = (rng.random(step_count) < 0.7) & (np.arange(step_count) >= max_lag)
    steps = np.flatnonzero(step_mask)
    expected = [values[:, steps] @ values[:, steps - lag].T for lag in range(max_lag + 1)]
    assert np.abs(sum_masked_products(values, step_mask, max_lag) - expected).max() < 1e-11
