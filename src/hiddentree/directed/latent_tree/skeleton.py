"""The search for the undirected latent forest of a coherence matrix.

It starts from the Chow-Liu forest, and repeats three local moves until none applies or a limit on
cost is reached: merge two nodes whose edge fails the tetrad test, regraft a branch to a neighbour
with which it is more coherent, and insert a hidden parent above two branches that are dependent
given their node.
"""

from collections.abc import Iterable

import numpy as np

from hiddentree.directed.latent_tree.spanning_forest import compute_mutual_information_rate
from hiddentree.directed.latent_tree.subtree_composites import (
    OneFactorModel,
    SubtreeComposite,
    compute_composite_coherence,
)
from hiddentree.directed.statistics.coherence import CoherenceEstimate
from hiddentree.graph import IndexArray
from hiddentree.learners.latent.quartets import (
    MIN_HIDDEN_DEGREE,
    SpectralArray,
    compute_log_significance_ratio,
    compute_squared_magnitude,
    compute_tetrad_statistic,
)

# The next two end the search on data that no tree fits, where the moves can cycle. Empirical: a
# tree that fits takes under two visits for each process.
_MAX_VISITS_PER_PROCESS = 3
# Of the coherence matrix, counting at least 1,000 processes: one refit of a hub reads all of it.
_MAX_READS_PER_ENTRY = 250
_MIN_COUNTED_PROCESS_COUNT = 1_000
_MAX_EDGE_SQUARED_COHERENCE = 1 - 1e-6  # Keeps the information rate finite.


def learn_latent_skeleton(
    spectra: CoherenceEstimate, initial_edges: IndexArray, alpha: float
) -> tuple[IndexArray, SpectralArray]:
    """Learn a latent forest in which every hidden node has at least three neighbours.

    Parameters
    ----------
    spectra : CoherenceEstimate
        The coherences of p processes, and their effective sample sizes.
    initial_edges : ndarray of shape (k, 2)
        The spanning forest that starts the search. Its components stay separate.
    alpha : float
        The familywise probability of a spurious hidden node.

    Returns
    -------
    edges : ndarray of shape (k, 2)
        Hidden nodes are numbered from p.
    edge_coherences : ndarray of shape (k, frequencies)
        The coherence of each edge's endpoints.
    """
    search = _LatentSkeletonSearch(spectra, initial_edges, alpha)
    search.run_local_search()
    return search.list_edges_and_coherences()


