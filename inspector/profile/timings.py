"""Each distinct event with its durations and its self time, over all runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from inspector.backends import author_of
from inspector.backends.record import BACKEND_TICKS, InnerEvent, Reading
from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.profile.clock import NANOSECONDS, Clock
from inspector.profile.events import LOADING, Event, describe_events, distinct_events
from inspector.profile.intervals import Flags, Floats, Grouped, Indices, self_times
from inspector.profile.timeline import Timeline

TimeConverter = Callable[[Any, Any], Any]
_MAX_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class Timings:
    """Events are in the order in which they first began. The columns run beside the timeline's."""

    timeline: Timeline
    clock: Clock
    events: list[Event]
    event: Indices
    duration: Floats
    self_time: Floats
    extent: Floats
    """The ticks that a nested event covers: its duration, cut at the end of its call."""
    notes: list[Finding]

    @cached_property
    def durations(self) -> Grouped:
        return Grouped(self.event, self.duration, len(self.events))

    @cached_property
    def runs(self) -> dict[str | None, list[int]]:
        """Each method's runs, as indices of the timeline's blocks."""
        runs: dict[str | None, list[int]] = {}
        for index, chosen in enumerate(self.timeline.blocks):
            if chosen.run is not None:
                runs.setdefault(chosen.method, []).append(index)
        return runs

    def events_of(self, method: str | None) -> list[int]:
        return self._events_by_method.get(method, [])

    @cached_property
    def _events_by_method(self) -> dict[str | None, list[int]]:
        found: dict[str | None, list[int]] = {}
        for index, event in enumerate(self.events):
            if event.nested and event.kind != LOADING:
                found.setdefault(event.method, []).append(index)
        return found

    @cached_property
    def _self_by_run(self) -> dict[str | None, Floats]:
        found = {}
        column = np.full(len(self.events), -1)
        for method in self.runs:
            column[self.events_of(method)] = np.arange(len(self.events_of(method)))
        for method, blocks in self.runs.items():
            width = len(self.events_of(method))
            if width * len(blocks) > max(_MAX_CELLS, 2 * len(self.event)):
                raise InspectorError(
                    f"The {len(blocks):,} runs have {width:,} different events, and few of them repeat. "
                    "Profile fewer runs, or give the events names that stay the same."
                )
            found[method] = table = np.zeros((width, len(blocks)))
            for run, span in enumerate(map(self.timeline.span, blocks)):
                table[:, run] = np.bincount(column[self.event[span]] + 1, self.self_time[span], width + 1)[1:]
        return found

    def self_by_run(self, method: str | None) -> Floats:
        """Self time, a row for each of `events_of(method)` and a column for each run."""
        return self._self_by_run[method]

    def run_times(self, method: str | None) -> Floats:
        times: Floats = self.self_by_run(method).sum(axis=0)
        return times


def measure(
    timeline: Timeline,
    clock: Clock,
    backend_of: Callable[[str | None, int | None], str],
    converter: TimeConverter | None,
) -> Timings:
    event, firsts = distinct_events(timeline)
    events = describe_events(timeline, firsts, clock)
    readings = _readings(timeline, event, firsts, events, backend_of)
    notes = _clock_notes(timeline)
    ticks = np.maximum(timeline.duration, 0)
    scales = np.full(len(events), clock.per_tick)
    for index, reading in readings.items():
        unit = reading.unit or clock.unit
        # An accelerator's cycles are not the CPU's, and a count is no time.
        factor = clock.factor(unit) if unit in NANOSECONDS else None
        if reading.unit:
            scales[index] = factor or 1.0
        shown = clock.unit if factor else unit
        events[index] = replace(events[index], timing=reading.timing, nested=reading.nested, unit=shown)
    duration = ticks * scales[event]
    if converter is not None:
        _convert(timeline, event, events, duration, converter, clock)
    nested = np.array([item.nested for item in events], bool)[event]
    extent = _cut_to_calls(timeline, ticks, nested)
    self_time = self_times(timeline.block, timeline.start, timeline.start + extent * nested)
    self_time *= clock.per_tick
    if (self_time < 0).any():
        notes.append(remark("events_overlap"))
    notes += _reading_notes(events)
    return Timings(timeline, clock, events, event, duration, self_time, extent, notes)


