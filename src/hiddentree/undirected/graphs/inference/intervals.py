"""The 95% intervals of a graph's partial correlations, or of a tree's residual correlations.

A graph's strength is estimated as if its absent edges were exactly zero. Its interval is for the
partial correlation given all other columns, without that assumption, so its center can differ.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from hiddentree.fit_record import LazyIntervals
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.sparse_graph.search import GraphEstimate, GraphSettings
from hiddentree.learners.sparse_graph.selection import compute_pair_information
from hiddentree.memoization import DeferredValue
from hiddentree.statistics.base import to_gaussian_correlation, to_gaussian_information
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.features.table import FeatureTable
from hiddentree.statistics.gaussian import GaussianStatistics
from hiddentree.statistics.mixed.table_tests import get_nonmonotone_mask
from hiddentree.statistics.mixed.value_recorder import MAX_RETAINED_VALUE_COUNT
from hiddentree.undirected.graphs.inference.feature_influence import (
    MAX_VALUE_COUNT,
    FeatureInfluence,
    Variates,
)
from hiddentree.undirected.graphs.inference.pair_residuals import (
    BATCH_VALUE_COUNT,
    iter_pair_residuals,
)
from hiddentree.undirected.graphs.inference.residual_influence import (
    FactorProjection,
    ResidualInfluence,
    count_degrees_of_freedom,
)
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.graphs.strengths import EdgeStrengths
from hiddentree.undirected.intervals.associations import bound_information_estimate
from hiddentree.undirected.intervals.estimator import extend_bounds
from hiddentree.undirected.intervals.sampling_error import (
    MIN_DIVISOR,
    SamplingError,
    bound_correlation,
)
from hiddentree.undirected.intervals.selection import (
    compute_conditional_critical_values,
    compute_critical_values,
)


class _FittedFeatures(NamedTuple):
    """The attributes of a `GraphSearch` that do not refer to the user's table."""

    features: FeatureTable
    moments: FeatureMoments
    settings: GraphSettings
    estimate: GraphEstimate


def prepare_graph_intervals(search: GraphSearch, strengths: EdgeStrengths) -> LazyIntervals:
    """Return the intervals of the ``strengths`` of the pairs that ``search`` selected.

    Until they are computed, they hold the rows' features. So they are computed at once if those
    exceed `MAX_RETAINED_VALUE_COUNT` values.
    """
    fitted = _FittedFeatures(search.features, search.moments, search.settings, search.estimate)
    order = np.argsort(~search.estimate.selection.significant_mask, kind="stable")
    value_count = search.features.design.row_count * len(search.moments.covariance)
    return DeferredValue(
        lambda: _bound_strengths(fitted, strengths)[order], value_count <= MAX_RETAINED_VALUE_COUNT
    )


def _bound_strengths(search: _FittedFeatures, strengths: EdgeStrengths) -> FloatArray:
    """Return the intervals (pairs, 2) of the ``strengths`` of the pairs that ``search`` selected.

    They are [-1, 1] if the factors and edges have more parameters than the data determine.
    """
    estimate = search.estimate
    pairs = estimate.selection.pairs
    bounds = np.tile([-1.0, 1.0], (len(pairs), 1))
    bounds[~strengths.signed_mask & (strengths.strengths >= 0), 0] = 0
    if not len(pairs) or count_degrees_of_freedom(estimate) < 0:
        return bounds
    moments = estimate.residual_moments
    precision = estimate.precision if search.settings.structure == "graph" else None
    bounder = _StrengthBounder(search)
    precision_rows = bounder.influence.predict_residuals()
    if precision is not None:
        precision_rows = csr_array(precision) @ precision_rows
    for batch in iter_pair_residuals(
        moments.covariance,
        precision,
        moments.feature_starts,
        pairs,
        math.ceil(BATCH_VALUE_COUNT / len(bounder.rows.weights)),
    ):
        signed_mask = strengths.signed_mask[batch.indices]
        scores = batch.get_feature_variates(np.arange(len(signed_mask)), np.zeros(2, np.int64))
        trend_bounds = bounder.bound_trends(
            scores, batch.compute_score_values(precision_rows), batch.indices
        )
        bounds[batch.indices[signed_mask]] = trend_bounds[signed_mask]
        for position in np.flatnonzero(~signed_mask).tolist():
            index = batch.indices[position]
            step = -1 if strengths.strengths[index] < 0 else 1  # A negative one is mirrored.
            magnitude_bounds = bounder.bound_association(
                batch.compute_canonical_variates(position),
                index,
                step * trend_bounds[position, ::step],
            )
            bounds[index] = step * magnitude_bounds[::step]
    sample_sizes = moments.pair_sample_sizes[*pairs.T]
    return extend_bounds(bounds, strengths.strengths, estimate.selection.p_values, sample_sizes)


