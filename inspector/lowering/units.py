"""Groups a graph's nodes into the smallest parts whose results a program can return."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.export import ExportedProgram

from inspector.ir.graph import CLAMPS, Graph, Node, Ref
from inspector.numerics.families import Family, family_of

_CASTS = ("to", "_to_copy", "type_as")
_QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
_DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"


@dataclass(frozen=True, eq=False)
class Unit:
    """Operators that are never cut apart, and the nodes that quantize for them or arrange their weights."""

    index: int
    operators: tuple[Node, ...]
    nodes: frozenset[Node]
    outputs: tuple[str, ...]


def with_shared_dequantizers(program: ExportedProgram) -> ExportedProgram:
    """A copy in which a quantized value's readers share one dequantize node, so that it can be returned."""
    program = graph_copy(program)
    graph = program.graph
    for node in [each for each in graph.nodes if str(each.target) == _QUANTIZE]:
        first, *others = sorted(each for each in node.users if str(each.target) == _DEQUANTIZE) or [node]
        for other in others:
            if other.args == first.args and graph.output_node() not in other.users:
                other.replace_all_uses_with(first)
                graph.erase_node(other)
    program.graph_module.recompile()
    return program


def graph_copy(program: ExportedProgram) -> ExportedProgram:
    """With the same weights."""
    weights = [*program.state_dict.values(), *program.constants.values()]
    return copy.deepcopy(program, {id(each): each for each in weights})


def units_of(graph: Graph, weights: Collection[str], as_integers: bool = True) -> list[Unit]:
    """Without `as_integers`, a unit quantizes its own inputs and dequantizes its results."""
    constant, helpers = set(weights), set[Node]()
    for node in graph.nodes:
        arranges = family_of(node) is Family.MOVES or node.base_op in _CASTS or _quantizes(node)
        if node.inputs and constant.issuperset(node.inputs) and arranges:
            constant.update(node.outputs)
        if _quantizes(node) or constant.issuperset(node.outputs):
            helpers.add(node)
    groups: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node not in helpers:
            groups.setdefault(_fused_producer(graph, node, groups) or node, []).append(node)
    after = {first: _requantizers(graph, group[-1], as_integers) for first, group in groups.items()}
    free = helpers.difference(*after.values()) if as_integers else set(helpers)
    # A dequantize node that the method returns may feed other operators too.
    free |= {node for node in helpers if node.base_op.startswith("dequantize")}

    def before(group: Sequence[Node]) -> list[Node]:
        needed = [value for node in group for value in node.inputs]
        return graph.cone(needed, lambda value: graph.producers[value] not in free)

    members = {first: {*before([*g, *after[first]]), *g, *after[first]} for first, g in groups.items()}
    for node in reversed(graph.nodes):
        if node in helpers and not any(node in each for each in members.values()):
            groups[node], members[node] = [node], {*before([node]), node}
    units = []
    for index, first in enumerate(sorted(groups, key=lambda node: graph.order[groups[node][-1]])):
        made = [value for node in (*groups[first], *after.get(first, ())) for value in node.outputs]
        outputs = tuple(value for value in made if leaves(graph, value, members[first]))
        units.append(Unit(index, tuple(groups[first]), frozenset(members[first]), outputs))
    return units


def _fused_producer(graph: Graph, node: Node, groups: Collection[Node]) -> Node | None:
    """A quantized operator has no grid of its own before the activation that follows it."""
    producer = graph.producers.get(node.inputs[0]) if node.base_op in CLAMPS else None
    alone = producer in groups and len(graph.consumers[node.inputs[0]]) == 1
    return producer if alone and _requantizers(graph, node) else None


def _requantizers(graph: Graph, node: Node, as_integers: bool = True) -> list[Node]:
    def users(nodes: Iterable[Node], op: str) -> list[Node]:
        consumers = (graph.consumers.get(value, ()) for each in nodes for value in each.outputs)
        return [user for each in consumers for user in each if user.op == op]

    static = users([node], _QUANTIZE)
    last = users(static, _DEQUANTIZE)
    return static + [each for each in last if not as_integers or Ref(each.outputs[0]) in graph.outputs]


def before_rounding(graph: Graph, value: str) -> str:
    """The value that was quantized and dequantized to give this one, or else itself."""
    earlier = value
    for op in (_DEQUANTIZE, _QUANTIZE):
        node = graph.producers.get(earlier)
        if node is None or node.op != op:
            return value
        earlier = node.inputs[0]
    return earlier


def leaves(graph: Graph, value: str, nodes: Collection[Node]) -> bool:
    users = graph.consumers.get(value, ())
    is_read = Ref(value) in graph.outputs or any(user not in nodes for user in users)
    return is_read and value in graph.tensors


def stays_hidden(unit: Unit, target: Any) -> bool:
    """Backends remove views, and the runtime reuses the memory of a branch's result.

    `target` is the operator of the unit's last node.
    """
    node = unit.operators[-1]
    if not hasattr(target, "_schema"):
        return True
    copies = node.base_op in ("dropout", "clone") or (family_of(node) is Family.MOVES and "_copy" in node.op)
    return len(unit.nodes) == 1 and (copies or getattr(target, "is_view", False))


def _quantizes(node: Node) -> bool:
    return node.base_op.startswith(("quantize_", "dequantize_", "choose_qparams"))
