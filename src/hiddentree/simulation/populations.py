"""Drawing the populations that a pilot allows, from an empirical Bayes posterior distribution.

A matrix of correlations has two parts: the strengths of its tree's edges, and the residuals from
what that tree implies. Each part is shrunk by the proportion of its spread that sampling error
explains (James and Stein 1961): the strengths toward their mean, and the residuals toward zero.
Without shrinkage, the pilot's error would count twice, and no population would be a tree.
"""

from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.simulation.pair_approximation import PairApproximation
from hiddentree.simulation.tree_stacks import compute_path_products, select_edge_values
from hiddentree.undirected.noisy_tree_tests import CONTRADICTION_Z_THRESHOLD

_CALIBRATION_DRAW_COUNT = 100  # They give each standard error to within about 7%.
_MIN_VARIANCE = 1e-12


class Populations(NamedTuple):
    """A stack of populations.

    Attributes
    ----------
    clean_correlation : ndarray of shape (trials, p, p)
        The correlations without noise.
    misfit_per_row : ndarray of shape (trials,)
        The reciprocal of the sample size from which a test would reject the population's tree.
    """

    clean_correlation: FloatArray
    misfit_per_row: FloatArray


class _Shrinkage:
    """The posterior distribution of a vector with a normal prior about zero, of unknown scale.

    ``estimate`` is the observed vector, and ``errors`` has draws of its sampling error, one a row.
    """

    def __init__(self, estimate: FloatArray, errors: FloatArray) -> None:
        self.estimate = estimate
        self._variances = np.maximum((errors**2).mean(axis=0), _MIN_VARIANCE)
        self.null_std = max(float(self.compute_chi_squares(errors).std()), _MIN_VARIANCE)
        self.z_score = (float(self.compute_chi_squares(estimate)) - len(estimate)) / self.null_std
        # The largest of k standard normal squares is about 2 log k. An entry far above that is not
        # sampling error, however small the others are, so its shrinkage is limited.
        max_null_square = 2 * np.log(max(len(estimate), 1))
        self._max_factors = max_null_square * self._variances / (estimate**2 + _MIN_VARIANCE)

    def compute_chi_squares(self, vectors: FloatArray) -> FloatArray:
        """Return the sum of the squares of each of ``vectors``, in standard errors."""
        return np.asarray((vectors**2 / self._variances).sum(axis=-1))

    def draw_posterior(self, errors: FloatArray) -> FloatArray:
        """Convert each row of ``errors``, a draw of the sampling error, to a posterior draw.

        The shrinkage factor B is the error's proportion of the estimate's variance. The ratio of
        the two chi-squares is a draw of it. The posterior then has the mean (1 - B) times the
        estimate, and the variance (1 - B) times the error's.
        """
        observed_chi_square = self.compute_chi_squares(self.estimate) + _MIN_VARIANCE
        factors = np.minimum(self.compute_chi_squares(errors) / observed_chi_square, 1)
        retained_fractions = 1 - np.minimum(factors[:, None], self._max_factors)
        return np.asarray(retained_fractions * self.estimate + np.sqrt(retained_fractions) * errors)


class PopulationSampler:
    """A sampler of the populations that ``pilot`` allows. ``tree`` spans its columns."""

    def __init__(
        self, pilot: PairApproximation, tree: IndexArray, rng: np.random.Generator
    ) -> None:
        self._pilot = pilot
        self._tree = tree[None]
        self._pair_indices = np.nonzero(np.triu(pilot.estimable_mask, 1))
        self._edge_mask = pilot.estimable_mask[*tree.T]
        self._edge_signs = np.where(pilot.clean_correlation[*tree.T] < 0, -1, 1)
        _, (deviations,), (residuals,) = self._decompose_correlations(
            pilot.summary.correlation[None]
        )
        _, drawn_deviations, drawn_residuals = self._draw_pilots(_CALIBRATION_DRAW_COUNT, rng)
        self._deviations = _Shrinkage(deviations, drawn_deviations - deviations)
        self._residuals = _Shrinkage(residuals, drawn_residuals - residuals)

    @property
    def is_tree_rejected(self) -> bool:
        """Whether the pilot's residuals are too large for sampling error."""
        return self._residuals.z_score > CONTRADICTION_Z_THRESHOLD

    def draw_populations(
        self, trial_count: int, rng: np.random.Generator, has_residuals: bool = True
    ) -> Populations:
        """Draw ``trial_count`` populations, which are exact trees unless ``has_residuals``."""
        means, deviations, residuals = self._draw_pilots(trial_count, rng)
        deviations = self._deviations.draw_posterior(deviations - self._deviations.estimate)
        residuals = self._residuals.draw_posterior(residuals - self._residuals.estimate)
        residuals *= has_residuals
        correlation = self._compute_implied_correlations(means + deviations)
        u, v = self._pair_indices
        correlation[:, u, v] = correlation[:, v, u] = correlation[:, u, v] + residuals
        # The test's noncentrality grows in proportion to the number of rows.
        z_scores = self._residuals.compute_chi_squares(residuals) / self._residuals.null_std
        return Populations(
            clean_correlation=self._pilot.to_clean(correlation).clip(-1, 1),
            misfit_per_row=z_scores / CONTRADICTION_Z_THRESHOLD / self._pilot.summary.row_count,
        )

    def _draw_pilots(
        self, trial_count: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Draw ``trial_count`` repetitions of the pilot, and decompose each one."""
        pilot = self._pilot
        errors = pilot.draw_unit_errors(trial_count, rng)
        row_counts = np.array([pilot.summary.row_count], np.float64)
        return self._decompose_correlations(
            pilot.add_errors(pilot.summary.correlation, errors, row_counts)
        )

    def _decompose_correlations(
        self, correlation: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the edges' mean magnitude, their deviations from it, and the pairs' residuals.

        ``correlation`` is a stack of observed matrices. Only estimable edges and pairs count.
        """
        strengths = self._pilot.to_strength(self._pilot.to_clean(correlation))
        edge_strengths = select_edge_values(strengths, self._tree)
        magnitudes = (edge_strengths * self._edge_signs)[:, self._edge_mask]
        means = magnitudes.sum(axis=1, keepdims=True) / max(magnitudes.shape[1], 1)
        residuals = correlation - self._compute_implied_correlations(magnitudes)
        u, v = self._pair_indices
        return means, magnitudes - means, residuals[:, u, v]

    def _compute_implied_correlations(self, magnitudes: FloatArray) -> FloatArray:
        """Return the observed correlations of trees whose estimable edges have ``magnitudes``."""
        strengths = np.zeros((len(magnitudes), len(self._edge_mask)))
        strengths[:, self._edge_mask] = magnitudes.clip(-1, 1)
        trees = self._tree.repeat(len(magnitudes), axis=0)
        products = compute_path_products(strengths * self._edge_signs, trees)
        return self._pilot.to_observed(self._pilot.from_strength(products))
