"""The Test cases tab: which bundled cases pass, and how each node's error varies over them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from inspector.diff.result import CaseRow
from inspector.views.columns import METHOD, MODULE, OPERATOR, RUN, SOURCE, STATUS
from inspector_widgets.sections import (
    INK,
    Column,
    KeyFigure,
    KeyFigures,
    Link,
    Plot,
    Section,
    Table,
    plot_label,
)
from inspector_widgets.summary import short_text

Record = Mapping[str, Any]

_MOST_MAPPED_CASES = 40
_MOST_MAPPED_NODES = 120
_MOST_NAMED_NODES = 14
_LEAST_POWER = -9
_CASE_COLUMNS = [
    STATUS,
    METHOD,
    Column("case", "Case", "integer"),
    RUN,
    Column("mismatched", "Elements off", "integer"),
    Column("max_abs", "Output, max absolute", "error"),
    Column("rel_l2", "Output, relative L2", "error"),
    Column("worst_own_rel_l2", "Worst own error", "error"),
]
_NODE_COLUMNS = [
    OPERATOR,
    Column("output", "Output", "integer"),
    MODULE,
    SOURCE,
    Column("blamed", "Cases blamed", "integer"),
    Column("worst_case", "Worst case", "integer"),
    Column("worst", "Worst own error", "error"),
    Column("least", "Least own error", "error"),
]


def cases_sections(cases: Sequence[CaseRow], rows: Sequence[Record]) -> list[Section]:
    by_node: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for number in sorted(range(len(rows)), key=lambda number: _badness(rows[number]), reverse=True):
        row = rows[number]
        if row["case"] is not None and row["own_rel_l2"] is not None:
            by_node[row["method"], row["instruction"], row["output"], row["value"]].append(number)
    sections: list[Section] = [_counts(cases), _case_table(cases)]
    ran = list(dict.fromkeys((case.method, case.case) for case in cases if case.run is not None))
    if len(ran) > 1 and by_node:
        nodes = list(by_node.values())
        sections += [_error_map(rows, ran, nodes), _node_table(rows, nodes)]
    return sections


def _counts(cases: Sequence[CaseRow]) -> KeyFigures:
    counts = Counter(case.status for case in cases)
    labels = {"pass": "Passed", "fail": "Failed", "unchecked": "Not checked", "not run": "Not run"}
    return KeyFigures(
        [
            KeyFigure(
                label, f"{counts[status]:,}", tone="bad" if status == "fail" and counts[status] else "plain"
            )
            for status, label in labels.items()
            if counts[status] or status in ("pass", "fail")
        ]
    )


def _case_table(cases: Sequence[CaseRow]) -> Table:
    return Table(
        _CASE_COLUMNS,
        [vars(case) for case in cases],
        [None if case.worst_row is None else Link(row=case.worst_row) for case in cases],
        title="Cases",
        caption="The device's outputs against the expected ones, worst first.",
    )


def _size(error: float | None) -> float:
    return -1.0 if error is None else math.inf if math.isnan(error) else error


def _badness(row: Record) -> tuple[bool, float]:
    return row["status"] == "culprit", _size(row["own_rel_l2"])


def _case_name(method: str, case: int) -> str:
    return f"case {case}" if method == "forward" else f"{method}, case {case}"


def _node_name(row: Record) -> str:
    name: str = (row["module"] or row["op"] or "output").rpartition(".")[2]
    return f"{name}[{row['output']}]" if row["output"] else name


def _node_table(rows: Sequence[Record], nodes: list[list[int]]) -> Table:
    lines = []
    for numbers in nodes:
        worst = rows[numbers[0]]
        errors = sorted((rows[number]["own_rel_l2"] for number in numbers), key=_size)
        lines.append(
            {
                **{key: worst[key] for key in ("op", "output", "module", "source")},
                "blamed": len(
                    {rows[number]["case"] for number in numbers if rows[number]["status"] == "culprit"}
                ),
                "worst_case": worst["case"],
                "worst": errors[-1],
                "least": errors[0],
            }
        )
    return Table(
        _NODE_COLUMNS, lines, [Link(row=numbers[0]) for numbers in nodes], title="Nodes across cases"
    )


def _error_map(rows: Sequence[Record], cases: list[tuple[str, int]], nodes: list[list[int]]) -> Plot:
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
            lambda number: math.log10(min(1, max(_size(rows[number]["own_rel_l2"]), 10**_LEAST_POWER)))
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
