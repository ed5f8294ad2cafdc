"""The graph, the source view and the selection, on a real run whose partition is to blame."""

import re

import pytest
from playwright.sync_api import expect

import inspector
from tests.support.browser import column_texts, settle
from tests.support.lowering import subject


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, block = tmp_path_factory.mktemp("blamed"), subject("convnet", "xnnpack")
    block.write(folder, program=block.with_weight("conv2.weight", lambda each: each * 1.1))
    (folder / "model.pte").unlink(missing_ok=True)
    return inspector.load(folder).report(folder / "report.html")


def box(page, name):
    return page.locator(".etx-graph").get_by_role("button", name=name, exact=True)


def test_a_blamed_partition_is_marked_as_a_whole(report, open_report):
    page = open_report(report)
    settle(page)
    expect(page.locator(".etx-partition-blamed")).to_have_count(1)
    expect(page.locator(".etx-node-suspect").nth(1)).to_be_attached()
    expect(page.locator(".etx-graph")).not_to_contain_text("✕")
    expect(page.locator(".etx-source .etx-blamed").nth(1)).to_be_attached()


def test_a_line_a_node_and_its_aten_node_select_each_other(report, open_report):
    page = open_report(report)
    source = page.locator(".etx-source")
    expect(source).to_contain_text("def forward")
    source.locator(".etx-blamed", has_text="self.conv2(").click()
    expect(page.locator(".etx-node.etx-selected", has_text="conv2")).to_have_count(1)

    page.get_by_label("Find a node").fill("conv1 convolution")
    expect(page.locator(".etx-found").first).to_be_visible()
    page.get_by_label("Find a node").press("Enter")
    expect(source.locator("[aria-selected=true]")).to_contain_text("self.conv1(")
    expect(page.locator(".etx-selection header")).to_contain_text("aten.conv2dconv1")
    page.get_by_role("button", name="ATen", exact=True).click()
    expect(page.locator(".etx-graph [aria-current]")).to_have_attribute("aria-label", "conv2d")
    box(page, "conv2d_1").click()
    page.get_by_role("button", name="Edge", exact=True).click()
    expect(page.locator(".etx-graph [aria-current]")).to_have_attribute(
        "aria-label", "aten_convolution_default_1"
    )


def test_search_filters_and_other_tabs_reach_into_a_partition(report, open_report):
    page = open_report(report)
    table = page.get_by_role("grid", name="Nodes")
    page.get_by_label("Search", exact=True).fill("self.conv2(")
    assert "✕culprit" in column_texts(table, "Status")
    page.get_by_label("Search", exact=True).fill("")
    page.get_by_label("Module", exact=True).select_option("conv2")
    assert "✕culprit" in column_texts(table, "Status")

    page.get_by_label("Color by").select_option("backend")
    expect(page.locator(".etx-node", has_text="conv2")).to_contain_text("Xnnpack")
    page.get_by_label("Color by").select_option("time")
    expect(page.locator(".etx-node", has_text="erf")).to_contain_text("%")

    page.get_by_role("button", name="Profile").click()
    page.get_by_role("button", name="Events").click()
    events = page.get_by_role("grid", name="Events of a run")
    events.get_by_role("row").filter(has_text="Convolution").filter(has_text="conv1").get_by_role(
        "button"
    ).click()
    expect(page.locator(".etx-selection header")).to_contain_text("aten.conv2dconv1")


def test_modules_open_in_place_and_the_view_pans_and_zooms(demo_folder, tmp_path, open_report):
    page = open_report(
        inspector.load(demo_folder).report(tmp_path / "report.html", tensors=False), width=1280
    )
    expect(page.locator(".etx-node.etx-node-culprit")).to_be_in_viewport()
    expect(box(page, "blocks.1")).to_have_attribute("aria-expanded", "true")
    cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.textContent)"
    assert page.locator(".etx-table [role=gridcell], .etx-table .etx-path").evaluate_all(cut) == []

    before = box(page, "blocks.0").bounding_box()
    box(page, "blocks.0").click()
    expect(box(page, "blocks.0.attention")).to_be_visible()
    assert box(page, "blocks.0").bounding_box()["y"] == pytest.approx(before["y"], abs=2)
    expect(page).to_have_url(re.compile("module=blocks.0$"))
    expect(page.locator(".etx-table .etx-related").first).to_contain_text("blocks.0")

    page.get_by_label("Zoom in").click()
    expect(page.get_by_label("Minimap")).to_be_visible()
    before = box(page, "blocks.0").bounding_box()
    area = page.locator(".etx-viewport").bounding_box()
    page.mouse.move(area["x"] + 9, area["y"] + 200)
    page.mouse.down()
    page.mouse.move(area["x"] + 9, area["y"] + 250, steps=3)
    page.mouse.up()
    assert box(page, "blocks.0").bounding_box()["y"] == pytest.approx(before["y"] + 50, abs=2)
    page.get_by_label("Show the whole graph").click()
    expect(page.get_by_label("Minimap")).to_be_hidden()

    page.get_by_role("button", name="Profile").click()
    page.get_by_role("button", name="Events").click()
    cells = page.get_by_role("grid", name="Events of a run").get_by_role("gridcell")
    expect(cells.first).to_be_visible()
    assert cells.evaluate_all(cut) == []
