"""Statistical disclosure control: which numbers of a column a saved model may hold exactly.

Repetition does not show that a value is shared: one subject may have many rows. So a value must
also have a form that different subjects would agree on, or fill a large part of its column.
"""

from collections.abc import Callable

import numpy as np

from hiddentree.graph import BoolArray, FloatArray

# Minimum frequency rules, for which thresholds of 3 to 10 are usual.
MIN_POOL_SIZE = 5  # Distinct values behind each saved quantile.
MIN_SHARED_ROW_COUNT = 10  # Rows behind a value that is saved exactly.

# The constants below are empirical choices. Looser ones would disclose more measurements, and
# stricter ones would treat more coding schemes as continuous.
# Rows at each of a few values of any form, such as log doses, for them to be treatment groups.
_MIN_GROUP_ROW_COUNT = 100
_MAX_SMALL_INTEGER = 20  # Integers up to this magnitude are taken as counts or ordinal codes.
_MAX_SHORT_CODE = 999  # Integers of up to three digits are taken as codes.
_MAX_CODE_COUNT = 20  # Up to this many longer codes need only `MIN_SHARED_ROW_COUNT` rows each.
_MIN_YEAR = 1500
_MAX_YEAR = 2100
# Outside these magnitudes, an antilogarithm is nearly 1, or has lost too many digits.
_MIN_LOG_MAGNITUDE = 0.01
_MAX_LOG_MAGNITUDE = 20

_RELATIVE_TOLERANCE = 1e-6  # Of a value that was stored in single precision.
_LOG_TOLERANCE = 1e-5  # Of the antilogarithm of a value that was stored with six digits.
_LATTICE_TOLERANCE = 1e-4  # In steps. It allows for single precision, and for six digits.
_MAGNITUDE_RANGE = 1e-300, 1e300  # Within it, scaling by a power of ten stays finite.


def get_round_number_mask(
    values: FloatArray, digit_count: int = 2, tolerance: float = _RELATIVE_TOLERANCE
) -> BoolArray:
    """Return the mask of ``values`` with at most ``digit_count`` significant digits.

    A quarter of such a number counts too. ``tolerance`` is relative.

    >>> get_round_number_mask(np.array([0, 0.5, 40, 175, 72.4, 51234])).tolist()
    [True, True, True, True, False, False]
    """
    round_mask = values == 0
    magnitudes = np.where(round_mask, 1, abs(values)).clip(*_MAGNITUDE_RANGE)
    for candidates in (magnitudes, 4 * magnitudes):
        significands = candidates / 10 ** (np.floor(np.log10(candidates)) + 1 - digit_count)
        round_mask |= abs(significands - np.rint(significands)) < tolerance * significands
    return round_mask


def _get_design_value_mask(values: FloatArray) -> BoolArray:
    """Return the mask of ``values`` that could be set by a study design, as doses are.

    Such a value is a round number, or the logarithm of a round number.
    """
    design_mask = get_round_number_mask(values)
    log_mask = (abs(values) > _MIN_LOG_MAGNITUDE) & (abs(values) < _MAX_LOG_MAGNITUDE)
    for base in (np.e, 2.0, 10.0):
        antilogarithms = base ** values[log_mask]
        design_mask[log_mask] |= get_round_number_mask(antilogarithms, tolerance=_LOG_TOLERANCE)
    return design_mask


def _get_year_mask(values: FloatArray) -> BoolArray:
    """Return the mask of ``values`` that could be calendar years."""
    return np.asarray((values == np.rint(values)) & (values >= _MIN_YEAR) & (values <= _MAX_YEAR))


