"""The arrangement of separately drawn trees in rows, and of a hub's branches around that hub."""

import numpy as np

from hiddentree.graph import BoolArray, IndexArray
from hiddentree.output.plots.scene import PointArray, find_bounding_box

# These constants are empirical.
_MAX_RING_DEGREE = 60  # A ring of so many short names is about 14 inches wide.
# A ring's area grows with the square of its center's degree, and that of a tree without rings with
# its node count. They are about equal at this ratio of the two.
_MAX_SQUARED_DEGREE_PER_NODE = 25
_ROW_ASPECT_RATIO = 1.4  # Of the rectangle that the rows fill.
# Lengths are in inches.
_TREE_SPACING = 0.25 + 0.25j
_BLOCK_SPACING = 0.6 + 0.6j  # Around the block of a hub, so that it stands apart.
_HUB_ROW_HEIGHT = 1.2  # Beyond that of the hub's box. It shows where the edges converge.


def find_hub_mask(node_count: int, edges: IndexArray) -> BoolArray:
    """Return whether each node is a hub: one with too many of ``edges`` for a ring of neighbors.

    There is none unless such rings would take more area than the rest of the drawing.
    """
    degrees = np.bincount(edges.ravel(), minlength=node_count)
    hub_mask = degrees > _MAX_RING_DEGREE
    return hub_mask & ((degrees[hub_mask] ** 2).sum() > _MAX_SQUARED_DEGREE_PER_NODE * node_count)


def pack_trees(
    positions: PointArray,
    sizes: PointArray,
    trees: list[IndexArray],
    edges: IndexArray,
    hub_mask: BoolArray,
) -> PointArray:
    """Return ``positions`` with the ``trees``, each an array of nodes, translated into rows.

    Each node in ``hub_mask`` is a tree of its own. The other trees that ``edges`` join to it form
    one block of rows above and below it. ``sizes`` are those of the nodes' boxes.
    """
    positions = positions.copy()
    blocks = []
    for hub in np.flatnonzero(hub_mask).tolist():
        neighbor_mask = np.zeros(len(sizes), bool)
        neighbor_mask[edges[(edges == hub).any(axis=1)]] = True
        neighbor_mask &= ~hub_mask
        branches = [nodes for nodes in trees if neighbor_mask[nodes].any()]
        trees = [nodes for nodes in trees if not neighbor_mask[nodes].any() and nodes[0] != hub]
        if branches:
            _pack_rows(positions, sizes, branches, _TREE_SPACING)
            _insert_hub_row(positions, sizes, branches, hub)
        blocks.append(np.concatenate([[hub], *branches]))
    spacing = _BLOCK_SPACING if blocks else _TREE_SPACING
    _pack_rows(positions, sizes, sorted(blocks + trees, key=len, reverse=True), spacing)
    return positions


def _find_corners(
    positions: PointArray, sizes: PointArray, trees: list[IndexArray]
) -> tuple[PointArray, PointArray]:
    """Return the top left and the bottom right corners of the boxes of each of ``trees``."""
    box_corners = np.column_stack([positions - sizes / 2, positions + sizes / 2])
    starts, ends = np.transpose([find_bounding_box(box_corners[nodes]) for nodes in trees])
    return starts, ends


def _pack_rows(
    positions: PointArray, sizes: PointArray, trees: list[IndexArray], spacing: complex
) -> None:
    """Translate the ``positions`` of each of ``trees``, so that they fill rows from the origin."""
    starts, ends = _find_corners(positions, sizes, trees)
    extents = ends - starts + spacing
    ideal_width = np.sqrt(_ROW_ASPECT_RATIO * extents.real @ extents.imag)
    first_row_widths = extents.real.cumsum()
    row_width = first_row_widths[abs(first_row_widths - ideal_width).argmin()]
    row_width = max(row_width, extents.real.max())
    left = top = bottom = 0.0
    for nodes, start, extent in zip(trees, starts, extents, strict=True):
        if left + extent.real > row_width:
            left, top = 0.0, bottom
        positions[nodes] += complex(left, top) - start
        left += extent.real
        bottom = max(bottom, top + extent.imag)


def _insert_hub_row(
    positions: PointArray, sizes: PointArray, branches: list[IndexArray], hub: int
) -> None:
    """Move the lower half of the rows of ``branches`` down, and center ``hub`` in the gap."""
    starts, ends = _find_corners(positions, sizes, branches)
    tops = starts.imag
    gap_top = tops[abs(tops - ends.imag.max() / 2).argmin()] - _TREE_SPACING.imag / 2
    gap_height = sizes[hub].imag + _HUB_ROW_HEIGHT
    for index in np.flatnonzero(tops > gap_top).tolist():
        positions[branches[index]] += 1j * gap_height
    positions[hub] = complex(ends.real.max() / 2, gap_top + gap_height / 2)
