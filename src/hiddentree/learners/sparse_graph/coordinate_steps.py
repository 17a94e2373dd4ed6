"""The maximum-likelihood covariance on a graph, by steps that each update one column's features.

A step regresses the features of a column on those of its neighbours, and sets their covariances
with all other features to what that regression implies. It never lowers the determinant, whose
maximum is the fit. This is algorithm 17.1 of Hastie, Tibshirani and Friedman (2009), in blocks. A
*sweep* takes one step for each column.
"""

import math
from collections import deque

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.matrices import compute_log_determinant

# All of these are empirical, and trade time against the ridge that `fit_precision` falls back on.
_MAX_SWEEP_COUNT = 200
# Sweeps after the plain ones are over-relaxed. Any factor below 2 keeps each step an ascent.
_PLAIN_SWEEP_COUNT = 4
_RELAXATION_FACTOR = 1.5
_INITIAL_SWEEP_COUNT = 30  # Enough for most tables that have no collinear columns.
_MAX_EXTRAPOLATED_FEATURE_COUNT = 1000  # The history of the extrapolation then takes 160 MB.
_HISTORY_LENGTH = 20
# The iteration has stalled if the change has not fallen by this factor in `_HISTORY_LENGTH` sweeps.
_MIN_PROGRESS_FACTOR = 2


class CoordinateAscent:
    """The fit of ``correlation`` on the graph ``adjacency`` of columns.

    ``column_indices`` has the column of each feature, in ascending order.

    Attributes
    ----------
    covariance, precision
        The current estimates. They are inverses of each other only at convergence.
    """

    def __init__(
        self, correlation: FloatArray, adjacency: BoolArray, column_indices: IndexArray
    ) -> None:
        self.covariance = correlation.copy()
        self.precision = np.zeros_like(correlation)
        # The terms of a column are its neighbours' features, followed by its own.
        own_mask = np.arange(len(adjacency))[:, None] == column_indices
        neighbor_mask = adjacency[:, column_indices] & ~own_mask
        columns, terms = np.nonzero(np.hstack([neighbor_mask, own_mask]))
        self._terms = terms % len(correlation)
        self._term_starts = np.searchsorted(columns, np.arange(len(adjacency) + 1))
        self._feature_counts = own_mask.sum(axis=1)

    def run_relaxed_sweeps(
        self, tolerance: float, sweep_count: int = _INITIAL_SWEEP_COUNT
    ) -> float:
        """Sweep until the change is below ``tolerance``, at most ``sweep_count`` times.

        Return the last change, as `_sweep_columns` does.
        """
        for sweep_index in range(sweep_count):
            change = self._run_sweep(_RELAXATION_FACTOR if sweep_index >= _PLAIN_SWEEP_COUNT else 1)
            if change < tolerance or math.isinf(change):
                break
        return change

    def run_extrapolated_sweeps(self, tolerance: float) -> float:
        """Continue `run_relaxed_sweeps`, with the acceleration of Anderson (1965) if memory allows.

        Each sweep starts from the combination of the latest results whose combined step is
        shortest, provided that it has a larger determinant than the last result.
        """
        if len(self.covariance) > _MAX_EXTRAPOLATED_FEATURE_COUNT:
            return self.run_relaxed_sweeps(tolerance, _MAX_SWEEP_COUNT)
        upper_mask = ~np.tri(len(self.covariance), dtype=bool)
        results: deque[FloatArray] = deque(maxlen=_HISTORY_LENGTH)
        steps: deque[FloatArray] = deque(maxlen=_HISTORY_LENGTH)
        least_changes = [math.inf] * _HISTORY_LENGTH
        for _ in range(_MAX_SWEEP_COUNT):
            if len(results) > 1:
                candidate = self.covariance.copy()
                candidate[upper_mask] = candidate.T[upper_mask] = _extrapolate_results(
                    results, steps
                )
                if compute_log_determinant(candidate) > compute_log_determinant(self.covariance):
                    self.covariance = candidate
            start = self.covariance[upper_mask]
            change = self._run_sweep(1)
            least_changes.append(min(change, least_changes[-1]))
            has_stalled = (
                _MIN_PROGRESS_FACTOR * least_changes[-1] > least_changes[-1 - _HISTORY_LENGTH]
            )
            if change < tolerance or math.isinf(change) or has_stalled:
                break
            results.append(self.covariance[upper_mask])
            steps.append(results[-1] - start)
        return change

    def _run_sweep(self, relaxation: float) -> float:
        """Apply `_sweep_columns` to the estimates, with the factor ``relaxation``."""
        return _sweep_columns(
            self.covariance,
            self.precision,
            self._terms,
            self._term_starts,
            self._feature_counts,
            float(relaxation),
        )


