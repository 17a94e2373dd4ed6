"""The chart that compares fits: a column for each, under a header, and a row for each edge."""

from collections.abc import Callable
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from hiddentree.number_formats import format_floored_percent, format_p_value
from hiddentree.output.plots.axes import LEGEND_FONT_SIZE
from hiddentree.output.plots.edge_labels import (
    estimate_label_size,
    format_edge_labels,
    shorten_name,
)
from hiddentree.output.plots.rendering import TEXT_COLOR
from hiddentree.output.plots.styles import GROUP_COLORS

_KEY_COLUMNS = ["source", "target", "is_directed"]
_STRENGTH_PREFIX = "strength_"
_MAX_EDGE_COUNT = 40
_MAX_WIDE_COLUMN_COUNT = 12  # More columns are narrow: their header is rotated, with no numbers.
_HEADER_LINE_LENGTH = 16
_MAX_HEADER_LENGTH = 44
_TITLE_LINE_LENGTH = 80
_MIN_OPACITY = 0.15  # So that the weakest edge differs from none.
_MAX_DARK_TEXT_OPACITY = 0.65
# The label and the format of each measure of sweep.csv that the header shows.
_MEASURE_FORMATS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "n": ("rows of an edge, at most", "{:,.0f}".format),
    "edges": ("edges", "{:,.0f}".format),
    "hidden_nodes": ("hidden nodes", "{:,.0f}".format),
    "factors": ("factors", "{:,.0f}".format),
    "explained_fraction": ("dependence explained", format_floored_percent),
    "f1": ("F1 against the true edges", "{:.2f}".format),
    "edges_within_a_group": ("edges within a label", "{:.0%}".format),
    "group_p_value": ("p-value of a group difference", format_p_value),
    "rating": ("rating", str),
}


def plot_sweep(fits: pd.DataFrame, pairs: pd.DataFrame) -> Figure:
    """Plot the tables ``fits`` and ``pairs`` of a sweep: sweep.csv and sweep_pairs.csv."""
    fits = fits.set_index("fit")
    header = fits.loc[:, :"edges"].iloc[:, :-1].fillna("")
    option_count = header.shape[1]
    for name, (label, format_value) in _MEASURE_FORMATS.items():
        if name in fits and (name == "edges" or fits[name].dropna().astype(bool).any()):
            header[label] = fits[name].map(format_value, na_action="ignore").fillna("")
    header.loc[fits["not_fitted"].notna(), "rating"] = "not fitted"
    subtitle = "A hidden node counts as its closest column." if fits["hidden_nodes"].any() else ""
    return _plot_edge_matrix(header, option_count, pairs, fits["not_fitted"].notna(), subtitle)


def plot_directed_groups(table: pd.DataFrame) -> Figure:
    """Plot ``table``, the comparison.csv of a directed dataset."""
    names = [name for name in table if str(name).startswith(_STRENGTH_PREFIX)]
    header = pd.DataFrame(
        {
            "group": [str(name).removeprefix(_STRENGTH_PREFIX) for name in names],
            "edges": table[names].count().map("{:,}".format),
        }
    )
    pairs = table.melt([*_KEY_COLUMNS, "scale"], names, "fit", "strength").dropna(subset="strength")
    subtitle = "Each group is fitted alone; no difference is tested."
    return _plot_edge_matrix(header, 1, pairs, [False] * len(names), subtitle)


