"""The choice of a graph's layout. Only a forest whose roots are known is drawn as a hierarchy."""

import numpy as np

from hiddentree.graph import BoolArray, Graph, has_cycle
from hiddentree.output.plots.circular_layout import compute_circular_layout
from hiddentree.output.plots.further_edges import add_further_edges
from hiddentree.output.plots.layered_layout import can_use_layered_layout, compute_layered_layout
from hiddentree.output.plots.packing import find_hub_mask
from hiddentree.output.plots.scene import EDGE_FONT_SIZE, GraphLayout, PointArray, measure_node_box
from hiddentree.output.plots.styles import compute_edge_styles
from hiddentree.output.plots.text import measure_text_size
from hiddentree.output.plots.unrooted_layout import position_boxes, position_dots

MAX_LABELED_NODE_COUNT = 2_000  # The layout of boxes takes quadratic time.
_MAX_LABELED_EDGE_COUNT = 80  # Of a forest.
_MAX_CIRCLE_NODE_COUNT = 40
# Lengths are in inches.
_DOT_SIZE = 0.04 + 0.04j
_BOX_MARGIN = 0.035
DIRECTED_BOX_MARGIN = 0.11  # Two of them leave room for an arrowhead and its circle.


def compute_layout(graph: Graph, label_sizes: PointArray | None = None) -> GraphLayout:
    """Return a layered, a circular or an unrooted layout of ``graph``.

    A small forest with known roots is layered. A small graph that has a cycle, and no attribute
    ``in_tree``, is circular. Any other has the unrooted layout of a spanning forest, with curves
    for its other edges. ``label_sizes`` has the size of each edge's label, or 0 to omit it; the
    default is from `measure_edge_labels`.
    """
    node_count = len(graph.nodes)
    if label_sizes is None:
        label_sizes = measure_edge_labels(graph)
    has_names = node_count <= MAX_LABELED_NODE_COUNT
    node_sizes = np.array(
        [measure_node_box(name) if has_names else _DOT_SIZE for name in graph.nodes]
    )
    tree_mask = ~graph.further_edge_mask
    if has_cycle(node_count, graph.edges[tree_mask]):
        tree_mask = _select_strongest_forest(graph)
        if node_count <= _MAX_CIRCLE_NODE_COUNT:
            return compute_circular_layout(graph, graph.edges[tree_mask], node_sizes, label_sizes)
        label_sizes = np.zeros_like(label_sizes)
    elif can_use_layered_layout(graph):
        return compute_layered_layout(graph, node_sizes, label_sizes)
    tree_edges = graph.edges[tree_mask]
    hub_mask = find_hub_mask(node_count, tree_edges)
    if len(tree_edges) > _MAX_LABELED_EDGE_COUNT or not has_names or hub_mask.any():
        label_sizes = np.zeros_like(label_sizes)
    if has_names:
        margin = DIRECTED_BOX_MARGIN if graph.is_directed else _BOX_MARGIN
        positions = position_boxes(tree_edges, node_sizes, label_sizes[tree_mask], margin)
    else:
        positions = position_dots(tree_edges, node_sizes)
    layout = GraphLayout(positions, node_sizes, has_names)
    layout.mark_hubs(hub_mask, graph.edges, tree_mask)
    end_mark_mask = graph.lagged_mask | graph.alternative_mask
    for edge in np.flatnonzero(tree_mask).tolist():
        ends = positions[graph.edges[edge]]
        layout.add_edge(edge, ends, graph.edges[edge, 1], end_mark_mask[edge])
        if label_sizes[edge]:
            layout.label_positions[edge] = ends.mean()
    add_further_edges(layout, graph, np.flatnonzero(~tree_mask), label_sizes)
    return layout


def measure_edge_labels(graph: Graph) -> PointArray:
    """Return the size of each edge's label, or 0 if it is empty."""
    labels = compute_edge_styles(graph).labels
    sizes = [measure_text_size(label, EDGE_FONT_SIZE) if label else 0 for label in labels]
    return np.array(sizes, np.complex128)


def _select_strongest_forest(graph: Graph) -> BoolArray:
    """Return the mask of the edges of a maximum spanning forest, by Kruskal's algorithm."""
    components = np.arange(len(graph.nodes))
    tree_mask = np.zeros(len(graph.edges), bool)
    for edge in np.argsort(-compute_edge_styles(graph).relative_strengths, kind="stable"):
        first_component, second_component = components[graph.edges[edge]]
        if first_component != second_component:
            components[components == first_component] = second_component
            tree_mask[edge] = True
    return tree_mask
