"""Replacement of isolated extreme values by missing values."""

from dataclasses import replace

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import format_names
from hiddentree.graph import FloatArray, NumericArray

# An outlier exceeds 4 times the absolute deviation that 1 value in 200, and at least 5 values,
# reach. For normal values that is 4 · 2.81 = 11 standard deviations. Empirical: it is high so as
# to keep heavy tails.
_OUTLIER_THRESHOLD_FACTOR = 4
_STEPS_PER_TAIL_VALUE = 200
_MIN_TAIL_COUNT = 5
# Empirical: if the tail is a quarter of the values off the median, they are events, not outliers.
_MAX_TAIL_FRACTION = 0.25
_MEDIAN_SAMPLE_SIZE = 1000  # The median of as many normal values has a standard error of 0.04 σ.


def estimate_subsample_median(values: NumericArray, step_count: int) -> FloatArray:
    """Return the median of ``values`` along the last axis, from a systematic sample.

    Its stride selects at most `_MEDIAN_SAMPLE_SIZE` of ``step_count`` steps.
    """
    stride = step_count // _MEDIAN_SAMPLE_SIZE + 1
    sample = np.sort(values[..., ::stride])  # For so few values, `np.median` is slower.
    return np.asarray(
        (sample[..., sample.shape[-1] // 2] + sample[..., ~(sample.shape[-1] // 2)]) / 2
    )


def mask_outliers(series: TimeSeries) -> tuple[TimeSeries, list[Note]]:
    """Return ``series`` with its outliers set to NaN, and a note if there are any."""
    outlier_indices = map(_find_outlier_indices, series.values)
    indices_by_process = {
        process: indices for process, indices in enumerate(outlier_indices) if indices
    }
    if not indices_by_process:
        return series, []
    masked_values = series.values.copy()
    for process, indices in indices_by_process.items():
        masked_values[process, indices] = np.nan
    outlier_count = sum(map(len, indices_by_process.values()))
    noun = "outliers" if outlier_count > 1 else "outlier"
    names = format_names(series.names[process] for process in indices_by_process)
    note = Note(f"Treated {outlier_count:,} {noun} as missing, in {names}.", NoteCode.PREPROCESSING)
    return replace(series, values=masked_values), [note]


def _find_outlier_indices(values: FloatArray) -> list[int]:
    """Return the indices of the outliers among one process's ``values``, which may hold NaN.

    An outlier's absolute deviation from the median exceeds `_OUTLIER_THRESHOLD_FACTOR` times an
    upper quantile of the deviations. There are none if the tail above that quantile holds at least
    `_MAX_TAIL_FRACTION` of the nonzero deviations.
    """
    observed_values = values[~np.isnan(values)]
    if not len(observed_values):
        return []
    median = estimate_subsample_median(observed_values, len(observed_values))
    deviations = abs(observed_values - median)
    deviations = deviations[deviations > 0]
    tail_count = max(_MIN_TAIL_COUNT, len(observed_values) // _STEPS_PER_TAIL_VALUE)
    if tail_count >= _MAX_TAIL_FRACTION * len(deviations):
        return []
    # If the whole tail is within the factor of the maximum, nothing can exceed the threshold.
    if np.count_nonzero(_OUTLIER_THRESHOLD_FACTOR * deviations >= deviations.max()) >= tail_count:
        return []
    threshold = _OUTLIER_THRESHOLD_FACTOR * np.partition(deviations, -tail_count)[-tail_count]
    return np.flatnonzero(abs(values - median) > threshold).tolist()
