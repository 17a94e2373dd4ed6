"""Tests of the hypothesis that a tree with measurement noise generated the data.

Noise appears as dependence between two columns that the columns between them do not explain.
Data that follow no tree show the same, so conclusions about noise depend on these tests.
"""

from collections.abc import Callable

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.noisy_likelihood.noise_profile import NoiseProfileLikelihood
from hiddentree.noise.channels import ColumnNoise
from hiddentree.resampling.schemes import evaluate_on_half_samples
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.sampling_design import SamplingDesign

CONTRADICTION_ALPHA = 0.001  # The probability of reporting the true noise as contradicted.
CONTRADICTION_Z_THRESHOLD = 3.3  # The two-sided normal critical value at that level.
# Empirical: 1 higher, because the standard error of the lack of fit is from few half-samples.
UNIDENTIFIABLE_Z_THRESHOLD = CONTRADICTION_Z_THRESHOLD + 1

_MIN_TESTABLE_COLUMN_COUNT = 4  # A noisy tree of three columns has no degrees of freedom left.
# Empirical: the noise-free correlation above which an edge may be perfect.
_NEAR_PERFECT_CORRELATION = 0.9
# The next three are empirical, and trade time against the precision of standard errors.
_HALF_SAMPLE_COUNT = 16
_WIDE_TABLE_HALF_SAMPLE_COUNT = 8
_MAX_NARROW_COLUMN_COUNT = 300
# Empirical. With dependent rows, no likelihood bounds a standard error, so it needs more of them.
_DEPENDENT_ROWS_HALF_SAMPLE_FACTOR = 4
# Empirical: the sizes of the tested sets of most correlated columns. A small set has the power to
# detect lack of fit among a few columns, and a large set to detect diffuse lack of fit.
_DEVIANCE_COLUMN_COUNTS = (12, 200)
_DIVISOR_FLOOR = 1e-12


def is_consistent_with_noisy_tree(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    attenuation: FloatArray | None,
) -> bool:
    """Return whether the tree ``edges`` fits the ordered columns, at the most likely noise.

    ``attenuation`` fixes the ratios of the columns' log-attenuations; None makes them equal. Return
    True without a test if the ordered columns are noise-free, or fewer than
    `_MIN_TESTABLE_COLUMN_COUNT`.
    """
    ordered_indices, ordered_statistics = statistics.select_ordered_columns()
    ordered_attenuation = None if attenuation is None else attenuation[ordered_indices]
    is_noise_free = ordered_attenuation is not None and (ordered_attenuation == 1).all()
    if ordered_statistics.column_count < _MIN_TESTABLE_COLUMN_COUNT or is_noise_free:
        return True
    ordered_edges = np.searchsorted(
        ordered_indices, edges[np.isin(edges, ordered_indices).all(axis=1)]
    )
    profile = NoiseProfileLikelihood(ordered_statistics, ordered_edges, ordered_attenuation)
    deviance_test = _CorrelationDevianceTest(ordered_statistics, profile)
    if deviance_test.is_within_sampling_error():
        return True

    def compute_ordered_deviances(half_sample: PairwiseStatistics) -> list[float]:
        """Return the deviances of the correlations of the ordered columns in ``half_sample``."""
        _, ordered_half_sample = half_sample.select_ordered_columns()
        return deviance_test.compute_deviances(ordered_half_sample.correlation)

    null_deviances = _compute_half_sample_statistics(dataset, compute_ordered_deviances)
    z_threshold = UNIDENTIFIABLE_Z_THRESHOLD if attenuation is None else CONTRADICTION_Z_THRESHOLD
    return deviance_test.compute_lack_of_fit_z_score(null_deviances) < z_threshold


def estimate_inflation_and_lack_of_fit(
    dataset: EncodedDataset, statistics: PairwiseStatistics, profile: NoiseProfileLikelihood
) -> tuple[float, float]:
    """Return the inflation factor of ``profile``'s standard error, and its lack-of-fit z-score.

    ``profile`` assumes Gaussian columns with known variances, and so understates its standard
    error. The factor, at least 1, scales the standard error to the standard deviation of the
    estimate over half-samples, which approximates the true standard error.
    """
    deviance_test = _CorrelationDevianceTest(statistics, profile)
    half_sample_statistics = _compute_half_sample_statistics(
        dataset,
        lambda half_sample: [
            profile.estimate_log_attenuation(half_sample),
            *deviance_test.compute_deviances(half_sample.correlation),
        ],
    )
    resampling_standard_error = float(half_sample_statistics[:, 0].std(ddof=1))
    resampling_standard_error *= dataset.design.student_factor
    null_deviances = half_sample_statistics[:, 1:]
    # This interval is two standard errors wide.
    lower_bound, upper_bound = profile.compute_confidence_interval(critical_z=1)
    inflation_factor = max(
        1.0, 2 * resampling_standard_error / max(upper_bound - lower_bound, _DIVISOR_FLOOR)
    )
    return inflation_factor, deviance_test.compute_lack_of_fit_z_score(null_deviances)


def compute_noise_bound_violations(
    design: SamplingDesign, statistics: PairwiseStatistics, edges: IndexArray, noise: ColumnNoise
) -> FloatArray:
    """Return each edge's z-score against the bound that ``noise`` implies, less the critical value.

    A positive entry rejects ``noise``: that edge's columns are more dependent than the noise
    allows.
    """
    # The normal tail decays as exp(-z² / 2), so adding 2 log(p²) to z² divides the significance
    # level by about p², which corrects for selecting the edges among all pairs of p columns.
    critical_value = np.sqrt(CONTRADICTION_Z_THRESHOLD**2 + 4 * np.log(statistics.column_count))
    return np.asarray(
        _compute_noise_bound_z_scores(design, statistics, edges, noise) - critical_value
    )