def get_shared_value_mask(
    values: FloatArray, row_counts: FloatArray, total_row_count: float
) -> BoolArray:
    """Return the mask of ``values`` that several subjects share, and that may be saved exactly.

    Such a value has ``row_counts`` of at least `MIN_SHARED_ROW_COUNT`. The value is also a round
    number or the logarithm of one, or is as frequent as a treatment group, or has the majority of
    the column's ``total_row_count`` rows.
    """
    proportions = row_counts / total_row_count
    group_mask = (row_counts >= _MIN_GROUP_ROW_COUNT) & (proportions >= 1 / MIN_POOL_SIZE)
    frequent_mask = group_mask | (proportions > 0.5)
    return (row_counts >= MIN_SHARED_ROW_COUNT) & (_get_design_value_mask(values) | frequent_mask)


def is_coding_scheme(values: FloatArray, count_rows: Callable[[], FloatArray]) -> bool:
    """Return whether sorted distinct ``values`` are a coding scheme, and not measurements.

    The more digits the values have, the more rows must share them. ``count_rows`` returns the row
    count of each value, and is called only if `_has_coding_scheme_form` is false.
    """
    if _has_coding_scheme_form(values):
        return True
    row_counts = count_rows()
    if _get_year_mask(values).all() or _get_design_value_mask(values).all():
        return bool(row_counts.mean() >= MIN_SHARED_ROW_COUNT)
    if len(values) <= 2:
        return bool(row_counts.min() >= MIN_SHARED_ROW_COUNT)
    has_few_values = len(values) <= MIN_POOL_SIZE
    if get_round_number_mask(values, digit_count=3).all():
        min_mean_row_count = 2 * MIN_SHARED_ROW_COUNT if has_few_values else _MIN_GROUP_ROW_COUNT
        return bool(row_counts.mean() >= min_mean_row_count)
    return has_few_values and bool(row_counts.min() >= _MIN_GROUP_ROW_COUNT)


def is_measurement(values: FloatArray, count_rows: Callable[[], FloatArray]) -> bool:
    """Return whether sorted distinct ``values``, declared categorical, are individual measurements.

    At least half of the values must have more digits than a count, a short code or a year, the mean
    row count of those values must be below `MIN_SHARED_ROW_COUNT` (`_MIN_GROUP_ROW_COUNT` for over
    `_MAX_CODE_COUNT` of them), and `is_coding_scheme` must be false. ``count_rows`` is as in
    `is_coding_scheme`.
    """
    short_mask = (values == np.rint(values)) & (abs(values) <= _MAX_SHORT_CODE)
    if short_mask.all():
        return False
    long_mask = ~(short_mask | _get_year_mask(values) | _get_design_value_mask(values))
    if long_mask.mean() < 0.5 or is_coding_scheme(values, count_rows):
        return False
    min_mean_row_count = (
        MIN_SHARED_ROW_COUNT if long_mask.sum() <= _MAX_CODE_COUNT else _MIN_GROUP_ROW_COUNT
    )
    return bool(count_rows()[long_mask].mean() < min_mean_row_count)


def _has_coding_scheme_form(values: FloatArray) -> bool:
    """Return whether sorted ``values`` are round, or form an arithmetic or geometric lattice.

    One or two values must be round numbers. More values must each be a small integer or round to
    one digit, or else pass `_is_dense_lattice`, directly or as logarithms after dropping a leading
    0.
    """
    if len(values) <= 2:
        return bool(get_round_number_mask(values).all())
    small_integer_mask = (values == np.rint(values)) & (abs(values) <= _MAX_SMALL_INTEGER)
    if small_integer_mask.all() or _is_dense_lattice(values):
        return True
    if (small_integer_mask | get_round_number_mask(values, 1)).all():
        return True
    doses = values[1:] if values[0] == 0 else values  # A dilution series, with or without control.
    return len(doses) > 2 and doses[0] > 0 and _is_dense_lattice(np.log(doses))


def _is_dense_lattice(values: FloatArray) -> bool:
    """Return whether sorted ``values`` occupy at least half of an arithmetic progression."""
    spacings = np.diff(values)
    if spacings.sum() >= 2 * len(values) * spacings.min():
        return False
    step_counts = spacings / spacings.sum() * np.rint(spacings / spacings.min()).sum()
    return bool((abs(step_counts - np.rint(step_counts)) <= _LATTICE_TOLERANCE).all())
