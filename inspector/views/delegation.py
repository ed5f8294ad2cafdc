"""The lines that were not delegated, as sections of a profile."""

from __future__ import annotations

from inspector.findings import Severity
from inspector.profile.refusals import delegation_advice, refusals_by_line
from inspector.views.profile.rows import Reader
from inspector.views.render.columns import METHOD, MODULE, SHARE, SOURCE
from inspector_widgets.sections import Column, Link, Section, Table, Text


def advice_sections(reader: Reader) -> list[Section]:
    """They belong at the top of the page."""
    advice = delegation_advice(reader.analysis)
    if advice is None:
        return []
    return [
        Text([reader.audience.sentence(advice)], "warning" if advice.severity < Severity.REMARK else "plain")
    ]


def refusal_sections(reader: Reader) -> list[Section]:
    rows = reader.rows(row | {"op": row["ops"][0]} for row in refusals_by_line(reader.analysis))
    columns = [
        *([METHOD] if len({row["method"] for row in rows}) > 1 else []),
        SOURCE,
        *([] if all(row["source"] for row in rows) else [MODULE]),
        Column("op", "Costliest operator", "code"),
        *(Column("typical", f"Typical ({reader.unit})", "number"), SHARE),
        *(
            Column("nodes", "Nodes", "integer"),
            Column("splits", "Splits", "integer"),
            Column("finding", "Why"),
        ),
    ]
    links = [
        Link(source=row["source"], method=row["method"])
        if row["source"]
        else Link(module=row["module"], method=row["method"])
        for row in rows
    ]
    caption = "Splits counts the places where the line's nodes stand between two partitions."
    table = Table(columns, rows, links, title="Not delegated, by line", caption=caption, group="Delegation")
    return [table] if rows else []
