import pytest

from inspector.views.explorer.report import report_with_tensors
from tests.support.report_content import data_blocks, readable_text
from tests.support.synthetic_page import synthetic_details, synthetic_page


@pytest.mark.parametrize("budget_mb", [0.15, 0.6])
def test_tensors_stay_within_the_budget_and_the_culprit_comes_first(budget_mb):
    page = synthetic_page()
    bare, full = (report_with_tensors(page, synthetic_details, budget) for budget in (0, budget_mb))
    assert budget_mb * 0.6e6 < len(full) - len(bare) <= budget_mb * 1e6
    assert "tensor-12" in data_blocks(full)
    assert (
        f"values for the {sum(name.startswith('tensor') for name in data_blocks(full))} most suspect of 40"
        in readable_text(full)
    )
