"""A dataset's table: opened from the user's file, or from the workflow's cached copy."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from hiddentree.atomic_files import write_text
from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable, PreprocessingRecord
from hiddentree.data.table import open_table
from hiddentree.data.validation import ChunkConsumer
from hiddentree.diagnostics import Note, NoteCode
from hiddentree.options import FitOptions, ReadOptions, TransformOptions
from hiddentree.study.arrow_stream import read_stream, write_stream

_FIELD_BY_ATTRIBUTE = {"cluster_codes": "__cluster_code__", "period_codes": "__period_code__"}


def open_dataset(path: str | Path, settings: Mapping[str, Any]) -> PreprocessedTable:
    """Open the table at ``path`` with the read and transform options in ``settings``."""
    return PreprocessedTable(
        open_table(path, **ReadOptions.select_settings(settings)),
        TransformOptions.from_mixed_settings(settings),
    )


def write_cached_table(
    table: PreprocessedTable, settings: Mapping[str, Any], rows_path: Path, record_path: Path
) -> None:
    """Cache the preprocessed rows of ``table`` in ``rows_path``, as an Arrow stream.

    The rows are read and validated as the fit options in ``settings`` require. The reader's notes
    and the preprocessing record are written to ``record_path``, as JSON.
    """
    is_directed = settings["directed"]

    def write_chunks(chunks: Iterable[Chunk]) -> None:
        """Write ``chunks`` to ``rows_path``, with their index if the fit is directed."""
        write_stream(rows_path, (_convert_chunk_to_arrow(chunk, is_directed) for chunk in chunks))

    if is_directed:
        frame = table.read_events() if "bin" in settings else table.read_time_series()
        write_chunks([Chunk.from_frame(frame)])
    else:
        table.stream_samples(write_chunks, FitOptions.from_mixed_settings(settings))
    record = {
        "notes": [str(note) for note in table.notes],
        "note_codes": [note.code for note in table.notes],
        "in_time": table.is_time_ordered,
        "done": table.preprocessing.to_saved(),
    }
    write_text(record_path, json.dumps(record))


def _convert_chunk_to_arrow(chunk: Chunk, preserve_index: bool) -> pa.Table:
    """Return the rows of ``chunk``, followed by a column for any of `_FIELD_BY_ATTRIBUTE`."""
    table = pa.Table.from_pandas(chunk.to_frame(), preserve_index=preserve_index)
    for attribute, field in _FIELD_BY_ATTRIBUTE.items():
        if (codes := getattr(chunk, attribute)) is not None:
            table = table.append_column(field, pa.array(codes))
    return table


def _convert_arrow_to_chunk(batch: pa.RecordBatch, excluded_names: Sequence[str]) -> Chunk:
    """Return the chunk that was converted to ``batch``, without the columns ``excluded_names``."""
    fields = [field for field in _FIELD_BY_ATTRIBUTE.values() if field in batch.schema.names]
    dropped_names = [*fields, *excluded_names]
    variables = batch.drop_columns(dropped_names) if dropped_names else batch
    chunk = Chunk.from_frame(variables.to_pandas())
    for attribute, field in _FIELD_BY_ATTRIBUTE.items():
        if field in fields:
            setattr(chunk, attribute, batch[field].to_numpy())
    return chunk


class InMemoryTable(PreprocessedTable):
    """A table backed by ``chunk``, whose rows are already time-ordered, valid and transformed.

    ``stream_samples`` therefore ignores ``fit_options``, and repeats no validation.
    """

    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self.notes = []
        self.is_time_ordered = True
        self.preprocessing = PreprocessingRecord()

    def __iter__(self) -> Iterator[Chunk]:
        yield self._chunk

    def stream_samples[Outcome](
        self, consume: ChunkConsumer[Outcome], fit_options: FitOptions
    ) -> Outcome:
        return consume(self)

    def read_time_series(self) -> pd.DataFrame:
        frame = next(iter(self)).to_frame()
        self.process_labels = list(map(str, frame))
        return frame

    read_events = read_time_series


class CachedTable(InMemoryTable):
    """The table that `write_cached_table` wrote to ``rows_path`` and ``record_path``.

    The columns ``excluded_names`` are omitted.
    """

    def __init__(
        self, rows_path: Path, record_path: Path, excluded_names: Sequence[str] = ()
    ) -> None:
        record = json.loads(record_path.read_bytes())
        self._rows_path = rows_path
        self._excluded_names = excluded_names
        self.notes = [
            Note(text, NoteCode(code))
            for text, code in zip(record["notes"], record["note_codes"], strict=True)
        ]
        self.is_time_ordered = record["in_time"]
        self.preprocessing = PreprocessingRecord.from_saved(record["done"])

    def __iter__(self) -> Iterator[Chunk]:
        for batch in read_stream(self._rows_path):
            yield _convert_arrow_to_chunk(batch, self._excluded_names)
