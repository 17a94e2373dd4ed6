"""The second stage of reading: decoding the columns, selecting the variables, sorting the rows."""

from collections.abc import Collection, Hashable, Iterator, Mapping

import pandas as pd

from hiddentree.data.chunks import Chunk
from hiddentree.data.clusters.diaries import find_diary_times
from hiddentree.data.clusters.encoding import Panel
from hiddentree.data.clusters.reader import ClusterReader
from hiddentree.data.column_selection import (
    flatten_column_names,
    match_column_names,
    validate_unique_names,
)
from hiddentree.data.formats.sources import FileSource, InputSource
from hiddentree.data.inference.column_names import STEP_COLUMN, TRIAL_COLUMN, normalize_column_name
from hiddentree.data.inference.decoding import CategoriesByColumn, ChunkDecoder
from hiddentree.data.inference.identifiers import (
    ExclusionReason,
    find_trial_and_step_columns,
    is_trial_or_time_name,
)
from hiddentree.data.inference.non_variables import NonVariableDetector
from hiddentree.data.inference.subjects import UnselectedSubjectDetector
from hiddentree.data.source_frames import RowOrderMode, SourceFrameReader
from hiddentree.data.time_index.row_order import validate_index_order, validate_row_order
from hiddentree.data.time_index.time_columns import parse_time_column
from hiddentree.data.time_index.timeline import RowTimeIndex, rank_periods
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.option_types import to_unique_strings
from hiddentree.options import ReadOptions

# The excluded columns. One whose reason is None is excluded without a note.
type ExclusionReasons = dict[Hashable, ExclusionReason | None]


