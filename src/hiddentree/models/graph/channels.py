"""How each kind of column is observed: the map between its values and the model's features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.special import ndtr

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.copulas import INDEPENDENCE_WEIGHT
from hiddentree.models.graph.columns import SCORE_GRID
from hiddentree.models.graph.contrasts import build_contrasts
from hiddentree.models.marginals import (
    MarginalDistribution,
    compute_bin_mean_scores,
    compute_normal_thresholds,
)
from hiddentree.models.quantiles import QuantileFunction
from hiddentree.noise.channels import deconvolve_probabilities

# The trapezoid rule for a posterior mean, in standard deviations. The step is an empirical choice,
# of the error at the knots of a quantile function against time.
_QUADRATURE_POINTS = np.linspace(-6, 6, 49)
_QUADRATURE_WEIGHTS = np.exp(-(_QUADRATURE_POINTS**2) / 2)
_QUADRATURE_WEIGHTS /= _QUADRATURE_WEIGHTS.sum()
_RANK_BIN_COUNT = 250  # The polynomials of a rank are constant on this many bins, as in the fit.
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False)
class ColumnChannel(ABC):
    """The observation of a column with the distribution ``marginal``.

    A column's ``values`` are encoded as in `MarginalModel`. Its observed features are its clean
    features plus errors of mean 0.
    """

    marginal: MarginalDistribution

    @property
    @abstractmethod
    def error_covariance(self) -> FloatArray:
        """The covariance of the errors, with a row for each feature that the model uses."""

    def list_step_functions(self) -> list[tuple[FloatArray, FloatArray]]:
        """Return the likelihood ratio of each interval, for `StepFunctions.from_levels`."""
        return []

    def may_be_unknown(self, values: FloatArray) -> bool:
        """Return whether any of ``values`` may be missing, or show only an interval."""
        return bool(self.list_step_functions() or np.isnan(values).any())

    @abstractmethod
    def encode_values(
        self, values: FloatArray
    ) -> tuple[FloatArray | float, IndexArray | int, FloatArray | float]:
        """Return the observed features, the interval indices and the log-Jacobians of ``values``.

        The features have the shape (rows, features), and are NaN if unknown. An interval index is
        into `list_step_functions`, or -1. The log-Jacobian of an interval is its marginal
        log-density.
        """


@dataclass(frozen=True, eq=False)
class ContinuousChannel(ColumnChannel):
    """A continuous column, whose normal score has additive noise of the variance ``noise_rate``.

    A point mass is an interval of the score. ``score_map`` is as in `ColumnFeatures`.
    """

    noise_rate: float
    score_map: FloatArray | None

    @cached_property
    def quantile_function(self) -> QuantileFunction:
        """The map from the standardized observed feature to the column's values."""
        function = self.marginal.quantile_function
        if self.score_map is None:
            return function
        scores = function.knot_scores
        slope = np.ptp(self.score_map) / np.ptp(SCORE_GRID)  # Past the grid: the mean slope.
        offsets = np.interp(scores, SCORE_GRID, self.score_map - slope * SCORE_GRID)
        return replace(function, knot_scores=slope * scores + offsets)

    @property
    def scale(self) -> float:
        """The standard deviation of the observed feature."""
        return float(np.sqrt(1 + self.noise_rate))

    @property
    def error_covariance(self) -> FloatArray:
        return np.array([[self.noise_rate]])

    def list_step_functions(self) -> list[tuple[FloatArray, FloatArray]]:
        return [
            (self.scale * bounds, np.array([0, 1 / np.diff(ndtr(bounds))[0], 0]))
            for bounds in self.quantile_function.atom_intervals
        ]

    def encode_values(self, values: FloatArray) -> tuple[FloatArray, IndexArray, FloatArray]:
        scores, atom_indices, log_densities = self.quantile_function.evaluate_observations(values)
        scores = np.where(atom_indices < 0, scores, np.nan)
        log_ratios = scores**2 / 2 + np.log(np.sqrt(2 * np.pi) * self.scale)
        log_ratios[np.isnan(scores)] = 0
        return self.scale * scores[:, None], atom_indices, log_densities + log_ratios

    def decode_features(self, features: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the values of the observed ``features``, which are the column's first."""
        values = self.quantile_function.compute_values(features / self.scale)
        return np.rint(values) if self.marginal.is_integer else values

    def compute_mean_values(self, means: FloatArray, variances: FloatArray) -> FloatArray:
        """Return the mean value of clean features with normal ``means`` and ``variances``."""
        order = means.argsort()  # Interpolation is several times faster at ascending scores.
        scores = means[order] + np.outer(_QUADRATURE_POINTS, np.sqrt(variances[order]))
        scores /= self.scale
        mean_values = np.empty_like(means)
        mean_values[order] = _QUADRATURE_WEIGHTS @ self.quantile_function.compute_values(scores)
        return mean_values


@dataclass(frozen=True, eq=False)
class CovariateChannel(ContinuousChannel):
    """A continuous covariate, whose ``feature_count`` features are all known if its value is.

    They are its normal score, which on a point mass is the mean score, and polynomials of its rank.
    """

    feature_count: int

    @property
    def error_covariance(self) -> FloatArray:
        return np.diag([self.noise_rate] + [0.0] * (self.feature_count - 1))

    def list_step_functions(self) -> list[tuple[FloatArray, FloatArray]]:
        return []

    @cached_property
    def _rank_bins(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The inner thresholds, probabilities and contrasts of bins that split no point mass."""
        quantile_function = self.quantile_function
        thresholds = compute_normal_thresholds(np.full(_RANK_BIN_COUNT, 1 / _RANK_BIN_COUNT))[1:-1]
        thresholds = np.union1d(
            thresholds[quantile_function.find_atoms(thresholds) < 0],
            quantile_function.atom_intervals,
        )
        probabilities = np.diff(ndtr(thresholds), prepend=0, append=1)
        contrasts = np.zeros((self.feature_count, len(probabilities)))
        available_contrasts = build_contrasts(probabilities, True, self.feature_count)
        contrasts[: len(available_contrasts)] = available_contrasts
        return thresholds, probabilities, contrasts

    def encode_values(self, values: FloatArray) -> tuple[FloatArray, IndexArray, FloatArray]:
        quantile_function = self.quantile_function
        scores, atom_indices, _ = quantile_function.evaluate_observations(values)
        thresholds, probabilities, contrasts = self._rank_bins
        mean_scores = compute_bin_mean_scores(probabilities)
        atom_mask = atom_indices >= 0
        scores[atom_mask] = quantile_function.atom_intervals.mean(axis=1)[atom_indices[atom_mask]]
        bins = np.searchsorted(thresholds, scores)
        features = contrasts.T[bins]
        features[:, 0] = self.scale * np.where(atom_mask, mean_scores[bins], scores)
        if len(quantile_function.atom_values):  # Their mean scores have a variance below 1.
            features[:, 0] /= np.sqrt(probabilities @ mean_scores**2)
        features[np.isnan(scores)] = np.nan
        return features, np.full(len(values), -1), np.zeros(len(values))


@dataclass(frozen=True, eq=False)
class DiscreteChannel(ColumnChannel):
    """A discrete column, whose clean category is observed through ``confusion_matrix``."""

    confusion_matrix: FloatArray

    @cached_property
    def is_noisy(self) -> bool:
        """Whether the observed category can differ from the clean one."""
        return bool((self.confusion_matrix.diagonal() < 1).any())

    @cached_property
    def clean_probabilities(self) -> FloatArray:
        """The marginal probabilities of the clean categories."""
        if not self.is_noisy:
            return self.marginal.probabilities
        return deconvolve_probabilities(self.marginal.probabilities, self.confusion_matrix)

    @cached_property
    def observed_probabilities(self) -> FloatArray:
        """The marginal probabilities of the observed categories, as the model implies them."""
        return self.clean_probabilities @ self.confusion_matrix

    def add_noise(self, codes: IndexArray, rng: np.random.Generator) -> FloatArray:
        """Draw the observed value of each of the clean ``codes``."""
        if self.is_noisy:
            codes = draw_categories(self.confusion_matrix[codes], rng)
        return codes.astype(np.float64)


@dataclass(frozen=True, eq=False)
class LatentChannel(DiscreteChannel):
    """An ordered discrete column whose clean category is an interval of its one feature."""

    @cached_property
    def thresholds(self) -> FloatArray:
        """The bounds of the intervals, from -inf to inf."""
        return compute_normal_thresholds(self.clean_probabilities)

    @property
    def error_covariance(self) -> FloatArray:
        return np.zeros((1, 1))

    def list_step_functions(self) -> list[tuple[FloatArray, FloatArray]]:
        ratios = self.confusion_matrix / self.observed_probabilities
        return [(self.thresholds[1:-1], levels) for levels in ratios.T]

    def encode_values(self, values: FloatArray) -> tuple[float, IndexArray, FloatArray]:
        codes = to_codes(values)
        return np.nan, codes, np.append(np.log(self.observed_probabilities), 0)[codes]

    def decode_features(self, features: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw the observed value of each of ``features``."""
        return self.add_noise(np.searchsorted(self.thresholds[1:-1], features), rng)

    def compute_posterior(
        self, values: FloatArray, means: FloatArray, variances: FloatArray
    ) -> FloatArray:
        """Return the posterior of the clean category, of shape (categories, rows).

        ``means`` and ``variances`` are those of the feature, given all but the column's ``values``.
        """
        priors = np.diff(ndtr((self.thresholds[:, None] - means) / np.sqrt(variances)), axis=0)
        priors += INDEPENDENCE_WEIGHT * (self.clean_probabilities[:, None] - priors)
        likelihoods = np.column_stack([self.confusion_matrix, np.ones(len(priors))])
        weights = priors * likelihoods[:, to_codes(values)]
        return np.asarray(weights / np.maximum(weights.sum(axis=0), _MIN_PROBABILITY))


@dataclass(frozen=True, eq=False)
class ContrastChannel(DiscreteChannel):
    """An observed discrete column, whose clean features are the ``contrasts`` of its category."""

    contrasts: FloatArray

    @cached_property
    def observed_contrasts(self) -> FloatArray:
        """The features of each observed category, whose expectation is the clean ``contrasts``."""
        return np.linalg.solve(self.confusion_matrix, self.contrasts.T).T

    @property
    def error_covariance(self) -> FloatArray:
        if not self.is_noisy:
            return np.zeros((len(self.contrasts),) * 2)
        observed_moments = self.observed_contrasts * self.observed_probabilities
        clean_moments = self.contrasts * self.clean_probabilities
        return observed_moments @ self.observed_contrasts.T - clean_moments @ self.contrasts.T

    def encode_values(self, values: FloatArray) -> tuple[FloatArray, int, float]:
        features = self.observed_contrasts.T[to_codes(values)]
        features[np.isnan(values)] = np.nan
        return features, -1, 0.0


def to_codes(values: FloatArray) -> IndexArray:
    """Convert the encoded ``values`` of discrete columns to integers, with -1 for NaN."""
    return np.fmax(values, -1).astype(np.int64)


def draw_categories(probabilities: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Draw one category for each row of ``probabilities``, of shape (rows, categories)."""
    uniforms = rng.random((len(probabilities), 1))
    return np.asarray((probabilities[:, :-1].cumsum(axis=1) < uniforms).sum(axis=1))
