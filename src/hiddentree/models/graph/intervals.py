"""Evidence that a normal variable lies in an interval, absorbed by assumed-density filtering.

The variables are visited in a fixed order. Each observation is scored under the current normal
belief, which is then replaced by the normal distribution with the posterior's mean and covariance
(Mendell and Elston 1974; Minka 2001). The scores are conditional probabilities, so their product
sums to 1 over all observations.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.copulas import INDEPENDENCE_WEIGHT

_MAX_THRESHOLD = 1e3  # It stands for an infinite threshold.
_MIN_VARIANCE_FRACTION = 1e-6  # Of a variable's variance, after its own observation.
_BLOCK_STEP_COUNT = 32  # The steps whose updates are combined into one matrix product.


class StepFunctions(NamedTuple):
    """Likelihood ratios that are step functions of a normal variable, one per observation.

    Function i is ``bases[i] + jumps[i] @ (z > thresholds[i])``. Function 0 is the constant 1, which
    stands for no evidence.
    """

    bases: FloatArray
    thresholds: FloatArray
    jumps: FloatArray

    @classmethod
    def from_levels(cls, functions: Sequence[tuple[FloatArray, FloatArray]]) -> Self:
        """Build functions 1, 2, ... from their thresholds, and their levels between those.

        Each is mixed with `INDEPENDENCE_WEIGHT` of the constant 1, so that it is positive.
        """
        max_jump_count = max(
            (np.count_nonzero(np.diff(levels)) for _, levels in functions), default=0
        )
        bases = np.ones(len(functions) + 1)
        thresholds, jumps = np.zeros((2, len(bases), max_jump_count))
        for index, (function_thresholds, levels) in enumerate(functions, 1):
            levels = (1 - INDEPENDENCE_WEIGHT) * levels + INDEPENDENCE_WEIGHT
            jump_indices = np.flatnonzero(np.diff(levels))
            bases[index] = levels[0]
            thresholds[index, : len(jump_indices)] = function_thresholds[jump_indices]
            jumps[index, : len(jump_indices)] = np.diff(levels)[jump_indices]
        return cls(bases, thresholds.clip(-_MAX_THRESHOLD, _MAX_THRESHOLD), jumps)

    def integrate_functions(
        self, function_indices: IndexArray, means: FloatArray, variances: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the log-expectation of each row's function, under its normal distribution.

        Also return the first and the negated second derivative with respect to ``means``. The
        latter is at least 0, so that no observation increases a variance.
        """
        standard_deviations = np.sqrt(variances)
        jumps = self.jumps.T.take(function_indices, axis=1)
        scores = (means - self.thresholds.T.take(function_indices, axis=1)) / standard_deviations
        expectations = self.bases[function_indices] + (jumps * ndtr(scores)).sum(axis=0)
        expectations = np.maximum(expectations, INDEPENDENCE_WEIGHT)  # Despite round-off.
        densities = jumps * np.exp(-0.5 * scores**2) / (np.sqrt(2 * np.pi) * expectations)
        slopes = densities.sum(axis=0) / standard_deviations
        curvatures = slopes**2 + (densities * scores).sum(axis=0) / variances
        max_curvatures = (1 - _MIN_VARIANCE_FRACTION) / variances
        return np.log(expectations), slopes, curvatures.clip(0, max_curvatures)


class FilteredBelief(NamedTuple):
    """The normal belief about u variables in each row, after their intervals were absorbed.

    Attributes
    ----------
    means : ndarray of shape (rows, u)
        The posterior means.
    gains : ndarray of shape (rows, steps, u)
        The posterior covariance is the prior one less ``gains.mT @ gains``.
    log_ratios : ndarray of shape (rows,)
        The log-probability of the intervals, less their marginal log-probabilities.
    site_precisions, site_shifts : ndarray of shape (rows, u)
        The natural parameters of the normal factor that replaced each variable's own observation.
    """

    means: FloatArray
    gains: FloatArray
    log_ratios: FloatArray
    site_precisions: FloatArray
    site_shifts: FloatArray


def absorb_intervals(
    functions: StepFunctions,
    function_indices: IndexArray,
    means: FloatArray,
    covariances: FloatArray,
) -> FilteredBelief:
    """Update the beliefs N(``means``, ``covariances``) by the entries of ``functions``.

    ``function_indices`` and ``means`` have the shape (rows, u). ``covariances`` has one matrix per
    row, or one for all. The cost is proportional to u³ per row.
    """
    row_count, variable_count = means.shape
    variables = np.flatnonzero(function_indices.any(axis=0))
    gains = np.empty((row_count, len(variables), variable_count))
    log_ratios = np.zeros(row_count)
    # Within a block of steps the rows are the last axis, along which NumPy vectorizes.
    means = means.T.copy()
    site_precisions, site_shifts = np.zeros((2, *means.shape))
    for start in range(0, len(variables), _BLOCK_STEP_COUNT):
        block = variables[start : start + _BLOCK_STEP_COUNT]
        block_covariances = covariances[:, block]
        if start:
            block_covariances = block_covariances - gains[:, :start, block].mT @ gains[:, :start]
        block_gains = np.empty((len(block), *means.shape))
        for offset, variable in enumerate(block):
            cross_covariances = block_gains[offset]
            earlier_gains = block_gains[:offset]
            np.einsum(
                "sr,sur->ur", earlier_gains[:, variable], earlier_gains, out=cross_covariances
            )
            np.subtract(block_covariances[:, offset].T, cross_covariances, out=cross_covariances)
            variances = cross_covariances[variable]
            log_expectations, slopes, curvatures = functions.integrate_functions(
                function_indices[:, variable], means[variable], variances
            )
            variance_fractions = 1 - curvatures * variances
            site_precisions[variable] = curvatures / variance_fractions
            site_shifts[variable] = (slopes + curvatures * means[variable]) / variance_fractions
            log_ratios += log_expectations
            means += slopes * cross_covariances
            block_gains[offset] *= np.sqrt(curvatures)
        gains[:, start : start + len(block)] = block_gains.transpose(2, 0, 1)
    return FilteredBelief(means.T, gains, log_ratios, site_precisions.T, site_shifts.T)
