"""Tests of independence for the edges of a spanning tree, Bonferroni-corrected over all pairs."""

from dataclasses import replace

import numpy as np

from hiddentree.graph import BoolArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.statistics.base import PRUNING_ALPHA, PairwiseStatistics, compute_per_pair_alpha


def get_nonsignificant_mask(pairs: PairwiseStatistics, edges: IndexArray) -> BoolArray:
    """Return a mask of the ``edges`` whose dependence is not significant.

    ``pairs`` and ``edges`` describe one table or a stack of trials, without hidden nodes. A
    p-value of NaN is not significant.
    """
    return ~(pairs.compute_p_values(edges) <= compute_per_pair_alpha(pairs.column_count))


def forbid_nonsignificant_pairs(
    constraints: SearchConstraints, pairs: PairwiseStatistics, level: float = PRUNING_ALPHA
) -> SearchConstraints:
    """Return ``constraints`` with nonsignificant pairs of columns added as forbidden edges.

    Such a pair could displace a significant edge from the spanning tree, and then be pruned.
    ``level`` is familywise.
    """
    alpha = compute_per_pair_alpha(pairs.column_count, level)
    nonsignificant_pairs = pairs.find_nonsignificant_pairs(alpha)
    if not len(nonsignificant_pairs):
        return constraints
    forbidden_edges = np.vstack([constraints.forbidden_edges, nonsignificant_pairs])
    return replace(constraints, forbidden_edges=forbidden_edges)
