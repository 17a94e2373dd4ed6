"""The control of the false discovery rate over a graph's pairs, in strata of unequal density.

Columns with common neighbours are far likelier than others to have an edge, as the parents of a
common child do. So the procedure of Benjamini and Hochberg (1995) is applied separately to the
pairs with none, one, and more common neighbours (Sun, Craiu, Paterson and Bull 2006), each with its
own estimated proportion of true null hypotheses (Storey, Taylor and Siegmund 2004).
"""

import math

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray

NULL_P_VALUE_THRESHOLD = 0.5  # Storey's λ: a p-value above it is taken to be from a null pair.
_STRATUM_COUNT = 3  # The pairs with 0, 1, and more common neighbours.


def adjust_by_stratum(
    p_values: FloatArray, pairs: IndexArray, null_mask: BoolArray, level: float
) -> FloatArray:
    """Return the adjusted ``p_values`` of ``pairs``. Any other pair counts as having the p-value 1.

    The common neighbours are those in the graph that is significant at ``level`` without strata.
    ``null_mask``, of shape (p, p), is whether the test of v given u's neighbours has a p-value
    above `NULL_P_VALUE_THRESHOLD`.
    """
    column_count = len(null_mask)
    edges = pairs[adjust_for_false_discoveries(p_values, math.comb(column_count, 2)) <= level]
    adjacency = np.zeros((column_count, column_count), np.float32)
    adjacency[*edges.T] = adjacency[*edges.T[::-1]] = 1
    strata = np.minimum(adjacency @ adjacency, _STRATUM_COUNT - 1)
    np.fill_diagonal(strata, -1)
    adjusted_p_values = np.empty_like(p_values)
    for stratum in range(_STRATUM_COUNT):
        stratum_mask = strata == stratum
        # The matrices hold each pair twice.
        null_count = (np.count_nonzero(null_mask & stratum_mask) / 2 + 1) / (
            1 - NULL_P_VALUE_THRESHOLD
        )
        null_count = min(null_count, np.count_nonzero(stratum_mask) / 2)
        pair_mask = stratum_mask[*pairs.T]
        adjusted_p_values[pair_mask] = adjust_for_false_discoveries(p_values[pair_mask], null_count)
    return np.maximum(adjusted_p_values, p_values)


def adjust_for_false_discoveries(p_values: FloatArray, null_count: float) -> FloatArray:
    """Return the Benjamini-Hochberg adjustment of the smallest ``p_values`` of a family of tests.

    ``null_count`` bounds the number of true null hypotheses, as the number of all tests does.

    >>> adjust_for_false_discoveries(np.array([0.03, 0.01, 0.04]), 6).round(3).tolist()
    [0.08, 0.06, 0.08]
    """
    order = np.argsort(p_values)[::-1]
    adjusted_p_values = np.empty_like(p_values)
    adjusted_p_values[order] = np.minimum.accumulate(
        p_values[order] * null_count / np.arange(len(order), 0, -1)
    )
    return np.minimum(adjusted_p_values, 1)
