"""The tests of which fixed effects several trials have: time effects, and the units' levels.

Either kind makes processes predict each other, if it is kept. Subtracting one that is absent has a
cost too: the time effects of two recordings take half of their degrees of freedom, and demeaning
makes the initial values of independent trials dependent.
"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc, ndtr

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.panel_layout import subtract_group_means
from hiddentree.directed.time_series import TimeSeries, compute_history_lengths
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

# Both empirical: more lags fit the dynamics better, but also absorb more of a unit's level.
_TRIAL_STEPS_PER_LAG = 8
_MAX_AUTOREGRESSIVE_ORDER = 4
# Demeaning lowers each autocovariance by the variance that the dynamics give a unit's mean, and
# levels raise it by their own variance. The two biases break even where the levels double the
# variance of the means.
_BREAK_EVEN_VARIANCE_RATIO = 2
# At that point the mean of a unit's past explains this fraction of the variance of white noise,
# divided by the unit's length: the integral of u / (1 + u) from 0 to 1.
_BREAK_EVEN_FRACTION = 1 - np.log(2)
# Over T steps from one start, a random walk's mean and linear trend, as contrasts of unit norm,
# have the variances T² / 3 and T² / 10.
_RANDOM_WALK_VARIANCE_RATIO = 10 / 3


def select_panel_effects(series: TimeSeries, level: float) -> tuple[TimeSeries, list[Note]]:
    """Return ``series`` with the fixed effects that some process shows in its layout, and notes.

    The candidates are the steps since each trial's start, the periods, and the units. Each is
    tested at ``level``, with Bonferroni's correction for the processes. Levels must also be large
    enough to bias a fit more than demeaning does. All processes then lose the same effects, since
    different filters would distort the lags between them.
    """
    layout = series.panel_layout
    if layout is None:
        return series, []
    process_level = level / len(series.names)
    scaled_series = replace(series, panel_layout=None).standardize_processes()
    residuals = [
        _prewhiten(subtract_group_means(row, layout.unit_indices), series.step_indices)
        for row in scaled_series.values
    ]
    periods = np.unique(layout.period_indices, return_inverse=True)[1]
    candidates = {"step since their start": series.step_indices, "time": periods}
    if np.array_equal(periods, series.step_indices):
        del candidates["step since their start"]
    time_groupings = []
    texts = []
    for description, groups in candidates.items():
        if any(_test_equal_means(row, groups) < process_level for row in residuals):
            residuals = [subtract_group_means(row, groups) for row in residuals]
            time_groupings.append(groups)
            texts.append(f"The mean of the units at each {description} was removed.")
    layout = replace(layout, time_groupings=tuple(time_groupings), has_unit_levels=False)
    can_have_levels = np.bincount(layout.unit_indices).max() > 2
    if can_have_levels and _has_unit_levels(
        replace(scaled_series, panel_layout=layout), process_level
    ):
        layout = replace(layout, has_unit_levels=True)
        texts.append(f"The own level of each of {layout.unit_count:,} units was removed.")
    notes = [Note(text, NoteCode.PREPROCESSING) for text in texts]
    if not can_have_levels:
        text = (
            "With two steps for each unit, its own level cannot be separated from its dynamics, so "
            "correlated levels appear as edges."
        )
        notes.append(Note(text, NoteCode.INPUT_SUSPECT))
    return replace(series, panel_layout=layout), notes


def _prewhiten(values: FloatArray, step_indices: IndexArray) -> FloatArray:
    """Return the AR(1) residuals of ``values``. A step with no predecessor keeps its value."""
    previous_values = np.nan_to_num(np.roll(values, 1)) * (step_indices > 0)
    coefficient = np.nansum(values * previous_values) / (np.nansum(values**2) or 1)
    return np.asarray(values - coefficient * previous_values)


def _test_equal_means(values: FloatArray, group_indices: IndexArray) -> float:
    """Return the p-value of the F test that the groups of the centred ``values`` have mean zero."""
    counts = np.bincount(group_indices, ~np.isnan(values))
    values = np.where(counts[group_indices] > 1, values, np.nan)
    group_count = np.count_nonzero(counts > 1)
    within_dof = counts[counts > 1].sum() - group_count
    within_ss = np.nansum(subtract_group_means(values, group_indices) ** 2)
    between_ss = np.nansum(values**2) - within_ss
    if between_ss <= 0:
        return 1
    with np.errstate(divide="ignore"):
        ratio = between_ss / group_count / (within_ss / within_dof)
    return float(fdtrc(group_count, within_dof, ratio))


def _has_unit_levels(series: TimeSeries, process_level: float) -> bool:
    """Return whether the units of ``series`` have their own levels, besides its time effects.

    Either of two tests may show them, at ``process_level``. The first is `_test_unit_levels`, and
    the processes that it selects must typically be past the break-even point. It has no power under
    a unit root, so the second is an F test of whether the units' means differ by more than those of
    random walks from one start.
    """
    layout = series.panel_layout
    assert layout is not None
    dof = layout.unit_count - 1
    selected_ratios = []
    for values in map(layout.subtract_effects, series.values):
        ratio = _compute_level_variance_ratio(values, layout.unit_indices)
        if fdtrc(dof, dof, ratio / _RANDOM_WALK_VARIANCE_RATIO) < process_level:
            return True
        if _test_unit_levels(values, series) < process_level:
            selected_ratios.append(ratio)
    return bool(selected_ratios and np.median(selected_ratios) > _BREAK_EVEN_VARIANCE_RATIO)


def _test_unit_levels(values: FloatArray, series: TimeSeries) -> float:
    """Return the p-value of the hypothesis that all units of ``series`` have one level.

    Under it, the mean of a unit's earlier ``values`` adds nothing to their autoregression, whatever
    the initial values and the persistence. The test of its coefficient is one-sided, and robust to
    heteroskedasticity. The result is 1 if that mean explains less than at the break-even point.
    """
    assert series.panel_layout is not None
    unit_indices = series.panel_layout.unit_indices
    order = int(np.clip(series.trial_length // _TRIAL_STEPS_PER_LAG, 1, _MAX_AUTOREGRESSIVE_ORDER))
    observed_mask = ~np.isnan(values)
    rows = np.flatnonzero(compute_history_lengths(observed_mask, series.step_indices) >= order)
    unit_starts = np.searchsorted(unit_indices, unit_indices[rows])
    cumulative_sums = np.cumsum([replace_nan_with_zero(values[None])[0], observed_mask], axis=1)
    cumulative_sums = np.pad(cumulative_sums, ((0, 0), (1, 0)))
    past_sums, past_counts = cumulative_sums[:, rows - order] - cumulative_sums[:, unit_starts]
    has_past = past_counts > 0
    rows = rows[has_past]
    regressors = np.vstack([np.ones(len(rows)), values[rows - np.arange(1, order + 1)[:, None]]])
    responses = np.array([values[rows], past_sums[has_past] / past_counts[has_past]])
    coefficients = np.linalg.lstsq(regressors @ regressors.T, regressors @ responses.T)[0]
    residuals = responses - coefficients.T @ regressors
    products = residuals.prod(axis=0)
    unit_length = observed_mask.sum() / series.panel_layout.unit_count
    min_squared_sum = _BREAK_EVEN_FRACTION * (residuals**2).sum(axis=1).prod()
    if products.sum() ** 2 * unit_length <= min_squared_sum:
        return 1
    return float(ndtr(-products.sum() / np.linalg.norm(products)))


def _compute_level_variance_ratio(values: FloatArray, unit_indices: IndexArray) -> float:
    """Return the variance of the units' means, relative to what the dynamics of ``values`` explain.

    The latter is estimated from the units' linear trends. Under short memory both contrasts have
    the same variance, and a transient that decays within a unit contributes to both.
    """
    observed_indices = np.flatnonzero(~np.isnan(values))
    units = unit_indices[observed_indices]
    centred_values = values[observed_indices] - values[observed_indices].mean()
    contrasts = np.ones(len(units)), subtract_group_means(observed_indices.astype(float), units)
    level_ss, trend_ss = (
        (np.bincount(units, c * centred_values) ** 2 / np.bincount(units, c**2).clip(0.5)).sum()
        for c in contrasts  # Two steps have a squared norm of 0.5, and fewer have no trend.
    )
    return float(level_ss / trend_ss) if trend_ss else 0
