"""Detection of sentinels: undeclared numeric codes for a missing value, such as -999."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from hiddentree.data.chunks import Chunk
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray, FloatArray

_MAX_SENTINEL_DIGIT_COUNT = 12
_FLOAT64_SENTINEL_MAGNITUDES = np.array(
    [
        (10**digit_count - 1) / 10**decimal_count
        for digit_count in range(1, _MAX_SENTINEL_DIGIT_COUNT + 1)
        for decimal_count in range(digit_count)
    ]
)
_SENTINEL_MAGNITUDES = np.unique(
    [
        *_FLOAT64_SENTINEL_MAGNITUDES,
        *(value for value in _FLOAT64_SENTINEL_MAGNITUDES.astype(np.float32) if value % 1),
    ]
)
# Codes that surveys use together with a code of nines.
_COMPANION_SENTINELS: dict[float, tuple[int, ...]] = {
    -9: (-8, -7),
    **{
        9 * repunit: (6 * repunit, 7 * repunit, 8 * repunit)
        for repunit in (11, 111, 1111, -11, -111, -1111)
    },
}
# Surveys also use 96 to 98 with 99, and likewise with longer codes.
_MAX_NEIGHBOR_CODE_DISTANCE = 3
_MIN_MULTI_DIGIT_SENTINEL = 99

# The rest are empirical choices, which trade undetected sentinels against rejecting valid values.
# Neighboring codes are this far from all other values, as a fraction of the sentinel.
_MIN_NEIGHBOR_CODE_ISOLATION = 0.25
_MIN_REFERENCE_VALUE_COUNT = 10  # Other values, from which to estimate a column's range.
_MIN_CONCLUSIVE_SAMPLE_SIZE = 50  # Fewer observed values in a sample cannot rule out a sentinel.
_CENTRAL_RANGE_QUANTILES = (0.02, 0.98)
_MIN_GAP_IN_SPACINGS = 3  # In units of the median spacing of the distinct values.
_MIN_DISTANCE_IN_CENTRAL_RANGES = 20


@dataclass
class _SentinelCandidate:
    """A column's minimum or maximum that may be a missing-value code.

    Attributes
    ----------
    column_index, value
        The column, and its suspect value.
    row_labels
        The first two rows of each chunk that hold ``value``.
    other_minimum, other_maximum
        The range of the column's values, excluding likely sentinels.
    """

    column_index: int
    value: float
    row_labels: list[Hashable] = field(default_factory=list)
    other_minimum: float = np.inf
    other_maximum: float = -np.inf


def get_sentinel_candidate_mask(values: FloatArray) -> BoolArray:
    """Return the mask of the ``values`` whose digits are all nines, such as 9, -99.99 and 9999.

    >>> get_sentinel_candidate_mask(np.array([-999, np.float32(99.99), 0.99, 990, 10])).tolist()
    [True, True, False, False, False]
    """
    magnitudes = np.abs(values)
    indices = np.searchsorted(_SENTINEL_MAGNITUDES, magnitudes)
    return np.asarray(_SENTINEL_MAGNITUDES.take(indices, mode="clip") == magnitudes)


def _is_far_outside_range(candidate_value: float, column: FloatArray) -> bool:
    """Return whether ``candidate_value`` lies far outside the other values of ``column``.

    One of three criteria suffices: it is negative and no other value is; it is over twice as far
    from their center as the nearest value, and several spacings beyond that value; or its distance
    from the center is many times their central range. The result is False if the other values are
    constant, or fewer than ``_MIN_REFERENCE_VALUE_COUNT``.
    """
    other_values = _drop_sentinels(candidate_value, column)
    distinct_values = np.unique(other_values)
    if len(other_values) < _MIN_REFERENCE_VALUE_COUNT or len(distinct_values) < 2:
        return False
    if candidate_value < 0 <= distinct_values[0]:
        return True
    lower_quantile, upper_quantile = np.quantile(other_values, _CENTRAL_RANGE_QUANTILES)
    center = (lower_quantile + upper_quantile) / 2
    nearest_value = distinct_values[-1] if candidate_value > center else distinct_values[0]
    gap = (candidate_value - nearest_value) * np.sign(candidate_value - center)
    spacings = np.diff(distinct_values)
    if gap > abs(nearest_value - center) and gap > _MIN_GAP_IN_SPACINGS * np.median(spacings):
        return True
    # This criterion is robust to a few outliers between the candidate and the other values.
    return bool(
        abs(candidate_value - center)
        > _MIN_DISTANCE_IN_CENTRAL_RANGES * (upper_quantile - lower_quantile)
        > 0
    )


def parse_numbers(texts: Iterable[str]) -> list[float]:
    """Return, as floats, the ``texts`` that are decimal numbers with no exponent or unit."""
    return [float(text) for text in texts if re.fullmatch(r"-?\d+\.?\d*", text)]


def raise_if_undeclared_sentinels(
    chunks: Iterable[Chunk],
    extremes: FloatArray,
    sampled_rows: FloatArray,
    genuine_values: Iterable[str],
) -> None:
    """Raise if a number whose digits are all nines repeats far outside the range of its column.

    ``extremes`` holds each column's minimum and maximum, with shape (2, columns). The table's
    ``chunks`` are read only if an extreme is such a number, and the row sample ``sampled_rows``
    does not rule it out. ``genuine_values`` are declared valid, and are not sentinels.
    """
    genuine_numbers = parse_numbers(genuine_values)
    is_candidate = get_sentinel_candidate_mask(extremes)
    if is_candidate.any() and genuine_numbers:
        is_candidate &= ~np.isin(extremes.astype(np.float32), np.array(genuine_numbers, np.float32))
    candidates = [
        _SentinelCandidate(j, extremes[i, j])
        for i, j in np.argwhere(is_candidate).tolist()
        if _is_far_outside_range(extremes[i, j], sampled_rows[:, j])
        or np.isfinite(sampled_rows[:, j]).sum() < _MIN_CONCLUSIVE_SAMPLE_SIZE
    ]
    if not candidates:
        return
    for chunk in chunks:
        values = chunk.to_float_array()
        for candidate in candidates:
            column = values[:, candidate.column_index]
            row_indices = np.flatnonzero(column == candidate.value)[:2]
            candidate.row_labels += map(chunk.get_row_label, row_indices)
            other_values = _drop_sentinels(candidate.value, column)
            candidate.other_minimum = other_values.min(initial=candidate.other_minimum)
            candidate.other_maximum = other_values.max(initial=candidate.other_maximum)
    minima, maxima = extremes
    for candidate in candidates:
        j = candidate.column_index
        value = candidate.value
        if len(candidate.row_labels) < 2 or candidate.other_minimum > candidate.other_maximum:
            continue
        other_extremes = [candidate.other_minimum, candidate.other_maximum]
        if _is_far_outside_range(value, np.append(sampled_rows[:, j], other_extremes)):
            is_in_range = (minima < value) & (value <= maxima) & ~is_candidate.any(axis=0)
            may_be_valid_elsewhere = bool(is_in_range.any() or 0 < value < 100)
            raise _make_sentinel_error(candidate, chunk.column_names[j], may_be_valid_elsewhere)


def _make_sentinel_error(
    sentinel: _SentinelCandidate, column_name: Hashable, may_be_valid_elsewhere: bool
) -> InputError:
    """Return the error that reports ``sentinel`` in the column ``column_name``.

    If the value ``may_be_valid_elsewhere``, the suggested entry of the option ``missing`` applies
    to that column only.
    """
    # Seven digits hide the round-off of a fraction that was stored in single precision.
    text = f"{sentinel.value:.12g}" if sentinel.value % 1 == 0 else f"{sentinel.value:.7g}"
    missing_entry = f"{column_name}={text}" if may_be_valid_elsewhere else text
    return InputError(
        f"row {sentinel.row_labels[0]}, column {column_name!r}: {text} repeats and lies far "
        f"outside the other values ({sentinel.other_minimum:g} to {sentinel.other_maximum:g}), "
        f"like a code for a missing value. If it is one, add {missing_entry!r} to the option "
        f"missing, with any others like it; if not, add {text!r} to the option genuine",
        ErrorCode.AMBIGUOUS_TABLE,
    )


def _drop_sentinels(candidate_value: float, column: FloatArray) -> FloatArray:
    """Return the finite values of ``column``, without ``candidate_value`` or similar sentinels."""
    values = column[np.isfinite(column) & (column != candidate_value)]
    if abs(candidate_value) >= _MIN_MULTI_DIGIT_SENTINEL:
        distances = abs(values - candidate_value)
        is_distant = distances > _MAX_NEIGHBOR_CODE_DISTANCE
        gap_to_other_values = distances[is_distant].min(initial=np.inf)
        if gap_to_other_values > _MIN_NEIGHBOR_CODE_ISOLATION * abs(candidate_value):
            values = values[is_distant]
    if candidate_value in _COMPANION_SENTINELS:
        values = values[~np.isin(values, _COMPANION_SENTINELS[candidate_value])]
    # 9 and 9.9 are common valid values.
    return values[~(get_sentinel_candidate_mask(values) & (abs(values) > 10))]
