"""Chooses the tensors that a report carries: the most suspect, within a size budget."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from inspector.views.explorer.tensors import LoadDetails
from inspector_widgets.page import Page, suspect_rows
from inspector_widgets.payload import pack
from inspector_widgets.report import embedded_size, report_html

DEFAULT_BUDGET_MB = 6.0
_CULPRIT_CELLS = 32_768
_OTHER_CELLS = 4_096
# Low guesses, so that the rows which are loaded can fill the budget.
_LEAST_BYTES_A_ROW = 3_000
_LEAST_BYTES_A_CELL = 6


def report_with_tensors(page: Page, load: LoadDetails, budget_mb: float, *, source: bool = True) -> str:
    budget = budget_mb * 1e6
    ranked = _candidates(page, budget)
    culprits = set(page.culprits)
    packed = {
        row: pack(detail.overview(_CULPRIT_CELLS if row in culprits else _OTHER_CELLS))
        for row, detail in (load(ranked) if ranked else ())
    }
    kept = {}
    for row in ranked:
        if row in packed and embedded_size(packed[row]) <= budget:
            kept[row] = packed[row]
            budget -= embedded_size(packed[row])
    if len(kept) == len(page.rows):
        return report_html(page, kept, source=source)
    left_out = (
        f"This report holds values for the {len(kept):,} most suspect of {len(page.rows):,} tensors, "
        f"to stay within {budget_mb:g} MB. A larger tensor budget adds more, and a notebook shows all."
    )
    return report_html(page, kept, left_out=left_out, source=source)


def _candidates(page: Page, budget: float) -> list[int]:
    chosen = []
    for row in suspect_rows(page):
        budget -= _least_size(page.rows[row])
        if budget < 0:
            break
        chosen.append(row)
    return chosen


def _least_size(row: Mapping[str, Any]) -> int:
    return _LEAST_BYTES_A_ROW + _LEAST_BYTES_A_CELL * min(math.prod(row["shape"] or ()), _OTHER_CELLS)
