"""The explorer's view of a search, from the document that `minimize --json` writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.views.minimize_text import Document, workaround_text
from inspector.views.terminal import short_list
from inspector.views.wording import counted
from inspector_widgets.tabs import (
    GRAY,
    GREEN,
    ORANGE,
    RED,
    Column,
    KeyFigure,
    KeyFigures,
    Plot,
    Section,
    Tab,
    Table,
    Text,
    Tone,
    plot_label,
)

_COLORS = {"pass": GREEN, "wrong result": RED, "not tried": GRAY}
_TONES: dict[str, Tone] = {"match": "good", "diverged": "bad", "inconclusive": "warning"}
_PLACE = [
    Column("aten_nodes", "ATen nodes", "code"),
    Column("op", "Operator", "code"),
    Column("module", "Module", "code"),
    Column("source", "Source", "source"),
]


def search_tab(document: Document) -> Tab:
    culprits, trials, workaround = document["culprits"], document["trials"], workaround_text(document)
    figures = [
        KeyFigure(
            "Verdict", document["verdict"], counted(len(culprits), "culprit"), _TONES[document["verdict"]]
        )
    ]
    if culprits:
        names = culprits[0]["aten_nodes"]
        figures.append(
            KeyFigure(
                "Smallest failing graph",
                short_list(names, 2),
                f"{len(names):,} of {document['nodes']:,} nodes",
            )
        )
    figures.append(
        KeyFigure("Lowerings", str(len(trials)), f"{sum(each['seconds'] for each in trials):.1f} s")
    )
    helps = workaround is not None and document["keep_off"]["outcome"] == "pass"
    sections: list[Section] = [
        KeyFigures(figures),
        Text(document["notes"], tone="warning"),
        Text([workaround] if workaround else [], tone="good" if helps else "plain"),
    ]
    if culprits:
        errors = [
            Column("kind", "Finding"),
            Column("rel_l2", "Error", "error"),
            Column("allowance", "Allowed", "error"),
        ]
        said = [
            f"{short_list(each['aten_nodes'])}: {each['message']}" for each in culprits if each["message"]
        ]
        sections += [
            Table([*_PLACE, *errors], culprits, title="Culprits"),
            Text(said, preformatted=True, reveals="values"),
        ]
    if trials:
        sections += _search(trials)
    if document["exposed"]:
        sections.append(_exposed(document))
    return Tab("Search", sections)


def _search(trials: Sequence[Document]) -> list[Section]:
    rows = [{**each, "number": number} for number, each in enumerate(trials, 1)]
    columns = [
        Column("number", "Lowering", "integer"),
        Column("purpose", "Purpose"),
        Column("outcome", "Outcome"),
        Column("nodes", "Nodes", "integer", bar=True),
        Column("first", "From", "code"),
        Column("last", "To", "code"),
        Column("rel_l2", "Error", "error"),
        Column("allowance", "Allowed", "error"),
        Column("seconds", "Seconds", "number"),
    ]
    caption = "Each bar is one lowering, and covers the nodes that were cut out for it."
    height = min(130 + 26 * len(rows), 800)
    return [
        Plot(_figure(rows), title="Subgraphs tried", caption=caption, group="Lowerings", height=height),
        Table(columns, rows, group="Lowerings"),
    ]


def _figure(rows: Sequence[Document]) -> dict[str, Any]:
    traces = []
    for outcome in dict.fromkeys(row["outcome"] for row in rows):
        bars = [(row, span) for row in rows if row["outcome"] == outcome for span in row["spans"]]
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": outcome,
                "y": [row["number"] for row, _ in bars],
                "base": [first - 0.5 for _, (first, _) in bars],
                "x": [last - first + 1 for _, (first, last) in bars],
                "width": 0.7,
                "marker": {
                    "color": _COLORS.get(outcome, ORANGE),
                    "pattern": {"shape": "" if outcome == "pass" else "/", "solidity": 0.15},
                },
                "hovertext": [plot_label(f"{row['first']} to {row['last']}: {outcome}") for row, _ in bars],
                "hoverinfo": "text",
            }
        )
    ticks = {
        "tickvals": [row["number"] for row in rows],
        "ticktext": [f"{r['number']}. {r['purpose']}: {r['outcome']}" for r in rows],
    }
    layout = {
        "barmode": "overlay",
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": {"title": {"text": "Nodes, in the graph's order"}, "zeroline": False},
        "yaxis": {"autorange": "reversed", "automargin": True, "showgrid": False, **ticks},
    }
    return {"data": traces, "layout": layout}


def _exposed(document: Document) -> Table:
    changed = "changed" if document["exposing_changed_result"] else "did not change"
    errors = [Column("own_rel_l2", "Own error", "error"), Column("allowance", "Allowed", "error")]
    return Table(
        [Column("status", "Status", "status"), *_PLACE, *errors],
        sorted(document["exposed"], key=lambda row: row["status"] == "ok"),
        title="Inner values, exposed as outputs",
        caption=f"Each is replayed from the values before it. Exposing them {changed} the final result.",
        group="Inner values",
    )
