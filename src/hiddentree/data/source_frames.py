"""The first stage of reading: a source's rows, without their time columns and excluded columns."""

from collections.abc import Collection, Hashable, Iterator
from itertools import chain, islice
from typing import Literal

import numpy as np
import pandas as pd

from hiddentree.data.chunks import NO_ROWS_MESSAGE
from hiddentree.data.column_selection import ColumnFilter
from hiddentree.data.finance import prices
from hiddentree.data.formats.header_rows import drop_extra_header_rows
from hiddentree.data.formats.sources import InputSource, decode_bytes
from hiddentree.data.inference.decoding import ChunkDecoder
from hiddentree.data.table_shapes import validate_table_shape
from hiddentree.data.time_index.dates import find_date_columns
from hiddentree.data.time_index.period import get_period_mask
from hiddentree.data.time_index.time_columns import expand_compact_dates, extract_time_columns
from hiddentree.data.time_index.timeline import (
    DateExtractor,
    RowTimeIndex,
    drop_constant_date_columns,
    drop_date_columns,
    has_mostly_distinct_times,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.option_types import to_unique_strings
from hiddentree.options import ReadOptions
from hiddentree.progress import track_progress

# How the order of the rows is treated:
# - "any": the rows are samples. Dates sort them if they can be parsed, and large tables stream.
# - "time": the rows are time steps, and an ambiguous order is an error.
# - "input": each row keeps its index, and no column is excluded for its values.
type RowOrderMode = Literal["any", "time", "input"]

# A column that is blank in this many first rows is searched for dates in every chunk.
_HEAD_ROW_COUNT = 8


class SourceFrameReader:
    """An iterable over the undecoded frames of ``source``. Each iteration is a new pass.

    The parameters are those of `hiddentree.data.variables.VariableReader`.

    Attributes
    ----------
    notes
        The notes of the latest pass.
    time_index
        The time of each row, as extracted in the latest pass.
    reads_single_frame
        Whether a pass yields all rows in one frame, which sorting them requires. Once true, it
        is never reset.
    has_dates_in_later_chunks
        Whether the latest pass streamed, and found dates in a column that started blank.
    raw_frame
        In ``"time"`` order, the table before any column was removed.
    key_frame, key_times
        The latest rows with all their columns and index levels, and their times, in which clusters
        are sought. For a table of price quotes there are neither.
    skipped_row_labels
        The labels of the rows to omit.
    """

    raw_frame: pd.DataFrame
    key_frame: pd.DataFrame
    key_times: pd.Series | None = None

    def __init__(
        self,
        source: InputSource,
        options: ReadOptions,
        row_order: RowOrderMode,
        *,
        protected_columns: Collection[str],
        requires_named_columns: bool,
        requires_order: bool,
    ) -> None:
        self._source = source
        self._options = options
        self._row_order = row_order
        self._protected_columns = protected_columns
        self._requires_named_columns = requires_named_columns
        self._requires_order = requires_order
        self.notes: list[Note] = []
        self.time_index = RowTimeIndex()
        self.reads_single_frame = row_order != "any"
        self.has_dates_in_later_chunks = False
        self.skipped_row_labels: list[Hashable] = []

    def __iter__(self) -> Iterator[pd.DataFrame]:
        self.notes = []
        self.time_index = RowTimeIndex()
        self.has_dates_in_later_chunks = False
        self._source.time_column_names = to_unique_strings(self._options.time_column)
        frames = self._iter_raw_frames()
        head_frames = list(islice(frames, 2))  # A second frame shows that the source streams.
        if not head_frames or not len(head_frames[0]):
            raise InputError(NO_ROWS_MESSAGE, ErrorCode.INSUFFICIENT_DATA)
        head_frames[0], header_notes = drop_extra_header_rows(head_frames[0])
        self.notes += header_notes
        self.reads_single_frame |= len(head_frames) == 1 or head_frames[0].columns.nlevels > 1
        self.reads_single_frame |= bool(self._options.time_column) or self._options.has_period
        column_filter = ColumnFilter(
            [*self._options.exclude_columns, *self._options.cluster_columns]
        )
        uses_dates = self._options.dates != "ignore"
        if not self.reads_single_frame:
            first_frame = column_filter.drop_excluded_columns(head_frames[0])
            date_indices = find_date_columns(first_frame)
            self.reads_single_frame = bool(date_indices) and uses_dates
        if self.reads_single_frame:
            has_several_frames = len(head_frames) > 1
            frame = pd.concat([*head_frames, *frames]) if has_several_frames else head_frames.pop()
            yield self._extract_times_and_prices(frame, column_filter)
            return
        self._validate_layout(first_frame, column_filter)
        self._reject_protected_dates(first_frame, date_indices)
        blank_indices = _find_blank_head_columns(first_frame) if uses_dates else []
        # Drop all references to the head frames as they are used, to bound the memory.
        del first_frame
        released_head_frames = (head_frames.pop(0) for _ in range(len(head_frames)))
        for frame in track_progress(chain(released_head_frames, frames), "Parsing"):
            self.key_frame = self._build_key_frame(frame)
            frame = column_filter.drop_excluded_columns(frame)
            if blank_indices and find_date_columns(frame.iloc[:, blank_indices]):
                self.has_dates_in_later_chunks = True
            yield self._drop_date_columns(frame, date_indices)

    def _iter_raw_frames(self) -> Iterator[pd.DataFrame]:
        """Yield the source's frames with bytes decoded and no skipped rows; store its notes."""
        for frame_or_note in self._source.iter_frames_and_notes():
            if isinstance(frame_or_note, Note):
                self.notes.append(frame_or_note)
                continue
            if self.skipped_row_labels:
                frame_or_note = frame_or_note.drop(self.skipped_row_labels, errors="ignore")
            yield decode_bytes(frame_or_note, self._options.encoding)

    def _build_key_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the distinctly named columns of ``frame``, and the source's ``label_levels``."""
        if frame.columns.nlevels > 1:
            frame = frame.iloc[:, :0].set_axis([], axis=1)
        if (label_levels := self._source.label_levels) is not None:
            frame = pd.concat([frame, label_levels.loc[frame.index]], axis=1)
        return frame if frame.columns.is_unique else frame.loc[:, ~frame.columns.duplicated()]

    def _reject_protected_dates(self, frame: pd.DataFrame, date_indices: list[int]) -> None:
        """Raise `InputError` if an option needs a column of ``frame`` at ``date_indices``."""
        for name in frame.columns[date_indices]:
            if str(name) in self._protected_columns:
                raise InputError(
                    f"column {name!r} contains dates, so it cannot be a variable, a covariate, a "
                    "weight or a group: replace it with a number or a category, such as the year",
                    ErrorCode.INVALID_OPTION,
                )

    def _drop_date_columns(self, frame: pd.DataFrame, date_indices: list[int]) -> pd.DataFrame:
        """Return ``frame`` without the columns at ``date_indices``, and record a note for each."""
        frame, notes = drop_date_columns(frame, date_indices)
        self.notes += notes
        return frame

    def _extract_times_and_prices(
        self, frame: pd.DataFrame, column_filter: ColumnFilter
    ) -> pd.DataFrame:
        """Move the times of the whole table ``frame`` to ``time_index``, and return the rest.

        A table of price quotes is reduced to its closing prices, unless the option ``columns``
        selects its fields, or ``cluster_column`` is set. In ``"any"`` order, times that mostly
        repeat are discarded. Only the rows from ``start`` to ``end`` are retained. Raise as
        `_validate_layout` does.
        """
        raw_frame = frame
        frame, times = self._extract_times(raw_frame, column_filter)
        if self._options.has_period:
            row_mask, period_note = get_period_mask(raw_frame, times, self._options)
            assert times is not None
            raw_frame, frame, times = (rows.loc[row_mask] for rows in (raw_frame, frame, times))
            self.notes.append(period_note)
        if self._row_order == "time":
            self.raw_frame = raw_frame
        self.key_frame = self._build_key_frame(raw_frame)
        self.key_times = times
        has_dates = times is not None and times.dtype.kind == "M"
        requested_names = set(map(str, self._options.columns))
        selects_fields = requested_names and requested_names <= set(map(str, frame))
        if not (selects_fields or self._options.cluster_columns):
            close_prices, dates, notes = prices.extract_close_prices(
                frame, times if has_dates else None, self._source.ticker_hint, self._decode_prices
            )
            self.notes += notes
            if close_prices.shape != frame.shape:
                self.key_frame = pd.DataFrame(index=close_prices.index)
                self.key_times = None
            frame = column_filter.drop_excluded_columns(close_prices)
            if has_dates:
                times = dates
        self._validate_layout(frame, column_filter, times)
        if times is not None and self._row_order == "any" and not has_mostly_distinct_times(times):
            text = "Most rows share their time with others, so they were not sorted."
            self.notes.append(Note(text, NoteCode.INPUT_READ))
        elif has_dates:
            self.time_index.dates = times
        else:
            self.time_index.steps = times
        return frame

    def _extract_times(
        self, frame: pd.DataFrame, column_filter: ColumnFilter
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """Return ``frame`` without its time and excluded columns, and each row's time, if any.

        The times come from the option ``time_column``, or else from columns of dates. Dates that
        cannot be parsed raise in ``"time"`` order or with a period, and are otherwise dropped.
        """
        options = self._options
        ignores_dates = options.dates == "ignore"
        date_order = None if ignores_dates else options.dates
        time_names = [
            name for name in options.time_column if str(name) not in self._source.consumed_names
        ]
        frame, times, notes = extract_time_columns(
            frame, time_names, date_order, requires_match=self._requires_named_columns
        )
        self.notes += notes
        frame = column_filter.drop_excluded_columns(frame)
        variable_names = {*map(str, options.columns), *self._protected_columns}
        requires_times = self._row_order == "time" or options.has_period
        if requires_times and times is None and not ignores_dates:
            frame = expand_compact_dates(frame, variable_names)
        date_indices = [
            j
            for j in find_date_columns(frame)
            if str(frame.columns[j]) not in variable_names or frame.dtypes.iloc[j].kind not in "iuf"
        ]
        self._reject_protected_dates(frame, date_indices)
        if times is not None or ignores_dates:
            return self._drop_date_columns(frame, date_indices), times
        if self._row_order != "input" or options.has_period:
            frame, date_indices, notes = drop_constant_date_columns(frame, date_indices)
            self.notes += notes
        extractor = DateExtractor()
        try:
            return extractor.extract_dates(frame, date_indices, date_order, variable_names)
        except InputError:
            if requires_times:
                raise
        finally:
            self.notes += extractor.notes
        return self._drop_date_columns(frame, date_indices), None

    def _validate_layout(
        self, frame: pd.DataFrame, column_filter: ColumnFilter, times: pd.Series | None = None
    ) -> None:
        """Raise if an excluded name is unknown, no column remains, or the rows are not samples.

        The names in ``column_filter`` are checked only with ``requires_named_columns``. The shape
        of ``frame``, whose rows have the ``times``, is not checked in ``"input"`` order or with the
        option ``columns``.
        """
        options = self._options
        if self._requires_named_columns:
            label_levels = self._source.label_levels
            level_names = [] if label_levels is None else list(label_levels)
            column_filter.validate_excluded_names(
                [*self._source.consumed_names, *options.time_column, *level_names]
            )
        if not frame.shape[1]:
            raise InputError(
                "no column is a variable, after removing the time columns and exclude_columns",
                ErrorCode.INSUFFICIENT_DATA,
            )
        if not options.columns and self._row_order != "input":
            validate_table_shape(
                frame,
                times,
                index_names=self._source.index_names,
                row_labels=self._source.row_labels,
                is_transposed=options.transpose,
                is_time_series=self._row_order == "time" and self._requires_order,
            )

    def _decode_prices(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
        """Return the price columns ``frame`` converted to numbers, and the notes on that."""
        decoder = ChunkDecoder(self._options)
        decoder.default_decimal_mark = self._source.default_decimal_mark
        frame = decoder.decode_chunk(frame)
        return frame, decoder.validate_and_get_notes(frame.columns)


def _find_blank_head_columns(frame: pd.DataFrame) -> list[int]:
    """Return the indices of the columns that are missing or empty in the first rows."""
    head_values = frame.iloc[:_HEAD_ROW_COUNT].to_numpy(object, copy=True)
    head_values[pd.isna(head_values)] = ""
    return list(np.flatnonzero((head_values == "").all(axis=0)))
