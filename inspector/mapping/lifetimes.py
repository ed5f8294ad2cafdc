"""From which instruction to which each planned tensor is needed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inspector.formats.program import Instruction, Plan, PlannedTensor, ValueList
from inspector.formats.tensors.scalar_type import ITEM_SIZES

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
    skipped: tuple[range, ...] = ()
    """The other branch of each condition around the producer. While one runs, this tensor does not exist."""

    @property
    def place(self) -> tuple[int, int, int]:
        """The arena, and where in it the tensor starts and ends."""
        offset = self.tensor.offset or 0
        return self.tensor.arena or 0, offset, offset + self.size

    def overlaps(self, other: Lifetime) -> bool:
        (arena, start, end), (other_arena, other_start, other_end) = self.place, other.place
        return arena == other_arena and max(start, other_start) < min(end, other_end)

    @property
    def stretches(self) -> list[tuple[int, int]]:
        firsts = [self.first, *(each.stop for each in self.skipped)]
        return list(zip(firsts, [*(each.start - 1 for each in self.skipped), self.last], strict=True))

    def is_live(self, instruction: int) -> bool:
        return self.first <= instruction <= self.last and not any(
            instruction in each for each in self.skipped
        )


def find_lifetimes(plan: Plan, output_counts: Mapping[int, int | None]) -> list[Lifetime]:
    """`output_counts` says how many results each delegate call has, which only a record knows."""
    walk = _Walk(plan)
    for index, instruction in enumerate(plan.instructions):
        walk.follow(index, instruction, output_counts.get(index))
    end = max(len(plan.instructions) - 1, 0)
    outputs = walk.read(walk.tensors(plan.outputs), end)
    loops = [
        (instruction.target, index)
        for index, instruction in enumerate(plan.instructions)
        if instruction.target is not None and instruction.target <= index
    ]
    # A condition's first branch ends with a jump over the second.
    jumps = {index: each.target for index, each in enumerate(plan.instructions) if (each.target or 0) > index}
    branches = [
        (range(index, target), range(target, jumps[target - 1] or 0))
        for index, target in jumps.items()
        if target and target - 1 in jumps
    ]
    written = [life for life in walk.lifetimes.values() if life.role != "state"]
    lifetimes = []
    for value, life in walk.lifetimes.items():
        first, last = life.first, life.last
        for top, bottom in loops:
            # What enters or leaves a loop lives through all of it.
            last = bottom if first < top <= last < bottom else last
            first = top if top < first <= bottom < last else first
        role = "output" if value in outputs and life.role == "intermediate" else life.role
        if role == "state" and life.size and not any(map(life.overlaps, written)):
            first, last = 0, end
        elif role == "state":
            # A buffer has its memory to itself. This is a kernel's scratch space.
            role = "intermediate"
        others = (other for own, other in branches if (life.producer or -1) in own and last >= other.stop)
        skipped = tuple(sorted(others, key=lambda each: each.start))
        lifetimes.append(replace(life, first=first, last=last, role=role, skipped=skipped))
    return lifetimes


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
        self._latest: dict[tuple[int | None, int | None, int], int] = {}
        for value in self.tensors(plan.inputs):
            self._begin(value, "input", 0)

    def tensors(self, values: Sequence[int]) -> list[int]:
        found: list[int] = []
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
                    self._begin(value, "state", index)
                else:
                    self._behind[value] = {base}
            owners |= self._behind[value]
        for owner in owners:
            self.lifetimes[owner] = replace(self.lifetimes[owner], last=index)
        return owners

    def _viewed(self, value: int) -> int | None:
        tensor = self._planned.get(value)
        return self._latest.get((tensor.arena, tensor.offset, _size(tensor))) if tensor else None

    def _begin(self, value: int, role: str, index: int) -> None:
        tensor = self._planned.get(value)
        self._behind[value] = {value} if tensor else set()
        if tensor:
            size, producer = _size(tensor), index if role == "intermediate" else None
            self.lifetimes[value] = Lifetime(value, tensor, size, index, index, role, producer)
            if size:
                self._latest[tensor.arena, tensor.offset, size] = value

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
        return life.last == life.producer


def _size(tensor: PlannedTensor) -> int:
    return math.prod(tensor.sizes) * ITEM_SIZES.get(tensor.dtype, 1)
