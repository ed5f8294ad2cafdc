"""The page of a check marks each blocker."""

import torch
from playwright.sync_api import expect

import inspector
from tests.support import failing_models as models
from tests.support.report_content import readable_text

X = torch.rand(8, 8)


def test_a_model_that_does_not_lower_is_marked_in_its_source(open_report, tmp_path):
    check = inspector.check(models.NotCore(), (X,))
    page = open_report(check.report(tmp_path / "check.html"))
    expect(page.locator(".etx-badge")).to_contain_text("blocked")
    marked = [each for each in page.locator("body").inner_text().splitlines() if "# " in each and "✕" in each]
    assert [each.rpartition("# ")[2] for each in marked] == ["cummax", "erfinv", "kthvalue"]
    assert "failing_models" not in readable_text(
        check.report(tmp_path / "sent.html", source=False).read_text("utf-8")
    )


def test_a_model_that_does_not_run_is_marked_in_its_graph(open_report, tmp_path):
    check = inspector.check(models.Positions(), [(torch.tensor([1, 2]),), (torch.tensor([1, 12]),)])
    page = open_report(check.report(tmp_path / "check.html"))
    expect(page.locator(".etx-node-culprit")).to_contain_text("table")
