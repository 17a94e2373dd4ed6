"""The layout of a small forest whose roots are known: layers from left to right."""

import numpy as np

from hiddentree.graph import Graph, IndexArray, root_forest
from hiddentree.output.plots.scene import GraphLayout, PointArray

_MAX_LEAF_COUNT = 48
_MAX_LAYER_COUNT = 14
# An edge's height as a fraction of its rise, with zero slope at both ends of the bend.
_BEND_FRACTIONS = (1 - np.cos(np.linspace(0, np.pi, 16))) / 2
# Lengths are in inches.
_ROW_SPACING = 0.07
_BEND_WIDTH = 0.4  # An edge bends over this width, and then runs straight under its label.
_ARROWHEAD_WIDTH = 0.2
_LABEL_OFFSET = 0.085j


def can_use_layered_layout(tree: Graph) -> bool:
    """Return whether the forest ``tree`` is small, and the data identify the root of each tree.

    They do if every edge is oriented, none has an alternative, and no node has two parents.
    """
    targets = tree.edges[:, 1]
    has_known_roots = (
        len(targets) > 0
        and tree.oriented_mask.all()
        and not tree.alternative_mask.any()
        and len(np.unique(targets)) == len(targets)
    )
    leaf_count = len(tree.nodes) - len(np.unique(tree.edges[:, 0]))
    if not has_known_roots or leaf_count > _MAX_LEAF_COUNT:
        return False
    return bool(_compute_depths(tree).max() < _MAX_LAYER_COUNT)


def compute_layered_layout(
    tree: Graph, node_sizes: PointArray, label_sizes: PointArray
) -> GraphLayout:
    """Lay out ``tree`` with a row for each leaf, and each parent centered on its children.

    ``node_sizes`` and ``label_sizes`` have the size of each node's box and each edge's label.
    """
    depths = _compute_depths(tree)
    layer_gap = _BEND_WIDTH + label_sizes.real.max() + _ARROWHEAD_WIDTH
    layer_widths = np.zeros(depths.max() + 1)
    np.maximum.at(layer_widths, depths, node_sizes.real)
    layer_lefts = np.append(0, np.cumsum(layer_widths + layer_gap))
    row_height = node_sizes.imag.max() + _ROW_SPACING
    positions = (layer_lefts[depths] + node_sizes.real / 2).astype(np.complex128)
    row_count = 0

    def position_subtree(node: int) -> float:
        """Position the subtree of ``node`` below the first ``row_count`` rows, and return its y."""
        nonlocal row_count
        child_ys = [position_subtree(child) for child in tree.edges[tree.edges[:, 0] == node, 1]]
        if not child_ys:
            child_ys = [row_count * row_height]
            row_count += 1
        node_y = (child_ys[0] + child_ys[-1]) / 2
        positions[node] += 1j * node_y
        return node_y

    for root in np.flatnonzero(depths == 0).tolist():
        position_subtree(root)
    layout = GraphLayout(positions, node_sizes)
    for edge, (source, target) in enumerate(tree.edges.tolist()):
        start, end = positions[source], positions[target]
        layer_left = layer_lefts[depths[target]]
        bend_xs = layer_left - layer_gap + np.linspace(0, _BEND_WIDTH, len(_BEND_FRACTIONS))
        bend_ys = start.imag + (end - start).imag * _BEND_FRACTIONS
        curve = np.concatenate([[start], bend_xs + 1j * bend_ys, [end]])
        layout.add_edge(edge, curve, target, tree.lagged_mask[edge])
        if label_sizes[edge]:
            label_x = layer_left - _ARROWHEAD_WIDTH - label_sizes[edge].real / 2
            layout.label_positions[edge] = complex(label_x, end.imag) - _LABEL_OFFSET
    return layout


def _compute_depths(tree: Graph) -> IndexArray:
    """Return the number of edges from each node of ``tree`` up to the node that has no parent."""
    roots = np.setdiff1d(tree.edges[:, 0], tree.edges[:, 1]).tolist()
    order, parents, _ = root_forest(len(tree.nodes), tree.edges, *roots)
    depths = np.zeros(len(order), np.int64)
    for node in order[parents[order] >= 0]:
        depths[node] = depths[parents[node]] + 1
    return depths
