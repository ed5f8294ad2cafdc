"""The explorer's tabs for a profile and for a comparison of two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.profile.analysis import Analysis, Row
from inspector.profile.comparison import FASTER, SLOWER, TimeComparison
from inspector.profile.delegation import delegation, partitions
from inspector.profile.events import LOADING
from inspector.profile.memory import allocator_rows
from inspector.profile.totals import totals
from inspector.views import profile_plots as plots
from inspector.views import profile_rows as tables
from inspector.views.profile_rows import byte_size, number, percent
from inspector.views.wording import counted
from inspector_widgets.tabs import Column, KeyFigure, KeyFigures, Section, Tab, Table, Text, Tone

_INSTRUCTION = Column("instruction", "Instruction", "integer")
_MODULE, _SOURCE = Column("module", "Module", "code"), Column("source", "Source", "source")
_OPERATOR, _BACKEND = Column("op", "Operator", "code"), Column("backend", "Backend")
_SHARE = Column("share", "Share", "percent", bar=True)
_TENSOR_COLUMNS = [
    *(_INSTRUCTION, Column("name", "Tensor", "code"), _MODULE, Column("run", "Run", "integer")),
    *(Column("rel_l2", "Relative L2", "error"), Column("max_abs", "Largest", "error")),
    *(Column("sqnr_db", "SQNR (dB)", "number"), _SOURCE),
]
_KIND_LABELS = {"kernel": "Portable kernels", "delegate": "Delegates", "framework": "Framework"}


def _times(analysis: Analysis, *keys: str) -> list[Column]:
    labels = {"p50": "Median", "p90": "p90", "baseline_p50": "Baseline"}
    unit, _ = analysis.display
    return [Column(key, f"{labels.get(key, key.capitalize())} ({unit})", "number") for key in keys]


def _table(
    analysis: Analysis, columns: Sequence[Column], rows: Sequence[Row], **section: Any
) -> list[Section]:
    """No table without rows, and no column without values."""
    if len({row.get("method") for row in rows} - {None}) > 1:
        columns = [Column("method", "Method", "code"), *columns]
    filled = [column for column in columns if any(row.get(column.key) not in (None, "", []) for row in rows)]
    shown = [{column.key: row[column.key] for column in filled} for row in tables.readable(analysis, rows)]
    links = [plots.link_to(row) for row in rows]
    return [Table(filled, shown, links if any(links) else (), **section)] if rows else []


def profile_tab(analysis: Analysis, errors: Sequence[Row] = ()) -> Tab:
    methods = list(analysis.timings.runs)
    timed = [method for method in methods if analysis.timings.run_times(method).any()]
    sections: list[Section] = [
        KeyFigures(_key_figures(analysis)),
        Text(analysis.notes, tone="warning" if analysis.selection.distorted or timed != methods else "plain"),
        *(plots.icicle_plot(analysis, method) for method in timed),
    ]
    spread = [*_times(analysis, "mean", "p50", "p90"), _SHARE]
    if analysis.has_graph:
        modules = [_MODULE, *spread, *_times(analysis, "self")]
        sections += _table(analysis, modules, totals(analysis, "module"), title="Modules", group="Modules")
        lines = totals(analysis, "source")
        sections += _table(
            analysis, [_SOURCE, *spread], lines, title="Lines", group="Modules", reveals="source"
        )
    sections += _table(
        analysis, [_OPERATOR, *spread], totals(analysis, "op"), title="Operators", group="Modules"
    )
    for method in timed:
        sections.append(plots.timeline_plot(analysis, method))
        if len(analysis.timings.runs[method]) > 1:
            sections.append(plots.runs_plot(analysis, method))
    sections += [plots.distribution_plot(analysis, method) for method in timed]
    sections += _event_tables(analysis) + _delegation(analysis) + _memory(analysis)
    if errors:
        columns = [_INSTRUCTION, _OPERATOR, _MODULE, *_times(analysis, "p50"), _SHARE]
        columns += [Column("own_rel_l2", "Own error", "error"), Column("rel_l2", "Accumulated", "error")]
        columns += [Column("status", "Status", "status"), _SOURCE]
        rows: list[Row] = [row | {"status": "culprit" if row["culprit"] else None} for row in errors]
        rows.sort(key=lambda row: (not row["culprit"], -row["p50"]))
        sections += [
            plots.error_plot(analysis, errors),
            *_table(analysis, columns, rows, group="Time and error"),
        ]
    return Tab("Profile", sections)


def _key_figures(analysis: Analysis) -> list[KeyFigure]:
    unit, _ = analysis.display
    found = [
        KeyFigure(
            f"Median run{' of ' + row['method'] if row['method'] else ''}",
            f"{number(row['p50'])} {unit}",
            f"{counted(row['count'], 'run')}; {analysis.timings.clock}",
            "warning" if row["method"] in analysis.selection.distorted else "plain",
        )
        for row in tables.readable(analysis, tables.method_summaries(analysis))
    ]
    if len(found) == 1:
        for row in tables.readable(analysis, totals(analysis, "kind")):
            detail = f"{number(row['mean'])} {unit} on average"
            found.append(KeyFigure(_KIND_LABELS[row["kind"]], percent(row["share"]) or "none", detail))
    if loading := [row["self"] for row in tables.readable(analysis, analysis.rows) if row["kind"] == LOADING]:
        found.append(
            KeyFigure("Loading", f"{number(sum(filter(None, loading)))} {unit}", "not part of a run")
        )
    if analysis.memory:
        plan = max(analysis.memory, key=lambda plan: plan.planned)
        found.append(KeyFigure("Planned memory", byte_size(plan.planned), f"peak {byte_size(plan.peak)}"))
    return found


def _event_tables(analysis: Analysis) -> list[Section]:
    rows: list[Row] = [row | {"name": tables.event_label(row)} for row in tables.plain_rows(analysis.rows)]
    first = [_INSTRUCTION, Column("name", "Event", "code"), _MODULE, Column("count", "Count", "integer")]
    last = [Column("pairing", "Tied by"), _SOURCE, Column("metadata", "Metadata", "code")]
    figures = ("mean", "p50", "p90", "min", "max")
    nested = [
        *first,
        *_times(analysis, "self"),
        _SHARE,
        *_times(analysis, *figures),
        Column("kind", "Kind"),
        *last,
    ]
    apart = [*first, *(Column(key, key.capitalize(), "number") for key in figures), Column("unit", "Unit")]
    return [
        *_table(
            analysis,
            nested,
            sorted((row for row in rows if row["self"] is not None), key=lambda row: -(row["share"] or 0)),
            title="Events",
            caption="Self is the mean time in a run that no event inside this one covers.",
            group="Events",
        ),
        *_table(
            analysis,
            [*apart, Column("timing", "What it is"), *last],
            [row for row in rows if row["self"] is None],
            title="Reported by backends",
            caption="These are not intervals on the device's clock, so they are in no total.",
            group="Events",
        ),
    ]


def _delegation(analysis: Analysis) -> list[Section]:
    calls = [row | {"nodes": len(row["aten_nodes"]) or None} for row in partitions(analysis)]
    nodes, kernels = Column("nodes", "Nodes", "integer"), Column("kernels", "Kernels", "code")
    operators = [row | {"fallback": "yes" if row["fallback"] else ""} for row in delegation(analysis)]
    return [
        *_table(
            analysis,
            [
                _OPERATOR,
                _BACKEND,
                Column("fallback", "Fell back"),
                nodes,
                *_times(analysis, "mean"),
                _SHARE,
                kernels,
            ],
            operators,
            title="What runs where",
            caption="A delegated operator has a time only where the backend's events could be tied to it.",
            group="Delegation",
        ),
        *_table(
            analysis,
            [_INSTRUCTION, _BACKEND, _MODULE, nodes, *_times(analysis, "mean", "unexplained"), _SHARE],
            calls,
            title="Partitions",
            caption="Unexplained is the part of the call that the backend's own events do not cover.",
            group="Delegation",
        ),
    ]


def _memory(analysis: Analysis) -> list[Section]:
    tensors = [
        row | {"at_peak": "yes" if row["at_peak"] else "", "sizes": "×".join(map(str, row["sizes"]))}
        for row in sorted(tables.memory_rows(analysis), key=lambda row: (not row["at_peak"], -row["bytes"]))
    ]
    columns = [Column("name", "Tensor of", "code"), _MODULE, Column("bytes", "Size", "bytes", bar=True)]
    columns += [Column("at_peak", "At the peak"), Column("role", "Role"), Column("dtype", "Type", "code")]
    columns += [Column("sizes", "Shape", "code")]
    columns += [Column(key, key.capitalize(), "integer") for key in ("first", "last", "arena", "offset")]
    allocators = [Column("allocator", "Allocator", "code"), Column("block", "During")]
    allocators += [
        Column("allocations", "Allocations", "integer"),
        Column("bytes", "Total", "bytes", bar=True),
    ]
    allocators += [Column("largest", "Largest", "bytes")]
    missing = [] if analysis.program else [Text(["Add the .pte to see the memory plan."], group="Memory")]
    return [
        *missing,
        *(plots.memory_plot(analysis, plan) for plan in analysis.memory if plan.lifetimes),
        *_table(analysis, columns, tensors, title="Planned tensors", group="Memory"),
        *_table(analysis, allocators, allocator_rows(analysis.dumps), title="Allocators", group="Memory"),
    ]


def comparison_tab(analysis: Analysis, comparison: TimeComparison, tensors: Sequence[Row] = ()) -> Tab:
    tones: dict[str, Tone] = {SLOWER: "bad", FASTER: "good"}
    wholes = tables.readable(analysis, comparison.methods)
    figures = [
        KeyFigure(
            row["method"] or "Run",
            f"{tables.change_text(row)}, {row['verdict']}",
            f"{number(row['baseline_p50'])} to {number(row['p50'])} {row['unit']}",
            tones.get(row["verdict"], "plain") if comparison.comparable else "warning",
        )
        for row in wholes
    ]
    rows = [
        row
        | {
            key: row[f"{side}p75"] - row[f"{side}p25"]
            for key, side in (("baseline_spread", "baseline_"), ("spread", ""))
        }
        for row in comparison.rows
    ]
    columns = [
        Column("name", comparison.by.capitalize(), "code"),
        *([_MODULE] if comparison.by == "node" else []),
    ]
    columns += [Column("verdict", "Verdict"), *_times(analysis, "baseline_p50", "p50", "change")]
    columns += [Column("ratio", "Ratio", "number"), Column("baseline_spread", "Baseline spread", "number")]
    columns += [Column("spread", "Spread", "number"), _SOURCE]
    return Tab(
        "Comparison",
        [
            KeyFigures(figures),
            Text([tables.comparison_sentence(row) for row in wholes]),
            Text(comparison.notes, tone="warning"),
            plots.comparison_plot(analysis, comparison),
            *_table(
                analysis, columns, rows, title="Every part", caption="Spread is the width of the middle half."
            ),
            *_table(analysis, _TENSOR_COLUMNS, tensors, title="Tensors against the baseline's"),
        ],
    )
