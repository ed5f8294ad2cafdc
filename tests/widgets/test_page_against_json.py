"""Whatever is selected, each status and figure on the page is the one in the JSON."""

import random
from urllib.parse import urlencode

import pytest
import torch
from playwright.sync_api import expect
from torch import nn

import inspector
from inspector.api.result import view_of
from inspector.errors import InspectorError
from tests.conftest import SAMPLES
from tests.support.quantizing import lower_quantized, quantized

FIGURES = {"Own error": "own_rel_l2", "Rounding explains": "allowance", "Accumulated": "rel_l2"}
SHOWN = """() => ({
  status: document.querySelector(".etx-selection header .etx-status")?.lastChild.textContent,
  row: document.querySelector(".etx-selection header .etx-push")?.textContent,
  figures: [...document.querySelectorAll(".etx-selection .etx-facts > div")].map(
    (each) => [each.firstChild.textContent, each.lastChild.textContent]),
  blamed: [...document.querySelectorAll(".etx-node.etx-node-culprit:not(.etx-folded)")].map(
    (each) => each.ariaLabel),
})"""


def go_to(page, **place):
    page.evaluate(
        """(fragment) => new Promise((done) => {
          addEventListener("hashchange", () => setTimeout(done), {once: true});
          location.hash = fragment;
        })""",
        urlencode(place | {"unique": random.random()}),
    )
    expect(page.locator(".etx-graph")).to_have_attribute("aria-busy", "false")
    return page.evaluate(SHOWN)


def row_on_card(shown, document):
    """The JSON's row that the card shows, after the two were held to each other."""
    if not shown.get("row"):
        assert (shown.get("status"), shown["figures"]) == (None, [])
        return None
    row = document["rows"][int(shown["row"].removeprefix("row "))]
    assert shown["status"] == row["status"]
    for label, text in shown["figures"]:
        if label in FIGURES and isinstance(row[FIGURES[label]], float):
            assert float(text) == pytest.approx(row[FIGURES[label]], rel=0.051, abs=1e-20)
    return row


def walk(diff, page, steps):
    document, view = diff.to_dict(), view_of(diff)
    graphs = view.explorable(view.audience("file")).page.graphs
    nodes = [node for each in graphs.values() for node in each if node.kind == "operator"]
    named = {name for each in document["findings"] for name in each["aten_nodes"]}
    to_blame = {name for row in document["rows"] if row["status"] == "culprit" for name in row["edge_nodes"]}
    to_blame |= {node.name for node in nodes if node.aten_node in named}

    expect(page.locator(".etx-badge")).to_contain_text(document["verdict"])
    opening = row_on_card(page.evaluate(SHOWN), document)
    if document["culprits"]:
        assert opening["status"] == "culprit"
    chooser = random.Random(0)
    for node in chooser.choices(nodes, k=steps):
        number = chooser.randrange(len(document["rows"]))
        assert row_on_card(go_to(page, row=number), document) is document["rows"][number]
        for kind, name, members in [
            ("node", node.name, {node.name}),
            ("module", node.module, {n.name for n in nodes if f"{n.module}.".startswith(f"{node.module}.")}),
            (
                "line",
                node.source,
                {n.name for n in nodes if node.source in (f"{f.file}:{f.line}" for f in n.frames)},
            ),
        ]:
            if name and members:
                shown = go_to(page, **{kind: name})
                row = row_on_card(shown, document)
                is_quantizing = row and all("quantize" in each for each in row["edge_nodes"])
                assert row is None or members & set(row["edge_nodes"]) or is_quantizing, (kind, name)
                assert set(shown["blamed"]) <= to_blame


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.zip")), ids=lambda path: path.stem)
def test_a_shared_sample(path, tmp_path, open_report):
    try:
        diff = inspector.load(path).diff()
    except InspectorError as error:
        pytest.skip(f"it has no diff: {error}")
    if diff.table.empty:
        pytest.skip("it has no tensors")
    walk(diff, open_report(diff.report(tmp_path / "report.html", tensors=False)), steps=4)


def test_the_demo(demo_folder, tmp_path, open_report):
    diff = inspector.load(demo_folder).diff()
    page = open_report(diff.report(tmp_path / "report.html", tensors=False))
    walk(diff, page, steps=12)

    go_to(page, row=diff.culprits.index[0])
    page.get_by_label("Find a node").fill("view_copy")
    page.get_by_label("Find a node").press("Enter")
    expect(page.locator(".etx-visiting")).to_contain_text("has no row of its own")
    assert row_on_card(page.evaluate(SHOWN), diff.to_dict()) is None

    line = diff.culprits.source.iloc[0].rpartition("/")[2]
    assert go_to(page, line=line)["status"] == "culprit"
    page.get_by_label("Search", exact=False).first.fill("layer_norm")
    expect(page.locator(".etx-table footer")).to_contain_text("The filters hide the selected row")


def test_a_fault_of_export_opens_on_its_node(samples, tmp_path, open_report):
    diff = inspector.load(samples / "wrong-answers" / "to_edge_narrows_a_number.zip").diff()
    page = open_report(diff.report(tmp_path / "report.html"))
    expect(page.locator(".etx-selection .etx-finding")).to_contain_text("changes the result of aten.sub")
    expect(page.locator(".etx-graph .etx-node-culprit", has_text="sub")).to_be_visible()


class MakesNan(nn.Module):
    def forward(self, x):
        return x.log().sin() + 1


def test_a_nan_that_the_model_makes_is_marked_and_told_once(tmp_path, open_report):
    diff = inspector.capture(MakesNan(), (torch.tensor([-1.0, 2.0]),), out=tmp_path / "run").diff()
    assert repr(diff).count("NaN") == 1 and "inputs" not in repr(diff)
    page = open_report(diff.report(tmp_path / "report.html"))
    expect(page.locator(".etx-graph .etx-node-suspect")).to_have_attribute("aria-label", "aten_log_default")
    expect(page.locator(".etx-selection h3")).to_have_text("aten.log")


def test_a_quantized_graph_folds_by_module(tmp_path, open_report):
    torch.manual_seed(0)
    blocks = {f"block{at}": nn.Sequential(nn.Conv2d(4, 4, 1 + at), nn.ReLU()) for at in range(4)}
    model, inputs = nn.Sequential(), (torch.randn(1, 4, 12, 12),)
    for name, block in blocks.items():
        model.add_module(name, block)
    lower_quantized(quantized(model.eval(), inputs, "per channel", [inputs]), inputs).write(tmp_path)
    page = open_report(inspector.load(tmp_path).report(tmp_path / "report.html"), "module=block2")
    graph = page.locator(".etx-graph")
    expect(graph.get_by_role("button", name="block2", exact=True)).to_be_visible()
    expect(graph).not_to_contain_text("quantize")
    page.get_by_label("Find a node").fill("relu")
    expect(graph.locator(".etx-legend")).to_contain_text("4 nodes found")

    graph.get_by_role("button", name="Q/DQ").click()
    go_to(page, node="aten_convolution_default_2")
    layer = graph.get_by_role("button", name="block2.0", exact=True).locator("..")
    expect(layer).to_contain_text("dequantize_per_channel")
