"""The influence of each row on a correlation of residuals, given covariates and hidden factors."""

import math
from functools import cached_property

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.learners.sparse_graph.factors import count_factor_parameters
from hiddentree.learners.sparse_graph.search import GraphEstimate
from hiddentree.undirected.graphs.inference.feature_influence import FeatureInfluence, Variates

# With more loadings, one feature's have a negligible effect on the error of another's.
_MAX_COUPLED_LOADING_COUNT = 1500
_BATCH_VALUE_COUNT = 1 << 20  # Loadings times rows: 8 MiB.
_RELATIVE_RIDGE = 1e-9  # Rotations of the factors change nothing, so their equations are singular.


def count_degrees_of_freedom(estimate: GraphEstimate) -> int:
    """Return the number of covariances between columns, less that of the edges and loadings."""
    sizes = estimate.residual_moments.primary_counts
    feature_count = int(sizes.sum())
    covariance_count = (feature_count**2 - int(sizes @ sizes)) // 2
    loading_count = count_factor_parameters(feature_count, estimate.factor_count)
    return covariance_count - int(sizes[estimate.edges].prod(axis=1).sum()) - loading_count


class FactorProjection:
    """The first-order change in the residual covariance R of ``estimate``, as its data change.

    The features' precision is Ω = K - B Bᵀ, for the sparse K = R⁻¹ and a matrix B that has a column
    for each factor. A change dS in their covariance changes Ω by -Ω dS Ω. Between columns without
    an edge, that is due to dB alone, which is found there by weighted least squares. Then
    dR = P dS Pᵀ - R (dB Bᵀ + B dBᵀ) R, with P = R Ω.

    Attributes
    ----------
    precision
        Ω, given any covariates.
    """

    def __init__(self, estimate: GraphEstimate) -> None:
        moments = estimate.residual_moments
        loadings = estimate.factor_loadings
        weighted_loadings = estimate.precision @ loadings
        root = np.linalg.cholesky(np.eye(estimate.factor_count) + loadings.T @ weighted_loadings)
        self._estimate = estimate
        self._moments = moments
        self._low_rank = np.linalg.solve(root, weighted_loadings.T).T
        self._score_loadings = np.linalg.solve(root, loadings.T).T  # R B.
        self.precision = estimate.precision - self._low_rank @ self._low_rank.T

    def project_variates(self, variates: Variates) -> Variates:
        """Return the combinations of features that predict these ``variates`` of the residuals."""
        first, second = (
            vectors - vectors @ self._score_loadings @ self._low_rank.T for vectors in variates[:2]
        )
        return Variates(first, second, variates.correlations)

    def project_rows(self, values: FloatArray) -> FloatArray:
        """Return P ``values``: the predicted residuals of rows, of shape (features, rows)."""
        return np.asarray(values - self._score_loadings @ (self._low_rank.T @ values))

    def project_covariance(self, change: FloatArray) -> FloatArray:
        """Return P dS Pᵀ, for dS = ``change``."""
        return self.project_rows(self.project_rows(change.T).T)

    def compute_row_changes(self, values: FloatArray) -> FloatArray:
        """Return R dB, of shape (features, factors, rows), for dS = x xᵀ of x in ``values``."""
        changes = np.empty((*self._low_rank.shape, values.shape[1]))
        batch_size = math.ceil(_BATCH_VALUE_COUNT / self._low_rank.size)
        for start in range(0, values.shape[1], batch_size):
            rows = slice(start, start + batch_size)
            residuals = self.precision @ values[:, rows]
            targets = [
                residuals * (self._pair_weights * axis @ residuals) for axis in self._low_rank.T
            ]
            changes[..., rows] = self._solve_changes(np.stack(targets, axis=1))
        return changes

    def compute_matrix_changes(self, covariance: FloatArray) -> FloatArray:
        """Return R dB, of shape (features, factors, 1), for dS = ``covariance``."""
        targets = self._pair_weights * (self.precision @ covariance @ self.precision)
        return self._solve_changes((targets @ self._low_rank)[..., None])

    def compute_loading_effects(self, variates: Variates, changes: FloatArray) -> FloatArray:
        """Return the effects of ``changes``, R dB, on correlations of ``variates``."""
        first, second, correlations = variates
        support = np.flatnonzero(first.any(axis=0) | second.any(axis=0))
        gradient = sum(
            own[:, support, None]
            * ((correlations[:, None] * own - other) @ self._score_loadings)[:, None]
            for own, other in ((first, second), (second, first))
        )
        return np.tensordot(gradient, changes[support], 2)

    @cached_property
    def _pair_weights(self) -> FloatArray:
        """The inverse variance of each entry of Ω dS Ω; 0 within a column and on an edge."""
        moments = self._moments
        free_mask = ~np.eye(moments.column_count, dtype=bool)
        edges = self._estimate.edges
        free_mask[*edges.T] = free_mask[*edges.T[::-1]] = False
        variances = self.precision.diagonal() + self.precision**2 @ moments.error_variances
        return np.asarray(moments.expand_to_features(free_mask) / np.outer(variances, variances))

    def _solve_changes(self, targets: FloatArray) -> FloatArray:
        """Return R dB, given the right sides ``targets`` of the normal equations of dB."""
        low_rank, weights = self._low_rank, self._pair_weights
        feature_count, factor_count = low_rank.shape
        blocks = np.tensordot(weights, low_rank[:, :, None] * low_rank[:, None], 1)
        ridges = _RELATIVE_RIDGE * np.trace(blocks, axis1=1, axis2=2)
        blocks += np.where(ridges > 0, ridges, 1)[:, None, None] * np.eye(factor_count)
        if low_rank.size > _MAX_COUPLED_LOADING_COUNT:
            changes = np.linalg.inv(blocks) @ targets
        else:
            matrix = np.einsum("ij,ja,ib->iajb", weights, low_rank, low_rank)
            indices = np.arange(feature_count)
            matrix[indices, :, indices] = blocks
            changes = np.linalg.solve(
                matrix.reshape(low_rank.size, -1), targets.reshape(low_rank.size, -1)
            ).reshape(targets.shape)
        return np.tensordot(self._estimate.residual_fit.covariance, changes, 1)


