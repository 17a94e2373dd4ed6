"""The page of a result in a browser, and its display in a notebook."""

import base64
import io
import itertools
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from browser import VIEWPORT_WIDTHS, launch_browser, open_page
from PIL import Image

import hiddentree as ht
from hiddentree.fit_record import FitRecord
from hiddentree.graph import Graph
from hiddentree.output.plots.pages import render_tree_page
from hiddentree.output.plots.rendering import render_figure, use_default_style
from hiddentree.output.plots.trees import plot_trees
from hiddentree.structure import Structure

pytestmark = pytest.mark.xdist_group("pages")  # So that they share one browser.

DESKTOP_WIDTH, PHONE_WIDTH = VIEWPORT_WIDTHS
PRINTED_WIDTH = 700  # Of A4 paper within the margins, in pixels.
MARKUP_NAME = '</script><img src=x onerror="alert(1)">'
LONG_NAME = "How_often_in_the_last_two_weeks " * 2 + "were you bothered by anything ?"
NAMES = ["AC", "CA", "C", MARKUP_NAME, "=1+1", LONG_NAME, *(f"c{index}" for index in range(34))]
SAVED_DIRECTORY = Path(__file__).parents[2] / "saved"
SHOWN_ROWS = "#edge-table tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def result():
    """A tree of 39 edges, some with rivals, whose names need escaping and wrapping."""
    rows = ht.simulate(ht.shape("random", len(NAMES), (0.3, 0.97), signs="mixed"), 300)
    return ht.learn(rows.set_axis(NAMES, axis=1), bootstrap=20, check=True)


@pytest.fixture(scope="module")
def page_path(result, tmp_path_factory):
    """The path of the page of ``result``, whose title and group label need escaping too."""
    path = tmp_path_factory.mktemp("page") / "tree.html"
    result.save_html(path, title=MARKUP_NAME, labels={"CA": MARKUP_NAME})
    return path


@pytest.fixture(scope="module", params=VIEWPORT_WIDTHS)
def shared_page(request, browser, page_path):
    with open_page(page_path, request.param, browser) as page:
        yield page


@pytest.fixture
def page(shared_page):
    """The page of ``result`` at each width, with its whole drawing at the top of the window."""
    shared_page.evaluate("""() => {
        document.getElementById("reset-view").click();
        document.getElementById("explorer").scrollIntoView();
    }""")
    return shared_page


def get_view_box(page):
    """Return the x, y, width and height of the visible part of the drawing."""
    return [float(number) for number in page.get_attribute("#drawing svg", "viewBox").split()]


def get_center(page, selector):
    """Return the x and y of the center of the first element that matches ``selector``."""
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def read_rows(page, selector):
    """Return the texts of the cells of each table row that matches ``selector``."""
    script = "rows => rows.map(row => Array.from(row.cells, cell => cell.textContent))"
    return page.locator(selector).evaluate_all(script)


def list_neighbors(result, name):
    """Return each neighbor of the node ``name`` and its strength, the strongest first."""
    return [
        (edge.target if edge.source == name else edge.source, edge.strength)
        for edge in result.edges.itertuples()
        if name in (edge.source, edge.target)
    ]


def download_file(page, suffix):
    """Return the bytes that the download button of ``suffix`` saves."""
    with page.expect_download() as event:
        page.get_by_role("button", name=re.compile(f"as {suffix}", re.IGNORECASE)).click()
    assert event.value.suggested_filename.endswith(f".{suffix}")
    return event.value.path().read_bytes()


def send_touches(page, point_lists):
    """Touch the points of the first of ``point_lists``, move through the others, and release."""
    session = page.context.new_cdp_session(page)
    event_types = ["touchStart", *["touchMove"] * (len(point_lists) - 1), "touchEnd"]
    for event_type, points in zip(event_types, [*point_lists, []], strict=True):
        touch_points = [{"x": x, "y": y} for x, y in points]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})


def test_save_html_markup_in_names_stays_text_under_explained_headings(result, page):
    assert page.inner_text("h1") == MARKUP_NAME and not page.locator("img").count()
    assert page.locator(".finding strong").first.inner_text() == result.verdict.headline
    headings = page.locator("#edge-table th").all_text_contents()
    assert headings[2:5] == ["Strength", "Lower 95%", "Upper 95%"]
    assert not any("_" in heading for heading in headings)
    page.get_by_role("button", name="Rival’s support").focus()
    assert page.wait_for_selector("#tooltip").inner_text() == "How often the rival replaces it."


