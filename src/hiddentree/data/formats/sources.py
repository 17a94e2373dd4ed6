"""Sources that yield a table, from a file or from memory, as DataFrames indexed by row number."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Hashable, Iterator
from compression.zstd import ZstdError
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.finance.prices import DEFAULT_TICKER_HINT, TickerHint
from hiddentree.data.formats import arrow, registry
from hiddentree.data.formats.delimited import DelimitedTextReader
from hiddentree.data.formats.text_encoding import open_text_stream
from hiddentree.data.inference.column_names import TICKER_COLUMN_NAMES, normalize_column_name
from hiddentree.data.inference.identifiers import is_trial_or_time_name
from hiddentree.data.time_index.dates import find_date_columns
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError, UnknownColumnError, format_names
from hiddentree.options import ReadOptions
lazy from hiddentree.data.formats.workbooks import convert_sheet_to_csv

PARQUET_SUFFIXES = {".parquet", ".pq"}
TABLE_FILE_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".jsonl", ".ndjson"),
    *(".gz", ".zip", ".zst"),
    *(".xlsx", ".xlsm", ".xls", ".ods"),
    *(".dta", ".sav", ".xpt", ".sas7bdat"),
    *(".feather", ".arrow", *PARQUET_SUFFIXES),
}
_PARQUET_SIGNATURE = b"PAR1"
_ZIP_SIGNATURE = b"PK\x03\x04"  # Also of .xlsx and .ods files.
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_DECIMAL_MARKS_BY_SEPARATOR = {",": ".", ";": ","}
_FILE_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    zipfile.BadZipFile,
    csv.Error,
    pa.ArrowException,
)


class InputSource:
    """A source of rows from an in-memory ``table``, numbered from 0; the base of all sources.

    Attributes
    ----------
    index_names
        The columns that were a pandas index. They may order the rows, but are not variables.
    text_columns
        The columns whose values must remain text, even if they resemble numbers.
    default_decimal_mark
        The conventional decimal mark of the table's format, if it has one.
    ticker_hint
        The name for the prices, should the table contain a single security.
    row_labels
        A DataFrame's index, if it has one level and did not become a column.
    label_levels
        The levels of a DataFrame's index that did not become columns, but may identify clusters.
    time_column_names
        The index levels that become columns, whatever their values.
    keeps_index
        Whether a DataFrame is yielded with its own index instead of row numbers.
    consumed_names
        The columns named in the options that the source has already processed and removed.
    """

    default_decimal_mark: str | None = "."
    ticker_hint = DEFAULT_TICKER_HINT
    row_labels: pd.Index | None = None
    label_levels: pd.DataFrame | None = None
    time_column_names: Collection[str] = ()
    keeps_index = False
    consumed_names: Collection[str] = ()

    def __init__(self, table: pd.DataFrame | pa.Table | np.ndarray | None = None) -> None:
        self.table = table
        self.index_names: list[Hashable] = []
        self.text_columns: set[str] = set()

    def iter_frames(self) -> Iterator[pd.DataFrame]:
        """Yield the frames of `iter_frames_and_notes`, without the notes."""
        return (
            frame_or_note
            for frame_or_note in self.iter_frames_and_notes()
            if not isinstance(frame_or_note, Note)
        )

    def iter_frames_and_notes(self) -> Iterator[pd.DataFrame | Note]:
        """Yield the rows, in several frames if there are many, and each note as it arises."""
        if isinstance(self.table, pa.Table):
            return self._convert_arrow_table(self.table, first_row_number=0)
        return iter([self._move_index_to_columns(pd.DataFrame(self.table, copy=False))])

    @contextmanager
    def prefix_errors_with_path(self) -> Iterator[None]:
        """Do nothing. A subclass with a path prefixes it to the errors raised in the context."""
        yield

    def _convert_arrow_table(
        self, table: pa.Table, first_row_number: int
    ) -> Iterator[pd.DataFrame]:
        """Return an iterator over the chunks of ``table``, and set ``index_names`` from it."""
        self.index_names = arrow.get_pandas_index_names(table.schema)
        return arrow.convert_batches_to_frames(
            table.to_batches(), table.schema.names, first_row_number
        )

    def _move_index_to_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with row numbers, and its time, trial and ticker levels as columns.

        This sets ``index_names``, ``label_levels``, and ``row_labels`` if a one-level index is
        discarded. With ``keeps_index``, ``frame`` is returned unchanged.
        """
        row_numbers = pd.RangeIndex(len(frame))
        if self.keeps_index or (frame.index.name is None and frame.index.equals(row_numbers)):
            return frame
        index_frame = pd.DataFrame(index=frame.index).reset_index(
            names=[*range(1, frame.index.nlevels + 1)]
        )
        index_frame.columns = ["" if name is None else name for name in frame.index.names]
        date_indices = find_date_columns(index_frame)
        self.index_names = []
        table = frame.set_axis(row_numbers)
        label_levels = {}
        for index, name in reversed(list(enumerate(frame.index.names))):
            values = index_frame.iloc[:, index]
            if index in date_indices:
                _prepend_column(table, "Date" if name is None else name, values)
            elif name not in frame and self._is_row_key_name(name):
                _prepend_column(table, name, values)
                self.index_names.append(name)
            elif name is None and values.dtype.kind == "m" and "time" not in frame:
                _prepend_column(table, "time", values)
                self.index_names.append("time")
            elif name is not None or frame.index.nlevels > 1:
                label_levels[f"level_{index}" if name is None else name] = values
        self.label_levels = pd.DataFrame(label_levels) if label_levels else None
        if table.shape[1] == frame.shape[1] and frame.index.nlevels == 1:
            self.row_labels = frame.index
        return table

    def _is_row_key_name(self, name: Hashable) -> bool:
        """Return whether an index level called ``name`` is a time, a trial or a ticker."""
        return (
            is_trial_or_time_name(name)
            or normalize_column_name(name) in TICKER_COLUMN_NAMES
            or str(name) in self.time_column_names
        )


