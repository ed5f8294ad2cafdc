"""Measures how far a culprit's own error alone moves the model's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from inspector.diff.result import Tensors
from inspector.diff.runs.probe import Prober
from inspector.diff.walk import Start
from inspector.ir.graph import Node, Ref, refs_in
from inspector.numerics.metrics import comparable
from inspector.numerics.outputs import distance
from inspector.replay.evaluate import Apply


def impacts(
    prober: Prober, start: Start, culprits: Mapping[int, tuple[str, Tensors]]
) -> dict[int, float | None]:
    """By row, for culprits of one run. Each error is added to an otherwise healthy replay."""
    program, lookup = prober.paired.program, prober.walk(Start(start.reference, start.reference)).leaf
    wanted = list(refs_in(program.user_outputs))
    nodes = program.graph.cone(wanted)

    def outputs(value: str | None = None, tensors: Tensors | None = None) -> list[Any]:
        def inject(node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
            results = zip(node.outputs, apply(args), strict=True)
            return tuple(
                _with_error(each, tensors) if name == value and tensors else each for name, each in results
            )

        values = prober.evaluator.nodes(nodes, lookup, wanted, inject)
        return [values[each.name] if isinstance(each, Ref) else each for each in program.user_outputs]

    healthy = outputs()
    return {row: distance(outputs(value, tensors), healthy) for row, (value, tensors) in culprits.items()}


def _with_error(healthy: torch.Tensor, tensors: Tensors) -> torch.Tensor:
    device, own = tensors.device, tensors.own_reference
    if device is None or own is None or not comparable(device, own) or not comparable(device, healthy):
        return healthy
    is_wrong = (device != own) & ~(device.isnan() & own.isnan())
    if healthy.is_floating_point():
        # Where earlier errors left the tensor as it was, the device's own value avoids a rounding.
        device = torch.where((healthy == own) | ~own.isfinite(), device, healthy + (device - own))
    return torch.where(is_wrong, device.to(healthy.dtype), healthy)
