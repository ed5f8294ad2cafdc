"""Recomputes tensors from known ones, as the backend should have, and says how far rounding may move them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch

from inspector.backends.record import Numerics
from inspector.ir.graph import Graph, Node
from inspector.numerics.allowance import Allowance, Floor
from inspector.numerics.grids import grid_of
from inspector.numerics.judgment import Expectation
from inspector.numerics.metrics import is_equal
from inspector.numerics.rounding import Policy
from inspector.numerics.spread import Spreads
from inspector.numerics.ties import is_equally_right, picks_positions
from inspector.replay.evaluate import Evaluator, Interceptor, Lookup, Observer

# Positions may differ between values that are this many floors apart.
_TIE_SLACK = 6


_TORCH = Numerics(narrower=())


def strict(node: Node) -> Numerics:
    """The policy for graphs that torch runs."""
    return _TORCH


@dataclass(eq=False)
class Replay:
    """`nodes` compute `wanted`. `lookup` gives all else that they read, and the `known` values."""

    graph: Graph
    nodes: Sequence[Node]
    wanted: Collection[str]
    lookup: Lookup
    evaluator: Evaluator
    policy: Policy = strict
    known: Collection[str] = ()
    # Sees each node of the first pass.
    observe: Observer | None = None
    _picked_from: dict[Node, Any] = field(default_factory=dict, init=False)

    @cached_property
    def floor(self) -> Floor:
        """Complete once `values` has been read."""
        return Floor(self.policy)

    @cached_property
    def values(self) -> dict[str, Any]:
        def observe(node: Node, inputs: Mapping[str, Any], results: tuple[Any, ...]) -> None:
            if picks_positions(node) and node.inputs:
                self._picked_from[node] = inputs[node.inputs[0]]
            if self.observe:
                self.observe(node, inputs, results)

        return self.again(self.floor, observe)

    def again(self, intercept: Interceptor | None = None, observe: Observer | None = None) -> dict[str, Any]:
        evaluator = self.evaluator.following(lambda node: self.policy(node).kernel_for(self.graph, node))
        return evaluator.nodes(self.nodes, self.lookup, self.wanted, intercept, self.known, observe)

    def given(self, values: Mapping[str, Any]) -> Replay:
        """The same nodes, with other values for some of what they read."""
        return replace(
            self, lookup=lambda name: values[name] if name in values else self.lookup(name), observe=None
        )

    def expectation(self, value: str) -> Expectation:
        return Expectation(
            self.values[value],
            self.floor.relative,
            partial(self._measured, value),
            grid_of(self.graph, value),
            partial(self.is_tie, value),
            partial(self._narrower, value),
            lambda: any(self.policy(node).may_pick for node in self.nodes),
        )

    def _measured(self, value: str, actual: torch.Tensor) -> Allowance:
        return self._spreads.allowance(value, actual)

    @cached_property
    def _spreads(self) -> Spreads:
        return Spreads(self.graph, self.again, self.values, self.floor)

    def is_tie(self, value: str, actual: Any) -> bool:
        node = self.graph.producers.get(value)
        own = self.values[value]
        if node is None or node not in self._picked_from or is_equal(actual, own):
            return False
        source, slack = self._picked_from[node], _TIE_SLACK * self.floor.relative
        return is_equally_right(node, node.outputs.index(value), source, actual, own, slack)

    def _narrower(self, value: str) -> Expectation | None:
        return self._in_16_bits.expectation(value) if self._in_16_bits else None

    @cached_property
    def _in_16_bits(self) -> Replay | None:
        """The replay with each node in 16 bits whose backend could be computing in those."""

        def policy(node: Node) -> Numerics:
            numerics = self.policy(node)
            can = "float16" in numerics.narrower and not numerics.epsilon
            return replace(numerics, precision=numerics.may_pick or "float16") if can else numerics

        changes = any(policy(node).epsilon != self.policy(node).epsilon for node in self.nodes)
        return replace(self, policy=policy, observe=None) if changes else None


def replay_of(
    graph: Graph,
    value: str,
    is_known: Callable[[str], bool],
    lookup: Lookup,
    evaluator: Evaluator,
    **more: Any,
) -> Replay:
    """For one value, from the nearest known ones before it."""
    nodes = graph.cone([value], lambda name: name != value and is_known(name))
    known = [name for node in nodes for name in node.outputs if name != value and is_known(name)]
    return Replay(graph, nodes, [value], lookup, evaluator, known=known, **more)
