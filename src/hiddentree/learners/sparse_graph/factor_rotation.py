"""The rotation, order and signs of hidden factors, which the likelihood leaves free."""

import numpy as np

from hiddentree.graph import BoolArray, FloatArray

_TOLERANCE = 1e-6  # Radians.
_MAX_SWEEP_COUNT = 200  # A limit on the cost. Every rotation has the same likelihood.
_MIN_NORM = 1e-6  # A row of loadings with a smaller norm is rounding error, and has no direction.


def find_rotation(loadings: FloatArray, signed_mask: BoolArray) -> FloatArray:
    """Return the varimax rotation of ``loadings``, with Kaiser's normalization (Kaiser 1958).

    It also sorts the factors by decreasing explained variance, and gives each a positive sum of
    loadings over the rows in ``signed_mask``, or over all rows if it has none.

    >>> loadings = np.array([[0.4, 0.4], [0.3, 0.3], [0.5, -0.5], [0.6, -0.6]])
    >>> abs(loadings @ find_rotation(loadings, np.ones(4, bool))).round(2).tolist()
    [[0.0, 0.57], [0.0, 0.42], [0.71, 0.0], [0.85, 0.0]]
    """
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    rotation = _find_varimax_rotation(loadings / np.maximum(norms, _MIN_NORM))
    rotated_loadings = loadings @ rotation
    order = np.argsort(-(rotated_loadings**2).sum(axis=0), kind="stable")
    sums = rotated_loadings[signed_mask | ~signed_mask.any()].sum(axis=0)
    return np.asarray((rotation * np.where(sums < 0, -1, 1))[:, order])


def _find_varimax_rotation(loadings: FloatArray) -> FloatArray:
    """Return the orthogonal matrix that maximizes the variance of each factor's squared loadings.

    Each step rotates one pair of factors by its best angle. Unlike a gradient step, that also
    leaves a minimum, which the principal axes of two equal groups of columns are.
    """
    row_count, factor_count = loadings.shape
    stacked = np.vstack([loadings, np.eye(factor_count)]).T.copy()
    for _ in range(_MAX_SWEEP_COUNT):
        max_angle = 0.0
        for first, second in zip(*np.triu_indices(factor_count, 1), strict=True):
            # A rotation in the plane of two factors is a product with a complex number.
            points = stacked[first] + 1j * stacked[second]
            squares = points[:row_count] ** 2
            angle = float(np.angle(squares @ squares - squares.sum() ** 2 / row_count)) / 4
            points *= np.exp(-1j * angle)
            stacked[first], stacked[second] = points.real, points.imag
            max_angle = max(max_angle, abs(angle))
        if max_angle < _TOLERANCE:
            break
    return stacked[:, row_count:].T
