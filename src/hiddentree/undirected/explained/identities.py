"""The columns that other columns determine: duplicates, transforms, recodings and totals.

Such an identity has an unbounded gain in log-likelihood, which would outweigh all other dependence.
"""

import numpy as np

from hiddentree.graph import BoolArray
from hiddentree.models.matrices import is_positive_definite
from hiddentree.statistics.features.moments import FeatureMoments

# Empirical: above what rounding and quantile bins leave of a derived column's variance. It is a
# correlation of 0.9985, which distinct measurements seldom have.
_MAX_RESIDUAL_VARIANCE = 3e-3
# If more of the columns are determined, the table is a smooth curve, such as a spectrum. Its strong
# dependence is then what a model must explain, and only exact duplicates are masked.
_MAX_DETERMINED_FRACTION = 0.5
_MAX_EXACT_RESIDUAL_VARIANCE = 1e-12  # The error of floating-point arithmetic.
_RIDGE = 1e-6  # Makes the correlations of an exact identity invertible.
_MAX_REGRESSION_FEATURE_COUNT = 1_000  # It bounds time, which is cubic if most are determined.
# With fewer rows per feature, a regression on all features leaves little variance by chance.
_MIN_ROWS_PER_FEATURE = 2


def find_duplicate_columns(moments: FeatureMoments) -> BoolArray:
    """Return the mask of the one-feature columns that a later, unmasked column duplicates."""
    return _limit_mask(moments, _find_correlated_columns(moments, _MAX_RESIDUAL_VARIANCE))


def find_determined_columns(moments: FeatureMoments) -> BoolArray:
    """Return the mask of the columns whose observed features are linear in unmasked columns."""
    return _limit_mask(moments, _find_collinear_columns(moments))


def _limit_mask(moments: FeatureMoments, column_mask: BoolArray) -> BoolArray:
    """Return ``column_mask`` or, past `_MAX_DETERMINED_FRACTION`, the mask of exact duplicates."""
    if column_mask.mean() <= _MAX_DETERMINED_FRACTION:
        return column_mask
    return _find_correlated_columns(moments, _MAX_EXACT_RESIDUAL_VARIANCE)


def _find_correlated_columns(moments: FeatureMoments, max_variance: float) -> BoolArray:
    """Return the mask of the columns of which a later, unmasked one leaves ``max_variance``."""
    duplicate_mask = np.zeros(moments.column_count, bool)
    if moments.observed_correlation is None:
        return duplicate_mask
    columns = np.flatnonzero(moments.feature_counts == 1)
    starts = moments.feature_starts[columns]
    squares = moments.observed_correlation[np.ix_(starts, starts)] ** 2
    pair_mask = np.triu(squares > 1 - max_variance, 1)
    for index in np.flatnonzero(pair_mask.any(axis=1))[::-1]:
        duplicate_mask[columns[index]] = not duplicate_mask[columns[pair_mask[index]]].all()
    return duplicate_mask


def _find_collinear_columns(moments: FeatureMoments) -> BoolArray:
    """Return the mask of the columns of which the unmasked ones leave `_MAX_RESIDUAL_VARIANCE`.

    The column with the least residual variance is masked first, so a total is, and not its terms.
    A table that is short, wide or has indefinite correlations is searched only for duplicates.
    """
    determined_mask = _find_correlated_columns(moments, _MAX_RESIDUAL_VARIANCE)
    indices = np.flatnonzero(~determined_mask[moments.column_indices])
    max_count = min(_MAX_REGRESSION_FEATURE_COUNT, moments.sample_size / _MIN_ROWS_PER_FEATURE)
    if moments.observed_correlation is None or len(indices) > max_count:
        return determined_mask
    correlation = moments.observed_correlation[np.ix_(indices, indices)]
    np.fill_diagonal(correlation, 1 + _RIDGE)
    if not is_positive_definite(correlation):
        return determined_mask
    precision = np.linalg.inv(correlation)
    columns = moments.column_indices[indices]
    unchecked_mask = np.ones(len(indices), bool)
    while (precisions := precision.diagonal() * unchecked_mask).max() * _MAX_RESIDUAL_VARIANCE > 1:
        column = columns[precisions.argmax()]
        block = np.flatnonzero(columns == column)
        unchecked_mask[block] = False
        residual_covariance = np.linalg.inv(precision[np.ix_(block, block)])
        if residual_covariance.trace() < _MAX_RESIDUAL_VARIANCE * len(block):
            determined_mask[column] = True
            precision -= precision[:, block] @ residual_covariance @ precision[block]
    return determined_mask
