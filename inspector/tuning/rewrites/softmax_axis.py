"""A softmax along an inner axis is moved to the last one, which is where backends have it."""

from __future__ import annotations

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


def move_softmax_axis(module: fx.GraphModule) -> list[fx.Node]:
    """Transposes before and after a softmax that is not along the last axis."""
    changed = []
    for node in calls(module, aten.softmax.int):
        given, result = arguments(node), example(node)
        is_last = result.dim() == 0 or given["dim"] in (-1, result.dim() - 1)
        if not is_last and example(given["self"]).dtype == result.dtype == torch.float32:
            changed.append(redirect(node, transposed_softmax, given["self"], given["dim"]))
    return changed


def transposed_softmax(x: Tensor, axis: int) -> Tensor:
    return x.transpose(axis, -1).softmax(-1).transpose(axis, -1).contiguous()


REWRITE = TuningChange(
    "softmax along the last axis",
    ChangeStep.REWRITE,
    move_softmax_axis,
    condition="Transposing only moves values, so this holds for any float32 softmax.",
    edit="x.transpose(dim, -1).softmax(-1).transpose(dim, -1)",
)
