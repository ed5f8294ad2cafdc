"""The verdict and the top rows as plain HTML, for a reader without a kernel or without scripts."""

from __future__ import annotations

import re
from typing import Any

from inspector_widgets.assets import template
from inspector_widgets.page import Page, suspect_rows
from inspector_widgets.tabs import KeyFigures, Table

_TOP_ROWS = 8
_TOP_NOTES = 8
_LONGEST_CELL = 120
_NODE_COLUMNS = {"instruction": "Instruction", "op": "Operator", "module": "Module", "source": "Source"}
_ERROR_COLUMNS = {"status": "Status", "own_rel_l2": "Own error", "rel_l2": "Accumulated"}


def summary_html(page: Page, css_class: str = "") -> str:
    sections = [section for tab in page.tabs[:1] if not page.rows for section in tab.sections]
    columns = _NODE_COLUMNS | (_ERROR_COLUMNS if page.verdict else {"backend": "Backend"})
    rows = [page.rows[number] for number in suspect_rows(page)[:_TOP_ROWS]]
    count = len(page.rows)
    if table := next((section for section in sections if isinstance(section, Table)), None):
        columns = {column.key: column.label or column.key for column in table.columns}
        rows, count = list(table.rows[:_TOP_ROWS]), len(table.rows)
    return template("summary.html.jinja").render(
        page=page,
        css_class=css_class,
        notes=page.notes[:_TOP_NOTES],
        figures=[figure for part in sections if isinstance(part, KeyFigures) for figure in part.figures],
        headers=columns.values(),
        rows=[[short_text(row.get(key)) for key in columns] for row in rows],
        count=count,
    )


def short_text(value: Any) -> str:
    if isinstance(value, float):
        return re.sub(r"e([+-])0", r"e\1", f"{value:.3g}" if value == 0 or value > 0.1 else f"{value:.1e}")
    text = (
        ", ".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)
    )
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
