"""What a quantized tensor's integers stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from inspector.ir.graph import Graph, Node
from inspector.numerics.families import Family, family_of

_MAX_HOPS = 16


@dataclass(frozen=True)
class Grid:
    """The real values that a quantized tensor can take."""

    scale: float
    zero_point: int

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_floating_point() else (tensor.double() - self.zero_point) * self.scale


def grid_of(graph: Graph, value: str) -> Grid | None:
    """For a tensor that is quantized, or was just dequantized, with one fixed scale."""
    meta = graph.tensors.get(value)
    is_integer = meta is not None and "int" in meta.dtype
    users = graph.consumers.get(value, []) if is_integer else []
    node = graph.producers.get(value)
    for _ in range(_MAX_HOPS):
        if node is None or family_of(node) is not Family.MOVES or len(node.inputs) != 1:
            break
        node = graph.producers.get(node.inputs[0])
    for each in ([node] if node else []) + users:
        scale, zero_point = each.arg("scale"), each.arg("zero_point")
        if (
            "quantize_per_tensor" in each.op
            and isinstance(scale, float)
            and isinstance(zero_point, int)
            and scale > 0
        ):
            return Grid(scale, zero_point)
    # A scale that varies leaves the integers themselves, which count in steps.
    return Grid(1.0, 0) if node is not None and family_of(node) is Family.QUANTIZE else None


def step_size(node: Node, args: list[Any], like: torch.Tensor) -> Any:
    """A quantize or dequantize node's scale, in a shape that broadcasts over `like`."""
    named = {name: arg for (name, _), arg in zip(node.args, args, strict=True)}
    scale = named.get("scale", named.get("scales"))
    if not isinstance(scale, torch.Tensor) or scale.numel() == 1:
        return float(scale or 0)
    scale = scale.to(like.dtype)
    if "per_tensor" in node.op:
        return scale
    if "axis" in named:
        return scale.reshape([-1 if dim == named["axis"] % like.dim() else 1 for dim in range(like.dim())])
    blocks = named.get("block_size") or [*[1] * (like.dim() - 1), like.numel() // scale.numel()]
    scale = scale.reshape([size // block for size, block in zip(like.shape, blocks, strict=True)])
    for dim, block in enumerate(blocks):
        scale = scale.repeat_interleave(block, dim)
    return scale
