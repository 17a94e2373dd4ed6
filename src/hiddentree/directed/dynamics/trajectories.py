"""The trajectories of a fit's hidden processes, from any series of its observed processes."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import STEP_COLUMN
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import Table
from hiddentree.data.time_index.steps import insert_missing_steps
from hiddentree.data.transforms import align_prices
from hiddentree.diagnostics import ErrorCode
from hiddentree.directed.dynamics.fitted_series import FittedSeries
from hiddentree.directed.events import BinnedEvents
from hiddentree.directed.preprocessing.usable_processes import validate_numeric_processes
from hiddentree.directed.series_input import open_series_table, read_time_series
from hiddentree.directed.statistics.smoothing import smooth_processes
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import InputError, UnknownColumnError, format_names
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray
from hiddentree.options import TransformOptions
from hiddentree.process_dynamics import HiddenProcessModel
from hiddentree.progress import report_progress


@report_progress("Smoothing")
def tabulate_hidden_trajectories(
    fit_record: FitRecord, model: HiddenProcessModel | None, data: Any
) -> pd.DataFrame:
    """Return the posterior mean of each hidden process of ``model`` at each row of ``data``."""
    graph = fit_record.graph
    names = graph.nodes[: graph.observed_count]
    column_labels = list(map(str, names)) if model is None else model.column_labels
    series, step_by_label = _read_labelled_series(fit_record, data, column_labels)
    if model is None:
        return pd.DataFrame(index=step_by_label.index, columns=[])
    values = _standardize_series(_match_processes(series, names, column_labels), model)
    matrices = model.state_space.whitening_matrices
    trajectories = smooth_processes(matrices, values, series.step_indices)[len(values) :]
    return pd.DataFrame(
        trajectories.T[step_by_label.to_numpy()], step_by_label.index, list(graph.hidden_nodes)
    )


def _read_labelled_series(
    fit_record: FitRecord, data: Any, column_labels: list[str]
) -> tuple[TimeSeries, pd.Series]:
    """Read ``data`` with the options of the fit, and return it with the step of each row label.

    If ``data`` is a table with all of ``column_labels``, no other column is read.
    """
    settings = fit_record.preprocessing.prediction_read_options
    bin_width = (fit_record.provenance or {}).get("options", {}).get("bin")
    if bin_width is not None:
        events = open_series_table(data, **settings).read_events()
        series = BinnedEvents.from_frame(events, bin_width).to_time_series()
        return series, pd.Series(series.step_indices).rename_axis(STEP_COLUMN)
    options = TransformOptions.from_mixed_settings(fit_record.preprocessing.options)
    if isinstance(data, str | os.PathLike | Table) or hasattr(data, "columns"):
        with suppress(UnknownColumnError):
            column_settings = {"columns": column_labels, "exclude_columns": ()}
            return _read_and_locate_rows(data, settings | column_settings, options)
    return _read_and_locate_rows(data, settings, options)


def _read_and_locate_rows(
    data: Any, read_options: dict[str, Any], options: TransformOptions
) -> tuple[TimeSeries, pd.Series]:
    """Return the series in ``data``, which may be one unit of a panel, and `_locate_rows` of it."""
    table = open_series_table(data, **read_options).table
    table = Table(table.data, table.options)  # The caller's own table is not changed.
    table.requires_named_columns = False
    return read_time_series(PreprocessedTable(table, options)), _locate_rows(table, options)


def _locate_rows(table: Table, options: TransformOptions) -> pd.Series:
    """Map the label of each row of ``table``, after the transform, to its index among all steps."""
    rows = PreprocessedTable(table, TransformOptions("none")).read_ordered_rows(None)
    input_index, input_labels = rows.index.unique(), _get_input_labels(table, rows)
    if options.weekly or (options.has_differencing and isinstance(rows.index, pd.DatetimeIndex)):
        rows, _ = align_prices(rows, options)
    index = rows.index.unique()
    steps, _ = insert_missing_steps(pd.DataFrame({"row": np.arange(len(index))}, index))
    if options.has_differencing:
        steps = steps[steps.index.get_level_values(STEP_COLUMN) > 0]
    row_indices = steps["row"].reset_index(drop=True).dropna().astype(np.int64)
    if input_labels is not None and not options.weekly:
        labels = input_labels[input_index.get_indexer(index)[row_indices]]
        return pd.Series(row_indices.index, labels)
    if index.names == [None] and isinstance(table.data, pd.DataFrame):
        index = (table.data.columns if table.options.transpose else table.data.index)[index]
    elif index.names == [None]:  # The reader labels a file's rows by their line numbers.
        index -= index[0]
    return table.restore_subject_labels(
        pd.DataFrame({"step": row_indices.index}, index[row_indices])
    )["step"]


def _get_input_labels(table: Table, rows: pd.DataFrame) -> pd.Index | None:
    """Return the labels in a DataFrame of the distinct ``rows`` that were read from ``table``.

    Return None for any other input, if its labels repeat, or if the reader reshaped it.
    """
    data = table.data
    if not isinstance(data, pd.DataFrame) or table.options.transpose or not data.index.is_unique:
        return None
    if len(rows) < len(data) and not rows.columns.isin(data.columns).all():
        return None
    return data.index[table.row_numbers][~rows.index.duplicated()]


def _match_processes(
    series: TimeSeries, names: Sequence[Hashable], column_labels: list[str]
) -> TimeSeries:
    """Return the fitted processes ``names`` of ``series``, or raise `InputError` if one is absent.

    They are matched by ``column_labels`` or by name. Unnamed columns are matched by index.
    """
    labels = list(map(str, series.names))
    expected_labels = [column_labels, list(map(str, names))]
    if series.names == tuple(range(len(labels))):
        expected_labels = [labels] * (len(labels) == len(names))
    for candidate_labels in expected_labels:
        if set(candidate_labels) <= set(labels):
            indices = list(map(labels.index, candidate_labels))
            return replace(series.select_processes(indices), names=tuple(names))
    raise InputError(
        f"the data must have the {len(names)} fitted processes {format_names(names)}, but have "
        f"{len(labels)}: {format_names(series.names)}",
        ErrorCode.UNKNOWN_COLUMN,
    )


def _standardize_series(series: TimeSeries, model: HiddenProcessModel) -> FloatArray:
    """Return the observed processes of ``model``, preprocessed and in the units of its fit.

    If the fit subtracted only the means, a series with no fixed effects is centred on those, so
    that its level counts. A series that is too short for the preprocessing is only centred.
    """
    validate_numeric_processes(series)
    covariate_names = [series.names[index] for index in model.covariate_indices]
    try:
        fitted = FittedSeries.from_raw_series(
            series, covariate_names, model.season, model.max_lag, model.level
        )
        values = fitted.aligned.values * fitted.scales[:, None]
    except InputError:
        fitted = FittedSeries(
            series, replace(series, panel_layout=None), (), "none", model.max_lag, model.level
        )
        values = series.values - fitted.means[:, None]
    values = values[model.observed_indices]
    if model.has_fixed_means and fitted.is_only_centred:
        values += (fitted.means[model.observed_indices] - model.means)[:, None]
    return values / model.scales[:, None]
