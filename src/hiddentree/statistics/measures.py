"""Kernels that compute measures of dependence from joint counts, and a column's reliability.

The binary kernels take the arrays of `hiddentree.statistics.ising.IsingStatistics`, each with a
leading axis of trials. Without missing values, ``row_counts`` has the shape (trials, 1, 1) and
``marginal_counts`` the shape (trials, p, 1). Multiplying an index by ``has_missing``, which is 0 or
1, addresses either layout without a branch. An unsigned index avoids Numba's check for wraparound.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable
lazy from scipy.special import gammaln

from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import FloatArray, IndexArray, NumericArray

_X_LOG_X_TABLE_SIZE = 1 << 17  # It takes 1 MiB.
_BAND_COLUMN_COUNT = 64  # A band of a symmetric matrix and its transpose stay in the CPU cache.
_FISHER_RELATIVE_TOLERANCE = 1e-9  # The tail's sum ends at a term that is this small a part of it.
# A 2 x 2 table's probability is the product of its margins' factorials, over those of its cells and
# its total. Each column of the matrix sums the flattened table to one of those nine counts.
_CELL_SUM_MATRIX = np.array(
    [
        [1, 0, 1, 0, 1, 0, 0, 0, 1],
        [1, 0, 0, 1, 0, 1, 0, 0, 1],
        [0, 1, 1, 0, 0, 0, 1, 0, 1],
        [0, 1, 0, 1, 0, 0, 0, 1, 1],
    ],
    np.float64,
)
_FACTORIAL_POWERS = np.array([1.0, 1, 1, 1, -1, -1, -1, -1, -1])
_MAX_RELIABILITY = 1 - 1e-4  # Keeps every column's error variance positive.
# The reliability is at least the attenuation over this. Empirical: a higher divisor follows the
# formula for more imbalanced columns, and lets the noise correction amplify their errors more.
_RELIABILITY_FLOOR_DIVISOR = 20
_VARIANCE_FLOOR = 1e-9  # Avoids division by zero for a constant column.


@compile_kernel_above(joint_counts=2_500)
def compute_binary_mean_products(
    row_counts: NumericArray, joint_counts: NumericArray, marginal_counts: NumericArray
) -> FloatArray:
    """Return the mean products of ±1 values, of shape (trials, p, p). No value may be missing."""
    products = np.empty(joint_counts.shape)
    for trial in range(len(products)):
        row_count = float(row_counts[trial, 0, 0])
        row_count_reciprocal = 1 / row_count
        high_counts = marginal_counts[trial].ravel()
        for i in range(len(high_counts)):
            for j in range(len(high_counts)):
                products[trial, i, j] = row_count_reciprocal * (
                    row_count
                    - 2.0 * high_counts[i]
                    - 2.0 * high_counts[j]
                    + 4.0 * joint_counts[trial, i, j]
                )
    return products


@cache
def get_x_log_x_table() -> FloatArray:
    """Return x log x for the integers x below `_X_LOG_X_TABLE_SIZE`, with 0 log 0 = 0."""
    counts = np.arange(_X_LOG_X_TABLE_SIZE, dtype=np.float64)
    return counts * np.log(np.maximum(counts, 1))


@compile_subroutine
def compute_x_log_x(count: int | np.int64, x_log_x_table: FloatArray) -> float:
    """Return ``count * log(count)``, read from ``x_log_x_table`` if ``count`` is in its range."""
    return (
        x_log_x_table[np.uint64(count)] if count < len(x_log_x_table) else count * math.log(count)
    )


@compile_subroutine
def _sum_marginal_x_log_x(
    high_count: np.int64, row_count: np.int64, x_log_x_table: FloatArray
) -> float:
    """Sum x log x over the counts of a binary column's two categories."""
    return compute_x_log_x(high_count, x_log_x_table) + compute_x_log_x(
        row_count - high_count, x_log_x_table
    )


