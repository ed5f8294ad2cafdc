"""TOSA's integer arithmetic, as ExecuTorch lowers products and sums to it.

The specification defines RESCALE: a 31-bit multiplier, and a shift that rounds ties up.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from inspector.ir.graph import Graph, Node
from inspector.replay.integer_kernels import QUANTIZE, Arithmetic, Quantized, integer_kernel, shifted
from inspector.replay.kernels import BackendKernel

_MULTIPLIER_BITS = 31
# The operands of an addition are first brought to one scale that is this many bits finer than theirs.
_ADD_BITS = 20


def _rescale(integers: Tensor, scale: Any) -> Tensor:
    mantissa, exponent = torch.frexp(torch.as_tensor(scale, dtype=torch.float64))
    multiplier = (mantissa * 2**_MULTIPLIER_BITS).round().long()
    return shifted(integers.long() * multiplier, _MULTIPLIER_BITS - exponent.long())


def _requantize(sums: Tensor, input_scale: float, weight_scale: Tensor, scale: float) -> Tensor:
    return _rescale(sums, input_scale * weight_scale / scale)


def _add(first: Quantized, second: Quantized, scale: float, zero_point: int) -> Tensor:
    common = 2 * max(first.scale, abs(second.scale)) / 2**_ADD_BITS
    mine, other = (_rescale(each.steps, abs(each.scale) / common) for each in (first, second))
    return _rescale(mine + other if second.scale > 0 else mine - other, common / scale) + zero_point


def _multiply(first: Quantized, second: Quantized, scale: float, zero_point: int) -> Tensor:
    return _rescale(first.steps * second.steps, first.scale * second.scale / scale) + zero_point


_ARITHMETIC = Arithmetic(
    _requantize,
    _add,
    _multiply,
    fused_activations=dict.fromkeys(("convolution", "linear", "addmm"), ("relu", "hardtanh")),
)


@lru_cache(maxsize=4096)
def kernel_for(graph: Graph, node: Node) -> BackendKernel | None:
    """Only for 8 bits: wider types use other shifts."""
    is_int8 = node.op == QUANTIZE and getattr(node.arg("dtype"), "name", None) == "int8"
    return integer_kernel(graph, node, _ARITHMETIC, {}) if is_int8 else None
