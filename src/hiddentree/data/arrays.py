"""Conversion of in-memory data, and the fast path for tables that are already numeric.

Schema inference on a small numeric table would take longer than its fit.
"""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from hiddentree.data.chunks import MAX_COLUMN_COUNT, Chunk, is_numeric_dtype
from hiddentree.data.inference.column_names import TRIAL_COLUMN, has_row_key_name
from hiddentree.data.inference.orientation import (
    SYMMETRY_RELATIVE_TOLERANCE,
    has_row_specific_scales,
)
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError, require_count
from hiddentree.graph import FloatArray, NumericArray

# The fast path inspects at least this many evenly spaced rows. A column of independent continuous
# values is monotonic in them with probability 2 / 32!.
_MIN_SCREENED_ROW_COUNT = 32
_MIN_FAST_PATH_ROW_COUNT = 2 * _MIN_SCREENED_ROW_COUNT
_MAX_DENSE_VALUE_COUNT = 2_000_000_000  # 16 GB as float64.
# An integer index that starts higher may encode dates, such as 20240131 or a Unix time.
_MAX_FIRST_ROW_NUMBER = 100_000
_MAX_BINARY_CODE_MAGNITUDE = 2  # Covers the codings 0/1, -1/1 and 1/2.

type InMemoryData = pd.DataFrame | pa.Table | NumericArray


class NumericChunkReader:
    """A `hiddentree.data.validation.ChunkReader` of a table that needs no schema inference.

    ``chunk`` holds the whole table, whose columns are all numeric variables. ``has_time_index``
    says whether its rows are indexed by ascending dates.
    """

    def __init__(self, chunk: Chunk, has_time_index: bool) -> None:
        self._chunk = chunk
        self.has_time_index = has_time_index
        self.notes: list[Note] = []

    def __iter__(self) -> Iterator[Chunk]:
        yield self._chunk

    def revise_schema(self) -> bool:
        """Return False, since no schema was inferred."""
        return False

    def skip_row(self, row_label: Hashable) -> None:
        """Drop the last nonempty row, whose label is ``row_label``, and the empty rows after it."""
        last_index = np.flatnonzero(~self._chunk.get_empty_row_mask())[-1]
        self._chunk = self._chunk.select_rows(slice(last_index))


def densify_sparse_matrix(data: Any) -> Any:
    """Return ``data`` as a dense array if it is a SciPy sparse matrix, and otherwise unchanged.

    Raise if the matrix has more than ``_MAX_DENSE_VALUE_COUNT`` entries, zeros included.
    """
    if not hasattr(data, "toarray"):
        return data
    require_count(
        "the number of values in a sparse matrix", math.prod(data.shape), 0, _MAX_DENSE_VALUE_COUNT
    )
    return data.toarray()


def to_in_memory_table(data: Any) -> InMemoryData:
    """Convert ``data`` to a pandas DataFrame, an Arrow table or a numeric 2-D array.

    Masked entries become NaN. Raise if ``data`` is ragged or is not two-dimensional.
    """
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return data
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return pa.table(data)
    data = densify_sparse_matrix(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("the rows of the data differ in length", ErrorCode.INVALID_DATA) from None
    is_structured = bool(array.dtype.names)
    if array.ndim != (1 if is_structured else 2):
        raise InputError(
            "data must be a path, a pandas, polars or Arrow table, or a 2-D array with one row "
            f"per sample, got {type(data).__name__} of shape {array.shape}",
            ErrorCode.INVALID_DATA,
        )
    if is_numeric_dtype(array.dtype):
        return array
    return pd.DataFrame(data if isinstance(data, list) else array)


def create_fast_path_reader(table: Any) -> NumericChunkReader | None:
    """Return a reader that skips schema inference, or None if ``table`` may require it.

    The table must be an array or a DataFrame of numeric dtypes, with at least
    ``_MIN_FAST_PATH_ROW_COUNT`` rows. Its names and a sample of its rows must rule out time
    columns, identifiers, and a layout that `hiddentree.data.table_shapes` might reject. Raise if an
    array or a DataFrame has more than ``MAX_COLUMN_COUNT`` columns.
    """
    is_array = isinstance(table, np.ndarray)
    if not (is_array or hasattr(table, "iloc")):
        return None
    row_count, column_count = table.shape
    require_count("the number of columns", column_count, 0, MAX_COLUMN_COUNT)
    if row_count < _MIN_FAST_PATH_ROW_COUNT or not column_count:
        return None
    if is_array:
        values = table
        names: list[Hashable] = list(range(column_count))
        has_dates = False
    else:
        index = table.index
        dtypes = set(table.dtypes.to_numpy())
        has_dates = index.dtype.kind == "M" and index.is_monotonic_increasing and index.is_unique
        has_row_numbers = (
            index.dtype.kind in "iu" and index.name is None and index[0] <= _MAX_FIRST_ROW_NUMBER
        )
        if not all(map(is_numeric_dtype, dtypes)) or not (has_dates or has_row_numbers):
            return None
        values = table.to_numpy() if len(dtypes) == 1 else table.reset_index(drop=True)
        names = Chunk.from_frame(table).column_names
        if table.columns.nlevels > 1 or len(set(names)) < len(names):
            return None
    if row_count <= column_count and _may_have_other_layout(values):
        return None
    chunk = Chunk(values, names)
    sampled_rows = chunk.to_float_array(slice(None, None, row_count // _MIN_SCREENED_ROW_COUNT))
    if _is_binary_coded(sampled_rows):  # A binary column is no identifier, but may number trials.
        has_text_names = not is_array and table.columns.dtype.kind not in "iu"
        if has_text_names and TRIAL_COLUMN in map(str.lower, map(str, names)):
            return None
    elif (not is_array and has_row_key_name(names)) or _has_monotonic_column(sampled_rows):
        return None
    return NumericChunkReader(chunk, has_dates)


def _may_have_other_layout(values: pd.DataFrame | NumericArray) -> bool:
    """Return whether ``values`` may be a symmetric matrix, or transposed. A DataFrame may be."""
    if not isinstance(values, np.ndarray):
        return True
    may_be_symmetric = len(values) == values.shape[1] and np.allclose(
        values[0], values[:, 0], rtol=SYMMETRY_RELATIVE_TOLERANCE
    )
    return may_be_symmetric or has_row_specific_scales(values)


def _is_binary_coded(values: FloatArray) -> bool:
    """Return whether ``values`` has at most two distinct values, both between -2 and 2."""
    minimum, maximum = values.min().item(), values.max().item()
    if not -_MAX_BINARY_CODE_MAGNITUDE <= minimum <= maximum <= _MAX_BINARY_CODE_MAGNITUDE:
        return False
    return bool(((values == minimum) | (values == maximum)).all())


def _has_monotonic_column(values: FloatArray) -> bool:
    """Return whether a column of ``values`` is strictly monotonic, ignoring NaN differences."""
    with np.errstate(invalid="ignore"):
        differences = np.diff(values, axis=0)
    is_monotonic = ~(differences <= 0).any(axis=0) | ~(differences >= 0).any(axis=0)
    return bool((is_monotonic & np.isfinite(differences).any(axis=0)).any())
