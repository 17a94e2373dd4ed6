"""Seaborn charts of experiments. Each is drawn from one tidy table."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from hiddentree.models.families import MODEL_CLASS_BY_FAMILY
from hiddentree.output.plots.axes import (
    LEGEND_FONT_SIZE,
    LineStyle,
    create_panels,
    draw_intervals,
    draw_legend_under_axes,
    draw_lines,
    format_size_axis,
    move_legend_below,
    select_line_values,
)
from hiddentree.theorem_names import THEOREM_NAMES

type Palette = Mapping[str, str]

X_COLUMN_BY_FIGURE_KIND = frozendict(noise="flip", methods="flip", nodes="nodes", privacy="epsilon")
_ERROR_LABEL = "probability of any wrong edge"
_UNBRACKETED_TEXT = "No simulated answer:\nwiden the experiment's sizes."
_AXIS_LABELS = {
    "n": "samples n",
    "flip": "flip probability q, or its equivalent",
    "nodes": "nodes p",
    "epsilon": "privacy level ε",
}
_LINE_LABELS = {
    "flip": "q = {:.3g}",
    "epsilon": "ε = {:.3g}",
    "nodes": "{} nodes",
    "levels": "{} levels",
}
_DIRECTED_METHOD_LABELS = {"auto": "hiddentree", "discrepancy": "the paper's measure"}
_RECOVERY_LABELS = {"exact_skeleton": "skeleton", "exact_rooted": "with all directions"}
_MAX_TICK_COUNT = 7
_MAX_ANNOTATED_MATRIX_SIZE = 15  # Of a heatmap whose cells have room for their values.


def plot_error_curves(scores: pd.DataFrame, palette: Palette) -> Figure:
    """Plot ``error_rate`` in ``scores`` against the sample size, with its 95% interval.

    There is a panel per model and node count, and a line per method and noise rate, for the rates
    that `select_line_values` selects. ``palette`` maps each method to its color.
    """
    figure, panels = create_panels(
        scores["nodes"].nunique(), scores["model"].nunique(), sharey=True
    )
    flip_rates = select_line_values(scores["flip"])
    methods = scores["method"].unique().tolist()
    groups = _group_in_order(scores[scores["flip"].isin(flip_rates)], "nodes", "model")
    for axes, ((node_count, model), panel_rows) in zip(panels.flat, groups, strict=True):
        symbol = MODEL_CLASS_BY_FAMILY[model].channel.noise_symbol
        title = f"{model.capitalize()}, p = {node_count}"
        line_tables = []
        styles = {}
        for (method, flip_rate, noise), line_rows in _group_in_order(
            panel_rows, "method", "flip", "noise"
        ):
            label = f"{symbol} = {noise:.3g}"
            dash_index = flip_rates.index(flip_rate)
            if len(methods) > 1:
                label = f"{method}, {label}"
                dash_index = methods.index(method)
            styles[label] = LineStyle(palette[method], flip_rates.index(flip_rate), dash_index)
            line_tables.append(line_rows.assign(line=label))
        draw_lines(axes, pd.concat(line_tables), "n", "error_rate", styles)
        draw_intervals(axes, pd.concat(line_tables), "n", styles)
        axes.set_title(title if len(methods) > 1 else f"{title}, {methods[0]}")
        axes.set(ylabel=_ERROR_LABEL, ylim=(-0.03, 1.03))
        format_size_axis(axes, panel_rows["n"], _AXIS_LABELS["n"])
    return figure


def plot_error_map(scores: pd.DataFrame, delta: float, palette: Palette) -> Figure:
    """Plot ``error_rate`` in ``scores`` as a heatmap over sample size and flip probability.

    The column ``samples_needed`` is drawn as the contour at which the error rate is ``delta``.
    ``palette`` maps each method to the color of its contour.
    """
    groups = _group_in_order(scores, "nodes", "method", "model")
    model_count = scores["model"].nunique()
    figure, panels = create_panels(len(groups) // model_count, model_count)
    for axes, ((node_count, method, model), panel_rows) in zip(panels.flat, groups, strict=True):
        error_rates = panel_rows.pivot_table(index="flip", columns="n", values="error_rate")
        sns.heatmap(
            error_rates.rename(index="{:.3g}".format, columns="{:,}".format),
            cmap="Greys",
            vmin=0,
            vmax=1,
            xticklabels=ceil(len(error_rates.columns) / _MAX_TICK_COUNT),
            yticklabels=ceil(len(error_rates) / (2 * _MAX_TICK_COUNT)),
            cbar_kws={"label": _ERROR_LABEL},
            rasterized=True,
            ax=axes,
        )
        axes.invert_yaxis()
        axes.tick_params(rotation=0, length=3, bottom=True, left=True)
        axes.spines[:].set_visible(True)
        # A heatmap's coordinates count cells, whose centres are at the halves.
        required_sizes = panel_rows.groupby("flip")["samples_needed"].first()
        column_positions = np.interp(
            required_sizes, error_rates.columns, np.arange(len(error_rates.columns))
        )
        sns.lineplot(
            x=np.where(required_sizes.isna(), np.nan, column_positions + 0.5),
            y=np.arange(len(required_sizes)) + 0.5,
            orient="y",
            color=palette[method],
            marker="o",
            label=f"{method}, {delta:.0%} error",
            ax=axes,
        )
        if axes.get_legend():
            axes.legend(loc="lower right", framealpha=1, fontsize=LEGEND_FONT_SIZE)
        axes.set_title(f"{model.capitalize()}, p = {node_count}, {method}")
        axes.set(xlabel=_AXIS_LABELS["n"], ylabel=_AXIS_LABELS["flip"])
    return figure


def select_sample_sizes(sample_sizes: pd.DataFrame, figure_kind: str) -> pd.DataFrame:
    """Return the rows of ``sample_sizes`` that ``figure_kind`` shows: for "methods", no theorem."""
    if figure_kind == "methods":
        return sample_sizes[~sample_sizes["basis"].isin(THEOREM_NAMES)]
    return sample_sizes


def plot_samples_needed(
    sample_sizes: pd.DataFrame,
    x_column: str,
    delta: float,
    has_simulation_row: bool,
    palette: Palette,
) -> Figure:
    """Plot the sample size for an error rate of ``delta`` against the column ``x_column``.

    ``sample_sizes`` has a line for each ``basis``, a simulated method or a theorem's bound, which
    ``palette`` maps to a color. If ``has_simulation_row`` and there are bounds, an extra first row
    of panels shows the simulations alone.
    """
    theorem_mask = sample_sizes["basis"].isin(THEOREM_NAMES)
    row_tables = [sample_sizes]
    if has_simulation_row and theorem_mask.any():
        row_tables.insert(0, sample_sizes[~theorem_mask])
    noise_column = "epsilon" if sample_sizes["levels"].nunique() > 1 else "flip"
    candidate_columns = noise_column if x_column == "nodes" else "nodes", "levels"
    varying_columns = [column for column in candidate_columns if sample_sizes[column].nunique() > 1]
    figure, panels = create_panels(len(row_tables), sample_sizes["model"].nunique(), sharey="row")
    for axes_row, table in zip(panels, row_tables, strict=True):
        for axes, ((model,), panel_rows) in zip(
            axes_row, _group_in_order(table, "model"), strict=True
        ):
            labeled_rows, styles = _assign_line_labels_and_styles(
                panel_rows, varying_columns, palette
            )
            draw_lines(
                axes, labeled_rows[np.isfinite(labeled_rows[x_column])], x_column, "samples", styles
            )
            if panel_rows["basis"].isin(THEOREM_NAMES).any():  # Their lines span the panel.
                draw_legend_under_axes(axes, column_count=2)
            if panel_rows.loc[~theorem_mask, "samples"].isna().all():
                axes.text(0.5, 0.5, _UNBRACKETED_TEXT, ha="center", transform=axes.transAxes)
            axes.set(xlabel=_AXIS_LABELS[x_column], ylabel=f"samples for {delta:.0%} error")
            if panel_rows["levels"].max() == 2:
                axes.set_title(model.capitalize())
        for axes in axes_row:  # Seaborn would transform the data of a shared logarithmic axis.
            if x_column == "nodes":
                format_size_axis(axes, table["nodes"], _AXIS_LABELS["nodes"])
            if (table is sample_sizes or x_column != "nodes") and table["samples"].notna().any():
                axes.set_yscale("log")
    return figure


def _assign_line_labels_and_styles(
    panel_rows: pd.DataFrame, varying_columns: list[str], palette: Palette
) -> tuple[pd.DataFrame, dict[str, LineStyle]]:
    """Return ``panel_rows`` with legend labels in the column ``line``, and each label's style.

    A line's color shows its ``basis``, and its marker its values in ``varying_columns``.
    """
    line_tables = []
    styles = {}
    marker_indices: dict[tuple[Any, ...], int] = {}
    for (basis, *values), line_rows in _group_in_order(panel_rows, "basis", *varying_columns):
        is_theorem = basis in THEOREM_NAMES
        settings = [
            _LINE_LABELS[column].format(value)
            for column, value in zip(varying_columns, values, strict=True)
        ]
        label = ", ".join([basis if is_theorem else f"{basis}, simulated", *settings])
        marker_key = tuple(values) or (basis,)
        marker_index = marker_indices.setdefault(marker_key, len(marker_indices))
        dash_index = int(is_theorem) if panel_rows["basis"].nunique() > 1 else marker_index
        styles[label] = LineStyle(palette[basis], marker_index, dash_index)
        line_tables.append(line_rows.assign(line=label))
    return pd.concat(line_tables), styles


def plot_recovery(scores: pd.DataFrame, x_label: str, palette: Palette) -> Figure:
    """Plot each method's rate of exact recovery of the skeleton, and of the directed tree.

    The x axis is the column ``size`` of ``scores``, and is labeled ``x_label``. ``palette`` maps
    each method to its color.
    """
    figure, ((axes,),) = create_panels(1, 1)
    line_tables = []
    styles = {}
    for marker_index, ((method,), rows) in enumerate(_group_in_order(scores, "method")):
        for dash_index, (column, measure) in enumerate(_RECOVERY_LABELS.items()):
            label = f"{_DIRECTED_METHOD_LABELS[method]}: {measure}"
            styles[label] = LineStyle(palette[method], marker_index, dash_index)
            line_tables.append(rows.assign(line=label, measure=column, proportion=rows[column]))
    table = pd.concat(line_tables, ignore_index=True)
    draw_lines(axes, table, "size", "proportion", styles)
    draw_intervals(axes, table[table["measure"] == "exact_skeleton"], "size", styles)
    axes.set(ylabel="exact recovery rate", ylim=(-0.03, 1.03))
    format_size_axis(axes, scores["size"], x_label)
    move_legend_below(axes, column_count=2)
    return figure


def plot_discrepancy(table: pd.DataFrame) -> Figure:
    """Plot the true discrepancy matrix, and any estimate, as heatmaps.

    ``table`` has a row for each ordered pair of nodes ``v`` and ``u``, with the columns ``true``
    and, optionally, ``estimated``.
    """
    columns = [column for column in ("true", "estimated") if column in table]
    figure, (panels,) = create_panels(1, len(columns))
    table = table.replace(np.inf, np.nan)
    for axes, column in zip(panels, columns, strict=True):
        matrix = table.pivot(index="v", columns="u", values=column)
        sns.heatmap(
            matrix,
            cmap="Greys",
            vmin=0,
            vmax=table[columns].max(axis=None),
            annot=len(matrix) <= _MAX_ANNOTATED_MATRIX_SIZE,
            fmt="g",
            square=True,
            ax=axes,
        )
        axes.tick_params(axis="y", rotation=0)
        axes.spines[:].set_visible(True)
        axes.set_title(f"γ(v, u), {column}")
    return figure


def _group_in_order(table: pd.DataFrame, *columns: str) -> list[tuple[Any, pd.DataFrame]]:
    """Group ``table`` by ``columns``, and return (key tuple, rows) for each group.

    Groups are sorted lexicographically, with each column's values ranked by first appearance.
    """
    ranks = [pd.factorize(table[column])[0] for column in columns]
    return [(tuple(group.iloc[0][list(columns)]), group) for _, group in table.groupby(ranks)]
