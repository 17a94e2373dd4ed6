"""The HTML page of one result: a single file that works offline."""

import base64
import gzip
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
lazy import pandas as pd

from hiddentree.csv_export import to_escaped_csv
from hiddentree.fit_record import FitRecord
from hiddentree.graph import Graph
from hiddentree.output.export import to_graphml
from hiddentree.output.option_syntax import PYTHON_SYNTAX, OptionSyntax
from hiddentree.output.plots.loadings import get_cell_colors, sort_loadings
from hiddentree.output.plots.page_tables import build_edge_table, build_residual_table
from hiddentree.output.plots.page_text import build_text_context
from hiddentree.output.plots.rendering import render_figure
from hiddentree.output.plots.styles import (
    assign_node_colors,
    describe_conditioning,
    get_node_groups,
    iter_legend_lines,
)
from hiddentree.output.plots.templating import render_template

_COMPRESSION_LEVEL = 6  # The default of zlib. That of gzip, 9, is several times slower.


def render_tree_page(
    title: str,
    fit_record: FitRecord,
    figure: Figure,
    labels: Mapping[Any, Any] | None,
    loadings: pd.DataFrame | None = None,
    *,
    syntax: OptionSyntax = PYTHON_SYNTAX,
    analysis_sentences: Sequence[str] = (),
    template_name: str = "tree.html",
    **template_variables: object,
) -> str:
    """Return a self-contained HTML page of ``fit_record``: its summary, drawing, notes and edges.

    ``figure`` is the drawing from `plot_trees`. ``labels`` maps each column name to its group name,
    for the legend and the tooltips, and must equal the ``labels`` that ``figure`` was drawn with.
    ``loadings`` has a row for each column, and a column for each factor. ``syntax`` and
    ``analysis_sentences`` are as in `build_text_context`. A ``template_name`` that extends
    ``tree.html`` also receives ``template_variables``.
    """
    svg = render_figure(figure, "svg").decode()
    graph = fit_record.resolve_intervals().annotate_graph()
    edges = _tabulate_indexed_edges(graph)
    return render_template(
        template_name,
        **template_variables,
        **build_text_context(fit_record, syntax, analysis_sentences),
        title=title,
        drawing=to_inline_svg(svg),
        graph=_describe_graph(graph, labels),
        color_by_group=assign_node_colors(graph, labels)[1],
        legend_lines=[
            *describe_conditioning(fit_record),
            *iter_legend_lines(graph, has_edge_labels=False),
        ],
        model_name=fit_record.model_name,
        factor_names=[] if loadings is None else list(loadings),
        loading_rows=[] if loadings is None else _list_loading_rows(loadings),
        edge_table=build_edge_table(edges, fit_record),
        pruned_table=build_edge_table(fit_record.to_pruned_edge_table(), fit_record),
        residual_table=build_residual_table(fit_record),
        downloads=compress_downloads(csv=to_escaped_csv(edges), svg=svg, graphml=to_graphml(graph)),
    )


def to_inline_svg(svg: str) -> Markup:
    """Return the document ``svg`` without its XML prolog. Matplotlib has escaped its text."""
    return Markup(svg[svg.index("<svg") :])


def compress_downloads(**text_by_suffix: str) -> dict[str, str]:
    """Return the text of each file that a page offers, gzipped and in Base64, by its suffix."""
    return {
        suffix: base64.b64encode(gzip.compress(text.encode(), _COMPRESSION_LEVEL, mtime=0)).decode()
        for suffix, text in text_by_suffix.items()
    }


def _tabulate_indexed_edges(graph: Graph) -> pd.DataFrame:
    """Return the edge table of ``graph``, indexed by each edge's index in ``graph.edges``."""
    attributes = graph.edge_attributes | {"edge_index": np.arange(len(graph.edges))}
    return replace(graph, edge_attributes=attributes).to_edge_table().set_index("edge_index")


def _describe_graph(graph: Graph, labels: Mapping[Any, Any] | None) -> dict[str, Any]:
    """Return what the page's scripts need to relate the drawing to the edge table."""
    edge_masks = {
        "further": graph.further_edge_mask,
        "lagged": graph.lagged_mask,
        "oriented": graph.oriented_mask,
        "alternative": graph.alternative_mask,
        "contemporaneous": ~graph.lagged_mask & ("lag" in graph.edge_attributes),
    }
    return {
        "names": [str(node) for node in graph.nodes],
        "groups": get_node_groups(graph, labels),
        "observedCount": graph.observed_count,
        "edges": graph.edges.tolist(),
        "edgeIndices": {kind: np.flatnonzero(mask).tolist() for kind, mask in edge_masks.items()},
    }


def _list_loading_rows(loadings: pd.DataFrame) -> list[tuple[Any, list[tuple[str, str, str]]]]:
    """List each column's name and cells: the text, background and text color of each loading."""
    return [
        (name, [(f"{value:z.2f}".replace("nan", ""), *get_cell_colors(value)) for value in values])
        for name, *values in sort_loadings(loadings).itertuples()
    ]
