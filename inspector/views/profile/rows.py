"""A profile's tables: their columns, their JSON, and their figures in a unit that reads well."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from inspector.diff.result import CULPRIT
from inspector.diff.result import Row as TensorRow
from inspector.profile.analysis import Analysis, Row
from inspector.profile.backend_costs import backend_costs
from inspector.profile.delegation import delegation, partitions
from inspector.profile.events import FRAMEWORK
from inspector.profile.intervals import STATISTICS
from inspector.profile.memory import allocator_rows
from inspector.profile.places import Place
from inspector.profile.totals import KEYS, instruction_times, placed_events, totals, typical_by
from inspector.views.render.audience import Audience
from inspector.views.render.terminal import decimal
from inspector.views.wording import counted
from inspector_widgets.page import Share

EVENT_COLUMNS = (
    *(
        "method",
        "instruction",
        "name",
        "kind",
        "op",
        "module",
        "source",
        "backend",
        *STATISTICS,
        "self",
        "share",
    ),
    *(
        "unit",
        "debug_handles",
        "edge_nodes",
        "aten_nodes",
        "delegate_id",
        "timing",
        "pairing",
        "metadata",
        "typical",
    ),
)
MEMORY_COLUMNS = (
    *("method", "value", "role", "name", "module", "source", "dtype", "sizes", "bytes"),
    *("arena", "offset", "first", "last", "at_peak"),
)
ARENA_COLUMNS = ("method", "arenas", "planned", "peak", "peak_instruction")
ERROR_COLUMNS = (
    *("method", "instruction", "op", "module", "source", "backend"),
    *("p50", "share", "own_rel_l2", "rel_l2", "culprit", "aten_nodes"),
)
_SPREAD = ("p25", "p50", "p75", "baseline_p25", "baseline_p50", "baseline_p75")
_TIMES = (
    "typical",
    "mean",
    "p90",
    "min",
    "max",
    "self",
    "unexplained",
    "change",
    "spread",
    "baseline_spread",
    *_SPREAD,
)


class Reader:
    """A profile as one audience reads it."""

    def __init__(self, analysis: Analysis, audience: Audience) -> None:
        self.analysis, self.audience = analysis, audience
        self.unit, self.factor = analysis.display

    def rows(self, rows: Iterable[Mapping[str, Any]]) -> list[Row]:
        """In the display unit. An event that is counted in something else stays as it is."""
        shown, unit = list(map(self.audience.row, rows)), self.analysis.timings.clock.unit
        for row in (row for row in shown if row.get("unit", unit) == unit):
            row |= {key: row[key] * self.factor for key in _TIMES if row.get(key) is not None} | {
                "unit": self.unit
            }
        return shown

    def name(self, analysis: Analysis, *, folders: bool = False) -> str | None:
        """Of the file that a profile is known by. With `folders`, also of the folder that holds it."""
        files, timed = analysis.files, (chosen.dump for chosen in analysis.selection.blocks)
        path = PurePath(
            next(each.name for each in (*timed, *files.dumps, files.program, files.record) if each)
        )
        return str(PurePath(path.parent.name if folders else "", path.name)) if self.audience.source else None


def event_label(row: Mapping[str, Any]) -> str:
    name: str = row["name"]
    if name == "DELEGATE_CALL" and row["backend"] != "delegate":
        return f"{row['backend']} call"
    return name.removeprefix("native_call_")


def method_summaries(analysis: Analysis) -> list[Row]:
    """Each method's whole run."""
    summaries = []
    for method in analysis.timings.runs:
        times = analysis.timings.run_times(method)
        figures = [len(times), float(times.mean()), *np.percentile(times, [50, 90, 0, 100]).tolist()]
        summaries.append({"method": method, **dict(zip(STATISTICS, figures, strict=True))})
    return summaries


def memory_rows(analysis: Analysis) -> list[Row]:
    rows = []
    for plan in analysis.memory:
        places, peak = analysis.maps[plan.method].places, plan.peak_instruction
        for life in plan.lifetimes:
            place = Place() if life.producer is None else places.get(life.producer, Place())
            values = (
                *(plan.method, life.value, life.role, life.tensor.qualified_name or place.op or life.role),
                *(place.module, place.source, life.tensor.dtype, list(life.tensor.sizes), life.size),
                *(life.tensor.arena, life.tensor.offset, life.first, life.last, life.is_live(peak)),
            )
            rows.append(dict(zip(MEMORY_COLUMNS, values, strict=True)))
    return rows


