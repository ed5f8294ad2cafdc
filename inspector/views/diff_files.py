"""A diagnosis as JSON, CSV and Markdown."""

from __future__ import annotations

import re
from dataclasses import asdict
from typing import Any

from inspector.diff.result import COLUMNS, Diagnosis, Row
from inspector.views.diff_text import MAX_CULPRITS, case_lines, headline, input_lines, notes_of
from inspector.views.findings import finding_rows
from inspector.views.output import strict_json
from inspector.views.text import csv_text, printable
from inspector.views.wording import Wording, number

FORMAT_VERSION = 1
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|~#&!@$:])")


def row_values(row: Row, wording: Wording) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in COLUMNS}
    return values | {"finding": wording.paragraph(row.finding)} | dict(row.custom)


def diff_document(diagnosis: Diagnosis, wording: Wording) -> dict[str, Any]:
    rows = strict_json([row_values(row, wording) for row in diagnosis.rows])
    return {
        "format_version": FORMAT_VERSION,
        "verdict": diagnosis.verdict,
        "summary": wording.sentence(diagnosis.summary),
        "notes": [wording.sentence(each) for each in notes_of(diagnosis)],
        "findings": finding_rows(diagnosis.findings, wording),
        "checked": diagnosis.checked,
        "runs": [
            {"run": run, "method": diagnosis.runs[run].method.name, "inputs": wording.clause(origin)}
            for run, origin in diagnosis.inputs.items()
        ],
        "cases": strict_json([asdict(case) for case in diagnosis.cases]),
        "culprits": [rows[number] for number in diagnosis.culprits],
        "rows": rows,
    }


def diff_csv(diagnosis: Diagnosis, wording: Wording) -> str:
    return csv_text(diagnosis.columns, (row_values(row, wording) for row in diagnosis.rows))


def markdown_text(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text))


def diff_markdown(diagnosis: Diagnosis, wording: Wording) -> str:
    lines = [
        f"### {diagnosis.verdict.upper()}: {headline(diagnosis)}",
        "",
        markdown_text(wording.sentence(diagnosis.summary)),
        "",
    ]
    if diagnosis.culprits:
        lines += [
            "| Module | Operator | Source | Backend | Own error | Allowance | Finding |",
            "|---" * 7 + "|",
        ]
        for row in (diagnosis.rows[each] for each in diagnosis.culprits[:MAX_CULPRITS]):
            source = f"one of {len(row.aten_nodes or row.nodes)} nodes" if row.is_partition else row.source
            cells = (
                row.module,
                row.op,
                source,
                row.backend,
                number(row.own_rel_l2),
                number(row.allowance),
                wording.paragraph(row.finding),
            )
            lines.append(f"| {' | '.join(markdown_text(cell or '') for cell in cells)} |")
        lines.append("")
    notes = [wording.sentence(each) for each in notes_of(diagnosis) if each != diagnosis.summary]
    lines += [
        f"- {markdown_text(line.strip())}"
        for line in (*input_lines(diagnosis, wording), *case_lines(diagnosis), *notes)
    ]
    return "\n".join(lines).rstrip() + "\n"