def _prepend_column(frame: pd.DataFrame, name: Hashable, values: pd.Series) -> None:
    """Insert ``values`` as the first column of ``frame``, converting durations to seconds."""
    level_count = frame.columns.nlevels
    key = (name, *[""] * (level_count - 1)) if level_count > 1 else name
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    frame.insert(0, key, values, allow_duplicates=True)


class FileSource(InputSource):
    """A file, whose format is detected from its content. Its rows are numbered from 1.

    With ``keeps_footer``, final rows that resemble totals or comments are read as data.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        ticker_hint: TickerHint = DEFAULT_TICKER_HINT,
        *,
        keeps_footer: bool = False,
    ) -> None:
        super().__init__()
        self.path = path
        self.options = options
        self.ticker_hint = ticker_hint
        self._keeps_footer = keeps_footer

    def iter_frames_and_notes(self) -> Iterator[pd.DataFrame | Note]:
        with ExitStack() as stack:
            yield from self._read_stream_by_signature(
                stack.enter_context(self.path.open("rb")), stack
            )

    @contextmanager
    def prefix_errors_with_path(self) -> Iterator[None]:
        try:
            yield
        except UnknownColumnError:
            raise
        except InputError as error:
            raise InputError(f"{self.path}: {error}", error.code) from None
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not {getattr(error, 'encoding', 'readable')} text throughout. "
                "Save it as CSV UTF-8, or set the option encoding",
                ErrorCode.AMBIGUOUS_TABLE,
            ) from None
        except _FILE_READ_ERRORS as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"{self.path} cannot be read: {reason}", ErrorCode.UNREADABLE_FILE
            ) from None

    def _read_stream_by_signature(
        self, stream: IO[bytes], stack: ExitStack
    ) -> Iterator[pd.DataFrame | Note]:
        """Read ``stream`` in the format that its first bytes identify, or else as delimited text.

        ``stack`` closes the streams that this opens. Raise if the format is recognized but
        unsupported.
        """
        signature = stream.read(registry.SIGNATURE_LENGTH)
        stream.seek(0)
        if decompress := registry.match_signature(registry.DECOMPRESSORS, signature):
            return self._read_stream_by_signature(stack.enter_context(decompress(stream)), stack)
        if signature.startswith(_ZIP_SIGNATURE) and (member := _open_zip_table(stream, stack)):
            return self._read_stream_by_signature(member, stack)
        if signature.startswith(_PARQUET_SIGNATURE):
            file = stack.enter_context(arrow.open_parquet(stream))
            self.index_names = arrow.get_pandas_index_names(file.schema_arrow)
            return arrow.prefetch_chunks(arrow.iter_parquet_frames(file, first_row_number=1))
        if signature.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
            csv_stream, notes = convert_sheet_to_csv(stream, self.options)
            return chain(notes, self._create_text_reader(csv_stream, separator=","))
        if read_format := registry.match_signature(registry.FORMAT_READERS, signature):
            table, notes = read_format(stream, self.options)
            if isinstance(table, pa.Table):
                return chain(notes, self._convert_arrow_table(table, first_row_number=1))
            frame = pd.DataFrame(table, copy=False).set_axis(pd.RangeIndex(1, len(table) + 1))
            return chain(notes, [frame])
        if format_name := registry.match_signature(registry.UNSUPPORTED_FORMATS, signature):
            raise InputError(
                f"the file's format is {format_name}, which hiddentree does not read. Save the "
                "table as CSV or Parquet, or pass it as a DataFrame",
                ErrorCode.UNREADABLE_FILE,
            )
        text_stream, notes = open_text_stream(stream, self.options.encoding)
        reader = self._create_text_reader(stack.enter_context(text_stream), separator=None)
        self.default_decimal_mark = _DECIMAL_MARKS_BY_SEPARATOR.get(reader.separator)
        return chain(notes, reader)

    def _create_text_reader(self, stream: IO[str], separator: str | None) -> DelimitedTextReader:
        """Return a reader of ``stream`` with this source's options."""
        return DelimitedTextReader(
            stream, self.options, self.text_columns, separator, keeps_footer=self._keeps_footer
        )


