"""Removal of exact lags and differences of a process, which would compete for its edges."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.preprocessing.collinearity import DuplicateProcess
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

_MIN_CORRELATION = 1 - 1e-6  # It allows for rounding to about four significant digits.
_MIN_CHANGE_COUNT = 20  # Empirical: processes with fewer changes can match by chance.
_SCREENED_STEP_COUNT = 100  # A limit on cost: all pairs are compared only at so many steps.


def drop_derived_processes(
    series: TimeSeries, raw_series: TimeSeries, covariate_names: Collection[Hashable], max_lag: int
) -> tuple[TimeSeries, list[DuplicateProcess], list[Note]]:
    """Drop each process that is, up to scale and offset, a lag or first difference of another.

    Return the remaining ``series``, the dropped copies at lags up to ``max_lag``, and notes. If a
    process and its difference start at the same value in ``raw_series``, the former is a cumulative
    sum, and is dropped instead. Covariates are ignored, and at least two other processes remain.
    """
    names = [name for name in series.names if name not in covariate_names]
    raw_series = raw_series.select_processes_by_name(names)
    scales = np.reshape([series.scale_by_name[name] for name in names], (-1, 1))
    changes = np.diff(raw_series.values / scales, prepend=np.nan)
    text_by_name: dict[Hashable, str] = {}
    copies = []
    # The longest lag comes first, so that each copy is joined to the earliest process.
    for lag in range(max_lag, -1, -1):
        steps = np.flatnonzero(series.step_indices > max(lag, 1))
        sources = changes if lag else np.diff(changes, prepend=np.nan)
        for source, target, sign in _find_proportional_rows(sources, changes, steps, lag):
            original_name, name = names[source], names[target]
            if text_by_name.keys() & {original_name, name} or len(names) - len(text_by_name) <= 2:
                continue
            if lag:
                step_count = len(series.step_indices)
                copies.append(DuplicateProcess(original_name, name, sign, step_count, lag))
                text_by_name[name] = f"is {original_name!r} at lag {lag}, and has no other edge"
            elif raw_series.values[source, 0] == raw_series.values[target, 0] != 0:
                text_by_name[original_name] = f"is the cumulative sum of {name!r}, and was excluded"
            else:
                text_by_name[name] = f"is the difference of {original_name!r}, and was excluded"
    notes = [
        Note(f"{name!r} {text}.", NoteCode.INPUT_DROPPED) for name, text in text_by_name.items()
    ]
    if notes:
        series = series.select_processes_by_name(
            [name for name in series.names if name not in text_by_name]
        )
    return series, copies, notes


def _find_proportional_rows(
    sources: FloatArray, targets: FloatArray, steps: IndexArray, lag: int
) -> Iterator[tuple[int, int, int]]:
    """Yield (source, target, sign) if a target at ``steps`` is a multiple of a delayed source."""
    sample = steps[:: max(1, len(steps) // _SCREENED_STEP_COUNT)]
    correlations = abs(_correlate_rows(targets[:, sample], sources[:, sample - lag]))
    np.fill_diagonal(correlations, 0)
    for target in np.flatnonzero(correlations.max(axis=1, initial=0) > _MIN_CORRELATION).tolist():
        source = int(correlations[target].argmax())
        pair = np.array([targets[target, steps], sources[source, steps - lag]])
        correlation = _correlate_rows(pair[:1], pair[1:]).item()
        change_count = np.count_nonzero(abs(pair.prod(axis=0)) > 0)
        if abs(correlation) > _MIN_CORRELATION and change_count >= _MIN_CHANGE_COUNT:
            yield source, target, int(np.sign(correlation))


def _correlate_rows(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the uncentered correlation of each pair of rows, over the steps observed in both."""
    first_mask, second_mask = np.isfinite(first), np.isfinite(second)
    first, second = replace_nan_with_zero(first), replace_nan_with_zero(second)
    norms = np.sqrt((first**2 @ second_mask.T) * (first_mask @ second.T**2))
    return np.asarray(first @ second.T / np.maximum(norms, np.finfo(float).tiny))
