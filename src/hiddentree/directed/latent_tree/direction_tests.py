"""The Granger causality tests of a skeleton's edges.

No descendant of a process helps to predict it. So if a branch does, its edge enters the process.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.latent_tree.forest import Edge, LatentForest
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.errors import format_names


class DirectionTests(NamedTuple):
    """The data and the settings of a tree's Granger causality tests."""

    dependence: PairwiseLaggedDependence
    max_lag: int
    alpha: float  # The familywise error rate.
    # The descendants of a noisy process do help to predict it. So if this is set, a source that
    # lags behind its target does not count.
    has_measurement_noise: bool = False


def find_driven_edges(forest: LatentForest, tests: DirectionTests) -> tuple[set[Edge], set[Edge]]:
    """Return the edges (u, v) such that the branch through u predicts the observed process v.

    The first set is from Geweke's chi-square tests at lags 1 to ``tests.max_lag``, and the second
    from the test at lag 0. Bonferroni's correction is over both, for all proxies of all branches.
    """
    tested_edges = [
        ((neighbor, target), proxy)
        for target in range(forest.observed_count)
        for neighbor in forest.branches[target]
        for proxy in forest.find_proxies(target, neighbor, target)
    ]
    edges = [edge for edge, _ in tested_edges]
    sources, targets = np.transpose([(proxy, edge[1]) for edge, proxy in tested_edges])
    geweke = forest.cross_correlation.compute_geweke_decomposition(sources, targets, tests.max_lag)
    p_values = np.array([geweke.lagged_p_values, geweke.instantaneous_p_values])
    significant_masks = p_values < tests.alpha / p_values.size
    if tests.has_measurement_noise:
        significant_masks &= forest.cross_correlation.peak_lags[targets, sources] >= 0
    return set(compress(edges, significant_masks[0])), set(compress(edges, significant_masks[1]))


def find_collider_parents(forest: LatentForest, tests: DirectionTests) -> dict[int, list[int]]:
    """Return the parents of each collider: a node at which mutually independent branches meet.

    Each such branch must predict an observed collider, and not lag behind it. At a hidden collider,
    the test of the branches' independence must have high power, and a further branch is its child.
    """
    dependence = tests.dependence
    driven_edges = set.union(*find_driven_edges(forest, tests._replace(has_measurement_noise=True)))
    dependence_indicators = dependence.dependent_pair_mask.astype(np.float32)
    parents_by_collider = {}
    for node, branches in forest.branches.items():
        candidates = [u for u in branches if forest.is_hidden(node) or (u, node) in driven_edges]
        if len(candidates) < 2:
            continue
        member_masks = np.array([branches[u].member_mask for u in candidates])
        independent_mask = member_masks @ dependence_indicators @ member_masks.T == 0
        np.fill_diagonal(independent_mask, False)
        parent_mask = independent_mask.any(axis=1)
        parents = list(compress(candidates, parent_mask))
        if not parents or independent_mask.sum() < len(parents) * (len(parents) - 1):
            continue
        if not forest.is_hidden(node) or (
            len(parents) < len(branches)
            and dependence.are_coparents(*map(np.flatnonzero, member_masks[parent_mask][:2]))
        ):
            parents_by_collider[node] = parents
    return parents_by_collider


def orient_edges_pairwise(
    edges: Sequence[Edge], tests: DirectionTests
) -> tuple[dict[Edge, bool], list[Note]]:
    """Direct each of the observed ``edges`` by Granger causality tests in both directions.

    No single root is assumed. An edge is oriented if only one direction is significant, with
    Bonferroni over edges and directions, and otherwise takes that with more directed information.
    Return whether each directed edge is oriented, and a note on any pair with both directions.
    """
    names = tests.dependence.time_series.names
    pairs = np.array(edges, dtype=np.int64).reshape(-1, 2)
    forward, backward = (
        tests.dependence.cross_correlation.compute_geweke_decomposition(u, v, tests.max_lag)
        for u, v in (pairs.T, pairs.T[::-1])
    )
    per_test_alpha = tests.alpha / max(pairs.size, 1)
    forward_mask = forward.lagged_p_values < per_test_alpha
    backward_mask = backward.lagged_p_values < per_test_alpha
    oriented_mask = forward_mask != backward_mask
    reversed_mask = np.where(
        oriented_mask, backward_mask, backward.lagged_information > forward.lagged_information
    )
    notes = []
    if two_way_pairs := [(names[u], names[v]) for u, v in pairs[forward_mask & backward_mask]]:
        text = (
            f"Each process helps to predict the other in {format_names(two_way_pairs, 3)}, as with "
            "feedback, sensor noise or a hidden common cause. Such an edge takes the direction "
            "with more directed information, and is not oriented."
        )
        notes.append(Note(text, NoteCode.ORIENTATION))
    pairs[reversed_mask] = pairs[reversed_mask, ::-1]
    directed_edges = ((u, v) for u, v in pairs.tolist())
    return dict(zip(directed_edges, oriented_mask.tolist(), strict=True)), notes
