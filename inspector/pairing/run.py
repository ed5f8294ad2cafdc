"""Pairs every tensor that one run logged with a value of the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from inspector.errors import InspectorError
from inspector.formats.etdump import Block, DebugEvent, LoggedTensor
from inspector.formats.exported import ExportedGraph, Node, Ref
from inspector.graph.boundary import align, input_count
from inspector.graph.instructions import nodes_by_identifier
from inspector.graph.method import PORTABLE, Method
from inspector.graph.placement import Placement
from inspector.graph.steps import JUMP, PRIMITIVE, make_steps
from inspector.graph.unroll import TraceMismatchError, unroll
from inspector.pairing.checks import GUESSED_PARTITION, Check, Logged
from inspector.pairing.delegate_order import settle_lookalikes

# Emitting a program adds these where a kernel needs another memory layout.
_COPIES = ("_to_dim_order_copy", "_clone_dim_order", "clone", "copy", "alias_copy")


@dataclass(frozen=True, eq=False)
class PairedRun:
    method: Method
    block: Block
    placement: Placement
    checks: list[Check]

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
        return strays + sum(result.value is None or result.doubt is not None for result in self.results)


def pair_run(method: Method, block: Block) -> PairedRun:
    return _Pairer(method, block).run()


def _tensors(events: Sequence[DebugEvent]) -> list[LoggedTensor]:
    return [value for event in events for value in event.values if isinstance(value, LoggedTensor)]


def _shown(tensor: LoggedTensor) -> str:
    return f"{tensor.dtype}{list(tensor.sizes)}"


class _Pairer:
    def __init__(self, method: Method, block: Block) -> None:
        self._method, self._block = method, block
        names = block.kernel_names()
        order, self._events = _events_by_step(block, method)
        logged = {
            position: tuple((tensor.dtype, tensor.sizes) for tensor in tensors)
            for position, events in self._events.items()
            if (tensors := _tensors([event for event in events if event.delegate_id is None]))
        }
        jumps = [after - at for at, after in pairwise([*order, 2**31]) if names.get(at) == JUMP]
        try:
            unrolled = unroll(method.program, method.maps, jumps if names else None)
        except TraceMismatchError as error:
            raise InspectorError(
                f"{method.record.name} is damaged: {error}. Write the record again."
            ) from None
        steps = make_steps(
            order, method.maps, names or (method.flow.names if method.flow else {}), method.flow, logged
        )
        self._placement = Placement(unrolled, steps, method.flow)
        self._graph = self._placement.graph
        self._checks: list[Check] = []
        self._logged: set[str] = set()

    def run(self) -> PairedRun:
        for position, step in enumerate(self._placement.steps):
            events = self._events.get(position, [])
            for event in events:
                if event.delegate_id is not None:
                    self._pair_inner(position, event)
            tensors = _tensors([event for event in events if event.delegate_id is None])
            if tensors and step.is_delegate:
                self._pair_delegate(position, tensors)
            elif tensors:
                self._pair_kernel(position, tensors)
        self._pair_outputs([event for event in self._block.debug_events if event.is_output])
        self._mark_tied_kernels()
        paired = PairedRun(self._method, self._block, self._placement, self._checks)
        for order, result in enumerate(paired.results):
            result.order = order
        return paired

    def _add(self, results: list[Logged], members: Sequence[Node]) -> Check:
        check = Check(results, frozenset(members))
        check.cone = self._graph.cone(check.paired, self._logged.__contains__)
        made = {value for node in check.cone for value in node.outputs}
        read = [*(value for node in check.cone for value in node.inputs), *check.paired]
        check.leaves = tuple(
            value for value in dict.fromkeys(read) if value not in made or value in self._logged
        )
        self._logged.update(check.paired)
        self._checks.append(check)
        return check

    def _pair_kernel(self, position: int, tensors: list[LoggedTensor]) -> None:
        step = self._placement.steps[position]
        members = self._placement.members[position]
        values: Sequence[str | None] = members[0].outputs if members else [None] * len(tensors)
        doubt = None
        if len(values) != len(tensors) or not members:
            values, members, doubt = self._explain_stray(position, tensors)
        elif step.kernel is None and not self._placement.is_certain(position):
            doubt = "the dump has no kernel names, so its node is a guess"
        results = [
            Logged(tensor, step.instruction, index, PORTABLE, value, doubt)
            for index, (tensor, value) in enumerate(zip(tensors, values, strict=True))
        ]
        self._add(results, members)

    def _explain_stray(
        self, position: int, tensors: list[LoggedTensor]
    ) -> tuple[Sequence[str | None], list[Node], str | None]:
        """A kernel that the graph lacks: an added copy, or the work of a pass that was not recorded."""
        placement, step = self._placement, self._placement.steps[position]
        group = [node for key in step.keys for node in placement.candidates.groups.get(key, [])]
        kernel = f"the kernel {step.kernel}" if step.kernel not in (None, PRIMITIVE) else "the instruction"
        if step.kernel in _COPIES and len(tensors) == 1:
            near = dict.fromkeys(value for node in group for value in (*node.outputs, *node.inputs))
            ready = [v for v in near if v in self._graph.tensors and self._exists_before(v, position)]
            copied = [v for v in ready if self._graph.tensors[v].admits(tensors[0].dtype, tensors[0].sizes)]
            if copied:
                return copied[:1], [], f"{kernel} is not in the recorded graph, and is taken for a copy"
        for node in reversed(group):
            if (
                node not in placement.position_of
                and node.outputs[0] not in self._logged
                and placement.candidates.fits_results(node, step)
            ):
                doubt = (
                    f"the device ran {kernel} where the recorded graph has {node.op}: a later pass changed it"
                )
                return node.outputs, [node], doubt
        expected = ", ".join(f"{n.op} giving {self._graph.tensors.get(n.outputs[0])}" for n in group[:3])
        reason = (
            f"{kernel} logged {_shown(tensors[0])}, and the recorded graph has {expected or 'no node'} there"
        )
        return [None] * len(tensors), [], reason

    def _exists_before(self, value: str, position: int) -> bool:
        cone = self._graph.cone([value], self._logged.__contains__)
        return all(self._placement.position_of.get(node, -1) < position for node in cone)

    def _pair_delegate(self, position: int, tensors: list[LoggedTensor]) -> None:
        placement, step = self._placement, self._placement.steps[position]
        boundary, signatures = placement.boundaries[position], step.logged or ()
        split = input_count(step, boundary) if boundary.outputs or step.output_count else 0
        values = align(self._graph, boundary.outputs, signatures[split:])
        guess = GUESSED_PARTITION if position in placement.guessed else None
        results = [
            Logged(
                tensor,
                step.instruction,
                index,
                step.backend or PORTABLE,
                value,
                guess if value else f"no value that leaves the partition is {_shown(tensor)}",
            )
            for index, (tensor, value) in enumerate(zip(tensors[split:], values, strict=True))
        ]
        if results:
            settle_lookalikes(placement, position, results)
            inputs = zip(align(self._graph, boundary.inputs, signatures[:split]), tensors, strict=False)
            self._add(results, placement.members[position]).inputs = [
                (v, tensor) for v, tensor in inputs if v
            ]

    def _pair_inner(self, position: int, event: DebugEvent) -> None:
        step, members = self._placement.steps[position], self._placement.members[position]
        delegate, name = self._method.maps.delegates.get(step.instruction), str(event.delegate_id)
        covered = nodes_by_identifier(
            {name: delegate.identifiers.get(name, ()) if delegate else ()}, members
        )[name]
        free = [
            value
            for node in covered
            for value in node.outputs
            if value in self._graph.tensors
            and (
                value in self._placement.returned
                or not set(covered).issuperset(self._graph.consumers.get(value, ()))
            )
        ]
        results = []
        for index, tensor in enumerate(_tensors([event])):
            # A backend may widen float16, so only the kind of number has to agree.
            fitting = [
                value
                for value in free
                if self._graph.tensors[value].admits_sizes(tensor.sizes)
                and ("float" in tensor.dtype) == ("float" in self._graph.tensors[value].dtype)
            ]
            fresh = [value for value in fitting if value not in self._logged] or fitting
            doubt = (
                "the backend's identifier covers several values of this shape" if len(fitting) > 1 else None
            )
            if not fresh:
                doubt = f"the delegate map has no value of {_shown(tensor)} under the identifier {name!r}"
            value = fresh[0] if fresh else None
            free = [other for other in free if other != value]
            results.append(
                Logged(tensor, step.instruction, index, step.backend or PORTABLE, value, doubt, name)
            )
        if results:
            self._add(results, members)

    def _pair_outputs(self, events: list[DebugEvent]) -> None:
        outputs = self._placement.program.user_outputs
        logged = [value for event in events for value in event.values or (None,)]
        # The runtime returns mutated inputs before the results, and cannot log `None`.
        if len(logged) < len(outputs):
            outputs = tuple(output for output in outputs if output is not None)
        outputs = (*[None] * (len(logged) - len(outputs)), *outputs)
        mutated = [
            v
            for holder, v in self._placement.program.mutations.items()
            if holder not in self._placement.program.weight_names
        ]
        results = []
        for index, (tensor, output) in enumerate(zip(logged, outputs, strict=False)):
            if isinstance(tensor, LoggedTensor):
                value = (
                    output.name
                    if isinstance(output, Ref)
                    else mutated[index]
                    if index < len(mutated)
                    else None
                )
                meta = self._graph.tensors.get(value or "")
                fits = meta is not None and meta.admits(tensor.dtype, tensor.sizes)
                doubt = (
                    None
                    if fits
                    else f"output {index} is {_shown(tensor)}, and the graph returns {meta} there"
                )
                results.append(Logged(tensor, None, index, "output", value if fits else None, doubt))
        # A graph can return one value twice, and a check holds a value once.
        while results:
            distinct = list({result.value or id(result): result for result in reversed(results)}.values())[
                ::-1
            ]
            self._add(distinct, [])
            results = [result for result in results if result not in distinct]

    def _mark_tied_kernels(self) -> None:
        alike: dict[object, list[Logged]] = defaultdict(list)
        for check in self._checks:
            for result in check.paired.values():
                node = self._graph.producers.get(result.value or "")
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
