"""Explorers in a real JupyterLab with a live kernel."""

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.support.browser import click_chart_point, settle
from tests.support.jupyter_lab import command, in_kernel, jupyter_lab, open_notebook, run_all

SETUP = """
import sys
sys.path.insert(0, {root!r})
import ipywidgets
from inspector.views.explorer.tensors import LiveTensors
from inspector_widgets.sections import Tab, Text
from inspector_widgets.widget import Explorer
from tests.support.synthetic_page import synthetic_details, synthetic_page

def load(rows):
    if rows == [2]:
        raise OSError("the disk is gone")
    return synthetic_details(rows)

loaded = []
tab = Tab("Later", lambda: loaded.append(1) or [Text(["Computed now"])])
sizes = enumerate([40] * 4 + [5000])
pages = [synthetic_page(count, 10 + at, notes=["<i>$a$</i>"], tabs=[tab]) for at, count in sizes]
views = [Explorer(page, LiveTensors(load)) for page in pages]
seen = []
views[0].observe(lambda change: seen.append(change.new), "selection")
"""


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("lab")
    cells = [SETUP.format(root=str(pytestconfig.rootpath)), "views[0]", "views[1]", "views[2]"]
    cells += ["ipywidgets.VBox([ipywidgets.Label('composed'), views[3]])", "views[4]"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "five.ipynb")
    with jupyter_lab(folder) as server:
        page = open_notebook(browser, server, "five.ipynb")
        run_all(page, explorers=5)
        yield page, folder, server
        page.close()


def explorer(page, number):
    return page.locator(".jp-OutputArea-output:has(.etx)").nth(number)


def selected(view):
    return view.locator(".etx-table [aria-selected=true] > :first-child")


def test_one_selection_is_shared_with_python_and_with_no_other_explorer(lab):
    page, *_ = lab
    first = explorer(page, 0)
    click_chart_point(first, 25)
    expect(selected(first)).to_have_text("25")
    expect(first.locator(".etx-node.etx-selected").last).to_have_attribute("aria-label", "node_25")
    expect(first.locator(".etx-tensor")).to_have_attribute("data-row", "25")
    assert in_kernel(page, "print([view.selection for view in views], seen)") == "[25, 11, 12, 13, 14] [25]"

    in_kernel(page, "import numpy; views[3].selection = numpy.int64(7)")
    expect(page.locator(".etx-table [aria-selected=true] > :first-child")).to_have_text(
        ["25", "11", "12", "7", "14"]
    )
    assert "no row 40" in in_kernel(page, "views[3].selection = 40")


def test_python_selects_a_module_and_sees_the_line_that_is_clicked(lab):
    page, *_ = lab
    view = explorer(page, 3)
    in_kernel(page, "views[3].target = {'module': 'blocks.2'}")
    expect(selected(view)).to_have_text("13")
    expect(view.locator(".etx-graph [aria-current]")).to_have_attribute("aria-label", "blocks.2")
    view.locator(".etx-source").get_by_text("secret_down").click()
    expect(view.locator(".etx-visiting")).to_contain_text("net.py:13")
    assert (
        in_kernel(page, "print(views[3].selection, views[3].target)")
        == "13 {'source': '/home/secret/net.py:13'}"
    )
    in_kernel(page, "views[3].selection = 5")
    expect(view.locator(".etx-visiting")).to_have_count(0)
    assert in_kernel(page, "print(views[3].target)") == "{}"
    assert "is no target" in in_kernel(page, "views[3].target = {'layer': 'blocks.2'}")


def test_a_tab_is_computed_when_it_is_opened(lab):
    page, *_ = lab
    assert in_kernel(page, "print(loaded)") == "[]"
    explorer(page, 4).get_by_role("button", name="Later").click()
    expect(explorer(page, 4)).to_contain_text("Computed now")
    assert in_kernel(page, "print(loaded)") == "[1]"


def test_keys_move_the_selection_and_not_the_notebook(lab):
    page, *_ = lab
    view = explorer(page, 1)
    view.locator(".etx-table [aria-rowindex='11']").click()
    for key in ["j", "d", "d", "ArrowDown"]:
        page.keyboard.press(key)
    expect(selected(view)).to_have_text("11")
    expect(page.locator(".etx")).to_have_count(5)


def test_slices_load_on_demand_and_a_failure_is_shown(lab):
    view = explorer(lab[0], 2)
    view.get_by_label("Axis 1").fill("3")
    expect(view.locator(".etx-readout")).to_contain_text("[0, 3, ")
    for key in ["Home", "j", "j"]:
        view.get_by_role("grid", name="Nodes").press(key)
    expect(view.locator(".etx-tensor")).to_contain_text("could not be loaded: the disk is gone")
    view.get_by_role("grid", name="Nodes").press("j")
    expect(view.locator(".etx-readout")).to_contain_text("[0, 4, 7, 31]")


def test_the_theme_is_followed(lab):
    page, *_ = lab
    for theme, dark in [("Dark", 5), ("Light", 0)]:
        command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        expect(page.locator(".etx.etx-dark")).to_have_count(dark)
    settle(explorer(page, 0))


def test_the_saved_notebook_is_small_and_shows_the_verdict_without_a_kernel(lab, browser):
    page, folder, server = lab
    expect(page.locator("[class*=etx-static]:visible")).to_have_count(0)
    command(page, "docmanager:save")
    saved = folder / "five.ipynb"
    # What "Save Widget State Automatically" would add.
    state = in_kernel(page, "import json; print(len(json.dumps(ipywidgets.Widget.get_manager_state())))")
    assert saved.stat().st_size + int(state) < 1e6
    converted, _ = HTMLExporter().from_filename(str(saved))
    assert converted.count("<strong>DIVERGED</strong>") == 4

    (folder / "copy.ipynb").write_bytes(saved.read_bytes())
    reopened = open_notebook(browser, server, "copy.ipynb")
    summary = reopened.locator("[class*=etx-static]").first
    expect(summary).to_be_visible()
    expect(summary).to_contain_text("DIVERGED")
    expect(summary.locator("li")).to_have_text("<i>$a$</i>")
    expect(summary.locator("tbody tr").first).to_contain_text("blocks.2.norm")
    under_summary = reopened.locator(".jp-Cell:has([class*=etx-static])").get_by_text("model not found")
    expect(under_summary.first).to_be_attached()
    expect(under_summary.locator("visible=true")).to_have_count(0)
    # The user's own VBox has no summary, so JupyterLab's message is all that its cell can show.
    expect(reopened.locator(".jp-Cell", has_text="VBox").get_by_text("model not found")).to_be_visible()
    reopened.close()


def test_after_a_restart_the_explorer_says_what_to_do(lab):
    page, *_ = lab
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    view = explorer(page, 0)
    view.get_by_role("grid", name="Nodes").press("Home")
    expect(selected(view)).to_have_text("0")
    expect(view.locator(".etx-tensor")).to_contain_text("Run the cell again")
