"""The measurement and wrapping of names, in any script. Lengths are in inches."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import matplotlib
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from hiddentree.output.plots.fonts import select_font_families

NODE_FONT_SIZE = 9.0  # Points.
MIN_FONT_SIZE = 5.0  # Points. It is the smallest that journals commonly accept in a figure.
MAX_NAME_WIDTH = 1.9  # About 30 Latin characters at `NODE_FONT_SIZE`.
LINE_SPACING = 1.3  # In font sizes. It leaves room for the stacked marks of Thai and Devanagari.
AXIS_FONT_SIZE = 8.0  # Points.
_MAX_AXIS_NAME_WIDTH = 3.2
_AXIS_NAME_SPACING = 0.055
_MAX_LINE_COUNT = 12
_POINTS_PER_INCH = 72
_MAX_CACHED_WIDTH_COUNT = 2**15
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # Persian and Indic spelling has them.
# A line may break after a space or a separator, but not inside a decimal number.
_BREAK_PATTERN = re.compile(r"(?<=[ _/、，。])|(?<=\w-)|(?<=\D\.)(?! )")


class AxisNames(NamedTuple):
    """The names along an axis of a chart.

    Attributes
    ----------
    texts
        Each name, wrapped.
    width, row_height
        The width of the widest name, and the spacing at which no two overlap, at `AXIS_FONT_SIZE`.
    font_size
        `AXIS_FONT_SIZE`, scaled as the font size of the current Matplotlib style is.
    """

    texts: list[str]
    width: float
    row_height: float
    font_size: float


def replace_control_characters(text: object) -> str:
    """Return ``text`` as a string, with a space for each non-printable character but a joiner."""
    return "".join(char if char.isprintable() or char in _JOINERS else " " for char in str(text))


def measure_text_width(text: object, font_size: float = NODE_FONT_SIZE) -> float:
    """Return the width of ``text`` on one line, at ``font_size`` points."""
    return _measure_relative_width(replace_control_characters(text)) * font_size / _POINTS_PER_INCH


def measure_text_size(text: str, font_size: float = NODE_FONT_SIZE) -> complex:
    """Return the width + 1j * height of the lines of ``text``, at ``font_size`` points."""
    lines = text.split("\n")
    width = max(measure_text_width(line, font_size) for line in lines)
    return complex(width, len(lines) * LINE_SPACING * font_size / _POINTS_PER_INCH)


def wrap_text(
    text: object, max_width: float = MAX_NAME_WIDTH, font_size: float = NODE_FONT_SIZE
) -> str:
    r"""Return ``text`` in lines of at most ``max_width`` at ``font_size`` points, joined by "\n".

    A word that is wider than a line is split between graphemes. After `_MAX_LINE_COUNT` lines, an
    ellipsis replaces the rest.

    >>> wrap_text("mean_daily_discharge at the gauge", max_width=1.2)
    'mean_daily_\ndischarge at the\ngauge'
    """
    text = replace_control_characters(text)
    if measure_text_width(text, font_size) <= max_width:
        return text
    lines = [""]
    for segment in _iter_unbreakable_segments(text, max_width, font_size):
        if lines[-1] and measure_text_width((lines[-1] + segment).rstrip(), font_size) > max_width:
            if len(lines) == _MAX_LINE_COUNT:
                lines[-1] = f"{lines[-1][:-2]}…"
                break
            lines.append("")
        lines[-1] += segment
    return "\n".join(line.strip() for line in lines)


def wrap_axis_names(names: Iterable[object]) -> AxisNames:
    """Wrap ``names`` for the rows or columns of a chart, in the current Matplotlib style."""
    texts = [wrap_text(name, _MAX_AXIS_NAME_WIDTH, AXIS_FONT_SIZE) for name in names]
    sizes = [measure_text_size(text, AXIS_FONT_SIZE) for text in texts]
    style_scale = matplotlib.rcParams["font.size"] / matplotlib.rcParamsDefault["font.size"]
    return AxisNames(
        texts=texts,
        width=max(size.real for size in sizes),
        row_height=max(size.imag for size in sizes) + _AXIS_NAME_SPACING,
        font_size=style_scale * AXIS_FONT_SIZE,
    )


def _iter_unbreakable_segments(text: str, max_width: float, font_size: float) -> Iterator[str]:
    """Yield the words of ``text``, and the graphemes of each that is wider than ``max_width``."""
    for word in _BREAK_PATTERN.split(text):
        if measure_text_width(word.rstrip(), font_size) <= max_width:
            yield word
        else:
            yield from map(str, unicodedata.iter_graphemes(word))


@lru_cache(_MAX_CACHED_WIDTH_COUNT)
def _measure_relative_width(line: str) -> float:
    """Return the width of ``line`` in font sizes, in the fonts that draw it."""
    font = FontProperties(family=select_font_families(line), size=1)
    width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return width
