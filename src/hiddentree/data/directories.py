"""Sources for a directory: a partitioned Parquet table, or one price file per ticker."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.finance.date_join import join_on_dates
from hiddentree.data.finance.prices import (
    TickerHint,
    is_single_security,
    parse_ticker_from_file_name,
)
from hiddentree.data.formats import arrow
from hiddentree.data.formats.registry import TRANSACTION_LOG_FORMATS
from hiddentree.data.formats.sources import (
    PARQUET_SUFFIXES,
    TABLE_FILE_SUFFIXES,
    FileSource,
    InputSource,
    is_table_file_name,
)
from hiddentree.data.formats.transposed import TransposedSource
from hiddentree.data.time_index.dates import find_date_columns
from hiddentree.data.variables import VariableReader
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.option_types import to_unique_strings
from hiddentree.options import ReadOptions
from hiddentree.progress import track_progress

_HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


class PartitionedParquetSource(FileSource):
    """One table that is split over the Parquet files ``paths`` in ``directory``.

    The files must have the same columns. A subdirectory named ``key=value`` adds a column, as in
    Hive partitioning.
    """

    def __init__(self, directory: Path, paths: list[Path], options: ReadOptions) -> None:
        super().__init__(directory, options)
        self._paths = paths

    def iter_frames_and_notes(self) -> Iterator[pd.DataFrame | Note]:
        row_number = 1
        column_names = None
        for path in self._paths:
            partition_values = _parse_partition_values(path.parent.relative_to(self.path))
            with arrow.open_parquet(path) as file:
                self.index_names = arrow.get_pandas_index_names(file.schema_arrow)
                for frame in arrow.iter_parquet_frames(file, row_number):
                    row_number += len(frame)
                    frame = frame.assign(**partition_values)
                    if column_names is None:
                        column_names = frame.columns
                    if set(frame.columns) != set(column_names):
                        raise InputError(
                            f"the columns of {path.name} differ from those of "
                            f"{self._paths[0].name}",
                            ErrorCode.INVALID_DATA,
                        )
                    yield frame if frame.columns.equals(column_names) else frame[column_names]
        yield Note(f"Concatenated {len(self._paths):,} Parquet files.", NoteCode.INPUT_READ)


def _parse_partition_values(relative_directory: Path) -> dict[str, str]:
    """Return the keys and values of the ``key=value`` components of ``relative_directory``.

    Both are URL-decoded, and Hive's null value becomes the empty string.
    """
    components = (part.partition("=") for part in relative_directory.parts)
    return {
        unquote(key): unquote(value).replace(_HIVE_NULL_VALUE, "")
        for key, equals_sign, value in components
        if equals_sign
    }


class TickerDirectorySource(InputSource):
    """The closing prices in the files of ``directory``, one column per file, joined on date."""

    def __init__(self, directory: Path, options: ReadOptions) -> None:
        super().__init__()
        self._directory = directory
        self._options = options
        self.consumed_names = to_unique_strings(options.time_column)

    def iter_frames_and_notes(self) -> Iterator[pd.DataFrame | Note]:
        paths, notes = self._find_ticker_files()
        requested_tickers = to_unique_strings(self._options.columns)
        if requested_tickers and set(requested_tickers) <= set(paths):
            paths = {ticker: paths[ticker] for ticker in requested_tickers}
        price_frames = []
        for ticker, path in track_progress(paths.items(), "Reading files"):
            closes, file_notes = self._read_close_prices(ticker, path)
            price_frames.append(closes)
            notes += file_notes
        self.table, join_notes = join_on_dates(price_frames)
        return chain(notes, join_notes, super().iter_frames_and_notes())

    def _find_ticker_files(self) -> tuple[dict[str, Path], list[Note]]:
        """Return the path of each ticker's file, and notes on the files that are skipped.

        Raise if the directory has no table file, or has two for one ticker.
        """
        notes = []
        paths: dict[str, Path] = {}
        for path in sorted(self._directory.iterdir()):
            if _has_table_name_and_suffix(path):
                ticker = parse_ticker_from_file_name(path.name)
                if ticker in paths:
                    raise InputError(
                        f"{paths[ticker]} and {path} are for the same ticker. Keep one of them",
                        ErrorCode.INVALID_DATA,
                    )
                paths[ticker] = path
            elif not path.name.startswith((".", "~")):
                text = f"Skipped {path.name}, which is not a table."
                notes.append(Note(text, NoteCode.INPUT_DROPPED))
        if not paths:
            raise InputError(
                f"the directory {self._directory} contains no CSV, Excel or Parquet file",
                ErrorCode.UNREADABLE_FILE,
            )
        return paths, notes

    def _read_close_prices(self, ticker: str, path: Path) -> tuple[pd.DataFrame, list[Note]]:
        """Return the closes in ``path``, as a column ``ticker`` indexed by date, and notes.

        Rows with no close are dropped. Raise unless the file has dates and exactly one column of
        prices.
        """
        options = replace(self._options, columns=(), exclude_columns=())
        source = FileSource(path, options, TickerHint(ticker, is_single_security=True))
        reader = VariableReader(source, options, "time")
        frame = reader.read_frame().dropna(axis=1, how="all")
        if frame.shape[1] != 1 or not reader.has_dates:
            raise InputError(
                f"{path}: each file in a directory needs dates and one column of prices, such as "
                f"'Close', but this one has {format_names(frame.columns)}. Move it out of the "
                "directory",
                ErrorCode.INVALID_DATA,
            )
        return reader.time_index.apply_index(frame).dropna(), reader.notes


def open_source(
    data: Path | pd.DataFrame | pa.Table | np.ndarray, options: ReadOptions
) -> InputSource:
    """Return the source for ``data``: an in-memory table, or the path of a file or directory.

    The source is transposed if ``options.transpose`` is set.
    """
    if not isinstance(data, Path):
        source = InputSource(data)
    elif data.is_dir():
        source = _open_directory(data, options)
    else:
        ticker_hint = TickerHint(parse_ticker_from_file_name(data.name), is_single_security=False)
        source = FileSource(data, options, ticker_hint)
    return TransposedSource(source, options) if options.transpose else source


def _open_directory(directory: Path, options: ReadOptions) -> InputSource:
    """Return a source of the Parquet parts in ``directory``, or else of its files per ticker.

    The former requires that all tables are Parquet files, and that the first does not hold the
    prices of a single security. Raise if ``directory`` has a transaction log, as in Delta Lake.
    """
    for pattern, format_name in TRANSACTION_LOG_FORMATS.items():
        if any(directory.glob(pattern)):
            raise InputError(
                f"{directory} is a table in the {format_name} format, whose files also contain "
                "deleted rows. Read it with that format's library, and pass the DataFrame",
                ErrorCode.UNREADABLE_FILE,
            )
    parquet_paths = [
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in PARQUET_SUFFIXES
        and all(is_table_file_name(Path(part)) for part in path.relative_to(directory).parts)
    ]
    has_other_tables = any(
        path.is_file() and _has_table_name_and_suffix(path)
        for path in set(directory.iterdir()) - set(parquet_paths)
    )
    if parquet_paths and not has_other_tables:
        parquet_paths.sort(key=_get_path_sort_key)
        source = PartitionedParquetSource(directory, parquet_paths, options)
        with source.prefix_errors_with_path():
            first_frame = next(source.iter_frames(), pd.DataFrame())
        if not is_single_security(first_frame, find_date_columns(first_frame)):
            return source
    return TickerDirectorySource(directory, options)


def _has_table_name_and_suffix(path: Path) -> bool:
    """Return whether ``path`` has the name of a data file and the suffix of a supported format."""
    return is_table_file_name(path) and path.suffix.lower() in TABLE_FILE_SUFFIXES


def _get_path_sort_key(path: Path) -> list[str]:
    """Return a natural sort key for ``path``, so that part-2 precedes part-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
