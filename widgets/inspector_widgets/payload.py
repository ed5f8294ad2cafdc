"""Turns a page into the compressed JSON that the browser reads (see browser/types.d.ts)."""

from __future__ import annotations

import gzip
import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from inspector_widgets.error_chart import chart_document, metrics
from inspector_widgets.folding import fold, without
from inspector_widgets.graph_layout import layout_document
from inspector_widgets.page import Frame, GraphNode, Json, Page
from inspector_widgets.paths import short_names
from inspector_widgets.sections import (
    Entries,
    KeyFigures,
    Link,
    Notes,
    Plot,
    Section,
    Sections,
    ShadedText,
    Table,
    Text,
)

_NODE_FIELDS = (
    *("name", "op", "kind", "handle", "aten_node", "aten_op", "module", "source"),
    *("instruction", "backend", "delegated", "outputs"),
)
_METRIC_FIELDS = ("key", "label", "own", "style", "larger_is_better")
# From here on, seven digits would cut a number's whole part.
_WHOLE = 1e7


def pack(document: Any) -> bytes:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=5, mtime=0)


def page_document(page: Page) -> Json:
    """What the first screen needs. The rest comes in parts."""
    frames: dict[Frame, int] = {}
    blamed = {name for number in page.culprits for name in page.rows[number]["judged_nodes"]}
    marked = {mark.aten_node for mark in page.marks}
    graphs = [
        [method, _graph(nodes, frames, blamed | {each.name for each in nodes if each.aten_node in marked})]
        for method, nodes in page.graphs.items()
    ]
    charts = list(metrics(page.custom_metrics).values()) if page.is_compared else []
    plain = ("title", "summary", "verdict", "notes", "remarks", "checked", "total", "culprits")
    return {
        **{name: cell(getattr(page, name)) for name in plain},
        "rows": _columns(list(page.rows[0]) if page.rows else [], page.rows),
        "opening_tab": page.opening_tab,
        "opening_row": page.opening_row,
        "marks": list(map(asdict, page.marks)),
        "metrics": [{name: getattr(each, name) for name in _METRIC_FIELDS} for each in charts],
        "graphs": graphs,
        "aten_graphs": list(page.aten_graphs),
        "frames": [frame._asdict() for frame in frames],
        "short_names": list(short_names(frame.file for frame in frames).items()),
        "files": list(page.files.items()),
        "shares": list(page.shares),
        "sections": _sections(page.sections),
        "tabs": [tab.title for tab in page.tabs],
    }


def parts_of(page: Page) -> dict[str, Callable[[], Any]]:
    """What the browser asks for when it is about to show it, by name."""

    def aten_graph(load: Callable[[], Sequence[GraphNode]]) -> Json:
        blamed = {name for number in page.culprits for name in page.rows[number]["aten_nodes"]}
        blamed |= {mark.aten_node for mark in page.marks}
        return _graph([replace(node, frames=()) for node in load()], {}, blamed)

    parts: dict[str, Callable[[], Any]] = {}
    for at, tab in enumerate(page.tabs):
        parts[f"tab-{at}"] = partial(lambda load: _sections(load()), tab.load)
    for at, graph in enumerate(page.aten_graphs.values()):
        parts[f"aten-{at}"] = partial(aten_graph, graph)
    for name, shares in page.shares.items():
        parts[f"shares-{name}"] = partial(lambda load: list(map(vars, load())), shares)
    for at, metric in enumerate(metrics(page.custom_metrics).values() if page.is_compared else ()):
        parts[f"chart-{at}"] = partial(chart_document, page.rows, metric)
    return parts


def _columns(keys: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Json:
    """Columns compress several times better than rows."""
    return {"count": len(rows), "columns": [_column(key, [row.get(key) for row in rows]) for key in keys]}


def _column(key: str, values: list[Any]) -> list[Any]:
    """The browser's time to open goes with the length of the JSON, so digits and repeats are cut."""
    cells = [
        float(f"{each:.7g}") if type(each) is float and abs(each) < _WHOLE else each
        for each in map(cell, values)
    ]
    texts = list(map(repr, cells))
    distinct = dict(zip(texts, cells, strict=True))
    if 4 * len(distinct) > len(cells):
        return [key, cells]
    codes = {text: at for at, text in enumerate(distinct)}
    return [key, list(distinct.values()), [codes[text] for text in texts]]


def cell(value: Any) -> Any:
    """The value as strict JSON, in which a number that is not finite is `{"number": "NaN"}`."""
    if isinstance(value, float):
        return value if math.isfinite(value) else {"number": json.dumps(value)}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [cell(item) for item in value]
    return cell(value.tolist()) if hasattr(value, "tolist") else str(value)


def _graph(nodes: Sequence[GraphNode], frames: dict[Frame, int], blamed: Collection[str]) -> Json:
    producers = {value: number for number, node in enumerate(nodes) for value in node.outputs}
    inputs = [
        list(
            dict.fromkeys(producers[value] for value in node.inputs if producers.get(value, number) < number)
        )
        for number, node in enumerate(nodes)
    ]
    columns = [_column(name, [getattr(node, name) for node in nodes]) for name in _NODE_FIELDS]
    numbered = [[frames.setdefault(each, len(frames)) for each in node.frames] for node in nodes]
    columns.append(_column("frames", numbered))
    apart = [number for number, node in enumerate(nodes) if node.name in blamed]
    foldings = {"root": (fold(nodes, inputs, apart), inputs)}
    if hidden := {number for number, node in enumerate(nodes) if node.kind == "quantizing"} - set(apart):
        plain_nodes, plain_inputs = without(hidden, nodes, inputs)
        foldings["plain_root"] = fold(plain_nodes, plain_inputs, apart), plain_inputs
    return {"nodes": {"count": len(nodes), "columns": columns}, **layout_document(**foldings)}


def _sections(sections: Sections) -> list[Json]:
    built = (each() if callable(each) else each for each in sections)
    return [_section(each) for each in built if not isinstance(each, Table) or each.rows]


def _section(section: Section) -> Json:
    common = {name: getattr(section, name) for name in ("title", "caption", "group", "half", "routine")}
    content: Json
    match section:
        case Text(paragraphs, tone, preformatted):
            content = {"paragraphs": list(paragraphs), "tone": tone, "preformatted": preformatted}
            return {"type": "text", **common, **content}
        case Notes(notes, tone):
            return {"type": "text", **common, "paragraphs": list(notes), "tone": tone}
        case Entries(entries):
            return {"type": "entries", **common, "entries": list(map(asdict, entries))}
        case ShadedText(spans):
            return {"type": "shaded", **common, "spans": list(map(asdict, spans))}
        case KeyFigures(figures):
            return {"type": "figures", **common, "figures": list(map(asdict, figures))}
        case Table(columns, rows, links):
            columns = [
                each for each in columns if any(cell(row.get(each.key)) not in (None, "", []) for row in rows)
            ]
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
