"""Pairs a kernel's results, also where the recorded graph has no such kernel."""

from __future__ import annotations

from collections.abc import Sequence

from inspector.formats.etdump import LoggedTensor
from inspector.ir.graph import Node
from inspector.mapping.method import PORTABLE
from inspector.mapping.pairing.checks import Logged
from inspector.mapping.pairing.ledger import Ledger, shown
from inspector.mapping.steps import PRIMITIVE

# Emitting a program adds these where a kernel needs another memory layout.
_COPIES = ("_to_dim_order_copy", "_clone_dim_order", "clone", "copy", "alias_copy")


def pair_kernel(ledger: Ledger, position: int, tensors: list[LoggedTensor]) -> None:
    step = ledger.placement.steps[position]
    members = ledger.placement.members[position]
    values: Sequence[str | None] = members[0].outputs if members else [None] * len(tensors)
    doubt = None
    if len(values) != len(tensors) or not members:
        values, members, doubt = _explain_stray(ledger, position, tensors)
    elif step.kernel is None and not ledger.placement.is_certain(position):
        doubt = "the dump has no kernel names, so its node is a guess"
    results = [
        Logged(tensor, step.instruction, index, PORTABLE, value, doubt)
        for index, (tensor, value) in enumerate(zip(tensors, values, strict=True))
    ]
    ledger.add(results, members)


def _explain_stray(
    ledger: Ledger, position: int, tensors: list[LoggedTensor]
) -> tuple[Sequence[str | None], list[Node], str | None]:
    """A kernel that the graph lacks: an added copy, or the work of a pass that was not recorded."""
    placement, step = ledger.placement, ledger.placement.steps[position]
    group = [node for key in step.keys for node in placement.candidates.groups.get(key, [])]
    kernel = f"the kernel {step.kernel}" if step.kernel not in (None, PRIMITIVE) else "the instruction"
    if step.kernel in _COPIES and len(tensors) == 1:
        near = dict.fromkeys(value for node in group for value in (*node.outputs, *node.inputs))
        ready = [v for v in near if v in ledger.graph.tensors and _exists_before(ledger, v, position)]
        copied = [v for v in ready if ledger.graph.tensors[v].admits(tensors[0].dtype, tensors[0].sizes)]
        if copied:
            return copied[:1], [], f"{kernel} is not in the recorded graph, and is taken for a copy"
    for node in reversed(group):
        if (
            node not in placement.position_of
            and node.outputs[0] not in ledger.logged
            and placement.candidates.fits_results(node, step)
        ):
            doubt = f"the device ran {kernel} where the recorded graph has {node.op}: a later pass changed it"
            return node.outputs, [node], doubt
    expected = ", ".join(f"{n.op} giving {ledger.graph.tensors.get(n.outputs[0])}" for n in group[:3])
    reason = f"{kernel} logged {shown(tensors[0])}, and the recorded graph has {expected or 'no node'} there"
    return [None] * len(tensors), [], reason


def _exists_before(ledger: Ledger, value: str, position: int) -> bool:
    cone = ledger.graph.cone([value], ledger.logged.__contains__)
    return all(ledger.placement.position_of.get(node, -1) < position for node in cone)
