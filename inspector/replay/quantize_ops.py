"""The quantization operators of PT2E and torchao, which only exist once those are imported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_EPS = torch.finfo(torch.float32).eps


def _along(values: Tensor, axis: int, rank: int) -> Tensor:
    return values.reshape([-1 if dim == axis % rank else 1 for dim in range(rank)])


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _number(value: Any) -> Any:
    """A backend that has a range for each row passes a tensor that broadcasts."""
    return value.item() if isinstance(value, Tensor) and value.numel() == 1 else value


def quantize_per_tensor(
    input: Tensor, scale: Any, zero_point: Any, quant_min: Any, quant_max: Any, dtype: torch.dtype
) -> Tensor:
    steps: Tensor = torch.round(_widened(input) * (1.0 / _number(scale))) + _number(zero_point)
    return steps.clamp(_number(quant_min), _number(quant_max)).to(dtype)


def dequantize_per_tensor(
    input: Tensor, scale: Any, zero_point: Any, out_dtype: torch.dtype | None = None, **_: Any
) -> Tensor:
    real: Tensor = (input.to(out_dtype or torch.float32) - _number(zero_point)) * _number(scale)
    return real


def quantize_per_channel(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
) -> Tensor:
    rank = input.dim()
    steps = torch.round(_widened(input) * (1.0 / _along(scales, axis, rank))) + _along(
        zero_points, axis, rank
    )
    return steps.clamp(quant_min, quant_max).to(dtype)


def dequantize_per_channel(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    axis: int,
    out_dtype: torch.dtype | None = None,
    **_: Any,
) -> Tensor:
    centered = input if zero_points is None else input - _along(zero_points, axis, input.dim())
    return (centered * _along(scales, axis, input.dim())).to(out_dtype or torch.float32)


def quantize_per_token(
    input: Tensor, scales: Tensor, zero_points: Tensor, quant_min: int, quant_max: int, dtype: torch.dtype
) -> Tensor:
    return (input * (1.0 / scales) + zero_points).round().clamp(quant_min, quant_max).to(dtype)


def dequantize_per_token(
    input: Tensor, scales: Tensor, zero_points: Tensor, output_dtype: torch.dtype = torch.float32, **_: Any
) -> Tensor:
    return ((input - zero_points) * scales).to(output_dtype)


def dequantize_per_channel_group(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    group_size: int = 128,
    output_dtype: torch.dtype = torch.float32,
    **_: Any,
) -> Tensor:
    groups = input.reshape(scales.numel(), -1).to(scales.dtype)
    centered = groups if zero_points is None else groups - zero_points.reshape(-1, 1)
    return (centered * scales.reshape(-1, 1)).reshape(input.shape).to(output_dtype)


def choose_qparams(
    input: Tensor, quant_min: int, quant_max: int, eps: float, **_: Any
) -> tuple[Tensor, Tensor]:
    low, high = input.min().clamp(max=0), input.max().clamp(min=0)
    scale = ((high - low) / float(quant_max - quant_min)).clamp(min=eps).reshape(1)
    zero_point = (quant_min - torch.round(low / scale)).clamp(quant_min, quant_max)
    return scale.double(), zero_point.long()


def choose_qparams_per_token_asymmetric(input: Tensor, **_: Any) -> tuple[Tensor, Tensor]:
    low, high = input.amin(-1, keepdim=True).clamp(max=0), input.amax(-1, keepdim=True).clamp(min=0)
    scale = ((high - low) / 255.0).clamp(min=_EPS)
    from_low = (-128 + low / scale) + (127 + high / scale) > 0
    zero_point = torch.where(from_low, -128 - low / scale, 127 - high / scale).clamp(-128, 127).round()
    return scale.double(), zero_point.long()


def _blocked(shape: Sequence[int], block_size: Sequence[int]) -> tuple[list[int], list[int]]:
    """Shapes that set each block's elements apart, for the tensor and for one parameter a block."""
    counts = [size // block for size, block in zip(shape, block_size, strict=True)]
    pairs = list(zip(counts, block_size, strict=True))
    return [n for pair in pairs for n in pair], [n for count in counts for n in (count, 1)]


def _range(dtype: torch.dtype, quant_min: int | None, quant_max: int | None) -> tuple[int, int]:
    if quant_min is None or quant_max is None:
        return torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return quant_min, quant_max


def quantize_affine(
    input: Tensor,
    block_size: Sequence[int],
    scale: Tensor,
    zero_point: Tensor | None,
    output_dtype: torch.dtype,
    quant_min: int | None = None,
    quant_max: int | None = None,
) -> Tensor:
    blocks, parameters = _blocked(input.shape, block_size)
    steps = torch.round(input.reshape(blocks) * (1.0 / scale.reshape(parameters)))
    shifted = steps if zero_point is None else steps + zero_point.reshape(parameters)
    return shifted.clamp(*_range(output_dtype, quant_min, quant_max)).reshape(input.shape).to(output_dtype)


def dequantize_affine(
    input: Tensor,
    block_size: Sequence[int],
    scale: Tensor,
    zero_point: Tensor | None,
    output_dtype: torch.dtype = torch.float32,
    **_: Any,
) -> Tensor:
    blocks, parameters = _blocked(input.shape, block_size)
    # In place, since allocating a large weight costs more than the arithmetic.
    steps = input.reshape(blocks).to(output_dtype, copy=True)
    if zero_point is not None and zero_point.any():
        steps -= zero_point.reshape(parameters).to(output_dtype)
    return steps.mul_(scale.reshape(parameters)).reshape(input.shape)


def choose_qparams_affine(
    input: Tensor,
    mapping_type: str,
    block_size: Sequence[int],
    target_dtype: torch.dtype,
    quant_min: int | None = None,
    quant_max: int | None = None,
    eps: float | None = None,
    scale_dtype: torch.dtype | None = None,
    zero_point_dtype: torch.dtype | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    lowest, highest = _range(target_dtype, quant_min, quant_max)
    blocks, parameters = _blocked(input.shape, block_size)
    inner = tuple(range(1, len(blocks), 2))
    low, high = input.reshape(blocks).amin(inner).clamp(max=0), input.reshape(blocks).amax(inner).clamp(min=0)
    smallest = torch.finfo(input.dtype).smallest_normal if eps is None else eps
    if mapping_type == "ASYMMETRIC":
        scale = ((high - low) / float(highest - lowest)).clamp(min=smallest)
        zero_point = (
            (lowest - torch.round(low / scale)).clamp(lowest, highest).to(zero_point_dtype or torch.int32)
        )
    else:
        widest = torch.max(-low, high) / ((highest - lowest) / 2)
        unclipped = torch.max(low / float(lowest), high / float(highest))
        scale = (widest if mapping_type == "SYMMETRIC" else unclipped).clamp(min=smallest)
        zero_point = torch.full_like(scale, int((highest + lowest + 1) / 2))
    # Without `keepdim`, a dimension that is one block is dropped.
    shape = [
        count
        for count, block in zip(parameters[::2], block_size, strict=True)
        if keepdim or count > 1 or block == 1
    ]
    return scale.reshape(shape).to(scale_dtype or input.dtype), zero_point.reshape(shape).to(
        zero_point_dtype or zero_point.dtype
    )


_OVERLOADS = ("default", "tensor", "tensor2")
QUANTIZE_OPS: dict[str, Callable[..., Any]] = {
    **{f"quantized_decomposed.quantize_per_tensor.{name}": quantize_per_tensor for name in _OVERLOADS},
    **{f"quantized_decomposed.dequantize_per_tensor.{name}": dequantize_per_tensor for name in _OVERLOADS},
    "quantized_decomposed.quantize_per_channel.default": quantize_per_channel,
    "quantized_decomposed.dequantize_per_channel.default": dequantize_per_channel,
    "quantized_decomposed.quantize_per_token.default": quantize_per_token,
    "quantized_decomposed.dequantize_per_token.default": dequantize_per_token,
    "quantized_decomposed.dequantize_per_channel_group.default": dequantize_per_channel_group,
    "quantized_decomposed.choose_qparams.tensor": choose_qparams,
    "quantized_decomposed.choose_qparams_per_token_asymmetric.default": choose_qparams_per_token_asymmetric,
    "torchao.quantize_affine.default": quantize_affine,
    "torchao.dequantize_affine.default": dequantize_affine,
    "torchao.choose_qparams_affine.default": choose_qparams_affine,
}
