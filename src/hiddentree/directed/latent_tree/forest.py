"""An undirected latent forest, with the observed processes beyond each end of each edge."""

from typing import NamedTuple

import numpy as np

from hiddentree.directed.statistics.innovations import CrossCorrelation
from hiddentree.graph import BoolArray, IndexArray, compute_observed_subtree_masks, root_forest
from hiddentree.learners.latent.quartets import SpectralArray
from hiddentree.learners.spanning import span

type Edge = tuple[int, int]

# The observed processes that are tested instead of a hidden one. Empirical: more can detect weaker
# effects, but raise the Bonferroni correction.
PROXY_COUNT = 3


class Branch(NamedTuple):
    """The part of a tree that a node reaches through one edge."""

    member_mask: BoolArray  # The observed processes in it.
    coherence: SpectralArray  # That of the edge, by frequency. Only its magnitude is meaningful.


class LatentForest:
    """The forest ``edges`` on the processes of ``cross_correlation``, and on hidden nodes.

    Attributes
    ----------
    branches
        ``branches[u][v]`` is the branch of u through its neighbour v.
    arrival_times
        The step at which a signal reaches each observed process, up to a constant in each tree.
        They are sums of the lags of peak correlation along a maximum spanning tree.
    """

    def __init__(
        self, edges: IndexArray, coherences: SpectralArray, cross_correlation: CrossCorrelation
    ) -> None:
        self.cross_correlation = cross_correlation
        self.observed_count = len(cross_correlation.peak_lags)
        self.arrival_times = np.zeros(self.observed_count, dtype=np.int64)
        for u, v in span(cross_correlation.peak_z_scores):
            self.arrival_times[v] = self.arrival_times[u] + cross_correlation.peak_lags[v, u]

        node_count = max(self.observed_count, int(edges.max()) + 1)
        preorder, parents, parent_edge_indices = root_forest(node_count, edges)
        subtree_masks = compute_observed_subtree_masks(preorder, parents, self.observed_count)
        self.branches: dict[int, dict[int, Branch]] = {node: {} for node in range(node_count)}
        for node, parent in zip(preorder.tolist(), parents[preorder].tolist(), strict=True):
            if parent < 0:
                tree_mask = subtree_masks[node]
                continue
            coherence = coherences[parent_edge_indices[node]]
            self.branches[parent][node] = Branch(subtree_masks[node], coherence)
            self.branches[node][parent] = Branch(tree_mask & ~subtree_masks[node], coherence)

    def is_hidden(self, node: int) -> bool:
        """Return whether ``node`` is a hidden process."""
        return node >= self.observed_count

    def list_edges(self) -> list[Edge]:
        """Return each edge once, with its lower node first."""
        return [(u, v) for u, branches in self.branches.items() for v in branches if u < v]

    def list_edges_from(self, root: int, terminal_nodes: set[int]) -> list[Edge]:
        """Return the edges directed away from ``root``, breadth first, up to ``terminal_nodes``."""
        edges = [(root, neighbor) for neighbor in self.branches[root]]
        for u, v in edges:
            if v not in terminal_nodes:
                edges += [(v, w) for w in self.branches[v] if w != u]
        return edges

    def find_proxies(self, node: int, neighbor: int, process: int) -> list[int]:
        """Return the observed processes that represent the branch of ``node`` through ``neighbor``.

        That is ``neighbor`` if it is observed, and otherwise the `PROXY_COUNT` members that are
        most dependent on the observed ``process``, in descending order.
        """
        if not self.is_hidden(neighbor):
            return [neighbor]
        members = np.flatnonzero(self.branches[node][neighbor].member_mask)
        ranking = np.argsort(-self.cross_correlation.peak_z_scores[process, members], kind="stable")
        return list(members[ranking[:PROXY_COUNT]].tolist())

    def contract_edge(self, retained_node: int, removed_node: int) -> None:
        """Move the edges of ``removed_node`` to ``retained_node``, preserving path coherences."""
        contracted_branch = self.branches[retained_node].pop(removed_node)
        for neighbor, branch in self.branches.pop(removed_node).items():
            if neighbor != retained_node:
                coherence = contracted_branch.coherence * branch.coherence
                opposite_mask = self.branches[neighbor].pop(removed_node).member_mask
                self.branches[retained_node][neighbor] = Branch(branch.member_mask, coherence)
                self.branches[neighbor][retained_node] = Branch(opposite_mask, coherence)

    def subdivide_edge(self, u: int, v: int) -> int:
        """Insert a hidden node between ``u`` and ``v``, and return it.

        Both new edges have the old one's coherence, which is a lower bound.
        """
        node = max(self.branches) + 1
        self.branches[node] = {u: self.branches[v].pop(u), v: self.branches[u].pop(v)}
        self.branches[u][node] = self.branches[node][v]
        self.branches[v][node] = self.branches[node][u]
        return node
