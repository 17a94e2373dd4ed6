"""The chart of a dataset's windows: their strength, their survival, and the edges that changed."""

from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hiddentree.number_formats import format_p_clause
from hiddentree.output.plots.axes import LEGEND_FONT_SIZE, create_panels
from hiddentree.output.plots.edge_labels import (
    estimate_label_size,
    format_edge_labels,
    label_edge_rows,
)
from hiddentree.output.plots.rendering import BLUE, GRAY, TEXT_COLOR

_MAX_PEAK_COUNT = 3
_MIN_PEAK_QUANTILE = 0.75  # Lower local maxima are not labeled.
# Labeled peaks are a tenth of the windows apart, so that the labels do not overlap.
_PEAK_SEPARATION_DIVISOR = 10
_MAX_DAY_LABEL_SPAN_DAYS = 700  # Over a longer span, a peak is labeled by its month and year.
_MAX_CHANGE_COUNT = 10
_MAX_BAND_RADIUS = 0.45  # In rows of the panel of changes.
_PANEL_HEIGHT = 2.3  # In inches.


def plot_windows(summary: pd.DataFrame, baseline: pd.DataFrame, changes: pd.DataFrame) -> Figure:
    """Plot the mean strength and the survival of successive windows' edges, and their changes.

    The tables are those of `hiddentree.study.stages.windows.learn_windows`. If the windows have
    dates, the peaks of the strength are labeled with them.
    """
    changes = changes.head(_MAX_CHANGE_COUNT)
    labels = [
        f"{label}  ({change['correlation_inside']:.2f} vs {change['correlation_outside']:.2f})"
        for label, change in zip(
            format_edge_labels(changes), changes.to_dict("records"), strict=True
        )
    ]
    label_width, row_height = estimate_label_size(labels)
    heights = [_PANEL_HEIGHT, _PANEL_HEIGHT]
    if len(changes):
        heights.append(max(row_height * len(changes), _PANEL_HEIGHT / 2))
    figure, panels = create_panels(len(heights), 1, sharex=True, height_ratios=heights)
    strength_axes, survival_axes = panels[:2, 0]
    is_dated = summary["end"].dtype.kind == "O"
    start, end = _parse_period(summary)
    table = summary.assign(midpoint=start + (end - start) / 2)
    for axes, column in ((strength_axes, "mean_strength"), (survival_axes, "survival")):
        if table[column].isna().all():  # Seaborn cannot draw a line with no point.
            axes.text(0.5, 0.5, "no edges", ha="center", color=GRAY, transform=axes.transAxes)
            continue
        sns.lineplot(
            table,
            x="midpoint",
            y=column,
            units=table[column].isna().cumsum(),  # The line breaks at a window with no value.
            estimator=None,
            color=GRAY,
            marker=".",
            markeredgewidth=0,
            ax=axes,
        )
    if is_dated:
        date_format = (
            "%b %Y" if (end.max() - start.min()).days > _MAX_DAY_LABEL_SPAN_DAYS else "%d %b"
        )
        for midpoint, strength in table.loc[
            _find_peaks(table), ["midpoint", "mean_strength"]
        ].values:
            strength_axes.annotate(
                midpoint.strftime(date_format),
                (midpoint, strength),
                xytext=(0, 4),
                textcoords="offset points",
                ha="center",
                size=LEGEND_FONT_SIZE,
                color=TEXT_COLOR,
            )
    strength_axes.margins(y=0.12)
    strength_axes.set(ylabel="mean strength")
    survival_axes.set(ylabel="edges retained from\nthe previous window", ylim=(-0.05, 1.05))
    _draw_baseline(survival_axes, baseline.iloc[0])
    if pd.notna(p_value := baseline.iloc[0].get("p_value")):
        title = f"Test for a change in the dependence: {format_p_clause(p_value)}"
        strength_axes.set_title(title, size=LEGEND_FONT_SIZE, color=TEXT_COLOR)
    if len(changes):
        _draw_changes(panels[-1, 0], changes, start.min(), end.max())
        label_edge_rows(panels[-1, 0], labels, changes["p_value"])
    time_label = "date" if is_dated else "row or time"
    panels[-1, 0].set_xlabel(f"{time_label} (each window is drawn at its middle)")
    survival_axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.set_size_inches(8.5 + label_width, 1.2 + sum(heights))
    return figure


def _parse_period(table: pd.DataFrame) -> list[pd.Series]:
    """Return the columns ``start`` and ``end`` of ``table``, with text parsed as dates."""
    return [
        pd.to_datetime(times, format="ISO8601") if times.dtype.kind == "O" else times
        for times in (table["start"], table["end"])
    ]


def _find_peaks(summary: pd.DataFrame) -> list[int]:
    """Return the row labels of the highest local maxima of ``summary["mean_strength"]``.

    There are at most `_MAX_PEAK_COUNT`, all in the top quartile and over a tenth of the rows apart.
    """
    strengths = summary["mean_strength"]
    maximum_mask = strengths >= strengths.rolling(3, center=True, min_periods=1).max()
    candidate_strengths = strengths[
        maximum_mask & (strengths > strengths.quantile(_MIN_PEAK_QUANTILE))
    ]
    min_distance = len(summary) / _PEAK_SEPARATION_DIVISOR
    peaks: list[int] = []
    for index in candidate_strengths.sort_values(ascending=False).index:
        if all(abs(index - peak) > min_distance for peak in peaks):
            peaks.append(index)
    return peaks[:_MAX_PEAK_COUNT]


def _draw_baseline(axes: Axes, baseline: pd.Series) -> None:
    """Draw the mean survival in time order and in shuffled rows, from the row ``baseline``."""
    if pd.isna(baseline["shuffled_survival"]):
        return
    lines = (
        ("survival", "mean in time order", GRAY, ":"),
        ("shuffled_survival", "mean with the rows shuffled", BLUE, "--"),
    )
    for name, label, color, style in lines:
        axes.axhline(baseline[name], color=color, ls=style, label=f"{label}: {baseline[name]:.0%}")
    axes.legend(fontsize=LEGEND_FONT_SIZE, ncols=2)


def _draw_changes(axes: Axes, changes: pd.DataFrame, first_time: Any, last_time: Any) -> None:
    """Draw a row for each of ``changes``: a band as thick as its absolute correlation."""
    starts, ends = _parse_period(changes)
    last_time = max(last_time, ends.max())  # The last rows may be in no window.
    for index, change in enumerate(changes.to_dict("records")):
        inside, outside = change["correlation_inside"], change["correlation_outside"]
        start, end = starts[index], ends[index]
        bands = (
            (first_time, start, outside, GRAY),
            (start, end, inside, BLUE),
            (end, last_time, outside, GRAY),
        )
        for left, right, correlation, color in bands:
            radius = _MAX_BAND_RADIUS * abs(correlation)
            axes.fill_between([left, right], index - radius, index + radius, color=color, lw=0.8)
    title = "Each edge's correlation (thickness) in its most different period (blue) vs the rest"
    axes.set_title(title, size=LEGEND_FONT_SIZE, color=TEXT_COLOR)
