"""The subgraphs that the minimizer tried, one bar for each lowering."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from inspector_widgets.sections import GRAY, GREEN, ORANGE, RED, Plot, plot_label

_COLORS = {"pass": GREEN, "wrong result": RED, "not tried": GRAY}


def search_plot(rows: Sequence[Mapping[str, Any]]) -> Plot:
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
    return Plot(
        {"data": traces, "layout": layout},
        title="Subgraphs tried",
        caption="Each bar is one lowering, and covers the nodes that were cut out for it.",
        group="Lowerings",
        height=min(130 + 26 * len(rows), 800),
    )
