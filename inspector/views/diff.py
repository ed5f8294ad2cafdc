"""A diagnosis as sections, as JSON and as a table."""

from __future__ import annotations

import shlex
from collections import Counter
from functools import partial
from pathlib import PurePath
from typing import Any

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.diff.result import COLUMNS, CULPRIT, INHERITED, UNCHECKED, Diagnosis, Row
from inspector.findings import Cause, Finding, Severity
from inspector.mapping.method import Method, computing_nodes
from inspector.numerics.families import Family, family_of
from inspector.views.render.audience import Audience
from inspector.views.render.columns import ACCUMULATED, ALLOWANCE, MODULE, OPERATOR, OWN_ERROR, SOURCE, STATUS
from inspector.views.render.findings import finding_rows
from inspector.views.view import View
from inspector.views.wording import counted, number
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, Entries, Entry, Notes, Table, Text

MAX_CULPRITS = 10
# An operator that must be exact is still allowed to flush a subnormal number.
NO_ALLOWANCE = 1e-20
_MAX_MEMBERS = 6
_COLUMNS = [
    Column("row", "Row", "integer"),
    STATUS,
    OWN_ERROR,
    ALLOWANCE,
    ACCUMULATED,
    OPERATOR,
    MODULE,
    SOURCE,
]


def diff_view(diagnosis: Diagnosis) -> View[Diagnosis]:
    return View(
        diagnosis,
        partial(_outline, diagnosis),
        partial(_document, diagnosis),
        lambda audience: (diagnosis.columns, (row_values(row, audience) for row in diagnosis.rows)),
        methods={run.method.name: run.method for run in diagnosis.runs.values()},
    )


def notes_of(diagnosis: Diagnosis) -> list[Finding]:
    """All findings but those that the culprits stand for."""
    return [each for each in diagnosis.findings if not _is_told_by_culprit(each)]


def row_values(row: Row, audience: Audience) -> dict[str, Any]:
    return audience.row({name: getattr(row, name) for name in COLUMNS}) | dict(row.custom)


def own_error_text(
    error: float | None, allowance: float | None, allowed_by: str = "rounding explains"
) -> str:
    if error is None or allowance is None:
        return "" if error is None else f"own error {number(error)}"
    if error <= allowance:
        # Some of its elements are wrong, which the finding says.
        return f"own error {number(error)} overall"
    # Rounded, an allowance that is just below the error would look as large as it.
    digits = 1 if error > 1.2 * allowance else 3
    limit = (
        f"{allowed_by} {number(allowance, digits)}" if allowance > NO_ALLOWANCE else "but it should be exact"
    )
    return f"own error {number(error, digits)}, {limit}"


def error_against_allowance(row: Row) -> str:
    allowed_by = "the tolerance is" if row.has_tolerance else "rounding explains"
    return own_error_text(row.own_rel_l2, row.allowance, allowed_by)


def next_step(diagnosis: Diagnosis, row: Row, audience: Audience) -> str | None:
    """How to get from a blamed partition to its operator."""
    method = diagnosis.runs[row.run].method
    if row.status != CULPRIT or not row.is_partition or method.program.exposed or row.identifier is not None:
        return None
    return f"To find the operator: {_command_to_look_inside(method, row, audience)}"


def overview_sections(diagnosis: Diagnosis, audience: Audience) -> tuple[list[str], Text]:
    """What belongs to the answer, and the routine rest."""
    usual = [each for each in (*diagnosis.overview, *diagnosis.findings) if each.severity is Severity.ROUTINE]
    lines = [*map(audience.sentence, usual), *_input_lines(diagnosis, audience)]
    return [audience.sentence(each) for each in diagnosis.overview if each not in usual], Text(
        lines, routine=True
    )


