"""The commands and the tabs for a run that `capture` quantized."""

import csv
import json

import pytest
import torch
from playwright.sync_api import expect

import inspector
from inspector.api import explorer
from inspector.api.result import view_of
from inspector.views.render.audience import Audience
from inspector_widgets.summary import summary_html
from tests.support import models
from tests.support.report_content import readable_text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Calibrated on inputs that are much smaller than those that run."""
    torch.manual_seed(0)
    model, (x,), _ = models.EXAMPLES["convnet"]()
    out = tmp_path_factory.mktemp("quantized")
    inspector.capture(model, (x,), partitioner="xnnpack", quantizer="int8", calibration=[x / 5], out=out)
    return out


def test_quantizing_is_a_cost_and_no_fault(folder, command, tmp_path):
    result = command("stages", folder, "--json", tmp_path / "stages.json", "--html", tmp_path / "stages.html")
    document = json.loads((tmp_path / "stages.json").read_text())
    assert (result.exit_code, document["verdict"], document["culprits"]) == (0, "match", [])
    assert [(row["before"], row["after"], row["status"]) for row in document["rows"]] == [
        ("float", "aten", "cost"),
        ("aten", "edge", "match"),
        ("edge", "device", "match"),
    ]
    assert document["rows"][0]["sqnr_db"] == pytest.approx(inspector.load(folder).quantization().sqnr_db)


def test_the_command_ranks_from_the_record_alone(folder, command, tmp_path):
    outputs = ["--json", tmp_path / "a.json", "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]
    result = command("quantization", folder / "model.etrecord", *outputs, "--no-source", "--no-tensors")
    assert result.exit_code == 0
    assert "The cause: clipping" in result.stdout
    assert "is clipped. Widen the range" in command("quantization", folder).stdout
    rows = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert {row["layer"]: row["cause"] for row in rows}["conv1"] == "clipping"
    listed = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [row["layer"] for row in listed] == [row["layer"] for row in rows]
    shared = readable_text((tmp_path / "a.html").read_text())
    assert "conv1" in shared and "models.py" not in shared and "Widen" not in shared


def test_a_record_without_a_float_graph_says_what_to_pass(traced, command):
    result = command("quantization", traced("convnet"))
    assert result.exit_code == 2
    assert "no float graph" in result.stderr


def test_the_report_has_both_tabs(folder, open_report, tmp_path):
    report = inspector.load(folder).report(tmp_path / "report.html")
    page = open_report(report, "tab=Quantization")
    expect(page.get_by_text("is clipped. Widen the range").first).to_be_visible()
    expect(page.locator(".barlayer .point").first).to_be_visible()
    page.get_by_role("button", name="Stages").click()
    expect(page.get_by_text("float → aten", exact=True)).to_be_visible()

    page.get_by_role("button", name="Quantization").click()
    page.get_by_role("row").filter(has_text="conv1").first.get_by_role("button").click()
    expect(page.locator(".etx-selection header")).to_contain_text("conv1")
    page.get_by_label("Color by").select_option("quantization")
    expect(page.locator(".etx-node.etx-selected")).to_contain_text("%")


def test_the_summary_in_a_saved_notebook_keeps_the_advice(folder):
    cost = view_of(inspector.load(folder).quantization())
    assert "Widen the range" in summary_html(cost.outline(cost.audience("python")))


def test_a_notebook_computes_no_tab_unasked(folder):
    run = inspector.load(folder)
    run.explore()
    session = view_of(run).subject
    assert (session.latest_cost, session.latest_stages, session.latest_profile) == (None, None, None)


def test_an_ordinary_run_has_neither_tab_until_it_is_asked(traced):
    run = inspector.load(traced("convnet"))
    assert [tab.title for tab in view_of(run).explorable(Audience("python")).page.tabs] == ["Profile"]
    run.stages()
    assert [tab.title for tab in view_of(run).explorable(Audience("python")).page.tabs] == [
        "Profile",
        "Stages",
    ]


def test_a_large_model_is_not_studied_unasked(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(explorer, "_QUICK_COST", 0)
    run = inspector.load(folder)
    assert "Call run.quantization()" in readable_text(run.report(tmp_path / "before.html").read_text())
    run.quantization()
    assert "Widen" in readable_text(run.report(tmp_path / "after.html").read_text())
