"""The verdict and the top rows as plain HTML, for a reader without a kernel or without scripts."""

from __future__ import annotations

import re
from typing import Any

from inspector_widgets.assets import template
from inspector_widgets.page import Page, suspect_rows
from inspector_widgets.sections import Entries, KeyFigures, Notes, Section, ShadedText, Table, Text

_TOP_ROWS = 8
_TOP_LINES = 16
_LONGEST_CELL = 120
_NODE_COLUMNS = {"instruction": "Instruction", "op": "Operator", "module": "Module", "source": "Source"}
_ERROR_COLUMNS = {"status": "Status", "own_rel_l2": "Own error", "rel_l2": "Accumulated"}


def summary_html(page: Page, css_class: str = "") -> str:
    sections = [
        each for each in page.sections if isinstance(each, Section) and not (each.detail or each.routine)
    ]
    columns = _NODE_COLUMNS | (_ERROR_COLUMNS if page.is_compared else {"backend": "Backend"})
    rows = [page.rows[number] for number in suspect_rows(page)[:_TOP_ROWS]]
    count = len(page.rows)
    if table := next((section for section in sections if isinstance(section, Table) and section.rows), None):
        columns = {column.key: column.label or column.key for column in table.columns if not column.detail}
        rows, count = list(table.rows[:_TOP_ROWS]), len(table.rows)
    return template("summary.html.jinja").render(
        page=page,
        css_class=css_class,
        lines=[*(line for section in sections for line in _lines(section)), *page.notes],
        most_lines=_TOP_LINES,
        headers=columns.values(),
        rows=[[short_text(row.get(key)) for key in columns] for row in rows],
        count=count,
    )


def _lines(section: Section) -> list[str]:
    match section:
        case KeyFigures(figures):
            return [f"{each.label}: {each.value} {each.detail}" for each in figures]
        case Entries(entries):
            return [f"{', '.join(filter(None, e.facts))}. {' '.join(filter(None, e.lines))}" for e in entries]
        case ShadedText():
            return [section.unshaded]
        case Text(lines) | Notes(lines):
            return list(lines)
    return []


def short_text(value: Any) -> str:
    if isinstance(value, float):
        return re.sub(r"e([+-])0", r"e\1", f"{value:.3g}" if value == 0 or value > 0.1 else f"{value:.1e}")
    text = (
        ", ".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)
    )
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