@compile_kernel_above(joint_counts=2_500)
def compute_binary_dependence(
    row_counts: NumericArray,
    joint_counts: NumericArray,
    marginal_counts: NumericArray,
    use_information: bool,
    x_log_x_table: FloatArray,
    dependence: FloatArray,
    thread_index: int,
    thread_count: int,
) -> None:
    """Fill ``dependence`` (trials, p, p) with the correlation of each pair of binary columns.

    If ``use_information``, fill it with their mutual information instead. Only every
    ``thread_count``-th band of columns is written, starting at ``thread_index``. Below, a pair has
    n rows, of which a have column i high, b have column j high, and ab have both. Sums are grouped
    so that swapping two columns, or a column's categories, gives identical results.
    """
    column_count = dependence.shape[1]
    has_missing = int(row_counts.shape[1] > 1)
    marginal_x_log_x_sums = np.zeros(column_count)
    band_stride = thread_count * _BAND_COLUMN_COUNT
    for trial in range(len(dependence)):
        if use_information and not has_missing:
            for i in range(column_count):
                marginal_x_log_x_sums[i] = _sum_marginal_x_log_x(
                    np.int64(marginal_counts[trial, i, 0]),
                    np.int64(row_counts[trial, 0, 0]),
                    x_log_x_table,
                )
        for band_start in range(thread_index * _BAND_COLUMN_COUNT, column_count, band_stride):
            for i in range(band_start, column_count):
                for j in range(band_start, min(band_start + _BAND_COLUMN_COUNT, i + 1)):
                    u, v = np.uint64(i * has_missing), np.uint64(j * has_missing)
                    n = np.int64(row_counts[trial, u, v])
                    ab = np.int64(joint_counts[trial, np.uint64(i), np.uint64(j)])
                    a = np.int64(marginal_counts[trial, np.uint64(i), v])
                    b = np.int64(marginal_counts[trial, np.uint64(j), u])
                    if n * ab == a * b:
                        value = 0.0
                    elif not use_information:
                        value = (n * ab - a * b) / math.sqrt(float(a * (n - a)) * (b * (n - b)))
                    else:
                        concordant_sum = compute_x_log_x(ab, x_log_x_table)
                        concordant_sum += compute_x_log_x(n - a - b + ab, x_log_x_table)
                        discordant_sum = compute_x_log_x(a - ab, x_log_x_table)
                        discordant_sum += compute_x_log_x(b - ab, x_log_x_table)
                        marginal_sum = (
                            marginal_x_log_x_sums[np.uint64(i)]
                            + marginal_x_log_x_sums[np.uint64(j)]
                        )
                        if has_missing:
                            marginal_sum = _sum_marginal_x_log_x(a, n, x_log_x_table)
                            marginal_sum += _sum_marginal_x_log_x(b, n, x_log_x_table)
                        half_g = (
                            concordant_sum
                            + discordant_sum
                            - marginal_sum
                            + compute_x_log_x(n, x_log_x_table)
                        )
                        value = max(0.0, half_g) / n
                    dependence[trial, np.uint64(i), np.uint64(j)] = value
                    dependence[trial, np.uint64(j), np.uint64(i)] = value


@compile_kernel_above(joint_counts=40_000)
def compute_categorical_information(
    joint_counts: NumericArray, category_offsets: IndexArray, x_log_x_table: FloatArray
) -> FloatArray:
    """Return the mutual information of each pair of columns in nats, from the pair's marginals.

    The arrays are those of `hiddentree.statistics.categorical.CategoricalStatistics`.
    """
    column_count = len(category_offsets) - 1
    information = np.zeros((column_count, column_count))
    column_sums = np.zeros(len(joint_counts), np.int64)
    for i in range(column_count):
        for j in range(i + 1):
            row_count = 0
            half_g = 0.0
            for i_category in range(category_offsets[i], category_offsets[i + 1]):
                row_sum = 0
                for j_category in range(category_offsets[j], category_offsets[j + 1]):
                    half_g += compute_x_log_x(
                        np.int64(joint_counts[i_category, j_category]), x_log_x_table
                    )
                    row_sum += joint_counts[i_category, j_category]
                    column_sums[j_category] += joint_counts[i_category, j_category]
                half_g -= compute_x_log_x(row_sum, x_log_x_table)
                row_count += row_sum
            for j_category in range(category_offsets[j], category_offsets[j + 1]):
                half_g -= compute_x_log_x(column_sums[j_category], x_log_x_table)
                column_sums[j_category] = 0
            half_g += compute_x_log_x(row_count, x_log_x_table)
            information[i, j] = information[j, i] = max(0.0, half_g) / max(row_count, 1)
    return information


def compute_fisher_p_values(tables: IndexArray) -> FloatArray:
    """Return the two-sided p-value of Fisher's exact test for each of the 2 x 2 ``tables``.

    The p-value is twice the hypergeometric tail on the side of the observed association, at most 1.
    Unlike a chi-square test, it is valid for rare categories.
    """
    # Outside the kernel, since Python's lgamma and the compiled one differ in their last digits.
    log_factorials = gammaln(tables.reshape(-1, 4) @ _CELL_SUM_MATRIX + 1)
    return _sum_hypergeometric_tails(tables, (log_factorials * _FACTORIAL_POWERS).sum(axis=1))


@compile_kernel_above(tables=200)
def _sum_hypergeometric_tails(tables: IndexArray, log_probabilities: FloatArray) -> FloatArray:
    """Return `compute_fisher_p_values`, given each table's hypergeometric ``log_probabilities``.

    Below, a table is [[a, b], [c, d]].
    """
    p_values = np.empty(len(tables))
    for k in range(len(tables)):
        a, b, c, d = tables[k, 0, 0], tables[k, 0, 1], tables[k, 1, 0], tables[k, 1, 1]
        if a * d < b * c:
            a, b, c, d = b, a, d, c
        probability = tail_probability = math.exp(log_probabilities[k])
        while probability > _FISHER_RELATIVE_TOLERANCE * tail_probability:
            probability *= b * c / ((a + 1) * (d + 1))
            tail_probability += probability
            a, b, c, d = a + 1, b - 1, c - 1, d + 1
        p_values[k] = min(1.0, 2 * tail_probability)
    return p_values


@register_jitable
def compute_reliability(attenuation: Any, variance: Any) -> Any:
    """Return a noisy column's squared correlation with its clean value, for scalars or arrays.

    ``attenuation`` is that reliability for a balanced column, and ``variance`` is the variance of
    the column coded as ±1, or 1 if it is continuous. A floor applies to a column that is more
    imbalanced than its noise allows.
    """
    return _MAX_RELIABILITY * np.maximum(
        1 - (1 - attenuation) / (variance + _VARIANCE_FLOOR),
        attenuation / _RELIABILITY_FLOOR_DIVISOR,
    )
