"""Pages of real fits: their size, and the CPU time to write them and to use them in Chromium."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import TableRows, format_duration, print_titled_table
from playwright.sync_api import Page, sync_playwright

import hiddentree as ht

DATA_DIRECTORY = Path(os.environ["HIDDENTREE_REFERENCE"], "data")
PRICE_PATH = DATA_DIRECTORY / "sp452" / "prices.csv.gz"
DISCHARGE_PATH = DATA_DIRECTORY / "danube" / "discharge.csv.gz"
FITS = {
    "Danube, directed graph": lambda: ht.learn_directed(DISCHARGE_PATH, structure="graph"),
    "452 shares, tree": lambda: ht.learn(PRICE_PATH, transform="returns"),
    "452 shares, graph": lambda: ht.learn(PRICE_PATH, transform="returns", structure="graph"),
}


def measure_browser_seconds(page: Page, action: Callable[[], object]) -> float:
    """Return the CPU time of the main thread of ``page``, for ``action`` and the next frame."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    action()
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    metrics = session.send("Performance.getMetrics")["metrics"]
    session.detach()
    return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def measure_page(result: ht.Structure, page: Page, path: Path) -> list[str]:
    """Return the sizes and times of the page of ``result``, saved at ``path`` and opened."""
    edge_count = len(result.edges)  # This computes the intervals, which are part of the fit.
    start_time = time.process_time()
    result.save_html(path)
    writing_seconds = time.process_time() - start_time
    actions = (
        lambda: page.goto(path.as_uri()),
        lambda: page.fill("#search", str(result.nodes[0])),
        lambda: page.click("#edge-table [data-key=strength]"),
    )
    return [
        f"{edge_count:,}",
        f"{path.stat().st_size / 1e6:.2f} MB",
        f"{len(result._repr_html_()) / 1e6:.2f} MB",
        format_duration(writing_seconds),
        *(format_duration(measure_browser_seconds(page, action)) for action in actions),
    ]


def measure_pages() -> TableRows:
    """Yield the name of each of `FITS`, and its `measure_page`."""
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, fit in FITS.items():
            with browser.new_page() as page:
                yield [name, *measure_page(fit(), page, Path(directory, "tree.html"))]


if __name__ == "__main__":
    header = ["Fit", "Edges", "Page", "In a notebook", "`save_html`", "Open", "Search", "Sort"]
    print_titled_table("Pages", header, measure_pages())
