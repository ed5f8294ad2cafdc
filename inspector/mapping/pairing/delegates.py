"""Pairs what a delegate call logged, and what its backend logged from inside."""

from __future__ import annotations

from inspector.backends.portable import PORTABLE
from inspector.findings import remark
from inspector.formats.etdump import DebugEvent, LoggedTensor
from inspector.mapping.boundary import align, input_count
from inspector.mapping.instructions import nodes_by_identifier
from inspector.mapping.pairing.checks import GUESSED_PARTITION, Logged
from inspector.mapping.pairing.delegate_order import settle_lookalikes
from inspector.mapping.pairing.ledger import Ledger, shown, tensors_of


def pair_delegate(ledger: Ledger, position: int, tensors: list[LoggedTensor]) -> None:
    placement, step = ledger.placement, ledger.placement.steps[position]
    boundary, signatures = placement.boundaries[position], step.logged or ()
    split = input_count(step, boundary) if boundary.outputs or step.output_count else 0
    values = align(ledger.graph, boundary.outputs, signatures[split:])
    guess = GUESSED_PARTITION if position in placement.guessed else None
    results = [
        Logged(
            tensor,
            step.instruction,
            index,
            step.backend or PORTABLE,
            value,
            guess if value else remark("no_such_partition_output", tensor=shown(tensor)),
        )
        for index, (tensor, value) in enumerate(zip(tensors[split:], values, strict=True))
    ]
    if results:
        settle_lookalikes(placement, position, results)
        inputs = zip(align(ledger.graph, boundary.inputs, signatures[:split]), tensors, strict=False)
        ledger.add(results, placement.members[position]).inputs = [(v, tensor) for v, tensor in inputs if v]


def pair_inner(ledger: Ledger, position: int, event: DebugEvent) -> None:
    step, members = ledger.placement.steps[position], ledger.placement.members[position]
    delegate, name = ledger.method.maps.delegates.get(step.instruction), str(event.delegate_id)
    covered = nodes_by_identifier({name: delegate.identifiers.get(name, ()) if delegate else ()}, members)[
        name
    ]
    free = [
        value
        for node in covered
        for value in node.outputs
        if value in ledger.graph.tensors
        and (
            value in ledger.placement.returned
            or not set(covered).issuperset(ledger.graph.consumers.get(value, ()))
        )
    ]
    results = []
    for index, tensor in enumerate(tensors_of([event])):
        # A backend may widen float16, so only the kind of number has to agree.
        fitting = [
            value
            for value in free
            if ledger.graph.tensors[value].admits_sizes(tensor.sizes)
            and ("float" in tensor.dtype) == ("float" in ledger.graph.tensors[value].dtype)
        ]
        fresh = [value for value in fitting if value not in ledger.logged] or fitting
        doubt = remark("ambiguous_identifier") if len(fitting) > 1 else None
        if not fresh:
            doubt = remark("unmapped_identifier", tensor=shown(tensor), identifier=name)
        value = fresh[0] if fresh else None
        free = [other for other in free if other != value]
        results.append(Logged(tensor, step.instruction, index, step.backend or PORTABLE, value, doubt, name))
    if results:
        ledger.add(results, members)
