"""An instruction, with all that the files at hand say about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inspector.formats.etdump import kernel_base
from inspector.formats.etrecord import MethodMaps
from inspector.mapping.program_flow import ProgramFlow
from inspector.mapping.unroll import segment_key

Signature = tuple[str, tuple[int, ...]]
DELEGATE_CALL = "DELEGATE_CALL"
JUMP = "JF_CALL"
# Primitive operators, such as symbolic arithmetic, have this event and no kernel's inside it.
PRIMITIVE = "OPERATOR_CALL"
_NO_RESULT = (JUMP, "MOVE_CALL", "FREE_CALL")


@dataclass(frozen=True, eq=False)
class Step:
    instruction: int
    handles: tuple[int, ...]
    # The handles, or a negative key for an instruction that has none.
    keys: tuple[int, ...]
    backend: str | None
    kernel: str | None
    output_count: int | None
    # What the instruction logged: for a delegate its inputs, then its outputs.
    logged: tuple[Signature, ...] | None

    @property
    def is_delegate(self) -> bool:
        return self.backend is not None


def make_steps(
    order: Sequence[int],
    maps: MethodMaps,
    names: Mapping[int, str],
    flow: ProgramFlow | None,
    logged: Mapping[int, tuple[Signature, ...]] | None = None,
) -> list[Step]:
    """One step for each instruction in `order`. `logged` is by position in that order."""
    steps = []
    jumps = 0
    for position, instruction in enumerate(order):
        name = names.get(instruction)
        handles = maps.handles.get(instruction, ())
        delegate = maps.delegates.get(instruction)
        backend = delegate.backend if delegate else None
        if backend is None and name == DELEGATE_CALL:
            backend = flow.backends.get(instruction, "delegate") if flow else "delegate"
        silent = name in _NO_RESULT or name == PRIMITIVE
        keys = handles or (() if silent or instruction in maps.handles else (segment_key(jumps),))
        kernel = None if name is None or backend else name if silent else kernel_base(name)
        count = delegate.output_count if delegate else None
        steps.append(Step(instruction, handles, keys, backend, kernel, count, (logged or {}).get(position)))
        jumps += name == JUMP
    return steps
