"""Attention without the guard that torch puts behind its softmax.

The guard compares every score with minus infinity, so that a query whose keys are all masked gives zeros
and not NaN. The mask alone tells which queries those are, and it is far smaller than the scores.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    add_call,
    add_constant,
    arguments,
    aten,
    calls,
    constant_value,
    example,
    redirect,
)


def rewrite_attention(module: fx.GraphModule) -> list[fx.Node]:
    """Writes attention as two products and a softmax. A row that the mask hides stays zero."""
    changed = []
    masks: dict[Any, tuple[Any, Any]] = {}
    for node in calls(module, aten.scaled_dot_product_attention.default):
        given = arguments(node)
        tensors, mask = [given[name] for name in ("query", "key", "value")], given["attn_mask"]
        if given["dropout_p"] or not is_plain_attention(*map(example, tensors)):
            continue
        bias = has_key = None
        if given["is_causal"]:
            # Every query sees the first key, so no row is hidden.
            sizes = tuple(size_of(each, -2, node) for each in tensors[:2])
            if sizes not in masks:
                is_small = all(isinstance(each, int) for each in sizes) and math.prod(sizes) <= 2**16
                made = (
                    add_constant(node, causal_bias(*sizes))
                    if is_small
                    else add_call(node, causal_bias, *sizes)
                )
                masks[sizes] = made, None
            bias, has_key = masks[sizes]
        elif mask is not None:
            if mask not in masks:
                masks[mask] = bias_and_guard(mask, node)
            bias, has_key = masks[mask]
        changed.append(redirect(node, plain_attention, *tensors, bias, has_key, given["scale"]))
    return changed


def is_plain_attention(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """In float32, and with no broadcasting except for heads that share a key and a value."""
    return (
        query.dtype == torch.float32
        and query.dim() == key.dim() == value.dim() >= 3
        and isinstance(query.shape[-1], int)
        and statically_known_true(sym_eq(query.shape[:-3], key.shape[:-3]))
        and statically_known_true(sym_eq(key.shape[:-2], value.shape[:-2]))
        and statically_known_true(query.shape[-3] % key.shape[-3] == 0)
    )


def size_of(tensor: fx.Node, axis: int, before: fx.Node) -> Any:
    size = example(tensor).shape[axis]
    return size if isinstance(size, int) else add_call(before, aten.sym_size.int, tensor, axis)


def bias_and_guard(mask: fx.Node, before: fx.Node) -> tuple[Any, Any]:
    """Either is `None` where the mask is a constant that does not need it."""
    if (known := constant_value(mask)) is None:
        both = add_call(before, split_mask, mask)
        return add_call(before, operator.getitem, both, 0), add_call(before, operator.getitem, both, 1)
    bias, has_key = split_mask(known)
    return (
        add_constant(before, bias) if bias.any() else None,
        None if has_key.all() else add_constant(before, has_key),
    )


def split_mask(mask: Tensor) -> tuple[Tensor, Tensor]:
    """What to add to the scores, with hidden rows opened; and for each row 1, or 0 if it was hidden."""
    bias = torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask
    has_key = (bias != -math.inf).any(-1, keepdim=True)
    return torch.where(has_key, bias, 0.0), has_key.float()


def causal_bias(queries: int, keys: int) -> Tensor:
    return torch.where(torch.arange(keys) <= torch.arange(queries)[:, None], 0.0, -math.inf)


def plain_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    has_key: Tensor | None,
    scale: float | None,
) -> Tensor:
    rows, scale = query.shape[:-1], query.shape[-1] ** -0.5 if scale is None else scale
    key, value = key.flatten(0, -3), value.flatten(0, -3)
    # Heads that share a key become further rows of one product.
    query = (query if scale == 1 else query * scale).reshape(key.shape[0], -1, query.shape[-1])
    scores = torch.bmm(query, key.transpose(1, 2))
    if bias is not None:
        scores = (scores.reshape(*rows, -1) + bias).reshape(scores.shape)
    result = torch.bmm(scores.softmax(-1), value).reshape(*rows, -1)
    return result if has_key is None else result * has_key


REWRITE = TuningChange(
    "attention without its guard",
    ChangeStep.REWRITE,
    rewrite_attention,
    condition="The scores are finite. Where a mask may hide a whole row, a guard on the mask stays.",
    edit="torch.softmax(q @ k.mT * scale + bias, -1) @ v  # if no row of the mask is all hidden",
)
