"""How much of an own error rounding explains: a cheap floor first, a measurement where that fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from inspector.ir.graph import Graph, Node
from inspector.numerics.families import Family, family_of, term_count
from inspector.numerics.grids import grid_of
from inspector.numerics.metrics import Metrics, comparable, compare, disagree_on_nonfinite
from inspector.numerics.rounding import EPS, Nudge, Policy, epsilon, in_float64
from inspector.replay.evaluate import Apply, Interceptor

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
# A correct device may be this many times as far off as the farthest of a few replays.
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


def floor_allowance(relative: float, error: Metrics) -> Allowance:
    # Many devices flush subnormal numbers to zero.
    flushed = torch.finfo(torch.float32).tiny
    return Allowance(
        relative * error.reference_norm + flushed * math.sqrt(error.count),
        _PEAK_FACTOR * relative * error.reference_peak + flushed,
    )


@dataclass
class Floor:
    """An interceptor that adds up, over the nodes of a replay, the relative error that each may make."""

    policy: Policy
    quantizes: bool = False
    requantizes_in_fixed_point: bool = False
    _squares: float = field(default=0.0, repr=False)

    def __call__(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        results, family, numerics = apply(args), family_of(node), self.policy(node)
        if family is Family.QUANTIZE:
            self.quantizes = True
            self.requantizes_in_fixed_point |= numerics.fixed_point
        first = results[0]
        if isinstance(first, torch.Tensor) and (first.is_floating_point() or first.is_complex()):
            ulps, growth = _FLOORS[family]
            root = math.sqrt(term_count(node, family, args, first)) if growth else 0.0
            eps = epsilon(first.real.dtype if first.is_complex() else first.dtype, numerics.epsilon)
            if eps <= EPS:
                self._squares += ((ulps + growth * root) * eps) ** 2
            elif ulps or numerics.epsilon:
                # In a narrow type, a function's error is that of rounding its result.
                self._squares += ((1 + 0.1 * root) * eps) ** 2
        return results

    @property
    def relative(self) -> float:
        return math.sqrt(self._squares)


@dataclass
class Spread:
    """How far the varied replays of one tensor are from the plain one, in real units."""

    reference: torch.Tensor
    margin: float
    # The distance between quantized values, where a kernel may round to the neighboring one.
    step: float
    norm: float = 0.0
    peak: float = 0.0
    nudges: int = 0
    # The elements that rounding can make NaN or infinite, or finite.
    unstable: torch.Tensor | None = None

    def add(self, other: torch.Tensor, *, is_nudged: bool) -> None:
        error = compare(other, self.reference)
        self.norm, self.peak = max(self.norm, error.error_norm), max(self.peak, error.largest_error)
        self.nudges += is_nudged
        if error.mismatched and is_nudged:
            differing = disagree_on_nonfinite(other, self.reference)
            self.unstable = differing if self.unstable is None else self.unstable | differing

    def allowance_for(self, actual: torch.Tensor) -> Allowance:
        if not self.nudges:
            raise ArithmeticError("no varied replay gave a result")
        flips = self.step * math.sqrt(_FLIPPED_FEW + _FLIPPED_SHARE * self.reference.numel())
        covered = self.unstable is not None and bool(
            self.unstable[disagree_on_nonfinite(actual, self.reference)].all()
        )
        return Allowance(max(self.margin * self.norm, flips), max(_MARGIN * self.peak, self.step), covered)


def measure(
    graph: Graph,
    replay: Callable[[Interceptor], Mapping[str, Any]],
    plain: Mapping[str, torch.Tensor],
    floor: Floor,
) -> dict[str, Spread]:
    """Replays in float64, and with each node erring as a correct kernel may."""
    spreads, grids = {}, {name: grid_of(graph, name) for name in plain}
    for name, tensor in plain.items():
        grid = grids[name]
        spreads[name] = Spread(
            grid.real(tensor) if grid else tensor,
            _QUANTIZED_MARGIN if floor.quantizes else _MARGIN,
            grid.scale * 1.001 if grid and floor.requantizes_in_fixed_point else 0.0,
        )
    few = min(tensor.numel() for tensor in plain.values()) < _FEW_ELEMENTS
    nudges = [Nudge(seed, way, floor.policy) for seed, way in enumerate(_DIRECTIONS + (0,) * (9 * few))]
    interceptors: list[Interceptor] = [partial(in_float64, graph), *nudges]
    for interceptor in interceptors:
        for name, other in replay(interceptor).items():
            if name in spreads and comparable(other, plain[name]):
                grid = grids[name]
                spreads[name].add(grid.real(other) if grid else other, is_nudged=interceptor in nudges)
    return spreads
