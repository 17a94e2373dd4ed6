"""Composites: for each branch of a latent tree, a filtered sum of its observed processes.

See `hiddentree.learners.latent.quartets`. The first axis of a spectral array is the frequency.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.latent.quartets import (
    NUMERICAL_FLOOR,
    SpectralArray,
    compute_squared_magnitude,
)

# Empirical: members of lower weight add little power, and time grows with the square of the count.
_MAX_MEMBER_COUNT = 16
# The rest are empirical. The first trades time against convergence, and the others trade bias
# against instability where the estimated coherence matrix is not positive definite.
_LOADING_ITERATION_COUNT = 3
_MIN_RELATIVE_VARIANCE = 0.5  # Of a weighted sum, relative to that of uncorrelated terms.
_MIN_RELATIVE_UNIQUE_VARIANCE = 0.02  # Relative to its upper bound. Prevents Heywood cases.


class SubtreeComposite(NamedTuple):
    """A weighted sum of the observed processes in a branch, with unit variance."""

    member_indices: IndexArray  # Observed nodes, by decreasing weight.
    weights: SpectralArray  # Of shape (frequencies, members).
    reliability: FloatArray  # Its squared coherence with the root of the branch.

    @classmethod
    def from_observed_node(cls, node: int, frequency_count: int) -> SubtreeComposite:
        """Return the composite of a branch with the observed root ``node``: that node alone."""
        return cls(np.array([node]), np.ones((frequency_count, 1)), np.ones(frequency_count))


def compute_composite_coherence(
    coherence: SpectralArray, composites: Sequence[SubtreeComposite]
) -> SpectralArray:
    """Return the coherence matrix of ``composites``, from the ``coherence`` of the processes."""
    members = np.concatenate([composite.member_indices for composite in composites])
    coherence_block = _select_submatrix(coherence, members)
    if len(members) == len(composites):
        return coherence_block
    weights = np.concatenate([composite.weights for composite in composites], axis=1)
    offsets = np.cumsum([0] + [len(composite.member_indices) for composite in composites[:-1]])
    coherence_block = np.add.reduceat(coherence_block * weights[:, None, :], offsets, axis=2)
    coherence_block = np.add.reduceat(coherence_block * weights.conj()[:, :, None], offsets, axis=1)
    # The estimate need not be positive definite.
    return coherence_block / np.maximum(np.abs(coherence_block), 1)


class OneFactorModel:
    """A model, at each frequency, of the ``branches`` of a node as independent given that node.

    ``observed_center`` is the node, if it is observed. If it is None, the loadings are fitted, and
    ``sampling_variance``, that of one estimated coherence, regularises them.
    """

    def __init__(
        self,
        coherence: SpectralArray,
        branches: Sequence[SubtreeComposite],
        observed_center: SubtreeComposite | None,
        sampling_variance: float,
    ) -> None:
        self.coherence = coherence
        self.branches = list(branches)
        self.observed_center = observed_center
        if observed_center is None:
            self.branch_coherence = compute_composite_coherence(coherence, branches)
            self.loadings = _fit_factor_loadings(self.branch_coherence, sampling_variance)
        else:
            joint_coherence = compute_composite_coherence(coherence, [*branches, observed_center])
            self.branch_coherence = joint_coherence[:, :-1, :-1]
            self.loadings = joint_coherence[:, :-1, -1]
        communalities = compute_squared_magnitude(self.loadings)
        self.unique_variances = np.maximum(1 - communalities, NUMERICAL_FLOOR)
        self.factor_score_weights = self.loadings / self.unique_variances
        self.branch_precisions = communalities / self.unique_variances

    def pool_branches(self, branch_indices: Sequence[int]) -> SubtreeComposite:
        """Return the composite that best estimates the node from the branches ``branch_indices``.

        That is the node's standardised posterior mean, truncated to the
        `_MAX_MEMBER_COUNT` largest weights, or the node itself if it is observed.
        """
        if self.observed_center is not None:
            return self.observed_center
        branches = [self.branches[index] for index in branch_indices]
        member_counts = [len(branch.member_indices) for branch in branches]
        members = np.concatenate([branch.member_indices for branch in branches])
        weights = np.concatenate([branch.weights for branch in branches], axis=1)
        score_weights = self.factor_score_weights[:, branch_indices]
        weights = weights * np.repeat(score_weights, member_counts, axis=1)
        ranking = np.argsort(-compute_squared_magnitude(weights).sum(axis=0), kind="stable")
        selected_indices = ranking[:_MAX_MEMBER_COUNT]
        members, weights = members[selected_indices], weights[:, selected_indices]
        coherence_block = _select_submatrix(self.coherence, members)
        variance = np.vecdot(weights, np.matvec(coherence_block, weights)).real
        min_variance = _MIN_RELATIVE_VARIANCE * compute_squared_magnitude(weights).sum(axis=1)
        std = np.sqrt(np.maximum(variance, min_variance + NUMERICAL_FLOOR))
        precision = self.branch_precisions[:, branch_indices].sum(axis=1)
        return SubtreeComposite(members, weights / std[:, None], precision / (1 + precision))

    def pool_split_halves(
        self, branch_indices: Sequence[int]
    ) -> tuple[SubtreeComposite, SubtreeComposite]:
        """Return two composites of similar precision that partition ``branch_indices``.

        If the node is observed, both are the node itself.
        """
        if self.observed_center is None and len(branch_indices) == 2:
            return self.branches[branch_indices[0]], self.branches[branch_indices[1]]
        mean_precisions = self.branch_precisions.mean(axis=0)
        ranked_indices = sorted(branch_indices, key=lambda index: -mean_precisions[index])
        return self.pool_branches(ranked_indices[::2]), self.pool_branches(ranked_indices[1::2])

    def find_max_residual_pair(self) -> tuple[int, int]:
        """Return the indices of the two branches whose coherence most exceeds the model's."""
        observed_coherence = self.branch_coherence
        implied_coherence = self.loadings[:, :, None] * self.loadings.conj()[:, None, :]
        variance_products = self.unique_variances[:, :, None] * self.unique_variances[:, None, :]
        squared_residuals = (
            compute_squared_magnitude(observed_coherence - implied_coherence) / variance_products
        )
        excess_mask = compute_squared_magnitude(observed_coherence) > compute_squared_magnitude(
            implied_coherence
        )
        scores = (squared_residuals * excess_mask).sum(axis=0)
        np.fill_diagonal(scores, -1)
        i, j = divmod(int(scores.argmax()), len(scores))
        return min(i, j), max(i, j)

    def compute_regraft_gains(self) -> FloatArray:
        """Return, at [i, j], the gain in branch i's squared coherence if it moves into branch j.

        Its coherence with the root of branch j is that with the composite, corrected for the
        composite's reliability. Frequencies are weighted by that reliability.
        """
        reliabilities = np.transpose([branch.reliability for branch in self.branches])
        target_sums = compute_squared_magnitude(self.branch_coherence).sum(axis=0)
        current_sums = compute_squared_magnitude(self.loadings).T @ reliabilities
        gains = (target_sums - current_sums) / reliabilities.sum(axis=0)
        np.fill_diagonal(gains, 0)
        return np.asarray(gains)


