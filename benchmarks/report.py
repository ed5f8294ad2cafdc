"""How quickly a large report opens and responds, in headless Chromium.

    python -m benchmarks.report [ROWS]

The rows, graph and tensors are synthetic. Each time runs from the navigation, or from the click, to the frame
that shows the result. The main thread's CPU time changes less with the machine's load.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from inspector.views.explorer.report import DEFAULT_BUDGET_MB, report_with_tensors
from tests.support.browser import chromium
from tests.support.synthetic_page import synthetic_details, synthetic_page

OPENINGS = 5
# The synthetic graph has 7 operators for 5 rows.
GRAPH_ROWS = 5000 * 5 // 7 + 1
GRAPH = [".etx-node.etx-node-culprit"]
FIRST_SCREEN = [*GRAPH, ".etx-table [aria-selected=true]", ".etx-source [aria-selected=true]"]
FIRST_SCREEN += [".etx-rings", ".etx-heat canvas", ".etx-bars"]
PAINTED = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
TIME_WHEN = f"""async selectors => {{
    while (!selectors.every(each => document.querySelector(each))) await new Promise(requestAnimationFrame);
    {PAINTED}
    return performance.now();
}}"""
TIME_CLICK = f"""async element => {{
    const start = performance.now();
    element.dispatchEvent(new MouseEvent("click", {{bubbles: true}}));
    {PAINTED}
    return performance.now() - start;
}}"""


def large_table(page):
    yield "first screen complete", page.evaluate(TIME_WHEN, FIRST_SCREEN)
    grid = page.get_by_role("grid", name="Nodes")
    clicks = [("select a row", grid.locator(".etx-grid-body > *").nth(row)) for row in (6, 8, 10)]
    clicks += [
        ("sort", grid.get_by_role("button", name=name)) for name in ("Own", "Module", "Status", "Source")
    ]
    for name, target in clicks:
        yield name, target.evaluate(TIME_CLICK)
        page.wait_for_timeout(300)


def large_graph(page):
    yield "graph shown", page.evaluate(TIME_WHEN, GRAPH)
    for _ in range(3):
        opened = page.locator(".etx-open").count()
        yield "unfold a module", page.locator(".etx-folded").first.evaluate(TIME_CLICK)
        assert page.locator(".etx-open").count() == opened + 1


def measure(browser, rows, steps, path):
    content = synthetic_page(rows, culprit=rows // 10 * 5 + 2)
    start = time.process_time()
    size = path.write_bytes(report_with_tensors(content, synthetic_details, DEFAULT_BUDGET_MB).encode())
    nodes = sum(node.kind == "operator" for node in content.graphs["forward"])
    print(
        f"{rows:,} rows, {nodes:,} nodes: {size / 1e6:.1f} MB, written in {time.process_time() - start:.1f} s"
    )
    times = {}
    for _ in range(OPENINGS):
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(path.as_uri(), wait_until="commit")
        for at, (name, milliseconds) in enumerate(steps(page)):
            times.setdefault(name, []).append(milliseconds)
            if not at:
                used = {
                    each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]
                }
                times.setdefault("  its main-thread CPU", []).append(1000 * used["TaskDuration"])
        page.close()
    for name, values in times.items():
        print(f"  {name:22} median {statistics.median(values):5.0f} ms, worst {max(values):5.0f} ms")


def main(rows):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        measure(browser, rows, large_table, Path(folder) / "table.html")
        measure(browser, GRAPH_ROWS, large_graph, Path(folder) / "graph.html")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