class VariableReader:
    """An iterable over the chunks of a table's variables, which are indexed by row number.

    The first chunk determines each column's type, and whether it is a variable. After a full pass,
    `revise_schema` repeats that inference on all rows.

    Parameters
    ----------
    source, options
        The table, and the options for reading it.
    row_order
        Whether the rows are samples ("any"), time steps ("time"), or left unsorted ("input").
    known_categories
        The categories of a fitted model. Its columns are decoded as categorical, verbatim.
    protected_columns
        The columns that another option names, which are never excluded. The value is true for a
        discrete column.
    requires_named_columns
        Whether the columns that options such as ``time_column`` name must exist.
    requires_order
        Whether, in ``"time"`` order, the caller's result depends on that order.
    recognises_clusters
        Whether to search for a cluster column if the option ``cluster_column`` is None.
    recognises_diaries
        Whether, in ``"time"`` order, each day of a diary is a trial.

    Attributes
    ----------
    panel
        In ``"time"`` order, the subjects of the latest pass, if the rows have any.
    """

    panel: Panel | None = None

    def __init__(
        self,
        source: InputSource,
        options: ReadOptions,
        row_order: RowOrderMode,
        *,
        known_categories: CategoriesByColumn | None = None,
        protected_columns: Mapping[str, bool] | None = None,
        requires_named_columns: bool = True,
        requires_order: bool = True,
        recognises_clusters: bool = False,
        recognises_diaries: bool = False,
    ) -> None:
        self.source = source
        self._options = options
        self._row_order = row_order
        self._protected_columns = protected_columns or {}
        self._requires_order = requires_order
        self._recognises_diaries = recognises_diaries
        self._time_names: tuple[Hashable, ...] = ()
        self._frame_reader = SourceFrameReader(
            source,
            options,
            row_order,
            protected_columns=self._protected_columns,
            requires_named_columns=requires_named_columns,
            requires_order=requires_order,
        )
        self._cluster_reader = ClusterReader(
            options,
            self._protected_columns,
            is_time_series=row_order == "time",
            recognises_clusters=recognises_clusters,
            requires_named_column=requires_named_columns and row_order != "input",
        )
        discrete_columns = {
            name for name, is_discrete in self._protected_columns.items() if is_discrete
        }
        self._decoder = ChunkDecoder(options, known_categories, discrete_columns)
        self._applied_exclusions: ExclusionReasons | None = None
        self._cached_exclusions: ExclusionReasons | None = None  # For the rows read so far.
        self._notes: list[Note] = []

    @property
    def notes(self) -> list[Note]:
        """The notes of the latest pass."""
        return self._frame_reader.notes + self._notes

    @property
    def time_index(self) -> RowTimeIndex:
        """The trial and time of each row of the latest pass."""
        return self._frame_reader.time_index

    @property
    def has_dates(self) -> bool:
        """Whether the rows have dates."""
        return self.time_index.dates is not None

    @property
    def has_time_index(self) -> bool:
        """Whether dates, or other times, order the rows."""
        return self.has_dates or self.time_index.steps is not None

    @property
    def auto_excluded_columns(self) -> list[Hashable]:
        """The columns that were excluded, with a note, because they are not variables."""
        return [
            name
            for name, reason in (self._applied_exclusions or {}).items()
            if reason or name in self._cluster_reader.column_names
        ]

    def skip_row(self, row_label: Hashable) -> None:
        """Omit the row ``row_label`` from later passes, and infer the schema again."""
        self._frame_reader.skipped_row_labels.append(row_label)
        self._applied_exclusions = None
        self._decoder.reset_schema()

    def __iter__(self) -> Iterator[Chunk]:
        self._notes = []
        self._detector = NonVariableDetector(self._decoder)
        self._unselected_detector = UnselectedSubjectDetector(self._options)
        self._cached_exclusions = None
        self._decoder.reset_profiles()
        self._cluster_reader.start_pass()
        self.source.text_columns = self._decoder.text_columns
        with self.source.prefix_errors_with_path():
            for frame_index, source_frame in enumerate(self._frame_reader):
                self._decoder.default_decimal_mark = self.source.default_decimal_mark
                frame = self._decoder.decode_chunk(self._select_columns(source_frame))
                self._detector.add_chunk(frame)
                self._cached_exclusions = None
                if self._row_order == "input":
                    yield Chunk.from_frame(self._drop_non_variable_columns(frame))
                    continue
                if self._cluster_reader.is_searching:
                    self._unselected_detector.add_chunk(source_frame, frame.columns)
                    if frame_index == 0:
                        self._cluster_reader.add_subject_names(self._find_subject_columns())
                self._cluster_reader.add_frame(
                    self._frame_reader.key_frame, self._frame_reader.key_times
                )
                yield self._build_chunk(self._drop_non_variable_columns(frame))

    def _build_chunk(self, frame: pd.DataFrame) -> Chunk:
        """Return the variables ``frame`` with their clusters, sorted if they are all the rows."""
        cluster_codes = self._cluster_reader.encode_clusters()
        if self._row_order == "time":
            subject_codes = self.time_index.subjects
            self.panel = None
            if subject_codes is not None:
                self.panel = self._cluster_reader.build_panel(
                    subject_codes, cluster_codes, self._time_names
                )
        elif self.has_time_index:  # Rows of different clusters that share a date are not merged.
            self.time_index.subjects = cluster_codes
        if self._frame_reader.reads_single_frame:
            frame, sort_notes = self.time_index.sort_rows(frame, self._row_order == "time")
            self._notes += sort_notes
        chunk = Chunk.from_frame(frame)
        if cluster_codes is not None:
            chunk.cluster_codes = cluster_codes.loc[frame.index].to_numpy()
            if (times := self._frame_reader.key_times) is not None:
                chunk.period_codes = rank_periods(pd.Index(times.loc[frame.index]))
        return chunk

    def _find_subject_columns(self) -> list[Hashable]:
        """Return the columns whose values identify subjects, whether or not they are selected."""
        return self._detector.find_subject_columns() + self._unselected_detector.find_columns()

    def read_frame(self) -> pd.DataFrame:
        """Return all variables in one DataFrame, without validating their numeric values.

        The table must be read as a single chunk, as it is in ``"time"`` and ``"input"`` order.
        """
        while True:
            (chunk,) = self
            if not self.revise_schema():
                return chunk.to_frame()

    def revise_schema(self) -> bool:
        """Infer the schema from all rows, and return whether the table must be read again.

        If the schema is final, raise for any value that remains ambiguous, and complete the notes.
        """
        if self._frame_reader.has_dates_in_later_chunks:
            self._frame_reader.reads_single_frame = True
            self._decoder.reset_schema()
            return True
        if self._decoder.revise_schema():
            return True
        clusters = self._cluster_reader
        if clusters.is_searching and clusters.add_subject_names(self._find_subject_columns()):
            return True
        previous_choices = self._applied_exclusions, clusters.encoded_name
        self._applied_exclusions = self._find_non_variable_columns()
        if previous_choices != (self._applied_exclusions, clusters.encoded_name):
            return True
        if clusters.validate_named_column():
            return True
        # The index levels of a time series are no columns, and an array or a list has none at all.
        index_names = set(self.source.index_names if self._row_order == "time" else ())
        self._notes += [
            Note(f"Left out {name!r}, which {reason}.", NoteCode.INPUT_DROPPED)
            for name, reason in self._applied_exclusions.items()
            if reason and name not in index_names
        ]
        if clusters.column_names & index_names != {TRIAL_COLUMN}:
            self._notes += clusters.make_notes()
        variable_names = set(self._detector.column_names) - set(self._applied_exclusions)
        with self.source.prefix_errors_with_path():
            self._notes += self._decoder.validate_and_get_notes(variable_names)
        return False

    def find_identifiers(self) -> list[Hashable]:
        """Return the columns that identify a row or its subject, in the rows read so far."""
        identifier_names = self._detector.find_identifiers().union(self.source.index_names)
        return [name for name in self._detector.column_names if name in identifier_names]

    def _select_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns of ``frame`` that the option ``columns`` selects; by default, all.

        The requested columns come first. They are followed by the protected columns, and by any
        that may order the rows. Raise if a selected name repeats.
        """
        options = self._options
        frame = flatten_column_names(frame, is_file=isinstance(self.source, FileSource))
        if options.columns:
            names = frame.columns.tolist()
            removed_names = to_unique_strings(
                [*options.time_column, *options.exclude_columns, *options.cluster_columns]
            )
            requested_names = match_column_names(
                [name for name in options.columns if str(name) not in removed_names], names
            )
            self._requested_column_count = len(requested_names)
            needs_times = self._row_order == "time" or (
                self._row_order == "any" and TRIAL_COLUMN in map(normalize_column_name, names)
            )
            auxiliary_names = [
                name
                for name in names
                if (is_trial_or_time_name(name) and needs_times)
                or str(name) in self._protected_columns
            ]
            selected_names = list(dict.fromkeys([*requested_names, *auxiliary_names]))
            selection = pd.Index(selected_names, tupleize_cols=False)
            frame = frame.iloc[:, frame.columns.get_indexer_for(selection)]
        validate_unique_names(frame.columns)
        return frame

    def _drop_non_variable_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the variables of ``frame``.

        Raise if ``frame`` is the whole table and has no variable, or if its row order is ambiguous.
        """
        is_whole_table = self._frame_reader.reads_single_frame
        if self._applied_exclusions is None or is_whole_table:
            self._applied_exclusions = self._find_non_variable_columns()
        excluded_names = list(self._applied_exclusions)
        if is_whole_table and len(excluded_names) == frame.shape[1]:
            raise InputError(
                f"no column is a variable: {format_names(excluded_names)} were excluded. To keep "
                "them, name them in the option columns or kinds",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        self._validate_assumed_order(frame, self._applied_exclusions)
        return frame.drop(columns=excluded_names) if excluded_names else frame

    def _find_non_variable_columns(self) -> ExclusionReasons:
        """Map each column to exclude to its reason, as inferred from the rows read so far.

        The result is cached until the next chunk. Except in ``"input"`` order, this also chooses
        the cluster columns, which have a note of their own, and assigns the trials and steps.
        """
        if self._cached_exclusions is not None:
            return self._cached_exclusions
        names = self._detector.column_names
        reasons: ExclusionReasons = {
            name: None for name in self.source.index_names if name in names
        }
        if self._row_order != "input":
            reasons.update(self._detector.find_exclusion_reasons())
            if self._cluster_reader.is_searching:
                self._cluster_reader.update_columns(self._find_subject_columns())
            self._assign_subjects()
            reasons.update(dict.fromkeys(set(names) & set(self._time_names), ExclusionReason.STEP))
            if len(self._time_names) < 2:  # A diary already has its trials and steps.
                reasons.update(self._assign_trial_and_step_columns())
            reasons.update(dict.fromkeys(set(names) & self._cluster_reader.column_names))
            reasons.update(dict.fromkeys(self._detector.find_empty_unnamed_columns()))
        if self._options.columns:  # Exactly the columns that were not requested are excluded.
            reasons = {name: reasons.get(name) for name in names[self._requested_column_count :]}
        self._cached_exclusions = {
            name: reason
            for name, reason in reasons.items()
            if str(name) not in self._protected_columns
        }
        return self._cached_exclusions

    def _assign_subjects(self) -> None:
        """In ``"time"`` order, store any subjects in `time_index`, with the times of their panel.

        This sets ``_time_names`` to the columns of those times, if the rows had none before or are
        a diary.
        """
        self._time_names = ()
        if self._row_order != "time":
            return
        subject_codes = self.time_index.subjects = self._cluster_reader.encode_subjects()
        if not self._requires_order or self._options.dates == "ignore":
            return
        key_frame = self._frame_reader.key_frame
        if self._recognises_diaries and (
            diary := find_diary_times(key_frame, subject_codes, self._options)
        ):
            self.time_index.trials, self.time_index.steps = diary
            self._time_names = diary.days.name, diary.prompts.name
        elif subject_codes is not None and not self.has_time_index:
            column = self._cluster_reader.find_time_column(subject_codes)
            if column is not None:
                self.time_index.steps = parse_time_column(column, self._options.dates)
                self._time_names = (column.name,)

    def _assign_trial_and_step_columns(self) -> dict[Hashable, ExclusionReason]:
        """Return the reason to exclude the trial column and the step column, by column name.

        In ``"time"`` order they are also stored in `time_index`, unless there are no trials and the
        option ``dates`` is ``"ignore"``. In ``"any"`` order, a trial column without steps is not
        excluded.
        """
        candidates = self._detector.get_time_candidates()
        times = self.time_index.dates if self.has_dates else self.time_index.steps
        subject_codes = self.time_index.subjects if self._row_order == "time" else None
        has_chosen_times = self._options.time_column or subject_codes is not None
        if has_chosen_times and times is not None:  # Only the trials remain to be found.
            candidates = candidates[
                [name for name in candidates if normalize_column_name(name) == TRIAL_COLUMN]
            ]
        if not candidates.shape[1]:
            return {}
        name_by_role = find_trial_and_step_columns(
            candidates,
            times,
            self.source.index_names,
            subject_codes if self._requires_order else None,
        )
        if self._row_order == "any" and STEP_COLUMN not in name_by_role:
            return {}  # Without steps, a trial is a grouping, which may be a variable.
        if (
            TRIAL_COLUMN in name_by_role
            and self._cluster_reader.set_trials(candidates[name_by_role[TRIAL_COLUMN]])
            and self._row_order == "time"
        ):
            self.time_index.subjects = self._cluster_reader.encode_subjects()
        keeps_input_order = self._options.dates == "ignore" and TRIAL_COLUMN not in name_by_role
        if self._row_order == "time" and not keeps_input_order:
            if TRIAL_COLUMN in name_by_role:
                self.time_index.trials = candidates[name_by_role[TRIAL_COLUMN]]
            if STEP_COLUMN in name_by_role:
                self.time_index.steps = candidates[name_by_role[STEP_COLUMN]]
        return {
            name: ExclusionReason.STEP if role == STEP_COLUMN else ExclusionReason.TRIAL
            for role, name in name_by_role.items()
        }

    def _validate_assumed_order(
        self, frame: pd.DataFrame, excluded_names: Collection[Hashable]
    ) -> None:
        """Raise if the rows have no times, and a column suggests that they are not oldest first.

        ``excluded_names`` are the columns of ``frame`` that are not variables. The check applies
        only in ``"time"`` order, and not if the option ``dates`` is ``"ignore"``.
        """
        if self._row_order != "time" or self.has_time_index or self._options.dates == "ignore":
            return
        cluster_names = self._cluster_reader.column_names
        raw_frame = self._frame_reader.raw_frame
        validate_row_order(
            frame,
            raw_frame.loc[:, [name not in cluster_names for name in raw_frame]],
            self.time_index.series_labels,
            non_variable_columns=excluded_names,
            auto_excluded_columns=() if self._options.columns else excluded_names,
            requires_order=self._requires_order,
        )
        if self._requires_order and not cluster_names:
            validate_index_order(self.source.row_labels)
