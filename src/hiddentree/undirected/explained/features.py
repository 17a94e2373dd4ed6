"""The correlations of a table's features, from the statistics of a tree's fit."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hiddentree.column_groups import MAX_STORED_CORRELATION_COLUMNS
from hiddentree.data.chunks import ColumnBlock
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.memoization import DeferredValue
from hiddentree.models.discrete import DiscreteModel
from hiddentree.noise.channels import ColumnNoise
from hiddentree.noise.deconvolution import compute_canonical_axes
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.categorical import CategoricalStatistics, compute_channel_joint
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.mixed.columns import MISSING_CODE
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.latent_correlations import estimate_latent_correlations
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.moments import correlate_columns
from hiddentree.undirected.explained.fraction import MAX_FEATURE_COUNT

# The rows from which the features of a mixed table with a nominal column are correlated.
# Both are empirical: they keep that pass short beside the fit, at an error of about 0.01.
_MAX_SAMPLED_VALUE_COUNT = 500_000
_MIN_SAMPLED_ROW_COUNT = 2_000
_VARIANCE_FLOOR = 1e-12  # Avoids division by zero for a constant column.
_MIN_ATTENUATION = 1e-3  # Keeps the error variance of a feature finite.


class FeatureCorrelations(NamedTuple):
    """The sample correlations of observed features, of which each column has a consecutive block.

    Attributes
    ----------
    correlation, row_counts
        Of shape (d, d). ``row_counts`` has the shape (1, 1) if no value is missing.
    attenuations
        The correlation of each observed feature with its noise-free value.
    feature_starts
        The index of each column's first feature, followed by d.
    sampled_row_count
        The effective number of rows that were correlated; None for all rows of the table.
    nominal_features
        In a mixed table, the features of each nominal column's categories.
    score_correlation
        The sample correlations, if ``correlation`` was adjusted to the latent scale.
    """

    correlation: FloatArray
    row_counts: NumericArray
    attenuations: FloatArray
    feature_starts: IndexArray
    sampled_row_count: float | None = None
    nominal_features: Mapping[int, FloatArray] = frozendict()
    score_correlation: FloatArray | None = None

    def to_moments(self, sample_size: float, design_inflation: FloatArray) -> FeatureMoments:
        """Return the moments of the noise-free features, for a table of ``sample_size`` rows."""
        attenuations = np.maximum(self.attenuations, _MIN_ATTENUATION)
        row_counts = np.broadcast_to(np.maximum(self.row_counts, 1), self.correlation.shape)
        sample_size = max(self.sampled_row_count or sample_size, float(row_counts.max()))
        proportions = row_counts.diagonal() / sample_size
        leading_index = np.ix_(self.feature_starts[:-1], self.feature_starts[:-1])
        overlap_ratios = (sample_size * np.outer(proportions, proportions) / row_counts)[
            leading_index
        ]
        moments = FeatureMoments(
            covariance=self.correlation / np.outer(attenuations, attenuations),
            error_variances=1 / (attenuations**2 * proportions) - 1,
            feature_starts=self.feature_starts,
            ordered_mask=np.diff(self.feature_starts) == 1,
            sample_size=sample_size,
            inflation=design_inflation * overlap_ratios,
            observed_correlation=self.correlation
            if self.score_correlation is None
            else self.score_correlation,
        )
        moments.covariance[moments.column_indices[:, None] == moments.column_indices] = 0
        np.fill_diagonal(moments.covariance, 1)
        return moments


def prepare_feature_scales(
    dataset: EncodedDataset, statistics: PairwiseStatistics, noise_rates: FloatArray
) -> Callable[[], list[FeatureCorrelations]] | None:
    """Return a function that lists the scales on which a tree of ``dataset`` may hold.

    The first is that of a tree's strengths, and the last that of the observed values.
    ``noise_rates`` are those that ``dataset`` does not deconvolve. Return None if the table is too
    wide to keep its ``statistics``, or has more than `MAX_FEATURE_COUNT` features.
    """
    if statistics.column_count > MAX_STORED_CORRELATION_COLUMNS:
        return None
    if isinstance(statistics, CategoricalStatistics):
        if len(statistics.joint_counts) - statistics.column_count > MAX_FEATURE_COUNT:
            return None
        return partial(_correlate_categories, statistics, dataset.noise)
    if not (isinstance(dataset, MixedDataset) and isinstance(statistics, MixedStatistics)):
        return partial(_correlate_values, statistics, noise_rates)
    get_sampled_features = None
    if statistics.marginal_moments.nominal_mask.any():
        if _count_features(dataset) > MAX_FEATURE_COUNT:
            return None
        get_sampled_features = DeferredValue(
            partial(_correlate_sampled_rows, dataset, statistics), dataset.is_retainable
        )
    return partial(_list_mixed_scales, statistics, get_sampled_features, noise_rates)


def compute_model_correlations(
    model: DiscreteModel, features: Mapping[int, FloatArray]
) -> FloatArray:
    """Return the correlations of ``features``, by node and of shape (states, features)."""
    products, means = model.compute_feature_moments(features)
    covariance = products - np.outer(means, means)
    deviations = np.sqrt(np.maximum(covariance.diagonal(), _VARIANCE_FLOOR))
    correlation = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)


def _correlate_values(
    statistics: PairwiseStatistics, noise_rates: FloatArray
) -> list[FeatureCorrelations]:
    """Return the one scale of binary or normal columns: their values."""
    attenuations = statistics.compute_noise_reliability_index(noise_rates)
    starts = np.arange(statistics.column_count + 1)
    return [
        FeatureCorrelations(statistics.correlation, statistics.row_counts, attenuations, starts)
    ]


def build_category_features(
    counts: NumericArray, noise: ColumnNoise, column_index: int
) -> tuple[FloatArray, FloatArray]:
    """Return orthonormal features of a column's categories, and the attenuation of each by noise.

    They are the canonical axes of its channel in ``noise``, of shape (categories, features). With
    fewer than two nonzero ``counts``, there is one feature, which is 0.
    """
    if np.count_nonzero(counts) < 2:
        return np.zeros((len(counts), 1)), np.ones(1)
    axes = compute_canonical_axes(compute_channel_joint(counts / counts.sum(), noise, column_index))
    feature_count = np.clip(
        np.count_nonzero(axes.canonical_correlations), 1, np.count_nonzero(counts) - 1
    )
    return axes.observed_scores[:, :feature_count], axes.canonical_correlations[:feature_count]


def _correlate_categories(
    statistics: CategoricalStatistics, noise: ColumnNoise
) -> list[FeatureCorrelations]:
    """Return the one scale of nominal columns: the features of their categories."""
    blocks, attenuations = zip(
        *(
            build_category_features(counts, noise, j)
            for j, counts in enumerate(statistics.marginal_counts)
        ),
        strict=True,
    )
    products = statistics.joint_counts
    for _ in range(2):  # Once for each axis.
        tables = np.split(products, statistics.category_offsets[1:-1])
        products = np.vstack([b.T @ table for b, table in zip(blocks, tables, strict=True)]).T
    feature_counts = list(map(len, attenuations))
    row_counts = statistics.n.repeat(feature_counts, 0).repeat(feature_counts, 1)
    correlation = products / np.maximum(row_counts, 1)
    starts = np.cumsum([0, *feature_counts])
    return [FeatureCorrelations(correlation, row_counts, np.concatenate(attenuations), starts)]


def correlate_feature_blocks(
    blocks: Sequence[FloatArray], weights: FloatArray | None
) -> FeatureCorrelations:
    """Correlate the features in ``blocks``, one of shape (features, rows) for each column.

    NaN is a missing value, and ``weights`` are in effective rows. No feature is attenuated.
    """
    starts = np.cumsum([0, *map(len, blocks)])
    indices = np.arange(starts[-1])
    block = ColumnBlock(range(len(indices)), np.vstack(blocks).T, row_weights=weights)
    summary = correlate_columns([block], indices.tolist(), indices)
    row_count = len(block.values) if weights is None else float(weights.sum())
    return FeatureCorrelations(
        summary.correlation, summary.row_counts, np.ones(len(indices)), starts, row_count
    )


def look_up_features(
    features: FloatArray, codes: NumericArray, observed_mask: BoolArray
) -> FloatArray:
    """Return the ``features`` of each of ``codes``, as (features, rows); NaN unless observed."""
    return np.where(observed_mask, features.T.take(codes, axis=1, mode="clip"), np.nan)


def _count_features(dataset: MixedDataset) -> int:
    """Return the number of features: k - 1 for k nominal categories, and 1 for any other column."""
    return sum(
        encoding.code_count - 1 if encoding.kind == "nominal" else 1
        for encoding in dataset.column_encodings
    )


def _correlate_sampled_rows(
    dataset: MixedDataset, statistics: MixedStatistics
) -> FeatureCorrelations:
    """Correlate the scores and the nominal columns' features, in evenly spaced rows."""
    marginal_moments = statistics.marginal_moments
    code_counts = [encoding.code_count for encoding in dataset.column_encodings]
    feature_count = max(_count_features(dataset), 1)
    max_row_count = max(_MIN_SAMPLED_ROW_COUNT, _MAX_SAMPLED_VALUE_COUNT // feature_count)
    rows = np.unique(
        np.linspace(0, dataset.row_count - 1, min(max_row_count, dataset.row_count)).round()
    ).astype(np.int64)
    weights = None
    if dataset.weights is not None:
        weights = dataset.weights.compute_effective_weights(None)[rows]
    blocks = list(dataset.compute_scores(rows)[:, None])
    attenuations = list(marginal_moments.reliability_index[:, None])
    nominal_features = {}
    for j in np.flatnonzero(marginal_moments.nominal_mask).tolist():
        codes = dataset.code_matrix.codes[j, rows]
        counts = np.bincount(codes, weights, MISSING_CODE + 1)[: code_counts[j]]
        nominal_features[j], attenuations[j] = build_category_features(counts, dataset.noise, j)
        blocks[j] = look_up_features(nominal_features[j], codes, codes != MISSING_CODE)
    return correlate_feature_blocks(blocks, weights)._replace(
        attenuations=np.concatenate(attenuations), nominal_features=nominal_features
    )


def _list_mixed_scales(
    statistics: MixedStatistics,
    get_sampled_features: Callable[[], FeatureCorrelations] | None,
    noise_rates: FloatArray,
) -> list[FeatureCorrelations]:
    """Return the scale of the underlying normal variables and, if it differs, that of the scores.

    A tree may hold on either. ``get_sampled_features`` is needed if a column is nominal.
    """
    marginal_moments = statistics.marginal_moments
    sampled_features = get_sampled_features() if get_sampled_features else None
    observed = sampled_features or FeatureCorrelations(
        statistics.score_correlation,
        statistics.row_counts,
        marginal_moments.reliability_index,
        np.arange(statistics.column_count + 1),
    )
    ordered_indices = np.flatnonzero(~marginal_moments.nominal_mask)
    score_indices = observed.feature_starts[ordered_indices]
    slopes = marginal_moments.hermite_coefficients[ordered_indices, 0]
    slopes = np.where(slopes > _MIN_ATTENUATION, slopes, 1)  # A constant column has none.
    ordered_block = np.ix_(ordered_indices, ordered_indices)
    # Infinite row counts omit the continuity correction, which would lower the null variance.
    latent_correlation = estimate_latent_correlations(
        statistics.score_correlation, np.full((1, 1), np.inf), marginal_moments
    )
    correlation = observed.correlation.copy()
    correlation[np.ix_(score_indices, score_indices)] += (
        latent_correlation[ordered_block] * np.outer(slopes, slopes)
        - statistics.score_correlation[ordered_block]
    )
    attenuations = observed.attenuations.copy()
    attenuations[score_indices] = slopes
    scales = [
        observed._replace(
            correlation=correlation,
            attenuations=attenuations,
            score_correlation=observed.correlation,
        )
    ]
    if not statistics.is_noise_estimable:
        scales.append(observed)
    noise_attenuations = (1 + noise_rates).repeat(np.diff(observed.feature_starts)) ** -0.5
    return [
        scale._replace(attenuations=scale.attenuations * noise_attenuations) for scale in scales
    ]
