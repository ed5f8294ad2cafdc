"""Where XNNPACK computes something other than the graph says, on purpose. The replay follows it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from inspector.backends.record import Kernel
from inspector.backends.xnnpack.static_int8 import kernel_for_quantize
from inspector.ir.graph import Graph, Node
from inspector.replay.integer_kernels import QUANTIZE
from inspector.replay.quantize_ops import QUANTIZE_OPS

_LOWEST, _HIGHEST = -128.0, 127.0
_MAX_HOPS = 8
# The argument of each operator that holds the scales.
_GROUP_SCALES = {
    "torchao.dequantize_affine.default": "scale",
    "quantized_decomposed.dequantize_per_channel_group.default": "scales",
}


def kernel_for(graph: Graph, node: Node) -> Kernel | None:
    if node.op == QUANTIZE:
        return kernel_for_quantize(graph, node)
    if node.op == "quantized_decomposed.choose_qparams.tensor":
        return partial(_range_of_each_row, inner=_dims_of_one_range(graph, node))
    if node.op == "torchao.choose_qparams_affine.default" and _is_per_token(graph, node):
        return _range_of_each_token
    if node.op in _GROUP_SCALES and _has_group_scales(graph, node):
        return partial(_with_bfloat16_scales, node.op)
    return None


def _range_of_each_row(input: Tensor, *, inner: tuple[int, ...], **_: Any) -> tuple[Tensor, Tensor]:
    """The graph has one range for the tensor. XNNPACK has one for each row, or each image."""
    inner = tuple(dim for dim in inner if -dim <= input.dim())
    low, high = input.amin(inner, True).float().clamp(max=0), input.amax(inner, True).float().clamp(min=0)
    steps_per_unit = torch.where(low == high, 1.0, (_HIGHEST - _LOWEST) / (high - low))
    low, high = low * steps_per_unit, high * steps_per_unit
    zero_point = torch.where((_LOWEST + low) + (_HIGHEST + high) > 0, _LOWEST - low, _HIGHEST - high)
    return 1 / steps_per_unit, zero_point.clamp(_LOWEST, _HIGHEST).round().int()


def _range_of_each_token(input: Tensor, keepdim: bool = False, **_: Any) -> Sequence[Tensor]:
    """Unlike the graph, XNNPACK has no smallest scale."""
    return [each if keepdim else each.squeeze(-1) for each in _range_of_each_row(input, inner=(-1,))]


def _with_bfloat16_scales(op: str, /, **arguments: Any) -> Any:
    scales = arguments[_GROUP_SCALES[op]]
    return QUANTIZE_OPS[op](**arguments | {_GROUP_SCALES[op]: scales.bfloat16().to(scales.dtype)})


def _dims_of_one_range(graph: Graph, node: Node) -> tuple[int, ...]:
    for _ in range(_MAX_HOPS):
        readers = graph.consumers.get(node.outputs[0]) if node.outputs else None
        if not readers or "quant" not in node.op:
            break
        node = readers[-1]
    if node.base_op != "convolution":
        return (-1,)
    # XNNPACK turns a pointwise convolution into a linear layer, whose rows are the pixels.
    weight = graph.tensors.get(node.arg("weight").name)
    is_pointwise = weight is not None and {*weight.sizes[2:], *node.arg("stride"), node.arg("groups")} == {1}
    if weight and is_pointwise and not any(node.arg("padding")) and not node.arg("transposed"):
        return (1 - len(weight.sizes),)
    return (-3, -2, -1)


def _is_per_token(graph: Graph, node: Node) -> bool:
    meta, blocks = graph.tensors.get(node.inputs[0]), node.arg("block_size")
    return meta is not None and blocks == (*[1] * (len(meta.sizes) - 1), meta.sizes[-1])


def _has_group_scales(graph: Graph, node: Node) -> bool:
    """One scale a row counts as a group only for 4-bit weights."""
    meta = graph.tensors.get(node.inputs[0])
    if meta is None or len(meta.sizes) != 2 or node.inputs[0] in graph.producers:
        return False
    group = node.arg("group_size") or node.arg("block_size", (128,))[-1]
    return bool(group != meta.sizes[-1] or (node.arg("quant_min"), node.arg("quant_max")) == (-8, 7))
