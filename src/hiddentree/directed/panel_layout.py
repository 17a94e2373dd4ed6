"""The units and times of several trials, and the subtraction of their fixed effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import lsqr

from hiddentree.graph import FloatArray, IndexArray

_SOLVER_TOLERANCE = 1e-11
# Relative to the variation within units, and about the precision of float32. A process with a
# smaller residual is a sum of fixed effects, as an age is.
_MIN_RELATIVE_RESIDUAL = 1e-7


@dataclass(frozen=True, eq=False)
class PanelLayout:
    """The unit and the time of each step of several trials, and the fixed effects to subtract.

    Attributes
    ----------
    unit_indices
        The subject, site or recording, from 0. It has one trial or, as in a diary, several in a
        row.
    period_indices
        The time, in steps, on a clock that all units share.
    time_groupings
        The time effects. Each array gives every step a group, from 0, whose mean is subtracted.
    has_unit_levels
        Whether each unit's mean is subtracted.
    """

    unit_indices: IndexArray
    period_indices: IndexArray
    time_groupings: tuple[IndexArray, ...]
    has_unit_levels: bool = False

    @property
    def unit_count(self) -> int:
        """The number of units."""
        return int(self.unit_indices.max()) + 1

    @property
    def effect_count(self) -> int:
        """The number of means that are subtracted. A group of one step has none."""
        time_count = sum(np.count_nonzero(np.bincount(g) > 1) for g in self.time_groupings)
        return int(time_count + self.has_unit_levels * self.unit_count)

    def select_steps(self, indices: IndexArray, unit_indices: IndexArray) -> PanelLayout:
        """Return the layout of the steps at ``indices``, which now belong to ``unit_indices``."""
        time_groupings = tuple(groups[indices] for groups in self.time_groupings)
        return PanelLayout(
            unit_indices, self.period_indices[indices], time_groupings, self.has_unit_levels
        )

    def subtract_effects(self, values: FloatArray) -> FloatArray:
        """Return one process's ``values``, which may hold NaN, less its fixed effects.

        The time effects are always fitted jointly with the units' levels, by least squares, so that
        a unit that enters or leaves does not shift the others. The result is zero if the units'
        levels and the time effects explain all of ``values``.
        """
        observed_mask = ~np.isnan(values)
        deviations = subtract_group_means(values, self.unit_indices)[observed_mask]
        indicators = self._indicators if observed_mask.all() else self._indicators[observed_mask]
        sizes = indicators.sum(axis=0)
        is_unit = np.arange(len(sizes)) < self.unit_count
        # Columns of unit norm make the solver converge in a few iterations.
        scales = (is_unit | (sizes > 1)) / np.sqrt(np.maximum(sizes, 1))
        tolerances = {"atol": _SOLVER_TOLERANCE, "btol": _SOLVER_TOLERANCE}
        effects = scales * lsqr(indicators * scales, deviations, **tolerances)[0]
        residuals = deviations - indicators @ effects
        adjusted_values = values.copy()
        if np.abs(residuals).max() <= _MIN_RELATIVE_RESIDUAL * np.abs(deviations).max():
            adjusted_values[observed_mask] = 0
        elif self.has_unit_levels:
            adjusted_values[observed_mask] = residuals
        else:
            adjusted_values[observed_mask] -= indicators @ (effects * ~is_unit)
        return adjusted_values

    @cached_property
    def _indicators(self) -> csr_array:
        """The matrix with a row for each step, and a column for each unit and each time group."""
        groupings = [self.unit_indices, *self.time_groupings]
        offsets = np.cumsum([0, *(groups.max() + 1 for groups in groupings)])
        columns = (np.column_stack(groupings) + offsets[:-1]).ravel()
        row_starts = np.arange(0, len(columns) + 1, len(groupings))
        return csr_array((np.ones(len(columns)), columns, row_starts))


def subtract_group_means(values: FloatArray, group_indices: IndexArray) -> FloatArray:
    """Return ``values`` less the mean of the observed ones in each group.

    >>> subtract_group_means(np.array([1, 3, np.nan, 5]), np.array([0, 0, 1, 1])).tolist()
    [-1.0, 1.0, nan, 0.0]
    """
    observed_mask = ~np.isnan(values)
    sums = np.bincount(group_indices, np.where(observed_mask, values, 0))
    counts = np.bincount(group_indices, observed_mask)
    return np.asarray(values - (sums / np.maximum(counts, 1))[group_indices])
