"""The variance of a partial correlation when the residuals are not normal.

The chi-square tests assume that two residuals vary independently in scale. Shared volatility, and
rare categories that coincide in a few rows, violate that, and would give false edges. A sandwich
estimate (White 1980) corrects for it.
"""

import numpy as np

from hiddentree._native.kernels import compile_kernel_above
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.statistics.features.moments import FeatureRows

# Multiplies regression coefficients, so that an exact fit leaves a multiple of the feature, and not
# rounding error: the fit may be that of one row.
REGRESSION_SHRINKAGE = 0.99
_RIDGE = 1e-9  # Far below the variance that this leaves. It keeps a singular block's root defined.
_BATCH_VALUE_COUNT = 1 << 15  # Rows times pairs, so that the products stay in the cache.
_DIVISOR_FLOOR = 1e-300  # For a constant feature.
_COMPILE_TIME_FACTOR = 0.4  # Measured: the kernel takes about 0.2 s to compile.


def estimate_kurtosis_inflation(
    residuals: FeatureRows,
    starts: IndexArray,
    sizes: IndexArray,
    edges: IndexArray,
    is_marginal: bool,
) -> FloatArray:
    """Return the factor, at least 1, by which fourth moments inflate each edge's statistic.

    It is the mean product of the two columns' squared residuals, over that of normal residuals.
    For blocks of features, it is the first-order correction of Rao and Scott (1981).

    Parameters
    ----------
    residuals
        Each feature's residuals from its regression on the neighbours of its column.
    starts, sizes
        The first feature of each column, and how many of its features are tested.
    edges
        Pairs of columns.
    is_marginal
        Whether ``residuals`` are the features themselves, regressed on nothing.
    """
    weights = residuals.weights
    variances = np.einsum("ij,ij,j->i", residuals.values, residuals.values, weights)
    scales = 1 / np.sqrt(variances + _DIVISOR_FLOOR)
    inflation = np.ones(len(edges))
    single_mask = (sizes[edges] == 1).all(axis=1)
    inflation[single_mask] = _compare_single_features(
        np.ascontiguousarray(residuals.values),
        scales,
        np.ascontiguousarray(starts[edges[single_mask]]),
        np.array([weights, residuals.variance_weights]),
        0.0 if is_marginal else REGRESSION_SHRINKAGE,
    )
    if not single_mask.all():
        inflation[~single_mask] = _compare_blocks(
            residuals._replace(values=residuals.values * scales[:, None]),
            starts,
            sizes,
            edges[~single_mask],
            is_marginal,
        )
    if residuals.overlap_ratios is not None:
        # Residuals that are missing together share a scale, for which the moments already allow.
        inflation /= np.maximum(residuals.overlap_ratios[*starts[edges.T]], 1)
    return np.maximum(inflation, 1)


@compile_kernel_above(_COMPILE_TIME_FACTOR, values=20_000)
def _compare_single_features(
    values: FloatArray,
    scales: FloatArray,
    feature_pairs: IndexArray,
    row_weights: FloatArray,
    shrinkage: float,
) -> FloatArray:
    """Return `_compare_blocks` for ``feature_pairs``, with no temporary copy of their ``values``.

    ``scales`` standardize the features. ``row_weights`` has the two weights of `FeatureRows`.
    ``shrinkage`` is that of the regressions, or 0 if there were none.
    """
    weights, variance_weights = row_weights[0], row_weights[1]
    ratios = np.empty(len(feature_pairs))
    for index in range(len(feature_pairs)):
        u, v = feature_pairs[index, 0], feature_pairs[index, 1]
        first, second = values[u], values[v]
        first_scale, second_scale = scales[u], scales[v]
        slope = 0.0
        for i in range(len(weights) if shrinkage else 0):
            slope += weights[i] * first[i] * second[i]
        slope *= shrinkage * first_scale * second_scale
        x_variance = y_variance = covariance = fourth_moment = 0.0
        for i in range(len(weights)):
            x, y = first_scale * first[i], second_scale * second[i]
            x, y = x - slope * y, y - slope * x
            x_variance += weights[i] * x * x
            y_variance += weights[i] * y * y
            covariance += weights[i] * x * y
            fourth_moment += variance_weights[i] * (x * y) * (x * y)
        normal_moment = x_variance * y_variance + 2 * covariance * covariance
        ratios[index] = fourth_moment / (normal_moment + _DIVISOR_FLOOR)
    return ratios


def _compare_blocks(
    residuals: FeatureRows,
    starts: IndexArray,
    sizes: IndexArray,
    edges: IndexArray,
    is_marginal: bool,
) -> FloatArray:
    """Return the ratios of `estimate_kurtosis_inflation`; overwrite standardized ``residuals``."""
    values, weights = residuals.values, residuals.weights
    for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
        block = values[start : start + size]
        whitened_block = compute_whitening(block * weights @ block.T) @ block
        block[:] = 0
        block[: len(whitened_block)] = whitened_block
    inflation = np.ones(len(edges))
    shapes, shape_indices = np.unique(sizes[edges], axis=0, return_inverse=True)
    for shape_index, (u_size, v_size) in enumerate(shapes):
        edge_indices = np.flatnonzero(shape_indices == shape_index)
        batch_count = 1 + len(edge_indices) * len(weights) * u_size // _BATCH_VALUE_COUNT
        for batch in np.array_split(edge_indices, min(batch_count, len(edge_indices))):
            u_starts, v_starts = starts[edges[batch].T, None]
            x, y = values[u_starts + np.arange(u_size)], values[v_starts + np.arange(v_size)]
            if not is_marginal:
                # Each column was regressed on the other. The residuals' covariance is then minus
                # the partial correlation, with which that regression is undone.
                covariance = REGRESSION_SHRINKAGE * (x * weights) @ y.mT
                x, y = (
                    _whiten_blocks(x - np.einsum("pij,pjr->pir", covariance, y), weights),
                    _whiten_blocks(y - np.einsum("pij,pir->pjr", covariance, x), weights),
                )
            inflation[batch] = _compare_fourth_moments(x, y, residuals)
    return inflation


def _whiten_blocks(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return ``values`` (pairs, features, rows) with uncorrelated features of equal variance."""
    if values.shape[1] == 1:
        return values
    covariance = (values * weights) @ values.mT + _RIDGE * np.eye(values.shape[1])
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)) @ values)


def _compare_fourth_moments(x: FloatArray, y: FloatArray, rows: FeatureRows) -> FloatArray:
    """Return the ratios of `estimate_kurtosis_inflation` for (pairs, features, rows) residuals."""
    weights = rows.weights
    x_squares, y_squares = np.einsum("pfr,pfr->pr", x, x), np.einsum("pfr,pfr->pr", y, y)
    squared_covariance = (((x * weights) @ y.mT) ** 2).sum(axis=(1, 2))
    normal_moments = (x_squares @ weights) * (y_squares @ weights) + 2 * squared_covariance
    fourth_moments = (x_squares * y_squares) @ rows.variance_weights
    return np.asarray(fourth_moments / (normal_moments + _DIVISOR_FLOOR))
