"""Sorts a timeline's entries into distinct events, and says whose time each is."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from inspector.backends.record import INTERVAL
from inspector.formats.etdump import EXECUTE, INSTRUCTION_EVENTS, is_kernel_event
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.clock import Clock
from inspector.profile.intervals import Indices, group_starts
from inspector.profile.timeline import Timeline

LOADING, FRAMEWORK, KERNEL, DELEGATE = "loading", "framework", "kernel", "delegate"
_LOADING_EVENTS = ("Method::init", "Program::load", "Program::load_method")


@dataclass(frozen=True)
class Event:
    """`kind` says whose its self time is. An event that is not `nested` has none."""

    method: str | None
    instruction: int | None
    name: str
    delegate_id: int | str | None
    kind: str
    timing: str
    nested: bool
    unit: str


def distinct_events(timeline: Timeline) -> tuple[Indices, Indices]:
    """Each entry's event, and each event's first entry."""
    groups: dict[tuple[bool, str | None], int] = {}
    group_of = [groups.setdefault((item.run is None, item.method), len(groups)) for item in timeline.blocks]
    key = np.array(group_of, np.int64)[timeline.block] * len(timeline.labels) + timeline.label
    key = (key * 2 + timeline.in_delegate) << 31 | (timeline.instruction + 1)
    keys = np.sort(key)
    keys = keys[group_starts(keys)]
    event = np.searchsorted(keys, key)
    firsts = np.full(len(keys), len(key))
    np.minimum.at(firsts, event, np.arange(len(key)))
    # An event inside a delegate may be on another clock, so it follows its call.
    anchor = np.arange(len(key))
    anchor[timeline.in_delegate] = np.where(timeline.call >= 0, timeline.call, anchor[timeline.in_delegate])
    anchor = anchor[firsts]
    inner = timeline.in_delegate[firsts]
    end = timeline.start[anchor] + timeline.duration[anchor]
    outer_first = np.where(inner, firsts, -firsts)
    position = (outer_first, inner, timeline.instruction[firsts], -end, timeline.start[anchor])
    order = np.lexsort((*position, timeline.block[firsts]))
    return np.argsort(order)[event], firsts[order]


def describe_events(timeline: Timeline, firsts: Indices, clock: Clock) -> list[Event]:
    found = []
    for entry in firsts.tolist():
        chosen, label = timeline.blocks[timeline.block[entry]], timeline.labels[timeline.label[entry]]
        instruction = int(timeline.instruction[entry])
        loading = chosen.run is None or label in _LOADING_EVENTS
        found.append(
            Event(
                method=chosen.method,
                instruction=None if loading or instruction < 0 else instruction,
                name=str(label),
                delegate_id=label if timeline.in_delegate[entry] else None,
                kind=LOADING if loading else FRAMEWORK,
                timing=INTERVAL.timing,
                nested=True,
                unit=clock.unit,
            )
        )
    delegated = {(item.method, item.instruction) for item in found if item.name == DELEGATE_CALL}
    named = {(item.method, item.instruction) for item in found if is_kernel_event(item.name)}

    def kind(item: Event) -> str:
        place = (item.method, item.instruction)
        if item.kind == LOADING or item.name in (EXECUTE, "Method::step"):
            return item.kind
        if item.delegate_id is not None or (place in delegated and item.instruction is not None):
            return DELEGATE
        if item.name == "OPERATOR_CALL":
            # Primitive and custom operators have no event of their own inside this one.
            return FRAMEWORK if place in named else KERNEL
        return FRAMEWORK if item.instruction is None or item.name in INSTRUCTION_EVENTS else KERNEL

    return [replace(item, kind=kind(item)) for item in found]
