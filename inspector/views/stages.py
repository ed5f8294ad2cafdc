"""A comparison of stages as sections and as JSON."""

from __future__ import annotations

from functools import partial
from typing import Any

from inspector.findings import DIVERGED, INCONCLUSIVE, Severity
from inspector.stages.result import COST, STEP_COLUMNS, StageComparison, Transition
from inspector.views.diff import MAX_CULPRITS, own_error_text
from inspector.views.render.audience import Audience
from inspector.views.render.columns import TONES
from inspector.views.render.findings import finding_rows
from inspector.views.render.terminal import short_list
from inspector.views.view import View
from inspector.views.wording import counted, number
from inspector_widgets.page import Page
from inspector_widgets.sections import Entries, Entry, KeyFigure, KeyFigures, Link, Notes, Text

_MEANING = (
    "Each step compares a graph with the one before it, on the same inputs. "
    "Quantizing is meant to change values, so it has a cost and no culprit."
)


def stages_view(comparison: StageComparison) -> View[StageComparison]:
    return View(comparison, partial(_outline, comparison), partial(_document, comparison))


def _document(comparison: StageComparison, audience: Audience) -> dict[str, Any]:
    # A step's faults are its summary and its culprits, so they are no notes.
    notes = [
        f"{comparison.title(step)}: {audience.sentence(each)}"
        for step in comparison.steps
        for each in step.findings
        if each != step.summary and not (step.culprits and each.severity is Severity.FAULT)
    ]
    return {
        "verdict": comparison.verdict,
        "notes": [*notes, *map(audience.sentence, comparison.general)],
        "findings": finding_rows(comparison.findings, audience),
        "inputs": {method: audience.clause(origin) for method, origin in comparison.inputs.items()},
        "culprits": [
            audience.row(vars(each))
            | {"suspects": [audience.format_field(name, "") for name in each.suspects]}
            for each in comparison.culprits
        ],
        "rows": [
            {name: getattr(step, name) for name in STEP_COLUMNS}
            | {"summary": audience.sentence(step.summary)}
            for step in comparison.steps
        ],
    }


def _outline(comparison: StageComparison, audience: Audience) -> Page:
    document, steps, title = _document(comparison, audience), comparison.steps, comparison.title
    culprits = iter(document["culprits"])
    entries = []
    for step in steps:
        if step.status in (DIVERGED, INCONCLUSIVE) and not step.culprits:
            entries.append(Entry([title(step)], [audience.sentence(step.summary)], TONES[step.status]))
        entries += [_culprit(title(step), next(culprits)) for _ in step.culprits][:MAX_CULPRITS]
        if len(step.culprits) > MAX_CULPRITS:
            entries.append(Entry([title(step), f"and {len(step.culprits) - MAX_CULPRITS} more"]))
    if wrong := [title(step) for step in steps if step.status == DIVERGED]:
        summary = f"in {' and '.join(wrong)}"
    elif steps:
        summary = (
            f"{sum(step.status != INCONCLUSIVE for step in steps)} of {counted(len(steps), 'step')} checked"
        )
    else:
        summary = "there is only one graph, and no dump with tensors"
    sections = [
        KeyFigures([KeyFigure(title(s), s.status, _figures(s), TONES.get(s.status, "plain")) for s in steps]),
        Entries(entries),
        Notes(document["notes"]),
        Text([_MEANING], detail=True),
        Text([f"Inputs: {origin}." for origin in dict.fromkeys(document["inputs"].values())]),
    ]
    return Page("Stages", summary, comparison.verdict, sections=sections)


def _figures(step: Transition) -> str:
    if step.status == COST:
        return f"output at {step.sqnr_db:.1f} dB"
    error = [] if step.rel_l2 is None else [f"output error {number(step.rel_l2)}"]
    return ", ".join([*error, f"{counted(step.checked, 'tensor')} checked"])


def _culprit(step: str, row: dict[str, Any]) -> Entry:
    facts = [
        step,
        row["module"],
        row["op"],
        row["source"],
        own_error_text(row["own_rel_l2"], row["allowance"]),
    ]
    suspects = f"One of these: {short_list(row['suspects'], 6)}" if row["suspects"] else None
    link = Link(aten_node=row["aten_nodes"][-1], method=row["method"]) if row["aten_nodes"] else None
    return Entry(facts, [row["finding"], suspects], "bad", link)
