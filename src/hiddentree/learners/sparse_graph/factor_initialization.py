"""Initial loadings of hidden factors, which need no selection of edges.

Edges that are selected for wrong loadings substitute for the factors, so that those loadings are a
fixed point. So the iteration needs initial loadings that are already close.
"""

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.learners.sparse_graph.factor_likelihood import (
    MIN_RIDGE,
    FactorLikelihood,
    FactorParameters,
    fit_tree_precision,
)

# The constants are empirical. They affect which local maximum is found, and not the model.
_INITIAL_TOLERANCE_PER_ROW = 1e-3  # Of the deviance, in factor analysis without edges.
_SPANNING_TREE_COUNT = 3
# With more features, one feature's edges have too little influence on the factors to bias them.
_MAX_ROBUST_FEATURE_COUNT = 200
_OUTLIER_Z_SCORE = 2  # The scale of the robust loss, in standard errors.
_REWEIGHTING_STEP_COUNT = 20  # For each of the two losses.
_STEP_FRACTION = 0.7  # All rows are updated at once, so full steps would oscillate.
_RELATIVE_RIDGE = 1e-3  # Of the mean weight. It keeps the regression on a null factor defined.


def propose_loadings(likelihood: FactorLikelihood, factor_count: int) -> list[FloatArray]:
    """Return initial loadings: first those of factor analysis, with independent residuals.

    They suit strong factors. A tree of the residuals finds weak ones too, which the principal
    components of strong edges would hide. If it can, `_fit_partial_correlations` refines both.
    """
    feature_count = len(likelihood.scales)
    components = likelihood.fit_loadings(np.eye(feature_count), factor_count).loadings
    tolerance = _INITIAL_TOLERANCE_PER_ROW * likelihood.moments.sample_size
    no_edges = np.empty((0, 2), np.int64)
    plain_loadings = likelihood.fit_parameters(components, no_edges, tolerance).loadings
    tree_fit = likelihood.fit_loadings(likelihood.tree_precision, factor_count)
    for _ in range(_SPANNING_TREE_COUNT):
        tree_fit = _refit_with_spanning_tree(likelihood, tree_fit.loadings)
    tree_loadings = tree_fit.loadings
    if feature_count > _MAX_ROBUST_FEATURE_COUNT or not likelihood.has_stable_inverse:
        # Selecting edges is the main cost, so a proposal that is worse even with a tree is dropped.
        is_competitive = tree_fit.loss < _refit_with_spanning_tree(likelihood, plain_loadings).loss
        return [plain_loadings, tree_loadings] if is_competitive else [plain_loadings]
    return [
        plain_loadings,
        _fit_partial_correlations(likelihood, plain_loadings, exponents=(1, 1)),
        _fit_partial_correlations(likelihood, tree_loadings, exponents=(1 / 2, 1)),
    ]


def _refit_with_spanning_tree(
    likelihood: FactorLikelihood, loadings: FloatArray
) -> FactorParameters:
    """Fit the Chow-Liu tree of the residuals of ``loadings``, and then new loadings."""
    precision = fit_tree_precision(likelihood.compute_residual_moments(loadings, likelihood.ridge))
    return likelihood.fit_loadings(precision, loadings.shape[1])


def _fit_partial_correlations(
    likelihood: FactorLikelihood, loadings: FloatArray, exponents: tuple[float, float]
) -> FloatArray:
    """Refine ``loadings`` by a robust low-rank fit of the partial correlations.

    The features' precision is ``K - B Bᵀ``: sparse less low-rank (Chandrasekaran, Parrilo and
    Willsky 2012). So B fits its entries between columns, of which the edges are the outliers. The
    fit is by iteratively reweighted least squares, for each of ``exponents`` in turn: 1/2 gives the
    least absolute deviations, and 1 the Cauchy loss, on which an outlier has almost no influence.
    """
    moments = likelihood.moments
    feature_count, factor_count = loadings.shape
    identity = np.eye(factor_count)
    covariance = moments.covariance + np.diag(likelihood.ridge)
    precision = np.linalg.inv(covariance)
    # An entry's standard error is the product of two scales, over the root of the sample size.
    scales = np.sqrt(precision.diagonal() + precision**2 @ moments.error_variances)[:, None]
    partial_correlations = -precision / (scales * scales.T)
    between_mask = moments.column_indices[:, None] != moments.column_indices
    outlier_variance = _OUTLIER_Z_SCORE**2 / moments.independent_row_count

    # B = S⁻¹ L (I - Lᵀ S⁻¹ L)^(-1/2), in which the last matrix is the factors' posterior variance.
    explained_fractions, axes = np.linalg.eigh(loadings.T @ precision @ loadings)
    posterior_variances = np.maximum(1 - explained_fractions, MIN_RIDGE)
    low_rank = precision @ loadings @ axes / np.sqrt(posterior_variances) / scales
    low_rank /= np.maximum(np.linalg.norm(low_rank, axis=1, keepdims=True), 1)
    for exponent in np.repeat(exponents, _REWEIGHTING_STEP_COUNT):
        errors = partial_correlations - low_rank @ low_rank.T
        weights = between_mask / (errors**2 + outlier_variance) ** float(exponent)
        products = (low_rank[:, :, None] * low_rank[:, None]).reshape(feature_count, -1)
        gram_matrices = (weights @ products).reshape(-1, factor_count, factor_count)
        gram_matrices += _RELATIVE_RIDGE * weights.mean() * identity
        targets = (weights * partial_correlations) @ low_rank
        solutions = np.linalg.solve(gram_matrices, targets[..., None])[..., 0]
        low_rank += _STEP_FRACTION * (solutions - low_rank)
    low_rank *= scales
    # L = S B (I + Bᵀ S B)^(-1/2), with which S - L Lᵀ is positive definite for any B.
    root = np.linalg.cholesky(identity + low_rank.T @ covariance @ low_rank)
    return np.asarray(np.linalg.solve(root, low_rank.T @ covariance).T)
