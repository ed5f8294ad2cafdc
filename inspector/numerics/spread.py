"""Measures how far rounding moves a tensor: replays it in several ways that are all correct."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch

from inspector.ir.graph import Graph
from inspector.numerics.allowance import Allowance, Floor, floor_allowance
from inspector.numerics.elements import PEAK_FACTOR, ElementLimits, differences, magnitudes
from inspector.numerics.grids import Grid, grid_of
from inspector.numerics.in_sequence import in_sequence
from inspector.numerics.metrics import Metrics, comparable, compare, disagree_on_nonfinite
from inspector.numerics.rounding import Nudge, in_float64
from inspector.replay.evaluate import Interceptor

# A correct device may be this many times as far off as the farthest replay.
_MARGIN, _QUANTIZED_MARGIN = 4.0, 2.0
# The first replays send near-ties up, down and at random. The others are made where few numbers decide.
_FIRST_DIRECTIONS, _MORE_DIRECTIONS = (1, -1, 0), (0,) * 9
_FEW_ELEMENTS = 64
# The replays that an estimate leaves out may be this many times as far off as those that it makes.
_HEADROOM = 1.5
# A requantizing kernel may round this share of its results, and a few more, to the neighboring step.
_FLIPPED_SHARE, _FLIPPED_FEW = 0.01, 2
# Unbiased noise has a bias of 1 / sqrt(n) of its norm. We allow this many of those, and any bias that is
# less than this share of the tensor.
_BIAS_DEVIATIONS, _LEAST_BIAS = 8, 1e-3
# One element's spread comes from few replays, so its margin is wider than the whole tensor's.
_ELEMENT_MARGIN = 16.0
# A few elements, and this share of them all, may lie on a kink that no replay pushed them over.
_FEW_STRAYS, _STRAY_SHARE = 2, 0.002


@dataclass
class _Spread:
    """How far the replays of one tensor are from the plain one, in real units."""

    plain: torch.Tensor
    grid: Grid | None
    floor: Floor
    # The plain tensor's L2 norm without masks, as the metrics count it. Zero until a replay differs.
    size: float = 0.0
    norm: float = 0.0
    peak: float = 0.0
    bias: float = 0.0
    nudges: int = 0
    # The farthest that each element moved, and the largest L2 norm of the moves beyond `own_share`.
    # An estimate needs neither, so the latest replay waits in `pending` until they are asked for.
    by_element: torch.Tensor | None = None
    excess: float = 0.0
    pending: torch.Tensor | None = None
    # The elements that rounding can make NaN or infinite, or finite.
    unstable: torch.Tensor | None = None

    @property
    def is_real(self) -> bool:
        """False for integers and booleans that stand for themselves."""
        return self.grid is not None or self.plain.is_floating_point() or self.plain.is_complex()

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.grid.real(tensor) if self.grid else tensor

    @cached_property
    def own_share(self) -> torch.Tensor:
        """What each element may be off by for its own magnitude."""
        return PEAK_FACTOR * self.floor.relative * magnitudes(self.real(self.plain)) + self.floor.tiny

    def fold(self) -> None:
        if self.pending is not None:
            moves, self.pending = differences(self.real(self.pending), self.real(self.plain)), None
            self.by_element = moves if self.by_element is None else self.by_element.maximum(moves)
            if self.floor.quantizes:
                self.excess = max(self.excess, float((moves - self.own_share).clamp_(min=0).double().norm()))

    def element_limits(self, flips: float) -> ElementLimits:
        self.fold()
        moves = torch.zeros(()) if self.by_element is None else self.by_element
        if not self.is_real:
            # An integer is exact, unless a replay shows that rounding decides it.
            return ElementLimits((moves > 0) * self.peak)
        if self.floor.quantizes:
            return ElementLimits(self.own_share, pooled=max(_QUANTIZED_MARGIN * self.excess, flips))
        strays = _FEW_STRAYS + int(_STRAY_SHARE * self.plain.numel())
        return ElementLimits(self.own_share + _ELEMENT_MARGIN * moves, strays, moves > 0)

    def add(self, other: torch.Tensor, *, is_nudged: bool) -> None:
        error = compare(self.real(other), self.real(self.plain))
        self.norm, self.peak = max(self.norm, error.error_norm), max(self.peak, error.largest_error)
        self.size = max(self.size, error.reference_norm)
        self.bias = max(self.bias, error.scale_bias, error.offset_bias)
        self.nudges += is_nudged
        self.fold()
        self.pending = other
        if error.mismatched and is_nudged:
            differing = disagree_on_nonfinite(other, self.plain)
            self.unstable = differing if self.unstable is None else self.unstable | differing


class Spreads:
    """For all the tensors of one replay, which are measured together."""

    def __init__(
        self,
        graph: Graph,
        replay: Callable[[Interceptor], Mapping[str, Any]],
        plain: Mapping[str, Any],
        floor: Floor,
    ) -> None:
        self._graph, self._replay, self._floor = graph, replay, floor
        tensors = {name: each for name, each in plain.items() if isinstance(each, torch.Tensor)}
        self._spreads = {name: _Spread(each, grid_of(graph, name), floor) for name, each in tensors.items()}
        self._directions: list[int] = []
        self._others: list[Mapping[str, Any]] | None = None

    def allowance(self, name: str, actual: torch.Tensor) -> Allowance:
        """`actual` is in real units."""
        spread, plain = self._spreads[name], self._spreads[name].real(self._spreads[name].plain)
        self._nudge(_FIRST_DIRECTIONS[len(self._directions) :])
        if self._others is None:
            # Beside a quantizer's flips, float rounding is too small to count.
            ways = () if self._floor.quantizes else (partial(in_float64, self._graph), in_sequence)
            self._others = [self._add(each, is_nudged=False) for each in ways]
        error = compare(actual, plain)
        limits = self._limits(spread, actual, error)
        if len(self._directions) == len(_FIRST_DIRECTIONS):
            # One flipped tie can make most of a quantized tensor's error, so three replays say little.
            is_uncertain = self._floor.quantizes or actual.numel() < _FEW_ELEMENTS
            fits_as_a_whole = floor_allowance(self._floor.relative, error).widened(limits).admits(error)
            assert limits.elements is not None
            if limits.elements.wrong(actual, plain) is not None if fits_as_a_whole else is_uncertain:
                self._nudge(_MORE_DIRECTIONS)
                limits = self._limits(spread, actual, error)
        if not spread.nudges:
            raise ArithmeticError("no varied replay gave a result")
        others = (each[name] for each in self._others if comparable(each[name], actual))
        return replace(
            limits, nearest=min((compare(actual, each).rel_l2 for each in others), default=math.inf)
        )

    def estimate(self, name: str) -> float | None:
        """An upper estimate of the allowed relative error, from few replays. `None` for a tensor of zeros."""
        spread = self._spreads[name]
        directions: tuple[int, ...]
        if self._floor.quantizes:
            # Any replay that `allowance` makes may flip a tie, and it would then accept that much.
            directions = (*_FIRST_DIRECTIONS, *_MORE_DIRECTIONS)
        else:
            directions = _FIRST_DIRECTIONS if spread.plain.numel() < _FEW_ELEMENTS else _FIRST_DIRECTIONS[:1]
        self._nudge(directions[len(self._directions) :])
        if not (norm := self._norm(spread)):
            return 0.0
        size = spread.size or float(magnitudes(spread.real(spread.plain)).double().norm())
        return _HEADROOM * norm / size if size else None

    def _nudge(self, directions: Iterable[int]) -> None:
        for direction in directions:
            self._add(
                Nudge(len(self._directions), direction, self._floor.policy, self._graph), is_nudged=True
            )
            self._directions.append(direction)

    def _add(self, interceptor: Interceptor, *, is_nudged: bool) -> Mapping[str, Any]:
        results = self._replay(interceptor)
        for name, other in results.items():
            if name in self._spreads and comparable(other, self._spreads[name].plain):
                self._spreads[name].add(other, is_nudged=is_nudged)
        return results

    def _limits(self, spread: _Spread, actual: torch.Tensor, error: Metrics) -> Allowance:
        covered = spread.unstable is not None and bool(
            spread.unstable[disagree_on_nonfinite(actual, spread.plain)].all()
        )
        step, flips = self._flips(spread)
        limits = Allowance(
            self._norm(spread),
            max(_MARGIN * spread.peak, step),
            covered,
            elements=spread.element_limits(flips),
        )
        if not self._floor.quantizes:
            return limits
        by_chance = _BIAS_DEVIATIONS * error.error_norm / math.sqrt(max(error.count, 1))
        least = max(_LEAST_BIAS, self._floor.relative) * error.reference_norm
        # Flips that all go one way are a bias too.
        return replace(
            limits, bias=max(_MARGIN * spread.bias, by_chance, least, flips * math.sqrt(_FLIPPED_SHARE))
        )

    def _norm(self, spread: _Spread) -> float:
        margin = _QUANTIZED_MARGIN if self._floor.quantizes else _MARGIN
        return max(margin * spread.norm, self._flips(spread)[1])

    def _flips(self, spread: _Spread) -> tuple[float, float]:
        """The step by which a kernel that we do not imitate may be off, and the L2 norm of all such steps."""
        step = spread.grid.scale * 1.001 if spread.grid and self._floor.requantizes_in_fixed_point else 0.0
        return step, step * math.sqrt(_FLIPPED_FEW + _FLIPPED_SHARE * spread.plain.numel())
