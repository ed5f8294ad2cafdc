"""From the Cortex-A76 on, a delegate's threads flush float16 values below 6.1e-5 to zero."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from inspector.diff.causes.confirm import Effect, Hypothesis
from inspector.findings import Cause, fault
from inspector.ir.graph import Node
from inspector.numerics.families import Family, family_of, first_factor
from inspector.numerics.replay import Replay
from inspector.replay.evaluate import Apply

_SMALLEST = torch.finfo(torch.float16).tiny
# A product is added up term by term only to this size, since that is slow.
_MAX_TERMS = 2**26


def flushed_to_zero(replay: Replay) -> Iterator[Hypothesis]:
    if replay.values and replay.floor.tiny == _SMALLEST:
        found = fault("flushed_to_zero", Cause.OPERATOR)
        for alter in (_flushing, _flushing_partial_sums):
            yield Hypothesis(found, alter=alter, effect=Effect.CULPRIT)


def _flushed(value: Any) -> Any:
    is_half = isinstance(value, Tensor) and value.dtype == torch.float16
    return value.masked_fill(value.abs() < _SMALLEST, 0) if is_half else value


def _flushing(node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
    """Arithmetic flushes its operands and its result. A copy keeps them."""
    if family_of(node) is Family.MOVES and node.base_op not in (
        "relu",
        "hardtanh",
        "clamp",
        "maximum",
        "minimum",
    ):
        return apply(args)
    return tuple(map(_flushed, apply(list(map(_flushed, args)))))


def _flushing_partial_sums(node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
    """A product that adds up in float16 loses each partial sum that is too small."""
    results = _flushing(node, args, apply)
    factors = _as_matrices(node, list(map(_flushed, args))) if results[0].dtype == torch.float16 else None
    if factors is None or results[0].numel() * factors[0].shape[-1] > _MAX_TERMS:
        return results
    left, right, bias = (each.float() for each in factors)
    total = bias.half()
    for term in range(left.shape[-1]):
        total = _flushed((total + left[..., term, None] * right[..., None, term, :]).half())
    return (total.reshape(results[0].shape),)


def _as_matrices(node: Node, args: list[Any]) -> tuple[Tensor, Tensor, Tensor] | None:
    """The two factors and the bias of a product, in a form whose result has the elements in order."""
    tensors = [each for each in args if isinstance(each, Tensor)]
    if node.base_op in ("mm", "bmm", "addmm", "linear"):
        left, right = tensors.pop(first_factor(node)), tensors.pop(first_factor(node))
        return (
            left,
            right.T if node.base_op == "linear" else right,
            tensors[0] if tensors else torch.zeros(()),
        )
    if (
        node.base_op == "convolution"
        and tensors[0].dim() == 4
        and node.arg("groups") == 1
        and not node.arg("transposed")
    ):
        image, weight, *bias = tensors
        patches = functional.unfold(
            image, weight.shape[2:], *map(node.arg, ("dilation", "padding", "stride"))
        )
        # The kernel takes all channels of one pixel before the next pixel.
        patches = patches.unflatten(1, (image.shape[1], -1)).transpose(1, 2).flatten(1, 2)
        return weight.movedim(1, -1).flatten(1), patches, bias[0][:, None] if bias else torch.zeros(())
    return None