def _document(diagnosis: Diagnosis, audience: Audience) -> dict[str, Any]:
    rows = [row_values(row, audience) for row in diagnosis.rows]
    return {
        "verdict": diagnosis.verdict,
        "summary": audience.sentence(diagnosis.summary),
        "notes": [audience.sentence(each) for each in notes_of(diagnosis)],
        "findings": finding_rows(diagnosis.findings, audience),
        "overview": [audience.sentence(each) for each in diagnosis.overview],
        "checked": diagnosis.checked,
        "sensitivity": diagnosis.sensitivity,
        "runs": [
            {
                "run": run,
                "method": diagnosis.runs[run].method.name,
                "inputs": audience.clause(origin),
                "check": "outputs" if run in diagnosis.outputs_only else "full",
            }
            for run, origin in diagnosis.inputs.items()
        ],
        "cases": list(map(vars, diagnosis.cases)),
        "culprits": [
            rows[each] | {"next_step": next_step(diagnosis, diagnosis.rows[each], audience)}
            for each in diagnosis.culprits
        ],
        "rows": rows,
    }


def _outline(diagnosis: Diagnosis, audience: Audience) -> Page:
    rows, culprits = diagnosis.rows, diagnosis.culprits
    entries = [_culprit(diagnosis, rows[each], audience) for each in culprits[:MAX_CULPRITS]]
    if len(culprits) > MAX_CULPRITS:
        entries.append(Entry([f"and {len(culprits) - MAX_CULPRITS:,} more"]))
    headline = [each for each in diagnosis.findings if _is_headline(each)]
    if diagnosis.summary not in headline and (not culprits or audience.place == "file"):
        headline = [diagnosis.summary, *(each for each in headline if each not in told_by(diagnosis.summary))]
    entries += [Entry([audience.sentence(each)]) for each in headline[:MAX_CULPRITS]]
    if inherited := sum(row.status == INHERITED for row in rows):
        entries.append(
            Entry([f"{counted(inherited, 'later tensor')} only inherit{'s' * (inherited == 1)} this."])
        )
    overview, usual = overview_sections(diagnosis, audience)
    entries += [Entry([each]) for each in overview]
    worst = sorted(
        ({**vars(row), "row": at, "finding": None} for at, row in enumerate(rows)),
        key=lambda row: (row["status"] != CULPRIT, row["status"] != UNCHECKED, -(row["own_rel_l2"] or 0)),
    )
    blamed = f"{counted(len(culprits), 'culprit')}, " if culprits else ""
    runs = f" in {len(diagnosis.runs)} runs" if len(diagnosis.runs) > 1 else ""
    told = (*headline[:MAX_CULPRITS], *diagnosis.summary.get("warnings", ()))
    notes = [each for each in notes_of(diagnosis) if each not in told and each.severity < Severity.ROUTINE]
    sections = [
        Entries(entries),
        Text(_case_lines(diagnosis)),
        usual,
        Table(_COLUMNS, list(map(audience.row, worst[:8])), routine=True),
        Notes([audience.sentence(each) for each in notes]),
    ]
    summary = f"{blamed}{diagnosis.checked:,} of {counted(len(rows), 'tensor')} checked{runs}"
    if low := next((each for each in diagnosis.findings if each.code == "low_sqnr"), None):
        summary += f", but quantizing leaves only {low['sqnr_db']:.1f} dB"
    return Page("Diff", summary, diagnosis.verdict, sections=sections)


def _is_headline(finding: Finding) -> bool:
    return finding.severity in (Severity.FAULT, Severity.WARNING) and not _is_told_by_culprit(finding)


def _is_told_by_culprit(finding: Finding) -> bool:
    """A finding with a remedy says more than its rows do."""
    return finding.cause is Cause.OPERATOR and finding.remedy is None


def told_by(summary: Finding) -> tuple[Finding, ...]:
    """The summary, and the warnings that a `match` carries in its own sentence."""
    return summary, *summary.get("warnings", ())


