"""Lagged moments, compared with their definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiddentree.directed.series_input import read_time_series
from hiddentree.directed.statistics.regression import LaggedMoments


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(0, 4), st.integers(0, 99))
def test_lagged_moments_incomplete_trials_equal_mean_over_complete_windows(lengths, max_lag, seed):
    rng = np.random.default_rng(seed)
    trials = [rng.normal(size=(length, 2)) for length in [*lengths, 6]]
    for trial in trials[:-1]:
        trial[rng.random(trial.shape) < 0.1] = np.nan
    windows = np.array(
        [
            trial[step - max_lag : step + 1][::-1].ravel()
            for trial in trials
            for step in range(max_lag, len(trial))
        ]
    )
    windows = windows[~np.isnan(windows).any(axis=1)]
    moments = LaggedMoments.from_time_series(read_time_series(trials), max_lag)
    assert moments.matrix == pytest.approx(windows.T @ windows / len(windows))
