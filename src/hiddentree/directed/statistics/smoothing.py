"""The posterior of the unobserved values of a vector autoregression, by sparse least squares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, lsqr

from hiddentree.graph import FloatArray, IndexArray

# Dense or sparse matrices A[lag] such that Σ A[lag] @ x[t - lag] is standard white noise.
type WhiteningMatrices = Mapping[int, Any]

# Relative. The first is far below the posterior standard deviation, and a draw needs less.
_MEAN_TOLERANCE = 1e-5
_DRAW_TOLERANCE = 1e-3
_MAX_SOLVER_ITERATION_COUNT = 1000  # A limit on cost.


def compute_innovations(matrices: WhiteningMatrices, processes: FloatArray) -> FloatArray:
    """Filter ``processes`` by the whitening ``matrices``, with zeros before the first step."""
    innovations = np.zeros(processes.shape)
    for lag, matrix in matrices.items():
        innovations[:, lag:] += (matrix @ processes)[:, : processes.shape[1] - lag]
    return innovations


def smooth_processes(
    matrices: WhiteningMatrices,
    observed_values: FloatArray,
    step_indices: IndexArray,
    rng: np.random.Generator | None = None,
) -> FloatArray:
    """Return all processes, with the posterior mean of each hidden or missing value.

    ``observed_values`` has a row for each observed process, with NaN where missing. The posterior
    mean minimizes the sum of the squared standardized innovations, and equals the result of the
    Kalman smoother. The values before the start of each trial have independent standard normal
    priors. With ``rng``, the result is a draw from the posterior instead.
    """
    transposes = {lag: matrix.T for lag, matrix in matrices.items()}
    order = max(matrices)
    # Each trial is preceded by as many unobserved steps as the longest lag.
    columns = np.arange(len(step_indices)) + order * np.cumsum(step_indices == 0)
    shape = matrices[0].shape[0], columns[-1] + 1
    values = np.full(shape, np.nan)
    values[: len(observed_values), columns] = observed_values
    presample_columns = np.setdiff1d(np.arange(shape[1]), columns)
    unknown_indices = np.flatnonzero(np.isnan(values))
    values.put(unknown_indices, 0)
    # Scaling each unknown by the norm of its column is the Jacobi preconditioner.
    norms = np.sqrt(sum((matrix**2).sum(axis=0) for matrix in matrices.values()))
    scales = 1 / norms[unknown_indices // shape[1]]

    def expand_unknowns(unknowns: FloatArray) -> FloatArray:
        """Return the processes with the scaled ``unknowns``, and 0 for every observed value."""
        processes = np.zeros(shape)
        processes.put(unknown_indices, scales * unknowns)
        return processes

    def apply_model(processes: FloatArray) -> FloatArray:
        """Return the innovations and the presample values of ``processes``, as a vector."""
        innovations = compute_innovations(matrices, processes)
        innovations[:, presample_columns] = processes[:, presample_columns]
        return innovations.ravel()

    def apply_adjoint(vector: FloatArray) -> FloatArray:
        """Apply the transpose of the map from the unknowns to `apply_model` to ``vector``."""
        innovations = vector.reshape(shape).copy()
        innovations[:, presample_columns] = 0
        processes = compute_innovations(transposes, innovations[:, ::-1])[:, ::-1]
        processes[:, presample_columns] += vector.reshape(shape)[:, presample_columns]
        return np.asarray(scales * processes.take(unknown_indices))

    operator = LinearOperator(
        (values.size, len(scales)),
        lambda x: apply_model(expand_unknowns(x)),
        apply_adjoint,
        dtype=float,
    )
    residuals = -apply_model(values)
    if rng is not None:
        residuals += rng.standard_normal(values.size)
    tolerance = _MEAN_TOLERANCE if rng is None else _DRAW_TOLERANCE
    solution, *_ = lsqr(
        operator, residuals, atol=tolerance, btol=0, iter_lim=_MAX_SOLVER_ITERATION_COUNT
    )
    return np.asarray((values + expand_unknowns(solution))[:, columns])
