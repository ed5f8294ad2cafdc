"""A diagnosis in words."""

from __future__ import annotations

from inspector.backends.portable import PORTABLE
from inspector.diff.result import CULPRIT, INHERITED, UNCHECKED, Diagnosis, Row
from inspector.findings import Cause, Finding
from inspector.mapping.method import computing_nodes
from inspector.views.text import printable
from inspector.views.wording import Wording, counted, number

MAX_CULPRITS = 10
_MAX_MEMBERS = 6


def notes_of(diagnosis: Diagnosis) -> list[Finding]:
    """All findings but those that the culprits stand for."""
    return [each for each in diagnosis.findings if each.cause is not Cause.OPERATOR]


def headline(diagnosis: Diagnosis) -> str:
    culprits = f"{counted(len(diagnosis.culprits), 'culprit')}, " if diagnosis.culprits else ""
    runs = f" in {len(diagnosis.runs)} runs" if len(diagnosis.runs) > 1 else ""
    return f"{culprits}{diagnosis.checked:,} of {counted(len(diagnosis.rows), 'tensor')} checked{runs}"


def diff_text(diagnosis: Diagnosis, wording: Wording, *, with_notes: bool = True) -> str:
    lines = [f"{diagnosis.verdict.upper()}  {headline(diagnosis)}"]
    for row_number in diagnosis.culprits[:MAX_CULPRITS]:
        lines += _culprit_lines(diagnosis, diagnosis.rows[row_number], wording)
    if len(diagnosis.culprits) > MAX_CULPRITS:
        lines.append(f"  and {len(diagnosis.culprits) - MAX_CULPRITS:,} more")
    if not diagnosis.culprits:
        lines.append(f"  {wording.sentence(diagnosis.summary)}")
    if inherited := sum(row.status == INHERITED for row in diagnosis.rows):
        lines.append(f"  {counted(inherited, 'later tensor')} only inherit{'s' * (inherited == 1)} this.")
    lines += [*input_lines(diagnosis, wording), *case_lines(diagnosis)]
    if with_notes:
        lines += [
            f"Note: {wording.sentence(each)}" for each in notes_of(diagnosis) if each != diagnosis.summary
        ]
    return "\n".join(map(printable, lines))


def _culprit_lines(diagnosis: Diagnosis, row: Row, wording: Wording) -> list[str]:
    error = f"own error {number(row.own_rel_l2)}"
    if row.allowance == 0 and not row.has_tolerance:
        error += ", rounding explains none"
    elif row.allowance is not None:
        error += (
            f", {'the tolerance is' if row.has_tolerance else 'rounding explains'} {number(row.allowance, 0)}"
        )
    where = [row.module, row.op, row.source]
    if row.is_partition:
        where = [
            row.module,
            f"instruction {row.instruction} on {row.backend}"
            if row.instruction is not None
            else f"output {row.output}",
        ]
    elif row.backend != PORTABLE:
        where.insert(2, f"on {row.backend}")
    run = [f"run {row.run} of {row.method}"] if len(diagnosis.runs) > 1 else []
    lines = ["  " + "   ".join(filter(None, [*where, *run, error]))]
    origins = diagnosis.runs[row.run].method.origins
    members = {
        (o.module, o.aten_op, o.source): o for o in (origins[node] for node in computing_nodes(row.nodes))
    }
    if row.is_partition:
        lines.append("    One of these; `etinspect minimize` tells which:")
        lines += ["      " + "   ".join(filter(None, member)) for member in list(members)[:_MAX_MEMBERS]]
        lines += [f"      and {len(members) - _MAX_MEMBERS} more"] * (len(members) > _MAX_MEMBERS)
    else:
        lines += [f"    > {o.frame.text}" for o in list(members.values())[-1:] if o.frame and o.frame.text]
    lines += [f"    {wording.paragraph(row.finding)}"] if row.finding else []
    return lines + [f"    Also suspect: {', '.join(row.suspects[:_MAX_MEMBERS])}"] * bool(row.suspects)


def input_lines(diagnosis: Diagnosis, wording: Wording) -> list[str]:
    origins = list(dict.fromkeys(diagnosis.inputs.values()))
    if len(origins) <= 1:
        return [f"Inputs: {wording.clause(origin)}." for origin in origins]
    lines = [f"Inputs of run {run}: {wording.clause(origin)}." for run, origin in diagnosis.inputs.items()]
    return lines if len(lines) <= 4 else [*lines[:3], f"Inputs of {len(lines) - 3} more runs: see the JSON."]


def case_lines(diagnosis: Diagnosis) -> list[str]:
    statuses = [case.status for case in diagnosis.cases]
    counts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)]
    failed = [
        f"  case {case.case} of {case.method} (run {case.run}): max abs {number(case.max_abs)}"
        for case in diagnosis.cases
        if case.status == "fail"
    ]
    return [f"Test cases: {', '.join(counts)}.", *failed[:MAX_CULPRITS]] if counts else []


def worst_rows(diagnosis: Diagnosis, count: int) -> list[tuple[int, Row]]:
    """Culprits, then what was not checked, then the rest by own error."""

    def severity(numbered: tuple[int, Row]) -> tuple[bool, bool, float]:
        row = numbered[1]
        return row.status == CULPRIT, row.status == UNCHECKED, row.own_rel_l2 or 0.0

    return sorted(enumerate(diagnosis.rows), key=severity, reverse=True)[:count]
