"""The operators that ExecuTorch's exporter puts into language models, in plain torch.

Their kernels are what we check, so the replay never calls those, even where they are registered.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def update_cache(value: Tensor, cache: Tensor, start_pos: int, indices: Tensor | None = None) -> Tensor:
    """Tensors are [batch, position, head, width]. The result is a placeholder."""
    if indices is None:
        cache.narrow(1, start_pos, value.shape[1]).copy_(value)
    else:
        cache[torch.arange(len(cache))[:, None], indices] = value.to(cache.dtype)
    return value.new_zeros(1)


def custom_sdpa(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    start_pos: int,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    **_: Any,
) -> Tensor:
    """Without a mask, only the cache's slots up to the last query are read."""
    query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    length = query.shape[2]
    if attn_mask is None:
        key, value = (each.narrow(2, 0, start_pos + length) for each in (key, value))
    if is_causal:
        attn_mask = torch.arange(key.shape[2]) <= torch.arange(start_pos, start_pos + length)[:, None]
    attended = functional.scaled_dot_product_attention(
        query, key, value, attn_mask, scale=scale, enable_gqa=True
    )
    return attended.transpose(1, 2).contiguous()


def sdpa_with_kv_cache(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    start_pos: int,
    **rest: Any,
) -> Tensor:
    update_cache(key, key_cache, start_pos)
    update_cache(value, value_cache, start_pos)
    return custom_sdpa(query, key_cache, value_cache, start_pos, **rest)


def custom_quantized_sdpa(
    query: Tensor, key: Tensor, value: Tensor, start_pos: int, is_seq_at_dim_2: bool = False, **rest: Any
) -> Tensor:
    def arranged(tensor: Tensor) -> Tensor:
        return tensor.transpose(1, 2) if is_seq_at_dim_2 else tensor

    real = (
        arranged((steps.float() - rest[f"{name}_zero_points"]) * rest[f"{name}_scales"])
        for name, steps in zip("qkv", (query, key, value), strict=True)
    )
    return arranged(custom_sdpa(next(real), next(real), next(real), start_pos, **rest)).contiguous()


def fast_hadamard_transform(mat: Tensor) -> Tensor:
    width = mat.shape[-1]
    if width & (width - 1):
        raise ValueError("its width is not a power of two")
    result = mat
    for bit in range(width.bit_length() - 1):
        low, high = result.reshape(-1, 2, 2**bit).unbind(1)
        result = torch.stack([low + high, low - high], 1)
    return result.reshape(mat.shape) / math.sqrt(width)


def quantized_embedding(
    weight: Tensor,
    weight_scales: Tensor,
    weight_zero_points: Tensor | None,
    indices: Tensor,
    dtype: torch.dtype | None = None,
    *,
    bits: int,
    **_: Any,
) -> Tensor:
    """A byte holds two 4-bit values with the first in its high half, or four 2-bit ones from its low end."""
    rows = functional.embedding(indices, weight).to(torch.int32)
    if bits < 8:
        shifts = torch.tensor([4, 0] if bits == 4 else [0, 2, 4, 6])
        rows = ((rows[..., None] >> shifts) % 2**bits - 2 ** (bits - 1)).flatten(-2)

    def of_each_group(table: Tensor) -> Tensor:
        return functional.embedding(indices, table.reshape(len(table), -1))[..., None].double()

    scales = of_each_group(weight_scales)
    groups = rows.unflatten(-1, (scales.shape[-2], -1))
    centered = groups if weight_zero_points is None else groups - of_each_group(weight_zero_points)
    real: Tensor = (centered * scales).flatten(-2)
    return real.to(dtype or weight_scales.dtype)


def mixed_linear(
    input: Tensor, weight: Tensor, weight_scales: Tensor, dtype: torch.dtype | None = None, **_: Any
) -> Tensor:
    scales = weight_scales.reshape(len(weight), -1)
    real = weight * scales.repeat_interleave(-(-weight.shape[1] // scales.shape[1]), 1)[:, : weight.shape[1]]
    return functional.linear(input, real.to(input.dtype)).to(dtype or input.dtype)


LANGUAGE_OPS: dict[str, Callable[..., Any]] = {
    "llama.update_cache.default": update_cache,
    "llama.update_cache_with_indices.default": update_cache,
    "llama.custom_sdpa.default": custom_sdpa,
    "llama.custom_quantized_sdpa.default": custom_quantized_sdpa,
    "llama.sdpa_with_kv_cache.default": sdpa_with_kv_cache,
    "llama.fast_hadamard_transform.default": fast_hadamard_transform,
    "llama.fallback.default": lambda input: input,
    "quantized_decomposed.mixed_linear.default": mixed_linear,
    "quantized_decomposed.mixed_mm.default": lambda input, weight, weight_scales, **_: (
        input @ (weight * weight_scales[:, None]).to(input.dtype)
    ),
    **{
        f"quantized_decomposed.embedding_{name}.{overload}": partial(quantized_embedding, bits=bits)
        for name, bits in {"byte": 8, "4bit": 4, "2bit": 2}.items()
        for overload in ("default", "dtype")
    },
}
# The arguments that each of them writes to.
WRITTEN_ARGUMENTS = {
    "llama.update_cache.default": ("cache",),
    "llama.update_cache_with_indices.default": ("cache",),
    "llama.sdpa_with_kv_cache.default": ("key_cache", "value_cache"),
}
# The module that registers the other operators of a namespace.
MODULES = {
    "llama": "executorch.extension.llm.custom_ops.custom_ops",
    "cortex_m": "executorch.backends.cortex_m.ops.operators",
    "cadence": "executorch.backends.cadence.aot.ref_implementations",
    "preprocess": "executorch.extension.llm.custom_ops.op_tile_crop_aot",
    "quantized_decomposed": "executorch.exir",
    "torchao": "torchao.quantization",
}
