"""The checks of the times and the values of a table, before it is transformed."""

import numpy as np
import pandas as pd

from hiddentree.data.finance.price_checks import MAX_TYPICAL_RETURN
from hiddentree.data.inference.column_names import CLUSTER_LEVEL, TRIAL_COLUMN
from hiddentree.data.time_index.timeline import format_timestamp, get_series_levels
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names

# Both empirical: lower values mistake more series that cross zero for prices flagged by a sign.
_MIN_DISTINCT_PRICE_COUNT = 11
_MIN_CONTINUOUS_PROPORTION = 0.9
# The proportion that an inferred time column may have. More ties indicate several stacked series.
_MAX_TIED_TIME_PROPORTION = 0.1


def validate_unique_times(index: pd.Index) -> None:
    """Raise if ``index`` repeats a time within a series or, if there is one, over 10% of times."""
    if not index.has_duplicates:
        return
    duplicate_mask = index.duplicated()
    first_duplicate = index[duplicate_mask][0]
    if get_series_levels(index) == [CLUSTER_LEVEL]:
        raise InputError(
            f"{index.names[-1]} {format_timestamp(first_duplicate[-1])} occurs more than once in "
            "one cluster. Keep one such row, or set the option cluster_column to a column that has "
            "one row at each time",
            ErrorCode.INVALID_DATA,
        )
    if TRIAL_COLUMN in index.names:
        *_, trial, step = first_duplicate
        raise InputError(
            f"trial {trial}, step {step} occurs more than once. Keep one such row",
            ErrorCode.INVALID_DATA,
        )
    if duplicate_mask.mean() > _MAX_TIED_TIME_PROPORTION:
        raise InputError(
            f"{index.name} {first_duplicate} occurs more than once. Keep one row for each time",
            ErrorCode.INVALID_DATA,
        )


def validate_shared_times(frame: pd.DataFrame) -> None:
    """Raise if the daily series in ``frame`` have different times of day, and so share no rows."""
    timestamps = pd.DatetimeIndex(frame.index)
    days = timestamps.normalize()
    if 2 * days.duplicated(keep=False).sum() <= len(days):
        return
    if (frame.notna().groupby(days).sum() <= 1).all(axis=None):
        times_of_day = timestamps.strftime("%H:%M:%S").unique()
        raise InputError(
            "each column has one value a day, but at different times of day "
            f"({format_names(times_of_day)}), so they share no rows. Write each date as its local "
            "day, with no time of day",
            ErrorCode.INVALID_DATA,
        )


def validate_positive_prices(closes: pd.DataFrame) -> None:
    """Raise if one of ``closes`` is zero or negative, and so has no logarithm."""
    nonpositive_mask = closes.to_numpy() <= 0
    if nonpositive_mask.any():
        row_index, column_index = np.argwhere(nonpositive_mask)[0]
        raise InputError(
            f"{_format_located_value(closes, row_index, column_index)} is not positive, so it has "
            "no log return. Correct it, or use the transform difference",
            ErrorCode.INVALID_DATA,
        )


def validate_price_signs(closes: pd.DataFrame) -> None:
    """Raise if ``closes`` uses a minus sign as a flag on positive prices, as CRSP does.

    The evidence is that a column's absolute values change little when its sign changes.
    """
    values = closes.to_numpy()
    has_both_signs = (values < 0).any(axis=0) & (values > 0).any(axis=0)
    for column_index in np.flatnonzero(has_both_signs).tolist():
        series = values[~np.isnan(values[:, column_index]), column_index]
        changes_sign = series[1:] * series[:-1] < 0
        magnitudes = abs(series)
        # A series that really crosses zero passes near it, or changes in magnitude as it does.
        is_continuous = abs(np.diff(magnitudes)) < MAX_TYPICAL_RETURN * magnitudes[1:]
        if (
            len(np.unique(magnitudes)) >= _MIN_DISTINCT_PRICE_COUNT
            and is_continuous.mean() > _MIN_CONTINUOUS_PROPORTION
            and changes_sign.any()
            and is_continuous[changes_sign].mean() > _MIN_CONTINUOUS_PROPORTION
        ):
            row_index = int((values[:, column_index] < 0).argmax())
            raise InputError(
                f"{_format_located_value(closes, row_index, column_index)} is one of "
                f"{(values < 0).sum():,} negative prices. CRSP marks the mean of bid and ask with "
                "a minus sign: replace the prices by their absolute values",
                ErrorCode.INVALID_DATA,
            )


def _format_located_value(frame: pd.DataFrame, row_index: int, column_index: int) -> str:
    """Format the column name, time and value of one entry of ``frame`` for an error message."""
    name = frame.columns.tolist()[column_index]
    index = frame.index
    if CLUSTER_LEVEL in index.names:
        index = index.droplevel(CLUSTER_LEVEL) if index.nlevels > 1 else None
    location = "" if index is None else f" at {format_timestamp(index[row_index])}"
    return f"column {name!r}{location}: {frame.iat[row_index, column_index]:g}"
