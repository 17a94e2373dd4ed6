"""Drawing a `GraphLayout` and its legend on Matplotlib axes. Names are never parsed as math."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PathCollection, PolyCollection
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from hiddentree.graph import BoolArray, FloatArray, Graph
from hiddentree.output.plots.fonts import select_font_families
from hiddentree.output.plots.rendering import GRAY, TEXT_COLOR
from hiddentree.output.plots.scene import EDGE_FONT_SIZE, GraphLayout, PointArray
from hiddentree.output.plots.styles import EdgeStyles
from hiddentree.output.plots.text import LINE_SPACING, NODE_FONT_SIZE, measure_text_size, wrap_text

_NEGATIVE_EDGE_COLOR = "#d62718"
_DEFAULT_EDGE_COLOR = "#444444"
# A further edge is opaque at most this much, and less if there are many, down to the minimum.
_FURTHER_EDGE_OPACITY_RANGE = 0.25, 0.4
_FURTHER_EDGE_OPACITY_SCALE = 3  # The opacity is this over the square root of their count.
_HUB_EDGE_OPACITY = 0.2
_LABEL_BACKGROUND_STYLE = {"facecolor": "white", "edgecolor": "none", "pad": 0.7, "alpha": 0.9}
_DASHED_LINE_STYLE = 0, (2.5, 1.8)
_DOT_EDGE_SCALE = 0.4  # Of the lines and arrowheads between nodes that are dots.
# These sizes are in points.
_MIN_EDGE_WIDTH = 0.5
_EDGE_WIDTH_RANGE = 1.8
_OUTLINE_WIDTH = 0.8
_MIN_LEGEND_FONT_SIZE = 8
_LEGEND_FONT_SIZE_PER_INCH = 0.7  # Of the drawing's width, so that the legend survives scaling.
# These lengths are in inches.
FIGURE_MARGIN = 0.25
_MAX_LEGEND_SCALING_WIDTH = 30
_MIN_LEGEND_WRAP_WIDTH = 4
_LEGEND_BOTTOM_MARGIN = 0.2
_BOX_CORNER_RADIUS = 0.06
_ARROWHEAD_VERTICES = np.array([-0.12 - 0.05j, 0, -0.12 + 0.05j])  # Pointing right, at 0.
_ALTERNATIVE_CIRCLE_VERTICES = np.asarray(  # Behind that arrowhead.
    -0.18 + 0.032 * np.exp(1j * np.linspace(0, 2 * np.pi, 17)), np.complex128
)


def _to_xy_coordinates(points: ArrayLike) -> FloatArray:
    """Convert complex ``points`` to an array of shape (point count, 2)."""
    complex_points = np.asarray(points)
    return np.stack([complex_points.real, complex_points.imag], axis=-1)


class GraphRenderer:
    """Draws a graph's edges, nodes and legend on ``axes``, whose data units are inches.

    The drawing's top left corner is at (``origin_x``, ``origin_y``).

    ``drawing.js`` finds elements by the SVG ids ``edges``, ``further-edges``, ``nodes``,
    ``edge-label-<edge index>``, ``further-label-<edge index>`` and ``name-<node index>``.
    """

    def __init__(self, axes: Axes, origin_x: float, origin_y: float) -> None:
        self._axes = axes
        self._transform = Affine2D().translate(origin_x, origin_y) + axes.transData

    def draw_edges(self, layout: GraphLayout, styles: EdgeStyles) -> None:
        """Draw each edge's curve, with any arrowhead, circle and label."""
        if not styles.labels:
            return
        scale = 1 if layout.has_names else _DOT_EDGE_SCALE
        colors = np.where(styles.negative_mask, _NEGATIVE_EDGE_COLOR, _DEFAULT_EDGE_COLOR)
        widths = scale * (_MIN_EDGE_WIDTH + _EDGE_WIDTH_RANGE * styles.relative_strengths)

        def draw_curves(edge_mask: BoolArray, **style: Any) -> None:
            """Draw the edges in ``edge_mask``. ``style`` has keywords of `LineCollection`."""
            curves = [layout.edge_curves[edge] for edge in np.flatnonzero(edge_mask).tolist()]
            dashed_mask = styles.low_support_mask[edge_mask]
            collection = LineCollection(
                list(map(_to_xy_coordinates, curves)),
                colors=colors[edge_mask],
                linewidths=widths[edge_mask],
                linestyles=[_DASHED_LINE_STYLE if is_dashed else "-" for is_dashed in dashed_mask],
                **style,
            )
            self._add_collection(collection)

        if further_count := styles.further_mask.sum():
            opacity = _FURTHER_EDGE_OPACITY_SCALE / np.sqrt(further_count)
            opacity = np.clip(opacity, *_FURTHER_EDGE_OPACITY_RANGE)
            draw_curves(styles.further_mask, gid="further-edges", alpha=opacity)
        opacities = np.ones(len(colors))
        opacities[layout.hub_edges] = _HUB_EDGE_OPACITY
        draw_curves(~styles.further_mask, gid="edges", alpha=opacities[~styles.further_mask])

        def draw_end_marks(
            edge_mask: BoolArray, vertices: PointArray, filled_mask: BoolArray | bool, gid: str
        ) -> None:
            """Draw the polygon ``vertices`` at the arrowhead of each edge in ``edge_mask``."""
            arrowheads = (layout.arrowheads[edge] for edge in np.flatnonzero(edge_mask).tolist())
            collection = PolyCollection(
                [_to_xy_coordinates(tip + scale * unit * vertices) for tip, unit in arrowheads],
                facecolors=np.where(filled_mask, colors, "white")[edge_mask],
                edgecolors=colors[edge_mask],
                linewidths=scale * _OUTLINE_WIDTH,
                zorder=2.2,  # Above the edges, and below the nodes.
                gid=gid,
            )
            self._add_collection(collection)

        draw_end_marks(styles.lagged_mask, _ARROWHEAD_VERTICES, styles.oriented_mask, "arrowheads")
        if styles.alternative_mask.any():
            draw_end_marks(
                styles.alternative_mask, _ALTERNATIVE_CIRCLE_VERTICES, False, "alternatives"
            )
        for edge, position in layout.label_positions.items():
            is_further = styles.further_mask[edge]
            self._draw_text(
                position,
                styles.labels[edge],
                EDGE_FONT_SIZE,
                color=GRAY if is_further else TEXT_COLOR,
                bbox=_LABEL_BACKGROUND_STYLE,
                gid=f"{'further' if is_further else 'edge'}-label-{edge}",
            )

    def draw_nodes(self, layout: GraphLayout, graph: Graph, colors: list[str]) -> None:
        """Draw every node in its entry of ``colors``: a rounded box around its name, or a dot."""
        boxes = []
        for node, name in enumerate(graph.nodes):
            center, size = layout.node_positions[node], layout.node_sizes[node]
            corner = center - size / 2
            box_style = BoxStyle.Round(pad=0, rounding_size=min(_BOX_CORNER_RADIUS, size.imag / 2))
            boxes.append(box_style(corner.real, corner.imag, size.real, size.imag, 1))
            if layout.has_names:
                color = "white" if node < graph.observed_count else TEXT_COLOR
                self._draw_text(center, wrap_text(name), color=color, gid=f"name-{node}")
        self._draw_node_shapes(boxes, graph, colors)

    def draw_legend(
        self, color_by_group: Mapping[str, str], legend_lines: Sequence[str], drawing_width: float
    ) -> tuple[float, float]:
        """Draw an entry for each group in ``color_by_group``, and then the ``legend_lines``.

        Return the width and height of the legend. The width is at least ``drawing_width``, and all
        lengths are in inches.
        """
        scaling_width = min(drawing_width, _MAX_LEGEND_SCALING_WIDTH)
        font_size = max(_MIN_LEGEND_FONT_SIZE, _LEGEND_FONT_SIZE_PER_INCH * scaling_width)
        wrap_width = max(drawing_width - 2 * FIGURE_MARGIN, _MIN_LEGEND_WRAP_WIDTH)
        spacing = measure_text_size("", font_size).imag
        entries = [(f"● {group}", color) for group, color in color_by_group.items()]
        entries += [(legend_line, GRAY) for legend_line in legend_lines]
        left = top = right = bottom = 0.0
        for index, (entry, color) in enumerate(entries):
            text = wrap_text(entry, wrap_width, font_size)
            size = measure_text_size(text, font_size)
            if index >= len(color_by_group) or left + size.real > wrap_width:
                left, top = 0.0, bottom
            position = complex(left, top + size.imag / 2)
            self._draw_text(position, text, font_size, color=color, ha="left")
            right = max(right, left + size.real)
            bottom = max(bottom, top + size.imag)
            left += size.real + spacing
        return max(drawing_width, right + 2 * FIGURE_MARGIN), bottom + _LEGEND_BOTTOM_MARGIN

    def _draw_node_shapes(self, shapes: list[Path], graph: Graph, colors: list[str]) -> None:
        """Draw ``shapes``, one per node: filled for an observed node, hollow for a hidden one."""
        observed_colors = colors[: graph.observed_count]
        hidden_count = len(graph.hidden_nodes)
        collection = PathCollection(
            shapes,
            facecolors=observed_colors + ["white"] * hidden_count,
            edgecolors=observed_colors + [TEXT_COLOR] * hidden_count,
            linewidths=_OUTLINE_WIDTH,
            zorder=2.5,  # Above the edges, and below the text.
            gid="nodes",
        )
        self._add_collection(collection)

    def _add_collection(self, collection: Collection) -> None:
        """Add ``collection`` to the axes, translated to this drawing's origin."""
        collection.set_transform(self._transform)
        self._axes.add_collection(collection, autolim=False)

    def _draw_text(
        self, position: complex, text: str, font_size: float = NODE_FONT_SIZE, **style: Any
    ) -> None:
        """Draw ``text``, centered on ``position``. ``style`` has keywords of `Axes.text`."""
        default_style: dict[str, Any] = {"color": TEXT_COLOR, "ha": "center", "va": "center"}
        self._axes.text(
            position.real,
            position.imag,
            text,
            size=font_size,
            family=select_font_families(text),
            parse_math=False,
            linespacing=LINE_SPACING,
            transform=self._transform,
            **default_style | style,
        )
