"""Reading a table whose rows belong to groups, and splitting it into one table for each."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hiddentree.data.chunks import Chunk, get_natural_sort_key
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import Table
from hiddentree.data.time_index.timeline import get_continuation_mask
from hiddentree.data.validation import ChunkConsumer
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, make_index_lookup, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.options import FitOptions, TransformOptions
from hiddentree.statistics.weights import WeightedChunks

MAX_GROUP_COUNT = 20  # Each group is one fit, and one more pass over the permutations.


class _ChunkTable(PreprocessedTable):
    """The ``chunks``, which are some of the rows that were read from ``source``."""

    def __init__(self, source: PreprocessedTable, chunks: list[Chunk]) -> None:
        vars(self).update(vars(source), notes=[], row_count=None)
        self._chunks = chunks

    def stream_samples[Outcome](
        self, consume: ChunkConsumer[Outcome], fit_options: FitOptions
    ) -> Outcome:
        return consume(self._chunks)


class _LabelledTable(PreprocessedTable):
    """A table whose transform leaves the column ``group_column`` as it is."""

    def __init__(self, table: Table, options: TransformOptions, group_column: Hashable) -> None:
        super().__init__(table, options)
        self._group_column = group_column

    def _transform_variables(
        self, frame: pd.DataFrame, carried_names: list[Hashable]
    ) -> pd.DataFrame:
        """Transform the variables of ``frame``. A change has the group of its later row.

        If each group is one run of rows, the change from one run to the next is dropped.
        """
        name = find_group_column(frame.columns.tolist(), self._group_column)
        changes = super()._transform_variables(frame, [*carried_names, name])
        labels = changes[name] = changes[name].astype("category")
        new_run_mask = np.diff(labels.cat.codes) != 0
        if self._transform_options.has_differencing and new_run_mask.sum() < labels.nunique():
            return changes[np.append(True, ~(new_run_mask & get_continuation_mask(changes.index)))]
        return changes


@dataclass(frozen=True)
class GroupedRows:
    """The rows of a table that have a group, a value and a positive weight.

    Attributes
    ----------
    source
        The table that was read.
    chunks
        The variables and clusters of the rows, without weights.
    labels
        The value of the group column for each group, in sorted order.
    group_indices
        Each row's index into ``labels``.
    weights, frequencies
        Each row's sampling weight and its count; 1 without the option.
    notes
        The notes of the reader, and on the rows that were left out.
    """

    source: PreprocessedTable
    chunks: list[Chunk]
    labels: list[Hashable]
    group_indices: IndexArray
    weights: FloatArray
    frequencies: FloatArray
    notes: list[Note]

    def select_all_rows(self, options: FitOptions) -> tuple[PreprocessedTable, FitOptions]:
        """Return `select_rows` of the rows of all groups."""
        return self.select_rows(np.ones(len(self.group_indices), bool), options)

    def select_rows(
        self, row_mask: BoolArray, options: FitOptions
    ) -> tuple[PreprocessedTable, FitOptions]:
        """Return the table of the rows in ``row_mask``, and ``options`` with their weights."""
        return _ChunkTable(self.source, _select_chunk_rows(self.chunks, row_mask)), replace(
            options,
            weights=None if options.weights is None else self.weights[row_mask],
            counts=None if options.counts is None else self.frequencies[row_mask],
        )


def read_grouped_rows(
    table: Table, group_column: Hashable, transform_options: TransformOptions, options: FitOptions
) -> GroupedRows:
    """Read ``table``, and separate ``group_column`` from the variables.

    Raise `InputError` unless it exists, is not a covariate, and has 2 to `MAX_GROUP_COUNT` values.
    """
    if str(group_column) in map(str, options.given):
        raise InputError(
            f"{group_column!r} cannot be both group_column and in given, since it is constant "
            "within each group: omit it from given",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    source = _LabelledTable(
        include_group_column(table, group_column), transform_options, group_column
    )

    def collect_chunks(chunks: Iterable[Chunk]) -> list[Chunk]:
        """Return all of ``chunks``, with any weights attached."""
        if options.weights is not None or options.counts is not None:
            chunks = WeightedChunks(chunks, options.weights, options.counts, source.row_count)
        return list(chunks)

    kinds = {**(options.kinds or {}), group_column: "nominal"}  # So the reader keeps the column.
    labelled_chunks = source.stream_samples(collect_chunks, replace(options, kinds=kinds))
    name = find_group_column(labelled_chunks[0].column_names, group_column)
    row_labels = pd.concat([chunk.to_frame()[name] for chunk in labelled_chunks])
    chunks = [
        Chunk.from_frame(
            chunk.to_frame().drop(columns=[name]).reset_index(drop=True)
        ).copy_row_codes(chunk)
        for chunk in labelled_chunks
    ]
    row_mask = np.concatenate([chunk.to_frame().notna().any(axis=1) for chunk in chunks])
    notes = list(source.notes)
    if missing_count := int(row_labels.isna().sum()):
        text = f"Left out the rows with no value of {name!r}: {missing_count:,}."
        notes.append(Note(text, NoteCode.INPUT_DROPPED))
    row_mask = (row_mask | (not chunks[0].column_names)) & row_labels.notna().to_numpy()
    group_indices, labels = encode_group_labels(row_labels[row_mask], name)

    def concatenate_factors(factors: Iterable[FloatArray | None]) -> FloatArray:
        """Join one array of ``factors`` for each chunk, with ones for None, and select the rows."""
        arrays = [
            np.ones(len(chunk)) if values is None else values
            for chunk, values in zip(chunks, factors, strict=True)
        ]
        return np.concatenate(arrays)[row_mask]

    frequencies = concatenate_factors(chunk.row_multiplicities for chunk in labelled_chunks)
    weights = concatenate_factors(chunk.row_weights for chunk in labelled_chunks) / frequencies
    chunks = _select_chunk_rows(chunks, row_mask)
    return GroupedRows(source, chunks, labels, group_indices, weights, frequencies, notes)


def include_group_column(table: Table, group_column: Hashable) -> Table:
    """Return ``table`` with options that read ``group_column`` as an ordinary column.

    Raise `InputError` if it is the cluster column.
    """
    options = table.options
    if str(options.cluster_column) == str(group_column):
        raise InputError(
            f"{group_column!r} cannot be both group_column and cluster_column, since a group needs "
            "several independent clusters: omit cluster_column",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    exclude_columns, time_column = (
        tuple(name for name in names if str(name) != str(group_column))
        for names in (options.exclude_columns, options.time_column)
    )
    return Table(
        table.data, replace(options, exclude_columns=exclude_columns, time_column=time_column)
    )


def find_group_column(column_names: list[Hashable], group_column: Hashable) -> Hashable:
    """Return the one of ``column_names`` that is ``group_column``, or raise `InputError`."""
    try:
        return column_names[make_index_lookup(column_names, "group_column")(group_column)]
    except InputError as error:
        raise InputError(f"{error} (it cannot be dates or the index)", error.code) from None


def encode_group_labels(
    row_labels: pd.Series, column_name: Hashable
) -> tuple[IndexArray, list[Hashable]]:
    """Return each row's group index, and the sorted labels. Raise unless their count is valid."""
    codes, distinct_labels = pd.factorize(row_labels)
    require_count(
        f"the number of groups in {column_name!r}", len(distinct_labels), 0, MAX_GROUP_COUNT
    )
    # A missing value makes a column of integers floating-point.
    labels = [
        int(label) if isinstance(label, float) and label.is_integer() else label
        for label in distinct_labels.tolist()
    ]
    if len(labels) < 2:
        raise InputError(
            f"a comparison needs at least two groups, but {column_name!r} holds "
            + (f"only the value {format_names(labels)}" if labels else "no value"),
            ErrorCode.INSUFFICIENT_DATA,
        )
    sorted_labels = sorted(labels, key=get_natural_sort_key)
    return np.array([sorted_labels.index(label) for label in labels])[codes], sorted_labels


def _select_chunk_rows(chunks: list[Chunk], row_mask: BoolArray) -> list[Chunk]:
    """Return the rows of ``chunks`` that are in ``row_mask``, which spans all of them."""
    masks = np.split(row_mask, np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int))
    return [
        chunk.select_rows(mask) for chunk, mask in zip(chunks, masks, strict=True) if mask.any()
    ]
