"""An ETDump's events: timings and allocations as numpy columns, logged values as records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.formats.flatbuffers.columns import Integers, Tables, follow
from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.formats.tensors.scalar_type import dtype_name

Rows = NDArray[Any]

# `position` is the index among the block's events. `name` and `delegate_name` index the dump's
# strings. These two and `delegate_number` are -1 when absent. `chain` is -1 outside any instruction.
PROFILE_EVENT = np.dtype(
    [
        ("start", "<u8"),
        ("end", "<u8"),
        ("position", "<i4"),
        ("name", "<i4"),
        ("chain", "<i4"),
        ("instruction", "<i4"),
        ("delegate_number", "<i4"),
        ("delegate_name", "<i4"),
        ("metadata_start", "<u4"),
        ("metadata_length", "<u4"),
    ]
)
# `allocator` counts the block's allocators from 1.
ALLOCATION_EVENT = np.dtype([("size", "<u8"), ("position", "<i4"), ("allocator", "<i4")])
DEBUG_EVENT = np.dtype([("table", "<i8"), ("position", "<i4")])

_EVENTS_AT_ONCE = 1 << 14
_SMALLEST_EVENT = 12


@dataclass(frozen=True, slots=True)
class LoggedTensor:
    """Where a tensor lies in the debug buffer. Strides count elements; an empty tensor's offset is -1."""

    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


LoggedValue = LoggedTensor | int | float | bool | None


@dataclass(frozen=True, slots=True)
class DebugEvent:
    """One logged value, or one list of tensors.

    `step` indexes the block's `instruction_trace()`; it is -1 for a program output and when unknown.
    """

    position: int
    step: int
    instruction: int
    name: str | None
    delegate_id: int | str | None
    is_output: bool
    is_list: bool
    values: tuple[LoggedValue, ...]


@dataclass(frozen=True, eq=False)
class EventColumns:
    """Every block's events end to end. Block `i` owns the rows from `bounds[i]` to `bounds[i + 1]`."""

    rows: Rows
    bounds: Integers

    def of_block(self, index: int) -> Rows:
        return self.rows[self.bounds[index] : self.bounds[index + 1]]


@dataclass(frozen=True, eq=False)
class Events:
    buffer: Flatbuffer
    strings: tuple[str, ...]
    profile: EventColumns
    allocations: EventColumns
    debug: EventColumns


def decode_events(buffer: Flatbuffer, vectors: list[tuple[int, int]]) -> Events:
    """`vectors` has the start and the length of each block's list of events."""
    starts, counts = np.array(vectors, np.int64).reshape(-1, 2).T
    firsts = np.concatenate([[0], np.cumsum(counts)])
    total = int(firsts[-1])
    if total * _SMALLEST_EVENT > len(buffer.data):
        raise buffer.damaged(f"it lists {total:,} events, more than its size can hold")
    codes: dict[bytes, int] = {}
    # Pages of these that are never written cost no memory.
    kinds = [np.zeros(total, dtype) for dtype in (PROFILE_EVENT, ALLOCATION_EVENT, DEBUG_EVENT)]
    per_block = np.zeros((3, len(counts) + 1), np.int64)
    filled = [0, 0, 0]
    for first in range(0, total, _EVENTS_AT_ONCE):
        numbers = np.arange(first, min(first + _EVENTS_AT_ONCE, total))
        blocks = np.searchsorted(firsts, numbers, "right") - 1
        positions = numbers - firsts[blocks]
        events = Tables(buffer, follow(buffer, starts[blocks] + 4 * positions))
        for slot, fill in enumerate((_fill_profile, _fill_allocations, _fill_debug)):
            present, tables = events.targets(slot)
            if len(tables):
                rows = kinds[slot][filled[slot] : filled[slot] + len(tables)]
                rows["position"] = positions[present]
                fill(rows, Tables(buffer, tables), codes)
                added = np.bincount(blocks[present] - blocks[0])
                per_block[slot, blocks[0] + 1 :][: len(added)] += added
                filled[slot] += len(tables)
    columns = [EventColumns(kinds[slot][: filled[slot]], np.cumsum(per_block[slot])) for slot in range(3)]
    return Events(buffer, tuple(text.decode("utf-8", "replace") for text in codes), *columns)


