"""A reader of Stata, SPSS and SAS files, with their value labels and declared missing values."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyreadstat

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions


class _DateEncoding(NamedTuple):
    """Dates stored as counts of ``units_per_count`` times the NumPy ``unit`` since ``origin``."""

    origin: str
    unit: str
    units_per_count: int = 1


_READERS_BY_PACKAGE: dict[str, Callable[..., Any]] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}
# The keys match the display formats of the dates that pyreadstat leaves as numbers.
_SPSS_AND_STATA_DATE_ENCODINGS = {
    r"(?:MOYR|QYR|WKYR|[AEJS]?DATE|YMDHMS)[\d.]*": _DateEncoding("1582-10-14", "s"),
    r"%-?t?d.*": _DateEncoding("1960-01-01", "D"),
    r"%-?t[cC].*": _DateEncoding("1960-01-01", "ms"),
    r"%-?tm.*": _DateEncoding("1960-01", "M"),
    r"%-?tq.*": _DateEncoding("1960-01", "M", 3),
    r"%-?th.*": _DateEncoding("1960-01", "M", 6),
    r"%-?ty.*": _DateEncoding("0000", "Y"),
}
_SAS_DATE_ENCODINGS = {
    r"(?:MONYY|YYMON|YY[QM]|MMYY|DDMMYY|MMDDYY)[A-Z]*[\d.]*": _DateEncoding("1960-01-01", "D"),
    r"(?:WEEKDAT[EX]|WORDDAT[EX]|JULIAN|YEAR|DATE)[\d.]*": _DateEncoding("1960-01-01", "D"),
}
_STATA_WEEKS_PER_YEAR = 52


def read_labeled_file(
    stream: IO[bytes], package: str, options: ReadOptions
) -> tuple[pd.DataFrame, list[Note]]:
    """Return the table in ``stream``, a file of the statistical ``package``, and notes.

    A column whose values all have distinct labels becomes a categorical of those labels. Declared
    missing values, and the labelled codes in ``options.missing``, become NaN. Raise if the file is
    unreadable.
    """
    read_file = _READERS_BY_PACKAGE[package]
    try:
        frame, metadata = read_file(
            stream, dates_as_pandas_datetime=True, encoding=options.encoding
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(
            f"this is not a readable {package} file ({error})", ErrorCode.UNREADABLE_FILE
        ) from None
    for name, display_format in metadata.original_variable_types.items():
        if metadata.readstat_variable_types[name] == "float" and frame[name].dtype.kind == "f":
            # pyreadstat widens single precision, in which -99.9 becomes -99.900002.
            frame[name] = frame[name].astype(np.float32)
        if display_format and frame[name].dtype.kind in "iuf":
            frame[name] = _convert_dates(frame[name], display_format, package)
    notes = []
    missing_tokens = {token.lower() for token in options.missing}
    for name, labels_by_code in metadata.variable_value_labels.items():
        missing_codes = _find_missing_codes(name, labels_by_code, missing_tokens)
        column = frame[name].mask(frame[name].isin(missing_codes))
        observed_codes = sorted(column.dropna().unique())
        labels = [labels_by_code.get(code) for code in observed_codes]
        if all(labels) and len(set(labels)) == len(labels):
            column = pd.Categorical(column, observed_codes).rename_categories(labels)
            notes.append(Note("Replaced codes by their value labels.", NoteCode.INPUT_READ))
        frame[name] = column
    return frame, notes


def _find_missing_codes(
    column_name: str, labels_by_code: Mapping[Hashable, str], missing_tokens: set[str]
) -> list[Hashable]:
    """Return the codes that ``missing_tokens`` names by label, by value or as ``column=value``."""
    missing_codes = []
    for code, label in labels_by_code.items():
        code_text = f"{code:.12g}" if isinstance(code, int | float) else code
        if missing_tokens & {label.lower(), code_text, f"{column_name}={code_text}".lower()}:
            missing_codes.append(code)
    return missing_codes


def _convert_dates(column: pd.Series, display_format: str, package: str) -> pd.Series | np.ndarray:
    """Return the dates that ``column`` encodes, or ``column`` if ``display_format`` is no date.

    ``package`` names the statistical package that wrote the file, which determines the epoch.
    """
    period_counts = np.floor(column.to_numpy(float))
    if re.fullmatch(r"%-?tw.*", display_format):
        years, weeks = np.divmod(period_counts, _STATA_WEEKS_PER_YEAR)
        dates = np.datetime64("1960") + years.astype("m8[Y]") + (7 * weeks).astype("m8[D]")
        return dates.astype("M8[us]")
    encodings = _SAS_DATE_ENCODINGS if package.startswith("SAS") else _SPSS_AND_STATA_DATE_ENCODINGS
    for pattern, encoding in encodings.items():
        if re.fullmatch(pattern, display_format):
            offsets = (encoding.units_per_count * period_counts).astype(f"m8[{encoding.unit}]")
            return (np.datetime64(encoding.origin) + offsets).astype("M8[us]")
    return column
