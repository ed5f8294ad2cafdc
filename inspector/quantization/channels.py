"""Finds the few channels of an activation that are far larger or smaller than the rest, and costly for it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch

from inspector.quantization.layers import Layer, Use
from inspector.quantization.statistics import SiteStatistics
from inspector.quantization.twin import Rounding

# A channel's peak is odd at this many times the median channel's, or this many times below it.
_LARGE, _SMALL = 6.0, 10.0
_MOST_LARGE, _MOST_SMALL = 8, 4


@dataclass(frozen=True, eq=False)
class OddChannels:
    """`rounding` stands for the tensor once these channels are rescaled to the others' size."""

    indices: tuple[int, ...]
    # The oddest one's peak over the median channel's.
    ratio: float
    rounding: Rounding


def odd_channels(layer: Layer, use: Use, seen: SiteStatistics) -> list[OddChannels]:
    """Large channels set the range together. Each small one drowns by itself, and most do not matter."""
    is_image = "conv" in layer.head.base_op or "pool" in layer.head.base_op
    axis = 1 if is_image else -1
    peaks = seen.peaks.get(axis)
    if use.site.is_weight or peaks is None or len(peaks) < 3 or not peaks.any():
        return []
    ratios = peaks / peaks[peaks > 0].median()
    order = ratios.argsort(descending=True).tolist()
    large = [index for index in order[:_MOST_LARGE] if ratios[index] > _LARGE]
    small = [index for index in reversed(order) if 0 < ratios[index] < 1 / _SMALL][:_MOST_SMALL]
    found = []
    for indices in filter(None, [large, *([each] for each in small)]):
        factors = torch.ones_like(ratios)
        factors[indices] = ratios[indices]
        # Without the large channels the range shrinks. A small one leaves it as it is.
        shrink = float((peaks / factors).max() / peaks.max())
        rounding = partial(_rescaled, axis, factors, shrink, use, seen)
        found.append(OddChannels(tuple(indices), float(ratios[indices[0]]), rounding))
    return found


def _rescaled(
    axis: int, factors: torch.Tensor, shrink: float, use: Use, seen: SiteStatistics, tensor: torch.Tensor
) -> torch.Tensor:
    even = tensor.movedim(axis, -1) / factors
    if grid := use.site.fixed_grid:
        step = grid[0] * shrink
        rounded = (even / step).round().clamp(seen.lowest - grid[1], seen.highest - grid[1]) * step
    else:
        dims = [-1] if seen.scale_count > 1 else list(range(even.dim()))
        span = even.amax(dims, keepdim=True).clamp(min=0) - even.amin(dims, keepdim=True).clamp(max=0)
        steps = (span / (seen.highest - seen.lowest)).clamp(min=1e-12)
        rounded = (even / steps).round() * steps
    return (rounded * factors).movedim(-1, axis).to(tensor.dtype).contiguous()
