"""Measures how far rounding moves a tensor: replays it in several ways that are all correct."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from inspector.ir.graph import Graph
from inspector.numerics.allowance import Allowance, Floor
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
# A requantizing kernel may round this share of its results, and a few more, to the neighboring step.
_FLIPPED_SHARE, _FLIPPED_FEW = 0.01, 2
# Unbiased noise has a bias of 1 / sqrt(n) of its norm. We allow this many of those, and any bias that is
# less than this share of the tensor.
_BIAS_DEVIATIONS, _LEAST_BIAS = 8, 1e-3


@dataclass
class _Spread:
    """How far the replays of one tensor are from the plain one, in real units."""

    plain: torch.Tensor
    grid: Grid | None
    norm: float = 0.0
    peak: float = 0.0
    bias: float = 0.0
    nudges: int = 0
    # The elements that rounding can make NaN or infinite, or finite.
    unstable: torch.Tensor | None = None

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.grid.real(tensor) if self.grid else tensor

    def add(self, other: torch.Tensor, *, is_nudged: bool) -> None:
        error = compare(self.real(other), self.real(self.plain))
        self.norm, self.peak = max(self.norm, error.error_norm), max(self.peak, error.largest_error)
        self.bias = max(self.bias, error.scale_bias, error.offset_bias)
        self.nudges += is_nudged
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
        self._spreads = {name: _Spread(each, grid_of(graph, name)) for name, each in tensors.items()}
        self._directions: list[int] = []
        self._nudge(_FIRST_DIRECTIONS)
        # Beside a quantizer's flips, float rounding is too small to count.
        for interceptor in () if floor.quantizes else (partial(in_float64, graph), in_sequence):
            self._add(interceptor, is_nudged=False)

    def allowance(self, name: str, actual: torch.Tensor) -> Allowance:
        """`actual` is in real units."""
        spread = self._spreads[name]
        error = compare(actual, spread.real(spread.plain))
        limits = self._limits(spread, actual, error)
        # One flipped tie can make most of a quantized tensor's error, so three replays say little.
        is_uncertain = self._floor.quantizes or actual.numel() < _FEW_ELEMENTS
        if is_uncertain and not limits.admits(error) and len(self._directions) == len(_FIRST_DIRECTIONS):
            self._nudge(_MORE_DIRECTIONS)
            limits = self._limits(spread, actual, error)
        if not spread.nudges:
            raise ArithmeticError("no varied replay gave a result")
        return limits

    def _nudge(self, directions: Iterable[int]) -> None:
        for direction in directions:
            self._add(
                Nudge(len(self._directions), direction, self._floor.policy, self._graph), is_nudged=True
            )
            self._directions.append(direction)

    def _add(self, interceptor: Interceptor, *, is_nudged: bool) -> None:
        for name, other in self._replay(interceptor).items():
            if name in self._spreads and comparable(other, self._spreads[name].plain):
                self._spreads[name].add(other, is_nudged=is_nudged)

    def _limits(self, spread: _Spread, actual: torch.Tensor, error: Metrics) -> Allowance:
        covered = spread.unstable is not None and bool(
            spread.unstable[disagree_on_nonfinite(actual, spread.plain)].all()
        )
        if not self._floor.quantizes:
            return Allowance(_MARGIN * spread.norm, _MARGIN * spread.peak, covered)
        step = spread.grid.scale * 1.001 if spread.grid and self._floor.requantizes_in_fixed_point else 0.0
        flips = step * math.sqrt(_FLIPPED_FEW + _FLIPPED_SHARE * actual.numel())
        by_chance = _BIAS_DEVIATIONS * error.error_norm / math.sqrt(max(error.count, 1))
        least = max(_LEAST_BIAS, self._floor.relative) * error.reference_norm
        # Flips that all go one way are a bias too.
        bias = max(_MARGIN * spread.bias, by_chance, least, flips * math.sqrt(_FLIPPED_SHARE))
        return Allowance(
            max(_QUANTIZED_MARGIN * spread.norm, flips), max(_MARGIN * spread.peak, step), covered, bias
        )
