"""A layer norm in operators that backends have, so that it does not split the graph into partitions."""

from __future__ import annotations

import torch
from torch import Tensor, fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    add_constant,
    arguments,
    aten,
    calls,
    example,
    redirect,
)


def rewrite_layer_norm(module: fx.GraphModule) -> list[fx.Node]:
    """Takes the mean and the variance along the last axis as products with a constant row."""
    changed = []
    for node in calls(module, aten.layer_norm.default):
        given = arguments(node)
        width, *others = given["normalized_shape"]
        if example(node).dtype == torch.float32 and isinstance(width, int) and width and not others:
            row = add_constant(node, torch.full((1, width), 1 / width))
            parts = (given[name] for name in ("input", "weight", "bias", "eps"))
            changed.append(redirect(node, plain_layer_norm, row, *parts))
    return changed


def plain_layer_norm(
    row: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    centered = x - torch.nn.functional.linear(x, row)
    result = centered * torch.rsqrt(torch.nn.functional.linear(centered * centered, row) + eps)
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


REWRITE = TuningChange(
    "layer norm in basic operators",
    ChangeStep.REWRITE,
    rewrite_layer_norm,
    condition="It normalizes the last axis alone, which has a fixed size, in float32.",
)
