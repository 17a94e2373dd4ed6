"""Tests, on values alone, of whether an array is transposed or is a symmetric matrix."""

import numpy as np

from hiddentree.graph import FloatArray, NumericArray

# These bound the cost: along an axis that is only averaged over, and along the time axis.
_MAX_SAMPLED_INDEX_COUNT = 64
_MAX_SAMPLED_STEP_COUNT = 512
# An empirical choice: fewer columns give too little evidence that they are samples.
MIN_WIDE_COLUMN_COUNT = 20
# A saved matrix is often rounded, or was computed in single precision.
SYMMETRY_RELATIVE_TOLERANCE = 1e-4
_SYMMETRY_ABSOLUTE_TOLERANCE = 1e-6
# Variables that all have this rank correlation are near duplicates of each other.
_MIN_CONCORDANCE = 0.8
# An empirical choice: in a large array, a negligible autocorrelation may be significant.
_MIN_AUTOCORRELATION = 0.1
# With 20 processes, a t statistic exceeds this by chance in about one array in 10,000.
_AUTOCORRELATION_Z_THRESHOLD = 5.0
# Of the autocorrelation along the supposed time axis to that along the last. An empirical choice,
# which trades undetected transpositions against rejecting spatially correlated processes.
_MAX_AUTOCORRELATION_RATIO = 0.5


def is_symmetric_matrix(values: FloatArray) -> bool:
    """Return whether ``values`` is square, and equals its transpose or has one triangle of NaN.

    The result is False for fewer than three rows, and if both triangles hold one constant. Opposite
    a triangle of NaN, all values must be finite.
    """
    if len(values) < 3 or values.shape[0] != values.shape[1]:
        return False
    upper_indices = np.triu_indices(len(values), 1)
    upper_triangle, lower_triangle = values[upper_indices], values.T[upper_indices]
    if np.isnan(upper_triangle).all() or np.isnan(lower_triangle).all():
        return bool(np.isfinite(np.fmin(upper_triangle, lower_triangle)).all())
    are_triangles_equal = np.allclose(
        upper_triangle,
        lower_triangle,
        rtol=SYMMETRY_RELATIVE_TOLERANCE,
        atol=_SYMMETRY_ABSOLUTE_TOLERANCE,
        equal_nan=True,
    )
    return are_triangles_equal and len(np.unique(upper_triangle)) > 1


def has_row_specific_scales(values: NumericArray) -> bool:
    """Return whether the rows of ``values`` differ in location, as in a transposed table.

    Kendall's W, the concordance of the columns' rankings of the rows, must exceed
    ``_MIN_CONCORDANCE``, and the row means of ``values`` must vary more than its column means. The
    array needs at least three rows, and at least twice as many columns and
    ``MIN_WIDE_COLUMN_COUNT``.
    """
    row_count, column_count = values.shape
    if row_count < 3 or column_count < max(MIN_WIDE_COLUMN_COUNT, 2 * row_count):
        return False
    sample = values[_make_strided_slice(row_count), _make_strided_slice(column_count)].astype(float)
    sample = sample[:, np.isfinite(sample).all(axis=0)]
    if sample.shape[1] < MIN_WIDE_COLUMN_COUNT:
        return False
    # Twice the midrank, up to a constant: ties must not follow the order of the rows.
    ranks = np.sign(sample[:, None] - sample[None]).sum(axis=1)
    is_concordant = ranks.mean(axis=1).var() > _MIN_CONCORDANCE * ranks.var()
    return bool(is_concordant and sample.mean(axis=1).var() > sample.mean(axis=0).var())


def has_time_on_last_axis(array: NumericArray) -> bool:
    """Return whether the 3-D ``array`` is autocorrelated along axis 2, and less so along axis 1.

    That suggests that the expected shape (trials, steps, processes) has its last axes swapped. The
    statistic is the mean lag-1 autocorrelation divided by its standard error, which is about
    standard normal for exchangeable values. The result is False for a non-numeric array, and if
    axis 2 is shorter than ``MIN_WIDE_COLUMN_COUNT`` and no longer than axis 1.
    """
    trial_count, step_count, process_count = array.shape
    # A few neighboring processes may well be correlated, and white in time.
    if array.dtype.kind not in "biuf" or process_count < min(MIN_WIDE_COLUMN_COUNT, step_count + 1):
        return False
    trials = array[_make_strided_slice(trial_count)]
    process_autocorrelation, standard_error = _estimate_autocorrelation(trials)
    critical_value = max(_MIN_AUTOCORRELATION, _AUTOCORRELATION_Z_THRESHOLD * standard_error)
    if abs(process_autocorrelation) < critical_value:
        return False
    step_autocorrelation, _ = _estimate_autocorrelation(trials.swapaxes(1, 2))
    # Having far more processes than steps is evidence in itself.
    max_ratio = 1 if process_count > 2 * step_count else _MAX_AUTOCORRELATION_RATIO
    return abs(step_autocorrelation) < abs(process_autocorrelation) * max_ratio


def _estimate_autocorrelation(array: NumericArray) -> tuple[float, float]:
    """Return the mean lag-1 autocorrelation along the last axis, and its standard error.

    ``array`` is 3-D. The estimate is one minus half of von Neumann's ratio, and has mean zero for
    exchangeable values. The standard error treats each pair of neighboring indices as one
    observation, since processes with similar loadings on a common cause are neighbors by chance in
    every trial at once. Both results are 0 if fewer than two such pairs are observed.
    """
    series = array[:, _make_strided_slice(array.shape[1]), :_MAX_SAMPLED_STEP_COUNT].astype(float)
    series = np.ma.masked_invalid(series.reshape(-1, series.shape[-1]))
    with np.errstate(all="ignore"):
        # Processes that are sorted by their means would otherwise appear autocorrelated.
        series = series - series.mean(axis=0)
        squared_differences = (series[:, 1:] - series[:, :-1]) ** 2
        variances = series.var(axis=1, ddof=1)
        ratios = (squared_differences / variances[:, None]).mean(axis=0).compressed()
    if len(ratios) < 2:
        return 0.0, 0.0
    return float(1 - ratios.mean() / 2), float(ratios.std(ddof=1) / 2 / np.sqrt(len(ratios)))


def _make_strided_slice(length: int) -> slice:
    """Return a slice of up to ``_MAX_SAMPLED_INDEX_COUNT`` evenly spaced indices of ``length``."""
    return slice(None, None, -(-length // _MAX_SAMPLED_INDEX_COUNT))
