"""The entry point of the reader: a path, a DataFrame and an array all become a `Table`."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import pandas as pd

from hiddentree.data.arrays import create_fast_path_reader, to_in_memory_table
from hiddentree.data.chunks import Chunk
from hiddentree.data.validation import (
    EMPTY_ROWS_NOTE,
    ChunkConsumer,
    TableValidator,
    validate_chunk_values,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, TooFewColumnsError, format_names
from hiddentree.options import ReadOptions
from hiddentree.progress import report_progress
lazy from hiddentree.data.clusters.encoding import Panel
lazy from hiddentree.data.directories import open_source
lazy from hiddentree.data.fitted_columns import select_fitted_columns
lazy from hiddentree.data.inference.decoding import CategoriesByColumn
lazy from hiddentree.data.source_frames import RowOrderMode
lazy from hiddentree.data.time_index.timeline import format_timestamp, move_trial_index_to_columns
lazy from hiddentree.data.variables import VariableReader

_MAX_NOTE_COUNT = 40
_DEFAULT_READ_OPTIONS = ReadOptions()


def read_table(
    path: Any,
    *,
    columns: Iterable[Hashable] | None = None,
    exclude_columns: Iterable[Hashable] = (),
    cluster_column: Hashable = None,
    time_column: Hashable | Sequence[Hashable] | None = None,
    start: object = None,
    end: object = None,
    transpose: bool = False,
    missing: Iterable[object] = (),
    genuine: Iterable[object] = (),
    header: int | None = None,
    first_table: bool = False,
    dates: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Open a file, a directory or an in-memory table. Its rows are read when they are needed.

    Parameters
    ----------
    path : path-like, DataFrame, Arrow table, array_like of shape (rows, columns) or Table
        A file, a directory of Parquet parts or of one price file per ticker, a pandas, polars or
        Arrow table, or an array. A `Table` keeps its options, except for those given here.
    columns : iterable of hashable, optional
        The variables to keep, in this order. By default, all columns but dates and identifiers.
    exclude_columns : iterable of hashable, optional
        The columns to exclude.
    cluster_column : str or int, optional
        The column or index level of each row's subject, site, firm or trial. It is no variable, and
        a row with a missing value in it is a cluster of its own. By default, a fit takes a
        column whose name and values both mark it so, or that forms a key with the time. To
        prevent that, name the column in ``exclude_columns``, or in ``columns`` to keep it.
    time_column : hashable or sequence of hashable, optional
        The column that orders the rows, of any sortable type; or several, the coarsest first.
    start, end : str, date or float, optional
        The first date to read, and the date after the last, as ``"2015-01-31"``; numbers if
        ``time_column`` has numbers. New rows that a fitted model is given are not restricted.
    transpose : bool, default False
        Whether the variables are in rows, named by the row labels or the first column of text.
    missing : iterable of str or float, optional
        Additional codes for a missing value. ``"age=99"`` applies to the column ``age`` only.
    genuine : iterable of str or float, optional
        Values to read verbatim: a ``999`` or ``"NA"`` that is not a missing-value code, or an
        ``"a"`` that is a different category from ``"A"``.
    header : int, optional
        The number of the header row, counted from 1, or 0 if there is none. By default, inferred.
    first_table : bool, default False
        Whether to stop where a second table starts below the first.
    dates : {"day-first", "month-first", "year-first", "ignore"}, optional
        The order of a date's components; by default, inferred. ``"ignore"`` drops the dates and
        keeps the order of the rows.
    decimal : {".", ","}, optional
        The decimal mark. By default, inferred.
    sheet : str, optional
        The name of a workbook's sheet.
    encoding : str, optional
        The encoding of a text file that is neither Unicode nor Western European.

    Returns
    -------
    Table
        An object that every learning function accepts as data. Its method `Table.frame` returns
        the rows, and its attribute `Table.notes` then lists what was read, dropped and assumed.

    Raises
    ------
    InputError
        If an option is invalid or ``path`` does not exist. Reading the rows raises it too, if the
        table is damaged or ambiguous. Its code is ``"ambiguous_table"`` if one of these options
        resolves the error.

    Examples
    --------
    >>> table = read_table([[1, 5], [2, -99], [2, 7]], missing=[-99])
    >>> table.frame()[1].tolist()
    [5.0, nan, 7.0]
    """
    return open_table(
        path,
        columns=columns,
        exclude_columns=exclude_columns,
        cluster_column=cluster_column,
        time_column=time_column,
        start=start,
        end=end,
        transpose=transpose,
        missing=missing,
        genuine=genuine,
        header=header,
        first_table=first_table,
        dates=dates,
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
    )


