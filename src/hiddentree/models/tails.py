"""Extension of pooled knots to a full quantile function, by a parametric model of each tail.

A tail's slope is the derivative of the value with respect to the normal score. Its growth is the
derivative of the slope's logarithm: the parameter g of Tukey's g distribution.
"""

import numpy as np
lazy from scipy.special import exprel, ndtr, ndtri

from hiddentree.graph import FloatArray
from hiddentree.models.disclosure import MIN_POOL_SIZE
from hiddentree.models.pooling import MAX_KNOT_SCORE, PooledValues
from hiddentree.models.quantiles import QuantileFunction

_TAIL_KNOT_COUNT = 12  # Per tail: an empirical choice, of smoothness against the size of a file.
_TAIL_START_SCORE = 1.5  # Past this score pools are small, and are shrunk toward the tail's trend.
_GROWTH_PRIOR_STD = 0.5  # A normal tail has growth 0, and a standard log-normal one has growth 1.
# A tail of growth g has most of its variance near the score 2g, which should be within the data.
_MAX_TAIL_GROWTH = _TAIL_START_SCORE / 2
# Of the logarithm of the distance to a limit, per unit of score. A uniform column has this rate at
# the score 3. At a much higher one, the density at the limit would be a spike.
_MAX_DECAY_RATE = 3.0
# An outer pool below this score holds over about 7% of the rows: all past `_TAIL_START_SCORE`.
_MIN_FITTED_SCORE = 1.8
_MIN_FITTED_VALUE_COUNT = 6 * MIN_POOL_SIZE  # A slope and its growth take three pools a side.
_RANGE_IN_STDS = 4  # The range rule for a standard deviation.
_CONFIDENCE_Z = 2  # The conventional two standard deviations: about 2.3% in one normal tail.
_MAX_BOUND_SCORE = MAX_KNOT_SCORE - 1  # It leaves an interval of scores for the tail's knots.
_MAX_KNOT_MAGNITUDE = np.finfo(np.float64).max / 4  # Differences of such knots do not overflow.


def fit_quantile_function(pooled_values: PooledValues) -> QuantileFunction:
    """Return the quantile function through the knots ``pooled_values``, with fitted tails.

    Both tails are smoothed and extended, except where a point mass bounds the column. Knots that
    overflow or do not increase are dropped, along with their point masses.
    """
    scores = pooled_values.normal_scores
    values = pooled_values.values
    segment_count = len(scores) - 1
    # The first segment past every point mass, counted from below and from above.
    upper_start = int(pooled_values.atom_segments.max(initial=-1)) + 1
    lower_start = segment_count - int(pooled_values.atom_segments.min(initial=segment_count))
    with np.errstate(all="ignore"):  # Knots that overflow or coincide are dropped below.
        scores, values = _extend_tail(
            scores, values, upper_start, pooled_values, np.inf, pooled_values.bounds[1]
        )
        upper_knot_count = len(scores) - len(pooled_values.normal_scores)
        # The lower tail is the upper tail of the negated column.
        negated_scores, negated_values = _extend_tail(
            scores=-scores[::-1],
            values=-values[::-1],
            first_segment=lower_start + upper_knot_count,
            pooled_values=pooled_values,
            limit=-pooled_values.lower_limit,
            rounded_max=-pooled_values.bounds[0],
        )
        lower_knot_count = len(negated_scores) - len(scores)
        scores = -negated_scores[::-1]
        values = -negated_values[::-1]
        values = np.where(abs(values) < _MAX_KNOT_MAGNITUDE, values, np.nan)
        valid_mask = np.isfinite(values)
        for coordinates in (scores, values):
            valid_mask[1:] &= ~(coordinates[1:] <= np.fmax.accumulate(coordinates)[:-1])
    atom_segments = pooled_values.atom_segments + lower_knot_count
    valid_atom_mask = valid_mask[atom_segments] & valid_mask[atom_segments + 1]
    return QuantileFunction(
        knot_scores=scores[valid_mask],
        knot_values=values[valid_mask],
        atom_segments=np.cumsum(valid_mask)[atom_segments[valid_atom_mask]] - 1,
        atom_values=pooled_values.atom_values[valid_atom_mask],
    )


