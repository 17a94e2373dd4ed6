"""The HTML page and the notebook display of a comparison of groups."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from hiddentree.csv_export import to_escaped_csv
from hiddentree.number_formats import format_p_value
from hiddentree.output.plots.comparison_chart import plot_group_comparison
from hiddentree.output.plots.notebook import MAX_DISPLAYED_ROW_COUNT, render_notebook_display
from hiddentree.output.plots.page_tables import build_comparison_table
from hiddentree.output.plots.pages import compress_downloads, to_inline_svg
from hiddentree.output.plots.rendering import render_figure, use_default_style
from hiddentree.output.plots.templating import render_template


@use_default_style()
def render_comparison_page(
    title: str, edges: pd.DataFrame, p_value: float, notes: Sequence[str]
) -> str:
    """Return a self-contained page with the heading ``title``, of a `GroupComparison`'s fields."""
    svg = render_figure(_plot_edges(edges, p_value), "svg").decode()
    return render_template(
        "group_comparison.html",
        title=title,
        headline=_format_headline(p_value),
        chart=to_inline_svg(svg),
        edge_table=build_comparison_table(edges),
        notes=notes,
        downloads=compress_downloads(csv=to_escaped_csv(edges), svg=svg),
    )


@use_default_style()
def render_comparison_display(edges: pd.DataFrame, p_value: float, notes: Sequence[str]) -> str:
    """Return the notebook display of a `GroupComparison`'s fields."""
    figure = _plot_edges(edges, p_value)
    table = build_comparison_table(edges.head(MAX_DISPLAYED_ROW_COUNT))
    return render_notebook_display(_format_headline(p_value), [], figure, table, len(edges), notes)


def _format_headline(p_value: float) -> str:
    """Return the sentence that states the overall ``p_value``."""
    return (
        "The p-value for any difference in dependence between the groups is "
        f"{format_p_value(p_value)}."
    )


def _plot_edges(edges: pd.DataFrame, p_value: float) -> Figure:
    """Plot ``edges`` with the overall ``p_value``. Without an edge, one row holds only that."""
    rows = edges if len(edges) else edges.reindex([0])
    return plot_group_comparison(rows.assign(overall_p_value=p_value))
