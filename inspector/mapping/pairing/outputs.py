"""Pairs the program's outputs."""

from __future__ import annotations

from inspector.findings import remark
from inspector.formats.etdump import DebugEvent, LoggedTensor
from inspector.ir.graph import Ref
from inspector.mapping.pairing.checks import Logged
from inspector.mapping.pairing.ledger import Ledger, shown


def pair_outputs(ledger: Ledger, events: list[DebugEvent]) -> None:
    outputs = (*ledger.placement.program.user_outputs, *ledger.placement.program.exposed)
    logged = [value for event in events for value in event.values or (None,)]
    # The runtime returns mutated inputs before the results, and cannot log `None`.
    if len(logged) < len(outputs):
        outputs = tuple(output for output in outputs if output is not None)
    outputs = (*[None] * (len(logged) - len(outputs)), *outputs)
    mutated = [
        v
        for holder, v in ledger.placement.program.mutations.items()
        if holder not in ledger.placement.program.weight_names
    ]
    results = []
    for index, (tensor, output) in enumerate(zip(logged, outputs, strict=False)):
        if isinstance(tensor, LoggedTensor):
            value = (
                output.name if isinstance(output, Ref) else mutated[index] if index < len(mutated) else None
            )
            meta = ledger.graph.tensors.get(value or "")
            fits = meta is not None and meta.admits(tensor.dtype, tensor.sizes)
            doubt = (
                None
                if fits
                else remark("other_output", index=index, tensor=shown(tensor), expected=str(meta))
            )
            results.append(Logged(tensor, None, index, "output", value if fits else None, doubt))
    # A graph can return one value twice, and a check holds a value once.
    while results:
        distinct = list({result.value or id(result): result for result in reversed(results)}.values())[::-1]
        ledger.add_outputs(distinct, [])
        added = set(distinct)
        results = [result for result in results if result not in added]
