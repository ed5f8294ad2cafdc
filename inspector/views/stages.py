"""Stages as text, as JSON and as a tab."""

from __future__ import annotations

from typing import Any

from inspector.findings import DIVERGED, INCONCLUSIVE, MATCH, Severity
from inspector.stages.result import COST, CULPRIT_COLUMNS, STEP_COLUMNS, Culprit, StageComparison, Transition
from inspector.views.diff_text import MAX_CULPRITS
from inspector.views.findings import finding_rows
from inspector.views.output import strict_json
from inspector.views.terminal import short_list
from inspector.views.text import printable
from inspector.views.wording import Wording, counted, number
from inspector_widgets.tabs import Column, KeyFigure, KeyFigures, Link, Section, Tab, Table, Text, Tone

FORMAT_VERSION = 1
_TONES: dict[str, Tone] = {MATCH: "good", DIVERGED: "bad", INCONCLUSIVE: "warning", COST: "plain"}
_CULPRIT_COLUMNS = (
    Column("step", "Transition"),
    Column("module", "Module", "code"),
    Column("op", "Operator", "code"),
    Column("source", "Source", "source"),
    Column("own_rel_l2", "Own error", "error"),
    Column("allowance", "Rounding explains", "error"),
)


def step_rows(comparison: StageComparison, wording: Wording) -> list[dict[str, Any]]:
    return [
        {name: getattr(step, name) for name in STEP_COLUMNS} | {"summary": wording.sentence(step.summary)}
        for step in comparison.steps
    ]


def culprit_rows(comparison: StageComparison, wording: Wording) -> list[dict[str, Any]]:
    return [
        {name: getattr(each, name) for name in CULPRIT_COLUMNS}
        | {"finding": wording.paragraph(each.finding), "suspects": _suspects(each, wording)}
        for each in comparison.culprits
    ]


def _suspects(culprit: Culprit, wording: Wording) -> list[str]:
    return [wording.format_field(each, "") for each in culprit.suspects]


def stage_notes(comparison: StageComparison, wording: Wording) -> list[str]:
    """A step's faults are its summary and its culprits, so they are no notes."""
    of_steps = [
        f"{comparison.title(step)}: {wording.sentence(each)}"
        for step in comparison.steps
        for each in step.findings
        if each != step.summary and not (step.culprits and each.severity is Severity.FAULT)
    ]
    return [*of_steps, *map(wording.sentence, comparison.general)]


def stages_document(findings: StageComparison) -> dict[str, Any]:
    wording = Wording()
    return {
        "format_version": FORMAT_VERSION,
        "verdict": findings.verdict,
        "notes": stage_notes(findings, wording),
        "findings": finding_rows(findings.findings, wording),
        "inputs": {method: wording.clause(origin) for method, origin in findings.inputs.items()},
        "culprits": strict_json(culprit_rows(findings, wording)),
        "rows": strict_json(step_rows(findings, wording)),
    }


def stages_text(findings: StageComparison, *, with_notes: bool = True) -> str:
    lines = [f"{findings.verdict.upper()}  {_headline(findings)}"]
    width = max((len(findings.title(step)) for step in findings.steps), default=0)
    for step in findings.steps:
        lines.append(f"  {findings.title(step):{width}}   {step.status:12}   {_figures(step)}")
        lines += [f"    {Wording().sentence(step.summary)}"] * (
            step.status in (DIVERGED, INCONCLUSIVE) and not step.culprits
        )
        for culprit in step.culprits[:MAX_CULPRITS]:
            lines += _culprit_lines(culprit)
        if len(step.culprits) > MAX_CULPRITS:
            lines.append(f"    and {len(step.culprits) - MAX_CULPRITS} more")
    lines += _input_lines(findings)
    lines += [f"Note: {note}" for note in stage_notes(findings, Wording())] if with_notes else []
    return "\n".join(map(printable, lines))


def _headline(findings: StageComparison) -> str:
    if not findings.steps:
        return "there is only one graph, and no dump with tensors"
    if wrong := [findings.title(step) for step in findings.steps if step.status == DIVERGED]:
        return f"in {' and '.join(wrong)}"
    checked = sum(step.status != INCONCLUSIVE for step in findings.steps)
    return f"{checked} of {counted(len(findings.steps), 'step')} checked"


def _figures(step: Transition) -> str:
    if step.status == COST:
        return f"output at {step.sqnr_db:.1f} dB"
    error = [] if step.rel_l2 is None else [f"output error {number(step.rel_l2)}"]
    return ", ".join([*error, f"{counted(step.checked, 'tensor')} checked"])


def _input_lines(findings: StageComparison) -> list[str]:
    return [f"Inputs: {Wording().clause(origin)}." for origin in dict.fromkeys(findings.inputs.values())]


def _culprit_lines(culprit: Culprit) -> list[str]:
    error = None if culprit.own_rel_l2 is None else f"own error {number(culprit.own_rel_l2)}"
    if error and culprit.allowance is not None:
        error += (
            f", rounding explains {number(culprit.allowance, 0) if culprit.allowance > 1e-20 else 'none'}"
        )
    where = "   ".join(filter(None, (culprit.module, culprit.op, culprit.source, error)))
    return [f"    {where}", *(f"      {line}" for line in _details(culprit))]


def _details(culprit: Culprit) -> list[str]:
    suspects = f"One of these: {short_list(_suspects(culprit, Wording()), 6)}" if culprit.suspects else None
    return list(filter(None, (Wording().paragraph(culprit.finding), suspects)))


def stages_tab(findings: StageComparison, *, linked: bool = False) -> Tab:
    """`linked` is for a tab beside the nodes."""
    steps = findings.steps
    figures = [KeyFigure(findings.title(s), s.status, _figures(s), _TONES[s.status]) for s in steps]
    unclear = [
        f"{findings.title(s)}: {Wording().sentence(s.summary)}" for s in steps if s.status == INCONCLUSIVE
    ]
    sections: list[Section] = [
        KeyFigures(figures),
        Text([*unclear, *stage_notes(findings, Wording())], tone="warning"),
    ]
    if blamed := [(findings.title(step), each) for step in steps for each in step.culprits]:
        rows = [{**vars(each), "step": title} for title, each in blamed]
        links = [
            Link(aten_node=each.aten_nodes[-1], method=each.method) if each.aten_nodes else None
            for _, each in blamed
        ]
        details = [
            f"{each.module or each.op}: {' '.join(_details(each))}"
            for _, each in blamed[:MAX_CULPRITS]
            if _details(each)
        ]
        sections += [
            Table(_CULPRIT_COLUMNS, rows, links if linked else (), title="Culprits"),
            Text(details, title="Findings", reveals="values"),
        ]
    meaning = (
        "Each step compares a graph with the one before it, on the same inputs. "
        "Quantizing is meant to change values, so it has a cost and no culprit."
    )
    return Tab("Stages", [*sections, Text([meaning, *_input_lines(findings)])])
