"""Reads an ETDump: blocks of events, one block for each execution or for loading."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.etdump_events import (
    DebugEvent,
    Events,
    LoggedTensor,
    Rows,
    decode_debug_event,
    decode_events,
)
from inspector.formats.flatbuffers.tables import DamagedError, Flatbuffer, Table, identifier, schema_notes
from inspector.formats.source import Source, file_note

__all__ = ["Block", "DebugEvent", "Dump", "LoggedTensor", "is_dump", "read_dump"]

EXECUTE = "Method::execute"
KERNEL_PREFIX = "native_call_"
INSTRUCTION_EVENTS = ("OPERATOR_CALL", "DELEGATE_CALL", "JF_CALL", "MOVE_CALL", "FREE_CALL")

# A kernel that `EXECUTORCH_LIBRARY` registers names its event after its operator: `llama::custom_sdpa.out`.
_CUSTOM_KERNEL = re.compile(r"(?!Method::|Program::)\w+::[\w.]+")
# No version, and the list of blocks.
_INTACT_ROOT = (0, 4)
_REMEDY = "Copy it from the device again, in binary mode."


class UndescribedTensorError(InspectorError):
    """The tracer broke the dump when it met a dtype that it does not know. `formats/repair` mends that."""


def is_kernel_event(name: str) -> bool:
    return name.startswith(KERNEL_PREFIX) or _CUSTOM_KERNEL.fullmatch(name) is not None


def kernel_base(name: str) -> str:
    """`add` for `aten::add_.out`, and for `native_call_add.out`."""
    return name.removeprefix(KERNEL_PREFIX).rpartition("::")[2].partition(".")[0].rstrip("_")


@dataclass(frozen=True, eq=False)
class _Roles:
    """What each of the dump's strings names. The extra last entry answers for -1, no name."""

    instruction: NDArray[np.bool_]
    kernel: NDArray[np.bool_]
    execute: NDArray[np.bool_]

    @classmethod
    def of(cls, strings: tuple[str, ...]) -> _Roles:
        names = (*strings, "")
        return cls(
            np.array([name in INSTRUCTION_EVENTS for name in names]),
            np.array([is_kernel_event(name) for name in names]),
            np.array([name == EXECUTE for name in names]),
        )


@dataclass(frozen=True, eq=False)
class Block:
    """Events are in the order in which they ended. Their columns are described in `etdump_events`."""

    name: str
    bundled_input_index: int | None
    allocators: tuple[str, ...]
    index: int
    _events: Events = field(repr=False)
    _roles: _Roles = field(repr=False)

    @property
    def strings(self) -> tuple[str, ...]:
        return self._events.strings

    @property
    def profile_events(self) -> Rows:
        return self._events.profile.of_block(self.index)

    @property
    def allocation_events(self) -> Rows:
        return self._events.allocations.of_block(self.index)

    @property
    def debug_event_count(self) -> int:
        return len(self._events.debug.of_block(self.index))

    @property
    def completed(self) -> bool:
        return bool(self._roles.execute[self.profile_events["name"]].any())

    @property
    def is_run(self) -> bool:
        # `Method::step` opens no block of its own, so its instructions land in the one that is open.
        return self.name == "Execute" or self.completed or len(self._steps()) > 0

    def _steps(self) -> Rows:
        events = self.profile_events
        steps: Rows = events[self._roles.instruction[events["name"]]]
        return steps if len(steps) else events[self._roles.kernel[events["name"]]]

    def instruction_trace(self) -> list[int]:
        """Instruction ids in execution order, repeats included."""
        trace: list[int] = self._steps()["instruction"].tolist()
        return trace

    def kernel_names(self) -> dict[int, str]:
        """Instruction id -> its kernel ("add.out"), or else the name of its event ("DELEGATE_CALL")."""
        events = self.profile_events
        names: dict[int, str] = {}
        for rows in (self._steps(), events[self._roles.kernel[events["name"]]]):
            codes = dict(zip(rows["instruction"].tolist(), rows["name"].tolist(), strict=True))
            names |= {
                key: self.strings[code].removeprefix(KERNEL_PREFIX)
                for key, code in codes.items()
                # A backend may name its own events like kernels.
                if names.get(key) != "DELEGATE_CALL"
            }
        return names

    @cached_property
    def debug_events(self) -> tuple[DebugEvent, ...]:
        rows = self._events.debug.of_block(self.index)
        steps = self._steps()
        trace = steps["instruction"].tolist()
        next_steps = np.searchsorted(steps["position"], rows["position"]).tolist()
        return tuple(
            decode_debug_event(Table(self._events.buffer, table), position, step, trace)
            for (table, position), step in zip(rows.tolist(), next_steps, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Dump:
    name: str
    version: int
    blocks: tuple[Block, ...] = field(repr=False)
    notes: tuple[Finding, ...]
    events: Events = field(repr=False)

    @cached_property
    def runs(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.is_run)


def is_dump(source: Source) -> bool:
    return bool(identifier(source, b"ED", 8) or identifier(source, b"ED", 4))


def read_dump(source: Source) -> Dump:
    if not is_dump(source):
        cause = "it lacks the identifier ED00" if len(source) else "it is empty"
        raise InspectorError(
            f"{source.name} is not an ETDump: {cause}. Pass the .etdp that the runtime wrote."
        )
    # The runtime writes a size first. ExecuTorch's Python serializer does not.
    prefix = 4 if identifier(source, b"ED", 8) else 0
    size, notes = _stated_size(source) if prefix else (len(source), [])
    buffer = Flatbuffer(source.name, source.data[:size], _REMEDY)
    root = buffer.root(prefix)
    if _tables_were_left_open(root):
        raise UndescribedTensorError(
            f"{source.name} is corrupt, because the runtime logged a dtype that its tracer cannot describe, "
            "such as float16 or bfloat16. Load it together with its program and its debug buffer."
        )
    version = root.scalar(0, "I")
    notes += schema_notes(source.name, identifier(source, b"ED", 4 + prefix) or "", "ED00", version, 0)
    tables = list(root.tables(1))
    events = decode_events(buffer, [table.vector(3, 4) for table in tables])
    roles = _Roles.of(events.strings)
    blocks = tuple(_block(table, index, events, roles) for index, table in enumerate(tables))
    return Dump(source.name, version, blocks, tuple(notes), events)


def _block(table: Table, index: int, events: Events, roles: _Roles) -> Block:
    case = table.scalar(1, "i", -1)
    allocators = tuple(allocator.string(0) or "" for allocator in table.tables(2))
    return Block(table.string(0) or "", case if case >= 0 else None, allocators, index, events, roles)


def _stated_size(source: Source) -> tuple[int, list[Finding]]:
    size = 4 + int.from_bytes(source.data[:4], "little")
    if size > len(source):
        raise InspectorError(f"{source.name} is cut off: it has {len(source):,} of {size:,} bytes. {_REMEDY}")
    if np.frombuffer(source.data[size:], np.uint8).any():
        return size, [file_note("bytes_after_dump", source.name, count=len(source) - size)]
    return size, []


def _tables_were_left_open(root: Table) -> bool:
    """On a dtype that it does not know, the tracer returns without closing the tables that it began.

    The calls that should close the last block then close one of those, which has no name, and the
    block's own name stays in the file with nothing pointing to it.
    """
    buffer = root.buffer
    try:
        start, count = root.vector(1, 4)
        if count and Table(buffer, buffer.follow(start + 4 * (count - 1))).has(0):
            return False
    except DamagedError:
        if root.layout == _INTACT_ROOT:
            return False
    return re.search(rb"\x07\0\0\0Execute\0", buffer.data) is not None
