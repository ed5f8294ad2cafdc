"""Each node's own error in each test case, as a heat map."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from inspector_widgets.sections import INK, Link, Plot, plot_label
from inspector_widgets.summary import short_text

Record = Mapping[str, Any]

_MOST_MAPPED_CASES = 40
_MOST_MAPPED_NODES = 120
_MOST_NAMED_NODES = 14
_LEAST_POWER = -9


def error_size(error: float | None) -> float:
    return -1.0 if error is None else math.inf if math.isnan(error) else error


def _case_name(method: str, case: int) -> str:
    return f"case {case}" if method == "forward" else f"{method}, case {case}"


def _node_name(row: Record) -> str:
    name: str = (row["module"] or row["op"] or "output").rpartition(".")[2]
    return f"{name}[{row['output']}]" if row["output"] else name


def error_map(rows: Sequence[Record], cases: list[tuple[str, int]], nodes: list[list[int]]) -> Plot:
    shown_cases = {case: at for at, case in enumerate(cases[:_MOST_MAPPED_CASES])}
    shown_nodes = sorted(nodes[:_MOST_MAPPED_NODES], key=min)
    cells: list[list[int | None]] = [[None] * len(shown_nodes) for _ in shown_cases]
    for column, numbers in enumerate(shown_nodes):
        for number in reversed(numbers):
            if (line := shown_cases.get((rows[number]["method"], rows[number]["case"]))) is not None:
                cells[line][column] = number
    mapped = [number for line in cells for number in line if number is not None]
    link_of = {number: at for at, number in enumerate(mapped)}

    def each(read: Any) -> list[list[Any]]:
        return [[None if number is None else read(number) for number in line] for line in cells]

    def hover(number: int) -> str:
        row = rows[number]
        lines = [row["op"], row["module"], f"{row['status']}, own error {short_text(row['own_rel_l2'])}"]
        return "<br>".join(plot_label(line) for line in lines if line)

    named = shown_nodes if len(shown_nodes) <= _MOST_NAMED_NODES else []
    labels = [plot_label(_node_name(rows[numbers[0]])) for numbers in named]
    powers = range(_LEAST_POWER, 1, 3)
    heat_map = {
        "type": "heatmap",
        "y": [plot_label(_case_name(*case)) for case in shown_cases],
        "z": each(
            lambda number: math.log10(min(1, max(error_size(rows[number]["own_rel_l2"]), 10**_LEAST_POWER)))
        ),
        "text": each(lambda number: "✕" if rows[number]["status"] == "culprit" else ""),
        "hovertext": each(hover),
        "customdata": each(link_of.get),
        "texttemplate": "%{text}",
        "textfont": {"color": INK, "size": 13},
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [
            [0, "rgba(140,148,162,0.1)"],
            [0.45, "rgba(217,115,13,0.22)"],
            [1, "rgba(217,115,13,1)"],
        ],
        "colorbar": {
            "tickvals": list(powers),
            "ticktext": [f"1e{p}" for p in powers],
            "thickness": 8,
            "outlinewidth": 0,
        },
        "zmin": _LEAST_POWER,
        "zmax": 0,
        "xgap": 1,
        "ygap": 2,
    }
    layout = {
        "xaxis": {
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
            "showgrid": False,
            "zeroline": False,
            "title": {"text": "nodes, in execution order"},
        },
        "yaxis": {"autorange": "reversed", "showgrid": False, "ticksuffix": " "},
    }
    caption = "Worst case first. A cross marks a culprit."
    if len(cases) > len(shown_cases) or len(nodes) > len(shown_nodes):
        caption += f" Shown: the worst {len(shown_cases)} of {len(cases)} cases"
        caption += f" and {len(shown_nodes)} of {len(nodes)} nodes."
    return Plot(
        {"data": [heat_map], "layout": layout},
        height=max(140, 60 + 20 * len(shown_cases)),
        links=[Link(row=number) for number in mapped],
        title="Own error by case",
        caption=caption,
    )
