"""The error rates of binary channels, and their inversion in marginals and 2 x 2 tables.

A binary column's categories are called low and high. Its error rates are the false positive rate,
P(observed high | clean low), and the false negative rate, P(observed low | clean high).
"""

import math

import numpy as np

from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.noise.channels import (
    ColumnNoise,
    compute_symmetric_noise_rate,
    deconvolve_probabilities,
)

# Laplace smoothing adds one row to each entry of a 2 x 2 table, and so two to each marginal count.
_TABLE_PSEUDOCOUNT = 4
_MARGINAL_PSEUDOCOUNT = _TABLE_PSEUDOCOUNT // 2


def compute_equivalent_flip_noise(noise: ColumnNoise, high_proportions: FloatArray) -> ColumnNoise:
    """Return ``noise``, with each asymmetric channel's rate set to an equivalent flip probability.

    The attenuation by an asymmetric channel depends on its column's marginal distribution.
    ``high_proportions`` has each column's observed proportion of high values.
    """
    noise_rates = noise.noise_rates.copy()
    for column, confusion_matrix in noise.confusion_matrices.items():
        observed_probabilities = np.array([1 - high_proportions[column], high_proportions[column]])
        clean_probabilities = deconvolve_probabilities(observed_probabilities, confusion_matrix)
        noise_rates[column] = compute_symmetric_noise_rate(confusion_matrix, clean_probabilities)
    return noise._replace(noise_rates=noise_rates)


def get_error_rates(noise: ColumnNoise) -> FloatArray:
    """Return the false positive and false negative rates of ``noise``, of shape (columns, 2)."""
    error_rates = noise.noise_rates[:, None].repeat(2, axis=1)
    for column, confusion_matrix in noise.confusion_matrices.items():
        error_rates[column] = confusion_matrix[0, 1], confusion_matrix[1, 0]
    return error_rates


@compile_subroutine
def _compute_attenuation(error_rates: FloatArray) -> float:
    """Return the factor by which a column's two ``error_rates`` multiply its covariances."""
    return 1 - (error_rates[0] + error_rates[1])


@compile_subroutine
def _deconvolve_proportion(
    observed_proportion: float, error_rates: FloatArray, row_count: float
) -> float:
    """Estimate the clean proportion of high values from ``observed_proportion``.

    Noisy data cannot show that a proportion is 0 or 1. So with nonzero ``error_rates``, the
    estimate stays at least 1 / (``row_count`` + 2) from both, by Laplace's rule of succession.
    """
    attenuation = _compute_attenuation(error_rates)
    min_proportion = 1 / (row_count + 2) if attenuation < 1 else 0.0
    clean_proportion = (observed_proportion - error_rates[0]) / attenuation
    return min(max(clean_proportion, min_proportion), 1 - min_proportion)


@compile_kernel_above(high_proportions=50)
def deconvolve_binary_marginals(
    high_proportions: FloatArray, error_rates: FloatArray, row_counts: IndexArray
) -> FloatArray:
    """Estimate each column's clean probabilities of low and high, of shape (columns, 2).

    ``high_proportions`` were observed in ``row_counts`` rows, with ``error_rates`` of shape
    (columns, 2). The smoothing matches that of `deconvolve_binary_tables`.
    """
    marginals = np.zeros((len(high_proportions), 2))
    for column in range(len(high_proportions)):
        row_count = row_counts[column]
        high_count = row_count * _deconvolve_proportion(
            high_proportions[column], error_rates[column], float(row_count)
        )
        marginals[column, 1] = (high_count + _MARGINAL_PSEUDOCOUNT) / (
            row_count + _TABLE_PSEUDOCOUNT
        )
        marginals[column, 0] = 1 - marginals[column, 1]
    return marginals


@compile_kernel_above(count_tables=200)
def deconvolve_binary_tables(
    count_tables: FloatArray, error_rates: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Estimate each edge's clean joint probabilities, Laplace-smoothed, and its clean correlation.

    ``count_tables`` has the shape (edges, 2, 2), and ``error_rates`` the shape (edges, 2 columns,
    2 rates). Dividing a correlation by the attenuation would be right only for balanced columns,
    so the two proportions and the covariance are corrected separately.

    The correlation is 0 if a clean column is constant.
    """
    joint_tables = np.zeros(count_tables.shape)
    correlations = np.zeros(len(count_tables))
    for edge in range(len(count_tables)):
        counts = count_tables[edge]
        row_count = counts[0, 0] + counts[0, 1] + counts[1, 0] + counts[1, 1]
        # Proportions of high values: in both columns, in the first (u), and in the second (v).
        observed_joint = counts[1, 1] / max(row_count, 1)
        observed_u_marginal = (counts[1, 0] + counts[1, 1]) / max(row_count, 1)
        observed_v_marginal = (counts[0, 1] + counts[1, 1]) / max(row_count, 1)
        clean_u_marginal = _deconvolve_proportion(
            observed_u_marginal, error_rates[edge, 0], row_count
        )
        clean_v_marginal = _deconvolve_proportion(
            observed_v_marginal, error_rates[edge, 1], row_count
        )
        covariance = (observed_joint - observed_u_marginal * observed_v_marginal) / (
            _compute_attenuation(error_rates[edge, 0]) * _compute_attenuation(error_rates[edge, 1])
        )
        # Clip to the Fréchet bounds, so that no joint probability is negative.
        clean_joint = clean_u_marginal * clean_v_marginal + covariance
        clean_joint = max(clean_joint, clean_u_marginal + clean_v_marginal - 1, 0.0)
        clean_joint = min(clean_joint, clean_u_marginal, clean_v_marginal)
        std_product = math.sqrt(
            clean_u_marginal * (1 - clean_u_marginal) * clean_v_marginal * (1 - clean_v_marginal)
        )
        if std_product > 0:
            correlation = (clean_joint - clean_u_marginal * clean_v_marginal) / std_product
            correlations[edge] = min(max(correlation, -1.0), 1.0)
        probabilities = (
            1 - clean_u_marginal - clean_v_marginal + clean_joint,
            clean_v_marginal - clean_joint,
            clean_u_marginal - clean_joint,
            clean_joint,
        )
        for index, probability in enumerate(probabilities):
            joint_tables[edge, index // 2, index % 2] = (row_count * probability + 1) / (
                row_count + _TABLE_PSEUDOCOUNT
            )
    return joint_tables, correlations
