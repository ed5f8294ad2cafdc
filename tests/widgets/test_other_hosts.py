"""The report in Firefox, and the widget in Notebook 7."""

import nbformat
import pytest
from playwright.sync_api import expect

from inspector.views.explorer.report import report_with_tensors
from inspector_widgets.sections import Plot, Tab
from tests.support.browser import chromium
from tests.support.firefox import opened_in_firefox
from tests.support.jupyter_lab import in_kernel, jupyter_lab, open_notebook, run_all
from tests.support.synthetic_page import synthetic_details, synthetic_page

pytestmark = pytest.mark.other_hosts

SHOWN = """window.shown = async selector => {
    while (!document.querySelector(selector)?.getBoundingClientRect().width)
        await new Promise(done => setTimeout(done, 50));
    return document.querySelector(selector);
}"""
CELL = """
import sys
sys.path.insert(0, {root!r})
from inspector.views.explorer.tensors import LiveTensors
from inspector_widgets.widget import Explorer
from tests.support.synthetic_page import synthetic_details, synthetic_page

view = Explorer(synthetic_page(), LiveTensors(synthetic_details))
view
"""


def test_the_report_in_firefox(tmp_path):
    bars = Tab("Bars", lambda: [Plot({"data": [{"type": "bar", "y": [1, 2]}]})])
    path = tmp_path / "report.html"
    path.write_text(report_with_tensors(synthetic_page(tabs=[bars]), synthetic_details, 6), "utf-8")
    with opened_in_firefox(path, tmp_path / "profile") as evaluate:
        evaluate(SHOWN)
        evaluate("Promise.all(['.etx-rings', '.etx-bars', '.etx-node.etx-node-culprit'].map(shown))")
        assert "secret_act" in evaluate("shown('.etx-source [aria-selected=true]').then(e => e.textContent)")
        evaluate("shown('[aria-label=node_10]').then(e => e.dispatchEvent(new MouseEvent('click')))")
        evaluate("shown('.etx-tensor[data-row=\"10\"] canvas')")
        evaluate("shown('.etx-tabs :last-child').then(e => e.click()).then(() => shown('.barlayer .point'))")
        assert evaluate("document.querySelectorAll('.barlayer .point').length") == 2


def test_the_widget_in_notebook_7(tmp_path, pytestconfig):
    cell = nbformat.v4.new_code_cell(CELL.format(root=str(pytestconfig.rootpath)))
    notebook = nbformat.v4.new_notebook(cells=[cell])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "one.ipynb")
    with jupyter_lab(tmp_path, ["-m", "notebook"]) as server, chromium() as browser:
        page = open_notebook(browser, server, "one.ipynb", route="notebooks")
        run_all(page, explorers=1)
        page.locator(".etx-graph").get_by_role("button", name="node_10").click()
        expect(page.locator(".etx-tensor")).to_have_attribute("data-row", "10")
        expect(page.locator(".etx-heat canvas")).to_have_count(3)
        assert in_kernel(page, "print(view.selection)") == "10"