def _compute_noise_bound_z_scores(
    design: SamplingDesign, statistics: PairwiseStatistics, edges: IndexArray, noise: ColumnNoise
) -> FloatArray:
    """Return the z-score, under ``design``, by which each edge exceeds what ``noise`` allows."""
    inflation = design.compute_design_effects(edges)
    return np.asarray(statistics.compute_noise_bound_z_scores(edges, noise) / np.sqrt(inflation))


def has_mostly_perfect_edges(
    design: SamplingDesign,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    profile: NoiseProfileLikelihood,
) -> bool:
    """Return whether over half of ``edges`` have a noise-free correlation near ±1.

    Under ``profile``, such an edge exceeds `_NEAR_PERFECT_CORRELATION` in magnitude, and is not
    significantly below the bound that the noise implies. Such a fit is equivalent to a common
    cause, and so is no evidence of noise.
    """
    noise = ColumnNoise(statistics.channel.invert_attenuation(profile.attenuation))
    z_scores = _compute_noise_bound_z_scores(design, statistics, edges, noise)
    is_near_bound = z_scores > -CONTRADICTION_Z_THRESHOLD
    is_near_perfect = abs(profile.edge_correlations) > _NEAR_PERFECT_CORRELATION
    return bool((is_near_bound & is_near_perfect).mean() > 0.5)


def _compute_half_sample_statistics(
    dataset: EncodedDataset, compute_statistics: Callable[[PairwiseStatistics], list[float]]
) -> FloatArray:
    """Return ``compute_statistics`` of each half-sample, of shape (half-samples, statistics).

    The half-samples of ``dataset`` are drawn with a fixed seed.
    """
    is_narrow = len(dataset.sorted_names) <= _MAX_NARROW_COLUMN_COUNT
    resample_count = _HALF_SAMPLE_COUNT if is_narrow else _WIDE_TABLE_HALF_SAMPLE_COUNT
    if dataset.design.has_dependent_rows:
        resample_count *= _DEPENDENT_ROWS_HALF_SAMPLE_FACTOR
    return np.array(
        evaluate_on_half_samples(
            dataset, compute_statistics, resample_count, seed=0, is_thread_safe=True
        )
    )


class _CorrelationDevianceTest:
    """A lack-of-fit test of the correlation matrix Σ that a fitted noisy tree implies.

    The deviance of a matrix is tr(Σ⁻¹ΔΣ⁻¹Δ), where Δ is its difference from the sample correlation
    matrix. It is computed on each set of most correlated columns in `_DEVIANCE_COLUMN_COUNTS`.
    """

    def __init__(self, statistics: PairwiseStatistics, profile: NoiseProfileLikelihood) -> None:
        self._statistics = statistics
        ranked_indices = np.argsort(-(statistics.correlation**2).sum(axis=1), kind="stable")
        set_sizes = {min(size, statistics.column_count) for size in _DEVIANCE_COLUMN_COUNTS}
        column_sets = [ranked_indices[:size] for size in set_sizes]
        implied_correlation = profile.compute_implied_correlations()
        self._block_indices = [np.ix_(indices, indices) for indices in column_sets]
        self._precision_matrices = [
            np.linalg.inv(implied_correlation[block]) for block in self._block_indices
        ]
        self._degrees_of_freedom = np.array([size * (size - 1) / 2 for size in set_sizes])
        self._tree_deviances = np.array(self.compute_deviances(implied_correlation))

    def compute_deviances(self, correlation: FloatArray) -> list[float]:
        """Return the deviance of the matrix ``correlation`` on each set of columns."""
        sample_correlation = self._statistics.correlation
        deviances = []
        for block, precision in zip(self._block_indices, self._precision_matrices, strict=True):
            scaled_residuals = precision @ (correlation[block] - sample_correlation[block])
            deviances.append(float((scaled_residuals * scaled_residuals.T).sum()))
        return deviances

    def is_within_sampling_error(self) -> bool:
        """Return whether the tree's deviances are all below their null mean plus one SD.

        For n rows of Gaussian columns, n / 2 times the deviance is approximately chi-square.
        """
        chi_squares = self._tree_deviances * self._statistics.row_counts.max() / 2
        null_std = np.sqrt(2 * self._degrees_of_freedom)
        return bool((chi_squares < self._degrees_of_freedom + null_std).all())

    def compute_lack_of_fit_z_score(self, null_deviances: FloatArray) -> float:
        """Return the largest z-score of the tree's deviances against those of half-samples.

        ``null_deviances`` has shape (half-samples, column sets). The comparison is of cube roots:
        that of a chi-square variable is nearly normal, with a relative variance of 2 / (9 df)
        (Wilson and Hilferty 1931), which is used as a lower bound.
        """
        cube_roots = np.cbrt(null_deviances)
        null_mean = cube_roots.mean(axis=0)
        min_std = null_mean * np.sqrt(2 / (9 * self._degrees_of_freedom))
        null_std = np.maximum(cube_roots.std(axis=0, ddof=1), min_std)
        differences = np.cbrt(self._tree_deviances) - null_mean
        return float((differences / np.maximum(null_std, _DIVISOR_FLOOR)).max())
