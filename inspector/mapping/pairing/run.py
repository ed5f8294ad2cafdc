"""Pairs every tensor that one run logged with a value of the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import FilePath, place, remark
from inspector.formats.etdump import Block, DebugEvent
from inspector.ir.graph import ExportedGraph
from inspector.mapping.method import Method
from inspector.mapping.pairing.checks import BACKENDS_OWN, Logged, TensorGroup
from inspector.mapping.pairing.delegates import pair_delegate
from inspector.mapping.pairing.inner import pair_inner
from inspector.mapping.pairing.kernels import pair_kernel
from inspector.mapping.pairing.ledger import Ledger, tensors_of
from inspector.mapping.pairing.outputs import pair_outputs
from inspector.mapping.placement import Placement
from inspector.mapping.steps import JUMP, make_steps
from inspector.mapping.unroll import TraceMismatchError, UnknownConstructError, unroll


@dataclass(frozen=True, eq=False)
class PairedRun:
    method: Method
    block: Block
    placement: Placement
    checks: list[TensorGroup]

    @property
    def program(self) -> ExportedGraph:
        """The graph as it was executed, with control flow unrolled."""
        return self.placement.program

    @property
    def results(self) -> list[Logged]:
        return [result for check in self.checks for result in check.results]

    @property
    def failed_at(self) -> int | None:
        """The instruction at which the run stopped, if it did not finish."""
        trace = [] if self.block.completed else self.block.instruction_trace()
        return trace[-1] if trace else None

    @property
    def misfit(self) -> int:
        """How much of the run the graph does not explain."""
        steps = zip(self.placement.steps, self.placement.members, strict=True)
        strays = sum(bool(step.handles) and not members for step, members in steps)
        results = (result for result in self.results if result.doubt != BACKENDS_OWN)
        return strays + sum(result.value is None or result.doubt is not None for result in results)


Placements = dict[Hashable, Placement]


def pair_run(method: Method, block: Block, known: Placements | None = None) -> PairedRun:
    """Runs that take the same path with the same shapes share one of the `known` placements."""
    return _Pairer(method, block, {} if known is None else known).run()


class _Pairer:
    def __init__(self, method: Method, block: Block, known: Placements) -> None:
        self._method, self._block = method, block
        names = block.kernel_names()
        order, self._events = _events_by_step(block, method)
        logged = {
            position: tuple((tensor.dtype, tensor.sizes) for tensor in tensors)
            for position, events in self._events.items()
            if (tensors := tensors_of([event for event in events if event.delegate_id is None]))
        }
        path = id(method), tuple(order), tuple(logged.items())
        if path not in known:
            known[path] = self._place(order, names, logged)
        self._placement = known[path]
        self._ledger = Ledger(method, self._placement)

    def _place(self, order: list[int], names: Mapping[int, str], logged: Mapping[int, Any]) -> Placement:
        method = self._method
        jumps = [after - at for at, after in pairwise([*order, 2**31]) if names.get(at) == JUMP]
        try:
            unrolled = unroll(method.program, method.maps, jumps if names else None)
        except UnknownConstructError as error:
            origin, construct = method.origins[error.node], remark("unknown_construct", op=error.node.op)
            at, record = place(origin.module, error.node.name, origin.source), FilePath(method.record.name)
            raise InspectorError(
                remark("unknown_construct_ran", record=record, construct=construct, place=at)
            ) from None
        except TraceMismatchError as error:
            raise InspectorError(
                f"{method.record.name} is damaged: {error}. Write the record again."
            ) from None
        steps = make_steps(
            order, method.maps, names or (method.flow.names if method.flow else {}), method.flow, logged
        )
        return Placement(unrolled, steps, method.flow)

    def run(self) -> PairedRun:
        for position, step in enumerate(self._placement.steps):
            events = self._events.get(position, [])
            if inner := [event for event in events if event.delegate_id is not None]:
                pair_inner(self._ledger, position, inner)
            tensors = tensors_of([event for event in events if event.delegate_id is None])
            if tensors and step.is_delegate:
                pair_delegate(self._ledger, position, tensors)
            elif tensors:
                pair_kernel(self._ledger, position, tensors)
        pair_outputs(self._ledger, [event for event in self._block.debug_events if event.is_output])
        self._mark_tied_kernels()
        paired = PairedRun(self._method, self._block, self._placement, self._ledger.checks)
        for order, result in enumerate(paired.results):
            result.order = order
        return paired

    def _mark_tied_kernels(self) -> None:
        alike: dict[object, list[Logged]] = defaultdict(list)
        for check in self._ledger.checks:
            for result in check.paired.values():
                node = self._placement.graph.producers.get(result.value or "")
                if node in self._placement.tied and node in check.members and not result.rivals:
                    key = self._placement.candidates.key_of.get(node)
                    slot = node.outputs.index(result.value or "")
                    alike[key, node.op, slot, result.tensor.dtype, result.tensor.sizes].append(result)
        for rivals in alike.values():
            for result in rivals if len(rivals) > 1 else ():
                result.rivals = rivals


def _events_by_step(block: Block, method: Method) -> tuple[list[int], dict[int, list[DebugEvent]]]:
    """The executed instructions, and what each execution logged."""
    order = block.instruction_trace()
    events = [event for event in block.debug_events if not event.is_output]
    by_step: dict[int, list[DebugEvent]] = defaultdict(list)
    if not order:
        # The runtime profiled no instructions, so only those that logged, and the record's, are known.
        order = sorted({*method.maps.handles, *(event.instruction for event in events)})
    position_of = {instruction: position for position, instruction in enumerate(order)}
    for event in events:
        if event.step < 0 and event.instruction not in position_of:
            position_of[event.instruction] = len(order)
            order.append(event.instruction)
        by_step[event.step if event.step >= 0 else position_of[event.instruction]].append(event)
    return order, by_step
