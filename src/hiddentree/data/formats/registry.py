"""The signatures of the file formats that libraries read, and of those that are unsupported."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Mapping
from compression import zstd
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyarrow.json as arrow_json

from hiddentree.data.arrays import to_in_memory_table
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions
lazy from hiddentree.data.formats.labelled import read_labeled_file

SIGNATURE_LENGTH = 4096
_OPTIONAL_BOM_REGEX = rb"(?:\xef\xbb\xbf)?\s*"
_JSON_LINES_REGEX = _OPTIONAL_BOM_REGEX + rb'\{ *"[^"\n]*" *: *[^\s\[{]'

type TableWithNotes = tuple[pa.Table | pd.DataFrame | np.ndarray, list[Note]]
type FormatReader = Callable[[IO[bytes], ReadOptions], TableWithNotes]


def _read_statistical_package_file(
    package: str, stream: IO[bytes], options: ReadOptions
) -> TableWithNotes:
    """Read ``stream``, a file of the statistical ``package``, importing pyreadstat only now."""
    return read_labeled_file(stream, package, options)


def _read_npy(stream: IO[bytes], _options: ReadOptions) -> TableWithNotes:
    """Return the table in the ``.npy`` file ``stream``, and no notes.

    Raise if it is unreadable, holds pickled objects, or is not two-dimensional.
    """
    try:
        array = np.load(stream, allow_pickle=False)
    except ValueError as error:
        raise InputError(
            f"this is not a readable .npy file of numbers or text ({error})",
            ErrorCode.UNREADABLE_FILE,
        ) from None
    if array.ndim == 3:
        raise InputError(
            "the array has 3 axes. Pass trials to learn_directed as numpy.load(path)",
            ErrorCode.INVALID_DATA,
        )
    return to_in_memory_table(array), []


# The keys of the next three mappings are regular expressions for the first bytes of a file.
DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
FORMAT_READERS: dict[bytes, FormatReader] = {
    rb"ARROW1": lambda stream, _: (pa.ipc.open_file(stream).read_all(), []),
    rb"\xff{4}..\0\0": lambda stream, _: (pa.ipc.open_stream(stream).read_all(), []),
    _JSON_LINES_REGEX: lambda stream, _: (arrow_json.read_json(stream), []),
    rb"\x93NUMPY": _read_npy,
    rb"<stata_dta>|.[\x01\x02]\x01": partial(_read_statistical_package_file, "Stata"),
    rb"\$FL[23]": partial(_read_statistical_package_file, "SPSS"),
    rb"HEADER RECORD\*{7}LIB": partial(_read_statistical_package_file, "SAS transport"),
    rb"\0{12}\xc2\xea\x81\x60": partial(_read_statistical_package_file, "SAS"),
}
UNSUPPORTED_FORMATS = {
    rb"[XAB]\n(?:\0\0\0[\x02\x03]|[23]\n\d{6}\n|[\x02\x03]\0\0\0)": "R's RDS",
    rb"RD[XAB][23]\n": "R's RData",
    rb"(?i)(?:\s*%[^\n]*\n)*\s*@relation\s": "ARFF",
    rb"MATLAB \d\.\d MAT-file": "MATLAB",
    rb"\x89HDF\r\n": "HDF5 or NetCDF-4",
    rb"CDF[\x01\x02\x05]": "NetCDF",
    rb"SQLite format 3\0": "SQLite",
    rb".{8}DUCK[\0-\x08@-D]\0": "DuckDB",
    rb"\0\x01\0\0Standard (?:Jet|ACE) DB": "Access",
    rb"\x80[\x02-\x05]": "Python's pickle",
    rb"ORC[\0-\x08\x0a-\x1f][^\n]*\0": "ORC",
    rb"Obj\x01": "Avro",
    rb"FEA1\0": "Feather version 1",
    rb"%%MatrixMarket": "Matrix Market",
    rb".{40}ASCII SPSS PORT FILE": "SPSS portable",
    rb"%PDF-": "PDF",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb"\x04\x22\x4d\x18": "LZ4",
    rb".{257}ustar[\0 ]": "tar",
    _OPTIONAL_BOM_REGEX + rb'(?:\[\s*(?:\{|\[\s*[-\d"])|\{\s*"|\{\s*\n)': "JSON (not JSON Lines)",
    rb"(?i)" + _OPTIONAL_BOM_REGEX + rb"<(?:!doctype html|html|table)[\s>]": "HTML",
    _OPTIONAL_BOM_REGEX + rb"<\?xml": "XML",
}
# Directories in which a transaction log says which of the Parquet files belong to the table.
TRANSACTION_LOG_FORMATS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}


def match_signature[Value](
    values_by_pattern: Mapping[bytes, Value], signature: bytes
) -> Value | None:
    """Return the value of the first pattern that matches ``signature``, or None.

    ``signature`` is the start of a file.
    """
    for pattern, value in values_by_pattern.items():
        if re.match(pattern, signature, re.DOTALL):
            return value
    return None
