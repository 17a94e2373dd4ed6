"""The fit of one dataset and its output files, shared by the command line and the workflow."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from hiddentree.csv_export import to_escaped_csv
from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import Table
from hiddentree.directed.result import DirectedResult
from hiddentree.options import DirectedOptions, FitOptions
from hiddentree.output.option_syntax import OptionSyntax
from hiddentree.output.serialization import to_json
from hiddentree.progress import report_progress
from hiddentree.result import Result
from hiddentree.structure import Structure
from hiddentree.study.cached_table import InMemoryTable
lazy from hiddentree.directed.fit import learn_directed
lazy from hiddentree.output.plots.loadings import plot_loadings
lazy from hiddentree.output.plots.pages import render_tree_page
lazy from hiddentree.output.plots.rendering import render_figure, use_default_style
lazy from hiddentree.undirected.bootstrap_fits import iter_bootstrap_fits
lazy from hiddentree.undirected.dispatch import fit_undirected

# A dataset's config keys or command-line options. Each function reads the keys that it needs.
type DatasetSettings = Mapping[str, Any]

_DESIGN_COLUMN_KEYS = ("cluster_column", "group_column", "weights")


def fit_dataset(
    data: PreprocessedTable | pd.DataFrame, settings: DatasetSettings, *, is_reported: bool = True
) -> Structure:
    """Learn the tree of ``data``: a directed tree if ``settings["directed"]``, else undirected.

    A DataFrame holds time-ordered rows that are already transformed. Unless ``is_reported``, an
    undirected fit omits the goodness-of-fit test, and the edges' p-values and intervals.
    """
    if settings.get("directed"):
        return learn_directed(data, **DirectedOptions.select_settings(settings))
    table = data if isinstance(data, PreprocessedTable) else InMemoryTable(Chunk.from_frame(data))
    options = FitOptions.from_mixed_settings(settings)
    return Result(
        fit_undirected(table, options, run_fit_check=is_reported, with_intervals=is_reported)
    )


def format_scores_and_groups(
    result: Structure, table: Table, settings: DatasetSettings
) -> tuple[str, str]:
    """Return the contents of ``scores.csv`` and ``groups.csv`` for the fit ``result``.

    The first has each row of ``table``: its labels, then its scores of hidden nodes and factors.
    The second has the group of each column, with ``settings["groups"]`` groups if that is set.
    """
    assert isinstance(result, Result)
    groups = result.groups(settings.get("groups")).rename_axis("column").reset_index()
    scores = result.scores(table, transformed=False)
    scores = _insert_row_labels(scores, result, table, table.options.cluster_columns)
    return to_escaped_csv(scores), to_escaped_csv(groups)


def format_trajectories(result: Structure, table: Table) -> str:
    """Return the content of ``scores.csv`` for the directed fit ``result``.

    It has each step of ``table``: any unit and trial, its time or row index, and then its scores of
    the hidden processes.
    """
    assert isinstance(result, DirectedResult)
    scores = result.scores(table)
    names = ["row" if name is None else name for name in scores.index.names]
    time_names = result.fit_record.preprocessing.read_options.get("time_column", ())
    if scores.index.get_level_values(-1).dtype.kind == "M":
        names[-1] = "date"
    elif len(time_names) == len(names) - 1:  # A diary's times were read as trials and steps.
        names[1:] = time_names
    scores.index.names = names
    return to_escaped_csv(scores.reset_index(allow_duplicates=True))


def format_coefficients_and_pair_scores(result: Structure) -> tuple[str, str]:
    """Return the contents of ``coefficients.csv`` and ``pair_scores.csv`` for a directed fit.

    The second has a row for each source: its name, then its score for each target.
    """
    assert isinstance(result, DirectedResult)
    pair_scores = result.pair_scores.reset_index(allow_duplicates=True)
    return to_escaped_csv(result.coefficients), to_escaped_csv(pair_scores)


def format_loadings(loadings: pd.DataFrame) -> str:
    """Return the content of ``loadings.csv``: each column's name, then its ``loadings``."""
    return to_escaped_csv(loadings.rename_axis("column").reset_index())


