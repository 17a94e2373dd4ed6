"""The layouts of two forests of the same columns, in which corresponding nodes coincide."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.spatial.distance import cdist

from hiddentree.graph import FloatArray, Graph, IndexArray, reduce_paths
from hiddentree.output.plots.further_edges import route_between_boxes
from hiddentree.output.plots.layouts import DIRECTED_BOX_MARGIN
from hiddentree.output.plots.packing import find_hub_mask
from hiddentree.output.plots.scene import GraphLayout, measure_node_box
from hiddentree.output.plots.unrooted_layout import position_boxes


def compute_aligned_layouts(reference: Graph, other: Graph) -> list[GraphLayout]:
    """Return the unrooted layout of the forest ``reference``, and ``other`` at the same positions.

    Both have the same observed nodes, in the same order. An edge of ``other`` that ``reference``
    lacks is a curve, and any further hidden node is beside the drawing. No edge has a label.
    """
    graphs = reference, other
    index_arrays = np.arange(len(reference.nodes)), _match_nodes(reference, other)
    size_arrays = [np.array(list(map(measure_node_box, graph.nodes))) for graph in graphs]
    node_sizes = np.zeros(max(map(len, size_arrays)), np.complex128)
    for indices, sizes in zip(index_arrays, size_arrays, strict=True):
        node_sizes[indices] = np.maximum(node_sizes[indices], sizes)
    label_sizes = np.zeros(len(reference.edges), np.complex128)
    positions = position_boxes(reference.edges, node_sizes, label_sizes, DIRECTED_BOX_MARGIN)
    reference_pairs = set(map(frozenset, reference.edges.tolist()))
    hub_mask = find_hub_mask(len(node_sizes), reference.edges)
    layouts = []
    for graph, indices, sizes in zip(graphs, index_arrays, size_arrays, strict=True):
        layout = GraphLayout(positions[indices], sizes)
        end_mark_mask = graph.lagged_mask | graph.alternative_mask
        shared_mask = np.array(
            [frozenset(pair) in reference_pairs for pair in indices[graph.edges].tolist()], bool
        )
        layout.mark_hubs(hub_mask[indices], graph.edges, shared_mask)
        for edge, nodes in enumerate(graph.edges):
            curve = layout.node_positions[nodes]
            if not shared_mask[edge]:
                curve = route_between_boxes(layout, nodes, label_sizes, np.empty(0, complex))
            layout.add_edge(edge, curve, nodes[1], end_mark_mask[edge])
        layouts.append(layout)
    return layouts


def _match_nodes(reference: Graph, other: Graph) -> IndexArray:
    """Return the index in ``reference`` of each node of ``other``, or a new index if it has none.

    Hidden nodes are paired so that their distances to the observed nodes differ least.
    """
    costs = cdist(_measure_hidden_distances(other), _measure_hidden_distances(reference))
    other_indices, reference_indices = linear_sum_assignment(costs)
    observed_count = other.observed_count
    indices = np.arange(len(other.nodes))
    unmatched_indices = np.setdiff1d(indices[observed_count:], observed_count + other_indices)
    indices[observed_count + other_indices] = observed_count + reference_indices
    indices[unmatched_indices] = len(reference.nodes) + np.arange(len(unmatched_indices))
    return indices


def _measure_hidden_distances(forest: Graph) -> FloatArray:
    """Return the number of edges from each hidden node of ``forest`` to each observed node."""
    distances = reduce_paths(len(forest.nodes), forest.edges, np.ones(len(forest.edges)), np.add)
    return distances[forest.observed_count :, : forest.observed_count]
