"""Ties XNNPACK's events, which carry no debug handle, to the nodes of their partition.

XNNPACK runs one operator for each convolution, product, pooling and so on. Where a partition has
as many nodes of a family as events, data flow says which node each event can be. Nodes on parallel
branches can run in either order, so an event may be left with several candidates.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from inspector.backends.record import InferredNodes
from inspector.ir.graph import Node

_EVENT = re.compile(r"(?P<operator>[A-Z][\w ]*?)(?: \((?P<layout>[^)]*)\))?(?: \w+)? #\d+")

Family = dict[str, frozenset[str]]

_CONVOLUTIONS = frozenset({"convolution"})
_PRODUCTS = frozenset({"linear", "addmm", "mm", "bmm"})
# Each family maps an event's operator to the graph's operators that can become it.
_FAMILIES: list[Family] = [
    {
        "Convolution": _CONVOLUTIONS,
        "Deconvolution": _CONVOLUTIONS,
        # A 1×1 convolution runs as a matrix product.
        "Fully Connected": _CONVOLUTIONS | _PRODUCTS,
        "Dynamic Fully Connected": _CONVOLUTIONS | _PRODUCTS,
        "Batch Matrix Multiply": frozenset({"bmm", "mm"}),
    },
    *(
        {event: frozenset(operators.split())}
        for event, operators in {
            "Add": "add",
            "Subtract": "sub",
            "Multiply": "mul",
            "Divide": "div",
            "Maximum": "maximum",
            "Minimum": "minimum",
            "Max Pooling": "max_pool2d max_pool2d_with_indices",
            "Average Pooling": "avg_pool2d",
            "Mean": "mean",
            "Softmax": "_softmax",
            "Sigmoid": "sigmoid",
            "Tanh": "tanh",
            "Sine": "sin",
            "Cosine": "cos",
            "Exp": "exp",
            "Log": "log",
            "Square Root": "sqrt",
            "GELU": "gelu",
            "ELU": "elu",
            "HardSwish": "hardswish",
            "Leaky ReLU": "leaky_relu",
            "Resize Bilinear": "upsample_bilinear2d",
        }.items()
    ),
]
_BATCH_NORMS = frozenset({"_native_batch_norm_legit_no_training", "native_batch_norm"})
_CLAMPS = frozenset({"relu", "hardtanh"})


def operator_of(event: str) -> str | None:
    found = _EVENT.fullmatch(event)
    return found["operator"] if found else None


def infer_nodes(events: Sequence[str], members: Sequence[Node]) -> dict[int, InferredNodes]:
    operators = [(operator_of(event) or "").lower() for event in events]
    users: dict[str, list[Node]] = defaultdict(list)
    for member in members:
        for value in member.inputs:
            users[value].append(member)
    clamps_fused = not any(operator in ("clamp", "unary elementwise") for operator in operators)
    tied = {}
    for spelled in _FAMILIES:
        family = {name.lower(): allowed for name, allowed in spelled.items()}
        indices = [index for index, operator in enumerate(operators) if operator in family]
        nodes = [node for node in members if any(node.base_op in allowed for allowed in family.values())]
        if not indices or len(indices) != len(nodes):
            continue
        family = _narrowed(family, Counter(operators[index] for index in indices), nodes)
        candidates = [
            [node for node in possible if node.base_op in family[operators[index]]]
            for index, possible in zip(indices, _candidates_by_rank(nodes, members), strict=True)
        ]
        for index, found in zip(indices, candidates, strict=True) if all(candidates) else ():
            fused = _fused(found[0], users, clamps_fused) if len(found) == 1 else []
            tied[index] = InferredNodes(found, fused)
    return tied


def _narrowed(family: Family, events: Counter[str], nodes: list[Node]) -> Family:
    """Where one kind of event needs every node that can become it, no other kind has those nodes."""
    for kind, count in events.items():
        taken = family[kind]
        if count < len(nodes) and count == sum(node.base_op in taken for node in nodes):
            family = {name: allowed if name == kind else allowed - taken for name, allowed in family.items()}
    return family


def _candidates_by_rank(nodes: list[Node], members: Sequence[Node]) -> list[list[Node]]:
    """A node runs after those of its family that feed it, and before those that it feeds."""
    bits = {node: 1 << index for index, node in enumerate(nodes)}
    producers = {value: member for member in members for value in member.outputs}
    edges = [
        (producers[value], member) for member in members for value in member.inputs if value in producers
    ]
    before: dict[Node, int] = defaultdict(int)
    after: dict[Node, int] = defaultdict(int)
    for producer, user in edges:
        before[user] |= before[producer] | bits.get(producer, 0)
    for producer, user in reversed(edges):
        after[producer] |= after[user] | bits.get(user, 0)
    ranks: list[list[Node]] = [[] for _ in nodes]
    for node in nodes:
        for rank in range(before[node].bit_count(), len(nodes) - after[node].bit_count()):
            ranks[rank].append(node)
    return ranks


def _fused(node: Node, users: dict[str, list[Node]], clamps_fused: bool) -> list[Node]:
    """The batch norm and the activation that follow a node and have no event of their own."""
    steps = [_BATCH_NORMS] if node.base_op in _CONVOLUTIONS | _PRODUCTS else []
    fused = []
    for operators in [*steps, _CLAMPS] if clamps_fused else steps:
        following = [user for value in node.outputs for user in users.get(value, [])]
        if len(following) == 1 and following[0].base_op in operators:
            node = following[0]
            fused.append(node)
    return fused
