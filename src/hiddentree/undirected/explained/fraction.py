"""The explained fraction: a model's gain in normal log-likelihood, over the largest possible gain.

The gain over independent columns, plus the model's Kullback-Leibler divergence from the data, is
the gain of the saturated model, which has a parameter for every pair of features. Both terms are
corrected for their bias, and so estimate their values in the population. Columns that others
determine are left out of both.
"""

import math
from functools import partial

import numpy as np
lazy from scipy.linalg import solve_triangular
lazy from scipy.special import digamma, ndtri

from hiddentree.fit_record import LazyFraction
from hiddentree.graph import BoolArray, FloatArray
from hiddentree.models.matrices import compute_log_determinant, is_positive_definite
from hiddentree.sample_covariance import clip_eigenvalues
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.explained.identities import find_determined_columns

MAX_FEATURE_COUNT = 3_000  # It bounds time: a few factorizations of this order take some seconds.
# Of a feature's variance. It bounds the gain of an exact linear relation, at about 4.3 nats.
MIN_ERROR_VARIANCE = 1e-4
# Features per row. Empirical: with more, the smallest eigenvalues dominate a determinant, and they
# are biased unless the rows are normal.
_MAX_DETERMINANT_RATIO = 0.8
# Times the median inflation. Empirical: a pair with more has hardly any rows in common.
_MAX_INFLATION_RATIO = 10


class NormalLikelihood:
    """The normal log-likelihood of the observed features whose ``moments`` are given.

    A model is the covariance of the error-free features. Log-likelihoods are in nats per row.
    The columns in ``omitted_mask`` are marginalized out of the data and of every model.

    Attributes
    ----------
    sample_size
        The number of independent rows that would estimate the average pair as precisely.
    """

    def __init__(self, moments: FeatureMoments, omitted_mask: BoolArray) -> None:
        indices = np.flatnonzero(~omitted_mask[moments.column_indices])
        self._index = np.ix_(indices, indices)
        self._omitted_count = len(moments.covariance) - len(indices)
        self._covariance = moments.covariance[self._index]
        min_errors = MIN_ERROR_VARIANCE * self._covariance.diagonal()
        self._errors = np.diag(np.maximum(moments.error_variances[indices], min_errors))
        columns = moments.column_indices[indices]
        self._column_mask = columns[:, None] == columns
        inflation = moments.expand_to_features(moments.inflation)[self._index]
        pair_inflation = np.ones(1) if self._column_mask.all() else inflation[~self._column_mask]
        max_inflation = _MAX_INFLATION_RATIO * np.median(pair_inflation)
        self.sample_size = float(
            moments.sample_size / pair_inflation.clip(max=max_inflation).mean()
        )
        # The residual of a less precise pair is shrunk to the variance of that limit.
        self._residual_weights = np.sqrt(np.minimum(max_inflation / inflation, 1))
        independent_covariance = self._covariance * self._column_mask + self._errors
        self._independent_log_determinant = np.linalg.slogdet(independent_covariance)[1]

    def compute_gain(self, covariance: FloatArray) -> float:
        """Return the gain of the model ``covariance`` over independent columns."""
        return self._whiten_residuals(covariance)[0]

    def estimate_explained_fraction(self, covariance: FloatArray, parameter_count: int) -> float:
        """Return the explained fraction of the model ``covariance``, from 0 to 1.

        Each of its ``parameter_count`` parameters of dependence gains 1 / 2n by chance (Wilks
        1938), but for one of each omitted feature. If the saturated model's gain is not
        significant, the result is 1, or 0 for a model that is worse than independence.
        """
        if self._column_mask.all():
            return 1.0
        parameter_count = max(parameter_count - self._omitted_count, 0)
        gain, whitened_covariance = self._whiten_residuals(covariance)
        degrees_of_freedom = max(self.sample_size - 1, 1)
        chance_gain = 1 / (2 * degrees_of_freedom)
        # The covariances within a column are fitted by every model, the independent one included.
        within_count = (self._column_mask.sum() - len(self._covariance)) / 2
        divergence = _estimate_divergence(whitened_covariance, degrees_of_freedom)
        saturated_gain = gain + divergence + within_count * chance_gain
        null_deviation = math.sqrt(np.count_nonzero(~self._column_mask)) * chance_gain
        min_gain = -ndtri(PRUNING_ALPHA) * null_deviation
        if saturated_gain <= min_gain:  # A fitted model loses only if it misses an identity.
            return float(gain >= -min_gain)
        return float(np.clip((gain - parameter_count * chance_gain) / saturated_gain, 0, 1))

    def _whiten_residuals(self, covariance: FloatArray) -> tuple[float, FloatArray]:
        """Return the gain of the model ``covariance``, and the covariance of its innovations.

        The latter is the identity if the model equals the data.
        """
        covariance = covariance[self._index]
        residuals = (self._covariance - covariance) * self._residual_weights
        factor = np.linalg.cholesky(ensure_positive_definite(covariance + self._errors))
        residuals = solve_triangular(factor, residuals, lower=True, check_finite=False)
        residuals = solve_triangular(factor, residuals.T, lower=True, check_finite=False)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        gain = (self._independent_log_determinant - log_determinant - residuals.trace()) / 2
        return float(gain), residuals + np.eye(len(residuals))


