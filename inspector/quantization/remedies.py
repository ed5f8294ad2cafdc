"""Other ways to round a tensor. One is advised only after a replay has shown that it helps the output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch

from inspector.findings import Finding, Value, remark
from inspector.quantization.layers import Layer, Use
from inspector.quantization.result import CLIPPING, FEW_BITS, OUTLIERS, PER_TENSOR, WIDE_RANGE
from inspector.quantization.statistics import SiteStatistics, typical
from inspector.quantization.twin import Rounding


@dataclass(frozen=True, eq=False)
class Remedy:
    cause: str
    # What is wrong, and what to do about it.
    advice: Finding
    rounding: Rounding


def remedies_for(layer: Layer, use: Use, seen: SiteStatistics) -> list[Remedy]:
    """The plainest first."""
    if use.site.is_weight:
        return _for_weight(layer, seen)
    grid = use.site.fixed_grid
    return _for_range(use.role, seen, *grid) if grid else []


def _for_weight(layer: Layer, seen: SiteStatistics) -> list[Remedy]:
    axis = int("transpose" in layer.head.base_op or bool(layer.head.arg("transposed")))
    found = []
    if seen.scale_count == 1:
        rounding = partial(_by_channel, axis, (seen.highest - seen.lowest) // 2)
        found.append(Remedy(PER_TENSOR, remark("one_weight_scale"), rounding))
    if seen.bits < 8:
        rounding = partial(_by_channel, axis, 127)
        found.append(Remedy(FEW_BITS, remark("few_weight_bits", bits=seen.bits), rounding))
    return found


def _by_channel(axis: int, highest: int, weight: torch.Tensor) -> torch.Tensor:
    others = [dim for dim in range(weight.dim()) if dim != axis]
    if not others:
        # A vector has no channels, and keeps its one scale.
        others = list(range(weight.dim()))
    step = (weight.abs().amax(others, keepdim=True) / max(highest, 1)).clamp(min=1e-12)
    return (weight / step).round() * step


def _for_range(role: str, seen: SiteStatistics, scale: float, zero_point: int) -> list[Remedy]:
    now = ((seen.lowest - zero_point) * scale, (seen.highest - zero_point) * scale)
    is_symmetric = zero_point == (seen.lowest + seen.highest + 1) // 2
    found = []
    # All that was seen; what a typical sample needs; and that without its outliers.
    for index, (low, high) in enumerate((seen.seen, typical(seen.extremes), typical(seen.bulk))):
        low, high = min(low, 0.0), max(high, 0.0)
        if is_symmetric:
            low, high = -max(-low, high), max(-low, high)
        change = remark(
            "range_change", was_low=Value(now[0]), was_high=Value(now[1]), low=Value(low), high=Value(high)
        )
        reaches_further = low < now[0] - scale or high > now[1] + scale
        if reaches_further and high - low > (now[1] - now[0]) / 2:
            cause = CLIPPING
            advice = remark("range_clips", share=seen.clipped_share, role=role, change=change)
        elif index < 2:
            cause = WIDE_RANGE
            advice = remark("range_unused", share=seen.range_used, role=role, change=change)
        else:
            cause, advice = OUTLIERS, remark("range_of_outliers", role=role, change=change)
        if high > low:
            found.append(Remedy(cause, advice, partial(_in_range, low, high, seen.highest - seen.lowest)))
    return found


def _in_range(low: float, high: float, steps: int, tensor: torch.Tensor) -> torch.Tensor:
    step = (high - low) / steps
    first = round(low / step)
    return (tensor / step).round().clamp(first, first + steps) * step
