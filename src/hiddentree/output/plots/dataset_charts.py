"""Seaborn charts of a dataset's noisy copies, and of its edges' strengths."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hiddentree.output.plots.axes import (
    LineStyle,
    create_panels,
    draw_legend_under_axes,
    draw_lines,
    format_size_axis,
    select_line_values,
)
from hiddentree.output.plots.rendering import GRAY, TEXT_COLOR

_MAX_MARKER_COUNT = 12  # Per line.


def plot_edge_strengths(edges: pd.DataFrame) -> Figure:
    """Plot the absolute ``strength`` and any ``support`` in the edge table ``edges``, by rank."""
    figure, ((axes,),) = create_panels(1, 1)
    values = edges[edges.columns.intersection(["strength", "support"])].astype(float).abs()
    sns.scatterplot(
        values.set_axis(np.arange(len(edges)) + 1),
        palette={"strength": TEXT_COLOR, "support": "0.6"},
        linewidth=0,
        ax=axes,
    )
    axes.set(xlabel="edge, strongest first", ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_wrong_edges(scores: pd.DataFrame) -> Figure:
    """Plot the mean number of wrong edges in trees learned from noisy copies of a dataset.

    ``scores`` has ``wrong_edges`` for each added flip probability ``flip`` and row count ``n``.
    Each of these two is the x axis of one panel. The column ``random_tree`` is the baseline.
    """
    figure, ((noise_axes, size_axes),) = create_panels(1, 2, sharey=True)
    panels = (noise_axes, "flip", "n", "n = {:,}"), (size_axes, "n", "flip", "q = {:.3g}")
    for axes, x_column, line_column, label_format in panels:
        line_values = select_line_values(scores[line_column])
        colors = sns.color_palette("viridis", len(line_values) + 1)  # The last is too light.
        styles = {
            label_format.format(value): LineStyle(colors[index], index)
            for index, value in enumerate(line_values)
        }
        table = scores[scores[line_column].isin(line_values)]
        table = table.assign(line=table[line_column].map(label_format.format))
        marker_stride = table[x_column].nunique() // _MAX_MARKER_COUNT + 1
        draw_lines(axes, table, x_column, "wrong_edges", styles, markevery=marker_stride)
        axes.axhline(scores["random_tree"].iloc[0], color=GRAY, ls=":", label="random tree")
        draw_legend_under_axes(axes, column_count=3)
    noise_axes.set(xlabel="added flip probability q, or its equivalent", ylabel="mean wrong edges")
    format_size_axis(size_axes, scores["n"], "rows n, of those with no missing value")
    figure.set_figheight(4.5)
    return figure
