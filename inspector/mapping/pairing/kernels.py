"""Pairs a kernel's results, also where the recorded graph has no such kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from inspector.backends.portable import PORTABLE
from inspector.findings import Finding, remark
from inspector.formats.etdump import LoggedTensor
from inspector.ir.graph import Node
from inspector.ir.writes import results_of
from inspector.mapping.candidates import logs_no_result
from inspector.mapping.pairing.checks import GUESSED_FUSION, Logged
from inspector.mapping.pairing.ledger import Ledger, shown
from inspector.mapping.placement import PRODUCTS
from inspector.mapping.steps import PRIMITIVE

# Emitting a program adds these where a kernel needs another memory layout.
_COPIES = ("_to_dim_order_copy", "_clone_dim_order", "clone", "copy", "alias_copy")
_LOOKAHEAD = 3


def pair_kernel(ledger: Ledger, position: int, tensors: list[LoggedTensor]) -> None:
    step = ledger.placement.steps[position]
    members = ledger.placement.members[position]
    if members and logs_no_result(ledger.graph, members[0]):
        return
    values: Sequence[str | None] = results_of(members[0]) if members else [None] * len(tensors)
    doubt = None
    if len(values) != len(tensors) or not members:
        values, members, doubt = _explain_stray(ledger, position, tensors)
    elif step.kernel is None and not ledger.placement.is_certain(position):
        doubt = remark("no_kernel_names")
    results = [
        Logged(tensor, step.instruction, index, PORTABLE, value, doubt)
        for index, (tensor, value) in enumerate(zip(tensors, values, strict=True))
    ]
    ledger.add(results, members)


def _explain_stray(
    ledger: Ledger, position: int, tensors: list[LoggedTensor]
) -> tuple[Sequence[str | None], list[Node], Finding]:
    """A kernel that the graph lacks: an added copy, or the work of a pass that was not recorded."""
    placement, step = ledger.placement, ledger.placement.steps[position]
    group = [node for key in step.keys for node in placement.candidates.groups.get(key, [])]
    kernel = (
        remark("kernel", name=step.kernel) if step.kernel not in (None, PRIMITIVE) else remark("instruction")
    )
    if step.kernel in _COPIES and len(tensors) == 1:
        # A copy without a handle serves one of the next kernels.
        later = [node for members in placement.members[position:][:_LOOKAHEAD] for node in members]
        served = [*later, *filter(None, [_next_product(ledger, position)])]
        values = (
            (v for node in group for v in (*node.outputs, *node.inputs))
            if group
            else _read_by(ledger, served)
        )
        near = dict.fromkeys(values)
        ready = [v for v in near if v in ledger.graph.tensors and _exists_before(ledger, v, position)]
        copied = [v for v in ready if ledger.graph.tensors[v].admits(tensors[0].dtype, tensors[0].sizes)]
        if copied:
            return copied[:1], [], remark("added_copy", kernel=kernel)
    if (
        step.kernel == "linear"
        and len(tensors) == 1
        and (nodes := _fused_linear(ledger, position, tensors[0]))
    ):
        return nodes[-1].outputs, nodes, GUESSED_FUSION
    for node in reversed(group):
        if (
            node not in placement.position_of
            and node.outputs[0] not in ledger.logged
            and placement.candidates.fits_results(node, step)
        ):
            doubt = remark("changed_kernel", kernel=kernel, op=node.op)
            return node.outputs, [node], doubt
    expected = tuple(f"{n.op} → {ledger.graph.tensors.get(n.outputs[0])}" for n in group)
    code = "other_kernel_result" if group else "unknown_kernel_result"
    reason = remark(code, kernel=kernel, tensor=shown(tensors[0]), expected=expected)
    return [None] * len(tensors), [], reason


def _open_products(ledger: Ledger, position: int) -> Iterator[Node]:
    """The matrix products that no instruction ran yet, and whose inputs exist by now."""
    for node in ledger.placement.unplaced_products:
        if node not in ledger.fused and _exists_before(ledger, node.outputs[0], position):
            earlier = ledger.graph.cone(node.inputs, ledger.logged.__contains__)
            if not any(each.base_op in PRODUCTS for each in earlier):
                yield node


def _next_product(ledger: Ledger, position: int) -> Node | None:
    return next(_open_products(ledger, position), None)


def _read_by(ledger: Ledger, nodes: Sequence[Node]) -> list[str]:
    """The activations that these nodes read, directly or through nodes that logged nothing."""
    unlogged = ledger.graph.cone(
        [value for node in nodes for value in node.inputs], ledger.logged.__contains__
    )
    return [
        value
        for node in (*unlogged, *nodes)
        for value in node.inputs
        if value not in ledger.placement.program.weight_names
    ]


def _fused_linear(ledger: Ledger, position: int, tensor: LoggedTensor) -> list[Node]:
    """`ConvertToLinearPass` makes one kernel of a product, the views around it and its bias."""
    graph, placed = ledger.graph, ledger.placement.position_of
    for product in _open_products(ledger, position):
        nodes = [product]
        while len(readers := graph.consumers.get(nodes[-1].outputs[0], [])) == 1 and readers[0] not in placed:
            if readers[0].base_op not in ("view_copy", "add"):
                break
            nodes.append(readers[0])
        while nodes and not graph.tensors[nodes[-1].outputs[0]].admits(tensor.dtype, tensor.sizes):
            nodes.pop()
        if nodes:
            ledger.fused.add(product)
            return nodes
    return []


def _exists_before(ledger: Ledger, value: str, position: int) -> bool:
    cone = ledger.graph.cone([value], ledger.logged.__contains__)
    return all(ledger.placement.position_of.get(node, -1) < position for node in cone)
