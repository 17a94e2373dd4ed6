"""A table as a fit receives it: read, and then resampled or differenced if the options say so."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from hiddentree.data.chunks import Chunk
from hiddentree.data.column_roles import validate_column_roles
from hiddentree.data.table import Table
from hiddentree.data.time_index.unit_root import find_unit_roots_within_trials, raise_if_unit_root
from hiddentree.data.validation import ChunkConsumer
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, make_index_lookup
from hiddentree.options import FitOptions, ReadOptions, TransformOptions
lazy from hiddentree.data.carried_columns import append_carried_columns, find_discrete_covariates
lazy from hiddentree.data.time_index.steps import insert_missing_steps, renumber_steps
lazy from hiddentree.data.time_index.timeline import get_continuation_mask, rank_periods
lazy from hiddentree.data.transforms import (
    align_prices,
    compute_differences,
    compute_von_neumann_ratio,
)

# A quarter of 2, the von Neumann ratio of independent values. That of a random walk is near 0.
_DEFAULT_VON_NEUMANN_THRESHOLD = 0.5
# The least threshold, as a fraction of the ratio of the fitted differences. An empirical choice,
# so that new levels that are more volatile than the fitted ones are not mistaken for differences.
_MIN_THRESHOLD_FRACTION = 1 / 8
_MAX_THRESHOLD_ROW_COUNT = 10_000  # Bounds the time to estimate the threshold.


@dataclass
class PreprocessingRecord:
    """The preprocessing of a fitted table, which is repeated on new rows given to its model.

    Attributes
    ----------
    transform, weekly, unchanged
        The fields of `hiddentree.options.TransformOptions`.
    read_options
        The read options that are not the default, except for ``columns``.
    von_neumann_threshold
        A table whose `hiddentree.data.transforms.compute_von_neumann_ratio` exceeds this is taken
        to be differenced already.
    array_column_count
        The number of columns of an array, which are matched by index; 0 for any other table.
    carried_covariates
        The names, as text, of the discrete covariates, which the transform leaves as they are.
    allows_unit_roots
        Whether the user set ``transform`` to "none", which is otherwise only the default.
    selected_columns
        The read option ``columns``. It is not saved, since new rows are matched by the fit's names.
    """

    transform: str = "none"
    weekly: bool = False
    unchanged: str = "down"
    read_options: dict[str, Any] = field(default_factory=dict)
    von_neumann_threshold: float = _DEFAULT_VON_NEUMANN_THRESHOLD
    array_column_count: int = 0
    carried_covariates: tuple[str, ...] = ()
    allows_unit_roots: bool = False
    selected_columns: Sequence[Hashable] = ()

    @classmethod
    def from_saved(cls, saved_fields: Mapping[str, Any]) -> Self:
        """Build the record from a result of `to_saved`. Raise ValueError if a field is invalid."""
        options = TransformOptions.from_mixed_settings(saved_fields)
        return cls(
            transform=options.transform or "none",
            weekly=options.weekly,
            unchanged=options.unchanged,
            read_options=ReadOptions.from_settings(
                saved_fields["reading"]
            ).get_non_default_options(),
            von_neumann_threshold=float(saved_fields["moves_above"]),
            array_column_count=int(saved_fields["width"]),
            carried_covariates=tuple(saved_fields.get("untransformed", ())),
            allows_unit_roots=saved_fields.get("allows_unit_roots", False),
        )

    def to_saved(self) -> dict[str, Any]:
        """Return the fields, under their keys in a saved tree."""
        return {
            "transform": self.transform,
            "weekly": self.weekly,
            "unchanged": self.unchanged,
            "reading": self.read_options,
            "moves_above": self.von_neumann_threshold,
            "width": self.array_column_count,
            "allows_unit_roots": self.allows_unit_roots,
        } | ({"untransformed": self.carried_covariates} if self.carried_covariates else {})

    @property
    def prediction_read_options(self) -> dict[str, Any]:
        """The read options for new rows, which need not be in the period of the fit."""
        options = self.read_options
        return {name: options[name] for name in options if name not in ("start", "end")}

    @property
    def has_panel(self) -> bool:
        """Whether new rows are transformed within each subject, and are then indexed by it."""
        return "cluster_column" in self.read_options and (self.transform != "none" or self.weekly)

    @property
    def options(self) -> dict[str, Any]:
        """The options of the transform, and those of the reader that are not the default."""
        return self.read_options | {
            **({"columns": self.selected_columns} if self.selected_columns else {}),
            "transform": self.transform,
            "weekly": self.weekly,
            "unchanged": self.unchanged,
        }


class PreprocessedTable:
    """A ``table`` with the ``options`` of its transform. Reading it updates the attributes.

    With ``allows_unit_roots`` and no transform, a unit root in a time series gets a note instead of
    an error.

    Attributes
    ----------
    notes
        The notes of the reader and of the transform.
    preprocessing
        The record to store with the fit.
    is_time_ordered
        Whether the rows are known to be in time order.
    row_count
        The length of an untransformed table in memory, whose chunks label each row by its index.
    category_columns
        The columns of a DataFrame that have the dtype ``category``.
    process_labels
        The columns that `read_time_series` returned, as text.
    """

    row_count: int | None = None
    category_columns: Collection[Hashable] = ()
    process_labels: Sequence[str] = ()

    def __init__(
        self, table: Table, options: TransformOptions, *, allows_unit_roots: bool = False
    ) -> None:
        self.table = table
        self._allows_unit_roots = allows_unit_roots
        self._transform_options = options
        self.notes: list[Note] = []
        self.is_time_ordered = False
        read_options = table.options.get_non_default_options()
        read_options.pop("columns", None)  # The fitted model stores its column names.
        self.preprocessing = PreprocessingRecord(
            transform=options.transform or "none",
            weekly=options.weekly,
            unchanged=options.unchanged,
            read_options=read_options,
            allows_unit_roots=options.transform == "none",
            selected_columns=table.options.columns,
        )
        if isinstance(table.data, np.ndarray):
            variable_axis = 0 if table.options.transpose else 1
            self.preprocessing.array_column_count = table.data.shape[variable_axis]
        elif hasattr(table.data, "iloc"):
            self.category_columns = {
                table.data.columns[j]
                for j, dtype in enumerate(table.data.dtypes.tolist())
                if dtype.kind == "O" and dtype.name == "category"  # The name is slow to compute.
            }

    @property
    def _has_transform(self) -> bool:
        """Whether the rows are differenced, or resampled to weeks."""
        return self._transform_options.has_differencing or self._transform_options.weekly

    @property
    def _rejects_unit_roots(self) -> bool:
        """Whether a unit root is an error, as it is unless the user has chosen a transform."""
        return self._transform_options.transform is None

    def stream_samples[Outcome](
        self, consume: ChunkConsumer[Outcome], fit_options: FitOptions
    ) -> Outcome:
        """Pass the preprocessed rows to ``consume``, in chunks, and return its result.

        ``consume`` is called as in `hiddentree.data.table.Table.stream_samples`. The columns
        that ``fit_options`` names in ``kinds``, ``given``, ``weights`` or ``counts`` are never
        excluded. With a transform, all rows form a single chunk, and a change has the weight and
        the discrete covariates of its later row.
        """
        validate_column_roles(self.table.options, fit_options)
        weight_columns = _get_weight_columns(fit_options)
        if self._has_transform:
            self.is_time_ordered = True
            frame = self._read_samples_in_time_order(fit_options, self._rejects_unit_roots)
            _validate_weight_lengths(fit_options, len(frame))
            return consume([self.build_chunk(frame)])
        if not (isinstance(self.table.data, Path) or self.table.options.transpose):
            self.row_count = len(self.table.data)
        outcome = self.table.stream_samples(
            consume,
            # A frequency table is usually sorted, and is not a time series.
            reject_unit_roots=self._rejects_unit_roots and fit_options.counts is None,
            protected_columns=_get_protected_columns(fit_options),
            weight_columns=weight_columns,
        )
        self.notes = self.table.note_records
        self.is_time_ordered = self.table.has_time_index
        return outcome

    def read_ordered_rows(self, fit_options: FitOptions | None) -> pd.DataFrame:
        """Return all rows after the transform, oldest first, with no test for a unit root.

        ``fit_options`` is None for a directed fit.
        """
        if fit_options is not None:
            return self._read_samples_in_time_order(fit_options, reject_unit_roots=False)
        frame = self._read_series_rows()
        return self._transform_rows(frame) if self._has_transform else frame

    def build_chunk(self, frame: pd.DataFrame) -> Chunk:
        """Return ``frame``, some of the rows of `read_ordered_rows`, with their clusters."""
        if self.table.panel is None:
            return Chunk.from_frame(frame)
        chunk = Chunk.from_frame(frame.reset_index(drop=True))
        chunk.cluster_codes = self.table.panel.get_cluster_codes(frame.index)
        if chunk.cluster_codes is not None:
            chunk.period_codes = rank_periods(frame.index)
        return chunk

    def read_events(self) -> pd.DataFrame:
        """Return every row as an event, in input order. Raise for a transform or clusters."""
        if self.table.options.cluster_column is not None:
            raise InputError(
                "bin cannot be combined with cluster_column, since events form one recording; "
                "omit one of them",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        if self._has_transform:
            raise InputError(
                "bin cannot be combined with transform or weekly, since events are not prices; "
                "omit one of them",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        return self.table.read_events()

    def read_time_series(self) -> pd.DataFrame:
        """Return a row for every time step of every trial, with NaN for a missing step.

        The index is that of `hiddentree.data.time_index.steps.insert_missing_steps`. Unless the
        option ``transform`` is set, the columns are checked for unit roots.
        """
        frame = self._read_series_rows()
        self.notes = self.table.note_records
        unit_root_notes = self._check_unit_roots(frame) if self._rejects_unit_roots else []
        if self._has_transform:
            frame = renumber_steps(self._transform_rows(frame, insert_missing_rows=True))
        else:
            frame, step_notes = insert_missing_steps(frame)
            self.notes += step_notes
        self.notes += unit_root_notes
        self.process_labels = list(map(str, frame))
        return frame

    def _read_series_rows(self) -> pd.DataFrame:
        """Return the untransformed rows of a directed fit, sorted by subject, trial and time."""
        frame = self.table.read_time_ordered_rows(recognises_clusters=True, recognises_diaries=True)
        self._record_panel_columns()
        return frame

    def _check_unit_roots(self, frame: pd.DataFrame) -> list[Note]:
        """Return a note if columns of ``frame``, from `_read_series_rows`, have a unit root.

        Raise instead if ``frame`` is a single series, unless unit roots are allowed.
        """
        stop_rows = 1 + np.flatnonzero(~get_continuation_mask(frame.index))
        trial_lengths = np.diff(stop_rows, prepend=0, append=len(frame))
        names = find_unit_roots_within_trials(Chunk.from_frame(frame), trial_lengths)
        if len(trial_lengths) == 1 and not self._allows_unit_roots:
            raise_if_unit_root(names)
        text = (
            f"The values of {format_names(names)} have a unit root, like prices, and were fitted "
            "as they are. To fit their changes, set the option transform to returns or difference."
        )
        return [Note(text, NoteCode.INPUT_SUSPECT)] if names else []

    def _record_panel_columns(self) -> None:
        """Record the columns of any panel, since a few new rows are too few to recognise them."""
        if (panel := self.table.panel) and not panel.is_trials:
            read_options = self.preprocessing.read_options
            read_options.setdefault("cluster_column", str(panel.labels.name))
            if panel.time_names:
                read_options["time_column"] = panel.time_names

    def _read_samples_in_time_order(
        self, fit_options: FitOptions, reject_unit_roots: bool
    ) -> pd.DataFrame:
        """Return the rows of an undirected fit with ``fit_options``, after any transform.

        ``reject_unit_roots`` raises if the input has columns such as price levels.
        """
        protected_columns = _get_protected_columns(fit_options)
        frame = self.table.read_time_ordered_rows(
            reject_unit_roots=reject_unit_roots,
            recognises_clusters=True,
            protected_columns=protected_columns,
        )
        self._record_panel_columns()
        if not self._has_transform:
            return frame
        get_index = make_index_lookup(frame.columns.tolist(), "column in weights or counts")
        names = [frame.columns[get_index(name)] for name in _get_weight_columns(fit_options) or ()]
        covariate_names = find_discrete_covariates(frame, fit_options.given, protected_columns)
        self.preprocessing.carried_covariates = tuple(map(str, covariate_names))
        return self._transform_variables(frame, names + covariate_names)

    def _transform_variables(
        self, frame: pd.DataFrame, carried_names: list[Hashable]
    ) -> pd.DataFrame:
        """Transform ``frame``, except that ``carried_names`` keep the values of the later rows."""
        if not carried_names:
            return self._transform_rows(frame)
        names = list(dict.fromkeys(carried_names))
        changes = self._transform_rows(frame.drop(columns=names))
        return append_carried_columns(changes, frame, names, self._transform_options)

    def _transform_rows(
        self, frame: pd.DataFrame, *, insert_missing_rows: bool = False
    ) -> pd.DataFrame:
        """Return the time-ordered ``frame`` after any weekly resampling and differencing.

        With ``insert_missing_rows``, a row of NaN is inserted for each skipped time step before
        differencing. This sets ``notes`` and, for first differences,
        ``preprocessing.von_neumann_threshold``.
        """
        options = self._transform_options
        prices, alignment_notes = align_prices(frame, options, keep_empty_rows=insert_missing_rows)
        # The errors and the notes name the input's times, which the insertion replaces by steps.
        differences, difference_notes = compute_differences(prices, options)
        if insert_missing_rows:
            prices, step_notes = insert_missing_steps(prices)
            alignment_notes += step_notes
            differences, _ = compute_differences(prices, options)
        self.notes = [*self.table.note_records, *alignment_notes, *difference_notes]
        if options.transform == "difference":
            threshold = _compute_von_neumann_threshold(prices, differences)
            self.preprocessing.von_neumann_threshold = threshold
        return differences


def _get_weight_columns(options: FitOptions) -> list[str] | None:
    """Return the columns in ``options.weights`` and ``options.counts``; None if neither is set."""
    sources = [source for source in (options.weights, options.counts) if source is not None]
    names = [str(source) for source in sources if isinstance(source, str | int)]
    return names if sources else None


def _validate_weight_lengths(options: FitOptions, row_count: int) -> None:
    """Raise unless each array of weights or counts has the transformed table's ``row_count``."""
    for name, source in ("weights", options.weights), ("counts", options.counts):
        if np.ndim(source) and len(source) != row_count:
            raise InputError(
                f"{name} has {len(source):,} values, but the transform leaves {row_count:,} rows: "
                "add the values to the table as a column, and pass its name",
                ErrorCode.INVALID_OPTION,
            )


def _get_protected_columns(options: FitOptions) -> dict[str, bool]:
    """Map each column that ``options`` name, which is never excluded, to whether it is discrete."""
    is_discrete_by_name = {
        str(name): not (isinstance(kind, str) and kind == "continuous")
        for name, kind in (options.kinds or {}).items()
    }
    return (
        dict.fromkeys(map(str, options.given), False)
        | is_discrete_by_name
        | dict.fromkeys(_get_weight_columns(options) or (), False)
    )


def _compute_von_neumann_threshold(prices: pd.DataFrame, differences: pd.DataFrame) -> float:
    """Return a von Neumann ratio that separates ``prices`` from their ``differences``.

    The threshold is the geometric mean of the two tables' ratios, but at least a fixed fraction of
    the ratio of ``differences``.
    """
    price_ratio, difference_ratio = (
        compute_von_neumann_ratio(frame.iloc[:_MAX_THRESHOLD_ROW_COUNT])
        for frame in (prices, differences)
    )
    return max(
        math.sqrt(price_ratio * difference_ratio), _MIN_THRESHOLD_FRACTION * difference_ratio
    )