def _command_to_look_inside(method: Method, row: Row, audience: Audience) -> str:
    backend, is_python = backend_of(row.backend), audience.place == "python"
    folder = str(PurePath(method.record.name).parent) if audience.source and audience.folders else "FILES"
    words = ["etinspect", "capture", folder, "--inside", "--out", f"{folder.rstrip('./') or 'run'}-inside"]
    keywords = ["run", "inside=True"]
    if backend.name is None:
        words, keywords = [*words, "--backend", "MODULE:PARTITIONER"], [*keywords, "partitioner=..."]
    if not backend.runs_on_desktop:
        words, keywords = [*words, "--no-run"], [*keywords, "run=False", "out=..."]
    return f"inspector.capture({', '.join(keywords)})" if is_python else shlex.join(words)


def _culprit(diagnosis: Diagnosis, row: Row, audience: Audience) -> Entry:
    nodes = computing_nodes(row.nodes)
    origins = [diagnosis.runs[row.run].method.origins[node] for node in nodes]
    if row.is_partition:
        call = (
            f"output {row.output}"
            if row.instruction is None
            else f"instruction {row.instruction} on {row.backend}"
        )
        where = [row.module, call]
        is_product = {
            (each.module, each.aten_op, audience.cite(each.source)): family_of(node) is Family.PRODUCT
            for node, each in zip(nodes, origins, strict=True)
        }
        members = list(is_product)
        # Where not all fit, the layers with weights say most about the partition.
        shown = sorted(members, key=lambda each: not is_product[each])[:_MAX_MEMBERS]
        lines = ["One of these:"]
        lines += ["  " + "   ".join(filter(None, member)) for member in members if member in shown]
        lines += [f"  and {len(members) - _MAX_MEMBERS} more"] if len(members) > _MAX_MEMBERS else []
        lines += filter(None, [next_step(diagnosis, row, audience)])
    else:
        where = [
            row.module,
            row.op,
            "" if row.backend == PORTABLE else f"on {row.backend}",
            audience.cite(row.source),
        ]
        lines = [
            f"> {each.frame.text}"
            for each in origins[-1:]
            if audience.source and each.frame and each.frame.text
        ]
    run = f"run {row.run} of {row.method}" if len(diagnosis.runs) > 1 else None
    alike = (
        each
        for each in diagnosis.rows
        if each.status == CULPRIT and each.nodes[-1:] and each.aten_nodes == row.aten_nodes
    )
    first = min((each.run for each in alike if each.method == row.method), default=row.run)
    is_repeated = sum(each.method.name == row.method for each in diagnosis.runs.values()) > 1
    lines += [f"It begins in run {first}."] if is_repeated else []
    suspects = f"Also suspect: {', '.join(row.suspects[:_MAX_MEMBERS])}" if row.suspects else None
    facts = [*where, run, error_against_allowance(row)]
    impact = None if row.impact is None else f"Alone, it moves the outputs by {number(row.impact)}."
    if row.impact == 0:
        impact = "It does not reach this run's outputs."
    return Entry(facts, [*lines, audience.paragraph(row.finding), impact, suspects])


def _input_lines(diagnosis: Diagnosis, audience: Audience) -> list[str]:
    origins = list(dict.fromkeys(diagnosis.inputs.values()))
    if len(origins) <= 1:
        return [f"Inputs: {audience.clause(origin)}." for origin in origins]
    lines = [f"Inputs of run {run}: {audience.clause(origin)}." for run, origin in diagnosis.inputs.items()]
    return lines if len(lines) <= 4 else [*lines[:3], f"Inputs of {len(lines) - 3} more runs: see the JSON."]


def _case_lines(diagnosis: Diagnosis) -> list[str]:
    counts = [
        f"{count} {status}" for status, count in Counter(case.status for case in diagnosis.cases).items()
    ]
    failed = [
        f"  case {case.case} of {case.method} (run {case.run}): max abs {number(case.max_abs)}"
        for case in diagnosis.cases
        if case.status == "fail"
    ]
    return [f"Test cases: {', '.join(counts)}.", *failed[:MAX_CULPRITS]] if counts else []
