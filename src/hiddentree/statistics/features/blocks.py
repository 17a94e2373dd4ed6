"""Operations on the blocks of features that columns have."""

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, NumericArray

# Of standardized features. It exceeds the ridges that keep their regressions defined.
_MIN_WHITENED_VARIANCE = 1e-7


def compute_whitening(covariance: FloatArray) -> FloatArray:
    """Return W, of shape (rank, features), such that W ``covariance`` Wᵀ is the identity."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    retained_mask = eigenvalues > _MIN_WHITENED_VARIANCE
    return np.asarray((eigenvectors[:, retained_mask] / np.sqrt(eigenvalues[retained_mask])).T)


def reduce_to_columns(
    operation: np.ufunc, feature_values: NumericArray, feature_starts: IndexArray
) -> NumericArray:
    """Reduce each block of ``feature_values`` (d, d) by ``operation``, to the shape (p, p).

    ``feature_starts`` has the first feature of each of the p columns, followed by d.

    >>> reduce_to_columns(np.add, np.ones((3, 3), int), np.array([0, 2, 3])).tolist()
    [[4, 2], [2, 1]]
    """
    starts = feature_starts[:-1]
    if len(starts) == len(feature_values):
        return feature_values
    return np.asarray(operation.reduceat(operation.reduceat(feature_values, starts), starts, 1))
