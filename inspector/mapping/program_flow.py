"""Which instruction reads which one's result, from a program's value ids."""

from __future__ import annotations

from collections.abc import Iterable

from inspector.formats.etrecord import MethodMaps
from inspector.formats.program import Instruction, Plan, PlannedTensor, ValueList

# Stands for the caller, who reads the program's outputs.
CALLER = -1
_EVENTS = {"delegate": "DELEGATE_CALL", "jump": "JF_CALL", "move": "MOVE_CALL", "free": "FREE_CALL"}
_VIEW = "executorch_prim::et_view"


class ProgramFlow:
    def __init__(self, plan: Plan, maps: MethodMaps) -> None:
        self._plan = plan
        self.names = {index: event_name(each) for index, each in enumerate(plan.instructions)}
        self.backends = {i: each.name for i, each in enumerate(plan.instructions) if each.kind == "delegate"}
        # Instruction -> the instructions whose results it reads.
        self.producers: dict[int, set[int]] = {}
        # (instruction, output) -> the instructions that read it.
        self.readers: dict[tuple[int, int], set[int]] = {}
        self._writer: dict[object, tuple[int, int]] = {}
        for index, instruction in enumerate(plan.instructions):
            delegate = maps.delegates.get(index)
            self._follow(index, instruction, (delegate and delegate.output_count) or 1)
        self._read(CALLER, list(plan.outputs))

    def passes_numbers(self, instruction: int, numbers: Iterable[float]) -> bool:
        """Whether these are among the instruction's literal arguments, in this order."""
        values = map(self._value, self._expand(self._plan.instructions[instruction].args))
        remaining = (value for value in values if isinstance(value, int | float))
        return all(number in remaining for number in numbers)

    def signatures(self) -> dict[int, tuple[tuple[str, tuple[int, ...]], ...]]:
        """The dtype and sizes of what each instruction would log. Dynamic sizes are upper bounds."""
        found = {}
        for index, each in enumerate(self._plan.instructions):
            items = self._expand(each.args if each.kind == "delegate" else each.args[-1:])
            tensors = [value for value in map(self._value, items) if isinstance(value, PlannedTensor)]
            if tensors and each.kind in ("kernel", "delegate") and self.names[index] != "OPERATOR_CALL":
                found[index] = tuple((tensor.dtype, tensor.sizes) for tensor in tensors)
        return found

    def _follow(self, index: int, instruction: Instruction, output_count: int) -> None:
        if instruction.kind not in ("kernel", "delegate") or not instruction.args:
            return
        if instruction.name.startswith(_VIEW):
            if source := self._writer_of(instruction.args[0]):
                self._writer[instruction.args[-1]] = source
            return
        results = self._expand(instruction.args[-output_count:])
        self._read(index, [item for item in self._expand(instruction.args) if item not in results])
        for position, item in enumerate(results):
            self._writer[item] = self._writer[self._place(item)] = (index, position)

    def _read(self, reader: int, items: list[int]) -> None:
        sources = [source for item in items if (source := self._writer_of(item))]
        self.producers[reader] = {instruction for instruction, _ in sources}
        for source in sources:
            self.readers.setdefault(source, set()).add(reader)

    def _writer_of(self, item: int) -> tuple[int, int] | None:
        # A static view is a value of its own at the place of the tensor that it views.
        return self._writer.get(item) or self._writer.get(self._place(item))

    def _place(self, item: int) -> object:
        value = self._value(item)
        planned = isinstance(value, PlannedTensor) and value.arena is not None
        return (value.arena, value.offset) if isinstance(value, PlannedTensor) and planned else item

    def _value(self, item: int) -> object:
        return self._plan.values[item] if 0 <= item < len(self._plan.values) else None

    def _expand(self, items: tuple[int, ...]) -> list[int]:
        values = ((item, self._value(item)) for item in items)
        return [
            each
            for item, value in values
            for each in (value.items if isinstance(value, ValueList) else [item])
        ]


def event_name(instruction: Instruction) -> str:
    """The name under which a dump would report the instruction."""
    if instruction.kind != "kernel":
        return _EVENTS.get(instruction.kind, instruction.kind)
    primitive = instruction.name.startswith(("executorch_prim::", "aten::sym_", "aten::_local_scalar_dense"))
    return "OPERATOR_CALL" if primitive else instruction.name.rpartition("::")[2]
