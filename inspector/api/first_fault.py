"""What a run showed before it was lowered again, so that a second lowering cannot quietly clear it."""

from __future__ import annotations

from typing import Any

from inspector.api.session import Session
from inspector.diff.result import UNCHECKED, Row
from inspector.errors import InspectorError
from inspector.findings import DIVERGED, Cause, Finding, doubt
from inspector.formats.files import Files


def unreproduced(model: Any) -> list[Finding]:
    """The finding to report if the second lowering shows no fault. Empty where the first run had none."""
    if not isinstance(model, Files) or not model.traced_dumps:
        return []
    try:
        diagnosis = Session(model).diagnose()
    except InspectorError:
        return []
    if diagnosis.verdict != DIVERGED:
        # A blunt check is what a second lowering is meant to settle. Tensors that differ are another matter.
        differs = any(row.status == UNCHECKED and _differs(row) for row in diagnosis.rows)
        return [doubt("not_reproduced_doubt")] if differs else []
    cause = diagnosis.findings[0].cause or Cause.OPERATOR
    code = "not_reproduced_pass" if cause is Cause.EXPORT else "not_reproduced"
    return [doubt(code, cause=cause.value)]


def _differs(row: Row) -> bool:
    return (row.own_rel_l2 or 0.0) > (row.allowance or 0.0)
