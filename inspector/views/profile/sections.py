"""A profile as sections. Each table is declared here, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from inspector.profile.analysis import Analysis, Row
from inspector.profile.backend_costs import backend_costs
from inspector.profile.delegation import delegation, partitions
from inspector.profile.events import LOADING
from inspector.profile.memory import allocator_rows, shape_text
from inspector.profile.totals import totals
from inspector.views.delegation import advice_sections, refusal_sections
from inspector.views.profile import plots
from inspector.views.profile import rows as tables
from inspector.views.profile.generation import generation_document, latency_plot, phase_figures
from inspector.views.profile.rows import Reader
from inspector.views.profile.sizes import size_figure, size_sections
from inspector.views.render.columns import (
    ACCUMULATED,
    BACKEND,
    INSTRUCTION,
    METHOD,
    MODULE,
    OPERATOR,
    OWN_ERROR,
    SHARE,
    SOURCE,
    STATUS,
)
from inspector.views.render.terminal import byte_size, decimal
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Notes, Section, Table, Text

Sections = list[Section | Callable[[], Section]]
_KIND_LABELS = {"kernel": "Portable kernels", "delegate": "Delegates", "framework": "Framework"}
_TIME_LABELS = {
    "p50": "Median",
    "p90": "p90",
    "baseline_p50": "Baseline",
    "baseline_spread": "Baseline spread",
}
_TOTALS = {
    "module": MODULE,
    "source": SOURCE,
    "op": OPERATOR,
    "backend": BACKEND,
    "kind": Column("kind", "Kind"),
}
# A module with less than this share of its time outside its submodules only holds them.
_OWN_SHARE = 0.01
# These hold for nearly every profile of their backend, so they are shown on request.
_ROUTINE = ("inferred_event_nodes", "traced_runs_left_out", "backend_ticks", "events_in_no_total")
_NODES = Column("nodes", "Nodes", "integer")


def profile_view(analysis: Analysis, errors: Sequence[Row] = (), keys: Sequence[str] = ()) -> View[Analysis]:
    """`keys` are the totals that a terminal shows."""
    return View(
        analysis,
        lambda audience: _outline(Reader(analysis, audience), errors, keys),
        lambda audience: tables.profile_document(analysis, errors, audience) | generation_document(analysis),
        lambda audience: (tables.EVENT_COLUMNS, map(audience.row, tables.plain_rows(analysis.rows))),
        methods={name: known.method for name, known in analysis.maps.items() if known.method},
    )


def time_columns(reader: Reader, *keys: str, detail: bool = False) -> list[Column]:
    return [
        Column(key, f"{_TIME_LABELS.get(key, key.capitalize())} ({reader.unit})", "number", detail=detail)
        for key in keys
    ]


def linked_table(
    reader: Reader, title: str, columns: Sequence[Column], rows: Sequence[Row], **section: Any
) -> Table:
    if len({row.get("method") for row in rows} - {None}) > 1:
        columns = [METHOD, *columns]
    shown = reader.rows(rows)
    return Table(columns, shown, list(map(plots.link_to, shown)), title=title, **section)


def _outline(reader: Reader, errors: Sequence[Row], keys: Sequence[str]) -> Page:
    analysis = reader.analysis
    timed = [method for method in analysis.timings.runs if analysis.timings.run_times(method).any()]
    is_doubtful = analysis.selection.distorted or len(timed) < len(analysis.timings.runs)
    sentence, notes = reader.audience.sentence, analysis.notes
    sections: Sections = [
        *advice_sections(reader),
        KeyFigures([*phase_figures(reader), *_key_figures(reader)]),
        Notes(
            [sentence(each) for each in notes if each.code not in _ROUTINE],
            "warning" if is_doubtful else "plain",
        ),
        *(partial(plots.icicle_plot, reader, method) for method in timed),
    ]
    usual = ["module", "source", "op"] if analysis.has_graph else ["op"]
    for key in dict.fromkeys([*keys, *usual]):
        if key != "source" or reader.audience.source:
            columns = [
                _TOTALS[key],
                *time_columns(reader, "typical"),
                SHARE,
                *time_columns(reader, "mean", "p90"),
            ]
            columns += time_columns(reader, "self") if key == "module" else []
            title, detail = f"Time in a run by {key}", key not in (keys or ("module", "op"))
            shown = _without_containers(totals(analysis, key)) if key == "module" else totals(analysis, key)
            sections.append(linked_table(reader, title, columns, shown, group="Modules", detail=detail))
    for method in timed:
        sections.append(partial(plots.timeline_plot, reader, method))
        sections += (
            [partial(plots.runs_plot, reader, method)] if len(analysis.timings.runs[method]) > 1 else []
        )
    sections += [partial(latency_plot, reader)] if len(analysis.steps) > 2 else []
    sections += [partial(plots.distribution_plot, reader, method) for method in timed]
    sections += [*_backend_costs(reader), *_events(reader), *_delegation(reader), *_memory(reader)]
    sections += size_sections(analysis.sizes, reader.audience, "File size") if analysis.sizes else []
    routine = [sentence(each) for each in notes if each.code in _ROUTINE]
    sections.append(Notes(routine, "plain", group="Events", routine=True))
    if errors:
        columns = [
            INSTRUCTION,
            OPERATOR,
            MODULE,
            *time_columns(reader, "p50"),
            SHARE,
            OWN_ERROR,
            ACCUMULATED,
            STATUS,
            SOURCE,
        ]
        rows: list[Row] = [row | {"status": "culprit" if row["culprit"] else None} for row in errors]
        rows.sort(key=lambda row: (not row["culprit"], -row["p50"]))
        sections.append(partial(plots.error_plot, reader, errors))
        sections.append(linked_table(reader, "Time and error", columns, rows, group="Time and error"))
    medians = [
        f"{row['method'] or 'A run'} takes {decimal(row['p50'])} {reader.unit}"
        for row in reader.rows(tables.method_summaries(analysis))
    ]
    title = f"Profile of {reader.name(analysis)}" if reader.audience.source else "Profile"
    return Page(title, "; ".join(medians) or "No run was timed", sections=sections)


def _without_containers(rows: Sequence[Row]) -> list[Row]:
    """A module that only holds others would top the table, and say nothing of where its time goes."""
    return [row for row in rows if row["self"] > _OWN_SHARE * row["mean"] or not row["mean"]]


def clock_detail(analysis: Analysis) -> str:
    """What the ticks were taken for, unless `capture` made the dumps, whose clock is known."""
    clock = analysis.timings.clock
    captured = analysis.files.captured
    return "" if captured and captured.ran_on and clock.source_unit == "ns" else f"; {clock}"


def _key_figures(reader: Reader) -> list[KeyFigure]:
    analysis, unit = reader.analysis, reader.unit
    aside = f" after {analysis.selection.set_aside} to warm up" if analysis.selection.set_aside else ""
    found = [
        KeyFigure(
            f"Median run{' of ' + row['method'] if row['method'] else ''}",
            f"{decimal(row['p50'])} {unit}",
            f"{counted(row['count'], 'run')}{aside}, {decimal(row['min'])} to {decimal(row['max'])}"
            + clock_detail(analysis),
            "warning" if row["method"] in analysis.selection.distorted else "plain",
        )
        for row in reader.rows(tables.method_summaries(analysis))
    ]
    for row in reader.rows(totals(analysis, "kind")) if len(found) == 1 else ():
        found.append(
            KeyFigure(
                _KIND_LABELS[row["kind"]], f"{row['share'] or 0:.1%}", f"{decimal(row['typical'])} {unit}"
            )
        )
    if loading := [
        row["self"] or 0 for row in reader.rows(row for row in analysis.rows if row["kind"] == LOADING)
    ]:
        found.append(KeyFigure("Loading", f"{decimal(sum(loading))} {unit}", "not part of a run"))
    for plan in analysis.memory:
        peak = f"at most {byte_size(plan.peak)} in use, at instruction {plan.peak_instruction}"
        found.append(KeyFigure(f"Planned memory of {plan.method}", byte_size(plan.planned), peak))
    if analysis.sizes:
        found.append(size_figure(analysis.sizes))
    return found


def _events(reader: Reader) -> Sections:
    rows: list[Row] = [
        row | {"name": tables.event_label(row)} for row in tables.plain_rows(reader.analysis.rows)
    ]
    timed = sorted((row for row in rows if row["typical"] is not None), key=lambda row: -row["typical"])
    first = [INSTRUCTION, Column("name", "Event", "code"), MODULE]
    last = [
        SOURCE,
        Column("count", "Count", "integer", detail=True),
        Column("pairing", "Tied by", detail=True),
    ]
    last.append(Column("metadata", "Metadata", "code", detail=True))
    nested = [*first, *time_columns(reader, "typical"), SHARE, *time_columns(reader, "self")]
    nested += [*time_columns(reader, "mean", "p50", "p90", "min", "max", detail=True), *last]
    apart = [*first, *(Column(key, key.capitalize(), "number") for key in ("mean", "min", "max"))]
    apart += [Column("unit", "Unit"), Column("timing", "What it is"), *last]
    meaning = "Typical (a median) and Self (a mean) leave out the time of the events inside this one."
    loading = [row for row in rows if row["kind"] == LOADING]
    foreign = [row for row in rows if row["self"] is None]
    return [
        linked_table(reader, "Events of a run", nested, timed, caption=meaning, group="Events"),
        linked_table(
            reader,
            "Loading",
            [*first, *time_columns(reader, "self", "mean")],
            loading,
            group="Events",
            detail=True,
        ),
        linked_table(reader, "Reported by backends, in no total", apart, foreign, group="Events"),
    ]


def _backend_costs(reader: Reader) -> Sections:
    rows = backend_costs(reader.analysis)
    if not rows:
        return []
    columns = [OPERATOR, MODULE, SOURCE, Column("cost", "Cost", "number"), Column("unit", "Unit"), SHARE]
    if any(row["macs"] is not None for row in rows):
        columns += [Column("macs", "MACs", "integer"), Column("sram", "SRAM (bytes)", "integer")]
    how = "estimates" if all(row["estimated"] for row in rows) else "counts"
    rows = [row | {"op": row["op"] or row["name"]} for row in rows]
    title = f"Inside partitions, as the backend {how} it"
    return [Table(columns, list(map(reader.audience.row, rows)), title=title, group="Delegation")]


def _delegation(reader: Reader) -> Sections:
    calls: list[Row] = [
        row | {"nodes": len(row["aten_nodes"]) or None} for row in partitions(reader.analysis)
    ]
    operators = [row | {"fallback": "yes" if row["fallback"] else ""} for row in delegation(reader.analysis)]
    times = [*time_columns(reader, "typical"), SHARE, *time_columns(reader, "mean")]
    return [
        *refusal_sections(reader),
        linked_table(
            reader,
            "What runs where",
            [
                OPERATOR,
                BACKEND,
                Column("fallback", "Not delegated"),
                _NODES,
                *times,
                Column("kernels", "Kernels", "code"),
                *([Column("reason", "Why")] if any(row["reason"] for row in operators) else []),
            ],
            operators,
            caption="A delegated operator has a time only where the backend's events name it.",
            group="Delegation",
        ),
        linked_table(
            reader,
            "Partitions",
            [INSTRUCTION, BACKEND, MODULE, _NODES, *times, *time_columns(reader, "unexplained")],
            sorted(calls, key=lambda row: -row["typical"]),
            caption="Unexplained is the part of the call that the backend's own events do not cover.",
            group="Delegation",
        ),
    ]


def _at_the_peak(reader: Reader) -> Table:
    live = sorted(
        (row for row in tables.memory_rows(reader.analysis) if row["at_peak"]), key=lambda r: -r["bytes"]
    )
    columns = [Column("name", "Tensor of", "code"), MODULE, Column("bytes", "Size", "bytes", bar=True)]
    columns += [Column("dtype", "Type", "code"), Column("sizes", "Shape", "code"), SOURCE]
    rows = [row | {"sizes": shape_text(row["sizes"])} for row in live]
    caption = "A dynamic size counts at its upper bound."
    return linked_table(
        reader, "Tensors at the peak of planned memory", columns, rows, caption=caption, group="Memory"
    )


def _memory(reader: Reader) -> Sections:
    analysis = reader.analysis

    def planned_tensors() -> Table:
        rows = [
            row | {"at_peak": "yes" if row["at_peak"] else "", "sizes": shape_text(row["sizes"])}
            for row in sorted(
                tables.memory_rows(analysis), key=lambda row: (not row["at_peak"], -row["bytes"])
            )
        ]
        columns = [Column("name", "Tensor of", "code"), MODULE, Column("bytes", "Size", "bytes", bar=True)]
        columns += [Column("at_peak", "At the peak"), Column("role", "Role"), Column("dtype", "Type", "code")]
        columns.append(Column("sizes", "Shape", "code"))
        columns += [Column(key, key.capitalize(), "integer") for key in ("first", "last", "arena", "offset")]
        return linked_table(reader, "Planned tensors", columns, rows, group="Memory")

    allocators = [Column("allocator", "Allocator", "code"), Column("block", "During")]
    allocators += [
        Column("allocations", "Allocations", "integer"),
        Column("bytes", "Total", "bytes", bar=True),
    ]
    allocators.append(Column("largest", "Largest", "bytes"))
    return [
        Text(
            [] if analysis.files.program else ["Add the .pte to see the memory plan."],
            group="Memory",
            detail=True,
        ),
        *(partial(plots.memory_plot, reader, plan) for plan in analysis.memory if plan.lifetimes),
        _at_the_peak(reader),
        planned_tensors,
        linked_table(reader, "Allocators", allocators, allocator_rows(analysis.files.dumps), group="Memory"),
    ]
