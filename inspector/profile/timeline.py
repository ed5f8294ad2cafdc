"""The chosen blocks' events as one set of columns, on a counter that never wraps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.formats.etdump import EXECUTE
from inspector.formats.etdump_events import PROFILE_EVENT
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.intervals import WRAP, Flags, Floats, Indices, difference, group_starts, unwrap
from inspector.profile.selection import Chosen


@dataclass
class Timeline:
    """One entry for each time an event occurred. Times are ticks; a block's first event starts at 0."""

    blocks: Sequence[Chosen]
    labels: list[str | int]
    block: NDArray[np.int32]
    label: NDArray[np.int32]
    instruction: NDArray[np.int32]
    """-1 outside any instruction."""
    in_delegate: Flags
    raw_start: NDArray[np.uint64]
    start: Floats
    duration: Floats
    """Negative where the clock ran backward."""
    call: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """For each event with a delegate's identifier, in order, the entry of its call, or -1."""
    wrapped: bool = False

    def __post_init__(self) -> None:
        self._bounds = np.searchsorted(self.block, np.arange(len(self.blocks) + 1))

    def span(self, block: int) -> slice:
        return slice(int(self._bounds[block]), int(self._bounds[block + 1]))

    def has_label(self, name: str) -> Flags:
        code = self.labels.index(name) if name in self.labels else -1
        found: Flags = (self.label == code) & ~self.in_delegate
        return found

    def raw_event(self, entry: int) -> Any:
        block = int(self.block[entry])
        return self.blocks[block].block.profile_events[entry - self.span(block).start]

    def metadata(self, entry: int) -> bytes:
        event = self.raw_event(entry)
        data = self.blocks[self.block[entry]].dump.events.buffer.data
        return bytes(data[int(event["metadata_start"]) :][: int(event["metadata_length"])])


def build_timeline(blocks: Sequence[Chosen]) -> Timeline:
    parts = [chosen.block.profile_events for chosen in blocks]

    def column(name: str) -> NDArray[Any]:
        return np.concatenate([part[name] for part in parts or [np.empty(0, PROFILE_EVENT)]])

    block = np.repeat(np.arange(len(blocks), dtype=np.int32), [len(part) for part in parts])
    number, text = column("delegate_number"), column("delegate_name")
    numbered = np.flatnonzero(number != -1)
    labels, label = _labels(blocks, block, np.where(text >= 0, text, column("name")).astype(np.int32))
    numbers, number_of = np.unique(number[numbered], return_inverse=True)
    label[numbered] = len(labels) + number_of
    in_delegate = (number != -1) | (text >= 0)
    instruction = np.where(column("chain") < 0, -1, np.maximum(column("instruction"), -1)).astype(np.int32)
    raw_start, raw_end = column("start"), column("end")
    duration = difference(raw_end, raw_start)
    timeline = Timeline(
        blocks,
        labels + numbers.tolist(),
        block,
        label,
        instruction,
        in_delegate,
        raw_start,
        duration * 0,
        duration,
    )
    instruction[timeline.has_label(EXECUTE)] = -1
    _place_host_events(timeline, raw_end)
    _place_delegate_events(timeline, raw_end)
    return timeline


def _labels(
    blocks: Sequence[Chosen], block: NDArray[np.int32], codes: NDArray[np.int32]
) -> tuple[list[str | int], NDArray[np.int32]]:
    """Each dump numbers its strings in its own way."""
    numbers: dict[str, int] = {}
    dumps = {dump: index for index, dump in enumerate(dict.fromkeys(chosen.dump for chosen in blocks))}
    dump_of = np.array([dumps[chosen.dump] for chosen in blocks], np.int32)[block]
    for dump, index in dumps.items():
        table = [numbers.setdefault(text, len(numbers)) for text in (*dump.events.strings, "(unnamed)")]
        span = slice(*np.searchsorted(dump_of, [index, index + 1]))
        codes[span] = np.array(table, np.int32)[codes[span]]
    return list(numbers), codes


def _place_host_events(timeline: Timeline, raw_end: NDArray[np.uint64]) -> None:
    if timeline.in_delegate.all():
        return
    host = np.flatnonzero(~timeline.in_delegate) if timeline.in_delegate.any() else slice(None)
    firsts = group_starts(timeline.block[host])
    ends, starts, duration = raw_end[host], timeline.raw_start[host], timeline.duration[host]
    counts = np.diff(firsts, append=len(ends))
    end = difference(ends, np.repeat(ends[firsts], counts))
    narrow = np.maximum(np.maximum.reduceat(ends, firsts), np.maximum.reduceat(starts, firsts)) < WRAP
    # Ends only grow, and here they count from the block's first.
    fell = (np.minimum.reduceat(duration, firsts) < 0) | (np.minimum.reduceat(end, firsts) < -WRAP / 2)
    executes = timeline.has_label(EXECUTE)[host]
    for index in np.flatnonzero(narrow & fell).tolist():
        span = slice(firsts[index], firsts[index] + counts[index])
        end[span], duration[span] = unwrap(end[span], duration[span])
        # A whole run can outlast the counter. It began before every event in it.
        late = (end[span] - duration[span]) - (end[span] - duration[span]).min()
        duration[span] += executes[span] * WRAP * np.ceil(late / WRAP)
        timeline.wrapped = True
    start = end - np.maximum(duration, 0)
    timeline.start[host] = start - np.repeat(np.minimum.reduceat(start, firsts), counts)
    timeline.duration[host] = duration


def _place_delegate_events(timeline: Timeline, raw_end: NDArray[np.uint64]) -> None:
    inner = np.flatnonzero(timeline.in_delegate)
    calls = np.flatnonzero(timeline.has_label(DELEGATE_CALL))
    timeline.call = np.full(len(inner), -1)
    narrow = np.maximum(raw_end[inner], timeline.raw_start[inner]) < WRAP
    wrapped = inner[narrow & (timeline.duration[inner] < 0)]
    timeline.duration[wrapped] += WRAP
    timeline.wrapped |= len(wrapped) > 0
    if not len(calls):
        return
    following = np.searchsorted(calls, inner)
    # The runtime writes a call after the events inside it; other writers put it first.
    for nearby in (following - 1, following):
        call = calls[np.clip(nearby, 0, len(calls) - 1)]
        same = (timeline.block[call] == timeline.block[inner]) & (
            timeline.instruction[call] == timeline.instruction[inner]
        )
        timeline.call[same] = call[same]
    inner, call = inner[timeline.call >= 0], timeline.call[timeline.call >= 0]
    offset = difference(timeline.raw_start[inner], timeline.raw_start[call])
    if timeline.wrapped:
        offset[(offset < 0) & (timeline.raw_start[call] < WRAP)] += WRAP
    timeline.start[inner] = timeline.start[call] + offset
