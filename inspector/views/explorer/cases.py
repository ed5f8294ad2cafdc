"""The Test cases tab: which bundled cases pass, and how each node's error varies over them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from inspector.diff.result import CaseRow
from inspector.views.render.columns import METHOD, MODULE, OPERATOR, RUN, SOURCE, STATUS
from inspector_widgets.cases_figure import error_map, error_size
from inspector_widgets.sections import (
    Column,
    KeyFigure,
    KeyFigures,
    Link,
    Section,
    Table,
)

Record = Mapping[str, Any]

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
        sections += [error_map(rows, ran, nodes), _node_table(rows, nodes)]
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


def _badness(row: Record) -> tuple[bool, float]:
    return row["status"] == "culprit", error_size(row["own_rel_l2"])


def _node_table(rows: Sequence[Record], nodes: list[list[int]]) -> Table:
    lines = []
    for numbers in nodes:
        worst = rows[numbers[0]]
        errors = sorted((rows[number]["own_rel_l2"] for number in numbers), key=error_size)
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
