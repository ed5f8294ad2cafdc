"""The bytes that a program holds for its instructions: constant tensors, and each delegate's data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.formats.program import Plan, PlannedTensor, ValueList, extended_header
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor, dense_strides

T = TypeVar("T")
_SEGMENT = 1


@dataclass(frozen=True, eq=False)
class Constant:
    """A weight as a program or a delegate stores it. `dtype` may be one that torch lacks, such as int4."""

    stored: StoredTensor
    dtype: str
    sizes: tuple[int, ...]
    # The scales of a quantized weight, where a delegate stores them apart.
    scales: Constant | None = None
    # Turns some of its bytes into one byte for each element, where several elements share a byte.
    unpack: Callable[[bytes], bytes] = bytes


@dataclass(frozen=True, eq=False)
class ProgramData:
    """`external` holds the entries of the `.ptd` files, by key."""

    source: Source
    external: Mapping[str, StoredTensor]
    _stored: dict[tuple[str, int], StoredTensor | None] = field(default_factory=dict, init=False)

    def constants(self, plan: Plan, instruction: int) -> list[StoredTensor]:
        """The constant tensors that an instruction is given, in order."""
        tensors = ((index, plan.values[index]) for index in argument_ids(plan, instruction))
        unplanned = (i for i, each in tensors if isinstance(each, PlannedTensor) and each.arena is None)
        return [held for index in unplanned if (held := self.stored_value(plan, index))]

    def stored_value(self, plan: Plan, index: int) -> StoredTensor | None:
        """A constant tensor, or the initial content of a mutable buffer."""
        tensor = plan.values[index]
        if not isinstance(tensor, PlannedTensor) or not tensor.has_data:
            return None
        if (plan.name, index) not in self._stored:
            held = self._bytes_of(tensor, self._values[plan.name][index].required(1, "a value"))
            strides = dense_strides(tensor.sizes, tensor.dim_order)
            found = held and StoredTensor(tensor.dtype, tensor.sizes, strides, held.source, held.offset)
            self._stored[plan.name, index] = None if found is None or found.flaw else found
        return self._stored[plan.name, index]

    def delegate_data(self, plan: Plan, instruction: int) -> StoredTensor | None:
        call = self._instructions[plan.name][instruction].required(1, "an instruction")
        reference = self._delegates[plan.name][call.scalar(0, "i")].table(1)
        if reference is None:
            return None
        index = reference.scalar(1, "I")
        return _at(self.segments if reference.scalar(0, "b") == _SEGMENT else self._inline_delegates, index)

    def named(self, key: str) -> StoredTensor | None:
        return _at(self.segments, self._named[key]) if key in self._named else self.external.get(key)

    def _bytes_of(self, tensor: PlannedTensor, table: Table) -> StoredTensor | None:
        if tensor.external:
            return self.external.get(tensor.qualified_name or "")
        index, extra = table.scalar(5, "I"), table.table(9)
        if tensor.arena is not None:
            starts = _at(self._mutable_starts, extra.scalar(0, "Q") if extra else 0) or []
        elif not (starts := self._constant_starts):
            return _at(self._inline_constants, index)
        return raw_bytes(self.source, starts[index], 0) if index < len(starts) else None

    def _starts(self, table: Table | None) -> list[int]:
        """Where in the file each tensor of one segment starts."""
        segment = _at(self.segments, table.scalar(0, "I")) if table else None
        return [segment.offset + each for each in table.numbers(1, "Q")] if table and segment else []

    def _inline(self, slot: int) -> list[StoredTensor]:
        return [raw_bytes(self.source, *table.vector(0, 1)) for table in self._root.tables(slot)]

    @cached_property
    def _root(self) -> Table:
        size, _ = extended_header(self.source)
        return Flatbuffer(self.source.name, self.source.data[:size], "Copy the program again.").root()

    @cached_property
    def segments(self) -> list[StoredTensor]:
        _, start = extended_header(self.source)
        return [
            raw_bytes(self.source, start + t.scalar(0, "Q"), t.scalar(1, "Q")) for t in self._root.tables(4)
        ]

    @cached_property
    def _constant_starts(self) -> list[int]:
        return self._starts(self._root.table(5))

    @cached_property
    def _mutable_starts(self) -> list[list[int]]:
        return list(map(self._starts, self._root.tables(6)))

    @cached_property
    def _inline_constants(self) -> list[StoredTensor]:
        return self._inline(2)

    @cached_property
    def _inline_delegates(self) -> list[StoredTensor]:
        return self._inline(3)

    @cached_property
    def _delegates(self) -> dict[str, list[Table]]:
        return {name: list(table.tables(7)) for name, table in self._plans.items()}

    @cached_property
    def _named(self) -> dict[str, int]:
        return {table.string(0) or "": table.scalar(1, "I") for table in self._root.tables(7)}

    @cached_property
    def _plans(self) -> dict[str, Table]:
        return {table.string(0) or "": table for table in self._root.tables(1)}

    @cached_property
    def _values(self) -> dict[str, list[Table]]:
        return {name: list(table.tables(2)) for name, table in self._plans.items()}

    @cached_property
    def _instructions(self) -> dict[str, list[Table]]:
        return {
            name: [each for chain in list(table.tables(5))[:1] for each in chain.tables(2)]
            for name, table in self._plans.items()
        }


def argument_ids(plan: Plan, instruction: int) -> list[int]:
    """Each value that an instruction is given, once. A list of tensors counts as its members."""
    found: list[int] = []
    for index in plan.instructions[instruction].args:
        value = plan.values[index]
        found += value.items if isinstance(value, ValueList) and value.of_tensors else [index]
    return [index for index in dict.fromkeys(found) if index >= 0]


def _at(items: Sequence[T], index: int) -> T | None:
    return items[index] if index < len(items) else None


def raw_bytes(source: Source, offset: int, length: int) -> StoredTensor:
    return StoredTensor("uint8", (length,), (1,), source, offset)
