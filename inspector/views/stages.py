"""Stages as text, as JSON and as a tab."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from inspector.diff.result import DIVERGED, INCONCLUSIVE, MATCH
from inspector.stages.result import COST, Culprit, StageFindings, Step
from inspector.views.diff_text import MAX_CULPRITS, counted, number
from inspector.views.output import strict_json
from inspector.views.terminal import short_list
from inspector.views.text import printable
from inspector_widgets.tabs import Column, KeyFigure, KeyFigures, Link, Section, Tab, Table, Text, Tone

FORMAT_VERSION = 1
_TONES: dict[str, Tone] = {MATCH: "good", DIVERGED: "bad", INCONCLUSIVE: "warning", COST: "plain"}
_CULPRIT_COLUMNS = (
    Column("step", "Step"),
    Column("module", "Module", "code"),
    Column("op", "Operator", "code"),
    Column("source", "Source", "source"),
    Column("own_rel_l2", "Own error", "error"),
    Column("allowance", "Rounding explains", "error"),
)


def stages_document(findings: StageFindings) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "verdict": findings.verdict,
        "notes": findings.notes,
        "inputs": dict(findings.inputs),
        "culprits": strict_json([asdict(each) for each in findings.culprits]),
        "rows": strict_json([step.as_dict() for step in findings.steps]),
    }


def stages_text(findings: StageFindings, *, with_notes: bool = True) -> str:
    lines = [f"{findings.verdict.upper()}  {_headline(findings)}"]
    width = max((len(findings.title(step)) for step in findings.steps), default=0)
    for step in findings.steps:
        lines.append(f"  {findings.title(step):{width}}   {step.status:12}   {_figures(step)}")
        lines += [f"    {step.summary}"] * (step.status in (DIVERGED, INCONCLUSIVE) and not step.culprits)
        for culprit in step.culprits[:MAX_CULPRITS]:
            lines += _culprit_lines(culprit)
        if len(step.culprits) > MAX_CULPRITS:
            lines.append(f"    and {len(step.culprits) - MAX_CULPRITS} more")
    lines += _input_lines(findings)
    lines += [f"Note: {note}" for note in findings.notes] if with_notes else []
    return "\n".join(map(printable, lines))


def _headline(findings: StageFindings) -> str:
    if not findings.steps:
        return "there is only one graph, and no dump with tensors"
    if wrong := [findings.title(step) for step in findings.steps if step.status == DIVERGED]:
        return f"in {' and '.join(wrong)}"
    checked = sum(step.status != INCONCLUSIVE for step in findings.steps)
    return f"{checked} of {counted(len(findings.steps), 'step')} checked"


def _figures(step: Step) -> str:
    if step.status == COST:
        return f"output at {step.sqnr_db:.1f} dB"
    error = [] if step.rel_l2 is None else [f"output error {number(step.rel_l2)}"]
    return ", ".join([*error, f"{counted(step.checked, 'tensor')} checked"])


def _input_lines(findings: StageFindings) -> list[str]:
    return [f"Inputs: {origin}." for origin in dict.fromkeys(findings.inputs.values())]


def _culprit_lines(culprit: Culprit) -> list[str]:
    error = None if culprit.own_rel_l2 is None else f"own error {number(culprit.own_rel_l2)}"
    if error and culprit.allowance is not None:
        error += (
            f", rounding explains {number(culprit.allowance, 0) if culprit.allowance > 1e-20 else 'none'}"
        )
    where = "   ".join(filter(None, (culprit.module, culprit.op, culprit.source, error)))
    return [f"    {where}", *(f"      {line}" for line in _details(culprit))]


def _details(culprit: Culprit) -> list[str]:
    suspects = f"One of these: {short_list(culprit.suspects, 6)}" if culprit.suspects else None
    return list(filter(None, (culprit.finding, suspects)))


def stages_tab(findings: StageFindings, *, linked: bool = False) -> Tab:
    """`linked` is for a tab beside the nodes."""
    steps = findings.steps
    figures = [KeyFigure(findings.title(s), s.status, _figures(s), _TONES[s.status]) for s in steps]
    unclear = [f"{findings.title(s)}: {s.summary}" for s in steps if s.status == INCONCLUSIVE]
    sections: list[Section] = [KeyFigures(figures), Text([*unclear, *findings.notes], tone="warning")]
    if blamed := [(findings.title(step), each) for step in steps for each in step.culprits]:
        rows = [{**asdict(each), "step": title} for title, each in blamed]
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
