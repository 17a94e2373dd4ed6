"""Lack-of-fit tests of a tree against the estimated coherences."""

import numpy as np
from scipy.special import chdtri

from hiddentree.directed.statistics.coherence import CoherenceEstimate
from hiddentree.graph import BoolArray, FloatArray, IndexArray, root_forest
from hiddentree.learners.latent.quartets import SpectralArray, compute_squared_magnitude

# Inflates critical values, to allow for the estimation error of the tree's own coherences.
# Empirical: it trades power against false rejections.
_THRESHOLD_FACTOR = 1.5
# Empirical: where the other processes explain over 95% of a process, the tree's estimation error
# would dominate its residuals in partial coherence, so they are not tested.
_MAX_DIAGONAL_PRECISION = 20
# Inverses cost O(p³), so they are of blocks of this many processes that are adjacent in the tree.
_BLOCK_SIZE = 200
_INVERSION_RIDGE = 1e-9


def find_unexplained_pairs(
    edges: IndexArray,
    edge_coherences: SpectralArray,
    spectra: CoherenceEstimate,
    separated_mask: BoolArray,
    alpha: float,
) -> IndexArray:
    """Return the process pairs that the tree ``edges`` does not explain, the worst first.

    The tree implies a pair's coherence: the product of ``edge_coherences`` along its path. Pairs in
    ``separated_mask`` have already tested as independent, and get no residual. With n the pair's
    effective sample size, two means over frequencies are tested, with Bonferroni for p² pairs:

    - √n times the residual in the magnitude of coherence, against a normal tail bound;
    - n times the squared residual in partial coherence, given the rest of its block, against
      chi-square. That is skipped under pairwise deletion, whose errors do not cancel in an inverse.
    """
    frequency_count, process_count, _ = spectra.coherence.shape
    preorder, _, _ = root_forest(max(process_count, int(edges.max()) + 1), edges)
    boundaries = np.arange(_BLOCK_SIZE, process_count, _BLOCK_SIZE)
    blocks = np.split(preorder[preorder < process_count], boundaries)
    magnitude_residuals, partial_residuals = np.zeros((2, process_count, process_count))
    for observed, band_coherences in zip(spectra.coherence, edge_coherences.T, strict=True):
        implied = _compute_implied_coherence(edges, band_coherences, process_count)
        implied[separated_mask] = observed[separated_mask]
        magnitude_residuals += (abs(observed) - abs(implied)) / frequency_count
        for block in [] if spectra.uses_pairwise_deletion else blocks:
            submatrix = np.ix_(block, block)
            squares = _compute_squared_partial_residuals(implied[submatrix], observed[submatrix])
            partial_residuals[submatrix] += squares / frequency_count

    pair_alpha = alpha / process_count**2
    # The magnitude of a coherence is biased upward by about its standard error at one frequency.
    bias_z = np.sqrt(spectra.parameters_per_pair)
    critical_z = bias_z + _THRESHOLD_FACTOR * np.sqrt(-2 * np.log(pair_alpha))
    critical_chi_square = _THRESHOLD_FACTOR * chdtri(spectra.parameters_per_pair, pair_alpha)
    scores = spectra.effective_sample_sizes * np.maximum(
        (magnitude_residuals / critical_z) ** 2, partial_residuals / critical_chi_square
    )
    pairs = np.argwhere(np.triu(scores > 1, 1))
    return pairs[np.argsort(-scores[*pairs.T], kind="stable")]


def _compute_squared_partial_residuals(
    implied: SpectralArray, observed: SpectralArray
) -> FloatArray:
    """Return the squared change in partial coherence from ``implied`` to ``observed`` coherence.

    The change is to first order, and is 0 for a process that the others predict almost exactly.
    """
    precision = np.linalg.inv(implied + _INVERSION_RIDGE * np.eye(len(implied)))
    diagonal = abs(precision.diagonal())
    diagonal[diagonal >= _MAX_DIAGONAL_PRECISION] = np.inf
    precision_change = precision @ (observed - implied) @ precision
    return compute_squared_magnitude(precision_change) / np.outer(diagonal, diagonal)


def _compute_implied_coherence(
    edges: IndexArray, edge_coherences: SpectralArray, observed_count: int
) -> SpectralArray:
    """Return the coherence matrix of the observed processes that the tree ``edges`` implies.

    An entry is the product of ``edge_coherences``, at one frequency, along the pair's path.
    """
    node_count = max(observed_count, int(edges.max()) + 1)
    preorder, parents, parent_edge_indices = root_forest(node_count, edges)
    ranks = np.argsort(preorder)
    implied_coherence = np.eye(node_count, dtype=complex)  # Indexed by preorder rank.
    for rank, node in enumerate(preorder):
        if parents[node] >= 0:
            edge_index = parent_edge_indices[node]
            coherence = edge_coherences[edge_index]
            if edges[edge_index, 0] != node:
                coherence = coherence.conj()
            implied_coherence[rank, :rank] = (
                coherence * implied_coherence[ranks[parents[node]], :rank]
            )
            implied_coherence[:rank, rank] = implied_coherence[rank, :rank].conj()
    observed_ranks = ranks[:observed_count]
    return np.asarray(implied_coherence[observed_ranks].take(observed_ranks, axis=1))
