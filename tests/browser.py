"""Opening generated pages in headless Chromium, with name resolution disabled."""

import shutil
from contextlib import contextmanager, nullcontext

import pytest
from playwright.sync_api import sync_playwright

VIEWPORT_WIDTHS = 1280, 375  # A desktop and a phone, in pixels.


@contextmanager
def launch_browser():
    """Yield Chromium, or skip the test if it is not installed.

    Playwright runs an event loop meanwhile, so Snakemake cannot run in this process.
    """
    executable_path = shutil.which("chromium")
    if executable_path is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable_path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@contextmanager
def open_page(path, width, browser=None):
    """Yield the page of the HTML file ``path``, in a viewport of ``width`` pixels.

    Without a ``browser``, one is launched. On exit, assert that the page had no script error, no
    failed request and no horizontal overflow.
    """
    with (
        nullcontext(browser) if browser else launch_browser() as browser,
        browser.new_page(viewport={"width": width, "height": 800}, has_touch=True) as page,
    ):
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("requestfailed", lambda request: errors.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not errors
