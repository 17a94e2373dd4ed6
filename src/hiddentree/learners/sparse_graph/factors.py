"""Hidden factors that load on every column, with a tree or a graph of the residuals.

The fit alternates between selecting the edges of the residuals and maximizing the likelihood for
those edges, as Liu and Willsky (2013) do for a tree.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtri

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.sparse_graph.factor_initialization import propose_loadings
from hiddentree.learners.sparse_graph.factor_likelihood import FactorLikelihood, FactorParameters
from hiddentree.learners.sparse_graph.factor_rotation import find_rotation
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.features.moments import FeatureMoments

type EdgeSelector = Callable[[FeatureMoments], IndexArray]

# A fit has converged once a step changes the loadings by a small part of their standard errors.
# Estimating them lowers the deviance by about 1 each, so both tolerances are per loading.
_DEVIANCE_TOLERANCE = 1e-4  # For given edges.
_SQUARED_CHANGE_TOLERANCE = 1e-2  # Between two selections of edges, in squared standard errors.
_MAX_SELECTION_COUNT = 10  # Empirical: a limit on the cost.
# Empirical. A lack of fit is a squared distance from the data, so this gain halves the distance.
_MIN_GAIN_RATIO = 3


class FactorFit(NamedTuple):
    """The ``loadings``, of shape (features, factors), and the moments of the residuals."""

    loadings: FloatArray
    residual_moments: FeatureMoments


class FactorCandidate(NamedTuple):
    """Some edges, the parameters that were fitted for them, and what models are compared by.

    Attributes
    ----------
    edges, parameters
        The model, for features with unit variance.
    deviance
        See `FactorLikelihood.compute_deviance`.
    column_penalties
        For each column, the sum of its edges' penalties. An edge's penalty is the fall in deviance
        that the best of all false edges exceeds with the probability `PRUNING_ALPHA`, as in the
        risk inflation criterion of Foster and George (1994).
    """

    edges: IndexArray
    parameters: FactorParameters
    deviance: float
    column_penalties: FloatArray

    @property
    def penalized_deviance(self) -> float:
        """The deviance, plus the penalty of each edge."""
        return self.deviance + float(self.column_penalties.sum()) / 2


def fit_factors(
    moments: FeatureMoments, factor_count: int, select_edges: EdgeSelector
) -> FactorFit:
    """Fit ``factor_count`` factors to ``moments``, with residual edges from ``select_edges``.

    The loadings have a varimax rotation. Raise `InputError` if ``factor_count`` exceeds
    `count_identifiable_factors`.
    """
    if not factor_count:
        return FactorFit(np.zeros((len(moments.covariance), 0)), moments)
    _require_identifiable(moments, factor_count)
    search = FactorSearch(moments, select_edges)
    parameters = search.find_best_candidate(factor_count, prefers_plain=True).parameters
    primary_indices = search.primary_indices

    # At the maximum, a primary feature's loadings are its covariances with the factors' posterior
    # means. That defines the loadings of the other features too.
    weights = parameters.precision @ parameters.loadings
    weights = weights @ np.linalg.inv(np.eye(factor_count) + parameters.loadings.T @ weights)
    scales = np.sqrt(moments.covariance.diagonal())[:, None]
    loadings = moments.covariance[:, primary_indices] @ (weights / scales[primary_indices]) / scales
    loadings = search.likelihood.limit_loadings(loadings) * scales

    signed_mask = moments.ordered_mask.repeat(search.moments.feature_counts)
    rotation = find_rotation(loadings[primary_indices], signed_mask)
    return FactorFit(loadings @ rotation, _remove_factors(moments, loadings))


def _remove_factors(moments: FeatureMoments, loadings: FloatArray) -> FeatureMoments:
    """Return the moments of the residuals that factors with ``loadings`` leave of ``moments``."""
    covariance = moments.covariance - loadings @ loadings.T
    factor_count = loadings.shape[1]
    rows = moments.rows
    if rows is not None and factor_count:
        # The rows serve only for fourth moments, for which approximate scores suffice: the
        # posterior means that treat the residuals as independent.
        weights = loadings.T / covariance.diagonal()
        scores = np.linalg.solve(np.eye(factor_count) + weights @ loadings, weights) @ rows.values
        rows = rows._replace(values=rows.values - loadings @ scores)
    return replace(
        moments,
        covariance=covariance,
        sample_size=moments.sample_size - factor_count,
        rows=rows,
        categories=None,
    )


def count_factor_parameters(feature_count: int, factor_count: int) -> int:
    """Return the number of loadings, less the angles of a rotation, which changes nothing."""
    return feature_count * factor_count - math.comb(factor_count, 2)


def count_identifiable_factors(moments: FeatureMoments) -> int:
    """Return the largest number of factors that both the columns and the rows can identify."""
    return min(_compute_ledermann_bound(moments.column_count), _compute_row_bound(moments))


def _compute_ledermann_bound(column_count: int) -> int:
    """Return the most factors that have no more parameters than there are correlations.

    For p columns and f factors, that is (p - f)² ≥ p + f (Ledermann 1937).

    >>> [_compute_ledermann_bound(column_count) for column_count in (2, 3, 4, 5, 6, 10, 25)]
    [0, 1, 1, 2, 3, 6, 18]
    """
    return math.floor((2 * column_count + 1 - math.sqrt(8 * column_count + 1)) / 2)


def _compute_row_bound(moments: FeatureMoments) -> int:
    """Return the most factors that leave the residuals a degree of freedom, given their mean."""
    return max(round(moments.sample_size) - 2, 0)


def _require_identifiable(moments: FeatureMoments, factor_count: int) -> None:
    """Raise `InputError` if ``factor_count`` exceeds `count_identifiable_factors`."""
    max_count = count_identifiable_factors(moments)
    if factor_count <= max_count:
        return
    if max_count == _compute_ledermann_bound(moments.column_count):
        cause = f"{moments.column_count:,} columns"
    else:
        cause = f"{moments.sample_size:,.0f} effective rows"
    raise InputError(
        f"factor_count={factor_count} exceeds the maximum of {max_count} that {cause} can identify",
        ErrorCode.INSUFFICIENT_DATA,
    )


class FactorSearch:
    """The search for the factors of some moments, with residual edges from ``select_edges``.

    It uses only the primary features: the score of an ordered column, and all contrasts of a
    nominal one. Otherwise, factors would be spent on what the scores do not show, such as shared
    volatility, or some respondents' preference for the ends of a scale.

    Attributes
    ----------
    primary_indices
        The indices of the primary features.
    moments, likelihood
        Those of the primary features.
    """

    def __init__(self, moments: FeatureMoments, select_edges: EdgeSelector) -> None:
        self.primary_indices, self.moments = moments.select_primary_features()
        self.likelihood = FactorLikelihood(self.moments)
        self.select_edges = select_edges

    def find_best_candidate(self, factor_count: int, prefers_plain: bool) -> FactorCandidate:
        """Refit each initial proposal once, and then the best of them until it converges.

        Where no model fits, the likelihood has many maxima of similar height, and the highest is
        seldom the easiest to read. So if ``prefers_plain``, a proposal displaces plain factor
        analysis only if it gains `_MIN_GAIN_RATIO` times its own lack of fit.
        """
        if not factor_count:
            return self._refit_model(np.zeros((len(self.moments.covariance), 0)))
        proposals = propose_loadings(self.likelihood, factor_count)
        candidates = [self._refit_model(proposal) for proposal in proposals]
        scores = [candidate.penalized_deviance for candidate in candidates]
        index = int(np.argmin(scores))
        if prefers_plain and index:
            min_gain = _MIN_GAIN_RATIO * self._estimate_lack_of_fit(candidates[index])
            index = index if scores[0] - scores[index] >= min_gain else 0
        candidate, loadings = candidates[index], proposals[index]
        for _ in range(_MAX_SELECTION_COUNT - 1):
            if self._measure_change(loadings, candidate.parameters) < _SQUARED_CHANGE_TOLERANCE:
                break
            loadings = candidate.parameters.loadings
            successor = self._refit_model(loadings)
            if successor.penalized_deviance >= candidate.penalized_deviance:
                break  # Edges at the threshold could otherwise enter and leave indefinitely.
            candidate = successor
        return candidate

    def _refit_model(self, loadings: FloatArray) -> FactorCandidate:
        """Select the edges of the residuals of ``loadings``, and maximize the likelihood."""
        moments = self.moments
        unscaled_loadings = (
            self.likelihood.limit_loadings(loadings) * self.likelihood.scales[:, None]
        )
        edges = self.select_edges(_remove_factors(moments, unscaled_loadings))
        parameters = self.likelihood.fit_parameters(
            loadings, edges, _DEVIANCE_TOLERANCE * loadings.size
        )
        penalties = chdtri(
            moments.feature_counts[edges].prod(axis=1),
            PRUNING_ALPHA / math.comb(moments.column_count, 2),
        )
        column_penalties = np.zeros(moments.column_count)
        np.add.at(column_penalties, edges, penalties[:, None])
        deviance = self.likelihood.compute_deviance(parameters)
        return FactorCandidate(edges, parameters, deviance, column_penalties)

    def _estimate_lack_of_fit(self, candidate: FactorCandidate) -> float:
        """Return `FactorLikelihood.estimate_lack_of_fit` for ``candidate``."""
        feature_counts = self.moments.feature_counts
        parameter_count = (
            feature_counts @ (feature_counts + 1) // 2
            + self.moments.count_edge_parameters(candidate.edges)
            + count_factor_parameters(*candidate.parameters.loadings.shape)
        )
        return self.likelihood.estimate_lack_of_fit(candidate.deviance, int(parameter_count))

    def _measure_change(self, old_loadings: FloatArray, parameters: FactorParameters) -> float:
        """Return the mean squared change from ``old_loadings``, in standard errors.

        The old loadings are first rotated to be as near as possible to those of ``parameters``.
        """
        left_vectors, _, right_vectors = np.linalg.svd(old_loadings.T @ parameters.loadings)
        change = parameters.loadings - old_loadings @ left_vectors @ right_vectors
        squared_change = np.vdot(change, parameters.precision @ change)
        return float(self.moments.independent_row_count * squared_change / change.size)
