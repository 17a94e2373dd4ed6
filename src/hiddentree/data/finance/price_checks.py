"""Checks that the values of columns named like quote fields behave like prices."""

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.finance.field_names import (
    CLOSE_FIELDS,
    OPEN_HIGH_LOW_FIELDS,
    normalize_field_name,
)
from hiddentree.data.inference import numerals
from hiddentree.data.time_index.dates import to_string_series
from hiddentree.graph import FloatArray

# Both empirical: higher values admit more volatile prices, and more series that are not prices.
MAX_TYPICAL_RETURN = 0.25  # The relative change between most consecutive prices is smaller.
_OUT_OF_RANGE_PROPORTION_LIMIT = 0.1  # Of the closes that lie outside their day's range.

_INSPECTED_ROW_COUNT = 200


def has_quote_values(frame: pd.DataFrame) -> bool:
    """Return whether ``frame`` has a column of closes whose values behave like prices.

    If there are at least two columns of opens, highs or lows, most closes must lie in their range.
    """
    fields = [normalize_field_name(name) for name in frame.columns]
    range_prices = np.array(
        [
            parse_column_head(frame, index)
            for index, field in enumerate(fields)
            if field in OPEN_HIGH_LOW_FIELDS
        ]
    )
    for index, field in enumerate(fields):
        if field not in CLOSE_FIELDS:
            continue
        closes = parse_column_head(frame, index)
        if not is_price_series(closes):
            continue
        if len(range_prices) < 2:
            return True
        is_out_of_range = (closes < range_prices.min(axis=0)) | (closes > range_prices.max(axis=0))
        if is_out_of_range.mean() < _OUT_OF_RANGE_PROPORTION_LIMIT:
            return True
    return False


def parse_column_head(frame: pd.DataFrame, column_index: int) -> FloatArray:
    """Return the first ``_INSPECTED_ROW_COUNT`` values of the column ``column_index`` as floats.

    Text is parsed under the decimal mark that gives the fewest NaN.
    """
    column = frame.iloc[:_INSPECTED_ROW_COUNT, column_index]
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    texts = numerals.normalize_text(pa.array(to_string_series(column).tolist(), pa.string()))
    candidate_parses = numerals.parse_by_decimal_mark(texts).values()
    return min(candidate_parses, key=lambda values: np.isnan(values).sum())


def is_price_series(values: FloatArray) -> bool:
    """Return whether the finite ``values`` are positive, with a low median absolute log return.

    The limit is ``log(1 + MAX_TYPICAL_RETURN)``, and applies only to three or more finite values.
    """
    values = values[np.isfinite(values)]
    if not (values > 0).all():
        return False
    if len(values) < 3:
        return True
    return bool(np.median(abs(np.diff(np.log(values)))) < np.log(1 + MAX_TYPICAL_RETURN))