def render_loadings_files(result: Structure) -> dict[str, bytes]:
    """Return loadings.csv, loadings.png and loadings.pdf by name; none if there is no factor."""
    loadings = get_loadings(result)
    if loadings.empty:
        return {}
    with use_default_style():
        figure = plot_loadings(loadings)
        images = {f"loadings.{suffix}": render_figure(figure, suffix) for suffix in ("png", "pdf")}
    return {"loadings.csv": format_loadings(loadings).encode(), **images}


def get_loadings(result: Structure) -> pd.DataFrame:
    """Return the factor loadings of ``result``; an empty table if it is directed."""
    return result.loadings if isinstance(result, Result) else pd.DataFrame()


def format_imputations(data: PreprocessedTable, table: Table, settings: DatasetSettings) -> str:
    """Return the content of ``imputations.csv``: completed copies of ``table``, one below another.

    Each of the ``settings["imputations"]`` copies is drawn from its own bootstrap fit of ``data``,
    the preprocessed ``table``. A row starts with the number of its copy, from 1, and its labels,
    which include the columns that ``settings`` names as its cluster, group or weight.
    """
    options = FitOptions.from_mixed_settings(settings)
    copy_count = settings["imputations"]
    design_names = [
        name for key in _DESIGN_COLUMN_KEYS if isinstance(name := settings.get(key), str | int)
    ]
    copies = []
    for index, result in enumerate(iter_bootstrap_fits(data, options, copy_count)):
        rows = result.sample_missing(table, options.seed * copy_count + index, transformed=False)
        rows = _insert_row_labels(rows, result, table, design_names)
        rows.insert(0, "imputation", index + 1, allow_duplicates=True)
        copies.append(rows)
    return to_escaped_csv(pd.concat(copies))


def _insert_row_labels(
    rows: pd.DataFrame, result: Result, table: Table, extra_names: Sequence[Hashable] = ()
) -> pd.DataFrame:
    """Return ``rows``, which ``result`` computed from ``table``, after columns that label them.

    These are the date, time or row index, and any series number. Unless the rows are transformed
    or weekly, they include any identifiers and the columns ``extra_names``.
    """
    preprocessing = result.fit_record.preprocessing
    if result.transform == "none" and not preprocessing.weekly:  # The rows are those of `table`.
        identifiers = table.read_identifiers(result.fit_record.input_names, extra_names)
        for column_index, (name, column) in enumerate(identifiers.items()):
            rows.insert(column_index, name, column.to_numpy(), allow_duplicates=True)
    index_name = "row"
    if rows.index.nlevels > 1:  # The changes within a panel's subjects, which are only numbered.
        rows.insert(0, "series", pd.factorize(rows.index.droplevel(-1))[0], allow_duplicates=True)
        rows.index = rows.index.get_level_values(-1)
        index_name = "time"
    elif preprocessing.has_panel and rows.index.dtype.kind != "M":
        rows = rows.reset_index(drop=True)
    index_name = "date" if rows.index.dtype.kind == "M" else index_name
    return rows.rename_axis(index_name).reset_index(allow_duplicates=True)


def build_figure_and_page(
    result: Structure,
    title: str,
    settings: DatasetSettings,
    labels: Mapping[Any, Any] | None = None,
    **page_options: Any,
) -> tuple[Figure, str]:
    """Return the figure of the tree ``result``, and its HTML page with the heading ``title``.

    Nodes are coloured by ``labels``, by default the column groups for ``settings["groups"]``.
    ``page_options`` are keyword arguments of `render_tree_page`.
    """
    labels = labels or result.compute_default_labels(settings.get("groups"))
    figure = result.plot(labels=labels)
    loadings = get_loadings(result)
    page = render_tree_page(title, result.fit_record, figure, labels, loadings, **page_options)
    return figure, page


@report_progress("Drawing")
def render_output_files(
    result: Structure, title: str, settings: DatasetSettings, syntax: OptionSyntax
) -> list[bytes]:
    """Return the contents of edges.csv, tree.json, tree.png, tree.pdf and tree.html, in order.

    ``title`` is the heading of the HTML page of the fit ``result``, whose advice is in ``syntax``.
    """
    with use_default_style():
        figure, page = build_figure_and_page(result, title, settings, syntax=syntax)
        images = render_figure(figure, "png"), render_figure(figure, "pdf")
    edges_csv = to_escaped_csv(result.edges)
    return [edges_csv.encode(), to_json(result.fit_record).encode(), *images, page.encode()]
