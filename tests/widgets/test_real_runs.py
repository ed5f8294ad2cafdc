"""The explorer on files that the ExecuTorch runtime wrote."""

import json
import re
import shutil

import nbformat
import pytest
from playwright.sync_api import expect

import inspector
from inspector.errors import InspectorError
from tests.support.browser import click_chart_point, column_texts, settle
from tests.support.jupyter_lab import in_kernel, jupyter_lab, open_notebook, run_all
from tests.support.report_content import data_blocks, readable_text


@pytest.fixture(scope="module")
def diff(demo_folder):
    return inspector.load(demo_folder).diff()


def test_the_report_opens_on_the_line_and_the_tensor_to_blame(diff, tmp_path, open_report):
    page = open_report(diff.report(tmp_path / "report.html"))
    expect(page.locator(".etx-culprit")).to_contain_text("blocks.1.up")
    expect(page.locator(".etx-source [aria-selected=true]")).to_contain_text("self.up(")
    readout = page.locator(".etx-readout b")
    expect(readout).to_have_count(4)
    index, reference, device, _ = map(json.loads, readout.all_text_contents())
    tensors = diff.tensors(diff.culprits.index[0])
    assert device == pytest.approx(tensors.device[tuple(index)].item(), rel=1e-7)
    assert device / reference == pytest.approx(1.01, rel=1e-3)


def test_a_report_for_outsiders_has_no_values_source_or_paths(diff, demo_folder, tmp_path, open_report):
    private = ["demo_model", "self.up(", "model.etrecord", "run.etdp"]
    whole = readable_text(diff.report(tmp_path / "whole.html").read_text("utf-8"))
    assert all(text in whole for text in private)

    path = diff.report(tmp_path / "public.html", tensors=False, source=False)
    html = path.read_text("utf-8")
    assert not any(name.startswith("tensor") for name in data_blocks(html))
    assert [text for text in [*private, str(demo_folder), ".py"] if text in readable_text(html)] == []
    page = open_report(path)
    expect(page.locator(".etx-culprit")).to_contain_text("blocks.1.up")
    expect(page.locator(".etx-tensor")).to_contain_text("Tensor values were left out")
    expect(page.locator(".etx-selection")).to_contain_text("Source text and paths were left out")
    page.get_by_role("button", name="Profile").click()
    expect(page.locator(".etx-section .main-svg").first).to_be_visible()


def test_a_healthy_report_opens_on_a_tensor_that_it_holds(traced, tmp_path, open_report):
    healthy = inspector.load(traced("block", "xnnpack")).diff()
    page = open_report(healthy.report(tmp_path / "report.html", tensor_budget_mb=0.04))
    expect(page.locator(".etx-tensor")).to_have_attribute("data-row", str(healthy.table.rel_l2.idxmax()))
    expect(page.locator(".etx-heat canvas")).to_have_count(3)
    expect(page.locator(".etx > footer")).to_contain_text("most suspect")


def test_a_partition_lists_all_of_its_lines(traced, tmp_path, open_report):
    healthy = inspector.load(traced("block", "xnnpack")).diff()
    row = healthy.table.aten_nodes.map(len).idxmax()
    page = open_report(healthy.report(tmp_path / "report.html"), f"row={row}")
    expect(page.locator(".etx-badge")).to_contain_text("match")
    expect(page.locator(".etx-table [aria-selected=true]")).to_contain_text(re.compile(r"\.py:\d+ \+\d"))
    line = page.locator(".etx-source .etx-related").first
    text = line.locator(".etx-code").text_content()
    line.click()
    expect(page.locator(".etx-source [aria-selected=true] .etx-code")).to_have_text(text)
    expect(page.locator(".etx-visiting")).to_contain_text("models.py:")


