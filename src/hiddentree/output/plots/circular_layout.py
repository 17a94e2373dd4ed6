"""The layout of a graph with cycles: the nodes on a circle, and the edges as chords."""

from collections import defaultdict

import numpy as np

from hiddentree.graph import FloatArray, Graph, IndexArray, root_forest
from hiddentree.output.plots.scene import (
    GraphLayout,
    PointArray,
    compute_bezier_curves,
    is_inside_box,
)

_MAX_LABELED_EDGE_COUNT = 40
_EDGE_CURVATURE = 0.18  # A curve's midpoint is off its chord by half this times the chord's length.
_CURVE_POINT_COUNT = 25
_LABEL_POINT_INDICES = [12, 10, 14, 8, 16, 6, 18]  # Along a curve, by preference.
# Added to avoid other nodes, by preference. Slight bends would crowd the edges near the circle.
_INWARD_CURVATURES = np.append(0, np.linspace(0.5, 1.2, 8))
_SAMPLED_POINT_COUNT = 100  # Along a curve, to find the boxes that it enters.
# Lengths are in inches.
_BOX_CLEARANCE = 0.24 + 0.24j  # Of both sides together.
_MIN_RADIUS = 2.0
_MIN_BOX_GAP = 0.3
_PREFERRED_NODE_SPACING = 2.0
_PREFERRED_MAX_CIRCUMFERENCE = 26


def compute_circular_layout(
    graph: Graph, forest_edges: IndexArray, node_sizes: PointArray, label_sizes: PointArray
) -> GraphLayout:
    """Lay out ``graph`` on a circle, in an order in which no chords of ``forest_edges`` cross.

    A lagged edge curves to its right if its pair has another edge, as in a feedback loop. An edge
    that would pass near other nodes bends inward. An edge is unlabeled if its label would overlap
    another, or if there are more than `_MAX_LABELED_EDGE_COUNT` edges.

    ``node_sizes`` and ``label_sizes`` have the size of each node's box and each edge's label.
    """
    node_count = len(node_sizes)
    lagged_mask = graph.lagged_mask
    circle_ranks = _assign_circle_ranks(node_count, forest_edges)
    preferred_spacing = min(_PREFERRED_NODE_SPACING, _PREFERRED_MAX_CIRCUMFERENCE / node_count)
    spacing = max(abs(node_sizes).max() + _MIN_BOX_GAP, preferred_spacing)
    radius = max(_MIN_RADIUS, spacing / (2 * np.sin(np.pi / node_count)))
    positions = -1j * radius * np.exp(2j * np.pi * circle_ranks / node_count)
    layout = GraphLayout(positions, node_sizes)
    edges_by_pair = defaultdict(list)
    for edge, nodes in enumerate(graph.edges.tolist()):
        edges_by_pair[frozenset(nodes)].append(edge)
    curvatures = np.zeros(len(graph.edges))
    for edges in edges_by_pair.values():
        separations = _EDGE_CURVATURE * lagged_mask[edges] * (len(edges) > 1)
        curvatures[edges] = _adjust_curvatures(layout, graph.edges[edges], separations)
    for edge, (source, target) in enumerate(graph.edges.tolist()):
        is_lagged = lagged_mask[edge]
        start, end = positions[source], positions[target]
        deflection = curvatures[edge] * abs(end - start)
        curve = compute_bezier_curves(start, end, deflection, _CURVE_POINT_COUNT)
        layout.add_edge(edge, curve, target, is_lagged or graph.alternative_mask[edge])
        if label_sizes[edge] and len(graph.edges) <= _MAX_LABELED_EDGE_COUNT:
            layout.add_label(edge, curve[_LABEL_POINT_INDICES], label_sizes)
    return layout


def _adjust_curvatures(
    layout: GraphLayout, edges: IndexArray, curvatures: FloatArray
) -> FloatArray:
    """Return the ``curvatures`` of the ``edges`` of one pair, bent inward to avoid other nodes.

    All get the same addition, the first that least overlaps other boxes, so they stay apart. A
    positive curvature bends an edge to its right.
    """
    other_mask = ~np.isin(np.arange(len(layout.node_positions)), edges)
    centers = layout.node_positions[other_mask]
    sizes = layout.node_sizes[other_mask] + _BOX_CLEARANCE
    starts, ends = layout.node_positions[edges.T]
    first_sign = np.copysign(1, (starts[0].conj() * ends[0]).imag)  # 1 if the center is right.
    inward_signs = np.where(starts == starts[0], first_sign, -first_sign)
    candidates = curvatures + np.outer(_INWARD_CURVATURES, inward_signs)
    overlap_counts = []
    for candidate in candidates:
        points = np.concatenate(
            [
                compute_bezier_curves(start, end, value * abs(end - start), _SAMPLED_POINT_COUNT)
                for start, end, value in zip(starts, ends, candidate, strict=True)
            ]
        )
        overlap_counts.append(is_inside_box(points[:, None], centers, sizes).sum())
        if not overlap_counts[-1]:
            break
    return np.asarray(candidates[np.argmin(overlap_counts)])


def _assign_circle_ranks(node_count: int, forest_edges: IndexArray) -> IndexArray:
    """Return each node's rank in a depth-first traversal of the forest ``forest_edges``."""
    order, parents, _ = root_forest(node_count, forest_edges)
    paths: dict[int, tuple[int, ...]] = {}
    for node in order.tolist():
        paths[node] = (*paths.get(parents[node], ()), node)
    return np.argsort(sorted(paths, key=paths.__getitem__))
