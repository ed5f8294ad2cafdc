"""Pairs the tensors that a backend logged from inside a partition, in its own order and layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations

from inspector.backends.portable import PORTABLE
from inspector.formats.etdump import DebugEvent, LoggedTensor
from inspector.ir.graph import CLAMPS, Graph, Node, TensorMeta
from inspector.mapping.pairing.checks import BACKENDS_OWN, Logged
from inspector.mapping.pairing.ledger import Ledger, tensors_of

_MAX_PERMUTED_DIMS = 5


def pair_inner(ledger: Ledger, position: int, events: Sequence[DebugEvent]) -> None:
    step, members = ledger.placement.steps[position], ledger.placement.members[position]
    graph, covered = ledger.graph, ledger.method.nodes_by_identifier(step.instruction, members)
    # The backend lists its operators in the order in which they run, whatever order it logs them in.
    rank = {name: index for index, name in enumerate(covered)}
    named = {node for nodes in covered.values() for node in nodes}
    claims: dict[tuple[str, ...], list[Logged]] = defaultdict(list)
    for event in sorted(events, key=lambda each: rank.get(str(each.delegate_id), -1)):
        name = str(event.delegate_id)
        leaving = [_after_folded_norm(graph, each, named) for each in _leaving(ledger, covered.get(name, ()))]
        for index, tensor in enumerate(tensors_of([event])):
            held = dict.fromkeys(_held_as(graph, value, tensor.dtype) for value in leaving)
            fitting = tuple(each for each in held if each and layouts(tensor, graph.tensors[each]))
            backend = step.backend or PORTABLE
            claims[fitting].append(Logged(tensor, step.instruction, index, backend, None, BACKENDS_OWN, name))
    spare = claims.pop((), [])
    for values in sorted(claims, key=lambda each: max(graph.order[graph.producers[v]] for v in each)):
        results = claims[values]
        if len(results) < len(values) or not ledger.logged.isdisjoint(values):
            spare += results
            continue
        # Where an operator takes several steps, the last is its result unless the values say otherwise.
        results = [*results[-len(values) :], *results[: -len(values)]]
        for result in results:
            result.layouts = layouts(result.tensor, graph.tensors[values[0]])
            result.tensor, result.rivals = result.layouts[0], results if len(results) > 1 else []
        for result, value in zip(results, values, strict=False):
            result.value, result.doubt = value, None
        ledger.add(results, members)
    if spare:
        ledger.add(spare, ())


def _leaving(ledger: Ledger, nodes: Sequence[Node]) -> list[str]:
    graph, within = ledger.graph, set(nodes)
    return [
        value
        for node in nodes
        for value in node.outputs
        if value in graph.tensors
        and (value in ledger.placement.returned or not within.issuperset(graph.consumers.get(value, ())))
    ]


def _after_folded_norm(graph: Graph, value: str, named: Collection[Node]) -> str:
    """A batch norm for which the backend has no name went into the weights of the operator before it."""
    readers = graph.consumers.get(value, [])
    is_folded = len(readers) == 1 and "batch_norm" in readers[0].base_op and readers[0] not in named
    return readers[0].outputs[0] if is_folded else value


def _held_as(graph: Graph, value: str, dtype: str) -> str | None:
    """The value itself, or its quantized form, whichever has this dtype. A backend may widen float16."""
    if ("float" in dtype) == ("float" in graph.tensors[value].dtype):
        return value
    producer = graph.producers[value]
    if producer.base_op.startswith("dequantize"):
        found = producer.inputs[0]
    else:
        readers = graph.consumers.get(value, [])
        while len(readers) == 1 and readers[0].base_op in CLAMPS:
            readers = graph.consumers.get(readers[0].outputs[0], [])
        if len(readers) != 1 or not readers[0].base_op.startswith("quantize"):
            return None
        found = readers[0].outputs[0]
    return found if found in graph.producers and graph.tensors[found].dtype == dtype else None


def layouts(tensor: LoggedTensor, meta: TensorMeta) -> list[LoggedTensor]:
    """Every way to read the tensor in the value's shape, by reordering dimensions. Ones may come and go."""
    dims = [dim for dim, size in enumerate(tensor.sizes) if size != 1]
    if None in meta.sizes or len(dims) > _MAX_PERMUTED_DIMS:
        return [tensor] if meta.admits_sizes(tensor.sizes) else []
    sizes, found = tuple(size or 0 for size in meta.sizes), []
    for order in permutations(dims):
        if [tensor.sizes[dim] for dim in order] == [size for size in sizes if size != 1]:
            taken = iter(order)
            strides = tuple(1 if size == 1 else tensor.strides[next(taken)] for size in sizes)
            found.append(replace(tensor, sizes=sizes, strides=strides))
    return found
