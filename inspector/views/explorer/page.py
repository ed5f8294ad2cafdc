"""A diagnosis, or a record's instructions, as the explorer's Nodes tab."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.backends.portable import PORTABLE
from inspector.diff.result import CULPRIT, UNCHECKED, Diagnosis, Row
from inspector.findings import MATCH, Cause, Finding, Severity
from inspector.mapping.instructions import InstructionInfo, static_placement
from inspector.mapping.method import Method, computing_nodes
from inspector.mapping.placement import Placement
from inspector.progress import with_progress
from inspector.stages.names import stage_graphs
from inspector.views.diff import (
    NO_ALLOWANCE,
    error_against_allowance,
    next_step,
    notes_of,
    overview_sections,
    row_values,
    told_by,
)
from inspector.views.explorer.cases import cases_sections
from inspector.views.explorer.graph import aten_nodes, edge_nodes
from inspector.views.explorer.source import files_at_hand
from inspector.views.explorer.tensor_detail import TensorDetail
from inspector.views.render.audience import Audience
from inspector.views.wording import counted
from inspector_widgets.page import Blame, Mark, Page, suspect_rows
from inspector_widgets.sections import Tab, Text

_ROWS_ARE_LATER = "A row compares the device with the changed graph, so it can still be ok."


def diagnosis_page(diagnosis: Diagnosis, audience: Audience) -> Page:
    rows = [shown_row(row, audience) | _for_the_page(diagnosis, row, audience) for row in diagnosis.rows]
    overview, usual = overview_sections(diagnosis, audience)
    notes = [each for each in notes_of(diagnosis) if each.severity < Severity.ROUTINE]
    placements: dict[Method, dict[int, Placement]] = {}
    for run in diagnosis.runs.values():
        placements.setdefault(run.method, {})[id(run.placement)] = run.placement
    page = replace(
        _graphs_page({method: list(each.values()) for method, each in placements.items()}, audience),
        verdict=diagnosis.verdict,
        summary=replace(audience, folders=False).sentence(diagnosis.summary),
        notes=[audience.sentence(each) for each in notes if each not in told_by(diagnosis.summary)],
        sections=[Text([" ".join(overview)] if overview else []), usual],
        marks=list(_marks(diagnosis, audience)),
        checked=diagnosis.checked,
        total=len(rows),
        rows=rows,
        culprits=diagnosis.culprits,
        custom_metrics=list(diagnosis.rows[0].custom) if rows else [],
        tabs=[Tab("Test cases", partial(cases_sections, diagnosis.cases, rows))] if diagnosis.cases else [],
    )
    return replace(page, opening_row=_opening_row(diagnosis, page))


def _for_the_page(diagnosis: Diagnosis, row: Row, audience: Audience) -> dict[str, Any]:
    """The keys that `EXTRA_KEYS` of browser/node_table.js lists. The browser decides none of this itself."""
    logged = [node for node in row.nodes if row.value in node.outputs and row.backend == PORTABLE]
    return {
        # A row also lists the views and quantize nodes around its operators. Its status is not theirs.
        "judged_nodes": [node.name for node in dict.fromkeys([*computing_nodes(row.nodes), *logged])],
        "has_tolerance": row.has_tolerance,
        "judgment": error_against_allowance(row) if row.status == CULPRIT else None,
        "next_step": next_step(diagnosis, row, audience),
    }


def _marks(diagnosis: Diagnosis, audience: Audience) -> Iterator[Mark]:
    methods = dict.fromkeys(run.method for run in diagnosis.runs.values())
    for each in diagnosis.findings:
        if each.severity is Severity.FAULT and each.cause is Cause.EXPORT:
            marks = marks_of(each, "culprit" if len(each.aten_nodes) == 1 else "suspect", methods, audience)
            yield from (replace(mark, text=f"{mark.text} {_ROWS_ARE_LATER}") for mark in marks)
        elif each.severity is Severity.WARNING:
            yield from marks_of(each, "suspect", methods, audience)


def marks_of(
    finding: Finding, blame: Blame, methods: Collection[Method], audience: Audience
) -> Iterator[Mark]:
    """A finding does not say which method it is of, so a name that several methods have gets no mark."""
    for node in finding.aten_nodes:
        holders = [each.name for each in methods if node in each.aten_names]
        if len(holders) == 1:
            yield Mark(holders[0], node, blame, audience.sentence(finding))


def _opening_row(diagnosis: Diagnosis, page: Page) -> int | None:
    """A match opens on its largest error. Any other verdict opens only on what it is about."""
    if page.culprits or page.marks:
        return next(iter(page.culprits), None)
    if diagnosis.verdict == MATCH:
        return next(iter(suspect_rows(page)), None)
    named = (row for each in diagnosis.findings if each.severity <= Severity.DOUBT for row in each.rows)
    unchecked = (at for at, row in enumerate(diagnosis.rows) if row.status == UNCHECKED)
    return next(itertools.chain(named, unchecked), None)


def shown_row(row: Row, audience: Audience) -> dict[str, Any]:
    allowance = 0.0 if row.allowance is not None and row.allowance < NO_ALLOWANCE else row.allowance
    return row_values(row, audience) | {"partition": row.is_partition, "allowance": allowance}


def instructions_page(
    instructions: Sequence[InstructionInfo], methods: Mapping[str, Method], audience: Audience
) -> Page:
    rows = [
        audience.row(each.as_dict())
        | {
            "partition": each.backend != PORTABLE and len(each.aten_nodes) > 1,
            "judged_nodes": each.edge_nodes,
        }
        for each in instructions
    ]
    delegates = sum(each.backend != PORTABLE for each in instructions)
    page = _graphs_page({method: [static_placement(method)] for method in methods.values()}, audience)
    summary = f"{counted(len(rows), 'instruction')}, {delegates:,} delegated. No tensor was compared."
    return replace(page, summary=summary, rows=rows, opening_row=0 if rows else None)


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
