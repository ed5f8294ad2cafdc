"""Small whole powers, as in the tanh form of GELU, become products."""

from __future__ import annotations

import math

import torch
from torch import Tensor, fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    arguments,
    aten,
    calls,
    example,
    redirect,
)


def multiply_powers(module: fx.GraphModule) -> list[fx.Node]:
    """Writes `x ** 2.0`, `x ** 3` and `x ** 4` as products. Backends have `x ** 2` already."""
    return [
        redirect(node, repeated_product, node.args[0], int(exponent))
        for node in calls(module, aten.pow.Tensor_Scalar)
        for exponent in [arguments(node)["exponent"]]
        if example(node.args[0]).dtype == torch.float32 and repr(exponent) in ("2.0", "3", "3.0", "4", "4.0")
    ]


def repeated_product(x: Tensor, count: int) -> Tensor:
    return math.prod([x] * (count - 1), start=x)


REWRITE = TuningChange(
    "powers as products",
    ChangeStep.REWRITE,
    multiply_powers,
    condition="The exponent is 2, 3 or 4, and the base is float32.",
    edit="x * x * x  # in place of x ** 3",
)
