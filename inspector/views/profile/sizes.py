"""Where a program's bytes are, as a figure, tables and a treemap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from inspector.profile.places import enclosing_modules
from inspector.profile.sizes.claims import CODE, WEIGHT
from inspector.profile.sizes.table import Sizes
from inspector.views.profile.plots import short_module
from inspector.views.render.audience import Audience
from inspector.views.render.columns import MODULE, SHARE, SOURCE
from inspector.views.render.terminal import byte_size
from inspector_widgets.profile_figures import treemap_figure
from inspector_widgets.sections import Column, KeyFigure, Notes, Plot, Section, Table

_MAX_TILES, _LISTED = 1500, 4
_COLUMNS = [
    *(Column("name", "What", "code"), Column("kind", "Kind"), MODULE, Column("dtype", "Type", "code")),
    *(Column("bytes", "Size", "bytes", bar=True), SHARE, replace(SOURCE, detail=True)),
]


def size_figure(sizes: Sizes) -> KeyFigure:
    amounts: Counter[str] = Counter()
    for row in sizes.rows:
        amounts[f"{row['dtype']} weights" if row["kind"] == WEIGHT else row["kind"]] += row["bytes"]
    detail = ", ".join(f"{name} {byte_size(amount)}" for name, amount in amounts.most_common(_LISTED))
    return KeyFigure("File size", byte_size(sizes.total), detail)


def size_sections(sizes: Sizes, audience: Audience, group: str = "") -> list[Section | Callable[[], Section]]:
    rows = [audience.row(row) | {"share": row["bytes"] / sizes.total} for row in sizes.rows]
    return [
        Notes(list(map(audience.sentence, sizes.findings)), group=group),
        lambda: replace(treemap_plot(sizes), group=group),
        Table(_COLUMNS, rows, title="Where the bytes are", group=group),
    ]


def treemap_plot(sizes: Sizes) -> Plot:
    """Modules hold their submodules and their weights. All else lies beside the outermost modules."""
    parts: list[dict[str, Any]] = []
    totals: Counter[int] = Counter()
    positions: dict[str, int] = {}

    def add(parent: int | None, label: str, name: str, kind: str, size: int = 0) -> int:
        parts.append({"parent": parent, "label": label, "name": name, "kind": kind, "self": size})
        above: int | None = len(parts) - 1
        while above is not None:
            totals[above] += size
            above = parts[above]["parent"]
        return len(parts) - 1

    def module_at(module: str | None) -> int:
        parent = None
        for path in enclosing_modules(module or ""):
            if path not in positions:
                positions[path] = add(parent, short_module(path) or "all", path or "All files", "module")
            parent = positions[path]
        return positions[module or ""]

    for row in sizes.rows[:_MAX_TILES]:
        own_name = row["name"].replace(f"{row['module']}.", "", 1) if row["module"] else row["name"]
        label = " ".join(filter(None, [own_name, row["dtype"]]))
        add(module_at(row["module"]), label, row["name"], _color_kind(row), row["bytes"])
    if rest := sum(row["bytes"] for row in sizes.rows[_MAX_TILES:]):
        add(module_at(None), "smaller parts", "All smaller parts", "other", rest)
    for at, part in enumerate(parts):
        part["hover"] = [part["name"], f"{byte_size(totals[at])}, {totals[at] / sizes.total:.1%}"]
        part["label"] += f"  {byte_size(totals[at])}"
    caption = "Blue is a float weight, teal an integer weight, and purple code. Click a module to enlarge it."
    return Plot(treemap_figure(parts), title="Bytes by module", caption=caption, height=420)


def _color_kind(row: dict[str, Any]) -> str:
    if row["kind"] == WEIGHT:
        return "float" if "float" in row["dtype"] else "integer"
    return "code" if row["kind"] == CODE else "other"
