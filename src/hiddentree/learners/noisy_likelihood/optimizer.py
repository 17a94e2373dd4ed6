"""L-BFGS maximisation of the likelihood of one tree over its parameters."""

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import FloatArray
from hiddentree.learners.noisy_likelihood.likelihood import (
    LikelihoodData,
    PosteriorMoments,
    RootedTree,
    evaluate_log_likelihood,
)

# These are empirical, and trade the number of evaluations against the accuracy of the maximum.
_ABSOLUTE_TOLERANCE = 0.05  # Nats. An iteration with a smaller predicted gain is stalled.
_MAX_STALLED_ITERATION_COUNT = 2
_MAX_PARAMETER_STEP = 0.5
_MAX_BACKTRACK_COUNT = 8
_BACKTRACK_FRACTION = 0.7  # Of a rejected step, the part that is undone.
_MAX_ACCEPTED_LOSS = 1e-3  # Nats.

_MIN_SECANT_CURVATURE = 1e-12  # BFGS needs a positive curvature along each stored step.


@compile_subroutine
def _compute_dot_product(left_vector: FloatArray, right_vector: FloatArray) -> float:
    """Return the dot product of ``left_vector`` and ``right_vector``, summed in index order."""
    total = 0.0
    for k in range(len(left_vector)):
        total += left_vector[k] * right_vector[k]
    return total


@compile_subroutine
def _add_scaled_vector(target: FloatArray, factor: float, vector: FloatArray) -> None:
    """Add ``factor * vector`` to ``target``, in place."""
    for k in iterate_vectorized(len(target)):
        target[k] += factor * vector[k]


@compile_kernel_above(parameters=40)
def maximize_likelihood(
    data: LikelihoodData,
    tree: RootedTree,
    parameters: FloatArray,
    estimate_noise: bool,
    max_evaluation_count: int,
    moments: PosteriorMoments,
) -> tuple[float, int]:
    """Optimise ``parameters`` in place, and return the log-likelihood and the evaluation count.

    The noise parameter is fixed unless ``estimate_noise``. L-BFGS stops after
    `_MAX_STALLED_ITERATION_COUNT` consecutive stalled iterations, or once the evaluation count
    exceeds ``max_evaluation_count``. On return, ``moments`` holds the results of the last
    evaluation. Coordinate ascent would converge slowly, since the scale of a hub is confounded with
    all its edges.
    """
    parameter_count = len(parameters)
    gradient = np.zeros(parameter_count)
    curvature = np.zeros(parameter_count)
    steps = np.zeros((max_evaluation_count, parameter_count))
    gradient_changes = np.zeros((max_evaluation_count, parameter_count))
    coefficients = np.zeros(max_evaluation_count)
    log_likelihood = evaluate_log_likelihood(data, tree, parameters, moments, gradient, curvature)
    evaluation_count = 1
    history_length = 0
    stalled_iteration_count = 0
    while evaluation_count <= max_evaluation_count:
        step, gradient_change = steps[history_length], gradient_changes[history_length]
        for k in range(parameter_count):
            step[k] = gradient_change[k] = gradient[k]

        # The two-loop recursion, with `curvature` as the initial Hessian.
        for i in range(history_length - 1, -1, -1):
            secant_curvature = _compute_dot_product(steps[i], gradient_changes[i])
            coefficients[i] = _compute_dot_product(steps[i], step) / secant_curvature
            _add_scaled_vector(step, -coefficients[i], gradient_changes[i])
        for k in range(parameter_count):
            is_free = estimate_noise or k < parameter_count - 1
            step[k] *= is_free / curvature[k]
        for i in range(history_length):
            secant_curvature = _compute_dot_product(steps[i], gradient_changes[i])
            correction = _compute_dot_product(gradient_changes[i], step) / secant_curvature
            _add_scaled_vector(step, coefficients[i] - correction, steps[i])

        is_stalled = _compute_dot_product(step, gradient) < _ABSOLUTE_TOLERANCE
        stalled_iteration_count = stalled_iteration_count + 1 if is_stalled else 0
        if stalled_iteration_count == _MAX_STALLED_ITERATION_COUNT:
            break
        step_divisor = 1.0
        for k in range(parameter_count):
            step_divisor = max(step_divisor, abs(step[k]) / _MAX_PARAMETER_STEP)
        _add_scaled_vector(step, 1 / step_divisor - 1, step)
        _add_scaled_vector(parameters, 1.0, step)

        previous_log_likelihood = log_likelihood
        for _ in range(_MAX_BACKTRACK_COUNT):
            log_likelihood = evaluate_log_likelihood(
                data, tree, parameters, moments, gradient, curvature
            )
            evaluation_count += 1
            if log_likelihood > previous_log_likelihood - _MAX_ACCEPTED_LOSS:
                break
            _add_scaled_vector(parameters, -_BACKTRACK_FRACTION, step)
            _add_scaled_vector(step, -_BACKTRACK_FRACTION, step)
        _add_scaled_vector(gradient_change, -1.0, gradient)
        if _compute_dot_product(step, gradient_change) > _MIN_SECANT_CURVATURE:
            history_length += 1
    return log_likelihood, evaluation_count
