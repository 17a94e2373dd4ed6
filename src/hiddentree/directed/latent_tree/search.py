"""Learning a directed tree from time series: its skeleton, hidden processes and directions."""

from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.edge_table import build_directed_graph
from hiddentree.directed.latent_tree.direction_tests import (
    DirectionTests,
    find_collider_parents,
    orient_edges_pairwise,
)
from hiddentree.directed.latent_tree.edge_lags import estimate_edge_attributes
from hiddentree.directed.latent_tree.forest import LatentForest
from hiddentree.directed.latent_tree.goodness_of_fit import find_unexplained_pairs
from hiddentree.directed.latent_tree.notes import (
    describe_merged_nodes,
    describe_roots,
    describe_search,
    describe_short_series,
)
from hiddentree.directed.latent_tree.orientation import (
    Orientation,
    orient_contradicted_forest,
    orient_forest,
)
from hiddentree.directed.latent_tree.polytree import improve_polytree
from hiddentree.directed.latent_tree.redundant_nodes import (
    merge_redundant_nodes,
    merge_split_colliders,
)
from hiddentree.directed.latent_tree.skeleton import learn_latent_skeleton
from hiddentree.directed.latent_tree.spanning_forest import (
    compute_maximum_spanning_forest,
    compute_mutual_information_rate,
)
from hiddentree.directed.latent_tree.spectral_estimation import estimate_moments_and_spectra
from hiddentree.directed.statistics.coherence import CoherenceEstimate
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.errors import format_names
from hiddentree.graph import BoolArray, FloatArray, Graph, IndexArray


class DirectedTreeCandidate(NamedTuple):
    """A directed tree, with the facts that model selection needs."""

    tree: Graph
    violations: list[str]  # Clauses that say how the data contradict the tree.
    has_merged_nodes: bool = (
        False  # Whether a hidden node was only measurement noise or nonlinearity.
    )
    has_onsets: bool = False  # Whether the onsets of dependence in trials located a root.

    def to_annotated_tree(self, *, recommends_graph: bool = True) -> Graph:
        """Return ``tree`` with a note for each of ``violations``."""
        advice = " The structure 'graph' allows that." * recommends_graph
        notes = (
            Note(f"The data contradict this tree: {violation}.{advice}", NoteCode.CONTRADICTION)
            for violation in self.violations
        )
        return replace(self.tree, notes=(*self.tree.notes, *notes))


def learn_directed_tree(
    dependence: PairwiseLaggedDependence,
    allow_hidden_nodes: bool,
    allowed_edge_mask: BoolArray,
    alpha: float,
    node_alpha: float | None = None,
) -> DirectedTreeCandidate:
    """Learn a directed forest whose edges are all in ``allowed_edge_mask``, by (source, target).

    If an edge is not allowed, the search is repeated once with the lowest weight on that pair, and
    any such edge that remains is removed. ``alpha`` is the familywise level of each kind of test,
    and ``node_alpha`` that of the tests for hidden nodes.
    """
    # By default, half of the level is for spurious edges, and half for nodes.
    node_alpha = node_alpha or alpha / 2
    is_diagonal = np.eye(len(allowed_edge_mask), dtype=bool)
    forbidden_pair_mask = ~(allowed_edge_mask | allowed_edge_mask.T | is_diagonal)
    for _ in range(2):
        candidate = _learn_tree_candidate(
            dependence, allow_hidden_nodes, forbidden_pair_mask, alpha, node_alpha
        )
        tree = candidate.tree
        padding = 0, len(tree.hidden_nodes)
        is_allowed = np.pad(allowed_edge_mask, padding, constant_values=True)[*tree.edges.T]
        is_forbidden_pair = np.pad(forbidden_pair_mask, padding)[*tree.edges.T]
        invalid_mask = ~is_allowed & ((tree.edge_attributes["lag"] > 0) | is_forbidden_pair)
        if not invalid_mask.any():
            return candidate
        u, v = tree.edges[invalid_mask].T
        forbidden_pair_mask[u, v] = forbidden_pair_mask[v, u] = True
    return candidate._replace(tree=tree.select_edges(~invalid_mask))


def _learn_tree_candidate(
    dependence: PairwiseLaggedDependence,
    allow_hidden_nodes: bool,
    forbidden_pair_mask: BoolArray,
    alpha: float,
    node_alpha: float,
) -> DirectedTreeCandidate:
    """Learn a directed forest, with the lowest weight on the pairs in ``forbidden_pair_mask``.

    If no other pair is dependent, the forest has no edges, and a note gives the smallest
    correlation that is detectable at the level ``alpha``.
    """
    series, cross_correlation = dependence.time_series, dependence.cross_correlation
    dependent_mask = dependence.dependent_pair_mask & ~forbidden_pair_mask
    if not dependent_mask.any():
        null_note = dependence.describe_null_result(alpha)
        return DirectedTreeCandidate(
            build_directed_graph(series.names, [], 0, False, [null_note]), []
        )
    forest = compute_maximum_spanning_forest(cross_correlation.peak_z_scores, dependent_mask)
    max_neighbor_lag = int(np.abs(cross_correlation.peak_lags[*forest.T]).max())
    # Two neighbours of one node can differ by the sum of their lags.
    max_lag = min(dependence.max_lag, 2 * max(max_neighbor_lag, 1) + 1)

    moments, spectra = estimate_moments_and_spectra(dependence, max_lag)
    information_rates = compute_mutual_information_rate(spectra.coherence)
    weights = np.where(forbidden_pair_mask, -np.inf, information_rates)
    tests = DirectionTests(dependence, max_lag, alpha)
    notes = describe_search(dependence, dependent_mask, max_neighbor_lag, max_lag)
    edges = compute_maximum_spanning_forest(weights, dependent_mask)
    if allow_hidden_nodes:
        return _learn_latent_forest(edges, spectra, tests, node_alpha, notes)
    candidate_weights = np.where(dependent_mask, weights, -np.inf)
    return _learn_observed_polytree(edges, spectra, moments, candidate_weights, tests, notes)


