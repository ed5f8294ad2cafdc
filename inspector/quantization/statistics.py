"""Noise and ranges, gathered over samples. Each sample counts the same, however large its values are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

import torch

from inspector.numerics.outputs import noise
from inspector.quantization.sites import Rounded

# This share of a tensor's values, at each end, counts as its outliers.
_TAIL = 0.001
_MAX_SORTED = 2**16


def decibels(power: float) -> float:
    return -10 * math.log10(power) if power else math.inf


@dataclass
class SiteStatistics:
    """Of the float model's values at one site, with one entry a sample."""

    bits: int = 0
    lowest: int = 0
    highest: int = 0
    scale_count: int = 1
    noises: list[float] = field(default_factory=list)
    clipped: list[float] = field(default_factory=list)
    used: list[float] = field(default_factory=list)
    extremes: list[tuple[float, float]] = field(default_factory=list)
    bulk: list[tuple[float, float]] = field(default_factory=list)
    is_symmetric: bool = True
    # The largest magnitude in each channel, for both axes that channels can lie on: 1 and -1.
    peaks: dict[int, torch.Tensor] = field(default_factory=dict)

    def add(self, tensor: torch.Tensor, grid: Rounded) -> None:
        self.bits, self.lowest, self.highest = grid.bits, grid.lowest, grid.highest
        self.scale_count, self.is_symmetric = grid.scale_count, not grid.zero.any()
        self.noises.append(noise([grid.real], [tensor]))
        tensor = tensor.float().nan_to_num() if tensor.numel() else torch.zeros(1)
        steps = (tensor / grid.step).add_(grid.zero)
        low, high = map(float, steps.aminmax())
        # A symmetric grid puts its largest value at exactly half a step beyond the last.
        least, most = grid.lowest - 0.501, grid.highest + 0.501
        beyond = 0 if least <= low and high <= most else ((steps < least) | (steps > most)).count_nonzero()
        self.clipped.append(int(beyond) / steps.numel())
        low, high = (min(max(each, grid.lowest), grid.highest) for each in (low, high))
        self.used.append((high - low) / max(grid.highest - grid.lowest, 1))
        self.extremes.append((float(tensor.min()), float(tensor.max())))
        ordered = tensor.reshape(-1)[:: (tensor.numel() // _MAX_SORTED) | 1].sort().values
        tail = int(len(ordered) * _TAIL)
        self.bulk.append((float(ordered[tail]), float(ordered[-1 - tail])))

    def add_channels(self, tensor: torch.Tensor) -> None:
        for axis in (1, -1) if tensor.dim() > 1 and tensor.numel() else ():
            peaks = tensor.float().abs().movedim(axis, 0).flatten(1).amax(1)
            earlier = self.peaks.get(axis, peaks)
            # An axis whose size varies holds no channels.
            self.peaks[axis] = peaks.maximum(earlier) if earlier.shape == peaks.shape else torch.zeros(0)

    @property
    def sqnr_db(self) -> float:
        return decibels(fmean(self.noises))

    @property
    def clipped_share(self) -> float:
        return fmean(self.clipped)

    @property
    def range_used(self) -> float:
        return median(self.used)

    @property
    def seen(self) -> tuple[float, float]:
        return min(low for low, _ in self.extremes), max(high for _, high in self.extremes)


def typical(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return median(low for low, _ in ranges), median(high for _, high in ranges)
