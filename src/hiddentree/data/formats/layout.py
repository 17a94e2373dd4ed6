"""The layout of a table in a text file: its title, column names, data rows and footer."""

import re
from itertools import accumulate

import numpy as np

from hiddentree.data.finance.field_names import find_field_header_row
from hiddentree.data.formats.cell_grid import (
    CellGrid,
    CellType,
    TextRow,
    find_modal_row_length,
    get_number_or_date_mask,
    get_present_mask,
)
from hiddentree.data.formats.header_detection import (
    find_first_table_row,
    has_unnamed_index_column,
    is_header_continuation,
    is_header_row,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray
from hiddentree.options import ReadOptions

_SUMMARY_LABEL_PATTERN = re.compile(
    r"(grand |sub)?totals?( \(.*\))?|sum|summe|gesamt|mean|average|median|count", re.IGNORECASE
)
# The apostrophe that keeps a spreadsheet program from evaluating a name as a formula.
_FORMULA_ESCAPE_PATTERN = re.compile(r"^'(?=[-=+@])")
_MIN_TRANSPOSED_DATE_COUNT = 3  # Fewer dates in a header may be ordinary column names.


class TableLayout(CellGrid):
    """The layout that the first ``rows`` of a file and the read ``options`` imply.

    Attributes
    ----------
    data_start_row : int
        The index of the first row of data.
    column_names : list
        Each column's name, its pair of header texts, or its index if there is no header.
    notes : list of Note
        Notes on the rows that were skipped, and on the row that supplied the names.
    """

    column_names: list[str] | list[tuple[str, str]] | list[int]

    def __init__(self, rows: list[TextRow], options: ReadOptions) -> None:
        column_count, _ = find_modal_row_length(
            rows[options.header - 1 :] if options.header else rows
        )
        if not column_count and options.header:
            raise InputError(
                f"there is no table from that header on: header={options.header} is below the "
                "last row",
                ErrorCode.INVALID_OPTION,
            )
        if not column_count:
            raise InputError("there is no table", ErrorCode.INSUFFICIENT_DATA)
        super().__init__(rows, column_count, frozenset(code.lower() for code in options.missing))
        self._options = options
        self.notes: list[Note] = []

        first_row_index, self.data_start_row = self._find_header_range()
        if self.cell_types[:first_row_index].any():
            text = f"Skipped what is above row {first_row_index + 1}."
            self.notes.append(Note(text, NoteCode.INPUT_DROPPED))
        if self.data_start_row == first_row_index:
            text = "Found no header, so the columns are numbered from 0."
            self.notes.append(Note(text, NoteCode.INPUT_READ))
            self.column_names = list(range(column_count))
        else:
            self.column_names = self._parse_column_names(rows[first_row_index], first_row_index)

    def count_footer_rows(self, last_rows: list[TextRow]) -> int:
        """Return how many of a file's ``last_rows`` are totals or comments, and not data."""
        tail_grid = CellGrid(last_rows, self.column_count, self.missing_tokens)
        footer_row_count = 0
        for row_index in reversed(range(len(last_rows))):
            if tail_grid.cell_types[row_index].any():
                if not self._is_footer_row(tail_grid, row_index):
                    break
                footer_row_count = len(last_rows) - row_index
        return footer_row_count

    def _is_footer_row(self, tail_grid: CellGrid, row_index: int) -> bool:
        """Return whether the non-empty row ``row_index`` of ``tail_grid`` is a total or comment."""
        row_types = tail_grid.cell_types[row_index]
        nonempty_columns = np.flatnonzero(row_types)
        first_column_index = nonempty_columns[0]
        first_text = tail_grid.cell_texts[row_index, first_column_index]
        occurrence_counts = (
            self.cell_texts[self.data_start_row :] == tail_grid.cell_texts[row_index]
        ).sum(0)
        has_known_category = (occurrence_counts[row_types == CellType.TEXT] > 1).any()
        if row_types[first_column_index] != CellType.TEXT or has_known_category:
            return False
        value_column_mask = get_number_or_date_mask(self.column_types)
        has_only_text = (
            value_column_mask[first_column_index]
            and not get_number_or_date_mask(row_types)[value_column_mask].any()
        )
        is_single_phrase = len(nonempty_columns) == 1 and (
            tail_grid.row_lengths[row_index] < self.column_count or " " in first_text
        )
        has_label_for_date = (
            self.column_types[first_column_index] == CellType.DATE
            and (row_types != CellType.DATE).all()
            and not first_text[0].isdigit()
        )
        is_summary = _SUMMARY_LABEL_PATTERN.fullmatch(first_text.rstrip(":"))
        return bool(has_only_text or is_single_phrase or has_label_for_date or is_summary)

    def get_table_start_mask(self, rows: list[TextRow]) -> BoolArray:
        """Return the mask of the ``rows`` that can only be another table's title or header."""
        grid = CellGrid(rows, self.column_count, self.missing_tokens)
        text_mask = grid.cell_types == CellType.TEXT
        has_values = get_number_or_date_mask(grid.cell_types).any(axis=1)
        has_misplaced_text = text_mask[:, get_number_or_date_mask(self.column_types)].any(axis=1)
        is_short = np.array(grid.row_lengths) < self.column_count - 1
        return ~has_values & (has_misplaced_text | (text_mask.any(axis=1) & is_short))

    def _find_header_range(self) -> tuple[int, int]:
        """Return the start and stop indices of the header, which are equal if there is none."""
        header_option = self._options.header
        start = header_option - 1 if header_option else find_first_table_row(self)
        if not (header_option or (header_option is None and is_header_row(self, start))):
            return start, start
        stop = start + 1
        if not self._options.transpose:  # In a transposed table, a row of text is a variable.
            while stop < len(self.cell_types) - 1 and is_header_continuation(self, stop):
                stop += 1
        while stop > start + 1 and not self.cell_types[stop - 1].any():
            stop -= 1  # An empty row may be a missing step of a time series.
        empty_row_indices = [
            row_index
            for row_index in range(start, stop - 1)
            if not self.cell_types[row_index].any()
        ]
        if empty_row_indices and not header_option and self.cell_types[stop - 1].all():
            # Text that an empty row separates from names is a title.
            start = empty_row_indices[-1] + 1
        return start, stop

    def _parse_column_names(
        self, first_row_fields: TextRow, first_row_index: int
    ) -> list[str] | list[tuple[str, str]]:
        """Return the column names in the header rows, which start at ``first_row_index``.

        ``first_row_fields`` are the fields of that row, before truncation to the table's width.
        Raise if the header is empty or wider than the table, or if its names are mostly dates and
        the option ``transpose`` is not set.
        """
        if has_unnamed_index_column(self, first_row_index):
            return ["", *self.cell_texts[first_row_index, :-1]]
        if "".join(first_row_fields[self.column_count :]).strip():
            raise InputError(
                f"row {first_row_index + 1} has {len(first_row_fields)} names, but most rows have "
                f"{self.column_count} cells. Correct it, or set the option header to the row of "
                "the column names",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        texts_by_row = {
            row_index: self.cell_texts[row_index].tolist()
            for row_index in range(first_row_index, self.data_start_row)
            if self.cell_types[row_index].any()
        }
        if not texts_by_row:
            raise InputError(
                f"row {first_row_index + 1} is empty. Set the option header to the row of the "
                "column names",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        if name_pairs := self._parse_two_level_names(first_row_index):
            return name_pairs

        name_row_index = first_row_index
        if not self._options.header:
            name_row_index = max(
                texts_by_row, key=lambda row_index: len(set(texts_by_row[row_index]) - {""})
            )
        if len(texts_by_row) > 1:
            text = (
                f"Took the column names from row {name_row_index + 1}, one of {len(texts_by_row)} "
                "header rows."
            )
            self.notes.append(Note(text, NoteCode.INPUT_READ))
        names = texts_by_row.get(name_row_index, [""] * self.column_count)
        if not names[0]:  # pandas writes the name of the index in a row of its own.
            names[0] = next((texts[0] for texts in texts_by_row.values() if not any(texts[1:])), "")
        date_count = (self.cell_types[name_row_index] == CellType.DATE).sum()
        has_date_names = (
            date_count >= _MIN_TRANSPOSED_DATE_COUNT and 2 * date_count > self.column_count
        )
        if has_date_names and not self._options.transpose:
            raise InputError(
                f"the dates run along row {name_row_index + 1}. Set the option transpose",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        return [_FORMULA_ESCAPE_PATTERN.sub("", name) for name in names]

    def _parse_two_level_names(self, first_row_index: int) -> list[tuple[str, str]] | None:
        """Return each column's names in the header rows of tickers and price fields, or None.

        The header starts at ``first_row_index``. Each pair is in the order of the two rows.
        """
        # A row of merged cells is sparse, so it may have been skipped as a title.
        start = (
            first_row_index - 1 if first_row_index and not self._options.header else first_row_index
        )
        header_rows = [
            self.cell_texts[row_index].tolist()
            for row_index in range(start, self.data_start_row)
            if self.cell_types[row_index, 1:].any()
        ]
        field_row_index = find_field_header_row([texts[1:] for texts in header_rows])
        if len(header_rows) < 2 or field_row_index is None:
            return None
        upper_names, lower_names = header_rows[max(0, field_row_index - 1) :][:2]
        # A merged cell has its text in its first column only.
        upper_names = list(
            accumulate(upper_names, lambda previous_name, name: name or previous_name)
        )
        distinct_field_count = len(set(header_rows[field_row_index][1:]) - {""})
        has_repeated_fields = distinct_field_count < get_present_mask(self.column_types[1:]).sum()
        has_ticker_label = {upper_names[0].lower(), lower_names[0].lower()} & {"ticker", "symbols"}
        if has_repeated_fields or has_ticker_label:
            return list(zip(upper_names, lower_names, strict=True))
        return None
