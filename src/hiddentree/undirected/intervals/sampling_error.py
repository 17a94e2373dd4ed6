"""From a statistic's influence function to its standard error, and to a confidence interval."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import stdtrit

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.statistics.sampling_design import SamplingDesign

TAIL_PROBABILITY = 0.025  # On each side of a 95% interval.
CRITICAL_Z = 1.959963984540054  # The normal quantile at 1 - `TAIL_PROBABILITY`.
MIN_DIVISOR = 1e-12
MAX_ABS_CORRELATION = 1 - 1e-12  # Keeps Fisher's z finite.


class SamplingError(NamedTuple):
    """The sampling error of a statistic, or of an array of statistics.

    Attributes
    ----------
    standard_error
        The estimate of the statistic's standard deviation.
    degrees_of_freedom
        Those of ``standard_error``. With fewer than 1, the data do not bound the statistic.
    design_effect
        The variance, divided by that for independent rows.
    """

    standard_error: FloatArray
    degrees_of_freedom: FloatArray
    design_effect: FloatArray | float = 1.0


class _IndependentUnits:
    """Rows or clusters, along the last axis, with these ``proportions`` of the total weight.

    Each unit is the sum of ``frequencies`` equal, independent parts.
    """

    def __init__(self, proportions: FloatArray, frequencies: FloatArray) -> None:
        self.proportions = proportions
        self._frequencies = frequencies
        self._variance_factors = 1 / np.maximum(frequencies - proportions, MIN_DIVISOR)
        concentration = np.vecdot(proportions, proportions / frequencies)
        self._unit_count = (concentration > 0) / np.maximum(concentration, MIN_DIVISOR)

    def estimate_sum_error(self, terms: FloatArray, has_heavy_tails: bool) -> SamplingError:
        """Return the error of the sum of the centered ``terms``, one for each unit.

        ``has_heavy_tails`` is as in `SampledRows.estimate_error`.
        """
        variances = terms**2
        variances *= self._variance_factors
        variance = variances.sum(axis=-1)
        degrees_of_freedom = np.full_like(variance, self._unit_count - 1)
        if has_heavy_tails:
            squared_sum = np.vecdot(variances, variances / self._frequencies)
            with np.errstate(invalid="ignore"):  # `fmin` ignores the NaN from a variance of 0.
                degrees_of_freedom = np.fmin(degrees_of_freedom, 2 * variance**2 / squared_sum)
        return SamplingError(np.sqrt(variance), np.asarray(degrees_of_freedom))


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Evenly spaced rows of a table, or all of them, with their part of the sampling design.

    Attributes
    ----------
    weights
        Each row's sampling weight times its frequency.
    frequencies
        The number of identical rows that each row represents.
    unit_indices
        Each row's independent unit, or None if the rows are independent.
    sampling_fraction
        The proportion of the table's rows that are in the sample.
    """

    weights: FloatArray
    frequencies: FloatArray
    unit_indices: IndexArray | None
    sampling_fraction: float

    @classmethod
    def from_design(cls, design: SamplingDesign, rows: IndexArray | slice) -> Self:
        """Select ``rows`` from a table that has this ``design``."""
        row_count = design.row_count
        weights = frequencies = np.broadcast_to(1.0, row_count)[rows].copy()
        if design.weights is not None:
            weights = design.weights.values[rows]
            if design.weights.frequencies is not None:
                frequencies = design.weights.frequencies[rows]
        unit_indices = design.unit_indices[rows] if design.has_dependent_rows else None
        return cls(weights, frequencies, unit_indices, len(weights) / row_count)

    def compute_proportions(self, observed_mask: BoolArray) -> FloatArray:
        """Return each row's proportion of the total weight in ``observed_mask`` (..., rows)."""
        if observed_mask.all():
            return self._complete_units[0].proportions
        return _normalize_weights(self.weights * observed_mask)

    def _sum_by_unit(self, values: FloatArray) -> FloatArray:
        """Return the sums of ``values`` (..., rows) within the independent units."""
        assert self.unit_indices is not None
        return np.apply_along_axis(partial(np.bincount, self.unit_indices), -1, values)

    def _build_units(self, weights: FloatArray) -> tuple[_IndependentUnits, _IndependentUnits]:
        """Return the rows with these ``weights`` as if independent, and their independent units."""
        rows = _IndependentUnits(_normalize_weights(weights), self.frequencies)
        if self.unit_indices is None:
            return rows, rows
        return rows, _IndependentUnits(self._sum_by_unit(rows.proportions), np.ones(1))

    @cached_property
    def _complete_units(self) -> tuple[_IndependentUnits, _IndependentUnits]:
        """The result of `_build_units` that all statistics with no missing row share."""
        return self._build_units(self.weights)

    def estimate_error(
        self,
        influence: FloatArray,
        observed_mask: BoolArray,
        has_heavy_tails: bool = False,
        table_inflation: FloatArray | float = 1.0,
    ) -> SamplingError:
        """Return the error of the weighted mean of ``influence`` in the rows of ``observed_mask``.

        Dependent rows are summed within their units, and each unit's squared sum is corrected for
        the unit's proportion of the weight (Bell and McCaffrey 2002). The degrees of freedom are
        the effective number of units less 1. If ``has_heavy_tails``, they are at most
        Satterthwaite's, which are few if a few units dominate the variance.

        The last axis of both arrays is that of the rows. Any other is that of several statistics.
        Their ``table_inflation``, the variance inflation in the whole table, is used if
        ``sampling_fraction`` is below 1, since evenly spaced rows depend less on each other.
        """
        if observed_mask.all():
            rows, units = self._complete_units
        else:
            rows, units = self._build_units(self.weights * observed_mask)
        terms = influence - np.vecdot(rows.proportions, influence)[..., None]
        terms *= rows.proportions
        error = rows.estimate_sum_error(terms, has_heavy_tails and units is rows)
        row_variance = error.standard_error**2
        if units is not rows:
            error = units.estimate_sum_error(self._sum_by_unit(terms), has_heavy_tails)
        design_effect = error.standard_error**2 / np.maximum(row_variance, MIN_DIVISOR**2)
        if self.sampling_fraction < 1:
            design_effect = np.maximum(design_effect, table_inflation)
        variance = self.sampling_fraction * row_variance * design_effect
        return SamplingError(np.sqrt(variance), error.degrees_of_freedom, design_effect)


