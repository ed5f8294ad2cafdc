"""The runtime's `choose_qparams` ignores `eps`, and has its own rules for small ranges."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from inspector.backends.record import Kernel
from inspector.replay import quantize_ops

_SCALE_OF_ZEROS, _SMALLEST_SCALE = 0.1, 6.1e-5
# Where the smallest scale is more than this many times the graph's, the lost bits are a fault.
_COARSER = 4


def _with_small_ranges(
    low: Tensor, high: Tensor, lowest: int, highest: int, graph_result: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    graph_scale, graph_zero_point = graph_result
    low, high = low.double().clamp(max=0), high.double().clamp(min=0)
    exact = (high - low) / (highest - lowest)
    scale = torch.where(exact == 0, _SCALE_OF_ZEROS, exact.clamp(min=_SMALLEST_SCALE))
    # For a tensor of zeros, the kernel takes the end of the integer range that is nearer to zero.
    of_zeros = lowest if abs(lowest) < abs(highest) else highest
    zero_point = torch.where(exact == 0, of_zeros, (lowest - low / exact).round()).clamp(lowest, highest)
    is_harmless = (exact == 0) | (scale <= _COARSER * graph_scale)
    return torch.where(is_harmless, scale, graph_scale), torch.where(
        is_harmless, zero_point.long(), graph_zero_point
    )


def _per_tensor(input: Tensor, quant_min: int, quant_max: int, eps: float, **_: Any) -> tuple[Tensor, Tensor]:
    graph_result = quantize_ops.choose_qparams(input, quant_min, quant_max, eps)
    return _with_small_ranges(input.min(), input.max(), quant_min, quant_max, graph_result)


def _per_token(input: Tensor, **_: Any) -> tuple[Tensor, Tensor]:
    graph_result = quantize_ops.choose_qparams_per_token_asymmetric(input)
    return _with_small_ranges(input.amin(-1, True), input.amax(-1, True), -128, 127, graph_result)


KERNELS: dict[str, Kernel] = {
    "quantized_decomposed.choose_qparams.tensor": _per_tensor,
    "quantized_decomposed.choose_qparams_per_token_asymmetric.default": _per_token,
}