def test_save_html_long_names_leave_every_cell_in_view_on_screen_and_in_print(result, page):
    def get_right_limit():
        """Return the largest x that a cell of a table of pairs reaches."""
        script = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
        return page.locator(".pairs td").evaluate_all(script)

    viewport_size = page.viewport_size
    page.fill("#edge-filter", LONG_NAME)
    assert 0 < get_right_limit() <= viewport_size["width"]
    page.emulate_media(media="print")
    page.set_viewport_size(viewport_size | {"width": PRINTED_WIDTH})
    assert 0 < get_right_limit() <= PRINTED_WIDTH
    assert sorted(row[:2] for row in read_rows(page, SHOWN_ROWS)) == sorted(
        result.edges[["source", "target"]].to_numpy().tolist()
    )
    script = "box => box.scrollHeight <= box.clientHeight + 1"
    assert page.locator("#edge-table .scrollable").evaluate(script)
    page.set_viewport_size(viewport_size)
    page.emulate_media(media="screen")
    page.fill("#edge-filter", "")


def test_save_html_narrow_window_omits_optional_columns_until_they_are_requested(
    browser, page_path
):
    with open_page(page_path, 900, browser) as page:
        headings = page.locator("#edge-table th:visible")
        assert {"Strength", "p-value", "Support"} <= set(headings.all_text_contents())
        assert "Sample size" not in headings.all_text_contents()
        assert page.locator(SHOWN_ROWS).first.locator("td:visible").count() == headings.count()
        assert not page.locator("#edge-table.cards").count()
        page.emulate_media(media="print")
        assert "Sample size" in headings.all_text_contents()
        page.emulate_media(media="screen")
        page.get_by_label(re.compile("Also show.*Sample size")).first.check()
        assert page.locator(SHOWN_ROWS).first.locator("td").last.is_visible()


def test_save_html_mostly_long_names_are_printed_in_wide_cells(browser, tmp_path):
    rows = ht.simulate(ht.shape("chain", 5, 0.9), 60).add_prefix(LONG_NAME)
    ht.learn(rows, bootstrap=20, prune=False).save_html(tmp_path / "tree.html")
    with open_page(tmp_path / "tree.html", PRINTED_WIDTH, browser) as page:
        page.emulate_media(media="print")
        boxes = [cell.bounding_box() for cell in page.locator("#edge-table td.long").all()]
        assert min(box["width"] for box in boxes) > 0.45 * PRINTED_WIDTH


def test_save_html_search_selects_the_exact_match_and_lists_its_neighbors(result, page):
    page.fill("#search", "c")
    assert page.locator("#matches button").first.inner_text() == "C"
    assert page.inner_text("#node-name") == "C"
    rows = read_rows(page, "#node-edges tr:has(td)")
    expected = [
        (name, pytest.approx(value, abs=1e-3)) for name, value in list_neighbors(result, "C")
    ]
    assert [(row[0], float(row[1])) for row in rows] == expected
    assert page.locator(".highlight").count() == 1
    page.locator("#node-edges button").first.click()
    assert page.inner_text("#node-name") == expected[0][0]

    page.fill("#search", "ONERROR")
    assert page.text_content("#matches") == f"1 found: {MARKUP_NAME}"
    page.touchscreen.tap(*get_center(page, ".highlight"))
    assert page.inner_text("#tooltip") == MARKUP_NAME


def test_save_html_edge_table_filters_and_sorts(result, page):
    page.fill("#edge-filter", "C")
    assert len(read_rows(page, SHOWN_ROWS)) == len(list_neighbors(result, "C"))
    page.fill("#edge-filter", "")
    page.fill("#edge-threshold", "0.75")
    strong_count = (result.edges["strength"].abs() >= 0.75).sum()
    assert page.inner_text("#edge-table [role=status]") == f"{strong_count} of 39 rows"
    page.fill("#edge-threshold", "")
    page.click("#edge-table .show-all")
    for is_descending in False, True:
        page.click("#edge-table [data-key=strength]")
        expected = sorted(result.edges["strength"], reverse=is_descending)
        strengths = [float(row[2]) for row in read_rows(page, SHOWN_ROWS)]
        assert strengths == pytest.approx(expected, abs=1e-3)
    page.click("#edge-table .show-all")


