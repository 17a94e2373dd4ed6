"""The search for hidden nodes in a table of any model family, under any known noise."""

from dataclasses import replace

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, root_forest
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.noise.binary_deconvolution import get_error_rates
from hiddentree.noise.channels import ColumnNoise
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.gaussian import disattenuate_correlations
from hiddentree.statistics.ising import IsingStatistics
from hiddentree.statistics.mixed.pairwise import MixedStatistics
lazy from hiddentree.learners.latent.search import learn_latent_tree

_MIN_LATENT_COLUMN_COUNT = 3  # A hidden node with fewer neighbours is not identifiable.


def compute_noise_loadings(
    dataset: EncodedDataset, statistics: PairwiseStatistics, noise_rates: FloatArray
) -> FloatArray:
    """Return the correlation of each column of ``statistics`` with its noise-free value.

    It reflects both ``noise_rates`` and the noise that ``dataset`` deconvolves. It is negative for
    a binary column whose error rates sum to more than 1.
    """
    loadings = statistics.compute_noise_reliability_index(noise_rates)
    if isinstance(statistics, MixedStatistics):
        loadings *= statistics.marginal_moments.reliability_index
    elif isinstance(statistics, IsingStatistics):
        error_rates = get_error_rates(ColumnNoise(noise_rates, dataset.noise.confusion_matrices))
        loadings *= np.sign(1 - error_rates.sum(axis=1))
    return loadings


def search_correlations(
    statistics: PairwiseStatistics,
    loadings: FloatArray,
    inflation: FloatArray,
    constraints: SearchConstraints,
) -> tuple[IndexArray, FloatArray]:
    """Return the edges of the latent tree of all columns, and their noise-free correlations.

    ``loadings`` are from `compute_noise_loadings`, and ``inflation`` is as in `learn_latent_tree`.
    """
    edges, correlations = learn_latent_tree(
        statistics.correlation,
        statistics.n,
        statistics.prevalence,
        inflation,
        replace(constraints, attenuation=loadings**2),
    )
    signs = np.ones(len(edges) + 1)
    signs[: len(loadings)] = np.sign(loadings)
    return edges, correlations * signs[edges].prod(axis=1)


def search_signed_components(
    statistics: MixedStatistics,
    loadings: FloatArray,
    inflation: FloatArray,
    constraints: SearchConstraints,
    chow_liu_edges: IndexArray,
    noise_rates: FloatArray,
) -> tuple[IndexArray, FloatArray]:
    """Like `search_correlations`, for a mixed table with ``noise_rates`` in continuous columns.

    Each component that ``chow_liu_edges`` join by signed correlations is searched separately. A
    component with no hidden node, or fewer than `_MIN_LATENT_COLUMN_COUNT` columns, retains its
    Chow-Liu edges, which may reflect dependence that correlations miss.
    """
    ordered_indices, ordered_statistics = statistics.select_ordered_columns()
    signed_edges = chow_liu_edges[statistics.get_signed_edge_mask(chow_liu_edges)]
    constraints = replace(constraints, attenuation=loadings**2)
    node_count = statistics.column_count
    preorder, parents, _ = root_forest(node_count, signed_edges)
    root_positions = np.flatnonzero(parents[preorder] < 0)
    latent_edges = []
    latent_correlations = []
    for component in map(np.sort, np.split(preorder, root_positions[1:])):
        if len(component) < _MIN_LATENT_COLUMN_COUNT:
            continue
        block = np.ix_(component, component)
        ordered_positions = np.searchsorted(ordered_indices, component)
        ordered_block = np.ix_(ordered_positions, ordered_positions)
        # The tests need correlations that vary as those of samples do. So the noise of discrete
        # columns, which `statistics` has deconvolved, is restored, and the search models it.
        reliability_index = statistics.marginal_moments.reliability_index[component]
        attenuation = np.outer(reliability_index, reliability_index)
        edges, correlations = learn_latent_tree(
            ordered_statistics.correlation[ordered_block] * attenuation,
            np.minimum(ordered_statistics.n[ordered_block] / attenuation**2, statistics.n[block]),
            inflation=inflation[block],
            constraints=constraints.select_columns(component, statistics.column_count),
        )
        if hidden_count := len(edges) + 1 - len(component):
            hidden_indices = np.arange(node_count, node_count + hidden_count)
            node_count += hidden_count
            latent_edges.append(np.append(component, hidden_indices)[edges])
            latent_correlations.append(correlations)
            chow_liu_edges = chow_liu_edges[~np.isin(chow_liu_edges, component).all(axis=1)]
    latent_correlations.append(disattenuate_correlations(statistics, chow_liu_edges, noise_rates))
    return np.vstack([*latent_edges, chow_liu_edges]), np.concatenate(latent_correlations)
