"""Maximum spanning trees of pairwise dependence: mutual information, or mean products."""

from typing import cast

import numpy as np

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.statistics.base import LackOfFitScorer, PairwiseStatistics

# A correlation from fewer rows is treated as unobserved. Empirical: a higher limit discards more
# of the real dependence in sparse tables, and a lower one admits more spurious edges.
MIN_PAIR_ROW_COUNT = 10
# Standard errors that are subtracted from Fisher's z, at least, before pairs are ranked.
# Empirical: a higher value favours pairs with many rows over pairs with strong dependence.
MIN_STANDARD_ERROR_PENALTY = 3
MAX_FISHER_CORRELATION = 1 - 1e-12  # Keeps Fisher's z finite.
_CORRELATION_RANGE_WIDTH = 2  # Subtracting it ranks a correlation below all others.


def learn_chow_liu_tree(
    pairs: PairwiseStatistics, constraints: SearchConstraints, scale: FloatArray | None = None
) -> IndexArray:
    """Return the maximum spanning tree of the mutual information (Chow and Liu 1968).

    Without noise, this is the maximum-likelihood tree. If ``pairs`` offers several matrices of
    dependence weights and their trees differ, the tree with the least lack of fit is returned.
    ``scale`` is as in `find_max_correlation_tree`.
    """
    trees = [
        find_max_correlation_tree(weights, pairs, constraints, scale)
        for weights in pairs.compute_dependence_weights()
    ]
    if len(trees) == 1 or get_edge_membership_mask(np.vstack(trees), trees[0]).all():
        return trees[0]
    lack_of_fit_scores = [
        cast(LackOfFitScorer, pairs).compute_lack_of_fit(index, tree)
        for index, tree in enumerate(trees)
    ]
    return trees[int(np.argmin(lack_of_fit_scores))]


def learn_mean_product_tree(
    pairs: PairwiseStatistics, constraints: SearchConstraints
) -> IndexArray:
    """Return the maximum spanning tree of the absolute mean products.

    This is Algorithm 1 of Nikolakakis, Kalogerias and Sarwate (2019). It assumes that binary
    columns are balanced.
    """
    return find_max_correlation_tree(pairs.products, pairs, constraints)


def find_max_correlation_tree(
    correlation: FloatArray,
    pairs: PairwiseStatistics,
    constraints: SearchConstraints,
    scale: FloatArray | None = None,
) -> IndexArray:
    """Return the maximum spanning tree of ``|correlation[i, j]| / (scale[i] * scale[j])``.

    The tree is subject to ``constraints``. ``scale`` holds the factor by which noise attenuates
    each column's correlations; None means 1.

    If ``pairs`` has missing values, each correlation is first replaced by a lower confidence bound.
    That preserves the order of pairs with equal row counts, and prevents pairs with few rows from
    being selected because of their sampling error.
    """
    weights = correlation if pairs.is_complete else _compute_lower_bounds(correlation, pairs)
    if scale is not None:
        weights = weights / (scale[..., :, None] * scale[..., None, :])
    return constraints.find_spanning_tree(weights, absolute=pairs.is_complete)


def _compute_lower_bounds(correlation: FloatArray, pairs: PairwiseStatistics) -> FloatArray:
    """Return a lower confidence bound of each absolute ``correlation``, by Fisher's z.

    The standard error of z is 1 / √(n - 3), and the maximum of p² standard normal errors is about
    √(2 log p²) = 2 √(log p). That many standard errors are subtracted, and at least
    `MIN_STANDARD_ERROR_PENALTY`. A pair with fewer than `MIN_PAIR_ROW_COUNT` rows in ``pairs`` is
    lowered by 2, which ranks it below all others.
    """
    bounds = np.abs(correlation)
    z_penalty = max(MIN_STANDARD_ERROR_PENALTY, 2 * np.sqrt(np.log(pairs.column_count)))
    for row, row_counts in zip(bounds, pairs.n, strict=True):  # By row, to limit memory use.
        fisher_z = np.arctanh(np.minimum(row, MAX_FISHER_CORRELATION))
        row[:] = np.tanh(fisher_z - z_penalty / np.sqrt(np.maximum(row_counts - 3, 1)))
        row[row_counts < MIN_PAIR_ROW_COUNT] -= _CORRELATION_RANGE_WIDTH
    return bounds
