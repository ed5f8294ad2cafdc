"""Tensors as a program expects them in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from inspector.formats.program import Plan, PlannedTensor


def laid_out(plan: Plan, ids: Sequence[int], values: Sequence[Any]) -> tuple[Any, ...]:
    """Copies in the dim order that the plan has for these values: the runtime ignores strides."""

    def copy(value: Any, planned: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        fits = isinstance(planned, PlannedTensor) and len(planned.dim_order) == value.dim()
        order = planned.dim_order if fits else range(value.dim())
        return torch.empty_permuted(value.shape, tuple(order), dtype=value.dtype).copy_(value.detach())

    planned = dict(enumerate(plan.values[index] for index in ids))
    return tuple(copy(value, planned.get(position)) for position, value in enumerate(values))


def laid_out_for(plan: Plan, inputs: Sequence[Any]) -> tuple[Any, ...]:
    return laid_out(plan, plan.inputs, inputs)


def dim_order_of(tensor: torch.Tensor) -> tuple[int, ...]:
    """The dimensions from the outermost in memory to the innermost."""
    if tensor.is_contiguous():
        return tuple(range(tensor.dim()))
    if tensor.is_contiguous(memory_format=torch.channels_last):
        return 0, 2, 3, 1
    order = tuple(sorted(range(tensor.dim()), key=tensor.stride().__getitem__, reverse=True))
    # A tensor with gaps or repeats has no order of its own, and is copied into the usual one.
    return order if tensor.permute(order).is_contiguous() else tuple(range(tensor.dim()))


def raw_input_files(inputs: Sequence[Any]) -> dict[str, bytes]:
    """Each dense tensor's bytes as they lie in memory, by file name."""
    return {
        f"input_{index}.bin": each.as_strided([each.numel()], [1]).view(torch.uint8).numpy().tobytes()
        for index, each in enumerate(inputs)
        if isinstance(each, torch.Tensor)
    }


def as_logged(output: Any, planned: Any) -> Any:
    """The bytes that the tracer logs for an output."""
    if not isinstance(planned, PlannedTensor):
        return output
    return output.permute(planned.dim_order).contiguous().view(-1).view(torch.uint8).numpy().tobytes()
