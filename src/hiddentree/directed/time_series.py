"""A multivariate time series of one or more trials, concatenated along the time axis."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from hiddentree.directed.panel_layout import PanelLayout
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.resampling.schemes import MIN_BLOCK_COUNT

# Empirical limits on the order of an autoregression. Each trades long lags against sample size.
_TRIAL_STEPS_PER_LAG = 3  # Lags consume at most a third of a trial.
_MIN_USABLE_STEP_FRACTION = 0.25  # Of the observed steps, those that must have a complete history.
_OBSERVED_STEPS_PER_LAG = 8
# About 45 times the machine epsilon, for values scaled to at most 1: less is rounding error.
_MIN_STD = 1e-14
_SORT_KEY_DECIMALS = 9  # Rescaling a column changes only later decimals.


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The values of several processes at equally spaced time steps.

    Attributes
    ----------
    names
        The name of each process.
    values
        Shape (processes, steps of all trials), with NaN for missing values.
    step_indices
        The index of each step within its trial, so a lag ``l`` exists where it is at least ``l``.
    nominal_names
        The processes whose values are the codes of three or more text categories.
    collinear_names
        The processes that summed to zero, so that each is a mixture of the others.
    panel_layout
        The unit and the time of each step, and the fixed effects; None for a single trial.
    scale_by_name
        The raw value of one unit of each process that has been standardized.
    time_terms_by_name
        The groups of functions of time that were regressed out of each process of a single trial.
    """

    names: tuple[Hashable, ...]
    values: FloatArray
    step_indices: IndexArray
    nominal_names: frozenset[Hashable] = frozenset()
    collinear_names: frozenset[Hashable] = frozenset()
    panel_layout: PanelLayout | None = None
    scale_by_name: Mapping[Hashable, float] = field(default_factory=dict)
    time_terms_by_name: Mapping[Hashable, Sequence[FloatArray]] = field(default_factory=dict)

    @cached_property
    def trial_length(self) -> int:
        """The median length of the trials, each weighted by its number of steps."""
        return int(np.median(self._trial_lengths.repeat(self._trial_lengths)))

    @property
    def max_history_length(self) -> int:
        """The largest number of initial steps of a trial that may serve only as regressors."""
        return max(1, self.trial_length // _TRIAL_STEPS_PER_LAG)

    @cached_property
    def _trial_lengths(self) -> IndexArray:
        return np.diff(np.flatnonzero(self.step_indices == 0), append=len(self.step_indices))

    @cached_property
    def trial_count(self) -> int:
        """The number of trials."""
        return len(self._trial_lengths)

    @property
    def has_unit_levels(self) -> bool:
        """Whether each unit's mean is subtracted. Every step then depends on all its others."""
        return self.panel_layout is not None and self.panel_layout.has_unit_levels

    @cached_property
    def indices_by_step(self) -> list[IndexArray]:
        """Entry ``k`` holds the column indices in ``values`` of step ``k`` of every trial."""
        boundaries = np.bincount(self.step_indices).cumsum()[:-1]
        return np.split(np.argsort(self.step_indices, kind="stable"), boundaries)

    @cached_property
    def complete_history_lengths(self) -> IndexArray:
        """For each step, the number of consecutive complete steps that precede it in its trial.

        A step is complete if every process is observed. The entry of an incomplete step is -1.
        """
        return compute_history_lengths(np.isnan(self.values).sum(axis=0) == 0, self.step_indices)

    @cached_property
    def residual_dof_fraction(self) -> float:
        """The fraction of the degrees of freedom left after subtracting the fixed effects."""
        effect_count = self.panel_layout.effect_count if self.panel_layout else 0
        return 1 - effect_count / len(self.step_indices)

    def list_nominal_names(self) -> list[Hashable]:
        """Return the ``nominal_names`` that are among ``names``, in the order of ``names``."""
        return [name for name in self.names if name in self.nominal_names]

    def select_processes(self, indices: Sequence[int] | IndexArray) -> Self:
        """Return the processes at ``indices``, in that order."""
        names = tuple(self.names[index] for index in indices)
        return replace(self, names=names, values=self.values[np.asarray(indices, dtype=np.int64)])

    def select_processes_by_name(self, names: Sequence[Hashable]) -> Self:
        """Return the processes called ``names``, in that order."""
        return self.select_processes([self.names.index(name) for name in names])

    def split_trials(self) -> list[Self]:
        """Return each trial as a series of its own."""
        start_indices = np.flatnonzero(self.step_indices == 0)[1:]
        return [
            replace(self, values=values, step_indices=np.arange(values.shape[1]), panel_layout=None)
            for values in np.split(self.values, start_indices, axis=1)
        ]

    def sort_processes(self) -> Self:
        """Return the processes in ascending order of their autocovariance at lag 1.

        The processes must already be standardized. Random draws and greedy searches then depend on
        neither the names nor the order of the columns. Only exact duplicates tie, and they keep
        their order.
        """
        autocovariances = [np.nansum(row[1:] * row[:-1]) / len(row) for row in self.values]
        order = np.argsort(np.round(autocovariances, _SORT_KEY_DECIMALS), kind="stable")
        return self.select_processes(order)

    def standardize_processes(self) -> Self:
        """Return the processes less the fixed effects of ``panel_layout``, with unit variance.

        A process with no other variation becomes zero.
        """
        standardized_values = np.zeros_like(self.values)
        scale_by_name = dict.fromkeys(self.names, 0.0)
        for name, row, raw_row in zip(self.names, standardized_values, self.values, strict=True):
            observed_mask = ~np.isnan(raw_row)
            if not observed_mask.any():
                continue
            observed = slice(None) if observed_mask.all() else observed_mask  # A slice is no copy.
            _, max_exponent = np.frexp(np.abs(raw_row[observed]).max())
            row[:] = np.ldexp(raw_row, -max_exponent)  # Exact, and the squares cannot overflow.
            row -= row[observed].mean()
            if self.panel_layout:
                row[:] = self.panel_layout.subtract_effects(row)
                row -= row[observed].mean()
            std = row[observed].std()
            row *= 1 / std if std > _MIN_STD else 0
            scale_by_name[name] = self.scale_by_name.get(name, 1) * np.ldexp(std, max_exponent)
        return replace(self, values=standardized_values, scale_by_name=scale_by_name)

    def get_resampling_groups(self) -> IndexArray | None:
        """Return the unit of each step or else its trial, given `MIN_BLOCK_COUNT` of them."""
        if self.panel_layout and self.panel_layout.unit_count >= MIN_BLOCK_COUNT:
            return self.panel_layout.unit_indices
        if self.trial_count >= MIN_BLOCK_COUNT:
            return np.cumsum(self.step_indices == 0) - 1
        return None

    def draw_bootstrap_sample(self, block_count: int, rng: np.random.Generator) -> Self:
        """Return a bootstrap sample of `get_resampling_groups`, or else of ``block_count`` blocks.

        The blocks are moving blocks. The first step of each is set to missing, so that no lag spans
        two blocks.
        """
        step_count = len(self.step_indices)
        if (group_indices := self.get_resampling_groups()) is not None:
            groups = np.split(np.arange(step_count), 1 + np.flatnonzero(np.diff(group_indices)))
            sampled_groups = [groups[k] for k in rng.integers(len(groups), size=len(groups))]
            indices = np.concatenate(sampled_groups)
            layout = self.panel_layout
            if layout:
                unit_indices = layout.unit_indices[indices]
                if group_indices is layout.unit_indices:  # A unit that is drawn twice is two units.
                    unit_indices = np.arange(len(groups)).repeat(list(map(len, sampled_groups)))
                layout = layout.select_steps(indices, unit_indices)
            return replace(
                self,
                values=self.values[:, indices],
                step_indices=self.step_indices[indices],
                panel_layout=layout,
            )
        block_length = step_count // block_count
        block_starts = rng.integers(step_count - block_length + 1, size=(block_count, 1))
        indices = (block_starts + np.arange(block_length)).ravel()
        new_steps = np.arange(len(indices))
        boundary_mask = (new_steps % block_length == 0) | (self.step_indices[indices] == 0)
        values = np.where(boundary_mask, np.nan, self.values[:, indices])
        return replace(self, values=values, step_indices=new_steps, panel_layout=None)

    def extract_initial_steps(self, step_count: int) -> FloatArray:
        """Return the first ``step_count`` steps of each trial, padded with NaN.

        The shape is (processes, step_count, trials).
        """
        initial_mask = self.step_indices < step_count
        steps = self.step_indices[initial_mask]
        trials = (np.cumsum(self.step_indices == 0) - 1)[initial_mask]
        initial_values = np.full((len(self.values), step_count, self.trial_count), np.nan)
        initial_values[:, steps, trials] = self.values[:, initial_mask]
        return initial_values


def compute_history_lengths(observed_mask: BoolArray, step_indices: IndexArray) -> IndexArray:
    """Count the consecutive observed steps that precede each step within its trial.

    The count is -1 at a step that is itself missing.

    >>> observed_mask = np.array([True, True, False, True, True, True])
    >>> compute_history_lengths(observed_mask, np.array([0, 1, 2, 3, 4, 0])).tolist()
    [0, 1, -1, 0, 1, 0]
    """
    lengths = np.arange(len(step_indices))
    if not observed_mask.all():
        last_missing_indices = np.maximum.accumulate(np.where(observed_mask, -1, lengths))
        lengths -= last_missing_indices + 1
    return np.minimum(step_indices, lengths, out=lengths)


def compute_max_feasible_lag(history_lengths: IndexArray, max_lag: int) -> int:
    """Return the largest order, up to ``max_lag``, that leaves a regression enough complete steps.

    ``history_lengths`` is the output of `compute_history_lengths`. At least
    `_MIN_USABLE_STEP_FRACTION` of the observed steps must have a history of that order, and there
    must be `_OBSERVED_STEPS_PER_LAG` observed steps for each lag. The result may be 0.
    """
    length_counts = np.bincount(np.minimum(history_lengths, max_lag) + 1, minlength=2)[1:]
    usable_counts = length_counts[::-1].cumsum()[::-1]  # Entry k: the steps with k lags or more.
    observed_count = usable_counts[0]
    order = np.count_nonzero(usable_counts >= _MIN_USABLE_STEP_FRACTION * observed_count) - 1
    return int(min(order, observed_count // _OBSERVED_STEPS_PER_LAG))
