"""Operators that pick positions. Where values tie, any of their positions is right."""

from __future__ import annotations

from typing import Any

import torch

from inspector.ir.graph import Node

_ALONG_A_DIM = ("topk", "sort", "max", "min", "kthvalue", "median", "mode", "cummax", "cummin")
_POOLS = {"max_pool2d_with_indices": 2, "max_pool3d_with_indices": 3, "adaptive_max_pool2d": 2}


def picks_positions(node: Node) -> bool:
    return node.base_op in ("argmax", "argmin", "argsort") or (
        len(node.outputs) == 2 and node.base_op in (*_ALONG_A_DIM, *_POOLS)
    )


def is_equally_right(node: Node, output: int, source: Any, device: Any, reference: Any, slack: float) -> bool:
    """`source` is the node's input, known to within `slack` times its magnitudes."""
    tensors = (source, device, reference)
    if not all(isinstance(each, torch.Tensor) for each in tensors) or device.shape != reference.shape:
        return False
    dim = node.arg("dim", None if node.base_op in ("argmax", "argmin") else -1)
    unordered = node.base_op == "topk" and not node.arg("sorted", True)
    if output < len(node.outputs) - 1:
        return unordered and torch.equal(device.sort(dim).values, reference.sort(dim).values)
    if node.base_op in _POOLS:
        source, device, reference = (each.flatten(-_POOLS[node.base_op]) for each in tensors)
    elif dim is None:
        source, device, reference = (each.reshape(-1) for each in tensors)
    dim = -1 if dim is None else dim
    if device.dim() < source.dim():
        device, reference = device.unsqueeze(dim), reference.unsqueeze(dim)
    if not source.dim() or not device.numel() or device.min() < 0 or device.max() >= source.shape[dim]:
        return False
    if node.base_op in ("topk", "sort", "argsort") and (device.sort(dim).values.diff(dim=dim) == 0).any():
        return False
    chosen, expected = (source.gather(dim, each).double() for each in (device, reference))
    if unordered:
        chosen, expected = chosen.sort(dim).values, expected.sort(dim).values
    # A masked value among them must not widen the slack of the others, so the lower quartile sets the scale.
    sizes = source.double().nan_to_num(0, 0, 0).abs().flatten()
    typical = float(sizes.kthvalue(len(sizes) // 4 + 1).values)
    return torch.allclose(chosen, expected, rtol=slack, atol=slack * typical, equal_nan=True)
