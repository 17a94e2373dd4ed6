"""The curves of a graph's edges that are not in its spanning forest, over that forest's layout."""

import numpy as np

from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.output.plots.scene import (
    GraphLayout,
    PointArray,
    compute_bezier_curves,
    is_inside_box,
)

_MAX_LABELED_EDGE_COUNT = 15  # More labels hide the tree.
_MAX_ROUTED_PAIR_COUNT = 20_000  # Of an edge and a node. Routing takes time in proportion to it.
_ROUTED_POINT_COUNT = 41
_UNROUTED_POINT_COUNT = 11
_LABEL_POINT_INDICES = [20, 18, 22, 16, 24, 14, 26, 12, 28, 10, 30]  # Along a curve, by preference.
# The distance of a curve's control point from its chord, in inches, by preference.
_DEFLECTIONS = np.outer([0.3, 0.5, 0.8, 1.1, 1.5, 2, 2.6], [1, -1]).reshape(-1, 1)
# The same for a lagged and another edge that is not routed, as fractions of the chord's length.
_LAGGED_CURVATURE = 0.3
_DEFAULT_CURVATURE = 0.15
_BOX_CLEARANCE = 0.12 + 0.12j  # Inches, of both sides together.
_NODE_COST = 5  # Of a point behind a node, against 1 for a point behind an edge's label.
_CURVE_COST = 0.25  # Of a point within `_CURVE_POINT_SIZE` of a point of another curve.
_CURVE_POINT_SIZE = 0.2 + 0.2j  # Inches.


def add_further_edges(
    layout: GraphLayout, graph: Graph, edges: IndexArray, label_sizes: PointArray
) -> None:
    """Add to ``layout`` a curve for each edge of ``graph`` whose index is in ``edges``.

    In a small undirected graph, the curves avoid boxes and labels, and up to
    `_MAX_LABELED_EDGE_COUNT` are labeled. Otherwise each bends to its right, so that the edges of
    one pair of nodes stay apart. ``label_sizes`` has the size of each edge's label.
    """
    is_routed = not graph.is_directed and len(edges) * len(graph.nodes) <= _MAX_ROUTED_PAIR_COUNT
    has_labels = (
        is_routed and bool(layout.label_positions) and len(edges) <= _MAX_LABELED_EDGE_COUNT
    )
    lagged_mask = graph.lagged_mask
    end_mark_mask = graph.lagged_mask | graph.alternative_mask
    for edge in edges.tolist():
        nodes = graph.edges[edge]
        if is_routed:
            # A label between two nearly parallel curves would be ambiguous.
            occupied_points = (
                _sample_other_curves(layout, edge) if has_labels else np.empty(0, complex)
            )
            curve = route_between_boxes(layout, nodes, label_sizes, occupied_points)
        else:
            start, end = layout.node_positions[nodes]
            curvature = _LAGGED_CURVATURE if lagged_mask[edge] else _DEFAULT_CURVATURE
            deflection = curvature * abs(end - start)
            curve = compute_bezier_curves(start, end, deflection, _UNROUTED_POINT_COUNT)
        layout.add_edge(edge, curve, nodes[1], end_mark_mask[edge])
    if has_labels:
        for edge in edges[label_sizes[edges] != 0].tolist():
            points = layout.edge_curves[edge][_LABEL_POINT_INDICES]
            overlap_counts = _count_covered_points(
                points[:, None], _sample_other_curves(layout, edge), label_sizes[edge]
            )
            layout.add_label(edge, points[overlap_counts.argsort(kind="stable")], label_sizes)


def _sample_other_curves(layout: GraphLayout, edge: int) -> PointArray:
    """Return points along the curves of ``layout``, except that of ``edge``."""
    return np.concatenate(
        [
            np.linspace(curve[0], curve[1], _ROUTED_POINT_COUNT) if len(curve) == 2 else curve
            for other_edge, curve in layout.edge_curves.items()
            if other_edge != edge
        ]
    )


def route_between_boxes(
    layout: GraphLayout, nodes: IndexArray, label_sizes: PointArray, occupied_points: PointArray
) -> PointArray:
    """Return the flattest curve between two ``nodes`` that least overlaps other boxes and labels.

    The curve also avoids ``occupied_points``.
    """
    start, end = layout.node_positions[nodes]
    curves = compute_bezier_curves(start, end, _DEFLECTIONS, _ROUTED_POINT_COUNT)
    centers, sizes = layout.list_boxes(label_sizes)
    box_costs = np.where(np.arange(len(centers)) < len(layout.node_positions), _NODE_COST, 1.0)
    box_costs[nodes] = 0
    behind_mask = is_inside_box(curves[..., None], centers, sizes + _BOX_CLEARANCE)
    curve_costs = _CURVE_COST * _count_covered_points(curves, occupied_points, _CURVE_POINT_SIZE)
    costs = behind_mask.sum(axis=1) @ box_costs + curve_costs
    return np.asarray(curves[costs.argmin()])


def _count_covered_points(curves: PointArray, centers: PointArray, size: complex) -> FloatArray:
    """Count the points of each of ``curves`` in boxes of one ``size`` at ``centers``."""
    return np.asarray(is_inside_box(curves[..., None], centers, size).sum(axis=(1, 2)), np.float64)
