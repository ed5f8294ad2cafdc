"""A diagnosis, or a record's instructions, as the explorer's page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from inspector.backends.portable import PORTABLE
from inspector.diff.result import Diagnosis, Row
from inspector.ir.graph import Node
from inspector.mapping.instructions import InstructionInfo, static_placement
from inspector.mapping.method import Method
from inspector.progress import with_progress
from inspector.views.diff_files import row_values
from inspector.views.diff_text import notes_of
from inspector.views.explorer_cases import cases_tab
from inspector.views.explorer_graph import graph_nodes
from inspector.views.tensor_detail import TensorDetail
from inspector.views.wording import Wording, counted
from inspector_widgets.page import Page

# An operator that must be exact is allowed only a flushed subnormal, which would stretch the chart's axis.
_NO_ALLOWANCE = 1e-20


def diagnosis_page(blank: Page, diagnosis: Diagnosis) -> Page:
    rows = [shown_row(diagnosis, row) for row in diagnosis.rows]
    runs = diagnosis.runs.values()
    origins = dict.fromkeys(map(Wording().clause, diagnosis.inputs.values()))
    return replace(
        blank,
        verdict=diagnosis.verdict,
        summary=short_summary(diagnosis),
        notes=[Wording().sentence(each) for each in notes_of(diagnosis) if each != diagnosis.summary],
        remarks=[f"Inputs: {origin}" for origin in origins] if len(origins) == 1 else [],
        checked=diagnosis.checked,
        total=len(rows),
        rows=rows,
        culprits=diagnosis.culprits,
        custom_metrics=list(diagnosis.rows[0].custom) if rows else [],
        graphs={
            method.name: graph_nodes(method, [run.placement for run in runs if run.method is method])
            for method in dict.fromkeys(run.method for run in runs)
        },
        tabs=[cases_tab(diagnosis.cases, rows)] if diagnosis.cases else [],
    )


def short_summary(diagnosis: Diagnosis) -> str:
    """The summary without the folders of the culprit's source file."""
    return Wording(folders=False).sentence(diagnosis.summary)


def shown_row(diagnosis: Diagnosis, row: Row) -> dict[str, Any]:
    shown = row_values(row, Wording()) | {"partition": False}
    if row.allowance is not None and row.allowance < _NO_ALLOWANCE:
        shown["allowance"] = 0.0
    return _as_partition(shown, diagnosis.runs[row.run].method, row.nodes) if row.is_partition else shown


def _as_partition(row: dict[str, Any], method: Method, nodes: Sequence[Node]) -> dict[str, Any]:
    """A partition has many source lines, and its last one must not pass for the one to blame."""
    others = len({method.origins[node].source for node in nodes} - {None, row["source"]})
    if not others or not row["source"]:
        return row
    return row | {"partition": True, "source": f"{row['source']} and {counted(others, 'more line')}"}


def instructions_page(
    blank: Page, instructions: Sequence[InstructionInfo], methods: Mapping[str, Method]
) -> Page:
    rows = [
        _as_partition(each.as_dict() | {"partition": False}, methods[each.method], each.nodes)
        for each in instructions
    ]
    delegates = sum(each.backend != PORTABLE for each in instructions)
    return replace(
        blank,
        summary=f"{counted(len(rows), 'instruction')}, {delegates:,} delegated. No tensor was compared.",
        rows=rows,
        graphs={name: graph_nodes(method, [static_placement(method)]) for name, method in methods.items()},
    )


def load_details(diagnosis: Diagnosis, rows: Sequence[int]) -> Iterator[tuple[int, TensorDetail]]:
    replayed = diagnosis.tensors(rows)
    # A single row is a live explorer's request, which shows its own progress.
    steps = with_progress(rows, "Collecting tensors") if len(rows) > 1 else rows
    for _, (row, tensors) in zip(steps, replayed, strict=False):
        yield row, TensorDetail(tensors.device, tensors.reference, tensors.own_reference)
