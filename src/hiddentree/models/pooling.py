"""Microaggregation of a continuous column's values into the knots of its quantile function.

Sorted distinct values are averaged in disjoint pools, and all that is saved derives from those
means. So no arithmetic on a saved model recovers more than a pool's mean. An atom is a point mass:
a value that so many subjects share that it is saved exactly.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaincinv, ndtr, ndtri

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.models.disclosure import MIN_POOL_SIZE, MIN_SHARED_ROW_COUNT, get_shared_value_mask

MAX_KNOT_SCORE = 6.0  # The normal score of the last knot. One draw in 1e9 is past it.
# The pool count is this factor times the cube root of the row count. The factor is an empirical
# choice, of bias against variance, and the maximum bounds the size of a saved column.
_POOL_COUNT_FACTOR = 3
_MAX_POOL_COUNT = 96
# Empirical limits on the bin count: more bins give finer joint tables, with fewer rows per entry.
_MIN_BIN_COUNT = 8
_MAX_BIN_COUNT = 32
_ROUND_OFF_ULPS = 4  # Values this close are equal, as 0.1 + 0.2 and 0.3 are.
_MIN_RELATIVE_ROW_COUNT = 1e-9  # It keeps a value of weight 0 from having its neighbor's rank.
_INTEGER_LOWER_LIMIT = -0.5  # The lowest number that rounds to a nonnegative integer.
_STEPS_PER_KNOT_SPACING = 64  # Rounding steps of a mean. The density then errs by about 1%.
_STEPS_PER_RANGE = 4  # Rounding steps of the extremes. A step is about one standard deviation.
_MIN_RELATIVE_KNOT_SPACING = 1e-9  # It keeps the knots of adjacent atoms strictly increasing.
# The knots of a beta distribution are half a standard deviation apart, and cover its central 79%.
# `fit_quantile_function` adds the tails.
_BETA_KNOT_SCORES = np.linspace(-1.25, 1.25, 6)


class PooledValues(NamedTuple):
    """The knots of a quantile function before its tails are fitted.

    Attributes
    ----------
    normal_scores, values : ndarray of shape (knot_count,)
        The coordinates of the knots.
    atom_segments, atom_values : ndarray of shape (atom_count,)
        As in `QuantileFunction`.
    row_count : float
        The total weight of the rows.
    lower_limit : float
        The value that the lower tail approaches: about 0 for a nonnegative column, or else -inf.
    bounds : tuple of two floats
        The minimum and the maximum, rounded outward to about a quarter of the range.
    distinct_fraction : float
        The number of distinct values per row.
    """

    normal_scores: FloatArray
    values: FloatArray
    atom_segments: IndexArray
    atom_values: FloatArray
    row_count: float
    lower_limit: float
    bounds: tuple[float, float]
    distinct_fraction: float


class LazyPools:
    """The result of ``compute_pools``, which is called on first use and then discarded.

    So are the single values that it holds. A pickled copy has only the pools.
    """

    def __init__(self, compute_pools: Callable[[], PooledValues]) -> None:
        self._source: Callable[[], PooledValues] | PooledValues = compute_pools

    def get_pools(self) -> PooledValues:
        """Return the pools, which the first call computes."""
        if callable(source := self._source):
            source = self._source = source()
        return source

    def __reduce__(self) -> tuple[type[PooledValues], tuple[object, ...]]:
        return PooledValues, tuple(self.get_pools())


def pool_values(values: FloatArray, row_counts: FloatArray, is_integer: bool) -> PooledValues:
    """Pool the sorted distinct ``values`` of a column, which occur in ``row_counts`` rows each.

    Only atoms are stored exactly. With no atom and too few values for two pools, the knots are
    those of a fitted beta distribution. ``is_integer`` says whether the column holds only integers.
    """
    values, row_counts = _merge_equal_values(values, row_counts)
    row_counts = np.maximum(row_counts, _MIN_RELATIVE_ROW_COUNT * max(row_counts.sum(), 1))
    row_count = float(row_counts.sum())
    atom_indices = _find_atoms(values, row_counts)
    nonnegative_limit = _INTEGER_LOWER_LIMIT if is_integer else 0.0
    lower_limit = -np.inf if values[0] < 0 else nonnegative_limit
    if len(values) < 2 * MIN_POOL_SIZE and not len(atom_indices):  # Too few values for two pools.
        bounds = _round_extremes(values, origin=0, unit=1)
        lower_bound = max(bounds[0], lower_limit)
        knot_scores, knot_values = _fit_beta_knots(values, row_counts, lower_bound, bounds[1])
        atom_segments = atom_indices
    else:
        layout = _build_pool_layout(row_counts, atom_indices)
        pools = _average_pools(values, layout, lower_limit)
        knot_scores = pools.scores
        knot_values = pools.values
        # Rounding on a grid that the pools define gives proportional columns proportional bounds.
        half_range = knot_values[-1] / 2 - knot_values[0] / 2
        bounds = _round_extremes(values, origin=knot_values[0], unit=half_range or 1)
        if len(atom_indices):
            score_intervals = ndtri(layout.cdf[atom_indices[:, None] + np.arange(2)].clip(0, 1))
            knot_scores, knot_values = _widen_atoms(pools, score_intervals, is_integer)
        atom_segments = pools.atom_pool_indices + np.arange(len(atom_indices))
    return PooledValues(
        normal_scores=knot_scores,
        values=knot_values,
        atom_segments=atom_segments,
        atom_values=values[atom_indices],
        row_count=row_count,
        lower_limit=lower_limit,
        bounds=bounds,
        distinct_fraction=min(len(values) / row_count, 1),
    )


def choose_bin_count(row_count: float) -> int:
    """Return a continuous column's number of quantile bins.

    It is √``row_count``, rounded down and clipped to `_MIN_BIN_COUNT` and `_MAX_BIN_COUNT`.
    """
    return int(min(max(row_count**0.5, _MIN_BIN_COUNT), _MAX_BIN_COUNT))


class _PoolMeans(NamedTuple):
    """The means of the pools of one column.

    Attributes
    ----------
    scores, values, value_indices
        Each pool's weighted mean of the normal scores, of the values, and of the values' indices
        among the sorted distinct values.
    atom_pool_indices
        The indices of the pools that are atoms.
    """

    scores: FloatArray
    values: FloatArray
    value_indices: FloatArray
    atom_pool_indices: IndexArray


class _PoolLayout(NamedTuple):
    """The properties of a column's pools that depend only on its ranks.

    Attributes
    ----------
    cdf
        The proportion of rows below each distinct value, and then 1.
    value_weights
        The weight of each distinct value in the means of its pool.
    starts
        The index of each pool's first value.
    scores, value_indices
        As in `_PoolMeans`, for every pool.
    atom_mask, undersized_mask
        Whether each pool is an atom, and whether it is any other with under `MIN_POOL_SIZE` values.
    """

    cdf: FloatArray
    value_weights: FloatArray
    starts: IndexArray
    scores: FloatArray
    value_indices: FloatArray
    atom_mask: BoolArray
    undersized_mask: BoolArray


def _merge_equal_values(
    values: FloatArray, row_counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Merge the sorted ``values`` that differ only by round-off, and sum their ``row_counts``."""
    gaps = values[1:] - values[:-1]
    max_tolerance = _ROUND_OFF_ULPS * np.spacing(max(abs(values[0]), abs(values[-1])))
    if gaps.min(initial=np.inf) > max_tolerance:
        return values, row_counts
    distinct_mask = np.append(True, gaps > _ROUND_OFF_ULPS * np.spacing(abs(values[1:])))
    return values[distinct_mask], np.add.reduceat(row_counts, np.flatnonzero(distinct_mask))


