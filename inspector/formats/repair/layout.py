"""Where each tensor of a run lies in the debug buffer, worked out from the program."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from inspector.formats.etdump import EXECUTE, LoggedTensor, is_kernel_event, kernel_base
from inspector.formats.program import Instruction, Plan, PlannedTensor, ValueList
from inspector.formats.repair.salvage import SalvagedRun, Timing
from inspector.formats.tensors.stored import dense_strides, item_size

_DESCRIBED = {"uint8", "int8", "int16", "uint16", "int32", "int64", "float32", "float64", "bool", "bits16"}
_KINDS = {"OPERATOR_CALL": "kernel", "DELEGATE_CALL": "delegate", "JF_CALL": "jump"}
_KINDS |= {"MOVE_CALL": "move", "FREE_CALL": "free"}


@dataclass(frozen=True)
class Facts:
    """What is known of a run beyond its events. Each mapping is by value id."""

    plan: Plan
    # The sizes of dynamic tensors.
    sizes: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    # The outputs, if someone saw them: a tensor's bytes as they lie in memory, or a number.
    outputs: Mapping[int, bytes | int | float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Style:
    """How a runtime fills its debug buffer."""

    alignment: int
    # The runtime aligns addresses, not offsets, so the first tensor may lie after some zeros.
    start: int
    # ExecuTorch 1.5.1 gives up on a list after the first tensor that it cannot describe.
    whole_lists: bool


# The sink that writes to memory aligns each tensor. The one that writes to a file does not.
STYLES = [
    Style(alignment, start, whole_lists)
    for whole_lists in (False, True)
    for alignment, start in [*((64, start) for start in range(0, 64, 8)), (1, 0)]
]


@dataclass(frozen=True)
class Entry:
    """One value that the runtime logged. An abandoned list takes space, and gets no event."""

    event: Timing
    value_id: int
    tensors: tuple[LoggedTensor, ...]
    abandoned: bool = False

    @property
    def is_output(self) -> bool:
        return self.event.name == EXECUTE


def tracer_cannot_describe(plan: Plan) -> bool:
    return any(isinstance(value, PlannedTensor) and value.dtype not in _DESCRIBED for value in plan.values)


def could_have_run(plan: Plan, run: SalvagedRun) -> bool:
    """Whether the run's events follow the plan, instruction by instruction."""
    possible: set[int | None] = {0}
    for event in run.events:
        if event.name == EXECUTE:
            return len(plan.instructions) in possible
        if event.instruction not in possible or event.instruction >= len(plan.instructions):
            return False
        planned = plan.instructions[event.instruction]
        if event.name in _KINDS:
            possible = {event.instruction + 1, planned.target}
            if planned.kind != _KINDS[event.name]:
                return False
        elif planned.kind == "kernel" and kernel_base(event.name) != kernel_base(planned.name):
            return False
    return True


def _logged_by(plan: Plan, instruction: Instruction) -> Sequence[int]:
    if instruction.kind != "kernel":
        return instruction.args if instruction.kind == "delegate" else ()
    # A kernel's last argument repeats its out arguments, as a list where there are several.
    arguments, returned = instruction.args[:-1], instruction.args[-1:]
    listed = plan.values[returned[0]] if returned else None
    several = isinstance(listed, ValueList) and arguments[-len(listed.items) :] == listed.items
    return listed.items if isinstance(listed, ValueList) and several else returned


def _logged_ids(plan: Plan, event: Timing) -> Sequence[int]:
    if event.name == EXECUTE:
        return plan.outputs
    planned = plan.instructions[event.instruction]
    # Primitive operators have no event of their own, and log nothing.
    logs = event.name == "DELEGATE_CALL" or (planned.kind == "kernel" and is_kernel_event(event.name))
    return _logged_by(plan, planned) if logs else ()


def _members(plan: Plan, value_id: int) -> Iterator[tuple[int, PlannedTensor]]:
    value = plan.values[value_id]
    for item in value.items if isinstance(value, ValueList) else [value_id]:
        if item >= 0 and isinstance(planned := plan.values[item], PlannedTensor):
            yield item, planned


def logged_tensors(plan: Plan, instruction: Instruction) -> list[int]:
    return [item for each in _logged_by(plan, instruction) for item, _ in _members(plan, each)]


def dynamic_values(plan: Plan) -> list[int]:
    """The logged tensors whose sizes only a run can tell."""
    logged = itertools.chain(*(_logged_by(plan, each) for each in plan.instructions), plan.outputs)
    return sorted({item for each in logged for item, planned in _members(plan, each) if planned.dynamic})


def byte_length(tensor: LoggedTensor) -> int:
    return math.prod(tensor.sizes) * item_size(tensor.dtype)


def lay_out(run: SalvagedRun, facts: Facts, style: Style, end: int) -> Iterator[Entry]:
    """`end` is where the earlier runs end in the buffer."""
    for event in run.events:
        for value_id in _logged_ids(facts.plan, event):
            tensors, abandoned = [], False
            for item, planned in _members(facts.plan, value_id):
                sizes = facts.sizes.get(item, planned.sizes)
                offset = end + (style.start - end) % style.alignment if all(sizes) else -1
                tensors.append(
                    LoggedTensor(planned.dtype, sizes, dense_strides(sizes, planned.dim_order), offset)
                )
                end = max(end, offset + byte_length(tensors[-1]))
                if item != value_id and not style.whole_lists and planned.dtype not in _DESCRIBED:
                    abandoned = True
                    break
            yield Entry(event, value_id, tuple(tensors), abandoned)
