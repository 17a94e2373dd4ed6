"""The stages that plot figures.

Each writes its figure to ``image_paths``, one for each format, and the plotted table to
``csv_path``.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv, unescape_formula
from hiddentree.graph import Graph
from hiddentree.output.plots.fonts import apply_fallback_fonts
from hiddentree.output.plots.palette import build_palette
from hiddentree.output.plots.rendering import save_figure, use_default_style
from hiddentree.output.plots.text import AXIS_FONT_SIZE, MIN_FONT_SIZE
from hiddentree.study.stages import StageSettings
lazy from hiddentree.directed.result import DirectedResult
lazy from hiddentree.loading import wrap_fit_record
lazy from hiddentree.output.plots import (
    comparison_chart,
    dataset_charts,
    directed_charts,
    edge_matrix,
    experiment_charts,
    plan_chart,
    windows_chart,
)
lazy from hiddentree.output.plots.axes import scale_chart_style
lazy from hiddentree.output.plots.loadings import plot_loadings
lazy from hiddentree.output.plots.trees import plot_trees
lazy from hiddentree.output.serialization import read_fit_record
lazy from hiddentree.result import Result
lazy from hiddentree.study.ground_truth import read_node_labels

_NAMED_CHART_KINDS = frozenset({"loadings", "pairs", "comparison", "sweep", "windows"})


@use_default_style()
def plot_experiment(
    settings: StageSettings,
    image_paths: list[Path],
    csv_path: Path,
    scores_path: Path,
    sample_sizes_path: Path,
) -> None:
    """Plot the figure ``settings["kind"]`` of a simulation.

    ``scores_path`` holds the error rates, and ``sample_sizes_path`` the required sample sizes. The
    figure is written to each of ``image_paths``, and the plotted table to ``csv_path``.
    """
    kind = settings["kind"]
    delta = settings["delta"]
    palette = build_palette(settings["user_methods"])
    if kind == "curves":
        table = pd.read_csv(scores_path)
        figure = _plot_scaled_chart(settings, experiment_charts.plot_error_curves, table, palette)
    elif kind == "map":
        contour = pd.read_csv(sample_sizes_path).rename(
            columns={"basis": "method", "samples": "samples_needed"}
        )
        table = pd.read_csv(scores_path).merge(contour, how="left")
        figure = _plot_scaled_chart(
            settings, experiment_charts.plot_error_map, table, delta, palette
        )
    else:
        table = experiment_charts.select_sample_sizes(pd.read_csv(sample_sizes_path), kind)
        figure = _plot_scaled_chart(
            settings,
            experiment_charts.plot_samples_needed,
            table,
            experiment_charts.X_COLUMN_BY_FIGURE_KIND[kind],
            delta,
            settings["close_up"],
            palette,
        )
    _write_figure(settings, figure, image_paths, table, csv_path)


@use_default_style()
def plot_dataset(
    settings: StageSettings,
    image_paths: list[Path],
    csv_path: Path,
    tree_path: Path,
    labels_path: Path | None = None,
) -> None:
    """Plot the tree in ``tree_path`` to each of ``image_paths``.

    The edge table is written to ``csv_path``. Nodes are coloured by the labels in ``labels_path``
    or ``settings["labels"]``, or else by the default labels of the fit.
    """
    result = wrap_fit_record(read_fit_record(tree_path))
    labels = read_node_labels(labels_path or settings.get("labels"), result.nodes)
    labels = labels or result.compute_default_labels(settings.get("groups"))
    figure = result.plot(_create_tree_axes(settings), labels)
    _write_figure(settings, figure, image_paths, result.edges, csv_path)


@use_default_style()
def chart_dataset(
    settings: StageSettings,
    image_paths: list[Path],
    csv_path: Path,
    table_path: Path,
    *detail_paths: Path,
) -> None:
    """Plot the chart ``settings["kind"]`` of a dataset, such as "copies" or "windows".

    ``table_path`` holds the values. ``detail_paths`` are a plan's curve; a sweep's pairs; the
    windows' baseline and changes; or, for loadings, pairs and trajectories, the saved fit, whose
    names are not escaped. For noisy copies they are the edges, whose strengths are plotted if no
    copies were sampled. The figure is written to each of ``image_paths``, and its table to
    ``csv_path``.
    """
    detail_path = next(iter(detail_paths), None)
    is_trajectories = settings["kind"] == "trajectories"
    max_row_count = directed_charts.MAX_PLOTTED_STEP_COUNT if is_trajectories else None
    table = pd.read_csv(table_path, nrows=max_row_count)
    if detail_path and settings["kind"] == "plan":
        summary = table
        table = pd.read_csv(detail_path)
        figure = _plot_scaled_chart(settings, plan_chart.plot_study_plan, summary, table)
    elif detail_path and settings["kind"] == "loadings":
        loadings = Result(read_fit_record(detail_path)).loadings
        table = loadings.rename_axis("column").reset_index()
        figure = _plot_scaled_chart(settings, plot_loadings, loadings)
    elif detail_path and settings["kind"] == "pairs":
        result = DirectedResult(read_fit_record(detail_path))
        pair_scores = result.pair_scores
        table = pair_scores.reset_index(allow_duplicates=True)
        edges = result.graph.select_edges(result.graph.lagged_mask).list_named_edges()
        figure = _plot_scaled_chart(settings, directed_charts.plot_pair_scores, pair_scores, edges)
    elif detail_path and is_trajectories:
        hidden_count = len(read_fit_record(detail_path).graph.hidden_nodes)
        trajectories = _index_trajectories(table, hidden_count)
        table = trajectories.reset_index()
        figure = _plot_scaled_chart(settings, directed_charts.plot_trajectories, trajectories)
    elif detail_path and "not_run" in table:
        table = pd.read_csv(detail_path)
        figure = _plot_scaled_chart(settings, dataset_charts.plot_edge_strengths, table)
    elif settings["kind"] == "copies":
        figure = _plot_scaled_chart(settings, dataset_charts.plot_wrong_edges, table)
    elif settings["kind"] == "comparison":
        table = _read_named_table(table_path)
        figure = _plot_scaled_chart(settings, comparison_chart.plot_group_comparison, table)
    elif detail_path and settings["kind"] == "sweep":
        fits = _read_named_table(table_path, list(table.loc[:, :"edges"])[1:-1])
        pairs = _read_named_table(detail_path)
        table = fits.loc[:, :"edges"].iloc[:, :-1].merge(pairs)
        figure = _plot_scaled_chart(settings, edge_matrix.plot_sweep, fits, pairs)
    else:
        baseline, changes = map(_read_named_table, detail_paths)
        figure = _plot_scaled_chart(settings, windows_chart.plot_windows, table, baseline, changes)
    _write_figure(settings, figure, image_paths, table, csv_path)


@use_default_style()
def plot_directed(
    settings: StageSettings,
    image_paths: list[Path],
    csv_path: Path,
    scores_path: Path,
    example_path: Path,
) -> None:
    """Plot the figure ``settings["kind"]`` of a directed experiment.

    ``scores_path`` holds the recovery rates, and ``example_path`` the first system's trees and
    discrepancy matrices. The figure is written to each of ``image_paths``, and the plotted table to
    ``csv_path``.
    """
    example = json.loads(example_path.read_bytes())
    if settings["kind"] == "trees":
        trees = {
            title: Graph.from_edges(**example[key], is_directed=True)
            for key, title in (("true", "True"), ("found", "Recovered"))
            if example[key]
        }
        table = pd.concat(tree.to_edge_table().assign(tree=title) for title, tree in trees.items())
        figure = plot_trees(*trees.values(), titles=list(trees), ax=_create_tree_axes(settings))
    elif settings["kind"] == "recovery":
        table = pd.read_csv(scores_path)
        figure = _plot_scaled_chart(
            settings, experiment_charts.plot_recovery, table, settings["unit"], build_palette()
        )
    else:
        row_indices, column_indices = np.indices(np.shape(example["matrix"])).reshape(2, -1)
        table = pd.DataFrame(
            {"v": row_indices, "u": column_indices, "true": np.ravel(example["matrix"])}
        )
        if example["estimate"]:
            table["estimated"] = np.ravel(example["estimate"])
        figure = _plot_scaled_chart(settings, experiment_charts.plot_discrepancy, table)
    _write_figure(settings, figure, image_paths, table, csv_path)


def _read_named_table(path: Path, text_names: Sequence[str] = ("source", "target")) -> pd.DataFrame:
    """Read the CSV file ``path``, with its columns ``text_names`` as they were before escaping.

    So a name such as NA or 01 remains text.
    """
    converters = dict.fromkeys(text_names, unescape_formula)
    return pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])


def _index_trajectories(scores: pd.DataFrame, hidden_count: int) -> pd.DataFrame:
    """Return the last ``hidden_count`` columns of ``scores``, indexed by its time column.

    The rows of a panel are only numbered, so that the figure names no unit.
    """
    label_count = scores.shape[1] - hidden_count
    index = pd.Index(scores.iloc[:, 0])
    if label_count > 1 or not index.is_unique:
        index = scores.index.rename("row, one unit after another")
    elif index.dtype.kind == "O":
        is_dated = index.name == "date"
        index = pd.to_datetime(index, format="ISO8601") if is_dated else scores.index.rename("row")
    return scores.iloc[:, label_count:].set_axis(index)


def _plot_scaled_chart(
    settings: StageSettings, plot_chart: Callable[..., Figure], *arguments: object
) -> Figure:
    """Return the figure ``plot_chart(*arguments)``, styled for ``settings["size"]``.

    If that size is smaller than the chart's default, scale down the text and lines in the current
    Matplotlib style, and plot the chart again. A chart of the user's names is made larger than that
    size if they would otherwise be smaller than `MIN_FONT_SIZE`.
    """
    figure = plot_chart(*arguments)
    if "size" not in settings:
        return figure
    size = np.array(settings["size"], float)
    if settings["kind"] in _NAMED_CHART_KINDS:
        size = np.maximum(size, figure.get_size_inches() * MIN_FONT_SIZE / AXIS_FONT_SIZE)
    scale = min(size / figure.get_size_inches())
    if scale < 1:
        scale_chart_style(scale)
        figure = plot_chart(*arguments)
    figure.set_size_inches(*size)
    return figure


def _create_tree_axes(settings: StageSettings) -> Axes | None:
    """Return axes that fill a figure of ``settings["size"]``, or None if no size is set."""
    return Figure(settings["size"]).add_axes((0, 0, 1, 1)) if "size" in settings else None


def _write_figure(
    settings: StageSettings,
    figure: Figure,
    image_paths: list[Path],
    table: pd.DataFrame,
    csv_path: Path,
) -> None:
    """Save ``figure`` to each of ``image_paths``, and ``table`` to ``csv_path``.

    The figure is rendered at ``settings["dpi"]``.
    """
    apply_fallback_fonts(figure)
    if layout_engine := figure.get_layout_engine():  # Compute one layout for all formats.
        layout_engine.execute(figure)
        figure.set_layout_engine("none")
    for image_path in image_paths:
        save_figure(figure, image_path, settings["dpi"])
    write_text(csv_path, to_escaped_csv(table))
