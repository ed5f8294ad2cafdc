"""Size and speed of a report with many rows, in headless Chromium.

    python -m benchmarks.report [ROWS]

The rows, graph and tensors are synthetic. Times run from the event to the frame that shows its result.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from inspector.views.explorer_report import DEFAULT_BUDGET_MB, report_with_tensors
from tests.support.browser import chromium
from tests.support.synthetic_page import synthetic_details, synthetic_page

OPENINGS = 5
TIME_WHEN = "selector => document.querySelector(selector) && performance.now()"
TIME_CLICK = """async element => {
    const start = performance.now();
    element.dispatchEvent(new MouseEvent("click", {bubbles: true}));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def measure(page, url):
    page.goto(url, wait_until="commit")
    for name, selector in [("table shown", "[aria-selected=true]"), ("chart shown", ".etx-chart .point")]:
        yield name, page.wait_for_function(TIME_WHEN, arg=selector).json_value()
    grid = page.get_by_role("grid")
    clicks = [("select", grid.locator(".etx-grid-body > *").nth(row)) for row in (6, 8, 11)]
    clicks += [
        ("sort", grid.get_by_role("button", name=name)) for name in ("Own", "Module", "Status", "Source")
    ]
    for name, target in clicks:
        page.wait_for_timeout(400)
        yield name, target.evaluate(TIME_CLICK)


def main(rows):
    content = synthetic_page(rows, culprit=rows // 2)
    start = time.perf_counter()
    html = report_with_tensors(content, synthetic_details, DEFAULT_BUDGET_MB).encode()
    print(f"{rows:,} rows: {len(html) / 1e6:.1f} MB, written in {time.perf_counter() - start:.1f} s")
    times = {}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "report.html"
        path.write_bytes(html)
        for _ in range(OPENINGS):
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            for name, milliseconds in measure(page, path.as_uri()):
                times.setdefault(name, []).append(milliseconds)
            page.close()
    for name, values in times.items():
        print(f"{name:12} median {statistics.median(values):5.0f} ms, worst {max(values):5.0f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
