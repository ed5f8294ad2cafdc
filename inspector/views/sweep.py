"""A sweep as sections, as JSON and as a table."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from inspector.findings import Finding, remark, warning
from inspector.stages.result import DEVICE
from inspector.sweeps.result import OWN_METRIC, SampleResult, SweepResult
from inspector.views.render.audience import Audience
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, Entries, Entry, Notes, Sections, Table
from inspector_widgets.sweep_figures import error_plot, score_plot

# A page lists no more samples than this. The JSON and the CSV have all.
_MOST_LISTED = 1000


def sweep_view(sweep: SweepResult) -> View[SweepResult]:
    columns = ("sample", "name", *sweep.stages, "sqnr_db", "flipped", "flipped_at", "error")
    return View(
        sweep,
        partial(_outline, sweep),
        partial(_document, sweep),
        lambda audience: (columns, [_row(sweep, each, audience) for each in sweep.samples]),
    )


def sweep_notes(sweep: SweepResult) -> list[Finding]:
    notes = [sweep.stop] if sweep.stop else []
    if failed := [each for each in sweep.samples if each.failure]:
        counts = {"count": len(failed), "total": len(sweep.samples)}
        notes.append(warning("samples_failed", **counts, index=failed[0].index, reason=failed[0].failure))
    return notes if DEVICE in sweep.stages else [*notes, remark("sweep_without_device")]


def _sqnr(sample: SampleResult) -> float | None:
    if sample.noise is None:
        return None
    return -10 * math.log10(sample.noise) if sample.noise else math.inf


def _row(sweep: SweepResult, sample: SampleResult, audience: Audience) -> dict[str, Any]:
    return {
        "sample": sample.index,
        "name": sample.name if audience.source else None,
        **{stage: sample.scores.get(stage) for stage in sweep.stages},
        "sqnr_db": _sqnr(sample),
        "flipped": sweep.stages[-1] in (sample.flips or ()),
        "flipped_at": next(iter(sample.flips or ()), None),
        "error": audience.sentence(sample.failure) if sample.failure else None,
    }


def _document(sweep: SweepResult, audience: Audience) -> dict[str, Any]:
    return {
        "metric": sweep.metric_name,
        "complete": sweep.stop is None,
        "worst": sweep.worst,
        "notes": list(map(audience.sentence, sweep_notes(sweep))),
        "scores": [dict(vars(each)) for each in sweep.scores],
        "rows": [_row(sweep, each, audience) for each in sweep.samples],
    }


def _interval(low: float, high: float) -> str | None:
    return None if math.isnan(low) or low == high else f"95%: {low:.4g} to {high:.4g}"


def _outline(sweep: SweepResult, audience: Audience) -> Page:
    label = "Your metric" if sweep.metric_name == OWN_METRIC else sweep.metric_name.capitalize()
    decides = any(each.flips is not None for each in sweep.samples)
    width = max(map(len, sweep.stages))
    entries = [
        Entry(
            [
                each.stage.ljust(width),
                f"{each.mean:.4g}" if each.samples else "no sample ran",
                _interval(each.low, each.high),
                f"change {each.change:+.3g}" if each.samples and each.change not in (0, each.mean) else None,
                _interval(each.change_low, each.change_high) if each.change != each.mean else None,
                f"{each.flipped:,} flipped" if each.flipped else None,
            ]
        )
        for each in sweep.scores
    ]
    ranked = sorted(
        sweep.samples,
        key=lambda each: each.harm(sweep.stages, sweep.metric_name) or (math.inf,) * 3,
        reverse=True,
    )
    rows = [_row(sweep, each, audience) for each in ranked[:_MOST_LISTED]]
    columns = [
        *(Column("sample", "Sample", "integer"), Column("name", "File", "code")),
        *(Column(stage, stage, "number") for stage in sweep.stages),
        *(
            Column("sqnr_db", "SQNR (dB)", "decibels"),
            Column("flipped_at", "Flipped at"),
            Column("error", "Error"),
        ),
    ]
    errors = [(_sqnr(each), sweep.stages[-1] in (each.flips or ())) for each in sweep.samples]
    more = f"The first {len(rows):,} of {len(ranked):,}." if len(rows) < len(ranked) else ""
    sections: Sections = [
        Entries(entries, title=f"{label} at each stage"),
        Notes(list(map(audience.sentence, sweep_notes(sweep)))),
        partial(score_plot, [vars(each) for each in sweep.scores], label),
        partial(error_plot, errors, sweep.stages[0], sweep.stages[-1]),
        Table(
            [each for each in columns if any(row[each.key] is not None for row in rows)],
            rows,
            title="Samples, the worst first",
            caption=more,
        ),
    ]
    first, last = sweep.scores[0], sweep.scores[-1]
    counts = [counted(len(sweep.samples), "sample"), *([f"{last.flipped:,} flipped"] if decides else [])]
    if failed := sum(bool(each.failure) for each in sweep.samples):
        counts.append(f"{failed:,} failed")
    counts += ["stopped early"] if sweep.stop else []
    ends = [
        f"{each.mean:.4g} at {each.stage}" if each.samples else f"unknown at {each.stage}"
        for each in (first, last)
    ]
    return Page("Sweep", f"{label} is {' and '.join(ends)}  ({', '.join(counts)})", sections=sections)
