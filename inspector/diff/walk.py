"""Walks a run's logged tensors, with the two references of each.

The accumulated reference is replayed from the model's inputs; the own one from the nearest logged
tensors. Both advance together, node by node, so that a weight is read once and nothing outlives its use.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from inspector.formats.debug_buffer import stored_in
from inspector.formats.etdump import LoggedTensor
from inspector.formats.source import Source
from inspector.ir.graph import Node, refs_in
from inspector.mapping.pairing.checks import Check
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.allowance import Floor
from inspector.numerics.ties import is_equally_right, picks_positions
from inspector.replay.evaluate import Evaluator, Interceptor, Missing, weight_lookup
from inspector.replay.tensors import load_tensor


@dataclass(frozen=True)
class Start:
    """Values for inputs and mutable buffers: those that the device had, and those that were meant."""

    own: Mapping[str, Any]
    reference: Mapping[str, Any]


@dataclass
class Replayed:
    """A check's references, by value."""

    check: Check
    floor: Floor
    own: dict[str, Any] = field(default_factory=dict)
    reference: dict[str, Any] = field(default_factory=dict)
    # The input of each node that picks positions.
    picked_from: dict[Node, Any] = field(default_factory=dict)


class Walk:
    def __init__(self, paired: PairedRun, buffer: Source, start: Start, evaluator: Evaluator) -> None:
        self.paired = paired
        self.graph = paired.program.graph
        self._buffer = buffer
        self._start = start
        self._evaluator = evaluator
        self._weight = weight_lookup(paired.program)
        self._logged: dict[str, LoggedTensor] = {}
        self._reference: dict[str, Any] = {}
        self._evaluated: set[Node] = set()
        # Logged values that equal their accumulated reference bit for bit, so that one replay serves both.
        self._identical: set[str] = set()
        nodes = {node for check in paired.checks for node in check.cone}
        self._final = [node for node in self.graph.cone(refs_in(self.graph.outputs)) if node not in nodes]
        self._uses = Counter(value for node in (*nodes, *self._final) for value in node.inputs)
        self._uses.update(value for check in paired.checks for value in check.paired)
        self._uses.update(refs_in(self.graph.outputs))

    def device_tensor(self, tensor: LoggedTensor) -> Any:
        stored = stored_in(self._buffer, tensor)
        flaw = stored.flaw()
        return Missing(f"the tensor {flaw}") if flaw else load_tensor(stored)

    def reads_start(self, check: Check) -> bool:
        return any(value in self._start.own for value in check.leaves)

    def leaf(self, value: str) -> Any:
        """What the device had, as far as that is known, of a value that no node of a cone computes."""
        if value in self._identical and value in self._reference:
            return self._reference[value]
        if value in self._logged:
            return self.device_tensor(self._logged[value])
        return self._start.own[value] if value in self._start.own else self._weight(value)

    def replay_own(
        self, check: Check, intercept: Interceptor | None = None, instead: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Replays the check at hand once more, perhaps with other values for some of its leaves."""
        changed = instead or {}
        return self._evaluator.nodes(
            check.cone,
            lambda v: changed[v] if v in changed else self.leaf(v),
            check.paired,
            intercept,
            check.leaves,
        )

    def own_only(self, wanted: Callable[[Check], bool]) -> Iterator[tuple[Check, dict[str, Any]]]:
        for check in self.paired.checks:
            if wanted(check):
                yield check, self.replay_own(check)
            self._logged.update({value: result.tensor for value, result in check.paired.items()})

    def advance(self, check: Check, declared: float) -> Replayed:
        """The caller looks at the result, then calls `finish`."""
        replayed = Replayed(check, Floor(declared))
        uses = Counter(value for node in check.cone for value in node.inputs) + Counter(list(check.paired))
        live: dict[str, Any] = {}
        for node in check.cone:
            given = {value: live[value] if value in live else self.leaf(value) for value in node.inputs}
            results = self._evaluator.node(node, given.__getitem__, replayed.floor)
            if picks_positions(node) and node.inputs:
                replayed.picked_from[node] = given[node.inputs[0]]
            if node not in self._evaluated:
                self._advance_reference(node, given, results)
            live.update(
                (v, r)
                for v, r in zip(node.outputs, results, strict=True)
                if uses[v] and v not in self._logged
            )
            _release(live, uses, node.inputs)
        for value in check.paired:
            replayed.own[value] = live[value] if value in live else self.leaf(value)
            replayed.reference[value] = self._reference_of(value)
        return replayed

    def settle_ties(self, replayed: Replayed, value: str, device: Any) -> None:
        """Where the device's choice among equals is as right as torch's, both references follow it."""
        node = self.graph.producers.get(value)
        own = replayed.own[value]
        if node is not None and node in replayed.picked_from and not is_same(device, own):
            source, slack = replayed.picked_from[node], 6 * replayed.floor.relative
            if is_equally_right(node, node.outputs.index(value), source, device, own, slack):
                if is_same(own, replayed.reference[value]):
                    replayed.reference[value] = self._reference[value] = device
                replayed.own[value] = device

    def finish(self, replayed: Replayed, devices: Mapping[str, Any]) -> None:
        for value, result in replayed.check.paired.items():
            device, reference = devices[value], replayed.reference[value]
            self._logged[value] = result.tensor
            self._identical.discard(value)
            if isinstance(device, torch.Tensor) and not (
                isinstance(reference, torch.Tensor) and reference.shape == device.shape
            ):
                # What cannot be replayed is taken from the device, so that all after it still can.
                reference = self._reference[value] = device
            if is_same(device, reference):
                self._identical.add(value)
        _release(self._reference, self._uses, replayed.check.paired)

    def final_values(self, values: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The device's and the reference's values of results that the graph returns."""
        wanted = list(values)
        for node in self.graph.cone(wanted, lambda value: self.graph.producers[value] in self._evaluated):
            self._advance_reference(node, {}, None)
        cone = self.graph.cone(wanted, self._logged.__contains__)
        own = self._evaluator.nodes(cone, self.leaf, wanted, known=self._logged)
        return own, {value: self._reference_of(value) for value in wanted}

    def _reference_of(self, value: str) -> Any:
        if value in self._reference:
            return self._reference[value]
        return self._start.reference[value] if value in self._start.reference else self._weight(value)

    def _advance_reference(
        self, node: Node, own_inputs: Mapping[str, Any], own_results: tuple[Any, ...] | None
    ) -> None:
        def is_weight(value: str) -> bool:
            return not (value in self.graph.producers or value in self._start.own or value in self._logged)

        given = {
            v: own_inputs[v] if v in own_inputs and is_weight(v) else self._reference_of(v)
            for v in node.inputs
        }
        shared = own_results is not None and all(given[value] is own_inputs[value] for value in given)
        results = (
            own_results
            if own_results is not None and shared
            else self._evaluator.node(node, given.__getitem__)
        )
        self._evaluated.add(node)
        self._reference.update((v, r) for v, r in zip(node.outputs, results, strict=True) if self._uses[v])
        _release(self._reference, self._uses, node.inputs)


def _release(live: dict[str, Any], uses: Counter[str], values: Iterable[str]) -> None:
    for value in values:
        uses[value] -= 1
        if uses[value] <= 0:
            live.pop(value, None)


def is_same(first: Any, second: Any) -> bool:
    return (
        isinstance(first, torch.Tensor)
        and isinstance(second, torch.Tensor)
        and first.dtype == second.dtype
        and (first is second or torch.equal(first, second))
    )
