"""A check or an explanation: each blocker with its line and its remedy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.checking.result import READY, CheckResult
from inspector.findings import FINDING_COLUMNS, Finding, Severity, source_of
from inspector.mapping.instructions import map_instructions
from inspector.views.explorer.page import instructions_page, marks_of
from inspector.views.explorer.source import lines_of
from inspector.views.render.audience import Audience
from inspector.views.render.findings import finding_rows
from inspector.views.view import Explorable, View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Entries, Entry, Link, Section, Text

_LINES_AROUND = 2


def check_view(result: CheckResult) -> View[CheckResult]:
    return View(
        result,
        partial(_outline, result),
        partial(_document, result),
        lambda audience: (FINDING_COLUMNS, finding_rows(result.findings, audience)),
        partial(_explorer, result),
        result.methods,
    )


def _document(result: CheckResult, audience: Audience) -> dict[str, Any]:
    rows = zip(finding_rows(result.findings, audience), result.findings, strict=True)
    return {
        "verdict": result.verdict,
        "summary": _summary(result),
        "findings": [row for row, _ in rows],
        "blockers": [
            {"finding": at, "module": each.get("module") or None, "tried": bool(each.get("tried"))}
            for at, each in enumerate(result.findings)
            if each.severity is Severity.FAULT
        ],
        "lines": _lines_to_add(result),
    }


def _summary(result: CheckResult) -> str:
    if result.verdict == READY:
        return "it exports, lowers and runs as it is, and matches PyTorch"
    tried = sum(bool(each.get("tried")) for each in result.blockers)
    worked = f", {tried} with a remedy that worked" if tried else ""
    return counted(len(result.blockers), "blocker") + worked if result.blockers else "no blocker was found"


def _lines_to_add(result: CheckResult) -> list[str]:
    remedies = dict.fromkeys(each.get("lines", ()) for each in result.blockers if each.get("tried"))
    return [line for lines in remedies for line in lines]


def _outline(result: CheckResult, audience: Audience) -> Page:
    sections: list[Section] = [Entries([_entry(each, result, audience) for each in result.findings])]
    if lines := _lines_to_add(result):
        sections += [
            Text(["Add to your export script:"]),
            Text([f"    {each}" for each in lines], preformatted=True),
        ]
    return Page("Check", _summary(result), result.verdict, sections=sections)


def _entry(finding: Finding, result: CheckResult, audience: Audience) -> Entry:
    remedy = audience.remedy(finding)
    advice = remedy and f"{'Remedy' if finding.get('tried') else 'Suggestion'}: {remedy}"
    if finding.severity is not Severity.FAULT and not finding.source:
        return Entry([audience.statement(finding)], [advice], "warning")
    phase = finding.phase.value if finding.phase else "error"
    link = (
        Link(source=audience.cite(finding.source))
        if result.methods and audience.cite(finding.source)
        else None
    )
    return Entry(
        [phase, finding.get("module"), finding.get("op"), audience.cite(source_of(finding))],
        [audience.statement(finding), advice],
        "bad" if finding.severity is Severity.FAULT else "warning",
        link,
    )


def _explorer(result: CheckResult, audience: Audience) -> Explorable:
    outline = _outline(result, audience)
    sections = [*outline.sections, *_marked_source(result, audience)]
    if not result.methods:
        return Explorable(replace(outline, sections=sections))
    instructions = [row for each in result.methods.values() for row in map_instructions(each)]
    page = instructions_page(instructions, result.methods, audience)
    marks = [
        mark
        for each in result.blockers
        for mark in marks_of(each, "culprit", result.methods.values(), audience)
    ]
    return Explorable(
        replace(
            page,
            title=outline.title,
            summary=outline.summary,
            verdict=outline.verdict,
            marks=marks,
            opening_row=None if marks else page.opening_row,
            sections=outline.sections,
        )
    )


def _marked_source(result: CheckResult, audience: Audience) -> Iterator[Section]:
    """For each file, the lines around its blockers. A blocker's own line has a cross."""
    marked: dict[str, set[int]] = {}
    for location in filter(None, map(source_of, result.blockers if audience.source else ())):
        file, _, line = location.rpartition(":")
        marked.setdefault(file, set()).add(int(line))
    for file, numbers in marked.items():
        shown = [
            f"{'✕' if number in numbers else ' '} {number:>4}  {text.rstrip()}"
            for number, text in enumerate(lines_of(file), 1)
            if any(abs(number - each) <= _LINES_AROUND for each in numbers)
        ]
        if shown:
            yield Text(shown, preformatted=True, title=(audience.cite(f"{file}:0") or "").rpartition(":")[0])