def _learn_latent_forest(
    initial_edges: IndexArray,
    spectra: CoherenceEstimate,
    tests: DirectionTests,
    node_alpha: float,
    notes: list[Note],
) -> DirectedTreeCandidate:
    """Learn a forest with hidden nodes from ``initial_edges``, test its fit, and orient it.

    The fit to ``spectra`` is that of the skeleton before its redundant hidden nodes are merged.
    """
    dependence = tests.dependence
    names = dependence.time_series.names
    edges, coherences = learn_latent_skeleton(spectra, initial_edges, node_alpha)
    forest = LatentForest(edges, coherences, dependence.cross_correlation)
    merge_split_colliders(forest, dependence)
    nonlinear_processes, noise_ratios = merge_redundant_nodes(forest, spectra, tests)
    tests = tests._replace(has_measurement_noise=bool(noise_ratios))
    parents_by_collider = find_collider_parents(forest, tests)

    separated_mask = np.zeros_like(dependence.dependent_pair_mask)
    for node, parents in parents_by_collider.items():
        for u, v in permutations(parents, 2):
            branches = forest.branches[node]
            separated_mask[np.ix_(branches[u].member_mask, branches[v].member_mask)] = True
    pairs = find_unexplained_pairs(edges, coherences, spectra, separated_mask, tests.alpha)
    # The coherences at a hidden collider were fitted as if its parents were dependent.
    if len(pairs) and not any(map(forest.is_hidden, parents_by_collider)):
        pair_names = format_names([(names[u], names[v]) for u, v in pairs], 3)
        violation = f"a tree does not explain the dependence in {pair_names}"
        orientation = orient_contradicted_forest(forest, tests, violation)
    else:
        orientation = orient_forest(forest, parents_by_collider, tests)
    notes = [
        *notes,
        *describe_merged_nodes(names, nonlinear_processes, noise_ratios),
        *describe_short_series(dependence, spectra),
        *describe_roots(len(np.unique(edges)) - len(edges), bool(parents_by_collider)),
    ]
    candidate = _assemble_candidate(forest, orientation, tests, notes)
    return candidate._replace(has_merged_nodes=bool(nonlinear_processes or noise_ratios))


def _learn_observed_polytree(
    initial_edges: IndexArray,
    spectra: CoherenceEstimate,
    moments: LaggedMoments | None,
    weights: FloatArray,
    tests: DirectionTests,
    notes: list[Note],
) -> DirectedTreeCandidate:
    """Learn and orient a forest of the observed processes only, from ``initial_edges``.

    If the joint ``moments`` are available, edges are exchanged to raise the likelihood, which then
    sets their directions. An edge is oriented if its own tests agree.
    """
    edges = np.array(list(orient_edges_pairwise(initial_edges.tolist(), tests)[0]))
    if moments is not None:
        edges = improve_polytree(edges, moments, min(tests.max_lag, moments.max_lag), weights)
    pairwise_edges, pairwise_notes = orient_edges_pairwise(edges.tolist(), tests)
    is_oriented_by_edge = {(u, v): pairwise_edges.get((u, v), False) for u, v in edges.tolist()}
    forest = LatentForest(
        edges, spectra.coherence[:, *edges.T].T, tests.dependence.cross_correlation
    )
    return _assemble_candidate(
        forest, Orientation(is_oriented_by_edge, pairwise_notes, []), tests, notes
    )


def _assemble_candidate(
    forest: LatentForest, orientation: Orientation, tests: DirectionTests, notes: list[Note]
) -> DirectedTreeCandidate:
    """Return ``forest`` as a graph with the directions of ``orientation``.

    An edge whose p-value is not below ``tests.alpha`` is not oriented, and is a violation.
    """
    series = tests.dependence.time_series
    is_oriented_by_edge = dict(sorted(orientation.is_oriented_by_edge.items()))
    edges = estimate_edge_attributes(forest, is_oriented_by_edge, tests)
    insignificant_mask = np.array([edge.p_value >= tests.alpha for edge in edges])
    oriented_mask = ~insignificant_mask & list(is_oriented_by_edge.values())
    notes = [*notes, *orientation.notes]
    if not oriented_mask.any():
        text = "The data show dependence, but orient no edge: no direction found."
        notes.append(Note(text, NoteCode.ORIENTATION))
    present_mask = ~np.isnan(series.values)
    step_counts = [
        present_mask[[node for node in edge if not forest.is_hidden(node)]].all(axis=0).sum()
        for edge in is_oriented_by_edge
    ]
    new_indices = {node: index for index, node in enumerate(forest.branches)}
    edges = [
        edge._replace(source=new_indices[edge.source], target=new_indices[edge.target])
        for edge in edges
    ]
    tree = build_directed_graph(series.names, edges, step_counts, oriented_mask, notes)
    violations = orientation.violations + [
        f"a tree would need an edge at {tree.nodes[edge.min()]!r} that is not significant"
        for edge in tree.edges[tree.edge_attributes["p_value"] >= tests.alpha][:1]
    ]
    return DirectedTreeCandidate(tree, violations, has_onsets=orientation.has_onsets)
