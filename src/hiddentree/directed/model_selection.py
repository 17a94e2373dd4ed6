"""The choice between the directed information graph and a latent tree that abbreviates it."""

from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.latent_tree.search import DirectedTreeCandidate, learn_directed_tree
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.time_series import TimeSeries
from hiddentree.directed.var_graph.edge_selection import count_pair_tests
from hiddentree.directed.var_graph.estimator import VarGraphEstimator
from hiddentree.errors import format_names
from hiddentree.graph import BoolArray, Graph, has_cycle, label_components
from hiddentree.options import DirectedOptions

# Empirical: a graph that uses a smaller fraction of the steps is too incomplete to judge a tree.
_MIN_GRAPH_STEP_FRACTION = 0.5
# A tree of all processes that passes its tests with so many hidden ones is not compared with the
# graph, which is slowest on such data. Empirical: the comparison then rarely changes the result.
_CONCLUSIVE_HIDDEN_COUNT = 3
# The level of the tests for hidden nodes once the graph's more powerful test has found a common
# factor, so that they only locate it. Empirical.
_FACTOR_NODE_ALPHA = 0.5
_TREE_EXPLANATION = "A tree explains the data, so this is a tree."


class SelectedStructure(NamedTuple):
    """A learned ``graph``, and the value of the option ``structure`` that fits the same model.

    ``pair_tests`` are the best tests of all pairs of processes that were prepared.
    """

    graph: Graph
    structure: str
    pair_tests: VarGraphEstimator | PairwiseLaggedDependence


def select_directed_structure(
    series: TimeSeries, max_lag: int, allowed_edge_mask: BoolArray, options: DirectedOptions
) -> SelectedStructure:
    """Learn the structure that ``options`` require from preprocessed ``series``.

    For "auto", that is the graph, unless a latent tree explains it with no more edges.
    """
    alpha = options.level
    dependence = PairwiseLaggedDependence.from_time_series(series, max_lag, alpha)
    if options.is_tree_required:
        candidate = learn_directed_tree(dependence, options.hidden, allowed_edge_mask, alpha)
        return SelectedStructure(candidate.to_annotated_tree(), "tree", dependence)

    if options.structure == "graph":
        estimator = VarGraphEstimator.from_dependence(dependence, allowed_edge_mask, alpha)
        return SelectedStructure(estimator.estimate_graph(), "graph", estimator)
    return _select_tree_or_graph(dependence, allowed_edge_mask, alpha)


def _select_tree_or_graph(
    dependence: PairwiseLaggedDependence, allowed_edge_mask: BoolArray, alpha: float
) -> SelectedStructure:
    """Return the structure for "auto", with a first note that gives the reason.

    The tree is learned first because it costs a fraction of the graph, which it may make needless.
    """
    candidate = learn_directed_tree(dependence, True, allowed_edge_mask, alpha)
    if _is_conclusive(candidate):
        tree = _prepend_selection_note(candidate.tree, _TREE_EXPLANATION)
        return SelectedStructure(tree, "tree", dependence)
    estimator = VarGraphEstimator.from_dependence(dependence, allowed_edge_mask, alpha)
    if not estimator.has_enough_steps:
        if (candidate.tree.edge_attributes["p_value"] >= alpha).any():
            # Without hidden processes, any edge can be removed.
            candidate = learn_directed_tree(dependence, False, allowed_edge_mask, alpha)
            candidate = candidate._replace(violations=[])
        tree = candidate.to_annotated_tree(recommends_graph=False)
        tree = tree.select_edges(tree.edge_attributes["p_value"] < alpha)
        text = "Too few steps have all processes observed for a graph, so this is a tree."
        return SelectedStructure(_prepend_selection_note(tree, text), "tree", dependence)

    graph = _prune_to_forest(estimator.estimate_graph(), alpha)
    has_factor = estimator.has_common_factor
    if has_factor and not graph.lagged_mask.any() and not candidate.tree.hidden_nodes:
        candidate = learn_directed_tree(
            dependence, True, allowed_edge_mask, alpha, _FACTOR_NODE_ALPHA
        )
    series = dependence.time_series
    step_fraction = estimator.design.moments.sample_count / len(series.step_indices)
    if candidate.violations:
        reason = candidate.violations[0]
    elif step_fraction < _MIN_GRAPH_STEP_FRACTION and len(candidate.tree.edges):
        reason = None
    else:
        reason = _find_conflict_with_graph(candidate, graph, has_factor, alpha)
    if reason is None:
        tree = _prepend_selection_note(candidate.tree, _TREE_EXPLANATION)
        return SelectedStructure(tree, "tree", estimator)
    if not is_forest(graph):
        graph = _prepend_selection_note(graph, f"This is a graph, not a tree: {reason}.")
    elif len(graph.edges) and not has_factor:
        graph = _prepend_selection_note(graph, "The edges form a tree, with no hidden process.")
    return SelectedStructure(graph, "graph", estimator)


