"""The likelihood of the columns' normal scores, by which models of any class are compared."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.graph.intervals import StepFunctions
from hiddentree.models.graph.normal_features import Evidence, NormalFeatures
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.explained.fraction import (
    MIN_ERROR_VARIANCE,
    NormalLikelihood,
    ensure_positive_definite,
)
from hiddentree.undirected.explained.identities import find_duplicate_columns
from hiddentree.undirected.graphs.feature_source import FeatureSource

# Of its variance in all rows. A contrast with less is of a category that the fitted rows lack, and
# its correlations are not scaled up any further.
_MIN_CONTRAST_VARIANCE = 0.25


class ScoreScale:
    """The features of ``source`` on the scale ``is_latent``, and the likelihood of their scores.

    The scores are the standardized observed features: one for an ordered variable, and all those of
    a nominal variable or a covariate. They are the same on either scale. A model is given as its
    covariance of all error-free features. A duplicate of another column is left out, since its
    density would measure only how each model bounds a correlation of 1.
    """

    def __init__(self, source: FeatureSource, is_latent: bool) -> None:
        self.features = source.build_features(is_latent)
        self.moments = self.features.compute_moments()
        self._has_polychoric_pairs = is_latent and source.has_discrete_scale
        self._indices, self.score_moments = self.moments.drop_rows().select_primary_features(
            source.covariate_count
        )
        self._scales = self.features.scales
        self._duplicate_mask = find_duplicate_columns(self.score_moments)

    @cached_property
    def likelihood(self) -> NormalLikelihood:
        """The likelihood of the scores of all rows, whose models are from `compute_correlation`."""
        if self._has_polychoric_pairs:  # Inverting them would not undo a continuity correction.
            covariance = replace(self.features, marginal_moments=None).compute_moments().covariance
            correlation = self._select_scores(covariance / np.outer(self._scales, self._scales))
        else:
            correlation = self.compute_correlation(self.moments.covariance)
        variance_ratios = (1 + self.moments.error_variances) / self._scales**2
        moments: FeatureMoments = replace(
            self.score_moments,
            covariance=correlation,
            error_variances=variance_ratios[self._indices] - 1,  # Of missing values alone.
        )
        return NormalLikelihood(moments, self._duplicate_mask)

    def compute_correlation(self, covariance: FloatArray) -> FloatArray:
        """Return the correlations of the scores under the model ``covariance``."""
        return self._select_scores(self.features.compute_observed_correlation(covariance))

    def compute_log_likelihoods(self, covariance: FloatArray, rows: IndexArray) -> FloatArray:
        """Return the log-density of the variables' scores in ``rows``, given any covariates.

        Missing values are marginalized out of the model ``covariance``, which is from other rows.
        """
        scores = (self.features.decode_rows(rows) / self._scales[:, None])[self._indices].T
        scores[:, self._duplicate_mask[self.score_moments.column_indices]] = np.nan
        correlation = self._smooth_correlation(self.compute_correlation(covariance))
        log_densities = _compute_log_densities(scores, correlation)
        if covariate_count := self.features.covariate_count:
            split = self.score_moments.feature_starts[-1 - covariate_count]
            log_densities -= _compute_log_densities(scores[:, split:], correlation[split:, split:])
        return log_densities

    def _smooth_correlation(self, correlation: FloatArray) -> FloatArray:
        """Return the ``correlation`` of a model of some rows, as a prediction for the others.

        A category that those rows lack, or a relation that is exact in them by chance, would give
        another row a density near 0. So each column gets its covariance in all rows, the identity,
        and shrinks toward independence by `_prior_weights`.
        """
        correlation = ensure_positive_definite(correlation).copy()
        starts = self.score_moments.feature_starts
        for column in np.flatnonzero(self.score_moments.feature_counts > 1):
            block = slice(starts[column], starts[column + 1])
            eigenvalues, axes = np.linalg.eigh(correlation[block, block])
            whitening = axes / np.sqrt(eigenvalues.clip(_MIN_CONTRAST_VARIANCE)) @ axes.T
            correlation[block] = whitening @ correlation[block]
            correlation[:, block] = correlation[:, block] @ whitening
        columns = self.score_moments.column_indices
        scales = np.sqrt(1 - self._prior_weights[columns])
        correlation *= np.outer(scales, scales) * (columns[:, None] != columns)
        return np.asarray(correlation + np.eye(len(columns)))

    @cached_property
    def _prior_weights(self) -> FloatArray:
        """The weight, in each column, of one further row in which it is independent of the others.

        A nominal or binary column has such a row for each category, as in Laplace's rule.
        """
        row_counts = self.score_moments.pair_sample_sizes.diagonal()
        weights = 1 / (row_counts + 1)
        for index, column in enumerate(self.features.columns):
            marginal = column.marginal
            if isinstance(marginal, MarginalDistribution) and marginal.kind in (
                "binary",
                "nominal",
            ):
                counts = row_counts[index] * marginal.probabilities
                weights[index] = np.mean(1 / (counts + 1))
        return np.asarray(weights)

    def _select_scores(self, correlation: FloatArray) -> FloatArray:
        """Return the block of the scores in ``correlation``, with a unit diagonal."""
        correlation = correlation[np.ix_(self._indices, self._indices)]
        np.fill_diagonal(correlation, 1)
        return correlation


def _compute_log_densities(scores: FloatArray, correlation: FloatArray) -> FloatArray:
    """Return the normal log-density of the values that are not NaN in each row of ``scores``."""
    errors = MIN_ERROR_VARIANCE * np.eye(len(correlation))
    distribution = NormalFeatures(correlation, errors, StepFunctions.from_levels([]))
    return distribution.compute_log_likelihood(Evidence(scores, np.zeros(scores.shape, np.int64)))
