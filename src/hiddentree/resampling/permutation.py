"""Permutation tests of equal means in several groups, for many statistics at once.

The labels of the groups are permuted among independent units: rows, clusters or blocks of rows.
Each difference is studentized, so the test remains valid in large samples if the groups have equal
means but differ otherwise (Janssen 1997; Chung and Romano 2013).

The scores are fitted within the observed groups, so they are not exchangeable: those of a small
group share its estimation error, and those of rare items have heavier tails. A second null
distribution therefore leaves each unit in its group and flips the sign of its residual, as in the
wild bootstrap (Liu 1988). It assumes symmetric scores instead, so the larger p-value is reported.
"""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.progress import track_progress

# Bounds time and memory. More units are merged at random into about this many, still independent.
_MAX_UNIT_COUNT = 5000
_MIN_MERGED_UNIT_COUNT = 500  # Merging never reduces the units of one pattern of groups below this.
_PERMUTATION_BATCH_SIZE = 256  # Bounds memory.
_MAX_LEVERAGE = 0.75  # So a residual is at most doubled. Empirical.
_TIE_TOLERANCE = 1e-9  # Relative. Statistics that differ only by rounding error are tied.


class RowScores(NamedTuple):
    """A batch of statistics, each of which is a weighted mean of a score over a group's rows.

    Attributes
    ----------
    values, weights
        Each row's weight times its score, and its weight. These and the next two have the shape
        (rows, statistics).
    leverages
        Each row's leverage on the parameters from which the scores were computed.
    null_variances
        The variance of each of ``values`` under a model of the null hypothesis.
    variance_floor
        For each statistic, a term that is added to the variance of every difference.
    sum_weights
        The weight of each statistic in the sum over all of them.
    """

    values: FloatArray
    weights: FloatArray
    leverages: FloatArray
    null_variances: FloatArray
    variance_floor: FloatArray
    sum_weights: FloatArray


class PermutationOutcome(NamedTuple):
    """The result of `run_permutation_test`.

    Attributes
    ----------
    p_value, min_p_value
        The p-value for any difference, and a lower bound on it, whichever assignment was observed.
    statistics, adjusted_p_values
        Each statistic's squared t, and its p-value, adjusted for the familywise error rate.
    """

    p_value: float
    min_p_value: float
    statistics: FloatArray
    adjusted_p_values: FloatArray


