"""A profile in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from inspector.errors import InspectorError
from inspector.profile.analysis import Analysis
from inspector.views.render.audience import Audience

_RUNTIME_TRACK, _BACKEND_TRACK = 1, 2
_ARGUMENTS = ("method", "instruction", "op", "module", "source", "backend", "timing", "pairing")


def trace_text(analysis: Analysis, audience: Audience) -> str:
    if not analysis.timings.events:
        raise InspectorError("There are no timed events to write a trace of. Add a dump.")
    return '{"displayTimeUnit":"ns","traceEvents":[\n' + ",\n".join(_entries(analysis, audience)) + "\n]}\n"


def _entries(analysis: Analysis, audience: Audience) -> Iterator[str]:
    """Blocks follow each other without the pauses between them, which a counter that wraps cannot measure."""
    timings, clock = analysis.timings, analysis.timings.clock
    timeline = timings.timeline
    nanoseconds_per_tick = clock.factor(clock.source_unit, "ns")
    title = f"ExecuTorch ({clock}{'' if nanoseconds_per_tick else '; a cycle is drawn as a nanosecond'})"
    yield _name("process_name", 0, title)
    yield _name("thread_name", _RUNTIME_TRACK, "runtime")
    tick = nanoseconds_per_tick or 1.0
    heads = [_head(audience.row(row)) for row in analysis.rows]
    nested = np.array([event.nested for event in timings.events])
    # A backend's own times have a length and no position, and plain values not even that.
    apart = np.array(
        [
            not event.nested and event.timing != "value" and event.unit == clock.unit
            for event in timings.events
        ]
    )
    if apart.any():
        yield _name("thread_name", _BACKEND_TRACK, "reported by backends, end to end from the call's start")
    calls = np.full(len(timings.event), -1)
    calls[timeline.in_delegate] = timeline.call
    origin = 0
    for index, chosen in enumerate(timeline.blocks):
        entries = np.arange(timeline.span(index).start, timeline.span(index).stop)
        tail = "}}" if chosen.run is None else f',"run":{chosen.run}}}}}'
        shown = entries[nested[timings.event[entries]]]
        # Whole nanoseconds, so that rounding never pushes a slice out of the one around it.
        start = np.rint(timeline.start[shown] * tick)
        end = np.rint((timeline.start[shown] + timings.extent[shown]) * tick)
        order = np.lexsort((-shown, -end, start))
        columns = (timings.event[shown][order], start[order], end[order])
        for event, first, last in zip(*(column.tolist() for column in columns), strict=True):
            yield _slice(_RUNTIME_TRACK, origin + first, last - first) + heads[event] + tail
        cursor = 0
        for entry in entries[apart[timings.event[entries]]].tolist():
            cursor = max(cursor, round(timeline.start[calls[entry]] * tick) if calls[entry] >= 0 else 0)
            length = round(timings.duration[entry] / clock.per_tick * tick)
            yield _slice(_BACKEND_TRACK, origin + cursor, length) + heads[timings.event[entry]] + tail
            cursor += length
        origin += round(max(end.max(initial=0), cursor) * 1.02) + 1


def _slice(track: int, start: float, length: float) -> str:
    return f'{{"ph":"X","pid":1,"tid":{track},"ts":{start / 1000:.3f},"dur":{length / 1000:.3f},'


def _head(row: dict[str, Any]) -> str:
    """A slice's name and arguments, left open for the run's number."""
    arguments = {key: row[key] for key in _ARGUMENTS if row[key] is not None}
    if row["aten_nodes"]:
        more = len(row["aten_nodes"]) - 8
        arguments["aten_nodes"] = " ".join(row["aten_nodes"][:8]) + (f" and {more} more" if more > 0 else "")
    return json.dumps({"name": row["name"], "cat": row["kind"], "args": arguments}, separators=(",", ":"))[
        1:-2
    ]


def _name(what: str, track: int, name: str) -> str:
    return json.dumps({"ph": "M", "pid": 1, "tid": track, "name": what, "args": {"name": name}})