def _extrapolate_results(results: deque[FloatArray], steps: deque[FloatArray]) -> FloatArray:
    """Return the affine combination of ``results`` whose weights minimize that of ``steps``."""
    differences = np.diff(steps, axis=0)
    weights = np.linalg.lstsq(differences @ differences.T, differences @ steps[-1])[0]
    return np.asarray(results[-1] - weights @ np.diff(results, axis=0))


@compile_kernel_above(covariance=400)
def _sweep_columns(
    covariance: FloatArray,
    precision: FloatArray,
    all_terms: IndexArray,
    term_starts: IndexArray,
    feature_counts: IndexArray,
    relaxation: float,
) -> float:
    """Update the entries of ``covariance`` off the graph, and fill ``precision``, in place.

    The terms of column c are ``all_terms[term_starts[c] : term_starts[c + 1]]``, of which the last
    ``feature_counts[c]`` are its own features. Each step is multiplied by ``relaxation``. Return
    the largest step, in units of its feature's residual standard deviation. That is infinite if the
    covariance of a column's terms is not positive definite.
    """
    max_change = 0.0
    for column in range(len(feature_counts)):
        terms = all_terms[term_starts[column] : term_starts[column + 1]]
        neighbor_count = len(terms) - feature_counts[column]
        factor = np.empty((len(terms), len(terms)))
        if not _compute_cholesky_factor(covariance, terms, factor):
            return math.inf
        _fill_precision_rows(precision, terms, neighbor_count, factor)
        for m in range(neighbor_count, len(terms)):
            j = terms[m]
            coefficients = _regress_term(factor, m, neighbor_count)
            row = np.zeros(len(covariance))
            for i in range(neighbor_count):
                coefficient, term_row = coefficients[i], covariance[terms[i]]
                for k in iterate_vectorized(len(row)):
                    row[k] += coefficient * term_row[k]
            for term in terms:
                row[term] = covariance[j, term]
            change = 0.0
            for k in range(len(row)):
                step = row[k] - covariance[j, k]
                change = max(change, abs(step))
                covariance[j, k] = covariance[k, j] = covariance[j, k] + relaxation * step
            max_change = max(max_change, change / factor[m, m])
    return max_change


@compile_subroutine
def _compute_cholesky_factor(covariance: FloatArray, terms: IndexArray, factor: FloatArray) -> bool:
    """Fill the upper triangle of ``factor`` with U, where UᵀU is the ``covariance`` of ``terms``.

    Return whether that covariance is positive definite.
    """
    for m in range(len(terms)):
        row = factor[m, m:]
        for k in range(len(row)):
            row[k] = covariance[terms[m], terms[m + k]]
        for i in range(m):
            weight, earlier_row = factor[i, m], factor[i, m:]
            for k in iterate_vectorized(len(row)):
                row[k] -= weight * earlier_row[k]
        if not row[0] > 0:
            return False
        scale = 1 / math.sqrt(row[0])
        for k in iterate_vectorized(len(row)):
            row[k] *= scale
    return True


@compile_subroutine
def _regress_term(factor: FloatArray, target: int, regressor_count: int) -> FloatArray:
    """Return the coefficients of the term ``target`` on the first ``regressor_count`` terms.

    ``factor`` is their Cholesky factor. The result has an entry for every term, and -1 at
    ``target``.
    """
    coefficients = np.zeros(len(factor))
    coefficients[target] = -1
    for m in range(regressor_count - 1, -1, -1):
        coefficient = factor[m, target]
        for k in range(m + 1, regressor_count):
            coefficient -= factor[m, k] * coefficients[k]
        coefficients[m] = coefficient / factor[m, m]
    return coefficients


@compile_subroutine
def _fill_precision_rows(
    precision: FloatArray, terms: IndexArray, neighbor_count: int, factor: FloatArray
) -> None:
    """Copy the rows after ``neighbor_count`` of the precision of ``terms`` into ``precision``.

    That precision is the sum of b bᵀ / σ² over the regressions of each term on the earlier ones,
    with coefficients b and residual variance σ². ``factor`` is the terms' Cholesky factor.
    """
    for m in range(neighbor_count, len(terms)):
        for term in terms:
            precision[terms[m], term] = 0
        coefficients = _regress_term(factor, m, m)
        for k in range(neighbor_count, m + 1):
            weight = coefficients[k] / (factor[m, m] * factor[m, m])
            for i in range(m + 1):
                precision[terms[k], terms[i]] += weight * coefficients[i]