class _StrengthBounder:
    """Bounds the dependence of the pairs of the selection of ``search``, by their indices."""

    def __init__(self, search: _FittedFeatures) -> None:
        estimate = search.estimate
        moments = estimate.residual_moments
        pairs = estimate.selection.pairs
        features = FeatureInfluence(
            search.features,
            search.moments,
            MAX_VALUE_COUNT / max(estimate.factor_count, 1),
        )
        self.influence = ResidualInfluence(
            features,
            estimate.coefficients,
            FactorProjection(estimate) if estimate.factor_count else None,
        )
        self._moments = moments
        self._pairs = pairs
        self.rows = features.rows
        self._inflation = moments.pair_inflation[*pairs.T]
        p_values, level = estimate.selection.p_values, search.settings.level
        # Fitted regressors shrink the residuals, by their proportion of the degrees of freedom.
        regressor_counts = np.zeros(len(pairs))
        if search.settings.structure == "graph":
            # This factor bounds the false coverage rate (Benjamini and Yekutieli 2005).
            self._critical_values = compute_conditional_critical_values(
                p_values, level, math.comb(moments.column_count, 2) / len(pairs)
            )
            neighbor_counts = np.zeros(moments.column_count)
            np.add.at(neighbor_counts, pairs, moments.feature_counts[pairs[:, ::-1]])
            regressor_counts = neighbor_counts[pairs].mean(axis=1) - 1
        else:
            statistics = GaussianStatistics(
                np.full((1, 1), moments.sample_size),
                to_gaussian_correlation(compute_pair_information(moments).clip(0)),
            )
            self._critical_values = compute_critical_values(
                statistics, pairs, p_values, level, self._inflation
            )
        self._residual_sample_sizes = np.maximum(moments.sample_size - regressor_counts, 1)
        self._error_factors = search.moments.sample_size / self._residual_sample_sizes

    def bound_trends(
        self, variates: Variates, variate_values: FloatArray, indices: IndexArray
    ) -> FloatArray:
        """Return the intervals of the correlations of ``variates``, of the pairs at ``indices``.

        ``variate_values`` is as in `FeatureInfluence.compute_influence`.
        """
        error = self._estimate_error(self._compute_pseudo_values(variates, variate_values), indices)
        return bound_correlation(variates.correlations, error, self._critical_values[indices])

    def bound_association(
        self, variates: Variates, index: int, trend_bounds: FloatArray
    ) -> FloatArray:
        """Return the interval of the association of the pair at ``index``.

        It has the canonical ``variates``. More rows may show that an ordered pair is monotone, and
        then its strength is its trend, whose interval is ``trend_bounds``.
        """
        correlations = variates.correlations
        if not len(correlations):
            return np.array([0.0, 1.0])
        influence = correlations / (1 - correlations**2) @ self._compute_pseudo_values(variates)
        row_count = float(self._residual_sample_sizes[index])
        bias = self._moments.feature_counts[self._pairs[index]].prod() / (2 * row_count)
        information = bound_information_estimate(
            float(to_gaussian_information(correlations).sum()),
            np.full(2, bias),
            self._estimate_error(influence, index),
            row_count,
            self._critical_values[index],
        )
        lower, upper = to_gaussian_correlation(information)
        is_ordered = self._moments.ordered_mask[self._pairs[index]].all()
        max_trend = abs(trend_bounds).max(keepdims=True)
        if is_ordered and not get_nonmonotone_mask(information[:1], max_trend)[0]:
            lower = min(lower, trend_bounds[0])
        return np.array([lower, upper])

    def _compute_pseudo_values(
        self, variates: Variates, variate_values: FloatArray | None = None
    ) -> FloatArray:
        """Return the influence on ``variates``, over 1 minus the leverage, as in the jackknife."""
        influence, leverages = self.influence.compute_influence(variates, variate_values)
        influence /= np.subtract(1, leverages, out=leverages).clip(MIN_DIVISOR, out=leverages)
        return influence

    def _estimate_error(self, influence: FloatArray, indices: IndexArray | int) -> SamplingError:
        """Return the error of the statistics of the pairs at ``indices``, from their influence."""
        error = self.rows.estimate_error(
            influence,
            np.ones(influence.shape[-1], bool),
            has_heavy_tails=True,
            table_inflation=self._inflation[indices],
        )
        return error._replace(
            standard_error=error.standard_error * self._error_factors[indices],
            degrees_of_freedom=np.where(error.standard_error > 0, error.degrees_of_freedom, 0),
        )
