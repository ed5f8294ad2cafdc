"""A language model's speed: prefill and decode apart, and latency against position."""

from __future__ import annotations

import statistics

from inspector.profile.analysis import Analysis, Row
from inspector.profile.generation import DECODE, PHASES
from inspector.views.profile.rows import Reader
from inspector.views.render.terminal import decimal
from inspector.views.wording import counted
from inspector_widgets.sections import KeyFigure, Plot
from inspector_widgets.token_figures import latency_figure

PHASE_COLUMNS = ("phase", "runs", "tokens", "p50", "tokens_per_second")
STEP_COLUMNS = ("run", "method", "phase", "tokens", "position", "time")


def phase_rows(analysis: Analysis) -> list[Row]:
    seconds = analysis.timings.clock.factor(analysis.timings.clock.unit, "s")
    rows = []
    for phase in PHASES:
        if steps := [row for row in analysis.steps if row["phase"] == phase]:
            tokens, time = sum(row["tokens"] for row in steps), sum(row["time"] for row in steps)
            rows.append(
                {
                    "phase": phase,
                    "runs": len(steps),
                    "tokens": tokens,
                    "p50": statistics.median(row["time"] for row in steps),
                    "tokens_per_second": tokens / (time * seconds) if seconds and time else None,
                }
            )
    return rows


def generation_document(analysis: Analysis) -> dict[str, list[Row]]:
    return {"phases": phase_rows(analysis), "steps": analysis.steps} if analysis.steps else {}


def phase_figures(reader: Reader) -> list[KeyFigure]:
    figures = []
    for row in reader.rows(phase_rows(reader.analysis)):
        median, speed = f"{decimal(row['p50'])} {reader.unit}", row["tokens_per_second"]
        detail = f"{counted(row['tokens'], 'token')} in {counted(row['runs'], 'run')}, median {median}"
        figures.append(
            KeyFigure(row["phase"].capitalize(), f"{decimal(speed)} tokens/s" if speed else median, detail)
        )
    return figures


def latency_plot(reader: Reader) -> Plot:
    steps = [row for row in reader.analysis.steps if row["phase"] == DECODE]
    positions, times = [row["position"] for row in steps], [row["time"] * reader.factor for row in steps]
    figure = latency_figure(positions, times, reader.unit)
    return Plot(figure, title="Decode time by position", height=220, group="Timeline")