def _find_atoms(values: FloatArray, row_counts: FloatArray) -> IndexArray:
    """Return the indices of the sorted distinct ``values`` that are saved as point masses.

    Such a value passes `get_shared_value_mask`, and either is the minimum or the maximum, or has
    the ``row_counts`` of a whole quantile bin. A minimum of 0 is always a point mass.
    """
    indices: IndexArray = (row_counts >= MIN_SHARED_ROW_COUNT).nonzero()[0]
    if len(indices):
        row_count = row_counts.sum()
        candidate_mask = row_counts[indices] >= row_count / choose_bin_count(row_count)
        indices = indices[candidate_mask | (indices == 0) | (indices == len(values) - 1)]
    if len(indices):
        indices = indices[get_shared_value_mask(values[indices], row_counts[indices], row_count)]
    return np.union1d(indices, [0]) if values[0] == 0 else indices


def _find_pool_starts(cdf: FloatArray, atom_indices: IndexArray, row_count: float) -> IndexArray:
    """Return the index of each pool's first value. Each of ``atom_indices`` is a pool by itself.

    ``cdf`` has the proportion of rows below each value, and then 1. The pool count grows as the
    cube root of ``row_count``, the optimal rate for a histogram, up to `_MAX_POOL_COUNT`. Pools are
    evenly spaced on the arcsine scale, on which a rank's standard error is constant.
    """
    pool_count = int(min(_POOL_COUNT_FACTOR * np.cbrt(row_count), _MAX_POOL_COUNT))
    ranks = np.sin(np.arange(pool_count) * np.pi / 2 / pool_count) ** 2
    ideal_starts = cdf.searchsorted(ranks - _MIN_RELATIVE_KNOT_SPACING)
    pool_starts = set()
    for start, stop in pairwise(sorted({0, *atom_indices, *(atom_indices + 1), len(cdf) - 1})):
        # Every pool is a run of blocks, which have MIN_POOL_SIZE values if there are as many.
        value_count = stop - start
        block_count = max(value_count // MIN_POOL_SIZE, 1)
        block_indices = np.rint((ideal_starts - start) * block_count / value_count).astype(np.int64)
        block_indices = np.minimum(np.maximum(block_indices, 0), block_count - 1)
        block_indices[-1] = max(block_indices[-1], block_count // 2)  # A range needs two knots.
        pool_starts |= {start, *(start + block_indices * value_count // block_count).tolist()}
    return np.array(sorted(pool_starts))


@memoize_by_contents
def _build_pool_layout(row_counts: FloatArray, atom_indices: IndexArray) -> _PoolLayout:
    """Return the pools of sorted distinct values with ``row_counts`` and ``atom_indices``."""
    row_count = float(row_counts.sum())
    cdf = np.append(0, np.cumsum(row_counts)) / row_count
    starts = _find_pool_starts(cdf, atom_indices, row_count)
    sizes = np.append(starts[1:], len(row_counts)) - starts
    midranks = (cdf[:-1] + cdf[1:]) / 2
    # Any weights keep a pool's mean on a locally linear curve. These ignore how often a value
    # repeats, and are lowest at the extremes, so that no value dominates its pool.
    weights = np.sqrt(midranks * (1 - midranks))
    weights /= np.add.reduceat(weights, starts).repeat(sizes)
    atom_mask = (starts[:, None] == atom_indices).any(axis=1)
    return _PoolLayout(
        cdf=cdf,
        value_weights=weights,
        starts=starts,
        scores=np.add.reduceat(weights * ndtri(midranks), starts),
        value_indices=np.add.reduceat(weights * np.arange(len(row_counts)), starts),
        atom_mask=atom_mask,
        undersized_mask=~atom_mask & (sizes < MIN_POOL_SIZE),
    )


def _average_pools(values: FloatArray, layout: _PoolLayout, lower_limit: float) -> _PoolMeans:
    """Average ``values`` in the pools of ``layout``, and round the means, except those of atoms.

    An undersized pool is dropped, unless it is an outer pool. Then the distance to the adjacent
    pool's mean is rounded by `_round_to_binade_midpoint`, and the mean exceeds ``lower_limit``.
    """
    means = np.add.reduceat(layout.value_weights * values, layout.starts)
    retained_mask = ~layout.undersized_mask
    for outer_index, inner_index in ((0, 1), (-1, -2)):
        if not retained_mask[outer_index]:
            means[outer_index] = means[inner_index] + _round_to_binade_midpoint(
                means[outer_index] - means[inner_index]
            )
            if means[outer_index] <= lower_limit:  # Rounding at most doubled the distance.
                means[outer_index] = (means[outer_index] + means[inner_index]) / 2
            retained_mask[outer_index] = True
    means = means[retained_mask]
    atom_mask = layout.atom_mask[retained_mask]
    if len(means) > 1:
        means = np.where(atom_mask, means, _round_means(means))
    return _PoolMeans(
        scores=layout.scores[retained_mask],
        values=means,
        value_indices=layout.value_indices[retained_mask],
        atom_pool_indices=atom_mask.nonzero()[0],
    )


def _round_to_binade_midpoint(values: FloatArray | np.float64) -> FloatArray:
    """Round nonzero ``values`` to the geometric mean of the two enclosing powers of two."""
    return np.asarray(np.sign(values) * np.ldexp(np.sqrt(0.5), np.frexp(values)[1]))


def _round_means(means: FloatArray) -> FloatArray:
    """Round the sorted pool ``means`` to a small fraction of the distance to their neighbors.

    From an exact mean, the few integers in a pool could be solved for.
    """
    spacings = np.concatenate([[np.inf], means[1:] - means[:-1], [np.inf]])
    neighbor_distances = np.minimum(spacings[1:], spacings[:-1])
    neighbor_distances = np.maximum(neighbor_distances, np.spacing(abs(means)))
    steps = _round_to_binade_midpoint(neighbor_distances) / _STEPS_PER_KNOT_SPACING
    return np.asarray((np.floor(means / steps) + 0.5) * steps)


def _round_extremes(values: FloatArray, origin: float, unit: float) -> tuple[float, float]:
    """Return the minimum and the maximum of sorted ``values``, rounded outward to a coarse grid.

    The grid passes through ``origin``. Its step is the multiple of ``unit`` that
    `_round_to_binade_midpoint` gives for a quarter of the range or, if there is only one value, for
    its magnitude.
    """
    step = values[-1] / _STEPS_PER_RANGE - values[0] / _STEPS_PER_RANGE
    step = unit * _round_to_binade_midpoint(np.float64(step or abs(values[0]) or 1) / unit)
    min_offset, max_offset = values[[0, -1]] / step - origin / step
    with np.errstate(over="ignore"):  # An infinite bound is not used.
        return origin + (np.ceil(min_offset) - 1) * step, origin + (np.floor(max_offset) + 1) * step


def _fit_beta_knots(
    values: FloatArray, row_counts: FloatArray, lower_bound: float, upper_bound: float
) -> tuple[FloatArray, FloatArray]:
    """Return the scores and values of a beta distribution's knots, for too few ``values`` to pool.

    The distribution spans ``lower_bound`` to ``upper_bound``, and has the rounded moments of
    ``values`` weighted by ``row_counts``, except that its variance is reduced where its density
    would be unbounded.
    """
    weights = row_counts / row_counts.sum()
    fractions = (values - lower_bound) / (upper_bound - lower_bound)
    # Two exact moments would nearly determine a few values.
    step = 1 / (2 * _STEPS_PER_RANGE if len(values) < MIN_POOL_SIZE else _STEPS_PER_KNOT_SPACING)
    exact_mean = float(weights @ fractions)
    exact_std = float(np.sqrt(weights @ (fractions - exact_mean) ** 2)) or 1
    mean, std = (np.minimum([exact_mean, exact_std], 1 - step) // step + 0.5) * step
    concentration = max(mean * (1 - mean) / std**2 - 1, 1 / min(mean, 1 - mean))
    scores = _BETA_KNOT_SCORES.copy()
    quantiles = betaincinv(mean * concentration, (1 - mean) * concentration, ndtr(scores))
    return scores, lower_bound + (upper_bound - lower_bound) * quantiles


def _widen_atoms(
    pools: _PoolMeans, score_intervals: FloatArray, is_integer: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the scores and values of the knots of ``pools``, with two knots for each atom.

    An atom's two knots have the scores in its row of ``score_intervals``. Their values lie to
    either side of the atom by half of the local spacing of distinct values, or by at most half a
    unit if ``is_integer``.
    """
    spacings = np.ones(1)
    if len(pools.values) > 1:
        spacings = np.diff(pools.values) / np.diff(pools.value_indices)
    spacings = np.pad(np.minimum(spacings, 1) if is_integer else spacings, 1, "edge")
    indices = pools.atom_pool_indices
    adjacent_spacings = spacings[indices[:, None] + np.arange(2)]
    half_widths = (0.5 - _MIN_RELATIVE_KNOT_SPACING**0.5) * adjacent_spacings
    value_intervals = pools.values[indices, None] + half_widths * [-1, 1]
    score_intervals = score_intervals.clip(-MAX_KNOT_SCORE, MAX_KNOT_SCORE)
    score_intervals += _MIN_RELATIVE_KNOT_SPACING * np.array([1, -1])
    scores = pools.scores.copy()
    values = pools.values.copy()
    scores[indices] = score_intervals[:, 0]
    values[indices] = value_intervals[:, 0]
    return (
        np.insert(scores, indices + 1, score_intervals[:, 1]),
        np.insert(values, indices + 1, value_intervals[:, 1]),
    )
