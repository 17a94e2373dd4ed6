"""Location of the header among the first rows of a file. Rows are indexed from 0."""

import re

import numpy as np

from hiddentree.data.formats.cell_grid import (
    CellGrid,
    CellType,
    get_number_or_date_mask,
    get_present_mask,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray

# All empirical: they trade reading a header as data against dropping a first row of data.
_REPEATED_HEADER_PROPORTION_LIMIT = 0.1  # A row that repeats more often is data.
_MIN_FRACTIONAL_PROPORTION = 0.8  # Of a column's values, for an integer above them to be a name.
_MIN_COMPARISON_ROW_COUNT = 4  # To estimate the range of a column's values.
_MIN_FREQUENCY_ROW_COUNT = 20  # To estimate how often a row of data is 1, 2, 3, ...
_CONSECUTIVE_ROW_PROPORTION_LIMIT = 0.01  # Such rows are more frequent in rankings.

_MAX_PARSED_DIGIT_COUNT = 99  # `int` rejects very long strings.


def find_first_table_row(grid: CellGrid) -> int:
    """Return the index of the first row of ``grid`` that is not empty, a title or a comment.

    If there is no such row, return the index of the first non-empty row.
    """
    nonempty_column_count = int(grid.cell_types.any(axis=0).sum())
    for row_index, row_types in enumerate(grid.cell_types):
        nonempty_column_indices = np.flatnonzero(row_types)
        if not (cell_count := len(nonempty_column_indices)):
            continue
        first_column_index = nonempty_column_indices[0]
        first_text = grid.cell_texts[row_index, first_column_index]
        is_short = grid.row_lengths[row_index] < grid.column_count - 1
        is_sparse = (
            cell_count <= max(2, nonempty_column_count // 2) and cell_count < nonempty_column_count
        )
        lacks_only_index_name = first_column_index > 0 and cell_count == nonempty_column_count - 1
        is_title = (
            row_types[first_column_index] == CellType.TEXT
            and is_sparse
            and not lacks_only_index_name
            and not grid.get_recurrence_mask(row_index)[first_column_index]
        )
        is_comment = first_text.startswith("# ") and _is_blank_or_mismatched_row(
            grid, row_index + 1
        )
        is_metadata = first_text.endswith(":") and cell_count <= 2
        if not (is_short or is_title or is_comment or is_metadata):
            return row_index
        if has_unnamed_index_column(grid, row_index):
            return row_index
    return int(grid.cell_types.any(axis=1).argmax())


def _is_blank_or_mismatched_row(grid: CellGrid, row_index: int) -> bool:
    """Return whether row ``row_index`` exists, and is empty or mismatches its columns' types."""
    return row_index < len(grid.cell_types) and bool(
        grid.get_type_mismatch_mask(row_index).any() or not grid.cell_types[row_index].any()
    )


def has_unnamed_index_column(grid: CellGrid, row_index: int) -> bool:
    """Return whether row ``row_index`` names every column but the first, as R's headers do."""
    return bool(
        grid.row_lengths[row_index] == grid.column_count - 1 > 1
        and grid.cell_types[row_index, :-1].all()
        and grid.row_lengths[row_index + 1 : row_index + 2] == [grid.column_count]
        and grid.column_types[-1] != CellType.EMPTY
    )


def is_header_row(grid: CellGrid, row_index: int) -> bool:
    """Return whether row ``row_index`` has column names. Raise if it could equally be data."""
    row_types = grid.cell_types[row_index]
    later_types = grid.cell_types[row_index + 1 :]
    if (
        grid.get_type_mismatch_mask(row_index).any()
        or has_unnamed_index_column(grid, row_index)
        or not later_types.any()
    ):
        return True
    if (row_types == CellType.DATE)[grid.column_types == CellType.DATE].any():
        return False
    if not row_types[0] and row_types[1:].all() and later_types[:, 0].all():
        return True  # pandas writes an empty name above its index.
    numeric_mask = (grid.column_types == CellType.NUMBER) & get_present_mask(row_types)
    if numeric_mask.any():
        return _is_numeric_header(grid, row_index, numeric_mask)
    return _is_text_header(grid, row_index)


def _is_text_header(grid: CellGrid, row_index: int) -> bool:
    """Return whether at most half of the texts in row ``row_index`` recur in their columns.

    Copies of a row of distinct names are ignored if they are under 10% of the later rows. Raise if
    more texts recur, but they are three or more distinct values of the first text column, as in a
    labelled square matrix.
    """
    text_mask = grid.column_types == CellType.TEXT
    row_texts = grid.cell_texts[row_index]
    later_texts = grid.cell_texts[row_index + 1 :]
    copy_mask = (later_texts == row_texts).all(axis=1)
    is_distinct = len(set(row_texts)) == grid.column_count
    if is_distinct and copy_mask.mean() < _REPEATED_HEADER_PROPORTION_LIMIT:
        later_texts = later_texts[~copy_mask]  # Concatenated files repeat their header.
    recurring_count = (later_texts == row_texts).any(axis=0)[text_mask].sum()
    if 2 * recurring_count <= text_mask.sum():
        return True
    names = set(row_texts[text_mask])
    first_column_values = set(grid.cell_texts[row_index + 1 :, text_mask.argmax()])
    if len(names) == text_mask.sum() > 2 and names <= first_column_values:
        raise _make_ambiguous_header_error(row_index)
    return False


def _is_numeric_header(grid: CellGrid, row_index: int, numeric_mask: BoolArray) -> bool:
    """Return whether the numbers in row ``row_index`` are column names, such as 0, 1, 2 or 2024.

    The numbers, in the columns that ``numeric_mask`` selects, must be distinct integers that are
    atypical of those columns. Raise if the row could equally be data.
    """
    names = grid.cell_texts[row_index, numeric_mask]
    if len(set(names)) < len(names) or not all(name.isdecimal() for name in names):
        return False
    row_values = grid.numeric_values[row_index, numeric_mask]
    later_values = grid.numeric_values[row_index + 1 :, numeric_mask]
    has_recurring_text = grid.get_recurrence_mask(row_index)[
        grid.column_types == CellType.TEXT
    ].any()
    if has_recurring_text or len(later_values) < _MIN_COMPARISON_ROW_COUNT:
        return False

    fractional_counts = (later_values != np.floor(later_values)).sum(
        axis=0, where=~np.isnan(later_values)
    )
    is_fractional = fractional_counts > _MIN_FRACTIONAL_PROPORTION * len(later_values)
    minima = np.fmin.reduce(later_values)
    maxima = np.fmax.reduce(later_values)
    is_out_of_range = (row_values < minima) | (row_values > maxima)
    with np.errstate(all="ignore"):  # An outlier is out of range by more than the range's width.
        is_outlier = (row_values < 2 * minima - maxima) | (row_values > 2 * maxima - minima)
    is_zero_padded = np.array([name != str(int(name[:_MAX_PARSED_DIGIT_COUNT])) for name in names])
    if (is_fractional | is_outlier | (is_zero_padded & is_out_of_range)).all():
        return True

    is_consecutive = len(row_values) > 2 and (np.diff(row_values) == 1).all()
    if not is_consecutive:
        return False
    if (is_fractional | is_out_of_range).any():
        return True
    if row_values[0] not in (0, 1) or len(later_values) < _MIN_FREQUENCY_ROW_COUNT:
        return False
    # Four values are seldom consecutive by chance, unless such rows are frequent, as in rankings.
    copy_proportion = (later_values == row_values).all(axis=1).mean()
    if len(row_values) > 3 and copy_proportion < _CONSECUTIVE_ROW_PROPORTION_LIMIT:
        return True
    raise _make_ambiguous_header_error(row_index)


def is_header_continuation(grid: CellGrid, row_index: int) -> bool:
    """Return whether row ``row_index``, below a header row, is empty or has more names or units."""
    if not grid.cell_types[row_index].any():
        return True
    has_type_mismatch = bool(grid.get_type_mismatch_mask(row_index).any())
    date_mask = grid.column_types == CellType.DATE
    if date_mask.any() and not re.search(r"\d", "".join(grid.cell_texts[row_index, date_mask])):
        return has_type_mismatch  # Numbers may be tickers in a row without a date.
    type_match_mask = grid.cell_types[row_index] == grid.column_types
    has_values = type_match_mask[get_number_or_date_mask(grid.column_types)].any()
    has_categories = grid.get_recurrence_mask(row_index)[grid.column_types == CellType.TEXT].any()
    return has_type_mismatch and not has_values and not has_categories


def _make_ambiguous_header_error(row_index: int) -> InputError:
    """Return the error that asks whether the row at ``row_index`` is a header."""
    return InputError(
        f"row {row_index + 1} may hold names or data. "
        f"Set the option header to {row_index + 1} for column names, or to 0 for data",
        ErrorCode.AMBIGUOUS_TABLE,
    )
