"""The heatmap of a fit's factor loadings, and the order and colors that its page shares."""

from functools import partial
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
lazy import pandas as pd

from hiddentree.output.plots.rendering import GRAY, TEXT_COLOR
from hiddentree.output.plots.text import wrap_axis_names

# A negative loading is red, as a negative edge is.
_COLOR_SCALE = ScalarMappable(Normalize(-1, 1), colormaps["RdBu"])
_MIN_DARK_LOADING = 0.6  # In absolute value. The text on a darker cell is white.
_MAX_PANEL_ROW_COUNT = 60
_MAX_PLOTTED_ROW_COUNT = 600
_NAME_OFFSET = 0.05  # In cell widths.
# Lengths are in inches.
_ANNOTATED_CELL_WIDTH = 0.55
_PLAIN_CELL_WIDTH = 0.25
_PANEL_MARGIN = 0.3
_FIGURE_MARGINS = 1.2, 0.8  # For the color bar, and for the headings.
_MIN_FIGURE_SIZE = 3.2, 2.4


def sort_loadings(loadings: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of ``loadings`` by their strongest factor, then by decreasing magnitude.

    >>> sort_loadings(pd.DataFrame([[0.1, 0.5], [0.4, 0], [-0.8, 0.3]])).index.tolist()
    [2, 1, 0]
    """
    magnitudes = np.nan_to_num(abs(loadings.to_numpy(float)))
    if not magnitudes.size:
        return loadings
    return loadings.iloc[np.lexsort((-magnitudes.max(axis=1), magnitudes.argmax(axis=1)))]


def get_cell_colors(loading: float) -> tuple[str, str]:
    """Return the background color and the text color of the cell of ``loading``."""
    background = _COLOR_SCALE.to_rgba(np.nan_to_num([loading]))[0]
    return to_hex(tuple(background)), "white" if abs(loading) > _MIN_DARK_LOADING else TEXT_COLOR


def plot_loadings(loadings: pd.DataFrame) -> Figure:
    """Plot ``loadings``, of shape (columns, factors), as a heatmap in `sort_loadings` order.

    More than `_MAX_PANEL_ROW_COUNT` columns are split among panels, without the cells' numbers. Of
    more than `_MAX_PLOTTED_ROW_COUNT`, only those with the largest loadings are plotted.
    """
    figure = Figure(_MIN_FIGURE_SIZE, layout=None if loadings.empty else "constrained")
    if loadings.empty:
        figure.text(0.5, 0.5, "The fit has no factor.", ha="center", color=GRAY)
        return figure
    if len(loadings) > _MAX_PLOTTED_ROW_COUNT:
        title = f"The {_MAX_PLOTTED_ROW_COUNT} of {len(loadings):,} columns that load most"
        figure.suptitle(title)
        order = np.argsort(-loadings.abs().max(axis=1).to_numpy())
        loadings = loadings.iloc[order[:_MAX_PLOTTED_ROW_COUNT]]
    loadings = sort_loadings(loadings)
    panel_count = ceil(len(loadings) / _MAX_PANEL_ROW_COUNT)
    row_count = ceil(len(loadings) / panel_count)
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    for index, axes in enumerate(panels):
        rows = loadings.iloc[index * row_count : (index + 1) * row_count]
        _draw_heatmap(axes, rows, is_annotated=panel_count == 1)
        axes.set_ylim(row_count, 0)
    figure.colorbar(_COLOR_SCALE, ax=panels, label="loading", ticks=[-1, -0.5, 0, 0.5, 1])
    cell_width = _ANNOTATED_CELL_WIDTH if panel_count == 1 else _PLAIN_CELL_WIDTH
    names = wrap_axis_names(loadings.index)
    panel_width = names.width + cell_width * loadings.shape[1] + _PANEL_MARGIN
    size = np.add((panel_count * panel_width, row_count * names.row_height), _FIGURE_MARGINS)
    figure.set_size_inches(*np.maximum(size, _MIN_FIGURE_SIZE))
    return figure


def _draw_heatmap(axes: Axes, loadings: pd.DataFrame, *, is_annotated: bool) -> None:
    """Draw a cell for each of ``loadings`` on ``axes``, with its value if ``is_annotated``."""
    values = loadings.to_numpy(float)
    axes.pcolormesh(values, vmin=-1, vmax=1, cmap=_COLOR_SCALE.cmap)
    axes.set_axis_off()  # Hundreds of ticks take seconds to draw.
    names = wrap_axis_names(loadings.index)
    draw_text = partial(axes.text, size=names.font_size, parse_math=False, va="center")
    for column, name in enumerate(loadings.columns):
        draw_text(column + 0.5, -0.5, name, ha="center")
    for row, name in enumerate(names.texts):
        draw_text(-_NAME_OFFSET, row + 0.5, name, ha="right")
    if not is_annotated:
        return
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        text = f"{value:z.2f}".replace("-", "−")
        draw_text(column + 0.5, row + 0.5, text, ha="center", color=get_cell_colors(value)[1])
