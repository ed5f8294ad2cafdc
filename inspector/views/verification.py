"""The test cases of a bundle as sections and as JSON."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from inspector.findings import verdict_of
from inspector.views.render.audience import Audience
from inspector.views.render.columns import METHOD, STATUS
from inspector.views.render.findings import finding_rows
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, Table, Text

if TYPE_CHECKING:
    from inspector.verification.verify import Verification

_COLUMNS = [
    *(METHOD, Column("case", "Case", "integer"), STATUS, Column("max_abs", "Max absolute", "error")),
    *(Column("rel_l2", "Relative L2", "error"), Column("mismatched", "Elements off", "integer")),
]


def verification_view(result: Verification) -> View[Verification]:
    return View(result, partial(_outline, result), partial(_document, result))


def case_rows(result: Verification, audience: Audience) -> list[dict[str, Any]]:
    return [row | {"reason": row["reason"] and audience.sentence(row["reason"])} for row in result.rows]


def _document(result: Verification, audience: Audience) -> dict[str, Any]:
    return {
        "verdict": verdict_of(result.findings),
        "cases": case_rows(result, audience),
        "findings": finding_rows(result.findings, audience),
    }


def _outline(result: Verification, audience: Audience) -> Page:
    passed = sum(row["status"] == "pass" for row in result.rows)
    reasons = [line for each in result.findings for line in audience.sentence(each).splitlines()]
    summary = f"{passed} of {counted(len(result.rows), 'case')} passed"
    return Page(
        "Cases", summary, verdict_of(result.findings), sections=[Table(_COLUMNS, result.rows), Text(reasons)]
    )
