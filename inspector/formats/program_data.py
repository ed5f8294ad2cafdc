"""The bytes that a program holds for its instructions: constant tensors, and each delegate's data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.formats.program import Plan, PlannedTensor, ValueList, extended_header
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor, dense_strides

_SEGMENT = 1


@dataclass(frozen=True, eq=False)
class ProgramData:
    """`external` holds the entries of the `.ptd` files, by key."""

    source: Source
    external: Mapping[str, StoredTensor]

    def constants(self, plan: Plan, instruction: int) -> list[StoredTensor]:
        """The constant tensors that an instruction is given, in order."""
        values = self._values[plan.name]
        listed = (plan.values[index] for index in plan.instructions[instruction].args)
        ids = (
            item
            for index, value in zip(plan.instructions[instruction].args, listed, strict=True)
            for item in (value.items if isinstance(value, ValueList) and value.of_tensors else [index])
        )
        found = []
        for index in dict.fromkeys(ids):
            tensor = plan.values[index] if index >= 0 else None
            if isinstance(tensor, PlannedTensor) and tensor.has_data and tensor.arena is None:
                held = self._bytes_of(tensor, values[index].required(1, "a value").scalar(5, "I"))
                strides = dense_strides(tensor.sizes, tensor.dim_order)
                found += (
                    [StoredTensor(tensor.dtype, tensor.sizes, strides, held.source, held.offset)]
                    if held
                    else []
                )
        return [each for each in found if not each.flaw()]

    def delegate_data(self, plan: Plan, instruction: int) -> StoredTensor | None:
        table = self._plans[plan.name]
        call = self._instructions[plan.name][instruction].required(1, "an instruction")
        reference = list(table.tables(7))[call.scalar(0, "i")].table(1)
        if reference is None:
            return None
        index = reference.scalar(1, "I")
        return self._segment(index) if reference.scalar(0, "b") == _SEGMENT else self._inline(3, index)

    def named(self, key: str) -> StoredTensor | None:
        return self._segment(self._named[key]) if key in self._named else self.external.get(key)

    def _bytes_of(self, tensor: PlannedTensor, index: int) -> StoredTensor | None:
        if tensor.external:
            return self.external.get(tensor.qualified_name or "")
        segment, offsets = self._constant_segment
        if segment is None or not offsets:
            return self._inline(2, index)
        return raw_bytes(self.source, segment.offset + offsets[index], 0) if index < len(offsets) else None

    def _segment(self, index: int) -> StoredTensor | None:
        return self._segments[index] if index < len(self._segments) else None

    def _inline(self, slot: int, index: int) -> StoredTensor | None:
        tables = list(self._root.tables(slot))
        return raw_bytes(self.source, *tables[index].vector(0, 1)) if index < len(tables) else None

    @cached_property
    def _root(self) -> Table:
        size, _ = extended_header(self.source)
        return Flatbuffer(self.source.name, self.source.data[:size], "Copy the program again.").root()

    @cached_property
    def _segments(self) -> list[StoredTensor]:
        _, start = extended_header(self.source)
        return [
            raw_bytes(self.source, start + t.scalar(0, "Q"), t.scalar(1, "Q")) for t in self._root.tables(4)
        ]

    @cached_property
    def _constant_segment(self) -> tuple[StoredTensor | None, tuple[int, ...]]:
        table = self._root.table(5)
        return (self._segment(table.scalar(0, "I")), table.numbers(1, "Q")) if table else (None, ())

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


def raw_bytes(source: Source, offset: int, length: int) -> StoredTensor:
    return StoredTensor("uint8", (length,), (1,), source, offset)
