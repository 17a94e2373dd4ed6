"""Finding sets of columns whose sum is constant, such as shares or a full set of dummy columns.

Such columns are dependent whatever process produced them (Pearson 1897, Chayes 1960). Each column
is regressed on those of smaller variance. A nearly perfect fit whose coefficients round to -1, 0
or 1 proposes a sum, which is reported only if it is constant, up to rounding, in every row.

The parameter ``values`` has the shape (rows, columns), with NaN for a missing value.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.gaussian import GaussianStatistics
from hiddentree.statistics.ising import IsingStatistics

_MAX_REGRESSED_COLUMN_COUNT = 500  # The regressions take cubic time: about 30 ms for this many.
_MAX_TARGET_COUNT = 50  # Bounds the time for a table of many nearly duplicate columns.
# Any p + 1 rows satisfy some linear equation in p columns. This many further rows must confirm it.
_MIN_CONFIRMING_ROW_COUNT = 5  # Empirical.
# Rounding may explain a sum's variance only if it is at most this proportion of its terms' total
# variance. Empirical: it admits whole percentages, but not binary columns, whose ratio is over 1/3.
_MAX_ROUNDING_VARIANCE_RATIO = 0.05
# A bound on a sum's variance over that expected from rounding: the largest ratio for one column.
_MAX_VARIANCE_FACTOR = 3
_MAX_SIGNIFICANT_DIGIT_COUNT = 6  # Those that single precision always preserves.
# A residual is examined if rounding, as inferred from this many rows, explains this share of its
# variance. Both are empirical, and only save time: the share is about 1 for a constant sum.
_SCREEN_ROW_COUNT = 64
_MIN_ROUNDING_SHARE = 0.05
_MIN_T_STATISTIC = 4  # Of a term's coefficient: about 1% for 200 irrelevant columns together.
_RIDGE = 1e-10  # Added to the correlation matrix's diagonal, so that it is positive definite.
_MAX_COLLINEAR_VARIANCE_RATIO = 100 * _RIDGE  # Exact collinearity gives a ratio of `_RIDGE`.
_MIN_SUM_OF_SQUARES = 1e-280  # Products of smaller deviations are denormal, and so imprecise.
_FLOAT_TOLERANCE = 1e-12  # The relative error of a sum of thousands of doubles is below it.


class ConstantSum(NamedTuple):
    """The indices of columns whose sum is constant once any others are subtracted from it."""

    added_indices: tuple[int, ...]
    subtracted_indices: tuple[int, ...]

    @classmethod
    def from_signs(cls, indices: IndexArray, signs: FloatArray) -> Self:
        """Split the columns ``indices`` by ``signs``, so that the smaller part is subtracted."""
        parts = (tuple(sorted(indices[signs == sign].tolist())) for sign in (1, -1))
        return cls(*sorted(parts, key=lambda part: (-len(part), part)))


def find_constant_sums(values: FloatArray) -> list[ConstantSum]:
    """Return the sums and differences of columns that are constant in the rows of ``values``.

    A sum needs only its own columns to be observed in a row. The difference of two columns is not
    reported, since they are then one variable.
    """
    varying_indices = np.flatnonzero(np.fmin.reduce(values) < np.fmax.reduce(values))
    sums = {
        constant_sum
        for indices in _iter_regression_columns(values, varying_indices)
        for constant_sum in _search_by_regression(values, indices)
    }
    # The sum of all columns needs no regression, so it is found even if they outnumber the rows.
    has_plain_sum = any(not constant_sum.subtracted_indices for constant_sum in sums)
    signs = np.ones(len(varying_indices))
    if not has_plain_sum and _is_constant_sum(values.take(varying_indices, axis=1), signs):
        sums.add(ConstantSum.from_signs(varying_indices, signs))
    return sorted(sums)


def may_have_constant_sum(statistics: PairwiseStatistics, is_exhaustive: bool) -> bool:
    """Return False if complete ``statistics`` show that `find_constant_sums` can be skipped.

    It would double the time of a Gaussian or a binary fit. The screen of binary columns misses some
    sums, so it applies only unless ``is_exhaustive``.
    """
    if not statistics.is_complete:
        return True
    if isinstance(statistics, IsingStatistics):
        return is_exhaustive or _may_have_dummies_or_constant_total(statistics)
    is_wide = statistics.column_count > _MAX_REGRESSED_COLUMN_COUNT
    if isinstance(statistics, GaussianStatistics) and not is_wide:
        # No sum has a lower ratio of variances than the correlation matrix's least eigenvalue.
        shift = _MAX_ROUNDING_VARIANCE_RATIO * np.eye(statistics.column_count)
        with suppress(np.linalg.LinAlgError):
            return bool(np.isnan(np.linalg.cholesky(statistics.correlation - shift)[-1, -1]))
    return True


def _may_have_dummies_or_constant_total(statistics: IsingStatistics) -> bool:
    """Return whether binary columns may include a full set of dummies, or all sum to a constant."""
    joint_counts = statistics.joint_high_counts
    row_count = statistics.row_counts.item()
    # A constant total has no covariance with the first column.
    high_counts, first_counts = joint_counts.diagonal().tolist(), joint_counts[0].tolist()
    if sum(first_counts) * row_count == high_counts[0] * sum(high_counts):
        return True
    if joint_counts.min() > 0:
        return False
    # Every row has a dummy of the set: a given one, or one that never occurs together with it.
    is_exclusive = (joint_counts == 0).astype(np.float64)
    counts = np.array(high_counts, np.float64)
    while counts.any():
        remaining_counts = counts * (counts + is_exclusive @ counts >= row_count)
        if np.array_equal(remaining_counts, counts):
            return True
        counts = remaining_counts
    return False


def _drop_incomplete_rows(values: FloatArray) -> FloatArray:
    """Return the rows of ``values`` that have no missing value."""
    incomplete_mask = np.isnan(values).any(axis=1)
    return values[~incomplete_mask] if incomplete_mask.any() else values


def _iter_regression_columns(values: FloatArray, indices: IndexArray) -> Iterator[IndexArray]:
    """Yield up to two subsets of the columns ``indices`` that have enough complete rows to regress.

    Columns are added from the most complete to the least. The first subset keeps half of the rows,
    in which rare dummies are more likely to occur, and the second has as many columns as possible.
    """
    missing_mask = np.isnan(values)[:, indices]
    order = missing_mask.sum(axis=0).argsort(kind="stable")[:_MAX_REGRESSED_COLUMN_COUNT]
    incomplete_rows = missing_mask[missing_mask.any(axis=1)][:, order]
    row_counts = len(values) - np.logical_or.accumulate(incomplete_rows, axis=1).sum(axis=0)
    is_feasible = row_counts > np.arange(len(order)) + _MIN_CONFIRMING_ROW_COUNT
    keeps_half = is_feasible & (2 * row_counts >= len(values))
    for column_count in sorted({keeps_half.sum(), is_feasible.sum()} - {0, 1}):
        yield indices[order[:column_count]]


def _search_by_regression(values: FloatArray, indices: IndexArray) -> Iterator[ConstantSum]:
    """Yield the constant sums that regressions propose, in the complete rows of ``indices``."""
    rows = _drop_incomplete_rows(values.take(indices, axis=1))
    deviations = rows - rows.mean(axis=0)
    covariance = deviations.T @ deviations
    order = covariance.diagonal().argsort(kind="stable")
    # The variance of extreme numbers may overflow or underflow.
    is_usable = (np.ptp(rows, axis=0) > 0) & np.isfinite(covariance.diagonal())
    order = order[(is_usable & (covariance.diagonal() > _MIN_SUM_OF_SQUARES))[order]]
    scales = np.sqrt(covariance.diagonal()[order])
    correlation = covariance[np.ix_(order, order)] / np.outer(scales, scales)
    correlation += _RIDGE * np.eye(len(order))
    # Row j of the inverse Cholesky factor is the residual of column j, scaled to unit variance. Its
    # squares are therefore the variances of the residual's terms, over that of their sum.
    term_variances = np.linalg.inv(np.linalg.cholesky(correlation)) ** 2
    variance_ratios = 1 / term_variances.sum(axis=1)
    if not (variance_ratios < _MAX_ROUNDING_VARIANCE_RATIO).any():
        return
    # A column that others determine is no regressor, since the coefficients would be ambiguous.
    is_regressor = variance_ratios > _MAX_COLLINEAR_VARIANCE_RATIO
    units = _infer_rounding_units(np.vstack([rows[:_SCREEN_ROW_COUNT], abs(rows).max(axis=0)]))
    rounding_variances = len(rows) * (units[order] / scales) ** 2 / 12
    rounding_variances[rounding_variances > _MAX_ROUNDING_VARIANCE_RATIO] = 0
    is_target = (variance_ratios < _MAX_ROUNDING_VARIANCE_RATIO) & (
        term_variances @ (rounding_variances + _RIDGE) > _MIN_ROUNDING_SHARE
    )
    targets = np.flatnonzero(is_target)
    for target in np.sort(targets[variance_ratios[targets].argsort()[:_MAX_TARGET_COUNT]]):
        regressors, coefficients = _eliminate_regressors(
            correlation, target, np.flatnonzero(is_regressor[:target]), len(rows)
        )
        signs = np.append(-np.rint(coefficients * scales[target] / scales[regressors]), 1)
        term_indices = indices[order[[*regressors, target]]][signs != 0]
        signs = signs[signs != 0]
        if abs(signs).max() == 1 and _is_constant_sum(values[:, term_indices], signs):
            is_regressor[target] = False
            yield ConstantSum.from_signs(term_indices, signs)


def _eliminate_regressors(
    correlation: FloatArray, target: int, regressors: IndexArray, row_count: int
) -> tuple[IndexArray, FloatArray]:
    """Return the significant ``regressors`` of ``target``, and their standardized coefficients.

    Each round drops the weaker half of those whose t statistic is below `_MIN_T_STATISTIC`.
    """
    while True:
        precision = np.linalg.inv(correlation[np.ix_(regressors, regressors)])
        coefficients = precision @ correlation[regressors, target]
        residual_variance = max(1 - coefficients @ correlation[regressors, target], _RIDGE)
        mean_square = residual_variance / (row_count - len(regressors) - 1)
        t_statistics = abs(coefficients) / np.sqrt(mean_square * precision.diagonal())
        weak_count = np.count_nonzero(t_statistics < _MIN_T_STATISTIC)
        if not weak_count:
            return regressors, coefficients
        regressors = np.delete(regressors, t_statistics.argsort()[: (weak_count + 1) // 2])


def _is_constant_sum(values: FloatArray, signs: FloatArray) -> bool:
    """Return whether ``values @ signs`` is constant up to rounding, in enough complete rows."""
    values = _drop_incomplete_rows(values)
    if len(signs) < 2 or len(values) <= _MIN_CONFIRMING_ROW_COUNT:
        return False
    sums = values @ signs
    total_variance = values.var(axis=0).sum()
    if sums.var() >= _MAX_ROUNDING_VARIANCE_RATIO * total_variance:
        return False
    # Rare values can cancel by chance: those of two columns, or of a third with their difference.
    varying_row_counts = np.count_nonzero(values != np.median(values, axis=0), axis=0)
    if varying_row_counts.sum() < 2 * _MIN_CONFIRMING_ROW_COUNT:
        return False
    has_subtraction = abs(signs.sum()) < len(signs)
    if has_subtraction and np.count_nonzero(varying_row_counts >= _MIN_CONFIRMING_ROW_COUNT) < 3:
        return False
    if np.ptp(sums) <= _FLOAT_TOLERANCE * abs(values).sum(axis=1).max():
        return True
    # Rounding to a unit u adds a uniform error within u / 2, whose variance is u² / 12.
    units = _infer_rounding_units(values)
    if len(units) == 2:  # Complements share a unit. A coarser column is only correlated.
        units[:] = units.min()
    return bool(
        units @ units / 12 < _MAX_ROUNDING_VARIANCE_RATIO * total_variance
        and np.ptp(sums) < units.sum() - units.min() / 2
        and sums.var() < _MAX_VARIANCE_FACTOR * units @ units / 12
    )


def _infer_rounding_units(values: FloatArray) -> FloatArray:
    """Return the unit of the last significant digit of each column's largest ``values``.

    That covers rounding both to a number of decimals and to a number of significant digits.
    """
    magnitudes = abs(values)
    largest_magnitudes = magnitudes.max(axis=0)
    magnitudes = np.where(
        magnitudes > 0, magnitudes, largest_magnitudes + (largest_magnitudes == 0)
    )
    exponents = np.floor(np.log10(magnitudes))
    mantissas = magnitudes / 10**exponents
    digit_counts = np.full(values.shape[1], _MAX_SIGNIFICANT_DIGIT_COUNT)
    for digit_count in range(_MAX_SIGNIFICANT_DIGIT_COUNT - 1, 0, -1):
        errors = abs(mantissas - mantissas.round(digit_count - 1))
        digit_counts[errors.max(axis=0) < 10.0**-_MAX_SIGNIFICANT_DIGIT_COUNT] = digit_count
    # A maximum of exactly 100 does not show a coarser unit than 99.9 does.
    exponents = np.where(mantissas == 1, exponents.min(axis=0), exponents)
    return np.asarray(10 ** (exponents.max(axis=0) + 1 - digit_counts))
