"""The preprocessing steps in order, from a validated series to standardized residuals."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.preprocessing.collinearity import (
    DuplicateProcess,
    drop_collinear_processes,
)
from hiddentree.directed.preprocessing.derived_processes import drop_derived_processes
from hiddentree.directed.preprocessing.deterministic_components import (
    remove_deterministic_components,
)
from hiddentree.directed.preprocessing.outliers import mask_outliers
from hiddentree.directed.preprocessing.panel_effects import select_panel_effects
from hiddentree.directed.preprocessing.usable_processes import (
    standardize_usable_processes,
    validate_usable_process_count,
)
from hiddentree.directed.statistics.regression import residualize_processes
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import format_names
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.options import DirectedOptions
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

_MIN_STEPS_PER_COVARIATE_TERM = 30  # Empirical: the tests ignore these degrees of freedom.
# Relative to the process, and about the precision of float32. A smaller residual is that of a
# time index, or of a function of the covariates.
_MIN_RESIDUAL_STD = 1e-7


class PreprocessedSeries(NamedTuple):
    """The standardized processes to learn from, the duplicates that were excluded, and notes."""

    time_series: TimeSeries
    duplicates: list[DuplicateProcess]
    notes: list[Note]


def preprocess_series(
    raw_series: TimeSeries,
    covariate_names: Sequence[Hashable],
    season: str | Sequence[float],
    max_lag: int,
    level: float = DirectedOptions.level,
) -> PreprocessedSeries:
    """Mask outliers, regress out deterministic components and covariates, and drop collinearity.

    ``season`` is "auto", "none" or a sequence of periods. The processes that remain are
    standardized and sorted by `TimeSeries.sort_processes`. The covariates enter at lags up to twice
    ``max_lag``, and are then excluded, as are unusable processes. Raise `InputError` if fewer than
    two processes remain.
    """
    raw_series, outlier_notes = mask_outliers(raw_series)
    raw_series, panel_notes = select_panel_effects(raw_series, level)
    series, exclusion_notes = standardize_usable_processes(raw_series, min_process_count=2)
    series, lagged_copies, derived_notes = drop_derived_processes(
        series, raw_series, covariate_names, max_lag
    )
    exclusion_notes += derived_notes
    residuals, seasonal_notes = remove_deterministic_components(series, season, level)
    notes = [*outlier_notes, *panel_notes, *exclusion_notes, *seasonal_notes]

    covariate_mask = np.array([name in covariate_names for name in series.names])
    if covariate_mask.any():
        order = min(
            2 * max_lag,  # A covariate's lag to a source adds to the source's lag to its target.
            len(series.step_indices) // (_MIN_STEPS_PER_COVARIATE_TERM * covariate_mask.sum()),
            series.max_history_length,
        )
        values = _regress_out_covariates(
            residuals.values, covariate_mask, series.step_indices, order
        )
        residuals = replace(residuals, values=values)
        text = f"All edges are conditional on {format_names(covariate_names)} at lags 0 to {order}."
        notes.append(Note(text, NoteCode.PREPROCESSING))

    residuals = replace(residuals, panel_layout=None).standardize_processes()
    deterministic_names = [
        name
        for name, scale in residuals.scale_by_name.items()
        if scale < _MIN_RESIDUAL_STD * series.scale_by_name[name] and name not in covariate_names
    ]
    if deterministic_names:
        names = format_names(deterministic_names)
        text = f"No residual variance after preprocessing, so given no edges: {names}."
        notes.append(Note(text, NoteCode.INPUT_DROPPED))
    excluded_names = {*covariate_names, *deterministic_names}
    residuals = replace(residuals, panel_layout=series.panel_layout).sort_processes()
    if excluded_names:
        residuals = residuals.select_processes_by_name(
            [name for name in residuals.names if name not in excluded_names]
        )
    reasons = [note for note in notes if note.code is NoteCode.INPUT_DROPPED]
    if covariate_mask.any():
        text = f"The processes in given get no edges: {format_names(covariate_names)}."
        reasons.append(Note(text, NoteCode.INPUT_DROPPED))
    validate_usable_process_count(len(residuals.names), 2, reasons)
    residuals, duplicates, duplicate_notes = drop_collinear_processes(residuals, series)
    return PreprocessedSeries(residuals, lagged_copies + duplicates, notes + duplicate_notes)


def _regress_out_covariates(
    values: FloatArray, covariate_mask: BoolArray, step_indices: IndexArray, max_lag: int
) -> FloatArray:
    """Return the residuals of ``values`` given the covariates at lags 0 to ``max_lag``.

    ``covariate_mask`` flags the rows of ``values`` that are covariates.
    """
    covariates = replace_nan_with_zero(values[covariate_mask])
    lagged_covariates = [
        np.roll(covariates, lag, axis=1) * (step_indices >= lag) for lag in range(max_lag + 1)
    ]
    intercept = np.ones(len(step_indices))
    return residualize_processes(values, np.vstack([intercept, *lagged_covariates]))
