"""A sample of a file's rows, with each cell classified as empty, missing, text, number or date."""

from collections import Counter
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hiddentree.data.inference import numerals
from hiddentree.data.time_index.dates import DATETIME_PATTERN
from hiddentree.graph import BoolArray

type TextRow = list[str]
type CellTypeArray = NDArray[np.integer]


class CellType(IntEnum):
    """What a cell contains. Only ``EMPTY`` is falsy, and ``MISSING`` is a token such as NA."""

    EMPTY = 0
    MISSING = 1
    TEXT = 2
    NUMBER = 3
    DATE = 4


def get_present_mask(cell_types: CellTypeArray) -> BoolArray:
    """Return the mask of the ``cell_types`` that are neither empty nor missing."""
    return cell_types > CellType.MISSING


def get_number_or_date_mask(cell_types: CellTypeArray) -> BoolArray:
    """Return the mask of the ``cell_types`` that are numbers or dates."""
    return cell_types > CellType.TEXT


class CellGrid:
    """The classified cells of ``rows``, each truncated or padded to ``column_count``.

    Attributes
    ----------
    cell_texts, cell_types, numeric_values : ndarray of shape (row_count, column_count)
        Each cell's stripped text, its `CellType`, and its value, which is NaN for a non-number.
    row_lengths : list of int
        The original number of fields in each row.
    column_types : ndarray of shape (column_count,)
        The most frequent `CellType` of each column's present values, below any header.
    missing_tokens : frozenset of str
        The user's lowercase codes for a missing value.
    """

    def __init__(
        self, rows: list[TextRow], column_count: int, missing_tokens: frozenset[str]
    ) -> None:
        self.column_count = column_count
        self.missing_tokens = missing_tokens
        self.row_lengths = [len(row) for row in rows]
        padding = [""] * column_count
        texts = [field.strip() for row in rows for field in (row + padding)[:column_count]]
        encoded_texts = pa.array(texts, pa.string()).dictionary_encode()
        distinct_types, distinct_values = _classify_texts(encoded_texts.dictionary, missing_tokens)
        codes = encoded_texts.indices.to_numpy().reshape(len(rows), column_count)
        self.cell_texts = np.array(texts, object).reshape(codes.shape)
        self.cell_types = distinct_types[codes]
        self.numeric_values = distinct_values[codes]
        self.column_types = _find_modal_column_types(self.cell_types)

    def get_type_mismatch_mask(self, row_index: int) -> BoolArray:
        """Return the mask of the numeric or date columns with another type in row ``row_index``.

        An empty or missing cell is not a mismatch.
        """
        row_types = self.cell_types[row_index]
        return (
            get_number_or_date_mask(self.column_types)
            & get_present_mask(row_types)
            & (row_types != self.column_types)
        )

    def get_recurrence_mask(self, row_index: int) -> BoolArray:
        """Return the mask of the columns whose non-empty text in row ``row_index`` recurs below."""
        recurrence_mask = (self.cell_texts[row_index + 1 :] == self.cell_texts[row_index]).any(
            axis=0
        )
        return recurrence_mask & (self.cell_types[row_index] != CellType.EMPTY)


def _classify_texts(
    texts: pa.Array, missing_tokens: frozenset[str]
) -> tuple[CellTypeArray, NDArray[np.float64]]:
    """Return the `CellType` of each of ``texts``, and its value under either decimal mark."""
    texts = numerals.normalize_text(texts)
    point_values, comma_values = numerals.parse_by_decimal_mark(texts).values()
    values = np.where(np.isnan(point_values), comma_values, point_values)
    cell_types = np.where(np.isnan(values), CellType.TEXT, CellType.NUMBER).astype(np.int8)
    missing_mask = numerals.get_membership_mask(
        numerals.compute_match_keys(texts), numerals.NUMERIC_MISSING_TOKENS | missing_tokens
    )
    cell_types[missing_mask] = CellType.MISSING
    cell_types[numerals.get_membership_mask(texts, frozenset([""]))] = CellType.EMPTY
    for index in np.flatnonzero(cell_types == CellType.TEXT):
        if DATETIME_PATTERN.fullmatch(texts[index].as_py()):
            cell_types[index] = CellType.DATE
    return cell_types, values


def _find_modal_column_types(cell_types: CellTypeArray) -> CellTypeArray:
    """Return each column's most frequent type of value, or ``EMPTY`` if it has no values.

    The first third of the non-empty rows is skipped, since it may contain titles and headers.
    """
    rows = cell_types[cell_types.any(axis=1)]
    skipped_count = len(rows) // 3 or min(1, len(rows) - 1)
    value_types = [CellType.DATE, CellType.NUMBER, CellType.TEXT]  # The first wins a tie.
    counts = [(rows[skipped_count:] == cell_type).sum(axis=0) for cell_type in value_types]
    modal_indices = np.argmax([np.zeros(cell_types.shape[1]), *counts], axis=0)
    return np.array([CellType.EMPTY, *value_types])[modal_indices]


def find_modal_row_length(rows: list[TextRow]) -> tuple[int, int]:
    """Return the most frequent length of the non-blank ``rows``, and its frequency.

    The greater length wins a tie.
    """
    length_counts = Counter(len(row) for row in rows if any(field.strip() for field in row))
    return max(
        length_counts.items(), key=lambda length_and_count: length_and_count[::-1], default=(0, 0)
    )
