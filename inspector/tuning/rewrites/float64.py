"""A detour through float64 is removed where float32 gives the same bits.

One sum, difference, product, quotient or root of float32 values is such a case: float64 has more than
twice the digits, so rounding twice equals rounding once. A longer computation is not, and stays.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    aten,
    calls,
    example,
    redirect,
)


def remove_float64(module: fx.GraphModule) -> list[fx.Node]:
    """Computes in float32 what is widened, meets at most one basic operation, and is narrowed again."""
    basic = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor, aten.sqrt.default)
    changed = []
    for node in calls(module, aten._to_copy.default):
        wide: Any = node.args[0]
        if (example(wide).dtype, example(node).dtype) != (torch.float64, torch.float32):
            continue
        if (source := before_widening(wide)) is not None:
            changed += [wide, redirect(node, aten.clone.default, source)]
        elif wide.target in basic and not wide.kwargs:
            operands = [before_widening(each) for each in wide.args]
            if all(each is not None for each in operands):
                changed += [wide, *wide.all_input_nodes, redirect(node, wide.target, *operands)]
    return changed


def before_widening(operand: Any) -> Any:
    """The float32 node or number that equals the operand exactly, if there is one."""
    if not isinstance(operand, fx.Node):
        return operand if torch.tensor(operand, dtype=torch.float32).item() == operand else None
    is_widened = operand.target == aten._to_copy.default and example(operand).dtype == torch.float64
    return operand.args[0] if is_widened and example(operand.args[0]).dtype == torch.float32 else None


REWRITE = TuningChange(
    "needless float64 removed",
    ChangeStep.REWRITE,
    remove_float64,
    condition="At most one basic operation lies between widening and narrowing, so the bits are equal.",
    edit="a * b  # without .double() before it and .float() after it",
)