def read_text_rows(path: Path) -> list[list[str]]:
    """Return the rows of a file of names, such as an edge list, as text, the header included.

    No row is dropped as a footer, since a variable may be named ``total`` or ``count``.
    """
    source = FileSource(path, ReadOptions(header=0), keeps_footer=True)
    with source.prefix_errors_with_path():
        frames = [frame.astype(object).fillna("") for frame in source.iter_frames()]
    return [[str(value) for value in row] for frame in frames for row in frame.to_numpy()]


def decode_bytes(frame: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    """Return ``frame`` with its bytes decoded as ``encoding``, which defaults to UTF-8.

    Raise `InputError` if they are not valid in that encoding.
    """

    def decode_value(value: object) -> object:
        return value.decode(encoding or "utf-8") if isinstance(value, bytes) else value

    decoded_frame = frame.copy(deep=False)
    try:
        for index, dtype in enumerate(frame.dtypes.tolist()):
            if dtype.kind in "OS" and not isinstance(dtype, pd.StringDtype):
                column = frame.iloc[:, index]
                values = getattr(dtype, "categories", column)
                if pd.api.types.infer_dtype(values) in ("bytes", "mixed"):
                    decoded_frame.isetitem(index, column.map(decode_value, na_action="ignore"))
        if frame.columns.inferred_type == "bytes":
            decoded_frame.columns = frame.columns.map(decode_value)
    except UnicodeDecodeError as error:
        raise InputError(
            f"the table contains bytes that are not {error.encoding} text. Set the option encoding",
            ErrorCode.AMBIGUOUS_TABLE,
        ) from None
    return decoded_frame


def is_table_file_name(path: PurePath) -> bool:
    """Return whether ``path`` may be a table: not a hidden file, a README or a licence."""
    is_hidden = path.name.startswith((".", "_", "~$")) or "__MACOSX" in path.parts
    return not is_hidden and path.stem.lower() not in ("readme", "license", "licence")


def _open_zip_table(stream: IO[bytes], stack: ExitStack) -> IO[bytes] | None:
    """Open the only table in the zip archive ``stream``, or return None if it is a workbook.

    ``stack`` closes the archive and its member. Raise unless there is exactly one table, which can
    be opened without a password.
    """
    archive = stack.enter_context(zipfile.ZipFile(stream))
    member_names = [name for name in archive.namelist() if not name.endswith("/")]
    if {"[Content_Types].xml", "mimetype"} & set(member_names):
        stream.seek(0)
        return None
    candidate_names = [name for name in member_names if is_table_file_name(PurePosixPath(name))]
    table_names = [
        name
        for name in candidate_names
        if PurePosixPath(name).suffix.lower() in TABLE_FILE_SUFFIXES
    ] or candidate_names
    if len(table_names) != 1:
        raise InputError(
            f"the archive must contain one table, but has {format_names(member_names) or 'none'}. "
            "Extract it",
            ErrorCode.UNREADABLE_FILE,
        )
    try:
        return stack.enter_context(archive.open(table_names[0]))
    except (RuntimeError, NotImplementedError) as error:  # A password, or an unknown compression.
        raise InputError(f"{error}. Extract the archive", ErrorCode.UNREADABLE_FILE) from None
