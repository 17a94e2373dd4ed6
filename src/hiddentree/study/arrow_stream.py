"""One Arrow IPC stream from tables whose column types may widen from one table to the next."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from hiddentree.atomic_files import write_atomically

_IPC_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4")


def write_stream(path: Path, tables: Iterable[pa.Table]) -> None:
    """Write ``tables`` to ``path`` as one Arrow stream with a common schema.

    If a later table needs a wider column type, the earlier rows are rewritten with that type.
    """
    remaining_tables = iter(tables)
    first_table = next(remaining_tables, pa.table({}))
    schema = first_table.schema
    pending_tables = chain([first_table], remaining_tables)
    with write_atomically(path) as temporary_path:
        while True:
            wider_table = _write_until_schema_widens(temporary_path, schema, pending_tables)
            if wider_table is None:
                break
            schema = _widen_schema(schema, wider_table.schema)
            written_tables = (
                pa.Table.from_batches([batch]) for batch in read_stream(temporary_path)
            )
            pending_tables = chain(written_tables, [wider_table], remaining_tables)


def _write_until_schema_widens(
    path: Path, schema: pa.Schema, tables: Iterable[pa.Table]
) -> pa.Table | None:
    """Overwrite ``path`` with ``tables``, stopping before the first that needs a wider ``schema``.

    Return that table, or None if all were written.
    """
    with (
        write_atomically(path) as temporary_path,
        pa.ipc.new_stream(temporary_path, schema, options=_IPC_WRITE_OPTIONS) as stream,
    ):
        for table in tables:
            if table.schema != schema and _widen_schema(schema, table.schema) != schema:
                return table
            stream.write(table if table.schema == schema else table.cast(schema, safe=False))
    return None


def read_stream(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield the record batches of the stream in ``path``, reading one at a time."""
    with pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file)


def _widen_schema(schema: pa.Schema, other_schema: pa.Schema) -> pa.Schema:
    """Return ``schema`` with column types that can also hold the values of ``other_schema``."""
    fields = map(_widen_field, schema, other_schema, strict=True)
    return pa.schema(fields, schema.metadata)


def _widen_field(field: pa.Field, other_field: pa.Field) -> pa.Field:
    """Return ``field`` with a type that can also hold the values of ``other_field``.

    Numbers follow NumPy's promotion rules, because Arrow's do not promote booleans.
    """
    column_types = field.type, other_field.type
    if not any(map(pa.types.is_dictionary, column_types)):
        dtype = np.result_type(*(column_type.to_pandas_dtype() for column_type in column_types))
        return field.with_type(pa.from_numpy_dtype(dtype))
    schemas = [pa.schema([field]), pa.schema([other_field])]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0)
