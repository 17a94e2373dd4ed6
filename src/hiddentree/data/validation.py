"""The checks that need all rows of a table: for a totals row, sentinels and unit roots.

Statistics are accumulated while a consumer reads the chunks, and are evaluated after the last one.
So a table streams, although no decision depends on its first chunk alone. If a decision changes
the rows or the schema, the table is read again.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Protocol

import numpy as np

from hiddentree.data.chunks import (
    DEFAULT_SAMPLED_ROW_COUNT,
    NO_ROWS_MESSAGE,
    Chunk,
    SystematicRowSample,
)
from hiddentree.data.inference.sentinels import parse_numbers, raise_if_undeclared_sentinels
from hiddentree.data.inference.survey_codes import validate_ordinal_scales
from hiddentree.data.time_index.unit_root import find_unit_root_names, raise_if_unit_root
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray
from hiddentree.progress import report_progress

# A total may differ from the sum by this fraction of the column's Euclidean norm, since values are
# often rounded after they were summed. An empirical choice: more admits accidental matches.
_TOTALS_RELATIVE_TOLERANCE = 0.005
_MIN_SUMMAND_COUNT = 4  # With fewer, small integers often equal the sum of the others by chance.

EMPTY_ROWS_NOTE = Note("Dropped the rows with no values.", NoteCode.INPUT_DROPPED)

type ChunkConsumer[Outcome] = Callable[[Iterable[Chunk]], Outcome]


class ChunkReader(Protocol):
    """A re-iterable source of typed chunks, whose schema is provisional until a pass completes."""

    @property
    def notes(self) -> list[Note]:
        """The notes of the latest pass."""

    def __iter__(self) -> Iterator[Chunk]: ...

    def revise_schema(self) -> bool:
        """Infer the schema from a full pass, and return whether the table must be read again."""

    def skip_row(self, row_label: Hashable) -> None:
        """Omit the row ``row_label`` from later passes."""


class TableValidator:
    """An iterable over the chunks of ``reader`` that validates the table after each full pass.

    Parameters
    ----------
    reader
        The source of the chunks.
    genuine_values
        The option ``genuine``: values that are not missing-value codes.
    drop_empty_rows
        Whether to omit the rows in which every value is missing.
    reject_unit_roots
        Whether to raise for columns with a unit root, such as prices, unless rows are clustered.
    exempt_columns
        The columns that are not variables, whose values are not validated.
    """

    def __init__(
        self,
        reader: ChunkReader,
        genuine_values: Iterable[str],
        *,
        drop_empty_rows: bool,
        reject_unit_roots: bool,
        exempt_columns: Collection[str] = (),
    ) -> None:
        self._reader = reader
        self._genuine_values = genuine_values
        self._drop_empty_rows = drop_empty_rows
        self._reject_unit_roots = reject_unit_roots
        self._exempt_columns = exempt_columns
        self._notes: list[Note] = []
        self._reader_notes: list[Note] = []
        self._has_empty_rows = False
        self._has_totals_row = False
        self._is_pass_complete = False
        self._chunk_iterator: Iterator[Chunk] = iter(())

    @property
    def notes(self) -> list[Note]:
        """The notes of the reader and of the validation, after `run_consumer`."""
        notes = self._reader_notes + self._notes
        if self._has_empty_rows:
            notes.append(EMPTY_ROWS_NOTE)
        return notes

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns that were read."""
        assert self._last_chunk is not None
        return self._row_sample.total_row_count, len(self._last_chunk.column_names)

    @report_progress("Reading")
    def run_consumer[Outcome](self, consume: ChunkConsumer[Outcome]) -> Outcome:
        """Pass the chunks to ``consume``, validate the table, and return the consumer's result.

        ``consume`` is called again whenever the validation changes the rows or the schema.
        """
        while True:
            self._is_pass_complete = False
            try:
                outcome = consume(self)
            except InputError:
                # The provisional schema may have caused the error, so finish the pass.
                deque(self._chunk_iterator, maxlen=0)
                if not (self._is_pass_complete and self._validate_or_revise_table()):
                    raise
            else:
                if not self._validate_or_revise_table():
                    return outcome

    def __iter__(self) -> Iterator[Chunk]:
        self._chunk_iterator = self._iter_and_profile_chunks()
        return self._chunk_iterator

    def _iter_chunks(self) -> Iterator[Chunk]:
        """Yield the reader's nonempty chunks, without the empty rows if those are dropped."""
        for chunk in self._reader:
            # A scan would slow the fit of an array, so `_validate_or_revise_table` does it later.
            must_scan = self._has_empty_rows or not isinstance(chunk.table, np.ndarray)
            if self._drop_empty_rows and must_scan:
                is_empty = chunk.get_empty_row_mask()
                if is_empty.any():
                    chunk = chunk.select_rows(~is_empty)
                    self._has_empty_rows = True
            if len(chunk):
                yield chunk

    def _reread_chunks(self) -> Iterable[Chunk]:
        """Return the chunks of the completed pass, without decoding a single chunk again."""
        assert self._last_chunk is not None
        return [self._last_chunk] if self._previous_extremes is None else self._iter_chunks()

    def _iter_and_profile_chunks(self) -> Iterator[Chunk]:
        """Yield the chunks, and accumulate a row sample, the first rows and the extremes.

        A chunk is summarized after the consumer has used it, which may have reported its extremes.
        Raise if there are no rows.
        """
        self._is_pass_complete = False
        self._row_sample = SystematicRowSample()
        self._previous_extremes: FloatArray | None = None  # Of the chunks before the last.
        self._last_chunk: Chunk | None = None
        self._head_rows: FloatArray | None = None
        for chunk in self._iter_chunks():
            if self._last_chunk is not None:
                self._head_rows = self._get_head_rows()
                self._previous_extremes = self._compute_extremes()
            self._last_chunk = chunk
            self._row_sample.add_chunk(chunk)
            yield chunk
        if self._last_chunk is None:
            raise InputError(NO_ROWS_MESSAGE, ErrorCode.INSUFFICIENT_DATA)
        self._is_pass_complete = True

    def _compute_extremes(self) -> FloatArray:
        """Return each column's minimum and maximum in the chunks so far, as two rows."""
        assert self._last_chunk is not None
        extremes = self._last_chunk.compute_extremes()
        if self._previous_extremes is None:
            return extremes
        minima, maxima = extremes
        previous_minima, previous_maxima = self._previous_extremes
        return np.array([np.fmin(previous_minima, minima), np.fmax(previous_maxima, maxima)])

    def _validate_or_revise_table(self) -> bool:
        """Validate the table after a full pass, and return whether it must be read again.

        It must if empty rows or a totals row were found, or if the schema changed. Otherwise raise
        for nonresponse codes, infinite values, sentinels and, if requested, unit roots. A single
        chunk that is known to be binary is checked only for empty rows and a schema change.
        """
        assert self._is_pass_complete and self._last_chunk is not None
        last_chunk = self._last_chunk
        may_have_empty_rows = self._drop_empty_rows and not self._has_empty_rows
        if may_have_empty_rows and last_chunk.get_empty_row_mask().any():
            self._has_empty_rows = True
            return True
        if self._previous_extremes is None and last_chunk.is_known_binary:
            return self._revise_reader_schema()
        if not self._has_totals_row and self._skip_totals_row(last_chunk):
            return True
        if self._revise_reader_schema():
            return True
        extremes = self._compute_extremes()
        sampled_rows = self._row_sample.get_values()
        if self._exempt_columns:
            is_exempt = [str(name) in self._exempt_columns for name in last_chunk.column_names]
            extremes[:, is_exempt] = np.nan
            sampled_rows[:, is_exempt] = np.nan
        validate_ordinal_scales(
            self._reread_chunks, extremes, sampled_rows, parse_numbers(self._genuine_values)
        )
        _raise_if_infinite_or_sentinel(
            self._reread_chunks, extremes, sampled_rows, self._genuine_values
        )
        # Tests by clusters are valid whatever the dependence within each, a unit root included.
        if self._reject_unit_roots and last_chunk.cluster_codes is None:
            stride = self._row_sample.stride
            names = last_chunk.column_names
            raise_if_unit_root(
                find_unit_root_names(sampled_rows, stride, names, self._get_head_rows)
            )
        return False

    def _revise_reader_schema(self) -> bool:
        """Revise the reader's schema, and return whether the table must be read again.

        The reader's notes are copied, since a later validation pass would reset them.
        """
        is_revised = self._reader.revise_schema()
        self._reader_notes = list(self._reader.notes)
        return is_revised

    def _get_head_rows(self) -> FloatArray:
        """Return the table's first rows as floats: a saved copy, or else from its only chunk."""
        assert self._last_chunk is not None
        if self._head_rows is None:
            return self._last_chunk.to_float_array(slice(DEFAULT_SAMPLED_ROW_COUNT))
        return self._head_rows

    def _skip_totals_row(self, last_chunk: Chunk) -> bool:
        """Skip the last nonempty row if it holds the column sums, and return whether it does."""
        if self._drop_empty_rows:
            row_index = len(last_chunk) - 1
        else:
            nonempty_indices = np.flatnonzero(~last_chunk.get_empty_row_mask())
            if not len(nonempty_indices):
                return False
            row_index = nonempty_indices[-1]
        (row,) = last_chunk.to_float_array(slice(row_index, row_index + 1))
        if not _is_totals_row(row, self._row_sample.get_values()[:-1], self._reread_chunks()):
            return False
        row_label = last_chunk.get_row_label(row_index)
        self._has_totals_row = True
        self._reader.skip_row(row_label)
        text = f"Left out the last row ({row_label}), which holds the sums of the others."
        self._notes.append(Note(text, NoteCode.INPUT_DROPPED))
        return True


