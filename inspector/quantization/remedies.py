"""Other ways to round a tensor. One is advised only after a replay has shown that it helps the output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch

from inspector.quantization.layers import Layer, Use
from inspector.quantization.result import CLIPPING, FEW_BITS, OUTLIERS, PER_TENSOR, WIDE_RANGE
from inspector.quantization.statistics import SiteStatistics, typical
from inspector.quantization.twin import Rounding


@dataclass(frozen=True, eq=False)
class Remedy:
    cause: str
    # What is wrong, and what to do about it, without the full stop.
    advice: str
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
        found.append(
            Remedy(PER_TENSOR, "Its weight has one scale for all channels. Quantize it per channel", rounding)
        )
    if seen.bits < 8:
        rounding = partial(_by_channel, axis, 127)
        found.append(Remedy(FEW_BITS, f"Its weight has {seen.bits} bits. Give it 8, per channel", rounding))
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
        change = f"the range from [{now[0]:.3g}, {now[1]:.3g}] to [{low:.3g}, {high:.3g}]"
        reaches_further = low < now[0] - scale or high > now[1] + scale
        if reaches_further and high - low > (now[1] - now[0]) / 2:
            cause, advice = CLIPPING, f"{seen.clipped_share:.2%} of its {role} is clipped. Widen {change}"
        elif index < 2:
            guess = "an outlier in calibration, or a scale shared with a larger tensor"
            cause = WIDE_RANGE
            advice = f"Its {role} uses {seen.range_used:.1%} of its range (look for {guess}). Narrow {change}"
        else:
            cause, advice = OUTLIERS, f"A few large values set the range of its {role}. Narrow {change}"
        if high > low:
            found.append(Remedy(cause, advice, partial(_in_range, low, high, seen.highest - seen.lowest)))
    return found


def _in_range(low: float, high: float, steps: int, tensor: torch.Tensor) -> torch.Tensor:
    step = (high - low) / steps
    first = round(low / step)
    return (tensor / step).round().clamp(first, first + steps) * step