def arena_rows(analysis: Analysis) -> list[Row]:
    return [
        {
            "method": plan.method,
            "arenas": list(plan.arenas.values()),
            "planned": plan.planned,
            "peak": plan.peak,
            "peak_instruction": plan.peak_instruction,
        }
        for plan in analysis.memory
    ]


def error_rows(analysis: Analysis, tensors: Sequence[TensorRow]) -> list[Row]:
    """Each instruction's time beside the largest errors among the tensors that it logged."""
    culprits = {(row.method, row.instruction) for row in tensors if row.status == CULPRIT}
    worst: dict[tuple[str, int | None, str], float] = {}
    for row in tensors:
        for column, error in (("own_rel_l2", row.own_rel_l2), ("rel_l2", row.rel_l2)):
            if error is not None and not math.isnan(error):
                key = (row.method, row.instruction, column)
                worst[key] = max(worst.get(key, 0.0), error)
    rows = []
    for method in analysis.timings.runs:
        typical = typical_by(
            analysis, method, [event.instruction for event, _ in placed_events(analysis, method)]
        )
        for instruction, (place, times) in instruction_times(analysis, method).items():
            at = (method or "", instruction)
            rows.append(
                {
                    "method": method,
                    "instruction": instruction,
                    **{key: getattr(place, key) for key in ("op", "module", "source", "backend")},
                    "p50": float(np.median(times)),
                    "share": analysis.typical_figures(method, typical[instruction])["share"],
                    **{column: worst.get((*at, column)) for column in ("own_rel_l2", "rel_l2")},
                    "culprit": at in culprits,
                    "aten_nodes": list(place.aten_nodes),
                }
            )
    return rows


def time_shares(analysis: Analysis) -> list[Share]:
    """A delegate call's row holds only the time that the events inside it leave over, so all rows add up."""
    return [
        Share(row["method"], row["share"], row["edge_nodes"])
        for row in analysis.rows
        if row["share"] and row["edge_nodes"] and row["kind"] != FRAMEWORK
    ]


def plain_rows(rows: Iterable[Row]) -> list[Row]:
    """Event rows that JSON and CSV can hold."""
    return [row if row["metadata"] is None else row | {"metadata": _plain(row["metadata"])} for row in rows]


def _plain(metadata: Any) -> str:
    if not isinstance(metadata, bytes):
        return str(metadata)
    text = metadata.decode("utf-8", "replace")
    return (
        text
        if "".join(text.split()).isprintable() and "\ufffd" not in text and text.strip()
        else "0x" + metadata.hex()
    )


def profile_document(analysis: Analysis, errors: Sequence[Row], audience: Audience) -> dict[str, Any]:
    clock = analysis.timings.clock
    keys = [key for key in KEYS if analysis.has_graph or key not in ("module", "source")]
    return {
        "runs": analysis.run_count,
        "unit": clock.unit,
        "source_unit": clock.source_unit,
        "clock_hz": clock.clock_hz,
        "distorted": bool(analysis.selection.distorted),
        "notes": list(map(audience.sentence, analysis.notes)),
        "rows": list(map(audience.row, plain_rows(analysis.rows))),
        "totals": {key: list(map(audience.row, totals(analysis, key))) for key in keys},
        "partitions": partitions(analysis),
        "delegation": list(map(audience.row, delegation(analysis))),
        "backend_costs": list(map(audience.row, backend_costs(analysis))),
        "memory": arena_rows(analysis),
        "sizes": list(map(audience.row, analysis.sizes.rows if analysis.sizes else ())),
        "allocators": allocator_rows(analysis.files.dumps),
        **({"errors": list(map(audience.row, errors))} if errors else {}),
    }


def change_text(row: Mapping[str, Any]) -> str:
    ratio = row["ratio"]
    if ratio is None:
        return "new" if row["p50"] else ""
    return f"{ratio:,.1f}×" if ratio >= 2 else f"{ratio - 1:+.1%}"


def spread_text(row: Mapping[str, Any], side: str) -> str:
    median, low, high = (decimal(row[side + key]) for key in ("p50", "p25", "p75"))
    return f"{median} {row['unit']} [{low} to {high}, {counted(row[side + 'count'], 'run')}]"
