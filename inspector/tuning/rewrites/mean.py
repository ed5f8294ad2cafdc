"""A mean along the last axis, as in an RMS norm, becomes a linear layer."""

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


def mean_by_product(module: fx.GraphModule) -> list[fx.Node]:
    """Takes a mean along the last axis as a product with a constant row."""
    changed = []
    for node in calls(module, aten.mean.dim):
        given = arguments(node)
        source = example(given["self"])
        if source.dtype != torch.float32 or source.dim() < 2 or given["dtype"] is not None:
            continue
        width = source.shape[-1]
        if list(given["dim"] or ()) in ([-1], [source.dim() - 1]) and isinstance(width, int) and width:
            row = add_constant(node, torch.full((1, width), 1 / width))
            changed.append(redirect(node, plain_mean, given["self"], row, given["keepdim"]))
    return changed


def plain_mean(x: Tensor, row: Tensor, keepdim: bool) -> Tensor:
    mean = torch.nn.functional.linear(x, row)
    return mean if keepdim else mean.reshape(x.shape[:-1])


REWRITE = TuningChange(
    "mean as a product",
    ChangeStep.REWRITE,
    mean_by_product,
    condition="It averages the last axis alone, which has a fixed size, in float32.",
    edit="F.linear(x, self.row)  # a buffer: torch.full((1, n), 1 / n)",
)
