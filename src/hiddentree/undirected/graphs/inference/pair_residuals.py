"""The residuals of pairs of columns, as linear combinations of all features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.undirected.graphs.inference.feature_influence import Variates
from hiddentree.undirected.intervals.sampling_error import MAX_ABS_CORRELATION, MIN_DIVISOR

BATCH_VALUE_COUNT = 1 << 16  # Pairs times rows, so that their influence stays in the cache.


class PairResiduals(NamedTuple):
    """The residuals of the features of some pairs of columns, whose blocks have the same sizes.

    Attributes
    ----------
    indices
        The index of each pair, in the argument of `iter_pair_residuals`.
    coefficients
        Of shape (pairs, both columns' features, all features). Each residual has unit variance.
    correlation
        The correlation matrix of each pair's residuals.
    split
        The number of features of the first column.
    features, combinations
        Each pair's features, and the matrix that maps their rows of the precision to
        ``coefficients``.
    """

    indices: IndexArray
    coefficients: FloatArray
    correlation: FloatArray
    split: int
    features: IndexArray
    combinations: FloatArray

    def compute_score_values(self, precision_rows: FloatArray) -> FloatArray:
        """Return the residuals of either column's first feature, of shape (2, pairs, rows).

        ``precision_rows`` is the precision times the rows' features. With it, the time does not
        grow with the number of neighbours.
        """
        values = self.combinations[:, [0, self.split]] @ precision_rows[self.features]
        return values.swapaxes(0, 1)

    def get_feature_variates(self, positions: IndexArray, offsets: IndexArray) -> Variates:
        """Return the residuals of one feature of either column, in the pairs at ``positions``.

        ``offsets``, of shape (..., 2), has the index of each feature within its column.
        """
        first, second = offsets[..., 0], self.split + offsets[..., 1]
        return Variates(
            self.coefficients[positions, first],
            self.coefficients[positions, second],
            self.correlation[positions, first, second].clip(-1, 1),
        )

    def compute_canonical_variates(self, position: int) -> Variates:
        """Return the canonical variates of the pair at ``position``, the most correlated first."""
        first, second = slice(self.split), slice(self.split, None)
        correlation = self.correlation[position]
        first_whitening = compute_whitening(correlation[first, first])
        second_whitening = compute_whitening(correlation[second, second])
        left_vectors, correlations, right_vectors = np.linalg.svd(
            first_whitening @ correlation[first, second] @ second_whitening.T, full_matrices=False
        )
        return Variates(
            left_vectors.T @ first_whitening @ self.coefficients[position, first],
            right_vectors @ second_whitening @ self.coefficients[position, second],
            np.minimum(correlations, MAX_ABS_CORRELATION),
        )


def iter_pair_residuals(
    covariance: FloatArray,
    precision: FloatArray | None,
    feature_starts: IndexArray,
    pairs: IndexArray,
    batch_size: int,
) -> Iterator[PairResiduals]:
    """Yield the residuals of ``pairs``, for features with ``covariance``, in batches.

    Each pair is regressed on all other columns, with the coefficients that ``precision`` implies,
    or on nothing if that is None. The residuals' correlation is taken from ``covariance``. Errors
    in the coefficients affect it only to second order, so it estimates the partial correlation even
    if ``precision`` lacks weak edges (Ren, Sun, Zhang and Zhou 2015).
    """
    if precision is None:
        precision, cross_covariance = np.eye(len(covariance)), covariance
    else:
        cross_covariance = precision @ covariance
    shapes, shape_indices = np.unique(np.diff(feature_starts)[pairs], axis=0, return_inverse=True)
    for shape_index, sizes in enumerate(shapes.tolist()):
        pair_indices = np.flatnonzero(shape_indices == shape_index)
        for start in range(0, len(pair_indices), batch_size):
            indices = pair_indices[start : start + batch_size]
            features = np.hstack(
                [
                    feature_starts[columns, None] + np.arange(size)
                    for columns, size in zip(pairs[indices].T, sizes, strict=True)
                ]
            )
            inverses = np.linalg.inv(precision[features[..., None], features[:, None]])
            coefficients = inverses @ precision[features]
            products = inverses @ cross_covariance[features] @ coefficients.mT
            variances = np.maximum(products.diagonal(axis1=1, axis2=2), MIN_DIVISOR)
            scales = np.sqrt(variances)[..., None]
            yield PairResiduals(
                indices,
                coefficients / scales,
                products / (scales * scales.mT),
                sizes[0],
                features,
                inverses / scales,
            )
