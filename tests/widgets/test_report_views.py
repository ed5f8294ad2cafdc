"""The linked views of a report, on a made-up page whose every value is known."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from inspector.views.explorer.report import report_with_tensors
from inspector.views.explorer.tensor_detail import TensorDetail
from tests.support.browser import click_chart_point, column_texts, hover_chart_point, settle
from tests.support.synthetic_page import synthetic_details, synthetic_page

HOSTILE = '</script><img src=x onerror="document.title=1"><b>%{x} $a$ &amp;'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    page = synthetic_page(modules={3: "=1+1", 12: HOSTILE}, notes=[HOSTILE], title=HOSTILE)
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(report_with_tensors(page, synthetic_details, 6), "utf-8")
    return path


def expect_selected(page, row):
    expect(page.locator(".etx-table [aria-selected=true] > :first-child")).to_have_text(str(row))
    expect(page.locator(".etx-node.etx-selected").last).to_have_attribute("aria-label", f"node_{row}")
    expect(page.locator(".etx-tensor")).to_have_attribute("data-row", str(row))
    expect(page.locator(".etx-selection header")).to_contain_text(f"row {row}")


def test_every_view_follows_the_chart_the_graph_the_keyboard_and_the_link(report, open_report):
    page = open_report(report)
    expect(page.locator(".etx-badge")).to_contain_text("diverged")
    expect_selected(page, 12)
    click_chart_point(page, 30)
    expect_selected(page, 30)
    page.locator(".etx-graph").get_by_role("button", name="node_32").click()
    expect_selected(page, 32)
    expect(page).to_have_url(re.compile("#row=32&node=node_32$"))
    page.get_by_role("grid", name="Nodes").press("ArrowUp")
    expect_selected(page, 31)
    expect(page).to_have_url(re.compile("#row=31$"))
    page.go_back()
    expect_selected(page, 32)
    page.goto(page.url.partition("#")[0] + "#row=5")
    expect_selected(page, 5)
    page.locator(".etx-culprit").click()
    expect_selected(page, 12)


def test_a_link_opens_on_a_node_inside_a_delegate(report, open_report):
    page = open_report(report, "row=6&node=inner_6")
    expect(page.locator(".etx-node[aria-current]")).to_have_attribute("aria-label", "inner_6")
    expect(page.locator(".etx-partition > title", has_text="Xnnpack, instruction 6")).to_have_count(1)
    expect(page.locator(".etx-selection")).to_contain_text("The row is of the whole partition")
    expect(page.locator(".etx-source [aria-selected=true]")).to_contain_text("x = self.secret_up(x)")


def test_a_link_to_a_missing_row_says_so_and_opens_on_the_culprit(report, open_report):
    page = open_report(report, "row=999&tab=Nothing")
    expect_selected(page, 12)
    expect(page.locator(".etx-notice")).to_contain_text("There is no row 999")


def test_sort_filter_search_metric_and_tree(report, open_report):
    page = open_report(report)
    grid = page.get_by_role("grid", name="Nodes")
    grid.get_by_role("button", name="Accumulated").click()
    assert column_texts(grid, "Accumulated")[:2] == ["NaN", "2.0e-2"]
    grid.get_by_role("button", name="Accumulated").click()
    assert column_texts(grid, "Accumulated")[0] == "0"

    page.get_by_label("Metric").select_option("sqnr_db")
    expect(grid.locator("[aria-sort=descending]")).to_have_text("Accumulated")
    assert column_texts(grid, "Accumulated")[1] == "∞"
    page.get_by_label("Metric").select_option("rel_l2")

    page.get_by_label("Module", exact=True).select_option("blocks.1")
    assert sorted(column_texts(grid, "#")) == list("56789")
    page.get_by_label("Backend").select_option("XnnpackBackend")
    page.get_by_label("Search").fill("DOWN")
    assert column_texts(grid, "#") == ["8"]
    page.get_by_role("button", name="Clear filters").click()
    expect(grid.locator("[aria-selected=true]")).to_be_in_viewport()
    page.get_by_label("Search").fill("1.01 times")
    assert column_texts(grid, "#") == ["12"]
    page.get_by_label("Search").fill("blocks.3. self.secret_up( view_copy")
    assert column_texts(grid, "#") == ["16"]
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("Status").select_option("culprit")
    page.get_by_label("Metric").select_option("sqnr_db")
    assert column_texts(grid, "Own") == ["40.0"]
    page.get_by_label("Metric").select_option("drift")
    assert len(column_texts(grid, "drift")) == 1

    page.get_by_role("button", name="Clear filters").click()
    page.get_by_role("button", name="Module tree").click()
    grid.get_by_text("blocks").click()
    grid.get_by_title("blocks.1", exact=True).click()
    expect(grid.get_by_title("blocks.1.norm")).to_be_visible()
    grid.press("ArrowLeft")
    expect(grid.get_by_title("blocks.1.norm")).to_have_count(0)


def test_the_chart_has_lanes_for_zeros_and_nans_and_resetting_its_zoom_keeps_the_selection(
    report, open_report
):
    page = open_report(report)
    chart = page.locator(".etx-chart")
    expect(chart.locator("text").filter(has_text=re.compile("^(exact|NaN, ∞)$"))).to_have_count(2)
    hover_chart_point(page, 20).down()
    hover_chart_point(page, 25).up()
    expect(chart.locator("text", has_text=re.compile("^22$"))).to_be_visible()
    chart.locator(".etx-axes").dblclick()
    expect(chart.locator("text", has_text=re.compile("^30$"))).to_be_visible()
    page.wait_for_timeout(600)
    expect_selected(page, 12)


def test_the_tensor_opens_on_its_worst_element(report, open_report):
    tensor = open_report(report).locator(".etx-tensor")
    expect(tensor.locator(".etx-readout")).to_contain_text("worst [0, 4, 7, 31]")
    tensor.get_by_label("Axis 1").fill("2")
    expect(tensor.locator(".etx-readout")).to_contain_text("worst [0, 2, ")
    tensor.get_by_label("Device heat map").hover(position={"x": 1, "y": 1})
    expect(tensor.locator(".etx-readout")).to_contain_text("[0, 2, 0, 0]")
    for name, axis in [
        ("Differences", "device − reference"),
        ("By channel", "index on axis 1"),
        ("By magnitude", "magnitude of the reference"),
    ]:
        tensor.get_by_role("button", name=name).click()
        expect(tensor.locator(".etx-axis-title")).to_have_text(axis)
    tensor.get_by_role("button", name="Worst", exact=True).click()
    expect(tensor.locator("tbody tr").first.locator("td").nth(2)).to_have_text("9")


def test_a_tensor_of_nan_says_why_it_has_no_histogram(tmp_path, open_report):
    def details(rows):
        return ((row, TensorDetail(np.full((2, 3), np.nan), np.ones((2, 3)), None)) for row in rows)

    (tmp_path / "nan.html").write_text(report_with_tensors(synthetic_page(), details, 6), "utf-8")
    expect(open_report(tmp_path / "nan.html").locator(".etx-statistic")).to_contain_text("nothing to draw")


def test_a_name_of_wide_letters_does_not_run_into_its_error(tmp_path, open_report):
    made = synthetic_page(modules={12: "blocks.2.mmmmwwww"})
    (tmp_path / "wide.html").write_text(report_with_tensors(made, synthetic_details, 6), "utf-8")
    page = open_report(tmp_path / "wide.html")
    settle(page)
    name, mark = (each.bounding_box() for each in page.locator(".etx-node-culprit.etx-selected text").all())
    assert name["x"] + name["width"] < mark["x"]


def test_hostile_names_stay_text(report, open_report):
    page = open_report(report)
    hover_chart_point(page, 12)
    assert page.title() == f"Diverged: {HOSTILE}"
    for view in ("culprit", "note", "table", "selection", "graph"):
        expect(page.locator(f".etx-{view}").first).to_contain_text(HOSTILE)
    expect(page.locator(".etx-chart .etx-tip")).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(Path(download.value.path()).read_text("utf-8").splitlines()))
    assert [rows[3]["module"], rows[12]["module"]] == ["'=1+1", HOSTILE]
    assert [rows[12]["own_rel_l2"], rows[38]["rel_l2"], rows[39]["rel_l2"]] == ["0.01", "", "NaN"]


def test_the_theme_follows_the_system_and_a_narrow_page_does_not_scroll_sideways(report, open_report):
    page = open_report(report, theme="dark", width=900)
    expect(page.locator(".etx.etx-dark")).to_be_visible()
    page.emulate_media(color_scheme="light")
    expect(page.locator(".etx:not(.etx-dark)")).to_be_visible()
    settle(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 900


def test_a_long_run_draws_few_rows_and_keeps_its_peak(tmp_path, open_report):
    path = tmp_path / "long.html"
    path.write_text(report_with_tensors(synthetic_page(3000, 1777), synthetic_details, 0.3), "utf-8")
    page = open_report(path)
    expect_selected(page, 1777)
    settle(page)
    assert page.get_by_role("row").count() < 40
    hover_chart_point(page, 1777, 3000)
    page.get_by_role("grid", name="Nodes").press("Home")
    expect(page.locator(".etx-tensor")).to_contain_text(
        "most suspect of 3,000 tensors, to stay within 0.3 MB"
    )
