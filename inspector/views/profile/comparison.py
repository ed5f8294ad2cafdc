"""A comparison of two profiles as sections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from inspector.comparison.result import ComparedTensors
from inspector.findings import DIVERGED, INCONCLUSIVE, MATCH, remark, verdict_of
from inspector.profile.analysis import Row
from inspector.profile.comparison import FASTER, SLOWER, TimeComparison
from inspector.views.change.entries import finding_entries
from inspector.views.profile import plots
from inspector.views.profile import rows as tables
from inspector.views.profile.rows import Reader
from inspector.views.profile.sections import Sections, clock_detail, linked_table, time_columns
from inspector.views.render.audience import Audience
from inspector.views.render.columns import (
    INSTRUCTION,
    MODULE,
    RUN,
    SOURCE,
)
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Notes, Text, Tone


def comparison_outline(
    comparison: TimeComparison, tensors: ComparedTensors | None, audience: Audience
) -> Page:
    reader = Reader(comparison.current, audience)
    clock = clock_detail(comparison.current)
    tones: dict[str, Tone] = {SLOWER: "bad", FASTER: "good"}
    figures = [
        KeyFigure(
            row["method"] or "A run",
            f"{tables.change_text(row)}, {row['verdict']}",
            " against ".join(tables.spread_text(row, side) for side in ("", "baseline_")) + clock,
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
    columns += [Column("verdict", "Verdict"), *time_columns(reader, "baseline_p50", "p50", "change")]
    columns += [
        Column("ratio", "Ratio", "number"),
        *time_columns(reader, "baseline_spread", "spread"),
        replace(SOURCE, detail=True),
    ]
    sections: Sections = [
        KeyFigures(figures),
        Notes(list(map(audience.sentence, comparison.notes))),
        partial(plots.comparison_plot, reader, comparison),
        linked_table(
            reader,
            "Parts, the largest change first",
            columns,
            rows,
            caption="Spread is the width of the middle half.",
        ),
    ]
    if tensors is not None:
        sections.insert(1, finding_entries(tensors.findings, replace(audience, folders=False)))
        sections += _tensor_sections(reader, tensors.rows)
    names = [reader.name(side, folders=True) for side in (comparison.current, comparison.baseline)]
    summary = f"{names[0]} against the baseline {names[1]}" if audience.source else "against the baseline"
    verdict = comparison.verdict
    if tensors is None:
        sections.append(Notes([audience.sentence(remark("only_times_compared"))], "plain"))
    elif (of_outputs := verdict_of(tensors.findings)) != MATCH:
        # A build that computes something else must not be announced as faster.
        verdict = verdict if (verdict, of_outputs) == (SLOWER, INCONCLUSIVE) else of_outputs
        summary = f"The outputs {'changed' if of_outputs == DIVERGED else 'may have changed'}: {summary}"
    return Page("Comparison", summary, verdict, sections=sections)


def _tensor_sections(reader: Reader, rows: Sequence[Row]) -> Sections:
    differing = [row for row in rows if row["max_abs"] != 0]
    columns = [
        INSTRUCTION,
        Column("name", "Tensor", "code"),
        MODULE,
        RUN,
        Column("rel_l2", "Relative L2", "error"),
    ]
    columns += [Column("max_abs", "Largest", "error"), Column("sqnr_db", "SQNR (dB)", "decibels"), SOURCE]
    differing.sort(key=lambda row: row["agrees"])
    title = "Tensors that differ, in execution order; those that only round differently come last"
    return [
        Text([f"Both sides logged {counted(len(rows), 'tensor')}, of which {len(differing):,} differ."]),
        linked_table(reader, title, columns, differing),
    ]