def _is_totals_row(row: FloatArray, sampled_rows: FloatArray, chunks: Iterable[Chunk]) -> bool:
    """Return whether ``row`` holds the column sums of the table's other rows.

    Half of its nonzero values, and at least two, must match those sums. ``chunks`` are the whole
    table, including ``row``. They are read only if ``row`` has at least half that many values
    outside the range of ``sampled_rows``, a sample of the preceding rows.
    """
    if not len(sampled_rows):
        return False
    min_match_count = max(2, np.count_nonzero(np.nan_to_num(row)) / 2)
    is_out_of_range = (row < np.fmin.reduce(sampled_rows)) | (row > np.fmax.reduce(sampled_rows))
    # Only half are required, since a sum of values of both signs may lie within their range.
    if is_out_of_range.sum() < min_match_count / 2:
        return False
    sums, sums_of_squares, nonzero_counts = np.zeros((3, len(row)))
    with np.errstate(all="ignore"):
        for chunk in chunks:
            values = chunk.to_float_array()
            values[np.isnan(values)] = 0
            sums += values.sum(axis=0)
            sums_of_squares += np.einsum("ij,ij->j", values, values)
            nonzero_counts += np.count_nonzero(values, axis=0)
        is_sum = abs(sums - 2 * row) < _TOTALS_RELATIVE_TOLERANCE * np.sqrt(sums_of_squares)
    is_match = is_sum & (nonzero_counts > _MIN_SUMMAND_COUNT) & (row != 0)
    return bool(is_match.sum() >= min_match_count)


