"""The edges of the Chow-Liu tree that a graph lacks, although it does not explain them.

If a column is nearly a function of its neighbours, as a duplicate or a ratio is, it is independent
of all others given those. Two such groups of columns then get no edge between them, however strong
their dependence is. So the fitted graph is tested against the strongest pairs themselves.
"""

import math
from dataclasses import replace

import numpy as np
lazy from scipy.special import chdtrc

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.selection import (
    EdgeSelection,
    compute_marginal_p_values,
    compute_pair_information,
    find_tree_pairs,
)
from hiddentree.statistics.base import to_gaussian_correlation
from hiddentree.statistics.features.moments import FeatureMoments


def add_missing_tree_edges(
    selection: EdgeSelection,
    moments: FeatureMoments,
    fitted_covariance: FloatArray,
    constraints: SearchConstraints,
    level: float,
) -> EdgeSelection:
    """Return ``selection``, with the tree's edges that are stronger than its fit implies.

    The test is that of `compute_excess_p_values`, and ``level`` is familywise over all pairs.
    """
    pairs = find_tree_pairs(moments, constraints)
    excluded_edges = np.vstack([selection.pairs, selection.proxy_edges])
    pairs = pairs[~get_edge_membership_mask(pairs, excluded_edges)]
    if not len(pairs):
        return selection
    p_values = compute_excess_p_values(moments, fitted_covariance, pairs)
    p_values *= math.comb(moments.column_count, 2)
    if not (added_mask := p_values <= level).any():
        return selection
    return selection._replace(
        pairs=np.vstack([selection.pairs, pairs[added_mask]]),
        p_values=np.append(selection.p_values, p_values[added_mask]),
        significant_mask=np.append(selection.significant_mask, added_mask[added_mask]),
        added_edges=pairs[added_mask],
    )


def compute_excess_p_values(
    moments: FeatureMoments, fitted_covariance: FloatArray, pairs: IndexArray
) -> FloatArray:
    """Return the unadjusted p-values that ``pairs`` are no more dependent than a fit implies.

    The test compares Fisher's z of a pair in ``moments`` and in ``fitted_covariance``. It takes the
    latter as fixed, which is conservative.
    """
    fitted_moments = replace(moments, covariance=fitted_covariance, sample_size=math.inf)
    excess = _compute_fisher_z(moments, pairs) - _compute_fisher_z(fitted_moments, pairs)
    marginal_p_values, kurtosis_inflation = compute_marginal_p_values(moments, pairs)
    statistics = excess.clip(0) ** 2 * moments.pair_sample_sizes[*pairs.T] / kurtosis_inflation
    return np.asarray(np.maximum(chdtrc(1, statistics), marginal_p_values))


def _compute_fisher_z(moments: FeatureMoments, pairs: IndexArray) -> FloatArray:
    """Return Fisher's z of the dependence of ``pairs``, as errors attenuate it."""
    observed_moments = replace(moments, covariance=moments.observed_covariance)
    information = compute_pair_information(observed_moments)[*pairs.T].clip(0)
    # This equals arctanh(r), and is finite even if the r of two blocks rounds to 1.
    return np.asarray(information + np.log1p(to_gaussian_correlation(information)))