@report_progress("Reading")
def open_table(data: Any, **read_options: Any) -> Table:
    """Open ``data`` as `read_table` does, and raise for an unknown key of ``read_options``."""
    defaults = vars(_DEFAULT_READ_OPTIONS)
    if all(name in defaults and value is defaults[name] for name, value in read_options.items()):
        options = _DEFAULT_READ_OPTIONS  # Validating the options would slow a small fit.
    else:
        options = ReadOptions.from_settings(read_options)
    if isinstance(data, Table):
        overrides = options.get_non_default_options()
        return Table(data.data, replace(data.options, **overrides)) if overrides else data
    if not isinstance(data, str | os.PathLike):
        return Table(to_in_memory_table(data), options)
    if not os.path.exists(data):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
        raise InputError(f"there is no file or directory {str(data)!r}", ErrorCode.UNREADABLE_FILE)
    return Table(Path(data), options)


class Table:
    """An opened table, which `read_table` returns. Each read starts from the input again.

    Its variables are numeric or categorical, with NaN for a missing value. `frame` and `notes` are
    the public interface; the other members are for the learning functions.

    Attributes
    ----------
    data : Path, DataFrame, Arrow table or ndarray
        The input.
    options : ReadOptions
        The options for reading it.
    has_time_index : bool
        Whether the latest read found a time for each row.
    requires_named_columns : bool
        Whether the columns that options such as ``time_column`` name must exist.
    panel : Panel or None
        The subjects that the latest read in time order found, if any.
    row_numbers : Index or None
        The number in the input of each row of the latest read in time order.
    """

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self.data = data
        self.options = options
        self.has_time_index = False
        self.requires_named_columns = True
        self.panel: Panel | None = None
        self.row_numbers: pd.Index | None = None
        self._notes: list[Note] = []

    @property
    def notes(self) -> list[str]:
        """The diagnostic notes of the latest read.

        Returns
        -------
        list of str
            One sentence for each distinct note, up to 40, and then a count of the rest. The list
            is empty until `frame` or a learning function has read the rows.
        """
        return list(map(str, self.note_records))

    @property
    def note_records(self) -> list[Note]:
        """The entries of `notes`, with their codes.

        Returns
        -------
        list of Note
            The text and the `hiddentree.diagnostics.NoteCode` of each note.
        """
        notes = list(dict.fromkeys(self._notes))
        if len(notes) <= _MAX_NOTE_COUNT:
            return notes
        text = f"There are {len(notes) - _MAX_NOTE_COUNT:,} more notes."
        return [*notes[:_MAX_NOTE_COUNT], Note(text, NoteCode.INPUT_READ)]

    def frame(self) -> pd.DataFrame:
        """Read the whole table into memory, and set `notes`.

        Returns
        -------
        DataFrame
            One numeric or categorical column for each variable, with NaN for a missing value.
            Identifiers are excluded, and so are the rows and columns with no values. Rows that
            have times are sorted, oldest first, and indexed by them; trials and their steps are
            the columns ``trial`` and ``step``. Otherwise a DataFrame keeps its row labels, a
            transposed table is indexed by its header, and a file's rows are numbered from 0. With
            ``cluster_column``, the rows are grouped by it, and it is the first level of the index.

        Raises
        ------
        InputError
            If the table is damaged or has no rows of data. If it is ambiguous, the message names
            the option of `read_table` that resolves it.
        """
        frame = self.read_time_ordered_rows(keep_row_labels=True, requires_order=False)
        is_observed = frame.notna().to_numpy()
        row_mask = is_observed.any(axis=1)
        column_mask = is_observed.any(axis=0)
        if not row_mask.any():
            location = f" in {self.data.name}" if self._is_path else ""
            raise InputError(f"there are no rows of data{location}", ErrorCode.INSUFFICIENT_DATA)
        if not row_mask.all():
            self._notes.append(EMPTY_ROWS_NOTE)
        if not column_mask.all():
            text = f"Left out {format_names(frame.columns[~column_mask])}, with no values."
            self._notes.append(Note(text, NoteCode.INPUT_DROPPED))
        frame = frame.iloc[row_mask, column_mask]
        if self._is_path:
            self._notes[0] = self._make_shape_note(frame.shape, frame.index)
            if missing_count := frame.size - int(is_observed.sum()):
                text = f"Missing values: {missing_count:,}."
                self._notes.insert(1, Note(text, NoteCode.MISSING_VALUES))
        if self._is_path and frame.index.names == [None] and not self.options.transpose:
            return frame.reset_index(drop=True)
        return move_trial_index_to_columns(self.restore_subject_labels(frame))

    def restore_subject_labels(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame``, from `read_time_ordered_rows`, with labels for its subjects' codes.

        Parameters
        ----------
        frame : DataFrame
            The rows, or their changes.

        Returns
        -------
        DataFrame
            The same rows, whose index has the name and the values of the subjects' column.
        """
        return self.panel.restore_labels(frame) if self.panel else frame

    def stream_samples[Outcome](
        self,
        consume: ChunkConsumer[Outcome],
        *,
        reject_unit_roots: bool,
        protected_columns: Mapping[str, bool] | None = None,
        weight_columns: Collection[str] | None = None,
    ) -> Outcome:
        """Pass the nonempty rows to ``consume``, in chunks, and return its result.

        Parameters
        ----------
        consume : callable
            A function of an iterable of chunks. It must exhaust the iterable, and is called again
            if the inferred schema is revised.
        reject_unit_roots : bool
            Whether to raise for columns that have a unit root, such as price levels.
        protected_columns : mapping of str to bool, optional
            The columns that are never excluded, each mapped to whether it is discrete.
        weight_columns : collection of str, optional
            Those of ``protected_columns`` that hold row weights: empty if the weights are an array,
            and None if the rows are unweighted.

        Returns
        -------
        object
            The result of the last call of ``consume``.
        """
        needs_inference = (
            self.options.get_non_default_options()
            or protected_columns
            or weight_columns is not None
        )
        fast_reader = None if needs_inference else create_fast_path_reader(self.data)
        reader = fast_reader or self._create_variable_reader(
            "any",
            protected_columns=protected_columns,
            recognises_clusters=True,
        )
        validator = TableValidator(
            reader,
            self.options.genuine,
            drop_empty_rows=True,
            reject_unit_roots=reject_unit_roots,
            exempt_columns=weight_columns or (),
        )
        try:
            outcome = validator.run_consumer(consume)
        except TooFewColumnsError as error:
            if isinstance(reader, VariableReader) and reader.auto_excluded_columns:
                raise InputError(
                    f"{error}, after excluding {format_names(reader.auto_excluded_columns)}. To "
                    "keep a column as a variable, name it in the option kinds or columns",
                    ErrorCode.AMBIGUOUS_TABLE,
                ) from None
            raise
        self._record_read_summary(validator, reader.has_time_index)
        return outcome

    @report_progress("Reading")
    def read_time_ordered_rows(
        self,
        *,
        reject_unit_roots: bool = False,
        keep_row_labels: bool = False,
        requires_order: bool = True,
        recognises_clusters: bool = False,
        recognises_diaries: bool = False,
        protected_columns: Mapping[str, bool] | None = None,
    ) -> pd.DataFrame:
        """Read all rows into memory, in time order.

        Parameters
        ----------
        reject_unit_roots : bool, default False
            Whether to raise for columns that have a unit root, such as price levels.
        keep_row_labels : bool, default False
            Whether rows without times keep the input's labels, instead of row numbers.
        requires_order : bool, default True
            Whether to raise if the rows have no times and any column suggests another order.
        recognises_clusters : bool, default False
            Whether to search for a cluster column if the option ``cluster_column`` is None.
        recognises_diaries : bool, default False
            Whether each day of a diary is a trial.
        protected_columns : mapping of str to bool, optional
            The columns that are never excluded, each mapped to whether it is discrete.

        Returns
        -------
        DataFrame
            The variables, indexed by subject code, trial and time, if the table has any of them.
        """
        reader = self._create_variable_reader(
            "time",
            protected_columns=protected_columns,
            requires_order=requires_order,
            recognises_clusters=recognises_clusters,
            recognises_diaries=recognises_diaries,
        )
        validator = TableValidator(
            reader, self.options.genuine, drop_empty_rows=False, reject_unit_roots=reject_unit_roots
        )
        frame = validator.run_consumer(_get_single_frame)
        self.row_numbers = frame.index
        frame = reader.time_index.apply_index(frame)
        self.panel = reader.panel
        self._record_read_summary(validator, reader.has_dates, frame.index)
        row_labels = self._get_row_labels(reader)
        if keep_row_labels and frame.index.names == [None] and row_labels is not None:
            return frame.set_axis(row_labels[frame.index])
        return frame

    def read_rows_in_input_order(
        self, known_categories: CategoriesByColumn, *, reject_sentinels: bool
    ) -> pd.DataFrame:
        """Read every row into memory, unsorted, as the input of a fitted model.

        Parameters
        ----------
        known_categories : mapping of str to collection of str
            The fitted categories of each categorical column. These columns are read verbatim.
        reject_sentinels : bool
            Whether to raise for infinite values and undeclared missing-value codes.

        Returns
        -------
        DataFrame
            The rows, indexed by the input's labels, or else by date, or else from 0.
        """
        options = self.options
        frame = None
        if not (options.missing or options.transpose or options.has_period):
            frame = select_fitted_columns(self.data, options.columns, known_categories)
        reader = None
        if frame is None:
            reader = self._create_variable_reader("input", known_categories=known_categories)
            frame = reader.read_frame()
        if reject_sentinels:
            validate_chunk_values(Chunk.from_frame(frame), options.genuine)
        if reader is None:
            return frame
        row_labels = self._get_row_labels(reader)
        if row_labels is not None and len(frame) == len(row_labels):
            return frame.set_axis(row_labels)
        if reader.has_dates:
            return reader.time_index.apply_index(frame)
        return frame.reset_index(drop=True)

    def read_identifiers(
        self, variable_names: tuple[Hashable, ...], extra_names: Collection[Hashable] = ()
    ) -> pd.DataFrame:
        """Read the columns that identify a row or its subject.

        Parameters
        ----------
        variable_names : tuple of hashable
            The columns that are variables, and so not identifiers.
        extra_names : collection of hashable, optional
            Further columns to read as identifiers.

        Returns
        -------
        DataFrame
            The identifiers, verbatim and in input order; empty if there are none.
        """
        options = replace(
            self.options, columns=(), exclude_columns=variable_names, cluster_column=None
        )
        reader = VariableReader(
            open_source(self.data, options), options, "input", requires_named_columns=False
        )
        try:
            next(iter(reader))
        except InputError:  # There are no other columns, or the user excluded unreadable ones.
            identifier_names = []
        else:
            identifier_names = reader.find_identifiers()
        names = tuple({str(name): name for name in (*identifier_names, *extra_names)}.values())
        if not names:
            return pd.DataFrame()
        identifier_table = Table(self.data, replace(options, columns=names, exclude_columns=()))
        return identifier_table.read_rows_in_input_order(
            dict.fromkeys(map(str, names), ()), reject_sentinels=False
        )

    def read_events(self) -> pd.DataFrame:
        """Read every row into memory as an event, in input order.

        Returns
        -------
        DataFrame
            The rows. If they have times, which may repeat, those are in the column ``time``.
        """
        reader = self._create_variable_reader("input")
        frame = reader.read_frame()
        if not reader.has_time_index:
            return frame
        frame = reader.time_index.apply_index(frame)
        return frame.rename_axis("time").reset_index(allow_duplicates=True)

    @property
    def _is_path(self) -> bool:
        return isinstance(self.data, Path)

    def _create_variable_reader(
        self,
        row_order: RowOrderMode,
        *,
        known_categories: CategoriesByColumn | None = None,
        protected_columns: Mapping[str, bool] | None = None,
        requires_order: bool = True,
        recognises_clusters: bool = False,
        recognises_diaries: bool = False,
    ) -> VariableReader:
        """Open the data, and return a `VariableReader` of it with these parameters."""
        return VariableReader(
            open_source(self.data, self.options),
            self.options,
            row_order,
            known_categories=known_categories,
            protected_columns=protected_columns,
            requires_named_columns=self.requires_named_columns,
            requires_order=requires_order,
            recognises_clusters=recognises_clusters,
            recognises_diaries=recognises_diaries,
        )

    def _get_row_labels(self, reader: VariableReader) -> pd.Index | None:
        """Return a DataFrame's index or, with ``transpose``, the table's header; otherwise None."""
        if self.options.transpose:
            return reader.source.row_labels
        return self.data.index if hasattr(self.data, "iloc") else None

    def _record_read_summary(
        self, validator: TableValidator, has_time_index: bool, index: pd.Index | None = None
    ) -> None:
        """Store the notes of ``validator`` and ``has_time_index`` after a read.

        For a path, a first note gives the table's shape, and the date range of the row ``index``.
        """
        self._notes = validator.notes
        self.has_time_index = has_time_index
        if self._is_path:
            self._notes.insert(0, self._make_shape_note(validator.shape, index))

    def _make_shape_note(self, shape: tuple[int, int], index: pd.Index | None) -> Note:
        """Return the note on a path's ``shape``, and on its date range if ``index`` has dates."""
        row_count, column_count = shape
        text = f"Read {row_count:,} rows of {column_count:,} columns in {self.data.name}"
        if index is not None and index.dtype.kind == "M":
            text += f", from {format_timestamp(index[0])} to {format_timestamp(index[-1])}"
        return Note(f"{text}.", NoteCode.INPUT_READ)


def _get_single_frame(chunks: Iterable[Chunk]) -> pd.DataFrame:
    """Return ``chunks``, which must consist of exactly one chunk, as a DataFrame."""
    (chunk,) = chunks
    return chunk.to_frame()
