"""An average pooling that counts its padding becomes a depthwise convolution."""

from __future__ import annotations

import math

import torch
from torch import fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    add_constant,
    arguments,
    aten,
    calls,
    example,
    redirect,
)


def pool_by_convolution(module: fx.GraphModule) -> list[fx.Node]:
    """Where every window has one divisor, the average is a convolution with equal weights."""
    changed = []
    for node in calls(module, aten.avg_pool2d.default):
        given, result = arguments(node), example(node)
        if result.dtype != torch.float32 or result.dim() != 4 or not isinstance(result.shape[1], int):
            continue
        if given["ceil_mode"] or not given["count_include_pad"] or not any(given["padding"]):
            continue
        window, channels = (list(given["kernel_size"]) * 2)[:2], result.shape[1]
        share = 1 / (given["divisor_override"] or math.prod(window))
        weight = add_constant(node, torch.full((channels, 1, *window), share))
        stride, padding = ((list(each) * 2)[:2] for each in (given["stride"] or window, given["padding"]))
        changed.append(
            redirect(
                node, aten.conv2d.default, given["self"], weight, None, stride, padding, [1, 1], channels
            )
        )
    return changed


REWRITE = TuningChange(
    "padded pooling as a convolution",
    ChangeStep.REWRITE,
    pool_by_convolution,
    condition="The padding counts toward the average and `ceil_mode` is off, so the divisor is constant.",
    edit="F.conv2d(x, torch.full((c, 1, k, k), 1 / k**2), None, stride, padding, groups=c)",
)
