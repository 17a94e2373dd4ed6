"""The choice of the vector autoregression (VAR) from which a tree's coherences are estimated."""

import numpy as np

from hiddentree.directed.statistics.coherence import (
    CoherenceEstimate,
    estimate_spectra,
    fit_sparse_var,
    fit_sparse_var_with_missing,
)
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.regression import MAX_MOMENT_DIMENSION, LaggedMoments
from hiddentree.directed.time_series import compute_history_lengths

# These are empirical. The first four trade the bias of a low VAR order against the variance, the
# time and the lost steps of a high one.
_EXTRA_VAR_ORDER = 3  # Beyond the tested lags.
_EXTRA_VAR_ORDER_WITH_MISSING = 2
_TRIAL_STEPS_PER_VAR_LAG = 10  # Long trials permit a higher order.
_MAX_LAGS_BEYOND_VAR_ORDER = 2
# With a smaller fraction of complete steps, pairwise deletion loses less than listwise deletion.
_MIN_COMPLETE_STEP_FRACTION = 0.25


def estimate_moments_and_spectra(
    dependence: PairwiseLaggedDependence, max_lag: int
) -> tuple[LaggedMoments | None, CoherenceEstimate]:
    """Return the joint lagged moments, and coherences from cross-correlations up to ``max_lag``.

    The moments are None if at most `_MIN_COMPLETE_STEP_FRACTION` of the usable steps have a
    complete history of all processes. ``max_lag`` is reduced if `MAX_MOMENT_DIMENSION` requires it.
    """
    series = dependence.time_series
    peak_z_scores = dependence.cross_correlation.peak_z_scores
    max_order = MAX_MOMENT_DIMENSION // len(series.names) - 1
    var_order = min(
        max(max_lag + _EXTRA_VAR_ORDER, series.trial_length // _TRIAL_STEPS_PER_VAR_LAG),
        dependence.max_lag,
        series.max_history_length,
        max_order,
    )
    max_lag = min(max_lag, max_order + _MAX_LAGS_BEYOND_VAR_ORDER)
    history_lengths = compute_history_lengths(
        np.isfinite(series.values).any(axis=0), series.step_indices
    )
    usable_step_count = np.count_nonzero(history_lengths >= var_order)
    complete_step_count = np.count_nonzero(series.complete_history_lengths >= var_order)
    if complete_step_count > _MIN_COMPLETE_STEP_FRACTION * usable_step_count:
        moments = LaggedMoments.from_time_series(series, var_order)
        return moments, estimate_spectra(series, fit_sparse_var(moments, peak_z_scores), max_lag)
    var_order = min(var_order, max_lag + _EXTRA_VAR_ORDER_WITH_MISSING)
    var_terms = fit_sparse_var_with_missing(series, var_order, peak_z_scores)
    return None, estimate_spectra(series, var_terms, max_lag)