class _LatentSkeletonSearch:
    """A latent forest that local moves fit to the coherences ``spectra``, starting from ``edges``.

    ``adjacency[u][v]`` is the composite, a weighted sum of observed processes, of u's branch
    through v. ``factor_models[u]`` models the branches of u as independent given u.
    """

    def __init__(self, spectra: CoherenceEstimate, edges: IndexArray, alpha: float) -> None:
        self.alpha = alpha
        self.coherence = spectra.coherence
        self.effective_sample_sizes = spectra.effective_sample_sizes
        self.parameters_per_pair = spectra.parameters_per_pair
        frequency_count, self.observed_count, _ = self.coherence.shape
        self.singleton_composites = {
            node: SubtreeComposite.from_observed_node(node, frequency_count)
            for node in range(self.observed_count)
        }
        self.adjacency: dict[int, dict[int, SubtreeComposite]] = {
            node: {} for node in range(self.observed_count)
        }
        information_rates = compute_mutual_information_rate(self.coherence[:, *edges.T])
        for u, v in edges[np.argsort(-information_rates, kind="stable")].tolist():
            self.adjacency[u][v] = self.singleton_composites[v]
            self.adjacency[v][u] = self.singleton_composites[u]
        self.factor_models: dict[int, OneFactorModel] = {}
        # A queue without duplicates. Its order makes the result invariant to that of the processes.
        degrees = np.bincount(edges.ravel(), information_rates.repeat(2))
        self.pending_nodes = dict.fromkeys(np.argsort(-degrees, kind="stable").tolist())
        self.next_hidden_node = self.observed_count
        self.operation_count = 0

    def run_local_search(self) -> None:
        """Merge, regraft and split nodes until no move applies or a limit is reached.

        Nodes are first visited by weighted degree, and again whenever a move changes a neighbour.
        The search ends at the limit of `_MAX_READS_PER_ENTRY`, and only merges are tried after a
        mean of `_MAX_VISITS_PER_PROCESS` visits.
        """
        remaining_visits = self.observed_count * _MAX_VISITS_PER_PROCESS
        entry_count = max(self.observed_count, _MIN_COUNTED_PROCESS_COUNT) ** 2
        while self.pending_nodes and self.operation_count < _MAX_READS_PER_ENTRY * entry_count:
            node = next(iter(self.pending_nodes))
            del self.pending_nodes[node]
            if len(self.adjacency.get(node, ())) < 2:
                continue
            remaining_visits -= 1
            self.refit_node(node)
            if self.try_merge_hidden_node(node) or remaining_visits < 0:
                continue
            if not self.try_regraft_branches(node):
                self.try_split_node(node)

    def refit_node(self, node: int) -> None:
        """Refit the factor model of ``node``, and update its composite at internal neighbours."""
        branches = self.adjacency[node]
        leading_member = next(iter(branches.values())).member_indices[0]
        sample_size = self.effective_sample_sizes[leading_member, leading_member]
        model = self.factor_models[node] = OneFactorModel(
            self.coherence,
            list(branches.values()),
            observed_center=self.singleton_composites.get(node),
            sampling_variance=self.parameters_per_pair / sample_size,
        )
        member_count = sum(len(branch.member_indices) for branch in model.branches)
        self.operation_count += len(self.coherence) * member_count**2
        for branch_index, neighbor in enumerate(branches):
            if self.is_internal_node(neighbor):
                other_indices = _list_indices_except(len(branches), branch_index)
                self.adjacency[neighbor][node] = model.pool_branches(other_indices)

    def compute_edge_test_margin(
        self, quartet: list[SubtreeComposite], branch_counts: tuple[int, int]
    ) -> float:
        """Return the margin of an edge's tetrad test, which is positive if it is significant.

        ``quartet`` holds two composites from each side of the edge, and ``branch_counts`` the
        number of other branches at each endpoint. See `compute_log_significance_ratio`.
        """
        statistics = compute_tetrad_statistic(compute_composite_coherence(self.coherence, quartet))
        u, v = (composite.member_indices[0] for composite in quartet[:2])
        return float(
            compute_log_significance_ratio(
                statistics,
                self.effective_sample_sizes[u, v],
                branch_counts,
                self.observed_count,
                self.parameters_per_pair,
                self.alpha,
            )
        )

    def compute_endpoint_composites(
        self, node: int, excluded_neighbor: int
    ) -> tuple[SubtreeComposite, SubtreeComposite]:
        """Return two composites that represent ``node`` in the tetrad test of an edge.

        The edge leads to ``excluded_neighbor``, whose branch is omitted. An observed node
        represents itself twice.
        """
        if node < self.observed_count:
            return self.singleton_composites[node], self.singleton_composites[node]
        neighbors = list(self.adjacency[node])
        return self.factor_models[node].pool_split_halves(
            _list_indices_except(len(neighbors), neighbors.index(excluded_neighbor))
        )

    def try_merge_hidden_node(self, node: int) -> bool:
        """Merge a hidden ``node`` into a neighbour if their tetrad test is not significant.

        The least significant edge is chosen. Above the minimum degree, an edge to a leaf is tested
        only if it is the most precise branch. Return whether ``node`` was merged, which is False if
        it is observed.
        """
        if node < self.observed_count:
            return False
        branches = self.adjacency[node]
        most_precise_index = int(self.factor_models[node].branch_precisions.mean(axis=0).argmax())
        margins = {}
        for branch_index, neighbor in enumerate(branches):
            if (
                branch_index == most_precise_index
                or self.is_internal_node(neighbor)
                or len(branches) == MIN_HIDDEN_DEGREE
            ):
                quartet = [
                    *self.compute_endpoint_composites(node, neighbor),
                    *self.compute_endpoint_composites(neighbor, node),
                ]
                branch_counts = len(branches) - 1, len(self.adjacency[neighbor]) - 1
                margins[neighbor] = self.compute_edge_test_margin(quartet, branch_counts)
        merge_target = min(margins, key=margins.__getitem__)
        if margins[merge_target] > 0:
            return False
        del branches[merge_target], self.adjacency[merge_target][node]
        self.reattach_branches(list(branches), node, merge_target)
        del self.adjacency[node], self.factor_models[node]
        self.refit_and_enqueue_nodes(merge_target)
        return True

    def try_regraft_branches(self, node: int) -> bool:
        """Move branches of ``node`` to the internal neighbour that they are more coherent with.

        A hidden ``node`` retains at least `MIN_HIDDEN_DEGREE` neighbours. Nothing moves if ``node``
        and all its neighbours are observed. Return whether any branch moved.
        """
        neighbors = list(self.adjacency[node])
        max_move_count = len(neighbors) - (1 if node < self.observed_count else MIN_HIDDEN_DEGREE)
        if max_move_count < 1 or max(node, *neighbors) < self.observed_count:
            return False
        internal_mask = list(map(self.is_internal_node, neighbors))
        gains = self.factor_models[node].compute_regraft_gains() * internal_mask
        target_index = int(gains.max(axis=0).argmax())
        gains = gains[:, target_index] * (gains.argmax(axis=1) == target_index)
        move_count = min(np.count_nonzero(gains > 0), max_move_count)
        if move_count:
            moved_neighbors = [neighbors[i] for i in np.argsort(-gains, kind="stable")[:move_count]]
            self.reattach_branches(moved_neighbors, node, neighbors[target_index])
            self.refit_and_enqueue_nodes(node, neighbors[target_index], node)
        return bool(move_count)

    def try_split_node(self, node: int) -> None:
        """Insert a hidden parent above the two branches that are most dependent given ``node``.

        The parent is inserted only if the tetrad test of its edge to ``node`` is significant. A
        regraft at ``node`` is then tried. A hidden ``node`` of the minimum degree is not split.
        """
        neighbors = list(self.adjacency[node])
        if node >= self.observed_count and len(neighbors) <= MIN_HIDDEN_DEGREE:
            return
        model = self.factor_models[node]
        pair = model.find_max_residual_pair()
        other_indices = _list_indices_except(len(neighbors), *pair)
        quartet = [*(model.branches[i] for i in pair), *model.pool_split_halves(other_indices)]
        if self.compute_edge_test_margin(quartet, (len(pair), len(other_indices))) > 0:
            hidden_node = self.next_hidden_node
            self.next_hidden_node += 1
            self.adjacency[hidden_node] = {node: model.pool_branches(other_indices)}
            self.adjacency[node][hidden_node] = quartet[0]
            self.reattach_branches([neighbors[i] for i in pair], node, hidden_node)
            self.refit_and_enqueue_nodes(hidden_node, node, hidden_node)
            self.try_regraft_branches(node)

    def is_internal_node(self, node: int) -> bool:
        """Return whether ``node`` has at least two neighbours."""
        return len(self.adjacency[node]) > 1

    def reattach_branches(self, neighbors: Iterable[int], old_node: int, new_node: int) -> None:
        """Move the branches through ``neighbors`` from ``old_node`` to ``new_node``."""
        for neighbor in neighbors:
            self.adjacency[new_node][neighbor] = self.adjacency[old_node].pop(neighbor)
            # The neighbour's factor model refers to its branches by index, so their order is kept.
            self.adjacency[neighbor] = {
                new_node if node == old_node else node: composite
                for node, composite in self.adjacency[neighbor].items()
            }

    def refit_and_enqueue_nodes(self, *nodes: int) -> None:
        """Refit ``nodes`` in order, and enqueue them and their neighbours."""
        for node in nodes:
            self.refit_node(node)
            self.pending_nodes.update(dict.fromkeys([node, *self.adjacency[node]]))

    def list_edges_and_coherences(self) -> tuple[IndexArray, SpectralArray]:
        """Return the edges, with hidden nodes renumbered consecutively, and their coherences.

        Every hidden node is refitted. That can change its phase, so each edge is read at the
        endpoint that is refitted last.
        """
        new_indices = {node: index for index, node in enumerate(self.adjacency)}
        edges = []
        edge_coherences: list[SpectralArray] = []
        for node, branches in self.adjacency.items():
            if node >= self.observed_count:
                self.refit_node(node)
            for branch_index, (neighbor, branch) in enumerate(branches.items()):
                if neighbor > node:
                    continue
                edges.append((new_indices[neighbor], new_indices[node]))
                if node < self.observed_count:
                    edge_coherences.append(self.coherence[:, neighbor, node])
                    continue
                loading = self.factor_models[node].loadings[:, branch_index]
                min_reliability = compute_squared_magnitude(loading) / _MAX_EDGE_SQUARED_COHERENCE
                reliability = np.maximum(branch.reliability, min_reliability)
                edge_coherences.append(loading / np.sqrt(reliability))
        return (
            np.array(edges, dtype=np.int64).reshape(-1, 2),
            np.reshape(edge_coherences, (len(edges), len(self.coherence))),
        )


def _list_indices_except(count: int, *excluded_indices: int) -> list[int]:
    """Return the indices below ``count`` that are not in ``excluded_indices``."""
    return [index for index in range(count) if index not in excluded_indices]
