"""A diagnosis in words."""

from __future__ import annotations

import math

from inspector.diff.result import CULPRIT, INHERITED, UNCHECKED, Diagnosis, Row
from inspector.mapping.method import computing_nodes
from inspector.views.text import printable

MAX_CULPRITS = 10
_MAX_MEMBERS = 6


def number(value: float | None, digits: int = 1) -> str:
    """`1.0e-2`."""
    if value is None or math.isnan(value):
        return "-"
    if not value or math.isinf(value):
        return f"{value:g}"
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(diagnosis: Diagnosis) -> str:
    culprits = f"{counted(len(diagnosis.culprits), 'culprit')}, " if diagnosis.culprits else ""
    runs = f" in {len(diagnosis.runs)} runs" if len(diagnosis.runs) > 1 else ""
    return f"{culprits}{diagnosis.checked:,} of {counted(len(diagnosis.rows), 'tensor')} checked{runs}"


def diff_text(diagnosis: Diagnosis, *, with_notes: bool = True) -> str:
    lines = [f"{diagnosis.verdict.upper()}  {headline(diagnosis)}"]
    for row_number in diagnosis.culprits[:MAX_CULPRITS]:
        lines += _culprit_lines(diagnosis, diagnosis.rows[row_number])
    if len(diagnosis.culprits) > MAX_CULPRITS:
        lines.append(f"  and {len(diagnosis.culprits) - MAX_CULPRITS:,} more")
    if not diagnosis.culprits:
        lines.append(f"  {diagnosis.summary}")
    if inherited := sum(row.status == INHERITED for row in diagnosis.rows):
        lines.append(f"  {counted(inherited, 'later tensor')} only inherit{'s' * (inherited == 1)} this.")
    lines += [*input_lines(diagnosis), *case_lines(diagnosis)]
    if with_notes:
        lines += [f"Note: {note}" for note in diagnosis.notes if note != diagnosis.summary]
    return "\n".join(map(printable, lines))


def _culprit_lines(diagnosis: Diagnosis, row: Row) -> list[str]:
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
    elif row.backend != "portable":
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
    lines += [f"    {row.finding}"] * bool(row.finding)
    return lines + [f"    Also suspect: {', '.join(row.suspects[:_MAX_MEMBERS])}"] * bool(row.suspects)


def input_lines(diagnosis: Diagnosis) -> list[str]:
    origins = list(dict.fromkeys(diagnosis.inputs.values()))
    if len(origins) <= 1:
        return [f"Inputs: {origin}." for origin in origins]
    lines = [f"Inputs of run {run}: {origin}." for run, origin in diagnosis.inputs.items()]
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
