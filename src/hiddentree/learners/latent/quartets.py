"""The tetrad test of an edge at a hidden node, from two composites for each of its endpoints.

A composite is a weighted sum of the columns in one branch. In a Gaussian tree, a branch depends on
the other columns through one variable, so composites of disjoint branches follow the same tree
for any weights: poor weights lose power, but cause no bias.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, gammaln, log_ndtr

from hiddentree.graph import FloatArray, IndexArray

# Real or complex coherences, with an axis of frequencies. Correlations have a single frequency.
SpectralArray = NDArray[Any]

TETRAD_ALPHA = 0.005  # The familywise probability of a spurious hidden node in a tree.
MIN_HIDDEN_DEGREE = 3  # A hidden node with fewer neighbours is not identifiable.
# Empirical: members of lower weight add little power, and time grows with the square of the count.
MAX_COMPOSITE_MEMBER_COUNT = 48
NUMERICAL_FLOOR = 1e-12
# The phase of the cross-pair product is taken as unreliable if the within-pair product has so many
# times its squared magnitude. Empirical: a lower ratio gains power, and risks spurious nodes.
_WEAK_EDGE_PRODUCT_RATIO = 4
_COMBINED_TEST_COUNT = 2  # The Bonferroni factor for the two `TetradStatistics`.
_MIN_P_VALUE = 1e-300  # Keeps its logarithm finite.


class TetradStatistics(NamedTuple):
    """Two summaries of the second canonical coherence of a quartet, over frequencies."""

    aligned_mean: FloatArray  # Its mean, in the phase that an edge would give it.
    root_mean_square: FloatArray  # From only the frequencies at which that phase is unreliable.


def compute_squared_magnitude(values: SpectralArray) -> FloatArray:
    """Return ``|values|²``, for real or complex ``values``."""
    return (values * values.conj()).real


def compute_tetrad_statistic(quartet_coherence: SpectralArray) -> TetradStatistics:
    """Compute the tetrad statistics of an edge that separates composites 0 and 1 from 2 and 3.

    ``quartet_coherence`` is the coherence of the composites, of shape (..., frequencies, 4, 4).
    Under the null hypothesis all four meet at one node, so each 2 × 2 block that splits both pairs
    has rank one, and its second canonical coherence has mean 0 and variance 1/n. If a pair is one
    observed node taken twice, that is the partial coherence of the other pair given the node.
    """
    rows, columns = [2, 3], [3, 2]  # The two blocks.
    frequency_and_block_axes = (-2, -1)
    within_product = quartet_coherence[..., 0, [1]] * quartet_coherence[..., rows, columns]
    cross_product = quartet_coherence[..., 0, columns] * quartet_coherence[..., rows, 1]
    tetrad = within_product - cross_product
    row_determinant = 1 - compute_squared_magnitude(quartet_coherence[..., 0, rows])
    column_determinant = 1 - compute_squared_magnitude(quartet_coherence[..., 1, columns])
    determinant = np.linalg.det(quartet_coherence).real[..., None]
    variance = np.abs(row_determinant * column_determinant - determinant)
    variance = variance + compute_squared_magnitude(tetrad)
    canonical_coherence = tetrad / np.sqrt(np.maximum(variance, NUMERICAL_FLOOR**2))

    cross_power = compute_squared_magnitude(cross_product)
    projection = (canonical_coherence * cross_product.conj()).real.mean(frequency_and_block_axes)
    cross_norm = np.sqrt(cross_power.mean(frequency_and_block_axes) + NUMERICAL_FLOOR**3)
    weak_edge_mask = (
        compute_squared_magnitude(within_product) > _WEAK_EDGE_PRODUCT_RATIO * cross_power
    )
    weak_edge_power = compute_squared_magnitude(canonical_coherence) * weak_edge_mask
    return TetradStatistics(
        aligned_mean=projection / cross_norm,
        root_mean_square=np.sqrt(weak_edge_power.mean(axis=-2).min(axis=-1)),
    )


def compute_log_significance_ratio(
    statistics: TetradStatistics,
    sample_size: FloatArray | float,
    branch_counts: IndexArray | tuple[int, int],
    observed_count: int,
    parameters_per_pair: int = 1,
    alpha: float = TETRAD_ALPHA,
) -> FloatArray:
    """Return log(alpha / p-value) of the tetrad test: an edge is significant if it is positive.

    The p-value is twice the smaller of those of the two ``statistics``. With n = ``sample_size``,
    √n times the aligned mean is standard normal under the null hypothesis, and n times the mean
    square is at most chi-square with ``parameters_per_pair`` degrees of freedom.

    The familywise ``alpha`` is Bonferroni-corrected for ``observed_count`` edges and for the number
    of ways to partition the other branches at the two endpoints into ``branch_counts``, since the
    search selects the best partition.
    """
    normal_neg_log_p = -log_ndtr(-statistics.aligned_mean * np.sqrt(sample_size))
    chi_square = sample_size * statistics.root_mean_square**2
    chi_square_neg_log_p = -np.log(chdtrc(parameters_per_pair, chi_square) + _MIN_P_VALUE)
    first_count, second_count = branch_counts
    log_partition_count = (
        gammaln(first_count + second_count + 1)
        - gammaln(first_count + 1)
        - gammaln(second_count + 1)
    )
    neg_log_p = np.maximum(normal_neg_log_p, chi_square_neg_log_p) - np.log(_COMBINED_TEST_COUNT)
    return np.asarray(neg_log_p - log_partition_count - np.log(observed_count / alpha))