def _readings(
    timeline: Timeline,
    event: Indices,
    firsts: Indices,
    events: list[Event],
    backend_of: Callable[[str | None, int | None], str],
) -> dict[int, Reading]:
    inner, call = np.flatnonzero(timeline.in_delegate), timeline.call
    offset = timeline.start[inner] - timeline.start[call]
    within = (call >= 0) & (offset >= 0) & (offset + timeline.duration[inner] <= timeline.duration[call])
    # A simulator's clock can start at zero too.
    at_zero = (timeline.raw_start[inner] == 0) & ~(within & (timeline.raw_start[call] == 0))

    def always(flags: Flags) -> Flags:
        found: Flags = np.bincount(event[inner], ~flags, len(events)) == 0
        return found

    always_within, always_at_zero, always_called = always(within), always(at_zero), always(call >= 0)
    readings = {}
    for index in np.unique(event[inner]).tolist():
        item = events[index]
        has_json = timeline.metadata(firsts[index]).startswith(b"{")
        seen = InnerEvent(item.name, always_at_zero[index], always_within[index], has_json)
        reading = author_of(seen, backend_of(item.method, item.instruction)).read_event(seen)
        orphan = reading.nested and not always_called[index]
        readings[index] = Reading("own clock", reading.unit) if orphan else reading
    return readings


def _convert(
    timeline: Timeline,
    event: Indices,
    events: list[Event],
    duration: Floats,
    converter: TimeConverter,
    clock: Clock,
) -> None:
    """The converter takes a name and a time stamp, and gives the time stamp in the profile's unit."""
    changed = set()
    for entry in np.flatnonzero(timeline.in_delegate).tolist():
        index, start = int(event[entry]), int(timeline.raw_start[entry])
        item = events[index]
        if item.unit in ("bytes", "count"):
            continue
        end = start + int(max(timeline.duration[entry], 0))
        try:
            converted = float(converter(item.name, end) - converter(item.name, start))
        except Exception as error:
            raise InspectorError(
                f"delegate_time_scale_converter failed on event {item.name!r}: {error!r}. "
                "It must take a name and a time stamp, and return a number."
            ) from error
        # Converting each time stamp before subtracting loses digits.
        if not item.nested or abs(converted - duration[entry]) > (1 + end * 1e-15) * clock.per_tick:
            changed.add(index)
        duration[entry] = converted
    for index in changed:
        timing = "own clock" if events[index].nested else events[index].timing
        events[index] = replace(events[index], timing=timing, nested=False, unit=clock.unit)


def _cut_to_calls(timeline: Timeline, ticks: Floats, nested: Flags) -> Floats:
    """A backend may time its operators with another clock, so their sum can pass the call's end."""
    inner = np.flatnonzero(timeline.in_delegate)
    inner, call = inner[nested[inner]], timeline.call[nested[inner]]
    first, last = timeline.start[call], timeline.start[call] + ticks[call]
    timeline.start[inner] = np.clip(timeline.start[inner], first, last)
    ticks[inner] = np.minimum(ticks[inner], last - timeline.start[inner])
    return ticks


def _clock_notes(timeline: Timeline) -> list[Finding]:
    notes = []
    host = timeline.duration[~timeline.in_delegate]
    if len(host) and not host.any():
        notes.append(remark("counter_stood_still"))
    if timeline.wrapped:
        notes.append(remark("counter_wrapped"))
    if backward := int((timeline.duration < 0).sum()):
        notes.append(remark("clock_ran_backward", count=backward))
    return notes


def _reading_notes(events: list[Event]) -> list[Finding]:
    apart = [item for item in events if not item.nested]
    if not apart:
        return []
    codes = {"value": "plain_values", "own clock": "own_clock_times", "estimate": "estimated_times"}
    kinds = tuple(dict.fromkeys(remark(codes[item.timing]) for item in apart))
    advice = [remark("backend_ticks")] if any(item.unit == BACKEND_TICKS for item in apart) else []
    return [remark("events_in_no_total", count=len(apart), kinds=kinds), *advice]