def test_save_html_keyboard_focuses_nodes_pans_and_zooms(page):
    def get_focused_name():
        return page.evaluate("document.activeElement.ariaLabel")

    full_view = get_view_box(page)
    page.focus("[data-download=graphml]")
    page.keyboard.press("Tab")
    page.keyboard.press("+")
    x, y, width, _ = get_view_box(page)
    assert width < full_view[2]
    page.keyboard.press("ArrowRight")
    assert get_view_box(page)[0] > x and get_view_box(page)[1] == y
    page.keyboard.press("0")
    assert get_view_box(page) == full_view

    page.keyboard.press("Tab")
    first_name = get_focused_name()
    page.keyboard.press("PageDown")
    assert first_name != get_focused_name() in NAMES
    first_x = get_center(page, ":focus")[0]
    is_on_left = first_x < get_center(page, "#nodes")[0]
    page.keyboard.press("ArrowRight" if is_on_left else "ArrowLeft")
    assert np.sign(get_center(page, ":focus")[0] - first_x) == (1 if is_on_left else -1)
    assert get_center(page, ".focus-ring") == pytest.approx(get_center(page, ":focus"), abs=1)
    page.keyboard.press("Enter")
    assert page.text_content("#node-name") == get_focused_name()
    page.keyboard.press("Escape")
    assert page.is_hidden("#node-panel")


def test_save_html_wheel_and_swipe_scroll_the_page_and_other_gestures_move_the_view(page):
    full_view = get_view_box(page)
    x, y = page.viewport_size["width"] / 2, 350
    send_touches(page, [[(x - offset, y), (x + offset, y)] for offset in range(40, 121, 20)])
    assert get_view_box(page)[2] == pytest.approx(full_view[2] / 3, rel=0.05)
    assert page.evaluate("visualViewport.scale") == 1

    pinched_view = get_view_box(page)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y)
    page.mouse.up()
    assert get_view_box(page)[0] < pinched_view[0]
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    zoomed_view = get_view_box(page)
    assert zoomed_view[2] < pinched_view[2]

    initial_scroll = page.evaluate("scrollY")
    page.mouse.wheel(0, -50)
    page.wait_for_function(f"scrollY <= {initial_scroll - 50}")
    send_touches(page, [[(x, y - offset)] for offset in (0, 50, 100, 100, 100)])
    page.wait_for_function(f"scrollY > {initial_scroll}")
    assert get_view_box(page) == zoomed_view


def test_save_html_downloads_equal_the_exports_of_the_library(result, browser, page_path):
    with open_page(page_path, DESKTOP_WIDTH, browser) as page:
        page.fill("#search", "C")  # Neither a selection nor a zoom is in a download.
        files = {suffix: download_file(page, suffix) for suffix in ("csv", "svg", "png", "graphml")}
    edges = pd.read_csv(io.BytesIO(files["csv"]))
    assert list(edges) == list(result.edges)
    assert edges["source"].tolist() == result.edges["source"].replace("=1+1", "'=1+1").tolist()
    assert {*edges["source"], *edges["target"]} == {*NAMES, "'=1+1"} - {"=1+1"}
    assert edges["strength"].tolist() == result.edges["strength"].tolist()
    network = nx.read_graphml(io.BytesIO(files["graphml"]))
    assert list(network) == result.nodes
    assert (
        b">NaN<" in files["graphml"] and b">false<" in files["graphml"]
    )  # As XML Schema has them.
    assert nx.get_edge_attributes(network, "lower") == nx.get_edge_attributes(
        result.to_networkx(), "lower"
    )
    with use_default_style():
        figure = result.plot(labels={"CA": MARKUP_NAME})
        assert files["svg"] == render_figure(figure, "svg")
    image = Image.open(io.BytesIO(files["png"])).convert("L")
    assert image.size == pytest.approx(150 * figure.get_size_inches(), abs=2)
    assert image.getpixel((2, 2)) == 255 and image.getextrema()[0] < 100


