"""A replay that adds terms one after another in float32, as a plain loop does.

Torch adds in pairs, which hides two things that a correct loop suffers: large partial sums of terms that
cancel in the end, and the drift of terms that are all alike.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from inspector.ir.graph import Node
from inspector.numerics.families import first_factor
from inspector.replay.evaluate import Apply

# A matrix product is spelled out up to this many terms. A larger one has rows enough to average over.
_MAX_TERMS = 2**22


def in_sequence(node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
    """An interceptor."""
    plain, op = apply(args), node.base_op
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    if not tensors or not all(each.dtype == torch.float32 and each.numel() for each in (*tensors, plain[0])):
        return plain
    x, named = tensors[0], {name: arg for (name, _), arg in zip(node.args, args, strict=True)}
    if op in ("sum", "mean", "var", "std") and x.dim():
        return (_reduction(op, x, named, plain[0]),)
    if op == "cumsum" and x.dim():
        return (torch.from_numpy(np.cumsum(x.numpy(), named["dim"], np.float32)),)
    if op in ("mm", "bmm", "addmm", "linear"):
        left, right = tensors[first_factor(node) :][:2]
        return (_product(left, right.t() if op == "linear" else right, plain[0]),)
    return plain


def _sum(x: Tensor, dims: Sequence[int]) -> Tensor:
    """Keeps the dimensions."""
    dims = sorted({dim % x.dim() for dim in dims})
    rows = x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
    with np.errstate(all="ignore"):
        sums = np.array(np.cumsum(rows.numpy(), -1, np.float32)[..., -1])
    return torch.from_numpy(sums).reshape([1 if dim in dims else size for dim, size in enumerate(x.shape)])


def _reduction(op: str, x: Tensor, named: dict[str, Any], plain: Tensor) -> Tensor:
    given = named.get("dim")
    dims = [given] if isinstance(given, int) else given or range(x.dim())
    count, result = math.prod(x.shape[dim] for dim in dims), _sum(x, dims)
    if op != "sum":
        result = result / count
    if op in ("var", "std"):
        correction = named.get("correction", named.get("unbiased"))
        result = _sum((x - result).square(), dims) / max(count - (1 if correction is None else correction), 0)
    return (result.sqrt() if op == "std" else result).reshape(plain.shape)


def _product(left: Tensor, right: Tensor, plain: Tensor) -> Tensor:
    if min(left.dim(), right.dim()) < 2 or plain.numel() * left.shape[-1] > _MAX_TERMS:
        return plain
    return plain + (_sum(left.unsqueeze(-1) * right.unsqueeze(-3), [-2]).squeeze(-2) - left @ right)
