"""Findings as the rows of a table and of the JSON outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from inspector.findings import Finding
from inspector.views.wording import Wording

FINDING_COLUMNS = ("code", "cause", "text", "rows", "aten_nodes", "names")


def finding_rows(findings: Iterable[Finding], wording: Wording) -> list[dict[str, Any]]:
    return [
        {
            "code": each.code,
            "cause": each.cause and each.cause.value,
            "text": wording.sentence(each),
            "rows": list(each.rows),
            "aten_nodes": list(each.aten_nodes),
            "names": [wording.format_field(name, "") for name in each.names],
        }
        for each in findings
    ]
