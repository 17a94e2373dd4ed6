"""Long names, and names in other scripts, in static figures."""

import io
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.image import imread
from matplotlib.text import Text

import hiddentree as ht
from hiddentree.cli import dispatch_command
from hiddentree.graph import Graph
from hiddentree.output.plots import fonts
from hiddentree.output.plots.comparison_chart import plot_group_comparison
from hiddentree.output.plots.directed_charts import plot_pair_scores
from hiddentree.output.plots.loadings import plot_loadings
from hiddentree.output.plots.rendering import render_figure
from hiddentree.output.plots.text import wrap_text
from hiddentree.output.plots.trees import plot_trees

LONG_NAMES = [f"Q{index} {'how_often you felt ' * 5}"[:95] for index in range(5)]
CHAIN_EDGES = [(0, 1), (1, 2), (2, 3), (3, 4)]
THAI_NAME = "ราคา"


@pytest.fixture
def font_paths(monkeypatch):
    """The paths of the installed fonts: a list that is empty, whatever this machine has."""
    paths = []
    default_entries = [entry for entry in fontManager.ttflist if "mpl-data" in entry.fname]
    monkeypatch.setattr(fontManager, "ttflist", default_entries)
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: paths)
    caches = fonts._find_family, fonts._list_font_entries
    for cache in caches:
        cache.cache_clear()
    yield paths
    for cache in caches:
        cache.cache_clear()


def write_font(path, family, characters):
    """Write a TrueType font in which each of ``characters`` is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((250, 700))
    pen.lineTo((500, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (600, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)


def assert_long_names_are_readable(figure, suffix=""):
    """Assert that ``figure`` shows all `LONG_NAMES`: whole, wrapped, apart and not too small.

    ``suffix`` is the text after each name, without spaces.
    """
    FigureCanvasAgg(figure).draw()
    texts = {text for text in figure.findobj(Text) if text.get_visible()}
    texts = {text for text in texts if text.get_text().startswith("Q")}
    assert {"".join(text.get_text().split()) for text in texts} == {
        name.replace(" ", "") + suffix for name in LONG_NAMES
    }
    assert all("\n" in text.get_text() and text.get_fontsize() > 4.99 for text in texts)
    boxes = [text.get_window_extent() for text in texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(
    ("edges", "is_directed"),
    [
        (CHAIN_EDGES, False),
        ([(0, 1), (0, 2), (2, 3), (2, 4)], True),
        ([*CHAIN_EDGES, (4, 0)], True),
    ],
)
def test_plot_trees_long_names_are_readable(edges, is_directed):
    graph = Graph.from_edges(LONG_NAMES, edges, is_directed=is_directed)
    assert_long_names_are_readable(plot_trees(graph))


def test_plot_trees_small_axes_enlarges_the_figure_and_warns():
    axes = Figure((2, 1.5)).subplots()
    with pytest.warns(UserWarning, match="enlarged"):
        figure = plot_trees(Graph.from_edges(LONG_NAMES, CHAIN_EDGES), ax=axes)
    assert_long_names_are_readable(figure)


def test_heatmaps_long_names_are_readable():
    assert_long_names_are_readable(plot_loadings(pd.DataFrame({"F1": 0.5}, LONG_NAMES)))
    scores = pd.DataFrame(np.ones((5, 5)), LONG_NAMES, LONG_NAMES)
    assert_long_names_are_readable(plot_pair_scores(scores, []))


def test_plot_group_comparison_long_names_are_readable():
    columns = {"strength_a": 0.1, "strength_b": 0.5, "scale": "correlation", "p_value": 0.01}
    table = pd.DataFrame({"source": LONG_NAMES, "target": "x", "overall_p_value": 0.01} | columns)
    assert_long_names_are_readable(plot_group_comparison(table), suffix="–x")


def test_wrap_text_long_word_keeps_marks_with_their_letters():
    word = "e\N{COMBINING ACUTE ACCENT}" * 60
    lines = wrap_text(word).split("\n")
    assert len(lines) > 1 and "".join(lines) == word
    assert all(line.startswith("e") for line in lines)


def test_plot_trees_latin_names_search_no_fonts(font_paths, monkeypatch):
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: pytest.fail("fonts were searched"))
    figure = plot_trees(Graph.from_edges(["Größe", "σ", "вес"], CHAIN_EDGES[:2]))
    assert render_figure(figure, "png").startswith(b"\x89PNG")


def test_render_figure_newly_installed_font_is_embedded_without_warning(font_paths, tmp_path):
    write_font(tmp_path / "thai.ttf", "TestThai", THAI_NAME)
    font_paths.append(str(tmp_path / "thai.ttf"))
    with warnings.catch_warnings(action="error"):
        tree_figure = plot_trees(Graph.from_edges([f"{THAI_NAME} 1", "b"], [(0, 1)]))
        for figure in tree_figure, plot_loadings(pd.DataFrame({"F1": 0.5}, [THAI_NAME])):
            assert b"TestThai" in render_figure(figure, "pdf")


def test_plot_trees_missing_font_warns_once_and_png_has_a_footnote(font_paths):
    with warnings.catch_warnings(record=True, action="always") as records:
        figure = plot_trees(Graph.from_edges([THAI_NAME, "价格"], [(0, 1)]))
        figure.savefig(io.BytesIO())
        assert THAI_NAME in render_figure(figure, "svg").decode()
    (record,) = records
    assert record.category is ht.MissingFontWarning and "(CJK, Thai)" in str(record.message)
    with pytest.warns(ht.MissingFontWarning):
        image = imread(io.BytesIO(render_figure(figure, "png", dpi=100)))
    assert image[round(100 * figure.get_figheight()) + 1 :, :, :3].min() < 0.7


def test_learn_command_missing_font_warns_once(font_paths, tmp_path):
    table = ht.simulate([(THAI_NAME, "b", 0.8), ("b", "c", 0.8)], 200)
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["learn", str(tmp_path / "table.csv"), "--out", str(tmp_path / "out")]
    outcome = CliRunner().invoke(dispatch_command, arguments)
    assert outcome.exit_code == 0
    assert outcome.stderr.count("Warning: No installed font") == 1
