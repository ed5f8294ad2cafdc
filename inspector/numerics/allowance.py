"""How much of an own error rounding explains: a cheap floor first, a measurement where that fails."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from inspector.ir.graph import Node
from inspector.numerics.elements import PEAK_FACTOR, ElementLimits
from inspector.numerics.families import DIVIDES, Family, family_of
from inspector.numerics.metrics import Metrics
from inspector.numerics.rounding import EPS, Policy, epsilon, requantizes, term_count
from inspector.replay.evaluate import Apply

# For each family: ulps, and ulps for each square root of the number of terms.
_FLOORS = {
    Family.MOVES: (0, 0.0),
    Family.STEP: (0, 0.0),
    Family.QUANTIZE: (0, 0.0),
    Family.ARITHMETIC: (2, 0.0),
    Family.FUNCTION: (8, 0.0),
    Family.SUM: (8, 0.5),
    Family.PRODUCT: (8, 0.5),
    Family.SOFTMAX: (16, 0.5),
    Family.NORM: (32, 3.0),
    Family.OTHER: (32, 1.0),
}


@dataclass(frozen=True)
class Allowance:
    """Bounds on the error's L2 norm, on its largest element and on its bias, in the tensor's units."""

    norm: float
    peak: float
    covers_nonfinite: bool = False
    bias: float = math.inf
    elements: ElementLimits | None = None
    # The tensor's relative error against the nearest replay that has no random error in it.
    nearest: float = math.inf

    def admits(self, error: Metrics) -> bool:
        return (
            (self.covers_nonfinite or not error.mismatched)
            and error.error_norm <= self.norm
            and error.largest_error <= self.peak
            and max(error.scale_bias, error.offset_bias) <= self.bias
        )

    def widened(self, other: Allowance) -> Allowance:
        return replace(other, norm=max(self.norm, other.norm), peak=max(self.peak, other.peak))


def floor_allowance(relative: float, error: Metrics) -> Allowance:
    # Many devices flush subnormal numbers to zero.
    flushed = torch.finfo(torch.float32).tiny
    return Allowance(
        relative * error.reference_norm + flushed * math.sqrt(error.count),
        PEAK_FACTOR * relative * error.reference_peak + flushed,
    )


@dataclass
class Floor:
    """An interceptor that adds up, over the nodes of a replay, the relative error that each may make."""

    policy: Policy
    quantizes: bool = False
    requantizes_in_fixed_point: bool = False
    # True where a node computes in fewer than 32 bits.
    is_narrow: bool = False
    # The smallest normal number of the narrowest type in use. A device may flush smaller ones to zero.
    tiny: float = torch.finfo(torch.float32).tiny
    _squares: float = field(default=0.0, repr=False)

    def __call__(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        results, family, numerics = apply(args), family_of(node), self.policy(node)
        if family is Family.QUANTIZE:
            self.quantizes = True
            self.requantizes_in_fixed_point |= requantizes(node, numerics)
        first = results[0]
        if isinstance(first, torch.Tensor) and (first.is_floating_point() or first.is_complex()):
            ulps, growth = _FLOORS[Family.ARITHMETIC if node.base_op in DIVIDES else family]
            root = math.sqrt(term_count(node, family, args, first)) if growth else 0.0
            eps = epsilon(first.real.dtype if first.is_complex() else first.dtype, numerics.epsilon)
            if first.dtype == torch.float16 or numerics.precision == "float16":
                self.tiny = torch.finfo(torch.float16).tiny
            self.is_narrow |= eps > EPS
            if eps <= EPS:
                self._squares += ((ulps + growth * root) * eps) ** 2
            elif ulps or numerics.epsilon:
                # In a narrow type, a function's error is that of rounding its result.
                self._squares += ((1 + 0.1 * root) * eps) ** 2
        return results

    @property
    def relative(self) -> float:
        return math.sqrt(self._squares)
