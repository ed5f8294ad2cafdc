import pytest

from inspector.views.explorer_report import report_with_tensors
from inspector_widgets.report import report_html
from inspector_widgets.tabs import Column, Plot, Tab, Table, Text
from tests.support.report_content import data_blocks, readable_text
from tests.support.synthetic_page import synthetic_details, synthetic_page


@pytest.mark.parametrize(
    "text",
    [
        "See /home/secret/net.py:12.",
        "It runs x = self.secret_up(x) twice.",
        "secret_model.py:3 is slow",
        r"Read C:\Users\secret\dump first",
        "(from ~/secret/inputs)",
        "Inputs came from my secret folder/inputs.data.",
        "Loaded secret/run.etdp.",
    ],
)
def test_a_report_without_source_masks_it_everywhere(text):
    sections = [
        Text([text], title=text),
        Table([Column("name"), Column("line", kind="source")], [{"name": text, "line": "secret"}]),
        Plot({"data": [{"type": "bar", "x": [text], "y": [1]}]}),
        Text(["secret"], reveals="source"),
    ]
    paths = ["my secret folder/inputs.data"]
    page = synthetic_page(title=text, summary=text, notes=[text], tabs=[Tab("More", sections)], paths=paths)
    assert "secret" in readable_text(report_html(page))
    assert "secret" not in readable_text(report_html(page, source=False))


def test_masking_leaves_other_text_alone():
    note = "aten.add.Tensor in encoder.bin_head.0 takes 3 ms / run, 1.5e-3 and/or more."
    assert note in readable_text(report_html(synthetic_page(notes=[note]), source=False))


def test_a_report_without_values_drops_sections_that_reveal_them():
    page = synthetic_page(tabs=[Tab("Outputs", [Text(["0.123456"], reveals="values")])])
    assert "Outputs" in readable_text(report_html(page))
    assert "Outputs" not in readable_text(report_html(page, values=False))


@pytest.mark.parametrize("budget_mb", [0.15, 0.6])
def test_tensors_stay_within_the_budget_and_the_culprit_comes_first(budget_mb):
    page = synthetic_page()
    bare, full = (report_with_tensors(page, synthetic_details, budget) for budget in (0, budget_mb))
    assert budget_mb * 0.6e6 < len(full) - len(bare) <= budget_mb * 1e6
    assert "tensor-12" in data_blocks(full)
    assert f"values for the {len(data_blocks(full)) - 1} most suspect of 40" in readable_text(full)
