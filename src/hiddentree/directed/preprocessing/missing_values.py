"""Imputation of scattered missing values, which would leave a graph few complete windows.

Short runs are drawn from a vector autoregression given all other values, past and future, and the
autoregression is then refitted: stochastic EM. Conditional means would be too correlated with
their neighbours, and would create false edges.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.ndimage import binary_opening

from hiddentree.directed.statistics.regression import compute_window_products
from hiddentree.directed.statistics.smoothing import smooth_processes
from hiddentree.directed.time_series import TimeSeries, compute_history_lengths
from hiddentree.graph import BoolArray, FloatArray

# Empirical: they trade the accuracy of the draws against time.
_VAR_ORDER = 3
_EM_ITERATION_COUNT = 2
_MAX_IMPUTED_RUN_LENGTH = 3  # In steps. Empirical: a longer run would be mostly noise.
# Empirical: with this fraction of complete windows, deletion costs less than imputation.
_MIN_COMPLETE_WINDOW_FRACTION = 0.75
_MAX_OPERATION_COUNT = 1e9  # Steps times processes times the size of a group: about 8 s.


def impute_short_missing_runs(series: TimeSeries) -> tuple[TimeSeries, FloatArray]:
    """Impute runs of up to `_MAX_IMPUTED_RUN_LENGTH` missing values by stochastic EM.

    Return the series, and the fraction of each process's usable steps that was imputed. Nothing is
    imputed if at least `_MIN_COMPLETE_WINDOW_FRACTION` of the usable windows are complete. The
    processes are imputed in as few groups as `_MAX_OPERATION_COUNT` allows: usually one.
    """
    process_count, step_count = series.values.shape
    missing_mask = np.isnan(series.values)
    if not missing_mask.any():
        return series, np.zeros(process_count)
    long_run_mask = binary_opening(missing_mask, np.ones((1, _MAX_IMPUTED_RUN_LENGTH + 1)))
    usable_step_mask = ~long_run_mask.any(axis=0) & ~missing_mask.all(axis=0)
    window_end_mask = compute_history_lengths(usable_step_mask, series.step_indices) >= _VAR_ORDER
    complete_window_count = np.count_nonzero(series.complete_history_lengths >= _VAR_ORDER)
    if complete_window_count >= _MIN_COMPLETE_WINDOW_FRACTION * window_end_mask.sum():
        return series, np.zeros(process_count)
    imputed_mask = missing_mask & usable_step_mask
    rng = np.random.default_rng(0)
    # EM would converge slowly from zeros, which are far from the values of a persistent process.
    interpolated = pd.DataFrame(series.values.T).interpolate(limit_direction="both")
    filled_values = interpolated.fillna(0).to_numpy(copy=True).T
    group_count = min(
        math.ceil(step_count * process_count**2 / _MAX_OPERATION_COUNT), process_count
    )
    for group in np.array_split(np.arange(process_count), group_count):
        for _ in range(_EM_ITERATION_COUNT if imputed_mask[group].any() else 0):
            matrices = _fit_whitening_matrices(filled_values[group], window_end_mask)
            filled_values[group] = smooth_processes(
                matrices, series.values[group], series.step_indices, rng
            )
    filled_values[missing_mask & ~imputed_mask] = np.nan
    return replace(series, values=filled_values), imputed_mask.sum(axis=1) / usable_step_mask.sum()


def _fit_whitening_matrices(
    values: FloatArray, window_end_mask: BoolArray
) -> dict[int, FloatArray]:
    """Return the `WhiteningMatrices` of a vector autoregression, fitted at ``window_end_mask``."""
    process_count = len(values)
    window_count = window_end_mask.sum()
    moments = compute_window_products(values, window_end_mask, _VAR_ORDER) / window_count
    # With many terms per window, the ridge shrinks the fit toward independence.
    ridge = (process_count * _VAR_ORDER / window_count) ** 2 + 1e-8
    moments += np.eye(len(moments)) * ridge
    current_slice, lagged_slice = slice(process_count), slice(process_count, None)
    coefficients = np.linalg.solve(
        moments[lagged_slice, lagged_slice], moments[lagged_slice, current_slice]
    )
    innovation_covariance = (
        moments[current_slice, current_slice] - moments[current_slice, lagged_slice] @ coefficients
    )
    eigenvalues, eigenvectors = np.linalg.eigh(innovation_covariance)
    inverse_root = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
    filter_matrix = inverse_root @ np.hstack([np.eye(process_count), -coefficients.T])
    return dict(enumerate(np.hsplit(filter_matrix, _VAR_ORDER + 1)))
