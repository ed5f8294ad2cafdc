"""A diagnosis, or a record's instructions, as the explorer's Nodes tab."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.backends.portable import PORTABLE
from inspector.diff.result import Diagnosis, Row
from inspector.mapping.instructions import InstructionInfo, static_placement
from inspector.mapping.method import Method
from inspector.mapping.placement import Placement
from inspector.progress import with_progress
from inspector.stages.names import stage_graphs
from inspector.views.diff import NO_ALLOWANCE, notes_of, row_values
from inspector.views.explorer.cases import cases_sections
from inspector.views.explorer.graph import aten_nodes, edge_nodes
from inspector.views.explorer.source import files_at_hand
from inspector.views.explorer.tensor_detail import TensorDetail
from inspector.views.render.audience import Audience
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Tab, Text


def diagnosis_page(diagnosis: Diagnosis, audience: Audience) -> Page:
    rows = [shown_row(row, audience) for row in diagnosis.rows]
    origins = set(map(audience.clause, diagnosis.inputs.values()))
    placements: dict[Method, dict[int, Placement]] = {}
    for run in diagnosis.runs.values():
        placements.setdefault(run.method, {})[id(run.placement)] = run.placement
    return replace(
        _graphs_page({method: list(each.values()) for method, each in placements.items()}, audience),
        verdict=diagnosis.verdict,
        summary=replace(audience, folders=False).sentence(diagnosis.summary),
        notes=[audience.sentence(each) for each in notes_of(diagnosis) if each != diagnosis.summary],
        remarks=[f"Inputs: {origin}" for origin in origins if len(origins) == 1],
        sections=[Text([" ".join(map(audience.sentence, diagnosis.overview))])] if diagnosis.overview else [],
        checked=diagnosis.checked,
        total=len(rows),
        rows=rows,
        culprits=diagnosis.culprits,
        custom_metrics=list(diagnosis.rows[0].custom) if rows else [],
        tabs=[Tab("Test cases", partial(cases_sections, diagnosis.cases, rows))] if diagnosis.cases else [],
    )


def shown_row(row: Row, audience: Audience) -> dict[str, Any]:
    allowance = 0.0 if row.allowance is not None and row.allowance < NO_ALLOWANCE else row.allowance
    return row_values(row, audience) | {"partition": row.is_partition, "allowance": allowance}


def instructions_page(
    instructions: Sequence[InstructionInfo], methods: Mapping[str, Method], audience: Audience
) -> Page:
    rows = [
        audience.row(each.as_dict()) | {"partition": each.backend != PORTABLE and len(each.aten_nodes) > 1}
        for each in instructions
    ]
    delegates = sum(each.backend != PORTABLE for each in instructions)
    page = _graphs_page({method: [static_placement(method)] for method in methods.values()}, audience)
    summary = f"{counted(len(rows), 'instruction')}, {delegates:,} delegated. No tensor was compared."
    return replace(page, summary=summary, rows=rows)


def _graphs_page(placements: Mapping[Method, Sequence[Placement]], audience: Audience) -> Page:
    return Page(
        "",
        graphs={method.name: edge_nodes(method, each, audience) for method, each in placements.items()},
        aten_graphs={
            each.name: partial(aten_nodes, each, audience)
            for each in placements
            if "aten" in stage_graphs(each)
        },
        files=files_at_hand(placements, audience),
    )


def load_details(diagnosis: Diagnosis, rows: Sequence[int]) -> Iterator[tuple[int, TensorDetail]]:
    replayed = diagnosis.tensors(rows)
    # A single row is a live explorer's request, which shows its own progress.
    steps = with_progress(rows, "Collecting tensors") if len(rows) > 1 else rows
    for _, (row, tensors) in zip(steps, replayed, strict=False):
        yield row, TensorDetail(tensors.device, tensors.reference, tensors.own_reference)
