"""Inference of the separator of delimited text, and splitting into records and fields."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from hiddentree.data.formats.cell_grid import TextRow, find_modal_row_length

# In order of preference. The comma is last, since it is also a decimal mark.
_CANDIDATE_SEPARATORS = "\t;|,"
# Empirical. Spaces also occur inside values, so nearly all lines must have equally many.
_MIN_SPACE_SEPARATED_PROPORTION = 0.9
_SEPARATOR_DECLARATION_PATTERN = re.compile(r"sep=([^\"\n])\n")  # Excel's convention.


def infer_separator(lines: list[str]) -> str:
    """Return the separator that splits the most ``lines`` into the same number of fields.

    A first line such as ``sep=;`` overrides the inference, and is blanked in ``lines``. The result
    is a comma if no separator splits the lines.
    """
    if lines and (declaration := _SEPARATOR_DECLARATION_PATTERN.fullmatch(lines[0])):
        lines[0] = "\n"
        return declaration[1]
    row_counts = {
        separator: _count_consistent_rows(lines, separator) for separator in _CANDIDATE_SEPARATORS
    }
    if any(row_counts.values()):
        return max(row_counts, key=row_counts.__getitem__)
    if _count_consistent_rows(lines, " ") > _MIN_SPACE_SEPARATED_PROPORTION * len(lines):
        return " "
    return ","


def _count_consistent_rows(lines: list[str], separator: str) -> int:
    """Return the number of rows with the modal field count, or 0 if that count is below 2."""
    if not any(separator in line for line in lines):
        return 0
    try:
        field_count, row_count = find_modal_row_length(list(split_fields(lines, separator)))
    except csv.Error:
        return 0
    return row_count if field_count > 1 else 0


def split_fields(lines: Iterable[str], separator: str) -> Iterator[TextRow]:
    """Yield the fields of each record in ``lines``, without the spaces after a ``separator``."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_records(text: str, separator: str) -> list[str]:
    """Split ``text`` into records. A record with a quoted field may span several lines."""
    lines = text.removesuffix("\n").split("\n")
    if '"' not in text:
        return lines
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    boundaries = [0, *(reader.line_num for _ in reader)]
    return ["\n".join(lines[start:stop]) for start, stop in pairwise(boundaries)]
