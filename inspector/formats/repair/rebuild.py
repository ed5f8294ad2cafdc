"""Finds the one layout that the debug buffer confirms, and writes the dump that describes it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.formats.etdump import EXECUTE, LoggedTensor
from inspector.formats.flatbuffers.writer import Fields, write_flatbuffer
from inspector.formats.program import ValueList
from inspector.formats.repair.layout import STYLES, Entry, Facts, Style, byte_length, could_have_run, lay_out
from inspector.formats.repair.salvage import SalvagedRun, Timing
from inspector.formats.source import Source
from inspector.formats.tensors.scalar_type import DTYPE_NAMES

_DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
_NO_CHAIN = 2**64 - 1
# The kind of a logged value, its slot, and the type of its one field.
_NUMBERS = {int: (1, 3, "Int64"), bool: (2, 6, "Bool"), float: (4, 5, "Float64")}
_NULL, _TENSOR, _TENSOR_LIST = 0, 5, 6


@dataclass(frozen=True)
class _Placed:
    run: SalvagedRun
    facts: Facts
    entries: list[Entry]
    end: int
    confirmed: bool


def rebuild_dump(
    runs: Sequence[SalvagedRun], guesses: Callable[[int], Iterable[Facts]], buffer: Source
) -> bytes | None:
    """`guesses` gives what may be true of the run of that number. `None` unless exactly one layout fits."""
    possible = [[each for each in guesses(n) if could_have_run(each.plan, run)] for n, run in enumerate(runs)]
    layouts = [found for style in STYLES if (found := _place_all(runs, possible, style, buffer))]
    if not layouts or any(_tensors(each) != _tensors(layouts[0]) for each in layouts[1:]):
        if not layouts or not all(each.facts.outputs for each in layouts[0]):
            return None
        # Outputs that are all zero fit anywhere. The first tensor then starts after the leading zeros.
        layouts.sort(key=lambda layout: -next(iter(_tensors(layout)), LoggedTensor("", (), (), 0)).offset)
    blocks = [{0: "Execute", 1: ("Int32", -1), 2: [], 3: _events(each)} for each in layouts[0]]
    return write_flatbuffer({1: blocks}, b"ED00", size_first=True)


def _tensors(layout: list[_Placed]) -> list[LoggedTensor]:
    return [tensor for placed in layout for entry in placed.entries for tensor in entry.tensors]


def _place_all(
    runs: Sequence[SalvagedRun], possible: Sequence[list[Facts]], style: Style, buffer: Source
) -> list[_Placed] | None:
    layout: list[_Placed] = []
    for run, guesses in zip(runs, possible, strict=True):
        end = layout[-1].end if layout else 0
        fitting = [placed for facts in guesses if (placed := _place(run, facts, style, buffer, end))]
        fitting = [each for each in fitting if each.confirmed] or fitting
        if not fitting or any(_tensors([each]) != _tensors(fitting[:1]) for each in fitting[1:]):
            return None
        layout.append(fitting[0])
    # A run that is confirmed also confirms where the earlier ones end.
    completed = [each for each in layout if each.run.completed]
    return layout if completed and completed[-1].confirmed else None


def _place(run: SalvagedRun, facts: Facts, style: Style, buffer: Source, end: int) -> _Placed | None:
    """`None` where the buffer contradicts the layout."""
    entries, confirmed = [], bool(facts.outputs)
    results: dict[int, list[memoryview]] = defaultdict(list)
    for entry in lay_out(run, facts, style, end):
        entries.append(entry)
        for tensor in (each for each in entry.tensors if each.offset >= 0):
            padding, end = buffer.data[end : tensor.offset], tensor.offset + byte_length(tensor)
            if end > len(buffer) or any(padding):
                return None
            data = buffer.data[tensor.offset : end]
            if not entry.is_output:
                results[len(data)].append(data)
            elif entry.value_id in facts.outputs:
                if not _equal(data, facts.outputs[entry.value_id]):
                    return None
            elif not confirmed and np.frombuffer(data, np.uint8).any():
                confirmed = any(_equal(data, each) for each in reversed(results[len(data)]))
    return _Placed(run, facts, entries, end, confirmed)


def _equal(first: memoryview, second: Any) -> bool:
    return bool(np.array_equal(np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)))


def _events(placed: _Placed) -> list[Fields]:
    logged: dict[int, list[Fields]] = defaultdict(list)
    for entry in placed.entries:
        if not entry.abandoned:
            logged[id(entry.event)].append({2: _debug_event(entry, placed.facts)})
    events: list[Fields] = []
    for event in placed.run.events:
        values, timing = logged[id(event)], {0: _profile_event(event)}
        events += [timing, *values] if event.name == EXECUTE else [*values, timing]
    return events


def _profile_event(event: Timing) -> Fields:
    place = {1: ("Int32", event.chain), 2: ("Int32", event.instruction)}
    return {0: event.name, **place, 6: ("Uint64", event.start), 7: ("Uint64", event.end)}


def _debug_event(entry: Entry, facts: Facts) -> Fields:
    tensors, number = [_tensor(each) for each in entry.tensors], facts.outputs.get(entry.value_id)
    value: Fields = {0: ("Int8", _NULL)}
    if isinstance(facts.plan.values[entry.value_id], ValueList):
        value = {0: ("Int8", _TENSOR_LIST), 2: {0: tensors}}
    elif tensors:
        value = {0: ("Int8", _TENSOR), 1: tensors[0]}
    elif type(number) in _NUMBERS:
        kind, slot, field_type = _NUMBERS[type(number)]
        value = {0: ("Int8", kind), slot: {0: (field_type, number)}}
    if entry.is_output:
        return {0: ("Uint64", _NO_CHAIN), 1: ("Int32", 0), 2: value | {7: {0: ("Bool", True)}}}
    return {0: ("Uint64", entry.event.chain % 2**64), 1: ("Int32", entry.event.instruction), 2: value}


def _tensor(tensor: LoggedTensor) -> Fields:
    sizes, strides = np.array(tensor.sizes, "<i8"), np.array(tensor.strides, "<i8")
    return {
        0: ("Int8", _DTYPE_CODES.get(tensor.dtype, -1)),
        1: sizes,
        2: strides,
        3: ("Int64", tensor.offset),
    }
