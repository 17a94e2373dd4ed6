"""The influence of each row on a correlation between two linear combinations of features."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.features.table import FeatureTable
from hiddentree.undirected.intervals.sampling_error import MIN_DIVISOR, SampledRows

MAX_VALUE_COUNT = 10_000_000  # Of the sampled rows: 80 MB.
_MIN_ROW_COUNT = 500  # They determine a standard error to about 5%.
# The features of a statistic, by their coefficients, whose pairs get their own weights. Empirical:
# it trades time against precision.
_MAX_LOCAL_FEATURE_COUNT = 24
# Above it, a feature's error is negligible, and a latent correlation is linear in the scores'.
_NEGLIGIBLE_ATTENUATION = 0.99
# Near ±1, a table with unequal thresholds no longer changes with the latent correlation. This
# bounds that slope from below, as a fraction of the slope at 0. Empirical.
_MIN_RELATIVE_SLOPE = 0.1
_RELATIVE_STEP = 1e-3  # Of a finite difference.


class Variates(NamedTuple):
    """Pairs of linear combinations of features, each with unit variance, and their correlations.

    ``first`` and ``second`` have the shape (pairs, features).
    """

    first: FloatArray
    second: FloatArray
    correlations: FloatArray


class FeatureInfluence:
    """The rows of ``features``, from which ``moments`` were estimated.

    Evenly spaced rows are used if the table has over ``max_value_count`` values.

    Attributes
    ----------
    rows
        The sampling design of the rows that are used.
    values
        Their features, of shape (features, rows). A missing value is its conditional mean from EM.
        In a table that is too large for EM it is 0, and the others are divided by the
        proportion that is observed, so that products of two features are unbiased.
    """

    def __init__(
        self,
        features: FeatureTable,
        moments: FeatureMoments,
        max_value_count: float = MAX_VALUE_COUNT,
    ) -> None:
        self._features = features
        self._covariance = moments.covariance
        self._scales = features.scales
        max_row_count = max(max_value_count / len(self._scales), _MIN_ROW_COUNT)
        selection = slice(None, None, max(math.ceil(features.design.row_count / max_row_count), 1))
        self.rows = SampledRows.from_design(features.design, selection)
        self._row_proportions = self.rows.weights / self.rows.weights.sum()
        # Times a squared value, it is that row's term in the feature's relative variance.
        self._square_factors = self._scales**-2
        self._pairwise_observed_mask = self._em_observed_mask = None
        rows = moments.rows
        if (
            rows is not None
            and rows.overlap_ratios is None
            and rows.clusters is None
            and len(rows.weights) == len(self._row_proportions) == features.design.row_count
        ):
            self.values = rows.values  # They are all rows, complete and in order.
            return
        self.values = features.decode_rows(selection)
        observed_mask = ~np.isnan(self.values)
        if observed_mask.all():
            return
        if features.em_step_count:
            assert moments.rows is not None
            clusters = moments.rows.clusters
            order = slice(None) if clusters is None else np.argsort(clusters.sample.row_indices)
            self.values = moments.rows.values[:, order][:, selection]
            self._em_observed_mask = observed_mask
        else:
            proportions = np.einsum("fr,r->f", observed_mask, self._row_proportions)
            self._proportions = np.maximum(proportions, MIN_DIVISOR)[:, None]
            self._pairwise_observed_mask = observed_mask
            self.values[~observed_mask] = 0
            self.values /= self._proportions
            self._square_factors *= proportions

    def compute_influence(
        self, variates: Variates, variate_values: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's influence on the correlations of ``variates``, and its leverage.

        Both have the shape (pairs, rows). For variates x and y with the correlation r, the
        influence is xy - r (x² + y²) / 2, less what the estimator removes: the features' errors.
        The leverage is on the means and the correlation of x and y. ``variate_values`` are x and y
        in each row, if they are known, and are overwritten.
        """
        first, second, correlations = variates
        support = np.flatnonzero(first.any(axis=0) | second.any(axis=0))
        rows = slice(None) if len(support) == len(self.values) else support
        if variate_values is None:
            variate_values = np.array([first, second])[..., rows] @ self.values[rows]
        x, y = variate_values
        influence = x * y
        information = self._estimate_information(variates, x, y)
        squares = np.square(x, out=x), np.square(y, out=y)
        influence -= correlations[:, None] / 2 * (squares[0] + squares[1])
        has_errors = (self._scales[support] * _NEGLIGIBLE_ATTENUATION > 1).any()
        if self._pairwise_observed_mask is not None or has_errors:
            diagonal = first * second - correlations[:, None] / 2 * (first**2 + second**2)
            influence -= (diagonal * (1 - self._square_factors))[:, rows] @ self.values[rows] ** 2
        if self._pairwise_observed_mask is not None or self._latent_slopes is not None:
            for index, variate in enumerate(zip(*variates, strict=True)):
                influence[index] += self._compute_pairwise_terms(*variate)
        if information is not None:
            influence /= information[:, None]
        for square in squares:
            square *= 1 / np.maximum(2 * (square @ self._row_proportions), MIN_DIVISOR)[:, None]
        leverages = np.add(*squares, out=x)
        leverages += 1
        leverages *= self._row_proportions / self.rows.frequencies
        return influence, leverages

    def _estimate_information(
        self, variates: Variates, x: FloatArray, y: FloatArray
    ) -> FloatArray | None:
        """Return the proportion of the information on each correlation that EM has; None without.

        ``x`` and ``y`` are the values of ``variates``. A row counts only if it has the main feature
        of both, and then by the proportions of their variances that conditional means retain.
        """
        if self._em_observed_mask is None:
            return None
        main_features = [abs(vectors).argmax(axis=1) for vectors in variates[:2]]
        row_proportions = self._em_observed_mask[main_features].all(axis=0) * self._row_proportions
        information = observed_proportions = np.maximum(row_proportions.sum(axis=1), MIN_DIVISOR)
        for values, vectors in zip((x, y), variates[:2], strict=True):
            variances = np.vecdot(values**2, row_proportions) / observed_proportions
            complete_variances = 1 + vectors**2 @ (self._scales**2 - 1)
            information = information * np.minimum(variances / complete_variances, 1)
        return np.asarray(np.maximum(information, 1 / len(self._row_proportions)))

    def _compute_pairwise_terms(
        self, first: FloatArray, second: FloatArray, correlation: float
    ) -> FloatArray:
        """Return the influence that arises because each covariance is estimated on its own.

        A pair of features is standardized in the rows that have both, and a polychoric correlation
        is a nonlinear function of that of the scores. The arguments are one entry of `Variates`.
        """
        magnitudes = abs(first) + abs(second)
        indices = np.argsort(-magnitudes)[:_MAX_LOCAL_FEATURE_COUNT]
        indices = indices[magnitudes[indices] > 0]
        first, second = first[indices], second[indices]
        gradient = np.outer(first, second - correlation * first)
        gradient += np.outer(second, first - correlation * second)
        np.fill_diagonal(gradient, 0)
        values = self.values[indices]
        pair_index = np.ix_(indices, indices)
        factors = np.ones_like(gradient)
        if self._latent_slopes is not None:
            factors /= self._latent_slopes[pair_index]
        observed_covariance = values * self._row_proportions @ values.T
        if self._pairwise_observed_mask is not None:
            weights = self._pairwise_observed_mask[indices] / self._proportions[indices]
            overlap_ratios = np.maximum(weights * self._row_proportions @ weights.T, MIN_DIVISOR)
            observed_covariance /= overlap_ratios
            factors /= overlap_ratios
        square_factors = self._square_factors[indices]
        slopes = gradient * factors * observed_covariance * square_factors[:, None]
        offsets = np.vecdot(gradient, self._covariance[pair_index]) * square_factors
        if self._pairwise_observed_mask is None:
            offsets -= slopes.sum(axis=1)
        terms = (gradient * (factors - 1) + np.diag(offsets)) @ values
        if self._pairwise_observed_mask is not None:
            terms -= values * (slopes @ weights)
        return np.asarray(np.einsum("fr,fr->r", values, terms) / 2)

    @cached_property
    def _latent_slopes(self) -> FloatArray | None:
        """The slope of each pair's observed covariance in its latent one; None if all are 1."""
        features = self._features
        attenuations = [column.latent_attenuation or 1 for column in features.encoded_columns]
        if min(attenuations) > _NEGLIGIBLE_ATTENUATION:
            return None
        starts = features.feature_starts[:-1]
        steps = _RELATIVE_STEP * np.where(self._covariance < 0, -1, 1)
        changes = features.compute_observed_correlation(self._covariance)
        changes -= features.compute_observed_correlation(self._covariance - steps)
        leading_index = np.ix_(starts, starts)
        slopes = np.ones_like(steps)
        slopes[leading_index] = (changes / steps)[leading_index]
        slopes[leading_index] *= np.outer(self._scales[starts], self._scales[starts])
        return np.maximum(slopes, _MIN_RELATIVE_SLOPE)
