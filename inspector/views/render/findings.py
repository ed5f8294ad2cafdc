"""Findings as the rows of a table and of the JSON outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from inspector.findings import FINDING_COLUMNS, Finding
from inspector.views.wording import Wording

__all__ = ["FINDING_COLUMNS", "finding_rows"]


def finding_rows(findings: Iterable[Finding], wording: Wording) -> list[dict[str, Any]]:
    return list(map(wording.fields, findings))
