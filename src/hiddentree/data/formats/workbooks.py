"""Conversion of the data sheet of an Excel or ODS workbook to CSV text."""

import csv
import datetime
import io
import re
import zipfile
from typing import IO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, require_choice
from hiddentree.options import ReadOptions

MAX_SHEET_CELL_COUNT = 50_000_000
# Empirical: a sheet with this proportion of all visible cells is read without asking the user.
_MIN_DATA_SHEET_PROPORTION = 0.8

_FORMULA_ELEMENT_REGEX = rb"<f[^>]*(?:/>|>[^<]*</f>)"
# A formula without a value. One whose value is the empty string has the type "str".
_UNEVALUATED_FORMULA_PATTERN = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*>' + _FORMULA_ELEMENT_REGEX + rb"(?:<v ?/>|<v></v>)?</c>"
)
_ZERO_RESULT_PATTERN = re.compile(rb'<c r="(\w+)"[^>]*>' + _FORMULA_ELEMENT_REGEX + rb"<v>0</v>")
_NONZERO_RESULT_PATTERN = re.compile(_FORMULA_ELEMENT_REGEX + rb"<v>(?!0<)")


def convert_sheet_to_csv(stream: IO[bytes], options: ReadOptions) -> tuple[io.StringIO, list[Note]]:
    """Return the data sheet of the workbook ``stream`` as CSV text, and notes.

    The reader of delimited text then infers the sheet's layout as it does that of a CSV file.
    """
    sheet, sheet_count = _load_data_sheet(stream, options.sheet)
    _raise_if_unevaluated_formulas(stream, sheet.name)
    notes = []
    if sheet_count > 1:
        text = f"Read the sheet {sheet.name!r}, one of {sheet_count}."
        notes.append(Note(text, NoteCode.INPUT_READ))

    def format_value(value: object) -> object:
        """Return a float or a duration, in seconds, as text, and any other ``value`` unchanged."""
        if isinstance(value, datetime.timedelta):
            value = value.total_seconds()
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
        return value

    csv_stream = io.StringIO(newline=None)
    leading_empty_row_count = sheet.start[0] if sheet.start else 0
    csv_stream.write("\n" * leading_empty_row_count)  # So that row numbers match the sheet's.
    writer = csv.writer(csv_stream, lineterminator="\n")
    writer.writerows(map(format_value, row) for row in sheet.to_python())
    csv_stream.seek(0)
    return csv_stream, notes


def _load_data_sheet(stream: IO[bytes], sheet_name: str | None) -> tuple[CalamineSheet, int]:
    """Return the workbook's data sheet, and its number of sheets.

    If ``sheet_name`` is None, that is the visible sheet with at least 80% of the visible cells.
    Raise if the workbook is unreadable, there is no such sheet, or it exceeds
    ``MAX_SHEET_CELL_COUNT`` cells.
    """
    try:
        workbook = CalamineWorkbook.from_filelike(stream)
        if sheet_name is None:
            names = [
                metadata.name
                for metadata in workbook.sheets_metadata
                if metadata.visible == SheetVisibleEnum.Visible
            ]
        else:
            require_choice("sheet", sheet_name, workbook.sheet_names)
            names = [sheet_name]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError(
            f"this is not a readable workbook ({error})", ErrorCode.UNREADABLE_FILE
        ) from None
    if not sheets:
        raise InputError(
            "all sheets are hidden. Set the option sheet to one of "
            f"{format_names(workbook.sheet_names)}",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    cell_counts = [sheet.height * sheet.width for sheet in sheets]
    max_cell_count = max(cell_counts)
    if max_cell_count < _MIN_DATA_SHEET_PROPORTION * sum(cell_counts):
        raise InputError(
            f"there are several sheets. Set the option sheet to one of {format_names(names)}",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    if max_cell_count > MAX_SHEET_CELL_COUNT:
        raise InputError(
            f"the sheet exceeds the limit of {MAX_SHEET_CELL_COUNT:,} cells",
            ErrorCode.LIMIT_EXCEEDED,
        )
    return sheets[cell_counts.index(max_cell_count)], len(workbook.sheet_names)


def _raise_if_unevaluated_formulas(stream: IO[bytes], sheet_name: str) -> None:
    """Raise if the sheet ``sheet_name`` of an .xlsx file has a formula without a saved value.

    Libraries that write .xlsx do not evaluate formulas, and such a cell would be read as empty.
    """
    if not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet_xml = _read_sheet_xml(archive, workbook, sheet_name)
    match = _UNEVALUATED_FORMULA_PATTERN.search(sheet_xml)
    # XlsxWriter stores 0 for every formula, and requests a calculation when the file is opened.
    is_uncalculated = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    if is_uncalculated and not match and not _NONZERO_RESULT_PATTERN.search(sheet_xml):
        match = _ZERO_RESULT_PATTERN.search(sheet_xml)
    if match:
        raise InputError(
            f"cell {match[1].decode()} contains a formula with no saved value. Open the workbook "
            "in a spreadsheet program and save it, so that its formulas are calculated",
            ErrorCode.INVALID_DATA,
        )


def _read_sheet_xml(
    archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str
) -> bytes:
    """Return the XML of the sheet ``sheet_name``, which ``workbook`` locates in ``archive``."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(
        element for element in workbook.iterfind(".//{*}sheet") if element.get("name") == sheet_name
    )
    relationship_id = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
    target = next(
        element.attrib["Target"]
        for element in relationships
        if element.get("Id") == relationship_id
    )
    return archive.read(target[1:] if target[0] == "/" else f"xl/{target}")
