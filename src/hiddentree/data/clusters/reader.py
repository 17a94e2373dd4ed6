"""The option ``cluster_column``: the choice of the column, in each pass over a table."""

from collections.abc import Collection, Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

from hiddentree.data.clusters.detection import (
    MIN_CLUSTER_COUNT,
    ClusterColumns,
    ClusterDetector,
)
from hiddentree.data.clusters.encoding import ClusterEncoder, Panel
from hiddentree.data.column_selection import match_column_names
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.options import ReadOptions


class ClusterReader:
    """The cluster of each row, from the option ``cluster_column`` or a recognised column.

    Parameters
    ----------
    options
        The read options.
    variable_names
        The columns that other options name, which are never recognised as the cluster column.
    is_time_series
        Whether the table is read as one frame, in time order.
    recognises_clusters
        Whether to search for the column if ``options.cluster_column`` is None.
    requires_named_column
        Whether the column ``options.cluster_column`` must have at least two values, as in a fit.

    Attributes
    ----------
    columns
        The columns that define the clusters, or None if the rows are not clustered.
    """

    def __init__(
        self,
        options: ReadOptions,
        variable_names: Collection[str],
        *,
        is_time_series: bool,
        recognises_clusters: bool,
        requires_named_column: bool,
    ) -> None:
        self._options = options
        named_columns = (*options.columns, *options.exclude_columns, *options.time_column)
        self._reserved_names = {*variable_names, *(str(name).strip() for name in named_columns)}
        self._is_time_series = is_time_series
        self._is_named = options.cluster_column is not None
        self.is_searching = recognises_clusters and not self._is_named
        self._requires_named_column = requires_named_column
        self._has_distinct_labels = False
        self._subject_names: set[Hashable] = set()
        self.columns: ClusterColumns | None = None
        if self._is_named and str(options.cluster_column) in variable_names:
            raise InputError(
                f"cluster_column {options.cluster_column!r} is not a variable, so it cannot also "
                "be named in given, kinds, weights or counts",
                ErrorCode.CONFLICTING_OPTIONS,
            )

    def start_pass(self) -> None:
        """Discard the rows of the previous pass, but not `columns`."""
        self._detector = ClusterDetector(self._options, self._reserved_names)
        self._encoder = ClusterEncoder(self._options)

    def add_frame(self, frame: pd.DataFrame, times: pd.Series | None) -> None:
        """Add the next undecoded rows, ``frame``, and their parsed ``times``, if any."""
        self._frame = frame
        if self._is_named and not self._has_distinct_labels:
            names = match_column_names(
                [self._options.cluster_column], frame.columns.tolist(), requires_match=False
            )
            self.columns = ClusterColumns(names[0], names[0]) if names else None
        if self.is_searching or (self._is_named and self._is_time_series):
            self._detector.add_frame(frame, times, self._subject_names)

    def add_subject_names(self, subject_names: Collection[Hashable]) -> bool:
        """Retain the columns ``subject_names`` from now on, and return whether any is new."""
        has_new_names = not self._subject_names.issuperset(subject_names)
        self._subject_names.update(subject_names)
        return has_new_names

    def update_columns(self, subject_names: Collection[Hashable]) -> None:
        """Recognise `columns` from the rows so far, unless the user has named the column.

        ``subject_names`` are the columns whose values identify subjects.
        """
        if self.is_searching:
            self.columns = self._detector.find_clusters(
                subject_names, is_time_series=self._is_time_series
            )

    def set_trials(self, trials: pd.Series) -> bool:
        """Make ``trials``, a column of all rows so far, the clusters; return whether they are.

        They are not if another column is, if an option names them, or if they are too few.
        """
        if not self.is_searching or self.columns or str(trials.name) in self._reserved_names:
            return False
        if (trial_count := trials.nunique()) >= MIN_CLUSTER_COUNT:
            self.columns = ClusterColumns(trials.name, trials.name, trial_count)
        return self.columns is not None

    @property
    def column_names(self) -> set[Hashable]:
        """The names of the columns of subjects and of clusters, which are not variables."""
        return {self.columns.subject_name, self.columns.cluster_name} if self.columns else set()

    @property
    def has_clusters(self) -> bool:
        """Whether the rows have clusters: named by the user, or numerous enough."""
        return self.columns is not None and (
            self.columns.cluster_count is None or self.columns.cluster_count >= MIN_CLUSTER_COUNT
        )

    @property
    def encoded_name(self) -> Hashable:
        """The column that `encode_clusters` encodes, or None."""
        return self.columns.cluster_name if self.columns and self.has_clusters else None

    def encode_clusters(self) -> pd.Series | None:
        """Return the cluster of each row of the latest frame, or None without clusters."""
        if self.encoded_name is None:
            return None
        return self._encoder.encode_labels(self._frame[self.encoded_name])

    def encode_subjects(self) -> pd.Series | None:
        """Return the subject of each row of a table that is one frame, or None without any.

        The codes ascend with the labels, if those can be sorted, whatever the order of the rows.
        """
        if self.columns is None:
            return None
        column = self._frame[self.columns.subject_name]
        codes = ClusterEncoder(self._options).encode_labels(column)
        with suppress(TypeError):
            sorted_codes = codes.loc[column[~codes.duplicated()].sort_values().index]
            codes[:] = np.argsort(sorted_codes.to_numpy())[codes]
        return codes

    def find_time_column(self, subject_codes: pd.Series) -> pd.Series | None:
        """Return the undecoded column that forms a key with ``subject_codes``, if any does.

        Raise if only several columns together do, since their order is unknown.
        """
        names = self._detector.find_key_times(subject_codes.to_numpy())
        if names == [None]:
            raise InputError(
                f"several columns give the time within each {subject_codes.name!r}. Name them in "
                "the option time_column, the coarsest first",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        return self._frame[names[0]] if names else None

    def build_panel(
        self,
        subject_codes: pd.Series,
        cluster_codes: pd.Series | None,
        time_names: tuple[Hashable, ...],
    ) -> Panel:
        """Return the panel of a table that is one frame, from its codes and ``time_names``."""
        _, first_rows = np.unique(subject_codes, return_index=True)
        return Panel(
            labels=pd.Index(self._frame[subject_codes.name].iloc[first_rows], tupleize_cols=False),
            cluster_codes=None if cluster_codes is None else cluster_codes.to_numpy()[first_rows],
            time_names=time_names,
        )

    def validate_named_column(self) -> bool:
        """Validate the option ``cluster_column`` after a pass, and return whether to read again.

        Raise if the column has fewer than two values. If no value repeats, the rows are read again
        with no clusters.
        """
        if not (self._is_named and self._requires_named_column and self.columns):
            return False
        if self._encoder.label_count < 2:
            raise InputError(
                f"cluster_column {self.columns.cluster_name!r} has "
                f"{'one value' if self._encoder.label_count else 'no values'}, and at least two "
                "clusters are required. Omit the option, and name the column in exclude_columns",
                ErrorCode.INSUFFICIENT_DATA,
            )
        if self._encoder.code_count == self._encoder.row_count:
            self._has_distinct_labels = True
            self.columns = None
        return self._has_distinct_labels

    def make_notes(self) -> list[Note]:
        """Return the note on the clusters of a complete pass, if there is one."""
        if self._has_distinct_labels:
            text = (
                f"No value of {self._options.cluster_column!r} repeats, so the rows have no "
                "clusters."
            )
            return [Note(text, NoteCode.INPUT_READ)]
        if self.columns is None:
            return []
        subject_name, name, cluster_count, crossed_names = self.columns
        if cluster_count is None:
            text = f"Took {self._encoder.code_count:,} clusters of rows from {name!r}."
            return [Note(text, NoteCode.INPUT_READ)]
        noun = "clusters of rows" if self.has_clusters else "series"
        text = f"Left out {name!r}, which identifies {cluster_count:,} {noun}"
        if subject_name != name:
            text += f", and {subject_name!r}, which is nested in it"
        if crossed_names:
            text += f". Dependence within {format_names(crossed_names)} is not allowed for"
        text += (
            ". To use another column, set the option cluster_column; to use none, name this one "
            "in exclude_columns, or in kinds or columns to keep it as a variable."
        )
        return [Note(text, NoteCode.INPUT_DROPPED)]
