"""Walks a run's logged tensors, with the two references of each.

The accumulated reference is replayed from the model's inputs; the own one from the nearest logged
tensors. Both advance together, node by node, so that a weight is read once and freed after its use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from inspector.findings import remark
from inspector.formats.debug_buffer import stored_in
from inspector.formats.etdump import LoggedTensor
from inspector.formats.source import Source
from inspector.ir.graph import Node, refs_in
from inspector.mapping.pairing.checks import Logged, TensorGroup
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.metrics import comparable, compare
from inspector.numerics.replay import Replay
from inspector.numerics.rounding import Policy
from inspector.replay.evaluate import Evaluator, Observer
from inspector.replay.live_values import LiveValues
from inspector.replay.missing import Missing
from inspector.replay.tensors import load_tensor

# A look-alike takes a tensor's place only when it is this much nearer, so that a fault alone moves nothing.
_CLEARLY_NEARER = 0.1
# Tensors this near to each other cannot be told apart by their values.
ALIKE = 1e-5


@dataclass(frozen=True)
class Start:
    """Values for inputs and mutable buffers: those that the device had, and those that were meant."""

    own: Mapping[str, Any]
    reference: Mapping[str, Any]


@dataclass(frozen=True)
class Replayed:
    """One check, with the device's tensors and both references."""

    check: TensorGroup
    devices: dict[Logged, Any]
    own: Replay
    reference: dict[str, Any]


