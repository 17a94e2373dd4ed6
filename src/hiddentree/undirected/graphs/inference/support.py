"""The support of the edges of a graphical model, by the rule of `hiddentree.undirected.support`.

In each subsample, the covariates and factors are fitted again, and so is the tree or each column's
neighbourhood. So another column can replace an edge, as it could in another table.
"""

import math

import numpy as np

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.learners.sparse_graph.factors import count_identifiable_factors, fit_factors
from hiddentree.learners.sparse_graph.missing_edges import compute_excess_p_values
from hiddentree.learners.sparse_graph.neighborhoods import select_neighborhoods
from hiddentree.learners.sparse_graph.precision import fit_precision
from hiddentree.learners.sparse_graph.selection import (
    compute_conditional_p_values,
    compute_marginal_p_values,
    find_tree_pairs,
)
from hiddentree.resampling.edge_support import compute_edge_support
from hiddentree.resampling.schemes import evaluate_resamples
from hiddentree.statistics.base import to_absolute_z_scores
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.support import SUBSAMPLE_PROPORTION


def estimate_graph_support(
    search: GraphSearch, resample_count: int, seed: int
) -> dict[str, NumericArray]:
    """Return the ``support`` of the pairs that ``search`` selected, and the rivals of a tree's.

    ``resample_count`` subsamples are drawn from ``seed``, following the sampling design.
    """
    settings, features = search.settings, search.features
    pairs = search.estimate.selection.pairs
    is_graph = settings.structure == "graph"
    critical_z_scores = to_absolute_z_scores(_compute_critical_p_values(search))
    critical_z_scores *= SUBSAMPLE_PROPORTION**0.5

    def search_subsample(multiplicities: NumericArray) -> tuple[IndexArray, BoolArray]:
        """Return the subsample's unpruned tree, or ``pairs``, and which pairs it retains."""
        moments = _compute_residual_moments(features.compute_moments(multiplicities), search)
        z_scores = to_absolute_z_scores(_compute_p_values(moments, search))
        candidates = pairs if is_graph else find_tree_pairs(moments, settings.constraints)
        return candidates, z_scores >= critical_z_scores

    trees, significant_masks = zip(
        *evaluate_resamples(
            lambda rng: features.design.draw_subsample(rng, SUBSAMPLE_PROPORTION),
            search_subsample,
            resample_count,
            seed,
            use_threads=False,
        ),
        strict=True,
    )
    if is_graph:
        return {"support": np.mean(significant_masks, axis=0)}
    names = search.source.names
    return compute_edge_support(pairs, list(trees), np.array(significant_masks), names)


def _compute_critical_p_values(search: GraphSearch) -> FloatArray:
    """Return the unadjusted p-value at which each selected pair would have only just passed.

    It is 1 for a pair that needs no test, and at least Bonferroni's.
    """
    settings, selection = search.settings, search.estimate.selection
    moments = search.estimate.residual_moments
    p_values = _compute_p_values(moments, search)
    ratios = np.maximum(
        p_values / np.where(p_values > 0, selection.p_values, 1),
        1 / math.comb(moments.column_count, 2),
    )
    required_mask = get_edge_membership_mask(selection.pairs, settings.constraints.required_edges)
    return np.where(required_mask | (not settings.should_prune), 1, settings.level * ratios)


def _compute_residual_moments(moments: FeatureMoments, search: GraphSearch) -> FeatureMoments:
    """Remove the covariates from ``moments``, and as many factors as ``search`` has."""
    settings = search.settings
    moments, _ = moments.condition_on_covariates(settings.covariate_count)
    factor_count = min(search.estimate.factor_count, count_identifiable_factors(moments))
    return fit_factors(
        moments, factor_count, lambda residuals: settings.select_edges(residuals).edges
    ).residual_moments


def _compute_p_values(moments: FeatureMoments, search: GraphSearch) -> FloatArray:
    """Return the unadjusted p-values in ``moments`` of the pairs that ``search`` selected.

    Each is from the test that selected its pair.
    """
    settings, selection = search.settings, search.estimate.selection
    pairs = selection.pairs
    if settings.structure != "graph":
        return compute_marginal_p_values(moments, pairs)[0]
    neighborhoods = select_neighborhoods(moments, settings.constraints)
    p_values = compute_conditional_p_values(neighborhoods, pairs, level=1)
    if (added_mask := get_edge_membership_mask(pairs, selection.added_edges)).any():
        covariance, _ = fit_precision(moments, pairs[~added_mask])
        p_values[added_mask] = compute_excess_p_values(moments, covariance, pairs[added_mask])
    return p_values
