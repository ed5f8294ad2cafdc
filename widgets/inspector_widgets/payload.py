"""Turns a page into the compressed JSON that the browser reads (see browser/types.d.ts)."""

from __future__ import annotations

import gzip
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from inspector_widgets.page import Frame, GraphNode, Json, Page, opening_row
from inspector_widgets.tabs import KeyFigures, Link, Plot, Section, Table, Text

_NODE_FIELDS = (
    *("name", "op", "kind", "handle", "aten_node", "module", "source"),
    *("instruction", "backend", "delegated", "outputs"),
)


def pack(document: Any) -> bytes:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=5, mtime=0)


def page_document(page: Page) -> Json:
    frames: dict[Frame, int] = {}
    graphs = [[method, _graph(nodes, frames)] for method, nodes in page.graphs.items()]
    return {
        "title": page.title,
        "summary": page.summary,
        "verdict": page.verdict,
        "notes": list(page.notes),
        "remarks": list(page.remarks),
        "checked": page.checked,
        "total": page.total,
        "rows": _columns(list(page.rows[0]) if page.rows else [], page.rows),
        "opening_row": opening_row(page),
        "culprits": list(page.culprits),
        "custom_metrics": list(page.custom_metrics),
        "graphs": graphs,
        "frames": [frame._asdict() for frame in frames],
        "tabs": [{"title": tab.title, "sections": list(map(_section, tab.sections))} for tab in page.tabs],
    }


def _columns(keys: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Json:
    """Columns compress several times better than rows."""
    return {"count": len(rows), "columns": [[key, [cell(row.get(key)) for row in rows]] for key in keys]}


def cell(value: Any) -> Any:
    """The value as strict JSON, in which a number that is not finite is `{"number": "NaN"}`."""
    if isinstance(value, float):
        return value if math.isfinite(value) else {"number": json.dumps(value)}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [cell(item) for item in value]
    return cell(value.tolist()) if hasattr(value, "tolist") else str(value)


def _graph(nodes: Sequence[GraphNode], frames: dict[Frame, int]) -> Json:
    producers = {value: number for number, node in enumerate(nodes) for value in node.outputs}
    records = [
        {
            **{name: getattr(node, name) for name in _NODE_FIELDS},
            "inputs": list(dict.fromkeys(producers[value] for value in node.inputs if value in producers)),
            "frames": [frames.setdefault(frame, len(frames)) for frame in node.frames],
        }
        for node in nodes
    ]
    return _columns([*_NODE_FIELDS, "inputs", "frames"], records)


def _section(section: Section) -> Json:
    common = {name: getattr(section, name) for name in ("title", "caption", "group", "half")}
    content: Json
    match section:
        case Text(paragraphs, tone, preformatted):
            content = {"paragraphs": list(paragraphs), "tone": tone, "preformatted": preformatted}
            return {"type": "text", **common, **content}
        case KeyFigures(figures):
            return {"type": "figures", **common, "figures": list(map(asdict, figures))}
        case Table(columns, rows, links):
            cells = _columns([column.key for column in columns], rows)
            content = {"columns": list(map(asdict, columns)), "rows": cells, "links": _links(links)}
            return {"type": "table", **common, **content}
        case Plot(figure, height, links):
            content = {"figure": _figure(figure), "height": height, "links": _links(links)}
            return {"type": "plot", **common, **content}
    raise TypeError(f"A tab cannot show a {type(section).__name__}.")


def _links(links: Sequence[Link | None]) -> list[Json | None]:
    return [{key: cell(value) for key, value in vars(link).items()} if link else None for link in links]


def _figure(figure: Any) -> Json:
    import plotly.io

    document = json.loads(plotly.io.to_json(figure, validate=False))
    layout = document.get("layout", {})
    layout.pop("template", None)
    return {"data": document.get("data", []), "layout": layout}
