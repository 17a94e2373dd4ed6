"""The directions of a skeleton's edges, and which of them the data identify.

Tests show which edges enter an observed process or a collider. Every other edge of such a node
leaves it, and so enters the next node. The nodes that no edge enters form *regions*, each of which
holds one root. There, an edge is oriented if all the candidate roots agree on its direction.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.latent_tree.direction_tests import (
    DirectionTests,
    find_driven_edges,
    orient_edges_pairwise,
)
from hiddentree.directed.latent_tree.forest import Edge, LatentForest
from hiddentree.directed.latent_tree.onsets import (
    RootCandidate,
    extract_independent_initial_steps,
    select_roots_by_onsets,
)
from hiddentree.errors import format_names
from hiddentree.graph import label_components
from hiddentree.learners.latent.quartets import MIN_HIDDEN_DEGREE

_HIDDEN_ROOT_NOTE = Note(
    "A hidden root with two children was inserted between neighbours that are independent in the "
    "first steps of a trial. Its strengths are lower bounds.",
    NoteCode.HIDDEN_NODES,
)


class Orientation(NamedTuple):
    """The estimated direction of each edge of a skeleton."""

    is_oriented_by_edge: dict[Edge, bool]  # By (source, target): whether the data identify that.
    notes: list[Note]
    violations: list[str]  # Clauses that say how the data contradict a tree.
    has_onsets: bool = False  # Whether the onsets of dependence in trials located a root.


def orient_forest(
    forest: LatentForest, parents_by_collider: dict[int, list[int]], tests: DirectionTests
) -> Orientation:
    """Direct the edges of ``forest`` away from its roots, inserting any hidden root of two nodes.

    Only the onsets of dependence in trials can identify such a root: in stationary data, it has the
    same spectra as feedback between its children.
    """
    names = tests.dependence.time_series.names
    initial_steps = extract_independent_initial_steps(tests.dependence, tests.alpha)
    lagged_edges, instantaneous_edges = find_driven_edges(forest, tests)
    # Dependence at lag 0 indicates a hidden parent, unless effects take less than one step. That is
    # assumed in a tree with no lagged effect, and if the tests would otherwise conflict.
    labels = label_components(max(forest.branches) + 1, np.array(forest.list_edges()))
    lagged_labels = {labels[v] for _, v in lagged_edges}
    if initial_steps is None:
        instantaneous_edges = {(u, v) for u, v in instantaneous_edges if labels[v] in lagged_labels}
    collider_edges = {(u, v) for v, parents in parents_by_collider.items() for u in parents}
    for tested_edges in (lagged_edges | instantaneous_edges, lagged_edges):
        implied_edges = _propagate_directions(forest, tested_edges, collider_edges)
        directed_edges = tested_edges | collider_edges | implied_edges
        conflicting_edges = {(u, v) for u, v in directed_edges if (v, u) in implied_edges}
        if not conflicting_edges:
            break
    else:
        nodes = sorted({v for _, v in conflicting_edges & tested_edges})
        subject = format_names(names[node] for node in nodes) if nodes else "a hidden process"
        violation = f"the tests of direction at {subject} exclude every root, as in a cycle"
        return orient_contradicted_forest(forest, tests, violation)

    is_oriented_by_edge = dict.fromkeys(implied_edges, True)
    entered_nodes = {v for _, v in directed_edges}
    two_way_edges = [
        [(u, v)] for u, v in sorted(directed_edges) if u < v and (v, u) in directed_edges
    ]
    notes = []
    has_onsets = False
    for region_edges in [*_iter_regions(forest, entered_nodes), *two_way_edges]:
        nodes = sorted({node for edge in region_edges for node in edge} - entered_nodes)
        roots = select_roots_by_onsets(forest, nodes, region_edges, initial_steps, tests.alpha)
        has_onsets |= bool(roots)
        if not roots and not nodes:
            pairwise_edges, pairwise_notes = orient_edges_pairwise(region_edges, tests)
            is_oriented_by_edge |= dict.fromkeys(pairwise_edges, False)
            notes += pairwise_notes
            continue
        root, *other_roots = roots or _list_stationary_roots(forest, nodes, region_edges)
        if isinstance(root, tuple):
            root = forest.subdivide_edge(*root)
            notes.append(_HIDDEN_ROOT_NOTE)
        region = _orient_from_root(forest, root, set(other_roots), entered_nodes)
        is_oriented_by_edge |= region
        unoriented_edges = [edge for edge, is_oriented in region.items() if not is_oriented]
        if unoriented_edges and labels[region_edges[0][0]] in lagged_labels:
            notes.append(_describe_ambiguous_root(unoriented_edges, names, bool(roots)))
    return Orientation(is_oriented_by_edge, list(dict.fromkeys(notes)), [], has_onsets)


def orient_contradicted_forest(
    forest: LatentForest, tests: DirectionTests, violation: str
) -> Orientation:
    """Direct the edges of ``forest``, which the data contradict as ``violation`` says.

    An edge between observed processes is oriented by its own tests. No other edge is oriented, and
    each leads away from the earliest node of its tree.
    """
    observed_edges = [edge for edge in forest.list_edges() if not forest.is_hidden(max(edge))]
    is_oriented_by_edge, pairwise_notes = orient_edges_pairwise(observed_edges, tests)
    for tree_edges in _iter_regions(forest, set()):
        root = _find_earliest_node(forest, np.unique(tree_edges).tolist(), tree_edges)
        for edge in forest.list_edges_from(root, set()):
            if forest.is_hidden(max(edge)):
                is_oriented_by_edge[edge] = False
    text = "No tree fits the data, so each edge is oriented only by its own tests."
    notes = [Note(text, NoteCode.ORIENTATION), *pairwise_notes]
    return Orientation(is_oriented_by_edge, notes, [violation])


def _propagate_directions(
    forest: LatentForest, tested_edges: set[Edge], collider_edges: set[Edge]
) -> set[Edge]:
    """Return the directed edges that the two sets imply, if only a collider has several parents."""
    implied_edges = set()
    pending_edges = list(tested_edges | collider_edges)
    for u, v in pending_edges:
        for w in forest.branches[v]:
            if w != u and (w, v) not in collider_edges and (v, w) not in implied_edges:
                implied_edges.add((v, w))
                pending_edges.append((v, w))
    return implied_edges


def _iter_regions(forest: LatentForest, entered_nodes: set[int]) -> Iterator[list[Edge]]:
    """Yield the edges at each connected set of nodes that are not among ``entered_nodes``."""
    visited_nodes = set(entered_nodes)
    for node, branches in forest.branches.items():
        if branches and node not in visited_nodes:
            edges = forest.list_edges_from(node, entered_nodes)
            visited_nodes.update(v for _, v in edges)
            yield edges


def _list_stationary_roots(
    forest: LatentForest, nodes: list[int], edges: list[Edge]
) -> list[RootCandidate]:
    """Return the candidate roots of the region with ``nodes`` and ``edges``, the earliest first.

    A root within an edge adds a hidden node. So it is a candidate only between a hidden node and an
    observed process that leads the proxies of that node.
    """
    peak_lags = forest.cross_correlation.peak_lags
    leading_edges = [
        (u, v)
        for u, v in edges
        if forest.is_hidden(u)
        and not forest.is_hidden(v)
        and peak_lags[v, forest.find_proxies(v, u, v)].max() < 0
    ]
    return [_find_earliest_node(forest, nodes, edges), *nodes, *leading_edges]


def _find_earliest_node(forest: LatentForest, nodes: list[int], edges: list[Edge]) -> int:
    """Return the earliest observed one of ``nodes``, or its hidden parent.

    If all ``nodes`` are hidden, that is the parent of the earliest process at ``edges``. A path
    through a hidden process takes two steps. So if one of its neighbours leads another by less,
    both are its children. At the minimum degree, where a hidden node fits any three processes, a
    lead of one step is not taken as evidence.
    """
    times = forest.arrival_times
    endpoints = [node for node in np.unique(edges).tolist() if not forest.is_hidden(node)]
    processes = [node for node in nodes if not forest.is_hidden(node)] or endpoints
    if not processes:
        return nodes[0]
    process = min(processes, key=times.__getitem__)
    for neighbor in filter(forest.is_hidden, sorted(forest.branches[process].keys() & nodes)):
        max_lead = int(len(forest.branches[neighbor]) > MIN_HIDDEN_DEGREE)
        siblings = [
            v for v in forest.branches[neighbor] if v != process and not forest.is_hidden(v)
        ]
        if process not in nodes or (times[siblings] <= times[process] + max_lead).any():
            return neighbor
    return process


def _orient_from_root(
    forest: LatentForest, root: int, other_roots: set[RootCandidate], entered_nodes: set[int]
) -> dict[Edge, bool]:
    """Direct the edges away from ``root``, as far as ``entered_nodes``.

    An edge is oriented unless it is on the path to one of ``other_roots``.
    """
    is_oriented_by_edge = {}
    roots_or_their_ancestors = set(other_roots)
    for u, v in reversed(forest.list_edges_from(root, entered_nodes)):
        is_oriented_by_edge[u, v] = roots_or_their_ancestors.isdisjoint([v, (u, v), (v, u)])
        if not is_oriented_by_edge[u, v]:
            roots_or_their_ancestors.add(u)
    return is_oriented_by_edge


def _describe_ambiguous_root(
    unoriented_edges: list[Edge], names: Sequence[Hashable], has_onsets: bool
) -> Note:
    """Return a note that says where the root may be, and which data would identify it.

    ``has_onsets`` says whether repeated trials showed the onsets of dependence.
    """
    nearby_names = [names[node] for node in np.unique(unoriented_edges) if node < len(names)]
    location = f"near {format_names(nearby_names)}" if nearby_names else "among hidden processes"
    remedy = "More trials" if has_onsets else "Only many trials from independent starting values"
    text = (
        f"The root may lie anywhere along {len(unoriented_edges)} of the edges, {location}. "
        f"{remedy} would identify it."
    )
    return Note(text, NoteCode.ORIENTATION)
