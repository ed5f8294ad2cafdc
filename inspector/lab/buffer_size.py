"""How large a debug buffer must be. One that is too small aborts the process."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from inspector.formats.program import Plan, PlannedTensor, ValueList
from inspector.formats.stored import item_size

_ALIGNMENT = 64


def has_loop(plan: Plan) -> bool:
    return any(
        each.target is not None and each.target <= index for index, each in enumerate(plan.instructions)
    )


def bytes_logged(plan: Plan, trace: Iterable[int], sizes: Mapping[int, Sequence[int]] | None = None) -> int:
    """An upper bound for one run of these instructions. `sizes` are those of dynamic values."""

    def size(item: int) -> int:
        value = plan.values[item] if item >= 0 else None
        if isinstance(value, ValueList):
            return sum(map(size, value.items))
        return (
            math.prod((sizes or {}).get(item, value.sizes)) * item_size(value.dtype) + _ALIGNMENT
            if isinstance(value, PlannedTensor)
            else 0
        )

    # A delegate logs all its arguments; a kernel logs what it returns, which is its last.
    logged = [
        sum(map(size, each.args if each.kind == "delegate" else each.args[-1:])) for each in plan.instructions
    ]
    return sum(logged[index] for index in trace) + sum(map(size, plan.outputs)) + _ALIGNMENT
