"""From the p-values of candidate pairs to edges: multiple testing, pruning and orientation."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from hiddentree.directed.edge_table import DirectedEdge
from hiddentree.graph import BoolArray, FloatArray
from hiddentree.learners.sparse_graph.false_discoveries import adjust_for_false_discoveries

# Empirical: a higher ratio removes more artefacts of measurement noise, and more true edges.
_INDIRECT_EDGE_STRENGTH_RATIO = 0.5
_BACKGROUND_MAX_STATISTIC = 16  # A chi-square statistic above it (p < 1e-4) is no background.
_BACKGROUND_MARGIN = 2  # In standard errors: it leaves a small graph without a background.
_MEDIAN_RELATIVE_STD = 2.33  # Over √m: that of the median of m chi-square statistics.


def adjust_for_empirical_null(
    candidates: Sequence[DirectedEdge], statistics: FloatArray
) -> list[DirectedEdge]:
    """Return ``candidates`` with each lagged p-value relative to the dependence of a typical pair.

    Unmeasured processes or a misfit can make almost every pair slightly dependent, and a false
    discovery rate would then admit many of them. This is an empirical null distribution (Efron
    2004). The median of the pairs' chi-square ``statistics`` exceeds its null value by about their
    noncentrality, whose root is subtracted from each z-score.
    """
    statistics = statistics[statistics < _BACKGROUND_MAX_STATISTIC]
    if not len(statistics):
        return list(candidates)
    margin = _BACKGROUND_MARGIN * _MEDIAN_RELATIVE_STD / np.sqrt(len(statistics))
    z_shift = np.sqrt(max(np.median(statistics) * np.exp(-margin) - chdtri(1, 0.5), 0))
    return [
        edge._replace(p_value=min(2 * ndtr(ndtri(edge.p_value / 2) + z_shift), 1))
        if edge.lag
        else edge
        for edge in candidates
    ]


def count_pair_tests(process_count: int) -> int:
    """Count the tests of a graph: two lagged and one contemporaneous for each pair of processes."""
    return 3 * process_count * (process_count - 1) // 2


def select_significant_edges(
    candidates: Sequence[DirectedEdge],
    process_count: int,
    level: float,
    is_familywise: bool,
    has_common_factor: bool = False,
) -> list[DirectedEdge]:
    """Return the ``candidates`` that are significant among all pairs of the processes.

    If ``is_familywise``, that is by Bonferroni's correction within the lagged pairs, and within the
    contemporaneous ones. Otherwise ``level`` is the false discovery rate of the edges, and the
    probability of any edge among independent processes. The procedure of Benjamini and Hochberg
    (1995) must then select some pair from all together, and is applied to each kind separately.
    Unless ``has_common_factor``, many contemporaneous edges relax the threshold of lagged ones.
    """
    p_values = np.array([edge.p_value for edge in candidates], np.float64)
    lagged_mask = np.array([edge.lag > 0 for edge in candidates], bool)
    pair_count = process_count * (process_count - 1) / 2
    if is_familywise:
        return list(compress(candidates, p_values * pair_count * (1 + lagged_mask) <= level))
    if not (adjust_for_false_discoveries(p_values, count_pair_tests(process_count)) <= level).any():
        return []
    selected_mask = np.zeros(len(candidates), bool)
    adjusted_p_values = adjust_for_false_discoveries(p_values[~lagged_mask], pair_count)
    selected_mask[~lagged_mask] = adjusted_p_values <= level
    # R contemporaneous edges allow level · R false ones, but R of the m pairs are then not null. So
    # the fraction R / m of that allowance is unused, and passes to the lagged edges. That is
    # omitted under a common factor, which makes the lagged pairs slightly dependent too.
    unused_count = 0 if has_common_factor else selected_mask.sum() ** 2 / pair_count
    lagged_p_values = np.sort(p_values[lagged_mask])
    thresholds = level * (np.arange(1, len(lagged_p_values) + 1) + unused_count) / (2 * pair_count)
    max_p_value = lagged_p_values[lagged_p_values <= thresholds].max(initial=-1)
    return list(compress(candidates, selected_mask | lagged_mask & (p_values <= max_p_value)))


def compute_oriented_mask(
    edges: Sequence[DirectedEdge], p_values: FloatArray, level: float
) -> BoolArray:
    """Return a mask of the ``edges`` whose reverse direction the data exclude.

    The reverse must not be among ``edges``. That alone could be a lack of power, so the edge's own
    p-value must also be below ``level`` times that of the reverse. ``p_values`` is indexed [source,
    target].
    """
    lagged_pairs = {(edge.source, edge.target) for edge in edges if edge.lag}
    return np.array(
        [
            (edge.target, edge.source) not in lagged_pairs
            and edge.p_value < level * p_values[edge.target, edge.source]
            for edge in edges
        ],
        bool,
    )


def partition_indirect_edges(
    edges: Sequence[DirectedEdge],
) -> tuple[list[DirectedEdge], list[DirectedEdge]]:
    """Split ``edges`` into the direct edges and the indirect edges.

    An edge is indirect if a path of two lagged edges between its ends could have produced it.
    """
    edges_by_source: defaultdict[int, dict[int, DirectedEdge]] = defaultdict(dict)
    for edge in edges:
        if edge.lag:
            edges_by_source[edge.source][edge.target] = edge
    direct_edges: list[DirectedEdge] = []
    indirect_edges: list[DirectedEdge] = []
    for edge in edges:
        is_indirect = any(
            _is_explained_by_path(edge, first, second)
            for first in edges_by_source[edge.source].values()
            if (second := edges_by_source[first.target].get(edge.target))
        )
        (indirect_edges if is_indirect else direct_edges).append(edge)
    return direct_edges, indirect_edges


def _is_explained_by_path(edge: DirectedEdge, first: DirectedEdge, second: DirectedEdge) -> bool:
    """Return whether ``edge`` is weak enough to come from the path of ``first`` and ``second``.

    A path leaves an edge at its total lag if the mediator is measured with noise. It leaves one at
    a shorter lag if it acts in continuous time: effects a and b then give ab / 2 within one step.
    """
    path_lag = first.lag + second.lag
    if edge.lag == path_lag:
        return edge.strength < _INDIRECT_EDGE_STRENGTH_RATIO * min(first.strength, second.strength)
    return 0 < edge.lag < path_lag and edge.correlation < first.correlation * second.correlation / 2
