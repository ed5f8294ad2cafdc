"""Replays a later graph beside the values of an earlier one.

A value that agrees is replaced by the earlier graph's, so every error is a node's own and rounding ties
cannot grow. A value that differs is carried on, since a later node may cancel the difference.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch

from inspector.ir.graph import ExportedGraph, Node
from inspector.numerics.allowance import Allowance, Floor, floor_allowance
from inspector.numerics.elements import PEAK_FACTOR, ElementLimits, magnitudes
from inspector.numerics.judgment import Expectation, Judgment, is_within_floor, judge
from inspector.numerics.metrics import Metrics, compare
from inspector.numerics.replay import replay_of, strict
from inspector.numerics.ties import picks_positions
from inspector.replay.evaluate import Evaluator
from inspector.replay.from_torch import tensor_lookup
from inspector.stages.frozen import varying_values
from inspector.stages.pairs import Pairs

# A difference has canceled, and not just been diluted, when it falls to this share of itself at once.
_CANCELED = 0.05
# Values that no input affects are kept and compared up to this size. Larger ones are forms of a weight.
_MAX_CONSTANT = 2**16
_PROBES, _PROBE_TOLERANCE = 16, 1e-3


class GraphValues:
    """Values of one graph. One that is not held, such as a weight, is loaded or computed on request."""

    def __init__(self, program: ExportedGraph, inputs: Mapping[str, Any], evaluator: Evaluator) -> None:
        self.graph, self.evaluator = program.graph, evaluator
        self.values: dict[str, Any] = dict(inputs)
        self.varying = varying_values(program)
        self._weights = evaluator.weights_of(program, tensor_lookup(program))

    def __call__(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        nodes = self.graph.cone([name], self.values.__contains__)
        return self.evaluator.nodes(nodes, self, [name])[name] if nodes else self._weights(name)

    def is_worth_holding(self, node: Node) -> bool:
        metas = [self.graph.tensors.get(name) for name in node.outputs]
        sizes = [math.prod(size or 1 for size in meta.sizes) for meta in metas if meta]
        return bool(self.varying.intersection(node.inputs)) or max(sizes, default=0) <= _MAX_CONSTANT

    def run(self) -> GraphValues:
        for node in filter(self.is_worth_holding, self.graph.nodes):
            self.values.update(zip(node.outputs, self.evaluator.node(node, self), strict=True))
        return self


@dataclass(frozen=True)
class Difference:
    """`value` of the later graph is not `expected` of the earlier one."""

    value: str
    expected: str
    judgment: Judgment


@dataclass(frozen=True)
class _Drift:
    """What a value has gathered since the last values that agreed."""

    squared_floor: float = 0.0
    # The relative error of the nearest value before it that differed.
    error: float | None = None

    @property
    def floor(self) -> float:
        # Both graphs round.
        return 2 * math.sqrt(self.squared_floor)


class Lockstep:
    def __init__(
        self, before: GraphValues, after: GraphValues, pairs: Pairs, outputs: Mapping[str, str]
    ) -> None:
        self.before, self.after, self._pairs, self._outputs = before, after, pairs, outputs
        # Values of the later graph that agree or were overruled, and values of the earlier one that were met.
        self.settled: set[str] = set()
        self.met: set[str] = set()
        self.differences: dict[str, Difference] = {}
        self._by_shape: dict[Any, list[tuple[str, torch.Tensor]]] = {}
        for name, value in before.values.items():
            if isinstance(value, torch.Tensor) and value.numel() > 1:
                self._by_shape.setdefault((value.shape, value.dtype), []).append((name, _probe(value)))

    def overrule(self, difference: Difference) -> None:
        self._settle(difference.value, difference.expected)

    def run(self) -> None:
        """Evaluates all that is not settled yet."""
        after = self.after
        self.differences = {}
        drifts: dict[str, _Drift] = {}
        nodes = list(
            filter(after.is_worth_holding, after.graph.cone(self._outputs, self.settled.__contains__))
        )
        for node in nodes:
            floor = Floor(strict)
            results = after.evaluator.node(node, after, floor)
            earlier = [drifts[name] for name in node.inputs if name in drifts]
            drift = _Drift(
                floor.relative**2 + max((each.squared_floor for each in earlier), default=0.0),
                max((each.error for each in earlier if each.error is not None), default=None),
            )
            for name, result in zip(node.outputs, results, strict=True):
                if name not in self.settled:
                    after.values[name] = result
                    if left := self._check(node, name, result, drift):
                        drifts[name] = left

    def _check(self, node: Node, name: str, result: Any, drift: _Drift) -> _Drift | None:
        """None where the value agrees."""
        if not isinstance(result, torch.Tensor):
            return drift
        known = self.before.values
        errors = {
            each: compare(result, known[each])
            for each in self._pairs.expected(node, name)
            if _are_alike(result, known.get(each))
        }
        expected = min(errors, key=lambda each: errors[each].rel_l2, default=None)
        if expected is not None:
            is_fresh = _is_fresh(errors[expected], drift)
            judgment = Judgment(True, errors[expected])
            if is_fresh or name in self._outputs:
                judgment = judge(
                    result, self._expectation(name, expected, drift, is_fresh), error=judgment.error
                )
            if not judgment.failed:
                self._settle(name, expected)
                return None
        if name not in self._outputs or drift.error is None:
            equal = self._equal_values(name, result, drift)
            self.met.update(equal)
            # A value that only equals an earlier one than it should is the trace of a dropped operator.
            if equal and name not in self._outputs and (expected is None or drift.error is not None):
                self._settle(name, equal[-1])
                return None
        if expected is None:
            return drift
        self.differences[name] = Difference(name, expected, judgment)
        return _Drift(drift.squared_floor, errors[expected].rel_l2)

    def _settle(self, name: str, expected: str) -> None:
        mine, theirs = self.after.values[name], self.before.values[expected]
        if mine.stride() != theirs.stride():
            # `as_strided` reads a value's layout, so that stays the later graph's.
            theirs = torch.empty_like(mine).copy_(theirs)
        self.after.values[name] = theirs
        self.settled.add(name)
        self.met.add(expected)

    def _expectation(self, name: str, expected: str, drift: _Drift, is_fresh: bool) -> Expectation:
        """Both graphs round, so their allowances add up. An inherited difference is not measured."""

        def sides() -> Iterator[Expectation]:
            for side, value, known in ((self.after, name, self.settled), (self.before, expected, self.met)):
                yield replay_of(side.graph, value, known.__contains__, side, side.evaluator).expectation(
                    value
                )

        def measure(actual: torch.Tensor) -> Allowance:
            limits = [_own_limits(each) for each in sides()] if is_fresh else []
            by_element = [each.elements for each in limits if each.elements]
            elements = reduce(ElementLimits.plus, by_element) if by_element else None
            if not limits:
                elements = ElementLimits(PEAK_FACTOR * drift.floor * magnitudes(self.before.values[expected]))
            return Allowance(
                sum(each.norm for each in limits), sum(each.peak for each in limits), elements=elements
            )

        def is_tie(actual: torch.Tensor) -> bool:
            node = self.before.graph.producers.get(expected)
            return node is not None and picks_positions(node) and list(sides())[1].is_tie(actual)

        return Expectation(self.before.values[expected], drift.floor, measure, is_tie=is_tie)

    def _equal_values(self, name: str, result: torch.Tensor, drift: _Drift) -> list[str]:
        """Values of the earlier graph that this one is, wherever they stand."""
        alike = self._by_shape.get((result.shape, result.dtype), [])
        if not alike or name not in self.after.varying:
            return []
        mine = _probe(result)
        near = (torch.stack([probe for _, probe in alike]) - mine).norm(
            dim=1
        ) <= _PROBE_TOLERANCE * mine.norm()
        errors = {
            other: compare(result, self.before.values[other])
            for (other, _), is_near in zip(alike, near.tolist(), strict=True)
            if is_near
        }
        return [
            other
            for other, error in errors.items()
            if is_within_floor(result, self.before.values[other], drift.floor, error)
            and _is_fresh(error, drift)
        ]


def _are_alike(first: torch.Tensor, second: Any) -> bool:
    return isinstance(second, torch.Tensor) and (first.shape, first.dtype) == (second.shape, second.dtype)


def _probe(tensor: torch.Tensor) -> torch.Tensor:
    """A few elements from all over a tensor, to rule most pairs out cheaply."""
    positions = torch.arange(_PROBES) * 2654435761 % tensor.numel()
    picked = tensor.reshape(-1)[positions]
    return (picked.abs() if picked.is_complex() else picked).double().nan_to_num(0, 0, 0)


def _own_limits(side: Expectation) -> Allowance:
    if not isinstance(side.value, torch.Tensor):
        return Allowance(0.0, 0.0)
    real = side.real(side.value)
    limits = floor_allowance(side.floor, compare(torch.zeros_like(real), real)).widened(side.measure(real))
    # Stages compare a quantized tensor's integers.
    unit = side.grid.scale if side.grid and not side.value.is_floating_point() else 1.0
    elements = limits.elements and replace(
        limits.elements, limits=limits.elements.limits / unit, pooled=limits.elements.pooled / unit
    )
    return Allowance(limits.norm / unit, limits.peak / unit, elements=elements)


def _is_fresh(error: Metrics, drift: _Drift) -> bool:
    return drift.error is None or error.rel_l2 < _CANCELED * drift.error
