"""The candidates of a tuning: their error against their cost."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from inspector_widgets.profile_figures import Rows, _axis, _figure
from inspector_widgets.sections import BLUE, GRAY, ORANGE, RED, Plot, plot_label

# Outputs that are equal have an infinite SQNR, and are drawn where float32 ends.
_HIGHEST_DB = 150.0


def frontier(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Of pairs of a cost and an SQNR, those that no cheaper one is as accurate as."""
    kept: list[tuple[float, float]] = []
    for cost, sqnr_db in sorted(points, key=lambda each: (each[0], -each[1])):
        if not kept or sqnr_db > kept[-1][1]:
            kept.append((cost, sqnr_db))
    return kept


def candidates_plot(rows: Rows, key: str, title: str, label: str, bound: float | None) -> Plot:
    """`key` names the cost in each row. The row with `is_best` stands out."""
    shown = [row for row in rows if row[key] is not None and (row["sqnr_db"] or 0) > -math.inf]
    points = {id(row): (row[key], min(row["sqnr_db"] or 0, _HIGHEST_DB)) for row in shown}
    groups = {
        "other candidates": (BLUE, 7),
        "inaccurate": (RED, 7),
        "original": (GRAY, 12),
        "best": (ORANGE, 13),
    }

    def group_of(row: Mapping[str, Any]) -> str:
        return "best" if row["is_best"] else row["status"] if row["status"] in groups else "other candidates"

    edge = frontier(list(points.values()))
    traces: list[dict[str, Any]] = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": "frontier",
            "x": [cost for cost, _ in edge],
            "y": [sqnr_db for _, sqnr_db in edge],
            "line": {"color": GRAY, "width": 1, "shape": "hv"},
            "hoverinfo": "skip",
        }
    ]
    for name, (color, size) in groups.items():
        members = [row for row in shown if group_of(row) == name]
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": [points[id(row)][0] for row in members],
                "y": [points[id(row)][1] for row in members],
                "marker": {"color": color, "size": size},
                "hovertext": [plot_label(f"{row['name']}: {row['status']}") for row in members],
                "hoverinfo": "text",
            }
        )
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": bound, "y1": bound}
    line |= {"line": {"color": RED, "dash": "dash", "width": 1}, "name": "bound", "showlegend": True}
    figure = _figure(
        traces,
        xaxis=_axis(label, rangemode="tozero"),
        yaxis=_axis("SQNR (dB)", range=[min([0, *(y for _, y in points.values())]), _HIGHEST_DB + 8]),
        shapes=[] if bound is None else [line],
    )
    return Plot(figure, title=title, caption="Up and to the left is better.", half=True)
