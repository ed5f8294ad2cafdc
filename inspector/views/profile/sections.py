"""A profile, and a comparison of two, as sections. Each table is declared here, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.profile.analysis import Analysis, Row
from inspector.profile.backend_costs import backend_costs
from inspector.profile.comparison import FASTER, SLOWER, TimeComparison
from inspector.profile.delegation import delegation, partitions
from inspector.profile.events import LOADING
from inspector.profile.memory import allocator_rows
from inspector.profile.totals import totals
from inspector.views.profile import plots
from inspector.views.profile import rows as tables
from inspector.views.profile.generation import generation_document, latency_plot, phase_figures
from inspector.views.profile.rows import Reader
from inspector.views.render.audience import Audience
from inspector.views.render.columns import (
    ACCUMULATED,
    BACKEND,
    INSTRUCTION,
    METHOD,
    MODULE,
    OPERATOR,
    OWN_ERROR,
    RUN,
    SHARE,
    SOURCE,
    STATUS,
)
from inspector.views.render.terminal import byte_size, decimal
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Notes, Section, Table, Text, Tone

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


def _times(reader: Reader, *keys: str, detail: bool = False) -> list[Column]:
    return [
        Column(key, f"{_TIME_LABELS.get(key, key.capitalize())} ({reader.unit})", "number", detail=detail)
        for key in keys
    ]


def _table(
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
    sections: Sections = [
        KeyFigures([*phase_figures(reader), *_key_figures(reader)]),
        Notes(list(map(reader.audience.sentence, analysis.notes)), "warning" if is_doubtful else "plain"),
        *(partial(plots.icicle_plot, reader, method) for method in timed),
    ]
    usual = ["module", "source", "op"] if analysis.has_graph else ["op"]
    for key in dict.fromkeys([*keys, *usual]):
        if key != "source" or reader.audience.source:
            columns = [_TOTALS[key], *_times(reader, "typical"), SHARE, *_times(reader, "mean", "p90")]
            columns += _times(reader, "self") if key == "module" else []
            title, detail = f"Time in a run by {key}", key not in (keys or ("module", "op"))
            sections.append(
                _table(reader, title, columns, totals(analysis, key), group="Modules", detail=detail)
            )
    for method in timed:
        sections.append(partial(plots.timeline_plot, reader, method))
        sections += (
            [partial(plots.runs_plot, reader, method)] if len(analysis.timings.runs[method]) > 1 else []
        )
    sections += [partial(latency_plot, reader)] if len(analysis.steps) > 2 else []
    sections += [partial(plots.distribution_plot, reader, method) for method in timed]
    sections += [*_backend_costs(reader), *_events(reader), *_delegation(reader), *_memory(reader)]
    if errors:
        columns = [
            INSTRUCTION,
            OPERATOR,
            MODULE,
            *_times(reader, "p50"),
            SHARE,
            OWN_ERROR,
            ACCUMULATED,
            STATUS,
            SOURCE,
        ]
        rows: list[Row] = [row | {"status": "culprit" if row["culprit"] else None} for row in errors]
        rows.sort(key=lambda row: (not row["culprit"], -row["p50"]))
        sections.append(partial(plots.error_plot, reader, errors))
        sections.append(_table(reader, "Time and error", columns, rows, group="Time and error"))
    medians = [
        f"{row['method'] or 'A run'} takes {decimal(row['p50'])} {reader.unit}"
        for row in reader.rows(tables.method_summaries(analysis))
    ]
    title = f"Profile of {reader.name(analysis)}" if reader.audience.source else "Profile"
    return Page(title, "; ".join(medians) or "No run was timed", sections=sections)


def _key_figures(reader: Reader) -> list[KeyFigure]:
    analysis, unit = reader.analysis, reader.unit
    aside = f" after {analysis.selection.set_aside} to warm up" if analysis.selection.set_aside else ""
    found = [
        KeyFigure(
            f"Median run{' of ' + row['method'] if row['method'] else ''}",
            f"{decimal(row['p50'])} {unit}",
            f"{counted(row['count'], 'run')}{aside}, {decimal(row['min'])} to {decimal(row['max'])}; "
            f"{analysis.timings.clock}",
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
    nested = [*first, *_times(reader, "typical"), SHARE, *_times(reader, "self")]
    nested += [*_times(reader, "mean", "p50", "p90", "min", "max", detail=True), *last]
    apart = [*first, *(Column(key, key.capitalize(), "number") for key in ("mean", "min", "max"))]
    apart += [Column("unit", "Unit"), Column("timing", "What it is"), *last]
    meaning = "Typical (a median) and Self (a mean) leave out the time of the events inside this one."
    loading = [row for row in rows if row["kind"] == LOADING]
    foreign = [row for row in rows if row["self"] is None]
    return [
        _table(reader, "Events of a run", nested, timed, caption=meaning, group="Events"),
        _table(
            reader, "Loading", [*first, *_times(reader, "self", "mean")], loading, group="Events", detail=True
        ),
        _table(reader, "Reported by backends, in no total", apart, foreign, group="Events"),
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
    times = [*_times(reader, "typical"), SHARE, *_times(reader, "mean")]
    return [
        _table(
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
        _table(
            reader,
            "Partitions",
            [INSTRUCTION, BACKEND, MODULE, _NODES, *times, *_times(reader, "unexplained")],
            sorted(calls, key=lambda row: -row["typical"]),
            caption="Unexplained is the part of the call that the backend's own events do not cover.",
            group="Delegation",
        ),
    ]


def _memory(reader: Reader) -> Sections:
    analysis = reader.analysis

    def planned_tensors() -> Table:
        rows = [
            row | {"at_peak": "yes" if row["at_peak"] else "", "sizes": "×".join(map(str, row["sizes"]))}
            for row in sorted(
                tables.memory_rows(analysis), key=lambda row: (not row["at_peak"], -row["bytes"])
            )
        ]
        columns = [Column("name", "Tensor of", "code"), MODULE, Column("bytes", "Size", "bytes", bar=True)]
        columns += [Column("at_peak", "At the peak"), Column("role", "Role"), Column("dtype", "Type", "code")]
        columns.append(Column("sizes", "Shape", "code"))
        columns += [Column(key, key.capitalize(), "integer") for key in ("first", "last", "arena", "offset")]
        return _table(reader, "Planned tensors", columns, rows, group="Memory")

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
        planned_tensors,
        _table(reader, "Allocators", allocators, allocator_rows(analysis.files.dumps), group="Memory"),
    ]


def comparison_outline(comparison: TimeComparison, tensors: Sequence[Row] | None, audience: Audience) -> Page:
    reader = Reader(comparison.current, audience)
    tones: dict[str, Tone] = {SLOWER: "bad", FASTER: "good"}
    figures = [
        KeyFigure(
            row["method"] or "A run",
            f"{tables.change_text(row)}, {row['verdict']}",
            " against ".join(tables.spread_text(row, side) for side in ("", "baseline_")),
            tones.get(row["verdict"], "plain") if comparison.comparable else "warning",
        )
        for row in reader.rows(comparison.methods)
    ]
    rows = [
        row | {f"{side}spread": row[f"{side}p75"] - row[f"{side}p25"] for side in ("baseline_", "")}
        for row in comparison.rows
    ]
    columns = [
        Column("name", comparison.by.capitalize(), "code"),
        *([MODULE] if comparison.by == "node" else []),
    ]
    columns += [Column("verdict", "Verdict"), *_times(reader, "baseline_p50", "p50", "change")]
    columns += [
        Column("ratio", "Ratio", "number"),
        *_times(reader, "baseline_spread", "spread"),
        replace(SOURCE, detail=True),
    ]
    sections: Sections = [
        KeyFigures(figures),
        Notes(list(map(audience.sentence, comparison.notes))),
        partial(plots.comparison_plot, reader, comparison),
        _table(
            reader,
            "Parts, the largest change first",
            columns,
            rows,
            caption="Spread is the width of the middle half.",
        ),
    ]
    if tensors is not None:
        differing = sorted((row for row in tensors if row["max_abs"] != 0), key=lambda row: -row["rel_l2"])
        columns = [
            INSTRUCTION,
            Column("name", "Tensor", "code"),
            MODULE,
            RUN,
            Column("rel_l2", "Relative L2", "error"),
        ]
        columns += [Column("max_abs", "Largest", "error"), Column("sqnr_db", "SQNR (dB)", "decibels"), SOURCE]
        sections.append(
            Text(
                [f"Both sides logged {counted(len(tensors), 'tensor')}, of which {len(differing):,} differ."]
            )
        )
        sections.append(_table(reader, "Tensors against the baseline's", columns, differing))
    names = [reader.name(side, folders=True) for side in (comparison.current, comparison.baseline)]
    summary = f"{names[0]} against the baseline {names[1]}" if audience.source else "against the baseline"
    return Page(
        "Comparison", f"{summary} ({comparison.current.timings.clock})", comparison.verdict, sections=sections
    )
