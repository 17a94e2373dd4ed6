"""Removal of the extra header rows that survey tools write below the column names."""

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.inference import numerals
from hiddentree.diagnostics import Note, NoteCode

_MAX_EXTRA_HEADER_ROW_COUNT = 3
_INSPECTED_ROW_COUNT = 200
# All empirical: they trade reading a header as data against dropping a first row of data.
_MIN_ROW_COUNT = 20
_MIN_ROWS_PER_CATEGORY = 5  # For a column to be categorical.
_MIN_NUMERIC_PROPORTION = 0.9  # For a column to be numeric.
_MIN_ATYPICAL_COLUMN_PROPORTION = 0.25


def drop_extra_header_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Return ``frame`` without leading rows of text that is atypical of its columns, and notes.

    At most ``_MAX_EXTRA_HEADER_ROW_COUNT`` rows are dropped, and none if ``frame`` has fewer than
    ``_MIN_ROW_COUNT`` rows or fewer than two text columns.
    """
    if len(frame) < _MIN_ROW_COUNT or sum(dtype.kind == "O" for dtype in frame.dtypes.tolist()) < 2:
        return frame, []
    head_values = frame.iloc[:_MIN_ROW_COUNT].to_numpy(object, copy=True)
    head_values[pd.isna(head_values)] = np.nan
    head_values[head_values == ""] = np.nan
    inspected_rows = frame.iloc[: _INSPECTED_ROW_COUNT + _MAX_EXTRA_HEADER_ROW_COUNT]
    header_row_count = 0
    for index, row in enumerate(head_values[:_MAX_EXTRA_HEADER_ROW_COUNT]):
        values = row[pd.notna(row)]
        is_text_row = (
            all(isinstance(value, str) for value in values)
            and sum(bool(value.strip()) for value in values) >= 2
        )
        if (
            not is_text_row
            or (row == head_values[index + 1 :]).any()
            or not _is_first_row_header(inspected_rows.iloc[index:])
        ):
            break
        header_row_count += 1
    if not header_row_count:
        return frame, []
    row_numbers = ", ".join(map(str, frame.index[:header_row_count]))
    text = f"Skipped extra header rows below the column names: {row_numbers}."
    return frame.iloc[header_row_count:], [Note(text, NoteCode.INPUT_DROPPED)]


def _is_first_row_header(frame: pd.DataFrame) -> bool:
    """Return whether the first row of ``frame`` has unique text above numbers or categories.

    That must hold in at least two columns, and in a quarter of all columns. No text in the row may
    be a number, a missing value, or a value that recurs in its column.
    """
    atypical_count = 0
    for _, column in frame.items():
        first_value = column.iloc[0]
        if not isinstance(first_value, str) or not first_value.strip():
            continue
        later_values = column.iloc[1:].dropna().astype(str).str.strip().str.lower()
        later_values = later_values[later_values != ""]
        if (later_values == first_value.strip().lower()).any():
            return False
        texts = numerals.normalize_text(pa.array([first_value, *later_values]))
        point_values, comma_values = numerals.parse_by_decimal_mark(texts).values()
        is_number = ~(np.isnan(point_values) & np.isnan(comma_values))
        first_token = numerals.normalize_category_label(first_value).lower()
        if is_number[0] or first_token in numerals.NUMERIC_MISSING_TOKENS:
            return False
        is_categorical = later_values.nunique() <= len(later_values) / _MIN_ROWS_PER_CATEGORY
        if len(later_values) and (is_categorical or is_number[1:].mean() > _MIN_NUMERIC_PROPORTION):
            atypical_count += 1
    return atypical_count >= max(2, _MIN_ATYPICAL_COLUMN_PROPORTION * frame.shape[1])
