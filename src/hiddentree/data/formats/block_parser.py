"""Parsing of a block of delimited text into an Arrow table with the narrowest possible types."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.csv

from hiddentree.data.finance.field_names import normalize_field_name
from hiddentree.data.formats.cell_grid import CellType, TextRow, get_present_mask
from hiddentree.data.formats.dialect import split_fields
from hiddentree.data.formats.layout import TableLayout
from hiddentree.data.inference.column_names import TICKER_COLUMN_NAMES
from hiddentree.data.inference.numerals import NUMERIC_MISSING_TOKENS
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions

_NULL_TOKENS = sorted(
    {
        convert_case(token)
        for token in NUMERIC_MISSING_TOKENS
        for convert_case in (str.lower, str.upper, str.title)
    }
    | {"NaN"}
)
# From narrowest to widest. Each pattern matches a column's values, joined by newlines.
_INTEGER_PATTERNS = {
    pa.int8(): re.compile(r"(?:-?[1-9]?\d\n)+"),
    pa.int64(): re.compile(r"(?:-?(?:0|[1-9]\d{0,17})\n)+"),
}
_NUMERIC_PATTERNS = _INTEGER_PATTERNS | {pa.float64(): re.compile(r"(?:(?!0\d)[-+.\deE]+\n)+")}
_DOT_GROUPED_INTEGER_PATTERN = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})*|0")
_CODE_COLUMN_NAMES = (*TICKER_COLUMN_NAMES, "code")
# Empirical limits on the distinct values of a column of decimal codes. Higher limits leave more
# columns as text, which is slower to decode.
_MAX_DISTINCT_CODE_PROPORTION = 0.75
_DISTINCT_CODE_COUNT_LIMIT = 30


class BlockParser:
    """A parser of the data rows of a table with the given ``layout`` and ``separator``.

    Columns of plain numbers become numeric. All others, and ``text_columns``, remain text.
    ``arrow_block_size`` is the number of bytes that each of Arrow's threads parses at once.
    """

    def __init__(
        self,
        layout: TableLayout,
        separator: str,
        options: ReadOptions,
        text_columns: Collection[str],
        arrow_block_size: int,
    ) -> None:
        self._layout = layout
        self._separator = separator
        self._arrow_block_size = arrow_block_size
        self._null_tokens = _NULL_TOKENS + list(options.missing)
        narrow_types = _infer_column_types(layout, separator, options.decimal, text_columns)
        # The column types to try in turn, if a block has values that the first rows lacked.
        self._integer_schemas = [narrow_types, _replace_integer_types(narrow_types, pa.int64())]
        self._text_schemas = [
            _replace_integer_types(narrow_types, pa.string()),
            [pa.string()] * len(narrow_types),
        ]

    def parse_regular_block(self, text: str, first_row_number: int) -> pa.Table | None:
        """Parse the rows ``text`` with Arrow, using the narrowest column types that fit.

        Return None if the rows differ in field count, or if a space precedes a quoted field. Raise
        for an unclosed quote, citing a row number counted from ``first_row_number``.
        """
        has_quotes = '"' in text
        if has_quotes and f'{self._separator} "' in text:
            return None
        names = [str(index) for index in range(self._layout.column_count)]
        buffer = pa.py_buffer(text.encode())
        # Arrow parses 0x1F as an integer. Searching for a single character first is faster.
        has_hexadecimal = any(letter in text and f"0{letter}" in text for letter in "xX")
        integer_schemas = [] if has_hexadecimal else self._integer_schemas
        for column_types in integer_schemas + self._text_schemas:
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(
                    buffer,
                    pyarrow.csv.ReadOptions(column_names=names, block_size=self._arrow_block_size),
                    pyarrow.csv.ParseOptions(
                        delimiter=self._separator,
                        newlines_in_values=has_quotes,
                        ignore_empty_lines=False,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict(zip(names, column_types, strict=True)),
                        null_values=self._null_tokens,
                    ),
                )
                _validate_quotes_closed(table, text, first_row_number)
                return table
        return None

    def parse_ragged_block(self, text: str, row_numbers: Iterable[int]) -> pa.Table:
        """Parse ``text``, whose rows may differ in field count, into columns of text.

        Raise, citing ``row_numbers``, if a row has extra values or lacks a named column.
        """
        rows = list(self._iter_padded_rows(text, row_numbers))
        columns = zip(*rows, strict=True) if rows else [()] * self._layout.column_count
        return pa.table(
            {str(index): pa.array(values, pa.string()) for index, values in enumerate(columns)}
        )

    def _iter_padded_rows(self, text: str, row_numbers: Iterable[int]) -> Iterator[TextRow]:
        """Yield the fields of each row of ``text``, padded or truncated to the table's width.

        Raise, citing ``row_numbers``, if a row has extra values or lacks a named column.
        """
        column_count = self._layout.column_count
        required_field_count = max(
            (number for number, name in enumerate(self._layout.column_names, 1) if name != ""),
            default=0,
        )
        rows = split_fields(io.StringIO(text), self._separator)
        for row_number, row in zip(row_numbers, rows, strict=False):
            has_extra_values = "".join(row[column_count:]).strip()
            is_truncated = len(row) < required_field_count and "".join(row).strip()
            if has_extra_values or is_truncated:
                raise InputError(
                    f"row {row_number} has {len(row)} cells where the table has {column_count}. "
                    "Write a missing value as an empty cell, and quote a value that contains "
                    f"{self._separator!r}",
                    ErrorCode.INVALID_DATA,
                )
            yield (row + [""] * column_count)[:column_count]


def _validate_quotes_closed(table: pa.Table, text: str, first_row_number: int) -> None:
    """Raise if the last value of ``table`` opens a quote that extends to the end of ``text``."""
    last_value = table.column(-1)[-1].as_py()
    if isinstance(last_value, str) and last_value.endswith("\n") and text.count('"') % 2:
        raise InputError(
            f"row {first_row_number + len(table) - 1} has a quote that is never closed",
            ErrorCode.INVALID_DATA,
        )


def _replace_integer_types(
    column_types: list[pa.DataType], replacement: pa.DataType
) -> list[pa.DataType]:
    """Return ``column_types`` with ``replacement`` in place of each integer type."""
    return [replacement if pa.types.is_integer(dtype) else dtype for dtype in column_types]


def _infer_column_types(
    layout: TableLayout, separator: str, decimal_mark: str | None, text_columns: Collection[str]
) -> list[pa.DataType]:
    """Return the narrowest Arrow type that preserves each column's values in the first rows.

    Only integers are parsed if ``separator``, ``decimal_mark`` or the values in ``layout`` suggest
    a decimal comma. ``text_columns`` and columns of codes are strings.
    """
    # Arrow would parse 1.234 as a fraction, even where the comma is the decimal mark.
    numeric_text = "".join(layout.cell_texts[layout.cell_types == CellType.NUMBER])
    may_use_decimal_comma = separator == ";" or decimal_mark == "," or "," in numeric_text
    patterns = _INTEGER_PATTERNS if may_use_decimal_comma else _NUMERIC_PATTERNS

    cell_texts = layout.cell_texts[layout.data_start_row :]
    present_mask = get_present_mask(layout.cell_types[layout.data_start_row :])
    column_types = []
    for index, name in enumerate(layout.column_names):
        values = cell_texts[present_mask[:, index], index].tolist()
        text = "\n".join([*values, ""])
        matches = (dtype for dtype, pattern in patterns.items() if pattern.fullmatch(text))
        dtype = next(matches, pa.string())
        is_text = (
            str(name) in text_columns
            or layout.column_types[index] in (CellType.TEXT, CellType.DATE)
            or (pa.types.is_integer(dtype) and normalize_field_name(name) in _CODE_COLUMN_NAMES)
            or (pa.types.is_floating(dtype) and _is_float_parsing_ambiguous(values, separator))
        )
        column_types.append(pa.string() if is_text else dtype)
    return column_types


def _is_float_parsing_ambiguous(values: list[str], separator: str) -> bool:
    """Return whether ``values`` may be codes (250.10 and 250.1) or grouped integers (1.012)."""
    if separator != "," and all(map(_DOT_GROUPED_INTEGER_PATTERN.fullmatch, values)):
        return True
    distinct_values = set(values)
    if len(distinct_values) > _MAX_DISTINCT_CODE_PROPORTION * len(values):
        return False
    fractional_parts = [value.partition(".")[2] for value in distinct_values]
    if set(fractional_parts) <= {"", "0"}:
        return False
    may_vary_in_precision = len(distinct_values) <= 2 or len(set(map(len, fractional_parts))) > 1
    has_trailing_zero = any(len(digits) > 1 and digits.endswith("0") for digits in fractional_parts)
    return may_vary_in_precision and (
        has_trailing_zero or len(distinct_values) < _DISTINCT_CODE_COUNT_LIMIT
    )