def test_save_html_dense_directed_graph_points_at_each_arrow_and_hides_lag_0(browser, tmp_path):
    rng = np.random.default_rng(0)
    pairs = rng.permutation(list(itertools.combinations(range(31), 2)))[:148]
    lags = rng.integers(3, size=len(pairs))
    strengths = rng.uniform(size=len(pairs))
    names = [f"g{index}" for index in range(31)]
    graph = Graph.from_edges(
        names, pairs, is_directed=True, strength=strengths, oriented=lags > 0, lag=lags
    )
    Structure(FitRecord(graph, structure="graph")).save_html(tmp_path / "graph.html")
    point_at_arrowheads = """arrowheads => arrowheads.map(arrowhead => {
        arrowhead.scrollIntoView({block: "center"});
        const {x, y, width, height} = arrowhead.getBoundingClientRect();
        const position = {clientX: x + width / 2, clientY: y + height / 2};
        const options = {...position, pointerType: "mouse", bubbles: true};
        arrowhead.dispatchEvent(new PointerEvent("pointermove", options));
        return document.getElementById("tooltip").textContent;
    })"""
    with open_page(tmp_path / "graph.html", DESKTOP_WIDTH, browser) as page:
        tooltips = page.locator("#arrowheads > path").evaluate_all(point_at_arrowheads)
        assert tooltips == [
            f"g{u} → g{v}\nStrength: {strength:#.3g}\nLag: {lag}\nDirection known: yes"
            for (u, v), strength, lag in zip(pairs, strengths, lags, strict=True)
            if lag
        ]
        page.get_by_role("switch", name="lag 0").uncheck()
        script = "paths => paths.map(path => getComputedStyle(path).display !== 'none')"
        assert page.locator("#edges > path").evaluate_all(script) == (lags > 0).tolist()


def test_render_tree_page_graph_with_factors_has_a_working_switch_and_loadings(browser, tmp_path):
    attributes = {"strength": [0.5, -0.25, 0.4], "in_tree": [True, False, True]}
    graph = Graph.from_edges(["a", "b", "c"], [(0, 1), (0, 2), (1, 2)], **attributes)
    loadings = pd.DataFrame({"F1": [0.1, 0.3, -0.8]}, ["a", "b", MARKUP_NAME])
    fit_record = replace(ht.load(SAVED_DIRECTORY / "v3_graph.json").fit_record, graph=graph)
    html = render_tree_page("graph", fit_record, plot_trees(graph), None, loadings)
    (tmp_path / "tree.html").write_text(html, encoding="utf-8")
    get_midpoint = """path => {
        path.scrollIntoView({block: "center"});
        const {x, y} = path.getPointAtLength(path.getTotalLength() / 2);
        return new DOMPoint(x, y).matrixTransform(path.getScreenCTM()).toJSON();
    }"""
    with open_page(tmp_path / "tree.html", DESKTOP_WIDTH, browser) as page:
        assert page.locator("#loadings td").all_inner_texts()[:3] == [MARKUP_NAME, "-0.80", "b"]
        for group_id, expected in (
            ("further-edges", "a – c\nStrength: -0.250"),
            ("edges", "b – c\nStrength: 0.400"),
        ):
            midpoint = page.locator(f"#{group_id} > path").last.evaluate(get_midpoint)
            page.mouse.move(midpoint["x"], midpoint["y"])
            assert page.text_content("#tooltip").startswith(expected)
        for is_checked in False, True:
            page.set_checked("#further-switch", is_checked)
            assert page.is_visible("#further-edges > path") == is_checked
            assert page.is_visible("#edges")


@pytest.mark.parametrize("stem", ["v1_categorical", "v1_directed", "v3_graph", "v3_pruned"])
def test_save_html_loaded_result_has_a_row_for_each_edge(stem, tmp_path):
    result = ht.load(SAVED_DIRECTORY / f"{stem}.json")
    result.save_html(tmp_path / "tree.html")
    rows = re.findall(r"<tr data-index.*?<td>(.*?)</td>", (tmp_path / "tree.html").read_text())
    assert rows[: len(result.edges)] == result.edges["source"].astype(str).tolist()


