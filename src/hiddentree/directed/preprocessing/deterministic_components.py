"""Removal of trends, cycles and level shifts. Series that share one appear to drive each other.

Each is a group of functions of time. If some process shows it, it is offered to the regression of
every process, since processes that are adjusted alike keep their relations.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
from scipy.fft import dct
from scipy.special import fdtrc

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.preprocessing.change_points import find_change_points
from hiddentree.directed.preprocessing.seasonality import Periodogram, build_fourier_basis
from hiddentree.directed.preprocessing.time_regression import (
    TimeRegression,
    prewhiten_first_order,
)
from hiddentree.directed.preprocessing.usable_processes import MIN_STEP_COUNT
from hiddentree.directed.statistics.regression import residualize_processes
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import format_names
from hiddentree.graph import BoolArray, IndexArray

# Limits on cost.
_MAX_TREND_DEGREE = 12
_MAX_LINE_COUNT = 6
_MAX_TERM_COUNT = 400
_MAX_BASIS_SIZE = 30_000_000  # Terms times steps.
_MAX_OPERATION_COUNT = 1e11  # Values times the square of the terms.
# Empirical budgets for degrees of freedom.
_MIN_STEPS_PER_TERM = 2
_MIN_STEPS_PER_TREND_TERM = 100
# The cosines that estimate a trend's background. Empirical: it trades variance against bias.
_BACKGROUND_TERM_COUNT = 36
# A given period loses one harmonic untested for so many steps, and at least the six of a monthly
# cycle.
_STEPS_PER_UNTESTED_HARMONIC = 40
_MIN_UNTESTED_HARMONIC_COUNT = 6
# Each term that is fitted to each of N trials of T steps shifts a z statistic by up to √(N / T)
# (Nickell 1981). With T at least this multiple of N, that is at most 0.2.
_MIN_TRIAL_LENGTH_PER_TRIAL = 25


def remove_deterministic_components(
    series: TimeSeries, season: str | Sequence[float], level: float
) -> tuple[TimeSeries, list[Note]]:
    """Return ``series`` less the cycles of ``season``, trends and level shifts, and notes.

    A few long trials are each adjusted as a single one. From other trials only explicit periods are
    removed, since standardization has removed their time effects. If ``season`` is "none", nothing
    is removed. ``level`` is the significance level of each component.
    """
    values = series.values
    step_count = values.shape[1]
    if 1 < series.trial_count <= series.trial_length / _MIN_TRIAL_LENGTH_PER_TRIAL:
        trials = [remove_deterministic_components(t, season, level) for t in series.split_trials()]
        notes = dict.fromkeys(note for _, notes in trials for note in notes)
        return replace(series, values=np.hstack([trial.values for trial, _ in trials])), [*notes]
    if season == "none" or step_count < MIN_STEP_COUNT:
        return series, []
    max_term_count = min(
        step_count // _MIN_STEPS_PER_TERM,
        _MAX_TERM_COUNT,
        int(np.sqrt(_MAX_OPERATION_COUNT / values.size)),
        max(_MAX_BASIS_SIZE // step_count, 2),
    )
    if series.trial_count > 1:
        if isinstance(season, str):
            return series, []
        times = series.panel_layout.period_indices if series.panel_layout else series.step_indices
        counts = (_count_untested_harmonics(p, step_count, max_term_count) for p in season)
        bases = map(build_fourier_basis, repeat(times), season, counts)
        residuals = residualize_processes(values, np.vstack([np.ones(step_count), *bases]))
        return replace(series, values=residuals), [
            Note(_describe_cycles(season), NoteCode.PREPROCESSING)
        ]

    regression = TimeRegression(values)
    change_points = _remove_level_shifts(regression)
    periods = _remove_cycles(regression, season, level, max_term_count)
    if periods and not change_points:  # A cycle may mask a shift.
        change_points = _remove_level_shifts(regression)
    texts = []
    if _remove_trend(regression, level):
        texts.append("Polynomial trends were removed.")
    if change_points:
        texts.append(f"Level shifts were removed, at the steps {format_names(change_points)}.")
    if periods:
        texts.append(_describe_cycles(periods))
    terms_by_name = dict(zip(series.names, regression.bases, strict=True))
    series = replace(series, values=regression.residuals, time_terms_by_name=terms_by_name)
    return series, [Note(text, NoteCode.PREPROCESSING) for text in texts]


def _remove_level_shifts(regression: TimeRegression) -> list[int]:
    """Add the level shifts of its residuals to ``regression``, and return their steps."""
    process_count, step_count = regression.residuals.shape
    change_points = find_change_points(regression.residuals)
    basis = (np.arange(step_count) >= np.reshape(change_points, (-1, 1))).astype(np.float64)
    return change_points if regression.add_terms([basis] * process_count).any() else []


def _remove_trend(regression: TimeRegression, level: float) -> bool:
    """Add a polynomial to ``regression`` if it is significant at the familywise ``level``.

    Without a trend, the slowest cosine transforms of a prewhitened process have the variance of the
    next ones. That is an F test, which allows for both persistence and heavy tails.
    """
    process_count, step_count = regression.residuals.shape
    max_degree = min(_MAX_TREND_DEGREE, max(_MAX_BASIS_SIZE // step_count, 1))
    degree = int(np.clip(step_count // _MIN_STEPS_PER_TREND_TERM, 1, max_degree))
    transforms = dct(prewhiten_first_order(regression.residuals), norm="ortho")
    powers = transforms[:, : degree + 1 + _BACKGROUND_TERM_COUNT] ** 2
    ratios = powers[:, : degree + 1].mean(axis=1) / (powers[:, degree + 1 :].mean(axis=1) + 1e-30)
    if fdtrc(degree + 1, _BACKGROUND_TERM_COUNT, ratios.max()) > level / process_count:
        return False
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, step_count), degree).T
    return bool(regression.add_terms([np.array(basis[1:], np.float64)] * process_count).any())


def _remove_cycles(
    regression: TimeRegression, season: str | Sequence[float], level: float, max_term_count: int
) -> list[float]:
    """Add the periods in ``season``, or else those detected, to ``regression``, and return them.

    Detection takes the strongest line that remains, and then tests the multiples of its period.
    """
    steps = np.arange(regression.residuals.shape[1])
    periodogram = Periodogram.from_residuals(regression.residuals, max_term_count // 2)
    periods = []

    def add_cycle(period: float, harmonic_counts: IndexArray) -> BoolArray:
        """Offer each process its first harmonics of ``period``, and return which accept them."""
        nonlocal periodogram
        counts = np.minimum(harmonic_counts, (max_term_count - regression.term_counts).clip(0) // 2)
        basis = build_fourier_basis(steps, period, counts.max())
        accepted_mask = regression.add_terms((basis[: 2 * k] for k in counts), season != "auto")
        if accepted_mask.any():
            periodogram = Periodogram.from_residuals(regression.residuals, max_term_count // 2)
            periods.append(period)
        return accepted_mask

    if not isinstance(season, str):
        for period in sorted(season):
            min_count = _count_untested_harmonics(period, len(steps), max_term_count // len(season))
            add_cycle(period, np.maximum(periodogram.count_harmonics(period), min_count))
        return periods
    process_mask = np.ones(len(regression.residuals), bool)
    for _ in range(_MAX_LINE_COUNT):
        cycle = periodogram.find_strongest_cycle(process_mask, level)
        if cycle is None:
            break
        if not add_cycle(cycle.period, cycle.harmonic_counts)[cycle.process]:
            process_mask[cycle.process] = False  # Its line would be found again.
        if nested_cycle := periodogram.find_nested_cycle(cycle.period, level):
            add_cycle(nested_cycle.period, nested_cycle.harmonic_counts)
    return periods


def _count_untested_harmonics(period: float, step_count: int, max_term_count: int) -> int:
    """Return the number of harmonics of a given ``period`` that every process loses."""
    count = max(_MIN_UNTESTED_HARMONIC_COUNT, step_count // _STEPS_PER_UNTESTED_HARMONIC)
    return int(min(count, period // 2, max_term_count // 2))


def _describe_cycles(periods: Sequence[float]) -> str:
    """Return the note on the removal of cycles with ``periods``, in steps."""
    rounded_periods = dict.fromkeys(f"{p:.0f}" if p >= 100 else f"{p:.3g}" for p in periods)
    return f"Seasonal cycles were removed, with periods of {', '.join(rounded_periods)} steps."
