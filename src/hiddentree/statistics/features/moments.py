"""The second moments of the columns' features, and conditioning on covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.statistics.cluster_effects import RowSample

# Of the largest eigenvalue. A direction of the covariates with less variance is a collinearity.
_COLLINEARITY_TOLERANCE = 1e-9
_MIN_RESIDUAL_VARIANCE = 1e-10  # Of a feature that the covariates determine.


class RowClusters(NamedTuple):
    """The clusters of some `FeatureRows`.

    Attributes
    ----------
    sample
        The rows' weights and clusters, without their values.
    stride
        The number of the table's rows for each of these.
    model_inflation
        Of shape (p, p): the part of `FeatureMoments.inflation` that is due to dependent rows.
    """

    sample: RowSample
    stride: int
    model_inflation: FloatArray


class FeatureRows(NamedTuple):
    """Rows of observed features, from which the fourth moments of residuals are estimated.

    Attributes
    ----------
    values
        Of shape (features, rows), with the mean 0. A missing value is replaced by its conditional
        mean, or by 0.
    weights, variance_weights
        Each row's proportion of the sum of the weights, and of the sum of their squares.
    overlap_ratios
        Of shape (features, features): the ratio of two features' joint information to what it would
        be if their values were missing independently. None if no value is missing.
    clusters
        The clusters, by which the rows are sorted; None if there are none.
    """

    values: FloatArray
    weights: FloatArray
    variance_weights: FloatArray
    overlap_ratios: FloatArray | None = None
    clusters: RowClusters | None = None


class CategoryRows(NamedTuple):
    """The ``codes`` of the noise-free observed columns, by index, and the rows' ``weights``."""

    codes: dict[int, NumericArray]
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class FeatureMoments:
    """The covariance of d features, of which each of p columns has a consecutive block.

    Attributes
    ----------
    covariance
        Of shape (d, d): the covariance of the error-free features. It is a correlation matrix until
        it is conditioned. It may be indefinite, since it is corrected pair by pair.
    error_variances
        The variance that noise and discretization add to each observed feature. In a table that is
        too large for EM, missing values add to it too.
    feature_starts
        The index of each column's first feature, followed by d.
    ordered_mask
        Whether each column's first feature is a monotone score.
    sample_size
        Kish's effective number of rows, less the degrees of freedom of any covariates.
    inflation
        The factor by which dependent rows and missing values inflate the variance of each pair's
        partial correlation. It broadcasts to (p, p).
    rows
        A sample of the rows, or None if the tests are to assume normal fourth moments.
    categories
        The rows of the discrete columns. It is None if there are none, or if the moments are of
        residuals.
    observed_correlation
        The correlations of the table's observed features, before any deconvolution or conditioning.
    """

    covariance: FloatArray
    error_variances: FloatArray
    feature_starts: IndexArray
    ordered_mask: BoolArray
    sample_size: float
    inflation: FloatArray
    rows: FeatureRows | None = None
    categories: CategoryRows | None = None
    observed_correlation: FloatArray | None = None

    @property
    def column_count(self) -> int:
        """The number of columns, p."""
        return len(self.ordered_mask)

    @property
    def observed_covariance(self) -> FloatArray:
        """The covariance of the observed features, which includes their errors."""
        return self.covariance + np.diag(self.error_variances)

    @property
    def pair_inflation(self) -> FloatArray:
        """The ``inflation``, in the shape (p, p)."""
        return np.broadcast_to(self.inflation, (self.column_count,) * 2)

    @cached_property
    def pair_sample_sizes(self) -> FloatArray:
        """Of shape (p, p): the complete, independent rows that have each pair's information."""
        return np.broadcast_to(self.sample_size / self.inflation, (self.column_count,) * 2)

    @cached_property
    def independent_row_count(self) -> float:
        """The mean of `pair_sample_sizes`."""
        return float(self.pair_sample_sizes.mean())

    @cached_property
    def feature_counts(self) -> IndexArray:
        """The number of features of each column."""
        return np.diff(self.feature_starts)

    @cached_property
    def column_indices(self) -> IndexArray:
        """The column of each feature."""
        return np.arange(self.column_count).repeat(self.feature_counts)

    @cached_property
    def primary_counts(self) -> IndexArray:
        """Each column's number of *primary* features: its score if ordered, and otherwise all."""
        return np.where(self.ordered_mask, 1, self.feature_counts)

    @cached_property
    def primary_mask(self) -> BoolArray:
        """Whether each feature is primary."""
        return self._get_leading_mask(self.primary_counts)

    @property
    def has_blocks(self) -> bool:
        """Whether any column has more than one feature."""
        return len(self.covariance) > self.column_count

    def get_feature_indices(self, column: int) -> IndexArray:
        """Return the indices of the features of ``column``."""
        return np.arange(self.feature_starts[column], self.feature_starts[column + 1])

    def expand_to_features(self, pair_values: NumericArray) -> NumericArray:
        """Repeat ``pair_values``, which broadcasts to (p, p), for every pair of features."""
        pair_values = np.broadcast_to(pair_values, (self.column_count, self.column_count))
        if not self.has_blocks:
            return pair_values
        return pair_values[np.ix_(self.column_indices, self.column_indices)]

    def count_edge_parameters(self, edges: IndexArray) -> int:
        """Return the number of pairs of features that ``edges`` join; a hidden node has one."""
        feature_counts = np.append(self.feature_counts, 1)
        return int(feature_counts[edges.clip(max=self.column_count)].prod(axis=1).sum())

    def drop_rows(self) -> FeatureMoments:
        """Return the moments without ``rows`` and ``categories``."""
        return replace(self, rows=None, categories=None)

    def select_primary_features(
        self, covariate_count: int = 0
    ) -> tuple[IndexArray, FeatureMoments]:
        """Return the indices and the moments of the primary features.

        The last ``covariate_count`` columns retain all their features.
        """
        counts = self.primary_counts.copy()
        covariates = slice(self.column_count - covariate_count, None)
        counts[covariates] = self.feature_counts[covariates]
        indices = np.flatnonzero(self._get_leading_mask(counts))
        if len(indices) == len(self.covariance):
            return indices, self
        pair_index = np.ix_(indices, indices)
        rows, correlation = self.rows, self.observed_correlation
        if rows is not None:
            ratios = None if rows.overlap_ratios is None else rows.overlap_ratios[pair_index]
            rows = rows._replace(values=rows.values[indices], overlap_ratios=ratios)
        return indices, replace(
            self,
            covariance=self.covariance[pair_index],
            error_variances=self.error_variances[indices],
            feature_starts=np.append(0, counts.cumsum()),
            rows=rows,
            observed_correlation=None if correlation is None else correlation[pair_index],
        )

    def _get_leading_mask(self, counts: IndexArray) -> BoolArray:
        """Return the mask of the first ``counts`` features of each column."""
        stops = self.feature_starts[:-1] + counts
        return np.arange(len(self.covariance)) < stops[self.column_indices]

    def condition_on_covariates(self, covariate_count: int) -> tuple[FeatureMoments, FloatArray]:
        """Regress the other columns on the last ``covariate_count``, by least squares.

        Return the moments of the residuals, and the coefficients of shape (other features,
        covariates' features). A feature that the covariates determine gets no covariance.
        """
        column_count = self.column_count - covariate_count
        split = self.feature_starts[column_count]
        if not covariate_count:
            return self, np.zeros((split, 0))
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance[split:, split:])
        retained_mask = eigenvalues > _COLLINEARITY_TOLERANCE * eigenvalues.max()
        whitening = eigenvectors[:, retained_mask] / np.sqrt(eigenvalues[retained_mask])
        projections = self.covariance[:split, split:] @ whitening
        coefficients = projections @ whitening.T
        covariance = self.covariance[:split, :split] - projections @ projections.T
        determined_indices = np.flatnonzero(covariance.diagonal() < _MIN_RESIDUAL_VARIANCE)
        covariance[determined_indices] = covariance[:, determined_indices] = 0
        covariance[determined_indices, determined_indices] = _MIN_RESIDUAL_VARIANCE
        rows = self.rows
        if rows is not None:
            rows = rows._replace(values=rows.values[:split] - coefficients @ rows.values[split:])
        residual_moments = replace(
            self,
            covariance=covariance,
            error_variances=self.error_variances[:split]
            + coefficients**2 @ self.error_variances[split:],
            feature_starts=self.feature_starts[: column_count + 1],
            ordered_mask=self.ordered_mask[:column_count],
            sample_size=max(self.sample_size - retained_mask.sum(), 1),
            inflation=self.inflation[:column_count, :column_count],
            rows=rows,
            categories=None,
        )
        return residual_moments, coefficients