@pytest.mark.parametrize(
    ("names", "missing", "view"),
    [
        (["model.etrecord"], "Add the ETDump", ".etx-node"),
        (["run.etdp"], "Add the ETRecord", ".etx-key-figures"),
        (["model.pte"], "Add the ETRecord", ".etx-key-figures"),
        (["model.etrecord", "run.etdp"], "debug buffer", ".etx-node"),
    ],
)
def test_each_subset_shows_what_it_can(demo_folder, tmp_path, open_report, names, missing, view):
    for name in names:
        (tmp_path / name).write_bytes((demo_folder / name).read_bytes())
    page = open_report(inspector.load(tmp_path).report(tmp_path / "report.html"))
    expect(page.locator(".etx-headline")).to_contain_text(missing)
    expect(page.locator(view).first).to_be_visible()
    expect(page.locator(".etx-badge")).to_have_count(0)


def test_test_cases_link_to_their_worst_node(samples, tmp_path, open_report):
    bundled = inspector.load(samples / "releases" / "1.6.0").diff()
    page = open_report(bundled.report(tmp_path / "report.html"), "tab=Test cases")
    settle(page)
    assert column_texts(page.get_by_role("grid", name="Cases", exact=True), "Status") == ["✓pass"] * 2
    page.get_by_role("button", name="Node ›").nth(1).click()
    expect(page.locator(".etx-selection header")).to_contain_text(f"row {bundled.cases.worst_row[1]}")
    page.get_by_label("Run", exact=True).select_option("1")
    assert set(column_texts(page.get_by_role("grid", name="Nodes", exact=True), "Run")) == {"1"}


def test_the_plot_rings_the_culprit(diff):
    (ring,) = diff.plot().select_traces({"name": "Culprit"})
    assert (ring.x, ring.y) == (tuple(diff.culprits.index), tuple(diff.culprits.own_rel_l2))


def test_bad_options_name_the_remedy(diff, tmp_path):
    with pytest.raises(InspectorError, match="Choose from rel_l2"):
        diff.plot(metric="nothing")
    with pytest.raises(InspectorError, match="zero or more"):
        diff.report(tmp_path / "report.html", tensor_budget_mb=-1)


def test_files_without_tensors_give_a_report_and_a_notebook(command, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [shutil.copy(demo_folder / name, tmp_path) for name in ("model.etrecord", "run.etdp")]
    assert command("diff", *files, "--html", "report.html").exit_code == 2
    assert "blocks.1.up" in readable_text((tmp_path / "report.html").read_text("utf-8"))
    command("notebook", *files, "--no-open")
    namespace = {}
    for cell in nbformat.read("etinspect.ipynb", 4).cells[1:]:
        exec(cell.source, namespace)
    assert namespace["view"].row_count == len(namespace["run"].nodes)


def test_the_notebook_command_overwrites_nothing(command, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "etinspect.ipynb").write_text("mine")
    for _ in range(2):
        assert command("notebook", demo_folder, "--no-open").stdout == "etinspect-2.ipynb\n"
    assert (tmp_path / "etinspect.ipynb").read_text() == "mine"
    nbformat.validate(nbformat.read("etinspect-2.ipynb", 4))
    assert (
        command("notebook", "--record", demo_folder / "model.etrecord", "--no-open").stdout
        == "etinspect-3.ipynb\n"
    )
    assert command("notebook", "absent", "--no-open").exit_code == 2


@pytest.mark.slow
def test_the_notebook_command_opens_a_live_explorer(browser, diff, demo_folder, tmp_path):
    with jupyter_lab(tmp_path, ["-m", "inspector", "notebook", demo_folder], "--jupyter=") as server:
        page = open_notebook(browser, server, "etinspect.ipynb")
        run_all(page, explorers=1)
        row = diff.total - 1
        click_chart_point(page, row, diff.total)
        expect(page.locator(".etx-table [aria-selected=true]")).to_contain_text("head")
        page.locator(".etx-table footer").scroll_into_view_if_needed()
        expect(page.locator(".etx-table [aria-selected=true]")).to_be_in_viewport()
        expect(page.locator(".etx-node[aria-current]")).to_have_attribute("aria-label", diff.table.value[row])
        expect(page.locator(".etx-tensor")).to_have_attribute("data-row", str(row))
        expect(page.locator(".etx-heat canvas")).to_have_count(3)
        assert in_kernel(page, "print(view.selection)") == str(row)
        page.close()
