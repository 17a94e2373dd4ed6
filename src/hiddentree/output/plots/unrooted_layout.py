"""The layout of a forest that shows no root: no layers, no rings, and no crossing edges.

Each tree starts from Felsenstein's equal-angle drawing, which `relax_positions` then evens out. The
exception is a hub (see `find_hub_mask`), whose edges pass behind the branches packed around it.
"""

from collections.abc import Callable
from operator import add

import numpy as np

from hiddentree.graph import (
    FloatArray,
    IndexArray,
    label_components,
    reduce_paths,
    reduce_subtrees,
    root_forest,
)
from hiddentree.output.plots.clearance import TreeShapes, divide_coordinates, multiply_coordinates
from hiddentree.output.plots.packing import find_hub_mask, pack_trees
from hiddentree.output.plots.relaxation import relax_positions
from hiddentree.output.plots.scene import PointArray

# These constants are empirical.
_STRETCH_EXPONENT = 0.3  # Wide boxes stretch a drawing by this power of their aspect ratio.
_PATH_EXPONENT = 0.8  # Below 1, it bends long paths.
_MAX_MEANDER = 0.9  # As a fraction of the angle from the middle of a sector to its side.
_BRANCH_LENGTH_SCALE = 0.5  # In box diameters, per square root of the leaves beyond an edge.
_FAN_ANGLE = 5.0  # Radians. A node's neighbors fill this much of the circle around it.
_MEANDER_PERIOD_SCALE = 4  # In edges, per square root of the node count.
_TILT = 0.15  # Radians. A path on one horizontal line would read as an order.
# Lengths are in inches.
_EDGE_LENGTH = 0.25  # Between the margins of two boxes.
_DOT_EDGE_LENGTH = 0.1


def position_boxes(
    edges: IndexArray, node_sizes: PointArray, label_sizes: PointArray, margin: float
) -> PointArray:
    """Return the center of each node's box in a drawing of the forest ``edges``, in inches.

    ``node_sizes`` has each box's width + 1j * height. ``label_sizes`` has those of a label at the
    midpoint of each edge, or 0 for none. No box or label overlaps another, or another edge but a
    hub's. Each has a free ``margin`` on every side.
    """

    def position_tree(edges: IndexArray, nodes: IndexArray, edge_indices: IndexArray) -> PointArray:
        return _position_tree(edges, node_sizes[nodes], label_sizes[edge_indices], margin)

    return _position_forest(edges, node_sizes, position_tree)


def position_dots(edges: IndexArray, node_sizes: PointArray) -> PointArray:
    """Return the center of each node in a drawing of the forest ``edges``, in linear time.

    Only a hub's edges cross others, but nodes of ``node_sizes`` inches may overlap.
    """

    def position_tree(edges: IndexArray, nodes: IndexArray, _: IndexArray) -> PointArray:
        lengths = _DOT_EDGE_LENGTH * np.sqrt(_count_leaves_beyond(edges))
        lengths = np.maximum(lengths, _compute_fan_radii(edges, node_sizes[nodes].real))
        return _compute_equal_angle_positions(edges, lengths)

    return _position_forest(edges, node_sizes, position_tree)


def _position_forest(
    edges: IndexArray,
    node_sizes: PointArray,
    position_tree: Callable[[IndexArray, IndexArray, IndexArray], PointArray],
) -> PointArray:
    """Position each tree that ``edges`` form without those of any hub, and pack the trees.

    ``position_tree`` takes a tree's edges, with its nodes numbered from 0, and then the indices of
    those nodes and of those edges in the forest.
    """
    positions = np.zeros(len(node_sizes), np.complex128)
    hub_mask = find_hub_mask(len(node_sizes), edges)
    retained_indices = np.flatnonzero(~hub_mask[edges].any(axis=1))
    trees = _split_trees(len(node_sizes), edges[retained_indices])
    for nodes, indices in trees:
        if len(edge_indices := retained_indices[indices]):
            tree_edges = np.searchsorted(nodes, edges[edge_indices])
            positions[nodes] = position_tree(tree_edges, nodes, edge_indices)
    return pack_trees(positions, node_sizes, [nodes for nodes, _ in trees], edges, hub_mask)


def _split_trees(node_count: int, edges: IndexArray) -> list[tuple[IndexArray, IndexArray]]:
    """Return the ascending node indices and edge indices of each tree, the largest tree first."""
    components = label_components(node_count, edges)
    edge_components = components[edges[:, 0]]
    return [
        (np.flatnonzero(components == component), np.flatnonzero(edge_components == component))
        for component in np.argsort(-np.bincount(components), kind="stable")
    ]


