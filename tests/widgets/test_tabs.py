import math

import numpy as np
import plotly.graph_objects as go
import pytest
from playwright.sync_api import expect

from inspector_widgets.page import Page
from inspector_widgets.report import report_html
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Link, Plot, Tab, Table, Text, plot_label
from tests.support.browser import column_texts, settle
from tests.support.synthetic_page import synthetic_page

NAME = "<b>bold</b> & %{x} $a$"


def timing_tab():
    rows = [
        {"name": "layer.10", "time": np.float32(2.5)},
        {"name": "layer.2", "time": math.nan},
        {"name": NAME},
    ]
    columns = [Column("name", "Event"), Column("time", "Time", "number", bar=True)]
    figure = go.Figure(go.Bar(x=[plot_label(NAME)], y=np.array([3.0]), customdata=[0]))
    return Tab(
        "Timing",
        lambda: [
            Text([NAME], tone="warning"),
            KeyFigures([KeyFigure("Mean", "3 ms")]),
            Table(columns, rows, [Link(aten_node="aten_7"), Link(instruction=9), None], group="Events"),
            Plot(figure, links=[Link(instruction=20, method="forward")], title="Bars", group="Chart"),
        ],
    )


def test_tabs_alone_sort_naturally_and_keep_labels_as_text(tmp_path, open_report):
    (tmp_path / "tabs.html").write_text(report_html(Page("Profile", tabs=[timing_tab()])), "utf-8")
    page = open_report(tmp_path / "tabs.html")
    expect(page.locator(".etx-note:visible")).to_have_text(NAME)
    grid = page.get_by_role("grid")
    assert column_texts(grid, "Time") == ["2.50", "NaN", "–"]
    grid.get_by_role("button", name="Event").click()
    assert column_texts(grid, "Event") == [NAME, "layer.2", "layer.10"]
    page.get_by_role("button", name="Chart").click()
    expect(page.locator(".xtick")).to_have_text(NAME)


def test_tables_and_plots_share_the_selection(tmp_path, open_report):
    path = tmp_path / "report.html"
    path.write_text(report_html(synthetic_page(tabs=[timing_tab()])), "utf-8")
    page = open_report(path, "row=9&tab=Timing")
    expect(page.locator("[aria-selected=true]")).to_contain_text("layer.2")
    page.get_by_role("button", name="Node ›").first.click()
    expect(page.locator(".etx-selection")).to_contain_text("row 7")

    page.get_by_role("button", name="Timing").click()
    page.get_by_role("button", name="Chart").click()
    settle(page)
    page.locator(".etx-section .nsewdrag").hover()
    page.locator(".hovertext").wait_for()
    page.locator(".etx-section .nsewdrag").click()
    page.get_by_role("button", name="in Nodes").click()
    expect(page.locator(".etx-table [aria-selected=true]")).to_be_in_viewport()
    expect(page.locator(".etx-selection")).to_contain_text("row 20")


def test_items_of_one_partition_are_marked_only_once_picked(tmp_path, open_report):
    table = Table([Column("name", "Layer")], [{"name": name} for name in "abc"], [Link(row=3)] * 3)
    path = tmp_path / "report.html"
    path.write_text(report_html(synthetic_page(tabs=[Tab("Layers", lambda: [table])])), "utf-8")
    grid = open_report(path, "row=3&tab=Layers").get_by_role("grid", name="Table")
    expect(grid.locator("[aria-selected=false]")).to_have_count(3)
    grid.get_by_text("b", exact=True).click()
    expect(grid.locator("[aria-selected=true]")).to_have_text(["Node ›b"])


def test_links_must_match_rows():
    with pytest.raises(ValueError, match="2 rows cannot have 1 links"):
        Table([], [{}, {}], [Link(row=0)])
