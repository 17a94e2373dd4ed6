"""Figures of trees and graphs: the arrangement of panels, and their fit to given axes."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.text import Text

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import Graph
from hiddentree.output.plots.aligned_layouts import compute_aligned_layouts
from hiddentree.output.plots.fonts import warn_of_missing_fonts
from hiddentree.output.plots.graph_renderer import FIGURE_MARGIN, GraphRenderer
from hiddentree.output.plots.layouts import (
    MAX_LABELED_NODE_COUNT,
    compute_layout,
    measure_edge_labels,
)
from hiddentree.output.plots.rendering import render_figure
from hiddentree.output.plots.scene import find_bounding_box
from hiddentree.output.plots.styles import (
    assign_node_colors,
    compute_edge_styles,
    iter_legend_lines,
)
from hiddentree.output.plots.text import MIN_FONT_SIZE, NODE_FONT_SIZE

_MIN_SCALE = MIN_FONT_SIZE / NODE_FONT_SIZE
_MIN_LINE_WIDTH_SCALE = 0.3
_TITLE_FONT_SIZE = 11  # Points.
_DISPLAY_DPI = 100  # A notebook shows each dot as one pixel, so text keeps about its size.
_ALIGNMENT_REMARKS = (
    "Corresponding nodes have the same position, but each tree numbers its own hidden nodes.",
    "Curved: an edge that the first tree lacks.",
)
# Lengths are in inches.
_PANEL_WRAP_WIDTH = 6  # Once the panels are this wide, the next one goes below them.
_MIN_PANEL_WIDTH = 1.5
_TITLE_HEIGHT = 0.3
_LEGEND_TOP_MARGIN = 0.15


class _DisplayableFigure(Figure):
    """A figure that a notebook shows as an image, which a plain one needs pyplot for."""

    def _repr_png_(self) -> bytes:
        return render_figure(self, "png", _DISPLAY_DPI)


def plot_trees(
    *graphs: Graph,
    titles: Sequence[str] = (),
    labels: Mapping[Any, Hashable] | None = None,
    ax: Axes | None = None,
    remarks: Sequence[str] = (),
) -> Figure:
    """Draw one or two ``graphs``, side by side or stacked, with the last graph's legend.

    Two graphs must be forests of the same columns. Their nodes get the same positions.

    ``titles`` is empty, or has one per graph. ``labels`` maps each column name to a group name,
    which determines the node's color. ``remarks`` are the first lines of the legend.

    Without ``ax``, a new figure has the drawing's unscaled size. With it, the drawing is scaled to
    fit. If names would then be smaller than `MIN_FONT_SIZE`, the edge labels are omitted; if they
    still would be, the figure of ``ax`` is enlarged, with a warning.
    """
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(
            f"ax must be Matplotlib axes, got {type(ax).__name__}", ErrorCode.INVALID_OPTION
        )
    axes = ax or _DisplayableFigure().add_axes((0, 0, 1, 1))
    figure = axes.get_figure(root=True)
    assert figure is not None
    axes.set_axis_off()
    existing_artists = set(axes.get_children())
    size = _draw_panels(axes, graphs, titles, labels, remarks, has_edge_labels=True)
    if ax is None:
        figure.set_size_inches(size.real, size.imag)
    else:
        has_names = any(len(graph.nodes) <= MAX_LABELED_NODE_COUNT for graph in graphs)
        if has_names and _compute_scale(axes, size) < _MIN_SCALE:
            for artist in set(axes.get_children()) - existing_artists:
                artist.remove()
            size = _draw_panels(axes, graphs, titles, labels, remarks, has_edge_labels=False)
            _enlarge_figure(figure, _MIN_SCALE / _compute_scale(axes, size))
        _rescale_artists(set(axes.get_children()) - existing_artists, _compute_scale(axes, size))
    warn_of_missing_fonts(figure)
    return figure


def _draw_panels(
    axes: Axes,
    graphs: Sequence[Graph],
    titles: Sequence[str],
    labels: Mapping[Any, Hashable] | None,
    remarks: Sequence[str],
    *,
    has_edge_labels: bool,
) -> complex:
    """Draw ``graphs`` and the legend as in `plot_trees`, and return their size in inches."""
    drawing_right = drawing_bottom = 0.0
    label_sizes = measure_edge_labels(graphs[0]) * has_edge_labels
    if len(graphs) == 1:
        layouts = [compute_layout(graphs[0], label_sizes)]
    else:
        layouts = compute_aligned_layouts(*graphs)
        remarks = [*remarks, *_ALIGNMENT_REMARKS]
    corners = np.ravel([layout.find_corners(label_sizes) for layout in layouts])
    top_left, bottom_right = find_bounding_box(corners)
    panel_size = bottom_right - top_left
    for index, (graph, layout) in enumerate(zip(graphs, layouts, strict=True)):
        node_colors, color_by_group = assign_node_colors(graph, labels)
        if drawing_right < _PANEL_WRAP_WIDTH:
            panel_left, panel_top = drawing_right + FIGURE_MARGIN, FIGURE_MARGIN
        else:
            panel_left, panel_top = FIGURE_MARGIN, drawing_bottom + FIGURE_MARGIN
        if titles:
            title = titles[index]
            axes.text(
                panel_left,
                panel_top,
                title,
                size=_TITLE_FONT_SIZE,
                weight="bold",
                va="top",
                parse_math=False,
            )
            panel_top += _TITLE_HEIGHT
        renderer = GraphRenderer(axes, panel_left - top_left.real, panel_top - top_left.imag)
        renderer.draw_edges(layout, compute_edge_styles(graph))
        renderer.draw_nodes(layout, graph, node_colors)
        drawing_right = max(
            drawing_right,
            panel_left + max(panel_size.real, _MIN_PANEL_WIDTH) + FIGURE_MARGIN,
        )
        drawing_bottom = max(drawing_bottom, panel_top + panel_size.imag)
    legend_lines = [
        *remarks,
        *iter_legend_lines(graphs[-1], has_edge_labels=bool(layout.label_positions)),
    ]
    if layout.hubs:
        hub_names = format_names(graphs[-1].nodes[hub] for hub in layout.hubs)
        legend_lines.append(f"Light and straight: edges of {hub_names}. They pass behind nodes.")
    legend_renderer = GraphRenderer(axes, FIGURE_MARGIN, drawing_bottom + _LEGEND_TOP_MARGIN)
    width, legend_height = legend_renderer.draw_legend(color_by_group, legend_lines, drawing_right)
    height = drawing_bottom + legend_height
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    return complex(width, height)


def _compute_scale(axes: Axes, size: complex) -> float:
    """Return the factor by which a drawing of ``size`` inches is scaled to fit ``axes``."""
    axes.apply_aspect()
    return axes.get_window_extent().width / axes.figure.dpi / size.real


def _enlarge_figure(figure: Figure, factor: float) -> None:
    """Multiply the size of ``figure`` by ``factor`` and warn, if ``factor`` exceeds 1."""
    if factor > 1:
        width, height = factor * figure.get_size_inches()
        figure.set_size_inches(width, height)
        warnings.warn(
            f"The figure was enlarged to {width:.1f} by {height:.1f} inches, so that the names "
            f"are not smaller than {MIN_FONT_SIZE:g} points.",
            stacklevel=4,
        )


def _rescale_artists(artists: Iterable[Artist], scale: float) -> None:
    """Multiply the font sizes and line widths of ``artists`` by ``scale``, down to a minimum."""
    for artist in artists:
        if isinstance(artist, Text):
            artist.set_fontsize(max(float(artist.get_fontsize()) * scale, 1))
        elif isinstance(artist, Collection):
            line_widths = np.multiply(artist.get_linewidth(), max(scale, _MIN_LINE_WIDTH_SCALE))
            artist.set_linewidth(line_widths.tolist())