def _is_conclusive(candidate: DirectedTreeCandidate) -> bool:
    """Return whether ``candidate`` is one tree with several hidden processes, and fits the data.

    They must be a minority: a tree of mostly hidden processes can pass its tests when it is false.
    """
    tree = candidate.tree
    return (
        not candidate.violations
        and len(tree.edges) == len(tree.nodes) - 1
        and _CONCLUSIVE_HIDDEN_COUNT <= len(tree.hidden_nodes) < tree.observed_count / 2
    )


def is_forest(graph: Graph) -> bool:
    """Return whether ``graph`` has neither feedback nor two paths between any two nodes."""
    lagged_edges = graph.edges[graph.edge_attributes["lag"] > 0]
    skeleton = np.unique(np.sort(graph.edges), axis=0)
    return not any(has_cycle(len(graph.nodes), edges) for edges in (lagged_edges, skeleton))


def _prepend_selection_note(graph: Graph, text: str) -> Graph:
    """Return ``graph`` with ``text``, the reason for its structure, as its first note."""
    return graph.prepend_notes(Note(text, NoteCode.MODEL_SELECTION))


def _compute_familywise_mask(graph: Graph, alpha: float) -> BoolArray:
    """Return a mask of the edges that are significant at ``alpha``, by Bonferroni's correction."""
    return graph.edge_attributes["p_value"] < alpha / count_pair_tests(graph.observed_count)


def _prune_to_forest(graph: Graph, alpha: float) -> Graph:
    """Return the forest within ``graph`` if no test at the familywise level ``alpha`` rejects it.

    A false discovery rate admits more false edges as the true ones increase, and one of them would
    turn a large tree into a graph. If the forest is rejected, ``graph`` is returned.
    """
    if is_forest(graph):
        return graph
    familywise_mask = _compute_familywise_mask(graph, alpha)
    labels = label_components(len(graph.nodes), graph.edges[familywise_mask])
    source_labels, target_labels = labels[graph.edges].T
    forest = graph.select_edges(familywise_mask | (source_labels != target_labels))
    return forest if is_forest(forest) else graph


def _find_conflict_with_graph(
    candidate: DirectedTreeCandidate, graph: Graph, has_factor: bool, alpha: float
) -> str | None:
    """Return why ``candidate`` cannot replace ``graph``, or None if it can.

    The tree needs a hidden process, measurement noise or a nonlinear output. It may neither add a
    dependence that the graph lacks, nor separate a pair that is significant at the familywise level
    ``alpha``. And unless the onsets in trials support it, it must explain a cycle or the graph's
    common factor, if it ``has_factor``, with no more edges.
    """
    tree, process_count = candidate.tree, graph.observed_count
    significant_graph = graph.select_edges(_compute_familywise_mask(graph, alpha))
    instantaneous_count = 0
    if not candidate.has_onsets:
        instantaneous_count = _count_instantaneous_mediators(tree, significant_graph)
    if len(tree.hidden_nodes) == instantaneous_count and not candidate.has_merged_nodes:
        return "no hidden process explains the edges that close a cycle"
    graph_pairs = set(map(frozenset, graph.edges.tolist()))
    for u, v in np.sort(tree.edges).tolist():
        if v < process_count:
            is_supported = frozenset((u, v)) in graph_pairs
        else:
            is_supported = u >= process_count or u in graph.edges or has_factor
        if not is_supported:
            return f"a tree would need an edge at {tree.nodes[u]!r} that is not significant"
    labels = label_components(len(tree.nodes), tree.edges)
    for u, v in significant_graph.edges.tolist():
        if labels[u] != labels[v]:
            names = format_names([tree.nodes[u], tree.nodes[v]])
            return f"the tree has no edge for the dependence between {names}"
    # Every effect in a tree takes a step. So a contemporaneous edge counts as two edges from a
    # hidden cause, and a common factor as a contemporaneous edge to each process.
    graph_size = len(graph.edges) + np.count_nonzero(graph.edge_attributes["lag"] == 0)
    graph_size += 2 * process_count * has_factor
    is_graph_simpler = len(tree.edges) > graph_size or (is_forest(graph) and not has_factor)
    if is_graph_simpler and not candidate.has_onsets:
        return "the graph needs fewer edges than the tree, and no hidden process"
    return None


def _count_instantaneous_mediators(tree: Graph, graph: Graph) -> int:
    """Count the hidden nodes of ``tree`` between the ends of an edge of ``graph`` at lag 1.

    A path through a hidden process takes two steps. So such a node is no evidence of a process: it
    may be a nonlinear function of its parent, or noise that its children share. If two of its
    children predict each other, it has a memory of its own, and is not counted.
    """
    parent_by_node = {v: u for u, v in tree.edges.tolist()}
    mediators = {
        parent_by_node[v]
        for u, v in graph.edges[graph.edge_attributes["lag"] == 1].tolist()
        if parent_by_node.get(parent_by_node.get(v)) == u
    }
    persistent_nodes = {
        parent_by_node.get(u)
        for u, v in graph.edges[graph.feedback_mask].tolist()
        if parent_by_node.get(u) == parent_by_node.get(v)
    }
    return sum(node >= tree.observed_count for node in mediators - persistent_nodes)