def _select_submatrix(coherence: SpectralArray, members: IndexArray) -> SpectralArray:
    """Return ``coherence`` among ``members``, reading each pair's frequencies as one row."""
    frequency_count, process_count, _ = coherence.shape
    rows = coherence.T.reshape(-1, frequency_count)
    return np.asarray(rows.take(process_count * members[:, None] + members, axis=0).T)


def _fit_factor_loadings(coherence: SpectralArray, sampling_variance: float) -> SpectralArray:
    """Estimate each branch's loading on one factor, from the branches' ``coherence`` c.

    The triad identity ``|l_i|² = c_ij c_ki / c_kj`` is pooled over j and k, which is consistent for
    any pooling weights. Where ``c_kj`` is small relative to ``sampling_variance``, the estimate is
    shrunk toward a factor midway between branch i and its most coherent branch.
    """
    off_diagonal_coherence = coherence * (1 - np.eye(coherence.shape[1]))
    squared_coherence = compute_squared_magnitude(off_diagonal_coherence)
    min_communalities = np.clip(squared_coherence.max(axis=2), NUMERICAL_FLOOR, 1 - NUMERICAL_FLOOR)
    max_communalities = 1 - _MIN_RELATIVE_UNIQUE_VARIANCE * (1 - min_communalities)
    prior_communalities = np.sqrt(min_communalities)
    weights = coherence[:, :, squared_coherence.sum(axis=(0, 1)).argmax()]
    for _ in range(_LOADING_ITERATION_COUNT):
        covariances = np.einsum("fij,fj->fi", off_diagonal_coherence, weights)
        squared_weights = compute_squared_magnitude(weights)
        cross_terms = (weights.conj() * covariances).real
        # The weighted sums, over j ≠ k with neither equal to i, of c_ij c_ki and of c_kj.
        numerators = compute_squared_magnitude(covariances) - np.einsum(
            "fij,fj->fi", squared_coherence, squared_weights
        )
        denominators = cross_terms.sum(axis=1, keepdims=True) - 2 * cross_terms
        other_weight_sums = squared_weights.sum(axis=1, keepdims=True) - squared_weights
        prior_weights = np.maximum(
            sampling_variance * (1 - min_communalities) * other_weight_sums**2, NUMERICAL_FLOOR**3
        )
        communalities = (numerators * denominators + prior_weights * prior_communalities) / (
            denominators**2 + prior_weights
        )
        communalities = np.clip(communalities, min_communalities, max_communalities)
        nonzero_covariances = covariances + NUMERICAL_FLOOR**2
        loadings = np.sqrt(communalities) * nonzero_covariances / np.abs(nonzero_covariances)
        weights = loadings / (1 - communalities)
    return loadings
