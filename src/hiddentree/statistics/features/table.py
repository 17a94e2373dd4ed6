"""A table whose columns are encoded as features, and the moments of its rows or of a resample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hiddentree.data.chunks import ColumnBlock
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.models.graph.columns import ColumnFeatures
from hiddentree.statistics.autocorrelation import center_columns
from hiddentree.statistics.cluster_effects import RowSample
from hiddentree.statistics.features.blocks import reduce_to_columns
from hiddentree.statistics.features.missing_values import complete_rows, compute_em_step_limit
from hiddentree.statistics.features.moments import (
    CategoryRows,
    FeatureMoments,
    FeatureRows,
    RowClusters,
)
from hiddentree.statistics.mixed.latent_correlations import estimate_latent_correlations
from hiddentree.statistics.mixed.marginal_moments import MarginalMoments
from hiddentree.statistics.moments import correlate_columns
from hiddentree.statistics.row_dependence import compute_full_residuals
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.statistics.weights import iter_weighted_blocks

_BLOCK_VALUE_COUNT = 1 << 21  # A block of features takes 16 MiB.
_MIN_BLOCK_ROW_COUNT = 1024  # Amortizes the loop over the columns of a wide table.
_MAX_SAMPLED_VALUE_COUNT = 10_000_000  # Of `FeatureRows`: 80 MB.
_DIVISOR_FLOOR = 1e-300  # For a feature that is never observed.
_SERIES_TOLERANCE = 1e-7  # Mehler's series ends at smaller terms.

# The observed features' pairwise-complete correlations, and the row counts behind them.
type PairCorrelations = tuple[FloatArray, NumericArray]


class EncodedColumn(NamedTuple):
    """The observed features of one column.

    Attributes
    ----------
    features
        What a fitted model stores of the column.
    values
        Each row's code or, if ``code_features`` is None, its one feature.
    code_features
        Of shape (features, 256): the features of each code, with NaN for a missing value.
    scales
        The standard deviation of each observed feature. Its error-free part has the variance 1.
    is_ordered
        Whether the first feature is a monotone score.
    latent_attenuation
        If the first feature estimates a thresholded normal variable, the correlation of that with
        the variable before any additive noise. Otherwise 0.
    """

    features: ColumnFeatures
    values: NumericArray
    code_features: FloatArray | None
    scales: FloatArray
    is_ordered: bool
    latent_attenuation: float = 0.0

    def decode_rows(self, rows: slice | IndexArray) -> FloatArray:
        """Return the observed features of ``rows``, of shape (features, rows); NaN if missing."""
        if self.code_features is None:
            return self.values[None, rows]
        return self.code_features.take(self.values[rows], axis=1, mode="wrap")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The ``encoded_columns`` of a table, of which the last ``covariate_count`` are covariates.

    Attributes
    ----------
    design
        The sampling design of the rows.
    dataset_indices
        The index of each column in ``design``.
    marginal_moments
        The moments of the columns' normal scores; None if no column is latent.
    """

    encoded_columns: Sequence[EncodedColumn]
    covariate_count: int
    design: SamplingDesign
    dataset_indices: IndexArray
    marginal_moments: MarginalMoments | None

    @property
    def columns(self) -> list[ColumnFeatures]:
        """What a fitted model stores of each column."""
        return [column.features for column in self.encoded_columns]

    @cached_property
    def feature_starts(self) -> IndexArray:
        """The index of each column's first feature, followed by the number of features."""
        return np.cumsum([0, *(len(column.scales) for column in self.encoded_columns)])

    @cached_property
    def scales(self) -> FloatArray:
        """The standard deviation of every observed feature."""
        return np.concatenate([column.scales for column in self.encoded_columns])

    @cached_property
    def _latent_attenuations(self) -> FloatArray:
        """The ``latent_attenuation`` of every column."""
        return np.array([column.latent_attenuation for column in self.encoded_columns])

    @cached_property
    def _latent_pair_mask(self) -> BoolArray:
        """The mask of the pairs of distinct latent columns."""
        latent_mask = self._latent_attenuations > 0
        return np.outer(latent_mask, latent_mask) & ~np.eye(len(latent_mask), dtype=bool)

    def decode_rows(self, rows: slice | IndexArray) -> FloatArray:
        """Return the observed features of ``rows``, of shape (features, rows); NaN if missing."""
        starts = self.feature_starts.tolist()
        values = np.empty((starts[-1], len(self.encoded_columns[0].values[rows])))
        for column, (start, stop) in zip(self.encoded_columns, pairwise(starts), strict=True):
            values[start:stop] = column.decode_rows(rows)
        return values

    def compute_moments(
        self,
        row_multiplicities: NumericArray | None = None,
        pair_correlations: PairCorrelations | None = None,
    ) -> FeatureMoments:
        """Return the moments of all rows, or of ``row_multiplicities`` copies of each row.

        Missing values are handled by EM if `em_step_count` allows it, and otherwise pair by pair.
        ``pair_correlations`` are those of the same rows, if they are already known.
        """
        correlation, row_counts = pair_correlations or self._correlate_features(row_multiplicities)
        starts = self.feature_starts[:-1]
        row_weights = self._compute_row_weights(row_multiplicities)
        sample_size = max(float(row_weights.sum()), 1)
        error_variances = self.scales**2 - 1
        inflation = self._design_inflation
        rows = self._sample_rows(row_multiplicities, row_weights)
        if row_counts.size > 1:
            if self.em_step_count and len(rows.weights):
                completed = complete_rows(
                    rows.values / self.scales[:, None],
                    rows.weights * sample_size,
                    correlation,
                    row_counts,
                    self.em_step_count,
                )
                correlation, values, information, proportions = completed
                row_counts = np.full(row_counts.shape, sample_size)
                values *= self.scales[:, None]
                pair_inflation = 1 / np.maximum(information, 1 / sample_size)
                overlap_ratios = information / (np.outer(proportions, proportions) + _DIVISOR_FLOOR)
            else:  # A pairwise-complete feature is a complete one with an error.
                values = np.nan_to_num(rows.values, copy=False)
                proportions = (row_counts.diagonal() / sample_size).clip(1 / sample_size, 1)
                error_variances = self.scales**2 / proportions - 1
                overlap_ratios = row_counts / (sample_size * np.outer(proportions, proportions))
                pair_inflation = 1 / overlap_ratios.clip(1 / sample_size, 1)
            rows = rows._replace(values=values, overlap_ratios=overlap_ratios)
            inflation = inflation * reduce_to_columns(
                np.maximum, pair_inflation, self.feature_starts
            )
            row_counts = row_counts[np.ix_(starts, starts)]
        return FeatureMoments(
            covariance=self._deconvolve_correlation(correlation, row_counts),
            error_variances=error_variances,
            feature_starts=self.feature_starts,
            ordered_mask=np.array([column.is_ordered for column in self.encoded_columns]),
            sample_size=sample_size,
            inflation=inflation,
            rows=rows,
            categories=self._select_categories(row_weights),
            observed_correlation=correlation,
        )

    def _select_categories(self, row_weights: FloatArray) -> CategoryRows | None:
        """Return the noise-free observed columns, with ``row_weights``, if any exist."""
        codes = {
            index: column.values
            for index, column in enumerate(self.encoded_columns)
            if column.features.category_features is not None and (column.scales == 1).all()
        }
        return CategoryRows(codes, row_weights) if codes else None

    @cached_property
    def em_step_count(self) -> int:
        """The limit on the steps of EM; 0 if the table is too large for it."""
        feature_count = int(self.feature_starts[-1])
        if self.design.row_count * feature_count > _MAX_SAMPLED_VALUE_COUNT:
            return 0
        missing_counts = np.isnan(self.decode_rows(slice(None))).sum(axis=0)
        return compute_em_step_limit(missing_counts, feature_count)

    def _compute_row_weights(self, row_multiplicities: NumericArray | None) -> FloatArray:
        """Return each row's weight in the table or in a resample, in effective rows."""
        if self.design.weights is not None:
            return self.design.weights.compute_effective_weights(row_multiplicities)
        if row_multiplicities is None:
            return np.ones(self.design.row_count)
        return row_multiplicities.astype(np.float64)

    def _correlate_features(self, row_multiplicities: NumericArray | None) -> PairCorrelations:
        """Return the correlations of the table or of a resample."""
        feature_count = int(self.feature_starts[-1])

        def iter_blocks() -> Iterator[ColumnBlock]:
            """Yield the features of consecutive rows."""
            step = max(_MIN_BLOCK_ROW_COUNT, _BLOCK_VALUE_COUNT // feature_count)
            for start in range(0, self.design.row_count, step):
                values = self.decode_rows(slice(start, start + step))
                yield ColumnBlock(range(feature_count), values.T)

        summary = correlate_columns(
            iter_weighted_blocks(iter_blocks(), self.design.weights, row_multiplicities),
            list(range(feature_count)),
            np.arange(feature_count),
        )
        return summary.correlation, summary.row_counts

    def _deconvolve_correlation(
        self, correlation: FloatArray, row_counts: NumericArray
    ) -> FloatArray:
        """Return the covariance of the error-free features, from their observed ``correlation``.

        ``row_counts`` are by pair of columns. Two latent columns get their polychoric correlation.
        """
        covariance = correlation * np.outer(self.scales, self.scales)
        starts = self.feature_starts
        if self.marginal_moments is not None:
            leading_index = np.ix_(starts[:-1], starts[:-1])
            latent_correlation = estimate_latent_correlations(
                correlation[leading_index] * self._latent_pair_mask,
                row_counts,
                self.marginal_moments,
            )
            noise_scales = self.scales[starts[:-1]] * self._latent_attenuations
            latent_correlation *= np.outer(noise_scales, noise_scales)
            covariance[leading_index] = np.where(
                self._latent_pair_mask, latent_correlation, covariance[leading_index]
            )
        for column, start, stop in zip(self.encoded_columns, starts, starts[1:], strict=False):
            if stop - start > 1 and (column.scales > 1).any():
                covariance[start:stop, start:stop] = 0  # The errors of a block are correlated.
        np.fill_diagonal(covariance, 1)
        return covariance.clip(-1, 1, out=covariance)

    def compute_observed_correlation(self, covariance: FloatArray) -> FloatArray:
        """Return the correlations of the observed features, if the error-free have ``covariance``.

        This inverts the deconvolution.
        """
        correlation = covariance / np.outer(self.scales, self.scales)
        if self.marginal_moments is not None:
            leading_index = np.ix_(self.feature_starts[:-1], self.feature_starts[:-1])
            leading_correlation = correlation[leading_index]
            attenuations = np.outer(self._latent_attenuations, self._latent_attenuations)
            attenuations[~self._latent_pair_mask] = np.inf
            latent_correlation = (leading_correlation / attenuations).clip(-1, 1)
            leading_correlation[self._latent_pair_mask] = 0
            power = latent_correlation.copy()
            for coefficients in self.marginal_moments.hermite_coefficients.T:  # Mehler's formula.
                leading_correlation += np.outer(coefficients, coefficients) * power
                power *= latent_correlation
                if abs(power).max() < _SERIES_TOLERANCE:
                    break
            correlation[leading_index] = leading_correlation
        np.fill_diagonal(correlation, 1)
        return np.asarray(correlation)

    @cached_property
    def _design_inflation(self) -> FloatArray:
        """The model-based inflation of each pair by dependent rows, given the covariates.

        A test conditions on some of the other columns. So the inflation is the larger of those
        given none and given all, and the largest over the pair's features.
        """
        dependence = self.design.row_dependence
        if dependence is None:
            return np.ones((1, 1))
        scores = self.decode_rows(dependence.row_indices).T
        split = self.feature_starts[-1 - self.covariate_count]
        residuals = compute_full_residuals(scores)
        if self.covariate_count:
            variables, covariates = np.hsplit(center_columns(scores), [split])
            scores[:, :split] -= covariates @ np.linalg.lstsq(covariates, variables)[0]
        column_indices = self.dataset_indices.repeat(np.diff(self.feature_starts))
        inflation = np.maximum(
            dependence.compute_derived_inflation(scores, column_indices),
            dependence.compute_derived_inflation(residuals, column_indices),
        )
        return reduce_to_columns(np.maximum, inflation, self.feature_starts)

    def _sample_rows(
        self, row_multiplicities: NumericArray | None, weights: FloatArray
    ) -> FeatureRows:
        """Return evenly spaced rows of the table or of a resample, with NaN for missing values.

        ``weights`` are those of `_compute_row_weights` for ``row_multiplicities``.
        """
        design = self.design
        copies = squared_weights = weights
        if design.weights is not None:
            frequencies = design.weights.frequencies
            if row_multiplicities is not None:
                copies = row_multiplicities
            else:
                copies = np.ones(design.row_count) if frequencies is None else frequencies
            squared_weights = weights**2 / np.maximum(copies, 1)
        rows = np.flatnonzero(copies)
        stride = 1 + len(rows) * int(self.feature_starts[-1]) // (_MAX_SAMPLED_VALUE_COUNT + 1)
        rows = rows[::stride]
        clusters = None
        if design.cluster_indices is not None and len(rows):
            rows = rows[np.argsort(design.cluster_indices[rows], kind="stable")]
            sample = RowSample(
                values=np.empty((len(rows), 0)),
                nominal_mask=np.empty(0, bool),
                weights=weights[rows],
                squared_weights=squared_weights[rows],
                cluster_indices=np.unique(design.cluster_indices[rows], return_inverse=True)[1],
                row_indices=rows,
            )
            clusters = RowClusters(sample, stride, self._design_inflation)
        is_whole_table = len(rows) == design.row_count and clusters is None
        return FeatureRows(
            values=self.decode_rows(slice(None) if is_whole_table else rows),
            weights=weights[rows] / (weights[rows].sum() or 1),
            variance_weights=squared_weights[rows] / (squared_weights[rows].sum() or 1),
            clusters=clusters,
        )
