"""A normal distribution of features, conditioned on each row's known values and intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.graph.intervals import FilteredBelief, StepFunctions, absorb_intervals
from hiddentree.models.graph.row_groups import LOG_2PI, iter_row_groups, multiply_rows

_MIN_VARIANCE = 1e-12  # It keeps a conditional variance positive despite round-off.


class Evidence(NamedTuple):
    """What is known of the observed features. Both arrays have the shape (rows, features).

    ``features`` is NaN where the exact value is unknown. There, ``function_indices`` may select the
    entry of `StepFunctions` that describes an interval; it is otherwise 0.
    """

    features: FloatArray
    function_indices: IndexArray


class NormalPosterior(NamedTuple):
    """The posterior moments of the features that were requested, in each row.

    Attributes
    ----------
    means, variances : ndarray of shape (rows, features)
        The moments of the clean features.
    cavity_means, cavity_variances : ndarray of shape (rows, features)
        The moments of each unknown observed feature without its own interval.
    block_covariances : list of ndarray of shape (rows, k, k)
        The covariance of the clean features of each block that was requested.
    """

    means: FloatArray
    variances: FloatArray
    cavity_means: FloatArray
    cavity_variances: FloatArray
    block_covariances: list[FloatArray]


class _ConditionedGroup(NamedTuple):
    """The ``belief`` about the features at ``unknown_indices`` in ``rows``.

    ``prior_covariances`` and ``log_densities`` are those given, and of, the known features alone.
    """

    rows: IndexArray
    unknown_indices: IndexArray
    prior_covariances: FloatArray
    log_densities: FloatArray
    belief: FilteredBelief

    def compute_variances(self) -> FloatArray:
        """Return the posterior variances, of shape (rows, unknown features)."""
        gains = self.belief.gains
        prior_variances = self.prior_covariances.diagonal(axis1=1, axis2=2)
        return np.asarray(prior_variances - np.einsum("rsu,rsu->ru", gains, gains))

    def compute_covariances(self) -> FloatArray:
        """Return the posterior covariance of each row, or one for all rows."""
        gains = self.belief.gains
        return self.prior_covariances - gains.mT @ gains if gains.size else self.prior_covariances


@dataclass(frozen=True, eq=False)
class NormalFeatures:
    """Clean features with mean 0 and ``covariance``, observed with errors of ``error_covariance``.

    Conditioning uses the precision matrix, so a row with u unknown features of d costs d² + u³.
    """

    covariance: FloatArray
    error_covariance: FloatArray
    step_functions: StepFunctions

    @cached_property
    def precision(self) -> FloatArray:
        """The inverse covariance of the observed features."""
        return np.linalg.inv(self.covariance + self.error_covariance)

    @cached_property
    def _log_determinant(self) -> float:
        """The log-determinant of the covariance of the observed features."""
        return float(np.linalg.slogdet(self.covariance + self.error_covariance).logabsdet)

    @cached_property
    def _denoising_regression(self) -> tuple[FloatArray, FloatArray]:
        """The coefficients and residual covariance of the clean features on the observed ones."""
        error_coefficients = self.error_covariance @ self.precision
        coefficients = np.eye(len(self.covariance)) - error_coefficients
        return coefficients, coefficients @ self.error_covariance

    def compute_log_likelihood(self, evidence: Evidence) -> FloatArray:
        """Return the log-density of the known features, plus the log-ratios of the intervals."""
        log_likelihood = np.empty(len(evidence.features))
        for group in self._condition_rows(evidence):
            log_likelihood[group.rows] = group.log_densities + group.belief.log_ratios
        return log_likelihood

    def compute_observed_means(self, evidence: Evidence) -> FloatArray:
        """Return the means of the observed features given ``evidence``, errors included."""
        means = evidence.features.copy()
        for group in self._condition_rows(evidence):
            means[group.rows[:, None], group.unknown_indices] = group.belief.means
        return means

    def compute_posterior(
        self, evidence: Evidence, feature_indices: IndexArray, blocks: Sequence[slice]
    ) -> NormalPosterior:
        """Return the moments of ``feature_indices``, and the covariance of each of ``blocks``."""
        row_count = len(evidence.features)
        observed_means = evidence.features.copy("K")
        variances, site_precisions, site_shifts = np.zeros((3, len(feature_indices), row_count)).mT
        output_indices = np.full(len(self.covariance), -1)
        output_indices[feature_indices] = np.arange(len(feature_indices))
        noisy_mask = self.error_covariance.diagonal()[feature_indices] != 0
        noisy_indices = feature_indices[noisy_mask]
        noisy_variances = np.empty((row_count, len(noisy_indices)))
        block_covariances = [
            np.empty((row_count, *self.covariance[block, block].shape)) for block in blocks
        ]
        for group in self._condition_rows(evidence):
            observed_means[group.rows[:, None], group.unknown_indices] = group.belief.means
            # Each entry is a requested feature that is unknown in a row.
            columns = np.broadcast_to(
                output_indices[group.unknown_indices], group.belief.means.shape
            )
            entries = np.nonzero(columns >= 0)
            index = group.rows[entries[0]], columns[entries]
            variances[index] = np.maximum(group.compute_variances()[entries], _MIN_VARIANCE)
            site_precisions[index] = group.belief.site_precisions[entries]
            site_shifts[index] = group.belief.site_shifts[entries]
            if not (blocks or len(noisy_indices)):
                continue
            covariances = group.compute_covariances()
            coefficients, residual_covariance = self._denoising_regression
            weights = coefficients[noisy_indices].T[group.unknown_indices]
            noisy_variances[group.rows] = residual_covariance.diagonal()[noisy_indices] + (
                weights * (covariances @ weights)
            ).sum(axis=1)
            for block, output in zip(blocks, block_covariances, strict=True):
                weights = coefficients[block].T[group.unknown_indices]
                output[group.rows] = (
                    residual_covariance[block, block] + weights.mT @ covariances @ weights
                )
        means = observed_means[:, feature_indices]
        variance_fractions = np.maximum(1 - site_precisions * variances, _MIN_VARIANCE)
        cavity_means = (means - site_shifts * variances) / variance_fractions
        cavity_variances = variances / variance_fractions
        if len(noisy_indices):
            coefficients, _ = self._denoising_regression
            means[:, noisy_mask] = observed_means @ coefficients[noisy_indices].T
            variances[:, noisy_mask] = np.maximum(noisy_variances, 0)
        return NormalPosterior(means, variances, cavity_means, cavity_variances, block_covariances)

    def draw_features(
        self, evidence: Evidence, row_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Draw ``row_count`` rows of observed features; ``evidence`` has as many rows, or one."""
        features = np.broadcast_to(evidence.features, (row_count, len(self.covariance))).copy()
        for group in self._condition_rows(evidence):
            rows = np.arange(row_count) if len(evidence.features) == 1 else group.rows
            unknown_count = group.unknown_indices.shape[1]
            factors = np.linalg.cholesky(
                group.compute_covariances() + _MIN_VARIANCE * np.eye(unknown_count)
            )
            deviations = multiply_rows(factors, rng.standard_normal((len(rows), unknown_count)))
            features[rows[:, None], group.unknown_indices] = group.belief.means + deviations
        return features

    def _condition_rows(self, evidence: Evidence) -> Iterator[_ConditionedGroup]:
        """Yield the belief about the unknown features of all rows of ``evidence``, by group."""
        unknown_masks = np.isnan(evidence.features)
        known_features = np.where(unknown_masks, 0, evidence.features)
        gradients = known_features @ self.precision
        quadratic_forms = np.vecdot(gradients, known_features)
        has_intervals = evidence.function_indices.any()
        noisy_count = int(np.count_nonzero(self.error_covariance.diagonal()))

        def count_row_values(unknown_count: int, is_shared: bool) -> int:
            """Return the size of the matrices that a row does not share with others."""
            is_stacked = has_intervals or not is_shared
            return unknown_count * max(unknown_count, noisy_count) if is_stacked else 0

        for rows, masks in iter_row_groups(unknown_masks, count_row_values):
            indices = np.nonzero(masks)[1].reshape(len(masks), -1)
            precisions = self.precision[indices[:, :, None], indices[:, None, :]]
            covariances = np.linalg.inv(precisions)
            unknown_gradients = gradients[rows[:, None], indices]
            means = -multiply_rows(covariances, unknown_gradients)
            log_densities = -0.5 * (
                quadratic_forms[rows]
                + np.vecdot(unknown_gradients, means)
                + self._log_determinant
                + np.linalg.slogdet(precisions).logabsdet
                + (len(self.covariance) - indices.shape[1]) * LOG_2PI
            )
            function_indices = evidence.function_indices[rows[:, None], indices]
            belief = absorb_intervals(self.step_functions, function_indices, means, covariances)
            yield _ConditionedGroup(rows, indices, covariances, log_densities, belief)
