"""The strength of each compared edge in every group, on one scale for all groups."""

from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.result import Result
from hiddentree.statistics.gaussian import GaussianStatistics, disattenuate_correlations
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.undirected.search import UndirectedTreeSearch


class GroupFit(NamedTuple):
    """A group's ``result``, its ``search``, and the result's edges between two columns."""

    result: Result
    search: UndirectedTreeSearch
    edges: IndexArray
    strengths: FloatArray


def estimate_comparable_strengths(
    fits: list[GroupFit], edges: IndexArray
) -> tuple[FloatArray, list[str]]:
    """Return the strengths of ``edges``, of shape (``fits``, edges), and each edge's scale.

    A mixed fit chooses each pair's scale from its own rows. So an edge that is a correlation in any
    tree gets every group's correlation. Any other gets every group's unsigned association, which
    for a monotone pair is the magnitude of its correlation.
    """
    signed_mask = np.zeros(fits[0].search.statistics.n.shape, bool)
    for fit in fits:
        signed_mask[*fit.edges.T] |= fit.search.statistics.get_signed_edge_mask(fit.edges)
    strengths = np.array([_estimate_strengths(fit, fits, signed_mask)[*edges.T] for fit in fits])
    if fits[0].result.model == "categorical":
        return strengths, ["nats"] * len(edges)
    if fits[0].result.model != "mixed":
        return strengths, ["correlation"] * len(edges)
    signed_mask = signed_mask[*edges.T]
    scales = np.where(signed_mask, "correlation", "association").tolist()
    return np.where(signed_mask, strengths, abs(strengths)), scales


def _estimate_strengths(fit: GroupFit, fits: list[GroupFit], signed_mask: BoolArray) -> FloatArray:
    """Return a matrix with the strength, in the group of ``fit``, of each edge of any of ``fits``.

    It is a correlation in ``signed_mask``, and NaN for a pair with fewer than two rows.
    """
    dataset = fit.search.dataset
    statistics = fit.search.statistics
    noise_rates = fit.search.noise_rates
    if noise_rates is None:
        noise_rates = fit.result.noise.loc[dataset.sorted_names].to_numpy(float)
    strengths = np.full(statistics.n.shape, np.nan)
    for other in fits:  # One forest at a time, since a family may build a model of the edges.
        if other is not fit and len(other.edges):
            strengths[*other.edges.T] = dataset.estimate_edge_strengths(
                statistics, other.edges, noise_rates, None
            )
    strengths[statistics.n < 2] = np.nan
    strengths[*fit.edges.T] = fit.strengths
    if isinstance(statistics, MixedStatistics):
        pairs = np.argwhere(signed_mask & ~statistics.signed_pair_mask)
        trends = GaussianStatistics(statistics.row_counts, statistics.latent_correlation)
        strengths[*pairs.T] = disattenuate_correlations(trends, pairs, noise_rates)
    return strengths
