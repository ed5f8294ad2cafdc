"""Recomputes tensors from known ones, as the backend should have, and says how far rounding may move them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch

from inspector.backends.record import Kernel, Numerics
from inspector.ir.control_flow import is_glue
from inspector.ir.graph import Graph, Node
from inspector.numerics.allowance import Allowance, Floor
from inspector.numerics.families import Family, family_of
from inspector.numerics.grids import grid_of
from inspector.numerics.judgment import Expectation
from inspector.numerics.metrics import is_equal
from inspector.numerics.rounding import Policy
from inspector.numerics.spread import Spreads
from inspector.numerics.ties import is_equally_right, picks_positions
from inspector.replay.evaluate import Apply, Evaluator, Interceptor, Lookup, Observer
from inspector.replay.kernels import BackendKernel

# Positions may differ between values that are this many floors apart.
_TIE_SLACK = 6
_CANCELING = (Family.ARITHMETIC, Family.SUM, Family.PRODUCT, Family.NORM)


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
    # For a hypothesis: variants of the backend's kernels, or a change to the arithmetic of every node.
    chosen_variants: Collection[str] = ()
    alter: Interceptor | None = None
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
            if self.observe and self._steps is self.nodes:
                self.observe(node, inputs, results)

        values = self.again(self.floor, observe)
        for node in self.nodes if self.observe and self._steps is not self.nodes else ():
            # The backend's kernels skip values of the graph, so there are no results to share.
            self.observe(node, {}, ())  # type: ignore[misc]
        return values

    @property
    def variants(self) -> list[str]:
        """Of the backend's kernels in this replay."""
        kernels = (each for each in self._kernels.values() if isinstance(each, BackendKernel))
        return list(dict.fromkeys(code for each in kernels for code in each.variants))

    def again(self, intercept: Interceptor | None = None, observe: Observer | None = None) -> dict[str, Any]:
        if self.alter:
            intercept = partial(_within, self.alter, intercept)
        evaluator = self.evaluator.following(self._function_for)
        return evaluator.nodes(self._steps, self.lookup, self.wanted, intercept, self.known, observe)

    @cached_property
    def _kernels(self) -> dict[Node, Kernel]:
        """By the node that is evaluated. A kernel that includes other nodes needs them all in its backend."""
        kernels = {
            node: each for node in self.nodes if (each := self.policy(node).kernel_for(self.graph, node))
        }
        present, found = set(self.nodes) if kernels else (), {}
        for node, kernel in kernels.items():
            if not isinstance(kernel, BackendKernel):
                found[node] = kernel
            elif all(each in present and self.policy(each) == self.policy(node) for each in kernel.includes):
                found[kernel.substitute or node] = kernel
        return found

    @cached_property
    def _steps(self) -> Sequence[Node]:
        """The nodes with each substitute in its place, and without those that nothing reads then."""
        by_output = {node.outputs[0]: node for node in self._kernels if node not in self.graph.order}
        if not by_output:
            return self.nodes
        needed, steps = set(self.wanted), []
        for node in reversed(self.nodes):
            if not node.outputs or needed.intersection(node.outputs):
                steps.append(by_output.get(node.outputs[0], node) if node.outputs else node)
                needed.update(steps[-1].inputs)
        return steps[::-1]

    def _function_for(self, node: Node) -> Kernel | None:
        # The nodes of a branch or a loop are not among ours.
        is_ours = node in self._kernels or node in self.graph.order
        kernel = self._kernels.get(node) if is_ours else self.policy(node).kernel_for(self.graph, node)
        if isinstance(kernel, BackendKernel):
            chosen = (kernel.variants[code] for code in self.chosen_variants if code in kernel.variants)
            return next(chosen, kernel) if is_ours else None
        return kernel

    def given(self, values: Mapping[str, Any]) -> Replay:
        """The same nodes, with other values for some of what they read."""
        return replace(
            self, lookup=lambda name: values[name] if name in values else self.lookup(name), observe=None
        )

    def throughout(self, numerics: Numerics) -> Replay:
        """The same nodes, as one backend would compute them all."""
        return replace(self, policy=lambda _: numerics)

    def expectation(self, value: str) -> Expectation:
        return Expectation(
            self.values[value],
            self.floor.relative,
            partial(self._measured, value),
            grid_of(self.graph, value),
            partial(self.is_tie, value),
            partial(self._narrower, value),
            lambda: any(self.policy(node).may_pick for node in self.nodes),
            partial(self._estimated, value),
            self._is_single_float_operator,
        )

    @cached_property
    def _is_single_float_operator(self) -> bool:
        rounding = [node for node in self.nodes if family_of(node) is not Family.MOVES and not is_glue(node)]
        is_float32 = self.values is not None and not self.floor.quantizes and not self.floor.is_narrow
        adds_up = all(family_of(node) in _CANCELING for node in rounding)
        return is_float32 and adds_up and len({node.handle or node for node in rounding}) <= 1

    def _estimated(self, value: str) -> float | None:
        is_exact = not self.floor.relative and not self.floor.quantizes
        return 0.0 if is_exact else self._spreads.estimate(value)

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


def _within(
    outer: Interceptor, inner: Interceptor | None, node: Node, args: list[Any], apply: Apply
) -> tuple[Any, ...]:
    return outer(node, args, (lambda changed: inner(node, changed, apply)) if inner else apply)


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
