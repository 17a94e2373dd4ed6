"""The layouts and styles of drawings."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import hiddentree as ht
from hiddentree.fit_record import FitRecord
from hiddentree.graph import Graph
from hiddentree.output.plots.aligned_layouts import compute_aligned_layouts
from hiddentree.output.plots.layouts import compute_layout
from hiddentree.output.plots.trees import plot_trees
from hiddentree.simulation.shapes import build_tree_from_edges
from hiddentree.structure import Structure


def get_straddling_segment_mask(curve, other_curve):
    """Return a mask of the pairs of segments of two polylines that may cross.

    Entry (i, j) is whether segment j of ``other_curve`` has an endpoint on each side of the line
    through segment i of ``curve``.
    """
    cross_products = (np.diff(curve).conj()[:, None] * (other_curve - curve[:-1, None])).imag
    return abs(np.diff(np.sign(cross_products.round(9)))) == 2


def count_crossings(first_curve, second_curve):
    """Return the number of points at which two polylines of complex points cross."""
    return np.count_nonzero(
        get_straddling_segment_mask(first_curve, second_curve)
        & get_straddling_segment_mask(second_curve, first_curve).T
    )


def get_collection(axes, gid):
    """Return the only collection of ``axes`` with the SVG id ``gid``."""
    (collection,) = (collection for collection in axes.collections if collection.get_gid() == gid)
    return collection


def get_node_color_indices(axes):
    """Return the index of each node's fill color, in order of first appearance."""
    colors = [to_hex(color) for color in get_collection(axes, "nodes").get_facecolors()]
    return pd.factorize(np.array(colors))[0].tolist()


@pytest.mark.parametrize(
    ("shape", "removal_stride"),
    [("chain", None), ("star", None), ("random", None), ("random", 4), ("star", 1)],
)
@pytest.mark.parametrize("node_count", [10, 90])
def test_compute_layout_forest_has_no_overlap_or_crossing(shape, removal_stride, node_count):
    tree = build_tree_from_edges(ht.shape(shape, node_count))
    if removal_stride:
        tree = tree.select_edges(np.arange(node_count - 1) % removal_stride > 0)
    layout = compute_layout(tree)
    node_positions = layout.node_positions
    offsets = node_positions[:, None] - node_positions
    size_sums = layout.node_sizes[:, None] + layout.node_sizes
    overlap_mask = (2 * abs(offsets.real) < size_sums.real) & (
        2 * abs(offsets.imag) < size_sums.imag
    )
    assert overlap_mask.sum() == node_count  # Each box overlaps only itself.
    for edge, nodes in enumerate(tree.edges):
        offsets = layout.edge_curves[edge][[0, -1], None] - [node_positions[node] for node in nodes]
        assert abs(offsets).min(axis=0).max() < 0.3
    assert not any(count_crossings(*pair) for pair in combinations(layout.edge_curves.values(), 2))