class Walk:
    def __init__(
        self,
        paired: PairedRun,
        buffer: Source,
        start: Start,
        evaluator: Evaluator,
        policy: Policy,
        watched: Collection[str] = (),
    ) -> None:
        self.paired = paired
        self.graph = paired.program.graph
        self._buffer, self._start, self._evaluator, self._policy = buffer, start, evaluator, policy
        self._weight = evaluator.weights_of(paired.program)
        self.logged: dict[str, Logged] = {}
        self._evaluated: set[Node] = set()
        # The device's tensor and the accumulated reference of each watched value.
        self.watched: dict[str, tuple[Any, Any]] = dict.fromkeys(watched, (None, None))
        # The values at which the accumulated reference went on from the device's tensor.
        self.restarted: list[str] = []
        # Logged values that equal their accumulated reference bit for bit, so that one replay serves both.
        self._identical: set[str] = set()

    @cached_property
    def _reference(self) -> LiveValues:
        """Lazy, because probing the first steps needs no use counts."""
        returned, checks = list(refs_in(self.graph.outputs)), self.paired.checks
        nodes = {*self.graph.cone(returned), *(node for check in checks for node in check.cone)}
        compared = (value for check in checks for value in check.paired)
        return LiveValues([*returned, *compared, *(v for node in nodes for v in node.inputs)])

    @cached_property
    def _loaded(self) -> LiveValues:
        """The device's tensors that a later check reads, so that each is loaded once."""
        return LiveValues(value for check in self.paired.checks for value in check.leaves)

    def device_tensor(self, tensor: LoggedTensor) -> Any:
        stored = stored_in(self._buffer, tensor)
        return Missing(remark("unreadable_tensor")) if stored.flaw else load_tensor(stored)

    def is_start(self, value: str) -> bool:
        """Whether the value is an input or a mutable buffer."""
        return value in self._start.own

    def leaf(self, value: str) -> Any:
        """What the device had, as far as we know, of a value that the check at hand reads."""
        if value in self._identical and value in self._reference:
            return self._reference[value]
        if value in self._loaded:
            return self._loaded[value]
        if value in self.logged:
            return self.device_tensor(self.logged[value].tensor)
        return self._start.own[value] if value in self._start.own else self._weight(value)

    def steps(self, checks: Iterable[TensorGroup]) -> Iterator[Replayed]:
        """The walk stays at each check until the next is asked for."""
        for check in checks:
            own = self._replay(check, self._advance_reference)
            for value, result in check.paired.items():
                self._pair_by_value(result, own.values[value])
            devices = {result: self.device_tensor(result.tensor) for result in check.results}
            replayed = Replayed(check, devices, own, {v: self._reference_of(v) for v in check.paired})
            self._follow_ties(replayed)
            yield replayed
            self._finish(replayed)

    def own_only(self, wanted: Callable[[TensorGroup], bool]) -> Iterator[tuple[TensorGroup, Replay]]:
        for check in self.paired.checks:
            if wanted(check):
                yield check, self._replay(check)
            self.logged.update(check.paired)

    def replay_to(self, value: str) -> Replay:
        """The own replay of a value that no check of the walk is paired with."""
        nodes = self.graph.cone([value], self.logged.__contains__)
        return Replay(self.graph, nodes, [value], self.leaf, self._evaluator, self._policy)

    def skim(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """`final_values`, with one replay and no look at the tensors on the way."""
        self.logged.update((v, result) for check in self.paired.checks for v, result in check.paired.items())
        wanted = [*refs_in(self.graph.outputs), *self.watched]
        reference = self._evaluator.nodes(self.graph.cone(wanted), self._reference_of, wanted)
        self.watched = {value: (self.leaf(value), reference[value]) for value in self.watched}
        return self._final_device_values(), reference

    def final_values(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The device's and the reference's values of all that the graph returns."""
        wanted = list(refs_in(self.graph.outputs))
        for node in self.graph.cone(wanted, lambda value: self.graph.producers[value] in self._evaluated):
            self._advance_reference(node, {}, ())
        return self._final_device_values(), {value: self._reference_of(value) for value in wanted}

    def _final_device_values(self) -> dict[str, Any]:
        wanted = list(refs_in(self.graph.outputs))
        cone = self.graph.cone(wanted, self.logged.__contains__)
        return Replay(self.graph, cone, wanted, self.leaf, self._evaluator, self._policy, self.logged).values

    def _replay(self, check: TensorGroup, observe: Observer | None = None) -> Replay:
        return Replay(
            self.graph,
            check.cone,
            check.paired,
            self.leaf,
            self._evaluator,
            self._policy,
            check.leaves,
            observe,
        )

    def _pair_by_value(self, result: Logged, own: Any) -> None:
        def distance(tensor: LoggedTensor) -> float:
            device = self.device_tensor(tensor)
            return compare(device, own).rel_l2 if comparable(device, own) else math.inf

        later = result.rivals[result.rivals.index(result) + 1 :] if result.rivals else []
        for each in (result, *later):
            if len(each.layouts) > 1:
                each.tensor = min(each.layouts, key=distance)
        if later and (current := distance(result.tensor)) > ALIKE:
            nearest = min(later, key=lambda each: distance(each.tensor))
            if distance(nearest.tensor) < _CLEARLY_NEARER * min(current, 1.0):
                result.trade_places(nearest)

    def _follow_ties(self, replayed: Replayed) -> None:
        """Where the device's choice among equal values is as right as torch's, the references adopt it."""
        for value, result in replayed.check.paired.items():
            device, own = replayed.devices[result], replayed.own.values[value]
            if replayed.own.is_tie(value, device):
                if _is_same(own, replayed.reference[value]):
                    replayed.reference[value] = self._reference[value] = device
                replayed.own.values[value] = device

    def _finish(self, replayed: Replayed) -> None:
        for value, result in replayed.check.paired.items():
            device, reference = replayed.devices[result], replayed.reference[value]
            self.logged[value] = result
            self._identical.discard(value)
            self._loaded.pop(value, None)
            if isinstance(device, torch.Tensor) and not comparable(device, reference):
                # What cannot be replayed is taken from the device, so that all after it still can be.
                reference = self._reference[value] = device
                self.restarted.append(value)
            if value in self.watched:
                self.watched[value] = device, reference
            if _is_same(device, reference):
                self._identical.add(value)
            else:
                self._loaded.keep([(value, device)])
        self._loaded.release(replayed.check.leaves)
        self._reference.release(replayed.check.paired)

    def _reference_of(self, value: str) -> Any:
        if value in self._reference:
            return self._reference[value]
        return self._start.reference[value] if value in self._start.reference else self._weight(value)

    def _advance_reference(self, node: Node, own_inputs: Mapping[str, Any], results: tuple[Any, ...]) -> None:
        """Takes the own replay's results where that computed the same from the same."""
        if node in self._evaluated:
            return

        def is_weight(value: str) -> bool:
            return not (value in self.graph.producers or value in self._start.own or value in self.logged)

        given = {
            v: own_inputs[v] if v in own_inputs and is_weight(v) else self._reference_of(v)
            for v in node.inputs
        }
        is_shared = results and all(given[value] is own_inputs[value] for value in given)
        if not is_shared or self._policy(node).kernel_for(self.graph, node):
            results = self._evaluator.node(node, given.__getitem__)
        self._evaluated.add(node)
        self._reference.keep(zip(node.outputs, results, strict=True))
        self._reference.release(node.inputs)


def _is_same(first: Any, second: Any) -> bool:
    return (
        comparable(first, second) and first.dtype == second.dtype and (first is second or first.equal(second))
    )
