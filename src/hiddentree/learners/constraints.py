"""The prior knowledge that a learner receives with the statistics."""

from dataclasses import dataclass, field

import numpy as np

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.learners.spanning import span

_FORBIDDEN_WEIGHT_SCALE = 1e30  # Exceeds the magnitude of any dependence weight.


def _create_empty_edges() -> IndexArray:
    """Return an edge array of shape (0, 2)."""
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class SearchConstraints:
    """The noise of each column, and the edges that the tree must or must not have.

    Attributes
    ----------
    attenuation : ndarray of shape (..., p) or None
        The attenuation c that each column's noise channel causes, with a row for each trial of a
        stack; 1 means no noise. None means equal noise of unknown magnitude.
    required_edges, forbidden_edges : ndarray of shape (k, 2)
        Pairs of column indices.
    """

    attenuation: FloatArray | None
    required_edges: IndexArray = field(default_factory=_create_empty_edges)
    forbidden_edges: IndexArray = field(default_factory=_create_empty_edges)

    @property
    def has_edge_constraints(self) -> bool:
        """Whether any edge is required or forbidden."""
        return bool(len(self.required_edges) or len(self.forbidden_edges))

    def build_unconstrained_mask(self, node_count: int) -> BoolArray:
        """Return the mask of the pairs of nodes that no constraint names; empty if none does."""
        mask_size = node_count if self.has_edge_constraints else 0
        mask = np.ones((mask_size, mask_size), bool)
        for u, v in (self.required_edges.T, self.forbidden_edges.T):
            mask[u, v] = mask[v, u] = False
        return mask

    def count_forbidden_edges(self, edges: IndexArray) -> int:
        """Return how many of ``edges`` are forbidden."""
        if not len(self.forbidden_edges):
            return 0
        return int(get_edge_membership_mask(edges, self.forbidden_edges).sum())

    def select_columns(self, column_indices: IndexArray, column_count: int) -> SearchConstraints:
        """Return the constraints among ``column_indices``, renumbered from 0.

        ``column_count`` is the number of columns before the selection.
        """
        new_indices = np.full(column_count, -1)
        new_indices[column_indices] = np.arange(len(column_indices))

        def select_edges(edges: IndexArray) -> IndexArray:
            """Return the ``edges`` whose endpoints are both selected, with their new indices."""
            renumbered_edges = new_indices[edges]
            return renumbered_edges[(renumbered_edges >= 0).all(axis=1)]

        return SearchConstraints(
            attenuation=None if self.attenuation is None else self.attenuation[column_indices],
            required_edges=select_edges(self.required_edges),
            forbidden_edges=select_edges(self.forbidden_edges),
        )

    def find_spanning_tree(self, weights: NumericArray, absolute: bool = False) -> IndexArray:
        """Return the maximum spanning tree of ``weights`` that has all required edges.

        The tree has a forbidden edge only where no other edge connects two components. ``absolute``
        is as in `hiddentree.learners.spanning.span`.
        """
        if not self.has_edge_constraints:
            return span(weights, absolute)
        weights = np.abs(weights) if absolute else weights.copy()
        # Forbidden edges rank below all others but keep their order, so that an edge that is
        # selected and later pruned is the strongest candidate.
        u, v = self.forbidden_edges.T
        forbidden_weights = _FORBIDDEN_WEIGHT_SCALE * (np.tanh(weights[..., u, v]) - 2)
        weights[..., u, v] = weights[..., v, u] = forbidden_weights
        u, v = self.required_edges.T
        weights[..., u, v] = weights[..., v, u] = np.inf
        return span(weights)
