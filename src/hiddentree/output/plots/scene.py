"""The geometry that a layout passes to the renderer.

A point is a complex number: x + iy, in inches from the top left corner, with y growing downward. A
size is width + 1j * height.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hiddentree.graph import BoolArray, IndexArray
from hiddentree.output.plots.text import measure_text_size, wrap_text

PointArray = NDArray[np.complex128]

EDGE_FONT_SIZE = 7.0  # Points.
_BOUNDARY_POINT_COUNT = 200  # Along the segment of a curve that enters a box.
# Lengths are in inches.
_NODE_BOX_PADDING = 0.14 + 0.04j  # Of both sides together.
_ARROWHEAD_CLEARANCE = 0.02 + 0.04j  # Around a box, which would hide an arrowhead at a flat angle.


class Arrowhead(NamedTuple):
    """The point of an arrowhead's ``tip``, and its ``direction`` as a unit vector."""

    tip: complex
    direction: complex


@dataclass
class GraphLayout:
    """The position of every element of a drawing.

    Attributes
    ----------
    node_positions, node_sizes
        The center and the size of each node's box.
    has_names
        Whether a box contains its node's name. If not, it is a dot.
    edge_curves, arrowheads
        Each edge's polyline, and the arrowhead of each that has an end mark, by edge index.
    label_positions
        The center of each edge label for which there is room, by edge index.
    hubs, hub_edges
        The indices of the nodes whose edges pass behind other boxes, and of those edges that join
        a hub to one of its branches.
    """

    node_positions: PointArray
    node_sizes: PointArray
    has_names: bool = True
    edge_curves: dict[int, PointArray] = field(default_factory=dict)
    arrowheads: dict[int, Arrowhead] = field(default_factory=dict)
    label_positions: dict[int, complex] = field(default_factory=dict)
    hubs: list[int] = field(default_factory=list)
    hub_edges: list[int] = field(default_factory=list)

    def mark_hubs(self, hub_mask: BoolArray, edges: IndexArray, straight_mask: BoolArray) -> None:
        """Record the nodes in ``hub_mask``, and those of their ``edges`` in ``straight_mask``."""
        self.hubs = np.flatnonzero(hub_mask).tolist()
        self.hub_edges = np.flatnonzero(straight_mask & (hub_mask[edges].sum(axis=1) == 1)).tolist()

    def add_edge(self, edge: int, curve: PointArray, target: int, has_end_mark: bool) -> None:
        """Add the polyline ``curve`` of ``edge``, which ends at the center of the node ``target``.

        If ``has_end_mark``, it is cut at that node's box, where its arrowhead or circle goes.
        """
        if has_end_mark:
            center = self.node_positions[target]
            size = self.node_sizes[target] + _ARROWHEAD_CLEARANCE
            last_index = np.flatnonzero(~is_inside_box(curve, center, size)).max(initial=0)
            start, end = curve[last_index : last_index + 2]
            points = np.linspace(start, end, _BOUNDARY_POINT_COUNT, dtype=np.complex128)
            tip = points[is_inside_box(points, center, size).argmax()]
            self.arrowheads[edge] = Arrowhead(tip, (end - start) / abs(end - start))
            curve = np.append(curve[: last_index + 1], tip)
        self.edge_curves[edge] = curve

    def add_label(self, edge: int, candidate_points: PointArray, label_sizes: PointArray) -> None:
        """Add the label of ``edge`` at the first of ``candidate_points`` that is free, if any is.

        ``label_sizes`` has the size of each edge's label.
        """
        centers, sizes = self.list_boxes(label_sizes)
        overlap_mask = is_inside_box(candidate_points[:, None], centers, sizes + label_sizes[edge])
        free_points = candidate_points[~overlap_mask.any(axis=1)]
        if len(free_points):
            self.label_positions[edge] = free_points[0]

    def list_boxes(self, label_sizes: PointArray) -> tuple[PointArray, PointArray]:
        """Return the centers and the sizes of the nodes, and then of the labeled edges' labels."""
        centers = np.append(self.node_positions, list(self.label_positions.values()))
        return centers, np.append(self.node_sizes, label_sizes[list(self.label_positions)])

    def find_corners(self, label_sizes: PointArray) -> tuple[complex, complex]:
        """Return the top left and the bottom right corner of the drawing."""
        centers, sizes = self.list_boxes(label_sizes)
        box_corners = centers - sizes / 2, centers + sizes / 2
        return find_bounding_box(np.concatenate([*box_corners, *self.edge_curves.values()]))


def find_bounding_box(points: PointArray) -> tuple[complex, complex]:
    """Return the top left and the bottom right corner of the rectangle around ``points``."""
    x, y = points.real, points.imag
    return complex(x.min(), y.min()), complex(x.max(), y.max())


def is_inside_box(
    points: PointArray, centers: PointArray | complex, sizes: PointArray | complex
) -> BoolArray:
    """Return whether ``points`` are in the boxes of ``centers`` and ``sizes``, all broadcast."""
    offsets = 2 * (points - centers)
    return np.asarray((abs(offsets.real) < sizes.real) & (abs(offsets.imag) < sizes.imag))


def measure_node_box(name: object) -> complex:
    """Return the size of the box around the lines of `wrap_text` for a node's ``name``."""
    return measure_text_size(wrap_text(name)) + _NODE_BOX_PADDING


def compute_bezier_curves(
    start: complex, end: complex, deflections: NDArray[np.float64] | float, point_count: int
) -> PointArray:
    """Return quadratic Bézier curves from ``start`` to ``end``, with points along the last axis.

    Each control point is ``deflections`` inches to the right of the chord's midpoint.
    """
    t = np.linspace(0, 1, point_count)
    normal = 1j * np.exp(1j * np.angle(end - start))
    return np.asarray(start + t * (end - start) + 2 * t * (1 - t) * deflections * normal)
