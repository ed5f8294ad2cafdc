"""A method's memory plan: where each tensor lies, how long it lives, and how much is live at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from inspector.formats.etdump import Dump
from inspector.formats.program import Instruction, Plan, PlannedTensor, ValueList
from inspector.formats.scalar_type import ITEM_SIZES

ALLOCATOR_COLUMNS = ("allocator", "block", "allocations", "bytes", "largest")
_VIEW = "executorch_prim::et_view"


@dataclass(frozen=True)
class Lifetime:
    """`first` and `last` are instructions, both included. `role` is input, output, state or intermediate."""

    value: int
    tensor: PlannedTensor
    size: int
    first: int
    last: int
    role: str
    producer: int | None


@dataclass(frozen=True)
class MemoryPlan:
    method: str
    arenas: dict[int, int]
    lifetimes: list[Lifetime]
    live: list[int]
    """Bytes in use during each instruction."""

    @property
    def planned(self) -> int:
        return sum(self.arenas.values())

    @property
    def peak(self) -> int:
        return max(self.live)

    @property
    def peak_instruction(self) -> int:
        return self.live.index(self.peak)


def memory_plan(plan: Plan, output_counts: Mapping[int, int | None] | None = None) -> MemoryPlan:
    """`output_counts` says how many results each delegate call has, which only a record knows."""
    walk = _Walk(plan)
    for index, instruction in enumerate(plan.instructions):
        walk.follow(index, instruction, (output_counts or {}).get(index))
    end = max(len(plan.instructions) - 1, 0)
    outputs = walk.read(walk.tensors(plan.outputs), end)
    loops = [
        (instruction.target, index)
        for index, instruction in enumerate(plan.instructions)
        if instruction.target is not None and instruction.target <= index
    ]
    lifetimes = []
    for value, life in walk.lifetimes.items():
        last = life.last
        for top, bottom in loops:
            last = bottom if life.first < top <= last < bottom else last
        if life.role == "state":
            last = end
        role = "output" if value in outputs and life.role == "intermediate" else life.role
        lifetimes.append(replace(life, last=last, role=role))
    arenas = {arena: size for arena, size in enumerate(plan.arena_sizes) if arena and size}
    return MemoryPlan(plan.name, arenas, lifetimes, _live_bytes(lifetimes, end))


class _Walk:
    """Follows the instructions in order. A view has no lifetime: it extends that of the tensor behind it."""

    def __init__(self, plan: Plan) -> None:
        self.lifetimes: dict[int, Lifetime] = {}
        self._plan = plan
        self._planned = {
            index: value
            for index, value in enumerate(plan.values)
            if isinstance(value, PlannedTensor) and value.arena is not None
        }
        self._behind: dict[int, set[int]] = {}
        self._latest: dict[tuple[int | None, int | None], int] = {}
        for value in self.tensors(plan.inputs):
            self._begin(value, "input", None)

    def tensors(self, values: Sequence[int]) -> list[int]:
        found = []
        for index in dict.fromkeys(values):
            value = self._plan.values[index]
            found += value.items if isinstance(value, ValueList) and value.of_tensors else [index]
        return [
            index for index in found if index >= 0 and isinstance(self._plan.values[index], PlannedTensor)
        ]

    def follow(self, index: int, instruction: Instruction, output_count: int | None) -> None:
        if instruction.args and (instruction.kind == "move" or instruction.name.startswith(_VIEW)):
            # Each branch of a condition moves its own result to the same value.
            source = self.read(self.tensors(instruction.args[:1]), index)
            self._behind[instruction.args[-1]] = self._behind.get(instruction.args[-1], set()) | source
            return
        results = dict.fromkeys(self._results(instruction, output_count))
        self.read([value for value in self.tensors(instruction.args) if value not in results], index)
        for value in results:
            if value not in self._behind:
                self._begin(value, "intermediate", index)
        self.read(list(results), index)

    def read(self, values: list[int], index: int) -> set[int]:
        """Keeps the values alive until `index`, and returns the tensors whose memory they are."""
        owners: set[int] = set()
        for value in values:
            if value not in self._behind:
                # A static view is a value of its own at its tensor's place. What nothing wrote is a buffer.
                base = self._viewed(value)
                if base is None:
                    self._begin(value, "state", None)
                else:
                    self._behind[value] = {base}
            owners |= self._behind[value]
        for owner in owners:
            self.lifetimes[owner] = replace(self.lifetimes[owner], last=index)
        return owners

    def _viewed(self, value: int) -> int | None:
        tensor = self._planned.get(value)
        return self._latest.get((tensor.arena, tensor.offset)) if tensor else None

    def _begin(self, value: int, role: str, producer: int | None) -> None:
        tensor = self._planned.get(value)
        self._behind[value] = {value} if tensor else set()
        if tensor:
            size = _size(tensor)
            self.lifetimes[value] = Lifetime(
                value, tensor, size, producer or 0, producer or 0, role, producer
            )
            if size:
                self._latest[tensor.arena, tensor.offset] = value

    def _results(self, instruction: Instruction, output_count: int | None) -> list[int]:
        args = instruction.args
        if instruction.kind == "delegate":
            return self.tensors(args[-(output_count or self._guess_output_count(args)) :])
        if instruction.kind != "kernel" or not args:
            return []
        if "et_copy_index" in instruction.name:
            return self.tensors(args[:1])
        # The last argument is the return value. One that is also the first was changed in place.
        return [] if len(args) > 2 and args[-1] == args[0] else self.tensors(args[-1:])

    def _guess_output_count(self, args: tuple[int, ...]) -> int:
        """Inputs come first. A new value is an input too if it views a result that nothing has read."""
        count = 1
        for value in reversed(args[1:-1]):
            if value in self._behind or value not in self._planned or self._is_new_view(value):
                break
            count += 1
        return count

    def _is_new_view(self, value: int) -> bool:
        base = self._viewed(value)
        if base is None:
            return False
        life = self.lifetimes[base]
        return life.last == life.producer and life.size == _size(self._planned[value])


def _size(tensor: PlannedTensor) -> int:
    return math.prod(tensor.sizes) * ITEM_SIZES.get(tensor.dtype, 1)


def _live_bytes(lifetimes: list[Lifetime], end: int) -> list[int]:
    changes = [0] * (end + 2)
    # An operator that works in place gives one piece of memory two values.
    counted_until: dict[tuple[int | None, int | None, int], int] = {}
    for life in sorted(lifetimes, key=lambda life: life.first):
        place = (life.tensor.arena, life.tensor.offset, life.size)
        first = max(life.first, counted_until.get(place, -1) + 1)
        if first <= life.last:
            changes[first] += life.size
            changes[life.last + 1] -= life.size
            counted_until[place] = life.last
    return list(accumulate(changes[:-1]))


def allocator_rows(dumps: Iterable[Dump]) -> list[dict[str, Any]]:
    """For each allocator and kind of block, the block in which it handed out the most."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for dump in dumps:
        for block in dump.blocks if len(dump.events.allocations.rows) else ():
            sizes: dict[str, list[int]] = defaultdict(list)
            for size, _, number in block.allocation_events.tolist():
                known = 1 <= number <= len(block.allocators)
                sizes[block.allocators[number - 1] if known else f"allocator {number}"].append(size)
            for name, taken in sizes.items():
                row = {"allocations": len(taken), "bytes": sum(taken), "largest": max(taken)}
                if sum(taken) >= rows.get((name, block.name), row)["bytes"]:
                    rows[name, block.name] = {"allocator": name, "block": block.name, **row}
    return list(rows.values())
