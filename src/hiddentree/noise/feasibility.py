"""A test of whether two noise channels could have produced an observed contingency table.

Inverting the channels estimates the clean counts without bias. If the channels are right, none has
a negative expectation, and nor has any sum of them with nonnegative weights.
"""

import numpy as np
lazy from scipy.special import chdtrc, ndtr

from hiddentree.graph import FloatArray

_VARIANCE_PSEUDOCOUNT = 1  # It keeps the Poisson variance of a zero count positive.
_COMBINED_TEST_COUNT = 2  # The Bonferroni factor for the maximum and the pooled statistic.


def compute_feasibility_p_value(
    counts: FloatArray, row_confusion: FloatArray, column_confusion: FloatArray
) -> float:
    """Return the p-value of the hypothesis that no deconvolved entry of ``counts`` is negative.

    ``row_confusion`` and ``column_confusion`` are the confusion matrices of the table's two
    variables. Two tests each use half of the significance level. The first takes the z-score of the
    most negative clean count as standard normal, with a Bonferroni correction over the entries.
    The second takes a weighted sum of all the negative counts. Its weights depend on the data, but
    no weights give a z² above Wald's statistic, which is at most chi-square with one degree of
    freedom per entry (Scheffé 1953). The p-value is 1 if no clean count is negative.

    Through this channel, the two variables agree in at most 62.5% of rows:

    >>> channel = np.array([[0.75, 0.25], [0.25, 0.75]])
    >>> compute_feasibility_p_value(np.array([[300, 200], [200, 300]]), channel, channel)
    1.0
    >>> compute_feasibility_p_value(np.array([[400, 100], [100, 400]]), channel, channel) < 1e-9
    True
    """
    row_inverse = np.linalg.inv(row_confusion)
    column_inverse = np.linalg.inv(column_confusion)
    clean_counts = row_inverse.T @ counts @ column_inverse
    if clean_counts.min() >= 0:
        return 1.0
    # A count that is low by sampling error must not lower its own variance, so the variance is at
    # least its expectation under the null hypothesis.
    null_clean_counts = np.maximum(clean_counts, 0)
    null_counts = row_confusion.T @ null_clean_counts @ column_confusion
    null_counts = null_counts * (counts.sum() / null_clean_counts.sum())
    variances = np.maximum(counts, null_counts) + _VARIANCE_PSEUDOCOUNT
    z_scores = -clean_counts / np.sqrt(row_inverse.T**2 @ variances @ column_inverse**2)
    coefficients = row_inverse @ np.maximum(z_scores, 0) @ column_inverse.T
    pooled_z_squared = (coefficients * counts).sum() ** 2 / (coefficients**2 * variances).sum()
    p_value = min(counts.size * ndtr(-z_scores.max()), chdtrc(counts.size, pooled_z_squared))
    return min(1.0, _COMBINED_TEST_COUNT * float(p_value))
