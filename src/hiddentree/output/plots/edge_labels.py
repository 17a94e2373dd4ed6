"""The labels of a chart that has a row for each edge."""

import pandas as pd
from matplotlib.axes import Axes

from hiddentree.number_formats import format_p_value
from hiddentree.output.plots.axes import LEGEND_FONT_SIZE
from hiddentree.output.plots.text import measure_text_size, replace_control_characters, wrap_text

_MAX_LINE_LENGTH = 48  # In characters.
_FONT_SIZE = 8.33  # Points: `LEGEND_FONT_SIZE` in the default style.
_BOLD_WIDTH_RATIO = 1.15
# Lengths are in inches.
_MAX_NAME_WIDTH = 3.4
_ROW_SPACING = 0.07
_EMPHASIS_LEVEL = 0.05  # The conventional level, at which an edge's labels are bold.


def shorten_name(name: object, max_length: int = _MAX_LINE_LENGTH) -> str:
    """Return ``name`` as one line. A long one loses its middle, since names often share a prefix.

    >>> shorten_name("satisfaction_with_pay", 10)
    'satis…_pay'
    """
    text = replace_control_characters(str(name))
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def format_edge_labels(edges: pd.DataFrame) -> list[str]:
    """Label each ``source`` and ``target`` of ``edges``, on wrapped lines if they are long.

    An arrow joins them where the optional column ``is_directed`` is true.
    """
    labels = []
    for edge in edges.to_dict("records"):
        source = wrap_text(edge["source"], _MAX_NAME_WIDTH, _FONT_SIZE)
        target = wrap_text(edge["target"], _MAX_NAME_WIDTH, _FONT_SIZE)
        separator = " " if len(source + target) <= _MAX_LINE_LENGTH else "\n"
        labels.append(f"{source}{separator}{'→' if edge.get('is_directed') else '–'} {target}")
    return labels


def estimate_label_size(labels: list[str]) -> tuple[float, float]:
    """Return the width of the widest of ``labels`` in small type, and a row's height, in inches."""
    sizes = [measure_text_size(label, _FONT_SIZE) for label in labels or [""]]
    width = _BOLD_WIDTH_RATIO * max(size.real for size in sizes)
    return width, max(size.imag for size in sizes) + _ROW_SPACING


def label_edge_rows(axes: Axes, labels: list[str], p_values: pd.Series) -> None:
    """Label the rows of ``axes``, from 0 at the top: ``labels`` left, and ``p_values`` right."""
    p_value_axis = axes.secondary_yaxis("right")
    p_value_axis.tick_params(length=0)
    p_value_axis.spines["right"].set_visible(False)
    p_value_axis.set_ylabel("adjusted p-value")
    for axis, texts in (axes, labels), (p_value_axis, p_values.map(format_p_value)):
        axis.set_yticks(range(len(labels)), texts, parse_math=False, size=LEGEND_FONT_SIZE)
        for label, p_value in zip(axis.get_yticklabels(), p_values, strict=True):
            label.set_fontweight("bold" if p_value <= _EMPHASIS_LEVEL else "normal")
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
