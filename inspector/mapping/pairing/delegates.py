"""Pairs what a delegate call logged."""

from __future__ import annotations

from inspector.backends.portable import PORTABLE
from inspector.findings import remark
from inspector.formats.etdump import LoggedTensor
from inspector.mapping.boundary import align, input_count
from inspector.mapping.pairing.checks import GUESSED_PARTITION, Logged
from inspector.mapping.pairing.delegate_order import settle_lookalikes
from inspector.mapping.pairing.ledger import Ledger, shown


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
        first = ledger.add_outputs(results, placement.members[position])
        first.inputs = [(value, tensor) for value, tensor in inputs if value]
