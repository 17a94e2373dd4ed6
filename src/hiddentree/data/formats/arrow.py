"""Conversion of Arrow tables and Parquet files to DataFrames with narrow types."""

import io
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as pq

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names

CHUNK_VALUE_COUNT = 12_500_000
# A chunk is downcast batch by batch, so that little of it is ever held in 64-bit types.
BATCHES_PER_CHUNK = 4
_MIN_BATCH_ROW_COUNT = 2000
_WIDE_FILE_COLUMN_COUNT = 2000
_MAX_ROW_GROUP_VALUE_COUNT = 200_000_000  # For a row group to be read at once.
_PANDAS_STRING_DTYPES = dict.fromkeys([pa.string(), pa.large_string()], pd.StringDtype("pyarrow"))


def open_parquet(file: Path | IO[bytes]) -> pq.ParquetFile:
    """Open the Parquet ``file``, which is a path or a binary stream."""
    # Arrow reads a path without holding the GIL.
    source = file.name if isinstance(file, io.BufferedReader) else file
    return pq.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us")


def iter_parquet_frames(file: pq.ParquetFile, first_row_number: int) -> Iterator[pd.DataFrame]:
    """Yield ``file`` in chunks, whose rows are numbered from ``first_row_number``."""
    return convert_batches_to_frames(
        _iter_parquet_batches(file), file.schema_arrow.names, first_row_number
    )


def _iter_parquet_batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    """Yield the record batches of ``file``.

    A file of at least ``_WIDE_FILE_COLUMN_COUNT`` columns is read by whole row groups, unless one
    exceeds ``_MAX_ROW_GROUP_VALUE_COUNT`` values, since thousands of open column decoders take more
    memory than the values.
    """
    column_count = max(1, file.metadata.num_columns)
    group_indices = range(file.num_row_groups)
    if column_count >= _WIDE_FILE_COLUMN_COUNT and all(
        file.metadata.row_group(index).num_rows * column_count <= _MAX_ROW_GROUP_VALUE_COUNT
        for index in group_indices
    ):
        return (
            batch for index in group_indices for batch in file.read_row_group(index).to_batches()
        )
    # A batch takes 25 MB in either case.
    if _has_only_8_bit_types(file.schema_arrow):
        batch_value_count = 2 * CHUNK_VALUE_COUNT
    else:
        batch_value_count = CHUNK_VALUE_COUNT // BATCHES_PER_CHUNK
    return iter(file.iter_batches(max(_MIN_BATCH_ROW_COUNT, batch_value_count // column_count)))


def convert_batches_to_frames(
    batches: Iterable[pa.RecordBatch], column_names: list[str], first_row_number: int
) -> Iterator[pd.DataFrame]:
    """Yield ``batches`` as frames of ``column_names``, with rows from ``first_row_number``.

    Each frame joins up to ``BATCHES_PER_CHUNK`` nonempty batches, downcast by `_downcast_batch`.
    """
    tables = (_downcast_batch(batch) for batch in batches if len(batch))
    column_names = [name.strip() for name in column_names]
    row_number = first_row_number
    for first_table in tables:
        fills_chunk = (
            len(column_names) >= _WIDE_FILE_COLUMN_COUNT
            or 2 * len(first_table) * len(column_names) > CHUNK_VALUE_COUNT
        )
        chunk_tables = [first_table, *islice(tables, 0 if fills_chunk else BATCHES_PER_CHUNK - 1)]
        del first_table
        frame = pa.concat_tables(chunk_tables, promote_options="permissive").to_pandas(
            types_mapper=_PANDAS_STRING_DTYPES.get
        )
        chunk_tables.clear()  # Free them while the consumer holds the frame.
        frame.columns = column_names
        frame.index = pd.RangeIndex(row_number, row_number + len(frame))
        row_number += len(frame)
        yield frame
    pa.default_memory_pool().release_unused()


def prefetch_chunks(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield ``chunks``, decoding each in a thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = executor.submit(next, chunks, None)
            yield chunk


def get_pandas_index_names(schema: pa.Schema) -> list[Hashable]:
    """Return the names of the columns of ``schema`` that were a pandas index."""
    index_columns = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name.strip() for name in index_columns if isinstance(name, str)]


def _has_only_8_bit_types(schema: pa.Schema) -> bool:
    """Return whether every column of ``schema`` is boolean or an 8-bit integer."""
    return set(schema.types) <= {pa.int8(), pa.uint8(), pa.bool_()}


def _downcast_batch(batch: pa.RecordBatch) -> pa.Table:
    """Return ``batch`` as a table with narrow types and with its columns named by index.

    Booleans and small integers become int8, and decimals become floats. Raise for nested types.
    """
    if nested_names := [field.name for field in batch.schema if pa.types.is_nested(field.type)]:
        raise InputError(
            f"the values of {format_names(nested_names)} are lists or records, not scalars",
            ErrorCode.INVALID_DATA,
        )
    columns = batch.columns
    for index, column in enumerate(columns):
        if pa.types.is_dictionary(column.type):
            columns[index] = pa.DictionaryArray.from_arrays(
                column.indices.cast(pa.int32()),
                _cast_string_views(column.dictionary),
                ordered=column.type.ordered,
            )
        elif pa.types.is_decimal(column.type):
            # The direct cast is inexact, so that -99.99 would not match the option missing.
            columns[index] = column.cast(pa.string()).cast(pa.float64())
        elif column.type == pa.int8():
            continue
        elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            with suppress(pa.ArrowInvalid):
                columns[index] = column.cast(pa.int8())
        else:
            columns[index] = _cast_string_views(column)
    return pa.table(columns, names=[str(index) for index in range(len(columns))])


def _cast_string_views(column: pa.Array) -> pa.Array:
    """Return ``column`` with any string views cast to strings, which Arrow functions accept."""
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
