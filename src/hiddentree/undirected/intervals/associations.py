"""The intervals of strengths that have no sign: mutual information and the correlation ratio.

In each function, ``critical_values`` is as in `compute_bound_offsets`.
"""

from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.special import xlogy

from hiddentree.graph import FloatArray
from hiddentree.statistics.base import to_gaussian_correlation, to_gaussian_information
from hiddentree.undirected.intervals.correlations import standardize_values
from hiddentree.undirected.intervals.sampling_error import (
    MIN_DIVISOR,
    PairTable,
    SamplingError,
    bound_correlation,
)


def bound_information(table: PairTable, critical_values: FloatArray) -> FloatArray:
    """Return the interval of the mutual information of ``table``, in nats.

    The influence function is the jackknife's pseudo-value, whose mean is corrected for the bias of
    the plug-in estimate (Zahl 1977), also in a table with structural zeros. It corrects too little
    in a sparse table, so the lower bound allows for at least the bias under independence: the
    degrees of freedom over 2n (Miller 1955).
    """
    counts = table.counts
    terms = counts, counts.sum(axis=1, keepdims=True), counts.sum(axis=0), table.row_count

    def combine_terms(function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Return ``function`` of each cell and of the total, less that of its row and column."""
        cells, rows, columns, total = map(function, terms)
        return cells - rows - columns + total

    probabilities = table.probabilities
    log_ratios = combine_terms(lambda count: np.log(np.maximum(count, MIN_DIVISOR)))
    pseudo_values = combine_terms(_compute_x_log_x_increment)
    information = float((probabilities * log_ratios).sum())
    bias = information - float((probabilities * pseudo_values).sum())
    error = table.estimate_error(pseudo_values)
    degrees_of_freedom = np.prod([np.count_nonzero(margin) - 1 for margin in terms[1:3]])
    null_bias = degrees_of_freedom / (2 * max(float(table.row_count), 1))
    biases = np.array([max(bias, null_bias), bias])
    row_count = float(table.row_count)
    return bound_information_estimate(information, biases, error, row_count, critical_values)


def bound_deconvolved_information(
    information: float,
    table: PairTable,
    channel_joints: Sequence[FloatArray],
    critical_values: FloatArray,
) -> FloatArray:
    """Return the interval of the clean ``information`` of a noisy ``table``, in nats.

    ``channel_joints`` has each column's joint distribution of its clean and observed categories.
    The influence function is the clean table's log density ratio, through the inverse channels.
    """
    first_inverse, second_inverse = (
        np.linalg.pinv(joint / np.maximum(joint.sum(axis=1, keepdims=True), MIN_DIVISOR))
        for joint in channel_joints
    )
    clean_counts = first_inverse.T @ table.counts @ second_inverse
    # A cell is known only to within the standard deviation of its deconvolved count.
    deviations = np.sqrt(first_inverse.T**2 @ table.counts @ second_inverse**2)
    clean_counts = np.maximum(clean_counts, np.maximum(deviations, MIN_DIVISOR))
    expected_counts = np.outer(clean_counts.sum(axis=1), clean_counts.sum(axis=0))
    log_ratios = np.log(clean_counts * clean_counts.sum() / expected_counts)
    error = table.estimate_error(first_inverse @ log_ratios @ second_inverse.T)
    row_count = float(table.row_count)
    return bound_information_estimate(information, np.zeros(2), error, row_count, critical_values)


def bound_explained_variance(
    table: PairTable, scores: FloatArray, critical_values: FloatArray
) -> FloatArray:
    """Return the interval of the proportion of the variance of ``scores`` that groups explain.

    The rows of ``table`` are the groups, and its columns have the ``scores``. The bias is the
    difference between R² and the adjusted R².
    """
    probabilities = table.probabilities
    scores = standardize_values(scores, probabilities.sum(axis=0))
    group_probabilities = probabilities.sum(axis=1)
    group_means = probabilities @ scores / np.maximum(group_probabilities, MIN_DIVISOR)
    r_squared = float(group_probabilities @ group_means**2)
    group_count = np.count_nonzero(group_probabilities)
    adjustment = max(float(table.row_count) - 1, 1) / max(float(table.row_count) - group_count, 1)
    influence = (1 - r_squared) * scores**2 - (scores - group_means[:, None]) ** 2
    error = table.estimate_error(influence * adjustment)
    shift = (1 - r_squared) * (adjustment - 1) * np.maximum(error.design_effect, 1) / 2
    ratio = np.sqrt(np.clip(r_squared - shift, 1 / max(float(table.row_count), 1), 1))
    error = error._replace(
        standard_error=error.standard_error / (2 * ratio),
        degrees_of_freedom=np.minimum(error.degrees_of_freedom, table.row_count - group_count),
    )
    bounds = bound_correlation(ratio, error, critical_values, 1 / max(float(table.row_count), 1))
    return np.asarray((bounds.clip(0) ** 2 - shift * (bounds < 1)).clip(0))


def _compute_x_log_x_increment(counts: FloatArray) -> FloatArray:
    """Return the decrease in x log x if one row is removed from each of ``counts``."""
    counts = np.maximum(counts, 1)
    return np.asarray(xlogy(counts, counts) - xlogy(counts - 1, counts - 1))


def bound_information_estimate(
    information: float,
    biases: FloatArray,
    error: SamplingError,
    row_count: float,
    critical_values: FloatArray,
) -> FloatArray:
    """Return the interval of an estimate of ``information`` from ``row_count`` rows.

    ``biases`` has its bias in independent rows, for the lower and for the upper bound. The estimate
    is about a multiple of a noncentral chi-square variable, whose variance is stabilized by the
    square root after half of its bias is subtracted. So the interval is built on the equivalent
    Gaussian correlation of that difference.
    """
    row_count = max(row_count, 1)
    shift = biases * np.maximum(error.design_effect, 1) / 2
    correlation = to_gaussian_correlation(np.maximum(information - shift, 1 / (2 * row_count)))
    # Independent columns give the correlation this error, where the first order gives it none.
    standard_error = np.maximum(
        error.standard_error / correlation, (1 - correlation**2) / row_count**0.5
    )
    error = error._replace(standard_error=standard_error * (1 - correlation**2))
    bounds = bound_correlation(correlation, error, critical_values).diagonal()
    return np.asarray((to_gaussian_information(bounds.clip(0)) - shift).clip(0))
