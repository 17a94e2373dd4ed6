"""The maximum-likelihood precision on a graph, by Newton's method.

Each step solves for all free entries at once, so it costs their cube. Unlike that of coordinate
steps, the number of steps hardly depends on how collinear the features are, since the
log-likelihood is self-concordant (Boyd and Vandenberghe 2004, section 9.6).
"""

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve

from hiddentree.graph import BoolArray, FloatArray
from hiddentree.models.matrices import compute_log_determinant

_MAX_ENTRY_COUNT = 4000  # The Hessian then takes 128 MB, and a step about a second.
_MAX_STEP_COUNT = 80  # Empirical: a limit on the cost.
_MAX_HALVING_COUNT = 40  # A step is then 1e-12 of Newton's, and its gain is rounding error.
_MIN_GAIN_FRACTION = 0.1  # Of the gain that the gradient predicts: Armijo's condition.


def maximize_likelihood(
    correlation: FloatArray, graph_mask: BoolArray, initial_precision: FloatArray, tolerance: float
) -> tuple[FloatArray, FloatArray] | None:
    """Return the covariance and precision that fit ``correlation`` at the entries ``graph_mask``.

    The iteration starts from ``initial_precision``, which is zero at all other entries, or from the
    identity if that fits better. It ends when the next step would gain under ``tolerance``, in nats
    for two rows. The result is None if it does not, or if the precision has over `_MAX_ENTRY_COUNT`
    free entries.
    """
    u, v = np.nonzero(np.triu(graph_mask))
    if len(u) > _MAX_ENTRY_COUNT:
        return None
    starts = np.eye(len(correlation)), initial_precision.copy()
    precision = min(starts, key=lambda start: _compute_loss(start, correlation))
    loss = _compute_loss(precision, correlation)
    for _ in range(_MAX_STEP_COUNT):
        covariance = np.linalg.inv(precision)
        residuals = (covariance - correlation)[u, v]
        # A parameter adds to the entries [u, v] and [v, u], and so twice to the diagonal.
        u_rows, v_rows = covariance[u], covariance[v]
        hessian = u_rows[:, u] * v_rows[:, v]
        hessian += u_rows[:, v] * v_rows[:, u]
        try:  # The transpose is in LAPACK's order, and so is not copied.
            parameter_steps = cho_solve(cho_factor(hessian.T, overwrite_a=True), residuals)
        except np.linalg.LinAlgError:
            return None
        step = np.zeros_like(precision)
        step[u, v] = parameter_steps
        step += step.T
        predicted_gain = 2 * parameter_steps @ residuals
        for length in 0.5 ** np.arange(_MAX_HALVING_COUNT):
            new_loss = _compute_loss(precision + length * step, correlation)
            if new_loss <= loss - _MIN_GAIN_FRACTION * length * predicted_gain:
                precision += length * step
                loss = new_loss
                break
        else:  # Rounding error hides any further gain.
            return (covariance, precision) if predicted_gain < tolerance**0.5 else None
        if predicted_gain < tolerance:
            return np.linalg.inv(precision), precision
    return None


def _compute_loss(precision: FloatArray, correlation: FloatArray) -> float:
    """Return tr(``precision`` ``correlation``) - log det ``precision``; infinite if indefinite."""
    return float(np.vdot(precision, correlation) - compute_log_determinant(precision))
