"""How much of an own error rounding explains: a cheap floor first, a measurement where that fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from inspector.ir.graph import Node
from inspector.numerics.families import Family, family_of, term_count
from inspector.numerics.grids import Grid
from inspector.numerics.metrics import Metrics, compare, disagree_on_nonfinite
from inspector.numerics.rounding import EPS, Apply, Nudge, epsilon, in_float64
from inspector.replay.evaluate import Interceptor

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
# One element may be off by this many times the share that the whole tensor may.
_PEAK_FACTOR = 6
# How far beyond the widest of a few replays a correct device is still expected to be.
_MARGIN, _QUANTIZED_MARGIN = 4.0, 2.0
_FEW_ELEMENTS = 64
_DIRECTIONS = (1, -1, 0)
# A requantizing kernel may round this share of its results, and a few more, to the neighboring step.
_FLIPPED_SHARE, _FLIPPED_FEW = 0.01, 2


@dataclass(frozen=True)
class Allowance:
    """Bounds on the error's L2 norm and on its largest element, in the tensor's units."""

    norm: float
    peak: float
    covers_nonfinite: bool = False

    def admits(self, error: Metrics) -> bool:
        return (
            (self.covers_nonfinite or not error.mismatched)
            and error.error_norm <= self.norm
            and error.largest_error <= self.peak
        )

    def widened(self, other: Allowance) -> Allowance:
        return Allowance(max(self.norm, other.norm), max(self.peak, other.peak), other.covers_nonfinite)


@dataclass
class Floor:
    """An interceptor that adds up, over the nodes of a replay, the relative error that each may make."""

    declared: float = 0.0
    quantizes: bool = False
    _squares: float = field(default=0.0, repr=False)

    def __call__(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        results = apply(args)
        family = family_of(node)
        self.quantizes |= family is Family.QUANTIZE
        if isinstance(results[0], torch.Tensor) and (
            results[0].is_floating_point() or results[0].is_complex()
        ):
            ulps, growth = _FLOORS[family]
            root = math.sqrt(term_count(node, family, args, results[0])) if growth else 0.0
            eps = epsilon(
                results[0].real.dtype if results[0].is_complex() else results[0].dtype, self.declared
            )
            if eps <= EPS:
                self._squares += ((ulps + growth * root) * eps) ** 2
            elif ulps or self.declared:
                # In a narrow type a function is as good as its last rounding.
                self._squares += ((1 + 0.1 * root) * eps) ** 2
        return results

    @property
    def relative(self) -> float:
        return math.sqrt(self._squares)

    def allowance(self, error: Metrics) -> Allowance:
        # Many devices flush subnormal numbers to zero.
        flushed = torch.finfo(torch.float32).tiny
        return Allowance(
            self.relative * error.reference_norm + flushed * math.sqrt(error.count),
            _PEAK_FACTOR * self.relative * error.reference_peak + flushed,
        )


@dataclass(frozen=True)
class Compared:
    """In real units, where there is a grid."""

    device: torch.Tensor
    reference: torch.Tensor
    grid: Grid | None


def measure(
    replay: Callable[[Interceptor], Mapping[str, Any]],
    targets: Mapping[str, Compared],
    floor: Floor,
    *,
    in_delegate: bool,
) -> dict[str, Allowance]:
    """The spread between replays in float64 and with values nudged by a rounding."""
    few = min(each.reference.numel() for each in targets.values()) < _FEW_ELEMENTS
    directions = _DIRECTIONS + (0,) * (9 if few else 0)
    nudges = [
        Nudge(seed, direction, floor.declared, in_delegate) for seed, direction in enumerate(directions)
    ]
    norms, peaks = dict.fromkeys(targets, 0.0), dict.fromkeys(targets, 0.0)
    unexplained = {
        value: disagree_on_nonfinite(each.device, each.reference) for value, each in targets.items()
    }
    interceptors: list[Interceptor] = [in_float64, *nudges]
    for interceptor in interceptors:
        results = replay(interceptor)
        for value, each in targets.items():
            other = results[value]
            if isinstance(other, torch.Tensor) and other.shape == each.reference.shape:
                spread = compare(each.grid.real(other) if each.grid else other, each.reference)
                norms[value] = max(norms[value], spread.error_norm)
                peaks[value] = max(peaks[value], spread.largest_error)
                if spread.mismatched and interceptor is not in_float64:
                    unexplained[value] &= ~disagree_on_nonfinite(other, each.reference)
    margin = _QUANTIZED_MARGIN if floor.quantizes else _MARGIN
    allowances = {}
    for value, each in targets.items():
        step = each.grid.scale * 1.001 if each.grid and floor.quantizes and in_delegate else 0.0
        flips = step * math.sqrt(_FLIPPED_FEW + _FLIPPED_SHARE * each.reference.numel())
        allowances[value] = Allowance(
            max(margin * norms[value], flips), max(_MARGIN * peaks[value], step), not unexplained[value].any()
        )
    return allowances
