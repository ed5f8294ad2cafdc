"""The precisions that a weight can be raised to, what each takes to store, and how it rounds."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from inspector.numerics.outputs import noise
from inspector.quantization.plan.result import FLOAT_LEVEL, Level
from inspector.quantization.sites import Site
from inspector.quantization.statistics import SiteStatistics
from inspector.replay.quantize_ops import choose_qparams_affine, dequantize_affine, quantize_affine

# Kernels take groups in multiples of 32, and 8-bit weights only per channel.
_GROUPS = (256, 128, 64, 32)
_GROUP_SCALE_BYTES, _CHANNEL_SCALE_BYTES = 2, 4
_SAMPLED = 2**15


@dataclass(frozen=True)
class Regrid:
    """Rounds a weight as its quantizer would, with a scale for each block. -1 stands for a whole axis."""

    block: tuple[int, ...]
    lowest: int
    highest: int
    is_symmetric: bool

    def __call__(self, weight: torch.Tensor) -> torch.Tensor:
        block = [whole if size < 0 else size for size, whole in zip(self.block, weight.shape, strict=True)]
        mapping = "SYMMETRIC" if self.is_symmetric else "ASYMMETRIC"
        grid = choose_qparams_affine(weight, mapping, block, torch.int8, self.lowest, self.highest)
        integers = quantize_affine(weight, block, *grid, torch.int8, self.lowest, self.highest)
        return dequantize_affine(integers, block, *grid, output_dtype=weight.dtype)


class StoredWeight:
    def __init__(self, site: Site, tensor: torch.Tensor, seen: SiteStatistics) -> None:
        self.site, self.tensor, self._seen = site, tensor, seen
        is_grouped = tensor.dim() == 2 and seen.scale_count > max(tensor.shape[0], 1) and not self._has_axis
        self.now = Level(seen.bits, tensor.numel() // seen.scale_count if is_grouped else 0)

    @property
    def _has_axis(self) -> bool:
        return self.site.dequantize.arg("axis") is not None

    @property
    def _is_blockwise(self) -> bool:
        """True for the weights of torchao's `quantize_`."""
        return self.site.dequantize.base_op == "dequantize_affine" and self.tensor.dim() == 2

    def levels(self) -> list[Level]:
        """Those between its present precision and float."""
        if self.now.bits >= 8 or self.tensor.dim() < 2:
            return []
        if not self._is_blockwise:
            return [] if self.now.group else [Level(8)]
        width = self.tensor.shape[1]
        groups = [each for each in _GROUPS if each < (self.now.group or width) and width % each == 0]
        return [*(Level(self.now.bits, each) for each in groups), Level(8)]

    def size(self, level: Level) -> int:
        if level == FLOAT_LEVEL:
            return self.tensor.nbytes
        if level.group:
            scales = self.tensor.numel() // level.group * _GROUP_SCALE_BYTES
        else:
            scales = (
                len(self.tensor) if self._is_blockwise else self._seen.scale_count
            ) * _CHANNEL_SCALE_BYTES
        return -(-self.tensor.numel() * level.bits // 8) + scales

    def rounding(self, level: Level) -> Regrid:
        highest = 2 ** (level.bits - 1) - 1
        if self._is_blockwise:
            return Regrid((1, level.group or -1), -highest - 1, highest, self._seen.is_symmetric)
        axis = self.site.dequantize.arg("axis")
        block = tuple(1 if dim == axis else -1 for dim in range(self.tensor.dim()))
        return Regrid(block, -highest, highest, self._seen.is_symmetric)

    def noise_left(self, level: Level) -> float:
        """The share of its present rounding noise that remains at this level, judged on some of its rows."""
        rows = self.tensor[:: max(self.tensor.numel() // _SAMPLED, 1)]
        now = self._seen.noises[0]
        return min(noise([self.rounding(level)(rows)], [rows]) / now, 1.0) if now else 1.0
