"""Orthonormal contrasts: features of a column's codes that have mean 0 and covariance I."""

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.models.marginals import compute_bin_mean_scores

_MIN_CODE_PROBABILITY = 1e-9  # A code with less was declared or deconvolved, but never occurs.


def build_contrasts(
    probabilities: FloatArray, is_ordered: bool, max_feature_count: int | None = None
) -> FloatArray:
    """Return the contrasts of codes with these ``probabilities``, of shape (features, codes).

    Those of an ordered column are its normal score, and then polynomials of degree 2, 3, ... in its
    rank. Those of a nominal column compare each category with all rarer ones. There is one for
    each code but one, up to ``max_feature_count``. A constant column has one contrast, which is 0.

    >>> build_contrasts(np.array([0.5, 0.5]), is_ordered=True).round(6).tolist()
    [[-1.0, 1.0]]
    """
    codes = np.flatnonzero(probabilities > _MIN_CODE_PROBABILITY)
    feature_count = min(len(codes) - 1, max_feature_count or len(codes))
    contrasts = np.zeros((max(feature_count, 1), len(probabilities)))
    if feature_count < 1:
        return contrasts
    probabilities = probabilities[codes] / probabilities[codes].sum()
    if is_ordered and feature_count == 1:
        scores = compute_bin_mean_scores(probabilities)
        contrasts[0, codes] = scores / np.sqrt(probabilities @ scores**2)
        return contrasts
    if is_ordered:
        ranks = 2 * np.cumsum(probabilities) - probabilities - 1
        basis = np.polynomial.legendre.legvander(ranks, feature_count)
        basis[:, 1] = compute_bin_mean_scores(probabilities)
    else:
        frequent_codes = np.argsort(-probabilities, kind="stable")[:feature_count]
        basis = np.column_stack([np.ones(len(codes)), np.eye(len(codes))[:, frequent_codes]])
    root_probabilities = np.sqrt(probabilities)
    orthonormal_basis, triangle = np.linalg.qr(root_probabilities[:, None] * basis)
    orthonormal_basis *= np.where(triangle.diagonal() < 0, -1, 1)
    contrasts[:, codes] = orthonormal_basis.T[1:] / root_probabilities
    return contrasts