class GroupPermutations:
    """The observed assignment of units to groups, followed by ``permutation_count`` random ones.

    A *cell* is the rows that one unit has in one group, and a unit's *pattern* is the set of its
    groups. A permutation shuffles the patterns among the units that have equally many cells, and
    then the labels among each unit's cells. So a unit in one group moves as a whole, and a subject
    who was measured before and after has the two labels swapped or not. There are equally many
    random assignments of signs to the units, which also follow the observed one.

    Parameters
    ----------
    row_indices, unit_indices, group_indices
        For each observation: its row, which repeats if it has a frequency, its unit and its group.
    permutation_count, seed
        The number of random assignments, and their random seed.

    Attributes
    ----------
    unit_count
        The number of units, before any are merged.
    """

    def __init__(
        self,
        row_indices: IndexArray,
        unit_indices: IndexArray,
        group_indices: IndexArray,
        permutation_count: int,
        seed: int,
    ) -> None:
        rng = np.random.default_rng(seed)
        self._group_count = int(group_indices.max()) + 1
        unit_indices = np.unique(unit_indices, return_inverse=True)[1]
        self.unit_count = int(unit_indices.max()) + 1
        if self.unit_count > _MAX_UNIT_COUNT:
            unit_indices = _merge_units(unit_indices, group_indices, rng)
        cell_keys, cell_indices = np.unique(
            unit_indices * self._group_count + group_indices, return_inverse=True
        )
        self._cell_units, cell_groups = np.divmod(cell_keys, self._group_count)
        self._cell_rows = csr_array((np.ones(len(row_indices)), (cell_indices, row_indices)))
        self._labels = _draw_labels(self._cell_units, cell_groups, permutation_count, rng)
        byte_count = int(self._cell_units[-1]) // 8 + 1
        self._sign_bits = rng.integers(256, size=(len(self._labels), byte_count), dtype=np.uint8)
        self._sign_bits[0] = 0

    def compute_statistics(self, scores: RowScores) -> FloatArray:
        """Return the squared t statistics of ``scores``, of shape (2, assignments, statistics).

        The first axis has the permutations of the labels, and then the flips of the signs.
        Each compares a group's mean with that of all other rows, and is averaged over the groups.
        The variance is that of a sum over units, under the null hypothesis, and includes the
        covariance of a unit's cells. It is at least the model's, since a small sample of skewed
        scores often lacks the rare values that make most of their variance.
        """
        weights = self._cell_rows @ scores.weights
        total_weights = weights.sum(axis=0)
        values = self._compute_cell_residuals(scores, weights)
        null_variances = self._cell_rows @ scores.null_variances
        unit_starts = np.flatnonzero(np.diff(self._cell_units, prepend=-1))
        unit_values = np.add.reduceat(values, unit_starts)
        total_squares = (unit_values**2).sum(axis=0)
        total_null_variances = null_variances.sum(axis=0)
        terms = [weights, values, null_variances, values**2]
        if len(unit_values) < len(values):  # Otherwise this term equals the previous one.
            terms.append(values * unit_values[self._cell_units])
        stacked_terms = np.hstack(terms)

        # Two groups have the same statistic.
        groups = range(self._group_count if self._group_count > 2 else 1)
        statistics = np.zeros((2, len(self._labels), len(total_weights)))
        starts = range(0, len(self._labels), _PERMUTATION_BATCH_SIZE)
        for group, start in track_progress(list(product(groups, starts)), "Permuting"):
            batch = slice(start, start + _PERMUTATION_BATCH_SIZE)
            sums = np.hsplit((self._labels[batch] == group) @ stacked_terms, len(terms))
            group_weights, differences, group_null_variances, squares = sums[:4]
            cross_products = sums[-1]
            # The difference of the means is Σ (value in the group - fraction × unit's value),
            # over the units, divided by `scale`.
            fractions = _divide_where_positive(group_weights, total_weights)
            scale = total_weights * fractions * (1 - fractions)
            variances = np.maximum(
                squares - 2 * fractions * cross_products + fractions**2 * total_squares,
                (1 - 2 * fractions) * group_null_variances + fractions**2 * total_null_variances,
            )
            variances += scores.variance_floor * scale**2
            variances[scale <= _TIE_TOLERANCE * total_weights] = 0  # One side has no rows.
            statistics[0, batch] += _divide_where_positive(differences**2, variances)
            if start == 0:  # The observed assignment, whose variance no flip changes.
                coefficients = (self._labels[0] == group)[:, None] - fractions[0]
                unit_terms = np.add.reduceat(values * coefficients, unit_starts)
                unit_terms = _divide_where_positive(unit_terms, np.sqrt(variances[0].clip(0)))
            flips = np.unpackbits(self._sign_bits[batch], axis=1, count=len(unit_terms))
            statistics[1, batch] += (np.where(flips, -1.0, 1.0) @ unit_terms) ** 2
        return statistics / len(groups)

    def _compute_cell_residuals(self, scores: RowScores, weights: FloatArray) -> FloatArray:
        """Return each cell's sum of ``scores``, about the mean of all cells, given its ``weights``.

        Scores that were fitted to a group vary too little in it. So a cell's deviation from its
        group's mean is divided by √(1 - leverage), as in the HC2 variance of MacKinnon and White
        (1985). The groups' means do not change.
        """
        values = self._cell_rows @ scores.values
        values -= weights * _divide_where_positive(values.sum(axis=0), weights.sum(axis=0))
        leverages = (self._cell_rows @ scores.leverages).clip(0, _MAX_LEVERAGE)
        for group in range(self._group_count):
            cells = self._labels[0] == group
            weight_fractions = _divide_where_positive(weights[cells], weights[cells].sum(axis=0))
            deviations = values[cells] - weight_fractions * values[cells].sum(axis=0)
            corrections = deviations * (1 / np.sqrt(1 - leverages[cells]) - 1)
            values[cells] += corrections - weight_fractions * corrections.sum(axis=0)
        return np.asarray(values)