def test_compute_layout_2500_nodes_has_edges_but_no_labels():
    edges = [(node // 3, node) for node in range(1, 2500)]
    layout = compute_layout(Graph.from_edges(range(2500), edges))
    assert len(layout.edge_curves) == 2499
    assert not layout.has_names
    assert np.ptp(layout.node_positions.real) < 20


@pytest.mark.parametrize(
    ("parents", "expected_hubs"),
    [
        ([0] * 451, [0]),
        ([0] * 420 + [1, 2, 3] * 10, [0]),
        ([0, 1, *[0, 1, 2] * 150], [0, 1, 2]),
    ],
    ids=["star", "star of branches", "three stars"],
)
def test_compute_layout_hubs_of_many_edges_fit_25_inches_without_overlap(parents, expected_hubs):
    edges = [(parent, index + 1) for index, parent in enumerate(parents)]
    layout = compute_layout(Graph.from_edges(range(1000, 1001 + len(edges)), edges))
    positions = layout.node_positions
    assert layout.hubs == expected_hubs and len(layout.edge_curves) == len(edges)
    assert max(np.ptp(positions.real), np.ptp(positions.imag)) < 25
    offsets = 2 * (positions[:, None] - positions)
    size_sums = layout.node_sizes[:, None] + layout.node_sizes
    overlap_mask = (abs(offsets.real) < size_sums.real) & (abs(offsets.imag) < size_sums.imag)
    assert overlap_mask.sum() == len(positions)


def test_compute_layout_wide_boxes_and_labels_are_clear_of_other_edges():
    rng = np.random.default_rng(0)
    edges = [(rng.integers(node) // 2, node) for node in range(1, 30)]
    names = [f"{node} " + "word " * rng.choice([0, 18]) for node in range(30)]
    layout = compute_layout(Graph.from_edges(names, edges, strength=np.full(29, 0.5)))
    assert len(layout.label_positions) == 29
    for edge, nodes in enumerate(edges):
        points = np.linspace(*layout.edge_curves[edge], 300)[:, None]
        offsets = 2 * (points - layout.node_positions)
        sizes = layout.node_sizes
        inside_mask = (abs(offsets.real) < sizes.real) & (abs(offsets.imag) < sizes.imag)
        assert set(np.flatnonzero(inside_mask.any(axis=0))) == set(nodes)
        assert not inside_mask[150].any()  # The label's center.


BINARY_TREE_EDGES = [(0, 1), (0, 2), (1, 3), (1, 4), (2, 5), (2, 6)]


@pytest.mark.parametrize(
    ("edges", "attributes", "is_layered"),
    [
        (BINARY_TREE_EDGES, {}, False),
        (BINARY_TREE_EDGES, {"oriented": [True] * 6}, True),
        (BINARY_TREE_EDGES, {"oriented": [False] + [True] * 5}, False),
        (BINARY_TREE_EDGES, {"oriented": [True] * 6, "alternative": ["a cause"] + [""] * 5}, False),
        ([*BINARY_TREE_EDGES[:-1], (6, 2)], {"oriented": [True] * 6}, False),
    ],
)
def test_compute_layout_has_layers_only_if_the_root_is_known(edges, attributes, is_layered):
    graph = Graph.from_edges(range(7), edges, is_directed=bool(attributes), **attributes)
    steps = np.diff(compute_layout(graph).node_positions[BINARY_TREE_EDGES,])
    is_monotone = any((np.real(steps * axis) > 0).all() for axis in (1, -1, 1j, -1j))
    assert is_monotone == is_layered


@pytest.mark.parametrize("prefix", ["g", "a long name, " * 7])
def test_compute_layout_dense_cyclic_graph_has_no_edge_under_another_node(prefix):
    edges = [(node, (node + step) % 30) for node in range(30) for step in (1, 2, 3, -2)]
    names = [f"{prefix}{node}" for node in range(30)]
    layout = compute_layout(Graph.from_edges(names, edges, is_directed=True))
    sizes = layout.node_sizes
    for edge, nodes in enumerate(edges):
        curve = layout.edge_curves[edge]
        offsets = 2 * (np.linspace(curve[:-1], curve[1:], 5).reshape(-1, 1) - layout.node_positions)
        inside_mask = (abs(offsets.real) < sizes.real) & (abs(offsets.imag) < sizes.imag)
        assert set(np.flatnonzero(inside_mask.any(axis=0))) <= set(nodes)
    opposite_curves = [layout.edge_curves[edges.index(pair)] for pair in [(0, 2), (2, 0)]]
    assert abs(opposite_curves[0][12] - opposite_curves[1]).min() > 0.1


def test_compute_aligned_layouts_renumbered_hidden_nodes_keep_their_positions():
    def build_tree(edges):
        return Graph.from_edges(list("abcde"), edges, is_directed=True)

    reference = build_tree([(5, 0), (5, 1), (5, 6), (6, 2), (6, 3), (3, 4)])
    other = build_tree([(6, 0), (6, 1), (6, 5), (5, 2), (5, 3), (3, 7), (7, 4)])
    first, second = compute_aligned_layouts(reference, other)
    assert second.node_positions[:7].tolist() == first.node_positions[[*range(5), 6, 5]].tolist()
    assert abs(second.node_positions[7] - first.node_positions).min() > 0.3
    assert [len(curve) > 2 for curve in second.edge_curves.values()] == [False] * 5 + [True] * 2
    chain = build_tree([(0, 1), (1, 2), (2, 3)])  # It has no hidden node.
    for graphs in (reference, chain), (chain, reference):
        assert len(plot_trees(*graphs).axes[0].findobj(lambda item: item.get_gid() == "nodes")) == 2


def test_compute_layout_50_directed_nodes_with_feedback_separates_opposite_edges():
    edges = [(node, node + 1) for node in range(49)] + [(1, 0), (9, 30), (30, 9)]
    layout = compute_layout(Graph.from_edges(range(50), edges, is_directed=True))
    for edge, (_, target) in enumerate(edges):
        assert abs(layout.arrowheads[edge].tip - layout.node_positions).argmin() == target
    assert abs(layout.edge_curves[50][5] - layout.edge_curves[51]).min() > 0.1


@pytest.mark.parametrize(
    ("attributes", "expected_line"),
    [
        ({}, "source and target are interchangeable"),
        ({"oriented": [True, False]}, "known only where oriented is True"),
    ],
)
def test_repr_unoriented_edges_says_so(attributes, expected_line):
    graph = Graph.from_edges("abc", [(0, 1), (1, 2)], is_directed=bool(attributes), **attributes)
    assert expected_line in repr(Structure(FitRecord(graph)))


@pytest.mark.parametrize(("is_directed", "arrowhead_count"), [(False, 0), (True, 3)])
def test_plot_trees_cycle_has_arrowheads_only_if_directed(is_directed, arrowhead_count):
    graph = Graph.from_edges("abc", [(0, 1), (1, 2), (2, 0)], is_directed=is_directed)
    curves, arrowheads, _ = plot_trees(graph).axes[0].collections
    assert len(curves.get_paths()) == 3
    assert len(arrowheads.get_paths()) == arrowhead_count


def test_plot_trees_directed_graph_fills_only_oriented_arrowheads_and_marks_alternatives():
    (axes,) = plot_trees(build_directed_record(EDGES_OF_EVERY_KIND).graph).axes
    fill_colors = get_collection(axes, "arrowheads").get_facecolors()
    assert [to_hex(color) == "#ffffff" for color in fill_colors] == [False, True, True, True]
    assert len(get_collection(axes, "alternatives").get_paths()) == 1
    legend = [text.get_text() for text in axes.texts]
    assert "Circle: the data do not exclude a hidden cause of both." in legend
    assert "Hollow arrowhead: the data do not exclude the reverse direction." in legend


@pytest.mark.parametrize("node_count", [8, 90])
def test_plot_trees_further_edges_are_lighter_and_join_their_nodes(node_count):
    further_edges = [(0, 2), (1, 5), (0, 7)]
    edges = further_edges + [(node, node + 1) for node in range(node_count - 1)]
    in_tree = np.arange(len(edges)) >= len(further_edges)
    strengths = np.where(np.arange(len(edges)) == 1, -0.2, 0.4)
    graph = Graph.from_edges(range(node_count), edges, strength=strengths, in_tree=in_tree)
    layout = compute_layout(graph)
    node_positions = layout.node_positions
    for edge, nodes in enumerate(edges):
        offsets = layout.edge_curves[edge][[0, -1], None] - [node_positions[node] for node in nodes]
        assert abs(offsets).min(axis=0).max() < 0.3
    tree_curves = [layout.edge_curves[edge] for edge in np.flatnonzero(in_tree)]
    assert not any(count_crossings(*pair) for pair in combinations(tree_curves[:20], 2))
    for edge, nodes in enumerate(further_edges if node_count == 8 else []):
        other_centers = np.delete(node_positions, nodes)
        assert abs(layout.edge_curves[edge][:, None] - other_centers).min() > 0.12
    (axes,) = plot_trees(graph).axes
    further_colors = get_collection(axes, "further-edges").get_colors()
    assert [red > 0.8 for red, *_ in further_colors] == [False, True, False]
    assert further_colors[:, 3].max() < 0.5 < get_collection(axes, "edges").get_colors()[:, 3].min()
    assert any("further edges (3)" in text.get_text() for text in axes.texts)


def test_plot_with_labels_shows_groups_signs_and_low_support():
    true_edges = [("a", "b", -0.9), ("b", "c", 0.97), ("c", "d", 0.97), ("b", "e", 0.3)]
    result = ht.learn(ht.simulate(true_edges, 400), bootstrap=50)
    figure = Figure()
    axes = figure.subplots(1, 2)[1]
    assert result.plot(axes, labels=pd.Series({"a": "$x", "b": "$x", "c": "y", "z": "y"})) is figure
    assert get_node_color_indices(axes) == [0, 0, 1, 2, 2]
    assert {"● $x", "● y", "● others"} <= {text.get_text() for text in axes.texts}
    curves = get_collection(axes, "edges")
    attributes = result.graph.edge_attributes
    assert [red > 0.8 for red, *_ in curves.get_colors()] == list(attributes["strength"] < 0)
    dashed_mask = [dashes is not None for _, dashes in curves.get_linestyles()]
    assert dashed_mask == list(attributes["support"] < 0.9) and any(dashed_mask)


def test_plot_60_nodes_colors_nodes_by_group():
    star_edges = [(hub, hub + offset, 0.8) for hub in (0, 20, 40) for offset in range(1, 20)]
    result = ht.learn(ht.simulate([*star_edges, (0, 20, 0.2), (20, 40, 0.2)], 2000))
    assert get_node_color_indices(result.plot().axes[0]) == [node // 20 for node in range(60)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [1, 2]}, "dict or a Series"),
        ({"labels": {"x": 1}}, "labels name 'x'"),
        ({"ax": {0: 1}}, "axes"),
    ],
)
def test_plot_invalid_argument_raises_with_cause(options, message):
    result = ht.learn(ht.simulate(ht.shape("chain", 3), 100))
    with pytest.raises(ht.InputError, match=message):
        result.plot(**options)
