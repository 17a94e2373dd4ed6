"""The likelihood of hidden factors with sparse residuals, and its maximum for given edges.

The features have the covariance ``L Lᵀ + K⁻¹``, for loadings L and a residual precision K that is
zero between columns without an edge. For a given K, the best L has a closed form. For that L, the
expected covariance of the residuals is ``S - L Lᵀ``, to which K is fitted. Alternating the two is
an ECME algorithm (Liu and Rubin 1994), which SQUAREM accelerates (Varadhan and Roland 2008).
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve, cholesky, eigh
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.spanning import span
from hiddentree.learners.sparse_graph.precision import fit_precision
from hiddentree.learners.sparse_graph.selection import compute_pair_information
from hiddentree.statistics.features.moments import FeatureMoments

MIN_RIDGE = 1e-6  # For correlations. It bounds the likelihood of collinear features.
_MIN_ROWS_PER_FEATURE = 2  # Empirical. It doubles the variance of a partial correlation.
# The next five are empirical, and affect only the speed.
_MAX_DENSE_FEATURE_COUNT = 200  # Above it, Lanczos iterations are faster than a tridiagonalization.
_LANCZOS_TOLERANCE = 1e-6
_STEP_LIMIT_FACTOR = 4  # By which the limit on an extrapolation grows or shrinks.
_MIN_STEP_LIMIT = 2
_PRECISION_TOLERANCE = 1e-2  # For `fit_precision`, in standard errors.
_MAX_CYCLE_COUNT = 100  # Of SQUAREM. It is reached only where the likelihood is nearly flat.


class FactorParameters(NamedTuple):
    """A residual precision, the best loadings for it, and their penalized deviance."""

    precision: FloatArray
    loadings: FloatArray
    loss: float


class FactorLikelihood:
    """The Gaussian likelihood of ``moments``, for features that are scaled to unit variance.

    The maximum may have a residual variance of 0 (a Heywood case), which iterations approach ever
    more slowly. So a prior adds `ridge` to the residual variances (Martin and McDonald 1975).

    Attributes
    ----------
    scales
        The standard deviation of each feature.
    moments
        The moments of the scaled features, without rows.
    step_count
        The number of updates of the parameters so far, in all fits.
    """

    def __init__(self, moments: FeatureMoments) -> None:
        self.scales = np.sqrt(moments.covariance.diagonal())
        self.moments = replace(
            moments.drop_rows(),
            covariance=moments.covariance / np.outer(self.scales, self.scales),
            error_variances=moments.error_variances / self.scales**2,
        )
        self.step_count = 0
        self._last_covariance: FloatArray | None = None  # The warm start of `fit_precision`.

    @cached_property
    def eigenvalue_deficit(self) -> float:
        """The magnitude of the most negative eigenvalue of the correlations, or 0 if none is."""
        eigenvalues = eigh(self.moments.covariance, eigvals_only=True, subset_by_index=(0, 0))
        return max(-float(eigenvalues[0]), 0)

    @cached_property
    def has_stable_inverse(self) -> bool:
        """Whether the correlations are definite, and their inverse is more than sampling noise."""
        has_enough_rows = self.moments.sample_size >= _MIN_ROWS_PER_FEATURE * len(self.scales)
        return has_enough_rows and self.eigenvalue_deficit < MIN_RIDGE / 2

    @cached_property
    def tree_precision(self) -> FloatArray:
        """The precision of the Chow-Liu tree, without factors."""
        no_loadings = np.zeros((len(self.scales), 0))
        return fit_tree_precision(
            self.compute_residual_moments(no_loadings, self.eigenvalue_deficit + MIN_RIDGE)
        )

    @cached_property
    def ridge(self) -> FloatArray:
        """What one row adds to each feature's variance given its neighbours in the tree.

        It also has `eigenvalue_deficit`, without which the likelihood would be unbounded.
        """
        row_contributions = 1 / (self.tree_precision.diagonal() * self.moments.sample_size)
        return np.asarray(np.maximum(row_contributions, MIN_RIDGE) + self.eigenvalue_deficit)

    def limit_loadings(self, loadings: FloatArray) -> FloatArray:
        """Shrink the rows of ``loadings`` that leave too little variance.

        Indefinite moments may leave none. A feature then keeps up to one standard error.
        """
        standard_error = 1 / np.sqrt(self.moments.sample_size + 1)
        max_communality = 1 - np.clip(self.eigenvalue_deficit, MIN_RIDGE, standard_error)
        communalities = (loadings**2).sum(axis=1, keepdims=True)
        return np.asarray(loadings / np.sqrt(np.maximum(communalities / max_communality, 1)))

    def compute_residual_moments(
        self, loadings: FloatArray, ridge: FloatArray | float
    ) -> FeatureMoments:
        """Return the moments that ``loadings`` leave, with ``ridge`` added to the variances."""
        loadings = self.limit_loadings(loadings)
        covariance = self.moments.covariance - loadings @ loadings.T
        covariance.flat[:: len(covariance) + 1] += ridge
        return replace(self.moments, covariance=covariance)

    def fit_loadings(self, precision: FloatArray, factor_count: int) -> FactorParameters:
        """Return the best loadings for ``precision``; raise `LinAlgError` if it is not definite.

        Once the residuals are whitened, they are those of probabilistic principal components
        (Tipping and Bishop 1999): each factor explains the excess of an eigenvalue over 1.
        """
        correlation = self.moments.covariance
        whitening = cholesky(precision, check_finite=False)
        eigenvalues, eigenvectors = _find_leading_eigenpairs(correlation, whitening, factor_count)
        eigenvalues = np.maximum(eigenvalues, 1)
        loadings = correlation @ (whitening.T @ eigenvectors) * np.sqrt(eigenvalues - 1)
        loss = (
            np.vdot(precision, correlation)
            + precision.diagonal() @ self.ridge
            - 2 * np.log(whitening.diagonal()).sum()
            - (eigenvalues - 1 - np.log(eigenvalues)).sum()
        )
        return FactorParameters(precision, loadings / eigenvalues, self.moments.sample_size * loss)

    def _update_parameters(self, loadings: FloatArray, edges: IndexArray) -> FactorParameters:
        """Fit the precision on ``edges`` to the residuals of ``loadings``, then new loadings."""
        self.step_count += 1
        self._last_covariance, precision = fit_precision(
            self.compute_residual_moments(loadings, self.ridge),
            edges,
            self._last_covariance,
            _PRECISION_TOLERANCE / np.sqrt(self.moments.sample_size),
        )
        return self.fit_loadings(precision, loadings.shape[1])

    def fit_parameters(
        self, loadings: FloatArray, edges: IndexArray, tolerance: float
    ) -> FactorParameters:
        """Iterate from ``loadings`` until the deviance falls by less than ``tolerance``."""
        self._last_covariance = None
        current = self._update_parameters(loadings, edges)
        step_limit = float(_STEP_LIMIT_FACTOR)
        for _ in range(_MAX_CYCLE_COUNT if loadings.size else 0):
            first = self._update_parameters(current.loadings, edges)
            if current.loss - first.loss < tolerance:
                return first
            second = self._update_parameters(first.loadings, edges)
            if first.loss - second.loss < tolerance:
                return second
            extrapolated = self._extrapolate_precision(current, first, second, step_limit)
            if extrapolated is not None:
                extrapolated = self._update_parameters(extrapolated.loadings, edges)
            if extrapolated is not None and extrapolated.loss < second.loss:
                current = extrapolated
                step_limit *= _STEP_LIMIT_FACTOR
            else:
                current = second
                step_limit = max(step_limit / _STEP_LIMIT_FACTOR**2, _MIN_STEP_LIMIT)
        return current

    def compute_deviance(self, parameters: FactorParameters) -> float:
        """Return the deviance of ``parameters``, up to a constant, on a chi-square scale.

        It is that of the observed features, which include the errors, in independent rows.
        """
        identity = np.eye(len(self.scales))
        errors = np.diag(self.moments.error_variances)
        covariance = cho_solve(cho_factor(parameters.precision), identity)
        factorization = cho_factor(
            covariance + parameters.loadings @ parameters.loadings.T + errors
        )
        log_determinant = 2 * np.log(factorization[0].diagonal()).sum()
        trace = cho_solve(factorization, self.moments.observed_covariance).trace()
        return float(self.moments.independent_row_count * (log_determinant + trace))

    def estimate_lack_of_fit(self, deviance: float, parameter_count: int) -> float:
        """Return the excess of a model's ``deviance`` over that expected if the model is true.

        It is the likelihood-ratio statistic against the saturated model, with the correction of
        Bartlett (1950), less its degrees of freedom. It is 0 without `has_stable_inverse`.
        """
        if not self.has_stable_inverse:
            return 0
        size = len(self.scales)
        covariance = self.moments.covariance + np.diag(self.moments.error_variances + MIN_RIDGE)
        log_determinant = np.linalg.slogdet(covariance)[1]
        statistic = deviance - self.moments.independent_row_count * (log_determinant + size)
        statistic *= 1 - (2 * size + 5) / (6 * self.moments.sample_size)
        return max(float(statistic) - max(size * (size + 1) // 2 - parameter_count, 0), 0)

    def _extrapolate_precision(
        self,
        start: FactorParameters,
        first: FactorParameters,
        second: FactorParameters,
        step_limit: float,
    ) -> FactorParameters | None:
        """Extrapolate three successive precisions, or return None if the result is indefinite."""
        change = first.precision - start.precision
        curvature = second.precision - first.precision - change
        inverse_scales = 1 / np.sqrt(second.precision.diagonal())
        weights = np.outer(inverse_scales, inverse_scales)
        change_norm = np.linalg.norm(change * weights)
        step = change_norm / max(np.linalg.norm(curvature * weights), change_norm / step_limit)
        try:
            return self.fit_loadings(
                start.precision + 2 * step * change + step**2 * curvature, start.loadings.shape[1]
            )
        except np.linalg.LinAlgError:
            return None


def fit_tree_precision(moments: FeatureMoments) -> FloatArray:
    """Return the precision of the Chow-Liu tree of positive definite ``moments``, in closed form.

    It is the sum of the inverse covariances of the edges, less that of each column for each of its
    edges but one (Lauritzen 1996, section 5.3).
    """
    edges = span(compute_pair_information(moments))
    features = [moments.get_feature_indices(column) for column in range(moments.column_count)]
    blocks = features + [np.append(features[u], features[v]) for u, v in edges.tolist()]
    multiplicities = np.append(1 - np.bincount(edges.ravel()), np.ones(len(edges)))
    sizes = np.array([len(block) for block in blocks])
    precision = np.zeros_like(moments.covariance)
    for size in np.unique(sizes):
        indices = np.array([block for block in blocks if len(block) == size])
        entries = indices[:, :, None], indices[:, None]
        inverses = np.linalg.inv(moments.covariance[entries])
        np.add.at(precision, entries, multiplicities[sizes == size, None, None] * inverses)
    return precision


def _find_leading_eigenpairs(
    covariance: FloatArray, whitening: FloatArray, count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the ``count`` largest eigenpairs of ``whitening @ covariance @ whitening.T``."""
    size = len(covariance)
    if not count:
        return np.empty(0), np.empty((size, 0))
    if size <= _MAX_DENSE_FEATURE_COUNT:
        whitened_covariance = whitening @ covariance @ whitening.T
        eigenvalues, eigenvectors = np.linalg.eigh(whitened_covariance)
        return eigenvalues[-count:], eigenvectors[:, -count:]
    operator = LinearOperator(
        (size, size), lambda vector: whitening @ (covariance @ (vector @ whitening)), dtype=float
    )
    eigenvalues, eigenvectors = eigsh(operator, count, which="LA", tol=_LANCZOS_TOLERANCE, rng=0)
    return eigenvalues, eigenvectors
