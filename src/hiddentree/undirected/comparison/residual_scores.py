"""The pseudo-values of every row, for partial or residual correlations in several groups.

One model is fitted to the mean of the groups' correlations, each given its own covariates. Its
regressions and loadings define the residuals in all groups. So the statistics are the same function
of each group's correlations, and no difference arises from edges or factors that only one selected.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddentree.errors import require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.sparse_graph.search import GraphSettings, learn_graph
from hiddentree.resampling.permutation import RowScores
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.features.table import FeatureTable
from hiddentree.undirected.comparison.variables import MAX_PAIR_COUNT
from hiddentree.undirected.graphs.inference.feature_influence import FeatureInfluence, Variates
from hiddentree.undirected.graphs.inference.pair_residuals import iter_pair_residuals
from hiddentree.undirected.graphs.inference.residual_influence import (
    FactorProjection,
    ResidualInfluence,
)
from hiddentree.undirected.graphs.strengths import compute_edge_strengths

_BATCH_VALUE_COUNT = 1 << 19  # Statistics times rows. It bounds memory.
_MAX_BATCH_SIZE = 256  # Of statistics, each of which has a value for every permutation.


class _Group(NamedTuple):
    """One group's ``influence``, and what `ResidualComparison` derives from its correlations.

    Attributes
    ----------
    covariance
        The covariance of its residuals, if it had the common loadings.
    loading_changes
        The result of `FactorProjection.compute_matrix_changes`; None without factors.
    varying_mask
        Whether each feature varies in the group.
    """

    influence: ResidualInfluence
    covariance: FloatArray
    loading_changes: FloatArray | None
    varying_mask: BoolArray


class ResidualComparison:
    """The statistics that compare the groups' ``tables`` under a model with these ``settings``.

    There is one for each pair of primary features of two variables. An unsigned edge of the common
    model gets one for each pair of any of its features; one group's own edges would be selected for
    a difference. Raise `InputError` past `MAX_PAIR_COUNT`.

    Attributes
    ----------
    column_pairs
        The two columns of each statistic, in the order of `iter_scores`.
    """

    def __init__(self, tables: list[FeatureTable], settings: GraphSettings) -> None:
        all_moments = [table.compute_moments() for table in tables]
        regressions = [
            moments.condition_on_covariates(settings.covariate_count) for moments in all_moments
        ]
        common_moments = _average_correlations([moments for moments, _ in regressions])
        self._feature_starts = common_moments.feature_starts
        estimate = learn_graph(common_moments, replace(settings, covariate_count=0))
        is_partial = settings.structure == "graph"
        signed_mask = compute_edge_strengths(estimate, estimate.edges, is_partial).signed_mask
        self._set_statistics(common_moments, estimate.edges[~signed_mask])
        self._precision = estimate.precision if is_partial else None
        projection = FactorProjection(estimate)
        self._factors = projection if estimate.factor_count else None
        self._groups = []
        for table, moments, (residuals, coefficients) in zip(
            tables, all_moments, regressions, strict=True
        ):
            scales = np.sqrt(residuals.covariance.diagonal())
            change = residuals.covariance / np.outer(scales, scales) - common_moments.covariance
            features = FeatureInfluence(table, moments, max_value_count=math.inf)
            self._groups.append(
                _Group(
                    ResidualInfluence(features, coefficients, self._factors, scales),
                    estimate.residual_moments.covariance + projection.project_covariance(change),
                    projection.compute_matrix_changes(change) if self._factors else None,
                    features.values[: len(scales)].any(axis=1),
                )
            )

    def _set_statistics(self, moments: FeatureMoments, unsigned_edges: IndexArray) -> None:
        """List the compared pairs of features of ``moments``, given the ``unsigned_edges``."""
        columns = moments.column_indices
        offsets = np.arange(len(columns)) - moments.feature_starts[columns]
        unsigned_mask = np.zeros((moments.column_count,) * 2, bool)
        unsigned_mask[*unsigned_edges.T] = True
        pair_mask = np.outer(moments.primary_mask, moments.primary_mask)
        pair_mask |= moments.expand_to_features(unsigned_mask)
        feature_pairs = np.argwhere(pair_mask & (columns[:, None] < columns))
        require_count("the number of pairs to compare", len(feature_pairs), 0, MAX_PAIR_COUNT)
        self._offsets = offsets[feature_pairs]
        self.column_pairs = columns[feature_pairs]

    def iter_scores(
        self, sum_weights: FloatArray, weights: FloatArray, row_masks: list[BoolArray]
    ) -> Iterator[RowScores]:
        """Yield the rows' pseudo-values in batches, for the statistics with these ``sum_weights``.

        Each row has a sampling weight in ``weights``, and each group has one of ``row_masks``.
        """
        batch_size = min(math.ceil(_BATCH_VALUE_COUNT / len(weights)), _MAX_BATCH_SIZE)
        for start in range(0, len(self.column_pairs), batch_size):
            batch = slice(start, start + batch_size)
            pairs, offsets = self.column_pairs[batch], self._offsets[batch]
            values, row_weights, leverages, null_variances = np.zeros((4, len(weights), len(pairs)))
            variance_floor = np.zeros(len(pairs))
            for group, row_mask in zip(self._groups, row_masks, strict=True):
                variates = self._build_variates(group, pairs, offsets)
                influence, group_leverages = group.influence.compute_influence(variates)
                rows = group.influence.features.rows
                influence -= np.average(influence, axis=1, weights=rows.weights, keepdims=True)
                estimates = variates.correlations[:, None]
                if self._factors is not None and group.loading_changes is not None:
                    effects = self._factors.compute_loading_effects(variates, group.loading_changes)
                    estimates = estimates + effects
                varying_mask = group.varying_mask[self._feature_starts[pairs] + offsets].all(axis=1)
                group_weights = np.outer(weights[row_mask], varying_mask)
                values[row_mask] = group_weights * (estimates + influence).T
                row_weights[row_mask] = group_weights
                leverages[row_mask] = group_leverages.T
                null_variances[row_mask] = (group_weights * (1 - variates.correlations**2)) ** 2
                # The pseudo-values omit terms of about half the effect of the most extreme row.
                # One row of another kind would change a perfect correlation by about 1 / n.
                steps = np.maximum(abs(influence).max(axis=1) / 2, 1) / rows.frequencies.sum()
                variance_floor += steps**2
            yield RowScores(
                values, row_weights, leverages, null_variances, variance_floor, sum_weights[batch]
            )

    def _build_variates(self, group: _Group, pairs: IndexArray, offsets: IndexArray) -> Variates:
        """Return the residuals in ``group`` of the features at ``offsets`` in ``pairs``."""
        first, second = np.empty((2, len(pairs), len(group.covariance)))
        correlations = np.empty(len(pairs))
        distinct_pairs, pair_indices = np.unique(pairs, axis=0, return_inverse=True)
        for batch in iter_pair_residuals(
            group.covariance, self._precision, self._feature_starts, distinct_pairs, len(pairs)
        ):
            mask = np.isin(pair_indices, batch.indices)
            positions = np.searchsorted(batch.indices, pair_indices[mask])
            first[mask], second[mask], correlations[mask] = batch.get_feature_variates(
                positions, offsets[mask]
            )
        return Variates(first, second, correlations)


def _average_correlations(group_moments: list[FeatureMoments]) -> FeatureMoments:
    """Return the mean of ``group_moments`` by their sample sizes, with unit variances."""
    sizes = np.array([moments.sample_size for moments in group_moments])
    covariance, error_variances, inflation = np.zeros((3, 1))
    for moments, proportion in zip(group_moments, sizes / sizes.sum(), strict=True):
        variances = moments.covariance.diagonal()
        correlation = moments.covariance / np.sqrt(np.outer(variances, variances))
        covariance = covariance + proportion * correlation
        error_variances = error_variances + proportion * moments.error_variances / variances
        inflation = inflation + proportion * moments.inflation
    return replace(
        group_moments[0],
        covariance=covariance,
        error_variances=error_variances,
        sample_size=float(sizes.sum()),
        inflation=inflation,
        rows=None,
        categories=None,
    )