@dataclass(frozen=True, eq=False)
class PairTable:
    """The contingency table of an edge, or a stack of tables of independent, unweighted rows.

    Attributes
    ----------
    counts
        In effective rows, of shape (..., first column's categories, second column's categories).
    rows
        The table's rows, or None if they are independent and unweighted.
    cell_indices
        With ``rows``, each row's index in the flattened ``counts``; -1 if a value is missing.
    """

    counts: FloatArray
    rows: SampledRows | None = None
    cell_indices: IndexArray | None = None

    @cached_property
    def row_count(self) -> FloatArray:
        """The sum of ``counts``."""
        return np.asarray(self.counts.sum(axis=(-2, -1)))

    @cached_property
    def probabilities(self) -> FloatArray:
        """The proportion of the rows in each cell."""
        return self.counts / np.maximum(self.row_count, MIN_DIVISOR)[..., None, None]

    def estimate_error(self, influence: FloatArray, has_heavy_tails: bool = False) -> SamplingError:
        """Return the error of a statistic with this ``influence`` in each cell of the table.

        ``has_heavy_tails`` is as in `SampledRows.estimate_error`.
        """
        if self.rows is not None and self.cell_indices is not None:
            return self.rows.estimate_error(
                influence.take(self.cell_indices), self.cell_indices >= 0, has_heavy_tails
            )
        probabilities, influence = (
            values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])
            for values in (self.probabilities, influence)
        )
        squares = (influence - np.vecdot(probabilities, influence)[..., None]) ** 2
        variance = np.vecdot(probabilities, squares)
        degrees_of_freedom = self.row_count - 1
        standard_error = np.sqrt(variance / np.maximum(degrees_of_freedom, 1))
        if has_heavy_tails and variance > 0:
            kurtosis = np.vecdot(probabilities, np.square(squares, out=squares)) / variance**2
            degrees_of_freedom = np.minimum(degrees_of_freedom, 2 * self.row_count / kurtosis)
        return SamplingError(standard_error, degrees_of_freedom)


def _normalize_weights(weights: FloatArray) -> FloatArray:
    """Return ``weights`` divided by their sum over the last axis."""
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), MIN_DIVISOR))


def compute_bound_offsets(
    estimate: FloatArray, degrees_of_freedom: FloatArray, critical_values: FloatArray
) -> FloatArray:
    """Return the signed distances of two bounds from ``estimate``, in standard errors.

    ``critical_values`` (..., 2) has the distances toward zero and away from zero for a known
    variance. They are scaled by the ratio of Student's quantile to the normal quantile.
    """
    t_ratio = stdtrit(np.maximum(degrees_of_freedom, 1), 1 - TAIL_PROBABILITY) / CRITICAL_Z
    distances = np.where((estimate < 0)[..., None], critical_values[..., ::-1], critical_values)
    return np.asarray(distances * [-1, 1] * t_ratio[..., None])


def bound_correlation(
    correlation: FloatArray,
    error: SamplingError,
    critical_values: FloatArray,
    resolution: FloatArray | float = 0.0,
) -> FloatArray:
    """Return the interval (..., 2) of a statistic ``correlation``, symmetric in Fisher's z.

    ``critical_values`` is as in `compute_bound_offsets`. ``resolution`` is the change in
    ``correlation`` from moving one row to an adjacent cell of its table. A table with an empty cell
    can have no sample variance, so the standard error counts as at least that much.
    """
    correlation = np.clip(correlation, -MAX_ABS_CORRELATION, MAX_ABS_CORRELATION)
    offsets = compute_bound_offsets(correlation, error.degrees_of_freedom, critical_values)
    # 1 - |r| is a mean of squares, so it is at least its own standard error. A larger error has
    # another source, such as estimated thresholds, and is unbounded on the scale of z near ±1.
    max_magnitude = np.maximum(1 - error.standard_error, 0)
    pivot = np.clip(correlation, -max_magnitude, max_magnitude)
    z_error = error.standard_error / (1 - pivot**2)
    distances = np.maximum(
        abs(
            np.tanh(np.arctanh(pivot)[..., None] + offsets * z_error[..., None]) - pivot[..., None]
        ),
        abs(offsets) * np.asarray(resolution)[..., None],
    )
    bounds = (correlation[..., None] + np.sign(offsets) * distances).clip(-1, 1)
    return np.where((error.degrees_of_freedom < 1)[..., None], [-1.0, 1.0], bounds)
