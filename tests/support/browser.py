"""Playwright fixtures. Import the ones that a test file or its conftest needs:

    from tests.support.browser import browser, open_report  # noqa: F401

    def test_tab(open_report, tmp_path):
        page = open_report(run.report(tmp_path / "report.html"), "tab=Profile")

A test fails if its report makes a request, throws, or logs an error.
Chromium is ETINSPECT_CHROMIUM, else the one on PATH, else Playwright's own.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

# Generous, since a busy machine must not fail a test. Speed is measured in benchmarks/.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS / 2)


@contextlib.contextmanager
def chromium():
    on_path = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    executable = os.environ.get("ETINSPECT_CHROMIUM") or next(on_path, None)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable)
        yield launched
        launched.close()


# One for each module: a running Playwright holds the thread's event loop, which notebook tests need.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_report(browser):
    problems, pages = [], []

    def opened(path, fragment="", *, width=1440, theme="light"):
        url = Path(path).resolve().as_uri()
        page = browser.new_page(viewport={"width": width, "height": 1400}, color_scheme=theme)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        local = (url, "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: message.type != "error" or problems.append(message.text))
        page.goto(f"{url}#{fragment}")
        page.locator(".etx-headline").wait_for()
        return page

    yield opened
    for page in pages:
        page.close()
    assert not problems


def settle(scope):
    """Waits until every visible chart and tensor is drawn."""
    expect(scope.locator(".etx [aria-busy=true]:visible")).to_have_count(0)


def hover_chart_point(scope, row, rows=40):
    """Moves the mouse over a row of a chart that shows all of its `rows`."""
    settle(scope)
    chart = scope.locator(".etx-chart")
    chart.scroll_into_view_if_needed()
    line, area = (
        chart.locator(".etx-gridline").first.bounding_box(),
        chart.locator(".etx-axes").bounding_box(),
    )
    padding = 0.5 + (rows - 1) / 80
    x = line["x"] + line["width"] * (row + padding) / (rows - 1 + 2 * padding)
    for share in range(1, 20):
        chart.page.mouse.move(x, area["y"] + area["height"] * share / 20)
        if re.match(rf"{row}\s", chart.locator(".etx-tip").text_content()):
            return chart.page.mouse
    raise AssertionError(f"The chart has no point for row {row}.")


def click_chart_point(scope, row, rows=40):
    mouse = hover_chart_point(scope, row, rows)
    mouse.down()
    mouse.up()


def column_texts(grid, label):
    """The drawn cells of a table's column, from the top."""
    # A table draws its rows in the frame after the one that gives it a size.
    grid.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    position = grid.get_by_role("columnheader").all_text_contents().index(label) + 1
    return grid.locator(f".etx-grid-body > * > :nth-child({position})").all_text_contents()
