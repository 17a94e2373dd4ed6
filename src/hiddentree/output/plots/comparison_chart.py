"""The chart of a comparison of groups: each edge's strength in every group, and its p-value."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddentree.number_formats import format_p_clause
from hiddentree.output.plots.axes import LEGEND_FONT_SIZE, MARKERS, create_panels
from hiddentree.output.plots.edge_labels import (
    estimate_label_size,
    format_edge_labels,
    label_edge_rows,
    shorten_name,
)
from hiddentree.output.plots.edge_matrix import plot_directed_groups
from hiddentree.output.plots.rendering import GRAY, TEXT_COLOR
from hiddentree.output.plots.styles import GROUP_COLORS

_STRENGTH_PREFIX = "strength_"
_MAX_EDGE_COUNT = 30
_MAX_GROUP_NAME_LENGTH = 28
_MAX_LEGEND_COLUMN_COUNT = 4


def plot_group_comparison(table: pd.DataFrame) -> Figure:
    """Plot a row of markers for each of the first `_MAX_EDGE_COUNT` edges of ``table``.

    ``table`` has ``source``, ``target``, ``strength_<group>`` for each group, ``scale``,
    ``p_value`` and ``overall_p_value``. A row without a ``p_value`` is no edge. An edge's label
    names its scale, unless that is a correlation. A directed comparison has no p-values, and is
    plotted by `plot_directed_groups`.
    """
    if "p_value" not in table:
        return plot_directed_groups(table)
    all_edges = table.dropna(subset="p_value")
    edges = all_edges.head(_MAX_EDGE_COUNT)
    strengths = edges.filter(regex=f"^{_STRENGTH_PREFIX}").astype(float)
    positions = np.arange(len(edges))
    figure, ((axes,),) = create_panels(1, 1)
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.hlines(positions, strengths.min(axis=1), strengths.max(axis=1), color=GRAY)
    handles = [
        axes.scatter(strengths[name], positions, color=color, marker=marker, zorder=3)
        for name, color, marker in zip(strengths, cycle(GROUP_COLORS), cycle(MARKERS), strict=False)
    ]
    edge_labels = [
        label if scale == "correlation" else f"{label} ({scale})"
        for label, scale in zip(format_edge_labels(edges), edges["scale"], strict=True)
    ]
    label_edge_rows(axes, edge_labels, edges["p_value"])
    axes.set_xlabel("strength")
    title = f"Any difference in dependence: {format_p_clause(table['overall_p_value'].iloc[0])}"
    if len(edges) < len(all_edges):
        title += f"\nThe {len(edges)} most different of {len(all_edges):,} edges"
    elif edges.empty:
        title += "\nNo edge joins two columns"
    axes.set_title(title, size="medium", color=TEXT_COLOR)
    legend = figure.legend(
        handles,
        [
            shorten_name(name.removeprefix(_STRENGTH_PREFIX), _MAX_GROUP_NAME_LENGTH)
            for name in strengths
        ],
        fontsize=LEGEND_FONT_SIZE,
        loc="outside lower center",
        ncols=_MAX_LEGEND_COLUMN_COUNT,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    label_width, row_height = estimate_label_size(edge_labels)
    row_count = len(edges) + len(handles) // _MAX_LEGEND_COLUMN_COUNT
    figure.set_size_inches(max(8, 5 + label_width), 1.8 + row_height * row_count)
    return figure
