"""The fit check of a graphical model: does it explain every pair of columns without an edge?

The difference between the data's covariance and the model's is tested in two forms. That of the
features themselves shows diffuse dependence, such as a weak common cause. That of their residuals
given all other columns is the score of one further edge. Both are standardized as if the model had
been known in advance, and Bonferroni's inequality combines all tests, so the check is conservative.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from hiddentree.fit_check import FitCheck, PairResidual, ResidualMatrix
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.sparse_graph.search import GraphEstimate
from hiddentree.statistics.features.blocks import compute_whitening, reduce_to_columns
from hiddentree.undirected.goodness_of_fit import (
    GOODNESS_OF_FIT_ALPHA,
    MAX_RESIDUAL_DIMENSION,
    MAX_RETEST_COUNT,
    REPORTED_PAIR_COUNT,
    compute_detectable_residual,
    rank_residuals,
)
from hiddentree.undirected.graphs.inference.feature_influence import FeatureInfluence, Variates
from hiddentree.undirected.graphs.inference.residual_influence import (
    FactorProjection,
    ResidualInfluence,
    count_degrees_of_freedom,
)
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.graphs.strengths import compute_edge_strengths
from hiddentree.undirected.intervals.sampling_error import MIN_DIVISOR, SamplingError
from hiddentree.undirected.residual_matrix import select_residual_matrix

_MIN_EXCESS_PROPORTION = 1e-3  # Keeps the degrees of freedom of an F distribution finite.


def check_graph_fit(search: GraphSearch) -> FitCheck | None:
    """Test the null hypothesis that the model of ``search`` explains every pair of columns.

    A tree includes its pruned edges. Return None past `MAX_RESIDUAL_DIMENSION` features.
    """
    estimate = search.estimate
    if len(estimate.residual_moments.covariance) > MAX_RESIDUAL_DIMENSION:
        return None
    if len(estimate.pruned_edges):
        estimate = estimate.replace_edges(estimate.selection.pairs)
    residuals = _ModelResiduals(search, estimate)
    pairs = residuals.pairs
    if not len(pairs) or count_degrees_of_freedom(estimate) <= 0:
        return FitCheck(passed=True, p_value=1.0, worst=(), detectable_residual=math.inf)
    moments = estimate.residual_moments
    size_options = [moments.primary_counts]
    if (size_options[0] < moments.feature_counts).any():
        size_options.append(moments.feature_counts)
    transforms = np.eye(len(moments.covariance)), FactorProjection(estimate).precision
    test_count = len(transforms) * len(size_options) * len(pairs)
    p_values = np.ones(len(pairs))
    for transform in transforms:
        for sizes in size_options:
            indices, pair_p_values = residuals.test_pairs(transform, sizes, test_count)
            p_values[indices] = np.minimum(p_values[indices], pair_p_values)
    worst_indices = np.lexsort((-residuals.relative_statistics, p_values))[:REPORTED_PAIR_COUNT]
    p_values = np.minimum(p_values[worst_indices] * test_count, 1)
    variance_ratios = 1 + moments.error_variances / residuals.implied_covariance.diagonal()
    return FitCheck(
        passed=bool(p_values[0] >= GOODNESS_OF_FIT_ALPHA),
        p_value=float(p_values[0]),
        worst=residuals.describe_pairs(pairs[worst_indices], p_values),
        detectable_residual=compute_detectable_residual(
            variance_ratios[moments.feature_starts[pairs]].prod(axis=1) / residuals.sample_sizes,
            size_options[0][pairs].prod(axis=1, dtype=np.float64),
            GOODNESS_OF_FIT_ALPHA / test_count,
        ),
        residuals=residuals.select_matrix(worst_indices),
    )


class _ModelResiduals:
    """The covariance of the features of ``search`` given its covariates, and that of ``estimate``.

    Attributes
    ----------
    pairs
        The pairs of varying columns that have no edge.
    sample_sizes
        The number of independent rows of each pair.
    relative_statistics
        The largest chi-square per degree of freedom that `test_pairs` has found for each pair.
    """

    def __init__(self, search: GraphSearch, estimate: GraphEstimate) -> None:
        self._search = search
        self._estimate = estimate
        moments = self._moments = estimate.residual_moments
        loadings = estimate.factor_loadings
        self._observed_covariance = moments.covariance + loadings @ loadings.T
        self.implied_covariance = estimate.residual_fit.covariance + loadings @ loadings.T
        source = search.source
        varying_mask = ~np.isin(
            source.variable_indices, source.dataset.find_constant_columns(source.statistics)
        )
        pair_mask = np.triu(np.outer(varying_mask, varying_mask), 1)
        pair_mask[*estimate.edges.T] = False
        self.pairs = np.argwhere(pair_mask)
        self._inflation = moments.pair_inflation[pair_mask]
        self.sample_sizes = moments.pair_sample_sizes[pair_mask]
        self.relative_statistics = np.zeros(len(self.pairs))

    def test_pairs(
        self, transform: FloatArray, sizes: IndexArray, test_count: int
    ) -> tuple[IndexArray, FloatArray]:
        """Return the indices of the most significant `pairs`, and their unadjusted p-values.

        The tests are of the leading ``sizes`` features of each column, after the linear
        ``transform``. Those that are significant among ``test_count`` get a sandwich variance too.
        """
        moments, pairs = self._moments, self.pairs
        starts = moments.feature_starts[:-1]
        vectors = self._whiten_columns(transform, sizes)
        residuals = vectors @ (self._observed_covariance - self.implied_covariance) @ vectors.T
        squares = reduce_to_columns(np.add, residuals**2, moments.feature_starts)
        statistics = squares[*pairs.T] * self.sample_sizes
        ranks = np.add.reduceat(vectors.any(axis=1).astype(np.float64), starts)
        degrees_of_freedom = np.maximum(ranks[pairs].prod(axis=1), 1)
        indices = rank_residuals(statistics, degrees_of_freedom)[:MAX_RETEST_COUNT]
        p_values = chdtrc(degrees_of_freedom[indices], statistics[indices])
        significant_count = np.count_nonzero(p_values * test_count < GOODNESS_OF_FIT_ALPHA)
        indices = indices[: max(significant_count, REPORTED_PAIR_COUNT)]
        error_degrees = np.empty(len(indices))
        for position, index in enumerate(indices.tolist()):
            u, v = map(moments.get_feature_indices, pairs[index])
            left_vectors, _, right_vectors = np.linalg.svd(residuals[np.ix_(u, v)])
            directions = np.array([left_vectors[:, 0] @ vectors[u], right_vectors[0] @ vectors[v]])
            error = self._estimate_error(directions, self._inflation[index])
            ratio = max(float(error.standard_error) ** 2 * self.sample_sizes[index], 1)
            statistics[index] /= ratio
            # Only the excess over the model's variance is estimated (Satterthwaite 1946).
            excess_proportion = max(1 - 1 / ratio, _MIN_EXCESS_PROPORTION)
            error_degrees[position] = max(float(error.degrees_of_freedom), 1) / excess_proportion**2
        f_statistics = (statistics / degrees_of_freedom)[indices]
        np.maximum.at(self.relative_statistics, indices, f_statistics)
        return indices, fdtrc(degrees_of_freedom[indices], error_degrees, f_statistics)

    def _whiten_columns(self, transform: FloatArray, sizes: IndexArray) -> FloatArray:
        """Return the rows of ``transform``, whitened within each column, with errors included.

        A column's rows beyond its entry of ``sizes``, or beyond its rank, are 0.
        """
        moments = self._moments
        products = transform @ self.implied_covariance + transform * moments.error_variances
        scales = np.sqrt(np.vecdot(products, transform))[:, None]
        vectors = transform / scales
        products /= scales
        for column in np.flatnonzero(moments.feature_counts > 1).tolist():
            features = moments.get_feature_indices(column)
            tested = features[: sizes[column]]
            block = compute_whitening(products[tested] @ vectors[tested].T) @ vectors[tested]
            vectors[features] = 0
            vectors[features[: len(block)]] = block
        return np.asarray(vectors)

    @cached_property
    def _influence(self) -> ResidualInfluence:
        """The influence of the rows, given the covariates."""
        features = FeatureInfluence(self._search.features, self._search.moments)
        return ResidualInfluence(features, self._estimate.coefficients)

    def _estimate_error(self, directions: FloatArray, inflation: float) -> SamplingError:
        """Return the sandwich error of the covariance of two ``directions`` of the features.

        Their variances count as known. ``inflation`` is the model-based one of their columns.
        """
        covariance = directions @ self.implied_covariance @ directions.T
        scales = np.sqrt(np.maximum(covariance.diagonal(), MIN_DIVISOR))
        first, second = (directions / scales[:, None])[:, None]
        variates = Variates(first, second, covariance[0, 1:] / scales.prod())
        influence, _ = self._influence.compute_influence(variates)
        error = self._influence.features.rows.estimate_error(
            influence[0], np.ones(influence.shape[1], bool), table_inflation=inflation
        )
        return error._replace(standard_error=error.standard_error * scales.prod())

    def select_matrix(self, worst_indices: IndexArray) -> ResidualMatrix:
        """Return `FitCheck.residuals`, with the columns of the `pairs` at ``worst_indices``."""

        def compute_residuals(indices: IndexArray) -> FloatArray:
            """Return the observed minus the implied dependence of the `pairs` at ``indices``."""
            pairs = self.describe_pairs(self.pairs[indices], np.ones(len(indices)))
            observed = [p.observed if p.scale == "correlation" else abs(p.observed) for p in pairs]
            return np.array(observed) - [pair.implied for pair in pairs]

        variances = np.maximum(self.implied_covariance.diagonal(), MIN_DIVISOR)
        squares = (self._observed_covariance - self.implied_covariance) ** 2
        squares /= np.outer(variances, variances)
        scores = reduce_to_columns(np.add, squares, self._moments.feature_starts)[*self.pairs.T]
        names = self._search.source.names
        return select_residual_matrix(names, self.pairs, scores, worst_indices, compute_residuals)

    def describe_pairs(self, pairs: IndexArray, p_values: FloatArray) -> tuple[PairResidual, ...]:
        """Return the observed and the implied dependence of ``pairs``, given the covariates."""
        observed, implied = (
            compute_edge_strengths(
                replace(self._estimate, residual_moments=replace(self._moments, covariance=matrix)),
                pairs,
                is_partial=False,
            )
            for matrix in (self._observed_covariance, self.implied_covariance)
        )
        implied_values = np.where(observed.signed_mask, implied.trends, abs(implied.strengths))
        names = self._search.source.names
        return tuple(
            PairResidual(
                first=names[u],
                second=names[v],
                observed=float(observed.strengths[index]),
                implied=float(implied_values[index]),
                p_value=float(p_values[index]),
                scale="correlation" if observed.signed_mask[index] else "association",
                trend=None if np.isnan(observed.trends[index]) else float(observed.trends[index]),
            )
            for index, (u, v) in enumerate(pairs.tolist())
        )
