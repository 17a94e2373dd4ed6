"""Panels, lines and legends common to all charts. For print, lines differ in more than color."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from matplotlib.typing import ColorType

LEGEND_FONT_SIZE = "small"
MARKERS = "os^Dv<>P"
DASH_PATTERNS: tuple[tuple[float, ...], ...] = ((), (4, 1.5), (1, 1), (3, 1.25, 1, 1.25))
_MAX_LINE_COUNT = len(MARKERS)
_MAX_INNER_LEGEND_LENGTH = 6
_MIN_GEOMETRIC_STEP_RATIO = 2.5  # Of the last step between sizes to the first.
_MAX_SIZE_TICK_COUNT = 6
_MIN_DECADE_TICK_RATIO = 30  # A logarithmic axis over a smaller ratio shows too few powers of ten.
_SCALED_RC_PARAMS: tuple[Any, ...] = (
    "font.size",
    "lines.linewidth",
    "lines.markersize",
    "axes.linewidth",
    "axes.labelpad",
    "axes.titlepad",
    "grid.linewidth",
    "xtick.major.pad",
    "ytick.major.pad",
)


class LineStyle(NamedTuple):
    """A line's color, and its indices into `MARKERS` and `DASH_PATTERNS`, which are cyclic."""

    color: ColorType
    marker_index: int = 0
    dash_index: int = 0


def create_panels(row_count: int, column_count: int, **subplot_options: Any) -> tuple[Figure, Any]:
    """Return a figure and its array of axes, of shape (``row_count``, ``column_count``).

    ``subplot_options`` are keywords of `Figure.subplots`, such as ``sharey``.
    """
    size_inches = max(6.4, 4.9 * column_count), 0.4 + 3.4 * row_count
    figure = Figure(figsize=size_inches, layout="constrained")
    with sns.axes_style("whitegrid"):
        panels = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    for axes in panels.flat:
        axes.tick_params(which="both", length=0, grid_color="0.85")
    return figure, panels


def draw_lines(
    axes: Axes,
    table: pd.DataFrame,
    x_column: str,
    y_column: str,
    styles: Mapping[str, LineStyle],
    **line_options: Any,
) -> None:
    """Draw ``y_column`` against ``x_column``, with a line for each label in ``table["line"]``.

    ``styles`` maps each label to its style, in legend order. ``line_options`` are keywords of
    `seaborn.lineplot`.
    """
    sns.lineplot(
        table,
        x=x_column,
        y=y_column,
        hue="line",
        style="line",
        hue_order=list(styles),
        style_order=list(styles),
        palette={label: style.color for label, style in styles.items()},
        markers=[MARKERS[style.marker_index % len(MARKERS)] for style in styles.values()],
        dashes=[DASH_PATTERNS[style.dash_index % len(DASH_PATTERNS)] for style in styles.values()],
        estimator=None,
        ax=axes,
        markeredgewidth=0,
        **line_options,
    )
    if len(styles) > _MAX_INNER_LEGEND_LENGTH:
        draw_legend_under_axes(axes, column_count=2)
    elif axes.get_legend():
        axes.legend(fontsize=LEGEND_FONT_SIZE, handlelength=3)


def draw_legend_under_axes(axes: Axes, column_count: int) -> None:
    """Draw the legend of ``axes`` under its x label, in ``column_count`` columns."""
    axes.legend(
        fontsize=LEGEND_FONT_SIZE,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=column_count,
        frameon=False,
    )


def scale_chart_style(scale: float) -> None:
    """Multiply the global rcParams of font, line, marker and padding sizes by ``scale``."""
    matplotlib.rcParams.update({key: scale * matplotlib.rcParams[key] for key in _SCALED_RC_PARAMS})


def draw_intervals(
    axes: Axes, table: pd.DataFrame, x_column: str, styles: Mapping[str, LineStyle]
) -> None:
    """Shade each line's confidence band, from ``table["low"]`` to ``table["high"]``.

    ``table``, ``x_column`` and ``styles`` are as in `draw_lines`.
    """
    for label, line_rows in table.groupby("line"):
        color = styles[label].color
        axes.fill_between(
            line_rows[x_column], line_rows["low"], line_rows["high"], color=color, alpha=0.15, lw=0
        )


def move_legend_below(axes: Axes, column_count: int) -> None:
    """Move the legend of ``axes`` below the whole figure, in ``column_count`` columns."""
    axes.legend().remove()
    figure = axes.get_figure()
    assert figure is not None
    figure.legend(
        *axes.get_legend_handles_labels(),
        fontsize=LEGEND_FONT_SIZE,
        loc="outside lower center",
        ncols=column_count,
        handlelength=3,
        frameon=False,
    )


def format_size_axis(axes: Axes, sizes: Sequence[float], label: str) -> None:
    """Set the x axis's ``label`` and ticks, with a log scale if ``sizes`` grow geometrically."""
    ticks = np.unique(sizes)
    steps = np.diff(ticks)
    if len(steps) > 1 and steps[-1] > _MIN_GEOMETRIC_STEP_RATIO * steps[0]:
        axes.set_xscale("log")
        if len(ticks) <= _MAX_SIZE_TICK_COUNT or ticks[-1] < _MIN_DECADE_TICK_RATIO * ticks[0]:
            axes.set_xticks(ticks[:: ceil(len(ticks) / _MAX_SIZE_TICK_COUNT)])
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axes.set_xlabel(label)


def select_line_values(values: pd.Series) -> list[Any]:
    """Return up to `_MAX_LINE_COUNT` distinct ``values``, sorted and evenly spaced in rank."""
    distinct_values = np.sort(values.unique())
    indices = np.linspace(0, len(distinct_values) - 1, _MAX_LINE_COUNT).round().astype(int)
    return list(distinct_values[np.unique(indices)].tolist())