def _fill_profile(rows: Rows, tables: Tables, codes: dict[bytes, int]) -> None:
    rows["name"] = tables.strings(0, codes)
    rows["chain"] = tables.scalars(1, "<i4")
    rows["instruction"] = tables.scalars(2, "<i4", -1)
    rows["delegate_number"] = tables.scalars(3, "<i4", -1)
    delegate_names = tables.strings(4, codes)
    # Python writers store an empty identifier where the runtime stores none.
    rows["delegate_name"] = np.where(delegate_names == codes.get(b"", -1), -1, delegate_names)
    present, starts, lengths = tables.blobs(5)
    rows["metadata_start"][present] = starts
    rows["metadata_length"][present] = lengths
    rows["start"] = tables.scalars(6, "<u8")
    rows["end"] = tables.scalars(7, "<u8")


def _fill_allocations(rows: Rows, tables: Tables, codes: dict[bytes, int]) -> None:
    rows["allocator"] = tables.scalars(0, "<i4")
    rows["size"] = tables.scalars(1, "<u8")


def _fill_debug(rows: Rows, tables: Tables, codes: dict[bytes, int]) -> None:
    rows["table"] = tables.positions


# ValueType -> the slot of its wrapper table in Value, and the type inside.
_SCALAR_VALUES = {1: (3, "q", 0), 2: (6, "?", False), 3: (4, "f", 0.0), 4: (5, "d", 0.0)}
_TENSOR, _TENSOR_LIST = 5, 6


def decode_debug_event(event: Table, position: int, next_step: int, trace: list[int]) -> DebugEvent:
    """`next_step` is the first instruction execution that ends after this event."""
    value = event.required(2, "a logged value")
    flag = value.table(7)
    is_output = flag is not None and flag.scalar(0, "?", False)
    instruction = event.scalar(1, "i", -1)
    # The runtime does not flag scalar outputs, but logs every output outside any chain.
    is_output = is_output or event.scalar(0, "q") in (-1, 0xFFFFFFFF)
    known = not is_output and next_step < len(trace) and trace[next_step] == instruction
    number = event.scalar(3, "i", -1)
    kind = value.scalar(0, "b")
    return DebugEvent(
        position=position,
        step=next_step if known else -1,
        instruction=instruction,
        name=event.string(5) or None,
        delegate_id=number if number != -1 else event.string(4) or None,
        is_output=is_output,
        is_list=kind == _TENSOR_LIST,
        values=_values(value, kind),
    )


def _values(value: Table, kind: int) -> tuple[LoggedValue, ...]:
    if kind == _TENSOR:
        return (_tensor(value.required(1, "a logged tensor")),)
    if kind == _TENSOR_LIST:
        return tuple(map(_tensor, value.required(2, "a logged list").tables(0)))
    if kind in _SCALAR_VALUES:
        slot, code, default = _SCALAR_VALUES[kind]
        return (value.required(slot, "a logged number").scalar(0, code, default),)
    return (None,)


def _tensor(table: Table) -> LoggedTensor:
    sizes, strides = table.dimensions(1, "q"), table.dimensions(2, "q")
    if len(sizes) != len(strides):
        raise table.buffer.damaged(f"a tensor has {len(sizes)} sizes and {len(strides)} strides")
    offset = table.scalar(3, "q")
    if offset < 0 and 0 not in sizes:
        raise table.buffer.damaged(f"a tensor lies at offset {offset}")
    return LoggedTensor(dtype_name(table.scalar(0, "b")), sizes, strides, offset)
