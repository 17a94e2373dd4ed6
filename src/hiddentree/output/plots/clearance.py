"""The distances between the boxes and the edges of a straight-line drawing of a tree."""

from typing import NamedTuple, Self

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.output.plots.scene import PointArray

_MIN_SQUARED_LENGTH = 1e-12  # It stands for that of a segment whose ends coincide.


class TreeShapes(NamedTuple):
    """The boxes of a drawing, and the edges that they must not touch.

    Attributes
    ----------
    edges
        Node indices, of shape (edge count, 2).
    box_anchors
        Of shape (box count, 2): each box is centered between these two nodes. They are equal for a
        node's box, and are the ends of the edge for an edge's label.
    half_sizes
        Half of each box's width + 1j * height, with its margin.
    """

    edges: IndexArray
    box_anchors: IndexArray
    half_sizes: PointArray


class NearPairs(NamedTuple):
    """Pairs of a box and an obstacle, which is an edge or another box.

    The obstacle is reduced to a segment: another box is the segment of length 0 at its center, and
    its size is added to that of the first box.

    Attributes
    ----------
    anchors
        Of shape (3, pair count, 2). The box's center, the segment's start and the segment's end are
        each midway between two nodes.
    half_sizes
        Half of each box's width + 1j * height.
    """

    anchors: IndexArray
    half_sizes: PointArray

    @classmethod
    def from_shapes(cls, shapes: TreeShapes, positions: PointArray, reach: complex) -> Self:
        """Find the pairs whose bounding boxes are within ``reach`` of each other on both axes."""
        edges, box_anchors, half_sizes = shapes
        centers = positions[box_anchors].mean(axis=1)
        edge_vectors = np.diff(positions[edges])[:, 0]
        edge_half_sizes = np.asarray(abs(edge_vectors.real) + 1j * abs(edge_vectors.imag)) / 2
        edge_centers = positions[edges].mean(axis=1)
        boxes, other_boxes = _find_overlaps(centers, half_sizes + reach, centers, half_sizes)
        boxes, other_boxes = boxes[boxes < other_boxes], other_boxes[boxes < other_boxes]
        edge_boxes, near_edges = _find_overlaps(
            centers, half_sizes + reach, edge_centers, edge_half_sizes
        )
        # A box covers its own edges: those that have both of its anchors as ends.
        is_end = box_anchors[edge_boxes, :, None] == edges[near_edges, None, :]
        is_foreign = ~is_end.any(axis=2).all(axis=1)
        edge_boxes, ends = edge_boxes[is_foreign], edges[near_edges[is_foreign]]
        box_pair_anchors = box_anchors[np.stack([boxes, other_boxes, other_boxes])]
        edge_pair_anchors = [box_anchors[edge_boxes], ends[:, [0, 0]], ends[:, [1, 1]]]
        return cls(
            np.concatenate([box_pair_anchors, edge_pair_anchors], axis=1),
            np.append(half_sizes[boxes] + half_sizes[other_boxes], half_sizes[edge_boxes]),
        )

    def locate_segments(self, positions: PointArray) -> tuple[PointArray, PointArray]:
        """Return the start and the end of each segment, relative to the center of its box."""
        centers, starts, ends = (
            positions[self.anchors[..., 0]] + positions[self.anchors[..., 1]]
        ) / 2
        return starts - centers, ends - centers

    def compute_clearances(self, positions: PointArray) -> FloatArray:
        """Return the factor by which each box could be enlarged before it touches its segment.

        It is the largest separation on three axes: x, y and the segment's normal.
        """
        starts, ends = (
            divide_coordinates(points, self.half_sizes)
            for points in self.locate_segments(positions)
        )
        vectors = ends - starts
        x_gaps = (abs((starts + ends).real) - abs(vectors.real)) / 2
        y_gaps = (abs((starts + ends).imag) - abs(vectors.imag)) / 2
        lengths = np.maximum(abs(vectors.real) + abs(vectors.imag), _MIN_SQUARED_LENGTH)
        normal_gaps = abs((starts.conj() * vectors).imag) / lengths
        return np.asarray(np.max([x_gaps, y_gaps, normal_gaps], axis=0))


def find_nearest_points(starts: PointArray, ends: PointArray) -> tuple[PointArray, FloatArray]:
    """Return the point of each segment that is nearest to 0, and its fraction of the segment.

    >>> find_nearest_points(np.array([1 - 1j]), np.array([1 + 3j]))
    (array([1.+0.j]), array([0.25]))
    """
    vectors = ends - starts
    squared_lengths = np.maximum(vectors.real**2 + vectors.imag**2, _MIN_SQUARED_LENGTH)
    fractions = np.clip(-(starts * vectors.conj()).real / squared_lengths, 0, 1)
    return starts + fractions * vectors, fractions


def divide_coordinates(points: PointArray, divisors: PointArray | complex) -> PointArray:
    """Divide the x and the y of ``points`` by those of ``divisors``."""
    return np.asarray(points.real / divisors.real + 1j * (points.imag / divisors.imag))


def multiply_coordinates(points: PointArray, factors: PointArray | complex) -> PointArray:
    """Multiply the x and the y of ``points`` by those of ``factors``."""
    return np.asarray(points.real * factors.real + 1j * (points.imag * factors.imag))


def _find_overlaps(
    centers: PointArray,
    half_sizes: PointArray,
    other_centers: PointArray,
    other_half_sizes: PointArray,
) -> tuple[IndexArray, IndexArray]:
    """Return the index pairs of the rectangles of two sets that overlap."""
    overlap_mask: BoolArray = np.ones((len(centers), len(other_centers)), bool)
    for get_coordinate in np.real, np.imag:
        for sign in 1, -1:
            far_sides = get_coordinate(sign * centers + half_sizes).astype(np.float32)
            near_sides = get_coordinate(sign * other_centers - other_half_sizes).astype(np.float32)
            overlap_mask &= far_sides[:, None] > near_sides
    return np.divmod(np.flatnonzero(overlap_mask), len(other_centers))