def run_permutation_test(
    permutations: GroupPermutations, batches: Iterable[RowScores]
) -> PermutationOutcome:
    """Test whether any statistic in ``batches`` differs between the groups of ``permutations``.

    The maximum of the statistics detects one large difference, and their sum many small ones. The
    smaller of those two p-values is compared with its own permutation distribution. An adjusted
    p-value compares one statistic with the maximum (Westfall and Young 1993). It is never below
    the p-value for any difference. Each p-value is the larger of those from the permutations and
    from the sign flips.
    """
    observed_statistics = []
    maxima: FloatArray = np.zeros((2, 1))
    sums = maxima
    for scores in track_progress(batches, "Testing pairs"):
        statistics = permutations.compute_statistics(scores)
        observed_statistics.append(statistics[0, 0].copy())
        maxima = np.maximum(maxima, statistics.max(axis=2))
        sums = sums + statistics @ scores.sum_weights
    observed = np.concatenate(observed_statistics)
    p_value = min_p_value = 0.0
    adjusted_p_values = np.zeros(len(observed))
    for null_maxima, null_sums in zip(maxima, sums, strict=True):
        min_p_values = np.minimum(
            _compute_p_values(null_maxima, null_maxima), _compute_p_values(null_sums, null_sums)
        )
        p_value = max(p_value, float(np.mean(min_p_values <= min_p_values[0])))
        min_p_value = max(min_p_value, float(min_p_values.min()))
        adjusted_p_values = np.maximum(adjusted_p_values, _compute_p_values(observed, null_maxima))
    return PermutationOutcome(p_value, min_p_value, observed, adjusted_p_values.clip(p_value))


def _compute_p_values(statistics: FloatArray, null_statistics: FloatArray) -> FloatArray:
    """Return the proportion of ``null_statistics`` that are at least each of ``statistics``."""
    bounds = statistics - _TIE_TOLERANCE * (1 + statistics)
    smaller_counts = np.searchsorted(np.sort(null_statistics), bounds)
    return (len(null_statistics) - smaller_counts) / len(null_statistics)


def _divide_where_positive(dividends: FloatArray, divisors: FloatArray) -> FloatArray:
    """Return ``dividends / divisors``, or 0 where a divisor is not positive."""
    return np.asarray(dividends / np.where(divisors > 0, divisors, np.inf))


def _merge_units(
    unit_indices: IndexArray, group_indices: IndexArray, rng: np.random.Generator
) -> IndexArray:
    """Return new ``unit_indices``, after merging random units that have the same pattern."""
    patterns = np.zeros(unit_indices.max() + 1, np.int64)
    np.bitwise_or.at(patterns, unit_indices, 1 << group_indices)
    merged_indices = np.empty_like(patterns)
    offset = 0
    for pattern in np.unique(patterns):
        members = rng.permutation(np.flatnonzero(patterns == pattern))
        proportional_count = math.ceil(len(members) * _MAX_UNIT_COUNT / len(patterns))
        merged_count = max(proportional_count, min(len(members), _MIN_MERGED_UNIT_COUNT))
        merged_indices[members] = offset + np.arange(len(members)) % merged_count
        offset += merged_count
    return merged_indices[unit_indices]


def _draw_labels(
    cell_units: IndexArray,
    cell_groups: IndexArray,
    permutation_count: int,
    rng: np.random.Generator,
) -> NDArray[np.int8]:
    """Return each cell's group in each assignment, of which the first is ``cell_groups``.

    ``cell_units`` is sorted.
    """
    labels = np.tile(cell_groups.astype(np.int8), (permutation_count + 1, 1))
    cell_counts = np.bincount(cell_units)[cell_units]
    for cell_count in np.unique(cell_counts):
        cells = np.flatnonzero(cell_counts == cell_count)
        patterns = cell_groups[cells].reshape(-1, cell_count)
        for assignment in labels[1:]:
            shuffled = patterns[rng.permutation(len(patterns))]
            if cell_count > 1:
                shuffled = rng.permuted(shuffled, axis=1)
            assignment[cells] = shuffled.ravel()
    return labels