def test_save_html_long_names_on_a_phone_open_at_a_legible_size(browser, tmp_path):
    names = [f"{index} {LONG_NAME}" for index in range(12)]
    edges = [(index // 2, index + 1) for index in range(11)]
    graph = Graph.from_edges(names, edges, is_directed=True)
    Structure(FitRecord(graph)).save_html(tmp_path / "tree.html")
    with open_page(tmp_path / "tree.html", PHONE_WIDTH, browser) as page:
        assert page.locator("#name-0 text").first.bounding_box()["height"] >= 9


def test_save_html_large_drawing_on_a_phone_opens_legibly_at_its_hub(browser, tmp_path):
    graph = Graph.from_edges(
        [f"column {index}" for index in range(100)],
        [(0, index) for index in range(1, 100)],
        is_directed=True,
    )
    Structure(FitRecord(graph)).save_html(tmp_path / "tree.html")
    with open_page(tmp_path / "tree.html", PHONE_WIDTH, browser) as page:
        box = page.locator("#name-0 text").bounding_box()
        assert box["height"] >= 9 and 0 < box["x"] < PHONE_WIDTH - box["width"]
        assert page.is_visible("#partial-view")
        assert "edges of 'column 0'" in page.text_content("#drawing")


def test_save_html_underflowed_p_value_is_a_bound_that_sorts_first(browser, tmp_path):
    edges = [("a", "b", 0.3), ("b", "c", 0.99), ("c", "d", 0.5)]
    result = ht.learn(ht.simulate(edges, 2000, model="gaussian"), model="gaussian")
    assert result.edges["p_value"].iloc[0] == 0
    assert "<1e-290" in repr(result) and "&lt;1e-290" in result._repr_html_()
    result.save_html(tmp_path / "tree.html")
    with open_page(tmp_path / "tree.html", DESKTOP_WIDTH, browser) as page:
        header = page.locator('#edge-table th[data-key="p_value"]')
        column_index = header.evaluate("header => header.cellIndex")
        for _ in range(2):  # Both directions.
            header.click()
            texts = [row[column_index] for row in read_rows(page, SHOWN_ROWS)]
            is_ascending = header.get_attribute("aria-sort") == "ascending"
            assert texts[0 if is_ascending else -1] == "<1e-290"


def test_save_html_no_edge_and_control_characters_give_a_valid_graphml(browser, tmp_path):
    graph = Graph.from_edges(["a\x01b", ("x", 1)], [], is_directed=True)
    Structure(FitRecord(graph)).save_html(tmp_path / "a.html")
    with open_page(tmp_path / "a.html", PHONE_WIDTH, browser) as page:
        page.fill("#search", "x")
        assert page.inner_text("#node-summary") == "0 edges"
        network = nx.read_graphml(io.BytesIO(download_file(page, "graphml")))
    assert list(network) == ["a\ufffdb", "('x', 1)"]


def test_save_html_group_comparison_lists_each_strength(browser, tmp_path):
    rows = ht.simulate(ht.shape("chain", 3, 0.8), 200).assign(site=["<b>", "north"] * 100)
    comparison = ht.compare_groups(rows, "site", permutation_count=19)
    comparison.save_html(tmp_path / "groups.html")
    with open_page(tmp_path / "groups.html", PHONE_WIDTH, browser) as page:
        assert page.locator("th").nth(2).text_content() == "Strength in <b>"
        strengths = [float(row[3]) for row in read_rows(page, SHOWN_ROWS)]
    assert strengths == pytest.approx(comparison.edges["strength_north"].tolist(), abs=1e-3)
    assert f"is {comparison.p_value:.2g}." in comparison._repr_html_()


def test_repr_html_has_the_verdict_and_drawing_and_nothing_global(result):
    html = result._repr_html_()
    assert result.verdict.headline in html
    assert not re.search(r"<(style|script|link|svg)|<[^>]* id=", html)
    (encoded_svg,) = re.findall(r'<img src="data:image/svg\+xml;base64,(.*?)"', html)
    assert ">CA</text>" in base64.b64decode(encoded_svg).decode()


def test_repr_html_narrow_cell_keeps_each_number_on_one_line(result, browser, tmp_path):
    path = tmp_path / "cell.html"
    path.write_text(result._repr_html_().replace("<details>", "<details open>"))
    with open_page(path, PHONE_WIDTH, browser) as page:
        line_counts = page.locator("td:nth-child(3)").evaluate_all("""cells => cells.map(cell => {
            const range = new Range();
            range.selectNodeContents(cell);
            return range.getClientRects().length;
        })""")
    assert set(line_counts) == {1}


def test_plot_and_verdict_display_in_a_notebook_without_pyplot():
    small_result = ht.learn(ht.simulate(ht.shape("chain", 3), 200))
    with Image.open(io.BytesIO(small_result.plot()._repr_png_())) as image:
        assert image.format == "PNG"
    texts = []
    small_result.verdict._repr_pretty_(SimpleNamespace(text=texts.append), False)
    assert texts == [str(small_result.verdict)]


def test_repr_html_large_result_stays_small():
    edges = [(index, (index - 1) // 3) for index in range(1, 2100)]
    graph = Graph.from_edges(range(2100), edges, strength=np.linspace(0.1, 0.9, len(edges)))
    html = Structure(FitRecord(graph))._repr_html_()
    assert "The first 10 of 2,099 edges" in html
    assert len(html) < 300_000
