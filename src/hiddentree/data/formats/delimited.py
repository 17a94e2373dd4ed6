"""A streaming reader of delimited text, such as CSV."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice, takewhile
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.formats.block_parser import BlockParser
from hiddentree.data.formats.dialect import infer_separator, split_fields, split_records
from hiddentree.data.formats.layout import TableLayout
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions

BLOCK_CHARACTER_COUNT = 24 << 20
# A wide table has larger blocks, since each column has a fixed cost in each block.
BLOCK_CHARACTERS_PER_COLUMN = 6 << 10
_MIN_ARROW_BLOCK_SIZE = 1 << 20

# The layout is inferred from the head of the file, which has fewer lines if they are long.
_MAX_HEAD_LINE_COUNT = 200
_MIN_HEAD_LINE_COUNT = 20
_HEAD_CHARACTER_COUNT = 300_000

_MAX_FOOTER_LINE_COUNT = 20
_MAX_QUOTED_LINE_COUNT = 1000  # Of one field at the boundary of two blocks.
_MAX_TABLE_START_CANDIDATE_COUNT = 200
_MAX_LINE_LENGTH = 1 << 24
_MAX_FIELD_COUNT = 100_000
_MAX_EXCERPT_LENGTH = 40  # Of a row that a message quotes.

_PANDAS_DTYPES = {pa.string(): pd.StringDtype("pyarrow")}


class DelimitedTextReader:
    """An iterable of DataFrames, one per block of ``stream``, indexed by row number from 1.

    Columns of plain numbers are numeric. All others, and ``text_columns``, are text. Each note is
    yielded before the first frame that it concerns. The ``separator`` is inferred if it is None.
    With ``keeps_footer``, final rows that resemble totals or comments are read as data.
    """

    def __init__(
        self,
        stream: IO[str],
        options: ReadOptions,
        text_columns: Collection[str],
        separator: str | None = None,
        *,
        keeps_footer: bool = False,
    ) -> None:
        self._stream = stream
        self._keeps_footer = keeps_footer
        self._reads_first_table_only = options.first_table

        preamble_line_count = max(0, (options.header or 0) - _MIN_HEAD_LINE_COUNT)
        preamble_lines = list(islice(stream, preamble_line_count))
        head_lines = _read_head_lines(stream)
        self.separator = separator or infer_separator(head_lines)
        lines = preamble_lines + head_lines
        _uncomment_header(lines, self.separator)

        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows = []
        row_start_lines = [0]
        for row in reader:
            rows.append(row)
            row_start_lines.append(reader.line_num)
        if max(map(len, rows), default=0) > _MAX_FIELD_COUNT:
            raise InputError(
                f"the table exceeds the limit of {_MAX_FIELD_COUNT:,} columns",
                ErrorCode.LIMIT_EXCEEDED,
            )
        self._layout = TableLayout(rows, options)

        data_start_line = row_start_lines[self._layout.data_start_row]
        self._buffered_text = "".join(lines[data_start_line:])
        # Concatenated files repeat their header line, which is recognisable if it has a letter.
        header_line = lines[data_start_line - 1] if data_start_line else ""
        is_header_recognisable = re.search(r"[^\W\d]", header_line) and not options.header
        self._repeatable_header_line = header_line if is_header_recognisable else ""

        arrow_block_size = max(
            _MIN_ARROW_BLOCK_SIZE, self._layout.column_count * BLOCK_CHARACTERS_PER_COLUMN // 2
        )
        self._parser = BlockParser(
            self._layout, self.separator, options, text_columns, arrow_block_size
        )

    def __iter__(self) -> Iterator[pd.DataFrame | Note]:
        yield from self._layout.notes
        column_names = pd.Index(self._layout.column_names)
        row_number = self._layout.data_start_row + 1
        for block in self._iter_text_blocks():
            if isinstance(block, Note):
                yield block
                continue
            if self._repeatable_header_line:
                block = block.replace(f"\n{self._repeatable_header_line}", "\n\n")
            table = self._parser.parse_regular_block(block, row_number)
            next_table_index = None
            if table is not None and not _has_empty_values(table.column(0)):
                record_count = len(table)
                row_numbers = pd.RangeIndex(row_number, row_number + record_count)
            else:
                records = split_records(block, self.separator)
                next_table_index = self._find_next_table(records, row_number)
                records = records[:next_table_index]
                record_count = len(records)
                table, row_numbers = self._drop_blank_records(table, records, row_number)
                del records
            frame = table.to_pandas(use_threads=False, types_mapper=_PANDAS_DTYPES.get)
            del block, table  # Free them while the consumer holds the frame.
            frame.index = row_numbers
            frame.columns = column_names
            row_number += record_count
            if next_table_index is not None:
                text = f"Stopped at row {row_number}, where another table starts."
                yield Note(text, NoteCode.INPUT_DROPPED)
                yield frame
                return
            yield frame

    def _drop_blank_records(
        self, table: pa.Table | None, records: list[str], first_row_number: int
    ) -> tuple[pa.Table, pd.Index]:
        """Return the table of the non-blank ``records``, and their row numbers.

        A line of separators is a row of missing values, but a blank line is not a row. ``table``
        is the result of parsing the whole block, if that succeeded, and is reused if possible.
        """
        indices = np.flatnonzero([bool(record.strip()) for record in records])
        row_numbers = first_row_number + indices
        if table is None or len(indices) < len(table):
            text = "".join(records[index] + "\n" for index in indices)
            table = self._parser.parse_regular_block(text, first_row_number)
            table = table or self._parser.parse_ragged_block(text, row_numbers)
        if len(indices) != len(table):
            return table, pd.RangeIndex(first_row_number, first_row_number + len(table))
        return table, pd.Index(row_numbers)

    def _find_next_table(self, records: list[str], first_row_number: int) -> int | None:
        """Return the index in ``records`` of another table's title or header, or None.

        The candidates are the first ``_MAX_TABLE_START_CANDIDATE_COUNT`` records next to an empty
        record, and a one-column table has none. Unless the option ``first_table`` is set, another
        table raises `InputError`, whose row number counts from ``first_row_number``.
        """
        is_empty = [not record.strip(f'{self.separator} \t"') for record in records]
        candidate_indices = (
            index
            for index, record in enumerate(records[:-1])
            if not is_empty[index]
            and (
                (index and is_empty[index - 1])
                or (self.separator not in record and is_empty[index + 1])
            )
        )
        indices = list(islice(candidate_indices, _MAX_TABLE_START_CANDIDATE_COUNT))
        rows = [next(split_fields([records[index]], self.separator)) for index in indices]
        if not rows or self._layout.column_count <= 1:
            return None
        start_mask = self._layout.get_table_start_mask(rows)
        if not start_mask.any():
            return None
        start_index = indices[start_mask.argmax()]
        if not self._reads_first_table_only:
            excerpt = records[start_index].strip()[:_MAX_EXCERPT_LENGTH]
            raise InputError(
                f"another table starts at row {first_row_number + start_index} ({excerpt!r}). Set "
                "the option first_table to read the table above it, or header to the row of its "
                "column names to read this one",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        return start_index

    def _iter_text_blocks(self) -> Iterator[str | Note]:
        """Yield the data rows as blocks of text that end at a record boundary.

        The footer is removed from the last block, and the notes on it are yielded before that
        block.
        """
        block_size = max(
            BLOCK_CHARACTER_COUNT, BLOCK_CHARACTERS_PER_COLUMN * self._layout.column_count
        )
        lookahead_size = block_size // 100  # So that the footer lies within the last block.
        text = self._buffered_text
        while True:
            text = "".join([text, self._stream.read(block_size), self._stream.readline()])
            if '"' in text and text.count('"') % 2:  # The block ends inside a quoted field.
                for line in islice(self._stream, _MAX_QUOTED_LINE_COUNT):
                    text += line
                    if line.count('"') % 2:
                        break
            lookahead = self._stream.read(lookahead_size)
            if len(lookahead) < lookahead_size:
                break
            yield text
            text = lookahead
        text, footer_notes = self._strip_footer(text + lookahead)
        yield from footer_notes
        if text:
            yield text

    def _strip_footer(self, text: str) -> tuple[str, list[Note]]:
        """Return ``text`` without its final rows of totals or comments, and a note on each.

        At most ``_MAX_FOOTER_LINE_COUNT`` lines are removed, and none with ``keeps_footer``.
        """
        if self._keeps_footer:
            return text, []
        lines = text.rstrip("\n").rsplit("\n", _MAX_FOOTER_LINE_COUNT)
        last_rows = [
            next(split_fields([line], self.separator), [])
            for line in lines[-_MAX_FOOTER_LINE_COUNT:]
        ]
        footer_row_count = self._layout.count_footer_rows(last_rows)
        footer_start = len(lines) - footer_row_count
        if sum(line.count('"') for line in lines[footer_start:]) % 2:  # It ends a quoted field.
            return text, []
        notes = []
        for row in last_rows[len(last_rows) - footer_row_count :]:
            if row_text := " ".join(row).strip():
                # Notes are saved with a result, and must not disclose values.
                excerpt = re.sub(r"\d+", "#", row_text)[:_MAX_EXCERPT_LENGTH]
                note_text = f"Skipped a row below the table: {excerpt!r}."
                notes.append(Note(note_text, NoteCode.INPUT_DROPPED))
        return "\n".join([*lines[:footer_start], ""]), notes


def _has_empty_values(column: pa.ChunkedArray) -> bool:
    """Return whether a text ``column`` has an empty string, or a numeric one has a null."""
    if pa.types.is_string(column.type):
        return bool(column.index("").as_py() >= 0)
    return bool(column.null_count)


def _read_head_lines(stream: IO[str]) -> list[str]:
    """Read the lines from which the layout is inferred, without any byte order mark.

    Raise if a line of ``stream`` reaches ``_MAX_LINE_LENGTH`` characters.
    """
    lines: list[str] = []
    character_count = 0
    while len(lines) < _MIN_HEAD_LINE_COUNT or (
        len(lines) < _MAX_HEAD_LINE_COUNT and character_count < _HEAD_CHARACTER_COUNT
    ):
        line = stream.readline(_MAX_LINE_LENGTH)
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(
                f"row {len(lines) + 1} exceeds the limit of {_MAX_LINE_LENGTH:,} characters",
                ErrorCode.LIMIT_EXCEEDED,
            )
        if not line:
            break
        lines.append(line if lines else line.removeprefix("\ufeff"))
        character_count += len(line)
    return lines


def _uncomment_header(lines: list[str], separator: str) -> None:
    """Remove from ``lines`` the "# " that `numpy.savetxt` writes before the column names.

    The last leading comment is taken for the header only if ``separator`` splits it into one name
    for each number in the next line.
    """
    comment_count = sum(1 for _ in takewhile(lambda line: line.startswith("# "), lines))
    if not 0 < comment_count < len(lines):
        return
    header_line = lines[comment_count - 1].removeprefix("# ")
    names, values = split_fields([header_line.strip(), lines[comment_count].strip()], separator)
    is_numeric = all(re.fullmatch(r"[-+.\deE]+|nan", value) for value in values)
    if is_numeric and len(names) == len(values) > 1 and names[0].isidentifier():
        lines[comment_count - 1] = header_line