def _extend_tail(
    scores: FloatArray,
    values: FloatArray,
    first_segment: int,
    pooled_values: PooledValues,
    limit: float,
    rounded_max: float,
) -> tuple[FloatArray, FloatArray]:
    """Return the knots ``scores`` and ``values``, with an upper tail that stays below ``limit``.

    ``first_segment`` is the index of the first segment past every point mass. Without such a
    segment, no tail is added. Fewer than `_MIN_FITTED_VALUE_COUNT` distinct values in
    ``pooled_values``, or knots that end below `_MIN_FITTED_SCORE`, do not determine a tail's shape.
    The knots are then joined to ``rounded_max``, the column's rounded maximum, at the rank of the
    last row, if that maximum lies between ``values[-2]`` and ``limit``. Past that maximum, the tail
    is normal unless the column is skewed and has a high ``distinct_fraction``. In every other case,
    the tail is from `_fit_tail`.
    """
    if first_segment >= len(scores) - 1:
        return scores, values
    distinct_count = round(pooled_values.distinct_fraction * pooled_values.row_count)
    can_fit = scores[-1] >= _MIN_FITTED_SCORE and distinct_count >= _MIN_FITTED_VALUE_COUNT
    if not can_fit and values[-2] < rounded_max < limit:
        if values[-1] >= rounded_max:  # The mean of an undersized pool was rounded up.
            values = np.append(values[:-1], values[-2] / 2 + rounded_max / 2)
        # The midrank of the last row, or else that of the rows past the last knot.
        tail_probability = min(0.5 / max(pooled_values.row_count, 1), ndtr(-scores[-1]) / 2)
        scores = np.append(scores, min(-ndtri(tail_probability), _MAX_BOUND_SCORE))
        values = np.append(values, rounded_max)
        slope = pooled_values.bounds[1] / _RANGE_IN_STDS - pooled_values.bounds[0] / _RANGE_IN_STDS
        last_slope = (values[-1] - values[-2]) / (scores[-1] - scores[-2])
        growth = (
            np.clip(np.log(last_slope / slope), 0, _MAX_TAIL_GROWTH)
            * pooled_values.distinct_fraction
        )
    else:
        values, slope, growth = _fit_tail(
            scores, values, first_segment, pooled_values.row_count, limit
        )
    tail_scores = np.linspace(scores[-1], MAX_KNOT_SCORE, _TAIL_KNOT_COUNT + 1)[1:]
    score_offsets = tail_scores - scores[-1]
    value_offsets = slope * score_offsets * exprel(growth * score_offsets)
    limit_distance = limit - values[-1]
    if 0 < limit_distance < np.inf:
        log_decays = np.minimum(value_offsets / limit_distance, _MAX_DECAY_RATE * score_offsets)
        value_offsets = -limit_distance * np.expm1(-log_decays)
    return np.append(scores, tail_scores), np.append(values, values[-1] + value_offsets)


def _fit_tail(
    scores: FloatArray, values: FloatArray, first_segment: int, row_count: float, limit: float
) -> tuple[FloatArray, float, float]:
    """Return the smoothed ``values``, and the slope and the growth of the tail past them.

    From ``first_segment`` or the median on, the logarithm of the slope is regressed on the score.
    Its variance in a segment of m rows is about 1/m. The growth is shrunk to 0 below the BIC
    threshold for ``row_count`` rows. The outer residuals are shrunk unless their chi-square
    statistic is significant, so the quantile function of a normal column remains linear. If
    smoothing would reach ``limit``, ``values`` are returned unchanged.
    """
    start = min(max(first_segment, int(np.searchsorted(scores, 0))), len(scores) - 2)
    widths = np.diff(scores[start:])
    midpoints = scores[start:-1] + widths / 2
    precisions = np.maximum(row_count * np.diff(ndtr(scores[start:])), 1)
    log_slopes = np.log(np.diff(values[start:]) / widths)
    centered_scores = midpoints - np.average(midpoints, weights=precisions)
    mean_log_slope = np.average(log_slopes, weights=precisions)
    growth_precision = precisions @ centered_scores**2 + _GROWTH_PRIOR_STD**-2
    growth = precisions @ (centered_scores * log_slopes) / growth_precision
    growth *= _compute_shrinkage_factor(growth**2 * growth_precision, np.log(max(row_count, 2)))
    tail_mask = scores[start:-1] > _TAIL_START_SCORE
    tail_mask[-1] = True
    residuals = (log_slopes - mean_log_slope - growth * centered_scores)[tail_mask]
    chi_square = precisions[tail_mask] @ residuals**2
    degrees_of_freedom = len(residuals)
    critical_value = float(degrees_of_freedom)  # The mean of chi_square under the null hypothesis.
    if not growth:  # Rejecting a normal tail requires a significant excess over that mean.
        critical_value += _CONFIDENCE_Z * np.sqrt(2 * degrees_of_freedom)
    log_slopes[tail_mask] -= residuals * (1 - _compute_shrinkage_factor(chi_square, critical_value))
    smoothed_values = values[start] + np.cumsum(np.exp(log_slopes) * widths)
    if smoothed_values[-1] < limit:
        values = np.append(values[: start + 1], smoothed_values)
    # Past the data, the growth is its upper confidence limit: a predictive distribution is wider.
    tail_growth = min(max(growth, 0) + _CONFIDENCE_Z * growth_precision**-0.5, _MAX_TAIL_GROWTH)
    slope = np.exp(log_slopes[-1] + min(growth, _MAX_TAIL_GROWTH) * widths[-1] / 2)
    return values, slope, tail_growth


def _compute_shrinkage_factor(chi_square: float, threshold: float) -> float:
    """Return the positive-part James-Stein factor for ``chi_square``: 0 up to ``threshold``."""
    return 1 - threshold / max(chi_square, threshold)