def _position_tree(
    edges: IndexArray, node_sizes: PointArray, label_sizes: PointArray, margin: float
) -> PointArray:
    """Return the centers of one tree's boxes. The arguments are as in `position_boxes`."""
    node_count = len(node_sizes)
    label_mask = label_sizes != 0
    sizes = np.append(node_sizes, label_sizes[label_mask]) + 2 * margin * (1 + 1j)
    height = np.median(sizes.imag)
    unit = complex(height * (np.median(sizes.real) / height) ** _STRETCH_EXPONENT, height)
    sizes = divide_coordinates(sizes, unit)
    node_anchors = np.arange(node_count).repeat(2).reshape(-1, 2)
    shapes = TreeShapes(edges, np.concatenate([node_anchors, edges[label_mask]]), sizes / 2)
    diameters = (sizes.real + sizes.imag) / 2
    gaps = np.full(len(edges), _EDGE_LENGTH / height)
    gaps[label_mask] = np.maximum(
        gaps[label_mask] + sizes[node_count:].imag, diameters[node_count:]
    )
    lengths = diameters[edges].mean(axis=1) + gaps
    lengths = np.maximum(lengths, _compute_fan_radii(edges, diameters[:node_count]))
    branch_lengths = (
        _BRANCH_LENGTH_SCALE * np.sqrt(_count_leaves_beyond(edges)) * np.median(diameters)
    )
    lengths = np.maximum(lengths, branch_lengths)
    path_lengths = reduce_paths(node_count, edges, lengths, np.add)
    step_counts = np.maximum(reduce_paths(node_count, edges, np.ones(len(edges)), np.add), 1)
    target_distances = path_lengths * step_counts ** (_PATH_EXPONENT - 1)
    positions = _compute_equal_angle_positions(edges, lengths)
    return multiply_coordinates(relax_positions(positions, shapes, target_distances), unit)


def _compute_fan_radii(edges: IndexArray, diameters: FloatArray) -> FloatArray:
    """Return for each edge the length at which the neighbors of either end fit around that end."""
    circumferences = np.bincount(edges.ravel(), diameters[edges[:, ::-1]].ravel())
    return np.asarray(circumferences[edges].max(axis=1) / _FAN_ANGLE)


def _count_leaves_beyond(edges: IndexArray) -> IndexArray:
    """Return for each edge of a tree the number of leaves on the side that has fewer."""
    node_count = len(edges) + 1
    order, parents, parent_edge_indices = root_forest(node_count, edges)
    leaf_mask = np.bincount(edges.ravel()) == 1
    leaf_counts = np.array(reduce_subtrees(order, parents, leaf_mask.astype(int), add))
    leaf_counts = leaf_counts[np.argsort(parent_edge_indices)[1:]]
    return np.asarray(np.minimum(leaf_counts, leaf_mask.sum() - leaf_counts))


def _compute_equal_angle_positions(edges: IndexArray, lengths: FloatArray) -> PointArray:
    """Return node positions at which the tree's ``edges`` have these ``lengths`` and do not cross.

    Seen from the centroid, each subtree has a sector of directions in proportion to its size, and
    so of at most 180 degrees. Any direction within its sector keeps an edge clear of all others, so
    a long path meanders. The result is rotated to be wider than tall.
    """
    node_count = len(edges) + 1
    order, parents, _ = root_forest(node_count, edges)
    sizes = np.array(reduce_subtrees(order, parents, [1] * node_count, add))
    centroid = int(np.where(2 * sizes >= node_count, sizes, np.inf).argmin())
    order, parents, parent_edge_indices = root_forest(node_count, edges, centroid)
    sizes = np.array(reduce_subtrees(order, parents, [1] * node_count, add))
    sector_angles = np.full(node_count, 2 * np.pi)
    next_angles = np.zeros(node_count)
    depths = np.zeros(node_count)
    positions = np.zeros(node_count, np.complex128)
    meander_period = _MEANDER_PERIOD_SCALE * np.sqrt(node_count)
    for node in order[1:].tolist():
        parent = parents[node]
        sector_angles[node] = min(sector_angles[parent] * sizes[node] / (sizes[parent] - 1), np.pi)
        next_angles[node] = next_angles[parent]
        next_angles[parent] += sector_angles[node]
        depths[node] = depths[parent] + 1
        meander = _MAX_MEANDER * np.sin(
            np.pi / 2 * np.sin(2 * np.pi * depths[node] / meander_period)
        )
        angle = next_angles[node] + sector_angles[node] * (1 + meander) / 2
        edge_vector = lengths[parent_edge_indices[node]] * np.exp(1j * angle)
        positions[node] = positions[parent] + edge_vector
    positions -= positions.mean()
    return np.asarray(positions * np.exp(1j * (_TILT - np.angle(np.sum(positions**2)) / 2)))
