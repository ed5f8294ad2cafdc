"""XNNPACK's arithmetic for statically quantized operators, bit for bit.

Its source has each formula: `microparams-init.c` for the multipliers, `reduce-nd.c` for the mean.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from inspector.ir.graph import Graph, Node
from inspector.replay.integer_kernels import Arithmetic, Quantized, integer_kernel, shifted
from inspector.replay.kernels import ROUNDS_EXACTLY, BackendKernel

_ADD_MULTIPLIER_BITS, _MANTISSA_BITS = 20, 24


def _float32(value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float32)


def _requantize_in_float32(sums: Tensor, input_scale: float, weight_scale: Tensor, scale: float) -> Tensor:
    return (sums.float() * (_float32(input_scale) * weight_scale.float() / _float32(scale))).round_()


def _requantize_ties_up(sums: Tensor, input_scale: float, weight_scale: Tensor, scale: float) -> Tensor:
    """The kernels named `rndnu`, which multiply by the scale's mantissa as an integer."""
    mantissa, exponent = torch.frexp(_float32(input_scale) * weight_scale.float() / _float32(scale))
    shift = _MANTISSA_BITS - exponent.long()
    return shifted(sums.long() * (mantissa * 2**_MANTISSA_BITS).long(), shift)


def _add(first: Quantized, second: Quantized, scale: float, zero_point: int) -> Tensor:
    ratios = [float(_float32(each.scale) / _float32(scale)) for each in (first, second)]
    shift = _ADD_MULTIPLIER_BITS + 1 - math.frexp(max(map(abs, ratios)))[1]
    total = first.steps * round(ratios[0] * 2**shift) + second.steps * round(ratios[1] * 2**shift)
    return shifted(total, shift) + zero_point


def _multiply(first: Quantized, second: Quantized, scale: float, zero_point: int) -> Tensor:
    ratio = _float32(first.scale) * _float32(second.scale) / _float32(scale)
    return ((first.steps * second.steps).float() * ratio).round_() + zero_point


def _mean_ratio(given: Quantized, dims: list[int], scale: float) -> tuple[int, Tensor]:
    count = math.prod(given.integers.shape[dim] for dim in dims)
    return count, _float32(given.scale) / _float32(scale) * (1 / _float32(count))


def _mean(
    given: Quantized, dims: list[int], scale: float, zero_point: int, *, is_fused: bool = False
) -> Tensor:
    """With a fused multiply-add, a product is not rounded before it is added."""
    count, ratio = _mean_ratio(given, dims, scale)
    ratio = ratio.double() if is_fused else ratio
    offset = (zero_point - count * given.zero_point * ratio).float()
    return (given.integers.sum(dims, keepdim=True).to(ratio.dtype) * ratio + offset).float().round_()


def _mean_of_steps(given: Quantized, dims: list[int], scale: float, zero_point: int) -> Tensor:
    return (
        given.steps.sum(dims, keepdim=True).float() * _mean_ratio(given, dims, scale)[1]
    ).round_() + zero_point


def _quantize(
    input: Tensor, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: Any, **_: Any
) -> Tensor:
    steps = (input.float() * (1 / _float32(scale))).round_()
    return (steps + zero_point).clamp_(quant_min, quant_max).to(dtype)


_CLAMPS = ("relu", "hardtanh")
_USUAL = Arithmetic(
    _requantize_in_float32,
    _add,
    _multiply,
    _mean,
    {"convolution": _CLAMPS, "linear": _CLAMPS, "addmm": _CLAMPS, "mm": _CLAMPS, "add": ("relu",)},
)
_VARIANTS = {
    "variant_ties_up": replace(_USUAL, requantize=_requantize_ties_up),
    "variant_fused_mean": replace(_USUAL, mean=partial(_mean, is_fused=True)),
    "variant_older_mean": replace(_USUAL, mean=_mean_of_steps),
}


@lru_cache(maxsize=4096)
def kernel_for_quantize(graph: Graph, node: Node) -> BackendKernel | None:
    """A quantize node either ends an integer kernel, or converts floats."""
    if node.arg("dtype") is None or node.arg("dtype").name not in ("int8", "uint8"):
        return None
    converting = replace(node, args=(*node.args, (ROUNDS_EXACTLY, True)))
    return integer_kernel(graph, node, _USUAL, _VARIANTS) or BackendKernel(_quantize, substitute=converting)
