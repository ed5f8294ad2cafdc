"""Findings as the entries below a verdict."""

from __future__ import annotations

from collections.abc import Iterable

from inspector.findings import Finding, Severity
from inspector.views.render.audience import Audience
from inspector_widgets.sections import Entries, Entry, Tone

_TONES: dict[Severity, Tone] = {Severity.FAULT: "bad", Severity.DOUBT: "warning"}


def finding_entries(findings: Iterable[Finding], audience: Audience) -> Entries:
    """What was found, and below it the sentences that say where."""
    return Entries(
        [
            Entry(
                [audience.sentence(each.saying(where=()))],
                list(map(audience.sentence, each.get("where", ()))),
                _TONES.get(each.severity, "plain"),
            )
            for each in findings
        ]
    )
