"""The regression of each process on its own functions of time, with AR(1) errors.

Ordinary least squares would not do for a persistent process: its slow movements leak into every
coefficient, and subtracting that fit adds a cycle or a step that the process never had.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hiddentree.directed.preprocessing.outliers import estimate_subsample_median
from hiddentree.graph import BoolArray, FloatArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

_ITERATION_COUNT = 3  # Empirical. The first is least squares, and the third changes little.
_RELATIVE_RIDGE_PENALTY = 1e-12  # Nested periods share harmonics, so the terms may be collinear.


class TimeRegression:
    """The ``residuals`` of each row of ``values``, given the terms in its entry of ``bases``."""

    def __init__(self, values: FloatArray) -> None:
        self.residuals = values.copy()
        self.term_counts = np.zeros(len(values), np.int64)
        self.bases: list[list[FloatArray]] = [[] for _ in values]

    def add_terms(self, bases: Iterable[FloatArray], is_required: bool = False) -> BoolArray:
        """Offer each process the rows of its entry of ``bases``, and return which accept them.

        Unless ``is_required``, a process rejects terms that raise its `_compute_laplace_deviances`
        by more than their number: they would spread its bursts over its quiet steps.
        """
        accepted_mask = np.zeros(len(self.residuals), bool)
        for process, basis in enumerate(bases):
            if not len(basis):
                continue
            residuals = self.residuals[process]
            candidate = residualize_process(residuals, [*self.bases[process], basis])
            before, after = _compute_laplace_deviances(np.array([residuals, candidate]))
            if is_required or after - before < len(basis):
                self.residuals[process] = candidate
                self.term_counts[process] += len(basis)
                self.bases[process].append(basis)
                accepted_mask[process] = True
        return accepted_mask


def prewhiten_first_order(values: FloatArray) -> NDArray[np.float32]:
    """Return each row's Yule-Walker AR(1) residuals, with missing values taken as zero.

    That flattens a steep spectrum. A higher order would also remove its lines.
    """
    filled_values = replace_nan_with_zero(values).astype(np.float32)
    lagged_products = np.vecdot(filled_values[:, 1:], filled_values[:, :-1])
    autocorrelations = lagged_products / (np.vecdot(filled_values, filled_values) + 1e-30)
    return np.asarray(filled_values[:, 1:] - autocorrelations[:, None] * filled_values[:, :-1])


def _compute_laplace_deviances(values: FloatArray) -> FloatArray:
    """Return each row's deviance, up to a constant, under an AR(1) model with Laplace errors."""
    innovations = prewhiten_first_order(values)
    innovations -= estimate_subsample_median(innovations, values.shape[1])[:, None]
    scales = abs(innovations).mean(axis=1, dtype=np.float64)
    return np.asarray(2 * values.shape[1] * np.log(scales + 1e-300))


def residualize_process(values: FloatArray, bases: Sequence[FloatArray]) -> FloatArray:
    """Return the centred residuals of ``values`` given the rows of ``bases``, by Prais-Winsten.

    For an autocorrelation r, the sums of products of the whitened rows are a quadratic in r. Each
    run of observed steps counts as a stationary series.
    """
    observed_mask = ~np.isnan(values)
    rows = np.vstack([np.ones(len(values)), *bases, values])
    rows[:, ~observed_mask] = 0
    products = rows @ rows.T
    lagged_products = rows[:, 1:] @ rows[:, :-1].T
    lagged_products = lagged_products + lagged_products.T
    run_bounds = np.flatnonzero(np.diff(observed_mask, prepend=False, append=False))
    run_bounds[1::2] -= 1
    inner_products = products - rows[:, run_bounds] @ rows[:, run_bounds].T
    ridge = _RELATIVE_RIDGE_PENALTY * len(values) * np.eye(len(rows) - 1)
    weights = np.append(np.zeros(len(ridge)), 1)  # Those of the rows in the residuals.
    autocorrelation = 0.0
    for _ in range(_ITERATION_COUNT):
        whitened = (
            products - autocorrelation * lagged_products + autocorrelation**2 * inner_products
        )
        weights[:-1] -= np.linalg.solve(whitened[:-1, :-1] + ridge, whitened[:-1] @ weights)
        pair_squares = max(weights @ (products + inner_products) @ weights, ridge[0, 0])
        autocorrelation = np.clip(weights @ lagged_products @ weights / pair_squares, -1, 1)
    residuals = weights @ rows
    return np.where(observed_mask, residuals - residuals.sum() / observed_mask.sum(), np.nan)
