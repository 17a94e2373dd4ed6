"""The charts of a directed fit: its pair scores, and its hidden processes' trajectories."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure

from hiddentree.output.plots.axes import create_panels
from hiddentree.output.plots.rendering import BLUE, GRAY
from hiddentree.output.plots.text import replace_control_characters, wrap_axis_names

MAX_PLOTTED_STEP_COUNT = 1000  # More steps than pixels make a trajectory a solid band.
_MAX_PLOTTED_TRAJECTORY_COUNT = 8
_MAX_PLOTTED_PROCESS_COUNT = 60
_SCORE_TICKS = 0, 2, 5, 10, 30, 100, 300
_LINEAR_SCORE_RANGE = 5  # The color scale is nearly linear up to here, and then logarithmic.
_MIN_SCORE_LIMIT = 10  # Of the color scale, so that a fit without evidence looks pale.
# Lengths are in inches.
_MIN_HEATMAP_SIZE = 3
_HEATMAP_MARGINS = 1.6, 0.9  # For the color bar, and for the title and axis labels.
_TRAJECTORY_FIGURE_WIDTH = 9
_TRAJECTORY_PANEL_HEIGHT = 1.3


def plot_pair_scores(
    pair_scores: pd.DataFrame, lagged_edges: Collection[tuple[Hashable, Hashable]]
) -> Figure:
    """Plot ``pair_scores``, indexed [source, target], as a heatmap with a dot at ``lagged_edges``.

    Of more than `_MAX_PLOTTED_PROCESS_COUNT` processes, only those with the highest scores are
    plotted.
    """
    scores = pair_scores.to_numpy()
    max_scores = np.maximum(scores.max(axis=0), scores.max(axis=1))
    indices = np.sort(np.argsort(-max_scores, kind="stable")[:_MAX_PLOTTED_PROCESS_COUNT])
    names = pair_scores.index[indices].tolist()
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    norm = AsinhNorm(_LINEAR_SCORE_RANGE, 0, max(scores.max(), _MIN_SCORE_LIMIT))
    cells = np.ma.masked_array(scores[np.ix_(indices, indices)], np.eye(len(names), dtype=bool))
    axes.set_facecolor("0.85")  # It shows on the diagonal.
    image = axes.imshow(cells, norm=norm, cmap="Blues", interpolation="none")
    figure.colorbar(image, label="−log₁₀ p", ticks=_SCORE_TICKS, format="%d", shrink=0.8)
    edge_set = set(lagged_edges)
    rows, columns = np.argwhere([[(u, v) in edge_set for v in names] for u in names]).T
    axes.plot(columns, rows, "o", markersize=4, markerfacecolor="white", markeredgecolor="black")
    labels = wrap_axis_names(names)
    axes.set_xticks(
        range(len(names)), labels.texts, size=labels.font_size, parse_math=False, rotation=90
    )
    axes.set_yticks(range(len(names)), labels.texts, size=labels.font_size, parse_math=False)
    title = "Dot: a lagged edge of the fit."
    if len(names) < len(scores):
        title += f" Shown: the {len(names)} of {len(scores):,} processes that score highest."
    axes.set_title(title, size="small", color=GRAY)
    axes.set(xlabel="target", ylabel="source")
    size = max(_MIN_HEATMAP_SIZE, labels.row_height * len(names)) + labels.width
    figure.set_size_inches(*np.add(size, _HEATMAP_MARGINS))
    return figure


def plot_trajectories(trajectories: pd.DataFrame) -> Figure:
    """Plot each of the first columns of ``trajectories`` against its index, in a panel of its own.

    Each column is a hidden process. There are at most `_MAX_PLOTTED_TRAJECTORY_COUNT` panels.
    """
    process_count = trajectories.shape[1]
    if not process_count:
        figure = Figure((4, 1))
        figure.text(0.5, 0.5, "The fit has no hidden process.", ha="center", color=GRAY)
        return figure
    panel_count = min(process_count, _MAX_PLOTTED_TRAJECTORY_COUNT)
    figure, panels = create_panels(panel_count, 1, sharex=True, sharey=True)
    for axes, (name, values) in zip(panels.flat, trajectories.items(), strict=False):
        axes.plot(values.index, values, color=BLUE, linewidth=0.7)
        axes.set(ylabel=name, xmargin=0)
    axes.set_xlabel(replace_control_characters(trajectories.index.name), parse_math=False)
    if panel_count < process_count:
        figure.suptitle(f"The first {panel_count} of {process_count:,} hidden processes")
    figure.set_size_inches(_TRAJECTORY_FIGURE_WIDTH, _TRAJECTORY_PANEL_HEIGHT * (panel_count + 0.5))
    return figure
