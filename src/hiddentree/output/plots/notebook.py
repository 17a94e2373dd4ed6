"""The display of a result in a notebook: static HTML of bounded size, with no style sheet."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure
from PIL import Image

from hiddentree.fit_record import FitRecord
from hiddentree.output.fit_summary import summarize_fit
from hiddentree.output.plots.page_tables import PageTable, build_edge_table
from hiddentree.output.plots.rendering import render_figure
from hiddentree.output.plots.templating import format_data_uri, render_template

MAX_DISPLAYED_ROW_COUNT = 10
_MAX_SVG_BYTE_COUNT = 150_000
_MAX_SVG_EDGE_COUNT = 300  # With more, an SVG would exceed that size, and is not even rendered.
_MAX_PNG_SIDE = 900  # Pixels: about the width of a notebook's cell.
_PNG_COLOR_COUNT = 256  # A palette makes the file about a third as large.


def render_fit_display(fit_record: FitRecord, figure: Figure) -> str:
    """Return the notebook display of ``fit_record``, whose drawing is ``figure``."""
    summary = summarize_fit(fit_record)
    edges = fit_record.to_edge_table()
    table = build_edge_table(edges.head(MAX_DISPLAYED_ROW_COUNT), fit_record)
    notes = [str(note) for note in fit_record.graph.notes]
    return render_notebook_display(
        summary.headline, summary.reasons, figure, table, len(edges), notes
    )


def render_notebook_display(
    headline: str,
    reasons: Sequence[str],
    figure: Figure,
    table: PageTable,
    edge_count: int,
    notes: Sequence[str],
) -> str:
    """Return the HTML of a summary, ``figure``, the first of ``edge_count`` edges, and ``notes``.

    The figure is an image, since the style sheet and ids of an inline SVG would be global.
    """
    svg = render_figure(figure, "svg") if edge_count <= _MAX_SVG_EDGE_COUNT else b""
    if 0 < len(svg) <= _MAX_SVG_BYTE_COUNT:
        image_uri = format_data_uri(svg, "svg")
    else:
        image_uri = format_data_uri(_render_small_png(figure), "png")
    return render_template(
        "notebook.html",
        headline=headline,
        reasons=reasons,
        image_uri=image_uri,
        table=table,
        edge_count=edge_count,
        notes=notes,
    )


def _render_small_png(figure: Figure) -> bytes:
    """Return ``figure`` as a PNG of `_MAX_PNG_SIDE` pixels and `_PNG_COLOR_COUNT` colors."""
    png = render_figure(figure, "png", dpi=_MAX_PNG_SIDE / max(figure.get_size_inches()))
    with Image.open(io.BytesIO(png)) as image, io.BytesIO() as buffer:
        image.convert("RGB").quantize(_PNG_COLOR_COUNT, Image.Quantize.MAXCOVERAGE).save(
            buffer, "png"
        )
        return buffer.getvalue()
