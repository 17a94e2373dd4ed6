"""Detection of persistent level shifts, such as a replaced sensor, an outage or a holiday."""

import numpy as np

from hiddentree.directed.preprocessing.outliers import estimate_subsample_median
from hiddentree.graph import FloatArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

# The steps on each side. Empirical: one for short, large shifts and one for long, small ones.
_WINDOW_LENGTHS = 8, 64
_MIN_WINDOW_COUNT = 12  # Empirical: in a shorter series, a shift would inflate the robust scale.
_CHANGE_POINT_Z_THRESHOLD = 5.5  # Empirical. A normal statistic exceeds it with probability 4e-8.
# Empirical: three outages. More are usually bursts, whose removal would hide true edges.
_MAX_CHANGE_POINT_COUNT = 6
_NORMAL_MEDIAN_ABSOLUTE_VALUE = 0.6745  # The upper quartile of the standard normal distribution.
_MIN_SCALE = 1e-6  # For standardized processes: less means that most windows are constant.


def find_change_points(values: FloatArray) -> list[int]:
    """Return the steps at which the means of at least two rows of ``values`` shift.

    The statistic is a moving sum (MOSUM): the difference between the sums of two adjacent windows,
    over its robust standard deviation. The result is empty if there are over
    `_MAX_CHANGE_POINT_COUNT` change points, or if the series is shorter than `_MIN_WINDOW_COUNT`
    windows.
    """
    step_count = values.shape[1]
    values = replace_nan_with_zero(values)
    cumulative_sums = np.cumulative_sum(values, axis=1, include_initial=True)
    change_points: list[int] = []
    for window_length in _WINDOW_LENGTHS:
        if step_count < _MIN_WINDOW_COUNT * window_length:
            continue
        # Column t compares the windows before and after step t + window.
        z_scores = -2 * cumulative_sums[:, window_length:-window_length]
        z_scores += cumulative_sums[:, 2 * window_length :]
        z_scores += cumulative_sums[:, : -2 * window_length]
        np.abs(z_scores, out=z_scores)
        medians = estimate_subsample_median(z_scores, step_count)
        scales = medians[:, None] / _NORMAL_MEDIAN_ABSOLUTE_VALUE
        z_scores /= np.where(scales > _MIN_SCALE, scales, np.inf)  # Rare events have no scale.
        shared_mask = np.count_nonzero(z_scores > _CHANGE_POINT_Z_THRESHOLD, axis=0) > 1
        scores = shared_mask * np.einsum("it,it->t", z_scores, z_scores)
        for step in change_points:
            scores[max(step - 2 * window_length, 0) : step] = 0
        while scores.max() > 0:
            peak_index = int(scores.argmax())
            change_points.append(peak_index + window_length)
            scores[max(peak_index - window_length, 0) : peak_index + window_length] = 0
            if len(change_points) > _MAX_CHANGE_POINT_COUNT:
                return []
    return sorted(change_points)
