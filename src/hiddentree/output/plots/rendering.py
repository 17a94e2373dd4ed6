"""The colors common to all figures, and reproducible rendering: equal figures give equal bytes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from hiddentree.atomic_files import write_atomically
from hiddentree.output.plots.fonts import (
    apply_fallback_fonts,
    describe_missing_fonts,
    select_pdf_font_type,
    warn_of_missing_fonts,
)
from hiddentree.output.plots.text import measure_text_size, wrap_text
from hiddentree.progress import report_progress

BLUE = "#0b5c96"
GRAY = "#6b6b6b"
TEXT_COLOR = "#222222"

_FOOTNOTE_FONT_SIZE = 8  # Points.
_FOOTNOTE_MARGIN = 0.25  # Inches.
_DEFAULT_DPI = 150
_MAX_PIXELS_AT_DEFAULT_DPI = 30e6  # A larger drawing gets a lower resolution.
_MAX_PIXELS = 200e6  # The config's schema allows no size and resolution past this.
_MAX_SIDE_PIXELS = 30_000
_REPRODUCIBLE_METADATA = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None, "Creator": None},
    "png": {},
}
_OUTPUT_RC_PARAMS: Any = {"svg.fonttype": "none", "svg.hashsalt": "hiddentree"}


@contextmanager
def use_default_style() -> Iterator[None]:
    """Apply Matplotlib's default style, with smaller markers, within the block.

    Any ``matplotlibrc`` is ignored: the workflow does not track it, so figures must not depend on
    it.
    """
    rc_params: Any = dict(matplotlib.rcParamsDefault)
    del rc_params["backend"]
    rc_params["lines.markersize"] = 4.5
    with matplotlib.rc_context(rc_params):
        yield


@report_progress("Drawing")
def render_figure(figure: Figure, image_format: str, dpi: float = _DEFAULT_DPI) -> bytes:
    """Return ``figure`` in the ``image_format`` "png", "pdf" or "svg".

    Text in PDF and SVG is selectable. ``dpi`` is lowered if the image would exceed the limits on
    its pixel count or side length. Each text gets the fallback fonts that it needs. If no font has
    some character, a PNG or PDF gets a footnote that says so, and a `MissingFontWarning` is issued.
    """
    apply_fallback_fonts(figure)
    footnote = ""
    if image_format != "svg":  # The viewer of an SVG chooses the fonts.
        footnote = describe_missing_fonts(figure)
        warn_of_missing_fonts(figure)
    width, height = figure.get_size_inches()
    max_pixels = min(_MAX_PIXELS_AT_DEFAULT_DPI * (dpi / _DEFAULT_DPI) ** 2, _MAX_PIXELS)
    dpi = min(dpi, (max_pixels / (width * height)) ** 0.5, _MAX_SIDE_PIXELS / max(width, height))
    metadata = _REPRODUCIBLE_METADATA[image_format]
    with (
        matplotlib.rc_context(_OUTPUT_RC_PARAMS | {"pdf.fonttype": select_pdf_font_type(figure)}),
        _add_footnote(figure, footnote) as bounds,
        io.BytesIO() as buffer,
    ):
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata=metadata, bbox_inches=bounds)
        return buffer.getvalue()


@contextmanager
def _add_footnote(figure: Figure, footnote: str) -> Iterator[Bbox | None]:
    """Draw ``footnote`` below ``figure`` within the block, and yield the bounds of both in inches.

    If ``footnote`` is empty, yield None.
    """
    if not footnote:
        yield None
        return
    width, height = figure.get_size_inches()
    footnote = wrap_text(footnote, width - 2 * _FOOTNOTE_MARGIN, _FOOTNOTE_FONT_SIZE)
    bottom = -measure_text_size(footnote, _FOOTNOTE_FONT_SIZE).imag - _FOOTNOTE_MARGIN
    text = figure.text(
        _FOOTNOTE_MARGIN / width, 0, footnote, size=_FOOTNOTE_FONT_SIZE, color=GRAY, va="top"
    )
    try:
        yield Bbox.from_extents(0, bottom, width, height)
    finally:
        text.remove()


def save_figure(figure: Figure, path: Path, dpi: float) -> None:
    """Write ``figure`` atomically to ``path``, in the format of its suffix."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(render_figure(figure, path.suffix[1:], dpi))