class ResidualInfluence:
    """The influence of the rows of ``features`` on correlations of residuals.

    The residuals are from a regression on the covariates, with the ``coefficients``, and from any
    hidden ``factors``. The features are divided by any ``scales`` after the regression.
    """

    def __init__(
        self,
        features: FeatureInfluence,
        coefficients: FloatArray,
        factors: FactorProjection | None = None,
        scales: FloatArray | None = None,
    ) -> None:
        self.features = features
        self._coefficients = coefficients
        self._factors = factors
        self._scales = scales

    def compute_influence(
        self, variates: Variates, variate_values: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return `FeatureInfluence.compute_influence` for these ``variates`` of the residuals."""
        factors = self._factors
        projected = variates if factors is None else factors.project_variates(variates)
        scales = 1 if self._scales is None else self._scales
        first, second = (
            np.hstack([vectors, -vectors @ self._coefficients])
            for vectors in (projected.first / scales, projected.second / scales)
        )
        influence, leverages = self.features.compute_influence(
            Variates(first, second, variates.correlations), variate_values
        )
        if factors is not None:
            influence += factors.compute_loading_effects(variates, self._row_changes)
        return influence, leverages

    def predict_residuals(self) -> FloatArray:
        """Return the rows' residuals, of shape (features, rows), with any factors predicted."""
        residuals = self._regress_rows()
        return residuals if self._factors is None else self._factors.project_rows(residuals)

    def _regress_rows(self) -> FloatArray:
        """Return the rows' scaled residuals from the covariates, which must not be modified."""
        residuals, covariates = np.vsplit(self.features.values, [len(self._coefficients)])
        if len(covariates):
            residuals = residuals - self._coefficients @ covariates
        return residuals if self._scales is None else residuals / self._scales[:, None]

    @cached_property
    def _row_changes(self) -> FloatArray:
        """The result of `FactorProjection.compute_row_changes` for the rows."""
        assert self._factors is not None
        return self._factors.compute_row_changes(self._regress_rows())
