"""Holds each element to the rounding of what went into it, so that a large element excuses no other."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from inspector.numerics.metrics import Metrics

# One element may be off by this many times the share that the whole tensor may.
PEAK_FACTOR = 6
# In normally distributed values, the largest is less than this many times the lowest decile.
_EVEN_RANGE = 100
_SAMPLE = 512
# Of normally distributed values, about 1% are this far below the largest. Three times as many are a group.
_FAR_BELOW, _FAR_BELOW_SHARE = 1 / 300, 0.03
# An element that is off by this share of itself must be one in which terms cancel. Otherwise it is wrong.
_NOTABLE_SHARE = 5e-3
# Past this many times its limit, an element is wrong even if it is the only one.
_GROSS = 64


def magnitudes(tensor: Tensor) -> Tensor:
    """Zero for what is not finite, which the metrics judge."""
    if tensor.dtype not in (torch.float32, torch.float64) and not tensor.is_complex():
        tensor = tensor.float() if tensor.is_floating_point() else tensor.double()
    return tensor.abs().nan_to_num_(0, 0, 0)


def differences(actual: Tensor, expected: Tensor) -> Tensor:
    if actual.dtype == expected.dtype == torch.int64:
        # Above 2**53 two integers can round to one float.
        return magnitudes(actual - expected).maximum(magnitudes(actual.double() - expected.double()))
    if actual.dtype != expected.dtype or actual.element_size() < 4 or not actual.is_floating_point():
        wide = torch.complex128 if actual.is_complex() or expected.is_complex() else torch.float64
        actual, expected = actual.to(wide), expected.to(wide)
    return magnitudes(actual - expected)


def is_evenly_within(actual: Tensor, expected: Tensor, floor: float, error: Metrics) -> bool:
    """A quick test, for a tensor that is within its floor as a whole. False only asks for a measurement."""
    if error.is_exact:
        return True
    size, gap = magnitudes(expected), differences(actual, expected) - torch.finfo(torch.float32).tiny
    small = _small_size(size.reshape(-1)[:: size.numel() // _SAMPLE | 1], error.reference_peak)
    share = PEAK_FACTOR * floor
    if (
        error.largest_error > share * _EVEN_RANGE * small
        and (gap > share * size.clamp(min=_EVEN_RANGE * small)).any()
    ):
        return False
    # Terms cancel in a predictable share of the elements. More than that is a group with a scale of its own.
    notable = max(_NOTABLE_SHARE, 10 * floor)
    return int((gap > notable * size).count_nonzero()) <= error.count * min(3 * error.rel_l2 / notable, 0.01)


def _small_size(sample: Tensor, peak: float) -> float:
    """The lowest decile of the magnitudes. Where many are far below the peak, as beside a mask, of those."""
    sample = sample[sample > 0]
    far_below = sample[sample < peak * _FAR_BELOW]
    sample = far_below if len(far_below) > _FAR_BELOW_SHARE * len(sample) else sample
    return float(sample.kthvalue(len(sample) // 10 + 1).values) if len(sample) else 0.0


@dataclass(frozen=True)
class ElementLimits:
    limits: Tensor
    # How many elements may pass their limit, since no replay happened to push them over a kink or a tie.
    strays: int = 0
    # The elements that the replays did move. None of these may stray far.
    moved: Tensor | None = None
    # The L2 norm of all that passes the limits may be this, where flipped ties can land on any element.
    pooled: float = 0.0

    def wrong(self, actual: Tensor, expected: Tensor) -> Tensor | None:
        """The elements that rounding does not explain, or `None` if it explains all."""
        gap = differences(actual, expected)
        past = gap > self.limits
        count = int(past.count_nonzero())
        if not count or float((gap - self.limits)[past].double().norm()) <= self.pooled:
            return None
        is_gross = self.moved is not None and bool((self.moved & (gap > _GROSS * self.limits)).any())
        return past if is_gross or count > self.strays else None

    def plus(self, other: ElementLimits) -> ElementLimits:
        moved = other.moved if self.moved is None else self.moved
        return ElementLimits(
            self.limits + other.limits, max(self.strays, other.strays), moved, self.pooled + other.pooled
        )