def _plot_edge_matrix(
    header: pd.DataFrame,
    option_count: int,
    pairs: pd.DataFrame,
    failed_mask: ArrayLike,
    subtitle: str,
) -> Figure:
    """Plot the ``strength`` of each row of ``pairs`` in the column of its ``fit``.

    ``header`` has a row of text for each fit, whose first ``option_count`` cells are bold. At most
    `_MAX_EDGE_COUNT` edges are shown: first those that some fits lack. The columns in
    ``failed_mask`` have no fit, and are gray.
    """
    pairs = pairs.assign(magnitude=pairs["strength"].astype(float).abs())
    pairs["shade"] = pairs["magnitude"] / pairs.groupby("scale")["magnitude"].transform("max")
    edges = pairs.groupby(_KEY_COLUMNS).agg(count=("fit", "size"), shade=("shade", "mean"))
    edges["is_common"] = edges["count"] == len(header) - np.count_nonzero(failed_mask)
    shown_edges = edges.sort_values(["is_common", "shade"], ascending=[True, False], kind="stable")
    shown_edges = shown_edges.head(_MAX_EDGE_COUNT).reset_index()[_KEY_COLUMNS]
    cells = pairs.merge(shown_edges.reset_index(names="row"))
    cells["column"] = header.index.get_indexer(pd.Index(cells["fit"]))

    figure = Figure(layout="constrained")
    header_axes, axes = figure.subplots(2, sharex=True)
    is_wide = len(header) <= _MAX_WIDE_COLUMN_COUNT
    column_width, header_height = _draw_header(header_axes, header, option_count, is_wide)
    _draw_cells(axes, cells, (max(len(shown_edges), 1), len(header)), is_wide)
    for column_index in np.flatnonzero(failed_mask):
        axes.axvspan(column_index, column_index + 1, color="0.85", linewidth=0)
    labels = format_edge_labels(shown_edges)
    axes.set_yticks(np.arange(len(labels)) + 0.5, labels, parse_math=False, size=LEGEND_FONT_SIZE)
    for panel in header_axes, axes:
        panel.set(xticks=[], frame_on=False)
        panel.tick_params(length=0)

    title = f"Edges in every fit: {edges['is_common'].sum():,} of {len(edges):,}."
    if len(shown_edges) < len(edges):
        title += f" Shown: {len(shown_edges)}, first the strongest that differ."
    if not is_wide:
        title += " Darker is stronger."
    title_lines = [fill(title, _TITLE_LINE_LENGTH), subtitle]
    if shown_edges["is_directed"].any():
        title_lines.append("An arrow is a lagged edge, whose reverse may not be excluded.")
    figure.suptitle("\n".join(filter(None, title_lines)), size="medium", color=TEXT_COLOR)
    label_width, _ = estimate_label_size([*labels, *header])
    matrix_height = estimate_label_size(labels)[1] * max(len(labels), 1)
    axes.get_gridspec().set_height_ratios([header_height, matrix_height])
    figure.set_size_inches(
        max(6.4, 0.4 + label_width + column_width * len(header)),
        1.1 + header_height + matrix_height,
    )
    return figure


def _draw_header(
    axes: Axes, header: pd.DataFrame, option_count: int, is_wide: bool
) -> tuple[float, float]:
    """Draw the transpose of ``header``; return the width of a column and the height, in inches.

    The first ``option_count`` rows are bold. Unless ``is_wide``, the text is rotated.
    """
    column_width = 0.0
    boundaries = [0.0]
    for row_index, (_, values) in enumerate(header.items()):
        texts = [shorten_name(value, _MAX_HEADER_LENGTH) for value in values]
        if is_wide:
            texts = [fill(text, _HEADER_LINE_LENGTH) for text in texts]
        length, thickness = estimate_label_size(texts)
        length = 1.15 * length + 0.12  # With room for bold type, and a gap.
        column_width = max(column_width, length if is_wide else thickness)
        boundaries.append(boundaries[-1] + (thickness if is_wide else length))
        for column_index, text in enumerate(texts):
            axes.text(
                column_index + 0.5,
                np.mean(boundaries[-2:]),
                text,
                ha="center",
                va="center",
                size=LEGEND_FONT_SIZE,
                weight="bold" if row_index < option_count else "normal",
                rotation=0 if is_wide else 90,
                parse_math=False,
                in_layout=False,
            )
    midpoints = np.convolve(boundaries, [0.5, 0.5], "valid")
    axes.set_yticks(midpoints, list(header), size=LEGEND_FONT_SIZE)
    axes.set_ylim(boundaries[-1], 0)
    return column_width, boundaries[-1]


def _draw_cells(axes: Axes, cells: pd.DataFrame, shape: tuple[int, int], is_wide: bool) -> None:
    """Draw ``cells`` in a grid of ``shape``, with a hue for each scale, and numbers if wide."""
    color_by_scale = dict(zip(cells["scale"].unique(), cycle(GROUP_COLORS), strict=False))
    colors = np.zeros((*shape, 4))
    for cell in cells.to_dict("records"):
        opacity = _MIN_OPACITY + (1 - _MIN_OPACITY) * np.nan_to_num(cell["shade"])
        colors[cell["row"], cell["column"]] = to_rgba(color_by_scale[cell["scale"]], opacity)
        if is_wide and not np.isnan(cell["magnitude"]):
            axes.text(
                cell["column"] + 0.5,
                cell["row"] + 0.5,
                f"{cell['strength']:#.2g}".replace("-", "−"),
                ha="center",
                va="center_baseline",
                size=LEGEND_FONT_SIZE,
                color="white" if opacity > _MAX_DARK_TEXT_OPACITY else TEXT_COLOR,
                in_layout=False,
            )
    axes.pcolormesh(colors, edgecolors="0.9", linewidth=0.5)
    axes.set_ylim(shape[0], 0)
    handles = [Patch(color=color, label=scale) for scale, color in color_by_scale.items()]
    axes.figure.legend(
        handles=[*handles, Patch(facecolor="white", edgecolor="0.8", label="no edge")],
        fontsize=LEGEND_FONT_SIZE,
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
