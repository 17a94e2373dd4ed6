"""Properties of the symmetric matrices that models and learners share."""

import numpy as np

from hiddentree.graph import FloatArray


def compute_log_determinant(matrix: FloatArray) -> float:
    """Return the log-determinant of the symmetric ``matrix``; -inf if it has no Cholesky factor."""
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return -np.inf
    return float(2 * np.log(factor.diagonal()).sum())


def is_positive_definite(matrix: FloatArray) -> bool:
    """Return whether the symmetric ``matrix`` has a Cholesky factor."""
    return compute_log_determinant(matrix) > -np.inf