def prepare_fraction(
    moments: FeatureMoments, covariance: FloatArray, parameter_count: int
) -> LazyFraction:
    """Return the result of `estimate_fraction`, for later use."""
    return LazyFraction(partial(estimate_fraction, moments, covariance, parameter_count))


def estimate_fraction(
    moments: FeatureMoments, covariance: FloatArray, parameter_count: int
) -> float:
    """Return `NormalLikelihood.estimate_explained_fraction`, without the determined columns."""
    likelihood = NormalLikelihood(moments, find_determined_columns(moments))
    return likelihood.estimate_explained_fraction(covariance, parameter_count)


def ensure_positive_definite(covariance: FloatArray) -> FloatArray:
    """Return ``covariance`` or, if it has no Cholesky factor, a nearby matrix that has."""
    if is_positive_definite(covariance):
        return covariance
    return clip_eigenvalues(covariance) + np.diag(MIN_ERROR_VARIANCE * covariance.diagonal())


def _estimate_divergence(whitened_covariance: FloatArray, degrees_of_freedom: float) -> float:
    """Estimate the divergence of the identity from the population of ``whitened_covariance``.

    It is Σ(λ - 1 - log λ) / 2 over the population's eigenvalues λ. The bias of the sample's
    log-determinant does not depend on the population (Cai, Liang and Zhou 2015). The result is
    negative by chance, and leaves out the variances, which every model fits.
    """
    feature_count = len(whitened_covariance)
    log_determinant = -np.inf  # It remains so if pairwise estimates are indefinite.
    if feature_count <= _MAX_DETERMINANT_RATIO * degrees_of_freedom:
        log_determinant = compute_log_determinant(whitened_covariance)
    if log_determinant == -np.inf:
        log_determinant = _estimate_spiked_log_determinant(whitened_covariance, degrees_of_freedom)
    else:
        expected_logs = digamma((degrees_of_freedom - np.arange(feature_count)) / 2)
        log_determinant -= (expected_logs - expected_logs[0]).sum()
    return float(whitened_covariance.trace() - feature_count - log_determinant) / 2


def _estimate_spiked_log_determinant(covariance: FloatArray, degrees_of_freedom: float) -> float:
    """Estimate the population's log-determinant from a sample ``covariance`` that may be singular.

    An eigenvalue above the edge of the law of Marchenko and Pastur (1967) is a spike, which exceeds
    its population value by the others' mean times the features per row. The others are taken as
    lognormal, with their mean and their variance beyond that law's.
    """
    eigenvalues = np.linalg.eigvalsh(covariance)
    ratio = len(eigenvalues) / degrees_of_freedom
    running_means = np.cumsum(eigenvalues) / np.arange(1, len(eigenvalues) + 1)
    # Each spike also takes one dimension of the sample from the others.
    retained_ratios = 1 - np.arange(len(eigenvalues))[::-1] / degrees_of_freedom
    bulk_mask = eigenvalues * retained_ratios <= running_means * (1 + ratio**0.5) ** 2
    bulk_count = int(np.flatnonzero(bulk_mask).max(initial=0)) + 1
    retained_ratio = max(retained_ratios[bulk_count - 1], 1 / degrees_of_freedom)
    sample_mean = max(running_means[bulk_count - 1], MIN_ERROR_VARIANCE)
    mean = sample_mean / retained_ratio
    spikes = np.maximum(eigenvalues[bulk_count:] - mean * ratio, mean)
    relative_variance = eigenvalues[:bulk_count].var() / sample_mean**2
    relative_variance -= (bulk_count - 1) / (degrees_of_freedom * retained_ratio)
    spread = math.log1p(relative_variance) if relative_variance > 0 else relative_variance
    return float(np.log(spikes).sum() + bulk_count * (math.log(mean) - spread / 2))