def validate_chunk_values(chunk: Chunk, genuine_values: Iterable[str]) -> None:
    """Raise if ``chunk``, a whole table, holds an infinite value or an undeclared sentinel."""
    if not len(chunk):
        return
    row_sample = SystematicRowSample()
    row_sample.add_chunk(chunk)
    _raise_if_infinite_or_sentinel(
        lambda: [chunk], chunk.compute_extremes(), row_sample.get_values(), genuine_values
    )


def _raise_if_infinite_or_sentinel(
    read_chunks: Callable[[], Iterable[Chunk]],
    extremes: FloatArray,
    sampled_rows: FloatArray,
    genuine_values: Iterable[str],
) -> None:
    """Raise if a table holds an infinite value, or an undeclared missing-value code.

    ``read_chunks`` starts a pass over the table. The other parameters are those of
    `raise_if_undeclared_sentinels`.
    """
    if np.isinf(extremes).any():
        for chunk in read_chunks():
            values = chunk.to_float_array()
            infinite_indices = np.argwhere(np.isinf(values))
            if len(infinite_indices):
                i, j = infinite_indices[0]
                raise InputError(
                    f"row {chunk.get_row_label(i)}, column {chunk.column_names[j]!r} holds "
                    f"infinite values. Correct them, or list '{values[i, j]}' in the option "
                    "missing",
                    ErrorCode.AMBIGUOUS_TABLE,
                )
    raise_if_undeclared_sentinels(read_chunks(), extremes, sampled_rows, genuine_values)
