"""Replays a later graph beside the values of an earlier one.

A value that agrees is replaced by the earlier graph's, so every error is a node's own and rounding ties
cannot grow. A value that differs is carried on, since a later node may cancel the difference.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from inspector.ir.graph import ExportedGraph, Node
from inspector.numerics.allowance import Allowance, Compared, Floor, measure
from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.metrics import Metrics, compare
from inspector.replay.evaluate import Evaluator, Interceptor
from inspector.replay.from_torch import tensor_lookup
from inspector.stages.pairs import Pairs

# A difference has canceled, and not just been diluted, when it falls to this share of itself at once.
_CANCELED = 0.05
# Values that no input affects are kept and compared up to this size. Larger ones are forms of a weight.
_MAX_CONSTANT = 2**16
_PROBES, _PROBE_TOLERANCE = 16, 1e-3


def input_dependent(program: ExportedGraph) -> set[str]:
    found = {each.name for each in program.user_inputs}
    for node in program.graph.nodes:
        if found.intersection(node.inputs):
            found.update(node.outputs)
    return found


class Replay:
    """Values of one graph. One that is not held, such as a weight, is loaded or computed on request."""

    def __init__(self, program: ExportedGraph, inputs: Mapping[str, Any], evaluator: Evaluator) -> None:
        self.graph, self.evaluator = program.graph, evaluator
        self.values: dict[str, Any] = dict(inputs)
        self.varying = input_dependent(program)
        self._weights = tensor_lookup(program)

    def __call__(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        nodes = self.graph.cone([name], self.values.__contains__)
        return self.evaluator.nodes(nodes, self, [name])[name] if nodes else self._weights(name)

    def is_worth_holding(self, node: Node) -> bool:
        metas = [self.graph.tensors.get(name) for name in node.outputs]
        sizes = [math.prod(size or 1 for size in meta.sizes) for meta in metas if meta]
        return bool(self.varying.intersection(node.inputs)) or max(sizes, default=0) <= _MAX_CONSTANT

    def run(self) -> Replay:
        for node in filter(self.is_worth_holding, self.graph.nodes):
            self.values.update(zip(node.outputs, self.evaluator.node(node, self), strict=True))
        return self


@dataclass(frozen=True)
class Difference:
    """`value` of the later graph is not `expected` of the earlier one."""

    value: str
    expected: str
    error: Metrics
    allowance: float
    finding: str | None


@dataclass(frozen=True)
class _Drift:
    """What a value has gathered since the last values that agreed."""

    squared_floor: float = 0.0
    # The relative error of the nearest value before it that differed.
    error: float | None = None


class Walk:
    def __init__(self, before: Replay, after: Replay, pairs: Pairs, outputs: Mapping[str, str]) -> None:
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
            floor = Floor()
            results = after.evaluator.node(node, after, floor)
            earlier = [drifts[name] for name in node.inputs if name in drifts]
            drift = _Drift(
                floor.relative**2 + max((each.squared_floor for each in earlier), default=0.0),
                max((each.error for each in earlier if each.error is not None), default=None),
            )
            for name, result in zip(node.outputs, results, strict=True):
                if name not in self.settled:
                    after.values[name] = result
                    if left := self._judge(node, name, result, drift):
                        drifts[name] = left

    def _judge(self, node: Node, name: str, result: Any, drift: _Drift) -> _Drift | None:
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
            agrees, allowance = self._agrees(name, expected, errors[expected], drift)
            if agrees:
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
        error = errors[expected]
        is_first = drift.error is None and not error.mismatched
        finding = describe_fault(result, known[expected]) if is_first else None
        self.differences[name] = Difference(name, expected, error, error.relative(allowance.norm), finding)
        return _Drift(drift.squared_floor, error.rel_l2)

    def _settle(self, name: str, expected: str) -> None:
        mine, theirs = self.after.values[name], self.before.values[expected]
        if mine.stride() != theirs.stride():
            # `as_strided` reads a value's layout, so that stays the later graph's.
            theirs = torch.empty_like(mine).copy_(theirs)
        self.after.values[name] = theirs
        self.settled.add(name)
        self.met.add(expected)

    def _agrees(self, name: str, expected: str, error: Metrics, drift: _Drift) -> tuple[bool, Allowance]:
        allowance = _floor(drift, error)
        is_fresh = drift.error is None or error.rel_l2 < _CANCELED * drift.error
        if allowance.admits(error):
            return is_fresh or name in self._outputs, allowance
        if is_fresh:
            spreads = (
                _spread(self.after, name, self.settled.__contains__),
                _spread(self.before, expected, lambda each: each != expected and each in self.met),
            )
            both = Allowance(sum(each.norm for each in spreads), sum(each.peak for each in spreads))
            allowance = allowance.widened(both)
        return allowance.admits(error), allowance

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
            if _floor(drift, error).admits(error)
            and (drift.error is None or error.rel_l2 < _CANCELED * drift.error)
        ]


def _are_alike(first: torch.Tensor, second: Any) -> bool:
    return isinstance(second, torch.Tensor) and (first.shape, first.dtype) == (second.shape, second.dtype)


def _probe(tensor: torch.Tensor) -> torch.Tensor:
    """A few elements from all over a tensor, to rule most pairs out cheaply."""
    positions = torch.arange(_PROBES) * 2654435761 % tensor.numel()
    picked = tensor.reshape(-1)[positions]
    return (picked.abs() if picked.is_complex() else picked).double().nan_to_num(0, 0, 0)


def _floor(drift: _Drift, error: Metrics) -> Allowance:
    # Both graphs round.
    return Floor(_squares=4 * drift.squared_floor).allowance(error)


def _spread(replay: Replay, name: str, is_known: Callable[[str], bool]) -> Allowance:
    """How far rounding alone moves a value, from the known ones before it."""
    nodes = replay.graph.cone([name], is_known)

    def again(intercept: Interceptor) -> dict[str, Any]:
        return replay.evaluator.nodes(nodes, replay, [name], intercept)

    floor = Floor()
    plain = again(floor)[name]
    if not isinstance(plain, torch.Tensor):
        return Allowance(0.0, 0.0)
    measured = measure(again, {name: Compared(plain, plain, None)}, floor, in_delegate=False)[name]
    return floor.allowance(compare(torch.zeros_like(plain), plain)).widened(measured)
