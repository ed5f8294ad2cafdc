"""A tuning as sections, as JSON and as a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.findings import Severity
from inspector.tuning.result import CANDIDATE_COLUMNS, MEMORY, SIZE, TuningResult
from inspector.views.render.audience import Audience
from inspector.views.render.columns import SOURCE
from inspector.views.render.terminal import byte_size, byte_unit
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import (
    Column,
    Entries,
    Entry,
    KeyFigure,
    KeyFigures,
    Notes,
    Sections,
    Table,
    Text,
)
from inspector_widgets.tuning_figures import candidates_plot

LINE_COLUMNS = ("source", "module", "code", "change", "nodes", "ms_saved", "condition", "edit")
_LINES_SHOWN = 6
_LONGEST_NAME = 72
_COLUMNS = [
    *(
        Column("name", "Candidate"),
        Column("status", "Status"),
        Column("speedup", "Speedup", "number", bar=True),
    ),
    *(Column("bytes", "Size", "bytes"), Column("planned_bytes", "Planned", "bytes")),
    *(Column("sqnr_db", "SQNR (dB)", "decibels"), Column("partitions", "Partitions", "integer")),
    Column("portable_calls", "Portable calls", "integer"),
    Column("estimated_cycles", "Estimated cycles", "integer"),
    replace(SOURCE, detail=True),
]


def tuning_view(result: TuningResult) -> View[TuningResult]:
    return View(
        result,
        partial(_outline, result),
        partial(_document, result),
        lambda audience: (CANDIDATE_COLUMNS, _rows(result, audience)),
    )


def line_rows(result: TuningResult, audience: Audience) -> list[dict[str, Any]]:
    return [
        {
            "source": audience.cite(line.source),
            "module": line.module,
            "code": line.code if audience.source else None,
            "change": line.change,
            "nodes": line.nodes,
            "ms_saved": line.seconds_saved and line.seconds_saved * 1e3,
            "condition": line.condition,
            "edit": line.edit,
        }
        for line in result.lines
    ]


def _rows(result: TuningResult, audience: Audience) -> list[dict[str, Any]]:
    return [audience.row(vars(row)) for row in result.rows]


def _document(result: TuningResult, audience: Audience) -> dict[str, Any]:
    return {
        "summary": _summary(result),
        "goal": result.goal,
        "bound_db": result.sqnr_db,
        "changes": list(result.changes),
        "best": audience.row(vars(result.best)),
        "original_seconds": result.original_seconds,
        "seconds_spent": result.seconds_spent,
        "findings": list(map(audience.fields, result.findings)),
        "rows": _rows(result, audience),
        "lines": line_rows(result, audience),
    }


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if abs(seconds) >= 0.1 else f"{seconds * 1e3:.3g} ms"


def _summary(result: TuningResult) -> str:
    best, original = result.best, result.rows[0]
    if not result.changes:
        return f"No change was kept, of {counted(len(result.rows) - 1, 'candidate')}. Your own program stays"
    if result.goal == SIZE:
        gain = f"{byte_size(best.bytes or 0)} in place of {byte_size(original.bytes or 0)}"
    elif result.goal == MEMORY:
        before, after = (byte_size(each.planned_bytes or 0) for each in (original, best))
        gain = f"{after} of planned memory in place of {before}"
    else:
        gain = f"{best.speedup:.2f} times as fast"
    outputs = "within rounding" if result.sqnr_db is None else f"at {best.sqnr_db:.1f} dB"
    if result.sqnr_db is None and any(each.code == "original_is_off" for each in result.findings):
        outputs = "no further from the model's than before"
    return f"{gain} after {counted(len(result.changes), 'change')}, with the outputs {outputs}"


def _key_figures(result: TuningResult) -> Iterator[KeyFigure]:
    best, original = result.best, result.rows[0]
    if result.original_seconds and best.speedup:
        after, before = result.original_seconds / best.speedup, result.original_seconds
        yield KeyFigure("Time", _milliseconds(after), f"from {_milliseconds(before)}")
    for label, key in (("Size", "bytes"), ("Planned memory", "planned_bytes")):
        yield KeyFigure(label, byte_size(getattr(best, key)), f"from {byte_size(getattr(original, key))}")
    yield KeyFigure("Partitions", str(best.partitions), f"from {original.partitions}")


def _line_entries(result: TuningResult, audience: Audience) -> Iterator[Entry]:
    """A rewrite's edit and condition stand under the first of its lines."""
    explained = set()
    for line, row in zip(result.lines[:_LINES_SHOWN], line_rows(result, audience), strict=False):
        gain = f"{_milliseconds(line.seconds_saved)} less" if line.seconds_saved else None
        is_first = line.change not in explained
        explained.add(line.change)
        yield Entry(
            [gain, row["source"] or line.module, line.change, counted(line.nodes, "node")],
            [
                row["code"] and f"Now: {row['code']}",
                f"As an edit: {line.edit}" if is_first and line.edit else None,
                f"Valid because: {line.condition}" if is_first else None,
            ],
            "good",
        )


def _plots(result: TuningResult) -> Sections:
    key, noun = ("planned_bytes", "planned memory") if result.goal == MEMORY else ("bytes", "size")
    unit, divisor = byte_unit(getattr(result.rows[0], key))
    rows = [
        vars(row)
        | {
            "is_best": number == result.best_row,
            "time": row.speedup and 1 / row.speedup,
            "size": getattr(row, key) / divisor,
        }
        for number, row in enumerate(result.rows)
        if row.sqnr_db is not None
    ]
    axes = [("size", f"Error against {noun}", f"{noun} ({unit})")]
    if result.rows[0].speedup:
        axes.insert(0, ("time", "Error against time", "time, where your program takes 1"))
    return [partial(candidates_plot, rows, *each, result.sqnr_db) for each in axes if rows]


def _outline(result: TuningResult, audience: Audience) -> Page:
    rows = _rows(result, audience)
    refused = [
        Entry([row["name"], row["status"]], [row["finding"]], "warning") for row in rows if row["finding"]
    ]
    short = [
        row | {"name": f"{row['name'].count(' + ') + 1} changes together"}
        if len(row["name"]) > _LONGEST_NAME and " + " in row["name"]
        else row
        for row in rows
    ]
    notes = {
        is_warning: [
            audience.with_code(each)
            for each in result.findings
            if (each.severity < Severity.REMARK) == is_warning and each.code != "tighter_bounds_would_save"
        ]
        for is_warning in (True, False)
    }
    line_columns = [
        *(SOURCE, Column("code", "Code", "code"), Column("change", "Change")),
        *(Column("nodes", "Nodes", "integer"), Column("ms_saved", "Saves (ms)", "number", bar=True)),
    ]
    sections: Sections = [
        KeyFigures(list(_key_figures(result))),
        Text([*([f"Kept: {'; '.join(result.changes)}."] if result.changes else []), *notes[False]]),
        Notes(notes[True]),
        Entries(list(_line_entries(result, audience)), title="The gain at each line" if result.lines else ""),
        *_plots(result),
        Table(
            _COLUMNS,
            short,
            title="Candidates, in the order tried",
            caption="Each is the best program before it, with this change. Speedups are over your program.",
        ),
        Entries(refused, title="Why these were not kept" if refused else ""),
    ]
    if len(result.lines) > _LINES_SHOWN:
        sections = [
            *sections,
            Table(line_columns, line_rows(result, audience), title="All lines", detail=True),
        ]
    return Page("Tuning", _summary(result), sections=sections)
